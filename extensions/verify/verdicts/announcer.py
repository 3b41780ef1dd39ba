"""Tells the user, the session and the shell how a run ended."""

import time
from pathlib import Path
from typing import NamedTuple

from omk.api import Context, CustomMessage, short_path, write_safely
from omk.api.services.verify import NOT_VERIFIED, Verdict

from ..checks import failures
from .report import report


class Spending(NamedTuple):
    """What a run has used."""

    cost: float
    tokens: int
    unpriced: int
    seconds: float


class Meter:
    """Measures what a session spends from the moment it is made."""

    def __init__(self, ctx: Context) -> None:
        self._before = ctx.session.totals()
        self._started = time.monotonic()

    def read(self, ctx: Context) -> Spending:
        now = ctx.session.totals()
        return Spending(
            now.cost - self._before.cost,
            now.tokens - self._before.tokens,
            now.unpriced - self._before.unpriced,
            time.monotonic() - self._started,
        )


class Announcer:
    """Publishes verdicts, and keeps the exit code true to the last one."""

    def __init__(self, report_path: Path | None) -> None:
        self._report_path = report_path
        self.last: Verdict | None = None
        self.vouched_for: str | None = None
        """The snapshot that an exit code of 0 stands for."""

    async def announce(self, verdict: Verdict, ctx: Context, appendix: str = "") -> None:
        self.last = verdict
        ctx.set_exit_code(verdict.exit_code)
        if verdict.verified and not verdict.already_passed:
            ctx.take_refusals()  # the checks show that the job did not need those calls
        self.vouched_for = verdict.snapshot if verdict.verified and ctx.one_shot else None
        output = failures.describe(verdict.evidence)
        if verdict.failure == "tests" and verdict.original_failures:
            output = f"With the original tests, {failures.describe(verdict.original_failures)}"
        if verdict.failure == "tests" and ctx.one_shot:
            output += "\nIf the task is meant to change them, pass --allow-test-changes."
        text = "\n\n".join(filter(None, [verdict.summary, output.strip()]))
        await ctx.note(CustomMessage("omk.verdict", text, details=verdict.details()))
        if ctx.mode in ("print", "json", "acp"):
            ctx.ui.notify(text)
        if path := self._report_path:
            account = f"{report(verdict)}\n{appendix}\n" if appendix else report(verdict)
            try:
                write_safely(path, ctx.mask(account), mode=0o600)
            except OSError as error:
                ctx.ui.notify(f"Cannot write {short_path(path)}: {error.strerror}.", "error")
                ctx.set_exit_code(1 if verdict.verified else NOT_VERIFIED)

    def withdraw(self, ctx: Context) -> None:
        """A later prompt of the same command line has changed the files that were verified."""
        self.vouched_for = None
        ctx.set_exit_code(NOT_VERIFIED)
        ctx.ui.notify("Not verified: files changed after the checks passed.")
