"""What git says about a project's files. Without git or a repository, it says nothing."""

import os
from collections.abc import Sequence
from pathlib import Path

_FIXTURE_FOLDERS = (
    *("test", "tests", "__tests__", "testing", "testdata", "test-data", "test_data", "e2e"),
    *("spec", "specs", "fixture", "fixtures", "__fixtures__", "mocks", "__mocks__"),
    *("__snapshots__", "example", "examples", "samples", "doc", "docs"),
)
_FIXTURE_FILES = (
    *("test[_.]*", "*[_.-]test.*", "*[_.-]tests.*", "*.test", "conftest.py", "*[_.]spec.*"),
    *("example[_.]*", "*[_.-]example*", "*[_.-]sample*", "*fixture*", "mock[s_.]*"),
)
_MAX_OUTPUT = 32 * 1024**2


def tracked(folder: Path, paths: Sequence[Path]) -> set[Path]:
    """Those of the files in `folder`, at any depth, that git tracks."""
    names = [f":(literal){path.relative_to(folder)}" for path in paths]
    listed = _git(folder, "ls-files", "-z", "--", *names) if names else b""
    return {folder / os.fsdecode(name) for name in listed.split(b"\0") if name}


def is_ignored(path: Path) -> bool:
    """The file and its folder need not exist. A tracked file is never ignored."""
    folder = _nearest_folder(path)
    return bool(_git(folder, "check-ignore", "--", f"./{path.relative_to(folder)}"))


def in_repository(path: Path) -> bool:
    return bool(_git(_nearest_folder(path), "rev-parse", "--git-dir"))


def committed_fixtures(root: Path) -> str:
    """The text of the last commit's tests, examples and docs, as far as is quick to read."""
    folders = [f":(icase,glob)**/{name}/**" for name in _FIXTURE_FOLDERS]
    files = [f":(icase,glob)**/{name}" for name in _FIXTURE_FILES]
    options = ["-h", "-I", "--no-color", "--no-line-number", "--no-column", "-e", ""]
    return _git(root, "grep", *options, "HEAD", "--", *folders, *files).decode(errors="replace")


def _nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.parents if parent.is_dir())


def _git(folder: Path, *arguments: str) -> bytes:
    from omk.system.git import Git, GitUnavailable

    try:
        return Git(folder, limit=_MAX_OUTPUT).run_blocking(*arguments).stdout
    except GitUnavailable:
        return b""
