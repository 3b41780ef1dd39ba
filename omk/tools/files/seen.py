"""What the model has seen of a file, so that `write` never replaces what it has not.

The record is the `details` of the results in context. It therefore survives a resume, follows
/undo and /tree, lapses with compaction, and is a sub-agent's own. A version is a digest of the
text, so a file that was only touched, or changed and put back, is the same version.
"""

import contextlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from omk.ai.messages import (
    AssistantMessage,
    BashExecutionMessage,
    Message,
    ToolResultMessage,
    UserMessage,
    text_of,
)
from omk.api.context import Context, SessionView
from omk.config.digest_key import digest_key
from omk.sessions.entries import MessageEntry
from omk.system.paths import relative_name, resolve_path
from omk.system.patterns import lazy_pattern
from omk.tools.files.bom import text_of_bytes

_KEY = "seen"
_CLOCK_TICK_MS = 10
_ATTACHMENT = lazy_pattern(r'^<file name="([^\n]{1,4096})">\n', re.M)


class _Record(msgspec.Struct, tag_field="type"):
    """A fact about one file, kept in the details of a tool result."""

    path: str


class Shown(_Record, tag="shown"):
    """A record that the model was given these lines, counted from 1. `last` is `first - 1` if it
    got none.
    """

    version: str
    first: int
    last: int
    total: int


class Changed(_Record, tag="changed"):
    """A record that omk changed the file. With no `before`, the model gave all of the new text."""

    before: str | None
    after: str


class Refused(_Record, tag="refused"):
    """A record that `write` refused to replace this version of the file, and why."""

    version: str
    reasons: list[str]


SeenRecord = Shown | Changed | Refused

_unanswered: WeakKeyDictionary[SessionView, tuple[Message | None, list[SeenRecord]]]
_unanswered = WeakKeyDictionary()
"""For each session, its last reply and what that has changed: the results are stored later."""


def identity(target: Path, cwd: Path) -> str:
    """One name for a file, whatever link leads to it."""
    real = Path(os.path.realpath(target))
    name = relative_name(real, Path(os.path.realpath(cwd))) or real
    return os.fsencode(name).decode(errors="backslashreplace")


def version(text: str) -> str:
    data = text.encode(errors="surrogatepass")
    import hashlib

    return hashlib.blake2b(data, digest_size=8, key=digest_key()).hexdigest()


def file_version(data: bytes) -> str:
    return version(text_of_bytes(data))


def as_details(records: Sequence[SeenRecord]) -> dict[str, Any]:
    return {_KEY: msgspec.to_builtins(records)} if records else {}


def last_reply(session: SessionView) -> AssistantMessage | None:
    return next((x for x in reversed(session.context()) if isinstance(x, AssistantMessage)), None)


def changes_of_reply(session: SessionView) -> list[SeenRecord]:
    """The list to which each change that the last reply makes is added."""
    reply = last_reply(session)
    if session not in _unanswered or _unanswered[session][0] is not reply:
        _unanswered[session] = reply, []
    return _unanswered[session][1]


class FileKnowledge:
    """What the model knows of one file."""

    def __init__(self) -> None:
        self.version: str | None = None
        """The latest version that the model has read or written."""
        self._whole = False
        self._spans: list[tuple[int, int]] = []
        self._quoted: set[str] = set()
        """Versions of texts that it has seen since in other ways, such as the output of `cat`."""
        self._refusals: set[tuple[str, str]] = set()

    def add(self, record: SeenRecord) -> None:
        match record:
            case Refused():
                self._refusals |= {(record.version, reason) for reason in record.reasons}
            case Shown():
                if record.version != self.version:
                    self._become(record.version, whole=record.version in self._quoted)
                self._spans.append((record.first, record.last))
                self._whole = not self.unread(record.version, record.total)
            case Changed(before=None):
                self._become(record.after, whole=True)
            case Changed() if record.before in self._quoted:
                self._become(record.after, whole=True)
            case Changed() if record.before == self.version:
                self._become(record.after, whole=self._whole)

    def add_quote(self, text: str) -> None:
        self._quoted |= {version(text), version(f"{text}\n")}

    def unread(self, current: str, total: int) -> list[tuple[int, int]]:
        """The runs of lines that the model has not seen in a version with `total` lines."""
        if current in self._quoted or (current == self.version and self._whole):
            return []
        gaps = []
        reached = 0
        spans = sorted(self._spans) if current == self.version else []
        for first, last in [*spans, (total + 1, total)]:
            if first > reached + 1:
                gaps.append((reached + 1, first - 1))
            reached = max(reached, last)
        return gaps

    def was_refused(self, current: str, reason: str) -> bool:
        return (current, reason) in self._refusals

    def _become(self, version: str, *, whole: bool) -> None:
        self.version = version
        self._whole = whole
        self._spans = []
        self._quoted = set()


