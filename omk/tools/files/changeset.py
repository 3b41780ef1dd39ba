"""Changes several files as one. Guards see an `edit` or `write` of each, and all pass first."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from omk.agent.tool import Effects, Tool, ToolError, ToolResult, ToolRun
from omk.ai.messages import text_of
from omk.api.context import Context
from omk.system.text import plural
from omk.tools.declared import TOOLS
from omk.tools.files import file_order
from omk.tools.files.access import decode, load
from omk.tools.files.diffs import (
    MAX_SIZE,
    compare,
    describe,
    patch_to_approve,
    readable,
    split_lines,
)
from omk.tools.files.disk import ChangePlan, FileChange, apply_plan, changed_meanwhile

MAX_FILES = 500


class _PlannedCall(NamedTuple):
    """One file's change, with the `edit` or `write` call that guards are shown for it."""

    change: FileChange
    tool: Tool
    arguments: dict[str, Any]
    details: dict[str, Any]
    tally: str
    """Such as `+3 -1`."""

    @property
    def name(self) -> str:
        return self.change.name


async def edit_files(
    ctx: Context, changes: Mapping[Path, tuple[str, str]], *, dry: bool = False
) -> ToolResult:
    """`change_files`, from each file's old and new text."""
    wanted = {path: texts for path, texts in changes.items() if texts[0] != texts[1]}
    check_file_count(len(wanted))
    planned = await file_order.look(
        "edit", lambda: [_change(path, *texts, ctx.cwd) for path, texts in wanted.items()]
    )
    return await change_files(ctx, planned, dry=dry)


async def change_files(
    ctx: Context, changes: Sequence[FileChange], *, dry: bool = False
) -> ToolResult:
    """The result lists the files. Its details have their `patch`, and `files` if they changed."""
    if not changes:
        raise ToolError("No changes made: the result is identical to the original.")
    plans = await file_order.look("edit", lambda: [_plan(change) for change in changes])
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


def check_file_count(files: int) -> None:
    if files > MAX_FILES:
        raise ToolError(
            f"That would change {files} files, and the limit is {MAX_FILES}. "
            "Change fewer at a time."
        )


def short_name(target: Path, cwd: Path) -> str:
    return str(target.relative_to(cwd) if target.is_relative_to(cwd) else target)


def _change(target: Path, old: str, new: str, cwd: Path) -> FileChange:
    name = short_name(target, cwd)
    with file_order.explained(f"edit {name}"):
        file = load(target, name)
        after = file.encode(new)
    if file.text != old:
        raise ToolError(changed_meanwhile(name))
    file.refuse_mixed_encodings(old, new, name)
    return FileChange(target, name, file.data, after)


def _plan(change: FileChange) -> _PlannedCall:
    name = change.name
    new = decode(change.after or b"").text
    lines = split_lines(decode(change.before or b"").text)
    changes = compare(lines, split_lines(new))
    details = describe(name, None if change.before is None else lines, changes)
    tally = f"+{sum(len(x.added) for x in changes)} -{sum(x.end - x.start for x in changes)}"
    if change.after is None:
        details["patch"] = details["patch"].replace(f"\n+++ {name}\n", "\n+++ /dev/null\n", 1)
        tally = "deleted"
    elif change.before is None or change.authored:
        return _PlannedCall(
            change, TOOLS["write"], {"path": name, "content": readable(new)}, details, tally
        )
    edits = [
        {"oldText": readable("".join(lines[start:end])), "newText": readable("".join(added))}
        for start, end, added in changes
    ]
    return _PlannedCall(change, TOOLS["edit"], {"path": name, "edits": edits}, details, tally)


class _GuardedCall:
    """One file's call. Once the guards have passed it, it waits for the writing."""

    def __init__(self, ctx: Context, plan: _PlannedCall) -> None:
        self._plan = plan
        self._passed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._written = asyncio.Event()
        effects = Effects(writes=[plan.change.target], diff=lambda: patch_to_approve(plan.details))
        tool = replace(plan.tool, execute=self._execute, effects=lambda *_: effects)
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
            name = self._plan.tool.name
            raise ToolError(f"A hook rewrites this {name}, which only the {name} tool can follow.")
        self._passed.set_result(None)
        await self._written.wait()
        return ToolResult([], self._plan.details | {"part": True})


async def _guard_and_write(
    ctx: Context, plans: Sequence[_PlannedCall], result: ToolResult
) -> ToolResult:
    calls: list[_GuardedCall] = []
    try:
        for plan in plans:
            calls.append(_GuardedCall(ctx, plan))
            await calls[-1].admission()
        changes = [plan.change for plan in plans]
        result = await apply_plan(ctx, "edit", lambda: ChangePlan(changes, result))
        remarks = [said for call in calls if (said := await call.remarks())]
        return ToolResult.text("\n".join([text_of(result.content), *remarks]), result.details)
    finally:
        for call in calls:
            call.task.cancel()
        await asyncio.gather(*(call.task for call in calls), return_exceptions=True)
