"""A user who answers dialogs from a script."""

from collections import deque

from omk.api.ui import UI, plain
from omk.system.threads import call


class Open:
    """A picker, as a step of the script sees it."""

    def __init__(self, picker):
        self.picker = picker

    @property
    def title(self):
        title = self.picker.title
        return title if isinstance(title, str) else title()

    @property
    def rows(self):
        return [plain(choice.label) for choice in self.picker.choices()]

    def value(self, text):
        """Of the first row that shows `text`."""
        found = [c.value for c in self.picker.choices() if text in plain(c.label)]
        assert found, f"{text!r} is not among {self.rows}"
        return found[0]

    def preview(self, text):
        return self.picker.preview(self.value(text)).text

    async def press(self, key, on=None):
        self.picker.choices()
        action = next(action for action in self.picker.actions if action.key == key)
        await call(action.run, self.value(on) if on else self.picker.current)


class User(UI):
    """An answer to a picker is a row's text, None to dismiss it, or a function of `Open`."""

    interactive = True

    def __init__(self):
        self.answers = deque()
        self.notices, self.asked, self.shown = [], [], []
        self.draft = ""

    def will(self, *answers):
        self.answers.extend(answers)

    @property
    def heard(self):
        return "\n".join(self.notices)

    def notify(self, message, level="info"):
        self.notices.append(message)

    async def pick(self, picker, *, timeout=None):
        opened = Open(picker)
        picker.choices()
        answer = self._next(opened.title)
        answer = await call(answer, opened) if callable(answer) else answer
        return None if answer is None else opened.value(answer)

    async def confirm(self, title, message="", *, timeout=None):
        return self._next(f"{title}\n{message}")

    async def input(self, title, placeholder="", **_):
        return self._next(title)

    async def show(self, title, document):
        self.shown.append(f"{title}\n{document.text}")

    def editor_text(self):
        return self.draft

    def set_editor_text(self, text):
        self.draft = text

    def _next(self, question):
        self.asked.append(question)
        assert self.answers, f"The script has no answer to: {question}"
        return self.answers.popleft()
