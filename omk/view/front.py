"""What the full-screen app and the inline mode offer beyond `UI`, for the commands they share."""

from collections.abc import Sequence
from pathlib import Path

from omk.api.ui import UI
from omk.config.keys import Keymap
from omk.errors import OmkError
from omk.view.theme import Theme, load_theme


class FrontEnd(UI):
    interactive = True
    keymap: Keymap
    theme: Theme
    theme_files: Sequence[Path] = ()
    """The user's own themes: keep it equal to `session.resources.theme_files`."""

    def use_theme(self, theme: Theme) -> None:
        """Extend this to draw everything again."""
        self.theme = theme

    def set_theme(self, name: str) -> bool:
        try:
            self.use_theme(load_theme(name, self.theme_files))
        except OmkError:
            return False
        return True

    def flash(self, message: str) -> None:
        """A remark that need not be kept, such as the answer to a key."""
        self.notify(message)

    async def copy(self, text: str) -> None:
        """Put `text` on the clipboard, and tell the user how that went."""
        raise NotImplementedError

    def offers(self, action: str) -> bool:
        """Whether an action of keybindings.json means anything in this front end."""
        return True

    def perform(self, action: str) -> bool:
        """Do what the action's key does. False if that is nothing just now."""
        return False

    def show_sidebar(self, shown: bool | None) -> bool:
        """None is the opposite of how it is now. Returns whether it is shown."""
        return False
