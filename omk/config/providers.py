"""Reads and saves models.json and auth.json. Both are the user's own, never a project's."""

from collections.abc import Mapping
from typing import Any

import msgspec

from omk.ai.catalogue import Catalogue
from omk.ai.declarations import ProviderConfig
from omk.ai.models import Models
from omk.config.jsonfile import convert, read_json, update_json
from omk.config.paths import agent_dir, cache_dir, shorten
from omk.errors import OmkError

_PRIVATE = 0o600


def load_models() -> Models:
    """Raises OmkError for a broken file: without it, a request might go to the wrong server."""
    models = Models(catalogue=Catalogue(cache_dir))
    reload_models(models)
    return models


def reload_models(models: Models) -> None:
    """Read both files again. If either is broken, `models` stays as it was."""
    _configure(models, read_json(agent_dir() / "models.json"), _read_keys())


def save_key(provider: str, key: str) -> None:
    """Keep a literal API key in auth.json."""
    key = key.strip()
    if not (key and key.isascii() and key.isprintable()) or " " in key:
        raise OmkError("That is not an API key: a key is one word of ASCII. Paste it again.")
    literal = key.replace("$", "$$")
    entry = {"type": "api_key", "key": f"${literal}" if literal.startswith("!") else literal}
    update_json(
        agent_dir() / "auth.json", lambda data: data.update({provider: entry}), mode=_PRIVATE
    )


def save_provider(name: str, config: ProviderConfig | Mapping[str, Any]) -> None:
    """Add a provider to models.json, or set the given fields of one that is there."""
    path = agent_dir() / "models.json"
    fields = msgspec.to_builtins(config)

    def change(data: dict[str, Any]) -> None:
        _configure(Models(), data, {})
        data.setdefault("providers", {}).setdefault(name, {}).update(fields)
        _configure(Models(), data, {})

    update_json(path, change, mode=_PRIVATE if "apiKey" in fields else None)


def _configure(models: Models, data: dict[str, Any], keys: Mapping[str, str]) -> None:
    path = agent_dir() / "models.json"
    if "providers" not in data and data.keys() - {"$schema"}:
        raise OmkError(f'{shorten(path)} must have the form {{"providers": {{"name": {{...}}}}}}.')
    providers = convert(data.get("providers", {}), dict[str, Any], path, "providers")
    configs = {
        name: convert(fields, ProviderConfig, path, f"providers.{name}")
        for name, fields in providers.items()
    }
    try:
        models.configure(configs, keys)
    except OmkError as error:
        raise OmkError(f"{shorten(path)}: {error}") from None


def _read_keys() -> dict[str, str]:
    path = agent_dir() / "auth.json"
    keys = {}
    for provider, entry in read_json(path).items():
        if isinstance(entry, dict) and entry.get("type") == "oauth":
            continue  # another harness's login, which stays in the file
        key = entry.get("key") if isinstance(entry, dict) else entry
        if not isinstance(key, str):
            raise OmkError(
                f'{shorten(path)}: "{provider}" must be {{"type": "api_key", "key": "..."}}.'
            )
        keys[provider] = key
    return keys
