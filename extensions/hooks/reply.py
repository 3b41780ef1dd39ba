"""What a hook's exit code and output mean."""

import json
from typing import Any

from msgspec import Struct

from omk.api import lazy_pattern

from .config import Hook
from .handlers import HookFailed, Output

MAX_TEXT = 10_000
_PLAIN_IS_CONTEXT = ("SessionStart", "UserPromptSubmit", "UserPromptExpansion")
# A guard's answer may follow what it, or a shell's profile, has logged.
_LATE_DECISION = lazy_pattern(r'(?m)^\{\s*"(decision|hookSpecificOutput|permissionDecision)"')
# A script goes on past these, and then most often ends with 0.
_SHELL_ERROR = lazy_pattern(
    r"(?m)^.*(: \d+: \S+: not found|: command not found|unexpected operator)$"
)
# omk cannot put a call off until later, so it does the nearest safe thing.
_DECISIONS = {"allow": "allow", "approve": "allow", "ask": "ask", "defer": "ask"}
_DECISIONS |= {"deny": "block", "block": "block"}


class Reply(Struct):
    """What one run of a hook has decided or said."""

    hook: Hook
    decision: str = ""
    """`allow`, `ask`, `block` or nothing."""
    reason: str = ""
    context: str = ""
    """For the model."""
    notices: list[str] = []
    """For the user."""
    problem: str = ""
    halt: bool = False
    updated_input: dict[str, Any] | None = None
    updated_output: Any = None

    @property
    def verdict(self) -> str:
        """One word for the outcome, to show in the sidebar."""
        if self.problem:
            return "failed"
        changed = self.updated_input is not None or self.updated_output is not None
        words = {"block": "blocked", "ask": "asked", "allow": "allowed"}
        return "stopped" if self.halt else words.get(self.decision, "changed" if changed else "ok")


def failed(hook: Hook, why: str) -> Reply:
    """The reply of a hook that could not answer. It blocks if the hook is a guard."""
    problem = f"The {hook.event} hook `{hook.title}` ({hook.source}) {why}."
    if not hook.guards:
        return Reply(hook, problem=problem)
    return Reply(hook, "block", f"Blocked, because a guard failed. {problem}", problem=problem)


def read(hook: Hook, output: Output) -> Reply:
    """Raises Failed for an answer that cannot be understood."""
    reply = Reply(hook)
    answer = output.stdout
    if hook.guards and not answer.startswith("{") and (late := _LATE_DECISION.search(answer)):
        answer = answer[late.start() :]
    if answer.startswith("{"):
        try:
            _read_json(reply, json.loads(answer))
        except (ValueError, RecursionError) as error:
            if output.code != 2:
                raise HookFailed(f"printed JSON that omk cannot use: {error}") from None
    elif output.code == 0 and hook.event in _PLAIN_IS_CONTEXT:
        reply.context = _text(output.stdout)
    if output.code == 2:
        own = reply.reason if reply.decision == "block" else ""
        reply.decision, reply.reason = "block", own or _text(output.stderr)
    elif output.code:
        said = f": {output.stderr[-500:]}" if output.stderr else "."
        reply.problem = f"The {hook.event} hook `{hook.title}` exited with {output.code}{said}"
    if reply.decision == "block":
        reply.reason = reply.reason or f"The hook `{hook.title}` objects, and gives no reason."
    elif hook.guards and (broken := _SHELL_ERROR.search(output.stderr[:MAX_TEXT])):
        raise HookFailed(f"could not make its check: {broken[0][-500:]}")
    return reply


def _read_json(reply: Reply, data: dict[str, Any]) -> None:
    specific = _object(data, "hookSpecificOutput") or {}
    request = _object(specific, "decision") or {}
    word = specific.get("permissionDecision") or request.get("behavior") or data.get("decision")
    if not word and "permissionDecision" in data:
        raise ValueError('"permissionDecision" belongs inside "hookSpecificOutput"')
    if word and str(word).lower() not in _DECISIONS:
        raise ValueError(f'"{word}" is not one of {", ".join(_DECISIONS)}')
    reply.decision = _DECISIONS.get(str(word).lower(), "")
    reason = specific.get("permissionDecisionReason") or request.get("message")
    reply.reason = _text(reason or data.get("reason"))
    reply.context = _text(specific.get("additionalContext"))
    reply.updated_input = _object(request or specific, "updatedInput")
    reply.updated_output = specific.get("updatedToolOutput", specific.get("updatedMCPToolOutput"))
    reply.halt = data.get("continue") is False or request.get("interrupt") is True
    said = [data.get("systemMessage")]
    if reply.halt:
        said.append(data.get("stopReason") or f"The hook `{reply.hook.title}` stopped the run.")
    reply.notices = [_text(text) for text in said if text]


def _object(data: dict[str, Any], key: str) -> dict[str, Any] | None:
    if not isinstance(value := data.get(key), dict | None):
        raise ValueError(f'"{key}" must be an object')
    return value


def _text(value: object) -> str:
    text = "" if value is None else str(value)
    more = len(text) - MAX_TEXT
    return text if more <= 0 else f"{text[:MAX_TEXT]}\n[{more:,} more characters were cut.]"
