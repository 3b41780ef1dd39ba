"""`openai-codex-responses`: the Responses API as a ChatGPT subscription serves it."""

import base64
import contextlib
import os

from msgspec.structs import replace

from omk.ai.prompt import Prompt
from omk.ai.wires import responses, responses_request
from omk.ai.wires.base import Json, Wire, join_url
from omk.system import wire


def url(base: str, prompt: Prompt) -> str:
    return join_url(base or "https://chatgpt.com/backend-api/codex", "/responses")


def headers(prompt: Prompt, key: str | None) -> dict[str, str]:
    result = responses_request.headers(prompt, key)
    result["originator"] = os.environ.get("CHATGPT_ORIGINATOR") or "omk"
    with contextlib.suppress(ValueError, LookupError, TypeError):  # a proxy's key names no account
        claims = wire.decode(base64.urlsafe_b64decode((key or "").split(".")[1] + "=="))
        account = claims["https://api.openai.com/auth"]["chatgpt_account_id"]
        result["chatgpt-account-id"] = str(account)
    return result


def payload(prompt: Prompt) -> Json:
    """The back end insists on `instructions`, and refuses limits on the output and the cache."""
    body = responses_request.payload(replace(prompt, system=""))
    body.pop("max_output_tokens", None)
    body.pop("prompt_cache_retention", None)
    return body | {"instructions": prompt.system or " ", "parallel_tool_calls": True}


WIRE = Wire(url, headers, payload, responses.ResponsesDecoder)
