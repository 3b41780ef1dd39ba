"""Turns a slot into a copy of one snapshot, doing again only what is no longer right."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from omk.api import Context, in_thread
from omk.api.services.copies import current_seal
from omk.api.services.snapshots import FileMode, Omitted, SnapshotExpired, Snapshots

from ..copy import PreparedCopy
from ..files import digest, make_parents, on_disk, remove, stamp, walk
from ..running.mounts import MountSupport
from ..settings import WorkspaceSettings
from ..slots import Installation
from ..working import AgentCopy
from . import dependencies, setup
from .build_output import age_build_output
from .includes import bring, files_to_bring
from .new_dependencies import install, install_commands
from .relocation import redirect_file, retarget_link
from .repository import commit_base, create_repository


def shared_folders(root: Path, omitted: Omitted) -> dict[str | None, Path]:
    """The dependency folders by their path in the project. None is for one outside it."""
    found: dict[str | None, Path] = {name: (root / name).resolve() for name in omitted.dependencies}
    outside = dependencies.outside_environment(root)
    if outside and outside not in found.values():
        found[None] = outside
    return found


class Preparation:
    """The steps that make one copy ready. They raise OmkError or OSError."""

    def __init__(
        self,
        copy: PreparedCopy,
        snapshots: Snapshots,
        settings: WorkspaceSettings,
        ctx: Context,
    ) -> None:
        self._copy = copy
        self._slot = copy.slot
        self._root = copy.view.root
        self._snapshots = snapshots
        self._settings = settings
        self._ctx = ctx
        self._setup = setup.setup_command(settings, ctx)

    async def run(
        self, snapshot: str, omitted: Omitted, shared: Mapping[str | None, Path], can: MountSupport
    ) -> None:
        copy, state = self._copy, self._slot.state
        self._choose_sharing(shared, can)
        state.has_setup = self._setup is not None
        inputs = await in_thread(self._inputs)
        installation = await self._reusable(inputs, snapshot)
        state.installation = None  # until it is whole again, in case of a kill
        self._slot.save()

        prepared = snapshot
        if installation:
            by_setup = await copy.changed(installation.snapshot, installation.prepared)
            prepared = await self._snapshots.combine(snapshot, installation.prepared, by_setup)
        await self._write_files(prepared, omitted, installation)
        if seal := copy.view.seal:
            await seal.prepare()
        has_repository = await create_repository(self._root, copy.path, history=not seal)
        if has_repository and isinstance(copy, AgentCopy):
            await copy.commit_base(prepared)
        elif has_repository and seal:  # a check may ask git for the files
            await commit_base(copy.path, copy.folder, prepared)
        modes = await copy.folder.modes()
        state.file_count = len(modes)
        await on_disk(age_build_output, copy.path, modes)
        redirected = await self._redirect_files(modes)
        await self._share_dependencies(clone=installation is None)

        copy.base_snapshot = snapshot
        if installation is None:
            installation = await self._install(inputs, snapshot, shared)
            prepared = installation.prepared
        copy.prepared_snapshot = await copy.folder.take(snapshot) if redirected else prepared
        state.installation = installation
        self._slot.save()
        if not self._setup:
            await self._add_dependencies(snapshot, shared)

    async def _add_dependencies(self, snapshot: str, shared: Mapping[str | None, Path]) -> None:
        """Install what the snapshot declares beyond the user's files, whose packages it has."""

        async def dependencies() -> Iterable[Path]:
            return shared.values()

        if (seal := current_seal()) and not seal.network:
            return
        now = await self._snapshots.current()
        commands = await install_commands(self._snapshots, now, snapshot, dependencies)
        if commands:  # the snapshot may have ignored manifests, which are not new
            now = await self._snapshots.with_ignored(now)
            commands = await install_commands(self._snapshots, now, snapshot, dependencies)
        timeout = self._settings.setup_timeout
        await install(
            commands, lambda x: self._copy.run(x, self._ctx, timeout=timeout, folder="."), self._ctx
        )

    def _choose_sharing(self, shared: Mapping[str | None, Path], can: MountSupport) -> None:
        state = self._slot.state
        state.mounted = can.mounts
        state.overlays = {}
        state.clones = {}
        for name, source in shared.items():
            outside = source if can.overlays else self._slot.folder / "environment"
            target = outside if name is None else self._slot.tree / name
            (state.overlays if can.overlays else state.clones)[str(target)] = str(source)

    def _inputs(self) -> str:
        """An overlay always shows the user's folder as it is, so only set-up's layer can age."""
        state = self._slot.state
        sources = [*state.clones.values(), *(state.overlays.values() if self._setup else ())]
        parts = self._setup, state.mounted, state.overlays, state.clones, digest(map(Path, sources))
        return hashlib.sha256(ascii((*parts, *self._left_out_of_clones())).encode()).hexdigest()

    def _left_out_of_clones(self) -> list[Path]:
        seal = self._copy.view.seal
        return list(seal.hidden_dependencies()) if seal and self._slot.state.clones else []

    async def _reusable(self, inputs: str, snapshot: str) -> Installation | None:
        """The slot's installation, if it is right for this snapshot and nobody has altered it."""
        old = self._slot.state.installation
        if old is None or old.inputs != inputs:
            return None
        try:
            by_setup = await self._copy.changed(old.snapshot, old.prepared)
            changed = await self._copy.changed(old.snapshot, snapshot) if self._setup else set()
        except SnapshotExpired:
            return None
        if changed and (old.built or changed & by_setup):
            return None
        if self._setup and setup.reads_any(self._setup, changed):
            return None
        return old if await on_disk(self._digest, old.paths) == old.digest else None

    def _digest(self, paths: list[str]) -> str:
        folders = [self._slot.tree / path for path in paths]
        for folder in folders:
            dependencies.remove_caches(folder)
        return digest(folders)

    async def _write_files(
        self, snapshot: str, omitted: Omitted, installation: Installation | None
    ) -> None:
        """Leaves nothing of an earlier use, such as bytecode, but the installation."""
        slot, state = self._slot, self._slot.state
        for name in ("run",) if installation else ("run", "setup", "environment"):
            await on_disk(remove, slot.folder / name)
        slot.tree.mkdir(parents=True, exist_ok=True)
        wanted = await in_thread(files_to_bring, self._root, omitted)
        current = await in_thread(self._still_current, wanted)
        installed = [x for x in installation.paths if not x.startswith("/")] if installation else []
        await self._copy.folder.write(snapshot)
        await self._copy.folder.clean([*installed, *current])
        state.brought = current | await on_disk(bring, self._root, slot.tree, wanted)
        self._copy.cwd.mkdir(parents=True, exist_ok=True)

    def _still_current(self, wanted: list[str]) -> dict[str, list[int]]:
        """The large files that need not be brought again. Small ones are not worth the test."""
        stamps = {path: self._slot.state.brought.get(path) for path in wanted}
        return {
            path: known
            for path, known in stamps.items()
            if known and known[0] > 1024 * 1024
            if known == stamp(self._root / path) == stamp(self._slot.tree / path)
        }

    async def _redirect_files(self, modes: Mapping[str, FileMode]) -> bool:
        """Keep links and paths from leading to the user's files. True if the snapshot's did."""
        tree = self._slot.tree
        state = self._slot.state
        redirect = self._copy.view.redirect
        links = [path for path, mode in modes.items() if mode == "link"]
        texts: list[str] = []
        brought: list[str] = []
        if not state.mounted:
            texts = await self._copy.folder.search([str(self._root), "PYTHONPATH="])
            brought = list(state.brought)

        def work() -> bool:
            for path in brought:
                if redirect_file(tree, path, self._root, redirect):
                    state.brought[path] = stamp(tree / path)
            changed = [retarget_link(tree / path, self._root / path, redirect) for path in links]
            changed += [redirect_file(tree, path, self._root, redirect) for path in texts]
            return any(changed)

        return await on_disk(work)

    async def _share_dependencies(self, *, clone: bool) -> None:
        state, tree = self._slot.state, self._slot.tree
        for table in (state.overlays, state.clones):
            for name, source in list(table.items()):
                target = Path(name)
                inside = target.is_relative_to(tree)
                if inside and not self._has_room(target, fresh=clone or table is state.overlays):
                    del table[name]  # the snapshot has files of its own there
                elif table is state.overlays:
                    target.mkdir(exist_ok=True)
                elif clone:
                    await dependencies.clone(Path(source), target, self._copy.view.redirect)
        for path in self._left_out_of_clones():
            if path.resolve().is_relative_to(self._slot.folder):  # a link may lead to the user's
                await on_disk(remove, path)

    def _has_room(self, target: Path, *, fresh: bool) -> bool:
        if not make_parents(self._slot.tree, target.relative_to(self._slot.tree).as_posix()):
            return False
        if target.is_symlink() or target.is_file():
            return False
        return not (fresh and target.is_dir() and any(target.iterdir()))

    async def _install(
        self, inputs: str, snapshot: str, shared: Mapping[str | None, Path]
    ) -> Installation:
        """Run set-up, if there is one, and note what the slot now has beyond the snapshot."""
        copy, state = self._copy, self._slot.state
        installation = Installation(inputs, snapshot, snapshot)
        made = {Path(target) for target in state.clones}
        if command := self._setup:
            timeout = self._settings.setup_timeout
            copy.view.in_setup = True
            try:
                if not setup.installs(command):
                    await self._add_dependencies(snapshot, shared)
                await setup.run_setup(
                    self._settings,
                    lambda: copy.run(command, self._ctx, timeout=timeout, folder="."),
                    self._ctx,
                )
                layers = [overlay.upper for overlay in copy.view.overlays()]
            finally:
                copy.view.in_setup = False
            installation.prepared = await copy.folder.take(snapshot)
            omitted = await copy.folder.omitted(snapshot)
            made |= {copy.path / path for path in omitted.dependencies}
            others = self._made_by_setup(omitted)
            changed = [copy.path / x for x in await copy.changed(snapshot, installation.prepared)]
            installs = (
                x for folder in (*made, *layers) for x in dependencies.local_installs(folder)
            )
            installation.built = any(map(setup.is_built, [*others, *changed])) or any(installs)
            made |= {*others, *layers}
        installation.paths = sorted(self._name(path) for path in made)
        installation.digest = await on_disk(self._digest, installation.paths)
        return installation

    def _made_by_setup(self, omitted: Omitted) -> list[Path]:
        names = [*omitted.large, *omitted.ignored, *omitted.generated]
        brought = self._slot.state.brought
        return [
            self._slot.tree / name
            for name in names
            if name not in brought and not name.endswith(("__pycache__/", ".pyc"))
            if not (name.endswith("/") and self._has_only_brought(name))
        ]

    def _has_only_brought(self, folder: str) -> bool:
        start = len(f"{self._slot.tree}/")
        return all(
            x.path[start:] in self._slot.state.brought for x in walk(self._slot.tree / folder)
        )

    def _name(self, path: Path) -> str:
        tree = self._slot.tree
        return (path.relative_to(tree) if path.is_relative_to(tree) else path).as_posix()
