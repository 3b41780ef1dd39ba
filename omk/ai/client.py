"""Sends one request to a model and streams its reply. Retrying is the caller's job."""

import contextlib
import importlib
import threading
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from omk.ai import http
from omk.ai.declarations import LITELLM_APIS
from omk.ai.deltas import Delta
from omk.ai.failures import MAX_BODY, Refusal, explain, mask
from omk.ai.messages import Text, Thinking, ToolCall, Usage
from omk.ai.model import Model
from omk.ai.models import Models
from omk.ai.prompt import Prompt, prepare
from omk.ai.reply import Reply
from omk.ai.request import Endpoint, ProviderError, Request, StreamFunction
from omk.ai.sse import EventSplitter
from omk.ai.watchdog import Quiet, Watchdog
from omk.ai.wires.base import Wire
from omk.system import wire
from omk.system.text import one_line

_WIRES = {
    "openai-completions": "omk.ai.wires.completions",
    "anthropic-messages": "omk.ai.wires.anthropic",
    "openai-responses": "omk.ai.wires.responses",
}
_ERROR_BODY_SECONDS = 5
_LINGER_SECONDS = 0.25
"""How long to wait, after the last event, for the end of a body: only then can its connection be
used again."""

_Report = Callable[[], Awaitable[None]]


class Client:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._connections = http.Connections()
        self._used_litellm = False

    def preload(self, model: Model) -> None:
        """Start importing, in a thread, what a request to `model` needs."""

        def load() -> None:
            with contextlib.suppress(Exception):  # the request will meet it again and report it
                if model.api in LITELLM_APIS:
                    from omk.ai.litellm_import import load_litellm

                    load_litellm()
                else:
                    http.preload(secure=model.base_url.startswith("https:"))
                    _wire(model)

        if not self._own_stream(model):
            threading.Thread(target=load, daemon=True).start()

    async def stream(
        self, request: Request, reply: Reply, on_delta: Callable[[Delta], Awaitable[None]]
    ) -> None:
        """Fill and finish `reply`, or raise ProviderError and leave in it what had arrived."""
        model = request.model
        endpoint = await self._models.endpoint(model)
        prompt = prepare(request)
        watchdog = Watchdog(request.idle_timeout)

        async def report() -> None:
            watchdog.pause()
            for delta in reply.drain():
                await on_delta(delta)
            watchdog.resume()

        try:
            if own := self._own_stream(model):
                repaired = replace(request, messages=prompt.messages, thinking=prompt.thinking)
                async with watchdog.watching():
                    await _from_extension(own, repaired, endpoint, reply, report)
            elif model.api in LITELLM_APIS:
                from omk.ai import litellm_stream

                self._used_litellm = True
                await litellm_stream.stream(request, prompt, endpoint, reply, watchdog, report)
            else:
                await self._direct(request, prompt, endpoint, reply, watchdog, report)
            _check_room(reply)
        except Refusal as refusal:
            source = self._models.key_source(model)
            raise explain(refusal, model.ref, source, self._models.secrets()) from None
        except Quiet:
            raise ProviderError(
                "stall",
                f"{model.ref} sent nothing for {request.idle_timeout:g} s and timed out. "
                "For a slow model, raise httpIdleTimeoutMs in settings.json.",
            ) from None
        except ProviderError as error:
            text = one_line(mask(str(error), self._models.secrets()))
            raise ProviderError(error.kind, text, error.retry_after) from None
        reply.finish()
        await report()

    async def aclose(self) -> None:
        await self._connections.aclose()
        if self._used_litellm:
            from omk.ai import litellm_stream

            await litellm_stream.close()

    def _own_stream(self, model: Model) -> StreamFunction | None:
        provider = self._models.provider(model.provider)
        return provider.stream if provider else None

    async def _direct(
        self,
        request: Request,
        prompt: Prompt,
        endpoint: Endpoint,
        reply: Reply,
        watchdog: Watchdog,
        report: _Report,
    ) -> None:
        api = _wire(prompt.model)
        payload = api.payload(prompt)
        if request.on_payload:  # on a copy, since the payload shares objects with the session
            payload = await request.on_payload(wire.decode(wire.encode(payload)))
        headers = {"content-type": "application/json", "accept": "text/event-stream"}
        headers |= api.headers(prompt, endpoint.key) | endpoint.headers
        url, body = api.url(endpoint.base_url), wire.encode(payload)
        decoder, splitter = api.decoder(reply, prompt), EventSplitter()
        http.load_httpx()
        try:
            async with (
                watchdog.watching(),
                self._connections.open("POST", url, headers, body) as response,
            ):
                watchdog.pause()
                if request.on_response:
                    await request.on_response(response.status_code, dict(response.headers))
                if not response.is_success:
                    text = await http.read_start(response, MAX_BODY, _ERROR_BODY_SECONDS)
                    raise Refusal(
                        text.decode(errors="replace"), response.status_code, response.headers
                    )
                watchdog.resume()
                async for chunk in response.aiter_bytes():
                    if decoder.ended:
                        continue
                    decoder.feed_all(splitter.feed(chunk))
                    await report()
                    if decoder.ended:
                        watchdog.set_limit(_LINGER_SECONDS)
            decoder.feed_all(splitter.feed(b"\n\n"), may_be_torn=True)
        except (Quiet, ProviderError) as error:
            broke = isinstance(error, Quiet) or error.kind == "network"
            if not (broke and decoder.complete):
                raise
        if not decoder.complete and splitter.stray and not reply.message.content:
            raise Refusal(splitter.stray.decode(errors="replace"), 200)
        decoder.close()


def _wire(model: Model) -> Wire:
    if model.api not in _WIRES:
        raise ProviderError("invalid", f'{model.ref} has the unknown api "{model.api}".')
    found: Wire = importlib.import_module(_WIRES[model.api]).WIRE
    return found


def _check_room(reply: Reply) -> None:
    """Some servers cut a prompt down to their window and then have no room to answer."""
    message = reply.message
    full = message.usage.context_tokens >= 0.99 * reply.model.context_window
    if message.stop_reason == "length" and not message.usage.output and full:
        raise Refusal("the prompt exceeds the context window")


async def _from_extension(
    stream: StreamFunction, request: Request, endpoint: Endpoint, reply: Reply, report: _Report
) -> None:
    pieces = None
    try:
        while True:
            try:
                pieces = pieces or stream(request, endpoint)
                _add(await anext(pieces), reply)
            except StopAsyncIteration:
                return
            except ProviderError:
                raise
            except Exception as error:
                problem = f"{type(error).__name__}: {error}"
                raise ProviderError(
                    "invalid", f"The extension behind {request.model.ref} failed: {problem}"
                ) from error
            await report()
    finally:
        if close := getattr(pieces, "aclose", None):
            await close()


def _add(piece: object, reply: Reply) -> None:
    match piece:
        case str(text) | Text(str(text)):
            reply.add_text(text)
        case Thinking(str(text), signature, redacted):
            block = reply.add_thinking(text)
            if signature:
                block.thinking_signature, block.redacted = signature, redacted
                reply.end_block()
        case ToolCall(str(id), str(name), arguments, signature):
            index = reply.start_call(id, name)
            reply.call(index).thought_signature = signature
            reply.add_arguments(index, wire.encode(arguments).decode())
        case Usage(fresh, output, read, written):
            reply.set_usage(fresh, output, read, written)
        case _:
            raise TypeError(f"yielded {piece!r:.80}, not a str, Text, Thinking, ToolCall or Usage")
