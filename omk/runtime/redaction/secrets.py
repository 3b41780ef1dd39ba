"""Puts a session's redactor where text enters the conversation, and where it leaves omk."""

import asyncio
import contextlib
import re
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from omk.agent.events import (
    Block,
    Event,
    MessageEnd,
    MessageStart,
    MessageUpdate,
    ToolCheck,
    ToolResultEvent,
    WireEvent,
)
from omk.agent.loop import OnDelta
from omk.agent.tool import Effects
from omk.ai.messages import AssistantMessage, CustomMessage, Message, UserMessage, text_of
from omk.ai.request import Request, ToolSpec
from omk.api.events import BashExecutionStart, ShellStart, UserBash
from omk.config import paths
from omk.config.digest_key import digest_key
from omk.errors import OmkError
from omk.system.repository import find_project
from omk.system.threads import in_thread
from omk.system.wire import encode

if TYPE_CHECKING:
    from omk.system.secrets.files import Throttle
    from omk.system.secrets.redactor import Redactor

_RECENT_SECONDS = 0.25
"""Reads of ordinary files this soon after a search do not repeat it."""


def open_redactor(
    cwd: Path,
    keys: Callable[[], Iterable[str]],
    exempt: Callable[[], Collection[str]],
    variables: Callable[[], Mapping[str, str]] = dict,
) -> "Redactor":
    from omk.system.secrets.files import SecretFiles
    from omk.system.secrets.redactor import Redactor

    project = find_project(cwd)
    files = SecretFiles(project.checkout, project.cwd, [paths.agent_dir() / "mcp-auth"])
    files.watch(project.root)
    return Redactor(keys, files, exempt, digest_key, variables)


