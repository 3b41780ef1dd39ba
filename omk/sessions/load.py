"""Reads a whole session file of any version into a sound tree: unique ids, no cycles, no gaps.

Nothing here writes. Repairs exist in memory, and in copies made from it.
"""

import gc
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from msgspec import Struct

from omk.errors import OmkError
from omk.sessions.entries import VERSION, Compaction, Entry, Header, UnknownEntry
from omk.sessions.lines import amend, from_fields, read_entry, read_header, to_fields
from omk.system.patterns import lazy_pattern
from omk.system.text import plural
from omk.system.wire import encode

_LINK = lazy_pattern(rb'"id": ?"([\w-]+)", ?"parentId": ?(?:null|"([\w-]+)")')
_ENTRY_START = lazy_pattern(rb'\{"type":"[a-z_]+","(?:id|customType)":')
_IN_CONTEXT = ("message", "custom_message", "compaction", "branch_summary")


class SessionContents(Struct):
    """A parsed session file: its header, its entries and what was damaged."""

    header: Header
    header_line: bytes
    entries: dict[str, Entry] = {}
    """By id, in the order of the file."""
    lines: dict[str, bytes] = {}
    """Each entry as it is stored, with whatever omk does not understand."""
    stored_version: int = VERSION
    """0 if the header was lost."""
    damaged: list[int] = []
    """The numbers of the lines that could not be read."""
    unclear: list[int] = []
    """Those that are meant for the model, but have a role or fields that omk does not know."""

    def reports(self, path: Path) -> Iterator[str]:
        if self.damaged:
            yield (
                f"Skipped {plural(len(self.damaged), 'damaged line')} of {path} "
                f"({_places(self.damaged)}). The rest of the conversation is loaded."
            )
        if self.unclear:
            yield (
                f"The model will not see {plural(len(self.unclear), 'message')} that omk does not "
                f"understand in {path} ({_places(self.unclear)}). Nothing is removed from the file."
            )


def _places(numbers: list[int]) -> str:
    shown = [str(number) for number in numbers[:5]]
    if len(numbers) > 5:
        shown.append("…")
    return f"line {', '.join(shown)}"


def _is_for_the_model(entry: UnknownEntry, line: bytes) -> bool:
    """pi stores its own system prompt as a message, and omk has no use for that."""
    message = (to_fields(line) or {}).get("message")
    system = isinstance(message, dict) and message.get("role") == "system"
    return entry.type in _IN_CONTEXT and not system


def parse(lines: Iterable[bytes], path: Path) -> SessionContents | None:
    """What the lines hold, or None if they are all blank. `path` is only used for its name."""
    numbered = ((n, text) for n, line in enumerate(lines, 1) if (text := line.strip()))
    first = next(numbered, None)
    if first is None:
        return None
    if header := read_header(first[1]):
        contents = SessionContents(header, first[1].removeprefix(b"\xef\xbb\xbf"))
    else:
        contents = _without_header(path)
    if contents.header.version < VERSION:
        contents.stored_version = max(1, contents.header.version)
        contents.header.version = VERSION
        contents.header_line = amend(contents.header_line, version=VERSION)

    # Everything built here stays alive, so collecting meanwhile only makes loading quadratic.
    collecting = gc.isenabled()
    gc.disable()
    try:
        _Linker(contents).link(numbered if header else chain([first], numbered))
    finally:
        if collecting:
            gc.enable()
    if header is None and not any(entry.parent_id for entry in contents.entries.values()):
        raise OmkError(f"{path} is not a session file. It was left as it is; choose another path.")
    return contents


def _without_header(path: Path) -> SessionContents:
    header = Header(version=VERSION, id=path.stem.rpartition("_")[2])
    return SessionContents(header, encode(header), stored_version=0)


