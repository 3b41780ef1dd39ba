"""Finds what would keep a declared provider from working."""

import msgspec

from omk.ai.catalogue.declarations import DIRECT_APIS, LITELLM_APIS, VENDOR_APIS
from omk.ai.catalogue.provider import Provider
from omk.ai.compat import Compat
from omk.ai.model import THINKING_LEVELS
from omk.errors import OmkError


def check(provider: Provider) -> None:
    """Raise OmkError for the first mistake in a provider's declaration."""
    where = f'Provider "{provider.id}"'
    config = provider.config
    if not provider.row and not provider.declared:
        raise OmkError(f'{where} is not built in, so it needs "models": [{{"id": "..."}}].')
    for id in provider.declared or ("",):
        _check_route(where, *provider.route(id), own_stream=provider.stream is not None)
    traits = [*config.models, *config.model_overrides.values()]
    for compat in filter(None, (config.compat, *(x.compat for x in traits))):
        try:
            msgspec.convert(compat, Compat)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise OmkError(f'{where} has a wrong "compat": {error}.') from None
    for each in traits:
        for level in (
            *(each.thinking_level_map or ()),
            *(each.sampling_params_by_thinking_level or ()),
        ):
            if level not in THINKING_LEVELS:
                levels = ", ".join(THINKING_LEVELS)
                raise OmkError(f'{where} maps the unknown level "{level}". Use: {levels}.')


def _check_route(where: str, api: str, base_url: str, *, own_stream: bool) -> None:
    known = (*DIRECT_APIS, *VENDOR_APIS, *LITELLM_APIS)
    if not own_stream and api not in known:
        problem = f'has the unknown api "{api}"' if api else 'needs an "api"'
        raise OmkError(f"{where} {problem}. Use one of: {', '.join(known)}.")
    if not own_stream and api in DIRECT_APIS and not base_url:
        raise OmkError(f'{where} needs a "baseUrl", such as "http://localhost:8080/v1".')
    if base_url and not base_url.lower().startswith(("http://", "https://", "$")):
        raise OmkError(f'{where} needs a "baseUrl" that starts with http:// or https://.')
