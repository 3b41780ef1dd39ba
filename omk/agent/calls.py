"""Runs the tool calls of one reply. Every call gets exactly one result, whatever happens."""

import asyncio
import copy
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from omk.agent.abort import Aborted, AbortSignal
from omk.agent.arguments import check_arguments, signature
from omk.agent.events import (
    Amend,
    Block,
    Emit,
    MessageEnd,
    MessageStart,
    ToolCallEvent,
    ToolCheck,
    ToolExecutionEnd,
    ToolExecutionStart,
    ToolExecutionUpdate,
    ToolResultEvent,
    ToolRunEnd,
    ToolRunStart,
)
from omk.agent.tool import CommandFailed, Effects, Tool, ToolError, ToolResult, ToolRun
from omk.ai.messages import Text, ToolCall, ToolResultMessage, text_of
from omk.system.threads import in_thread
from omk.system.wire import encode

MAX_PARALLEL_CALLS = 64
"""Limited because each call may hold a thread, a process and its pipes."""
_SHOWN_ARGUMENTS = 2000
_MAX_AMENDMENTS = 8
_BLOCKED = "Tool execution was blocked"


class _Outcome(Struct):
    """The result of a call, and whether it is a failure."""

    result: ToolResult
    is_error: bool = False
    error: BaseException | None = None


def _failure(text: str, details: Any = None, error: BaseException | None = None) -> _Outcome:
    return _Outcome(ToolResult.text(text, {} if details is None else details), True, error)


