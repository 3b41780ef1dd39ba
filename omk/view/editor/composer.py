"""The editor without a screen: it takes keys and pastes, and hands over finished messages."""

import asyncio
import re
from collections.abc import Coroutine, Sequence
from typing import TYPE_CHECKING, Any

from omk.ai.messages import Image
from omk.config.keys import ACTIONS, Keymap, section, tells_keys_apart
from omk.errors import OmkError
from omk.system.text import short_size
from omk.view.editor.attachments import Attachments
from omk.view.editor.buffer import Buffer, cleaned, is_text
from omk.view.editor.history import History
from omk.view.editor.history_browser import HistoryBrowser
from omk.view.editor.host import EditorHost
from omk.view.editor.keystrokes import MAX_PASTE
from omk.view.editor.layout import Layout
from omk.view.editor.menu import CompletionMenu
from omk.view.editor.outbox import Outbox

if TYPE_CHECKING:
    from omk.runtime.session import Session
    from omk.view.editor.vim.keys import VimKeys

MAX_UNFOLDED = 32 * 1024
"""Characters. A longer text stays folded, so that typing never slows."""
_EDITOR_ACTIONS = (
    *(action for action in ACTIONS if section(action) == "Editor"),
    "app.message.followUp",
    "app.editor.external",
    "app.clipboard.pasteImage",
)
_ACCEPT_SEARCH_ACTIONS = (
    "tui.select.confirm",
    "tui.input.submit",
    "tui.input.tab",
    "app.message.followUp",
)
_MENU_STEPS = {
    "tui.select.up": -1,
    "tui.select.down": 1,
    "tui.select.pageUp": -5,
    "tui.select.pageDown": 5,
}