class _Linker:
    """The builder of the entry tree, which repairs lost parents, repeated ids and cycles."""

    def __init__(self, contents: SessionContents) -> None:
        self.contents = contents
        self.last: str | None = None
        self.before_damage: str | None = None
        # Who takes over the children of an entry that is lost or had to be renamed.
        self.substitutes: dict[str, str | None] = {}
        # The first child of each lost entry.
        self.first_children: dict[str, str] = {}
        # Entries whose parent was not above them, and where they go if it never comes.
        self.orphans: dict[str, str | None] = {}

    def link(self, numbered: Iterable[tuple[int, bytes]]) -> None:
        contents = self.contents
        entries, lines, substitutes = contents.entries, contents.lines, self.substitutes
        outdated = 0 < contents.stored_version < VERSION
        for number, line in numbered:
            if outdated:
                line = self._upgrade(line)
            entry = read_entry(line)
            if entry is None:
                line = self._salvage(number, line)
                if (entry := read_entry(line)) is None:
                    continue
            if not entry.id or entry.id in entries:
                # A file without a header is only taken for a session if its entries have ids.
                if lines.get(entry.id) == line or not (entry.id or contents.stored_version):
                    continue
                line = self._rename(entry, line, number)
            if isinstance(entry, UnknownEntry) and _is_for_the_model(entry, line):
                contents.unclear.append(number)
            parent = entry.parent_id
            if parent is not None and (parent not in entries or parent in substitutes):
                line = self._adopt(entry, parent, line)
            if substitutes:  # a torn line may be followed by a second, whole attempt
                substitutes.pop(entry.id, None)
            entries[entry.id] = entry
            lines[entry.id] = line
            self.last = entry.id
        self._settle_orphans()
        self._repoint_compactions()

    def _upgrade(self, line: bytes) -> bytes:
        if (fields := to_fields(line)) is None:
            return line
        if isinstance(index := fields.pop("firstKeptEntryIndex", None), int):
            entries = self.contents.entries
            if 0 < index <= len(entries):
                fields["firstKeptEntryId"] = next(islice(entries, index - 1, None))
        message = fields.get("message")
        if isinstance(message, dict) and message.get("role") == "hookMessage":
            message["role"] = "custom"
        return from_fields(fields)

    def _salvage(self, number: int, line: bytes) -> bytes:
        """Note the damage. Returns the whole entry that a writer glued to a torn one, if any."""
        self.contents.damaged.append(number)
        self.before_damage = self.last
        starts = (match.start() for match in islice(_ENTRY_START.finditer(line, 1), 4))
        end = next((start for start in starts if read_entry(line[start:])), len(line))
        if (link := _LINK.search(line, 0, end)) and link[1].decode() not in self.contents.entries:
            parent = link[2].decode() if link[2] else None
            self.substitutes[link[1].decode()] = self.substitutes.get(parent or "", parent)
        return line[end:]

    def _rename(self, entry: Entry, line: bytes, number: int) -> bytes:
        """Ids come from line numbers, so that every reading of the file gives the same ones."""
        name = f"{number:08x}"
        while name in self.contents.entries:
            name += "0"
        if entry.id:
            self.substitutes[entry.id] = name
        entry.id = name
        entry.parent_id = self.last
        return amend(line, id=name, parentId=self.last)

    def _adopt(self, entry: Entry, parent: str, line: bytes) -> bytes:
        if parent not in self.contents.entries:
            self.first_children.setdefault(parent, entry.id)
        if parent in self.substitutes:
            entry.parent_id = self.substitutes[parent]
            line = amend(line, parentId=entry.parent_id)
        if entry.parent_id is not None and entry.parent_id not in self.contents.entries:
            self.orphans[entry.id] = self.before_damage
        return line

    def _settle_orphans(self) -> None:
        entries = self.contents.entries
        for orphan, fallback in self.orphans.items():
            if entries[orphan].parent_id not in entries:
                self._set_parent(orphan, fallback)
        # Only a parent further down the file can close a cycle, so each cycle holds an orphan.
        walked_from: dict[str, str] = {}
        for orphan in self.orphans:
            walk: list[str] = []
            at: str | None = orphan
            while at is not None and at not in walked_from:
                walked_from[at] = orphan
                walk.append(at)
                at = entries[at].parent_id
            if at is not None and walked_from[at] == orphan:
                cycle = walk[walk.index(at) :]
                self._set_parent(next(id for id in cycle if id in self.orphans), None)

    def _set_parent(self, id: str, parent: str | None) -> None:
        self.contents.entries[id].parent_id = parent
        self.contents.lines[id] = amend(self.contents.lines[id], parentId=parent)

    def _repoint_compactions(self) -> None:
        """A compaction whose first kept entry is lost still keeps the ones after it."""
        entries, lines = self.contents.entries, self.contents.lines
        if not self.first_children:
            return
        for entry in entries.values():
            if isinstance(entry, Compaction) and entry.first_kept_entry_id not in entries:
                kept = self.first_children.get(entry.first_kept_entry_id, entry.id)
                entry.first_kept_entry_id = kept
                lines[entry.id] = amend(lines[entry.id], firstKeptEntryId=kept)
