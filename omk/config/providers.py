"""Loads models.json and auth.json. Both are the user's own, never a project's."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from omk.ai.catalogue import Catalogue
from omk.ai.declarations import Login, ProviderConfig
from omk.ai.models import Models
from omk.ai.provider import built_in
from omk.config.auth import PRIVATE, read_entries, renew_login
from omk.config.jsonfile import convert, read_json, update_json
from omk.config.paths import agent_dir, cache_dir, short_path
from omk.config.spelling import respell, respell_provider
from omk.errors import OmkError


def load_models() -> Models:
    """Raises OmkError for a broken file: without it, a request might go to the wrong server."""
    models = Models(catalogue=Catalogue(cache_dir), renew=renew_login)
    reload_models(models)
    return models


def reload_models(models: Models) -> None:
    """Read both files again. If either is broken, `models` stays as it was."""
    _configure(models, read_json(agent_dir() / "models.json"), read_entries())


def save_provider(name: str, config: ProviderConfig | Mapping[str, Any]) -> None:
    """Add a provider to models.json, or set the given fields of one that is there."""
    path = agent_dir() / "models.json"
    fields = msgspec.to_builtins(config)

    def change(data: dict[str, Any]) -> None:
        _configure(Models(), data, {})
        data.setdefault("providers", {}).setdefault(name, {}).update(fields)
        _configure(Models(), data, {})

    update_json(path, change, mode=PRIVATE if "apiKey" in fields else None)


def _configure(models: Models, data: dict[str, Any], keys: Mapping[str, str | Login]) -> None:
    path = agent_dir() / "models.json"
    with _naming(path):
        data = respell(data, ["providers"])
    if "providers" not in data and data.keys() - {"$schema"}:
        raise OmkError(
            f'{short_path(path)} must have the form {{"providers": {{"name": {{...}}}}}}.'
        )
    providers = convert(data.get("providers", {}), dict[str, Any], path, "providers")
    with _naming(path):
        providers = {id: respell_provider(x) for id, x in respell(providers, built_in()).items()}
    configs = {
        name: convert(fields, ProviderConfig, path, f"providers.{name}")
        for name, fields in providers.items()
    }
    with _naming(path):
        models.configure(configs, keys)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OmkError as error:
        raise OmkError(f"{short_path(path)}: {error}") from None
