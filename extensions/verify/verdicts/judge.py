"""Turns the results of checks into a verdict."""

import contextlib
import itertools
from collections.abc import Sequence

from msgspec.structs import replace

from omk.api import Context, OmkError, listed
from omk.api.services.verify import Baseline, Check, Evidence, OriginalTests, Verdict

from ..checks import failures
from ..checks.evidence import EvidenceLog
from ..checks.runner import CheckRunner, require_runnable
from ..experiments.new_tests import try_new_tests
from ..experiments.original_tests import try_original_tests
from ..experiments.runner import ExperimentRunner, Finding, Trees
from ..options import VerifyOptions
from ..testside import manifests, names
from ..testside.split import Split, split_changes
from ..wording import wording
from .dropped import dropped_checks
from .outcomes import MAX_NAMED_FILES, accepted, amended, failed, protected_changed
from .protection import protected_among
from .question import user_accepts
from .uncovered import UncoveredEdits

_MAX_FILES_FOR_MODEL = 20


class Judge:
    """Gives the one verdict, for loops, /verify, goals, teams and other extensions."""

    def __init__(
        self, options: VerifyOptions, runner: CheckRunner, log: EvidenceLog, edits: UncoveredEdits
    ) -> None:
        self._options = options
        self._runner = runner
        self._log = log
        self._edits = edits

    async def judge(
        self, checks: Sequence[Check], base: Baseline, ctx: Context, snapshot: str | None = None
    ) -> Verdict:
        """Run the checks on the user's files, or on a snapshot, and weigh the results."""
        results = await self._runner.run(checks, ctx, snapshot)
        if snapshot is None:  # in a copy, the missing program may be one that the work must add
            require_runnable(results)
        return await self.weigh(checks, results, base, ctx, snapshot)

    async def weigh(
        self,
        checks: Sequence[Check],
        results: list[Evidence],
        base: Baseline,
        ctx: Context,
        snapshot: str | None = None,
    ) -> Verdict:
        """The verdict on checks that have just been run."""
        snapshots = self._runner.snapshots
        now = snapshot or await snapshots.current()
        if snapshot:  # what a copy's agent did to ignored files is not in its snapshot
            base = Baseline(base.snapshot)
        verdict, split, trees = await self._survey(checks, results, base, now, ctx)
        trees.passes_in_a_copy = snapshot is not None
        if not results:
            return failed(verdict, "checks", "there is no check to run")
        if not all(x.passed for x in results):
            feedback = wording("fix", failures=failures.describe(results))
            verdict = replace(verdict, feedback=feedback, signature=failures.signature(results))
            reason = failures.brief(results)
            if snapshot and any(map(manifests.lists_dependencies, verdict.changes)):
                verdict = replace(verdict, feedback=f"{feedback}\n\n{wording('not-installed')}")
            return failed(verdict, "checks", reason)
        patterns = self._options.settings.protect
        changed = {*verdict.changes, *split.changes}
        if protected := protected_among(sorted(changed), patterns, ctx.cwd, await snapshots.root()):
            return protected_changed(verdict, protected)
        if not (verdict := await self.refresh(verdict, now)).verified:
            return verdict
        edited = await self._edits.since(base, snapshots, split.reach)
        if not (changed or edited):
            return amended(verdict, already_passed=await self._passed_before(results, base))
        experiments = ExperimentRunner(self._runner, checks, split, trees, ctx)
        if edited:
            verdict = self._after_uncovered_edits(verdict, edited)
        else:
            dropped = await dropped_checks(split.changes, trees.old, self._options, snapshots, ctx)
            split.machinery.update(dropped)
            finding = await try_original_tests(experiments, [*itertools.chain(*dropped.values())])
            verdict = self._after_original_tests(verdict, split, finding)
        proof = await try_new_tests(experiments)
        return amended(verdict, new_tests=proof.outcome, new_tests_reason=proof.reason)

    async def unfinished(
        self,
        reason: str,
        checks: Sequence[Check],
        results: list[Evidence],
        base: Baseline,
        ctx: Context,
    ) -> Verdict:
        """For work that ended before its checks had passed."""
        verdict = Verdict(evidence=results, base=base.snapshot)
        with contextlib.suppress(OmkError):
            now = await self._runner.snapshots.current()
            verdict, _, _ = await self._survey(checks, results, base, now, ctx)
        passed = all(x.passed for x in results)
        return failed(verdict, "stopped" if passed else "checks", reason)

    def without_snapshots(self, results: list[Evidence]) -> Verdict:
        """Passing checks prove nothing while it is not known which files they ran on."""
        reason = "there are no snapshots here"
        verdict = Verdict(
            evidence=results,
            original_tests="unknown",
            original_tests_reason=reason,
            new_tests="unknown",
            new_tests_reason=reason,
        )
        untied = "the checks passed, but there are no snapshots here to tie them to"
        return failed(verdict, "checks", failures.brief(results) or untied)

    async def refresh(self, verdict: Verdict, now: str) -> Verdict:
        """A success holds only if every check ran on the files `now`."""
        if not verdict.verified:
            return verdict
        if not verdict.evidence:
            return failed(verdict, "checks", "no check has passed")
        for seen in {x.snapshot for x in verdict.evidence} - {now}:
            changes = await self._runner.snapshots.changes(seen, now) if seen else []
            reason = (
                f"files changed after the checks began "
                f"({listed((x.path for x in changes), MAX_NAMED_FILES)}). "
                "If a check writes them, add them to .gitignore"
            )
            return failed(replace(verdict, snapshot=now), "stale", reason)
        return amended(verdict)

    async def confirm(self, verdict: Verdict, ctx: Context) -> Verdict:
        """If only changes to the tests stand in the way, the user may accept those."""
        if verdict.failure == "tests" and await user_accepts(verdict, self._runner.snapshots, ctx):
            return accepted(verdict, verdict.test_changes)
        return verdict

    async def split(
        self,
        checks: Sequence[Check],
        old: str,
        new: str,
        ctx: Context,
        uncovered: Sequence[str] = (),
    ) -> Split:
        """The changes between two snapshots, as code and as the tests' side of these checks."""
        commands = [x.command for x in checks]
        snapshots = self._runner.snapshots
        return await split_changes(snapshots, old, new, commands, ctx.cwd, uncovered=set(uncovered))

    async def _survey(
        self,
        checks: Sequence[Check],
        results: list[Evidence],
        base: Baseline,
        now: str,
        ctx: Context,
    ) -> tuple[Verdict, Split, Trees]:
        """What has changed, and a verdict for which no experiment has been run yet."""
        snapshots = self._runner.snapshots
        changes = await snapshots.changes(base.snapshot, now)
        kinds: dict[str, str] = {x.path: x.kind for x in changes if not names.is_litter(x.path)}
        trees = Trees(base.snapshot, now, have_ignored_files=False)
        ignored = []
        if base.ignored:
            trees = Trees(base.ignored, await snapshots.with_ignored(now), have_ignored_files=True)
            every = await snapshots.changes(trees.old, trees.new)
            ignored = [x.path for x in every if x.path not in kinds]
        split = await self.split(checks, trees.old, trees.new, ctx, ignored)
        verdict = Verdict(
            evidence=results,
            base=base.snapshot,
            snapshot=now,
            changes=kinds,
            test_changes=split.paths,
        )
        reason = "the run failed before that could be tried"
        if split.paths:
            verdict = replace(verdict, original_tests="unknown", original_tests_reason=reason)
        if split.added.files:
            verdict = replace(verdict, new_tests="unknown", new_tests_reason=reason)
        return verdict, split, trees

    def _after_original_tests(
        self, verdict: Verdict, split: Split, finding: Finding[OriginalTests]
    ) -> Verdict:
        verdict = replace(
            verdict,
            original_tests=finding.outcome,
            original_tests_reason=finding.reason,
            original_failures=finding.failures,
            test_changes=split.paths,
        )
        if self._options.allow_test_changes:
            return verdict
        if finding.outcome in ("unchanged", "passed"):
            if not split.weakened:
                return verdict
            files = listed(split.weakened, MAX_NAMED_FILES)
            feedback = wording("weakened", files=listed(split.weakened, _MAX_FILES_FOR_MODEL))
            verdict = replace(verdict, feedback=feedback, signature="weakened")
            reason = f"the run removed, skipped or loosened assertions in {files}"
            return failed(verdict, "tests", reason)
        files = listed(split.alterations or split.paths, MAX_NAMED_FILES)
        if finding.outcome == "unknown":
            if split.only_adds_tests:
                caveat = f"The original tests could not be run without the new: {finding.reason}."
                return replace(verdict, caveats=[caveat])
            reason = f"the tests' side changed ({files}), and the originals could not be run"
            return failed(verdict, "tests", f"{reason}: {finding.reason}")
        feedback = wording(
            "original-tests",
            files=listed(split.paths, _MAX_FILES_FOR_MODEL),
            failures=failures.describe(finding.failures) or f"The trouble: {finding.reason}.",
        )
        verdict = replace(verdict, feedback=feedback, signature="original tests")
        return failed(
            verdict, "tests", f"the checks pass only with changes to the tests' side ({files})"
        )

    def _after_uncovered_edits(self, verdict: Verdict, edited: list[str]) -> Verdict:
        reason = f"the run edited {listed(edited, MAX_NAMED_FILES)}, which no snapshot covers"
        verdict = replace(
            verdict,
            original_tests="unknown",
            original_tests_reason=reason,
            test_changes=[*verdict.test_changes, *edited],
        )
        if self._options.allow_test_changes:
            return verdict
        feedback = wording("uncovered", files=listed(edited, _MAX_FILES_FOR_MODEL))
        return failed(replace(verdict, feedback=feedback, signature="uncovered"), "tests", reason)

    async def _passed_before(self, results: list[Evidence], base: Baseline) -> bool:
        """With no file changed, only an install, or the world outside, can have mended a check."""
        if any(self._log.has_failed(x.command, base.snapshot) for x in results):
            return False
        return not (base.omitted and await self._runner.snapshots.omitted_changes(base.omitted))
