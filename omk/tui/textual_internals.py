"""All of omk's use of Textual's private members. Check this file when upgrading Textual.

tests/tui/test_textual_internals.py fails on such a use anywhere else.
"""

import asyncio
import contextlib
import os
import signal
import sys
import termios
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import textual.screen
from rich.console import Console
from textual import _types, constants, events
from textual._xterm_parser import XTermParser
from textual.driver import Driver
from textual.drivers.linux_driver import LinuxDriver
from textual.filter import LineFilter
from textual.geometry import Size
from textual.keys import _character_to_key
from textual.message import Message

from omk.errors import OmkError
from omk.tui.log import open_log
from omk.tui.palette import NearestColours
from omk.tui.streams import StreamDiversion, TerminalOutput, point_standard_streams_at
from omk.view.editor.keystrokes import InputEvent, Key, Paste
from omk.view.terminal import modes
from omk.view.terminal.input import TerminalInput
from omk.view.terminal.lending import hang_up_on_borrowers
from omk.view.terminal.signals import exit_code_for
from omk.view.terminal.type_ahead import TypeAhead

# Textual's command palette takes one alias from `textual.types`, which would load six widgets.
sys.modules.setdefault("textual.types", _types)
from textual.app import App, SuspendNotSupported  # noqa: E402

if sys.modules["textual.types"] is _types:
    del sys.modules["textual.types"]

P = ParamSpec("P")
T = TypeVar("T")

_KITTY_FLAGS = modes.KITTY_DISAMBIGUATE | modes.KITTY_ALL_KEYS | modes.KITTY_TEXT
_NEAREST = NearestColours()
_DETACHED_SIZE = Size(120, 36)


def set_frame_period(seconds: float) -> None:
    textual.screen.UPDATE_PERIOD = seconds  # type: ignore[misc]


class EventTranslator:
    """A converter from omk's input events to Textual's.

    Textual's own parser loses some keys, so it is left only the mouse and the terminal's reports.
    """

    def __init__(self) -> None:
        self._reports = XTermParser()

    def translate(self, event: InputEvent) -> list[Message]:
        if isinstance(event, Key):
            return [key_event(event)]
        if isinstance(event, Paste):
            return [events.Paste(event.text)]
        messages = list(self._reports.feed(event.sequence))
        if not messages:  # the parser would hold an unknown sequence, and later type it
            self._reports = XTermParser()
        return [message for message in messages if not isinstance(message, events.Key)]


def key_event(key: Key) -> events.Key:
    if key.text not in ("", "\n"):
        return events.Key(_character_to_key(key.text), key.text)
    *modifiers, name = key.key.replace("++", "+plus").split("+")
    name = _character_to_key(name) if len(name) == 1 else name
    return events.Key("+".join([*sorted(modifiers), name]), key.text or None)


class TypedAhead(Message):
    """The keys and pastes from before the app was on the screen."""

    def __init__(self, events: list[Message]) -> None:
        super().__init__()
        self.events = events


