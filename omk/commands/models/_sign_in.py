"""The dialogs that add and remove a key, a subscription's login or a server."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Iterator
from typing import Any, Literal, TypeVar

from omk.ai.auth import oauth
from omk.ai.catalogue.declarations import ModelConfig
from omk.ai.catalogue.models import ModelRegistry
from omk.ai.catalogue.provider import Provider
from omk.ai.client import ModelClient
from omk.ai.local.probe import ServerProbe
from omk.ai.messages import UserMessage
from omk.ai.reply import Reply
from omk.ai.request import Endpoint, ProviderError, Request
from omk.ai.transport import http
from omk.ai.transport.addresses import public_address, tidy_address
from omk.api.ui import UI, Choice, Document, Picker, Span
from omk.config import auth
from omk.config.paths import short_path
from omk.config.providers import reload_models, save_provider
from omk.errors import OmkError
from omk.system import process
from omk.system.programs import find_program, safe_path
from omk.system.wording import closest, did_you_mean

T = TypeVar("T")
Kind = Literal["key", "subscription", "server"]

_OTHER_SERVER = "another server"
_COMMON = ("anthropic", "openai", "google", "openrouter")
_ALIASES = {"chatgpt": "openai-codex", "copilot": "github-copilot", "gemini": "google"}
_CHECK_SECONDS = 30


class SignIn:
    """The questions that add a provider's credentials."""

    def __init__(self, ui: UI, models: ModelRegistry) -> None:
        self._ui = ui
        self._models = models

    async def run(self, name: str = "", kind: Kind | None = None) -> Provider | None:
        """The provider that can now be used, or None if the user backs out."""
        named = find(self._models, name) if name else None
        if not self._ui.interactive and not (named and kind_of(named) == "subscription"):
            raise OmkError("Nobody is here to ask. Run omk login in a terminal.")
        if named:
            return await self._add(named.id)
        picker = Picker(title="Sign in to", choices=lambda: self._choices(kind))
        while id := await self._ui.pick(picker):
            picker.current = id
            try:
                if added := await self._add(id):
                    return added
            except OmkError as error:
                picker.title = f"Sign in to\n{error}"
        return None

    def _choices(self, kind: Kind | None) -> list[Choice[str]]:
        ready = {x.id: "✓ " if x.has_credentials else "" for x in self._models.providers()}
        providers = [x for id in ready if (x := self._models.provider(id))]
        providers.sort(key=lambda x: (x.id not in _COMMON, kind_of(x) == "key", x.name.lower()))
        rows = [
            Choice(x.id, x.name, [Span(ready[x.id], "success"), Span(kind_of(x), "dim")], x.id)
            for x in providers
            if kind in (None, kind_of(x)) and not x.stream
        ]
        other = Choice(_OTHER_SERVER, "Another OpenAI-compatible server", [Span("server", "dim")])
        return [*rows, other] if kind in (None, "server") else rows

    async def _add(self, id: str) -> Provider | None:
        provider = self._models.provider(id)
        if not provider or provider.local:
            added = await self._server(provider)
        else:
            add = self._device if kind_of(provider) == "subscription" else self._key
            added = provider.id if await add(provider) else None
        if not added:
            return None
        reload_models(self._models)
        await self._models.discover([added])
        await self._models.ask_gateways(added)
        return self._models.provider(added)

    async def _key(self, provider: Provider) -> bool:
        require_address(self._models, provider)
        title = ask = f"API key for {provider.name}"
        while (typed := await self._ui.input(ask, secret=True)) is not None:
            try:
                key = auth.tidy_key(typed)
                with self._busy("Checking the key"):
                    await check_key(self._models, provider, key)
            except ProviderError as error:
                if error.kind == "auth" and error.status != 403:
                    ask = f"{title}\n{error}"
                    continue
                # The key may be good, and only lack credit or access to the model that was tried.
                if not await self._ui.confirm("Save the key anyway?", str(error)):
                    continue
            except OmkError as error:
                ask = f"{title}\n{error}"
                continue
            auth.save_key(provider.id, key)
            self._ui.notify(f"Saved the key for {provider.name} in {short_path(auth.auth_file())}.")
            return True
        return False

    async def _device(self, provider: Provider) -> bool:
        with self._busy(f"Asking {provider.name} for a code"):
            device = await oauth.begin(provider.id)
        login = await self._while_showing(device, device.finish())
        if login:
            auth.save_login(provider.id, login)
            self._ui.notify(f"Signed in to {provider.name}.")
        return login is not None

    async def _while_showing(self, device: oauth.DeviceCode, waiting: Awaitable[T]) -> T | None:
        text = (
            f"Open {device.page} and enter the code\n\n    {device.code}\n\n"
            "omk continues once you have entered it. The page names the vendor's own app, because "
            "the login is litellm's. Check that your plan allows other clients."
        )
        if not self._ui.interactive:
            self._ui.notify(text)
            return await waiting
        opener = find_program("xdg-open") or find_program("open")
        rows = [Choice(True, "Open the page in a browser"), Choice(False, "Cancel")]
        if not (opener and re.match(r"https?://", device.page)):
            rows = [Choice(True, "Wait"), rows[1]]
            opener = None
        picker = Picker(
            title=f"Enter the code {device.code}",
            choices=lambda: rows,
            preview=lambda _: Document(text),
        )

        async def show() -> None:
            while await self._ui.pick(picker):
                if opener:
                    # In the background, because some openers last as long as the browser does.
                    line = ["/bin/sh", "-c", '"$0" "$1" >/dev/null 2>&1 &', opener, device.page]
                    await process.run(line, env={"PATH": safe_path()}, timeout=5, disown=True)

        finished = asyncio.ensure_future(waiting)
        shown = asyncio.ensure_future(show())
        both: list[asyncio.Future[Any]] = [finished, shown]
        try:
            await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
            return finished.result() if finished.done() else shown.result()
        finally:
            for task in both:
                task.cancel()
            await asyncio.gather(*both, return_exceptions=True)

    async def _server(self, provider: Provider | None) -> str | None:
        title = ask = f"Address of {provider.name if provider else 'the server'}"
        typed: str | None = provider.base_url if provider else ""
        while typed := await self._ui.input(ask, "localhost:8080", value=typed or ""):
            address = tidy_address(typed)
            name = provider.id if provider else ""
            key = None
            try:
                try:
                    models = await _served(name, address, None)
                except ProviderError as error:
                    if error.kind != "auth":
                        raise
                    if not (key := await self._ui.input("The server's API key", secret=True)):
                        raise
                    models = await _served(name, address, key := auth.tidy_key(key))
            except OmkError as error:
                ask = f"{title}\n{error}"
                continue
            name = name or self._name_for(address)
            listed = {} if provider else {"api": "openai-completions", "models": models}
            save_provider(name, {"baseUrl": address, **listed})
            if key:
                auth.save_key(name, key)
            self._ui.notify(f"Saved {name} in models.json.")
            return name
        return None

    def _name_for(self, address: str) -> str:
        """After the host. It never takes over a provider that is somewhere else."""
        host, _, port = public_address(address).split("/")[2].rpartition(":")
        nearby = re.fullmatch(r"localhost|[\d.]+|\[.*\]", host or port)
        stem = "local" if nearby else re.sub(r"[^\w.-]", "-", host or port)
        name = stem
        number = 1
        while (taken := self._models.provider(name)) and taken.base_url != address:
            name = f"{stem}-{(number := number + 1)}"
        return name

    @contextlib.contextmanager
    def _busy(self, text: str) -> Iterator[None]:
        self._ui.set_status("login", f"{text}…")
        try:
            yield
        finally:
            self._ui.set_status("login", None)


