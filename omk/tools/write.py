"""The write tool. Before it replaces what the model has not seen, it refuses once and says why."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from omk.agent.tool import ToolError, ToolResult
from omk.api.context import Context
from omk.system.paths import resolve_path
from omk.system.secrets.restore import reveal
from omk.system.text import one_line, plural
from omk.tools.files import file_order, notebooks, seen
from omk.tools.files.access import TextFile, decode, load
from omk.tools.files.bom import has_foreign_bytes, is_binary
from omk.tools.files.diffs import compare, describe, readable, split_lines
from omk.tools.files.disk import ChangePlan, FileChange, apply_plan, refuse_damage
from omk.tools.files.documents import is_pdf
from omk.tools.files.elision import find_placeholder
from omk.tools.files.rewrite import (
    LINE_END_NAMES,
    usual_line_end,
    with_letters_of,
    with_line_ends_of,
)

_MAX_COMPARED = 2 * 1024**2
_MAX_GAPS = 5


async def write(
    ctx: Context, path: str, content: str, history: seen.ReadHistory | None
) -> ToolResult:
    return await apply_plan(ctx, f"write {path}", _planner(ctx, path, content, history))


async def dry_run(arguments: dict[str, Any], call_id: str, ctx: Context) -> None:
    if (history := history_for(call_id, ctx)) is not None:
        plan = _planner(ctx, arguments["path"], arguments["content"], history)
        await file_order.look(f"write {arguments['path']}", plan)


def history_for(call_id: str, ctx: Context) -> seen.ReadHistory | None:
    """What the model has read, or None if the call is a program's."""
    reply = seen.last_reply(ctx.session)
    is_models = reply is not None and any(call.id == call_id for call in reply.tool_calls)
    return seen.ReadHistory(ctx) if is_models else None


def _planner(
    ctx: Context, path: str, content: str, history: seen.ReadHistory | None
) -> Callable[[], ChangePlan]:
    if path.endswith("/"):
        raise ToolError(f"Cannot write {path}: it names a folder. Add the file's name.")

    def plan() -> ChangePlan:
        target = resolve_path(path, ctx.cwd)
        file = _existing(target, path)
        planned = _plan(target, path, file, content)
        if history:
            refuse_damage(planned.changes[0])  # first, as a second call would not get past it
            _refuse_once(ctx, history, planned.changes[0])
        return planned

    return plan


def _existing(target: Path, path: str) -> TextFile | None:
    try:
        return load(target, path)
    except FileNotFoundError:
        return None


def _plan(target: Path, path: str, file: TextFile | None, content: str) -> ChangePlan:
    content = content.encode(errors="replace").decode()
    if file is None:
        change = FileChange(target, path, None, content.encode(), authored=True)
        message = f"Successfully wrote {len(content.encode())} bytes to {path}"
        return ChangePlan([change], ToolResult.text(message, _details(path, None, content)))

    content = reveal(content, file.text)  # or the diff would show its secrets as changed
    # The model was never shown the file's mark, so it cannot be the one to keep it.
    unmarked = content.removeprefix("\ufeff") if file.mark else content
    lettered = with_letters_of(file.text, unmarked, path)
    text = with_line_ends_of(file.text, lettered)
    data = file.encode(text)
    if file.would_mix_encodings(file.text, text) and has_foreign_bytes(text):
        raise ToolError(
            f"{path} is not UTF-8, so only ASCII can be added to the lines that it keeps. "
            "Convert it first, with iconv."
        )
    kept = [f"{file.encoding.upper()} byte order mark"] if file.mark else []
    if text != lettered:
        kept.append(f"{LINE_END_NAMES[usual_line_end(file.text) or chr(10)]} line ends")
    if has_foreign_bytes(text):
        kept.append("encoding, which is not UTF-8")
    message = (
        f"Successfully wrote {len(data)} bytes to {path}, replacing its "
        f"{plural(len(split_lines(file.text)), 'line')} with {len(split_lines(text)):,}"
    )
    if kept:
        message += f" (kept its {' and '.join(kept)})"
    change = FileChange(target, path, file.data, data, authored=True)
    return ChangePlan([change], ToolResult.text(message, _details(path, file.text, text)))


