"""What a caller can ask of a new session: the command line's flags, or a program's arguments."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import field

from omk.agent.tool import Tool
from omk.ai.model import ThinkingLevel
from omk.config.resources.source import ResourceOptions


class SessionOptions(ResourceOptions, kw_only=True):
    """The folder, model, tools and conversation that a session starts with."""

    cwd: Path = field(default_factory=Path.cwd)
    trust: bool | None = None
    """Settles the project's trust for this session only."""
    quiet: bool = False
    """Only looking: say nothing of an untrusted project, and install no missing package."""
    background: bool = False
    """Nobody sees it start, so a fault in the set-up is an error and not a warning."""
    settings: Mapping[str, Any] = {}
    """Overrides, with keys as in settings.json."""

    model: str | None = None
    route: str | None = None
    provider: str | None = None
    thinking: ThinkingLevel | None = None
    api_key: str | None = None
    models: Sequence[str] = ()

    tools: Sequence[Tool | Callable[..., Any]] = ()
    """Added to omk's own."""
    active_tools: Sequence[str] | None = None
    exclude_tools: Sequence[str] = ()
    builtin_tools: bool = True
    toolsets: Sequence[str] = ()

    extensions: Sequence[str | Path | Callable[..., Any]] = ()  # type: ignore[assignment]
    """Paths, package sources, or `activate` functions."""
    bundled: Sequence[str] | None = None
    """The names of the bundled extensions to load. None is all."""

    persist: bool = True
    session: str | Path | None = None
    """A file, an id or the start of one."""
    session_id: str | None = None
    continue_recent: bool = False
    fork: str | Path | None = None
    session_dir: str | Path | None = None
    name: str | None = None

    def resource_options(self) -> ResourceOptions:
        """Those that choose resources. An extension that is given as a function is none."""
        shared = {name: getattr(self, name) for name in ResourceOptions.__struct_fields__}
        shared["extensions"] = [given for given in self.extensions if not callable(given)]
        return ResourceOptions(**shared)
