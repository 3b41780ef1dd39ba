"""Replies as Gemini and Bedrock stream them, for `ScriptedServer.pages`."""

import json
import struct
import zlib

from tests.support.script import Raw


def in_turn(*steps):
    remaining = iter(steps)
    return lambda request: next(remaining)


def gemini(*parts, finish="STOP", prompt=10, cached=0, output=5, thoughts=0):
    """One server-sent event for each part. The last holds the reason and the counts."""
    events = [{"candidates": [{"content": {"role": "model", "parts": [x]}}]} for x in parts]
    if finish:
        events[-1]["candidates"][0]["finishReason"] = finish
        events[-1]["usageMetadata"] = {
            "promptTokenCount": prompt,
            "cachedContentTokenCount": cached,
            "candidatesTokenCount": output,
            "thoughtsTokenCount": thoughts,
            "totalTokenCount": prompt + output + thoughts,
        }
    return Raw(events)


def bedrock(*blocks, finish="end_turn", **usage):
    """ConverseStream. A block is a list of deltas; a `start` opens a tool call."""
    events = [("messageStart", {"role": "assistant"})]
    for index, deltas in enumerate(blocks):
        at = {"contentBlockIndex": index}
        for delta in deltas:
            if "start" in delta:
                events.append(("contentBlockStart", at | delta))
            else:
                events.append(("contentBlockDelta", at | {"delta": delta}))
        events.append(("contentBlockStop", at))
    if finish:
        usage = {"inputTokens": 10, "outputTokens": 5, **usage}
        usage["totalTokens"] = sum(usage.values())
        events += [
            ("messageStop", {"stopReason": finish}),
            ("metadata", {"usage": usage, "metrics": {"latencyMs": 1}}),
        ]
    return aws_stream(*(aws_event(name, body) for name, body in events))


def aws_stream(*frames):
    return Raw(list(frames), "application/vnd.amazon.eventstream")


def aws_event(name, body, kind="event"):
    """One frame of AWS's binary event stream."""
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = json.dumps(body).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
