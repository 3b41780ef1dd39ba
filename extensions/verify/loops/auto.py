"""`verify.auto`: end every run that changed files with a verdict."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from omk.api import Choice, Context, Document, OmkError, Picker, data_dir, read_json, update_json
from omk.api.services.verify import NOT_VERIFIED, Baseline, Check

from ..options import VerifyOptions
from ..verdicts.announcer import Meter
from ..verdicts.baselines import Baselines
from .strategy import LoopStrategy


class AutoVerify:
    """Decides whether a plain run becomes a loop when the model stops, and offers that once."""

    def __init__(self, options: VerifyOptions, baselines: Baselines) -> None:
        self._options = options
        self._baselines = baselines
        self._at_start: str | None = None
        """The snapshot from which the current run began, if it may be verified."""
        self._base = Baseline("")
        self._prompt = ""
        self._is_paused = False
        self.meter: Meter | None = None
        """Measures the current run from its start."""

    def is_on(self, ctx: Context) -> bool:
        return self._options.may_verify_unasked(ctx) and bool(self._choice(ctx))

    def is_due(self, ctx: Context) -> bool:
        """Whether the current run will be verified if it changes files."""
        return self._at_start is not None and self.is_on(ctx)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def strategy(self, ctx: Context) -> LoopStrategy:
        strategy = LoopStrategy(
            self._prompt or "Make the checks pass.", self._options.checks(ctx.cwd)
        )
        strategy.name = "auto"
        return strategy

    async def run_begins(self, prompt: str, ctx: Context) -> None:
        self._at_start = None
        if self._is_paused or not self._options.may_verify_unasked(ctx):
            return
        try:
            await self._watch(ctx)
        except OmkError as error:
            if self._options.asks_for_auto:  # an offer that could not work is just not made
                ctx.ui.notify(f"This run will not be verified. {error}", "warning")
                ctx.set_exit_code(NOT_VERIFIED)
        self._prompt = prompt
        self.meter = Meter(ctx)

    async def _watch(self, ctx: Context) -> None:
        choice = self._choice(ctx)
        if choice is False:
            return
        if not self._options.checks(ctx.cwd):
            # A setting in the user's own file also reaches projects that have nothing to check.
            if self._options.verify_flag:
                raise OmkError('The project has no "checks" setting.')
            return
        files = await self._baselines.files_now()
        if choice:
            self._base = await self._baselines.begin(ctx)
        else:
            self._base = await self._baselines.inherited(ctx) or files
        self._at_start = files.snapshot

    async def take_over(self, ctx: Context) -> Baseline | None:
        """The baseline to verify the run against, if it has changed files and that is wanted."""
        if not await self._has_changed_files():
            return None
        self._at_start = None
        if self._choice(ctx) or await _offer(self._options.checks(ctx.cwd), ctx):
            return self._base
        return None

    async def run_ends(self, ctx: Context) -> Baseline | None:
        """The baseline, if the run has changed files and ended before it could be verified."""
        if not self.is_due(ctx):
            self._at_start = None
            return None
        changed = await self._has_changed_files()
        self._at_start = None
        if changed:
            return self._base
        await self._baselines.end(self._base, None, ctx)
        return None

    async def _has_changed_files(self) -> bool:
        if self._at_start is None:
            return False
        return (await self._baselines.files_now()).snapshot != self._at_start

    def _choice(self, ctx: Context) -> bool | None:
        """The setting, or else what the user has answered for this project."""
        if (setting := self._options.settings.auto) is not None:
            return setting
        with contextlib.suppress(OmkError):
            answer = read_json(_answers_file()).get(_key(ctx))
            # The answer was given in the app, and must not change how a script's omk exits.
            return answer if isinstance(answer, bool) and ctx.attended else None
        return None


async def _offer(checks: list[Check], ctx: Context) -> bool:
    title = "Verify every run that changes files in this project?"
    commands = "\n".join(f"$ {check.command}" for check in checks)
    text = (
        f"When the model stops, omk would run these until they pass:\n{commands}\n"
        'This is asked once. The setting "verify": {"auto": true or false} overrides your answer.'
    )
    choices = [Choice(True, "Yes, from this run on", key="y"), Choice(False, "No", key="n")]
    await ctx.publish("user:question", title)
    picker = Picker(title=title, choices=lambda: choices, message=Document(text), question=True)
    wanted = bool(await ctx.ui.pick(picker))
    try:
        update_json(_answers_file(), lambda data: data.update({_key(ctx): wanted}))
    except OmkError as error:
        ctx.ui.notify(f"Your answer was not saved. {error}", "warning")
    return wanted


def _answers_file() -> Path:
    return data_dir() / "verify-auto.json"


def _key(ctx: Context) -> str:
    return hashlib.sha256(os.fsencode(ctx.project_root.resolve())).hexdigest()
