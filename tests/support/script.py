"""The steps a scripted server can be told to take, one per request."""

import json
import threading
from dataclasses import KW_ONLY, dataclass, field

from tests.support.wait import eventually, until


class Call:
    """A tool call: `Call("read", path="a")`.

    `raw=` replaces the arguments' JSON text, valid or not. `call_id=` replaces the generated id.
    """

    def __init__(self, name, /, *, raw=None, call_id=None, **arguments):
        self.name = name
        self.id = call_id
        self.arguments = json.dumps(arguments) if raw is None else raw


@dataclass
class Usage:
    """Token counts. `input` excludes cached tokens; each API adds them up in its own way."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Gate:
    """Holds a reply until `release()`. A gate that is never released is a stalled stream.

    `after` is a number of deltas, or a text that has been streamed. If the reply has too few, it
    is held just before its end. With `headers=False` not even the status line is sent.
    """

    def __init__(self, after=0, *, headers=True):
        self.after = after
        self.headers = headers
        self.reached = threading.Event()
        self.released = threading.Event()
        self.dropped = threading.Event()  # the client hung up while it was held

    def release(self):
        self.released.set()

    def wait(self):
        until(self.reached.is_set, "the reply to reach its gate")

    async def arrival(self):
        await eventually(self.reached.is_set, "the reply to reach its gate")


@dataclass
class Cut:
    """Ends a reply early, with no finish reason. `after` is as in `Gate`.

    The HTTP body ends properly unless `abrupt`. `error` is first sent as an in-stream error.
    """

    after: int | str = 1
    abrupt: bool = False
    error: str | None = None


@dataclass
class Say:
    """A streamed reply: thinking, then text, then tool calls."""

    text: str | list[str] = ""  # a list gives the exact deltas
    _: KW_ONLY
    thinking: str | list[str] = ""
    signature: str | None = None  # generated if None; "" leaves the thinking unsigned
    redacted: str | None = None  # an opaque thinking block (anthropic-messages)
    calls: list[Call] = field(default_factory=list)
    finish: str | None = None  # "stop", "length", "tools", or an API's own word
    usage: Usage | bool = True  # True estimates it from the sizes; False reports none
    chunk: int = 8  # characters per delta
    delay: float = 0  # seconds between deltas
    gate: Gate | None = None
    cut: Cut | None = None
    # The ways in which servers that imitate openai-completions differ:
    indices: str = "counted"  # "same", "missing", "from-one"
    ids: bool = True
    interleave: bool = False  # alternate the fragments of parallel calls
    thinking_field: str = "reasoning_content"

    def deltas(self, text):
        if isinstance(text, list):
            return text
        return [text[i : i + self.chunk] for i in range(0, len(text), self.chunk)]


@dataclass
class Fail:
    """An HTTP error in the API's own shape, or with exactly `body` if that is given."""

    status: int
    message: str = "scripted failure"
    _: KW_ONLY
    headers: dict[str, str] = field(default_factory=dict)
    code: str | None = None
    body: str | bytes | dict | None = None


@dataclass
class Raw:
    """A 200 response of exactly these pieces (bytes, text, or a dict as one SSE event)."""

    pieces: list[bytes | str | dict]
    content_type: str = "text/event-stream"
