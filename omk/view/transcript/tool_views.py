"""What each tool shows: its subject, a short status, and a body when folded and when open.

Arguments and details come from models, extensions and other programs, so no shape is assumed.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct

from omk.agent.tool import ToolResult
from omk.ai.messages import Image, text_of
from omk.config.paths import short_path
from omk.system.patterns import lazy_pattern
from omk.system.text import one_line, plural, short_time
from omk.tools.patch.grammar import paths_in
from omk.view.text.diff import (
    FileDiff,
    file_heading,
    hunks,
    near_changes,
    parse_numbered,
    parse_unified,
)
from omk.view.text.pieces import Piece, listing
from omk.view.text.rows import Run, Runs
from omk.view.transcript.fold_line import more_lines
from omk.view.transcript.links import link_style, resolved

_SUBJECTS = ("command", "pattern", "path", "file_path", "query", "url", "name", "description")
_MAX_SUBJECT_LENGTH = 300
_DIFF_LINES = 20
_NEW_FILE_LINES = 6
_RUNNING_LINES = 5
_RESULT_LINES = 3
_FAILURE_LINES = 8
_NOTICE = lazy_pattern(r"\n\n(\[[^\n]*\])\Z")
_ENDING = lazy_pattern(
    r"(?:\A|\n\n)(?:Command exited with code (-?\d+)|Command (timed out) after [^\n]*"
    r"|(?:Operation|Command) (aborted))\s*\Z"
)
_EMPTY_RESULTS = (
    "(no output)",
    "(empty file)",
    "(empty directory)",
    "No matches found",
    "No files found",
)


class CallOutcome(Struct):
    """A tool call's arguments, and its result so far."""

    arguments: dict[str, Any]
    result: ToolResult | None
    done: bool
    failed: bool
    seconds: float | None
    cwd: Path = Path()

    @property
    def output(self) -> str:
        text = text_of(self.result.content) if self.result else ""
        return "" if text == "(no output)" else text

    @property
    def path(self) -> str:
        return str(self.arguments.get("path") or self.arguments.get("file_path") or "")

    @property
    def time(self) -> list[Run]:
        worth_saying = self.seconds is not None and self.seconds >= 0.05
        return [(f" {short_time(self.seconds or 0)}", "dim")] if worth_saying else []


class CallBody(Struct):
    """What is shown of a call besides its subject: the status, and the pieces below."""

    status: list[Run] = []
    pieces: list[Piece] = []
    more: bool = False
    """The open body has more than the folded one."""
    line: int | None = None
    """The first line of the file that the call changed."""
    is_rendered: bool = False
    """An extension has drawn the pieces."""


def subject_text(name: str, arguments: dict[str, Any]) -> str:
    if name == "apply_patch" and (paths := paths_in(str(arguments.get("input")))):
        return ", ".join(paths)[:_MAX_SUBJECT_LENGTH]
    values = [*map(arguments.get, _SUBJECTS), *arguments.values()]
    found = next((value for value in values if isinstance(value, str) and value.strip()), "")
    return found.strip()[:_MAX_SUBJECT_LENGTH].partition("\n")[0] or ("." if name == "ls" else "")


def _summarize_arguments(arguments: dict[str, Any]) -> str:
    def brief(value: Any) -> str:
        if isinstance(value, list) and any(isinstance(x, dict | list) for x in value):
            return plural(len(value), "item")
        return json.dumps(value, ensure_ascii=False, default=str)

    return ", ".join(f"{key}: {brief(value)}" for key, value in arguments.items())


