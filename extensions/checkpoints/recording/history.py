"""Reads the entries that tie changes to a session's tree. docs/sessions.md lists them.

A step is what some tool calls did to the files. The files of any point are those of another, less
the steps on the way up to where the two meet, plus the steps on the way down.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from omk.api import Context, CustomEntry, Entry, MessageEntry, UserMessage

CALLS = "checkpoint.calls"
STEP = "checkpoint.step"
RUN = "checkpoint.run"
RESTORING = "checkpoint.restoring"
RESTORE = "checkpoint.restore"
# Older sessions have a snapshot before and after each batch of calls, in place of a record.
BEFORE = "checkpoint.before"
AFTER = "checkpoint.after"
_POSITION = "omk.position"


class Step(Struct, frozen=True):
    """One recorded change to the files, taken forwards or `back`."""

    source: str | tuple[str, str]
    """A record's id, or two snapshots. An empty second one stands for the files as they are now."""
    back: bool = False
    guessed: bool = False
    """The second snapshot is not the one that ended the step."""

    def reversed(self) -> "Step":
        return structs.replace(self, back=not self.back)


class Transition(Struct):
    """The steps that lead from the files at one point of the session to those at another."""

    steps: list[Step] = []
    unrecorded: bool = False
    """Tools ran without a record."""
    exact: Step | None = None
    """One more step, which replaces the others for the files that it changes."""


class Restore(Struct):
    """A move that changed the files, and can be reversed."""

    origin: str | None
    step: Step | None
    by: str
    """/redo reverses those by "undo", and /undo the others."""


class Run(Struct):
    """One run of the agent, as /undo and /diff find it in a branch."""

    after: str | None
    """The entry that it follows."""
    prompt: str


def transition_between(
    ctx: Context, start: str | None, end: str | None, to_present: bool = False
) -> Transition:
    """The steps between two entries. With `to_present`, one whose end is unknown ends now."""
    up = ctx.session.branch_to(start)
    down = ctx.session.branch_to(end)
    shared = sum(a is b for a, b in zip(up, down, strict=False))
    back = steps_in(ctx, up[shared:])
    forth = steps_in(ctx, down[shared:])
    steps = [step.reversed() for step in reversed(back.steps)]
    steps += [step for step in forth.steps if step.source[-1:] != ("",) or to_present]
    return Transition(steps, back.unrecorded or forth.unrecorded)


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


def recent_restores(ctx: Context) -> list[Restore]:
    """Those since the last run, newest first."""
    found: list[Restore] = []
    for entry in _since_last_run(ctx):
        data = _data(entry, RESTORE) or _restoring_before(ctx, entry)
        if data is None or (
            (restore := _restore(data)) in found[-1:] and not is_kind(entry, RESTORE)
        ):
            continue
        if restore.origin is None or ctx.session.get(restore.origin):  # a fork has only its branch
            found.append(restore)
    return found


def unfinished(ctx: Context) -> Restore | None:
    """A restore that began here and did not get as far as moving the conversation."""
    for entry in _since_last_run(ctx):
        if is_kind(entry, _POSITION, RESTORE):
            break
        if (data := _data(entry, RESTORING)) is not None:
            return _restore(data) if data else None
    return None


def unfinished_rewind(ctx: Context) -> Run | None:
    """The prompt on this branch that the restore which is `unfinished` was taking back."""
    target = ctx.stored(RESTORING)[-1].get("target")
    for entry in ctx.session.branch():
        if entry.parent_id == target and (prompt := prompt_of(entry)) is not None:
            return Run(target, prompt)
    return None


def arrival(ctx: Context, id: str | None) -> str | None:
    """The entry that a move went to, above the entries that describe its restore."""
    while (entry := ctx.session.get(id)) and is_kind(entry, STEP, RESTORE, RESTORING):
        id = entry.parent_id
    return id


def prompt_of(entry: Entry) -> str | None:
    if isinstance(entry, MessageEntry) and isinstance(entry.message, UserMessage):
        return entry.message.as_typed
    return None


def _since_last_run(ctx: Context) -> list[Entry]:
    """Newest first."""
    found = []
    for entry in reversed(ctx.session.branch()):
        if prompt_of(entry) is not None or is_kind(entry, RUN):
            break
        found.append(entry)
    return found


def _restoring_before(ctx: Context, entry: Entry) -> dict[str, Any] | None:
    """The restore of a move that a kill interrupted, from the entry written just before it."""
    if not is_kind(entry, _POSITION):
        return None
    entries = ctx.session.entries
    at = next(at for at in reversed(range(len(entries))) if entries[at] is entry)
    data = _data(entries[at - 1], RESTORING)
    return data if data and data.get("target") == entry.parent_id else None


def _restore(data: dict[str, Any]) -> Restore:
    origin = data.get("origin")
    return Restore(origin and str(origin), _step(data), str(data.get("by")))


def steps_in(ctx: Context, entries: Sequence[Entry]) -> Transition:
    found = Transition()
    ends: dict[str, str | None] | None = None
    for entry in entries:
        if (data := _data(entry, CALLS, STEP)) is not None:
            if step := _step(data):
                found.steps.append(step)
            else:
                found.unrecorded = True
        elif (data := _data(entry, BEFORE)) is not None:
            if (before := _snapshot(data)) is None:
                found.unrecorded = True
                continue
            ends = _ends(ctx.session.entries) if ends is None else ends
            after = ends.get(entry.id) or ends.get(f"after {entry.id}") or ""
            if after != before:
                found.steps.append(Step((before, after), guessed=entry.id not in ends))
    return found


def _ends(entries: Sequence[Entry]) -> dict[str, str | None]:
    """The snapshot after each batch of an older session. It may be on another branch."""
    ends: dict[str, str | None] = {}
    last = None
    for entry in entries:
        if (data := _data(entry, AFTER)) is not None and (after := _snapshot(data)):
            ends[str(data.get("of"))] = after
        elif (data := _data(entry, BEFORE)) is not None and (before := _snapshot(data)):
            ends[f"after {last}"] = before  # the best guess after a crash
            last = entry.id
    return ends


def is_kind(entry: Entry, *kinds: str) -> bool:
    return isinstance(entry, CustomEntry) and entry.custom_type in kinds


def _data(entry: Entry, *kinds: str) -> dict[str, Any] | None:
    if isinstance(entry, CustomEntry) and entry.custom_type in kinds:
        return entry.data if isinstance(entry.data, dict) else None
    return None


def _snapshot(data: dict[str, Any]) -> str | None:
    snapshot = data.get("snapshot")
    return snapshot if isinstance(snapshot, str) else None


def _step(data: dict[str, Any]) -> Step | None:
    record = data.get("record")
    before = data.get("before")
    after = data.get("after")
    if isinstance(record, str):
        return Step(record)
    return Step((before, after)) if isinstance(before, str) and isinstance(after, str) else None
