"""Translates Harbor's choice of model, key and address into omk's."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from omk.ai.catalogue.provider import built_in
from omk.errors import OmkError

APIS = {
    "openai_chat_completions": "openai-completions",
    "openai_responses": "openai-responses",
    "anthropic_messages": "anthropic-messages",
    "google_generate_content": "google-generative-ai",
}
"""From the words of Harbor's `--api-format`."""
_KEY_VARIABLE = "OMK_HARBOR_API_KEY"


class Choice(NamedTuple):
    """A key and an address, either of which may be left open."""

    key: str | None = None
    base_url: str | None = None


class Connection(NamedTuple):
    """What omk needs in the task's environment to reach one model."""

    provider: str
    model: str
    models: dict[str, Any]
    """The content of models.json. It names the key's variable, and never holds the key."""
    variables: dict[str, str]


def connect(
    name: str,
    models: Mapping[str, Any],
    *,
    provider: str | None,
    flags: Choice,
    found: Choice,
    api_format: str | None,
    variable: Callable[[str], str | None],
) -> Connection:
    """`name` is Harbor's `--model`, and `models` the user's models.json.

    Harbor's `flags` win over that file, and the file over what Harbor `found` in the host's
    environment, which `variable` reads. Harbor takes the model to be of `provider`.
    """
    content = deepcopy(dict(models))
    declared = content.setdefault("providers", {})
    prefix, slash, rest = name.partition("/")
    rows = built_in()
    # Harbor's names are litellm's, such as gemini/ for omk's google/.
    by_catalogue = (id for id, row in rows.items() if {prefix, provider} & {*row.catalogue})
    known = (x for x in (slash and prefix, provider) if x in declared or x in rows)
    id = next(known, None) or next(by_catalogue, None)
    if not id:
        raise OmkError(
            f'omk knows no provider for the model "{name}". Give --model as provider/id, and '
            "declare a provider of your own in a file: --ak models=models.json."
        )

    entry = declared.get(id, {})
    key, base_url = flags
    forwarded: dict[str, str] = {}
    suffix = ""
    if row := rows.get(id):
        names = [row.key_variable, row.token_variable, *row.header_variables]
        forwarded = {x: value for x in names if x and (value := variable(x))}
        suffix = next(iter(row.base_url_variables.values()), "")
        key = key or (None if "apiKey" in entry else found.key)
        base_url = base_url or (None if "baseUrl" in entry else found.base_url)
    if key:
        forwarded[_KEY_VARIABLE] = key
        entry["apiKey"] = f"${_KEY_VARIABLE}"
    if api_format:
        entry["api"], suffix = APIS[api_format], ""
    if base_url:
        entry["baseUrl"] = base_url.rstrip("/").removesuffix(suffix) + suffix
    if entry:
        declared[id] = entry
    return Connection(id, f"{id}/{rest if slash else name}", content, forwarded)
