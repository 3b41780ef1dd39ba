"""The snapshots service: the project's files at one moment, named by an id.

Paths are relative to `Snapshots.root()`, with forward slashes.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from omk.ai.messages import AssistantMessage
from omk.errors import OmkError
from omk.sessions.entries import Entry
from omk.system.wording import listed

FileMode = Literal["file", "executable", "link"]
"""What kind of file a snapshot has at a path."""
_MAX_NAMED = 5


class SnapshotsUnavailable(OmkError):
    """Snapshots cannot work in this folder, and trying again would only cost time."""


class SnapshotExpired(OmkError):
    """The store does not hold a snapshot or a record."""

    def __init__(self) -> None:
        super().__init__("That snapshot has been pruned, or was taken in another folder.")


class MergeConflict(OmkError):
    """Changes do not fit the files as they are now. Nothing was changed."""

    def __init__(self, paths: Sequence[str], problem: str | None = None) -> None:
        problem = problem or "The changes conflict with the files as they are now"
        super().__init__(f"{problem}: {listed(paths, _MAX_NAMED)}")
        self.paths = list(paths)


class FilesChanged(OmkError):
    """The files are no longer the snapshot that the caller expected. Nothing was changed."""

    def __init__(self) -> None:
        super().__init__("The files have changed meanwhile.")


class Change(Struct, frozen=True):
    """How one file differs between two moments."""

    path: str
    kind: Literal["added", "modified", "deleted"]

    @classmethod
    def between(cls, path: str, existed: bool, exists: bool) -> "Change":
        """The change of a file that differs, by whether it was there and is there."""
        if not existed:
            return cls(path, "added")
        return cls(path, "modified" if exists else "deleted")


class Merge(Struct, frozen=True):
    """The result of a three-way merge."""

    snapshot: str
    conflicts: list[str]
    """A text file among these holds conflict markers. Any other is as `theirs` has it."""


class Applied(Struct, frozen=True):
    """The snapshots just before and after changes were written. Apply them reversed to undo it."""

    before: str
    after: str


class OwnChanges(Struct, frozen=True):
    """What the conversation changed, as two snapshots that hold only those files."""

    old: str
    new: str
    hidden: list[str]
    """Changed files that are in neither, being ignored or outside the project."""
    complete: bool
    """False if some calls were not recorded."""


class FileVersion(Struct, frozen=True):
    """A file at one moment."""

    mode: str
    """Git's: `100644`, `100755`, or `120000` for a link."""
    content: bytes


class OwnEdit(Struct, frozen=True):
    """One change that the conversation made to one file. None stands for no file."""

    path: str
    old: FileVersion | None
    """If it is not what the file's last edit left, someone else changed the file in between."""
    new: FileVersion | None
    step: int
    """The edits of one reply's calls share it."""
    head: str | None
    """The repository's commit when that step began: empty before the first, None if not known."""
    sure: bool
    """False if it changed during a command which did not name it, so anyone may have done it."""


class OwnEdits(Struct, frozen=True):
    """All that the conversation did to the files, change by change."""

    edits: list[OwnEdit]
    """Oldest first, without files that are ignored or outside the project."""
    missed: list[str]
    """Files that a call changed or named and that could not be saved, such as large ones."""
    complete: bool
    """False if some calls were not recorded."""


class ChangedFile(Struct):
    """One file that calls have changed, with its numbers of lines added and removed."""

    path: Path
    """Absolute."""
    kind: Literal["added", "modified", "deleted"]
    added: int = 0
    removed: int = 0
    patch: str = ""
    """The hunks of a unified diff, with secrets replaced."""
    withheld: str | None = None
    """Why there is no patch, in a word or two, such as `ignored` or `binary`."""


class RecordedChanges(Struct):
    """The files that a call or a run changed."""

    files: list[ChangedFile]
    complete: bool = True
    """False if some calls were not recorded."""
    shared: bool = False
    """Other commands ran at the same time, so the changes may be theirs."""


