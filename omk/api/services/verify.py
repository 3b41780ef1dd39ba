"""The verify service: runs a project's checks, and gives the one verdict on a piece of work.

    base = await verify.begin(checks, ctx)
    ...                                          # the work
    verdict = await verify.judge(checks, base, ctx)
    ...                                          # more work on `verdict.feedback`, and judge again
    verdict = await verify.confirm(verdict, ctx)
    await verify.announce(verdict, ctx, name="autopilot", goal=task, rounds=2)

`--protect`, `--allow-test-changes` and `--report` apply without the caller's help.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from omk.api.context import Context
from omk.api.ui import Line

NOT_VERIFIED = 3
"""The exit code of a run that is not verified."""
VERDICT_DUE = "verify:due"
"""The signal that the model has stopped and its files are about to be judged.

A handler may wait for work that still changes files. If it sends a message, the verdict is put off
until the model has answered that.
"""

OriginalTests = Literal["unchanged", "passed", "failed", "unknown"]
"""How the work fares against the tests as they were before it."""
NewTests = Literal["none", "proven", "vacuous", "unknown"]
"""Whether the new tests fail without the work, and so prove something."""
Failure = Literal["checks", "tests", "protected", "stale", "stopped"]
"""Why a verdict is not "verified"."""


class Check(Struct, frozen=True):
    """A shell command that exits with 0 when the project is in order."""

    name: str
    command: str
    timeout: float | None = None
    """In seconds. None for the `verify.timeout` setting."""


class Evidence(Struct, rename="camel"):
    """One run of a check."""

    name: str
    command: str
    exit_code: int
    duration_ms: int
    output: str
    snapshot: str | None
    """The files when the check began. None where there are no snapshots."""
    timed_out: bool = False
    full_output_path: str | None = None

    @property
    def passed(self) -> bool:
        """Whether the check exited with 0, in time."""
        return self.exit_code == 0 and not self.timed_out

    @property
    def outcome(self) -> str:
        """How it ended, in a word or two."""
        if self.timed_out:
            return "timed out"
        return "passed" if self.passed else f"exit {self.exit_code}"


class Baseline(Struct, frozen=True):
    """The files before the work. It can be stored as JSON.

    `Baseline(snapshot)` is enough to judge another snapshot. To judge the user's folder, take one
    from `Verify.begin` or `Verify.baseline`, which also notes the files that snapshots leave out.
    """

    snapshot: str
    ignored: str | None = None
    """From `Snapshots.with_ignored`."""
    omitted: str | None = None
    """From `Snapshots.mark_omitted`."""
    time: float | None = None
    """When it was taken, in seconds since 1970. Without it, only the snapshots are compared."""


class FileWrite(Struct, frozen=True):
    """A file that a call named and changed."""

    changed_at: int
    """Its change time after the call. Once that differs, something else has written it."""
    is_edit: bool
    """The call changed an existing file in place."""


class Unfinished(Struct, omit_defaults=True):
    """A run that may be taken up again. It can be stored as JSON."""

    base: Baseline
    stopped: Baseline | None = None
    """The files when it stopped. None while it runs, and so also if omk was killed."""
    writes: dict[str, FileWrite] = {}
    """By full path, what its calls wrote where no snapshot reaches."""


class Verdict(Struct, rename="camel", kw_only=True):
    """Whether a piece of work is proven, and what that rests on."""

    failure: Failure | None = None
    """Why it is not verified: a check failed, it passes only with changed tests, protected files
    changed, files changed after the checks began, or the work ended before it could be judged."""
    reason: str = ""
    """That in a few words. In a verified one, what was achieved besides the checks."""
    summary: str = ""
    """For the user: a headline, then a line for each caveat and for each experiment."""
    feedback: str = ""
    """What to send back to the model. Empty if more work would not help."""
    signature: str = ""
    """Two verdicts with the same one failed in the same way."""
    caveats: list[str] = []
    """Reasons to doubt it. Honest work has none."""
    evidence: list[Evidence] = []
    base: str = ""
    snapshot: str | None = None
    """The files that were judged."""
    changes: dict[str, str] = {}
    """Each path that differs from `base`: `added`, `modified` or `deleted`."""
    already_passed: bool = False
    """The checks passed before the work too, and no file has changed."""
    original_tests: OriginalTests = "unchanged"
    """How the checks fare with the tests' side as it was, over the new code."""
    original_tests_reason: str | None = None
    """Why that is `failed` or `unknown`."""
    original_failures: list[Evidence] = []
    new_tests: NewTests = "none"
    """`proven` if a new test fails on the old code, and `vacuous` if all of them pass there."""
    new_tests_reason: str | None = None
    """Why that is `unknown`."""
    test_changes: list[str] = []
    """The changed files on the tests' side."""
    stories: list[str] = []
    """The titles of a goal's stories."""
    loop: str = ""
    goal: str = ""
    rounds: int = 0
    cost: float = 0
    unpriced: int = 0
    """How many requests `cost` leaves out, because no price is known for them."""
    tokens: int = 0
    seconds: float = 0

    @property
    def verified(self) -> bool:
        """Whether the work is proven."""
        return self.failure is None

    @property
    def exit_code(self) -> int:
        """What a headless run ends with."""
        return 0 if self.verified else NOT_VERIFIED

    def details(self) -> dict[str, Any]:
        """As JSON, as an `omk.verdict` message has it: without output and texts for the model."""
        details: dict[str, Any] = {"verified": self.verified} | msgspec.to_builtins(self)
        del details["feedback"], details["signature"]
        for evidence in (*details["evidence"], *details["originalFailures"]):
            del evidence["output"]
        return details

    @classmethod
    def from_details(cls, details: Any) -> "Verdict | None":
        """The reverse of `details`. None for anything else, which a session's file may hold."""
        try:
            evidence = [{"output": "", **each} for each in details["evidence"]]
            return msgspec.convert({**details, "evidence": evidence}, cls)
        except (msgspec.ValidationError, KeyError, TypeError):
            return None


