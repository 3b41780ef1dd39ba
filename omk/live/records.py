"""The list of live sessions: a private folder with a record, a lock and a socket for each.

There is no daemon. A session is alive for as long as its process holds its lock, so a crash or a
reboot leaves nothing that passes for one.
"""

import contextlib
import os
import time
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from omk.config import paths
from omk.errors import OmkError
from omk.system.locks import FileLock
from omk.system.wording import listed

RESUMED_ID = "OMK_LIVE_ID"
"""In the environment, it tells a new process which ended session it goes on with."""
State = Literal["working", "waiting", "idle", "verified", "failed", "ended"]
"""What a session is doing, or how its last prompt ended."""
_KEPT_SECONDS = 30 * 86400
"""How long an ended session that was looked at can still be named by its id."""
_LOCK_CHECK_SECONDS = 3
_CUT_SHORT_BRIEF = "cut short"
_CUT_SHORT = "Its process ended before it could finish."


class Question(Struct, frozen=True, rename="camel"):
    """What a session is waiting to be told."""

    id: str
    """No other question has it, so a late answer cannot be taken for one to the next."""
    title: str
    detail: str = ""
    choices: list[str] = []
    takes_text: bool = False
    """Without choices and without this, it can be answered only on the session's own screen."""


class Outcome(Struct, frozen=True, rename="camel"):
    """How a session's last prompt ended, as `omk -p` would have reported it."""

    answer: str = ""
    error: str | None = None
    exit_code: int = 0
    verdict: str | None = None
    """That of verified work. Any other is the error."""


class LiveSession(Struct, kw_only=True, rename="camel"):
    """The record of a session that is running, or has ended and can be resumed."""

    id: str
    state: State = "idle"
    project: str = ""
    """The root folder. For a worktree, that of its main checkout."""
    checkout: str = ""
    """The top of its working tree, which differs from `project` in a worktree."""
    cwd: str = ""
    branch: str | None = None
    title: str = ""
    activity: str = ""
    files: list[str] = []
    """Those that it has changed, from the top of its checkout. At most 1,000."""
    cost: float = 0
    unpriced: int = 0
    """How many requests `cost` leaves out, because no price is known for them."""
    since: float = 0
    """When it came into this state, in seconds since 1970."""
    pid: int | None = None
    """None once its process has ended."""
    attached: bool = False
    """Whether a terminal shows it."""
    background: bool = False
    """Whether it has ever been without one. Only then is its record kept after its end."""
    question: Question | None = None
    outcome: Outcome | None = None
    session_id: str = ""
    session_file: str | None = None
    arguments: list[str] = []
    """The options to start it with again."""
    seen: bool = False
    """Whether the user has had its result."""

    @property
    def is_in_worktree(self) -> bool:
        """Whether it works in a git worktree, and not in the main checkout."""
        return bool(self.checkout) and self.checkout != self.project

    @property
    def is_ready_to_land(self) -> bool:
        """Whether it has verified changes in a worktree."""
        return self.state == "verified" and bool(self.files) and self.is_in_worktree


def live_folder() -> Path:
    """The folder of the records and sockets. It may not exist yet."""
    return paths.agent_dir() / "live"


def file_of(id: str, kind: Literal["json", "lock", "sock"]) -> Path:
    return live_folder() / f"{id}.{kind}"


def claim(id: str) -> FileLock | None:
    """Become the session of this id. None if another process is. Raises OSError."""
    folder = live_folder()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    # Whoever lists the sessions holds each lock for an instant.
    return FileLock.acquire_blocking(file_of(id, "lock"), 0.2)


def save(record: LiveSession) -> None:
    """Raises OSError. It is written often and can be made again, so it is not synced."""
    draft = live_folder() / f"{record.id}.{os.getpid()}.tmp"
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(msgspec.json.encode(record))
    draft.replace(file_of(record.id, "json"))


def forget(id: str) -> None:
    """Remove a session's files. The caller holds its lock."""
    lock = file_of(id, "lock")
    for file in live_folder().glob(f"{id}.*"):
        if file != lock:
            file.unlink(missing_ok=True)
    lock.unlink(missing_ok=True)  # last, since from then on another process can take the id