def subject(
    name: str,
    arguments: dict[str, Any],
    cwd: Path,
    line: int | None = None,
    *,
    failed: bool = False,
    is_rendered: bool = False,
) -> tuple[Runs, list[Piece]]:
    """What follows the tool's name, and the arguments that only the open call has room for.

    A path links to `line`, or else to where the call began to read. If the call `failed`
    and the file is not there, it is no link. Where a call `is_rendered`, a sole argument is left
    to the renderer.
    """
    text = subject_text(name, arguments)
    path = arguments.get("path")
    runs = [(one_line(text), "text")]
    if text == path:
        offset = arguments.get("offset")
        line = line or (offset if type(offset) is int and offset > 0 else 1)
        file = resolved(text, cwd)
        link = "" if failed and not os.path.lexists(file) else link_style(file, line)
        runs = [(one_line(_relative(text, cwd)), f"text {link}")]
    rest: list[Piece] = []
    if name == "bash" and isinstance(command := arguments.get("command"), str):
        if command.strip() != text:
            runs.append((" …", "dim"))
            rest = listing(command.strip().split("\n"), "text", "bash")
        if isinstance(folder := arguments.get("workdir"), str) and _relative(folder, cwd) != ".":
            runs.append((f" in {one_line(_relative(folder, cwd)[:_MAX_SUBJECT_LENGTH])}", "dim"))
        if arguments.get("background") is True:
            runs.append((" (background)", "dim"))
    elif name == "read":
        runs.append((_line_range(arguments), "dim"))
    elif name in ("grep", "find"):
        places = [_relative(x, cwd) for x in (path, arguments.get("glob")) if isinstance(x, str)]
        if where := one_line(" ".join(x for x in places if x != ".")[:_MAX_SUBJECT_LENGTH]):
            runs.append((f" in {where}", "dim"))
    elif is_rendered and text and len(arguments) == 1:
        pass
    elif name not in _VIEWS and list(arguments.values()) not in ([], [text]):
        shown = json.dumps(arguments, indent=2, ensure_ascii=False, default=str)
        rest = listing(shown.split("\n"), "toolOutput", "json")
        if not text:
            runs = [(one_line(_summarize_arguments(arguments)[:_MAX_SUBJECT_LENGTH]), "muted")]
    return tuple(run for run in runs if run[0]), rest


def body(name: str, outcome: CallOutcome, opened: bool) -> CallBody:
    if not outcome.done:
        return output_end(outcome.output, _RUNNING_LINES, opened)
    if outcome.failed:
        return _failure(outcome, opened)
    return _VIEWS.get(name, _other)(outcome, opened)


def output_end(output: str, count: int, opened: bool) -> CallBody:
    lines = _lines(output)
    hidden = len(lines) - count if len(lines) > count + 1 else 0
    more = hidden > 0 or any(len(line) > 72 for line in lines)
    if opened:
        return CallBody([], listing(lines, "toolOutput", ""), more)
    earlier = [more_lines(hidden, "earlier")] if hidden else []
    return CallBody([], earlier + listing(lines[hidden:], "toolOutput", clipped=True), more)


def patch_of(result: ToolResult) -> str:
    details = result.details if isinstance(result.details, dict) else {}
    return next((x for x in map(details.get, ("patch", "diff")) if isinstance(x, str)), "")


def strings(value: object, excluding: str) -> list[str]:
    """The texts within some JSON."""
    if isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        return [text for child in children for text in strings(child, excluding)]
    return [value] if isinstance(value, str) and value != excluding else []


def _failure(outcome: CallOutcome, opened: bool) -> CallBody:
    output = outcome.output
    if not (ending := _ENDING.search(output, max(len(output) - 200, 0))):
        made = _output_start(output, _FAILURE_LINES, opened, "error")
        return CallBody([("✗ failed", "error")], made.pieces, made.more)
    code, late, aborted = ending.groups()
    status = ("aborted", "warning") if aborted else (f"✗ {late or f'exit {code}'}", "error")
    made = output_end(output[: ending.start()].removesuffix("(no output)"), _FAILURE_LINES, opened)
    return CallBody([status, *outcome.time], made.pieces, made.more)


def _bash(outcome: CallOutcome, opened: bool) -> CallBody:
    made = output_end(outcome.output, _RESULT_LINES, opened)
    return CallBody([("✓", "success"), *outcome.time], made.pieces, made.more)


def _read(outcome: CallOutcome, opened: bool) -> CallBody:
    if outcome.result and any(isinstance(block, Image) for block in outcome.result.content):
        note = listing(_lines(outcome.output), "dim") if opened else []
        return CallBody([("image", "dim")], note, more=True)
    lines, notice = _split_notice(outcome.output)
    offset = outcome.arguments.get("offset")
    first = offset if isinstance(offset, int) and offset > 0 else 1
    pieces = listing(lines, "toolOutput", outcome.path, number=first) + notice if opened else []
    return CallBody([(plural(len(lines), "line"), "dim")], pieces, bool(lines or notice))


def _list(noun: str) -> Callable[[CallOutcome, bool], CallBody]:
    def view(outcome: CallOutcome, opened: bool) -> CallBody:
        lines, notice = _split_notice(outcome.output)
        pieces = listing(lines, "toolOutput", "") + notice if opened else []
        status = plural(len(lines), noun) if lines else "nothing"
        return CallBody([(status, "dim")], pieces, bool(lines or notice))

    return view


def _change(outcome: CallOutcome, opened: bool) -> CallBody:
    made = _changed_lines(outcome, opened)
    details = outcome.result.details if outcome.result else None
    if not (isinstance(details, dict) and (errors := strings(details.get("parseErrors"), ""))):
        return made
    status = [*made.status, (" parse error", "warning")]
    return CallBody(status, made.pieces + listing(errors, "warning"), made.more, made.line)


