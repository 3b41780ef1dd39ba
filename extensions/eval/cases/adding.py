"""`omk eval add`: makes cases of a session's verified run, or of commits."""

import re
import shlex
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Literal

from msgspec.structs import replace

from omk.api import Context, OmkError, find_project, in_thread, plural, short_path
from omk.api.services.copies import SetupFailed
from omk.api.services.snapshots import SnapshotExpired
from omk.api.services.verify import Check

from ..services import Services
from ..storage import digest
from .commits import Commit, History
from .confirming import AlreadyPasses, CannotStart, Confirmer, SolutionFails
from .sessions import find_run
from .store import Case, CaseStore, Files, Task

TESTS = "{tests}"
"""In a check, it stands for the test files that a commit changes."""
MAX_FAILING_IN_A_ROW = 15
MAX_TRIED_IN_A_ROW = 100
_NOT_CODE = re.compile(r"\..*|(.*/)?(docs?/.*|[A-Z]+)|.*\.(md|rst|txt|in|adoc|lock|png|jpg|svg)")
_TEST_FILE = re.compile(
    r"(?i)(?!conftest).*(test|spec).*\.(py|[cm]?[jt]sx?|go|rs|rb|php|exs|sh|bats)"
)
_ADVICE = (
    "Checks run in a sealed copy. If they need the network, add --network, and if they need more, "
    "such as Docker, --unsealed."
)


