"""litellm as a second transport for the chat-completions request and stream."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from omk.ai import http
from omk.ai.litellm_errors import translated
from omk.ai.litellm_import import load_litellm, loaded_litellm
from omk.ai.litellm_targets import target
from omk.ai.prompt import Prompt
from omk.ai.reply import Reply
from omk.ai.request import Endpoint, ProviderError, Request
from omk.ai.watchdog import Watchdog
from omk.ai.wires import anthropic
from omk.ai.wires.base import Json
from omk.ai.wires.completions import CompletionsDecoder
from omk.ai.wires.completions_request import conversation
from omk.system import wire
from omk.system.threads import in_thread

_NO_TIMEOUT = 7 * 24 * 3600  # the watchdog keeps the time
users: set[object] = set()
_ANTHROPIC_HOSTS = ("anthropic/", "bedrock/", "vertex_ai/", "azure_ai/", "openrouter/")


async def stream(
    request: Request,
    prompt: Prompt,
    endpoint: Endpoint,
    reply: Reply,
    watchdog: Watchdog,
    report: Callable[[], Awaitable[None]],
) -> None:
    try:
        litellm = await in_thread(load_litellm)
    except Exception as error:
        raise ProviderError("invalid", f"Cannot load litellm ({error}). Reinstall omk.") from None
    name, access = target(prompt.model, endpoint)
    claude = name.startswith("anthropic/") or (
        name.startswith(_ANTHROPIC_HOSTS) and "claude" in name.lower()
    )
    # Elsewhere litellm passes the markers on unchanged, or turns them into paid Gemini caches.
    if claude:
        prompt = replace(prompt, compat=replace(prompt.compat, cache_control_format="anthropic"))
    # A copy in strict UTF-8, since litellm changes what it is given.
    payload = wire.decode(wire.encode(_payload(prompt, name, claude)))
    if request.on_payload:
        payload = await request.on_payload(payload)
    options = {
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_retries": 0,
        "timeout": _NO_TIMEOUT,
        "extra_headers": {"user-agent": http.USER_AGENT, **endpoint.headers},
    }
    decoder = CompletionsDecoder(reply, prompt)
    where = http.public_address(endpoint.base_url) or prompt.model.ref
    async with watchdog.watching():
        with translated(where, started=False):
            chunks = await litellm.acompletion(**payload | options | access)
        try:
            watchdog.pause()
            if request.on_response:
                await request.on_response(200, _response_headers(chunks))
            watchdog.resume()
            while True:
                with translated(where, started=bool(reply.message.content)):
                    if (chunk := await anext(chunks, None)) is None:
                        break
                    fields = chunk.model_dump(exclude_none=True, warnings=False)
                    event = msgspec.convert(fields, decoder.shape, strict=False)
                decoder.handle(event)
                await report()
        finally:
            await chunks.aclose()
    # litellm makes up a finish reason for a stream that broke off.
    reasons = ("received_finish_reason", "intermittent_finish_reason")
    decoder.complete &= any(getattr(chunks, reason, True) for reason in reasons)
    reply.message.response_model = None  # litellm reports its own name for the model
    decoder.close()


async def release(user: object) -> None:
    """litellm's connections belong to the whole process, so their last user closes them."""
    users.discard(user)
    with contextlib.suppress(Exception):
        if not users and (litellm := loaded_litellm()):
            if shared := vars(litellm).pop("module_level_aclient", None):  # made again on demand
                await shared.close()
            await litellm.close_litellm_async_clients()
            litellm.in_memory_llm_clients_cache.flush_cache()


def _payload(prompt: Prompt, name: str, claude: bool) -> Json:
    body = {"model": name, **conversation(prompt, for_litellm=True)}
    body["max_tokens"] = prompt.max_tokens
    if prompt.cache == "long" and name.startswith(("openai/", "azure/")):
        key = {"prompt_cache_key": prompt.session_id[:64]} if prompt.session_id else {}
        body["extra_body"] = {"prompt_cache_retention": "24h", **key}
    if not prompt.model.reasoning:
        return body
    if claude and not name.startswith("openrouter/"):
        thinking = anthropic.thinking(prompt) if prompt.thinking != "off" else {}
    elif prompt.effort and prompt.compat.supports_reasoning_effort:
        thinking = {"reasoning_effort": prompt.effort}
    else:
        thinking = {"reasoning_effort": "none"} if "gemini" in name and not prompt.effort else {}
    # litellm refuses these for models that its catalogue does not know to think.
    return body | thinking | ({"allowed_openai_params": list(thinking)} if thinking else {})


def _response_headers(chunks: Any) -> dict[str, str]:
    prefix = "llm_provider-"
    marked = getattr(chunks, "_hidden_params", {}).get("additional_headers") or {}
    return {name.removeprefix(prefix): x for name, x in marked.items() if name.startswith(prefix)}
