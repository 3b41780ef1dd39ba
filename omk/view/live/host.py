"""Makes a session live: keeps its record true, answers its socket, and ends it when it is idle."""

import asyncio
import contextlib
import os

from msgspec.structs import replace

from omk.agent.events import Event, MessageUpdate, ToolExecutionUpdate
from omk.api.events import BeforeIdleExit, QuestionChanged
from omk.errors import OmkError
from omk.live import records
from omk.live.protocol import Answer, Attach, Done, Notice, Preview, Request, Send
from omk.live.records import LiveSession, Outcome
from omk.runtime.session import Session
from omk.system.locks import FileLock
from omk.system.patterns import lazy_pattern
from omk.view.controls import Controls
from omk.view.interactive_ui import InteractiveUI
from omk.view.live.server import Call, SocketServer
from omk.view.live.status import StatusTracker
from omk.view.live.terminal import TerminalOwner
from omk.view.terminal.alerts import notify_desktop
from omk.view.transcript.viewport import Viewport

_ID = lazy_pattern(r"[0-9a-f]{8}")
_UPDATE_SECONDS = 0.05
_BUSY_UPDATE_SECONDS = 0.5
_MAX_PREVIEW = 500


class Identity:
    """A process's id among the live sessions, and the lock by which it keeps it until it exits."""

    def __init__(self, resumed: str | None) -> None:
        self._resumed = resumed if resumed and _ID.fullmatch(resumed) else None
        self._lock: FileLock | None = None
        self.id = ""

    def claim(self, session_id: str) -> LiveSession:
        """The record to start from. Raises OSError, and OmkError if it was resumed twice."""
        if self._lock:
            return LiveSession(id=self.id)
        # The end of a session's id is random. By it, a session has one entry however it opens.
        id = self._resumed or session_id[-8:]
        earlier = records.read_session(id) if _ID.fullmatch(id) else None
        while not (_ID.fullmatch(id) and (lock := records.claim(id))):
            if self._resumed:
                raise OmkError(f"The session {id} is running already.")
            id, earlier = os.urandom(4).hex(), None
        self._lock = lock
        self.id = id
        return earlier if earlier and earlier.session_id == session_id else LiveSession(id=id)


