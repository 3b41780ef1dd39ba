"""Finds the files that hold secrets, and notices when they are made or changed."""

import contextlib
import os
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from omk.system.files import read_head
from omk.system.paths import relative_name
from omk.system.repository import repository_root
from omk.system.secrets import git
from omk.system.secrets.credentials import credential_paths, credential_texts
from omk.system.secrets.names import looks_random

MAX_FILE_BYTES = 256 * 1024
MAX_FOLDERS = 10_000
MAX_LISTED = 2000
"""Files that are read of the credential folders, and again of the denied ones."""

_ENV_FILE = r"\.env(rc|[._-].*)?|.+\.env"
_KEY_ENDINGS = (".pem", ".key", ".p8", "id_rsa", "id_ecdsa", "id_ed25519")
_OTHER_FILES = {
    *("secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", "credentials.json"),
    *(".npmrc", ".pypirc", ".netrc"),
}
_TEMPLATE = r"(?i)[._-](example|sample|template|dist|defaults?)\b"
_NOT_SEARCHED = {
    *(".git", ".hg", "node_modules", ".venv", "venv", "site-packages", "__pycache__", ".tox"),
    *(".cache", ".mypy_cache", ".ruff_cache", ".gradle", "target", "vendor", "Library"),
}
_MAX_MENTIONS = 200
_SETTLED_NS = 2 * 10**9
"""A second change within one tick of the file system's clock leaves the same timestamp."""

_Stamp = tuple[int, int, int]


def is_env_file(name: str) -> bool:
    if ".env" not in name:  # every name in the project passes here
        return name == ".dev.vars"
    return bool(re.fullmatch(_ENV_FILE, name)) and not re.search(_TEMPLATE, name)


def may_hold_secrets(name: str) -> bool:
    """Whether a file's name marks it as one for secrets, as `.env` and `server.key` do."""
    return is_env_file(name) or name.endswith(_KEY_ENDINGS) or name in _OTHER_FILES


def template_of(path: Path) -> str:
    """The text of the tracked example that a `.env` file was copied from."""
    names = (".env.example", ".env.sample", ".env.template", ".env.dist")
    beside = [path.with_name(name) for name in names] if is_env_file(path.name) else []
    return "\n".join(map(_read, git.tracked(path.parent, [x for x in beside if x.is_file()])))


class Throttle:
    """A limiter that keeps slow, repeated work to about a tenth of the time."""

    def __init__(self) -> None:
        self._next = 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        took = time.monotonic() - started
        self._next = started + 10 * took if took > 0.05 else 0


