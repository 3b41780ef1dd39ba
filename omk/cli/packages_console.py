"""How the package commands talk: results on stdout, progress on stderr, questions on a terminal."""

import contextlib
import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from omk.config.packages.package import Progress
from omk.system.text import one_line, printable

T = TypeVar("T")


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str, label: str = "Warning") -> None:
    print(f"{label}: {printable(text)}", file=sys.stderr, flush=True)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    """Each step gets a line. On a terminal, the running program's last line shows below it."""

    def detail(text: str) -> None:
        if sys.stderr.isatty():
            shown = one_line(text)[: shutil.get_terminal_size().columns - 3]
            print("\r\x1b[K" + (shown and f"  {shown}"), end="", file=sys.stderr, flush=True)

    def step(text: str) -> None:
        detail("")
        print(one_line(text), file=sys.stderr, flush=True)

    try:
        yield Progress(step, detail)
    finally:
        detail("")


def confirm(context: str, question: str) -> bool:
    """No, if nobody is there to ask."""
    if not can_ask():
        return False
    from prompt_toolkit import shortcuts

    say(context)
    try:
        return shortcuts.confirm(question)
    except EOFError:
        return False


def choose_many(
    title: str, rows: Sequence[tuple[T, str, str]], chosen: Sequence[T]
) -> list[T] | None:
    """Tick rows of value, label and detail. None if the user backs out."""
    from prompt_toolkit import Application
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.layout import HSplit, Layout
    from prompt_toolkit.styles import Style
    from prompt_toolkit.widgets import CheckboxList, Label

    boxes = CheckboxList(
        [(value, [("", label), ("class:quiet", detail)]) for value, label, detail in rows], chosen
    )
    keys = KeyBindings()
    keys.add("enter", eager=True)(lambda event: event.app.exit(result=boxes.current_values))
    for key in ("escape", "c-c"):
        keys.add(key)(lambda event: event.app.exit())
    hint = "↑↓ move · space switches · enter saves · esc cancels"
    body = HSplit([Label(title, "bold"), boxes, Label(hint, "class:quiet")])
    style = {"quiet": "fg:ansibrightblack", "checkbox-selected": "bold fg:ansicyan"}
    application: Application[Any] = Application(
        Layout(body), Style.from_dict(style), key_bindings=keys, erase_when_done=True
    )
    application.ttimeoutlen = application.timeoutlen = 0.05
    result: list[T] | None = application.run()
    return result
