"""What an interactive front end is started with."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from omk.ai.messages import Image
from omk.api.ui import UI
from omk.runtime.session import Session


class LaunchConfig(Struct):
    """The session opener and the command line's choices, for an interactive front end."""

    open: Callable[[UI], Awaitable[Session]]
    """The session, with its commands, not yet started. May ask about trust. Raises OmkError."""
    prompts: list[str] = []
    """To send one after another. Read this and `images` after `open`."""
    images: list[Image] = []
    """They go with the first prompt."""
    verbose: bool = False
    resume: bool = False
    """Begin with the session picker."""
    theme: str | None = None
    """In place of the setting."""
    welcome: Callable[[Session], Awaitable[None]] | None = None
    """Asks the first start's questions, once there is a model and unless there is a prompt."""
    piped: bool = False
    """The first prompt holds piped text, so it never names a command."""
