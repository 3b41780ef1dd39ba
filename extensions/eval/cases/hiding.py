"""Finds the places on this machine that hold a case's solution."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from omk.api import Context, Git, GitError, OmkError, agent_dir, data_dir, in_thread
from omk.api.services.snapshots import Snapshots

from .store import Files

# Where packages are, from the top of an installation or a virtual environment.
_LIBRARIES = ("lib*/python*/*-packages", "local/lib/python*/*-packages", "lib/node_modules")
_INSTALLATIONS = (".local", ".pyenv/versions/*", ".virtualenvs/*", ".cache/pypoetry/virtualenvs/*")
_MORE_INSTALLATIONS = (".local/share/uv/tools/*", ".local/share/pipx/venvs/*", "*conda*/envs/*")
_DOWNLOADS = (".cache/pip",)
_MAX_FILES = 20
_MAX_BYTES = 1024 * 1024
_MIN_LINE = 8
_ALIKE = 0.4
"""The share of a file's lines that makes another file a version of it."""


async def paths_to_hide(files: Files, snapshots: Snapshots, ctx: Context) -> list[str]:
    root = await snapshots.root()
    changes = await snapshots.changes(files.start, files.solution)
    changed = [x.path for x in changes if x.kind != "deleted"]
    solved = await snapshots.read(files.solution, changed[:_MAX_FILES])
    dependencies = [(root / name).resolve() for name in (await snapshots.omitted()).dependencies]
    found = [root, ctx.project_root, *await _repositories(root), *_records(ctx)]
    found += [Path.home() / name for name in _DOWNLOADS]
    found += await in_thread(lambda: list(_other_versions(solved, root, dependencies)))
    # Hiding a folder that holds the home folder would hide every tool with it.
    real = {Path(os.path.realpath(path)) for path in found}
    return sorted(str(path) for path in real if not Path.home().resolve().is_relative_to(path))


def session_folder(ctx: Context) -> Path | None:
    """Where the user keeps sessions, if that is not the usual place."""
    folder = os.environ.get("OMK_CODING_AGENT_SESSION_DIR") or ctx.settings.session_dir
    return ctx.cwd / Path(folder).expanduser() if folder else None


def _records(ctx: Context) -> list[Path]:
    """Cases, snapshots and sessions, and the project's plans, patches and memory."""
    found = [data_dir(), agent_dir() / "sessions"]  # a worker on this machine has others
    if folder := session_folder(ctx):
        found.append(folder)
    with contextlib.suppress(OmkError):
        found.append(ctx.state_dir("artifacts", create=False).parent)
    return found


async def _repositories(root: Path) -> list[Path]:
    """The git folder, the other worktrees, and remotes that are folders."""
    git = Git(root)
    try:
        found = [root / await git.text("rev-parse", "--git-common-dir")]
        worktrees = await git.text("worktree", "list", "--porcelain")
        counts = await git.text("count-objects", "-v")
    except GitError:
        return []
    remotes = os.fsdecode((await git.run("config", "--get-regexp", r"^remote\..*\.url$")).stdout)
    for line in f"{worktrees}\n{counts}\n{remotes}".splitlines():
        key, _, value = line.partition(" ")
        if key in ("worktree", "alternate:") or key.startswith("remote."):
            found.append(root / value.removeprefix("file://"))
    return [path for path in found if os.path.exists(path)]  # noqa: PTH110


def _other_versions(
    solved: Mapping[str, bytes], root: Path, dependencies: list[Path]
) -> Iterator[Path]:
    """Installed copies of the project's package, and checkouts beside the project. It blocks."""
    libraries = set(_libraries(dependencies))
    neighbours = [x for x in _matches(root.parent, "*") if x != root]
    for path, content in solved.items():
        lines = _lines(content)
        yield from (x for x in neighbours if _is_version_of(x / path, lines))
        parts = PurePosixPath(path).parts
        for library in libraries:
            # `src/shop/cart.py` is installed as `shop/cart.py`.
            for tail in (parts[at:] for at in range(len(parts))):
                if _is_version_of(library.joinpath(*tail), lines):
                    yield library / tail[0]
                    yield from _matches(library, f"__pycache__/{Path(tail[0]).stem}.*.pyc")
            # npm keeps a package's own layout, under the package's name.
            if library.name == "node_modules":
                packages = (*_matches(library, "*"), *_matches(library, "@*/*"))
                own = (x for x in packages if not x.is_symlink())
                yield from (x for x in own if _is_version_of(x / path, lines))


def _libraries(dependencies: list[Path]) -> Iterator[Path]:
    """The folders that packages are installed in."""
    home = Path.home()
    tops = [*dependencies, *(Path(x).parent for x in os.get_exec_path()), Path(sys.prefix)]
    tops += [x for name in (*_INSTALLATIONS, *_MORE_INSTALLATIONS) for x in _matches(home, name)]
    found = [x for top in set(tops) for pattern in _LIBRARIES for x in _matches(top, pattern)]
    yield from (*dependencies, *found, *_matches(home, ".cache/uv/archive-v0/*"))
    yield from (x for library in found for x in _matches(library, "*/_vendor"))
    yield from (Path(x) for x in os.environ.get("PYTHONPATH", "").split(os.pathsep) if x)


def _matches(folder: Path, pattern: str) -> list[Path]:
    try:
        return list(folder.glob(pattern))
    except OSError:
        return []


def _is_version_of(file: Path, lines: set[bytes]) -> bool:
    try:
        if not (lines and file.is_file() and file.stat().st_size <= _MAX_BYTES):
            return False
        return len(lines & _lines(file.read_bytes())) >= _ALIKE * len(lines)
    except OSError:
        return False


def _lines(content: bytes) -> set[bytes]:
    return {line for line in map(bytes.strip, content.splitlines()) if len(line) >= _MIN_LINE}