class Composer:
    """The message editor's state and key handling.

    Until it has a session, it is a plain multi-line editor.
    """

    def __init__(self, keymap: Keymap, host: EditorHost) -> None:
        self.keymap = keymap
        self.host = host
        self.session: Session | None = None
        self.attachments = Attachments()
        self.buffer = Buffer(atoms=self.attachments.spans)
        self.menu = CompletionMenu(self.buffer, lambda: self.host.changed())
        self.history_browser = HistoryBrowser(self.buffer, self.attachments, self.menu)
        self.width, self.height = 76, 10
        """The room for the text. Whoever draws it keeps these up to date."""
        self.jumping: bool | None = None
        """Whether a jump that awaits its character goes forward."""
        self._vim: VimKeys | None = None
        self._column: int | None = None
        self._outbox: Outbox | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def attach(self, session: "Session") -> None:
        self.session = self.menu.session = session
        self._outbox = Outbox(self, session)
        if session.conversation.store.persist:
            self.history_browser.history = History(session.cwd, session.workspace.secrets.json)
        self.menu.follow()

    @property
    def vim(self) -> "VimKeys | None":
        """None unless the setting `editorMode` asks for Vim's keys."""
        if not (self.session and self.session.settings.current.editor_mode == "vim"):
            if self._vim:
                self._vim.restart()
            return None
        if self._vim is None:
            from omk.view.editor.vim.keys import VimKeys

            self._vim = VimKeys(self.buffer, self.history_browser.step)
        return self._vim

    @property
    def text(self) -> str:
        """With its pastes unfolded."""
        return self.attachments.unfold(self.history_browser.draft)

    @text.setter
    def text(self, text: str) -> None:
        self.history_browser.end_search(False)
        self.history_browser.restart()
        self.buffer.replace(0, len(self.buffer.text), self._bounded(text))
        self.menu.close()
        self.host.changed()

    def layout(self) -> Layout:
        return Layout(self.buffer.text, self.width)

    def restore(self, text: str, images: Sequence[Image] = ()) -> None:
        """Put a message that was not sent after all before what is typed."""
        self.history_browser.end_search(False)
        markers = dict.fromkeys(self.attachments.add_image(image=image) for image in images)
        text = " ".join([self._bounded(text), *(x for x in markers if x not in text)]).rstrip()
        self.text = "\n\n".join(filter(None, [text, self.buffer.text]))

    def press(self, key: str, character: str | None = None) -> bool:
        """False if the key is not the editor's, or has nothing to act on."""
        before = self.buffer.text, self.buffer.cursor
        if self._vim_key(key, character or ""):
            self.menu.close()
            self.host.changed()
            return True
        if self.menu.open and self._menu_key(key):
            self.host.changed()
            return True
        used = self._edit_key(key, character or "")
        if self.history_browser.searching:
            if self.buffer.text != before[0]:
                self.history_browser.search()
        elif self.buffer.text == before[0] and self.buffer.cursor != before[1]:
            self.menu.close()
        if used:
            if (vim := self.vim) and not self.history_browser.searching:
                vim.settle()
            self.host.changed()
        return used

    def insert(self, text: str) -> None:
        self.buffer.insert(self._bounded(text))
        self._follow()
        self.host.changed()

    def paste(self, text: str) -> None:
        if len(text) > MAX_PASTE:
            advice = "Save it to a file and name the file with @."
            self.host.notify(f"The paste is over {short_size(MAX_PASTE)}. {advice}", "error")
            return
        text = cleaned(text)
        wants_text = self.history_browser.searching or self.buffer.text.startswith(("!", "/"))
        if self._outbox and not wants_text and self._outbox.take_drop(text):
            return
        self.buffer.insert(self.attachments.fold(text) if self.session else self._bounded(text))
        if self.history_browser.searching:
            self.history_browser.search()
        else:
            self.menu.close()
        self.host.changed()

    def submit(self, follow_up: bool = False) -> None:
        draft = self.buffer.text.rstrip()
        if self._outbox is None:
            text = self.text
            self.text = ""
            self.host.submit(text, [], follow_up)
        elif draft:
            self.buffer.reset()
            if self._vim:
                self._vim.restart()
            self.menu.close()
            self.history_browser.restart()
            self._remember(draft)
            self._outbox.send(draft, follow_up)

    def queue_draft(self) -> asyncio.Task[None] | None:
        """Send the draft as a follow-up. If images are being read, the task ends after that."""
        self.history_browser.end_search(True)
        self.submit(follow_up=True)
        self.host.changed()
        return self._outbox.sending if self._outbox else None

    def copy_selection(self) -> bool:
        start, end = self.buffer.selection
        if start < end:
            self.spawn(self.host.copy(self.attachments.unfold(self.buffer.text[start:end])))
        return start < end

    def _vim_key(self, key: str, character: str) -> bool:
        vim, session = self.vim, self.session
        if not (vim and session) or self.history_browser.searching or self.jumping is not None:
            return False
        if key == "escape" and session.running and not (self.buffer.text or vim.pending):
            return False  # the working line says that Escape stops the run
        # A key typed right after Escape reaches omk as Alt with that key.
        if held := re.fullmatch(r"alt\+(shift\+)?(.)", key):
            shortcuts = [shortcut.key for shortcut in session.workspace.extensions.shortcuts]
            is_bound = self.keymap.find(key, [*ACTIONS, *shortcuts])
            is_editing = self.buffer.text and held[2].isalnum() and not tells_keys_apart()
            if is_editing or (vim.is_inserting and not is_bound):
                vim.press("escape", "")
                character = held[2].upper() if held[1] else held[2]
        return vim.press(key, character)

    def _menu_key(self, key: str) -> bool:
        menu = self.menu
        history_browser = self.history_browser
        matches = self.keymap.matches
        take = matches(key, "tui.select.confirm")
        if (step := self.keymap.find(key, _MENU_STEPS)) and menu.items:
            menu.step(_MENU_STEPS[step])
        elif matches(key, "tui.select.cancel"):
            # Ctrl+C goes on to clear the text as well, as it does without a menu.
            passes = not history_browser.searching and matches(key, "app.clear")
            if history_browser.searching:
                history_browser.end_search(False)
            else:
                menu.dismiss()
            return not passes
        elif history_browser.searching:
            if matches(key, "tui.editor.historySearch"):
                menu.step(1)
            elif self.keymap.find(key, _ACCEPT_SEARCH_ACTIONS):
                history_browser.end_search(True)
            else:
                return False
        elif take and menu.request and menu.chosen:
            if menu.typed_in_full():
                return False  # it is all there, so Enter sends
            runs = menu.request.kind in ("command", "argument") and self._at_end()
            if (item := menu.take()) and item.whole and runs:
                self.submit()
        else:
            return False
        return True

    def _edit_key(self, key: str, character: str) -> bool:
        if self.jumping is not None:
            if is_text(character):
                self.buffer.jump(character, self.jumping)
            self.jumping = None
            return True
        action = self.keymap.find(key, _EDITOR_ACTIONS)
        if action == "app.message.followUp" and character == "\n":
            # Many terminals are set to send Shift+Enter like this, and now nothing is running.
            action = action if self.session and self.session.running else "tui.input.newLine"
        if action:
            return self.perform(action)
        self._column = None
        if is_text(character):
            self.buffer.type(character)
            self._follow()
            return True
        return self.buffer.select_with(key)

    def perform(self, action: str) -> bool:
        """False if the action is not the editor's, or has nothing to act on."""
        before = self.buffer.text
        column = self._column
        self._column = None
        if action not in _EDITOR_ACTIONS or (
            action == "tui.editor.deleteCharForward" and not before
        ):
            return False
        if not (used := self.buffer.perform(action)):
            used = self._perform(action.rpartition(".")[2], column)
        elif self.buffer.text != before:
            self._follow()
        self.host.changed()
        return used

    def _perform(self, name: str, column: int | None) -> bool:
        buffer = self.buffer
        if name == "submit" and buffer.text[: buffer.cursor].endswith("\\"):
            buffer.replace(buffer.cursor - 1, buffer.cursor, "\n")
            self.menu.close()
        elif name in ("submit", "followUp"):
            self.submit(name == "followUp")
        elif name == "newLine":
            self.insert("\n")
        elif name == "tab":
            self._tab()
        elif name == "copy":
            copied = self.copy_selection()
            buffer.anchor = None
            return copied
        elif name.startswith(("cursor", "page")):
            return self._vertical(name, column)
        elif name.startswith("jump"):
            self.jumping = name == "jumpForward"
        elif name == "historySearch":
            self.history_browser.begin_search()
        elif name == "external":
            self.spawn(self._edit_outside())
        else:
            self.spawn(self._paste_clipboard())
        return True

    def _vertical(self, name: str, column: int | None) -> bool:
        layout = self.layout()
        row, cell = layout.locate(self.buffer.cursor)
        by = -1 if name.endswith("Up") else 1
        if 0 <= row + by < len(layout.rows) and not (
            name.startswith("page") and len(layout.rows) <= self.height
        ):
            self._column = cell if column is None else column
            rows = by * (self.height if name.startswith("page") else 1)
            self.buffer.move(layout.index_at(row + rows, self._column))
        elif name.startswith("page"):
            return False
        else:
            self.history_browser.step(-by)
            self.menu.close()
        return True

    def _tab(self) -> None:
        buffer = self.buffer
        for start, end in self.attachments.spans(buffer.text):
            if end == buffer.cursor:
                if len(whole := self.attachments.unfold(buffer.text[start:end])) > MAX_UNFOLDED:
                    key = self.keymap.label("app.editor.external") or "app.editor.external"
                    self.host.notify(f"That is too long to unfold here. {key} shows it.", "info")
                else:
                    buffer.replace(start, end, whole)
                return
        if self.session:
            self.menu.complete()
        else:
            buffer.insert("\t")

    def _follow(self) -> None:
        if not self.history_browser.searching:
            self.menu.follow()

    def _at_end(self) -> bool:
        return not self.buffer.text[self.buffer.cursor :].strip()

    def _bounded(self, text: str) -> str:
        text = self.attachments.refold(cleaned(text))
        return self.attachments.fold_around_markers(text) if len(text) > MAX_UNFOLDED else text

    def _remember(self, draft: str) -> None:
        split = self.attachments.split
        try:
            self.history_browser.history.add(tuple(split(draft)), tuple(split(draft, images=False)))
        except OSError as error:
            self.host.notify(f"Cannot save the prompt history: {error.strerror}.", "warning")

    async def _paste_clipboard(self) -> None:
        from omk.view.terminal import clipboard

        content = await clipboard.paste()
        if isinstance(content, str):
            self.paste(content)
        elif self._outbox:
            self._outbox.add_image(content)

    async def _edit_outside(self) -> None:
        from omk.view.editor import external

        before = self.text
        edited = await external.edit(before, self.host.lend_terminal)
        if edited != before:
            self.text = edited

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """An OmkError becomes a notice."""

        async def guarded() -> None:
            try:
                await work
            except OmkError as error:
                self.host.notify(str(error), "error")
            self.host.changed()

        self._tasks.add(task := asyncio.create_task(guarded()))
        task.add_done_callback(self._tasks.discard)
        return task