class Verify(Protocol):
    """Runs checks and judges work. Its methods raise OmkError for bad settings or no snapshots."""

    @property
    def max_rounds(self) -> int:
        """How often work may be judged before it is given up: `--max-rounds`."""

    @property
    def requested(self) -> bool:
        """Whether the command line has a flag that only a verdict honours, such as `--protect`."""

    def is_automatic(self, ctx: Context) -> bool:
        """Whether `verify.auto` wants a verdict on every run that changes files."""

    def judged_by_caller(self) -> AbstractContextManager[None]:
        """For `with`: `verify.auto` leaves alone the runs that begin in the body.

        It is for a caller that sends the model to work and then calls `judge` on the result.
        """

    def checks(self, ctx: Context) -> list[Check]:
        """Those of `--until`, or else the project's. There may be none."""

    async def task_and_checks(self, text: str, ctx: Context) -> tuple[str, list[Check]]:
        """Reads a command's `"check" task` as /until does. Raises if there is no check to be had.

        Without quoted commands or `--until` they are the project's, or some that the user accepts.
        """

    async def run_checks(
        self, checks: Sequence[Check], ctx: Context, *, snapshot: str | None = None
    ) -> list[Evidence]:
        """Run them on the user's files, or on a `snapshot` in a prepared copy."""

    async def baseline(self, ctx: Context) -> Baseline:
        """The user's files as they are now, to judge later work against. It starts nothing."""

    async def suspend(self, base: Baseline) -> Unfinished | None:
        """What `resume` needs to know of a run that stops now. None if it has changed nothing."""

    async def resume(self, run: Unfinished) -> Baseline:
        """That run's baseline, with what was changed after it stopped, which is not its doing."""

    async def begin(self, checks: Sequence[Check], ctx: Context) -> Baseline:
        """Start a run that ends with `announce`. Until then, the exit code is NOT_VERIFIED.

        It takes the place of the loop that `--until` would start, and raises for what could never
        succeed, such as a mistyped command. If the session's last run was not verified, the
        baseline still counts that run's changes.
        """

    async def judge(
        self, checks: Sequence[Check], base: Baseline, ctx: Context, *, snapshot: str | None = None
    ) -> Verdict:
        """Run the checks, and then the experiments that show whether their passing was earned.

        It judges the user's files, or a `snapshot` in a prepared copy: for an agent's work, pass
        `await copy.snapshot()`. Any number of snapshots can be judged side by side. It announces
        and asks nothing.
        """

    async def with_new_tests(
        self, checks: Sequence[Check], old: str, new: str, ctx: Context
    ) -> str:
        """A snapshot with the code of `old` and the tests' side of `new`. It runs nothing."""

    async def confirm(self, verdict: Verdict, ctx: Context) -> Verdict:
        """If only changed tests stand in the way, show their diff and ask the user.

        Returns a verified one if they accept. Call it once the model has had its tries.
        """

    async def announce(
        self,
        verdict: Verdict,
        ctx: Context,
        *,
        name: str,
        goal: str,
        rounds: int = 1,
        stopped: str | None = None,
        appendix: str = "",
        untouched: bool = False,
    ) -> Verdict:
        """End the run: add the `omk.verdict` message, write `--report` and set the exit code.

        The verdict must be of the user's files as they are now, or it is announced as stale: apply
        a snapshot that was judged before announcing it. With `stopped`, a reason, the run is not
        verified whatever the verdict says, and `Verdict()` will do if nothing was judged.
        `appendix` is Markdown for the end of the report. `untouched` says that none of the work
        reached the user's files, so whatever changed there meanwhile is the user's own.
        Returns what was announced.
        """

    async def status(self, ctx: Context) -> Line:
        """In one line, how the checks and the last verdict stand to the files as they are now.

        It runs no check, and is empty where the project has none.
        """

    def lists_dependencies(self, path: str) -> bool:
        """Whether a path is by its name a manifest or a lock file, such as `package.json`."""

    def is_test(self, path: str) -> bool:
        """Whether a path, relative to the root, is by its name on the tests' side."""

    def report(self, verdict: Verdict) -> str:
        """The account that `--report` writes, in Markdown."""