class SecretFiles:
    """The files that secrets are learnt from.

    They are untracked `.env` and key files, the user's credentials, and what the model may not
    read.
    """

    def __init__(self, root: Path, cwd: Path, credentials: Iterable[Path] = ()) -> None:
        self.root = root
        self._denied: list[Path] = []
        self._credentials = [*credential_texts(), *credentials]
        self._roots = {root}
        self._near = {root, *(x for x in (cwd, *cwd.parents) if x.is_relative_to(root))}
        self._found: dict[Path, bool | None] = {}
        """Every `.env` or key file met so far, and whether git tracks it."""
        self._listings: dict[str, tuple[_Stamp | None, list[str]]] = {}
        self._stamps: dict[Path, _Stamp | None] = {}
        self._walks = Throttle()

    def watch(self, folder: Path) -> None:
        """Also search another folder, such as a sub-agent's worktree."""
        self._near = self._near | {folder}
        if not folder.is_relative_to(self.root):
            self._roots = self._roots | {folder}

    def deny(self, paths: list[Path]) -> None:
        """Of the well-known credential folders, only the parts that matter are read."""
        known = {path.resolve() for path in credential_paths()} if paths else set()
        self._denied = [path for path in paths if path not in known]

    def is_ordinary(self, path: Path) -> bool:
        """Whether it is a plain file of the project that is no source of secrets."""
        if not os.path.isfile(path):  # noqa: PTH113 (never raises, whatever a model has named)
            return False
        real = Path(os.path.realpath(path))
        if may_hold_secrets(path.name) or may_hold_secrets(real.name):
            return False
        sources = (*self._denied, *self._credentials)
        in_source = path in sources or any(relative_name(real, x) for x in sources)
        return bool(relative_name(real, self.root)) and not in_source

    def names_a_path(self, word: str) -> bool:
        """Whether the project, or something in its first two levels, is called that."""
        if word in str(self.root):
            return True
        plain = re.fullmatch(r"[\w-]{1,60}", word) and not looks_random(word)
        return bool(plain) and any(any(self.root.glob(x)) for x in (word, f"*/{word}"))

    def changed(self, *, deep: bool, mentions: str = "") -> Iterator[tuple[Path, str]]:
        """The files that are new or changed, with their text. One that is gone has none.

        Without `deep`, new ones are looked for only around the working folder and in `mentions`.
        """
        self._near = {folder for folder in self._near if folder.is_dir()}
        for folder in self._near:
            self._list(str(folder))
        if deep and self._walks.due:
            with self._walks.timed():
                self._walk()
        for name in islice(_mentioned(mentions), _MAX_MENTIONS):
            for folder in self._near:
                self._add_candidate(Path(os.path.normpath(folder / os.path.expanduser(name))))  # noqa: PTH111
        self._ask_git()
        private = [path for path, tracked in self._found.items() if not tracked]
        others = [*_files_in(self._credentials), *_files_in(self._denied)]
        for path in dict.fromkeys([*private, *others]):
            stamp = _stamp(path)
            if stamp is None or stamp != self._stamps.get(path):
                self._stamps[path] = stamp
                yield path, _read(path)

    def _walk(self) -> None:
        waiting = deque(map(str, self._roots))
        for _ in range(MAX_FOLDERS):
            if not waiting:
                return
            waiting += self._list(waiting.popleft())

    def _list(self, folder: str) -> list[str]:
        """Its subfolders. It is read again only when it has changed."""
        stamp = _stamp(folder)
        known, subfolders = self._listings.get(folder, (None, []))
        if stamp is not None and stamp == known:
            return subfolders
        subfolders = []
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _NOT_SEARCHED:
                        subfolders.append(entry.path)
                elif may_hold_secrets(entry.name):
                    self._add_candidate(Path(entry.path))
        self._listings[folder] = stamp, subfolders
        return subfolders

    def _add_candidate(self, path: Path) -> None:
        if path not in self._found and may_hold_secrets(path.name) and os.path.isfile(path):  # noqa: PTH113
            self._found[path] = None

    def _ask_git(self) -> None:
        """Once for each repository, since its tests may have hundreds of keys."""
        new: dict[Path | None, list[Path]] = {}
        for path in (path for path, tracked in self._found.items() if tracked is None):
            new.setdefault(repository_root(path.parent), []).append(path)
        for root, paths in new.items():
            tracked = git.tracked(root, paths) if root else set()
            self._found.update({path: path in tracked for path in paths})


def _mentioned(text: str) -> Iterator[str]:
    """The words that may be paths of `.env` files."""
    for match in re.finditer(r"\.env[\w.-]*", text):
        start = re.split(r"""[\s"'`=<>(@]""", text[max(0, match.start() - 300) : match.start()])[-1]
        if not start.endswith(("process", "os", "meta")):  # source code is full of these
            yield start + match[0].rstrip(".")


def _files_in(paths: Iterable[Path]) -> Iterator[Path]:
    def every() -> Iterator[Path]:
        for path in paths:
            if os.path.isfile(path):  # noqa: PTH113
                yield path
            elif os.path.isdir(path):  # noqa: PTH112
                for folder, _, names in os.walk(path):
                    yield from (Path(folder, name) for name in names)

    return islice(every(), MAX_LISTED)


def _stamp(path: Path | str) -> _Stamp | None:
    """None if it may change again without a new one."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return 0, 0, 0
    if time.time_ns() - status.st_ctime_ns < _SETTLED_NS:
        return None
    return status.st_ctime_ns, status.st_size, status.st_ino


def _read(path: Path) -> str:
    data = read_head(path, MAX_FILE_BYTES)
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", "replace")
    return "" if b"\0" in data else data.decode("utf-8-sig", "replace")
