"""Parses a patch. It takes all that Codex's grammar does, and some slips that are still clear."""

import re

from msgspec import Struct

from omk.agent.tool import ToolError
from omk.system.patterns import lazy_pattern

_BEGIN, _END = "*** Begin Patch", "*** End Patch"
_MOVE = "*** Move to: "
_END_OF_FILE = "*** End of File"
_HEADER = lazy_pattern(r"^\*\*\* (Add|Update|Delete) File: (.+)", re.MULTILINE)
_WRAPPED = lazy_pattern(r"""(?:apply_patch\s*)?<<\s*(['"]?)(\w+)\1\r?\n(.*)\n\2""", re.DOTALL)
_LINE_NUMBERS = lazy_pattern(r"-\d+(,\d+)? \+\d+(,\d+)? @@")


class Hunk(Struct):
    """One run of changed lines in a patch, with its context."""

    anchors: list[str] = []
    """Lines that come before it, such as a class's and then a method's."""
    lines: list[tuple[str, str]] = []
    """Each is a sign (a space, + or -) and a text."""
    at_end: bool = False


class Section(Struct):
    """The part of a patch that concerns one file."""

    action: str
    """Add, Update or Delete."""
    path: str
    move_to: str | None = None
    hunks: list[Hunk] = []


def paths_in(patch: str) -> list[str]:
    """The files that a patch names, for showing. It need not be valid."""
    return list(dict.fromkeys(path.strip() for _, path in _HEADER.findall(patch)))


def parse(patch: str) -> list[Section]:
    """The sections of a patch. Raises ToolError if it is not valid."""
    patch = patch.strip()
    if wrapped := _WRAPPED.fullmatch(patch):
        patch = wrapped[3].strip()
    lines = re.split(r"\r?\n", patch.encode(errors="replace").decode())
    if lines[0].strip() != _BEGIN:
        raise _invalid(1, f'the first line must be "{_BEGIN}"')
    if lines[-1].strip() != _END:
        raise _invalid(len(lines), f'the last line must be "{_END}". Was it cut off?')
    sections: list[Section] = []
    for number, line in enumerate(lines[1:-1], 2):
        # In an update, an indented header is a line of the file.
        updating = sections and sections[-1].action == "Update"
        if header := _HEADER.match(line if updating else line.strip()):
            sections.append(Section(header[1], header[2].strip()))
        elif sections and sections[-1].action != "Delete":
            _add_line(sections[-1], line, number)
        elif line.strip():
            raise _invalid(number, 'expected "*** Add File: ", "Update File: " or "Delete File: "')
    if not sections:
        raise _invalid(2, "it names no file")
    for section in sections:
        _finish(section)
    return sections


def _add_line(section: Section, line: str, number: int) -> None:
    hunks = section.hunks
    if section.action == "Add" and line[:1] not in ("+", ""):
        raise _invalid(number, "each line of a new file starts with +")
    if line.startswith(_MOVE) and not (hunks or section.move_to):
        section.move_to = line.removeprefix(_MOVE).strip()
    elif line.startswith("@@"):
        if not hunks or hunks[-1].lines:
            hunks.append(Hunk())
        if (anchor := line[2:].strip()) and not _LINE_NUMBERS.match(anchor):
            hunks[-1].anchors.append(anchor)
    elif line.rstrip() == _END_OF_FILE and hunks:
        hunks[-1].at_end = True
    elif not line and (not hunks or hunks[-1].at_end):
        return
    elif line[:1] in " +-":
        if not hunks or hunks[-1].at_end:
            hunks.append(Hunk())
        hunks[-1].lines.append((line[:1] or " ", line[1:]))
    else:
        raise _invalid(number, "each line of a hunk starts with a space, + or -")


def _finish(section: Section) -> None:
    if section.action == "Update":
        section.hunks = [hunk for hunk in section.hunks if hunk.lines]
        if not (section.hunks or section.move_to):
            raise ToolError(f"The patch has no change for {section.path}. No file was changed.")
    elif section.hunks:
        lines = section.hunks[0].lines
        while lines[-1][0] != "+":  # blank lines before the next header
            lines.pop()


def _invalid(number: int, reason: str) -> ToolError:
    return ToolError(f"Line {number} of the patch is not valid, so no file was changed: {reason}")