def live_sessions(*, include_seen: bool = False) -> list[LiveSession]:
    """Those that are running, and those that have ended unseen, oldest state first."""
    ids = (file.stem for file in live_folder().glob("*.json"))
    found = [record for record in map(read_session, ids) if record]
    shown = [x for x in found if include_seen or _is_listed(x)]
    return sorted(shown, key=lambda record: record.since)


def _is_listed(record: LiveSession) -> bool:
    if record.pid is not None:
        return True
    # Nothing is left to do about one whose worktree has been removed.
    return not record.seen and (not record.is_in_worktree or Path(record.checkout).exists())


class SessionList:
    """`live_sessions` for one who asks twice a second. It reads only records that have changed."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[int, LiveSession | None]] = {}
        self._checked_at = 0.0

    def read(self) -> list[LiveSession]:
        # A crash changes no file, so now and then every lock is looked at.
        if time.monotonic() - self._checked_at > _LOCK_CHECK_SECONDS:
            self._checked_at = time.monotonic()
            self._known = {id: x for id, x in self._known.items() if not _has_died(x[1])}
        known, self._known = self._known, {}
        with contextlib.suppress(OSError), os.scandir(live_folder()) as files:
            for file in files:
                if file.name.endswith(".json"):
                    id = file.name.removesuffix(".json")
                    with contextlib.suppress(OSError):
                        stamp = file.stat().st_mtime_ns ^ file.inode()
                        is_same = id in known and known[id][0] == stamp
                        self._known[id] = known[id] if is_same else (stamp, read_session(id))
        records = (record for _, record in self._known.values())
        return [x for x in records if x and _is_listed(x)]


def _has_died(record: LiveSession | None) -> bool:
    return bool(record and record.pid and not FileLock.is_held(file_of(record.id, "lock")))


def find_session(name: str) -> LiveSession:
    """By its id or its session's, or the start of either. Raises OmkError."""
    wanted = name.strip().lower()
    every = live_sessions(include_seen=True)
    found = [x for x in every if x.id == wanted]
    found = found or [x for x in every if wanted and x.id.startswith(wanted)]
    found = found or [x for x in every if wanted and x.session_id.lower().startswith(wanted)]
    if len(found) > 1:
        ids = listed((record.id for record in found), 8)
        raise OmkError(f'"{name}" could mean {ids}. Give more of the id.')
    if not found:
        raise OmkError(f'No session has the id "{name}". `omk ps` lists them.')
    return found[0]


def read_session(id: str) -> LiveSession | None:
    """The record as it is now. That of a process which has died is put right."""
    is_alive = FileLock.is_held(file_of(id, "lock"))
    record = _load(id)
    if is_alive or (record and record.pid is None and not _has_expired(record)):
        return record
    with contextlib.suppress(OSError):
        if lock := FileLock.try_acquire(file_of(id, "lock")):
            with lock:
                return _tidy(id)
    return _load(id)


def mark_seen(id: str) -> None:
    """Take an ended session off the list."""
    with contextlib.suppress(OSError):
        if lock := claim(id):
            with lock:
                if record := _load(id):
                    save(msgspec.structs.replace(record, seen=True))


def ended(record: LiveSession) -> LiveSession:
    """The record for when its process is gone."""
    record = msgspec.structs.replace(record, pid=None, attached=False, question=None)
    if record.state in ("working", "waiting"):
        record.outcome = Outcome(error=_CUT_SHORT, exit_code=1)
        record.activity = _CUT_SHORT_BRIEF
    if record.state not in ("verified", "failed"):
        record.state = "ended"
        record.since = time.time()
    if record.is_ready_to_land:
        record.seen = False  # a review does not finish it
    return record


def _tidy(id: str) -> LiveSession | None:
    record = _load(id)
    if record is None or not record.background or _has_expired(record):
        forget(id)
        return None
    if record.pid is not None:
        record = ended(record)
        record.seen = record.seen and record.activity != _CUT_SHORT_BRIEF
        save(record)
        file_of(id, "sock").unlink(missing_ok=True)
    return record


def _has_expired(record: LiveSession) -> bool:
    return record.seen and record.pid is None and time.time() - record.since > _KEPT_SECONDS


def _load(id: str) -> LiveSession | None:
    try:
        record = msgspec.json.decode(file_of(id, "json").read_bytes(), type=LiveSession)
    except (OSError, msgspec.MsgspecError):
        return None
    return record if record.id == id else None
