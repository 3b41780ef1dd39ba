"""The object that `activate` receives. It records what an extension offers; the host uses it."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar, overload

from msgspec import Struct

from omk.agent.events import Event
from omk.agent.tool import Tool, ToolResult
from omk.ai.messages import CustomMessage
from omk.ai.request import StreamFunction
from omk.api._panel_check import checked
from omk.api.agents import Errand
from omk.api.command import Complete
from omk.api.context import Context
from omk.api.tools import tool as make_tool
from omk.api.ui import Document, Line, Panel
from omk.config.packages.parts import PackagePart, PartReview
from omk.config.resources.source import Kind
from omk.config.settings.sections import SettingsSection
from omk.system.wording import closest, did_you_mean

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
FlagValue = TypeVar("FlagValue", bool, str, list[str])

Rendered = Document | Sequence[Line] | None
"""None leaves the drawing to omk."""
MessageRenderer = Callable[[CustomMessage, bool], Rendered]
ToolRenderer = Callable[[dict[str, Any], ToolResult | None, bool], Rendered]


class Handler(Struct):
    """A registered command, shortcut or subcommand."""

    function: Callable[..., Any]
    description: str = ""
    hint: str = ""
    complete: Complete | None = None
    fallback: bool = False


class Offer(Struct):
    """All that one extension has registered."""

    handlers: list[tuple[str, Callable[..., Any]]] = []
    tools: dict[str, Tool] = {}
    toolsets: dict[str, str] = {}
    toolset_loaders: dict[str, Callable[[Context], None]] = {}
    outside_agents: dict[str, Callable[[Errand], Awaitable[str]]] = {}
    commands: dict[str, Handler] = {}
    shortcuts: dict[str, Handler] = {}
    subcommands: dict[str, Handler] = {}
    providers: dict[str, tuple[Mapping[str, Any], Any]] = {}
    message_renderers: dict[str, MessageRenderer] = {}
    tool_renderers: dict[str, ToolRenderer] = {}
    panels: dict[str, Panel] = {}
    services: dict[str, Any] = {}
    toolsets_on: dict[str, bool] = {}
    package_reviewers: dict[str, Callable[[PackagePart], PartReview]] = {}
    hiders: list[Callable[[str], bool]] = []


class Host(Protocol):
    """The host's side of one extension."""

    offer: Offer

    def changed(self) -> None: ...
    def flag(self, name: str, default: FlagValue, description: str) -> FlagValue: ...
    def flag_given(self, name: str) -> bool: ...
    def section(self, name: str, shape: type[T]) -> T: ...
    def sections(self, key: str, untrusted: bool) -> list[SettingsSection]: ...
    def package_parts(self, kind: Kind) -> list[PackagePart]: ...
    def service(self, name: str) -> Any: ...
    def handling(self, event: str) -> list[str]: ...
    def background(self, job: Callable[[Context], Awaitable[None]]) -> asyncio.Task[None]: ...


