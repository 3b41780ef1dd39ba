"""A project's cases: a JSON file for each, and one git repository with the files of all."""

import math
import posixpath
import shlex
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from omk.api import FileLock, Git, OmkError, one_line
from omk.api.services.snapshots import Snapshots
from omk.api.services.verify import Check

from ..storage import lock, read_record, write_record

_TITLE_LENGTH = 60
Tree = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}\Z")]


class Files(NamedTuple):
    """The three states of a case's files, as snapshots or as git trees."""

    before: str
    start: str
    """`before`, with the tests as `solution` has them."""
    solution: str


class Task(Struct, kw_only=True):
    """What a case asks for, and what shows that it was done."""

    prompt: Annotated[str, Meta(pattern=r"\S")]
    checks: Annotated[list[Check], Meta(min_length=1)]
    folder: str = "."
    """Where the checks run, from the top of the project."""

    @property
    def title(self) -> str:
        line = one_line(self.prompt.strip().partition("\n")[0])
        return line if len(line) <= _TITLE_LENGTH else f"{line[: _TITLE_LENGTH - 1]}…"

    def checks_from(self, folder: str) -> list[Check]:
        """The checks, for a session in this folder of the project."""
        if (way := posixpath.relpath(f"/{self.folder}", f"/{folder}")) == ".":
            return self.checks
        return [replace(x, command=f"cd {shlex.quote(way)} && {x.command}") for x in self.checks]


class Case(Task, kw_only=True):
    """A stored case. docs/eval.md describes the format."""

    id: Annotated[str, Meta(pattern=r"^[0-9a-f]{8}$")]
    source: Literal["session", "commit"]
    origin: str
    """The id of that session or commit."""
    added: str
    before: Tree
    start: Tree
    solution: Tree

    def __post_init__(self) -> None:
        """People edit these files. A check that cannot run would fail every model."""
        for check in self.checks:
            if "\0" in check.command + self.folder:
                raise ValueError("a check or its folder holds a NUL")
            if check.timeout is not None and not 0 < check.timeout < math.inf:
                raise ValueError("a check's timeout must be a number of seconds above 0")


class CaseStore:
    """Keeps cases apart from the snapshot store, so that no pruning reaches them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._repository = folder / "files.git"
        self._git = Git(folder, isolated=True, env={"GIT_DIR": str(self._repository)})

    def ids(self) -> list[str]:
        return sorted(file.stem for file in self._folder.glob("cases/*.json"))

    def all(self) -> list[Case]:
        """In the order in which they were added."""
        return sorted(map(self.read, self.ids()), key=lambda case: case.added)

    def read(self, id: str) -> Case:
        return replace(read_record(self._file(id), Case), id=id)

    async def add(self, case: Case, snapshots: Snapshots) -> None:
        """Its files are given as snapshots. It replaces a case with the same id."""
        with await self._lock():
            if not (self._repository / "HEAD").exists():
                await self._git.output("init", "-q", "--bare", "--template=")
            trees = {
                name: await snapshots.export(getattr(case, name), self._repository / "objects")
                for name in Files._fields
            }
            updates = (f"update refs/cases/{case.id}/{x} {tree}\n" for x, tree in trees.items())
            await self._git.output("update-ref", "--stdin", stdin="".join(updates).encode())
            write_record(self._file(case.id), replace(case, **trees))

    async def files(self, case: Case, snapshots: Snapshots) -> Files:
        """As snapshots, which are made again if they have been pruned."""
        trees = (case.before, case.start, case.solution)
        return Files(*[await snapshots.adopt(x, self._repository / "objects") for x in trees])

    async def remove(self, ids: list[str]) -> None:
        """With the files that no other case has."""
        with await self._lock():
            for id in ids:
                try:
                    self._file(id).unlink()
                except OSError as error:
                    raise OmkError(f"Cannot remove {error.filename}: {error.strerror}.") from None
            if (self._repository / "HEAD").exists():
                refs = (f"delete refs/cases/{id}/{name}\n" for id in ids for name in Files._fields)
                await self._git.output("update-ref", "--stdin", stdin="".join(refs).encode())
                await self._git.output("gc", "-q", "--prune=now")

    def _file(self, id: str) -> Path:
        return self._folder / "cases" / f"{id}.json"

    async def _lock(self) -> FileLock:
        return await lock(self._folder / "writing", "Another omk is changing the cases. Try again.")
