"""The permission mode and rules, as other extensions and the front ends use them."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from omk.agent.events import Amend, Block, ToolCheck
from omk.api.context import Context
from omk.api.extension import Extension
from omk.errors import OmkError

Approver = Callable[[ToolCheck, Context], Awaitable[Block | Amend | bool]]
"""Answers in the user's place: True approves the call, and False leaves the question to them."""


class InvalidRule(OmkError):
    """The text is not a permission rule. The message says what is wrong with it."""


class Permissions(Protocol):
    """Decides which calls run. It depends on no extension that uses it."""

    @property
    def mode(self) -> str:
        """The permission mode in force, such as `guarded` or `plan`."""

    @property
    def modes(self) -> Sequence[str]:
        """The modes that the user may choose."""

    def set_mode(self, name: str, ctx: Context) -> None:
        """Switch the mode for this session. Raises OmkError if it is unknown or forbidden."""

    def cycle_mode(self, ctx: Context) -> str:
        """Switch to the next mode, which is never `bypassPermissions`. Returns what it means."""

    def read_only_reason(self, ctx: Context) -> str | None:
        """Why this agent may change nothing, such as "Plan mode is on". None if it may."""

    async def unreadable(self, ctx: Context) -> list[Path]:
        """The real files and folders whose text no tool may show. Raises OmkError."""

    async def matches(self, rule: str, check: ToolCheck, ctx: Context) -> bool:
        """Whether a call matches a rule such as `Bash(git *)`, or might. Raises InvalidRule."""

    def as_settings(self, ctx: Context) -> dict[str, Any]:
        """The allow and deny rules and the sandbox in force, as keys for another omk's settings."""

    def advise(self, check: ToolCheck, verdict: Literal["allow", "ask"], reason: str) -> None:
        """From a `tool_check` handler: have this call allowed or asked about. Rules still win."""

    def add_approver(self, approver: Approver) -> None:
        """Have `approver` asked before the user is."""

    def add_read_only_hold(self, reason: Callable[[], str | None]) -> None:
        """While `reason()` gives one, the whole session is held to reading, as in plan mode."""

    def add_work_folders(self, folders: Callable[[Context], Sequence[Path]]) -> None:
        """Let the file tools work in `folders(ctx)` as they do in the working folder."""

    def check_tool_name(self, name: str, host: str, ctx: Context, *, guards: bool) -> None:
        """Warn once if `host`, a rule or hook in words, has misspelt the tool `name`.

        If it `guards` something, omk then refuses to run unattended.
        """


async def unreadable_paths(omk: Extension, ctx: Context) -> list[Path]:
    """The files and folders that a tool which searches must leave out. Raises OmkError."""
    permissions = omk.service(Permissions)
    return await permissions.unreadable(ctx) if permissions else []