class Extension:
    """What `activate` receives. All of it can also be called later, from a handler or command."""

    def __init__(self, host: Host) -> None:
        """:meta private:"""
        self._host = host
        self._offer = host.offer

    def on(self, event: str) -> Callable[[F], F]:
        """Register `handler(event, ctx)`. A name with a colon is a `CustomEvent`."""
        if ":" not in event and event not in _OWN_EVENTS and event not in (known := event_names()):
            advice = did_you_mean(closest(event, known), quoted=True)
            raise ValueError(f'there is no event "{event}". {advice}'.rstrip())

        def register(function: F) -> F:
            self._offer.handlers.append((event, function))
            self._host.changed()
            return function

        return register

    @overload
    def tool(self, function: F, /, **options: Any) -> F: ...
    @overload
    def tool(self, function: Tool, /) -> Tool: ...
    @overload
    def tool(self, /, **options: Any) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Any) -> Any:
        """Register a function, with the options of `omk.api.tool`, or a finished Tool."""
        if function is None:
            return lambda later: self.tool(later, **options)
        made = function if isinstance(function, Tool) else make_tool(function, **options)
        self._put(self._offer.tools, _named(made.name, "tool", r"[A-Za-z0-9_-]{1,64}"), made)
        return function

    def remove_tool(self, name: str) -> None:
        """Take back a tool that this extension has registered."""
        self._put(self._offer.tools, name, None)

    def hide_tools(self, hidden: Callable[[str], bool]) -> None:
        """Keep the tools for whose name this is true out of every request."""
        self._offer.hiders.append(hidden)
        self._host.changed()

    def toolset(
        self,
        name: str,
        description: str,
        load: Callable[[Context], None] | None = None,
        *,
        on: bool = False,
    ) -> None:
        """Describe a set of tools that stay off until `--with name` or the like asks for them.

        `load(ctx)` registers them. It is called once, when the set is first on or listed. With
        `on`, the set is on unless the user switches it off.
        """
        self._put(self._offer.toolsets_on, name, on)
        self._put(self._offer.toolset_loaders, name, load)
        self._put(self._offer.toolsets, _named(name, "toolset"), description)

    def command(
        self, name: str, *, hint: str = "", complete: Complete | None = None, fallback: bool = False
    ) -> Callable[[F], F]:
        """Register `command(args, ctx)` as `/name`. Its docstring describes it.

        A `fallback` leaves the name to any other command or prompt template that has it.
        """
        name = _named(name, "command")
        return self._handler(self._offer.commands, name, hint, complete, fallback)

    def remove_command(self, name: str) -> None:
        """Take back a command that this extension has registered."""
        self._put(self._offer.commands, name, None)

    def shortcut(self, key: str) -> Callable[[F], F]:
        """Register `shortcut(ctx)` for a key such as `ctrl+alt+t`."""
        return self._handler(self._offer.shortcuts, key)

    def subcommand(self, name: str) -> Callable[[F], F]:
        """Register `run(argv)` or `(argv, ctx)` as `omk name ...`.

        It may return an exit code, or a list of arguments that omk is then started with.
        """
        return self._handler(self._offer.subcommands, _named(name, "subcommand"))

    def flag(self, name: str, default: FlagValue, description: str = "") -> FlagValue:
        """Declare `--name` and return its value.

        A bool is a switch, a str takes a value, and a list collects the value of each use.
        Raise UsageError from `activate` to refuse a value: omk then does not start.
        """
        return self._host.flag(_named(name.removeprefix("--"), "flag"), default, description)

    def flag_given(self, name: str) -> bool:
        """Whether `--name` is on the command line. It may be one of omk's own."""
        return self._host.flag_given(name.removeprefix("--"))

    def extensions_handling(self, event: str) -> list[str]:
        """The names of the user's and the project's extensions that have a handler for `event`."""
        return self._host.handling(event)

    def settings(self, key: str, shape: type[T]) -> T:
        """The extension's own key of settings.json, checked against a dataclass or Struct."""
        return self._host.section(key, shape)

    def settings_sections(self, key: str, *, untrusted: bool = False) -> list[SettingsSection]:
        """A key as each file has it now, Claude Code's included: unmerged, the weakest first.

        `untrusted` adds an untrusted project's, whose `trusted` is False.
        """
        return self._host.sections(key, untrusted)

    def package_parts(self, kind: Kind) -> list[PackagePart]:
        """The files of one kind in the packages and plug-ins that are on, the weakest first.

        The kinds are `agents`, `workflows`, `hooks`, `mcp`, `lsp`, `bin`, `skills` and `prompts`.
        """
        return self._host.package_parts(kind)

    def package_reviewer(self, kind: Kind, review: Callable[[PackagePart], PartReview]) -> None:
        """Have `review(part)` say what such a file loads, runs and leaves out.

        `omk install`, `omk doctor` and /plugins show it. The part may not be installed yet.
        """
        self._put(self._offer.package_reviewers, kind, review)

    def provider(
        self, name: str, config: Mapping[str, Any] | None, stream: StreamFunction | None = None
    ) -> None:
        """Add or redirect a provider, with the fields of models.json. None takes it away."""
        self._put(self._offer.providers, name, None if config is None else (config, stream))

    def outside_agents(self, prefix: str, run: Callable[[Errand], Awaitable[str]]) -> None:
        """Have `run(errand)` answer for sub-agents whose model is `prefix/…`."""
        self._put(self._offer.outside_agents, _named(prefix, "prefix"), run)

    def message_renderer(self, custom_type: str) -> Callable[[F], F]:
        """Register `draw(message, expanded)` for custom messages of one type."""
        return lambda draw: self._put(self._offer.message_renderers, custom_type, draw)

    def tool_renderer(self, name: str) -> Callable[[F], F]:
        """Register `draw(args, result, expanded)`; `result` is None until the call has one."""
        return lambda draw: self._put(self._offer.tool_renderers, name, draw)

    def set_panel(self, key: str, panel: Panel | None) -> None:
        """Show, replace or (with None) remove a sidebar panel."""
        self._put(self._offer.panels, key, None if panel is None else checked(panel))

    def provide(self, kind: type | str, service: object) -> None:
        """Offer `service` to other extensions, as the Protocol or class `kind`, or by a name.

        Derive the service's class from the Protocol, and a type checker holds it to it.
        """
        self._put(self._offer.services, service_name(kind), service)

    # `Callable[..., T]` stands for `type[T]`, which type checkers refuse for a Protocol.
    @overload
    def service(self, kind: str) -> Any: ...
    @overload
    def service(self, kind: Callable[..., T]) -> T | None: ...
    def service(self, kind: Callable[..., Any] | str) -> Any:
        """What an extension provides as `kind`, or None. Ask after `activate`: all are loaded then.

        A type stands for its name in snake case: `service(Snapshots)` finds the same object as
        `service("snapshots")`, and tells a type checker what it is.
        """
        return self._host.service(service_name(kind))

    def background(self, job: Callable[[Context], Awaitable[None]]) -> asyncio.Task[None]:
        """Run `job(ctx)` once the session is up. It is cancelled on reload and on exit."""
        return self._host.background(job)

    def _handler(
        self,
        table: dict[str, Handler],
        key: str,
        hint: str = "",
        complete: Complete | None = None,
        fallback: bool = False,
    ) -> Callable[[F], F]:
        def register(function: F) -> F:
            description = (inspect.getdoc(function) or "").partition("\n")[0]
            self._put(table, key, Handler(function, description, hint, complete, fallback))
            return function

        return register

    def _put(self, table: dict[str, Any], key: str, value: T) -> T:
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
        self._host.changed()
        return value


def service_name(kind: Callable[..., Any] | str) -> str:
    """The key of a service in the table that extensions share."""
    if isinstance(kind, str):
        return kind
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind.__name__).lower()


def event_names(base: type[Event] = Event) -> list[str]:
    """The names of all events that derive from `base`."""
    tags = [kind.__struct_config__.tag for kind in base.__subclasses__()]
    below = [name for kind in base.__subclasses__() for name in event_names(kind)]
    return [tag for tag in tags if isinstance(tag, str)] + below


_OWN_EVENTS = frozenset(event_names())


def _named(name: object, kind: str, pattern: str = r"\w[\w:.-]*") -> str:
    if not isinstance(name, str):
        raise TypeError(f'a {kind} needs a name: write @omk.{kind}("name")')
    if not re.fullmatch(pattern, name):
        raise ValueError(f'"{name}" cannot name a {kind}: use letters, digits, "_" and "-"')
    return name
