"""A program on a real pseudo-terminal, with an emulator to read its screen."""

import copy
import fcntl
import os
import re
import subprocess
import termios
import threading
import time
from contextlib import suppress

import pyte

from tests.support.process import kill_tree
from tests.support.wait import PATIENCE, until

KEYS = {
    "enter": "\r",
    "escape": "\x1b",
    "tab": "\t",
    "space": " ",
    "backspace": "\x7f",
    "delete": "\x1b[3~",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "home": "\x1b[H",
    "end": "\x1b[F",
    "pageup": "\x1b[5~",
    "pagedown": "\x1b[6~",
    "shift+tab": "\x1b[Z",
    "shift+enter": "\x1b[13;2u",
    "alt+enter": "\x1b[13;3u",
    "alt+up": "\x1b[1;3A",
    "ctrl+home": "\x1b[1;5H",
    "ctrl+end": "\x1b[1;5F",
    **{f"ctrl+{chr(96 + code)}": chr(code) for code in range(1, 27)},
}

# pyte prints parts of these: keyboard protocols, mode queries, and DCS and APC strings.
_UNKNOWN = re.compile(
    rb"\x1b\[[<=>][\d;]*[a-zA-Z]|\x1b\[\?[\d;]*(?:[mnu]|\$p)|\x1b\[\d* q"
    rb"|\x1b[P_][^\x07\x1b]*(?:\x07|\x1b\\)"
)
_UNFINISHED = re.compile(rb"\x1b(?:\[[ -?]*|[P_][^\x07\x1b]*\x1b?)?\Z")
_ALTERNATE_SCREEN = 1049
_DEFAULT_MODES = {7, 25}  # wrapping, and a visible cursor


class _Screen(pyte.Screen):
    """Adds the alternate screen, and keeps the lines that scroll off the top."""

    def __init__(self, columns, lines):
        super().__init__(columns, lines)
        self.private_modes = set(_DEFAULT_MODES)
        self.scrolled = []
        self._main = None

    def set_mode(self, *modes, private=False):
        super().set_mode(*modes, private=private)
        if private:
            self.private_modes.update(modes)
            if _ALTERNATE_SCREEN in modes and not self._main:
                self._main = dict(self.buffer), copy.copy(self.cursor)
                self.buffer.clear()

    def reset_mode(self, *modes, private=False):
        super().reset_mode(*modes, private=private)
        if private:
            self.private_modes.difference_update(modes)
            if _ALTERNATE_SCREEN in modes and self._main:
                (rows, self.cursor), self._main = self._main, None
                self.buffer.clear()
                self.buffer.update(rows)

    def index(self):
        if self.cursor.y == self.lines - 1 and not self._main:
            self.scrolled.append(self.row(0))
        super().index()

    def row(self, y):
        return "".join(self.buffer[y][x].data for x in range(self.columns)).rstrip()


