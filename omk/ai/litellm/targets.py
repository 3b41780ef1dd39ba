"""Turns a model and its endpoint into litellm's name for it and litellm's access arguments."""

import os
from importlib.util import find_spec

from omk.ai.prompt import Prompt
from omk.ai.request import Endpoint, ProviderError
from omk.ai.wires.base import Json
from omk.system.network import USER_AGENT

_CLOUD_LOGINS = ("bedrock", "sagemaker", "vertex_ai")
_SUBSCRIPTIONS = {"github_copilot": "github-copilot", "chatgpt": "openai-codex"}


def target(prompt: Prompt, endpoint: Endpoint) -> tuple[str, Json]:
    """Call it only once litellm is loaded."""
    model = prompt.model
    headers = {"user-agent": USER_AGENT, **endpoint.headers}
    id = model.id
    base = endpoint.base_url.rstrip("/")
    key = endpoint.key
    extra: Json = {}
    match model.api:
        case "google-vertex":
            name = f"vertex_ai/{id}"
            extra = _vertex_login()
        case "bedrock-converse-stream":
            name = f"bedrock/converse/{id}"
            region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
            if region or not os.environ.get("AWS_PROFILE"):  # a profile may name its own
                extra["aws_region_name"] = region or "us-east-1"
        case _:
            name = id
            # Under these names litellm would start a login of its own, outside auth.json.
            if provider := _SUBSCRIPTIONS.get(id.partition("/")[0]):
                raise ProviderError(
                    "invalid", f"For {id}, run /login {provider} and use that provider's models."
                )
    if base and not key and not name.startswith(_CLOUD_LOGINS):
        key = "none"  # or litellm would send this server the key of the API that it imitates
    access = {"api_base": base, "api_key": key, "extra_headers": headers, **extra}
    return name, {field: value for field, value in access.items() if value}


def _vertex_login() -> Json:
    if not (find_spec("google") and find_spec("google.auth")):
        raise ProviderError(
            "invalid",
            "Google's default credentials need the package google-auth. Install omk with the "
            "extra vertex, "
            "or set GOOGLE_CLOUD_API_KEY.",
        )
    return {
        "vertex_project": os.environ.get("GOOGLE_CLOUD_PROJECT"),
        "vertex_location": os.environ.get("GOOGLE_CLOUD_LOCATION"),
    }
