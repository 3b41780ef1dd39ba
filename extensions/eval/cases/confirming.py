"""Shows that a case tells a solution from none, in the same conditions as its trials."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from omk.api import Context, OmkError, one_line
from omk.api.services.copies import Seal, SealUnavailable, sealed
from omk.api.services.verify import Baseline, Check, Evidence

from ..services import Services
from .hiding import paths_to_hide
from .store import Files, Task

_MAX_OUTPUT = 160
_NOT_FOUND = 127


class AlreadyPasses(OmkError):
    """The checks pass without the solution, so the case would measure nothing."""


class SolutionFails(OmkError):
    """The solution itself is not verified here, so a model's failure would say nothing."""


class CannotStart(SolutionFails):
    """A check's program is missing, even with the solution."""


@dataclass(frozen=True)
class ReadyCase:
    """A case that has just been confirmed, with all that a trial of it needs."""

    prompt: str
    checks: list[Check]
    files: Files
    seal: Seal


class Confirmer:
    """Runs a case's checks without its solution and with it, in sealed copies."""

    def __init__(self, services: Services, seal: Seal, ctx: Context) -> None:
        self._services = services
        self._seal = seal
        self._ctx = ctx
        self.unconfined: str | None = None
        """Why commands could not be confined, once that is known."""

    async def folder(self) -> str:
        """The working folder, from the top of the project."""
        root = await self._services.snapshots.root()
        return self._ctx.cwd.resolve().relative_to(root).as_posix()

    async def files(self, task: Task, before: str, solution: str) -> Files:
        checks = task.checks_from(await self.folder())
        start = await self._services.verify.with_new_tests(checks, before, solution, self._ctx)
        return Files(before, start, solution)

    async def confirm(self, task: Task, files: Files) -> ReadyCase:
        """Raises AlreadyPasses, SolutionFails, or OmkError if the checks cannot be run."""
        if files.start == files.solution:
            raise AlreadyPasses("it changes nothing but tests")
        checks = task.checks_from(await self.folder())
        hidden = await paths_to_hide(files, self._services.snapshots, self._ctx)
        seal = replace(self._seal, hidden=[*self._seal.hidden, *hidden])
        seal.shown = [path for check in checks for path in _programs_in_temp(check.command)]
        if not self.unconfined:
            try:
                return await self._run(ReadyCase(task.prompt, checks, files, seal))
            except SealUnavailable as error:
                if not self.unconfined:
                    self._ctx.ui.notify(str(error), "warning")
                self.unconfined = str(error)
        return await self._run(ReadyCase(task.prompt, checks, files, replace(seal, confines=False)))

    async def _run(self, case: ReadyCase) -> ReadyCase:
        verify = self._services.verify
        start, solution = case.files.start, case.files.solution
        with sealed(case.seal):
            if all(
                x.passed for x in await verify.run_checks(case.checks, self._ctx, snapshot=start)
            ):
                raise AlreadyPasses("the checks pass without the change too")
            verdict = await verify.judge(case.checks, Baseline(start), self._ctx, snapshot=solution)
        if not verdict.verified:
            is_missing = any(x.exit_code == _NOT_FOUND for x in verdict.evidence)
            kind = CannotStart if is_missing else SolutionFails
            raise kind(f"with the change, {verdict.reason}{_ending(verdict.evidence)}")
        return case


def _programs_in_temp(command: str) -> list[str]:
    """A sealed copy has a /tmp of its own, which lacks a program that a check names there."""
    return re.findall(r"(?<![\w./-])(/tmp/[\w./-]+)/bin/", command)


def _ending(evidence: list[Evidence]) -> str:
    """The last line of the first failure's output, where runners sum up."""
    output = next((x.output.strip() for x in evidence if not x.passed), "")
    return f" ({one_line(output.splitlines()[-1])[:_MAX_OUTPUT]})" if output else ""
