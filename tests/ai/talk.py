"""Pieces of conversations that several of these tests use."""

import base64

import pytest

from omk.ai.messages import Image, Text, ToolResultMessage
from omk.ai.request import ProviderError, ToolSpec

PNG = Image(base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(16)).decode(), "image/png")
PIXEL = Image(  # one that image libraries can open
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC",
    "image/png",
)
READ = ToolSpec(
    "read", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}}
)


def results(reply, *content):
    return [ToolResultMessage(c.id, c.name, [*content] or [Text("ok")]) for c in reply.tool_calls]


async def failure(asking):
    with pytest.raises(ProviderError) as caught:
        await asking
    return caught.value
