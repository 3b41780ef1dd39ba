"""Turns a model and its endpoint into litellm's name for it and litellm's access arguments."""

import os
from importlib.util import find_spec

from omk.ai.http import USER_AGENT
from omk.ai.messages import Image, ToolResultMessage
from omk.ai.prompt import Prompt
from omk.ai.request import Endpoint, ProviderError
from omk.ai.wires.base import Json

_VERTEX_WITH_KEY = "https://aiplatform.googleapis.com/v1/publishers/google"
_CLOUD_LOGINS = ("bedrock", "sagemaker", "vertex_ai")
_SUBSCRIPTIONS = {"github_copilot": "github-copilot", "chatgpt": "openai-codex"}


def target(prompt: Prompt, endpoint: Endpoint) -> tuple[str, Json]:
    """Call it only once litellm is loaded."""
    model, headers = prompt.model, {"user-agent": USER_AGENT, **endpoint.headers}
    id, base, key = model.id, endpoint.base_url.rstrip("/"), endpoint.key
    extra: Json = {}
    match model.api:
        case "google-generative-ai":
            name = f"gemini/{id}"
        case "google-vertex" if key:
            name, base = f"gemini/{id}", base or _VERTEX_WITH_KEY
        case "google-vertex":
            name, extra = f"vertex_ai/{id}", _vertex_login()
        case "bedrock-converse-stream":
            name = f"bedrock/converse/{id}"
            region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
            if region or not os.environ.get("AWS_PROFILE"):  # a profile may name its own
                extra["aws_region_name"] = region or "us-east-1"
        case "mistral-conversations":
            name, base = f"mistral/{id}", base and base.removesuffix("/v1") + "/v1"
        case "azure-openai-responses":
            pairs = os.environ.get("AZURE_OPENAI_DEPLOYMENT_NAME_MAP", "").replace(" ", "")
            deployments = dict(pair.partition("=")[::2] for pair in pairs.split(","))
            name = f"azure/{deployments.get(id) or id}"
            base = base.removesuffix("/v1").removesuffix("/openai")
            extra["api_version"] = os.environ.get("AZURE_OPENAI_API_VERSION") or "v1"
        case "github-copilot":
            name, extra = f"github_copilot/{id}", _copilot_login(key or "", base)
            headers = _copilot_headers(prompt) | headers
        case "openai-codex-responses":
            name = f"chatgpt/{id}"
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
            "Google's default credentials need the package google-auth. Install omk[vertex], "
            "or set GOOGLE_CLOUD_API_KEY.",
        )
    return {
        "vertex_project": os.environ.get("GOOGLE_CLOUD_PROJECT"),
        "vertex_location": os.environ.get("GOOGLE_CLOUD_LOCATION"),
    }


def _copilot_login(token: str, base: str) -> Json:
    """litellm ignores `api_key` for Copilot, and would otherwise keep the token in a file."""
    try:
        from litellm.llms.github_copilot.per_user_auth import GithubCopilotUserSession
    except ImportError:
        raise ProviderError("invalid", "Copilot needs litellm 1.114 or later. Update it.") from None
    return {"github_copilot_user_session": GithubCopilotUserSession(token, base)}


def _copilot_headers(prompt: Prompt) -> dict[str, str]:
    """Copilot requires these, and litellm drops its own when it is given any headers."""
    from litellm.llms.github_copilot.common_utils import get_copilot_default_headers

    usual = get_copilot_default_headers("")
    headers = {name: x for name, x in usual.items() if name.lower() != "authorization"}
    # Copilot charges for what a user asks, and not for the steps that follow from it.
    follows = isinstance(prompt.messages[-1], ToolResultMessage)
    headers["X-Initiator"] = "agent" if follows else "user"
    if any(isinstance(block, Image) for message in prompt.messages for block in message.content):
        headers["Copilot-Vision-Request"] = "true"
    return headers
