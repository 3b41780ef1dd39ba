"""Wraps a session's commands in the sandbox, and clears away what that leaves behind."""

from pathlib import Path
from typing import TYPE_CHECKING

from omk.api import Context, Event, Extension, ShellStart, Text, ToolResultEvent, in_thread, text_of

from ..rules.rule import Rule
from . import placeholders
from .bubblewrap import Bounds
from .links import SetupLinks
from .new_settings import NewSettings

if TYPE_CHECKING:
    import tempfile


class CommandSandbox:
    """Builds the bubblewrap command line for each command, and cleans up after it."""

    def __init__(self, omk: Extension, rules: list[Rule]) -> None:
        self._rules = rules
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._setup: set[Path] = set()
        """Where there may be placeholders."""
        self._links = SetupLinks()
        self._new_settings = NewSettings()
        self._in_workspace = False
        omk.on("tool_result")(self._after_call)
        omk.on("agent_settled")(self._after_run)

    async def wrapper(
        self, event: ShellStart, cwd: Path, bounds: Bounds, bases: set[Path]
    ) -> list[str]:
        """Raises OmkError."""
        import tempfile

        from . import git_access

        self._scratch = self._scratch or tempfile.TemporaryDirectory(
            prefix="omk-sandbox-", ignore_cleanup_errors=True
        )
        scratch = event.temp or Path(self._scratch.name)
        code = event.command
        workspace = bounds.mode == "workspace"
        self._setup.update(bounds.setup(bases))
        self._in_workspace |= workspace

        def build() -> list[str]:
            git = git_access.git_folder_for(code, cwd, bounds.folders) if workspace else None
            existing = bounds.existing_setup(bases)
            self._links.note(existing)
            if workspace and not bounds.copy:  # a copy's settings are refused at its merge
                known = [*existing, *bounds.setup(bases)]
                self._new_settings.watch(lambda: bounds.existing_setup(bases), known)
            *argv, end = bounds.wrapper(self._rules, bases, scratch, git, existing)
            return [*argv, *(git_access.environment(bounds.folders) if git else []), end]

        return await in_thread(build)

    def close(self) -> None:
        self._links.restore()
        self._new_settings.set_aside()
        placeholders.sweep(self._setup)
        if self._scratch:
            self._scratch.cleanup()

    async def _after_run(self, event: Event, ctx: Context) -> None:
        for text in [*self._links.restore(), *await in_thread(self._new_settings.set_aside)]:
            ctx.ui.notify(text, "warning")
        if not ctx.agent:
            self._links.forget()
            self._new_settings.forget()
        placeholders.sweep(self._setup)

    async def _after_call(self, event: ToolResultEvent, ctx: Context) -> None:
        placeholders.sweep(self._setup)
        said = self._links.restore()
        if event.effects and event.effects.commands:
            said += await in_thread(self._new_settings.set_aside)
        for text in said:
            ctx.ui.notify(text, "warning")
            event.content = [*event.content, Text(f"\n[{text}]")]
        if self._in_workspace and event.is_error:
            lines = text_of(event.content).splitlines()
            if any(".git/" in x and "Read-only file system" in x for x in lines):
                from . import git_access

                event.content = [*event.content, Text(f"\n{git_access.NOTE}")]
