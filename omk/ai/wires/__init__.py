"""The wire APIs that omk speaks directly. Each module is imported when it is first needed."""

import importlib
import re
from typing import TYPE_CHECKING

from omk.ai.model import Model
from omk.ai.request import ProviderError

if TYPE_CHECKING:
    from omk.ai.wires.base import Wire

_MODULES = {
    "openai-completions": "completions",
    "anthropic-messages": "anthropic",
    "openai-responses": "responses",
    "google-generative-ai": "gemini",
    "google-vertex": "vertex",
    "azure-openai-responses": "azure",
    "mistral-conversations": "mistral",
    "openai-codex-responses": "chatgpt",
}


def api_of(model: Model) -> str:
    """The API in which `model` is asked. Copilot serves each family of models on its own."""
    if model.api != "github-copilot":
        return model.api
    if model.id.startswith("claude-"):
        return "anthropic-messages"
    if re.match(r"gpt-[5-9]|mai-", model.id):
        return "openai-responses"
    return "openai-completions"


def load_wire(model: Model) -> "Wire":
    if not (module := _MODULES.get(api_of(model))):
        raise ProviderError("invalid", f'{model.ref} has the unknown api "{model.api}".')
    found: Wire = importlib.import_module(f"{__name__}.{module}").WIRE
    return found
