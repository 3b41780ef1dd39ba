"""Runs git on the private repository, deaf to the configuration of the user and the project."""

import os
from collections.abc import Iterable
from pathlib import Path

from omk.api import OmkError, run_process, safe_path

from .blobs import replace
from .limits import MB, Unavailable

SECONDS = 120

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


def without_git_variables(*kept: str) -> dict[str, str | None]:
    names = (name for name in os.environ if name.startswith("GIT_"))
    return {name: None for name in names if name not in ("GIT_EXEC_PATH", *kept)}


def split(output: bytes) -> list[str]:
    """The paths in the output of `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def join(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


class Git:
    """`folder` has the index and HEAD. Several folders may share their `objects`."""

    def __init__(self, folder: Path, root: Path, objects: Path) -> None:
        self.folder, self.root, self.objects = folder, root, objects
        other_case = Path(str(root).swapcase())
        self._blind = other_case != root and other_case.exists() and other_case.samefile(root)

    def create(self) -> None:
        """What `git init` would do, without its templates. Complete once HEAD exists."""
        for folder in (self.objects, self.folder / "refs", self.folder / "info"):
            folder.mkdir(mode=0o700, exist_ok=True)
        replace(self.folder / "info" / "attributes", _ATTRIBUTES.encode())
        replace(self.folder / "config", _CONFIG.encode())
        replace(self.folder / "HEAD", b"ref: refs/heads/unborn\n")

    def environment(self, index: Path | None = None) -> dict[str, str | None]:
        return without_git_variables() | {
            "GIT_DIR": str(self.folder),
            "GIT_WORK_TREE": str(self.root),
            "GIT_OBJECT_DIRECTORY": str(self.objects),
            "GIT_INDEX_FILE": str(index or self.folder / "index"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_REF_PARANOIA": "0",  # one lost object must not keep the rest from being packed
            "HOME": str(self.folder),
            "XDG_CONFIG_HOME": None,
            "LC_ALL": "C",
            "PATH": safe_path(),
        }

    async def __call__(
        self,
        *args: str,
        stdin: bytes | None = None,
        index: Path | None = None,
        limit: int = 256 * MB,
        timeout: float = SECONDS,
    ) -> bytes:
        env = self.environment(index)
        argv = ["git", "-c", f"core.ignoreCase={self._blind}", *args]
        try:
            done = await run_process(
                argv, cwd=self.root, env=env, stdin=stdin, limit=limit, timeout=timeout
            )
        except FileNotFoundError as error:
            missing = "git is not installed" if error.filename == "git" else f"{self.root} is gone"
            raise Unavailable(f"{missing}.") from None
        if done.timed_out:
            raise Unavailable(f"git {args[0]} took over {timeout:g} seconds in {self.root}.")
        if done.truncated:
            raise OmkError(f"git {args[0]} printed over {limit // MB} MB.")
        if not done.ok:
            reason = " ".join(done.stderr.decode(errors="replace").split())[-300:]
            raise OmkError(f"git {args[0]} failed: {reason or done.code}")
        return done.stdout
