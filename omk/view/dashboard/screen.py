"""The dashboard's screen: lays out its parts, and turns keys and clicks into actions."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from omk.config.keys import Keymap
from omk.config.paths import short_path
from omk.errors import OmkError
from omk.live.records import LiveSession, Question
from omk.view.dashboard import actions, drawing
from omk.view.dashboard.actions import LendTerminal, NewTask
from omk.view.dashboard.board import Board, name_of
from omk.view.dashboard.trust import TrustQuestion
from omk.view.dashboard.watcher import Watcher
from omk.view.dialogs.full_screen import FullScreen
from omk.view.text.rows import Run

T = TypeVar("T")

_EMPTY = 'No session is running. Press {key} to start a task, or run omk --bg "task".'
_JUST_CHANGED = "The list changed just then, so that key did nothing. Look, and press it again."
_ATTACH = "Attach to read it all and answer."
_TOO_LONG = "That is not all. Enlarge the terminal, or start omk there to answer."
_MIN_DETAIL_ROWS = 6


class DashboardScreen(FullScreen[None]):
    """All of the user's live sessions. `own` is the id of the one whose app this is, if any."""

    prefix = "app.dashboard."

    def __init__(
        self,
        keymap: Keymap,
        lend_terminal: LendTerminal,
        cwd: Path,
        daily_cap: float | None,
        own: str | None = None,
        on_key: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__("Dashboard", keymap, on_key)
        self._lend_terminal = lend_terminal
        self._cwd = cwd
        self._daily_cap = daily_cap
        self._own = own
        self._board = Board()
        self._watcher = Watcher(self._board, lambda: self.changed())
        self._top = self._list_rows = 0
        self._question_in_sight: Question | None = None
        self._to_stop: str | None = None
        self._acted_on: set[str] = set()
        """The sessions to which a request is on its way."""
        self._starting = 0
        self._unstarted: list[NewTask] = []
        """Tasks that could not start. The next new task begins with one."""
        self._held: tuple[NewTask, TrustQuestion] | None = None
        """The task that waits for an answer about trust, which has the screen meanwhile."""
        watching = asyncio.create_task(self._watcher.run())
        self.answer.add_done_callback(lambda _: watching.cancel())

    def heading(self, width: int) -> list[list[Run]]:
        return [drawing.heading(self._board, self._watcher.today, self._daily_cap, self._starting)]

    def content(self, width: int, height: int) -> list[list[Run]]:
        board, session = self._board, self._board.current
        self._question_in_sight = None
        if self._held:
            self._list_rows = 0
            return self._question_rows(self._held[1].question, width, height, _TOO_LONG)
        if session is None:
            self._list_rows = 0
            empty = _EMPTY.format(key=self.keymap.label(f"{self.prefix}new"))
            empty = "Starting…" if self._starting else empty
            return [[], [("  Nothing matches." if board.all else f"  {empty}", "muted")]]
        count = min(len(board.shown), max(height - max(height // 2, _MIN_DETAIL_ROWS), 1))
        self._list_rows = count
        self._top = max(0, min(max(self._top, board.index - count + 1), board.index))
        self._top = min(self._top, len(board.shown) - count)
        below = len(board.shown) - self._top - count
        rule = f" {below} more ↓ " if below else ""
        rows = [
            *drawing.session_rows(board, self._top, count, width, self._own),
            [("─" * (width - len(rule) - 1), "borderMuted"), (rule, "dim"), ("─", "borderMuted")],
            *drawing.about(board, session, width),
            [],
        ]
        return [*rows, *self._details(session, width, max(height - len(rows), 1))]

    def offers(self) -> list[tuple[str, str]]:
        session = self._board.current
        if self._held:
            return []
        if session is None:
            return [("new", "new task")]
        offers = [("attach", "attach"), ("reply", "answer" if session.question else "reply")]
        offers.append(("review", "review"))
        if session.is_in_worktree and session.state not in ("working", "waiting"):
            offers.append(("land", "land") if session.files else ("finish", "clean up"))
        stop = ("stop", "stop" if session.pid else "dismiss")
        return [*offers, ("new", "new task"), stop, ("search", "search")]

    def other_key(self, character: str | None) -> None:
        if self._held:
            self._answer_about_trust(*self._held, character)
            return
        session, question = self._board.current, self._question_in_sight
        if not (session and question and question.choices and question == session.question):
            return
        if character and character in "123456789":
            if self._board.is_question_new:
                self.say(_JUST_CHANGED, "warning")
            else:
                self._request(session, partial(actions.answer, session, question, character))

    def escape(self) -> None:
        if self._held:
            self.say(self._put_back(self._held[0]), "muted")
        elif self._board.query:
            self._board.search("")
        else:
            super().escape()

    def click_content(self, x: int, y: int, *, is_double: bool) -> None:
        if 0 <= y < self._list_rows:
            is_same = self._board.index == self._top + y  # the list may move between two clicks
            self._board.highlight(self._top + y)
            if is_double and is_same:
                self.perform("attach")

    def scroll(self, rows: int) -> None:
        self._board.highlight(self._board.index + (1 if rows > 0 else -1))

    def act(self, action: str) -> None:
        if self._held:
            return
        board, session = self._board, self._board.current
        to_stop, self._to_stop = self._to_stop, None
        steps = {"up": -1, "down": 1, "pageUp": -self._list_rows, "pageDown": self._list_rows}
        if action in ("new", "newHere"):
            text, folder = self._unstarted.pop(0)[:2] if self._unstarted else ("", self._cwd)
            self._ask_for_task(self._folders(folder), text, in_worktree=action == "new")
        elif action == "search":
            self.ask("Search the sessions", board.search)
        elif action in steps:
            board.highlight(board.index + steps[action])
        elif session is None:
            return
        elif board.has_slipped and action != "reply":  # what is typed next must not act as keys
            self.say(_JUST_CHANGED, "warning")
        elif action == "stop" and session.pid and to_stop != session.id:
            self._to_stop = session.id
            key = self.keymap.label(f"{self.prefix}stop")
            self.say(f"Press {key} again to stop {name_of(session)}.", "warning")
        else:
            self._act_on(session, action)

    def _act_on(self, session: LiveSession, action: str) -> None:
        if session.id == self._own:
            if action == "attach":
                self.finish(None)
            else:
                self.say("That is this session. Close the dashboard to work in it.", "muted")
        elif action == "review" and not session.files:
            self.say("It has no changes to review.", "muted")
        elif action in ("attach", "review"):
            command = "/diff session" if action == "review" else None
            self.start(self._then_look(actions.attach(session, self._lend_terminal, command)))
        elif action in ("land", "finish"):
            self._request(session, partial(actions.land, session, remove=action == "finish"))
        elif action == "stop":
            self._request(session, partial(actions.stop, session))
        elif session.question is None:
            reply = partial(actions.reply, session)
            self.ask(f"To {name_of(session)}", lambda x: self._do(reply(x)), keeps_indent=True)
        elif self._question_in_sight == session.question:
            answer = partial(actions.answer, session, session.question)
            self.ask(f"Your answer to {name_of(session)}", lambda text: self._do(answer(text)))
        else:
            self.say("Attach to read the whole question, and answer it there.", "warning")

    def _details(self, session: LiveSession, width: int, height: int) -> list[list[Run]]:
        if session.question:
            return self._question_rows(session.question, width, height, _ATTACH)
        if session.pid is None:
            return drawing.ending_rows(session, width, height)
        return [[(" ", ""), *row] for row in self._watcher.preview(session, width - 2, height)]

    def _question_rows(
        self, question: Question, width: int, height: int, instead: str
    ) -> list[list[Run]]:
        """What is not wholly in sight may not be answered from here."""
        rows, is_whole = drawing.question_rows(question, width, height, instead)
        self._question_in_sight = question if is_whole else None
        return rows

    def _folders(self, first: Path) -> list[Path]:
        """Where a new task can start: here, or in another session's project."""
        others = (Path(session.project) for session in self._board.all)
        return [folder for folder in dict.fromkeys([first, self._cwd, *others]) if folder.is_dir()]

    def _ask_for_task(self, folders: list[Path], text: str, *, in_worktree: bool) -> None:
        if not folders:
            self.say("The working folder no longer exists.", "error")
            return

        def start(typed: str) -> None:
            self._start_once_trusted(NewTask(typed, folders[0], in_worktree))

        def next_folder(typed: str) -> None:
            self._ask_for_task([*folders[1:], folders[0]], typed, in_worktree=in_worktree)

        where = "a worktree of " if in_worktree else ""
        more = " Tab chooses another project." if len(folders) > 1 else ""
        self.say(f"New task in {where}{short_path(folders[0])}.{more}", "muted")
        self.ask("What should be done?", start, text, next_folder, keeps_indent=True)

    def _start_once_trusted(self, task: NewTask) -> None:
        try:
            question = TrustQuestion.about(task.folder)
        except OmkError as error:
            self.say(f"{self._put_back(task)} {error}", "error")
            return
        if question:
            self._held = task, question
            self.say("The task starts once you have answered. Escape takes it back.", "muted")
        else:
            self._start(task)

    def _answer_about_trust(self, task: NewTask, asked: TrustQuestion, key: str | None) -> None:
        if asked.is_new or self._question_in_sight is not asked.question:
            return
        try:
            answer = asked.answer(key)
        except OmkError as error:
            self.say(f"{self._put_back(task)} {error}", "error")
            return
        if answer:
            self._held = None
            self.say("")
            self._start(task._replace(approved=answer.trusted and not answer.saved_for))

    def _put_back(self, task: NewTask) -> str:
        """Keep a task that has not started. Returns the sentence that says so."""
        self._unstarted.append(task)
        if self._held and self._held[0] is task:
            self._held = None
        key = self.keymap.label(self.prefix + ("new" if task.in_worktree else "newHere"))
        return f"Not started, and {key} brings the task back."

    def _start(self, task: NewTask) -> None:
        self._starting += 1
        self.start_aside(self._start_task(task))

    async def _start_task(self, task: NewTask) -> str:
        highlighted = self._board.current
        try:
            started = await self._then_look(actions.start(task))
        except OmkError as error:
            raise OmkError(f"{self._put_back(task)} {error}") from None
        finally:
            self._starting -= 1
        current = self._board.current
        if highlighted and current and highlighted.id == current.id:  # the user has not moved on
            self._board.follow(started.id)
        return started.remarks

    def _request(self, session: LiveSession, action: Callable[[], Awaitable[str]]) -> None:
        """A key that is pressed twice acts once."""

        async def run() -> str:
            try:
                return await self._then_look(action())
            finally:
                self._acted_on.discard(session.id)

        if session.id not in self._acted_on:
            self._acted_on.add(session.id)
            self.start_aside(run())
        if session.pid is None:
            self.say(f"Waiting for {name_of(session)}…", "muted")

    def _do(self, work: Awaitable[str]) -> None:
        self.start_aside(self._then_look(work))

    async def _then_look(self, work: Awaitable[T]) -> T:
        try:
            return await work
        finally:
            self._watcher.look_now()
