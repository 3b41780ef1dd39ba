"""Replaces secrets with placeholders such as `[secret:DB_PASSWORD]`."""

import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from omk.system.patterns import lazy_pattern
from omk.system.secrets import entries, git, names
from omk.system.secrets.files import SecretFiles
from omk.system.secrets.known_values import KnownValues, one_byte_each
from omk.system.secrets.shapes import PRIVATE_KEY, SecretSpan, find_shapes, in_public_key
from omk.system.secrets.strings import map_strings
from omk.system.wire import decode, encode

T = TypeVar("T")

PLACEHOLDER = lazy_pattern(r"\[secret:(?P<name>[\w.-]{1,120})(?:#(?P<mark>[0-9a-f]{6}))?\]")
_MAX_PLACEHOLDER = 140
_MAX_REMEMBERED = 16 * 1024**2
"""Characters of text whose result is kept: a conversation passes through on every request."""
_MAX_SEEN = 50_000


class Secret(msgspec.Struct):
    """One secret value, with the placeholder that the model sees in its place."""

    name: str
    value: str
    placeholder: str
    files: set[Path] = set()
    """Where it has been found, now or earlier."""


class Knowledge(msgspec.Struct):
    """What a redactor knows, for another process to go on with."""

    secrets: list[tuple[str, str, bool]]
    """Each name and value, and whether its placeholder has a mark."""
    exempt: list[str]
    salt: bytes
    root: str | None


Found = tuple[int, int, Secret]
"""Where in a text a secret starts and ends."""


