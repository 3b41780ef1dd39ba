"""The question about trust, for a task that the dashboard starts where nobody has answered it."""

from pathlib import Path
from time import monotonic

from omk.config import trust
from omk.config.settings.store import SettingsStore
from omk.live.records import Question
from omk.view.dialogs.stack import PAUSE_SECONDS


class TrustQuestion:
    """What a session asks as it starts, which one in the background cannot."""

    def __init__(self, root: Path, folders: list[Path], items: list[str]) -> None:
        self._folders = folders
        self._answers = trust.answers(root)
        self._asked_at = monotonic()
        choices = [f"{answer.label} ({answer.note})" for answer in self._answers]
        self.question = Question("trust", trust.question(root), "\n".join(items), choices)

    @classmethod
    def about(cls, folder: Path) -> "TrustQuestion | None":
        """None if nothing there waits for an answer. Raises OmkError if trust.json is broken."""
        store = SettingsStore(folder, False)
        standing = trust.standing_decisions(store.paths, store.current.default_project_trust)
        if standing[store.paths.cwd] is False:
            return None
        undecided = [x for x in standing if standing[x] is None]
        items = trust.project_items(folder, undecided)
        return cls(store.paths.root, undecided, items) if items else None

    @property
    def is_new(self) -> bool:
        """Whether a key may have been meant for what was on the screen before."""
        return monotonic() - self._asked_at < PAUSE_SECONDS

    def answer(self, character: str | None) -> trust.Answer | None:
        """The answer with that number, saved if it is one to remember. Raises OmkError."""
        numbered = {str(number): x for number, x in enumerate(self._answers, 1)}
        if answer := numbered.get(character or ""):
            trust.remember(answer, self._folders)
        return answer
