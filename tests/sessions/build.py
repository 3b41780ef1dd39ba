"""Small builders for session files and messages."""

import json

from omk.ai.messages import (
    AssistantMessage,
    Cost,
    Text,
    ToolResultMessage,
    Usage,
    UserMessage,
    text_of,
)

HEADER = {"type": "session", "version": 3, "id": "s1", "timestamp": "2026-03-04T09:00:00.000Z"}


def user(text):
    return UserMessage([Text(text)])


def reply(text="", *blocks, model="mock", cost=0.0, tokens=10, stop=None, error=None):
    content = [*([Text(text)] if text else []), *blocks]
    usage = Usage(input=tokens, output=2, total_tokens=tokens + 2, cost=Cost(total=cost))
    stop = stop or "stop"
    return AssistantMessage(content, "openai-completions", "mock", model, usage, stop, error)


def result(call, text, *, details=None, error=False):
    return ToolResultMessage(call.id, call.name, [Text(text)], details, error)


def talk(tree, *texts):
    """Alternate user and model. Returns the entries' ids."""
    makers = (user, reply)
    return [tree.append_message(makers[i % 2](text)).id for i, text in enumerate(texts)]


def said(tree):
    return [getattr(m, "summary", None) or text_of(m.content) for m in tree.context()]


def line(id, parent, text=None, **fields):
    """A user message as another program would store it, unless `fields` say otherwise."""
    entry = {"type": "message", "id": id, "parentId": parent, "timestamp": HEADER["timestamp"]}
    if "type" not in fields:
        entry["message"] = {"role": "user", "content": text or id, "timestamp": 1}
    return entry | fields


def write(path, *lines, header=HEADER):
    rows = [row for row in (header, *lines) if row is not None]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(_bytes(row) + b"\n" for row in rows))
    return path


def stored(path):
    return [json.loads(row) for row in path.read_bytes().split(b"\n") if row]


def _bytes(row):
    return row if isinstance(row, bytes) else json.dumps(row, separators=(",", ":")).encode()
