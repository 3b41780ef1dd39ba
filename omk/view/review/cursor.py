"""Where the user is in a review, and the ways to move from there."""

from bisect import bisect_left, bisect_right

from omk.api.review import ChangedFile, DiffHunk, LineNote, Review
from omk.view.review.file_lines import Entry, FileLines

_NO_FILE = ChangedFile("", "")
_MAX_PREPARED_CHARACTERS = 100_000
"""A larger patch would hold up keys for a file that the user may never open."""


class ReviewCursor:
    """A file of a review and a line in it, with the start of a selection if there is one."""

    def __init__(self, review: Review) -> None:
        self._review = review
        self.side_by_side = False
        self.file_index = 0
        self.line = 0
        self.anchor: int | None = None
        self.lines = FileLines(_NO_FILE)
        self._next = self.lines
        self.open(0)

    @property
    def file(self) -> ChangedFile:
        return self.lines.file

    @property
    def entries(self) -> list[Entry]:
        return self.lines.side_by_side if self.side_by_side else self.lines.unified

    @property
    def entry_index(self) -> int:
        if not self.side_by_side:
            return self.line
        # An entry is never further down than its lines, so the search starts at the line.
        entries = self.entries
        upwards = range(min(self.line, len(entries) - 1), -1, -1)
        return next(at for at in upwards if self.line in entries[at])

    @property
    def hunk(self) -> DiffHunk | None:
        return self.lines.hunk(self.line)

    @property
    def selection(self) -> range:
        here = self.entries[self.entry_index].line  # side by side, the new one of a pair
        first, last = sorted((here, here if self.anchor is None else self.anchor))
        return range(first, last + 1)

    def notes(self) -> list[LineNote]:
        """Those on the cursor's row."""
        placed = self.lines.place(self._review.notes)
        indexes = dict.fromkeys(self.entries[self.entry_index])
        return [note for at in indexes if at is not None for note in placed.get(at, ())]

    def open(self, file_index: int) -> None:
        """Go to a file's first note, or else to its first change."""
        files = self._review.files
        self.file_index = max(0, min(file_index, len(files) - 1))
        file = files[self.file_index] if files else _NO_FILE
        self.lines = self._next if self._next.file is file else FileLines(file)
        self.anchor = None
        self.line = min(self.lines.place(self._review.notes), default=self.lines.first_change(0))

    def prepare_next(self) -> None:
        """Colour the start of the next file, which is half the work of showing it."""
        for file in self._review.files[self.file_index + 1 : self.file_index + 2]:
            if file is not self._next.file and len(file.patch) <= _MAX_PREPARED_CHARACTERS:
                self._next = FileLines(file)
                self._next.runs(0)

    def reload(self) -> None:
        """Stay as near as can be, after the review's files have been read again."""
        path, line = self.file.path, self.line
        paths = [file.path for file in self._review.files]
        self.open(paths.index(path) if path in paths else self.file_index)
        if self.file.path == path:
            self.line = min(line, len(self.lines.lines) - 1)

    def move(self, rows: int) -> None:
        entries = self.entries
        self.line = entries[max(0, min(self.entry_index + rows, len(entries) - 1))].line

    def next_stop(self, step: int) -> bool:
        """Go to the next hunk or note (1) or the previous (-1), in any file. False at the end."""
        stops = self._stops()
        at = bisect_right(stops, self.line) if step > 0 else bisect_left(stops, self.line) - 1
        if not 0 <= at < len(stops):
            if not 0 <= self.file_index + step < len(self._review.files):
                return False
            self.open(self.file_index + step)
            stops = self._stops()
            at = 0 if step > 0 else -1
        self.line = stops[at]
        return True

    def next_unseen(self) -> None:
        files = self._review.files
        order = [*range(self.file_index + 1, len(files)), *range(self.file_index)]
        unseen = next((at for at in order if not self._review.is_seen(files[at])), None)
        if unseen is not None:
            self.open(unseen)

    def find(self, query: str, step: int) -> bool:
        """Go to the next line or path that holds `query`, round all files. False if none does."""
        query, files = query.lower(), self._review.files
        ahead = [at for at in self._matches(self.lines, query) if (at - self.line) * step > 0]
        if ahead:
            self.line = ahead[0 if step > 0 else -1]
            return True
        for distance in range(1, len(files) + 1):
            index = (self.file_index + distance * step) % len(files)
            file = files[index]
            if query not in file.patch.lower() and query not in file.path.lower():
                continue
            if found := self._matches(FileLines(file), query):
                self.open(index)
                self.line = found[0 if step > 0 else -1]
                return True
        return False

    def _stops(self) -> list[int]:
        changes = map(self.lines.first_change, self.lines.headings)
        return sorted({*changes, *self.lines.place(self._review.notes)}) or [0]

    @staticmethod
    def _matches(lines: FileLines, query: str) -> list[int]:
        found = [at for at, line in enumerate(lines.lines) if query in line.text.lower()]
        return [0, *found] if query in lines.file.path.lower() else found