class LiveHost:
    """One session as other processes can see and reach it."""

    def __init__(
        self,
        session: Session,
        ui: InteractiveUI,
        controls: Controls,
        terminal: TerminalOwner,
        record: LiveSession,
        *,
        can_resume: bool,
    ) -> None:
        """Raises OSError. `can_resume` says whether a new process could take this one's place."""
        self._session = session
        self._ui = ui
        self._controls = controls
        self._terminal = terminal
        self._can_resume = can_resume
        self._status = StatusTracker(session, ui, controls, record.state)
        self._record = replace(record, pid=os.getpid())
        self._updated = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._idle_exit: asyncio.Task[None] | None = None
        self._alerting: asyncio.Task[None] | None = None
        self._is_closed = False
        self._server = SocketServer(record.id, self._handle)
        session.subscribe(self._watch)
        for notifier in (ui.dialogs.moved, controls.changed):
            notifier.subscribe(self._update_soon)
        terminal.changed.subscribe(self.update)
        self.update(force=True)

    @property
    def id(self) -> str:
        return self._record.id

    def update(self, *, force: bool = False) -> LiveSession:
        """Bring the record up to date now."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        before = self._record
        if self._is_closed:
            return before
        is_shown = self._terminal.is_shown
        record = replace(self._status.updated(before), attached=is_shown)
        record.background = before.background or not is_shown
        is_at_rest = record.state not in ("working", "waiting")
        record.seen = is_shown or (before.seen and is_at_rest)
        if record != before or force:
            self._record = record
            with contextlib.suppress(OSError):  # a full disk must not stop the work
                records.save(record)
            self._updated.set()
            self._updated = asyncio.Event()
            self._alert(before, record)
            if record.question != before.question:
                self._session.events.post(QuestionChanged())
            self._plan_idle_exit(is_at_rest and not is_shown)
        if not is_at_rest and not record.question:  # a sub-agent's end is no event here
            self._update_in(_BUSY_UPDATE_SECONDS)
        return record

    def close(self, *, forget: bool = False) -> None:
        """Call it before the session is closed, while its state can still be read."""
        record = records.ended(self.update())
        self._is_closed = True
        if self._idle_exit:
            self._idle_exit.cancel()
        with contextlib.suppress(OSError):
            if record.background and not forget:
                records.save(record)
            else:  # the user has seen it all, and `omk -c` goes on with it
                records.forget(record.id)
        self._server.close()

    def _watch(self, event: Event) -> None:
        if type(event) not in (MessageUpdate, ToolExecutionUpdate):
            self._status.watch(event)
            if self._timer is None or event.type == "agent_settled":
                self._update_soon()

    def _update_soon(self) -> None:
        self._update_in(_UPDATE_SECONDS)

    def _update_in(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._timer and self._timer.when() <= loop.time() + seconds:
            return
        if self._timer:
            self._timer.cancel()
        self._timer = loop.call_later(seconds, self.update)

    def _alert(self, before: LiveSession, record: LiveSession) -> None:
        """Without a terminal there is no bell, so the desktop is told."""
        if record.attached or self._session.settings.current.notify == "off":
            return
        if record.question and record.question != before.question:
            what = "needs an answer"
        elif before.state == "working" and record.state not in ("working", "waiting"):
            what = "finished" if record.state == "idle" else record.state
        else:
            return
        text = f"{self._session.cwd.name} {what}: omk attach {record.id}"
        self._alerting = asyncio.create_task(notify_desktop(text))

    def _plan_idle_exit(self, is_idle: bool) -> None:
        if self._idle_exit:
            self._idle_exit.cancel()
        minutes = self._session.settings.current.live.idle_minutes
        is_saved = self._can_resume and self._session.tree.saved
        wanted = is_idle and is_saved and minutes and not self._ui.editor_text().strip()
        self._idle_exit = asyncio.create_task(self._exit_after(minutes * 60)) if wanted else None

    async def _exit_after(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            if await self._session.events.emit(BeforeIdleExit()) is None:
                break
        if not self._status.is_busy:
            self._session.workspace.ending.quit.set()

    async def _handle(self, request: Request, call: Call) -> None:
        match request:
            case Attach():
                self._attach(request, call)
            case Send(text, literal):
                self._close_unread_screen()
                await self._controls.send_from_outside(text, literal=literal)
                self.update()
                await call.reply(Done())
            case Answer(question, text):
                self._answer(question, text)
                await call.reply(Done())
            case Preview(width, height):
                await call.reply(Done(self._preview(width, height)))
            case _:
                await self._wait(call)

    def _attach(self, request: Attach, call: Call) -> None:
        if self._session.workspace.audience.mode != "tui":
            raise OmkError("That session runs inline, in the scrollback of its own terminal.")
        if not call.descriptors:
            raise OmkError("Attaching needs a terminal.")
        if not request.says_goodbye:  # from a dashboard, where Enter has just been pressed
            self._ui.dialogs.expect_stray_key()
        if request.command:
            self._close_unread_screen()
        self._terminal.attach(call.socket, call.descriptors[0], request)
        call.is_kept = True
        if request.command and not self._ui.dialogs.current:
            self._controls.spawn(self._visit(request.command, call))

    def _close_unread_screen(self) -> None:
        """One that opened with nobody there, as after attempts, would hide the next command's."""
        dialog = self._ui.dialogs.current
        if dialog and not (dialog.asks or self._terminal.is_shown):
            dialog.finish(None)

    async def _visit(self, command: str, call: Call) -> None:
        """If the command fails, the terminal stays, so that the error can be read."""
        await self._session.submit(command, (), "steer", "interactive")
        if self._terminal.is_attached_by(call.socket):
            self._terminal.detach()

    def _answer(self, question: str, text: str) -> None:
        dialog = self._ui.dialogs.current
        if not (dialog and dialog.asks and dialog.question.id == question):
            raise OmkError("That question is no longer open.")
        dialog.answer_with(text)

    def _preview(self, width: int, height: int) -> list[list[tuple[str, str]]]:
        width, height = (max(1, min(size, _MAX_PREVIEW)) for size in (width, height))
        rows = Viewport(self._ui.transcript, max(width, 20), height).rows()
        return [[(text, f"{row.fill} {style}") for text, style in row.runs] for _, row in rows]

    async def _wait(self, call: Call) -> None:
        hung_up = asyncio.ensure_future(call.readable())
        told = None
        try:
            while (record := self.update()).state in ("working", "waiting"):
                changed = asyncio.ensure_future(self._updated.wait())
                if record.question and record.question != told:
                    told = record.question
                    way = f"`omk attach {record.id}` shows it."
                    await call.reply(Notice(f"Waiting for an answer: {told.title} {way}"))
                await asyncio.wait([changed, hung_up], return_when=asyncio.FIRST_COMPLETED)
                changed.cancel()
                if hung_up.done():
                    return
        finally:
            hung_up.cancel()
            await asyncio.wait([hung_up])
        await call.reply(Done(outcome=record.outcome or Outcome()))
        self._record = replace(self._record, seen=True)
        self.update(force=True)
