"""What both experiments need: trees that mix old files with new, and running checks on them."""

import contextlib
import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from msgspec.structs import replace

from omk.api import Context, OmkError, in_thread
from omk.api.services.copies import Copy
from omk.api.services.verify import Check, Evidence, NewTests, OriginalTests

from ..checks import failures
from ..checks.runner import CheckRunner
from ..testside import names, selection
from ..testside.split import Split

Outcome = TypeVar("Outcome", OriginalTests, NewTests)


@dataclass
class Finding(Generic[Outcome]):
    """What an experiment has shown."""

    outcome: Outcome
    reason: str | None = None
    """Why it failed, or why it could not be tried."""
    failures: list[Evidence] = field(default_factory=list)


@dataclass
class Trees:
    """The two snapshots that a run lies between."""

    old: str
    new: str
    have_ignored_files: bool
    passes_in_a_copy: bool = False
    """Whether the checks have been seen to pass on `new` away from the user's folder."""


class ExperimentRunner:
    """Runs checks that pass on `trees.new` again, on other trees. Its methods raise OmkError."""

    def __init__(
        self, runner: CheckRunner, checks: Sequence[Check], split: Split, trees: Trees, ctx: Context
    ) -> None:
        self._runner = runner
        self.snapshots = runner.snapshots
        self.checks = checks
        self.split = split
        self.trees = trees
        self.ctx = ctx

    async def steps(self) -> tuple[list[Check], list[Check]]:
        """The steps of the checks that run tests, and those that only lint."""
        tests = []
        analyzers = []
        test_files = [x for x in self.split.tests if names.is_code(x)]
        for check in self.checks:
            steps = await in_thread(selection.steps, check.command, test_files)
            tests += [replace(check, command=step) for step in steps.tests]
            analyzers += [replace(check, command=step) for step in steps.analyzers]
        return tests, analyzers

    async def mix(
        self, tree: str, other: str, paths: Collection[str], texts: Mapping[str, str]
    ) -> str:
        """`tree`, with `paths` as `other` has them, and with `texts`. An empty text is no file."""
        contents = {path: x.encode("utf-8", "surrogateescape") or None for path, x in texts.items()}
        return await self.snapshots.amend(
            await self.snapshots.combine(tree, other, paths), contents
        )

    async def emptied(self, tree: str, paths: Collection[str]) -> str:
        """`tree`, in which these test files are there but test nothing."""
        return await self.snapshots.amend(tree, {path: _empty_test(path) for path in paths})

    async def run(self, checks: Sequence[Check], tree: str) -> list[Evidence]:
        evidence, _ = await self.run_and_watch(checks, tree, ())
        return evidence

    async def run_and_watch(
        self, checks: Sequence[Check], tree: str, watched: Collection[str]
    ) -> tuple[list[Evidence], list[str]]:
        """The results, and those of the `watched` files that the checks have rewritten."""
        ctx = self.ctx

        async def run_all(copy: Copy) -> tuple[list[Evidence], list[str]]:
            evidence = [await self._runner.run_in_copy(x, copy, tree, ctx) for x in checks]
            if not watched:
                return evidence, []
            changes = await self.snapshots.changes(copy.base, await copy.snapshot())
            return evidence, [x.path for x in changes if x.kind == "modified" and x.path in watched]

        ignored_files = not self.trees.have_ignored_files
        return await self._runner.with_copy(tree, run_all, ctx, ignored_files=ignored_files)

    async def run_before(self, check: Check) -> Evidence:
        """A check on the files from before the run."""
        tree = await self.emptied(self.trees.old, await self.named_new_tests())
        [result] = await self.run([check], tree)
        return result

    async def named_new_tests(self) -> set[str]:
        """The new files that a check names, and without which it could only fail."""
        split = self.split
        old_files = await self.snapshots.files(self.trees.old)
        old_folders = {folder for path in old_files for folder in _folders_of(path)}
        found = set()
        for path in split.tests | (split.machinery & split.reach.judges):
            in_new_folder = (set(_folders_of(path)) - old_folders) & split.reach.named
            is_named = path in split.reach.named or path in split.reach.judges or in_new_folder
            is_script = names.is_code(path) or path in split.reach.scripts
            if split.changes[path] == "added" and is_named and is_script:
                found.add(path)
        return found

    async def require_faithful_copy(self, checks: Sequence[Check]) -> None:
        """A failure in a copy means something only if the new files pass there."""
        if self.trees.passes_in_a_copy:
            return
        evidence = await self.run(checks, self.trees.new)
        if not all(x.passed for x in evidence):
            raise OmkError(
                f"{failures.brief(evidence)} in a copy of the project even with the new tests. "
                "If it needs a build step or an ignored file there, set workspace.setup or "
                ".worktreeinclude"
            )

    @contextlib.contextmanager
    def showing(self, message: str) -> Iterator[None]:
        self.ctx.ui.set_working_message(message)
        try:
            yield
        finally:
            self.ctx.ui.set_working_message(None)


def as_reason(error: OmkError) -> str:
    return str(error).strip().rstrip(".")


def _empty_test(path: str) -> bytes:
    suffix = names.suffix(path)
    if suffix in names.SCRIPT_SUFFIXES and names.is_test_case(path):
        return b'globalThis.test?.("no test", () => {});\n'  # Jest refuses a file without one
    if suffix in (".c", ".cc", ".cpp"):
        return b"int main(void) { return 0; }\n"
    return b"\n"


def _folders_of(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path
