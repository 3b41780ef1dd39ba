"""Hooks around a tool call: before it, when it needs approval, and after it."""

import time
from typing import Any, Literal

from msgspec import Struct

from omk.api import Amend, Block, Context, Extension, Text, ToolCheck, ToolResultEvent, in_thread
from omk.api.claude_code import names_of

from . import inputs, results
from .reply import Reply
from .runner import HookRunner

_MAX_PENDING = 1000
_VERDICTS: tuple[Literal["ask", "allow"], ...] = ("ask", "allow")
"""The stricter first."""


class _PendingCall(Struct):
    """What is known of a call between its check and its result."""

    check: ToolCheck
    started: float = 0
    amenders: list[Reply] = []
    """The replies that changed the input. Their hooks are not asked about that change again."""
    context: list[str] = []
    approved: dict[str, Any] | None = None
    original: str | None = None
    """The text of the file that the call changes, from before it ran."""


class ToolHooks:
    """Fires PreToolUse, PermissionRequest, PostToolUse and PostToolUseFailure."""

    def __init__(self, omk: Extension, runner: HookRunner) -> None:
        self._runner = runner
        self._pending: dict[tuple[str, str], _PendingCall] = {}
        omk.on("tool_check")(self._before)
        omk.on("tool_result")(self._after)

    async def permission_request(self, check: ToolCheck, ctx: Context) -> Block | Amend | bool:
        """True if a hook answers yes in the user's place, False if none answers."""
        call = self._call(check, ctx)
        if call.approved == check.input:
            return True
        replies = await self._runner.fire_for_tool("PermissionRequest", check, {}, ctx)
        if refusal := _refusal(replies):
            return refusal
        allowing = [x for x in replies if x.decision == "allow"]
        change = _change(allowing, call, ctx)
        call.approved = change.input if isinstance(change, Amend) else None
        return change or bool(allowing)

    def _call(self, check: ToolCheck, ctx: Context) -> _PendingCall:
        if len(self._pending) > _MAX_PENDING:  # a refused call gets no result
            del self._pending[next(iter(self._pending))]
        key = ctx.session.header.id, check.tool_call_id
        call = self._pending.setdefault(key, _PendingCall(check))
        call.check = check
        return call

    async def _before(self, check: ToolCheck, ctx: Context) -> Block | Amend | None:
        call = self._call(check, ctx)
        without = [x.hook for x in call.amenders]
        replies = await self._runner.fire_for_tool("PreToolUse", check, {}, ctx, without)
        if decision := _refusal(replies) or _change(replies, call, ctx):
            return decision
        if check.effects and check.effects.writes and self._is_watched(check, ctx):
            call.original = await in_thread(results.text_at, str(check.effects.writes[0]))
        replies += call.amenders
        call.context = [x.context for x in replies if x.context]
        call.started = time.monotonic()
        for kind in _VERDICTS:
            if found := next((x for x in replies if x.decision == kind), None):
                reason = found.reason or f"The hook `{found.hook.title}` asks first."
                self._runner.permissions.advise(check, kind, reason)
                break
        return None

    def _is_watched(self, check: ToolCheck, ctx: Context) -> bool:
        """Whether a hook may get the call's result, whose shape takes reading the file."""
        names = names_of(check.tool_name)
        return any(hook.matched(names) for hook in self._runner.of("PostToolUse", ctx))

    async def _after(self, result: ToolResultEvent, ctx: Context) -> None:
        if not (call := self._pending.pop((ctx.session.header.id, result.tool_call_id), None)):
            return
        fields: dict[str, Any] = {"duration_ms": round((time.monotonic() - call.started) * 1000)}
        if result.aborted:
            return  # Escape must not wait for a hook
        event = "PostToolUseFailure" if result.is_error else "PostToolUse"
        if result.is_error:
            fields |= {"error": results.failure(result), "is_interrupt": False}
        elif self._is_watched(call.check, ctx):
            given = inputs.to_claude(result.tool_name, call.check.input, ctx.cwd)
            fields["tool_response"] = await in_thread(
                lambda: results.response(result, given, call.original)
            )
        replies = await self._runner.fire_for_tool(event, call.check, fields, ctx)
        for output in (x.updated_output for x in replies if x.updated_output is not None):
            result.content = [Text(results.replacement(output))]
            result.details = None
        said = [x.reason for x in replies if x.decision == "block"]
        said += call.context + [x.context for x in replies if x.context]
        result.content = [*result.content, *(Text(f"\n[Hook] {text}") for text in said)]


def _refusal(replies: list[Reply]) -> Block | None:
    reasons = [
        x.reason or "A hook stopped the run." for x in replies if x.decision == "block" or x.halt
    ]
    return Block("\n".join(reasons)) if reasons else None


def _change(replies: list[Reply], call: _PendingCall, ctx: Context) -> Amend | Block | None:
    tool = call.check.tool_name
    shown = inputs.to_claude(tool, call.check.input, ctx.cwd)
    for reply in replies:
        if reply.updated_input is not None and reply.updated_input != shown:
            call.amenders.append(reply)
            try:
                return Amend(inputs.from_claude(tool, reply.updated_input, shown))
            except ValueError as error:
                return Block(f"The hook `{reply.hook.title}` changes this call, but {error}.")
    return None