class TerminalDriver(LinuxDriver):
    """Textual's terminal driver, changed so that nothing else can write to the screen or block it.

    Input is read on the event loop. Textual's input thread wakes ten times a second, delays the
    exit, and dies of a byte that is not UTF-8.
    """

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._output = TerminalOutput()
        self._file = self._output  # type: ignore[assignment]
        self._diversion = StreamDiversion()
        self._translator = EventTranslator()
        self._input = self._new_input()
        self.type_ahead = TypeAhead()
        self.is_detached = False
        """Whether the app runs without a terminal."""

    @property
    def active(self) -> bool:
        """Whether the app is on the screen."""
        return self._diversion.active

    @property
    def lent(self) -> bool:
        """Whether the app is suspended for another program."""
        return not self._auto_restart

    def start_application_mode(self) -> None:
        if self.active:  # a SIGCONT that followed no suspension
            return
        if self.is_detached:
            self.send_message(events.Resize(_DETACHED_SIZE, _DETACHED_SIZE))
            return
        typed, original_modes = self.type_ahead.hand_over()
        super().start_application_mode()  # type: ignore[no-untyped-call]
        if original_modes:
            self.attrs_before = original_modes
        if self._writer_thread is None or not self._writer_thread.is_alive():
            return  # continued in the background; `fg` brings us here again
        # omk's request for the kitty protocol replaces Textual's.
        self.write(modes.kitty_keys_off() + modes.modes_on(_KITTY_FLAGS))
        self._diversion.start()
        if typed:
            keys = map(self._translator.translate, self._input.decode(typed))
            self.send_message(TypedAhead([message for key in keys for message in key]))
        self._input.start()
        # On the loop: one plain handler can interrupt another, and the older size then wins.
        if callable(resized := signal.getsignal(signal.SIGWINCH)):
            self._loop.add_signal_handler(signal.SIGWINCH, resized, signal.SIGWINCH, None)

    def stop_application_mode(self) -> None:
        if self.is_detached:
            return
        self.write(modes.modes_off(kitty=False))  # Textual switches that protocol off
        super().stop_application_mode()
        self._diversion.stop()

    def leave_terminal(self, last_line: str | None) -> None:
        if self.lent:
            hang_up_on_borrowers()
        elif self.active:
            self.suspend_application_mode()
        self.is_detached = True
        if last_line:
            self._output.write(f"{last_line}\n")
            self._output.flush()
        with open(os.devnull, "r+b") as nothing, open_log() as log:  # noqa: PTH123
            self._output.point_at(nothing.fileno())
            point_standard_streams_at(log.fileno())
            os.dup2(nothing.fileno(), self.fileno)

    def take_terminal(self, descriptor: int) -> None:
        point_standard_streams_at(descriptor)
        self._input = reader = self._new_input()
        self._output.point_at(
            descriptor, lambda: self._loop.call_soon_threadsafe(self._on_stall, reader)
        )
        self.is_detached = False
        self.input_tty = True
        # What the last terminal reported of itself does not hold for this one.
        self._in_band_window_resize = self._mouse_pixels = False
        self._translator = EventTranslator()
        if not self.lent:  # or else the editor's end brings the app back
            self.start_application_mode()

    def disable_input(self) -> None:
        self._input.stop()
        super().disable_input()

    def run_input_thread(self) -> None:
        pass

    def capture_mouse(self, capture: bool) -> None:
        if not self.active:
            self._mouse = capture
        elif capture != self._mouse:
            self._disable_mouse_support()
            self._mouse = capture
            self._enable_mouse_support()

    def write(self, data: str) -> None:
        # While another program has the terminal, the stopped thread's queue would fill and block.
        if self._writer_thread and self._writer_thread.is_alive():
            super().write(data)

    def restore(self) -> None:
        """Hand the terminal back without the event loop. Safe to call from any thread."""
        if not self.active:
            return
        self._diversion.stop()
        with contextlib.suppress(OSError, termios.error):
            if self.attrs_before:
                termios.tcsetattr(self.fileno, termios.TCSANOW, self.attrs_before)
            os.write(self._output.fileno(), modes.everything_off().encode())

    def _get_terminal_size(self) -> tuple[int, int]:
        # Textual asks stdout, which is the log by now, and believes a stale $COLUMNS.
        try:
            columns, lines = os.get_terminal_size(self._output.fileno())
        except OSError:
            columns = lines = 0
        return columns or 80, lines or 24

    def _new_input(self) -> TerminalInput:
        return TerminalInput(self.fileno, self._on_input, self._on_hangup, constants.ESCAPE_DELAY)

    def _on_input(self, event: InputEvent) -> None:
        for message in self._translator.translate(event):
            self.process_message(message)

    def _on_stall(self, reader: TerminalInput) -> None:
        # Leaving a dead terminal stalls too, and by now the app may be on the next one.
        if reader is self._input:
            self._on_hangup()

    def _on_hangup(self) -> None:
        assert isinstance(self._app, BaseApp)
        if not (self.is_detached or self._app.survives_hangup()):
            self._app.exit(return_code=exit_code_for(signal.SIGHUP))