def _changed_lines(outcome: CallOutcome, opened: bool) -> CallBody:
    patch = patch_of(outcome.result) if outcome.result else ""
    content = outcome.arguments.get("content")
    if isinstance(content, str) and (not patch or patch.startswith("--- /dev/null")):
        return _whole_file(content, outcome.path, opened, new=bool(patch))
    if not patch:
        return _other(outcome, opened)
    unified = patch.startswith(("--- ", "diff ", "Index: ", "===", "@@"))
    files = parse_unified(patch) if unified else [parse_numbered(patch)]
    pieces: list[Piece] = []
    room = _DIFF_LINES
    hidden = 0
    more = False
    for file in files:
        near = near_changes(file.changes)
        if len(files) > 1 and (opened or room):
            pieces.append(file_heading(file, link_style(resolved(file.path, outcome.cwd))))
        pieces += hunks(file.changes if opened else near[:room], outcome.path or file.path)
        hidden += sum(bool(change.sign) for change in near[room:])
        more |= near[:room] != file.changes
        room = max(room - len(near), 0)
    if hidden and not opened:
        pieces.append(more_lines(hidden))
    status = FileDiff(changes=[change for file in files for change in file.changes]).stat_runs()
    if outcome.result and outcome.result.details.get("patchTruncated"):
        status.append((" and more", "dim"))
    changed = (x.new_number for file in files for x in file.changes if x.sign in ("+", "-"))
    return CallBody(status, pieces, more, next(changed, None))


def _whole_file(content: str, path: str, opened: bool, new: bool) -> CallBody:
    lines = content.removesuffix("\n").split("\n") if content else []
    hidden = len(lines) - _NEW_FILE_LINES if len(lines) > _NEW_FILE_LINES + 1 else 0
    shown = lines if opened else lines[: len(lines) - hidden]
    pieces = listing(shown, "text", path, number=1, clipped=not opened)
    if hidden and not opened:
        pieces.append(more_lines(hidden))
    status = [(f"+{len(lines)}", "toolDiffAdded"), (" new", "dim")]
    return CallBody(status if new else [(plural(len(lines), "line"), "dim")], pieces, hidden > 0)


def _other(outcome: CallOutcome, opened: bool) -> CallBody:
    blocks = outcome.result.content if outcome.result else []
    images = sum(isinstance(block, Image) for block in blocks)
    made = _output_start(outcome.output, _RESULT_LINES, opened, "toolOutput")
    status = [("✓", "success"), *outcome.time]
    if images:
        status.append((f" {plural(images, 'image')}", "dim"))
    return CallBody(status, made.pieces, made.more)


def _output_start(output: str, count: int, opened: bool, style: str) -> CallBody:
    lines = _lines(output)
    hidden = len(lines) - count if len(lines) > count + 1 else 0
    # The reason for a failure is wrapped, so that it can be read without unfolding it.
    longest = 72 if style != "error" else 400
    long = any(len(line) > longest for line in lines[: count + 1])
    if opened:
        return CallBody([], listing(lines, style), hidden > 0 or long)
    pieces = listing(lines[: len(lines) - hidden], style, clipped=long)
    if hidden:
        pieces.append(more_lines(hidden))
    return CallBody([], pieces, hidden > 0 or long)


def _split_notice(output: str) -> tuple[list[str], list[Piece]]:
    """The lines of a result, and the tool's remark after them."""
    if output.startswith(_EMPTY_RESULTS) and "\n" not in output:
        return [], []
    notice = _NOTICE.search(output, max(len(output) - 1000, 0))
    text = output[: notice.start()] if notice else output.removesuffix("\n")
    return text.split("\n") if text else [], listing([notice[1]], "dim") if notice else []


def _lines(output: str) -> list[str]:
    text = output.rstrip().lstrip("\n")
    return text.split("\n") if text else []


def _line_range(arguments: dict[str, Any]) -> str:
    offset, limit = (
        x if isinstance(x, int) else 0 for x in map(arguments.get, ("offset", "limit"))
    )
    first = max(offset, 1)
    if limit > 0:
        return f":{first}-{first + limit - 1}"
    return f":{first}" if first > 1 else ""


def _relative(path: str, cwd: Path) -> str:
    return "." if path == str(cwd) else short_path(path.removeprefix(f"{cwd}/"))


_VIEWS: dict[str, Callable[[CallOutcome, bool], CallBody]] = {
    "bash": _bash,
    "read": _read,
    "edit": _change,
    "apply_patch": _change,
    "write": _change,
    "grep": _list("line"),
    "find": _list("path"),
    "ls": _list("name"),
}
