"""Checks every call and command against the policy, and asks the user where it says so.

Any rule makes this load at the start, so what only a call needs is imported with the first call.
"""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from omk.api import (
    Amend,
    Block,
    Checkup,
    Context,
    Event,
    Extension,
    OmkError,
    ShellStart,
    Text,
    ToolCheck,
    ToolError,
    ToolResultEvent,
    avoid_programs_in,
    find_project,
    in_thread,
    resolve_path,
    text_of,
)
from omk.api.services.copies import Copies, Copy
from omk.api.services.permissions import Approver, InvalidRule
from omk.api.services.snapshots import Snapshots

from .config import PermissionConfig, mode_named
from .display import MEANINGS, describe_mode, label, mode_origin, panel
from .modes import MODES, STORED, last_stored, next_mode
from .plan import PlanMode
from .rules.grants import CommandGrants
from .rules.rule import parse_rule
from .rules.saved import SavedRules
from .rules.typos import ToolNameChecker
from .sandbox import bubblewrap, credentials
from .sandbox.commands import CommandSandbox
from .stored_mode import StoredMode

if TYPE_CHECKING:
    from .losses.finder import Loss
    from .policy import Policy, Verdict
    from .rules.call import Call


class Guard:
    """The session's permission mode, rules and sandbox, applied to each call."""

    def __init__(
        self,
        omk: Extension,
        config: PermissionConfig,
        approvers: Sequence[Approver],
        work_folders: Sequence[Callable[[Context], Sequence[Path]]],
    ) -> None:
        """Other extensions add to `approvers` and `work_folders` later."""
        self._omk = omk
        self._approvers = approvers
        self._work_folders = work_folders
        self.config = config
        self.mode = config.mode
        self.plan = PlanMode(omk, self.switch, lambda: self.mode)
        self.saved: SavedRules | None = None
        self.read_only_holds: list[Callable[[], str | None]] = []
        self.refused: deque[str] = deque(maxlen=50)
        self._cwd: Path | None = None
        """The top session's."""
        self._made: set[Path] = set()
        self._moved: set[Path] = set()
        self.tool_names = ToolNameChecker(omk)
        self._sandbox_chosen = config.sandbox_flag
        self._hook_verdicts: deque[tuple[ToolCheck, Verdict]] = deque(maxlen=100)
        self.grants = CommandGrants(omk)
        self._asking = asyncio.Lock()
        self._sandbox = CommandSandbox(omk, config.rules)
        if config.sandbox != "off":
            bubblewrap.require()
        whole = [x for x in config.rules if x.kind == "deny" and x.subject == "tool"]
        if whole:
            omk.hide_tools(lambda name: any(rule.names(name) for rule in whole))
        omk.on("tool_result")(self._hide_matches)
        omk.on("before_agent_start")(self._run_begins)
        omk.background(self._clean_up_at_exit)

    @property
    def mode_name(self) -> str:
        return "plan" if self.plan.on else self.mode

    def enter(self, ctx: Context) -> None:
        """Note the top session's working folder, before any call is checked."""
        self._cwd = self._cwd or ctx.cwd

    def restore(self, reason: str, ctx: Context) -> None:
        """Take up the session's stored mode. That can tighten the guard, but never loosens it."""
        self._cwd = ctx.cwd
        if reason in ("startup", "reload"):
            for warning in self.config.warnings:
                ctx.ui.notify(warning, "warning")
            self._check_names(ctx)
        last = StoredMode.read(last_stored(ctx))
        if reason == "startup":
            last = last.without_flags(self.config)
        if reason in ("startup", "resume") and (looser := last.looser_than(self.mode)):
            ctx.ui.notify(
                f"This session last ran in the mode {looser}, and goes on in {self.mode}. "
                "Use --permission-mode or /permissions to change that."
            )
        self.mode = next(x for x in MODES if x in (self.mode, last.mode))
        self._sandbox_chosen |= last.tighten_sandbox(self.config)
        plan = self.plan.on or last.plan or (reason == "startup" and self.config.plan)
        self.plan.apply(plan, ctx)
        self.show(ctx)

    @property
    def modes(self) -> list[str]:
        """The modes that the user may choose."""
        return [x for x in MODES if x != "bypassPermissions" or not self.config.no_bypass]

    def choose(self, name: str, ctx: Context) -> None:
        """Switch to the mode that the user has named. Raises OmkError."""
        if (mode := mode_named(name, "The mode")) not in self.modes:
            raise OmkError("disableBypassPermissionsMode in your settings forbids this mode.")
        self.switch(mode, ctx)

    def cycle(self, ctx: Context) -> str:
        """Switch to the next looser mode of the cycle, or from the last to plan mode."""
        first = self.config.mode
        mode = next_mode(self.mode_name, first)
        if mode == "plan":  # a mode that was only passed through must not return after the plan
            self.mode = min(self.mode, first, key=MODES.index)
        self.switch(mode, ctx)
        return describe_mode(mode)

    def switch(self, mode: str | None, ctx: Context) -> None:
        """Switch to a mode. None leaves plan mode for the mode that held before it."""
        if mode and mode != "plan":
            self.mode = mode
        self.plan.apply(mode == "plan", ctx)
        self._remember(ctx)
        self.show(ctx)

    def _remember(self, ctx: Context) -> None:
        """Store what was chosen for this session. The rest follows the settings as they change."""
        config = self.config
        now = StoredMode(None if self.mode == config.usual_mode else self.mode, self.plan.on)
        if self._sandbox_chosen and config.sandbox != "off":
            now.sandbox, now.network = config.sandbox, config.network
        on_branch = (ctx.stored(STORED) or [{}])[-1]
        if any(StoredMode.read(x) != now for x in (on_branch, last_stored(ctx))):
            ctx.store(STORED, asdict(now))

    def _run_begins(self, _: Event, ctx: Context) -> None:
        if not ctx.agent:
            self._remember(ctx)

    def show(self, ctx: Context) -> None:
        ctx.ui.set_editor_label(label(self.mode_name, self.config.sandbox))
        self._omk.set_panel("permissions", panel(self.mode_name, self.config, self.refused))

    def checkup(self, checkup: Checkup, ctx: Context) -> None:
        checkup.problems += self.config.warnings
        self._check_names(ctx)
        mode = "plan" if self.config.plan else self.mode
        checkup.facts.append(
            f"Permission mode {mode}: omk {MEANINGS[mode]}. Sandbox {self.config.sandbox}"
        )
        if self.config.implied_by:
            checkup.notes.append(f"{mode_origin(mode, self.config.implied_by)}.")

    def unused_rules(self, ctx: Context) -> list[str]:
        tools = [tool.name for tool in ctx.tools()]
        return [
            f"The rule {rule} names a tool that omk does not have."
            for rule in self.config.rules
            if rule.subject not in ("command", "read", "write")
            and not rule.tool.startswith("mcp__")
            and not any(map(rule.names, tools))
        ]

    def _check_names(self, ctx: Context) -> None:
        for rule in self.config.rules:
            self.tool_names.check(rule.tool, f"The rule {rule}", ctx, guards=rule.kind != "allow")

    def advise(self, check: ToolCheck, kind: Literal["allow", "ask"], reason: str) -> None:
        """Keep a hook's verdict until the same event reaches `check`."""
        from .policy import Verdict

        self._hook_verdicts.append((check, Verdict(kind, reason)))

    async def matches(self, text: str, check: ToolCheck, ctx: Context) -> bool:
        try:
            rule = parse_rule(text, "ask")
        except ValueError as error:
            raise InvalidRule(str(error)) from None
        call = self._call(check, ctx)
        named = call.is_named_by(rule)
        return named and await in_thread(lambda: call.matches(rule) or bool(call.uncertainty(rule)))

    async def check(self, check: ToolCheck, ctx: Context) -> Block | Amend | None:
        """Judge a call, and ask the user if need be. None lets it run."""
        call = self._call(check, ctx)
        advice = next((x for event, x in self._hook_verdicts if event is check), None)
        policy = await self._policy(ctx)
        verdict = await in_thread(lambda: policy.judge(call, advice))
        losses = [] if verdict.kind == "deny" else await self._losses(call, policy, ctx)
        if losses:
            verdict = await in_thread(lambda: policy.judge(call, advice, losses))
        if verdict.kind == "ask":
            async with self._asking:  # an answer to another agent may have settled it meanwhile
                policy = await self._policy(ctx)
                verdict = await in_thread(lambda: policy.judge(call, advice, losses))
                outcome = await self._ask(verdict, check, ctx) if verdict.kind == "ask" else verdict
            if isinstance(outcome, Amend | Block):
                return outcome
            verdict = outcome
        if verdict.kind == "allow":
            return None
        from . import question

        self.refused.append(question.summary(check, ctx))
        self.show(ctx)
        return Block(verdict.reason)

    async def confine(self, event: ShellStart, ctx: Context) -> Block | None:
        """Put a command in the sandbox, if one is on or the agent may change nothing."""
        read_only = bool(event.read_only or self.read_only_reason(ctx))
        bounds = self._bounds(ctx, "read-only" if read_only else self.config.sandbox)
        if bounds.mode == "off" or (self.config.sandbox == "off" and not await _can_confine()):
            return None  # the sandbox was not demanded, and the policy let only looking through
        if bounds.mode == "workspace":
            avoid_programs_in(bounds.folders)
        cwd, bases = ctx.cwd, self._bases(ctx)
        if copy := self._copy_at(event.cwd or ctx.cwd):
            cwd, bases = copy.cwd, bases | {copy.cwd, copy.path}
            bounds = bounds.in_copy(copy)
        try:
            event.wrapper += credentials.without_keys(ctx)
            event.wrapper += await self._sandbox.wrapper(event, cwd, bounds, bases)
        except OmkError as error:
            return Block(str(error))
        return None

    def answers(self, ctx: Context) -> SavedRules:
        self.saved = self.saved or SavedRules(ctx.project_root, self._cwd or ctx.cwd)
        return self.saved

    def _call(self, check: ToolCheck, ctx: Context) -> Call:
        from .rules.call import Call

        return Call(check, ctx.cwd, *self._bases(ctx), copy=self._copy_at(ctx.cwd))

    def _copy_at(self, folder: Path) -> Copy | None:
        copies = self._omk.service(Copies)
        return copies.containing(folder) if copies else None

    def _bases(self, ctx: Context) -> set[Path]:
        """The folders that a rule's relative path starts from."""
        folders = {ctx.cwd, self._cwd or ctx.cwd}
        return folders | {find_project(x).checkout for x in folders}

    async def _losses(self, call: Call, policy: Policy, ctx: Context) -> list[Loss]:
        effects = call.effects
        if self.mode == "bypassPermissions" or policy.read_only_reason:
            return []
        if not (effects.commands or effects.writes):
            return []

        from .losses.finder import LossFinder
        from .losses.places import places_of

        # In the sandbox, a repository's config may be the model's, and git is asked outside it.
        trusted = ctx.trusted and policy.bounds.mode == "off"
        places = places_of(ctx, self._cwd or ctx.cwd, self._made)
        snapshots = self._omk.service(Snapshots)
        finder = LossFinder(places, snapshots, trusted, policy.bounds.opens, self._moved)
        return await finder.find(effects, call.cwd)

    def read_only_reason(self, ctx: Context) -> str | None:
        if ctx.agent and ctx.agent.read_only:
            return "This agent is read-only"
        if self.plan.on:
            return "Plan mode is on"
        return next(filter(None, (reason() for reason in self.read_only_holds)), None)

    def _bounds(self, ctx: Context, mode: str) -> bubblewrap.Bounds:
        more = [resolve_path(x, self._cwd or ctx.cwd) for x in self.config.writable]
        return bubblewrap.Bounds(mode, self.config.network, [ctx.cwd, *more])

    async def _policy(self, ctx: Context) -> Policy:
        from .policy import Policy

        config = self.config
        read_only_reason = self.read_only_reason(ctx)
        bounds = self._bounds(ctx, config.sandbox)
        for folders_of in self._work_folders:
            bounds.folders.extend(folders_of(ctx))
        more = [resolve_path(x, self._cwd or ctx.cwd) for x in config.folders]
        sandboxed = bool(read_only_reason or config.sandbox != "off") and await _can_confine()
        rules = config.rules + self.answers(ctx).rules + self.grants.rules
        folders = bounds.folders + more
        return Policy(
            rules,
            self.mode,
            bounds,
            folders,
            read_only_reason,
            sandboxed,
            ctx.trusted,
            config.imposed,
        )

    async def _ask(
        self, verdict: Verdict, check: ToolCheck, ctx: Context
    ) -> Verdict | Amend | Block:
        from . import question
        from .policy import EDITS, Verdict

        why = verdict.reason or f"The permission mode is {self.mode}."
        may_change_anything = check.effects is None and not check.read_only
        if self.mode == "dontAsk" or (ctx.agent and ctx.agent.read_only and may_change_anything):
            return Verdict("deny", f"Refused, because it would need the user's approval. {why}")
        for approver in self._approvers:
            answer = await approver(check, ctx)
            if isinstance(answer, Block):
                return Verdict("deny", answer.reason)
            if answer:
                return answer if isinstance(answer, Amend) else Verdict("allow")
        if not ctx.ui.interactive:
            ctx.ui.notify(
                question.refusal_notice(verdict, check, self.mode, self.config.implied_by),
                "warning",
            )
            ctx.note_refusal(question.summary(check, ctx))
            stay = " Do not look for another way to do it." if verdict.is_loss else ""
            return Verdict(
                "deny", f"Refused: it needs approval, and nobody can be asked. {why}{stay}"
            )
        try:
            approval = await question.ask(verdict, check, ctx)
        except ToolError as error:  # it would fail, so there is nothing to approve
            return Block(str(error), error.details)
        if approval.verdict == "refuse":
            return Verdict("deny", f"The user refused this call. {approval.reason}".strip())
        if approval.verdict == "always":
            if EDITS in verdict.remember:
                self.switch(EDITS, ctx)
            self.answers(ctx).add([x for x in verdict.remember if x != EDITS], ctx)
        return Verdict("allow")

    async def unreadable(self, ctx: Context) -> list[Path]:
        """The real files and folders whose text no search may show. Raises OmkError."""
        config = self.config
        bases = self._bases(ctx)
        hidden = await in_thread(lambda: bubblewrap.denied(config.rules, "read", bases))
        if copy := self._copy_at(ctx.cwd):
            originals = [x for x in hidden if x.is_relative_to(copy.original)]
            hidden += [copy.path / x.relative_to(copy.original) for x in originals]
        if config.sandbox != "off":
            hidden += [x.resolve() for x in credentials.hidden([ctx.cwd])]
        return hidden

    async def _hide_matches(self, event: ToolResultEvent, ctx: Context) -> None:
        """A search of an allowed folder must not show the lines of a denied file in it."""
        if event.tool_name != "grep" or event.is_error:  # only its format of lines is known
            return
        root = resolve_path(event.input.get("path", "."), ctx.cwd).resolve()
        try:
            hidden = await self.unreadable(ctx)
        except OmkError as error:
            event.content, event.is_error = [Text(str(error))], True
            return
        names = [os.path.relpath(x, root) for x in hidden if x.is_relative_to(root)]
        starts = tuple(name + mark for name in names for mark in ":-/")
        lines = text_of(event.content).split("\n")
        if len(kept := [x for x in lines if not x.startswith(starts)]) < len(lines):
            event.content = [Text("\n".join([*kept, "[Matches in denied files are left out.]"]))]

    async def _clean_up_at_exit(self, ctx: Context) -> None:
        """Wait to be cancelled, which happens on reload and exit."""
        self.enter(ctx)
        try:
            await asyncio.Event().wait()
        finally:
            ctx.ui.set_editor_label("")
            self._sandbox.close()


async def _can_confine() -> bool:
    return await in_thread(lambda: not bubblewrap.unavailable())
