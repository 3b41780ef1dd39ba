"""The edit tool. It changes the matched bytes and no others."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from omk.agent.tool import ToolError, ToolResult
from omk.api.context import Context
from omk.system.paths import resolve_path
from omk.system.secrets.restore import reveal
from omk.tools.declared import Edit
from omk.tools.files import notebooks
from omk.tools.files.access import TextFile, load
from omk.tools.files.bom import has_foreign_bytes
from omk.tools.files.diffs import LineChange, compare, describe, split_lines
from omk.tools.files.disk import ChangePlan, FileChange, apply_plan
from omk.tools.files.documents import is_pdf
from omk.tools.files.matching import TextMatcher

_MAX_COUNTED = 100
_MAX_REPLACED = 10_000
_MAX_FAULTS = 20


class _Splice(NamedTuple):
    """A span of the file and its replacement. `name` is what errors call the edit."""

    start: int
    end: int
    text: str
    name: str


async def edit(ctx: Context, path: str, edits: list[Edit]) -> ToolResult:
    return await apply_plan(
        ctx, f"edit {path}", lambda: _plan(resolve_path(path, ctx.cwd), path, edits)
    )


def _plan(target: Path, path: str, edits: list[Edit]) -> ChangePlan:
    if not edits:
        raise ToolError("edits is empty. Give at least one oldText and newText.")
    if not (edits[0].old_text or target.exists()):  # how some harnesses create a file
        raise ToolError(f"{path} does not exist. Use write to create it.")
    file = load(target, path)
    if is_pdf(file.data):
        raise ToolError(f"{path} is a PDF. read shows its text, but that cannot be edited.")
    text = file.text
    sources = notebooks.CellSources.of(text) if notebooks.has_notebook_suffix(target) else None
    if sources and (splices := _locate_in_cells(sources, text, path, edits)):
        edited = sources.stored_with([splice[:3] for splice in splices])
        lines = compare(split_lines(text), split_lines(edited))
    else:
        splices = _locate(text, path, edits)
        edited = _spliced(text, splices, 0, len(text))
        lines = list(_line_changes(text, splices))
        _refuse_loss_of_letters(file, splices, path)
    if edited == text:
        raise ToolError(f"No changes made to {path}: the result is identical to the original.")
    details = describe(path, split_lines(text), lines)
    result = ToolResult.text(f"Successfully replaced {len(splices)} block(s) in {path}.", details)
    return ChangePlan([FileChange(target, path, file.data, file.encode(edited))], result)


def _locate_in_cells(
    sources: notebooks.CellSources, stored: str, path: str, edits: list[Edit]
) -> list[_Splice]:
    """Nothing if the edits quote the notebook's JSON, as those of its metadata must."""
    try:
        return _locate(sources.text, path, edits)
    except ToolError as error:
        if all('"' in edit.old_text and edit.old_text in stored for edit in edits):
            return []
        raise ToolError(f"{error} {notebooks.CELLS_ONLY}") from None


def _refuse_loss_of_letters(file: TextFile, splices: list[_Splice], path: str) -> None:
    text = file.text
    if not has_foreign_bytes(text):
        return
    if any(_may_split_letter(text, x) for x in splices):
        raise ToolError(
            f"{path} is not UTF-8, and an edit changes the byte after a \ufffd, which may be the "
            "second half of that letter. Convert the file first, with iconv."
        )
    if any(file.would_mix_encodings(text[x.start : x.end], x.text) for x in splices):
        raise ToolError(
            f"{path} is not UTF-8, so the lines that an edit changes can only hold ASCII. "
            "Match a smaller part of the line, or use bash with iconv."
        )


def _may_split_letter(text: str, splice: _Splice) -> bool:
    """In Shift-JIS, GBK and Big5 a letter's second byte can be an ASCII one, from `@` to `~`."""
    before = text[splice.start - 1 : splice.start]
    first = text[splice.start]
    return has_foreign_bytes(before) and "@" <= first <= "~" and not splice.text.startswith(first)


