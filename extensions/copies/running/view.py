"""What commands and tools see when they run in a copy."""

import hashlib
import os
import re
import shlex
from pathlib import Path

from omk.api import Block, ShellStart, agent_dir
from omk.api.services.copies import CopyUnavailable, current_seal

from ..preparing.repository import history_mounts
from ..slots import Slot
from .containers import ContainerRelay
from .mounts import Overlay, mount_argv
from .processes import MARK
from .redirect import Redirect, with_python_startup
from .seal import CopySeal

# These would lead a command to the user's repository, or share build output between trees.
_REMOVED_VARIABLES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"),
    *("CARGO_TARGET_DIR", "PYTHONPYCACHEPREFIX"),
)
_ISOLATED_PYTHON = re.compile(r"\bpython[\d.]*(\s+-[A-Za-z]+)*?\s+-[BOSbsuq]*[IE]")


class CopyView:
    """Leads the project's paths to a slot's files: by mounts, or else by rewriting them."""

    def __init__(self, root: Path, slot: Slot) -> None:
        self.root = root
        self.tree = slot.tree
        self.in_setup = False
        """Writes to dependencies then go to a layer that outlasts this use of the slot."""
        seal = current_seal()
        self.seal = CopySeal(seal, root, slot) if seal else None
        self.containers = ContainerRelay(root)
        self._slot = slot

    @property
    def mounted(self) -> bool:
        return self._slot.state.mounted

    @property
    def redirect(self) -> Redirect:
        """From the project, and from a cloned environment outside it."""
        clones = {Path(source): Path(target) for target, source in self._slot.state.clones.items()}
        outside = {x: target for x, target in clones.items() if not x.is_relative_to(self.root)}
        return Redirect(outside | {self.root: self.tree})

    def overlays(self) -> list[Overlay]:
        found = []
        for target, source in self._slot.state.overlays.items():
            if not Path(source).is_dir():  # the user has removed it since
                continue
            name = hashlib.sha256(os.fsencode(target)).hexdigest()[:12]
            setup_layer = self._slot.folder / "setup" / name
            if self.in_setup:
                found.append(Overlay([Path(source)], setup_layer, Path(target)))
            else:
                sources = [Path(source), setup_layer] if setup_layer.exists() else [Path(source)]
                found.append(Overlay(sources, self._slot.folder / "run" / name, Path(target)))
        return found

    def state_folders(self) -> list[Path]:
        """Where omk keeps plans and artifacts in the project. Agents are sent there to read."""
        if self.seal:
            return []
        marks = (mark for mark in self.root.glob(".omk/*/.gitignore") if mark.is_file())
        folders = (mark.parent for mark in marks if mark.read_bytes() == b"*\n")
        return [folder for folder in folders if folder.name != "worktrees"]

    def enter(self, event: ShellStart) -> Block | None:
        """Have a command that is about to start run in the copy."""
        seal = None if self.in_setup else self.seal
        if seal and (refusal := seal.command_refusal(event.command)):
            return Block(refusal)
        event.command = self.command(event.command)
        event.outer_wrapper += self.wrapper()
        if seal:
            event.outer_wrapper += seal.hiding_wrapper()
            event.fallback_wrapper = seal.confining_wrapper()
            event.temp = seal.temp
        return None

    def command(self, code: str) -> str:
        """Shell code that names the project by its full path must not lead back there."""
        if self.mounted:
            return code
        moved = self.redirect.text(code)
        if moved != code and shlex.quote(str(self.tree)) != str(self.tree):
            raise CopyUnavailable(f"This command names {self.root}. Use a relative path.")
        return with_python_startup(moved)

    def require_redirectable(self, code: str) -> None:
        """Without a mount, a Python that ignores PYTHONPATH must be a clone, or it is refused."""
        clones = map(Path, self._slot.state.clones)
        if _ISOLATED_PYTHON.search(code) and not any((x / "bin/python").exists() for x in clones):
            raise CopyUnavailable(
                "This command starts Python with -I or -E, so it could import your own files in "
                "place of the copy's. Install bubblewrap, or use a virtual environment."
            )

    def wrapper(self) -> list[str]:
        """The argv to put before a command."""
        argv = [*self._slot.process_marker(), "/usr/bin/env"]
        for name in _REMOVED_VARIABLES:
            argv += ["-u", name]
        argv += [f"{name}={value}" for name, value in self._variables().items()]
        if not self.mounted:
            return argv
        more = [*history_mounts(self.tree), *self.containers.mounts]
        for folder in self.state_folders():
            more += ["--ro-bind", str(folder), str(self.tree / folder.relative_to(self.root))]
        scratch = self._slot.folder / "run" / "work"
        return argv + mount_argv(self.tree, self.root, self.overlays(), scratch, more)

    def _variables(self) -> dict[str, str]:
        # Without a repository of its own, git must not find one above the copy.
        variables = {"GIT_CEILING_DIRECTORIES": str(self.tree.parent)}
        if not self.in_setup:  # a service that set-up starts is there for later uses too
            variables[MARK] = str(self._slot.folder)
        if self.mounted and not self._slot.state.clones:
            return variables
        given = {name: x for name, x in os.environ.items() if name not in _REMOVED_VARIABLES}
        # This replaces the PATH that omk gives to commands, which has its own programs first.
        given["PATH"] = f"{agent_dir() / 'bin'}{os.pathsep}{given.get('PATH', os.defpath)}"
        variables = self.redirect.variables(given) | variables
        if not self.mounted:
            variables |= self.redirect.python_variables(given)
            # `pip install -e .` would point the user's own interpreter at the copy for good.
            variables["PIP_REQUIRE_VIRTUALENV"] = "1"
        return variables
