"""Runs checks, on the user's files or in a prepared copy."""

import contextlib
import re
import shlex
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from omk.api import Context, Extension, OmkError, ShellResult, in_thread
from omk.api.services.cluster import WorkerLost, copies_of
from omk.api.services.copies import Copies, Copy, CopyUnavailable
from omk.api.services.snapshots import Snapshots, SnapshotsUnavailable
from omk.api.services.verify import Check, Evidence

from ..options import VerifyOptions
from .bytecode import remove_misleading
from .evidence import EvidenceLog

# Or `pytest | tail` would always pass. The subshell spares a shell that lacks the option.
_PIPEFAIL = "(set -o pipefail) 2>/dev/null && set -o pipefail; "
_FIRST_PROGRAM = re.compile(r"\s*(?:\w+=[\w.,:-]* +)*([A-Za-z][\w.+-]*)(?:\s|$)")
# What a shell exits with when it cannot start a program.
_NOT_RUNNABLE = (126, 127)
_MAX_LOST_WORKERS = 2
T = TypeVar("T")


class CheckRunner:
    """Runs checks, and ties each result to the files that it was run on."""

    def __init__(self, omk: Extension, options: VerifyOptions, log: EvidenceLog) -> None:
        self._omk = omk
        self._options = options
        self._log = log

    @property
    def snapshots(self) -> Snapshots:
        if (service := self._omk.service(Snapshots)) is None:
            raise SnapshotsUnavailable(
                "There are no snapshots here: the checkpoints extension did not load."
            )
        return service

    @property
    def copies(self) -> Copies:
        if (service := copies_of(self._omk)) is None:
            raise CopyUnavailable("The copies extension did not load.")
        return service

    async def snapshot(self) -> str | None:
        """The user's files as they are now. None where there are no snapshots."""
        with contextlib.suppress(OmkError):
            return await self.snapshots.current()
        return None

    async def require_programs(self, checks: Sequence[Check], ctx: Context) -> None:
        """Find a mistyped command before a model is paid to work on it."""
        for check in checks:
            if found := _FIRST_PROGRAM.match(check.command):
                probe = await ctx.run_shell(f"command -v {shlex.quote(found[1])}", timeout=30)
                if probe.exit_code:
                    raise OmkError(
                        f"The check `{check.name}` cannot run: there is no command {found[1]}. "
                        "Install it, or give its path."
                    )

    async def run(
        self, checks: Sequence[Check], ctx: Context, snapshot: str | None = None
    ) -> list[Evidence]:
        """Run them on the user's files, or on a snapshot. Raises CopyUnavailable for that."""
        if snapshot is None:
            return await self._run_in_place(checks, ctx)

        async def run_all(copy: Copy) -> list[Evidence]:
            return [await self.run_in_copy(x, copy, snapshot, ctx) for x in checks]

        return await self.with_copy(snapshot, run_all, ctx, ignored_files=True)

    async def with_copy(
        self,
        snapshot: str,
        job: Callable[[Copy], Awaitable[T]],
        ctx: Context,
        *,
        ignored_files: bool,
    ) -> T:
        """Checks cost nothing and change nothing, so those of a lost worker just run again."""
        lost = 0
        while True:
            try:
                async with self.copies.prepare(snapshot, ctx, ignored_files=ignored_files) as copy:
                    return await job(copy)
            except WorkerLost:
                lost += 1
                if lost > _MAX_LOST_WORKERS:
                    raise

    async def run_in_copy(self, check: Check, copy: Copy, snapshot: str, ctx: Context) -> Evidence:
        running = copy.run(_shell_code(check), ctx, timeout=self._timeout(check))
        return await _evidence(check, snapshot, running)

    async def _run_in_place(self, checks: Sequence[Check], ctx: Context) -> list[Evidence]:
        await self._remove_misleading_bytecode()
        results = [await self._run_and_log(check, ctx) for check in checks]
        if all(x.passed for x in results):
            # If they have written files, such as caches, they must also pass with those.
            now = await self.snapshot()
            for at, check in enumerate(checks):
                if results[at].snapshot != now:
                    results[at] = await self._run_and_log(check, ctx)
        return results

    async def _remove_misleading_bytecode(self) -> None:
        with contextlib.suppress(OmkError):
            snapshots = self.snapshots
            root = await snapshots.root()
            paths = await snapshots.files(await snapshots.current())  # if nothing ignores it
            paths += (await snapshots.omitted()).generated
            folders = {x.partition("__pycache__/")[0] for x in paths if "__pycache__/" in x}
            await in_thread(remove_misleading, [root / x / "__pycache__" for x in folders])

    async def _run_and_log(self, check: Check, ctx: Context) -> Evidence:
        with self._log.running(check, ctx):
            snapshot = await self.snapshot()
            running = ctx.run_shell(_shell_code(check), timeout=self._timeout(check))
            evidence = await _evidence(check, snapshot, running)
            self._log.add(evidence, ctx)
        await self._log.refresh(ctx)
        return evidence

    def _timeout(self, check: Check) -> float:
        return check.timeout or self._options.settings.timeout


def require_runnable(results: Sequence[Evidence]) -> None:
    """Raises OmkError for a check whose command could not start, which no model can mend."""
    for result in results:
        if result.exit_code in _NOT_RUNNABLE:
            last_line = result.output.strip().rpartition("\n")[2][-300:]
            raise OmkError(
                f"the check `{result.name}` cannot run ({last_line or result.outcome}). "
                "Mend its command"
            )


def _shell_code(check: Check) -> str:
    return _PIPEFAIL + check.command if "|" in check.command else check.command


async def _evidence(check: Check, snapshot: str | None, run: Awaitable[ShellResult]) -> Evidence:
    started = time.monotonic()
    done = await run
    return Evidence(
        name=check.name,
        command=check.command,
        exit_code=done.exit_code,
        duration_ms=round((time.monotonic() - started) * 1000),
        output=done.output,
        snapshot=snapshot,
        timed_out=done.timed_out,
        full_output_path=done.full_output_path,
    )
