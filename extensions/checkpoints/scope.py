"""Which files snapshots cover: the root, the user's ignore rules, and omk's own files."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from omk.api import run_process

from .git import without_git_variables
from .limits import MB, Unavailable

# A folder that is no repository seldom has a .gitignore to say so.
_USUAL = b"node_modules/\n__pycache__/\n.venv/\n.mypy_cache/\n.pytest_cache/\n.ruff_cache/\n"
_SESSION = re.compile(r"(^|/)\d{4}-\d\d-\d\dT[\d-]{12}Z_[^/]+\.jsonl[^/]*(/|$)")
_USER_CONFIG = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class Scope:
    def __init__(self, root: Path, personal: Path) -> None:
        self.root = root
        self._personal = personal
        self._own: set[str] = set()

    def leave_out(self, path: Path) -> None:
        """One of omk's own files or folders, which no restore may roll back."""
        with contextlib.suppress(ValueError):
            self._own.add(path.resolve().relative_to(self.root).as_posix())

    def is_own(self, path: str) -> bool:
        return (".jsonl" in path and _SESSION.search(path) is not None) or any(
            path == own or path.startswith((f"{own}/", f"{own}.outputs/")) for own in self._own
        )

    def rules(self, nested: Iterable[str]) -> bytes:
        """The ignore rules that are not in .gitignore files, weakest first."""
        parts = [_read(self._personal)]
        parts.append(_exclude_file(self.root) if (self.root / ".git").exists() else _USUAL)
        for folder in sorted(nested):
            lines = _exclude_file(self.root / folder).splitlines()
            parts += [_below(folder, line) for line in lines if line.strip() and line[:1] != b"#"]
        return b"\n".join(parts) + b"\n"

    def user_index(self) -> Path:
        return _git_folder(self.root) / "index"


async def find_scope(cwd: Path) -> Scope:
    """The repository that `cwd` is part of, or else `cwd` itself."""
    cwd, home = cwd.resolve(), Path.home().resolve()
    if home.is_relative_to(cwd):
        raise Unavailable(f"{cwd} holds your whole home folder. Start omk in a project's folder.")
    root = next((x for x in (cwd, *cwd.parents) if (x / ".git").exists()), cwd)
    if root != cwd and (home.is_relative_to(root) or await _ignored_in(root, cwd)):
        root = cwd
    named = await _ask(root, "config", "--type=path", "--get", "core.excludesFile")
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git", "ignore")
    return Scope(root, root / named if named else usual)


async def _ignored_in(root: Path, folder: Path) -> bool:
    return bool(await _ask(root, "check-ignore", "--no-index", "--", str(folder)))


async def _ask(root: Path, *args: str) -> str:
    """Git as the user has set it up, for commands that read no index and so start no program."""
    env = without_git_variables(*_USER_CONFIG)
    try:
        done = await run_process(["git", *args], cwd=root, env=env, timeout=10)
    except FileNotFoundError:
        raise Unavailable("git is not installed.") from None
    return os.fsdecode(done.stdout).removesuffix("\n") if done.ok else ""


def _git_folder(root: Path) -> Path:
    """Submodules and linked worktrees have a file that points to it."""
    pointer = _read(root / ".git").removeprefix(b"gitdir:").strip()
    return root / (os.fsdecode(pointer) or ".git")


def _exclude_file(root: Path) -> bytes:
    folder = _git_folder(root)
    return _read(folder / os.fsdecode(_read(folder / "commondir").strip()) / "info" / "exclude")


def _below(folder: str, rule: bytes) -> bytes:
    """A nested repository's rule, as seen from the root."""
    sign, rule = (b"!", rule[1:]) if rule.startswith(b"!") else (b"", rule)
    anywhere = b"" if b"/" in rule.rstrip(b"/ ") else b"**/"
    prefix = re.sub(rb"[\\*?\[]", rb"\\\g<0>", os.fsencode(folder)).replace(b"\n", b"?")
    return sign + b"/" + prefix + b"/" + anywhere + rule.lstrip(b"/")


def _read(path: Path) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(MB).removeprefix(b"\xef\xbb\xbf")
    return b""
