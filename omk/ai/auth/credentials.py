"""Finds a provider's key: `--api-key`, then auth.json, models.json and the environment."""

import contextlib
import os
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from omk.ai.auth import values
from omk.ai.catalogue.declarations import Login
from omk.ai.catalogue.provider import Provider
from omk.ai.request import Endpoint, ProviderError
from omk.ai.transport.addresses import host_of, public_address

_SECRET_HEADER = r"key|token|auth|secret|cookie"
_CLOUD_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# Masking the stand-in key of a local server would only mangle text.
_MIN_SECRET = 8
_DUMMY_KEYS = {"lm-studio", "lmstudio", "llama.cpp", "not-needed", "placeholder", "anything"}


Renew = Callable[[str], Awaitable[Login]]
"""Gives a provider's login to use in place of an expired one."""


class _Key(NamedTuple):
    """A key before it is resolved, with words for where it came from."""

    value: str
    source: str
    literal: bool = False
    variable: str = ""
    """The variable that it was found in."""


class Credentials:
    """The keys and logins of every provider, and the rules for which one a request gets."""

    def __init__(
        self, renew: Renew | None = None, given_as: str = "the key given with --api-key"
    ) -> None:
        self.stored: dict[str, str | Login] = {}
        """The entries of auth.json, unresolved."""
        self._renew = renew
        self._given_as = given_as
        self.given: dict[str, str] = {}
        self._stored_outputs: dict[str, str] = {}
        self._sent: set[str] = set()

    def source(self, provider: Provider) -> str:
        """Where the provider's key comes from, in words."""
        key = self._key(provider)
        if key or not provider.row or provider.local:
            return key.source if key else f'the apiKey of "{provider.id}" in models.json'
        return f"your {provider.name} credentials"

    def has_key(self, provider: Provider) -> bool:
        return self._key(provider) is not None

    def has_own_key(self, provider: Provider) -> bool:
        """Whether it has a key other than one that is shared with the vendor's other services."""
        key = self._key(provider)
        row = provider.row
        return bool(key and not (row and key.variable and key.variable == row.shared_key_variable))

    def is_chosen(self, provider: Provider) -> bool:
        """Whether its key was given to omk, and not just found in the environment."""
        key = self._key(provider)
        return bool(key and not key.variable)

    def redirection(self, provider: Provider) -> str | None:
        """Why saved keys are not sent, if a variable points the provider at another host."""
        named, row = provider.named_address, provider.row
        if not (row and named and named.elsewhere) or provider.config.base_url:
            return None
        return (
            f"{named.variable} sends {provider.id} to {public_address(named.url)}, and omk sends "
            "no saved key there. Set that server's key in "
            f"{row.token_variable or row.key_variable}, or give its baseUrl in models.json."
        )

    def is_withheld(self, provider: Provider) -> bool:
        """Whether its only key is a saved one, which a redirection keeps from being sent."""
        saved = provider.id in self.stored or provider.config.api_key
        return bool(saved and self.redirection(provider) and not self.has_key(provider))

    def missing(self, provider: Provider, base_url: str = "") -> str | None:
        """Why a request cannot be made, or None if it can be tried. Runs no command."""
        if provider.fault:
            return provider.fault
        key = self._key(provider)
        row = provider.row
        if not key and row and not (row.local or provider.stream or self._is_ambient(provider)):
            if problem := self.redirection(provider) or _key_of_another_host(provider):
                return f"No API key for {provider.id}. {problem}"
            if row.login:
                return f"Not signed in to {row.name}. Run omk login {provider.id}."
            ways = " or ".join([row.key_variable, *(" and ".join(x) for x in row.ambient[:2])])
            return f"No API key for {provider.id}. Set {ways}, or run omk login {provider.id}."
        if key and key.variable and (variable := _names_another_host(provider, base_url)):
            return (
                f"No API key for {public_address(base_url)}: {variable} names a different server, "
                "so the environment's key is not sent. Declare the model under a provider of its "
                "own in models.json."
            )
        try:
            if key and not key.literal:
                values.peek(key.value)
        except values.UnresolvedValue as error:
            return (
                f"No API key for {provider.id}: {error}. Set it, or change {self.source(provider)}."
            )
        try:
            values.expand(base_url)
        except values.UnresolvedValue as error:
            return (
                f"No address for {provider.id}: {error}. Set it, or give a baseUrl in models.json."
            )
        return None

    async def endpoint(self, provider: Provider, base_url: str, model_id: str = "") -> Endpoint:
        if problem := self.missing(provider, base_url):
            raise ProviderError("auth", problem)
        if "://" not in base_url and (variable := provider.variable_of(base_url)):
            raise ProviderError("invalid", f"{variable} must start with http:// or https://.")
        login = await self._fresh_login(provider)
        if login and login.enterprise_url and not provider.config.base_url:
            base_url = base_url.replace(host_of(base_url), f"copilot-api.{login.enterprise_url}", 1)
        key = await self._resolve_key(provider)
        headers = {}
        written = _headers_in_environment(provider, base_url) | provider.headers(model_id)
        for name, value in written.items():
            source = f'the header "{name}" of "{provider.id}"'
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise ProviderError("invalid", f"Cannot send {source}. Check its name.")
            headers[name] = _sendable(await _resolve(value, source), source)
            if re.search(_SECRET_HEADER, name):
                self._sent.add(headers[name].rpartition(" ")[2])
        if key and provider.config.auth_header:
            headers["authorization"] = f"Bearer {key}"
        if key and (header := self._bearer_header(provider)):
            headers[header] = f"Bearer {key}"
            key = None
        return Endpoint(values.expand(base_url), key, headers)

    def secrets(self, providers: Iterable[Provider]) -> set[str]:
        """Every key that omk knows of, in use or not."""
        found = {*self._sent, *self.given.values(), *(os.environ.get(x) for x in _CLOUD_SECRETS)}
        written = [entry for entry in self.stored.values() if isinstance(entry, str)]
        for entry in self.stored.values():
            if isinstance(entry, Login):
                found |= {entry.access, entry.refresh}
        for provider in providers:
            if row := provider.row:
                variables = row.key_variable, row.token_variable, row.shared_key_variable
                found |= {os.environ.get(name, "").strip() for name in variables}
            if provider.config.api_key:
                written.append(provider.config.api_key)
            for name, value in provider.config.headers.items():
                if re.search(_SECRET_HEADER, name.lower()):
                    written.append(re.sub(r"^(Bearer|Basic) ", "", value))
        for value in written:
            with contextlib.suppress(values.UnresolvedValue):
                found.add(values.peek(value))
        return {key for key in found if key and len(key) >= _MIN_SECRET} - _DUMMY_KEYS

    def _key(self, provider: Provider) -> _Key | None:
        if key := self.given.get(provider.id):
            return _Key(key, self._given_as, literal=True)
        if self.redirection(provider):
            return _key_in_environment(provider)
        if isinstance(entry := self.stored.get(provider.id), Login):
            # Copilot takes the lasting GitHub token, which other harnesses keep as `refresh`.
            token = entry.refresh if provider.id == "github-copilot" else entry.access
            return _Key(token, f"your plan, or run omk login {provider.id} again", literal=True)
        if entry:
            return _Key(entry, f'the key of "{provider.id}" in auth.json')
        if key := provider.config.api_key:
            return _Key(key, f'the apiKey of "{provider.id}" in models.json')
        return None if _key_of_another_host(provider) else _key_in_environment(provider)

    def _bearer_header(self, provider: Provider) -> str | None:
        """The header that carries the key as a bearer token, if it is not the API's usual one."""
        key = self._key(provider)
        row = provider.row
        if row and key and key.variable and key.variable == row.token_variable:
            return "authorization"
        return row.key_header if row else None

    async def _fresh_login(self, provider: Provider) -> Login | None:
        login = self.stored.get(provider.id)
        if not isinstance(login, Login) or provider.id in self.given:
            return None
        if provider.id != "github-copilot" and self._renew and login.expires <= time.time() * 1000:
            login = self.stored[provider.id] = await self._renew(provider.id)
        return login

    def _is_ambient(self, provider: Provider) -> bool:
        sets = provider.row.ambient if provider.row else ()
        return any(all(os.environ.get(name) for name in names) for names in sets)

    async def _resolve_key(self, provider: Provider) -> str | None:
        if not (found := self._key(provider)):
            return None
        key = found.value.strip()
        if not found.literal:
            key = self._stored_outputs.get(found.value) or await _resolve(found.value, found.source)
            # A command in auth.json runs once; one in models.json runs for every request.
            if found.value.startswith("!") and found.value == self.stored.get(provider.id):
                self._stored_outputs[found.value] = key
        self._sent.add(key)
        return _sendable(key, found.source)


