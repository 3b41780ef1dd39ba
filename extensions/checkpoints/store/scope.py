"""Which files snapshots cover: the root, the user's ignore rules, and omk's own files."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from omk.api import Git, GitUnavailable, git_folder, repository_root
from omk.api.services.copies import copies_folder

from ..settings import MB
from .records import Head

# A folder that is no repository seldom has a .gitignore to say so.
_DEFAULT_IGNORES = (
    b"node_modules/\n__pycache__/\n.venv/\n.mypy_cache/\n.pytest_cache/\n.ruff_cache/\n"
)
_SESSION = re.compile(r"(^|/)\d{4}-\d\d-\d\dT[\d-]{12}Z_[^/]+\.jsonl[^/]*(/|$)")


class Scope:
    """The folder that snapshots cover, and the rules for what they leave out."""

    def __init__(self, root: Path, personal: Path, refusal: str | None = None) -> None:
        self.root = root
        self.refusal = refusal
        """Why the root cannot be scanned. Files that calls declare are saved all the same."""
        self._personal = personal
        self._rules_from = root
        self._own: set[str] = set()
        self.state = root / ".omk"
        """Where extensions keep goals, journals and worktrees."""

    def moved_to(self, folder: Path) -> "Scope":
        """The scope of a copy of the root, which goes by the same rules."""
        copy = Scope(folder, self._personal)
        copy._rules_from = self.root
        return copy

    def leave_out(self, path: Path) -> None:
        """Mark a file or folder as omk's own, which no restore may roll back."""
        self._own.add(self.name(path.resolve()))

    def name(self, path: Path) -> str:
        """The path from the root, or the absolute one if it is outside."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def is_own(self, path: str) -> bool:
        return (".jsonl" in path and _SESSION.search(path) is not None) or any(
            path == own or path.startswith((f"{own}/", f"{own}.outputs/")) for own in self._own
        )

    def own_among(self, paths: Iterable[str]) -> list[str]:
        """`is_own` for many paths, of which few or none are."""
        starts = tuple(self._own)
        return [x for x in paths if (x.startswith(starts) or ".jsonl" in x) and self.is_own(x)]

    def is_state(self, path: str) -> bool:
        """Whether an ignored file is omk's, and so no command's work."""
        return self.is_own(path) or f"{path}/".startswith((f"{self.name(self.state)}/", ".omk/"))

    def in_agent_folder(self, path: str) -> bool:
        """Whether it is in a copy or a worktree that omk has made."""
        folders = (copies_folder(), self.state / "worktrees")
        return path.startswith(tuple(f"{self.name(folder)}/" for folder in folders))

    def rules(self, nested: Iterable[str]) -> bytes:
        """The ignore rules that are not in .gitignore files, weakest first."""
        root = self._rules_from
        parts = [_read(self._personal)]
        parts.append(_exclude_file(root) if (root / ".git").exists() else _DEFAULT_IGNORES)
        for folder in sorted(nested):
            lines = _exclude_file(self.root / folder).splitlines()
            parts += [_below(folder, line) for line in lines if line.strip() and line[:1] != b"#"]
        return b"\n".join(parts) + b"\n"

    def user_index(self) -> Path:
        return git_folder(self.root) / "index"

    def user_objects(self) -> Path:
        return _common_folder(self.root) / "objects"

    def uses_sha1(self) -> bool:
        """Whether the user's repository names objects as the store does. Git misreads any other."""
        return not re.search(
            rb"(?i)objectformat\W*sha256", _read(_common_folder(self.root) / "config")
        )

    async def head(self) -> list[Head]:
        """Empty outside a repository. It is read without git, as every call needs it."""
        folder = git_folder(self.root)
        if not (head := os.fsdecode(_read(folder / "HEAD")).strip()):
            return []
        if not head.startswith("ref: "):
            return [Head("", head)]
        ref = head.removeprefix("ref: ")
        if ref.endswith("/.invalid"):  # the refs are in a reftable
            branch = await _query_git(self.root, "symbolic-ref", "-q", "--short", "HEAD")
            return [
                Head(branch, await _query_git(self.root, "rev-parse", "-q", "--verify", "HEAD"))
            ]
        common = _common_folder(self.root)
        commit = _read(common / ref).strip()
        if not commit:
            packed = _read(common / "packed-refs", 64 * MB)
            lines, found, _ = packed.partition(os.fsencode(f" {ref}\n"))
            commit = lines.rpartition(b"\n")[2] if found else b""
        return [Head(ref.removeprefix("refs/heads/"), commit.decode(errors="replace"))]


def located(path: Path) -> Path:
    """The path with its folders' links resolved. The file itself may still be a link."""
    if path.name == "..":
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


async def find_scope(cwd: Path) -> Scope:
    """The working tree that `cwd` is part of, or else `cwd` itself."""
    cwd = cwd.resolve()
    home = Path.home().resolve()
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git", "ignore")
    if home.is_relative_to(cwd):
        refusal = f"{cwd} holds your whole home folder. Start omk in a project's folder."
        return Scope(cwd, usual, refusal)
    root = repository_root(cwd) or cwd
    if root != cwd and (home.is_relative_to(root) or await _ignored_in(root, cwd)):
        root = cwd
    named = await _query_git(root, "config", "--type=path", "--get", "core.excludesFile")
    return Scope(root, root / named if named else usual)


async def _ignored_in(root: Path, folder: Path) -> bool:
    return bool(await _query_git(root, "check-ignore", "--no-index", "--", str(folder)))


async def _query_git(root: Path, *args: str) -> str:
    """Git as the user has set it up, for commands that read no index and so start no program."""
    try:
        done = await Git(root, timeout=10).run(*args)
    except GitUnavailable:
        return ""  # the first scan says so
    return os.fsdecode(done.stdout).removesuffix("\n") if done.ok else ""


def _common_folder(root: Path) -> Path:
    folder = git_folder(root)
    return folder / os.fsdecode(_read(folder / "commondir").strip())


def _exclude_file(root: Path) -> bytes:
    return _read(_common_folder(root) / "info" / "exclude")


def _below(folder: str, rule: bytes) -> bytes:
    """A nested repository's rule, as seen from the root."""
    sign, rule = (b"!", rule[1:]) if rule.startswith(b"!") else (b"", rule)
    anywhere = b"" if b"/" in rule.rstrip(b"/ ") else b"**/"
    prefix = re.sub(rb"[\\*?\[]", rb"\\\g<0>", os.fsencode(folder)).replace(b"\n", b"?")
    return sign + b"/" + prefix + b"/" + anywhere + rule.lstrip(b"/")


def _read(path: Path, limit: int = MB) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(min(limit, path.stat().st_size)).removeprefix(b"\xef\xbb\xbf")
    return b""
