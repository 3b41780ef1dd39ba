"""Reads what other agents' programs print."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from omk.api import OmkError, Usage

PRICED = ("claude", "opencode", "pi")
"""The formats that say what a run cost."""
_MAX_BYTES = 32 * 1024 * 1024


class Declined(OmkError):
    """The program reported that its model refused to answer."""


class CliOutput(Struct):
    """What one run of a program has reported."""

    answer: str | None = None
    error: str | None = None
    declined: bool = False
    session: str = ""
    usage: Usage = field(default_factory=Usage)

    def count(
        self, fresh: Any, output: Any, read: Any = 0, written: Any = 0, cost: Any = 0
    ) -> None:
        usage = self.usage
        usage.input += int(_amount(fresh))
        usage.output += int(_amount(output))
        usage.cache_read += int(_amount(read))
        usage.cache_write += int(_amount(written))
        usage.cost.total += _amount(cost)


class OutputReader:
    """Parses stdout as it comes, so that a run which is stopped still counts what it used."""

    def __init__(self, format: str) -> None:
        self.output = CliOutput()
        self._format = format
        self._held = bytearray()

    def add(self, chunk: bytes) -> None:
        if len(self._held) < _MAX_BYTES:
            self._held += chunk
        if self._format in _BY_LINE and b"\n" in chunk:
            *lines, self._held = self._held.split(b"\n")
            for line in lines:
                self._read(line)

    def finish(self) -> CliOutput:
        if self._format == "text":
            self.output.answer = self._held.decode(errors="replace").strip() or None
        else:  # a banner may come before the object
            self._read(self._held[max(self._held.find(b"{"), 0) :])
        return self.output

    def _read(self, text: bytearray) -> None:
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            _READERS[self._format](json.loads(text), self.output)


def _amount(value: Any) -> float:
    """A count or a price that someone else wrote. Nonsense is 0."""
    return value if isinstance(value, int | float) and 0 <= value < 1e15 else 0


def _claude(event: Any, output: CliOutput) -> None:
    usage = event.get("usage") or {}
    kinds = ("input", "output", "cache_read_input", "cache_creation_input")
    fresh, produced, read, written = (usage.get(f"{kind}_tokens") for kind in kinds)
    output.count(fresh, produced, read, written, event.get("total_cost_usd"))
    output.session = str(event.get("session_id") or "")
    if event.get("stop_reason") == "refusal":
        output.declined = True
    elif event.get("is_error") or event["subtype"] != "success":
        output.error = str(event.get("result") or event["subtype"])
    else:
        output.answer = str(event["result"])


def _codex(event: Any, output: CliOutput) -> None:
    match event["type"]:
        case "thread.started":
            output.session = str(event["thread_id"])
        case "item.completed" if event["item"]["type"] == "agent_message":
            output.answer = str(event["item"]["text"])
        case "turn.completed":
            output.error = None  # an earlier error was only a retry
            usage = event["usage"]
            cached = usage.get("cached_input_tokens", 0)
            output.count(usage["input_tokens"] - cached, usage["output_tokens"], cached)
        case "turn.failed":
            output.error = str(event["error"]["message"])
        case "error":
            output.error = str(event["message"])


def _gemini(event: Any, output: CliOutput) -> None:
    if error := event.get("error"):
        output.error = str(error.get("message", error) if isinstance(error, dict) else error)
    else:
        output.answer = str(event["response"])
    for model in event["stats"]["models"].values():
        tokens = model["tokens"]
        cached = tokens.get("cached", 0)
        produced = tokens["candidates"] + tokens.get("thoughts", 0)
        output.count(tokens["prompt"] - cached, produced, cached)


def _opencode(event: Any, output: CliOutput) -> None:
    output.session = str(event.get("sessionID") or output.session)
    match event["type"]:
        case "text":
            output.answer = str(event["part"]["text"])
        case "step_finish":
            part = event["part"]
            tokens = part["tokens"]
            cache = tokens.get("cache") or {}
            read, written = cache.get("read"), cache.get("write")
            output.count(tokens["input"], tokens["output"], read, written, part.get("cost"))
        case "error":
            output.error = "it reported an error"  # in case the next line finds no message
            output.error = str(event["error"]["data"]["message"])


def _pi(event: Any, output: CliOutput) -> None:
    if event["type"] == "session":
        output.session = str(event["id"])
    elif event["type"] == "message_end" and (reply := event["message"])["role"] == "assistant":
        output.answer = "".join(x["text"] for x in reply["content"] if x["type"] == "text")
        failed = reply.get("stopReason") in ("error", "aborted")
        output.error = str(reply.get("errorMessage") or reply["stopReason"]) if failed else None
        usage = reply["usage"]
        read, written, cost = usage["cacheRead"], usage["cacheWrite"], usage["cost"]["total"]
        output.count(usage["input"], usage["output"], read, written, cost)


_BY_LINE = {"codex": _codex, "opencode": _opencode, "pi": _pi}
_READERS: dict[str, Callable[[Any, CliOutput], None]] = {
    "claude": _claude,
    "cursor": _claude,  # the same result object, but with no cost
    "gemini": _gemini,
    **_BY_LINE,
}
