"""Runs git on the private repository, ignoring the user's and the project's configuration."""

import copy
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from omk.api import FileLock, Git, GitTimeout, GitUnavailable, run_process
from omk.api.services.snapshots import SnapshotsUnavailable

from ..settings import MB
from .blobs import replace

TIMEOUT_SECONDS = 120
MAX_ARGUMENTS = 200
"""More paths may not fit on a command line, and one whole listing is cheaper than many parts."""

# These outrank every .gitattributes, so bytes are stored as they are and no filter runs.
_ATTRIBUTES = "* -text -crlf -ident !eol !filter !working-tree-encoding !diff !merge\n"
_CONFIG = """\
[core]
repositoryformatversion = 0
filemode = true
symlinks = true
quotePath = false
protectNTFS = false
protectHFS = false
looseCompression = 1
logAllRefUpdates = false
[index]
skipHash = true
[gc]
auto = 0
"""


class StoreGit:
    """Git on one private index. `folder` has that and HEAD, and several may share `objects`."""

    def __init__(self, folder: Path, root: Path, objects: Path) -> None:
        self.folder = folder
        self.root = root
        self.objects = objects
        other_case = Path(str(root).swapcase())
        self.ignores_case = other_case != root and other_case.exists() and other_case.samefile(root)
        self.launcher = Git(
            root,
            isolated=True,
            config={"core.ignoreCase": str(self.ignores_case)},
            env={
                "GIT_DIR": str(folder),
                "GIT_WORK_TREE": str(root),
                "GIT_OBJECT_DIRECTORY": str(objects),
                "GIT_INDEX_FILE": str(folder / "index"),
                "GIT_LITERAL_PATHSPECS": "1",
                "GIT_REF_PARANOIA": "0",  # one lost object must not keep the rest unpacked
            },
        )

    def create(self) -> None:
        """What `git init` would do, without its templates. Complete once HEAD exists."""
        for folder in (self.objects, self.folder / "refs", self.folder / "info"):
            folder.mkdir(mode=0o700, exist_ok=True)
        replace(self.folder / "info" / "attributes", _ATTRIBUTES.encode())
        replace(self.folder / "config", _CONFIG.encode())
        replace(self.folder / "HEAD", b"ref: refs/heads/unborn\n")

    def borrowed(self) -> list[Path]:
        """The folders of objects that the store needs and has not copied yet."""
        return sorted((self.objects.parent / "borrowed").glob("*"))

    def borrow(self, objects: Path, tree: str) -> None:
        """Take over a folder that has the contents of a tree's files."""
        folder = self.objects.parent / "borrowed"
        folder.mkdir(mode=0o700, exist_ok=True)
        # Under a name of its own, since one for the same tree may be half removed.
        objects.rename(folder / f"{os.urandom(4).hex()}-{tree}")

    def seeing(self, folders: Sequence[Path]) -> "StoreGit":
        """The same, but it also finds the objects in these folders."""
        escaped = (str(x).replace("\\", "\\\\").replace('"', '\\"') for x in folders)
        alternates = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(f'"{x}"' for x in escaped)}
        other = copy.copy(self)
        other.launcher = dataclasses.replace(self.launcher, env={**self.launcher.env, **alternates})
        return other

    def reader(self) -> "StoreGit":
        """For commands that read files' contents. They must write no object."""
        return self.seeing(self.borrowed())

    async def write_tree(self, index: Path | None = None) -> str:
        options = ["--missing-ok"] if self.borrowed() else []
        return (await self("write-tree", *options, index=index)).decode().strip()

    async def detach(
        self, script: str, words: Sequence[Path], args: Sequence[str], lock: FileLock
    ) -> None:
        """Run a shell script that may outlive omk. It gets `words`, then git's command line.

        Its input is the lock, which it holds for as long as it keeps that open.
        """
        await run_process(
            ["sh", "-c", script, "sh", *words, *self.launcher.argv(*args)],
            cwd=self.folder,
            env=self.launcher.environment(),
            stdin=lock.descriptor,
            timeout=10,
            disown=True,
        )

    async def __call__(
        self,
        *args: str,
        stdin: bytes | None = None,
        index: Path | None = None,
        limit: int = 256 * MB,
        timeout: float = TIMEOUT_SECONDS,
    ) -> bytes:
        git = dataclasses.replace(self.launcher, limit=limit, timeout=timeout)
        if index:
            git = git.with_index(index)
        try:
            return await git.output(*args, stdin=stdin)
        except (GitUnavailable, GitTimeout) as error:
            raise SnapshotsUnavailable(str(error)) from None
