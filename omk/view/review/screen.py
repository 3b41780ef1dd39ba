"""The review screen: lays out its parts, and turns keys and clicks into actions."""

import asyncio
from collections.abc import Awaitable, Callable

from omk.api.review import LineNote, Review
from omk.api.ui import ReviewEnd
from omk.config.keys import Keymap
from omk.system.text import plural
from omk.view.dialogs.full_screen import FullScreen
from omk.view.review.actions import OpenFile, ReviewActions
from omk.view.review.cursor import ReviewCursor
from omk.view.review.diff_pane import DiffPane
from omk.view.review.file_list import FileList, list_width
from omk.view.review.heading import file_heading, review_heading, scope_runs
from omk.view.text.line import padded
from omk.view.text.rows import Run, width_of

_NEED_NO_FILE = ("scope", "revision", "undo", "send", "commit", "reload")
_SIDE_BY_SIDE_WIDTH = 120
_FAR = 1 << 30
_PAUSE_SECONDS = 0.015
"""Long enough for the screen to have been drawn."""


class ReviewScreen(FullScreen[ReviewEnd]):
    """The full-screen review of changes."""

    prefix = "app.review."

    def __init__(
        self, review: Review, keymap: Keymap, open_file: OpenFile, on_key: Callable[[], None]
    ) -> None:
        super().__init__("Review", keymap, on_key)
        self._review = review
        self._cursor = ReviewCursor(review)
        self._review_actions = ReviewActions(review, self._cursor, open_file)
        self._pane = DiffPane(self._cursor)
        self._files = FileList(review)
        self._wants_side_by_side: bool | None = None
        self._list_width = self._page = 0
        self._line_at: dict[int, int] = {}
        self._preparing: asyncio.TimerHandle | None = None

    def heading(self, width: int) -> list[list[Run]]:
        return review_heading(self._review, width)

    def click_content(self, x: int, y: int, *, is_double: bool) -> None:
        if y < 0:
            if x < width_of(scope_runs(self._review)):
                self.perform("scope")
        elif x < self._list_width:
            self._click_file(self._files.top + y, on_mark=x < 3)
        elif y in self._line_at:
            self._cursor.line = self._line_at[y]
            if is_double:
                self.perform("comment")

    def _prepare_when_idle(self) -> None:
        if self._preparing:
            self._preparing.cancel()
        loop = asyncio.get_running_loop()
        self._preparing = loop.call_later(_PAUSE_SECONDS, self._cursor.prepare_next)

    def scroll(self, rows: int) -> None:
        self._pane.scroll(rows)

    def content(self, width: int, height: int) -> list[list[Run]]:
        self._page = max(height - 3, 1)
        self._line_at = {}
        if not self._review.files:
            return [[], [(f"  {self._review.title}.", "muted")]]
        self._list_width = left = list_width(self._review, width)
        right = width - left - bool(left)
        file = self._cursor.file
        fits = right >= _SIDE_BY_SIDE_WIDTH and bool(file.added and file.removed)
        wanted = self._wants_side_by_side
        self._cursor.side_by_side = fits if wanted is None else wanted
        pane = self._pane.rows(self._review.notes, right, height - 1)
        for y, row in enumerate(pane, 1):
            if row.line is not None:
                self._line_at[y] = row.line
        self._prepare_when_idle()
        diff = [file_heading(self._cursor, right), *(row.runs for row in pane)]
        if not left:
            return diff
        files = self._files.rows(self._cursor.file_index, left, height)
        files += [padded([], left)] * (height - len(files))
        diff += [[]] * (height - len(diff))
        return [[*a, ("│", "borderMuted"), *b] for a, b in zip(files, diff, strict=True)]

    def offers(self) -> list[tuple[str, str]]:
        offers = []
        notes = self._cursor.notes()
        if any(note.kind == "finding" for note in notes):
            offers.append(("fix", "fix"))
        if notes:
            offers.append(("dismiss", "dismiss" if notes[0].kind == "finding" else "delete"))
        if comments := self._review_actions.comments:
            offers.append(("send", f"send {plural(len(comments), 'comment')}"))
        if self._review.can_undo:
            offers.append(("undo", "undo"))
        if not self._review.files:
            return [*offers, ("scope", "scope")]
        offers += [("next", "match" if self._pane.query else "hunk"), ("revertHunk", "revert")]
        offers += [("comment", "comment"), ("edit", "edit"), ("seen", "seen"), ("why", "why")]
        offers += [("commit", "commit"), ("revertFile", "revert file"), ("search", "search")]
        return [*offers, ("scope", "scope")]

    def act(self, action: str) -> None:
        if not (self._review.files or action in _NEED_NO_FILE):
            return
        cursor, actions = self._cursor, self._review_actions
        slow: dict[str, Callable[[], Awaitable[str]]] = {
            "revertHunk": actions.revert_hunk,
            "revertFile": actions.revert_file,
            "undo": actions.undo_revert,
            "edit": actions.edit,
            "why": actions.why,
            "reload": actions.load,
            "scope": self._next_scope,
            "send": lambda: self._send(actions.comments, "There are no comments to send."),
            "fix": lambda: self._send(self._findings(), "There is no finding on this line."),
        }
        quick: dict[str, Callable[[], object]] = {
            "up": lambda: cursor.move(-1),
            "down": lambda: cursor.move(1),
            "pageUp": lambda: self._pane.scroll(-self._page),
            "pageDown": lambda: self._pane.scroll(self._page),
            "top": lambda: cursor.move(-_FAR),
            "bottom": lambda: cursor.move(_FAR),
            "next": lambda: self._step(1),
            "previous": lambda: self._step(-1),
            "nextFile": lambda: cursor.open(cursor.file_index + 1),
            "previousFile": lambda: cursor.open(cursor.file_index - 1),
            "select": self._select,
            "comment": lambda: self.ask("Your comment", actions.comment),
            "search": lambda: self.ask("Search the changes", self._search),
            "revision": lambda: self.ask("A revision, such as main or HEAD~2", self._compare),
            "seen": self._toggle_seen,
            "dismiss": self._dismiss,
            "layout": self._toggle_layout,
            "commit": lambda: self.finish("commit"),
        }
        if action in slow:
            self.start(slow[action]())
        else:
            quick[action]()

    def escape(self) -> None:
        if self._cursor.anchor is not None or self._pane.query:
            self._cursor.anchor = None
            self._pane.query = ""
        else:
            super().escape()

    def _step(self, step: int) -> None:
        if self._pane.query:
            if not self._cursor.find(self._pane.query, step):
                self.say(f'Nothing matches "{self._pane.query}".', "warning")
                self._pane.query = ""
        elif not self._cursor.next_stop(step):
            self.say(f"That was the {'last' if step > 0 else 'first'} hunk.", "muted")

    def _search(self, query: str) -> None:
        self._pane.query = query
        self._step(1)

    def _compare(self, revision: str) -> None:
        self.start(self._review_actions.load(revision))

    async def _next_scope(self) -> str:
        scopes = self._review.scopes
        following = scopes[(scopes.index(self._review.scope) + 1) % len(scopes)]
        return await self._review_actions.load(following)

    def _findings(self) -> list[LineNote]:
        return [note for note in self._cursor.notes() if note.kind == "finding"]

    async def _send(self, notes: list[LineNote], if_none: str) -> str:
        if not notes:
            return if_none
        await self._review.send(notes)
        self.finish(None)
        return ""

    def _dismiss(self) -> None:
        if notes := self._cursor.notes():
            self._review.remove_note(notes[0])
        else:
            self.say("There is no comment or finding on this line.", "muted")

    def _select(self) -> None:
        cursor = self._cursor
        cursor.anchor = cursor.line if cursor.anchor is None else None

    def _toggle_seen(self) -> None:
        seen = not self._review.is_seen(self._cursor.file)
        self._review.set_seen(self._cursor.file, seen)
        if seen:
            self._cursor.next_unseen()

    def _toggle_layout(self) -> None:
        self._wants_side_by_side = not self._cursor.side_by_side

    def _click_file(self, index: int, *, on_mark: bool) -> None:
        files = self._review.files
        if not self._files.top <= index < len(files):
            return
        if on_mark:
            self._review.set_seen(files[index], not self._review.is_seen(files[index]))
        else:
            self._cursor.open(index)