class Uncovered(Struct):
    """What no snapshot holds at or below some paths."""

    lost: list[Path] = []
    """At most 20 files. A folder stands for a `.git`, or for more than was looked at."""
    regenerable: list[Path] = []
    """Dependency, build and cache folders and files, which can be made again."""


class Omitted(Struct):
    """The files and folders that snapshots leave out, but for omk's own and any `.git`."""

    dependencies: list[str] = []
    """Folders of installed packages, such as `.venv` and `node_modules`."""
    large: list[str] = []
    """Files that no rule ignores, but that are over `checkpoints.maxFileMb`."""
    generated: list[str] = []
    """Build output, caches and bytecode. A folder ends in a slash."""
    ignored: list[str] = []
    """All else, such as `.env`. A folder ends in a slash."""


class SessionStep(Struct):
    """Calls of one reply, or a restore, that changed files."""

    prompt: str
    """The first words of the prompt that it belongs to."""
    prompt_number: int
    number: int
    """Counts the model's replies with tool calls since that prompt. 0 if no reply asked for it."""
    calls: list[str]
    """Each call of that reply, in a few words."""
    unsure: list[str]
    """Files that changed during a command which did not name them, so anyone may have."""
    whole_prompt: str = ""


class Timeline(Protocol):
    """The files around each step of a branch, in snapshots like those of `with_ignored`."""

    @property
    def steps(self) -> Sequence[SessionStep]:
        """Oldest first."""

    async def before(self, index: int) -> str:
        """It differs from what the step before it left if someone else changed files since."""

    async def after(self, index: int) -> str:
        """The files as the step left them."""


class SnapshotFolder(Protocol):
    """A folder other than the project that snapshots are written to and taken from."""

    @property
    def index(self) -> Path:
        """A git index of what `write` wrote."""

    @property
    def objects(self) -> Path:
        """The git objects that the index names."""

    def tree(self, id: str) -> str:
        """The git tree of a snapshot, which is among those objects."""

    async def write(self, id: str) -> None:
        """Make the files of the snapshot what they were. Only those that differ are touched."""

    async def clean(self, keep: Collection[str]) -> None:
        """After `write`, remove all that it did not write, but for these paths and `.git`."""

    async def modes(self) -> dict[str, FileMode]:
        """Every file that `write` wrote."""

    async def search(self, texts: Collection[str]) -> list[str]:
        """The text files that `write` wrote and that contain one of these."""

    async def take(self, base: str) -> str:
        """A snapshot of the folder, which began as `base`."""

    async def omitted(self, base: str) -> Omitted:
        """What `take` leaves out."""


class SnapshotExchange(Protocol):
    """Snapshots as git objects, to move them to the store of another machine."""

    def has(self, id: str) -> bool:
        """Whether this store has a snapshot."""

    def has_ignored_files(self, id: str) -> bool:
        """Whether it came from `with_ignored`."""

    async def files(self, id: str) -> dict[str, str]:
        """By path, a text that is the same wherever the mode and the content are."""

    async def objects(self, id: str, beyond: Sequence[str]) -> list[str]:
        """The ids of the objects that a snapshot has, and that none of these others has."""

    async def lacking(self, objects: Sequence[str]) -> list[str]:
        """Those that are not in this store."""

    async def pack(self, objects: Sequence[str]) -> bytes:
        """These objects, for another store's `unpack`."""

    async def unpack(self, pack: bytes) -> None:
        """Add the objects to this store."""

    def adopt(self, id: str) -> None:
        """Once all of its objects are here, make another store's snapshot one of this store's."""


