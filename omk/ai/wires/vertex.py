"""`google-vertex` with an API key: Gemini's API at Vertex AI's address."""

import re

from msgspec.structs import replace

from omk.ai.prompt import Prompt
from omk.ai.wires import gemini

_PUBLISHER = "/publishers/google"


def url(base: str, prompt: Prompt) -> str:
    base = (base or "https://aiplatform.googleapis.com").rstrip("/").removesuffix(_PUBLISHER)
    if not re.search(r"/v\d+(beta\d*)?(/|$)", base):
        base += "/v1"
    return gemini.url(base + _PUBLISHER, prompt)


WIRE = replace(gemini.WIRE, url=url)
