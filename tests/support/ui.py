"""A user who answers dialogs from a script, and fails loudly when it runs out."""

import inspect
from collections import deque

from omk.api import UI
from omk.api.ui import plain


class ScriptedUI(UI):
    """An answer to a picker is part of a row's label. Any answer may be a function of the
    question (the Picker, or the title), also an async one. None dismisses the dialog."""

    interactive = True

    def __init__(self, *answers):
        self.answers = deque(answers)
        self.questions = []  # the title and the text or rows of each dialog
        self.notices = []
        self.shown = []
        self.statuses = {}
        self.text = ""

    @property
    def said(self):
        return "\n".join(self.notices)

    def notify(self, message, level="info"):
        self.notices.append(message if level == "info" else f"{level}: {message}")

    async def show(self, title, document):
        self.shown.append(document.text)

    async def pick(self, picker, *, timeout=None):
        title = picker.title() if callable(picker.title) else picker.title
        self.shown += [picker.message.text] if picker.message else []
        answer = await self._answer(title, [plain(c.label) for c in picker.choices()], picker)
        if not isinstance(answer, str):
            return answer
        found = [choice.value for choice in picker.choices() if answer in plain(choice.label)]
        assert found, f"{answer!r} is not in {self.questions[-1]}"
        return found[0]

    async def confirm(self, title, message="", *, timeout=None):
        return bool(await self._answer(title, getattr(message, "text", message), title))

    async def input(self, title, placeholder="", *, value="", secret=False, timeout=None):
        return await self._answer(title, value, title)

    async def editor(self, title, prefill=""):
        return await self._answer(title, prefill, title)

    def set_status(self, key, text):
        self.statuses[key] = text

    def editor_text(self):
        return self.text

    def set_editor_text(self, text):
        self.text = text

    async def _answer(self, title, body, question):
        self.questions.append((title, body))
        assert self.answers, f"nobody expected the question {title!r}: {body}"
        answer = self.answers.popleft()
        answer = answer(question) if callable(answer) else answer
        return await answer if inspect.isawaitable(answer) else answer