class Redactor:
    """The table of known secrets, which replaces them in text. Safe among threads.

    One value always gets one placeholder, and no two values share one.
    A name with several values, and a secret known only by its shape, get a mark after the name. It
    is a hash keyed with `salt`, so it outlasts the process and cannot be used to guess a password.
    """

    def __init__(
        self,
        keys: Callable[[], Iterable[str]] = tuple,
        files: SecretFiles | None = None,
        exempt: Callable[[], Collection[str]] = tuple,
        salt: Callable[[], bytes] = lambda: os.urandom(16),
        variables: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        """`variables` are those that commands get besides omk's own environment."""
        self._variables = variables
        self.files = files
        self.generation = 0
        """Grows whenever a text that was clean may no longer be."""
        self._keys = keys
        self._exempt_names = exempt
        self._make_salt = salt
        self._lock = threading.RLock()
        self._refreshing = threading.Lock()
        self._secrets: dict[str, Secret] = {}
        """By value: all that have a placeholder."""
        self._searched: set[tuple[str, str]] = set()
        self._known = KnownValues()
        self._texts: dict[Path, str] = {}
        self._environment: list[tuple[str, str]] = []
        self._harmless: set[str] = set()
        self._exempt: tuple[set[str], set[str]] = set(), set()
        """The names, and their values."""
        self._clean: set[str] = set()
        self._results: dict[str, str] = {}
        """For the texts that are not clean."""
        self._remembered = 0
        self._fresh = False

    def refresh(self, *, deep: bool = True, mentions: str = "") -> None:
        """Take in the environment and the files as they are now. It may block."""
        with self._refreshing:
            found: list[tuple[str, str, Path | None]] = []
            for path, text in self._changed_files(deep, mentions):
                found += [(*entry, path) for entry in entries.in_file(path, text)]
            environment = [*os.environ.items(), *self._variables().items()]
            if environment != self._environment:
                self._environment = environment
                for name, value in environment:
                    found += [(*entry, None) for entry in entries.in_value(name, value.strip())]
            with self._lock:
                self._learn(found)
                self._learn_keys()
                self._fresh = True

    def knowledge(self) -> Knowledge:
        self._prepare()
        with self._lock:
            self._learn_keys()
            known = [(name, x, self._secrets.get(x)) for name, x in self._searched]
            secrets = [(name, x, not its or "#" in its.placeholder) for name, x, its in known]
            root = str(self.files.root) if self.files else None
            return Knowledge(secrets, [*self._exempt[0]], self._salt, root)

    @classmethod
    def knowing(cls, knowledge: Knowledge) -> "Redactor":
        root = Path(knowledge.root) if knowledge.root else None
        files = SecretFiles(root, root) if root else None
        redactor = cls(files=files, exempt=lambda: knowledge.exempt, salt=lambda: knowledge.salt)
        for name, value, marked in knowledge.secrets:
            redactor._learn([(name, value, None)], marked=marked)
        return redactor

    def add(self, value: str, name: str = "token") -> None:
        self._prepare()
        with self._lock:
            self._learn([(name, value, None)], marked=True)

    def text(self, text: str) -> str:
        """`text` redacted. It first re-reads omk's API keys, since an error may quote a new one."""
        self._prepare()
        with self._lock:
            self._learn_keys()
            return self._redacted(text)

    def data(self, value: T) -> T:
        """A copy with each string redacted, or `value` itself if it holds no secret."""
        self._prepare()
        with self._lock:
            changed: T = map_strings(value, self._redacted, self._clean)
            return changed

    def json(self, line: bytes) -> bytes:
        """String by string, because a replacement in the JSON text could break an escape."""
        try:
            value = decode(line)
            changed = self.data(value)
        except (ValueError, RecursionError):
            return self.text(line.decode(errors="replace")).encode()
        return line if changed is value else encode(changed)

    def spans(self, text: str, *, shapes: bool = True) -> list[Found]:
        """The secrets in a text, in order."""
        self._prepare()
        with self._lock:
            return self._spans(text, shapes)

    def unfinished_value(self, text: str) -> int:
        with self._lock:
            return self._known.unfinished(text)

    def value_starts(self) -> re.Pattern[str]:
        self._prepare()
        with self._lock:
            return self._known.starts()

    def spare(self, value: object) -> None:
        """Leave alone what only looks like a secret in `value`: a key made up for a test."""

        def note(text: str) -> str:
            for start, end, _ in find_shapes(text, one_byte_each(text)):
                if text[start:end] not in self._secrets:
                    self._harmless.add(text[start:end])
            return text

        with self._lock:
            map_strings(value, note)

    def lookup(self, placeholder: str) -> Secret | None:
        """The secret behind a placeholder, even if an earlier process gave it a mark."""
        self._prepare()
        parts = PLACEHOLDER.fullmatch(placeholder)
        with self._lock:
            for secret in self._secrets.values():
                if secret.placeholder == placeholder:
                    return secret
            if parts and parts["mark"]:
                marks = ((self._mark(x.value), x) for x in self._secrets.values())
                return next((secret for mark, secret in marks if mark == parts["mark"]), None)
        return None

    def has_name(self, name: str) -> bool:
        with self._lock:
            return any(name == known for known, _ in self._searched)

    def is_current(self, secret: Secret) -> bool:
        """False if it came from files, and none of them holds it any more."""
        return not secret.files or any(secret.value in self._texts[x] for x in secret.files)

    def _prepare(self) -> None:
        if not self._fresh:
            self.refresh(deep=False)
        exempt = {name.upper() for name in self._exempt_names()}
        with self._lock:
            if exempt != self._exempt[0]:
                self._exempt = exempt, set()
                self._note_change()

    def _learn_keys(self) -> None:
        searched = {value for _, value in self._searched}
        self._learn([("api-key", x, None) for x in self._keys() if x not in searched], marked=True)

    def _changed_files(self, deep: bool, mentions: str) -> Iterator[tuple[Path, str]]:
        for path, text in self.files.changed(deep=deep, mentions=mentions) if self.files else ():
            if text != self._texts.get(path):
                self._texts[path] = text
                yield path, text

    def _learn(self, found: list[tuple[str, str, Path | None]], *, marked: bool = False) -> None:
        new = {value: name for name, value, _ in reversed(found) if value not in self._secrets}
        counts = Counter([*new.values(), *(x.name for x in self._secrets.values())] if new else [])
        for name, value, path in found:
            secret = self._secret(name, value, marked or counts[name] > 1)
            if path:
                secret.files.add(path)
            if (name, value) in self._searched:
                continue
            self._searched.add((name, value))
            self._note_change()
            # A password that is also a folder's name would garble paths, imports and `ls`.
            in_paths = bool(self.files and self.files.names_a_path(value))
            if names.is_distinctive(value) and not in_paths:
                for spelling in entries.spellings(value):
                    self._known.add(name, spelling)
            else:
                self._known.add_weak(name.rpartition(".")[2], value, as_line=not in_paths)

    def _note_change(self) -> None:
        exempt = self._exempt[0]
        values = {value for name, value in self._searched if exempt and _is_in(name, exempt)}
        self._exempt = exempt, values
        self.generation += 1
        self._forget_results()

    def _forget_results(self) -> None:
        self._clean.clear()
        self._results.clear()
        self._remembered = 0

    def _secret(self, name: str, value: str, marked: bool) -> Secret:
        if not (secret := self._secrets.get(value)):
            name = re.sub(r"[^\w.-]", "_", name)[-120:]
            mark = f"#{self._mark(value)}" if marked else ""
            secret = Secret(name, value, f"[secret:{name}{mark}]")
            if not marked or len(self._secrets) < _MAX_SEEN:
                self._secrets[value] = secret
        return secret

    def _mark(self, value: str) -> str:
        from hashlib import blake2s

        return blake2s(value.encode(errors="replace"), key=self._salt, digest_size=3).hexdigest()

    @cached_property
    def _salt(self) -> bytes:
        return self._make_salt()[:32]

    @cached_property
    def _fixtures(self) -> set[str]:
        text = git.committed_fixtures(self.files.root) if self.files else ""
        return {text[x.start : x.end] for x in find_shapes(text, one_byte_each(text))}

    def _redacted(self, text: str) -> str:
        if text in self._clean or len(text) < 3:
            return text
        if (result := self._results.get(text)) is None:
            spans = self._spans(text)
            result = replace_spans(text, spans) if spans else text
            self._remembered += len(text) + 100
            if self._remembered > _MAX_REMEMBERED:
                self._forget_results()
            self._clean.add(result)
            if spans:
                self._results[text] = result
        return text if result == text else result

    def _spans(self, text: str, shapes: bool = True) -> list[Found]:
        plain = one_byte_each(text)
        known = list(self._known.find(text, plain))
        shaped = list(find_shapes(text, plain)) if shapes else []
        if not (known or shaped):
            return []
        exempt, exempt_values = self._exempt
        # Keys of one kind start alike, so a piece of a real one can be found inside a fixture.
        public = [x for x in shaped if text[x.start : x.end] in self._fixtures]
        first, last = min(x.start for x in known + shaped), max(x.end for x in known + shaped)
        near = PLACEHOLDER.finditer(text, first - _MAX_PLACEHOLDER, last + _MAX_PLACEHOLDER)
        # A log line such as `[secret:$TOKEN]` only looks like a placeholder.
        names_only = (x for x in near if x["name"] not in self._secrets or self.has_name(x["name"]))
        left = _positions([*public, *(match.span() for match in names_only)])
        shaped = [x for x in shaped if text[x.start : x.end] not in self._harmless]
        known = [x for x in known if x.name != PRIVATE_KEY or not in_public_key(text, x.start)]
        spans = []
        for start, end, name in _joined(x for x in known + shaped if x.start not in left):
            value = text[start:end]
            if not _is_in(name, exempt) and not any(value in whole for whole in exempt_values):
                spans.append((start, end, self._secret(name, value, marked=True)))
        return spans


def _positions(spans: Iterable[SecretSpan | tuple[int, int]]) -> set[int]:
    return {index for span in spans for index in range(span[0], span[1])}


def replace_spans(text: str, spans: Iterable[Found], start: int = 0) -> str:
    """The text from `start` on, with placeholders."""
    parts = []
    for first, end, secret in spans:
        if end > start:
            parts += [text[start:first], secret.placeholder]
            start = end
    return "".join([*parts, text[start:]])


def _is_in(name: str, exempt: set[str]) -> bool:
    return name.upper() in exempt or name.upper().removesuffix(".PASSWORD") in exempt


def _joined(spans: Iterable[SecretSpan]) -> list[SecretSpan]:
    """In order, with those that overlap as one."""
    joined: list[SecretSpan] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if joined and span.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(span.end, joined[-1].end))
        else:
            joined.append(span)
    return joined