class ToolBatch:
    """The tool calls of one reply, on their way through the guards to their results."""

    def __init__(self, tools: Mapping[str, Tool], emit: Emit, abort: AbortSignal, ctx: Any) -> None:
        self._tools = tools
        self._emit = emit
        self._abort = abort
        self._ctx = ctx
        self.results: list[ToolResultMessage] = []
        self._asked: dict[str, str] = {}
        self._starting = asyncio.Lock()
        self.terminate = True
        """Whether every result asked to end the run."""

    async def run(self, calls: list[ToolCall]) -> None:
        self._asked = {call.id: call.name for call in calls}
        calls = [self._forwarded(call) for call in calls]
        places = asyncio.Semaphore(MAX_PARALLEL_CALLS)

        async def finish(call: ToolCall, checked: dict[str, Any] | _Outcome) -> _Outcome:
            async with places:
                return await self._finish(call, checked)

        for group in await self._groups(calls):
            checked = [await self._check(call) for call in group]
            # Tasks start in call order, which is what orders two changes to one file.
            outcomes = await asyncio.gather(*map(finish, group, checked))
            for call, outcome in zip(group, outcomes, strict=True):
                await self._answer(call, outcome)

    async def nested(self, call: ToolCall) -> ToolResult:
        """A call that no model made: guarded, but not shown or stored. Raises ToolError."""
        arguments = await self._admit(call)
        outcome, _ = await self._run(call, arguments, shown=False)
        if not outcome.is_error:
            return outcome.result
        text = text_of(outcome.result.content)
        if isinstance(outcome.error, CommandFailed):
            raise CommandFailed(text, outcome.error.exit_code, outcome.result.details)
        raise ToolError(text, outcome.result.details)

    async def _groups(self, calls: list[ToolCall]) -> list[list[ToolCall]]:
        """The calls of a group run side by side, and the groups one after another."""
        tools = (self._tools.get(call.name) for call in calls)
        if len(calls) < 2 or any(tool and tool.sequential for tool in tools):
            return [[call] for call in calls]
        effects = [self._declared(call) for call in calls]
        alone = [False] * len(calls)
        if any(x.commands for x in effects):
            alone = await in_thread(_must_run_alone, effects, self._ctx.cwd)
        groups: list[list[ToolCall]] = [[]]
        written: set[Path] = set()
        for call, effect, is_alone in zip(calls, effects, alone, strict=True):
            # A second change to a file can only be judged, and shown, once the first is made.
            if is_alone or written.intersection(effect.writes):
                groups.append([])
                written.clear()
            groups[-1].append(call)
            written.update(effect.writes)
            if is_alone:
                groups.append([])
        return groups

    def _declared(self, call: ToolCall) -> Effects:
        try:
            return self._effects(call, self._arguments(call)) or Effects()
        except ToolError:  # it will not run
            return Effects()

    def _forwarded(self, call: ToolCall) -> ToolCall:
        tool = self._tools.get(call.name)
        try:
            target = tool.forward(call.arguments) if tool and tool.forward else None
        except Exception:  # the tool's own check then says what is wrong with the arguments
            return call
        if target is None or target[0] not in self._tools:
            return call
        return msgspec.structs.replace(call, name=target[0], arguments=target[1])

    async def _check(self, call: ToolCall) -> dict[str, Any] | _Outcome:
        """The arguments to run with, or the failure that answers the call instead."""
        await self._emit(ToolExecutionStart(call.id, call.name, call.arguments))
        try:
            return await self._admit(call)
        except Aborted:
            outcome = _failure("Operation aborted")
        except ToolError as error:
            outcome = _failure(str(error), error.details)
        await self._emit(ToolExecutionEnd(call.id, call.name, outcome.result, True))
        return outcome

    async def _admit(self, call: ToolCall) -> dict[str, Any]:
        """The input that every guard has passed. Raises ToolError if one does not."""
        event = ToolCallEvent(call.id, call.name, self._arguments(call))
        async with self._abort.scope():
            decision = await self._emit(event)
            arguments = event.input
            for _ in range(_MAX_AMENDMENTS):
                if not isinstance(decision, Block):
                    decision = await self._emit(self._check_event(call, arguments))
                if isinstance(decision, Block):
                    raise ToolError(decision.reason or _BLOCKED, decision.details)
                if not isinstance(decision, Amend):
                    return arguments
                arguments = self._arguments(ToolCall(call.id, call.name, decision.input))
        raise ToolError("The call did not run: guards keep changing its input.")

    def _check_event(self, call: ToolCall, arguments: dict[str, Any]) -> ToolCheck:
        effects = self._effects(call, arguments)
        check = ToolCheck(call.id, call.name, copy.deepcopy(arguments), effects)
        check.read_only = self._tools[call.name].read_only
        if dry_run := self._tools[call.name].dry_run:
            check.dry_run = partial(dry_run, arguments, call.id, self._ctx)
        return check

    def _effects(self, call: ToolCall, arguments: dict[str, Any]) -> Effects | None:
        effects = self._tools[call.name].effects
        try:
            return effects(arguments, self._ctx.cwd) if effects else None
        except ToolError:
            raise
        except Exception as error:
            raise ToolError(f"The call did not run: {type(error).__name__}: {error}") from None

    def _arguments(self, call: ToolCall) -> dict[str, Any]:
        tool = self._tools.get(call.name)
        if tool is None:
            from omk.agent.normalize.calls import no_such_tool

            raise ToolError(no_such_tool(call, self._tools))
        if call.arguments_error:
            raise ToolError(f"The call did not run: {call.arguments_error}. {signature(tool)}")
        try:
            return check_arguments(tool, call.arguments)
        except Exception as error:
            shown = encode(call.arguments).decode()[:_SHOWN_ARGUMENTS]
            raise ToolError(
                f'Validation failed for tool "{call.name}":\n{error}\n\n'
                f"{signature(tool)}\nReceived: {shown}"
            ) from None

    async def _finish(self, call: ToolCall, checked: dict[str, Any] | _Outcome) -> _Outcome:
        if isinstance(checked, _Outcome):
            return checked
        outcome, elapsed = await self._run(call, checked)
        end = ToolExecutionEnd(call.id, call.name, outcome.result, outcome.is_error, elapsed)
        await self._emit(end)
        return outcome

    async def _run(
        self, call: ToolCall, arguments: dict[str, Any], shown: bool = True
    ) -> tuple[_Outcome, int]:
        """The outcome, and the milliseconds that the tool took."""
        try:
            effects, refusal = await self._announce(call, arguments)
            started = time.monotonic()
            outcome = refusal or await self._execute(call, arguments, shown)
            elapsed = round((time.monotonic() - started) * 1000)
            return await self._review(call, arguments, effects, outcome), elapsed
        finally:
            await self._emit(ToolRunEnd(call.id))

    async def _announce(
        self, call: ToolCall, arguments: dict[str, Any]
    ) -> tuple[Effects | None, _Outcome | None]:
        """What the call will touch, or else the failure that takes its place."""
        try:
            # The lock keeps the calls in order while a handler waits, as for a snapshot.
            async with self._abort.scope(), self._starting:
                effects = self._effects(call, arguments)
                decision = await self._emit(ToolRunStart(call.id, effects))
        except Aborted as error:
            return None, _failure("Operation aborted", error=error)
        except ToolError as error:
            return None, _failure(str(error))
        if isinstance(decision, Block):
            return None, _failure(decision.reason or _BLOCKED)
        return effects, None

    async def _review(
        self, call: ToolCall, checked: dict[str, Any], effects: Effects | None, outcome: _Outcome
    ) -> _Outcome:
        result = outcome.result
        event = ToolResultEvent(
            call.id, call.name, checked, result.content, result.details, outcome.is_error, effects
        )
        event.error = outcome.error
        event.aborted = isinstance(outcome.error, Aborted)
        await self._emit(event)
        reviewed = ToolResult(event.content, event.details, result.terminate)
        return _Outcome(reviewed, event.is_error, outcome.error)

    async def _execute(
        self, call: ToolCall, arguments: dict[str, Any], shown: bool = True
    ) -> _Outcome:
        latest = ToolResult([])
        running = shown

        async def progress(so_far: ToolResult) -> None:
            nonlocal latest
            if running:  # an abandoned thread may go on reporting
                latest = so_far
                await self._emit(ToolExecutionUpdate(call.id, call.name, call.arguments, so_far))

        try:
            async with self._abort.scope():
                run = ToolRun(call.id, progress, self._ctx)
                return _Outcome(await self._tools[call.name].execute(arguments, run))
        except Aborted as error:
            so_far = text_of(latest.content)
            text = f"{so_far}\n\nOperation aborted" if so_far else "Operation aborted"
            return _failure(text, latest.details, error)
        except ToolError as error:
            return _failure(str(error), error.details, error)
        except (Exception, SystemExit) as error:
            return _failure(f"{type(error).__name__}: {error}", error=error)
        finally:
            running = False

    async def _answer(self, call: ToolCall, outcome: _Outcome) -> None:
        result = outcome.result
        content = result.content or [Text("(no output)")]
        name = self._asked[call.id]  # some providers pair a result with its call by name
        end = MessageEnd(
            ToolResultMessage(call.id, name, content, result.details, outcome.is_error)
        )
        await self._emit(MessageStart(end.message))
        await self._emit(end)
        assert isinstance(end.message, ToolResultMessage)
        self.results.append(end.message)
        self.terminate &= result.terminate


def _must_run_alone(effects: list[Effects], cwd: Path) -> list[bool]:
    """For each call, whether it is a command that changes things or runs beside a write.

    Guards rely on this: a command could replace a path that they have approved with a link.
    """
    from omk.system.shell.code import ShellCode

    writing = any(x.writes for x in effects)
    return [
        bool(x.commands) and (writing or not ShellCode(x.commands, cwd).only_looks) for x in effects
    ]