class Terminal:
    """`size` is (columns, rows). Output is only emulated when someone looks at the screen."""

    def __init__(self, command, *, size=(120, 36), env=None, cwd=None):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(self._master, size[::-1])
        self._first_settings = termios.tcgetattr(self._master)
        self.chunks = []  # (time.monotonic(), bytes), as they arrived
        self._screen = _Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self._fed, self._held = 0, b""
        self._drawn = None, []
        self._lock = threading.RLock()
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=env,
            cwd=cwd,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.pid = self.process.pid
        self._path = os.ttyname(slave)
        os.close(slave)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill_tree(self.process)
        self._reader.join(2)
        os.close(self._master)

    def _read(self):
        with suppress(OSError):  # Linux reports the other end's closing as EIO
            while data := os.read(self._master, 1 << 16):
                self.chunks.append((time.monotonic(), data))
                if b"\x1b[6n" in data:
                    x, y = self.cursor
                    self.send(f"\x1b[{y + 1};{x + 1}R")
                if b"\x1b[c" in data:
                    self.send("\x1b[?62;22c")

    @property
    def emulator(self):
        """The pyte screen, up to date: `.buffer[y][x].fg`, `.title`, `.cursor.hidden`."""
        with self._lock:
            fresh = self.chunks[self._fed :]
            self._fed += len(fresh)
            data = self._held + b"".join(chunk for _, chunk in fresh)
            end = match.start() if (match := _UNFINISHED.search(data)) else len(data)
            self._held = data[end:]
            self._stream.feed(_UNKNOWN.sub(b"", data[:end]))
            return self._screen

    @property
    def raw(self):
        return b"".join(chunk for _, chunk in self.chunks)

    @property
    def lines(self):
        with self._lock:
            screen = self.emulator
            if self._drawn[0] != self._fed:
                self._drawn = self._fed, [screen.row(y) for y in range(screen.lines)]
            return list(self._drawn[1])

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def history(self):
        """The scrollback, then the screen."""
        with self._lock:
            lines = self.lines
            return "\n".join(self._screen.scrolled + lines)

    @property
    def cursor(self):
        cursor = self.emulator.cursor
        return cursor.x, cursor.y

    @property
    def is_raw(self):
        return not termios.tcgetattr(self._master)[3] & termios.ICANON

    def left_changed(self):
        """What the program has changed about the terminal and not put back."""
        changed = [f"mode {n}" for n in sorted(self.emulator.private_modes ^ _DEFAULT_MODES)]
        if termios.tcgetattr(self._master) != self._first_settings:
            changed.append("line settings")
        if re.findall(rb"\x1b\[([<>])\d*u", self.raw)[-1:] == [b">"]:
            changed.append("keyboard protocol")
        return changed

    def send(self, data):
        data = data.encode() if isinstance(data, str) else data
        while data:
            data = data[os.write(self._master, data) :]

    def press(self, *keys):
        for key in keys:
            self.send(key if len(key) == 1 else KEYS[key])

    def paste(self, text):
        self.send(f"\x1b[200~{text}\x1b[201~")

    def click(self, x, y):
        self.send(f"\x1b[<0;{x + 1};{y + 1}M\x1b[<0;{x + 1};{y + 1}m")

    def submit(self, text):
        """Type a line once the program takes keys, see it echoed, and press Enter."""
        self.wait_until(lambda: self.is_raw, "the program to take over the terminal")
        self.send(text)
        self.wait_for(text.split()[-1][-20:])
        self.press("enter")

    def resize(self, columns, rows):
        with self._lock:
            self._screen.resize(rows, columns)
            self._drawn = None, []
        termios.tcsetwinsize(self._master, (rows, columns))

    def stall(self):
        """Take no more output, as over a dead link."""
        slave = os.open(self._path, os.O_RDWR | os.O_NOCTTY)
        termios.tcflow(slave, termios.TCOOFF)
        os.close(slave)

    def wait_until(self, condition, what="a condition", timeout=PATIENCE):
        def check():
            ended = not self._reader.is_alive()
            value = condition()
            assert value or not ended, f"The program ended before {describe()}"
            return value

        def describe():
            return f"{what}. The screen:\n{self.screen}"

        return until(check, describe, timeout)

    def wait_for(self, text, timeout=PATIENCE):
        """Wait until a text or a compiled pattern is on the screen, and return the screen."""
        pattern = re.compile(re.escape(text)) if isinstance(text, str) else text
        return self.wait_until(lambda: pattern.search(self.screen), repr(text), timeout).string

    def wait_gone(self, text, timeout=PATIENCE):
        self.wait_until(lambda: text not in self.screen, f"{text!r} to go", timeout)

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self, timeout=PATIENCE):
        """The exit code, once all output has been read."""
        until(lambda: self.process.poll() is not None, lambda: f"exit:\n{self.screen}", timeout)
        self._reader.join(2)
        return self.process.returncode