class Snapshots(Protocol):
    """Takes, compares, combines and restores snapshots. It is usable from `session_start` on.

    A call raises SnapshotsUnavailable, SnapshotExpired, or OmkError if a write fails.
    """

    async def root(self) -> Path:
        """The folder that paths are relative to."""

    async def current(self) -> str:
        """The id of the files as they are now. The same files always have the same id."""

    def first(self) -> str | None:
        """The id of the files before the branch's first change, if it has made one."""

    async def own_changes(self, *, last_run: bool = False) -> OwnChanges:
        """Of the whole branch, or of its last run. Raises OmkError if none were recorded."""

    async def own_edits(self) -> OwnEdits:
        """Each step's edits apart, with contents, so that lines can be traced to their author."""

    async def call_changes(self, reply: AssistantMessage, call_id: str) -> RecordedChanges | None:
        """What a finished call of a reply on the branch changed, beyond the files it declared.

        Commands that overlapped are reported together, for the last. None if nothing changed.
        """

    async def changes_in(self, entries: Sequence[Entry]) -> RecordedChanges | None:
        """What the calls among consecutive entries changed, without patches. None if nothing."""

    async def files(self, id: str) -> list[str]:
        """The paths in a snapshot."""

    async def read(self, id: str, paths: Collection[str]) -> dict[str, bytes]:
        """The contents of those of these files that the snapshot has. A link gives its target."""

    async def changes(self, old: str, new: str) -> list[Change]:
        """The files that differ. One that either snapshot ignored or could not read is left out."""

    async def diff(self, old: str, new: str, paths: Sequence[str] = ()) -> str:
        """A unified diff, of only these files and folders if any are given."""

    async def patch(self, old: str, new: str) -> bytes:
        """The changes for `git apply`, binary files and modes included."""

    async def combine(self, id: str, other: str, paths: Collection[str]) -> str:
        """A snapshot like `id`, with these files as `other` has them, or gone if it has not."""

    async def amend(
        self,
        id: str,
        contents: Mapping[str, bytes | None],
        *,
        modes: Mapping[str, str] | None = None,
    ) -> str:
        """A snapshot like `id`, with these contents. None removes a file.

        `modes` gives git's, such as `100755`, for files that are not to keep theirs.
        """

    async def with_ignored(self, id: str) -> str:
        """A snapshot like `id`, with the small ignored files, such as `.env`, as they are now."""

    async def merge(self, base: str, ours: str, theirs: str) -> Merge:
        """`ours` with the changes from `base` to `theirs`, line by line. No file is touched."""

    async def apply(self, old: str, new: str, *, expect: str | None = None) -> Applied:
        """Merge the changes from `old` to `new` into the user's files: all of them or none.

        It holds a lock against other omk processes, asks no guard, and /undo takes it back.
        Raises MergeConflict, also rather than overwrite an ignored file, and FilesChanged
        unless the files are the snapshot `expect`.
        """

    async def restore(self, id: str) -> str:
        """Make the files those of `id`, unasked. Returns the id of what they were before."""

    async def take_back(self, since: str | None) -> list[str]:
        """Undo what calls have changed after the session's entry `since`, by /undo's rules.

        Returns the files that were kept although they may hold such a change.
        """

    def changing(self, paths: Sequence[Path]) -> AbstractAsyncContextManager[None]:
        """Record what the body does to these files, as if a call had declared them."""

    async def timeline(self) -> Timeline:
        """The steps of the session's branch that have changed files."""

    async def saves(self, path: Path) -> bool:
        """Whether a file's bytes are kept when a call declares that it will change them."""

    async def uncovered(self, paths: Sequence[Path]) -> Uncovered:
        """What /undo could not bring back if a command destroyed these. It never raises."""

    async def omitted(self, checkout: Path | None = None) -> Omitted:
        """What is in the project now and in no snapshot, or what git ignores in a `checkout`."""

    async def mark_omitted(self) -> str:
        """Note the size and date of every omitted file that is not `generated`.

        The id that it returns can be stored, and lasts as long as a snapshot's.
        """

    async def omitted_changes(self, mark: str) -> list[Change]:
        """How those files have changed since `mark_omitted`. Caches and bytecode do not count."""

    async def export(self, id: str, objects: Path) -> str:
        """Copy a snapshot to a repository's folder of objects. Returns the id of its git tree."""

    async def adopt(self, tree: str, objects: Path) -> str:
        """A snapshot of a git tree in a repository's folder of objects, without its submodules."""

    async def folder(self, path: Path, state: Path) -> SnapshotFolder:
        """`path` as a place for snapshots. Its index is kept in the folder `state`."""

    async def exchange(self) -> SnapshotExchange:
        """The way to and from other machines."""
