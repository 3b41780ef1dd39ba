"""`omk eval run`: settles the plan, and starts an omk for each variant.

Settings, prompts and toolsets hold for a whole process, so each variant needs one of its own.
"""

import asyncio
import contextlib
import hashlib
import shlex
import signal
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, get_args

from omk.api import (
    Context,
    FileLock,
    OmkError,
    ThinkingLevel,
    dollars,
    plural,
    run_process,
)

from ..arguments import RunOptions
from ..cases.store import Case
from ..jobs import RunJob, job_arguments
from ..storage import digest
from .records import Evaluation, Evaluations, Plan, Variant
from .trial import BudgetSpent

_MAX_FILE_BYTES = 1024 * 1024
# Each trial is a sub-agent, and one that is told to wrap up may fail for that alone.
_SETTINGS = ("--set=subAgents.maxCount=1000000", "--set=budget.warnModel=false")
# They say where and how patiently the work is done, and change no result.
_NOT_IN_PLAN = (
    "--cluster",
    "--cluster-certs",
    "--api-key",
    "--max-time",
    "--max-turns",
    "--max-tokens",
)


class Coordinator:
    """Runs one evaluation, or goes on with it."""

    def __init__(
        self, options: RunOptions, cases: list[Case], evaluations: Evaluations, ctx: Context
    ) -> None:
        self._options = options
        self._evaluations = evaluations
        self._ctx = ctx
        self._plan = _plan(options, cases, ctx)
        self._max_cost = options.max_cost or ctx.settings.budget.max_cost

    async def run(self) -> tuple[Evaluation | None, int]:
        """The evaluation, unless it could not begin, and the exit code of what ended it early."""
        with await self._evaluations.lock() as lock:
            earlier = None if self._options.fresh else self._evaluations.unfinished(self._plan.key)
            if not (earlier or self._options.fresh):
                self._warn_of_unfinished()
            evaluation = earlier or self._evaluations.create(self._plan)
            try:
                code = await _until_signal(self._run_all(evaluation, lock, earlier is not None))
            finally:
                if not (has_begun := (evaluation.folder / "trials").exists()):
                    self._evaluations.remove(evaluation.id)
        return evaluation if has_begun else None, code

    async def _run_all(self, evaluation: Evaluation, lock: FileLock, is_resumed: bool) -> int:
        variants = self._options.variants
        for variant in variants[1:]:  # the first checks itself as it starts
            if code := await self._start(evaluation, variant, lock, only_check=True):
                return code
        self._announce(evaluation, is_resumed=is_resumed)
        for variant in variants:
            if code := await self._run_variant(evaluation, variant, lock):
                return code
        return 0

    def _warn_of_unfinished(self) -> None:
        """The user may have meant to resume, and would pay for its trials again."""
        for last in map(self._evaluations.open, self._evaluations.ids()[-1:]):
            if last.plan.models == self._plan.models and not last.is_finished:
                self._ctx.ui.notify(
                    f"{last.id} is unfinished, but it had other cases or options, so this is a new "
                    "evaluation. Its own command resumes it.",
                    "warning",
                )

    def _announce(self, evaluation: Evaluation, *, is_resumed: bool) -> None:
        trials = evaluation.trials()
        text = f"{plural(len(trials), 'trial')} on {plural(len(self._plan.cases), 'case')}."
        if is_resumed:
            done = sum(trial.is_done for trial in trials)
            text = f"Going on with {evaluation.id}: {done} of {len(trials)} trials are done."
            text += " --fresh starts again."
        self._ctx.ui.notify(text)

    async def _run_variant(self, evaluation: Evaluation, variant: Variant, lock: FileLock) -> int:
        trials = evaluation.trials()
        if all(trial.is_done for trial in trials if trial.variant == variant.name):
            return 0
        budget = []
        code = BudgetSpent.exit_code
        if self._max_cost is not None:
            left = self._max_cost - sum(trial.cost for trial in trials)
            budget = _budget_flags(left, self._plan.models[0])
        if self._max_cost is None or left >= 1e-9:
            code = await self._start(evaluation, variant, lock, more=budget)
        spent = sum(trial.cost for trial in evaluation.trials())
        if code == BudgetSpent.exit_code and self._max_cost and spent >= self._max_cost - 1e-9:
            self._ctx.ui.notify(
                f"Stopped: this evaluation has cost {dollars(spent)}, and --max-cost is "
                f"{dollars(self._max_cost)}. Run it again with a higher one to go on."
            )
        return code

    async def _start(
        self,
        evaluation: Evaluation,
        variant: Variant,
        lock: FileLock,
        *,
        more: list[str] | None = None,
        only_check: bool = False,
    ) -> int:
        options = self._options
        job = RunJob(options.seal, evaluation.id, variant.name, options.jobs, only_check)
        session = f"--session={evaluation.session_file(variant.name)}"
        flags = [*options.flags, *shlex.split(variant.flags), *(more or ())]
        own = ["--no-session" if only_check else session, *_SETTINGS]
        argv = [sys.executable, "-P", "-m", "omk", *job_arguments(job, [*own, *flags])]
        try:
            # It holds the lock as its input, so that after a kill nothing resumes until it is gone.
            done = await run_process(
                argv, timeout=None, stdin=lock.descriptor, on_output=_pass_on, merge_stderr=True
            )
        except OSError as error:
            raise OmkError(f"Cannot start omk: {error.strerror}.") from None
        return done.code if done.code >= 0 else 128 - done.code


