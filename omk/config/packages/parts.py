"""What a package hands to the extension that reads it, and what that extension says of it."""

import contextlib
from pathlib import Path
from typing import Any

from msgspec import Struct

from omk.config.resources.source import Kind, Scope
from omk.system.patterns import lazy_pattern

_VARIABLE = lazy_pattern(r"\$\{(CLAUDE_PLUGIN_ROOT|CLAUDE_PLUGIN_DATA|user_config\.\w+)\}")
OPTION_PREFIX = "user_config."


class PackagePart(Struct, frozen=True, kw_only=True):
    """One file of an installed package or plug-in, such as a role or a table of hooks."""

    kind: Kind
    path: Path
    value: Any = None
    """For hooks, MCP servers and language servers: the table, by event or by name."""
    plugin: str | None = None
    """The name of its plug-in, which comes before the names of all that the part defines."""
    scope: Scope = "user"
    variables: dict[str, str] = {}
    """The values of `CLAUDE_PLUGIN_ROOT`, `CLAUDE_PLUGIN_DATA` and each `user_config.KEY`."""

    def qualified(self, name: str) -> str:
        """`plugin:name`. In one of omk's own packages, the name stays as it is."""
        return f"{self.plugin}:{name}" if self.plugin else name

    def expand(self, text: str) -> str:
        """`text` with the value of each `${VARIABLE}` that the package has."""
        return _VARIABLE.sub(lambda found: self.variables.get(found[1], found[0]), text)

    def unset_options(self, text: str) -> list[str]:
        """The options that `text` needs and the user has not given."""
        unset = (name for name in _VARIABLE.findall(text) if name not in self.variables)
        return [*dict.fromkeys(name.removeprefix(OPTION_PREFIX) for name in unset)]

    def environment(self) -> dict[str, str]:
        """The variables for a program of the package. This creates its data folder."""
        if data := self.variables.get("CLAUDE_PLUGIN_DATA"):
            with contextlib.suppress(OSError):  # the program reports it, if it needs the folder
                Path(data).mkdir(mode=0o700, parents=True, exist_ok=True)
        return {
            name.replace(OPTION_PREFIX, "CLAUDE_PLUGIN_OPTION_").upper(): value
            for name, value in self.variables.items()
        }


class PartReview(Struct, kw_only=True):
    """What an extension would make of a part. Working it out must run nothing of the package."""

    names: list[str] = []
    """Each thing that loads: a role, a hook, a server."""
    runs: list[str] = []
    """Each command or address, whole. The user sees these before the package is installed."""
    problems: list[str] = []
    """What omk cannot load or does not act on. Each names its file."""
    prompt: str = ""
    """The text that the part adds to every request."""
    tool_prefixes: list[str] = []
    """How the names of the tools that it adds begin."""
