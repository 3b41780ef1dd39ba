"""The copies service: any snapshot as a folder in which the project runs, away from the user's.

Snapshot ids are those of the `Snapshots` service, which also compares, combines and merges them.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from omk.api.agents import Remote
from omk.api.context import Context, ShellResult
from omk.api.services.snapshots import Applied
from omk.config.paths import data_dir
from omk.errors import OmkError


def copies_folder() -> Path:
    """The folder below which all copies are, without links. It may not exist yet."""
    folder = data_dir().resolve() / "copies"
    # The data folder of macOS has a space in its name, which no shebang can hold.
    return Path.home().resolve() / ".omk" / "copies" if " " in str(folder) else folder


class CopyUnavailable(OmkError):
    """No copy can be had in which commands are sure to see the right files. It says why."""


class SetupFailed(CopyUnavailable):
    """The `workspace.setup` command failed in a copy. The message ends with its output."""


class SealUnavailable(CopyUnavailable):
    """A seal is to confine commands, and bubblewrap cannot do that here."""


class Seal(Struct):
    """Keeps what runs in a copy from learning any other state of the project.

    A sealed copy has no git history. Its agent's tools cannot read omk's snapshots, sessions and
    other copies, or write outside it. Only `workspace.setup` is exempt.
    """

    hidden: list[str] = []
    """The full paths of further files and folders to hide."""
    shown: list[str] = []
    """Paths to show although their folder is hidden. More may be added while the copy is open."""
    confines: bool = True
    """Commands are held to it by bubblewrap. If not, they are refused only by what they name."""
    network: bool = False


_seal: ContextVar[Seal | None] = ContextVar("seal", default=None)


@contextmanager
def sealed(seal: Seal | None) -> Iterator[None]:
    """Seal each copy that the body makes, those of a verdict and of sub-agents included."""
    outer = _seal.set(seal)
    try:
        yield
    finally:
        _seal.reset(outer)


def current_seal() -> Seal | None:
    """The seal that a copy which is made now must have."""
    return _seal.get()


class KeptCopy(Struct, frozen=True):
    """A working copy that was not cleaned up, because something in it would be lost."""

    id: str
    name: str
    path: Path
    message: str
    """What is kept and where, as a sentence without its full stop."""


class Copy(Protocol):
    """A folder with a snapshot's files and the project's installed dependencies.

    Shell code that starts in it sees these files and never the user's, even through an editable
    install. That holds for `run`, for `ctx.run_shell(cwd=copy.cwd)`, and for every tool of an
    agent that was spawned with `cwd=copy.cwd`.
    """

    @property
    def path(self) -> Path:
        """The top of the copy."""

    @property
    def original(self) -> Path:
        """The user's folder that `path` stands for: `Snapshots.root()`."""

    @property
    def cwd(self) -> Path:
        """The folder in it that stands for the session's."""

    @property
    def base(self) -> str:
        """The snapshot that it was made from."""

    @property
    def mounted_at(self) -> Path | None:
        """The project's path, if commands see the copy there too."""

    @property
    def remote(self) -> Remote | None:
        """The worker of a cluster that has it. `path` is then an empty folder in its place."""

    async def run(
        self,
        command: str,
        ctx: Context,
        *,
        timeout: float | None,
        folder: str | None = None,
        on_output: Callable[[str], Awaitable[None]] | None = None,
    ) -> ShellResult:
        """Run shell code in `cwd`, or in a `folder` relative to `path`, under the sandbox.

        The output names files by the project's paths. Raises OmkError if it cannot start.
        """

    async def snapshot(self) -> str:
        """The files as they are here now, committed or not, less what set-up changed."""


class WorkingCopy(Copy, Protocol):
    """A copy for an agent to change, with git refs and a stash of its own.

    It outlives the process if it holds work. End its use with `close` or `discard`.
    """

    @property
    def id(self) -> str:
        """What `Copies.reopen` takes. It stays the same after `rebase`."""

    async def rebase(self, onto: str) -> list[str]:
        """Make `onto` the base, and merge the work here into it. Returns the conflicts."""

    async def close(self, merged: str | None = None) -> KeptCopy | None:
        """Give it up, unless it holds work beyond its base or the snapshot `merged`.

        Ignored files that were made here, commits on other branches and stashes count as work.
        Escape does not cut it short, and a second call does nothing.
        """

    async def discard(self) -> None:
        """Give it up with all its work, as for an attempt that lost."""


class Copies(Protocol):
    """Prepares copies, any number side by side, and applies their work.

    Making one raises CopyUnavailable, also where there are no snapshots.
    """

    async def current(self, ctx: Context) -> str:
        """A snapshot of the files that `ctx` works on: the user's, or those of its agent's copy."""

    def prepare(
        self, snapshot: str, ctx: Context, *, ignored_files: bool = False
    ) -> AbstractAsyncContextManager[Copy]:
        """For `async with`: a copy to run checks in. What they change is thrown away.

        It has no build output, and only the ignored files that `.worktreeinclude` names. With
        `ignored_files` it has every small one, such as `.env`, as it is now.
        """

    async def create(
        self, name: str, snapshot: str, ctx: Context, *, disposable: bool = False
    ) -> WorkingCopy:
        """A copy for an agent to work in. `name` is for the user to know it by.

        Of a `disposable` one, which nobody will `reopen`, a kill leaves only a patch.
        """

    async def end_processes(self, copy: Copy) -> None:
        """End what its commands have left running. That also happens when its use ends."""

    async def reopen(self, id: str, ctx: Context) -> WorkingCopy | None:
        """A copy that is open in this process, or was kept. None if it is gone or another's."""

    async def kept(self, ctx: Context) -> list[KeptCopy]:
        """This project's copies that hold work and that no omk is using."""

    def containing(self, path: Path) -> Copy | None:
        """The open copy that a path lies in."""

    def track(self, copy: Copy) -> Callable[[], None]:
        """Have `containing` find a copy that is on a worker. Returns the way to stop."""

    async def apply(
        self, old: str, new: str, ctx: Context, *, expect: str | None = None
    ) -> Applied:
        """`Snapshots.apply` to the files that `ctx` works on, as a `merge` call that guards judge.

        To apply only what has passed, check the merge with `now = await current(ctx)` in a copy,
        pass `expect=now`, and start again on FilesChanged. Raises MergeConflict too, and
        OmkError if a guard refuses. Escape does not stop it half way. Dependencies that the
        changes declare are then installed, as a `bash` call.
        """
