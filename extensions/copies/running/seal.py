"""Holds a copy's commands and file tools to a `Seal`."""

import os
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from omk.api import Effects, agent_dir, claude_dir, data_dir, find_program, run_process
from omk.api.services.copies import Seal, SealUnavailable, copies_folder

from ..slots import Slot
from .redirect import Redirect

_ISOLATION = (
    *("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
# Build tools fail if they cannot write to these. What they write is thrown away.
_CACHES = (".cache", ".cargo", ".npm", ".m2", ".gradle", "go")
_OTHER_HARNESSES = (".codex/sessions", ".pi/agent/sessions")
_TEMP = Path("/tmp")
_NIXOS = "/run/current-system"
_IN_TEMP = re.compile(r"""(?<![\w./-])/tmp/[^/:;\s'"]+""")
_PROBE_SECONDS = 20
_works: dict[tuple[str, ...], bool] = {}


class CopySeal:
    """One copy's seal, as bubblewrap's arguments for commands and as a test for tools."""

    def __init__(self, seal: Seal, root: Path, slot: Slot) -> None:
        self.terms = seal
        self._root = root
        self._slot = slot
        self.temp = slot.folder / "run" / "tmp"
        """What the copy's commands have as /tmp."""
        self._bwrap = ""
        self._caches: list[Path] = []

    async def prepare(self) -> None:
        """Raises SealUnavailable."""
        self.temp.mkdir(parents=True, exist_ok=True)
        if not self.terms.confines:
            return
        self._bwrap = find_program("bwrap") or ""
        if self._bwrap and self._slot.state.mounted:
            caches = [x.resolve() for name in _CACHES if (x := Path.home() / name).is_dir()]
            for overlaid in (caches, []):  # overlays need bubblewrap 0.11
                self._caches = overlaid
                if await _can_run([*self._outer(), "--", self._bwrap, *_ISOLATION]):
                    return
        raise SealUnavailable(
            "bubblewrap is missing or cannot make its namespaces here, so commands cannot be "
            "kept from the rest of the machine."
        )

    def hiding_wrapper(self) -> list[str]:
        """The argv that covers what is hidden. It goes inside the copy's own mounts."""
        if not self.terms.confines:
            return []
        mounts = {_TEMP: ["--bind", str(self.temp)]}
        mounts |= {path: ["--bind", str(path)] for path in _needed_in_temp()}
        mounts |= {Path(path): ["--ro-bind-try", path] for path in self.terms.shown}
        for path, original in self._covered().items():
            if original.exists():
                mounts[path] = ["--tmpfs"] if original.is_dir() else ["--ro-bind", os.devnull]
        own = (self._root, self.temp, *self._own_folders())
        mounts |= {path: ["--bind", str(path)] for path in own}
        argv = self._outer(mounts)
        return [*argv, "--setenv", "TMPDIR", str(_TEMP), "--"]

    def confining_wrapper(self) -> list[str]:
        """The argv that keeps a command from undoing that, and from writing anywhere else."""
        if not self.terms.confines:
            return []
        mounts = {path: ["--ro-bind", str(path)] for path in _needed_in_temp()}
        writable = (_TEMP, *self._caches, self._root, *self._own_folders())
        mounts |= {path: ["--bind", str(path)] for path in writable}
        return [self._bwrap, *_ISOLATION, *_outer_first(mounts), "--"]

    def _outer(self, mounts: Mapping[Path, list[str]] | None = None) -> list[str]:
        argv = [self._bwrap, "--dev-bind", "/", "/"]
        if not self.terms.network:  # a socket can be used through a read-only mount
            argv += ["--unshare-net", "--tmpfs", "/run", "--ro-bind-try", _NIXOS, _NIXOS]
        overlays = {x: ["--overlay-src", str(x), "--tmp-overlay"] for x in self._caches}
        return [*argv, *_outer_first({**overlays, **(mounts or {})})]

    def command_refusal(self, code: str) -> str | None:
        """Without bubblewrap, all that can be done is to refuse code that names what is hidden."""
        if self.terms.confines:
            return None
        for own in (self._root, *self._own_folders(), *map(Path, self.terms.shown)):
            code = Redirect.pattern(own).sub("", code)
        code = re.sub(r"(?<![\w/])~(?=/)|\$HOME\b|\$\{HOME\}", lambda _: str(Path.home()), code)
        named = (x for x in self._hidden() if Redirect.pattern(x).search(code))
        return next((_closed(path) for path in named), None)

    def call_refusal(self, effects: Effects, moves: Mapping[Path, Path]) -> str | None:
        """Why a tool may not do this. `moves` has the path in the copy for each that it names."""
        if effects.urls and not self.terms.network:
            return "There is no network for this task."
        for path in effects.writes:
            if not _real(moves[path]).is_relative_to(self._slot.tree):
                return f"{path} is outside your copy, {self._slot.tree}. Change files only there."
        return next((_closed(x) for x in effects.reads if not self._may_read(moves[x])), None)

    def _may_read(self, named: Path) -> bool:
        path = _real(named)
        if str(path) in self.terms.shown:
            return True
        layers = (self._slot.folder / name for name in ("run", "setup"))
        if any(path.is_relative_to(x) for x in (*self._own_folders(), *layers)):
            return True
        closed = list(self.hidden_dependencies().values())
        if not any(path.is_relative_to(x) for x in self._slot.state.overlays.values()):
            temp = [_real(_TEMP), _real(Path(tempfile.gettempdir()))]
            closed += [*self._hidden(), self._root, *temp, Path("/proc"), Path("/dev")]
        # A search of a folder would read all that is below it.
        return not any(path.is_relative_to(x) or x.is_relative_to(path) for x in closed)

    def _own_folders(self) -> list[Path]:
        """The copy, and its view of a virtual environment that is outside the project."""
        state = self._slot.state
        targets = map(Path, [*state.overlays, *state.clones])
        return [self._slot.tree, *(x for x in targets if not x.is_relative_to(self._slot.tree))]

    def _hidden(self) -> list[Path]:
        own = [data_dir(), copies_folder(), agent_dir() / "sessions", agent_dir() / "live"]
        others = [claude_dir() / "projects", claude_dir() / "file-history"]
        others += [Path.home() / name for name in _OTHER_HARNESSES]
        return [_real(x) for x in (*own, *others, *map(Path, self.terms.hidden))]

    def hidden_dependencies(self) -> dict[Path, Path]:
        """What is hidden inside the user's dependency folders, by its place in the copy's."""
        state = self._slot.state
        return {
            target / path.relative_to(source): path
            for target, source in (state.overlays | state.clones).items()
            for path in map(Path, self.terms.hidden)
            if path.is_relative_to(source)
        }

    def _covered(self) -> dict[Path, Path]:
        """The user's hidden paths, by each place where a command would find them."""
        tree = self._slot.tree
        # The project's own path shows the copy, so the user's files there are out of sight.
        covered = {x: x for x in self._hidden() if not x.is_relative_to(self._root)}
        if self._slot.state.clones:  # they were made without what is hidden
            return covered
        for path, original in self.hidden_dependencies().items():
            covered[path] = original
            if path.is_relative_to(tree):
                covered[self._root / path.relative_to(tree)] = original
        return covered


def _outer_first(mounts: Mapping[Path, list[str]]) -> list[str]:
    """Takes the arguments that go before each mount's path."""
    paths = sorted(mounts, key=lambda path: len(path.parts))
    return [word for path in paths for word in (*mounts[path], str(path))]


def _needed_in_temp() -> set[Path]:
    """Programs that are installed in /tmp, which the copy's own would otherwise cover."""
    places = [sys.prefix, sys.base_prefix, __file__, str(Path.home())]
    places += [os.environ.get(name, "") for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV")]
    return {Path(x) for x in _IN_TEMP.findall(" ".join(places)) if os.path.isdir(x)}  # noqa: PTH112


async def _can_run(argv: list[str]) -> bool:
    if (key := tuple(argv)) not in _works:
        trial = [*argv, "/bin/sh", "-c", ""]
        _works[key] = (await run_process(trial, cwd=Path("/"), timeout=_PROBE_SECONDS)).ok
    return _works[key]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _closed(path: Path) -> str:
    return f"{path} is closed for this task. Work from the files in your copy."
