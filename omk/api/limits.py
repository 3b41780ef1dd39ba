"""How large a tool's result may be."""

from omk.ai.model import Model
from omk.system.text import short_size

MAX_BYTES = 50 * 1024
_MIN_BYTES = 2 * 1024


def output_limit(model: Model | None, most: int = MAX_BYTES) -> int:
    """How many bytes one result may hold: `most`, or less if the model's window is small."""
    if model is None:
        return most
    fifth_of_window = model.context_window * 3 // 5  # code takes about three bytes a token
    return min(most, max(fifth_of_window // 1024 * 1024, _MIN_BYTES))


def fit_output(text: str, model: Model | None) -> str:
    """`text`, or its first lines and a notice."""
    data, limit = text.encode(errors="replace"), output_limit(model)
    if len(data) <= limit:
        return text
    start = data[:limit].decode(errors="ignore")
    lines = start.rpartition("\n")[0] or start
    return f"{lines}\n\n[{short_size(limit)} limit reached. Ask for less.]"
