"""Sends one request to a model and streams its reply. Retrying is the caller's job."""

import contextlib
import importlib
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from omk.ai import backlog, http
from omk.ai.custom import from_extension
from omk.ai.declarations import LITELLM_APIS
from omk.ai.deltas import Delta
from omk.ai.failures import MAX_BODY, Refusal, explain, mask
from omk.ai.model import Model
from omk.ai.models import Models
from omk.ai.prompt import Prompt, prepare
from omk.ai.reply import Reply
from omk.ai.request import Endpoint, Notices, ProviderError, Request, StreamFunction
from omk.ai.sse import EventSplitter
from omk.ai.truncation import was_cut
from omk.ai.watchdog import Quiet, Watchdog
from omk.ai.wires.base import Wire
from omk.system import wire
from omk.system.text import one_line

if TYPE_CHECKING:
    from omk.ai.local import LocalServers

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


class _Unheard:
    interactive = False

    def notify(self, message: str, level: str = "info") -> None:
        pass

    def set_working_message(self, text: str | None) -> None:
        pass


class Client:
    def __init__(self, models: Models, notices: Notices | None = None) -> None:
        self._models = models
        self._notices = notices or _Unheard()
        self._local: LocalServers | None = None
        self._cutting: set[str] = set()
        self._connections = http.Connections()
        self._used_litellm = False
        self.catches_up = False
        """Whether a backlog of deltas is joined. For a screen: programs get each one as sent."""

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
        provider = self._models.provider(model.provider)
        if not (provider and provider.local):
            await self._exchange(request, endpoint, self._connections, reply, on_delta)
            return
        from omk.ai.local import LocalServers

        local = self._local = self._local or LocalServers(self._notices)
        async with local.serving(provider, model, endpoint) as endpoint:
            await self._exchange(request, endpoint, local.connections, reply, on_delta)

    async def _exchange(
        self,
        request: Request,
        endpoint: Endpoint,
        connections: http.Connections,
        reply: Reply,
        on_delta: Callable[[Delta], Awaitable[None]],
    ) -> None:
        model = request.model
        prompt = prepare(request)
        watchdog = Watchdog(request.idle_timeout)

        async def report() -> None:
            watchdog.pause()
            waiting = reply.drain()
            for delta in backlog.joined(waiting) if self.catches_up else waiting:
                await on_delta(delta)
            watchdog.resume()

        try:
            if own := self._own_stream(model):
                repaired = replace(request, messages=prompt.messages, thinking=prompt.thinking)
                async with watchdog.watching():
                    await from_extension(own, repaired, endpoint, reply, report)
            elif model.api in LITELLM_APIS:
                from omk.ai import litellm_stream

                self._used_litellm = True
                litellm_stream.users.add(self)
                await litellm_stream.stream(request, prompt, endpoint, reply, watchdog, report)
            else:
                await _direct(
                    connections, request, prompt, endpoint, reply, watchdog, report, self.catches_up
                )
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
            raise ProviderError(error.kind, text, error.retry_after, status=error.status) from None
        self._check_cut(prompt, reply)
        reply.finish()
        await report()

    async def aclose(self) -> None:
        await self._connections.aclose()
        if self._local:
            await self._local.aclose()
        if self._used_litellm:
            from omk.ai import litellm_stream

            await litellm_stream.release(self)

    def _own_stream(self, model: Model) -> StreamFunction | None:
        provider = self._models.provider(model.provider)
        return provider.stream if provider else None

    def _check_cut(self, prompt: Prompt, reply: Reply) -> None:
        """Hosted providers refuse a long prompt. A server of the user's own may drop a part."""
        model, usage = prompt.model, reply.message.usage
        provider = self._models.provider(model.provider)
        if not provider or (provider.row and not provider.local) or not was_cut(prompt, usage):
            self._cutting.discard(model.ref)
            return
        reply.message.prompt_cut = True
        if model.ref not in self._cutting:
            self._cutting.add(model.ref)
            self._notices.notify(
                f"{model.ref} read only {usage.context_tokens - usage.output:,} tokens of the "
                f"conversation and dropped the rest. {provider.window_advice}",
                "warning",
            )


async def _direct(
    connections: http.Connections,
    request: Request,
    prompt: Prompt,
    endpoint: Endpoint,
    reply: Reply,
    watchdog: Watchdog,
    report: _Report,
    catch_up: bool,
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
            connections.open("POST", url, headers, body) as response,
        ):
            watchdog.pause()
            if request.on_response:
                await request.on_response(response.status_code, dict(response.headers))
            if not response.is_success:
                text = await http.read_start(response, MAX_BODY, _ERROR_BODY_SECONDS)
                raise Refusal(text.decode(errors="replace"), response.status_code, response.headers)
            watchdog.resume()
            body_parts = response.aiter_bytes()
            reading = (
                contextlib.aclosing(backlog.read_ahead(body_parts))
                if catch_up
                else contextlib.nullcontext(body_parts)
            )
            async with reading as chunks:
                async for chunk in chunks:
                    if decoder.ended or not chunk:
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
