"""Takes the files along when the conversation moves: /undo, /redo and /tree.

Questions are asked before the move. Files are written right after it, while no run can start.
"""

import asyncio
import os
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from omk.api import Block, Choice, Context, Document, OmkError, Picker, SessionBeforeTree

from .history import (
    RESTORE,
    STEP,
    Restore,
    Route,
    arrival,
    last_run,
    recent_restores,
    route,
    written_since,
)
from .plan import Plan, make_plan
from .recorder import Recorder
from .report import files
from .scan import covers
from .store import Edits, listed, shown
from .writing import write

_KEEP, _OVERWRITE, _LEAVE, _LOOK = "keep", "overwrite", "leave", "look"
_STOPPING_SECONDS = 10


class _Decision(Struct):
    origin: str | None
    write: Edits = {}
    leave: Edits = {}
    """What would have been written, had the user wanted it."""
    by: Literal["undo", "redo", "tree"] = "tree"
    headline: str = ""
    remarks: list[str] = []


class Moves:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._own: _Decision | None = None
        self._decided: _Decision | None = None
        self._offered = ""
        self._one_at_a_time = asyncio.Lock()

    async def undo(self, args: str, ctx: Context) -> None:
        answer = _answer_in(args, "undo")
        async with self._one_at_a_time:
            await self._stop_run(ctx)
            restores = recent_restores(ctx)
            if restores and restores[0].by != "undo":
                what = "/redo" if restores[0].by == "redo" else "restore"
                await self._reverse(restores[0], f"Took back the last {what}.", answer, ctx)
                return
            if (run := last_run(ctx.session.branch())) is None:
                raise OmkError("There is nothing to undo.")
            way = route(ctx, ctx.session.leaf_id, run.after)
            words = " ".join(run.prompt.split())
            what = f"“{words[:60]}{'…' * (len(words) > 60)}”" if words else "the last run"
            decision = _Decision(ctx.session.leaf_id, by="undo", headline=f"Took back {what}.")
            if missed := await self._not_covered(written_since(ctx, run.after), ctx):
                decision.remarks.append(
                    f"Left as the run wrote it: {listed(missed)}. Snapshots do not cover files "
                    "that are ignored, too large or outside the project."
                )
            if await self._go(run.after, way, decision, answer, ctx):
                self._offer(run.prompt, ctx)

    async def redo(self, args: str, ctx: Context) -> None:
        answer = _answer_in(args, "redo")
        async with self._one_at_a_time:
            undone = [restore for restore in recent_restores(ctx) if restore.by == "undo"]
            if not undone or ctx.running:
                raise OmkError("There is nothing to redo. /tree shows every branch.")
            if await self._reverse(undone[0], "Brought back what /undo took.", answer, ctx):
                self._offer("", ctx)

    async def prepare(self, event: SessionBeforeTree, ctx: Context) -> Block | None:
        self._decided, self._own = self._own, None
        if self._decided:
            return None
        await self._recorder.settle()
        decision = _Decision(ctx.session.leaf_id)
        way = route(ctx, decision.origin, event.new_leaf_id)
        plan = await self._plan(way, decision)
        answer: str | None = _LEAVE
        if plan.everything and event.source == "interactive" and ctx.ui.interactive:
            answer = await self._ask(plan, way, ctx)
        if answer is None:
            return Block()
        _apply(answer, plan, decision)
        if event.source != "interactive":
            decision.remarks = []
        self._decided = decision
        return None

    async def arrive(self, ctx: Context) -> None:
        decision, self._decided = self._decided, None
        try:
            if decision:
                await asyncio.shield(self._recorder.finish(self._carry_out(decision, ctx)))
        finally:
            self._recorder.forget_latest()

    async def _stop_run(self, ctx: Context) -> None:
        ctx.abort()
        await ctx.wait()
        try:  # sub-agents in the background
            await asyncio.wait_for(self._recorder.between_batches.wait(), _STOPPING_SECONDS)
        except TimeoutError:
            raise OmkError("A sub-agent is still running a tool. Try again once it ends.") from None
        await self._recorder.settle()

    async def _not_covered(self, names: list[str], ctx: Context) -> list[str]:
        if not names or self._recorder.off:
            return []
        try:
            store = await self._recorder.store()
            unseen = store.unseen(await store.take())
        except OmkError:  # planning will say so
            return []
        places = {name: os.path.realpath(ctx.cwd / os.path.expanduser(name)) for name in names}  # noqa: PTH111
        paths = {name: os.path.relpath(place, store.root) for name, place in places.items()}
        return [name for name, path in paths.items() if path[:3] == "../" or covers(unseen, path)]

    async def _reverse(self, done: Restore, headline: str, answer: str, ctx: Context) -> bool:
        """Reversing the restore itself also brings back changes by hand that it overwrote."""
        here = ctx.session.leaf_id
        # What the /undo before a /redo left in place, or failed to write, gets another chance.
        way = route(ctx, here, arrival(ctx, done.origin)) if done.by == "redo" else Route()
        way.exact = done.step[::-1] if done.step else None
        decision = _Decision(here, by="redo" if done.by == "undo" else "undo", headline=headline)
        return await self._go(done.origin, way, decision, answer, ctx)

    async def _go(
        self, target: str | None, way: Route, decision: _Decision, answer: str | None, ctx: Context
    ) -> bool:
        plan = await self._plan(way, decision)
        if not answer and (plan.conflicts or (way.guessed and plan.edits)):
            if not ctx.ui.interactive:
                name = decision.by
                raise OmkError(
                    f"{_doubt(plan, way)} Nothing was done. Use /{name} keep to restore only what "
                    f"does not clash, or /{name} overwrite."
                )
            if (answer := await self._ask(plan, way, ctx)) is None:
                return False
        _apply(answer, plan, decision)
        if ctx.session.leaf_id != decision.origin:
            raise OmkError("The conversation has moved on meanwhile, so nothing was done.")
        self._own = decision
        try:
            return await ctx.navigate(target, exact=True)
        finally:
            self._own = None

    async def _plan(self, way: Route, decision: _Decision) -> Plan:
        """Without snapshots the conversation can still move."""
        recorder = self._recorder
        if way.unrecorded or (decision.by == "undo" and not recorder.limits.enabled):
            decision.remarks.append(
                f"Changes that were not recorded stay in the files. {recorder.off or ''}".strip()
            )
        if not ((way.steps or way.exact) and recorder.limits.enabled):
            return Plan()
        try:
            return await make_plan(await recorder.store(), await recorder.resolve(way), way.exact)
        except OmkError as error:
            decision.remarks.append(f"The files stay as they are. {error}")
            return Plan()

    async def _ask(self, plan: Plan, way: Route, ctx: Context) -> str | None:
        store = await self._recorder.store()
        clean, everything = len(plan.edits), len(plan.everything)
        choices = [Choice(_KEEP, f"Restore {files(clean)}")] if clean else []
        if plan.conflicts:
            if choices:
                choices[0].label = f"Restore {files(clean)} and keep those that clash"
            choices.append(
                Choice(_OVERWRITE, f"Restore {files(everything)}, overwriting your changes")
            )
        choices.insert(bool(clean), Choice(_LEAVE, "Leave all files as they are"))
        choices.append(Choice(_LOOK, "Read the whole diff"))
        shown_diffs = {_LEAVE: Document("Only the conversation moves.")}
        for answer, edits in ((_KEEP, plan.edits), (_OVERWRITE, plan.everything)):
            try:
                shown_diffs[answer] = Document(await store.diff(edits), "diff")
            except OmkError:  # too long
                shown_diffs[answer] = Document("\n".join(map(shown, sorted(edits))))
        shown_diffs[_LOOK] = shown_diffs[_OVERWRITE]
        picker = Picker(
            title=_doubt(plan, way) or "Restore the files to that point too?",
            choices=lambda: choices,
            ranked=False,
            preview=shown_diffs.__getitem__,
        )
        while (chosen := await ctx.ui.pick(picker)) == _LOOK:
            await ctx.ui.show("What a restore would change", shown_diffs[_LOOK])
        return chosen

    async def _carry_out(self, decision: _Decision, ctx: Context) -> None:
        said, remarks = [decision.headline], decision.remarks
        record: dict[str, object] = {"origin": decision.origin, "by": decision.by}
        if decision.leave:
            # These changes now belong to this branch, so that a later move can take them back.
            now, there = await (await self._recorder.store()).trees_of(decision.leave)
            ctx.store(STEP, {"before": there, "after": now})
        if not decision.write:
            if decision.by != "tree":
                ctx.store(RESTORE, record)
        else:
            store = await self._recorder.store()
            before, after = await store.trees_of(decision.write)
            # Stored first, so that even a restore that is cut short can be reversed.
            ctx.store(RESTORE, record | {"before": before, "after": after})
            problems = await write(store, decision.write, ctx.cwd)
            if done := sorted(decision.write.keys() - problems.keys()):
                said.append(f"Restored {listed(done)}.")
            if problems:
                remarks.append(describe_failures(problems))
            if decision.by == "tree":
                said.append("/undo takes this back.")
        if decision.by == "undo":
            said.append("/redo returns.")
        if text := " ".join(filter(None, said)):
            ctx.ui.notify(text)
        if remarks:
            ctx.ui.notify("\n".join(remarks), "warning")

    def is_redo(self, typed: str) -> bool:
        """Whether /redo was typed straight after the prompt that /undo left in the editor."""
        offered = self._offered.strip()
        return bool(offered) and typed.strip().replace(offered, "", 1).strip() == "/redo"

    def _offer(self, prompt: str, ctx: Context) -> None:
        """Put the prompt that was taken back in the editor, unless the user has a draft there."""
        if ctx.ui.editor_text().strip() in ("", self._offered.strip()):
            ctx.ui.set_editor_text(prompt)
            self._offered = prompt


def describe_failures(problems: Mapping[str, str]) -> str:
    return f"Not restored: {listed([f'{path} ({why})' for path, why in problems.items()])}."


def _answer_in(args: str, name: str) -> str:
    if args.lower() not in ("", _KEEP, _OVERWRITE):
        raise OmkError(f'/{name} takes "keep", "overwrite" or nothing. /tree goes to any point.')
    return args.lower()


def _doubt(plan: Plan, way: Route) -> str:
    if plan.conflicts:
        return f"Your own changes clash with the restore: {listed(sorted(plan.conflicts), 3)}."
    return "A run was cut short, so its changes cannot be told from yours." * way.guessed


def _apply(answer: str | None, plan: Plan, decision: _Decision) -> None:
    if answer == _LEAVE:
        decision.leave = plan.edits
    elif answer == _OVERWRITE:
        decision.write = plan.everything
    else:
        decision.write = plan.edits
        if plan.conflicts:
            decision.remarks.append(f"Kept your version of {listed(sorted(plan.conflicts))}.")
