"""Changes every string in a message, an event or JSON data."""

from collections.abc import Callable
from typing import Any

import msgspec

_MODEL_FIELDS = ("api", "provider", "model", "modelId")


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Copies only what changes. A struct names in `opaque` its fields to leave alone."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        items = [map_strings(item, change) for item in value]
        return value if all(x is y for x, y in zip(items, value, strict=True)) else items
    if isinstance(value, dict):
        if value.get("type") == "image":
            return value
        # A session cannot be resumed without the name of its model, whatever variable has it too.
        names_model = value.get("role") == "assistant" or value.get("type") == "model_change"
        kept = {key: value[key] for key in _MODEL_FIELDS if names_model and key in value}
        pairs = [pair for pair in value.items() if pair[0] not in kept]
        changed = map_strings(pairs, change)
        if changed is pairs:
            return value
        # A provider refuses thinking that no longer fits its signature.
        return {key: item for key, item in changed if key != "thinkingSignature"} | kept
    if isinstance(value, msgspec.Struct):
        fields = {
            name: new
            for name in value.__struct_fields__
            if name not in getattr(value, "opaque", ())
            and (new := map_strings(old := getattr(value, name), change)) is not old
        }
        return msgspec.structs.replace(value, **fields) if fields else value
    return value
