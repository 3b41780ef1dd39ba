"""Fetching from a private address needs the user's approval, in a setting or in a dialog."""

import asyncio
import re

from msgspec import Struct

from omk.api import Context, Document, Extension, OmkError, ToolError, one_line


class WebSettings(Struct, rename="camel", forbid_unknown_fields=True):
    """The `web` setting."""

    allow_private: list[str] = []


class PrivateHostApproval:
    """The private hosts that the user has allowed, and the question about any other."""

    def __init__(self, omk: Extension) -> None:
        self._given = {text.lower() for text in omk.settings("web", WebSettings).allow_private}
        self._asking = asyncio.Lock()
        for text in self._given:
            if not re.fullmatch(r"([a-z0-9._-]+|\[[0-9a-f:.]+\])(:\d{1,5})?", text):
                raise OmkError(
                    f'web.allowPrivate has "{text}". Write a host or host:port, such as '
                    '"localhost:3000".'
                )

    async def require(self, host: str, port: int, about: str, ctx: Context) -> None:
        """`about` is what the user is shown. Raises ToolError."""
        host = f"[{host}]" if ":" in host else host
        place = f"{host}:{port}"
        async with self._asking:  # an answer about another call may have settled it meanwhile
            if {host, place} & self._given:
                return
            if not ctx.ui.interactive:
                ctx.note_refusal(f"fetching from {place}")
                raise ToolError(
                    f"{place} is a private address, and nobody can be asked for leave. "
                    f'The user can add "{place}" to the setting web.allowPrivate.'
                )
            who = f"{one_line(ctx.agent.name)}: " if ctx.agent else ""
            title = f"{who}Fetch from the private address {place}?"
            await ctx.publish("user:question", title)
            always = f"Allow {place} until omk quits"
            answer = await ctx.ui.approve(title, Document(about), always=always)
            if answer.verdict == "refuse":
                raise ToolError(f"The user refused to fetch from {place}. {answer.reason}".strip())
            if answer.verdict == "always":
                self._given.add(place)
