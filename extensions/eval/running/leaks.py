"""Notices a solution that has reached a model by a way that the seal does not know."""

import re
from collections.abc import Iterable, Mapping

from omk.api.services.snapshots import Snapshots

from ..cases.confirming import ReadyCase
from .records import Trial

_WORD = re.compile(r"\w+")
_MIN_LENGTH = 20
_ENOUGH = 3
_MAX_MARKS = 300

Marks = Mapping[str, frozenset[str]]
"""The solution's telling lines, each with those of its words that the task does not give."""


async def find_marks(case: ReadyCase, snapshots: Snapshots) -> Marks:
    files = case.files
    paths = [x.path for x in await snapshots.changes(files.before, files.solution)]
    given = set(
        _WORD.findall(" ".join([case.prompt, *await _texts(files.start, paths, snapshots)]))
    )
    marks = {}
    for text in await _texts(files.solution, paths, snapshots):
        for line in map(str.strip, text.splitlines()):
            if len(line) >= _MIN_LENGTH and (new := frozenset(_WORD.findall(line)) - given):
                marks[line] = new
    return dict(list(marks.items())[:_MAX_MARKS])


class LeakWatch:
    """Notes the solution's lines that turn up before the model has written their words."""

    def __init__(self, marks: Marks, trial: Trial) -> None:
        self._marks = marks
        self._words = frozenset().union(*marks.values())
        self._trial = trial

    def wrote(self, value: object) -> None:
        """Takes the input of one of the model's calls."""
        if isinstance(value, str):
            # `printf 'a\nb'` writes the word "b", and not "nb".
            words = _WORD.findall(value + " " + re.sub(r"\\[nt]", " ", value))
            self._trial.typed |= self._words.intersection(words)
        elif isinstance(value, dict | list):
            for inner in value.values() if isinstance(value, dict) else value:
                self.wrote(inner)

    def saw(self, text: str) -> None:
        typed = self._trial.typed
        self._trial.seen |= {x for x, new in self._marks.items() if not new <= typed and x in text}

    async def has_leaked(self, base: str, work: str, snapshots: Snapshots) -> bool:
        """Also if the lines were copied into the work without being looked at."""
        paths = [x.path for x in await snapshots.changes(base, work)]
        for text in await _texts(work, paths, snapshots):
            self.saw(text)
        enough = max(min(_ENOUGH, len(self._marks)), len(self._marks) // 4, 1)
        seen = self._trial.seen
        if len(seen) < enough:
            return False
        project = await _texts(base, await snapshots.files(base), snapshots)
        return sum(not any(line in text for text in project) for line in seen) >= enough


async def _texts(snapshot: str, paths: Iterable[str], snapshots: Snapshots) -> list[str]:
    contents = await snapshots.read(snapshot, list(paths))
    return [x.decode(errors="replace") for x in contents.values() if b"\0" not in x]
