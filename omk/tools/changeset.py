"""Changes several files as one. Guards see an `edit` of each, and all pass before any write."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from omk.agent.tool import Effects, Tool, ToolError, ToolResult, ToolRun
from omk.ai.messages import text_of
from omk.api.context import Context
from omk.system.text import plural
from omk.tools import edit, turns
from omk.tools.diffs import MAX_SIZE, compare, describe, readable, split_lines
from omk.tools.disk import FileChange, Plan, carry_out, overtaken
from omk.tools.files import load

MAX_FILES = 500


class _Planned(NamedTuple):
    change: FileChange
    arguments: dict[str, Any]
    """Of the `edit` call that guards are shown."""
    details: dict[str, Any]
    tally: str

    @property
    def name(self) -> str:
        return self.change.name

    @property
    def patch(self) -> str:
        cut = "(The change is too large to show whole.)\n" * ("patchTruncated" in self.details)
        return f"{self.details['patch']}{cut}"


async def edit_files(
    ctx: Context, changes: Mapping[Path, tuple[str, str]], *, dry: bool = False
) -> ToolResult:
    """The result lists the files. Its details have their `patch`, and `files` if they changed."""
    wanted = {path: texts for path, texts in changes.items() if texts[0] != texts[1]}
    if not wanted:
        raise ToolError("No changes made: the result is identical to the original.")
    if len(wanted) > MAX_FILES:
        raise ToolError(
            f"That would change {len(wanted)} files, and the limit is {MAX_FILES}. "
            "Change fewer at a time."
        )
    plans = await turns.look(
        "edit", lambda: [_plan(path, *texts, ctx.cwd) for path, texts in wanted.items()]
    )
    heading = f"{'Would change' if dry else 'Changed'} {plural(len(plans), 'file')}:"
    rows = [heading, *(f"{plan.name} {plan.tally}" for plan in plans)]
    patch = "".join(plan.details["patch"] for plan in plans)
    details: dict[str, Any] = {"patch": patch}
    if len(patch) > MAX_SIZE or any("patchTruncated" in plan.details for plan in plans):
        details = {"patch": patch[: patch.rfind("\n", 0, MAX_SIZE) + 1], "patchTruncated": True}
    if dry:
        return ToolResult.text("\n".join(rows), details)
    details["files"] = [plan.name for plan in plans]
    return await _guard_and_write(ctx, plans, ToolResult.text("\n".join(rows), details))


def _plan(target: Path, old: str, new: str, cwd: Path) -> _Planned:
    name = str(target.relative_to(cwd) if target.is_relative_to(cwd) else target)
    with turns.explained(f"edit {name}"):
        file = load(target, name)
        after = file.encode(new)
    if file.text != old:
        raise ToolError(overtaken(name))
    if file.would_mix_encodings(old, new):
        raise ToolError(f"{name} is not UTF-8, so only ASCII can be added. Use bash with iconv.")
    lines = split_lines(old)
    changes = compare(lines, split_lines(new))
    edits = [
        {"oldText": readable("".join(lines[start:end])), "newText": readable("".join(added))}
        for start, end, added in changes
    ]
    tally = f"+{sum(len(x.added) for x in changes)} -{sum(x.end - x.start for x in changes)}"
    arguments = {"path": name, "edits": edits}
    change = FileChange(target, name, file.data, after)
    return _Planned(change, arguments, describe(name, lines, changes), tally)


class _Call:
    """One file's `edit` call. Once the guards have passed it, it waits for the writing."""

    def __init__(self, ctx: Context, plan: _Planned) -> None:
        self._plan = plan
        self._passed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._written = asyncio.Event()
        effects = Effects(writes=[plan.change.target], diff=lambda: plan.patch)
        tool = Tool(
            name=edit.TOOL.name,
            description=edit.TOOL.description,
            parameters=edit.TOOL.parameters,
            prepare=edit.TOOL.prepare,
            execute=self._execute,
            effects=lambda *_: effects,
        )
        self.task = asyncio.create_task(ctx.call_tool(tool, plan.arguments))

    async def admission(self) -> None:
        endings: list[asyncio.Future[Any]] = [self._passed, self.task]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        if not self._passed.done():
            raise ToolError(f"No file was changed. {self._plan.name}: {self.task.exception()}")

    async def remarks(self) -> str:
        """Let the call end, and give what handlers have added to its result."""
        self._written.set()
        try:
            said = text_of((await self.task).content).strip()
        except ToolError as error:
            said = str(error).strip()
        return f"{self._plan.name}: {said}" if said else ""

    async def _execute(self, arguments: dict[str, Any], run: ToolRun) -> ToolResult:
        if arguments != self._plan.arguments:
            raise ToolError("A hook rewrites this edit, which only the edit tool can follow.")
        self._passed.set_result(None)
        await self._written.wait()
        return ToolResult([], self._plan.details | {"part": True})


async def _guard_and_write(
    ctx: Context, plans: Sequence[_Planned], result: ToolResult
) -> ToolResult:
    calls: list[_Call] = []
    try:
        for plan in plans:
            calls.append(_Call(ctx, plan))
            await calls[-1].admission()
        changes = [plan.change for plan in plans]
        result = await carry_out(ctx, "edit", lambda: Plan(changes, result))
        remarks = [said for call in calls if (said := await call.remarks())]
        return ToolResult.text("\n".join([text_of(result.content), *remarks]), result.details)
    finally:
        for call in calls:
            call.task.cancel()
        await asyncio.gather(*(call.task for call in calls), return_exceptions=True)