class BaseApp(App[None], inherit_bindings=False):
    """A Textual app on TerminalDriver, with a public method for each private one that omk needs."""

    def __init__(self, *, detached: bool = False, type_ahead: TypeAhead | None = None) -> None:
        # With `ansi_color`, Textual leaves colours as they are, and NO_COLOR removes them all.
        super().__init__(driver_class=TerminalDriver, ansi_color=True)
        self.failure: Exception | None = None
        """The error that ended the app."""
        self._wants_mouse = True
        self._starts_detached = detached
        self._type_ahead = type_ahead or TypeAhead()
        self._is_unseen = False
        self._terminal: TerminalDriver | None = None

    def in_context(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call into Textual from a task that is not the app's, as the session's tasks are."""
        with self._context():
            return function(*args, **kwargs)

    def fail(self, error: Exception) -> None:
        """End the app because of `error`."""
        self.failure = self.failure or error
        if self.is_headless:
            self._exception = self._exception or error  # for `run_test` to raise
        self.exit(return_code=1)

    def log_output(self, text: str) -> None:
        """Override this to receive what other code prints while the app runs."""

    def capture_mouse_input(self, capture: bool) -> None:
        self._wants_mouse = capture
        if self._terminal:
            self._terminal.capture_mouse(capture)

    def write_to_terminal(self, sequence: str) -> bool:
        """False if the app does not have the terminal just now."""
        if not (self._terminal and self._terminal.active):
            return False
        self._terminal.write(sequence)
        return True

    def survives_hangup(self) -> bool:
        """Override this to go on when the terminal has gone."""
        return False

    def leave_terminal(self, last_line: str | None) -> None:
        assert self._terminal is not None
        self._terminal.leave_terminal(last_line)
        if not self._is_unseen:  # nothing is laid out or drawn for nobody
            self._is_unseen = True
            self._begin_batch()

    def take_terminal(self, descriptor: int) -> None:
        assert self._terminal is not None
        self.console._color_system = Console(force_terminal=True)._color_system
        self._sync_available = False
        self._terminal.take_terminal(descriptor)
        if self._is_unseen:
            self._is_unseen = False
            self._end_batch()

    def get_line_filters(self) -> Sequence[LineFilter]:
        limited = self.console.color_system == "256"
        return [*super().get_line_filters(), *([_NEAREST] if limited else [])]

    @contextlib.asynccontextmanager
    async def lend_terminal(self) -> AsyncIterator[None]:
        try:
            with self.batch_update(), contextlib.ExitStack() as stack:
                stack.enter_context(self.suspend())
                try:
                    yield
                finally:
                    stack.close()  # on an error, Textual would not take the terminal back
        except SuspendNotSupported:
            raise OmkError("This needs a real terminal.") from None
        finally:
            self.refresh(layout=True)

    def is_terminal_lent(self) -> bool:
        return self._terminal is not None and self._terminal.lent

    def restore_terminal(self) -> None:
        self._type_ahead.release()
        if self._terminal:
            self._terminal.restore()

    def on_resize(self) -> None:
        # Textual's own timer skips a tick that comes late, and no resize gets through after that.
        asyncio.get_running_loop().call_later(0.1, self._check_resize)

    def _build_driver(
        self, headless: bool, inline: bool, mouse: bool, size: tuple[int, int] | None
    ) -> Driver:
        driver = super()._build_driver(headless, inline, self._wants_mouse, size)
        if isinstance(driver, TerminalDriver):
            self._terminal = driver
            driver.is_detached = self._starts_detached
            driver.type_ahead = self._type_ahead
        return driver

    def _handle_exception(self, error: Exception) -> None:
        # Textual would print local variables, and so perhaps a key.
        self.fail(error)

    def _print(self, text: str, stderr: bool = False) -> None:
        self.log_output(text)
