"""The lines that say what omk is doing, for how long, and which messages wait their turn."""

import math
from time import monotonic

from omk.agent import events as loop
from omk.ai import deltas
from omk.api import events
from omk.config.keys import Keymap, tells_keys_apart
from omk.runtime.session import Session
from omk.system.text import one_line, short_time
from omk.system.wording import and_more
from omk.view.text.line import hint, joined
from omk.view.text.rows import Run

FRAME_SECONDS = 0.125
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_WAITING = "Waiting for the model"
_MAX_QUEUED_LINES = 4
_MAX_QUEUED_CHARACTERS = 400


class WorkingLine:
    """The line with the spinner, which says what omk is doing and for how long."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.message: str | None = None
        """Text from an extension, which replaces omk's own description."""
        self.spins = True
        """If False, there is no spinner and the line changes only once a second."""
        self._activity = ""
        self._calls: dict[str, str] = {}
        self._retry: tuple[events.AutoRetryStart, float] | None = None
        self._since: float | None = None

    @property
    def active(self) -> bool:
        return self._session.running or self._session.shell.running

    def apply(self, event: loop.Event) -> None:
        match event:
            case loop.MessageUpdate(delta=deltas.TextDelta() | deltas.ThinkingDelta()):
                return
            case loop.MessageUpdate(delta=deltas.TextStart()):
                self._activity = "Writing"
            case loop.MessageUpdate(delta=deltas.ThinkingStart()):
                self._activity = "Thinking"
            case loop.MessageUpdate(delta=deltas.ToolCallStart(tool_name=name)):
                self._activity = f"Preparing {name}"
            case loop.TurnStart():
                self._activity = _WAITING
                self._retry = None
            case loop.ToolExecutionStart():
                self._calls[event.tool_call_id] = event.tool_name
            case loop.ToolExecutionEnd():
                self._calls.pop(event.tool_call_id, None)
            case events.AutoRetryStart():
                self._retry = event, monotonic() + event.delay_ms / 1000
            case loop.TurnEnd() | events.AutoRetryEnd() | events.AgentSettled():
                self._activity = ""
                self._calls = {}
                self._retry = None
        self._elapsed()

    def line(self, keymap: Keymap) -> list[Run]:
        """Empty while omk is idle. Otherwise call it again every FRAME_SECONDS."""
        elapsed = self._elapsed()
        if not self.active:
            return []
        frame = _SPINNER[int(elapsed / FRAME_SECONDS) % len(_SPINNER)] if self.spins else "•"
        stop = hint(keymap.label("app.interrupt"), "to stop")
        if self._retry and (left := self._retry[1] - monotonic()) > 0:
            retry = self._retry[0]
            words = f"{retry.label.capitalize()} in {_countdown(left)}"
            if retry.gives_up_in_ms is not None:
                gives_up_in = left + (retry.gives_up_in_ms - retry.delay_ms) / 1000
                words += f", giving up in {_countdown(gives_up_in)}"
            reason = [(one_line(retry.error_message), "dim")]
            return joined([[(f"{frame} {words}", "warning")], stop, reason], " · ")
        time = f"{int(elapsed)}s" if elapsed < 10 else short_time(elapsed)
        doing = [(f"{frame} ", "accent"), (self._description(), "text")]
        return joined([doing, [(time, "muted")], stop, *self._offers(keymap)], " · ")

    def _offers(self, keymap: Keymap) -> list[list[Run]]:
        """The hints for the keys that apply just now."""
        session = self._session
        offers = []
        if session.foreground.running:
            offers.append(hint(keymap.label("app.command.background"), "to background"))
        draft = session.ui.editor_text()
        is_message = draft.strip() and not draft.startswith(("/", "!"))
        is_escape_first = session.settings.current.editor_mode == "vim" and not tells_keys_apart()
        if session.running and is_message and not is_escape_first:
            offers.append(hint(keymap.label("app.message.sendNow"), "to send now"))
        return offers

    def _elapsed(self) -> float:
        if not self.active:
            self._since = None
            return 0
        self._since = monotonic() if self._since is None else self._since
        return monotonic() - self._since

    def _description(self) -> str:
        session = self._session
        if session.lock.abort.requested:
            return "Stopping"
        if self.message:
            return self.message
        if session.compactor.compacting:
            return "Compacting the conversation"
        if self._calls:
            return "Running " + ", ".join(dict.fromkeys(self._calls.values()))
        return (self._activity or "Working") if session.running else "Running your command"


def _countdown(seconds: float) -> str:
    return f"{math.ceil(seconds)}s" if seconds < 10 else short_time(math.ceil(seconds))


def queue_lines(session: Session, keymap: Keymap) -> list[list[Run]]:
    queues = session.queues
    waiting = [("steer    ", text) for text in queues.steering.texts]
    waiting += [("follow-up", text) for text in queues.follow_up.texts]
    lines = [
        [
            ("↳ ", "special"),
            (f"{kind}  ", "dim"),
            (one_line(text[:_MAX_QUEUED_CHARACTERS]), "text"),
        ]
        for kind, text in waiting[:_MAX_QUEUED_LINES]
    ]
    if waiting:
        more = len(waiting) - _MAX_QUEUED_LINES
        rest = [(and_more(more), "dim")] if more > 0 else []
        back = hint(keymap.label("app.message.dequeue"), "takes them back")
        now = hint(keymap.label("app.message.sendNow"), "sends them now")
        lines.append([("  ", "text"), *joined([rest, back, now], " · ")])
    return lines
