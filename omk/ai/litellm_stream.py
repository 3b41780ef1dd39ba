"""litellm as a second transport for the chat-completions request and stream."""

import contextlib
import os
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from omk.ai import http
from omk.ai.failures import Refusal
from omk.ai.litellm_import import load_litellm, loaded_litellm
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
_VERTEX_WITH_KEY = "https://aiplatform.googleapis.com/v1/publishers/google"
_CLOUD_LOGINS = ("bedrock", "sagemaker", "vertex_ai")
_ANTHROPIC_HOSTS = ("anthropic/", "bedrock/", "vertex_ai/", "azure_ai/", "openrouter/")


async def stream(
    request: Request,
    prompt: Prompt,
    endpoint: Endpoint,
    reply: Reply,
    watchdog: Watchdog,
    report: Callable[[], Awaitable[None]],
) -> None:
    name, access = _target(prompt, endpoint)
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
    try:
        litellm = await in_thread(load_litellm)
    except Exception as error:
        raise ProviderError("invalid", f"Cannot load litellm ({error}). Reinstall omk.") from None
    options = {
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_retries": 0,
        "timeout": _NO_TIMEOUT,
        "extra_headers": {"user-agent": http.USER_AGENT, **endpoint.headers},
    }
    decoder = CompletionsDecoder(reply, prompt)
    where = re.sub(r"(?<=//).*@|\?.*", "", endpoint.base_url) or prompt.model.ref
    async with watchdog.watching():
        with _translated(where, started=False):
            chunks = await litellm.acompletion(**payload | options | access)
        try:
            watchdog.pause()
            if request.on_response:
                await request.on_response(200, dict(getattr(chunks, "_response_headers", 0) or {}))
            watchdog.resume()
            while True:
                with _translated(where, started=bool(reply.message.content)):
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


async def close() -> None:
    with contextlib.suppress(Exception):
        if litellm := loaded_litellm():
            await litellm.close_litellm_async_clients()
            litellm.in_memory_llm_clients_cache.flush_cache()


def _target(prompt: Prompt, endpoint: Endpoint) -> tuple[str, Json]:
    """litellm's name for the model, and the arguments that say where it is and who asks."""
    id, base, key = prompt.model.id, endpoint.base_url.rstrip("/"), endpoint.key
    extra: Json = {}
    match prompt.model.api:
        case "google-generative-ai":
            name = f"gemini/{id}"
        case "google-vertex" if key:
            name, base = f"gemini/{id}", base or _VERTEX_WITH_KEY
        case "google-vertex":
            name = f"vertex_ai/{id}"
            extra["vertex_project"] = os.environ.get("GOOGLE_CLOUD_PROJECT")
            extra["vertex_location"] = os.environ.get("GOOGLE_CLOUD_LOCATION")
        case "bedrock-converse-stream":
            name = f"bedrock/converse/{id}"
            if not os.environ.get("AWS_PROFILE"):  # a profile may name its own region
                region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
                extra["aws_region_name"] = region or "us-east-1"
        case "mistral-conversations":
            name, base = f"mistral/{id}", base and base.removesuffix("/v1") + "/v1"
        case "azure-openai-responses":
            pairs = os.environ.get("AZURE_OPENAI_DEPLOYMENT_NAME_MAP", "").replace(" ", "")
            deployments = dict(pair.partition("=")[::2] for pair in pairs.split(","))
            name = f"azure/responses/{deployments.get(id) or id}"
            base = base.removesuffix("/v1").removesuffix("/openai")
            extra["api_version"] = os.environ.get("AZURE_OPENAI_API_VERSION") or "v1"
        case _:
            name = id
    if name.startswith(("github_copilot/", "chatgpt/")):
        raise ProviderError(
            "invalid", f"{name} needs a subscription login, which omk lacks. Use an API key."
        )
    if base and not key and not name.startswith(_CLOUD_LOGINS):
        key = "none"  # or litellm would send this server the key of the API that it imitates
    access = {"api_base": base, "api_key": key, **extra}
    return name, {field: value for field, value in access.items() if value}


def _payload(prompt: Prompt, name: str, claude: bool) -> Json:
    body = {"model": name, **conversation(prompt, for_litellm=True)}
    body["max_tokens"] = prompt.max_tokens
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


@contextlib.contextmanager
def _translated(where: str, *, started: bool) -> Iterator[None]:
    """litellm's exception classes are guesses, so the status and text are judged afresh."""
    try:
        yield
    except Exception as error:
        chain = _chain(error)
        names = " ".join(kind.__name__ for link in chain for kind in type(link).__mro__)
        if not started and re.search(r"ConnectError|ConnectTimeout|ProxyError|Connector", names):
            raise http.unreachable(where, chain[-1]) from None
        if re.search(r"ReadError|RemoteProtocolError|PayloadError|Disconnected", names):
            raise ProviderError(
                "network", f"The connection to {where} broke: {chain[-1]}. Try again."
            ) from None
        cause = getattr(error, "original_exception", None) or error
        statuses = [x for link in chain if isinstance(x := getattr(link, "status_code", 0), int)]
        status = next((x for x in reversed(statuses) if x >= 400), None)
        headers = next(filter(None, map(_headers, chain)), {})
        text = str(getattr(cause, "message", None) or cause).partition("\nTraceback")[0]
        text = re.sub(r"^(litellm\.\w+: |\w+Error: |\w+Exception ?[-:] )+", "", text)
        raise Refusal(text, status, headers) from None


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while True:
        last = chain[-1]
        inner = getattr(last, "original_exception", None) or last.__cause__ or last.__context__
        if not isinstance(inner, BaseException) or any(inner is link for link in chain):
            return chain
        chain.append(inner)


def _headers(error: BaseException) -> dict[str, str]:
    response = getattr(error, "response", None)
    found = getattr(error, "litellm_response_headers", None) or getattr(response, "headers", None)
    return dict(found or {})
