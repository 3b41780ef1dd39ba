"""Changes every string in a message, an event or JSON data."""

from collections.abc import Callable, Container
from typing import Any

from msgspec import Struct, UnsetType
from msgspec.structs import astuple, replace

_MODEL_FIELDS = ("api", "provider", "model", "modelId")
_WITHOUT_TEXT = frozenset({int, float, bool, type(None), UnsetType})

Change = Callable[[str], str]


def map_strings(value: Any, change: Change, unchanged: Container[str] = ()) -> Any:
    """Copies only what changes. A struct names in `opaque` its fields to leave alone.

    `unchanged` holds strings that `change` is known to leave as they are. Every event passes here,
    and those and numbers are most of its values, so they are not worth a call each.
    """
    if isinstance(value, Struct):
        fields = None
        for name, old in zip(value.__struct_fields__, astuple(value)):  # noqa: B905 (it is slower)
            kind = type(old)
            if kind in _WITHOUT_TEXT or (kind is str and old in unchanged):
                continue
            if name in getattr(value, "opaque", ()):
                continue
            if (new := map_strings(old, change, unchanged)) is not old:
                fields = (fields or {}) | {name: new}
        return replace(value, **fields) if fields else value
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return _map_dict(value, change, unchanged)
    if isinstance(value, (list, tuple)):
        copy = None
        for index, old in enumerate(value):
            if (new := map_strings(old, change, unchanged)) is not old:
                copy = copy or list(value)
                copy[index] = new
        return copy or value
    return value


def _map_dict(value: dict[Any, Any], change: Change, unchanged: Container[str]) -> dict[Any, Any]:
    if value.get("type") == "image":
        return value
    changes = {}
    for key, old in value.items():
        kind = type(old)
        is_settled = kind in _WITHOUT_TEXT or (kind is str and old in unchanged)
        if (is_settled and key in unchanged) or (key in _MODEL_FIELDS and _names_model(value)):
            continue
        new_key = change(key) if isinstance(key, str) and key not in unchanged else key
        new = old if is_settled else map_strings(old, change, unchanged)
        if new is not old or new_key is not key:
            changes[key] = new_key, new
    if not changes:
        return value
    copy = dict(changes.get(key, (key, old)) for key, old in value.items())
    # A provider refuses thinking that no longer fits its signature.
    copy.pop("thinkingSignature", None)
    return copy


def _names_model(value: dict[Any, Any]) -> bool:
    """A session cannot be resumed without the name of its model, whatever variable has it too."""
    return value.get("role") == "assistant" or value.get("type") == "model_change"
