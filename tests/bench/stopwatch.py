"""Timing a program on a pty from the bytes it writes.

Emulating the screen would take more CPU than the programs under test, so these look for a word in
the raw output and use the time at which it was read.
"""

import itertools
import time
from contextlib import suppress

import psutil

from tests.support.wait import until

PATIENCE = 120
# A different character for every key press, found in nothing else that is drawn.
_keys = itertools.cycle(map(chr, range(0x4E00, 0x9000)))


def ms(start, end=None):
    return 1000 * ((end or time.monotonic()) - start)


class Watch:
    """Looks for a word in what a terminal receives from now on, or from `start`."""

    def __init__(self, terminal, word, start=None):
        self._terminal = terminal
        self._word = word.encode()
        self._next = len(terminal.chunks) if start is None else start
        self._tail = b""
        self._times = []

    def sightings(self):
        for arrived, data in self._terminal.chunks[self._next :]:
            self._next += 1
            data = self._tail + data
            self._tail = data[len(data) - len(self._word) + 1 :]
            if self._word in data:
                self._times.append(arrived)
        return self._times

    def first(self):
        return self._terminal.wait_until(self.sightings, repr(self._word), PATIENCE)[0]


def first_echo(terminal):
    """When the program first draws a typed key. The editor is left empty."""
    until(lambda: terminal.is_raw, lambda: f"raw mode:\n{terminal.screen}", PATIENCE)
    key = next(_keys)
    watch = Watch(terminal, key)
    presses = itertools.count()

    def keep_typing():
        # A program may throw away what is typed while it starts.
        if not watch.sightings() and next(presses) % 10 == 0:
            terminal.send(key)
        return watch.sightings()

    echoed = terminal.wait_until(keep_typing, "a key to echo", PATIENCE)[0]
    terminal.press("ctrl+u")
    return echoed


def echo_delay(terminal):
    key = next(_keys)
    watch = Watch(terminal, key)
    pressed = time.monotonic()
    terminal.send(key)
    return ms(pressed, watch.first())


def settle(terminal, quiet=0.25):
    """Wait until the program has finished what it was doing in the background."""
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        before = cpu_seconds(terminal)
        time.sleep(quiet)
        if cpu_seconds(terminal) - before < quiet / 10:
            return


def enter(terminal, line):
    """Type a line into a program at rest, and return when Enter was pressed."""
    terminal.send(line)
    settle(terminal)
    pressed = time.monotonic()
    terminal.press("enter")
    return pressed


def cpu_seconds(terminal):
    parent = psutil.Process(terminal.pid)
    total = 0
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def resident_megabytes(terminal):
    """Of a program and its children. Pages that a fork shares with its parent count once."""
    parent = psutil.Process(terminal.pid)
    own, children = parent.memory_info().rss, 0
    for child in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            children += child.memory_info().rss
            if child.cmdline() == parent.cmdline():
                own = parent.memory_full_info().uss
    return (own + children) / 1e6
