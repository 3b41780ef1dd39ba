"""Keeps what surrounds the transcript up to date with the session and its settings."""

import asyncio
from collections.abc import Sequence
from time import monotonic

from omk.agent import events as loop
from omk.api import events
from omk.api.services.snapshots import Snapshots
from omk.config import installation
from omk.config.settings.definitions import Settings
from omk.errors import OmkError
from omk.runtime.session import Session
from omk.system.wording import and_more
from omk.view.chrome.footer import footer_lines
from omk.view.chrome.header import header_lines
from omk.view.chrome.working import FRAME_SECONDS, WorkingLine, queue_lines
from omk.view.interactive_ui import InteractiveUI
from omk.view.launch import LaunchConfig
from omk.view.text.columns import ColumnLayout
from omk.view.text.line import row_of, spread
from omk.view.text.rows import Run, TextRow
from omk.view.theme import load_theme
from omk.view.titles import TitleWriter

_POLL_SECONDS = 1.0
"""For what changes without an event: the theme's file, the git branch, a dialog's time limit."""
_FRAME_SECONDS = 1 / 30
_MIN_HEIGHT_FOR_GAP = 24
_STREAMING_EVENTS = (loop.MessageUpdate, loop.ToolExecutionUpdate, events.BashExecutionUpdate)
_STEP_EVENTS = (
    loop.TurnStart,
    loop.TurnEnd,
    loop.MessageStart,
    loop.MessageEnd,
    loop.ToolExecutionStart,
    loop.ToolExecutionEnd,
    loop.ToolCallEvent,
    loop.ToolCheck,
    loop.ToolResultEvent,
    events.ContextEvent,
    events.BeforeProviderRequest,
    events.AfterProviderResponse,
    events.PanelUpdate,
)


