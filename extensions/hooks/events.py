"""Maps omk's events to Claude Code's."""

import asyncio
import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omk.api import (
    AgentSettled,
    Amend,
    AssistantMessage,
    BeforeAgentStart,
    BeforeStop,
    Block,
    Checkup,
    CommandUse,
    Context,
    Continue,
    Extension,
    Handled,
    Input,
    PromptTaken,
    SessionBeforeCompact,
    SessionCompact,
    SessionShutdown,
    SessionStart,
    SetupReview,
    ShellStart,
    SubagentStart,
    ToolCheck,
    text_of,
)

from .reply import Reply
from .runner import HookRunner, message
from .tools import ToolHooks

_NOT_VERIFIED = 3
MAX_CONTINUATIONS = 8
IDLE_SECONDS = 60
_SOURCES = {"new": "clear", "resume": "resume", "fork": "fork"}
_ENDINGS = {"new": "clear", "resume": "resume", "quit": "prompt_input_exit"}
_FAILURES = {
    "rate_limit": r"\b429\b|rate.?limit",
    "overloaded": r"\b529\b|overloaded",
    "authentication_failed": r"\b40[13]\b",
    "server_error": r"\b5\d\d\b",
}


class HookEvents:
    """Fires each hook event at the moment in omk that matches it."""

    def __init__(self, omk: Extension, runner: HookRunner) -> None:
        self._omk = omk
        self._runner = runner
        self._fire = runner.fire
        self._tools = ToolHooks(omk, runner)
        self._for_prompt: list[str] = []
        self._continuations: dict[str, int] = {}
        self._exports = ""
        self._trigger = "auto"
        self._idle: asyncio.Task[None] | None = None
        omk.on("session_shutdown")(self._session_end)
        omk.on("input")(self._input)
        omk.on("prompt_taken")(self._prompt_taken)
        omk.on("before_agent_start")(self._run_begins)
        omk.on("shell_start")(self._shell_start)
        omk.on("subagent_start")(self._subagent_start)
        omk.on("before_stop")(self._stop)
        omk.on("subagent_stop")(self._stop)
        omk.on("agent_settled")(self._settled)
        omk.on("session_before_compact")(self._before_compact)
        omk.on("session_compact")(self._after_compact)
        omk.on("checkup")(self._checkup)
        omk.on("setup_review")(self._review)

    async def _permission_request(self, check: ToolCheck, ctx: Context) -> Block | Amend | bool:
        answer = await self._tools.permission_request(check, ctx)
        if not answer and ctx.ui.interactive:
            text = f"omk needs your permission to use {check.tool_name}"
            self._notify("permission_prompt", text, 0)
        return answer

    def attach(self, ctx: Context) -> None:
        """Begin to serve the user's session."""
        self._runner.top_ctx = ctx
        self._runner.permissions.add_approver(self._permission_request)

    async def objection(self, event: str, fields: Mapping[str, Any], ctx: Context) -> str | None:
        return _reasons(await self._fire(event, dict(fields), ctx)) or None

    async def expansion(self, event: CommandUse, ctx: Context) -> Block | None:
        fields = {
            "expansion_type": "slash_command",
            "command_name": event.name.removeprefix("skill:"),
            "command_args": event.arguments,
            "command_source": _command_source(event),
            "prompt": f"/{event.name} {event.arguments}".strip(),
        }
        replies = await self._fire("UserPromptExpansion", fields, ctx, fields["command_name"])
        if (reasons := _reasons(replies)) or any(x.halt for x in replies):
            return Block(f"A hook stopped it. {reasons}")
        if context := _context(replies):
            event.context.append(context)
        return None

    async def session_start(self, event: SessionStart, ctx: Context) -> None:
        self.attach(ctx)
        self._runner.prompt_id = None
        self._runner.check_names(ctx)
        self._runner.show()
        if event.reason in ("startup", "reload"):
            for problem in self._runner.config.problems:
                ctx.ui.notify(problem, "warning")
        if event.reason != "reload":
            usual = "resume" if ctx.session.context() else "startup"
            await self._started(_SOURCES.get(event.reason, usual), ctx)

    async def _started(self, source: str, ctx: Context) -> None:
        if not self._runner.has("SessionStart"):
            return
        import tempfile

        fields = {"source": source}
        with tempfile.TemporaryDirectory(prefix="omk-hook-") as folder:
            (exports := Path(folder, "env")).touch()
            self._runner.env = {"CLAUDE_ENV_FILE": str(exports)}
            replies = await self._fire("SessionStart", fields, ctx, source)
            self._exports = exports.read_text("utf-8", "replace").strip() or self._exports
        _tell_user(replies, ctx)
        if context := _context(replies):
            await ctx.note(message(context))

    def _shell_start(self, event: ShellStart, ctx: Context) -> None:
        if self._exports:
            event.command = f"{self._exports}\n{event.command}"

    async def _session_end(self, event: SessionShutdown, ctx: Context) -> None:
        if event.reason != "reload":
            # `prompt_input_exit` means that a person left the prompt.
            left_unattended = event.reason == "quit" and not ctx.attended
            reason = "other" if left_unattended else _ENDINGS.get(event.reason, "other")
            _tell_user(await self._fire("SessionEnd", {"reason": reason}, ctx, reason), ctx)

    async def _input(self, event: Input, ctx: Context) -> Handled | None:
        self._runner.wakes = 0
        if not event.deliver:  # what is left was meant for a message that started no run
            self._for_prompt.clear()
        self._runner.prompt_id = str(uuid.uuid4())
        replies = await self._fire("UserPromptSubmit", {"prompt": event.text}, ctx)
        if (reasons := _reasons(replies)) or any(x.halt for x in replies):
            ctx.ui.notify(f"A hook stopped this message. {reasons}".strip(), "error")
            if not ctx.ui.editor_text():
                ctx.ui.set_editor_text(event.text)
            ctx.set_exit_code(1)
            return Handled()
        if (context := _context(replies)) and event.deliver:
            await ctx.note(message(context))
        elif context:
            self._for_prompt.append(context)
        return None

    async def _prompt_taken(self, event: PromptTaken, ctx: Context) -> None:
        while self._for_prompt:
            await ctx.note(message(self._for_prompt.pop(0)))

    def _run_begins(self, event: BeforeAgentStart, ctx: Context) -> None:
        event.messages += map(message, self._for_prompt)
        self._for_prompt.clear()
        self._continuations.pop(ctx.session.header.id, None)
        if self._idle:
            self._idle.cancel()

    async def _subagent_start(self, event: SubagentStart, ctx: Context) -> None:
        assert ctx.agent
        replies = await self._fire("SubagentStart", {}, ctx, ctx.agent.name)
        _tell_user(replies, ctx)
        event.instructions = "\n\n".join(filter(None, [event.instructions, _context(replies)]))

    async def _stop(self, event: BeforeStop, ctx: Context) -> Continue | None:
        name = "SubagentStop" if ctx.agent else "Stop"
        key = ctx.session.header.id
        count = self._continuations.pop(key, 0)
        fields: dict[str, Any] = {
            "stop_hook_active": count > 0,
            "background_tasks": [],
            "session_crons": [],
        }
        fields["last_assistant_message"] = text_of(event.message.content)
        if ctx.agent:
            fields["agent_transcript_path"] = str(ctx.session.path or "")
        replies = await self._fire(name, fields, ctx, ctx.agent.name if ctx.agent else None)
        text = "\n".join(filter(None, [_reasons(replies), _context(replies)]))
        if not text or any(x.halt for x in replies):
            return None
        if count == MAX_CONTINUATIONS:
            ctx.ui.notify(
                f"A {name} hook has sent the model back {count} times in a row, so omk stops "
                f"listening. What it asks for is not verified: {text}",
                "warning",
            )
            if _reasons(replies) and not ctx.agent:
                ctx.set_exit_code(_NOT_VERIFIED)
            return None
        self._continuations[key] = count + 1
        return Continue(message(text))

    async def _settled(self, event: AgentSettled, ctx: Context) -> None:
        if ctx.attended:
            self._idle = self._notify("idle_prompt", "omk is waiting for your input", IDLE_SECONDS)
        if event.aborted or not self._runner.has("StopFailure"):
            return
        last = getattr(ctx.session.branch()[-1], "message", None)
        if isinstance(last, AssistantMessage) and last.stop_reason == "error":
            details = last.error_message or ""
            kinds = (kind for kind, sign in _FAILURES.items() if re.search(sign, details, re.I))
            fields = {"error": next(kinds, "unknown"), "error_details": details}
            await self._fire("StopFailure", fields, ctx, fields["error"])

    def _notify(self, kind: str, text: str, delay: float) -> asyncio.Task[None] | None:
        async def job(ctx: Context) -> None:
            await asyncio.sleep(delay)
            fields = {"message": text, "title": "omk", "notification_type": kind}
            await self._fire("Notification", fields, ctx, kind)

        return self._omk.background(job) if self._runner.has("Notification") else None

    async def _before_compact(self, event: SessionBeforeCompact, ctx: Context) -> Block | None:
        self._trigger = trigger = "manual" if event.reason == "manual" else "auto"
        fields = {"trigger": trigger, "custom_instructions": event.instructions or ""}
        reasons = _reasons(await self._fire("PreCompact", fields, ctx, trigger))
        return Block(reasons) if reasons else None

    async def _after_compact(self, event: SessionCompact, ctx: Context) -> None:
        fields = {"trigger": self._trigger, "compact_summary": event.result.summary}
        _tell_user(await self._fire("PostCompact", fields, ctx, self._trigger), ctx)
        await self._started("compact", ctx)

    def _checkup(self, event: Checkup, ctx: Context) -> None:
        self._runner.check_names(ctx)
        event.problems += self._runner.config.problems

    def _review(self, event: SetupReview, ctx: Context) -> None:
        event.unused += self._runner.config.notes


def _command_source(event: CommandUse) -> str:
    if "CLAUDE_PLUGIN_ROOT" in event.variables:
        return "plugin"
    return "projectSettings" if event.scope == "project" else "userSettings"


def _reasons(replies: list[Reply]) -> str:
    return "\n".join(x.reason for x in replies if x.decision == "block")


def _context(replies: list[Reply]) -> str:
    return "\n\n".join(x.context for x in replies if x.context)


def _tell_user(replies: list[Reply], ctx: Context) -> None:
    """For events that nothing can block."""
    if reasons := _reasons(replies):
        ctx.ui.notify(reasons, "warning")
