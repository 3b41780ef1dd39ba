"""Reads the entries that tie snapshots to a session's tree. docs/session-format.md lists them.

A step is what one batch of tool calls did to the files. The files of any point are those of
another, less the steps on the way up to where the two meet, plus the steps on the way down.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from omk.api import (
    AssistantMessage,
    Context,
    CustomEntry,
    Entry,
    MessageEntry,
    ToolResultMessage,
    UserMessage,
    text_of,
)

BEFORE, AFTER = "checkpoint.before", "checkpoint.after"
STEP, RUN, RESTORE = "checkpoint.step", "checkpoint.run", "checkpoint.restore"


class Route(Struct):
    steps: list[tuple[str, str]] = []
    """Pairs of snapshots, from and to. An empty id stands for the files as they are now."""
    guessed: bool = False
    """A step's end was not recorded, so it may hold changes that were made by hand."""
    unrecorded: bool = False
    """Tools ran without a snapshot."""
    exact: tuple[str, str] | None = None
    """One more step, which replaces the others for the files that it changes."""


class Restore(Struct):
    """A move that changed the files, and can be reversed."""

    origin: str | None
    step: tuple[str, str] | None
    by: str
    """/redo reverses those by "undo", and /undo the others."""


class Run(Struct):
    after: str | None
    """The entry that it follows."""
    prompt: str


def route(ctx: Context, start: str | None, end: str | None, to_present: bool = False) -> Route:
    """With `to_present`, a step on the way down whose end is unknown ends now."""
    up, down = ctx.session.branch_to(start), ctx.session.branch_to(end)
    shared = sum(a is b for a, b in zip(up, down, strict=False))
    back, forth = _steps(ctx, up[shared:]), _steps(ctx, down[shared:])
    steps = [(new, old) for old, new in reversed(back.steps)]
    steps += [step for step in forth.steps if step[1] or to_present]
    return Route(steps, back.guessed or forth.guessed, back.unrecorded or forth.unrecorded)


def last_run(branch: Sequence[Entry]) -> Run | None:
    """A run begins with its user message, unless an entry says that it began earlier."""
    for index in reversed(range(len(branch))):
        entry = branch[index]
        if (data := _data(entry, RUN)) is not None:
            after = data.get("after")
            if own := [i for i in range(index) if branch[i].parent_id == after]:
                prompts = map(prompt_of, branch[own[0] : index])
                return Run(after, next(filter(None, prompts), ""))
        elif (prompt := prompt_of(entry)) is not None:
            return Run(entry.parent_id, prompt)
    return None


def written_since(ctx: Context, after: str | None) -> list[str]:
    """The paths, as the calls named them, that `write`, `edit` and `edit_files` have changed."""
    entries = ctx.session.branch()[len(ctx.session.branch_to(after)) :]
    paths, written = {}, []
    for message in (entry.message for entry in entries if isinstance(entry, MessageEntry)):
        if isinstance(message, AssistantMessage):
            paths = {call.id: call.arguments.get("path") for call in message.tool_calls}
        elif isinstance(message, ToolResultMessage) and not message.is_error:
            path = paths.get(message.tool_call_id)
            if message.tool_name in ("write", "edit") and isinstance(path, str):
                written.append(path)
            elif isinstance(message.details, dict) and "patch" in message.details:
                written += [x for x in message.details.get("files", ()) if isinstance(x, str)]
    return list(dict.fromkeys(written))


def recent_restores(ctx: Context) -> list[Restore]:
    """Those since the last run, newest first."""
    found = []
    for entry in reversed(ctx.session.branch()):
        if prompt_of(entry) is not None or _data(entry, RUN) is not None:
            break
        if (data := _data(entry, RESTORE)) is None:
            continue
        origin = data.get("origin")
        if origin is None or ctx.session.get(str(origin)):  # a fork leaves other branches behind
            found.append(Restore(origin and str(origin), _pair(data), str(data.get("by"))))
    return found


def arrival(ctx: Context, id: str | None) -> str | None:
    """Where a move ended, before it noted what it did or did not do to the files."""
    while isinstance(e := ctx.session.get(id), CustomEntry) and e.custom_type in (STEP, RESTORE):
        id = e.parent_id
    return id


def prompt_of(entry: Entry) -> str | None:
    if isinstance(entry, MessageEntry) and isinstance(entry.message, UserMessage):
        return text_of(entry.message.content)
    return None


def _steps(ctx: Context, entries: Sequence[Entry]) -> Route:
    found = Route()
    ends: dict[str, str | None] | None = None
    for entry in entries:
        if (data := _data(entry, STEP)) is not None and (pair := _pair(data)):
            found.steps.append(pair)
        elif (data := _data(entry, BEFORE)) is not None:
            if (before := _snapshot(data)) is None:
                found.unrecorded = True
                continue
            ends = _ends(ctx.session.entries) if ends is None else ends
            if entry.id not in ends:
                found.guessed = True
            after = ends.get(entry.id) or ends.get(f"after {entry.id}") or ""
            if after != before:
                found.steps.append((before, after))
    return found


def _ends(entries: Sequence[Entry]) -> dict[str, str | None]:
    """A step's end is stored once it is known, which may be further down or on another branch."""
    ends: dict[str, str | None] = {}
    last = None
    for entry in entries:
        if (data := _data(entry, AFTER)) is not None and (after := _snapshot(data)):
            ends[str(data.get("of"))] = after
        elif (data := _data(entry, BEFORE)) is not None and (before := _snapshot(data)):
            ends[f"after {last}"], last = before, entry.id  # the best guess after a crash
    return ends


def _data(entry: Entry, kind: str) -> dict[str, Any] | None:
    if isinstance(entry, CustomEntry) and entry.custom_type == kind:
        return entry.data if isinstance(entry.data, dict) else None
    return None


def _snapshot(data: dict[str, Any]) -> str | None:
    snapshot = data.get("snapshot")
    return snapshot if isinstance(snapshot, str) else None


def _pair(data: dict[str, Any]) -> tuple[str, str] | None:
    before, after = data.get("before"), data.get("after")
    return (before, after) if isinstance(before, str) and isinstance(after, str) else None