class CaseMaker:
    """Confirms candidates, and stores those that hold."""

    def __init__(
        self, store: CaseStore, confirmer: Confirmer, services: Services, ctx: Context
    ) -> None:
        self._store = store
        self._confirmer = confirmer
        self._services = services
        self._ctx = ctx
        self._has_run_checks = False

    async def from_session(self, name: str, prompt: str | None, checks: list[Check]) -> str:
        """What to tell the user. `prompt` and `checks` replace the run's own."""
        run = await in_thread(find_run, name, self._ctx)
        cwd = Path(run.session.cwd).resolve()
        if not (prompt or run.prompt):
            raise OmkError("That run has no prompt in words. Give one with --prompt.")
        # A verdict does not keep a check's timeout.
        configured = {x.command: x for x in self._services.verify.checks(self._ctx)}
        task = Task(
            prompt=prompt or run.prompt,
            checks=checks or [configured.get(x.command, x) for x in run.checks],
            folder=await self._confirmer.folder(),
        )
        if not checks and (folder := await self._folder_of(cwd)):
            task.folder = folder
        try:
            before, solution = await self._here(run.before), await self._here(run.solution)
            files = await self._confirmer.files(task, before, solution)
            await self._confirmer.confirm(task, files)
        except SnapshotExpired:
            raise OmkError(
                "The snapshots of that run have been pruned, or are another checkout's. It ran in "
                f"{short_path(cwd)}. If that is a worktree, land it or run this there."
            ) from None
        except AlreadyPasses as error:
            raise OmkError(f"That run makes no case: {error}, so any model would pass.") from None
        except SolutionFails as error:
            raise OmkError(f"That run makes no case: {error}. {_ADVICE}") from None
        id = digest(run.before, run.solution)[:8]
        verb = "Replaced" if id in self._store.ids() else "Added"
        await self._add(id, task, files, "session", run.session.id)
        if run.has_context and not prompt:
            self._ctx.ui.notify(
                "The case has none of the session's earlier messages or images. If the task needs "
                "them, add it again with --prompt TEXT.",
                "warning",
            )
        return f"{verb} {id}: {task.title}"

    async def _here(self, snapshot: str) -> str:
        """A worktree has snapshots of its own, but what it has landed is in the repository."""
        snapshots = self._services.snapshots
        try:
            await snapshots.changes(snapshot, await snapshots.current())
        except SnapshotExpired as expired:
            try:
                return await History(await snapshots.root(), snapshots).snapshot(snapshot)
            except OmkError:
                raise expired from None
        return snapshot

    async def _folder_of(self, cwd: Path) -> str | None:
        """A session's folder from the top of its checkout, which may be a worktree."""
        if not cwd.is_dir():  # the worktree has been removed
            return None
        project = find_project(cwd)
        is_worktree = project.checkout != project.root
        top = project.checkout.resolve() if is_worktree else await self._services.snapshots.root()
        return cwd.relative_to(top).as_posix() if cwd.is_relative_to(top) else None

    async def from_commits(self, wanted: int, checks: list[Check]) -> str:
        """Go back until `wanted` commits are cases, counting those that were already."""
        history = History(await self._services.snapshots.root(), self._services.snapshots)
        known = set(self._store.ids())
        counts = Counter[str]()
        tried = failing = 0
        ending = "the history ends there"
        async for commit in history.commits():
            outcome = (
                "known" if commit.id[:8] in known else await self._try(commit, checks, history)
            )
            counts[outcome] += 1
            if outcome in ("added", "known"):
                tried = failing = 0
            elif outcome != "passed over":
                tried += 1
                failing = failing + 1 if outcome == "fails" else 0
            if counts["added"] + counts["known"] == wanted:
                break
            if failing == MAX_FAILING_IN_A_ROW or tried == MAX_TRIED_IN_A_ROW:
                ending = f"the last {tried} that were tried made none"
                break
        return _account(counts, wanted, ending)

    async def _try(
        self, commit: Commit, checks: list[Check], history: History
    ) -> Literal["added", "passed over", "passes", "fails"]:
        folder = await self._confirmer.folder()
        changes = await history.changes(commit)
        is_test = self._services.verify.is_test
        if not commit.message or all(is_test(x) or _NOT_CODE.fullmatch(x) for x in changes):
            return "passed over"
        if any(TESTS in check.command for check in checks):
            tests = [PurePosixPath(x) for x, exists in changes.items() if exists and is_test(x)]
            inside = (x.relative_to(folder) for x in tests if x.is_relative_to(folder))
            words = shlex.join(f"./{x}" for x in inside if _TEST_FILE.fullmatch(x.name))
            if not words:
                return "passed over"
            checks = [_with_tests(check, words) for check in checks]
        task = Task(prompt=self._ctx.mask(commit.message), checks=checks, folder=folder)
        id = commit.id[:8]
        try:
            before = await history.snapshot(commit.parent)
            files = await self._confirmer.files(task, before, await history.snapshot(commit.id))
            await self._confirmer.confirm(task, files)
        except (AlreadyPasses, SolutionFails, SetupFailed) as error:
            if isinstance(error, CannotStart | SetupFailed) and not self._has_run_checks:
                raise OmkError(f"The checks cannot run on the commit {id}: {error}") from None
            self._has_run_checks = True
            self._ctx.ui.notify(f"{id}  skipped  {task.title}: {error}")
            return "passes" if isinstance(error, AlreadyPasses) else "fails"
        self._has_run_checks = True
        await self._add(id, task, files, "commit", commit.id)
        self._ctx.ui.notify(f"{id}  added    {task.title}")
        return "added"

    async def _add(
        self, id: str, task: Task, files: Files, source: Literal["session", "commit"], origin: str
    ) -> None:
        case = Case(
            id=id,
            prompt=task.prompt,
            checks=task.checks,
            folder=task.folder,
            source=source,
            origin=origin,
            added=datetime.now(UTC).isoformat(timespec="milliseconds"),
            **files._asdict(),
        )
        await self._store.add(case, self._services.snapshots)


def _with_tests(check: Check, words: str) -> Check:
    name = check.name.replace(f" {TESTS}", "")
    return replace(check, name=name, command=check.command.replace(TESTS, words))


def _account(counts: Counter[str], wanted: int, ending: str) -> str:
    """Raises OmkError if there is no case to show for it."""
    found = counts["added"] + counts["known"]
    looked = plural(counts.total(), "commit")
    advice = ""
    if counts["fails"]:
        advice = (
            f" With {plural(counts['fails'], 'commit')} the checks fail even afterwards. "
            f'--check "pytest -q {TESTS}" runs only the tests that a commit changes. {_ADVICE}'
        )
    if not found:
        raise OmkError(
            f"No case was found in {looked}. A commit is one if the checks fail on its parent "
            f"with its tests, and pass on the commit itself.{advice}"
        )
    text = f"Added {plural(counts['added'], 'case')} from {looked}."
    if counts["known"]:
        text += f" {counts['known']} had been added before."
    return text if found == wanted else f"{text} That is short of {wanted}: {ending}.{advice}"
