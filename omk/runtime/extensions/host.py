"""Loads extensions, keeps what they offer, and ends them. One that breaks takes nothing along."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from msgspec import Struct

from omk.ai.catalogue.models import ModelRegistry
from omk.api.command import Shortcut
from omk.api.context import Context
from omk.api.events import ExtensionError
from omk.api.extension import (
    Extension,
    FlagValue,
    MessageRenderer,
    Offer,
    ToolRenderer,
    service_name,
)
from omk.api.services.permissions import Permissions
from omk.config.packages.index import PackageIndex
from omk.config.packages.parts import PackagePart, PartReview
from omk.config.resources.collection import Source
from omk.config.resources.source import Kind
from omk.config.settings.sections import SettingsSection, read_sections
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError, UsageError
from omk.runtime.audience import Audience
from omk.runtime.extensions import loader
from omk.runtime.extensions.flags import Flags
from omk.system.notifier import Notifier
from omk.system.threads import call

T = TypeVar("T")
Activate = Callable[[Extension], Awaitable[None] | None]
ACTIVATION_SECONDS = 30
_GRACE_SECONDS = 2
_GUARDS = ("hooks", "permissions")
"""The bundled extensions that omk must not carry on without."""


class Renderers(Struct):
    """The functions with which extensions draw their messages and tool calls."""

    messages: dict[str, MessageRenderer]
    tools: dict[str, ToolRenderer]


class LoadedExtension:
    """One extension, from its activation until the next reload."""

    def __init__(self, host: "ExtensionHost", source: Source, ctx: Context) -> None:
        self._host = host
        self.ctx = ctx
        """The top session's, which commands, shortcuts and background jobs get."""
        self.source = source
        self.path = source.path
        self.name = self.path.parent.name if self.path.stem == "__init__" else self.path.stem
        self.guards = source.source == "bundled" and self.name in _GUARDS
        self.offer = Offer()
        self.module: ModuleType | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._reported: set[str] = set()
        self._loop = asyncio.get_running_loop()

    def changed(self) -> None:
        self._host.offer_changed(self._loop)

    def flag(self, name: str, default: FlagValue, description: str) -> FlagValue:
        return self._host.flags.declare(name, default, description, self.name)

    def flag_given(self, name: str) -> bool:
        return self._host.flags.is_given(name)

    def section(self, name: str, shape: type[T]) -> T:
        return self._host.settings.section(name, shape)

    def sections(self, key: str, untrusted: bool) -> list[SettingsSection]:
        return read_sections(self._host.settings, key, untrusted=untrusted)

    def package_parts(self, kind: Kind) -> list[PackagePart]:
        return self._host.packages.parts(kind)

    def service(self, name: str) -> Any:
        return self._host.service_named(name)

    def handling(self, event: str) -> list[str]:
        own = (x for x in self._host.loaded if x.source.source != "bundled")
        return [x.name for x in own if any(name == event for name, _ in x.offer.handlers)]

    def background(self, job: Callable[[Context], Awaitable[None]]) -> asyncio.Task[None]:
        async def run() -> None:
            await self._host.started.wait()
            await self.guarded("background", job, self.ctx)

        # A context of its own: the job is no part of the run that started it.
        task = asyncio.create_task(run(), context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def load_toolsets(self, wanted: Callable[[str], bool]) -> None:
        loaders = self.offer.toolset_loaders
        for name in [name for name in loaders if wanted(name)]:
            try:
                if load := loaders.pop(name, None):
                    load(self.ctx)
            except Exception as error:
                self.report(f"toolset {name}", error)

    async def guarded(self, where: str, function: Callable[..., Any], *args: Any) -> None:
        try:
            await call(function, *args)
        except (Exception, SystemExit) as error:
            self.report(where, error)

    def report(self, where: str, error: BaseException, *, aloud: bool = True) -> str:
        problem = str(error) if isinstance(error, OmkError) else loader.locate(error, self.path)
        problem = self._host.redact(problem)
        # A handler of deltas could otherwise fail aloud thousands of times in one reply.
        if aloud and problem not in self._reported:
            if where.endswith("_update"):
                self._reported.add(problem)
            self._host.show_error(self, where, problem)
        return problem

    async def end(self) -> None:
        tasks = self._tasks - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=_GRACE_SECONDS)
        if self.module:
            loader.forget(self.module)


