"""Limits and prices from the catalogue file that litellm ships, read without importing litellm.

The file holds over 5 MB, so the few fields in use are cached, in groups that are decoded on demand.
"""

import contextlib
import re
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from omk.ai.declarations import ModelConfig, PriceConfig, Rates, TierConfig
from omk.ai.model import THINKING_LEVELS

_FILE = "model_prices_and_context_window_backup.json"
_FORMAT = 4
"""Raise it when `_entry` changes, so that old caches are rebuilt."""
_OPENAI_HOSTS = ("openai", "azure", "chatgpt")
_NOT_FOR_CODING = r"\bft:|audio|realtime|-search|-tts|-live|-image|computer-use|robotics"


class Entry(ModelConfig, kw_only=True):
    retires: str = ""
    successor: str = ""
    alias: bool = False
    """The id means something only to litellm."""

    @property
    def retired(self) -> bool:
        return bool(self.retires) and self.retires <= time.strftime("%Y-%m-%d")


class _Cache(msgspec.Struct):
    source: str
    groups: dict[str, msgspec.Raw]


class Catalogue:
    def __init__(
        self, cache_dir: Callable[[], Path] | None = None, source: Path | None = None
    ) -> None:
        self._cache_dir = cache_dir
        self._source = source

    def group(self, name: str) -> list[Entry]:
        """The models that litellm files under a provider and that can call tools."""
        try:
            return msgspec.json.decode(self._groups.get(name, b"[]"), type=list[Entry])
        except ValueError:
            self._groups = self._load(trust_cache=False)
            return msgspec.json.decode(self._groups.get(name, b"[]"), type=list[Entry])

    def find(self, name: str) -> ModelConfig | None:
        """A model by litellm's name for it, such as `gemini/gemini-2.5-pro`."""
        provider, _, rest = name.partition("/")
        for group in sorted(self._groups, key=lambda group: not group.startswith(provider)):
            for entry in self.group(group):
                if entry.id == name or (entry.id == rest and group.startswith(provider)):
                    return entry
        return None

    @cached_property
    def _groups(self) -> dict[str, msgspec.Raw]:
        return self._load(trust_cache=True)

    def _load(self, trust_cache: bool) -> dict[str, msgspec.Raw]:
        source = self._source or _installed()
        if not source or not source.is_file():
            return {}
        status = source.stat()
        stamp = f"{_FORMAT} {source} {status.st_size} {status.st_mtime_ns}"
        path = self._cache_dir() / "catalogue.json" if self._cache_dir else None
        if path and trust_cache:
            with contextlib.suppress(OSError, ValueError):
                cache = msgspec.json.decode(path.read_bytes(), type=_Cache)
                if cache.source == stamp:
                    return cache.groups
        groups = _condense(msgspec.json.decode(source.read_bytes()))
        if path:
            from omk.system.files import write_safely

            with contextlib.suppress(OSError, UnicodeError):  # without a cache it is only slower
                write_safely(path, msgspec.json.encode(_Cache(stamp, groups)))
        return groups


def _installed() -> Path | None:
    from importlib.util import find_spec

    spec = find_spec("litellm")
    return Path(spec.origin).with_name(_FILE) if spec and spec.origin else None


def _condense(rows: dict[str, Any]) -> dict[str, msgspec.Raw]:
    groups: dict[str, list[Entry]] = {}
    unwanted = re.compile(_NOT_FOR_CODING).search
    for name, row in rows.items():
        # The file also holds notes and samples, and its rows change shape between releases.
        with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
            row = rows[row["alias_of"]] if (alias := "alias_of" in row) else row
            usable = row["mode"] in ("chat", "responses") and row["supports_function_calling"]
            if usable and not unwanted(name):
                entry = _entry(name, row)
                entry.alias = alias
                groups.setdefault(row["litellm_provider"], []).append(entry)
    return {name: msgspec.Raw(msgspec.json.encode(entries)) for name, entries in groups.items()}


def _entry(name: str, row: dict[str, Any]) -> Entry:
    window = max(int(row.get("max_input_tokens") or 0), 0)
    output = max(int(row.get("max_output_tokens") or 0), 0)
    if window and output > window // 2:  # the row only says that output shares the window
        output = min(window // 4, 32768)
    reasoning = bool(row.get("supports_reasoning"))
    return Entry(
        id=name,
        reasoning=reasoning or None,
        thinking_level_map=(_levels(name, row) or None) if reasoning else None,
        input=["text", "image"] if row.get("supports_vision") else None,
        cost=_cost(row),
        context_window=window or None,
        max_tokens=output or None,
        compat={"forceAdaptiveThinking": True} if row.get("supports_adaptive_thinking") else None,
        retires=str(row.get("deprecation_date") or ""),
        successor=str(row.get("successor_model") or ""),
    )


def _cost(row: dict[str, Any]) -> PriceConfig | None:
    """litellm writes tiers in two ways: as a list of ranges, and as suffixes of its keys."""
    if ranges := row.get("tiered_pricing"):
        rates = {int(part["range"][0]): _rates(part) for part in ranges}
    elif "input_cost_per_token" in row:
        rates = {0: _rates(row)}
        for key in row:
            if tier := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
                rates[int(tier[2]) * 1000] = _rates(row, tier[1])
    else:
        return None
    base = rates.pop(min(rates))
    tiers = [TierConfig(**each, input_tokens_above=above) for above, each in rates.items()]
    return PriceConfig(**base, tiers=tiers or None)


def _rates(row: dict[str, Any], tier: str = "") -> dict[str, Any]:
    fresh = row[f"input_cost_per_token{tier}"]
    each = (
        fresh,
        row.get(f"output_cost_per_token{tier}", row["output_cost_per_token"]),
        row.get(f"cache_read_input_token_cost{tier}", fresh),
        row.get(f"cache_creation_input_token_cost{tier}", fresh),
    )
    per_million = (round(max(dollars, 0) * 1e6, 6) for dollars in each)
    return dict(zip(Rates.__struct_fields__, per_million, strict=True))


def _levels(name: str, row: dict[str, Any]) -> dict[str, str | None]:
    """The `thinkingLevelMap` of a reasoning model."""
    listed = row.get("reasoning_effort_levels")

    def has(effort: str) -> Any:
        return effort in listed if listed else row.get(f"supports_{effort}_reasoning_effort")

    levels: dict[str, str | None] = {
        level: None for level in THINKING_LEVELS[2:5] if has(level) is False
    }
    if not has("minimal"):
        levels["minimal"] = None
    levels |= {level: level for level in ("xhigh", "max") if has(level)}
    if has("none"):
        levels["off"] = "none"
    elif (
        row.get("thinking_always_on")
        or row["litellm_provider"] in _OPENAI_HOSTS
        or re.search(r"gemini-.*pro|gpt-oss", name)
    ):
        levels["off"] = None
    return levels