def _locate(text: str, path: str, edits: list[Edit]) -> list[_Splice]:
    """Raises one ToolError with every fault, so that one more call can mend them all."""
    haystack = TextMatcher(text)
    edits = [Edit(reveal(x.old_text, text), reveal(x.new_text, text), x.replace_all) for x in edits]
    splices: list[_Splice] = []
    faults: list[str] = []
    for index, each in enumerate(edits):
        name = f"edits[{index}].oldText" if len(edits) > 1 else "oldText"
        try:
            splices += _splices(haystack, each, name, path)
        except ToolError as fault:
            faults.append(str(fault))
    splices.sort()
    faults += [
        f"{first} and {second} overlap in {path}. Merge them into one edit."
        for first, second in dict.fromkeys(_overlaps(splices))
    ]
    if len(faults) > _MAX_FAULTS:
        faults[_MAX_FAULTS:] = [f"There are {len(faults) - _MAX_FAULTS} more faults."]
    if faults:
        raise ToolError("\n".join([*faults, "Nothing was changed."]))
    return splices


def _splices(haystack: TextMatcher, edit: Edit, name: str, path: str) -> list[_Splice]:
    old = edit.old_text
    new = edit.new_text.encode(errors="replace").decode()
    if not old:
        raise ToolError(f"{name} is empty. Give the text to replace in {path}, or use write.")
    limit = _MAX_REPLACED + 1 if edit.replace_all else _MAX_COUNTED
    spans = haystack.find(old, limit, overlapping=not edit.replace_all)
    if not spans:
        advice = haystack.nearest(old) or "No line is like it. Read the file again."
        raise ToolError(f"Could not find {name} in {path}. {advice}")
    if len(spans) > _MAX_REPLACED:
        raise ToolError(f"Found {name} over {_MAX_REPLACED:,} times in {path}. Use bash with sed.")
    if len(spans) > 1 and not edit.replace_all:
        count = len(spans) if len(spans) < limit else f"{limit} or more"
        lines = ", ".join(str(haystack.line_at(start)) for start, _ in spans[:10])
        raise ToolError(
            f"Found {name} {count} times in {path} (lines {lines}). "
            "Include enough of the surrounding text to match once, or set replaceAll."
        )
    return [_Splice(*span, haystack.replacement(span, old, new), name) for span in spans]


def _overlaps(splices: list[_Splice]) -> Iterator[tuple[str, str]]:
    reach = 0
    owner = ""
    for splice in splices:
        if splice.start < reach:
            yield owner, splice.name
        if splice.end > reach:
            reach, owner = splice.end, splice.name


def _spliced(text: str, splices: list[_Splice], start: int, end: int) -> str:
    parts = []
    for splice in splices:
        parts += [text[start : splice.start], splice.text]
        start = splice.end
    return "".join([*parts, text[start:end]])


def _line_changes(text: str, splices: list[_Splice]) -> Iterator[LineChange]:
    """Compare only the lines around each edit, so that the file's length costs nothing."""
    regions: list[tuple[int, int, list[_Splice]]] = []
    for splice in splices:
        if regions and splice.end < regions[-1][1]:
            regions[-1][2].append(splice)
            continue
        start = text.rfind("\n", 0, splice.start) + 1
        end = text.find("\n", splice.end) + 1 or len(text)
        if regions and start < regions[-1][1]:
            start, _, earlier = regions.pop()
            earlier.append(splice)
            regions.append((start, end, earlier))
        else:
            regions.append((start, end, [splice]))
    line = counted = 0
    for start, end, inside in regions:
        line = line + text.count("\n", counted, start)
        counted = start
        old = text[start:end]
        new = _spliced(text, inside, start, end)
        yield from compare(split_lines(old), split_lines(new), line)


def preview(target: Path, arguments: dict[str, Any]) -> ToolResult:
    edits = msgspec.convert(arguments["edits"], list[Edit])
    return _plan(target, arguments["path"], edits).result