async def sign_out(ui: UI, models: ModelRegistry, name: str = "") -> None:
    reload_models(models)
    stored = models.stored()
    if not stored:
        raise OmkError(f"{short_path(auth.auth_file())} holds no key or login.")
    id = _ALIASES.get(name.lower(), name) if name else await ui.select("Sign out of", stored)
    if id is None and not ui.interactive:
        raise OmkError(f"Name the provider to sign out of: {', '.join(stored)}.")
    if id is None:
        return
    id = next((each for each in stored if each.lower() == id.lower()), None)
    if id is None:
        raise OmkError(f'Nothing is stored for "{name}". There are: {", ".join(stored)}.')
    auth.remove_entry(id)
    reload_models(models)
    left = models.key_in_use(id)
    ui.notify(f"Signed out of {id}." + (f" omk still uses {left}." if left else ""))


def find(models: ModelRegistry, name: str) -> Provider:
    if provider := models.provider(name) or models.provider(_ALIASES.get(name.lower(), "")):
        return provider
    if name.lower().startswith("claude"):
        raise OmkError("Claude Pro and Max have no login here. Use an API key: login anthropic.")
    near = closest(name, (x.id for x in models.providers()))
    advice = did_you_mean(near, "Leave it out to choose from a list.")
    # The word is not repeated, in case it is a key that was pasted in the wrong place.
    raise OmkError(f"There is no such provider. {advice}")


def require_address(models: ModelRegistry, provider: Provider) -> None:
    if problem := models.redirection(provider.id):
        raise OmkError(problem)
    model = provider.default()
    if model and (problem := models.with_key(provider.id, "key").explain_missing_key(model)):
        raise OmkError(problem)


async def check_key(models: ModelRegistry, provider: Provider, key: str) -> None:
    """Ask for a few tokens, since some providers list their models for any key at all."""
    if key.startswith("sk-ant-oat"):
        raise OmkError("That is a Claude subscription's token, not an API key. omk cannot use it.")
    model = provider.default()
    if not model:
        raise ProviderError("invalid", f"{provider.name} has no model to try the key on.")
    request = Request(
        model=model,
        system="",
        messages=[UserMessage("Say OK.")],
        max_tokens=16,
        cache=False,
        idle_timeout=_CHECK_SECONDS,
    )
    client = ModelClient(models.with_key(provider.id, key))

    async def ignore(_: object) -> None:
        pass

    try:
        await client.stream(request, Reply(model), ignore)
    finally:
        await client.aclose()


async def _served(kind: str, address: str, key: str | None) -> list[ModelConfig]:
    async with http.Connections(proxy_loopback=False) as connections:
        models = await ServerProbe(kind, Endpoint(address, key, {}), connections).models()
    if not models:
        raise OmkError(f"{public_address(address)} has no models. Load one there first.")
    return models


def kind_of(provider: Provider) -> Kind:
    if provider.local:
        return "server"
    return "subscription" if provider.row and provider.row.login else "key"