class Secrets:
    """A workspace's redactor, applied to events and requests. It loads when first needed."""

    def __init__(
        self,
        cwd: Path,
        keys: Callable[[], Iterable[str]],
        exempt: Callable[[], Collection[str]],
        denied: Callable[[], Awaitable[list[Path]]],
        variables: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        self._open = partial(open_redactor, cwd, keys, exempt, variables)
        self._denied = denied
        self._sent: dict[int, tuple[Message, Message]] = {}
        """By the id of a message that has been in a request: it, and its redacted form."""
        self._clean_tools: Sequence[ToolSpec] = ()
        """The last list of tools that was found to hold no secret."""
        self._generation = -1
        self._searched = self._searched_denied = False
        self._searched_at = 0.0
        self._refreshing = asyncio.Lock()
        self._wanted: list[tuple[bool, str]] = []
        self._reads: dict[str, Sequence[Path]] = {}
        """The running calls that only read, after which the project need not be searched again."""

    @cached_property
    def redactor(self) -> "Redactor":
        return self._open()

    def text(self, text: str) -> str:
        return self.redactor.text(text)

    def json(self, line: bytes) -> bytes:
        return self.redactor.json(line)

    def watch(self, folder: Path) -> None:
        if files := self.redactor.files:
            files.watch(folder)

    async def refresh(self, *, deep: bool = True, mentions: str = "") -> None:
        """Take in what has changed on disk, before text that may quote it is redacted."""
        self._wanted.append((deep, mentions))
        async with self._refreshing:
            # Agents that ask while a search runs share the next one.
            wanted, self._wanted = self._wanted, []
            try:
                if wanted:
                    await self._search(any(x for x, _ in wanted), "\n".join(x for _, x in wanted))
            except asyncio.CancelledError:
                self._wanted += wanted
                raise

    async def admit(self, event: Event) -> Block | None:
        """Before handlers see an event, since a hook may send it on."""
        match event:
            case MessageUpdate():  # nearly all events; `reply` has filtered them
                return None
            case ToolCheck(effects=None):
                return self._refusal(encode(event.input).decode())
            case ToolCheck(effects=Effects() as effects):
                if self._searched and effects.reads and not (effects.commands or effects.writes):
                    self._reads[event.tool_call_id] = effects.reads
                event.effects = self._with_redacted_diff(effects)
                return self._refusal("\n".join(effects.commands))
            case ShellStart() | UserBash():
                return self._refusal(event.command)
            case ToolResultEvent():
                await self._refresh_after(event)
            case BashExecutionStart():
                await self.refresh(mentions=event.command)
            case MessageStart(UserMessage() | CustomMessage() as message):
                # A short typed request need not wait for a search of the whole project.
                text = text_of(message.content)
                typed = isinstance(message, UserMessage) and not re.search(r"[\d=\n]", text)
                await self.refresh(deep=not typed, mentions=text)
            case MessageEnd(AssistantMessage() as reply):
                self.redactor.spare(reply.content)
        self._redact_incoming(event)
        return None

    def release(self, event: Event, *, handled: bool) -> Event:
        """The event as subscribers get it. If it was `handled`, text may have been added."""
        if isinstance(event, MessageUpdate):
            return event
        if _is_incoming(event):
            if handled:
                self._redact_incoming(event)
        elif isinstance(event, WireEvent):
            return self.redactor.data(event)
        return event

    def request(self, request: Request) -> Request:
        """Instructions, and messages from before a secret was known, are redacted only here."""
        redactor = self.redactor
        system = redactor.data(request.system)
        if self._generation != redactor.generation or len(self._sent) > 50_000:
            self._sent, self._clean_tools, self._generation = {}, (), redactor.generation
        tools = request.tools
        if tools != self._clean_tools and (tools := redactor.data(tools)) is request.tools:
            self._clean_tools = tools
        new = [message for message in request.messages if id(message) not in self._sent]
        for message, redacted in zip(new, redactor.data(new), strict=True):
            self._sent[id(message)] = message, redacted
        messages = [self._sent[id(message)][1] for message in request.messages]
        return replace(request, system=system, tools=tools, messages=messages)

    def reply(self, on_delta: OnDelta) -> OnDelta:
        from omk.runtime.redaction.reply_filter import ReplyFilter

        return ReplyFilter(self.redactor, on_delta)

    def forget(self) -> None:
        """Let go of the messages of a conversation that has ended."""
        self._sent = {}

    async def _search(self, deep: bool, mentions: str) -> None:
        files = self.redactor.files
        if files and (deep or not self._searched_denied) and self._denied_search.due:
            self._searched_denied = True
            # A rule that cannot be searched for is reported by the guard that owns it.
            with self._denied_search.timed(), contextlib.suppress(OmkError):
                files.deny(await self._denied())
        started = time.monotonic()
        await in_thread(self.redactor.refresh, deep=deep, mentions=mentions)
        self._searched |= deep
        self._searched_at = started

    async def _refresh_after(self, result: ToolResultEvent) -> None:
        reads, files = self._reads.pop(result.tool_call_id, None), self.redactor.files
        recent = time.monotonic() - self._searched_at < _RECENT_SECONDS
        if reads and recent and files and all(map(files.is_ordinary, reads)):
            return
        mentions = f"{result.input}\n{text_of(result.content)}"
        await self.refresh(deep=reads is None, mentions=mentions)

    @cached_property
    def _denied_search(self) -> "Throttle":
        from omk.system.secrets.files import Throttle

        return Throttle()

    def _redact_incoming(self, event: Event) -> None:
        if isinstance(event, ToolResultEvent):
            event.content, event.details = self.redactor.data((event.content, event.details))
        elif isinstance(event, MessageStart | MessageEnd) and _is_incoming(event):
            event.message = self.redactor.data(event.message)

    def _with_redacted_diff(self, effects: Effects) -> Effects:
        from omk.system.secrets.restore import revealing

        def diff() -> str:
            with revealing(self.redactor):
                return self.text(effects.diff() if effects.diff else "")

        return replace(effects, diff=diff) if effects.diff else effects

    def _refusal(self, code: str) -> Block | None:
        from omk.system.secrets.restore import PlaceholderRefused, refuse_placeholders

        try:
            refuse_placeholders(self.redactor, code)
        except PlaceholderRefused as refusal:
            return Block(str(refusal))
        return None


def _is_incoming(event: Event) -> bool:
    """A reply is not, since its calls must run as the model wrote them."""
    if isinstance(event, MessageStart | MessageEnd):
        return not isinstance(event.message, AssistantMessage)
    return isinstance(event, ToolResultEvent)
