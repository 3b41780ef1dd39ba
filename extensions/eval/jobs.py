"""The work of `omk eval` that needs a whole session, and so is handed on to print mode."""

import json

import msgspec
from msgspec import Struct

from omk.api import Context, Extension, Handled, Input, UsageError, one_line
from omk.api.services.copies import Seal
from omk.api.services.verify import Check

from .cases.adding import CaseMaker
from .cases.confirming import Confirmer
from .cases.store import CaseStore
from .running.batch import Batch
from .running.records import Evaluations
from .running.trial import BudgetSpent
from .services import require_services
from .storage import project_folder

_NAME = "eval-job"


class AddJob(Struct, tag="add"):
    """Make cases of a session, or of a number of commits."""

    seal: Seal
    session: str | None
    commits: int
    prompt: str | None
    checks: list[str]


class RunJob(Struct, tag="run"):
    """Run the open trials of one variant."""

    seal: Seal
    evaluation: str
    variant: str
    jobs: int | None
    only_check: bool


def job_arguments(job: AddJob | RunJob, flags: list[str]) -> list[str]:
    """The command line of an omk that has these flags and does the job."""
    return ["-p", f"--{_NAME}={json.dumps(msgspec.to_builtins(job))}", *flags, "--", f"/{_NAME}"]


def register(omk: Extension) -> None:
    job = msgspec.convert(json.loads(omk.flag(_NAME, "")), AddJob | RunJob)
    strays: list[str] = []

    @omk.on("input")
    def hold_back(event: Input, ctx: Context) -> Handled:
        """A word of the command line that no option takes would be sent to a model."""
        strays.append(one_line(event.text))
        return Handled()

    @omk.command(_NAME)
    async def do_job(args: str, ctx: Context) -> None:
        if strays:
            raise UsageError(f'No option takes "{strays[0]}". See omk eval --help.')
        if isinstance(job, AddJob):
            ctx.set_answer(await _add(job, omk, ctx))
        else:
            await _run(job, omk, ctx)


async def _add(job: AddJob, omk: Extension, ctx: Context) -> str:
    services = require_services(omk)
    confirmer = Confirmer(services, job.seal, ctx)
    maker = CaseMaker(CaseStore(project_folder(ctx)), confirmer, services, ctx)
    checks = [Check(one_line(command), command) for command in job.checks]
    if job.session:
        return await maker.from_session(job.session, job.prompt, checks)
    if not checks:
        _, checks = await services.verify.task_and_checks("", ctx)
    return await maker.from_commits(job.commits, checks)


async def _run(job: RunJob, omk: Extension, ctx: Context) -> None:
    services = require_services(omk)
    folder = project_folder(ctx)
    evaluation = Evaluations(folder).open(job.evaluation)
    batch = Batch(evaluation, CaseStore(folder), Confirmer(services, job.seal, ctx), services, ctx)
    await batch.check(omk, confines=job.seal.confines)
    if job.only_check:
        return
    try:
        await ctx.occupy(
            "Evaluating", lambda: batch.run(omk, job.variant, job.jobs), prompt="omk eval run"
        )
    except BudgetSpent as error:
        ctx.set_exit_code(error.exit_code)
        limit = ctx.settings.budget.max_cost
        # This process has only what was left of --max-cost, so the figures would mislead.
        if limit is None or ctx.spent().cost < limit - 1e-9:
            ctx.ui.notify(str(error))
    ctx.take_refusals()  # they are part of the trials' results
