"""Gives each scan an index that no other omk is using, so that none has to wait."""

import contextlib
import itertools
import shutil
from collections.abc import Collection, Iterator

from omk.api import FileLock, GitError

from ...settings import CheckpointSettings
from ..git import StoreGit
from ..scope import Scope
from .scan import Scan, Scanner


class IndexPool:
    """The store's indexes: one for each omk that is scanning at the same time."""

    def __init__(self, git: StoreGit, scope: Scope, settings: CheckpointSettings) -> None:
        self._git = git
        self._scope = scope
        self._settings = settings
        self.main = Scanner(git, scope, settings)
        self._scanners = {git.folder: self.main}

    async def scan(self, touched: Collection[str], *, after_a_gap: bool) -> Scan:
        with self._free_scanner() as scanner:
            await scanner.seed()
            try:
                return await scanner.scan(touched, after_a_gap=after_a_gap)
            except GitError:
                scanner.start_over()  # a file changed while git read it, or the index is damaged
                return await scanner.scan()

    @contextlib.contextmanager
    def _free_scanner(self) -> Iterator[Scanner]:
        """Lock the main index, or a copy of it while another omk has that."""
        folder = main = self._git.folder
        numbers = itertools.count(1)
        while (lock := FileLock.try_acquire(folder / "lock")) is None:
            folder = main / "indexes" / str(next(numbers))
            folder.mkdir(mode=0o700, exist_ok=True)
        try:
            if folder not in self._scanners:
                git = StoreGit(folder, self._git.root, self._git.objects)
                self._scanners[folder] = Scanner(git, self._scope, self._settings)
            if not (folder / "HEAD").exists():
                self._scanners[folder].start_over()
                if folder != main:
                    for name in ("index", "notes", "HEAD"):
                        with contextlib.suppress(FileNotFoundError):
                            shutil.copy2(main / name, folder / name)
            yield self._scanners[folder]
        finally:
            lock.release()
