"""The headers that a gateway wants, whichever API carries the request."""

import os
from functools import cache

from omk.ai.messages import Image, ToolResultMessage
from omk.ai.model import Model
from omk.ai.prompt import Prompt
from omk.ai.wires.base import Wire, bearer


def request_headers(api: Wire, prompt: Prompt, key: str | None) -> dict[str, str]:
    model = prompt.model
    if "github-copilot" in (model.provider, model.api):
        return api.headers(prompt, None) | bearer(key) | _copilot(prompt)
    headers = api.headers(prompt, key)
    if _is_at(model, "opencode", "opencode.ai"):
        # OpenCode refuses a request without one, even a summary that belongs to no session.
        headers["x-opencode-session"] = prompt.session_id or _process_id()
    elif _is_at(model, "nvidia", "integrate.api.nvidia.com"):
        headers["nvcf-poll-seconds"] = "3600"  # or a queued request gets 202 and no stream
    return headers


def _is_at(model: Model, provider: str, host: str) -> bool:
    return model.provider.startswith(provider) or model.base_url.split("/")[2:3] == [host]


def _copilot(prompt: Prompt) -> dict[str, str]:
    """Copilot takes GitHub's own token under omk's name: no header here names an editor."""
    follows = isinstance(prompt.messages[-1], ToolResultMessage)
    headers = {"openai-intent": "conversation-edits", "x-initiator": "agent" if follows else "user"}
    if any(isinstance(block, Image) for message in prompt.messages for block in message.content):
        headers["copilot-vision-request"] = "true"
    return headers


@cache
def _process_id() -> str:
    return os.urandom(16).hex()
