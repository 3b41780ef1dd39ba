"""Reads what other agents' programs print."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from omk.api import Usage

from .worker import DECLINED

PRICED = ("claude", "opencode", "pi")
"""The formats that say what a run cost."""
_MOST_BYTES = 32 * 1024 * 1024


@dataclass
class Heard:
    answer: str | None = None
    error: str = ""
    session: str = ""
    usage: Usage = field(default_factory=Usage)

    def count(
        self, fresh: Any, output: Any, read: Any = 0, written: Any = 0, cost: Any = 0
    ) -> None:
        usage = self.usage
        usage.input += int(amount(fresh))
        usage.output += int(amount(output))
        usage.cache_read += int(amount(read))
        usage.cache_write += int(amount(written))
        usage.cost.total += amount(cost)


class Listener:
    """Takes stdout as it comes, so that a run which is stopped still counts what it used."""

    def __init__(self, format: str) -> None:
        self.heard, self._format, self._held = Heard(), format, bytearray()

    def add(self, chunk: bytes) -> None:
        if len(self._held) < _MOST_BYTES:
            self._held += chunk
        if self._format in _BY_LINE and b"\n" in chunk:
            *lines, self._held = self._held.split(b"\n")
            for line in lines:
                self._read(line)

    def finish(self) -> Heard:
        if self._format == "text":
            self.heard.answer = self._held.decode(errors="replace").strip() or None
        else:  # a banner may come before the object
            self._read(self._held[max(self._held.find(b"{"), 0) :])
        return self.heard

    def _read(self, text: bytearray) -> None:
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            _READERS[self._format](json.loads(text), self.heard)


def amount(value: Any) -> float:
    """A count or a price that someone else wrote. Nonsense is 0."""
    return value if isinstance(value, int | float) and 0 <= value < 1e15 else 0


def _claude(event: Any, heard: Heard) -> None:
    usage = event.get("usage") or {}
    kinds = ("input", "output", "cache_read_input", "cache_creation_input")
    fresh, output, read, written = (usage.get(f"{kind}_tokens") for kind in kinds)
    heard.count(fresh, output, read, written, event.get("total_cost_usd"))
    heard.session = str(event.get("session_id") or "")
    if event.get("stop_reason") == "refusal":
        heard.error = DECLINED
    elif event.get("is_error") or event["subtype"] != "success":
        heard.error = str(event.get("result") or event["subtype"])
    else:
        heard.answer = str(event["result"])


def _codex(event: Any, heard: Heard) -> None:
    match event["type"]:
        case "thread.started":
            heard.session = str(event["thread_id"])
        case "item.completed" if event["item"]["type"] == "agent_message":
            heard.answer = str(event["item"]["text"])
        case "turn.completed":
            heard.error, usage = "", event["usage"]  # an earlier error was only a retry
            cached = usage.get("cached_input_tokens", 0)
            heard.count(usage["input_tokens"] - cached, usage["output_tokens"], cached)
        case "turn.failed":
            heard.error = str(event["error"]["message"])
        case "error":
            heard.error = str(event["message"])


def _gemini(event: Any, heard: Heard) -> None:
    if error := event.get("error"):
        heard.error = str(error.get("message", error) if isinstance(error, dict) else error)
    else:
        heard.answer = str(event["response"])
    for model in event["stats"]["models"].values():
        tokens = model["tokens"]
        cached, output = tokens.get("cached", 0), tokens["candidates"] + tokens.get("thoughts", 0)
        heard.count(tokens["prompt"] - cached, output, cached)


def _opencode(event: Any, heard: Heard) -> None:
    heard.session = str(event.get("sessionID") or heard.session)
    match event["type"]:
        case "text":
            heard.answer = str(event["part"]["text"])
        case "step_finish":
            part, tokens = event["part"], event["part"]["tokens"]
            cache = tokens.get("cache") or {}
            read, written = cache.get("read"), cache.get("write")
            heard.count(tokens["input"], tokens["output"], read, written, part.get("cost"))
        case "error":
            heard.error = "it reported an error"
            heard.error = str(event["error"]["data"]["message"])


def _pi(event: Any, heard: Heard) -> None:
    if event["type"] == "session":
        heard.session = str(event["id"])
    elif event["type"] == "message_end" and (reply := event["message"])["role"] == "assistant":
        heard.answer = "".join(x["text"] for x in reply["content"] if x["type"] == "text")
        failed = reply.get("stopReason") in ("error", "aborted")
        heard.error = str(reply.get("errorMessage") or reply["stopReason"]) if failed else ""
        usage = reply["usage"]
        read, written, cost = usage["cacheRead"], usage["cacheWrite"], usage["cost"]["total"]
        heard.count(usage["input"], usage["output"], read, written, cost)


_BY_LINE = {"codex": _codex, "opencode": _opencode, "pi": _pi}
_READERS: dict[str, Callable[[Any, Heard], None]] = {
    "claude": _claude,
    "gemini": _gemini,
    **_BY_LINE,
}