async def _until_signal(work: Coroutine[Any, Any, int]) -> int:
    """The exit code of the work, or of the signal that stops it. The results so far then show."""
    loop = asyncio.get_running_loop()
    task = asyncio.create_task(work)
    received: list[int] = []

    def stop(number: int) -> None:
        if not received:
            received.append(number)
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            loop.add_signal_handler(number, stop, number)
    await asyncio.wait([task])
    return 128 + received[0] if task.cancelled() else task.result()


def _pass_on(output: bytes) -> None:
    with contextlib.suppress(OSError):  # the evaluation is worth more than its progress
        sys.stderr.buffer.write(output)
        sys.stderr.buffer.flush()


def _budget_flags(dollars_left: float, model: str) -> list[str]:
    flags = [f"--max-cost={dollars_left:.9f}"]
    if model.startswith("cli/"):
        return flags
    # The session asks no model itself, but a default one without a price would refuse the cap.
    name, _, level = model.rpartition(":")
    has_level = level in get_args(ThinkingLevel)  # which the other models would inherit
    return [*flags, f"--model={name if has_level else model}"]


def _plan(options: RunOptions, cases: list[Case], ctx: Context) -> Plan:
    plan = Plan(
        key="",
        models=options.models,
        variants=[Variant(x.name, ctx.mask(x.flags)) for x in options.variants],
        cases={case.id: case.title for case in cases},
        repeat=options.repeat,
        limits=options.limits,
        hide_tests=options.hide_tests,
        network=options.seal.network,
    )
    words = _words_that_count(options.flags)
    words += [word for variant in options.variants for word in shlex.split(variant.flags)]
    plan.key = digest(plan, cases, options.seal, words, [_content(word, ctx) for word in words])
    return plan


def _words_that_count(flags: list[str]) -> list[str]:
    words = iter(flags)
    kept = []
    for word in words:
        if word in _NOT_IN_PLAN:
            next(words, None)
        elif word.partition("=")[0] not in (*_NOT_IN_PLAN, "--wait-for-limits"):
            kept.append(word)
    return kept


def _content(word: str, ctx: Context) -> str | None:
    """A digest of the file that a flag names, since an edited prompt makes another evaluation."""
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        file = ctx.cwd / Path(word.rpartition("=")[2]).expanduser()
        if file.is_file() and file.stat().st_size <= _MAX_FILE_BYTES:
            return hashlib.sha256(file.read_bytes()).hexdigest()
    return None
