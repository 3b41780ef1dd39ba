"""The edit tool. It changes the matched bytes and no others."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from omk.agent.tool import InvalidArguments, ToolError, ToolResult
from omk.api.context import Context
from omk.api.tools import tool
from omk.system.files import write_safely
from omk.system.paths import resolve_path
from omk.system.wire import decode
from omk.tools import turns
from omk.tools.diffs import Change, compare, describe, split_lines
from omk.tools.effects import writes_path
from omk.tools.files import load
from omk.tools.matching import Haystack


class Edit(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    old_text: Annotated[str, msgspec.Meta(description="Exact text that occurs once")]
    new_text: str


class _Splice(NamedTuple):
    start: int
    end: int
    text: str
    name: str


async def edit(ctx: Context, path: str, edits: list[Edit]) -> ToolResult:
    """Replace text in a file. Every oldText is matched against the original file, so edits must
    not overlap. All apply or none does.
    """
    if not edits:
        raise ToolError("edits is empty. Give at least one oldText and newText.")
    return await turns.change(
        f"edit {path}", lambda: _apply(resolve_path(path, ctx.cwd), path, edits)
    )


def _repair(arguments: dict[str, Any]) -> dict[str, Any]:
    """Accept `edits` as a JSON string or one object, and one edit given at the top level."""
    edits = arguments.get("edits", [])
    if isinstance(edits, str):
        try:
            edits = decode(edits)
        except ValueError:
            raise InvalidArguments("edits: Expected an array, got a string") from None
    if isinstance(edits, dict):
        edits = [edits]
    if isinstance(edits, list) and {"oldText", "newText"} <= arguments.keys():
        edits = [*edits, {key: arguments.pop(key) for key in ("oldText", "newText")}]
    return arguments | {"edits": edits}


def _apply(target: Path, path: str, edits: list[Edit], *, dry: bool = False) -> ToolResult:
    file = load(target, path)
    text = file.text
    splices = _locate(text, path, edits)
    if any(file.would_mix_encodings(text[x.start : x.end], x.text) for x in splices):
        raise ToolError(
            f"{path} is not UTF-8, so the lines that an edit changes can only hold ASCII. "
            "Match a smaller part of the line, or use bash with iconv."
        )
    edited = _spliced(text, splices, 0, len(text))
    if edited == text:
        raise ToolError(f"No changes made to {path}: the result is identical to the original.")
    details = describe(path, split_lines(text), list(_line_changes(text, splices)))
    if not dry:
        write_safely(target, file.encode(edited))
    return ToolResult.text(f"Successfully replaced {len(edits)} block(s) in {path}.", details)


def _locate(text: str, path: str, edits: list[Edit]) -> list[_Splice]:
    haystack = Haystack(text)
    splices = []
    for index, each in enumerate(edits):
        name = f"edits[{index}].oldText" if len(edits) > 1 else "oldText"
        old, new = each.old_text, each.new_text.encode(errors="replace").decode()
        if not old:
            raise ToolError(f"{name} is empty. Give the text to replace in {path}, or use write.")
        spans = haystack.find(old)
        if not spans:
            advice = haystack.nearest(old) or "No line is like it. Read the file again."
            raise ToolError(f"Could not find {name} in {path}, so nothing was changed. {advice}")
        if len(spans) > 1:
            count = len(spans) if len(spans) < 100 else "100 or more"
            lines = ", ".join(str(haystack.line_at(start)) for start, _ in spans[:10])
            raise ToolError(
                f"Found {name} {count} times in {path} (lines {lines}), so nothing was changed. "
                "Include enough of the surrounding text to match once."
            )
        splices.append(_Splice(*spans[0], haystack.replacement(spans[0], old, new), name))
    splices.sort()
    for first, second in itertools.pairwise(splices):
        if first.end > second.start:
            raise ToolError(
                f"{first.name} and {second.name} overlap in {path}, so nothing was changed. "
                "Merge them into one edit."
            )
    return splices


def _spliced(text: str, splices: list[_Splice], start: int, end: int) -> str:
    parts = []
    for splice in splices:
        parts += [text[start : splice.start], splice.text]
        start = splice.end
    return "".join([*parts, text[start:end]])


def _line_changes(text: str, splices: list[_Splice]) -> Iterator[Change]:
    """Compare only the lines around each edit, so that the file's length costs nothing."""
    regions: list[tuple[int, int, list[_Splice]]] = []
    for splice in splices:
        start = text.rfind("\n", 0, splice.start) + 1
        end = text.find("\n", splice.end) + 1 or len(text)
        if regions and start < regions[-1][1]:
            start, _, earlier = regions.pop()
            regions.append((start, end, [*earlier, splice]))
        else:
            regions.append((start, end, [splice]))
    line = counted = 0
    for start, end, inside in regions:
        line, counted = line + text.count("\n", counted, start), start
        old, new = text[start:end], _spliced(text, inside, start, end)
        yield from compare(split_lines(old), split_lines(new), line)


def _rehearse(target: Path, arguments: dict[str, Any]) -> ToolResult:
    edits = msgspec.convert(arguments["edits"], list[Edit])
    return _apply(target, arguments["path"], edits, dry=True)


TOOL = tool(edit, repair=_repair, effects=writes_path(_rehearse))
