"""Asks an OpenAI-compatible server which models it has."""

import asyncio
import re
from typing import Any

from msgspec import Struct

from omk.ai import http
from omk.ai.declarations import ModelConfig
from omk.ai.failures import Refusal, explain
from omk.ai.request import ProviderError
from omk.ai.wires.base import bearer, join_url
from omk.system import wire

_SECONDS = 10
_MAX_BYTES = 8 * 1024 * 1024


class Server(Struct):
    base_url: str
    """The address as it belongs in models.json."""
    models: list[ModelConfig]


async def list_server_models(url: str, key: str | None = None) -> Server:
    """`url` may be as short as `localhost:8080`. Raises ProviderError."""
    base = url.strip() if "://" in url else f"http://{url.strip()}"
    base = re.sub(r"(/models|/chat/completions)?/*$", "", base, count=1)
    base += "/v1" if base.count("/") == 2 else ""
    connections = http.Connections()
    try:
        async with (
            asyncio.timeout(_SECONDS),
            connections.open("GET", join_url(base, "/models"), bearer(key)) as response,
        ):
            body = await http.read_start(response, _MAX_BYTES, _SECONDS)
    except TimeoutError as error:
        raise http.unreachable(base, error) from None
    finally:
        await connections.aclose()
    if not response.is_success:
        refusal = Refusal(body.decode(errors="replace"), response.status_code, response.headers)
        raise explain(refusal, base, "the server's key", [key] if key else [])
    try:
        models = [_model(row) for row in wire.decode(body)["data"] or ()]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ProviderError(
            "invalid", f"{base} did not answer with a list of models. Check the address."
        ) from None
    if not models:
        raise ProviderError("invalid", f"{base} has no models. Load one there and try again.")
    return Server(base, models)


def _model(row: dict[str, Any]) -> ModelConfig:
    # vLLM's, OpenRouter's and llama.cpp's names for the window.
    sizes = (
        row.get("max_model_len"),
        row.get("context_length"),
        (row.get("meta") or {}).get("n_ctx"),
    )
    window = next((size for size in sizes if isinstance(size, int) and size > 0), None)
    return ModelConfig(id=str(row["id"]), context_window=window)