class Presenter:
    """The listener that keeps the header, footer and working line up to date.

    A front end's subclass adds `height` and `paint`. Call `start` before the session starts.
    """

    def __init__(self, ui: InteractiveUI, session: Session, launch: LaunchConfig) -> None:
        self._ui = ui
        self._session = session
        self._launch = launch
        self._working = WorkingLine(session)
        self._settings: Settings | None = None
        self._header: Sequence[list[Run]] | None = None
        self._stale = self._redraw_scheduled = True
        self._theme_missing = self._spinning = False
        self._told_of_upgrade = False
        self._timer: asyncio.TimerHandle | None = None
        self._drawn_at = self._checked_at = 0.0

    @property
    def height(self) -> int:
        """The terminal's height in rows."""
        raise NotImplementedError

    def paint(self, everything: bool) -> None:
        """Show `above` anew, and with `everything` also `below`, `footer` and the dialog."""
        raise NotImplementedError

    def settings_changed(self, before: Settings | None, now: Settings) -> None:
        """For the settings that only one front end has. `before` is None at the start."""

    def default_header(self) -> list[list[Run]]:
        return header_lines(self._session, self._ui.keymap, self._launch.verbose)

    def default_footer(self, width: int) -> list[list[Run]]:
        return footer_lines(self._session, self._ui.statuses, width)

    def start(self) -> None:
        session = self._session
        transcript = self._ui.transcript
        transcript.cwd = session.cwd
        transcript.renderers = lambda: session.workspace.extensions.renderers
        transcript.connect(
            session.toolbox.effects_of, lambda: session.workspace.extensions.service(Snapshots)
        )
        session.subscribe(self._on_event)
        session.subscribe(TitleWriter(session).watch)
        session.workspace.client.catches_up = True
        self._draw()

    def changed(self) -> None:
        """Draw soon. However often this is called, that happens at most 30 times a second."""
        if not self._redraw_scheduled:
            self._stale = self._redraw_scheduled = True
            self._draw_in(self._drawn_at + _FRAME_SECONDS - monotonic())

    def stop(self) -> None:
        """Call it before the session closes, since a closed one has lost its extensions."""
        self._ui.transcript.disconnect()
        self._redraw_scheduled = True
        if self._timer:
            self._timer.cancel()

    def _on_event(self, event: loop.Event) -> None:
        self._ui.transcript.apply(event)
        self._working.apply(event)
        if isinstance(event, _STREAMING_EVENTS):
            return
        if self._spinning and isinstance(event, _STEP_EVENTS):
            self._stale = True  # the spinner's next frame is soon enough
            return
        if isinstance(event, events.SessionStart | events.SessionTreeEvent):
            self._ui.transcript.load(self._session.tree)
        match event:
            case events.SessionStart(reason="startup" | "reload"):
                self._check_keymap(again=event.reason == "reload")
            case events.SessionShutdown(reason="reload"):
                self._ui.forget_extensions()
            case events.ModelSelect(model):
                self._session.workspace.client.preload(model)
            case loop.AgentStart():
                self._ui.notifier.run_started()
        self.changed()

    def _check_keymap(self, again: bool) -> None:
        keymap = self._ui.keymap
        if again:
            keymap.reload()
        for warning in keymap.warnings:
            self._ui.notify(warning, "warning")
        for shortcut in self._session.workspace.extensions.shortcuts:
            if problem := keymap.shortcut_problem(shortcut.key):
                self._ui.notify(f"The shortcut {shortcut.key} is ignored: {problem}.", "warning")

    def _draw_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(max(seconds, 0), self._draw)

    def _draw(self) -> None:
        now = monotonic()
        stale = self._stale
        self._stale = False
        self._drawn_at = now
        self._redraw_scheduled = False
        self._spinning = self._working.active
        self._draw_in(FRAME_SECONDS if self._spinning else _POLL_SECONDS)
        self._working.message = self._ui.working_message
        if due := now - self._checked_at >= _POLL_SECONDS:
            self._checked_at = now
            self._reload_theme()
            self._check_installation()
        if stale or due:
            self._apply_settings()
        if stale:
            self._show_header()
            dialog = self._ui.dialogs.current
            is_asking = dialog is not None and dialog.asks
            self._ui.notifier.update(self._session, is_asking, self._ui.title)
        self.paint(stale or due)

    def _apply_settings(self) -> None:
        before = self._settings
        now = self._session.settings.current
        files = self._session.workspace.project.resources.theme_files
        known = self._ui.theme_files
        self._settings = now
        self._ui.theme_files = files
        if before is None or before.theme != now.theme:
            self._choose_theme(self._launch.theme if before is None else None, now)
        elif files != known and self._theme_missing:  # an extension may have brought it
            self._choose_theme(self._launch.theme, now)
        if before is None or before.hide_thinking_block != now.hide_thinking_block:
            self._ui.transcript.set_hide_thinking(now.hide_thinking_block)
        self._ui.transcript.set_code_indent(now.markdown.code_block_indent)
        if before != now:
            self.settings_changed(before, now)

    def _choose_theme(self, asked: str | None, settings: Settings) -> None:
        self._theme_missing = False
        try:
            self._ui.use_theme(load_theme(asked or settings.theme, self._ui.theme_files))
        except OmkError as error:
            self._theme_missing = True
            self._ui.notify(str(error), "warning")

    def _reload_theme(self) -> None:
        try:
            if theme := self._ui.theme.reloaded():
                self._ui.use_theme(theme)
        except OmkError as error:
            self._ui.notify(str(error), "warning")

    def _check_installation(self) -> None:
        if not self._told_of_upgrade and installation.is_replaced():
            self._told_of_upgrade = True
            self._ui.notify(installation.REPLACED, "warning")

    def _show_header(self) -> None:
        header = self._ui.header
        if header is None:
            header = self.default_header()
        if header != self._header:
            self._header = header
            self._ui.transcript.set_header(header)

    def above(self, width: int) -> list[TextRow]:
        """The rows above the editor. The last is always there, so a flash moves nothing."""
        keymap = self._ui.keymap
        working = self._working.line(keymap)
        flash = [(self._ui.flashed, "muted")]
        if (dialog := self._ui.dialogs.current) and dialog.asks:
            working = []  # omk is waiting, and Escape would close the dialog instead
        last = spread(working, flash, width) if working else flash
        lines = [
            *self._tables(width),
            *self._widgets("aboveEditor"),
            *queue_lines(self._session, keymap),
            last,
        ]
        parted = (working or len(lines) > 1) and self.height >= _MIN_HEIGHT_FOR_GAP
        return self._rows([[], *lines] if parted else lines, width)

    def below(self, width: int) -> list[TextRow]:
        return self._rows(self._widgets("belowEditor"), width)

    def footer(self, width: int) -> list[TextRow]:
        lines = self._ui.footer
        if lines is None:
            lines = self.default_footer(width)
        return self._rows(lines[: self._max_rows], width)

    def _tables(self, width: int) -> list[list[Run]]:
        if self._ui.dialogs.current:  # it needs the room
            return []
        lines: list[list[Run]] = []
        for columns in self._ui.tables.values():
            layout = ColumnLayout(columns, width)
            lines += [row.runs for row in layout.rows()]
            hidden = len(columns) - len(layout.shown)
            lines.append([(f"… {and_more(hidden)}", "dim")] if hidden else [])
        return lines[: self.height // 2]

    def _widgets(self, placement: str) -> list[list[Run]]:
        found = self._ui.widgets.values()
        lines: list[list[Run]] = [
            line for place, own in found if place == placement for line in own
        ]
        if len(lines) > (limit := self._max_rows):
            lines[limit - 1 :] = [[(f"… {and_more(len(lines) - limit + 1)} lines", "dim")]]
        return lines

    @property
    def _max_rows(self) -> int:
        return max(3, self.height // 4)

    def _rows(self, lines: Sequence[list[Run]], width: int) -> list[TextRow]:
        return [row_of(line, width) for line in lines]
