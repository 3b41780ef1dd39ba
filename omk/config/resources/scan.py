"""Lists the resource files in a folder, within limits. Links are followed and cycles end."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from omk.config.paths import claude_dir, short_path
from omk.config.resources.source import Diagnostic, Kind
from omk.errors import OmkError

MAX_DEPTH = 10
MAX_ENTRIES = 20_000
_IGNORE_FILES = (".gitignore", ".ignore", ".fdignore")
_SCRIPT_SUFFIXES = (".ts", ".js", ".mjs", ".cjs", ".mts")

_Ignored = Callable[[str], bool]


def files_of(kind: Kind, path: Path, problems: list[Diagnostic]) -> list[Path]:
    """The resources that a file or folder stands for, in name order."""
    if not os.path.isdir(path):  # noqa: PTH112
        found = [path] if os.path.lexists(path) else []
    elif kind == "skills":
        found = _skills(path, problems)
    elif kind == "extensions":
        found = _extensions(path, problems)
    elif kind == "themes":
        found = walk_files(path, (".json",), problems, depth=0)
    elif kind == "agents":
        found = walk_files(path, (".md",), problems)
        found = [x for x in found if x.name.lower() != "readme.md"]
    elif kind == "workflows":
        found = _workflows(path)
    elif kind in ("hooks", "mcp", "lsp"):
        found = walk_files(path, (".json",), problems, depth=0)
    elif kind == "bin":
        found = [path]
    else:
        nested = path.match(".claude/commands") or path == claude_dir() / "commands"
        found = walk_files(path, (".md",), problems, depth=MAX_DEPTH if nested else 0)
        found = [x for x in found if x.name.lower() != "readme.md"]
    if kind != "extensions":
        return found
    for script in (x for x in found if x.suffix in _SCRIPT_SUFFIXES):
        message = f"Skipped {short_path(script)}: omk runs Python extensions, not TypeScript or "
        # pi's own folder is expected to hold them, so they are no fault to warn of at each start.
        level: Literal["unused", "warning"] = "unused" if ".pi" in script.parts else "warning"
        problems.append(Diagnostic(level, message + "JavaScript.", script, kind))
    return [x for x in found if x.suffix not in _SCRIPT_SUFFIXES]


def walk_files(
    root: Path, suffixes: tuple[str, ...], problems: list[Diagnostic], depth: int = MAX_DEPTH
) -> list[Path]:
    return [
        Path(folder, name)
        for folder, names, _ in _walk(root, problems, depth)
        for name in names
        if name.lower().endswith(suffixes)
    ]


def _skills(root: Path, problems: list[Diagnostic]) -> list[Path]:
    found = []
    # Folders that other programs share hold skills only as folders.
    loose = root.parent.name not in (".agents", ".claude") and root.parent != claude_dir()
    for folder, names, folders in _walk(root, problems, MAX_DEPTH):
        if main := next((x for x in names if x.lower() == "skill.md"), None):
            found.append(Path(f"{folder}/{main}"))
            folders.clear()
        elif loose:
            lowered = {x: x.lower() for x in names if x.lower() != "readme.md"}
            found += [root / x for x, lower in lowered.items() if lower.endswith(".md")]
        loose = False
    return found


def _workflows(root: Path) -> list[Path]:
    """Each is a script, or a folder with a workflow.py."""
    scripts = (x / "workflow.py" if x.is_dir() else x for x in sorted(root.glob("[!_.]*")))
    return [x for x in scripts if x.suffix == ".py" and x.is_file()]


def _extensions(root: Path, problems: list[Diagnostic]) -> list[Path]:
    found = []
    for folder, names, folders in _walk(root, problems, 1):
        top = folder == str(root)
        if "__init__.py" in names:
            found.append(Path(folder))
            folders.clear()
        elif top:
            suffixes = (".py", *_SCRIPT_SUFFIXES)
            found += [root / x for x in names if x.endswith(suffixes) and x[0] != "_"]
            folders[:] = [x for x in folders if x[0] != "_"]
        elif listed := _listed_extensions(Path(folder), names, problems):
            found += listed
        else:
            found += [Path(folder, x) for x in names if x in ("index.py", "index.ts", "index.js")]
    return sorted(found)


def _listed_extensions(folder: Path, names: list[str], problems: list[Diagnostic]) -> list[Path]:
    if "pyproject.toml" not in names and "package.json" not in names:
        return []
    from omk.config.packages.manifest import read_manifest

    try:
        manifest = read_manifest(folder)
    except OmkError as error:
        problems.append(Diagnostic("warning", str(error), folder, "extensions"))
        return []
    return [
        x for x in (folder / y for y in (manifest.extensions if manifest else ())) if x.exists()
    ]


def _walk(
    root: Path, problems: list[Diagnostic], depth: int
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Like `os.walk`, without hidden and ignored names. Emptying the folder list prunes."""
    waiting: list[tuple[str, int, tuple[_Ignored, ...]]] = [(str(root), 0, ())]
    seen: set[tuple[int, int]] = set()
    budget = MAX_ENTRIES

    def warn(problem: str) -> None:
        problems.append(Diagnostic("warning", problem, root))

    while waiting:
        folder, level, ignores = waiting.pop()
        try:
            status = os.stat(folder)  # noqa: PTH116
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as listing:
                entries = {x.name: x for _, x in zip(range(budget + 1), listing, strict=False)}
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            warn(f"Cannot read {short_path(folder)}: {error.strerror}.")
            continue
        if (budget := budget - len(entries)) < 0:
            warn(
                f"{short_path(root)} holds over {MAX_ENTRIES:,} entries. The rest are not searched."
            )
            return
        names: list[str] = []
        folders: list[str] = []
        for name in sorted(entries):
            if name[0] != "." and name != "node_modules" and ".legacy." not in name:
                (folders if _is_folder(entries[name]) else names).append(name)
        if not any(x.lower() == "skill.md" for x in names):
            ignores += tuple(_ignore_file(folder, x) for x in _IGNORE_FILES if x in entries)
        if ignores:
            names = [x for x in names if not any(test(f"{folder}/{x}") for test in ignores)]
            folders = [x for x in folders if not any(test(f"{folder}/{x}/") for test in ignores)]
        yield folder, names, folders
        if level < depth:
            waiting += [(f"{folder}/{x}", level + 1, ignores) for x in reversed(folders)]
        elif folders and depth == MAX_DEPTH:
            warn(f"{short_path(folder)} is {MAX_DEPTH} folders deep. Nothing below it is searched.")


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _ignore_file(folder: str, name: str) -> _Ignored:
    from omk.system.gitignore import GitIgnore

    ignore = GitIgnore.read(Path(folder, name))
    return lambda path: ignore.matches(path[len(folder) + 1 :])
