"""Turns one line of a session file into an entry, and changes a line without losing any of it."""

import json
from functools import cache
from typing import Any

import msgspec

from omk.ai.messages import Usage
from omk.sessions.entries import Entry, Header, KnownEntry, UnknownEntry, iso_to_ms

_BLOCKS = ("text", "image")
_REPLY_BLOCKS = ("text", "thinking", "toolCall")
_REPLY_DEFAULTS: dict[str, Any] = {"api": "", "provider": "", "model": "", "usage": {}}
_STOP_REASONS = ("stop", "length", "toolUse", "error", "aborted", "deferred", "pending")


@cache
def _decoder() -> msgspec.json.Decoder[KnownEntry]:
    return msgspec.json.Decoder(KnownEntry)


def to_fields(line: bytes) -> dict[str, Any] | None:
    """The line as a JSON object, or None. The standard parser accepts lone surrogates."""
    try:
        fields = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else None


def from_fields(fields: dict[str, Any]) -> bytes:
    # A lone surrogate becomes the same \udXXX escape that it was read from.
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def amend(line: bytes, **changes: object) -> bytes:
    """The line with some keys set, and all others as they were."""
    return from_fields((to_fields(line) or {}) | changes)


def read_header(line: bytes) -> Header | None:
    fields = to_fields(line.removeprefix(b"\xef\xbb\xbf"))
    if fields is None or fields.get("type") != "session":
        return None
    try:
        return msgspec.convert(_without_nulls(fields), Header, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        return None


def read_entry(line: bytes) -> Entry | None:
    """The entry on a line, or None if the line is damaged."""
    try:
        return _decoder().decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        fields = to_fields(line)
    if fields is None or not isinstance(fields.get("type"), str):
        return None
    try:
        entry: KnownEntry = msgspec.convert(_understood(fields), KnownEntry, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        text = {key: value for key, value in fields.items() if isinstance(value, str)}
        return UnknownEntry(
            text["type"],
            id=text.get("id", ""),
            parent_id=text.get("parentId"),
            timestamp=text.get("timestamp", ""),
        )
    return entry


def _understood(fields: dict[str, Any]) -> dict[str, Any]:
    """The part of an entry that omk knows, so that one strange block does not hide a message."""
    entry = _without_nulls(fields)
    match entry:
        case {"type": "message", "message": dict(message)}:
            entry["message"] = _understood_message(message, str(entry.get("timestamp")))
        case {"type": "custom_message"}:
            entry["content"] = _known_blocks(entry.get("content", ""), _BLOCKS)
        case {"type": "branch_summary"}:
            entry.setdefault("fromId", None)
        case {"type": "context_edit"}:
            content = entry.setdefault("replacement", None)
            if content is not None:
                content = content.get("content") if isinstance(content, dict) else content
                entry["replacement"] = {"content": _known_blocks(content, _BLOCKS + _REPLY_BLOCKS)}
    return entry


def _understood_message(stored: dict[str, Any], written: str) -> dict[str, Any]:
    message = _without_nulls(stored)
    role = message.get("role")
    content = message.get("content", [])
    if not isinstance(message.get("timestamp"), int):
        message["timestamp"] = iso_to_ms(written)
    if isinstance(content, str) and role in ("assistant", "toolResult"):
        content = [{"type": "text", "text": content}]
    message["content"] = _known_blocks(content, _REPLY_BLOCKS if role == "assistant" else _BLOCKS)
    if isinstance(usage := message.get("usage"), dict):
        message["usage"] = usage = _without_nulls(usage)
        if isinstance(cost := usage.get("cost"), dict):
            usage["cost"] = _without_nulls(cost)
        try:
            msgspec.convert(usage, Usage, strict=False)
        except (msgspec.ValidationError, UnicodeError):
            message["usage"] = {}
    if role == "assistant":
        message = _REPLY_DEFAULTS | message
        if message.get("stopReason") not in _STOP_REASONS:
            message["stopReason"] = "stop"
    return message


def _known_blocks(content: Any, kinds: tuple[str, ...]) -> Any:
    if not isinstance(content, list):
        return content
    blocks = [_without_nulls(b) for b in content if isinstance(b, dict) and b.get("type") in kinds]
    for block in blocks:
        if block["type"] == "toolCall" and not isinstance(block.get("arguments"), dict):
            block["arguments"] = {}
    return blocks


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