class ReadHistory:
    """The conversation as the model had it when it wrote its last reply. Create it on the event
    loop.
    """

    def __init__(self, ctx: Context) -> None:
        messages = ctx.session.context()
        reply = last_reply(ctx.session)
        # It has not seen the results of that reply's own calls: no read, and no refusal either.
        end = next((index for index, x in enumerate(messages) if x is reply), len(messages))
        self._messages = messages[:end]
        self._unedited = {
            id(x.message) for x in ctx.session.branch() if isinstance(x, MessageEntry)
        }
        self._changes = changes_of_reply(ctx.session)
        self._cwd = ctx.cwd

    def of(self, target: Path, shown: str) -> FileKnowledge:
        """`shown` is the file's text now, as a command's output would have it."""
        known = FileKnowledge()
        path = identity(target, self._cwd)
        name = re.compile(rf"(?<![\w.-]){re.escape(target.name)}(?![\w-]|\.\w)")
        changed_at = _changed_at(target)

        def add_output(output: str, time: int) -> None:
            known.add_quote(output)
            # As from `cat a b`. A file that has since lost its end is within the output too.
            if changed_at < time and f"\n{shown}" in f"\n{output}":
                known.add_quote(shown)

        naming: set[str] = set()
        for message in self._messages:
            if isinstance(message, AssistantMessage):
                naming = {x.id for x in message.tool_calls if _mentions(x.arguments, name)}
            elif isinstance(message, UserMessage):
                for text in self._attachments(text_of(message.content), path):
                    known.add(Changed(path, None, version(text)))
            elif isinstance(message, BashExecutionMessage):
                if name.search(message.command) and not message.exclude_from_context:
                    add_output(message.output, message.timestamp)
            elif isinstance(message, ToolResultMessage):
                records = list(self._records(message, path))
                for record in records:
                    known.add(record)
                if message.tool_call_id in naming and not records:
                    add_output(text_of(message.content), message.timestamp)
        for record in self._changes:
            if record.path == path:
                known.add(record)
        return known

    def _attachments(self, text: str, path: str) -> Iterable[str]:
        pieces = _ATTACHMENT.split(text)
        for name, rest in zip(pieces[1::2], pieces[2::2], strict=True):
            with contextlib.suppress(ValueError):  # a NUL in the name
                if identity(resolve_path(name, self._cwd), self._cwd) == path:
                    yield rest.rpartition("\n</file>")[0]

    def _records(self, result: ToolResultMessage, path: str) -> Iterator[SeenRecord]:
        stored = result.details.get(_KEY, []) if isinstance(result.details, dict) else []
        try:
            records = msgspec.convert(stored, list[SeenRecord])
        except msgspec.ValidationError:  # another tool's key of the same name
            return
        for record in records:
            if record.path == path and (not isinstance(record, Shown) or self._has(result, record)):
                yield record

    def _has(self, result: ToolResultMessage, shown: Shown) -> bool:
        """Whether the lines are still there. A result can be pruned, or cut to fit the window."""
        lines = text_of(result.content).count("\n") + 1
        return id(result) in self._unedited and lines > shown.last - shown.first


def _mentions(value: Any, name: re.Pattern[str]) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return any(_mentions(item, name) for item in items)
    return isinstance(value, str) and name.search(value) is not None


def _changed_at(target: Path) -> float:
    """In milliseconds, and at the latest: the clock of file times lags by up to a tick."""
    try:
        return target.stat().st_ctime * 1000 + _CLOCK_TICK_MS
    except OSError:
        return math.inf
