"""Which tools exist, and which of them the model is given."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

from omk.agent.tool import Effects, Tool
from omk.ai.messages import ToolCall
from omk.ai.model import Model
from omk.api.claude_code import names_of
from omk.config.settings.store import SettingsStore
from omk.errors import UsageError
from omk.runtime.conversation import Conversation
from omk.runtime.extensions.host import ExtensionHost
from omk.runtime.setup_record import Setup, last_setup
from omk.system.notifier import Notifier
from omk.system.wording import closest, did_you_mean
from omk.tools import builtin

SEARCH = "search"
"""The toolset of the built-in tools that are off by default."""
DEFAULT = "default"
"""For `--tools`: the usual ones, whatever the session had before."""

_load = cache(builtin.load)
_NEAR_MISS = 0.75


class Toolbox:
    """One session's tools: omk's, extensions' and a program's, with what is switched on."""

    def __init__(
        self,
        extensions: ExtensionHost,
        settings: SettingsStore,
        conversation: Conversation,
        cwd: Path,
        model: Callable[[], Model | None],
        only: Sequence[Tool] | None,
        companions: Callable[[], Sequence[Tool]],
        attended: bool,
    ) -> None:
        """With `only`, those are all its tools, whatever is registered or switched on.

        `companions` gives the tools that the system prompt refers to. They come with any tool
        that can read a file, unless they are switched off by name.
        """
        self._extensions = extensions
        self._settings = settings
        self._conversation = conversation
        self._cwd = cwd
        self._model = model
        self._companions = companions
        self._attended = attended
        self.changed = Notifier[()]()
        self._own = {tool.name: tool for tool in only or ()}
        self._only = None if only is None else set(self._own)
        self._switched: dict[str, bool] = {}
        self._toolsets: dict[str, bool] = {}
        self._chosen = Setup("")
        """What the user, rather than an extension, has chosen since omk started."""
        self._remembered = Setup("")
        """The same from the open session's earlier runs."""
        self._forgets = False
        """The user has given `--tools`, which takes the place of all that is remembered."""
        self._active: dict[str, Tool] | None = None
        self._active_for: object = None
        self.changed.subscribe(self._forget_active)
        conversation.switched.subscribe(self._recall)

    def add(self, tool: Tool) -> None:
        """A tool of the embedding program's. It replaces any other of that name."""
        self._own[tool.name] = tool
        self._forget_active()

    def names(self) -> list[str]:
        self._load_toolsets(lambda _: True)
        return _ordered(self._added())

    def all(self) -> list[Tool]:
        names, added = self.names(), self._added()
        return [added.get(name) or _load(name) for name in names]

    def search_tools(self) -> dict[str, Tool]:
        """grep, find and ls, on or not."""
        added = self._added()
        names = [name for name in builtin.NAMES if _toolset(name, added.get(name)) == SEARCH]
        return {name: added.get(name) or _load(name) for name in names}

    def active(self) -> dict[str, Tool]:
        """Each step asks several times, so the answer is kept while its inputs stay the same."""
        inputs = self._extensions.revision, self._settings.current, self._companions()
        if self._active is None or inputs != self._active_for:
            self._active = self._find_active()
            self._active_for = inputs
        return dict(self._active)

    def _forget_active(self) -> None:
        self._active = None

    def _find_active(self) -> dict[str, Tool]:
        self._load_toolsets(self._toolsets_on().__contains__)
        added = self._added()
        on = self._toolsets_on()  # again, since loading one may have switched another
        names = [name for name in _ordered(added) if self._is_on(name, added.get(name), on)]
        return {name: added.get(name) or _load(name) for name in names}

    def visible(self) -> list[Tool]:
        """The active tools that no extension hides. Guards still get a hidden one's call."""
        hiders = [hider for x in self._extensions.loaded for hider in x.offer.hiders]
        tools = list(self.active().values())
        return [x for x in tools if not any(hide(x.name) for hide in hiders)] if hiders else tools

    def listed(self) -> list[Tool]:
        """The tools whose definitions go to the model."""
        tools = self.visible()
        if self._prefers_patches():
            tools = [tool.alternate or tool for tool in tools]
        return [x for x in tools if not x.deferred] if any(x.forward for x in tools) else tools

    def effects_of(self, call: ToolCall) -> Effects:
        """What a stored call touched, as far as its tool still exists and says so."""
        tool = self._added().get(call.name)
        if tool is None and call.name in builtin.NAMES:
            tool = _load(call.name)
        if tool is None or tool.effects is None:
            return Effects()
        try:
            return tool.effects(call.arguments, self._cwd)
        except Exception:  # its arguments were invalid, so it never ran
            return Effects()

    def toolset_of(self, name: str) -> str | None:
        return _toolset(name, self._added().get(name))

    def toolsets(self) -> dict[str, str]:
        """Descriptions by name."""
        named = {tool.toolset: "" for tool in self._added().values() if tool.toolset}
        described = self._extensions.merged(lambda offer: offer.toolsets)
        return {SEARCH: "grep, find and ls", **named, **described}

    def toolset_on(self, name: str) -> bool:
        return name in self._toolsets_on()

    def _toolsets_on(self) -> set[str]:
        offers = (x.offer.toolsets_on for x in self._extensions.loaded)
        offered = (name for offer in offers if offer for name in offer if offer[name])
        by_default = dict.fromkeys([*self.configured_toolsets(), *offered], True)
        switched = by_default | self._remembered.toolsets | self._toolsets
        return {name for name, on in switched.items() if on}

    def configured_toolsets(self) -> list[str]:
        settings = self._settings.current
        interactive = settings.interactive_toolsets if self._attended else None
        return [*settings.toolsets, *(interactive or ())]

    def choose_toolset(self, name: str, on: bool = True) -> None:
        self.set_toolset(name, on)
        self._chosen.toolsets[name] = on

    def choose_only(self, names: Sequence[str]) -> None:
        self._forgets = True
        if list(names) != [DEFAULT]:
            self.set_active(names)
            self._chosen.only = self._known(names)

    def choice(self) -> Setup:
        """All that the user has chosen for this session, now or in its earlier runs."""
        old, new = self._remembered, self._chosen
        only = new.only if self._forgets else old.only
        return Setup("", old.toolsets | new.toolsets, old.tools | new.tools, only)

    def remembered_limit(self) -> str | None:
        """A sentence for the user, if earlier runs of the session leave it fewer tools."""
        old = self._remembered
        off = [name for name, on in old.tools.items() if not on and name not in self._switched]
        if old.only is not None:
            limit = f"with only {', '.join(self.active())}" if self.active() else "with no tools"
        elif off:
            limit = f"without {', '.join(off)}"
        else:
            return None
        return f"This session goes on {limit}, as it ran. Use --tools {DEFAULT} or /tools for more."

    def set_toolset(self, name: str, on: bool = True) -> None:
        _require("toolset", [name], self.toolsets())
        self._toolsets[name] = on
        self.changed.notify()

    def set_tool(self, name: str, on: bool) -> None:
        (name,) = self._known([name])
        self._switch({name: on})

    def exclude(self, name: str) -> None:
        """Keep a tool off, whether or not it exists: one command line may serve several set-ups.

        Raises UsageError for a near miss of a real name, since the tool meant would stay on.
        """
        added = self._added()
        own = name if name in added else builtin.main_name(name)
        meant = (
            [own] if own in _ordered(added) else [x for x in self.names() if name in names_of(x)]
        )
        is_unknown = not meant and not name.startswith("mcp__")
        if is_unknown and (near := closest(name, self.names(), _NEAR_MISS)):
            raise UsageError(f'There is no tool "{name}". {did_you_mean(near)}')
        self._switch(dict.fromkeys(meant or [name], False))

    def set_active(self, names: Sequence[str]) -> None:
        """Exactly these, also when more tools are registered later."""
        self._only, self._switched = set(self._known(names)), {}
        self.changed.notify()

    def drop_built_in(self) -> None:
        added = self._added()
        self._switch({name: False for name in builtin.DEFAULT if name not in added})

    def _switch(self, tools: dict[str, bool]) -> None:
        self._switched |= tools
        self._chosen.tools |= tools
        self.changed.notify()

    def _prefers_patches(self) -> bool:
        choice, model = self._settings.current.edit_tool, self._model()
        if choice == "auto":
            return model is not None and builtin.is_trained_on_patches(model)
        return choice == builtin.PATCH

    def _known(self, names: Sequence[str]) -> list[str]:
        """Raises UsageError for a name that no tool has."""
        added = self._added()
        names = [name if name in added else builtin.main_name(name) for name in names]
        if not set(names) <= set(_ordered(added)):
            _require("tool", names, self.names())
        return names

    def _load_toolsets(self, wanted: Callable[[str], bool]) -> None:
        for extension in self._extensions.loaded:
            if extension.offer.toolset_loaders:
                extension.load_toolsets(wanted)

    def _recall(self) -> None:
        self._remembered = Setup("") if self._forgets else last_setup(self._conversation.tree)
        self._forget_active()

    def _added(self) -> dict[str, Tool]:
        companions = {tool.name: tool for tool in self._companions()}
        return companions | self._extensions.merged(lambda offer: offer.tools) | self._own

    def _is_on(self, name: str, added: Tool | None, toolsets_on: set[str]) -> bool:
        if name in self._switched:
            return self._switched[name]
        if self._only is None and name in self._remembered.tools:
            return self._remembered.tools[name]
        if added and added in self._companions():
            return any(self._is_on(x, self._added().get(x), toolsets_on) for x in builtin.READING)
        toolset = _toolset(name, added)
        toolsets = [toolset] if toolset else []
        if added:
            toolsets += added.also_in
        if self._only is not None:
            return name in self._only or any(map(self._toolsets.get, toolsets))
        if self._remembered.only is not None:
            switched = self._remembered.toolsets | self._toolsets
            return name in self._remembered.only or any(map(switched.get, toolsets))
        return toolset is None or not toolsets_on.isdisjoint(toolsets)


def _ordered(added: dict[str, Tool]) -> list[str]:
    """In an order that does not depend on when each arrived, for the prompt cache's sake."""
    return [*builtin.NAMES, *sorted(added.keys() - set(builtin.NAMES))]


def _toolset(name: str, added: Tool | None) -> str | None:
    if added:
        return added.toolset
    return None if name in builtin.DEFAULT else SEARCH


def _require(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        # A server's tools are not known until it has connected.
        if name not in known and not (kind == "tool" and name.startswith("mcp__")):
            raise UsageError(f'There is no {kind} "{name}". Choose from: {", ".join(known)}.')
