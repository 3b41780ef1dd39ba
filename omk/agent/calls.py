"""Runs the tool calls of one reply. Every call gets exactly one result, whatever happens."""

import asyncio
import copy
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from omk.agent.abort import Abort, Aborted
from omk.agent.events import (
    Block,
    Emit,
    MessageEnd,
    MessageStart,
    ToolCallEvent,
    ToolExecutionEnd,
    ToolExecutionStart,
    ToolExecutionUpdate,
    ToolResultEvent,
)
from omk.agent.tool import InvalidArguments, Tool, ToolError, ToolResult, ToolRun
from omk.ai.messages import Text, ToolCall, ToolResultMessage, text_of
from omk.system.wire import encode

_SHOWN_ARGUMENTS = 2000


@dataclass
class _Outcome:
    result: ToolResult
    is_error: bool = False


def _failure(text: str, details: Any = None) -> _Outcome:
    return _Outcome(ToolResult.text(text, {} if details is None else details), is_error=True)


class Batch:
    def __init__(self, tools: Mapping[str, Tool], emit: Emit, abort: Abort, ctx: Any) -> None:
        self._tools, self._emit, self._abort, self._ctx = tools, emit, abort, ctx
        self.results: list[ToolResultMessage] = []
        self.terminate = True
        """Whether every result asked to end the run."""

    async def run(self, calls: list[ToolCall]) -> None:
        in_order = any(
            call.name in self._tools and self._tools[call.name].sequential for call in calls
        )
        for group in [[call] for call in calls] if in_order else [calls]:
            checked = [await self._check(call) for call in group]
            # Tasks start in call order, which is what orders two changes to one file.
            outcomes = await asyncio.gather(*map(self._finish, group, checked))
            for call, outcome in zip(group, outcomes, strict=True):
                await self._answer(call, outcome)

    async def _check(self, call: ToolCall) -> dict[str, Any] | _Outcome:
        """The arguments to run with, or the failure that answers the call instead."""
        await self._emit(ToolExecutionStart(call.id, call.name, call.arguments))
        try:
            event = ToolCallEvent(call.id, call.name, self._arguments(call))
            async with self._abort.scope():
                decision = await self._emit(event)
            if not isinstance(decision, Block):
                return event.input
            outcome = _failure(decision.reason or "Tool execution was blocked")
        except Aborted:
            outcome = _failure("Operation aborted")
        except ToolError as error:
            outcome = _failure(str(error))
        await self._emit(ToolExecutionEnd(call.id, call.name, outcome.result, True))
        return outcome

    def _arguments(self, call: ToolCall) -> dict[str, Any]:
        tool = self._tools.get(call.name)
        if tool is None:
            names = ", ".join(self._tools) or "none"
            raise ToolError(f"Tool {call.name} not found. Available tools: {names}")
        if call.arguments_error:
            raise ToolError(f"The call did not run: {call.arguments_error}")
        # A handler may change the arguments, and the stored call must stay as the model sent it.
        arguments = copy.deepcopy(call.arguments)
        try:
            return tool.prepare(arguments) if tool.prepare else _checked(tool, arguments)
        except Exception as error:
            shown = encode(call.arguments).decode()[:_SHOWN_ARGUMENTS]
            raise ToolError(
                f'Validation failed for tool "{call.name}":\n{error}\n\nReceived: {shown}'
            ) from None

    async def _finish(self, call: ToolCall, checked: dict[str, Any] | _Outcome) -> _Outcome:
        if isinstance(checked, _Outcome):
            return checked
        started = time.monotonic()
        outcome = await self._execute(call, checked)
        elapsed = round((time.monotonic() - started) * 1000)
        result = outcome.result
        event = ToolResultEvent(
            call.id, call.name, checked, result.content, result.details, outcome.is_error
        )
        await self._emit(event)
        result = ToolResult(event.content, event.details, result.terminate)
        await self._emit(ToolExecutionEnd(call.id, call.name, result, event.is_error, elapsed))
        return _Outcome(result, event.is_error)

    async def _execute(self, call: ToolCall, arguments: dict[str, Any]) -> _Outcome:
        latest = ToolResult([])
        running = True

        async def progress(partial: ToolResult) -> None:
            nonlocal latest
            if running:  # an abandoned thread may go on reporting
                latest = partial
                await self._emit(ToolExecutionUpdate(call.id, call.name, call.arguments, partial))

        try:
            async with self._abort.scope():
                run = ToolRun(call.id, progress, self._ctx)
                return _Outcome(await self._tools[call.name].execute(arguments, run))
        except Aborted:
            so_far = text_of(latest.content)
            text = f"{so_far}\n\nOperation aborted" if so_far else "Operation aborted"
            return _failure(text, latest.details)
        except ToolError as error:
            return _failure(str(error), error.details)
        except (Exception, SystemExit) as error:
            return _failure(f"{type(error).__name__}: {error}")
        finally:
            running = False

    async def _answer(self, call: ToolCall, outcome: _Outcome) -> None:
        result = outcome.result
        content = result.content or [Text("(no output)")]
        end = MessageEnd(
            ToolResultMessage(call.id, call.name, content, result.details, outcome.is_error)
        )
        await self._emit(MessageStart(end.message))
        await self._emit(end)
        assert isinstance(end.message, ToolResultMessage)
        self.results.append(end.message)
        self.terminate &= result.terminate


def _checked(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    import jsonschema

    validator = jsonschema.validators.validator_for(tool.parameters)(tool.parameters)
    problems = [
        f"{'.'.join(map(str, error.absolute_path)) or 'arguments'}: {error.message}"
        for error in validator.iter_errors(arguments)
    ]
    if problems:
        raise InvalidArguments("\n".join(problems))
    return arguments
