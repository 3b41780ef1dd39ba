"""Turns a session, with its sub-agents, into a trajectory in Harbor's format, ATIF."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omk.ai.messages import (
    AssistantMessage,
    Content,
    CustomMessage,
    Image,
    Text,
    Thinking,
    ToolResultMessage,
    Usage,
    UserMessage,
    text_of,
)
from omk.sessions.context import message_of
from omk.sessions.entries import BranchSummary, Compaction, Entry, UsageEntry
from omk.sessions.file import read_lines
from omk.sessions.load import SessionContents, parse
from omk.sessions.outputs import outputs_of
from omk.sessions.totals import SessionTotals

Json = dict[str, Any]


def read_trajectory(session_file: Path, version: str, folder: Path) -> Json | None:
    """None if the session has no step. Images are written to `folder`, where it is to be kept."""
    top = parse(read_lines(session_file), session_file)
    if top is None:
        return None
    files = sorted(outputs_of(session_file).glob("*.jsonl"))
    sessions = filter(None, (parse(read_lines(file), file) for file in files))
    children = [x for x in sessions if any(map(message_of, x.entries.values()))]
    ids = [child.header.id for child in children]

    def convert(session: SessionContents) -> Json:
        steps = _Steps(folder, ids)
        for entry in session.entries.values():
            steps.add(entry)
        model = next((x["model_name"] for x in steps.steps if "model_name" in x), None)
        return {
            "schema_version": "ATIF-v1.7",
            "session_id": top.header.id,
            "trajectory_id": session.header.id,
            "agent": {"name": "omk", "version": version, "model_name": model},
            "steps": steps.steps,
            "final_metrics": _final_metrics(session) | {"total_steps": len(steps.steps)},
        }

    trajectory = convert(top)
    if children:
        trajectory["subagent_trajectories"] = [convert(child) for child in children]
    return trajectory if trajectory["steps"] else None


def _final_metrics(session: SessionContents) -> Json:
    """The top session's bill has every request of its sub-agents too."""
    totals = SessionTotals()
    for entry in session.entries.values():
        totals.add(entry)
    return {
        "total_prompt_tokens": totals.tokens - totals.output,
        "total_completion_tokens": totals.output,
        "total_cached_tokens": totals.cache_read,
        "total_cost_usd": None if totals.unpriced else totals.cost,
    }


def _request(model: str | None, usage: Usage) -> Json:
    """The fields of a step that was paid for."""
    metrics = {
        "prompt_tokens": usage.input + usage.cache_read + usage.cache_write,
        "completion_tokens": usage.output,
        "cached_tokens": usage.cache_read,
        "cost_usd": None if usage.cost.unknown else usage.cost.total,
        "extra": {
            "cache_creation_input_tokens": usage.cache_write,
            "estimated": bool(usage.estimated),
        },
    }
    return {"model_name": model, "metrics": metrics}


class _Steps:
    """The steps of one conversation, in the order in which they happened."""

    def __init__(self, folder: Path, sub_agents: Sequence[str]) -> None:
        self.steps: list[Json] = []
        self._folder = folder
        self._sub_agents = sub_agents
        self._callers: dict[str, Json] = {}

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Compaction | BranchSummary):
            self._add_summary(entry)
        elif isinstance(entry, UsageEntry):
            if not entry.kind.startswith("agent:"):  # a sub-agent's own steps have those
                request = _request(f"{entry.provider}/{entry.model}", entry.usage)
                self._append(entry, "agent", "", **request, extra={"purpose": entry.kind})
        elif isinstance(message := message_of(entry), AssistantMessage):
            self._add_reply(entry, message)
        elif isinstance(message, ToolResultMessage):
            self._add_result(entry, message)
        elif isinstance(message, UserMessage):
            self._append(entry, "user", self._content(message.content))
        elif isinstance(message, CustomMessage):
            extra = {"type": message.custom_type}
            self._append(entry, "system", self._content(message.content), extra=extra)

    def _append(self, entry: Entry, source: str, message: str | list[Json], **fields: Any) -> Json:
        step = {"step_id": len(self.steps) + 1, "timestamp": entry.timestamp, "source": source}
        self.steps.append(step | {"message": message} | fields)
        return self.steps[-1]

    def _add_reply(self, entry: Entry, reply: AssistantMessage) -> None:
        thinking = "\n".join(x.thinking for x in reply.content if isinstance(x, Thinking))
        calls = [
            {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
            for call in reply.tool_calls
        ]
        step = self._append(
            entry,
            "agent",
            text_of(reply.content),
            reasoning_content=thinking or None,
            tool_calls=calls or None,
            llm_call_count=1,
            extra={"stop_reason": reply.stop_reason, "error": reply.error_message},
            **_request(f"{reply.provider}/{reply.model}", reply.usage),
        )
        self._callers |= {call.id: step for call in reply.tool_calls}

    def _add_result(self, entry: Entry, result: ToolResultMessage) -> None:
        content = self._content(result.content)
        if step := self._callers.get(result.tool_call_id):
            details = repr(result.details)
            started = [{"trajectory_id": id} for id in self._sub_agents if id in details]
            step.setdefault("observation", {"results": []})["results"].append(
                {
                    "source_call_id": result.tool_call_id,
                    "content": content,
                    "subagent_trajectory_ref": started or None,
                    "extra": {"is_error": result.is_error},
                }
            )
        else:  # the line with the call was damaged
            self._append(entry, "system", content)

    def _add_summary(self, entry: Compaction | BranchSummary) -> None:
        """Two steps: only an agent's step can have a cost, and only the system's a boundary."""
        if entry.usage:
            model = entry.details.get("model") if isinstance(entry.details, dict) else None
            request = _request(model, entry.usage)
            self._append(entry, "agent", entry.summary, **request, extra={"purpose": "summary"})
        self._append(
            entry,
            "system",
            "A summary takes the place of earlier messages.",
            observation={"results": [{"content": entry.summary}]},
            extra={"context_management": {"type": "compaction", "boundary": "replace"}},
        )

    def _content(self, content: str | Sequence[Content]) -> str | list[Json]:
        if isinstance(content, str) or all(isinstance(block, Text) for block in content):
            return text_of(content)
        return [
            {"type": "text", "text": x.text} if isinstance(x, Text) else self._image(x)
            for x in content
        ]

    def _image(self, image: Image) -> Json:
        data = base64.b64decode(image.data)
        name = f"images/{hashlib.sha256(data).hexdigest()[:16]}.{image.mime_type.split('/')[-1]}"
        (self._folder / "images").mkdir(exist_ok=True)
        (self._folder / name).write_bytes(data)
        return {"type": "image", "source": {"media_type": image.mime_type, "path": name}}
