"""`omk.api.UI` for the full-screen app. It opens dialogs, and keeps what is to be shown."""

import asyncio
from collections.abc import Callable, Sequence
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from omk.api.ui import Document, Level, Line, Picker, Span
from omk.config.keys import load_keymap
from omk.errors import OmkError
from omk.tui.editor.widget import Editor
from omk.view.front import FrontEnd
from omk.view.spans import spans
from omk.view.theme import Theme, load_theme

if TYPE_CHECKING:
    from omk.tui.app import OmkApp

T = TypeVar("T")
Lines = list[list[Span]]

FLASH_SECONDS = 3.0


class ScreenUI(FrontEnd):
    """Lines are checked as they are set, so that a bad one fails in the code that gave it."""

    def __init__(self, app: "OmkApp") -> None:
        self._app = app
        self.keymap, self.theme = load_keymap(), load_theme()
        self.statuses: dict[str, str] = {}
        self.widgets: dict[str, tuple[str, Lines]] = {}
        self.header: list[Line] | None = None
        self.footer: Lines | None = None
        self.title: str | None = None
        self.working_message: str | None = None
        self._flash = "", 0.0
        self._copies: set[asyncio.Task[None]] = set()

    @property
    def flashed(self) -> str:
        message, until = self._flash
        return message if monotonic() < until else ""

    def notify(self, message: str, level: Level = "info") -> None:
        self._app.transcript.notice(str(message), level)
        if self._app.main.dialogs.current:  # which may leave no room for the transcript
            self.flash(str(message))

    def flash(self, message: str) -> None:
        self._flash = message, monotonic() + FLASH_SECONDS
        self._app.changed()

    async def pick(self, picker: Picker[T], *, timeout: float | None = None) -> T | None:
        from omk.tui.dialogs.picker import PickerDialog

        box = self._app.main.dialogs
        return await box.ask(PickerDialog(picker, self.keymap, self._app.changed), timeout)

    async def confirm(
        self, title: str, message: str | Document = "", *, timeout: float | None = None
    ) -> bool:
        from omk.tui.dialogs.questions import Confirm

        document = message if isinstance(message, Document) else Document(message)
        dialog = Confirm(title, self.keymap, document)
        return bool(await self._app.main.dialogs.ask(dialog, timeout))

    async def input(
        self,
        title: str,
        placeholder: str = "",
        *,
        value: str = "",
        secret: bool = False,
        timeout: float | None = None,
    ) -> str | None:
        from omk.tui.dialogs.questions import Input
        from omk.view.editing.field import Field

        dialog = Input(title, self.keymap, Field(self.keymap, value, secret), placeholder)
        return await self._app.main.dialogs.ask(dialog, timeout)

    async def editor(self, title: str, prefill: str = "") -> str | None:
        from omk.tui.dialogs.hosted import TextDialog

        dialog = self._app.inside(TextDialog, title, self.keymap, self.theme, prefill)
        return await self._app.main.dialogs.ask(dialog)

    async def show(self, title: str, document: Document) -> None:
        from omk.tui.dialogs.questions import Reader

        reader = Reader(title, self.keymap, document, lambda: self.copy_soon(document.text))
        await self._app.main.dialogs.ask(reader)

    async def overlay(self, factory: Callable[[Callable[[Any], None]], Any]) -> Any:
        from omk.tui.dialogs.hosted import Overlay, theme_widgets

        self._app.inside(theme_widgets, self._app, self.theme)
        return await self._app.main.dialogs.ask(self._app.inside(Overlay, self.keymap, factory))

    def set_status(self, key: str, text: str | None) -> None:
        if text is None:
            self.statuses.pop(key, None)
        else:
            self.statuses[str(key)] = str(text)
        self._app.changed()

    def set_widget(
        self,
        key: str,
        lines: Sequence[Line] | None,
        placement: Literal["aboveEditor", "belowEditor"] = "aboveEditor",
    ) -> None:
        if placement not in ("aboveEditor", "belowEditor"):
            raise ValueError('a widget is placed "aboveEditor" or "belowEditor"')
        if lines is None:
            self.widgets.pop(key, None)
        else:
            self.widgets[key] = placement, _checked(lines)
        self._app.changed()

    def set_title(self, title: str) -> None:
        self.title = str(title) or None
        self._app.changed()

    def set_working_message(self, text: str | None) -> None:
        self.working_message = text and str(text)
        self._app.changed()

    def editor_text(self) -> str:
        return self._app.main.editor.text

    def set_editor_text(self, text: str) -> None:
        self._app.inside(setattr, self._app.main.editor, "text", text)

    def set_header(self, lines: Sequence[Line] | None) -> None:
        self.header = None if lines is None else [*_checked(lines)]
        self._app.changed()

    def set_footer(self, lines: Sequence[Line] | None) -> None:
        self.footer = None if lines is None else _checked(lines)
        self._app.changed()

    def set_editor(self, factory: Callable[[type[Any]], type[Any]] | None) -> None:
        kind = factory(Editor) if factory else Editor
        if not (isinstance(kind, type) and issubclass(kind, Editor)):
            raise TypeError("set_editor needs a function that returns a subclass of what it gets")
        if kind is not type(self._app.main.editor):
            self._app.inside(lambda: self._app.use_editor(kind(self.keymap, self.theme)))

    def use_theme(self, theme: Theme) -> None:
        super().use_theme(theme)
        self._app.inside(self._app.main.set_theme, theme)

    def forget_extensions(self) -> None:
        """Drop what extensions have put on the screen. A reload has ended them."""
        self.statuses.clear()
        self.widgets.clear()
        self.header = self.footer = self.title = self.working_message = None
        self.set_editor(None)

    async def copy(self, text: str) -> None:
        from omk.view.clipboard import copy

        try:
            self.flash(await copy(text, self._write))
        except OmkError as error:
            self.notify(str(error), "error")

    def _write(self, sequence: str) -> None:
        self._app.write(sequence)

    def copy_soon(self, text: str) -> None:
        self._copies.add(task := asyncio.create_task(self.copy(text)))
        task.add_done_callback(self._copies.discard)

    def show_sidebar(self, shown: bool | None) -> bool:
        sidebar = self._app.main.sidebar
        shown = not sidebar.display if shown is None else shown
        sidebar.want(shown)
        if shown and not sidebar.display:  # there is no room to dock it
            sidebar.enter()
        return shown

    def perform(self, action: str) -> bool:
        return self._app.inside(self._app.perform, action)


def _checked(lines: Sequence[Line]) -> Lines:
    return [spans(line) for line in (lines.splitlines() if isinstance(lines, str) else lines)]
