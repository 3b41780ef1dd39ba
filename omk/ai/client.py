"""Sends one request to a model and streams its reply. Retrying is the caller's job, unless
the provider objects to a part of the request that can be left out."""

import contextlib
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from omk.ai.catalogue.declarations import LITELLM_APIS
from omk.ai.catalogue.models import ModelRegistry
from omk.ai.custom import from_extension
from omk.ai.deltas import Delta
from omk.ai.exchange import Exchange
from omk.ai.failures import ProviderRefusal, explain, mask
from omk.ai.histories import RepairedHistories
from omk.ai.model import Model
from omk.ai.prompt import Prompt, prepare
from omk.ai.reply import Reply
from omk.ai.request import Endpoint, Notices, ProviderError, Request, StreamFunction
from omk.ai.signatures import RefusedSignatures
from omk.ai.transport import backlog, direct_stream, http
from omk.ai.transport.watchdog import StreamStalled, Watchdog
from omk.ai.truncation import was_cut
from omk.ai.wires import load_wire
from omk.system.text import one_line

if TYPE_CHECKING:
    from omk.ai.local.servers import LocalServers


class _SilentNotices:
    """The notices of a client that has no user to tell."""

    interactive = False

    def notify(self, message: str, level: str = "info") -> None:
        pass

    def set_working_message(self, text: str | None) -> None:
        pass


class ModelClient:
    """The client for every provider: it picks a transport and keeps the connections."""

    def __init__(self, models: ModelRegistry, notices: Notices | None = None) -> None:
        self._models = models
        self._notices = notices or _SilentNotices()
        self._local: LocalServers | None = None
        self._connections = http.Connections()
        self._used_litellm = False
        self._histories = RepairedHistories()
        self._refused_signatures = RefusedSignatures()
        self._no_binding_control: set[str] = set()
        self.catches_up = False
        """Whether deltas that have piled up are merged. A screen wants that; programs do not."""

    def preload(self, model: Model) -> None:
        """Start importing, in a thread, what a request to `model` needs."""
        has_key = bool(self._models.key_in_use(model.provider))

        def load() -> None:
            with contextlib.suppress(Exception):  # the request will meet it again and report it
                if _needs_litellm(model, has_key):
                    from omk.ai.litellm.importing import load_litellm

                    load_litellm()
                else:
                    load_wire(model)
                    self._connections.prepare(model.base_url)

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
        from omk.ai.local.servers import LocalServers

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

        async def report() -> None:
            watchdog.pause()
            waiting = reply.drain()
            if self.catches_up:
                waiting = backlog.joined(waiting)
            for delta in waiting:
                await on_delta(delta)
            watchdog.resume()

        while True:
            prompt = self._prepare(request)
            watchdog = Watchdog(request.idle_timeout)
            try:
                exchange = Exchange(request, prompt, endpoint, reply, watchdog, report)
                await self._send(exchange, connections)
                _check_room(reply)
                break
            except ProviderRefusal as refusal:
                if not reply.message.content and self._adapt(refusal, prompt):
                    continue
                source = self._models.key_source(model)
                secrets = self._models.secrets()
                provider = self._models.provider(model.provider)
                variable = provider.variable_of(model.base_url) if provider else None
                raise explain(
                    refusal, model.ref, source, secrets, prompt.near_window, variable
                ) from None
            except StreamStalled:
                raise ProviderError(
                    "stall",
                    f"{model.ref} sent nothing for {request.idle_timeout:g} s and timed out. "
                    "For a slow model, raise httpIdleTimeoutMs in settings.json.",
                ) from None
            except ProviderError as error:
                text = one_line(mask(str(error), self._models.secrets()))
                raise ProviderError(
                    error.kind, text, error.retry_after, status=error.status
                ) from None
        self._check_cut(prompt, reply)
        reply.finish()
        await report()

    def _prepare(self, request: Request) -> Prompt:
        messages = self._refused_signatures.removed_from(request.messages)
        # An extension may change the messages that it gave to `ctx.complete`, or that it streams.
        is_shared = not request.cache or self._own_stream(request.model)
        histories = None if is_shared else self._histories
        prompt = prepare(replace(request, messages=messages), histories)
        prompt.binding_control &= request.model.ref not in self._no_binding_control
        return prompt

    def _adapt(self, refusal: ProviderRefusal, prompt: Prompt) -> bool:
        """Leave out of later requests what the provider refused. True if a retry can now help."""
        if refusal.concerns("signature"):
            return self._refused_signatures.add_all(prompt.messages)
        if prompt.binding_control and refusal.concerns("unknown_control"):
            self._no_binding_control.add(prompt.model.ref)
            return True
        return False

    async def _send(self, exchange: Exchange, connections: http.Connections) -> None:
        model = exchange.request.model
        if own := self._own_stream(model):
            async with exchange.watchdog.watching():
                await from_extension(own, exchange)
        elif _needs_litellm(model, bool(exchange.endpoint.key)):
            from omk.ai.litellm import stream as litellm_stream

            self._used_litellm = True
            litellm_stream.users.add(self)
            await litellm_stream.stream(exchange)
        else:
            await direct_stream.stream(exchange, connections, catch_up=self.catches_up)

    async def aclose(self) -> None:
        await self._connections.aclose()
        if self._local:
            await self._local.aclose()
        if self._used_litellm:
            from omk.ai.litellm import stream as litellm_stream

            await litellm_stream.release(self)

    def _own_stream(self, model: Model) -> StreamFunction | None:
        provider = self._models.provider(model.provider)
        return provider.stream if provider else None

    def _check_cut(self, prompt: Prompt, reply: Reply) -> None:
        """Hosted providers refuse a long prompt. A server of the user's own may drop a part."""
        model = prompt.model
        usage = reply.message.usage
        provider = self._models.provider(model.provider)
        if provider and (provider.local or not provider.row) and was_cut(prompt, usage):
            raise ProviderError(
                "overflow",
                f"{model.ref} read only {usage.context_tokens - usage.output:,} tokens of the "
                f"conversation and dropped the rest. {provider.window_advice}",
            )


def _needs_litellm(model: Model, has_key: bool) -> bool:
    """Without a key, Vertex takes Google's default credentials, which litellm can use."""
    return model.api in LITELLM_APIS or (model.api == "google-vertex" and not has_key)


def _check_room(reply: Reply) -> None:
    """Some servers cut a prompt down to their window and then have no room to answer."""
    message = reply.message
    full = message.usage.context_tokens >= 0.99 * reply.model.context_window
    if message.stop_reason == "length" and not message.usage.output and full:
        raise ProviderRefusal("the prompt exceeds the context window")