class ExtensionHost:
    """The loaded extensions of a workspace, and one view of all that they offer."""

    def __init__(
        self,
        settings: SettingsStore,
        packages: PackageIndex,
        models: ModelRegistry,
        audience: Audience,
        flags: Flags,
        redact: Callable[[str], str],
    ) -> None:
        self.settings = settings
        self.packages = packages
        self.flags = flags
        self.redact = redact
        self._models = models
        self._audience = audience
        self.changed = Notifier[()]()
        """An extension has come or gone, or offers something else."""
        self.errors = Notifier[ExtensionError]()
        self.loaded: list[LoadedExtension] = []
        self.failed: dict[str, str] = {}
        """What is wrong, by path."""
        self.broken_guard: str | None = None
        """Why a guard did not load. Until it does, no tool runs."""
        self.lost_guards: list[str] = []
        """A message for each of the user's extensions that did not load, and may be a guard."""
        self.started = asyncio.Event()
        self.revision = 0
        """Grows at once with each change to what is offered, while `changed` may come later."""
        self._handlers: dict[str, list[tuple[LoadedExtension, Callable[..., Any]]]] | None = None
        self._providers: dict[str, Any] = {}
        self._reloaded = False

    def handlers(self, event: str) -> Sequence[tuple[LoadedExtension, Callable[..., Any]]]:
        if self._handlers is None:
            self._handlers = {}
            for extension in self.loaded:
                for name, handler in extension.offer.handlers:
                    self._handlers.setdefault(name, []).append((extension, handler))
        return self._handlers.get(event, ())

    def merged(self, table: Callable[[Offer], dict[str, T]]) -> dict[str, T]:
        """One table of all extensions. On a clash the first extension wins."""
        found: dict[str, T] = {}
        for extension in self.loaded:
            if offered := table(extension.offer):
                found |= {k: v for k, v in offered.items() if k not in found}
        return found

    def service(self, kind: Callable[..., T]) -> T | None:
        service: T | None = self.service_named(service_name(kind))
        return service

    def service_named(self, name: str) -> Any:
        return next((x.offer.services[name] for x in self.loaded if name in x.offer.services), None)

    async def unreadable_files(self) -> list[Path]:
        """The files that permission rules keep from the model."""
        permissions = self.service(Permissions)
        return await permissions.unreadable(self.loaded[0].ctx) if permissions else []

    @property
    def renderers(self) -> Renderers:
        return Renderers(
            self.merged(lambda offer: offer.message_renderers),
            self.merged(lambda offer: offer.tool_renderers),
        )

    @property
    def package_reviewers(self) -> dict[str, Callable[[PackagePart], PartReview]]:
        return self.merged(lambda offer: offer.package_reviewers)

    @property
    def shortcuts(self) -> list[Shortcut]:
        return [
            Shortcut(key, h.description, partial(x.guarded, key, h.function, x.ctx))
            for x in self.loaded
            for key, h in x.offer.shortcuts.items()
        ]

    async def load(
        self, sources: Iterable[Source], inline: Sequence[Activate], ctx: Context
    ) -> None:
        """Activate those that are new, and put all in the given order."""
        present = {extension.path: extension for extension in self.loaded}
        wanted = {source.path: (source, None) for source in sources}
        given = {(s := _inline_source(n, f)).path: (s, f) for n, f in enumerate(inline, 1)}
        order = {**given, **wanted}
        for path, (source, activate) in order.items():
            if path not in present and str(path) not in self.failed:
                await self._activate(LoadedExtension(self, source, ctx), activate)
        guards = (x.path for x, _ in wanted.values() if x.source == "bundled")
        failures = (self.failed.get(str(path)) for path in guards if path.name in _GUARDS)
        self.broken_guard = "\n".join(filter(None, failures)) or None
        places = {path: place for place, path in enumerate(order)}
        self.loaded.sort(key=lambda extension: places.get(extension.path, len(places)))
        self._refresh()

    async def unload(self) -> None:
        ending, self.loaded = self.loaded, []
        self._reloaded = True
        self.failed.clear()
        self.lost_guards.clear()
        self.broken_guard = "extensions are being loaded again"
        self.started.clear()
        self._refresh()
        for extension in ending:
            await extension.end()
        if any(extension.source.source != "bundled" for extension in ending):
            loader.flush_open_files()

    def show_error(self, extension: LoadedExtension, where: str, problem: str) -> None:
        self.errors.notify(ExtensionError(str(extension.path), where, problem))
        if self._audience.mode != "rpc":  # its clients get the event
            self._audience.ui.notify(f"Extension {extension.name} ({where}): {problem}", "error")

    def require_guards(self) -> None:
        if self.broken_guard:
            raise OmkError(f"omk does not start without its guards. {self.broken_guard}")

    def offer_changed(self, loop: asyncio.AbstractEventLoop) -> None:
        self._handlers = None
        self.revision += 1
        if self.started.is_set():
            if asyncio._get_running_loop() is loop:
                self._refresh()
            else:  # from a tool's thread
                loop.call_soon_threadsafe(self._refresh)

    def clashes(self) -> list[str]:
        owners: dict[str, str] = {}
        return [
            f'The tool "{name}" of {extension.name} is ignored: {owners[name]} has that name first.'
            for extension in self.loaded
            for name in extension.offer.tools
            if owners.setdefault(name, str(extension.path)) != str(extension.path)
        ]

    async def _activate(self, extension: LoadedExtension, activate: Activate | None) -> None:
        try:
            if activate is None:
                extension.module = loader.import_source(extension.source)
                name = (extension.source.entry_point or "").partition(":")[2]
                activate = getattr(extension.module, name or "activate", None)
            if not callable(activate):
                raise TypeError("it has no function activate(omk)")
            limit = asyncio.timeout(ACTIVATION_SECONDS)
            try:
                async with limit:
                    await call(activate, Extension(extension))
            except TimeoutError:
                if limit.expired():
                    raise TimeoutError(f"activate took over {ACTIVATION_SECONDS} s") from None
                raise
        except (Exception, SystemExit) as error:
            await extension.end()
            if isinstance(error, UsageError) and not self._reloaded:
                raise
            # At the start, `require_guards` says it, as the reason why there is no session.
            fatal = extension.guards and not self._reloaded
            self.failed[str(extension.path)] = extension.report(
                "not loaded", error, aloud=not fatal
            )
            self.flags.withdraw(extension.name)
            if loader.may_guard(extension.source):
                self.lost_guards.append(
                    f"omk does not run unattended without the extension {extension.name}, which "
                    "may be a guard. Mend it, or leave it out."
                )
        else:
            self.loaded.append(extension)
            self.revision += 1

    def _refresh(self) -> None:
        self._handlers = None
        self.revision += 1
        models = self._models
        wanted = self.merged(lambda offer: offer.providers)
        for name in [name for name, was in self._providers.items() if wanted.get(name) is not was]:
            models.unregister(name)
            del self._providers[name]
        for name, (config, stream) in wanted.items():
            if name not in self._providers:
                self._providers[name] = wanted[name]
                try:
                    models.register(name, config, stream)
                except OmkError as error:
                    owner = next(x for x in self.loaded if name in x.offer.providers)
                    owner.report("provider", error)
        self.changed.notify()


def _inline_source(number: int, activate: Activate) -> Source:
    name = getattr(activate, "__name__", "inline")
    return Source(Path(f"<inline {number}>", name), "library", "temporary", "top-level")