def _key_in_environment(provider: Provider) -> _Key | None:
    if not (row := provider.row):
        return None
    names = [row.key_variable, row.token_variable, row.shared_key_variable]
    # Beside a gateway's address, the token is the gateway's and the key is likely the vendor's.
    if (named := provider.named_address) and named.elsewhere:
        names.insert(0, row.token_variable)
    for name in filter(None, names):
        if key := os.environ.get(name, "").strip():
            return _Key(key, name, literal=True, variable=name)
    return None


def _names_another_host(provider: Provider, base_url: str) -> str | None:
    """The variable that points the environment's secrets at a gateway other than `base_url`."""
    named = provider.named_address
    if named and named.elsewhere and base_url and host_of(base_url) != host_of(named.url):
        return named.variable
    return None


def _key_of_another_host(provider: Provider) -> str | None:
    """Why the environment's key is not used: it belongs with the environment's address."""
    if not (variable := _names_another_host(provider, provider.config.base_url or "")):
        return None
    return (
        f"models.json and {variable} name different servers, so the environment's key is "
        "not sent. Give an apiKey in models.json, or remove one of the addresses."
    )


def _headers_in_environment(provider: Provider, base_url: str) -> dict[str, str]:
    """The headers that the vendor's variables ask for, escaped like values in models.json."""
    if not provider.row or _names_another_host(provider, base_url):
        return {}
    lines = []
    for variable, header in provider.row.header_variables.items():
        value = os.environ.get(variable, "").strip()
        if value and header:
            lines.append(f"{header}: {value}")
        else:
            lines += value.splitlines()
    pairs = (line.partition(":") for line in lines if ":" in line)
    return {name.strip().lower(): values.literal(value.strip()) for name, _, value in pairs}


async def _resolve(value: str, source: str) -> str:
    try:
        return await values.resolve(value)
    except values.UnresolvedValue as error:
        raise ProviderError("auth", f"Cannot use {source}: {error}.") from None


def _sendable(value: str, source: str) -> str:
    """`value`, if a header can hold it. The error names where it came from."""
    if not (value.isascii() and value.isprintable()):
        raise ProviderError(
            "auth", f"Cannot use {source}: it holds a line break or a character outside ASCII."
        )
    return value
