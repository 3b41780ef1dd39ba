"""Takes and echoes what is typed while the full-screen app is still loading.

It is imported before Textual and the runtime, so it must stay light.
"""

import codecs
import contextlib
import os
import select
import signal
import termios
import threading
from typing import Any, Self

from omk.system.text import printable
from omk.view.editor.keystrokes import InputEvent, Key, KeyReader, Paste

_STDIN = 0
_STDOUT = 1
_MAX_BYTES = 1024 * 1024
"""What comes after this much waits in the terminal for the app."""
_PASTE_ON = "\x1b[?2004h"
_PASTE_OFF = "\x1b[?2004l"
_ERASE = "\r\x1b[K"


class TypeAhead:
    """The terminal's reader until the app takes over. It draws nothing until a key is pressed."""

    def __init__(self) -> None:
        self._original_modes: list[Any] | None = None
        """The terminal's settings from before, for as long as they are this object's to restore."""
        self._typed = bytearray()
        self._shown = ""
        self._reader: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def listen(self) -> None:
        """Does nothing in a background job, which the terminal would stop."""
        with contextlib.suppress(OSError, termios.error):
            if os.tcgetpgrp(_STDIN) == os.getpgrp() and os.environ.get("TERM") != "dumb":
                self._start()

    def hand_over(self) -> tuple[bytes, list[Any] | None]:
        """All that was typed, and the settings that the caller must now restore in the end."""
        self._stop_reading()
        typed, modes = bytes(self._typed), self._original_modes
        self._typed.clear()
        self._original_modes = None
        return typed, modes

    def release(self) -> None:
        """Leave the terminal as it was, if the app has not taken it."""
        if modes := self.hand_over()[1]:
            _write(_PASTE_OFF)
            with contextlib.suppress(termios.error):
                termios.tcsetattr(_STDIN, termios.TCSANOW, modes)

    def _start(self) -> None:
        self._original_modes = termios.tcgetattr(_STDIN)
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._signalled)
        modes = termios.tcgetattr(_STDIN)
        modes[0] &= ~(termios.ICRNL | termios.IXON)
        modes[3] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN)
        # Ctrl+C still ends the start. Ctrl+Z and Ctrl+\ become keys, as they are in the app.
        modes[6][termios.VSUSP] = modes[6][termios.VQUIT] = os.fpathconf(_STDIN, "PC_VDISABLE")
        modes[6][termios.VMIN] = 1
        termios.tcsetattr(_STDIN, termios.TCSANOW, modes)
        _write(_PASTE_ON)
        self._stopped, self._stop = os.pipe()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _stop_reading(self) -> None:
        if reader := self._reader:
            self._reader = None
            os.write(self._stop, b".")  # closing would not do, if an extension has forked
            reader.join()
            os.close(self._stop)
            os.close(self._stopped)
            if self._shown:
                _write(_ERASE)

    def _signalled(self, number: int, _: object) -> None:
        signal.signal(number, lambda *_: None)  # Ctrl+C comes twice: the keeper passes it on too
        self.release()
        if number == signal.SIGINT:
            raise KeyboardInterrupt
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    def _read(self) -> None:
        keys = KeyReader()
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with contextlib.suppress(OSError):  # the app finds out that the terminal has gone
            while len(self._typed) < _MAX_BYTES:
                if self._stopped in select.select([_STDIN, self._stopped], [], [])[0]:
                    return
                if not (data := os.read(_STDIN, 65536)):
                    return
                self._typed += data
                self._echo(keys.feed(decoder.decode(data)))

    def _echo(self, events: list[InputEvent]) -> None:
        """Shows the end of the line. Keys that move the cursor have their effect in the app."""
        before = text = self._shown
        for event in events:
            match event:
                case Key("backspace"):
                    text = text[:-1]
                case Key("ctrl+u"):
                    text = ""
                case Key("enter"):
                    text += "\n"
                case Key(text=typed) | Paste(typed):
                    text += typed
        self._shown = text
        if text != before:
            room = max((os.get_terminal_size(_STDOUT).columns or 80) // 2 - 2, 1)  # if all are wide
            line = printable(text[-room:]).replace("\n", "⏎").replace("\t", " ")
            _write(f"{_ERASE}› {line}" if text else _ERASE)


def _write(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(_STDOUT, text.encode())
