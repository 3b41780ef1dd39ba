"""`azure-openai-responses`: the Responses API, with a deployment in place of the model."""

import os
import re
from urllib.parse import parse_qsl, urlencode

from omk.ai.prompt import Prompt
from omk.ai.request import ProviderError
from omk.ai.wires import responses, responses_request
from omk.ai.wires.base import Json, Wire


def url(base: str, prompt: Prompt) -> str:
    """`base` may be the resource's address, or as much of the full one as the portal shows."""
    base, _, query = base.partition("?")
    root = re.sub(r"(/openai)?(/v1)?(/responses)?/*$", "", base, count=1)
    if not root:
        raise ProviderError("invalid", f'{prompt.model.ref} needs a "baseUrl" in models.json.')
    fields = dict(parse_qsl(query))
    version = fields.setdefault("api-version", os.environ.get("AZURE_OPENAI_API_VERSION") or "v1")
    path = "/openai/responses" if version[:1].isdigit() else "/openai/v1/responses"
    return f"{root}{path}?{urlencode(fields)}"


def headers(prompt: Prompt, key: str | None) -> dict[str, str]:
    return {"api-key": key} if key else {}


def payload(prompt: Prompt) -> Json:
    pairs = os.environ.get("AZURE_OPENAI_DEPLOYMENT_NAME_MAP", "").replace(" ", "")
    deployments = dict(pair.partition("=")[::2] for pair in pairs.split(","))
    id = prompt.model.id
    return responses_request.payload(prompt) | {"model": deployments.get(id) or id}


WIRE = Wire(url, headers, payload, responses.ResponsesDecoder)
