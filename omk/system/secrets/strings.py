"""Changes every string in a message, an event or JSON data."""

from collections.abc import Callable
from typing import Any

import msgspec

_MODEL_FIELDS = ("api", "provider", "model", "modelId")
_WITHOUT_TEXT = frozenset({int, float, bool, type(None), msgspec.UnsetType})
"""Most values are these, and every event passes here, so they are not worth a call each."""

Change = Callable[[str], str]


def map_strings(value: Any, change: Change) -> Any:
    """Copies only what changes. A struct names in `opaque` its fields to leave alone."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return _map_dict(value, change)
    if isinstance(value, msgspec.Struct):
        fields, opaque = {}, getattr(value, "opaque", ())
        for name in value.__struct_fields__:
            old = None if name in opaque else getattr(value, name)
            if type(old) not in _WITHOUT_TEXT and (new := map_strings(old, change)) is not old:
                fields[name] = new
        return msgspec.structs.replace(value, **fields) if fields else value
    if isinstance(value, list | tuple):
        copy = None
        for index, old in enumerate(value):
            if (new := map_strings(old, change)) is not old:
                copy = copy or list(value)
                copy[index] = new
        return copy or value
    return value


def _map_dict(value: dict[Any, Any], change: Change) -> dict[Any, Any]:
    if value.get("type") == "image":
        return value
    # A session cannot be resumed without the name of its model, whatever variable has it too.
    names_model = value.get("role") == "assistant" or value.get("type") == "model_change"
    copy, changed = {}, False
    for key, old in value.items():
        if names_model and key in _MODEL_FIELDS:
            copy[key] = old
            continue
        new_key = change(key) if isinstance(key, str) else key
        copy[new_key] = new = old if type(old) in _WITHOUT_TEXT else map_strings(old, change)
        changed = changed or new is not old or new_key is not key
    if not changed:
        return value
    # A provider refuses thinking that no longer fits its signature.
    copy.pop("thinkingSignature", None)
    return copy
