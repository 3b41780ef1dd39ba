"""Sends a request over HTTP in one of the wire APIs, and decodes its stream."""

import contextlib

from omk.ai.exchange import Exchange
from omk.ai.failures import MAX_BODY, ProviderRefusal
from omk.ai.reply import Reply
from omk.ai.request import ProviderError
from omk.ai.transport import http
from omk.ai.transport.sse import EventSplitter
from omk.ai.transport.watchdog import StreamStalled
from omk.ai.wires import load_wire
from omk.ai.wires.gateways import request_headers
from omk.system import wire

_ERROR_BODY_SECONDS = 5
_LINGER_SECONDS = 0.25
"""How long to wait, after the last event, for the end of a body: only then can its connection be
used again."""


async def stream(exchange: Exchange, connections: http.Connections, *, catch_up: bool) -> None:
    """With `catch_up`, chunks that have piled up are decoded together."""
    request = exchange.request
    prompt = exchange.prompt
    endpoint = exchange.endpoint
    reply = exchange.reply
    watchdog = exchange.watchdog
    api = load_wire(prompt.model)
    payload = api.payload(prompt)
    if request.on_payload:  # on a copy, since the payload shares objects with the session
        payload = await request.on_payload(wire.decode(wire.encode(payload)))
    headers = {"content-type": "application/json", "accept": "text/event-stream"}
    headers |= request_headers(api, prompt, endpoint.key) | endpoint.headers
    url = api.url(endpoint.base_url, prompt)
    body = wire.encode(payload)
    decoder = api.decoder(reply, prompt)
    splitter = EventSplitter()
    connections.prepare(url)
    try:
        async with (
            watchdog.watching(),
            connections.open("POST", url, headers, body, join=catch_up) as response,
        ):
            watchdog.pause()
            if request.on_response:
                await request.on_response(response.status, dict(response.headers))
            if not response.ok:
                text = await http.read_start(response, MAX_BODY, _ERROR_BODY_SECONDS)
                raise ProviderRefusal(
                    text.decode(errors="replace"), response.status, response.headers
                )
            watchdog.resume()
            async for chunk in response.chunks:
                if decoder.ended:
                    continue
                decoder.feed_all(splitter.feed(chunk))
                await exchange.report()
                if decoder.ended:
                    watchdog.set_limit(_LINGER_SECONDS)
        decoder.feed_all(splitter.feed(b"\n\n"), may_be_torn=True)
    except (StreamStalled, ProviderError) as error:
        broke = isinstance(error, StreamStalled) or error.kind == "network"
        if not (broke and decoder.complete):
            raise
    if not decoder.complete and splitter.stray:
        _raise_stray(splitter.stray.decode(errors="replace"), reply)
    decoder.close()


def _raise_stray(text: str, reply: Reply) -> None:
    """Raise for text that came in place of events. Gemini sends mid-stream errors as bare JSON."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        error = wire.decode(text)["error"]
        if reply.message.content or isinstance(error["code"], int):
            raise ProviderRefusal.in_stream(error)
    if not reply.message.content:
        raise ProviderRefusal(text, 200)
