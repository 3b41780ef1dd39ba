"""Turns `/name arguments` into the message that a skill or a prompt template stands for."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omk.agent.events import Block, Emit
from omk.agent.tool import ToolError
from omk.ai.messages import Content, Image, Text, UserMessage, text_of
from omk.api.context import Context
from omk.api.events import CommandUse
from omk.api.limits import output_limit
from omk.config.paths import short_path
from omk.config.resources.instructions import mentioned_paths
from omk.errors import OmkError
from omk.runtime.extensions.toolbox import Toolbox
from omk.runtime.project import Project
from omk.system.patterns import lazy_pattern

MAX_ATTACHMENTS = 20
_LINES = lazy_pattern(r"#L(\d{1,9})(?:-L?(\d{1,9}))?")


class CommandExpander:
    """The maker of the user's message from typed text, with the files that a command mentions."""

    def __init__(self, project: Project, toolbox: Toolbox, emit: Emit, ctx: Context) -> None:
        self._project = project
        self._toolbox = toolbox
        self._emit = emit
        self._ctx = ctx

    async def message_for(self, text: str, images: Sequence[Image]) -> UserMessage:
        """Raises OmkError if the command's file cannot be read, or an extension refuses it."""
        resources = self._project.resources
        if not (typed := resources.typed_command(text)):
            return UserMessage([Text(text), *images])
        resource = typed.resource
        variables = resources.variables(resource, self._ctx.session.header.id)
        prompt = resource.expand(typed.arguments, variables)
        content: list[Content] = [Text(prompt), *images]
        message = UserMessage(content, text)
        event = CommandUse(
            typed.name, typed.arguments, resource.path, resource.source.scope, variables, message
        )
        if isinstance(refusal := await self._emit(event), Block):
            raise OmkError(f"/{typed.name} was not run. {refusal.reason}".strip())
        if resource.source.from_claude and "read" in self._toolbox.active():
            content += await self._attachments(prompt)
        content += map(Text, event.context)
        return message

    async def _attachments(self, prompt: str) -> list[Content]:
        """What `@path` names. Past the limits, the model is left to read the rest itself."""
        attached: list[Content] = []
        room = 2 * output_limit(self._ctx.model)
        for path, fragment in mentioned_paths(prompt, self._ctx.cwd)[:MAX_ATTACHMENTS]:
            try:
                content = await self._read(path, fragment)
            except ToolError as error:
                self._ctx.ui.notify(f"{short_path(path)} is not attached. {error}", "warning")
                continue
            text = text_of(content)
            if len(text) <= room:
                room -= len(text)
                attached.append(Text(f'<file name="{path}{fragment}">\n{text}\n</file>'))
                attached += [block for block in content if isinstance(block, Image)]
        return attached

    async def _read(self, path: Path, fragment: str) -> list[Content]:
        """As a call of a tool, so that rules and hooks judge it, and secrets are masked."""
        arguments: dict[str, Any] = {"path": str(path)}
        if os.path.isdir(path):  # noqa: PTH112 (which never raises)
            listing = self._toolbox.search_tools().get("ls")
            return (await self._ctx.call_tool(listing or "ls", arguments)).content
        if lines := _LINES.fullmatch(fragment):
            arguments["offset"] = first = int(lines[1])
            arguments["limit"] = int(lines[2] or first) - first + 1
        return (await self._ctx.call_tool("read", arguments)).content
