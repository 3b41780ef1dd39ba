"""A copy that is ready to use."""

import shlex
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from omk.api import Context, OmkError, ShellResult, in_thread, run_to_end
from omk.api.services.copies import Copy, CopyUnavailable
from omk.api.services.snapshots import (
    Applied,
    FilesChanged,
    MergeConflict,
    SnapshotFolder,
    Snapshots,
)

from .files import on_disk, remove
from .running.daemons import may_use_daemon
from .running.installs import require_own_code
from .running.processes import end_processes
from .running.redirect import without_python_startup
from .running.view import CopyView
from .slots import Slot


class PreparedCopy(Copy):
    """A slot in use, with the snapshot that was written to it."""

    def __init__(
        self, snapshots: Snapshots, root: Path, slot: Slot, folder: SnapshotFolder, cwd: str
    ) -> None:
        self.slot = slot
        self.folder = folder
        self.view = CopyView(root, slot)
        self.is_open = True
        self.base_snapshot = ""
        self.prepared_snapshot = ""
        """The base, with what preparing it has changed. Those changes are nobody's work."""
        self._snapshots = snapshots
        self._cwd = cwd

    @property
    def path(self) -> Path:
        return self.slot.tree

    @property
    def original(self) -> Path:
        return self.view.root

    @property
    def cwd(self) -> Path:
        return self.path / self._cwd

    @property
    def base(self) -> str:
        return self.base_snapshot

    @property
    def mounted_at(self) -> Path | None:
        return self.view.root if self.view.mounted else None

    @property
    def remote(self) -> None:
        return None

    async def run(
        self,
        command: str,
        ctx: Context,
        *,
        timeout: float | None,
        folder: str | None = None,
        on_output: Callable[[str], Awaitable[None]] | None = None,
    ) -> ShellResult:
        self._require_open()
        below = self._cwd if folder is None else folder
        if not (self.path / below).resolve().is_relative_to(self.path):
            raise CopyUnavailable(f"The folder {below} is outside the project, so no copy has it.")
        state = self.slot.state
        if not state.has_setup:
            environments = map(Path, [*state.overlays.values(), *state.clones.values()])
            await in_thread(require_own_code, command, environments, self.view.root, self.path)
        ways = [command]
        if not self.mounted_at:
            self.view.require_redirectable(command)
        elif not await in_thread(may_use_daemon, command, self.path / below):
            # Poetry's environment, a path such as ../lib and coverage reports all go by this path.
            ways.insert(0, f"cd {shlex.quote(str(self.mounted_at / below))} || exit; {command}")
        for code in ways:
            refusals = self.view.containers.refusals
            result = await ctx.run_shell(
                code, timeout=timeout, cwd=self.path / below, on_output=on_output
            )
            if refusals == self.view.containers.refusals:
                break
        else:
            raise CopyUnavailable(
                f"This command mounts {self.view.root} in a container, which would get your own "
                "files in place of the copy's. Have it mount its working folder."
            )
        if self.mounted_at and result.exit_code and result.output.startswith("bwrap: "):
            raise CopyUnavailable(f"The copy could not be mounted. {result.output.strip()}")
        output = result.output.replace(str(self.path), str(self.view.root))
        return msgspec.structs.replace(result, output=output)

    async def snapshot(self) -> str:
        self._require_open()
        now = await self.folder.take(self.base)
        by_setup = await self.changed(self.base, self.prepared_snapshot)
        edited = await self.changed(self.prepared_snapshot, now)
        now = await self._snapshots.combine(now, self.base, by_setup - edited)
        return now if self.mounted_at else await self._without_rewrites(now, edited, by_setup)

    async def apply(self, old: str, new: str, *, expect: str | None = None) -> Applied:
        """`Snapshots.apply` for this copy's files, to which an agent's own sub-agents merge."""
        before = await self.snapshot()
        if expect not in (None, before):
            raise FilesChanged
        files = await self.folder.take(self.base)
        merge = await self._snapshots.merge(old, files, new)
        if merge.conflicts:
            raise MergeConflict(merge.conflicts)
        await run_to_end(self.move_files(files, merge.snapshot))
        return Applied(before, await self.snapshot())

    async def move_files(self, old: str, new: str) -> None:
        """Turn the files, of which `old` was just taken, into `new`. Raises MergeConflict."""
        changes = await self._snapshots.changes(old, new)
        added = (change.path for change in changes if change.kind == "added")
        if ignored := [path for path in added if (self.path / path).is_file()]:
            raise MergeConflict(ignored, "The changes would overwrite files that are ignored")
        await self.folder.write(new)
        # Python goes by whole seconds, and would miss a change that keeps a file's size.
        for folder in {(self.path / x.path).parent for x in changes if x.path.endswith(".py")}:
            if folder.resolve() == folder and folder.is_dir():
                await on_disk(remove, folder / "__pycache__")

    async def changed(self, old: str, new: str) -> set[str]:
        return {change.path for change in await self._snapshots.changes(old, new)}

    async def end_processes(self) -> None:
        if self.is_open:  # otherwise the slot may be another's by now
            await on_disk(end_processes, self.slot.folder)

    def release(self) -> None:
        """Let the slot be used again, or be reopened if it holds work."""
        self.is_open = False
        self.view.containers.close()
        self.slot.release()

    async def _without_rewrites(self, id: str, edited: set[str], rewritten: set[str]) -> str:
        """What omk put in this copy's files and commands must not reach the project."""
        restored = {}
        for path, content in (await self._snapshots.read(id, edited)).items():
            original = without_python_startup(content)
            if path in rewritten:
                original = original.replace(bytes(self.path), bytes(self.view.root))
            if original != content and b"\0" not in content and not (self.path / path).is_symlink():
                restored[path] = original
        return await self._snapshots.amend(id, restored)

    def _require_open(self) -> None:
        if not self.is_open:
            raise OmkError(f"The copy in {self.path} has been closed.")