def _details(path: str, old: str | None, new: str) -> dict[str, Any] | None:
    if max(len(old or ""), len(new)) > _MAX_COMPARED:
        return None
    lines = None if old is None else split_lines(old)
    details = describe(path, lines, compare(lines or [], split_lines(new)))
    del details["diff"]
    return details


def _refuse_once(ctx: Context, history: seen.ReadHistory, change: FileChange) -> None:
    old, new = decode(change.before or b""), decode(change.after or b"")
    if new.text == old.text:
        return
    # An attachment, or a command's output, is in the conversation with its secrets masked.
    shown = ctx.mask(readable(old.text))
    known = history.of(change.target, shown)
    version = seen.file_version(old.data)
    doubts = _content_objections(old, new)
    is_seen = not old.text.strip() or not known.unread(seen.version(shown), len(split_lines(shown)))
    if not is_seen and (doubt := _unread_objection(known, version, change.target, old)):
        doubts = {"unseen": doubt} | doubts
    if all(known.was_refused(version, reason) for reason in doubts):
        return
    refusal = seen.Refused(seen.identity(change.target, ctx.cwd), version, list(doubts))
    raise ToolError(
        f"{change.name} was not written. {' '.join(doubts.values())} "
        "If you do mean to write just this, send the same call again.",
        seen.as_details([refusal]),
    )


def _unread_objection(
    known: seen.FileKnowledge, version: str, target: Path, old: TextFile
) -> str | None:
    total = len(split_lines(old.text))
    gaps = known.unread(version, total)
    if not gaps:
        return None
    if is_pdf(old.data) or is_binary(old.data):
        return "It is not a text file, and text in its place would destroy it."
    if notebooks.is_notebook(target, old.text):
        return (
            "It is a notebook, of which read shows only the cells, so its outputs and metadata "
            "would be lost. Use edit."
        )
    if known.version is None:
        return (
            f"It exists, with {plural(total, 'line')}, and you have not read it (or that read has "
            "left your context). Read it first, or use edit."
        )
    if known.version != version:
        return (
            "It has changed since you last saw it. Read it again, so that the change is not lost."
        )
    if gaps == [(1, total)]:
        return f"You have read only part of its {plural(total, 'line')}. Read it all, or use edit."
    runs = ", ".join(f"{a}-{b}" if a < b else str(a) for a, b in gaps[:_MAX_GAPS])
    more = " and more" if len(gaps) > _MAX_GAPS else ""
    return f"You have read only part of it, not lines {runs}{more}. Read those, or use edit."


def _content_objections(old: TextFile, new: TextFile) -> dict[str, str]:
    doubts = {}
    before, after = split_lines(old.text), split_lines(new.text)
    if (index := find_placeholder(before, after)) is not None:
        doubts["placeholder"] = (
            f"Line {index + 1}, `{one_line(after[index])}`, seems to stand for content that would "
            f"be lost: the file has {plural(len(before), 'line')}, and this has {len(after):,}. "
            "Give the whole content, or use edit."
        )
    if old.would_mix_encodings(old.text, new.text):
        doubts["encoding"] = "It is not UTF-8, and this would turn it into UTF-8."
    if new.text.count("\ufffd") > old.text.count("\ufffd"):
        doubts["replacement"] = (
            "The content has U+FFFD (\ufffd), which read shows for bytes that are not UTF-8. "
            "To copy such text without losing letters, use cp or iconv."
        )
    return doubts


def preview(target: Path, arguments: dict[str, Any]) -> ToolResult:
    path = arguments["path"]
    return _plan(target, path, _existing(target, path), arguments["content"]).result
