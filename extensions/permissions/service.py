"""The `Permissions` service, which puts off loading the guard until something needs it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from omk.api import Block, CommandUse, Context, Extension, MarkdownFile, OmkError, ToolCheck
from omk.api.services.permissions import Approver, Permissions

from .modes import DEFAULT_MODE

if TYPE_CHECKING:
    from .guard import Guard


class PermissionsService(Permissions):
    """Owns the guard, and answers for it while it is not loaded: no rules, and the default mode."""

    def __init__(self, omk: Extension, mode: str, sandbox: str, network: bool) -> None:
        self._omk = omk
        self._flags = mode, sandbox, network
        self._rules = omk.settings_sections("permissions", untrusted=True)
        self._sandboxes = omk.settings_sections("sandbox", untrusted=True)
        self._guard: Guard | None = None
        self._approvers: list[Approver] = []
        self._work_folders: list[Callable[[Context], Sequence[Path]]] = []
        self.top_ctx: Context | None = None
        """The top session's context, once it has started."""
        if any(self._flags) or self._rules or self._sandboxes:
            self.guard()  # so that a fault in them stops the start

    @property
    def loaded(self) -> bool:
        return self._guard is not None

    def guard(self) -> "Guard":
        if self._guard is None:
            from .config import read_config
            from .guard import Guard

            config = read_config(self._rules, self._sandboxes, *self._flags)
            self._guard = Guard(self._omk, config, self._approvers, self._work_folders)
            if self.top_ctx:
                self._guard.enter(self.top_ctx)
        return self._guard

    def restricts(self, ctx: Context) -> bool:
        """Whether even a call that changes nothing has to be checked."""
        return self.loaded or bool(ctx.agent and ctx.agent.read_only)

    def grant_tools(self, event: CommandUse, ctx: Context) -> Block | None:
        file = MarkdownFile.read(event.path)
        if file.text("allowed-tools") or file.text("disallowed-tools"):
            try:
                self.guard().grants.add(event, file, ctx)
            except OmkError as error:
                return Block(str(error))
        return None

    @property
    def mode(self) -> str:
        return self._guard.mode_name if self._guard else DEFAULT_MODE

    @property
    def modes(self) -> Sequence[str]:
        return self.guard().modes

    def set_mode(self, name: str, ctx: Context) -> None:
        self.guard().choose(name, ctx)

    def cycle_mode(self, ctx: Context) -> str:
        return self.guard().cycle(ctx)

    def read_only_reason(self, ctx: Context) -> str | None:
        return self.guard().read_only_reason(ctx) if self.restricts(ctx) else None

    async def unreadable(self, ctx: Context) -> list[Path]:
        return await self._guard.unreadable(ctx) if self._guard else []

    async def matches(self, rule: str, check: ToolCheck, ctx: Context) -> bool:
        return await self.guard().matches(rule, check, ctx)

    def as_settings(self, ctx: Context) -> dict[str, Any]:
        guard = self.guard()
        config = guard.config
        rules = [*config.rules, *guard.answers(ctx).rules]
        # "Always" allows less than the same rule in the settings would.
        written = [x for x in rules if x.kind != "allow" or x.covers_losses]
        kinds = {kind: [x.text for x in written if x.kind == kind] for kind in ("allow", "deny")}
        settings: dict[str, Any] = {"permissions": kinds}
        if config.sandbox != "off":
            box = {"mode": config.sandbox, "network": config.network, "writable": config.writable}
            settings["sandbox"] = box
        return settings

    def advise(self, check: ToolCheck, verdict: Literal["allow", "ask"], reason: str) -> None:
        self.guard().advise(check, verdict, reason)

    def add_approver(self, approver: Approver) -> None:
        if approver not in self._approvers:
            self._approvers.append(approver)

    def add_read_only_hold(self, reason: Callable[[], str | None]) -> None:
        self.guard().read_only_holds.append(reason)

    def add_work_folders(self, folders: Callable[[Context], Sequence[Path]]) -> None:
        self._work_folders.append(folders)

    def check_tool_name(self, name: str, owner: str, ctx: Context, *, guards: bool) -> None:
        self.guard().tool_names.check(name, owner, ctx, guards=guards)
