"""Whose a change is: what a call says it will change, and what follows for all that did change."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct, structs

from omk.api import Effects
from omk.api.services.copies import copies_folder

from ..store.blobs import Edits, within
from ..store.ignored import in_regenerable
from ..store.records import Author, Edit, Record
from ..store.scope import Scope, located

# Tools fill these as they run, and nobody works in them.
_CACHE = re.compile(r"(^|/)(__pycache__|\.(pytest|mypy|ruff)_cache)/")
_DEVICE = re.compile(r"/dev/(std|fd/)|/proc/|.*\0")
_MAX_REGENERABLE = 20


class Claim(Struct):
    """What one call says that it will change. Paths are relative to the root, or absolute."""

    declared: set[str] = set()
    """Files that the call changes for certain."""
    named: set[str] = set()
    """Files and folders that its shell code says it changes."""
    fills: dict[str, int] = {}
    formats: dict[str, int] = {}
    """How often its shell code says that it writes each of those, and that it formats each."""
    removed: set[str] = set()
    copied: set[str] = set()
    scans: bool = False
    """It may change other files too."""
    command: str = ""
    """The command's first words, for a question about those files. Empty for other tools."""
    call_id: str = ""
    """Empty unless it is a tool call of the top session."""


def claim_of(effects: Effects | None, cwd: Path, scope: Scope, by_agent: bool) -> Claim | None:
    """None for a call that changes nothing. It looks at the disk."""
    if effects is None:
        return Claim(scans=True)
    claim = _claim(effects, cwd, scope)
    if by_agent:  # its work in a copy reaches the user's files only by a merge
        claim.declared = {name for name in claim.declared if not scope.in_agent_folder(name)}
        claim.named = {name for name in claim.named if not scope.in_agent_folder(name)}
    if cwd.is_relative_to(copies_folder()):  # there, the project's paths lead to the copy
        outside = {name for name in claim.named if name.startswith("/")}
        return (
            Claim(claim.declared, outside, claim.fills, claim.formats)
            if claim.declared or outside
            else None
        )
    return claim if claim.scans or claim.declared else None


def _claim(effects: Effects, cwd: Path, scope: Scope) -> Claim:
    claim = Claim(declared=_names(effects.writes, scope))
    claim.scans = any(_is_folder(scope.root / name) for name in claim.declared)
    if effects.commands:
        from omk.api.shell import ShellCode

        code = ShellCode(effects.commands, cwd)
        if not code.only_looks:
            claim.scans = True
            rewritten = code.paths([x for each in code.readings for x in each.files_rewritten()])
            named = _names([*code.writes, *rewritten], scope)
            claim.fills = Counter(name for x in code.fills for name in _names([x], scope))
            claim.formats = Counter(name for x in code.formats for name in _names([x], scope))
            claim.removed = {scope.name(located(folder)) for folder in code.removed_folders}
            copies = (x for command in code.readings for x in command.files_copied()[:-1])
            claim.copied = _names(code.paths([*copies]), scope)
            # What is moved into the project goes back, wherever it came from.
            claim.named = {x for x in named if not _is_temporary(x)} | (named & claim.copied)
            built = {x for x in claim.named if x[0] != "/" and in_regenerable(scope.root, x)}
            if len(built) > _MAX_REGENERABLE:  # as in `rm build/*`, which is not worth a copy
                claim.named -= built
    return claim


def attribute(
    record: Record, scanned: Edits, copied: Collection[str], others: Sequence[Record]
) -> list[Edit]:
    """The record's edits, and between them what only the snapshots around its commands saw.

    `copied` has the ids of the files that its commands said they copy or move.
    """
    by_path: dict[str, list[Edit]] = {}
    for edit in record.edits:
        by_path.setdefault(edit.path, []).append(edit)
    for path, (old, new) in scanned.items():
        if known := by_path.get(path):
            by_path[path] = _with_gaps(known, Edit(path, old, new))
        else:
            edit = Edit(path, old, new)
            ours = not record.cut_short and _follows_from_names(edit, record, copied)
            by_path[path] = [edit if ours else structs.replace(edit, author="unsure")]
    rivals = [_ConcurrentRecord(other) for other in others]
    judged = []
    for edit in (edit for edits in by_path.values() for edit in edits):
        author = _author_given(edit, rivals)
        doubted = author == "ours" and edit.path in record.doubted
        judged.append(structs.replace(edit, author="unsure" if doubted else author))
    return judged


def is_cache(path: str) -> bool:
    return _CACHE.search(path) is not None


def _follows_from_names(edit: Edit, record: Record, copied: Collection[str]) -> bool:
    """Whether the change follows from what the command's code names.

    Naming a folder is not enough: the user may have saved a file in it meanwhile.
    """
    if is_cache(edit.path):
        return True
    if edit.new is None:
        return within(edit.path, record.removed)
    same_bytes = edit.old is not None and edit.old.id == edit.new.id
    return (same_bytes or edit.new.id in copied) and within(edit.path, record.named)


def _with_gaps(known: list[Edit], whole: Edit) -> list[Edit]:
    # The first snapshot may have been taken after some of the known edits.
    started = any(whole.old in (edit.old, edit.new) for edit in known)
    edits = []
    at = known[0].old if started else whole.old
    for edit in known:
        if edit.old != at:
            edits.append(Edit(whole.path, at, edit.old, "unsure"))
        edits.append(edit)
        at = edit.new
    if at != whole.new:
        edits.append(Edit(whole.path, at, whole.new, "unsure"))
    return edits


class _ConcurrentRecord:
    """The record of what another omk was doing at the same time."""

    def __init__(self, record: Record) -> None:
        sure = [edit for edit in record.edits if edit.author in ("ours", "overwrote")]
        self._record = record
        self._results = {(edit.path, edit.new) for edit in sure}
        self._changed = {edit.path for edit in record.edits if edit.path in record.named}
        self._changed |= {edit.path for edit in sure}

    def wrote(self, edit: Edit) -> bool:
        removing = edit.new is None and within(edit.path, self._record.removed)
        return (edit.path, edit.new) in self._results or edit.path in self._record.held or removing

    def touched(self, edit: Edit) -> bool:
        return self.wrote(edit) or edit.path in self._changed


def _author_given(edit: Edit, rivals: Sequence[_ConcurrentRecord]) -> Author:
    if edit.author == "unsure":
        return "theirs" if any(rival.wrote(edit) for rival in rivals) else "unsure"
    return "unsure" if any(rival.touched(edit) for rival in rivals) else edit.author


def _names(paths: Iterable[Path], scope: Scope) -> set[str]:
    """The paths as records name them. A link counts both as itself and as its target.

    Devices are left out, since /dev/stdout would lead to omk's own output.
    """
    files = (path for path in paths if not _DEVICE.match(str(path)))
    places = (x for path in files for x in (located(path), Path(os.path.realpath(path))))
    return {name for name in map(scope.name, places) if not scope.is_own(name)}


def _is_temporary(name: str) -> bool:
    """Whether it is where commands keep what nobody wants back, such as a lock or a log."""
    home = str(Path.home().resolve())
    temporary = os.path.realpath(tempfile.gettempdir())
    system = ("/dev/", "/proc/", "/sys/", "/tmp/", f"{temporary}/")
    return ".git" in name.split("/") or (name.startswith(system) and not name.startswith(home))


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)  # noqa: PTH112, PTH114
