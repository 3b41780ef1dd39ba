"""Holds every call and command to the policy, and asks the user where it says so.

Other extensions get it from `omk.service("permissions")()`.
"""

import asyncio
import difflib
import json
import os
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from omk.api import (
    Amend,
    Block,
    Checkup,
    Context,
    Document,
    Extension,
    OmkError,
    ShellStart,
    Text,
    ToolCheck,
    ToolError,
    ToolResultEvent,
    in_thread,
    one_line,
    resolve_path,
    short_path,
    text_of,
)

from . import MODES, STORED, sandbox
from .call import Call
from .config import Config
from .display import label, panel
from .names import TRANSLATED, names_of
from .plan import Plan
from .policy import EDITS, Policy, Verdict, describe
from .rules import Rule, parse_rule
from .saved import Saved

_LABEL_WIDTH = 70  # of a choice, in a terminal of 80 columns


class Guard:
    names_of = staticmethod(names_of)

    def __init__(self, omk: Extension, config: Config) -> None:
        self._omk, self.config, self.mode = omk, config, config.mode
        self.plan = Plan(omk, self.switch)
        self.saved: Saved | None = None
        self.refused: deque[str] = deque(maxlen=50)
        self._project: Path | None = None
        self._advice: deque[tuple[ToolCheck, Verdict]] = deque(maxlen=100)
        self._asking = asyncio.Lock()
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        if config.sandbox != "off":
            sandbox.require()
        whole = [x for x in config.rules if x.kind == "deny" and x.subject == "tool"]
        if whole:
            omk.hide_tools(lambda name: any(rule.names(name) for rule in whole))
        omk.on("tool_result")(self._hide_matches)
        omk.background(self._outlive)

    @property
    def mode_name(self) -> str:
        return "plan" if self.plan.on else self.mode

    def arrive(self, reason: str, ctx: Context) -> None:
        """Resuming, reloading or moving in the tree can tighten the mode, but never loosens it."""
        self._project = ctx.cwd
        if reason in ("startup", "reload"):
            for warning in (*self.config.warnings, *self._mistyped(ctx)):
                ctx.ui.notify(warning, "warning")
        last = (ctx.stored(STORED) or [{}])[-1]
        plan = self.plan.on or last.get("plan") or (reason == "startup" and self.config.plan)
        modes = [x for x in MODES if x in (self.mode, last.get("mode"))]
        self.mode = modes[0]
        self.plan.apply(bool(plan), ctx)
        if plan and not last.get("plan"):
            self.switch("plan", ctx)
        self.show(ctx)

    def switch(self, mode: str | None, ctx: Context) -> None:
        """None leaves plan mode for the mode that held before it."""
        self.mode = self.mode if mode in ("plan", None) else str(mode)
        self.plan.apply(mode == "plan", ctx)
        chosen = None if self.mode == self.config.mode else self.mode
        ctx.store(STORED, {"mode": chosen, "plan": self.plan.on})
        self.show(ctx)

    def show(self, ctx: Context) -> None:
        ctx.ui.set_editor_label(label(self.mode_name, self.config.sandbox))
        self._omk.set_panel("permissions", panel(self.mode_name, self.config, self.refused))

    def examine(self, checkup: Checkup, ctx: Context) -> None:
        checkup.problems += self.config.warnings
        tools = [tool.name for tool in ctx.tools()]
        for rule in self.config.rules:
            general = rule.subject in ("command", "read", "write") or rule.tool.startswith("mcp__")
            if not general and not any(map(rule.names, tools)):
                checkup.notes.append(f"The rule {rule} names a tool that omk does not have.")

    def _mistyped(self, ctx: Context) -> Iterator[str]:
        """Rules for tools of Claude Code's that omk lacks are common, so only near misses count."""
        tools = [*ctx.active_tools(), *TRANSLATED]
        names = {x.lower(): x for tool in tools for x in reversed(names_of(tool))}
        for rule in (x for x in self.config.rules if x.tool not in names and x.tool.isalpha()):
            for near in difflib.get_close_matches(rule.tool, names, 1, 0.75):
                # Only now, because listing all tools loads the toolsets that are off.
                if not any(rule.names(tool.name) for tool in ctx.tools()):
                    yield f"The rule {rule} matches nothing. Did you mean {names[near]}?"

    def advise(self, check: ToolCheck, kind: Literal["allow", "ask"], reason: str) -> None:
        """A hook's word on the event that this guard gets next."""
        self._advice.append((check, Verdict(kind, reason)))

    def rule(self, text: str) -> Rule:
        """Raises ValueError."""
        return parse_rule(text, "ask")

    async def matches(self, rule: Rule, check: ToolCheck, ctx: Context) -> bool:
        """Whether the call matches, or may."""
        call = self._call(check, ctx)
        named = call.is_named_by(rule)
        return named and await in_thread(lambda: call.hits(rule) or bool(call.doubt(rule)))

    async def check(self, check: ToolCheck, ctx: Context) -> Block | Amend | None:
        call = self._call(check, ctx)
        advice = next((word for about, word in self._advice if about is check), None)
        policy = await self._policy(ctx)
        verdict = await in_thread(lambda: policy.judge(call, advice))
        if verdict.kind == "ask":
            async with self._asking:  # an answer to another agent may have settled it meanwhile
                policy = await self._policy(ctx)
                verdict = await in_thread(lambda: policy.judge(call, advice))
                outcome = await self._ask(verdict, check, ctx) if verdict.kind == "ask" else verdict
            if isinstance(outcome, Amend):
                return outcome
            verdict = outcome
        if verdict.kind == "allow":
            return None
        self.refused.append(one_line(f"{check.tool_name} {_subject(check, ctx)}")[:200])
        self.show(ctx)
        return Block(verdict.reason)

    async def confine(self, event: ShellStart, ctx: Context) -> Block | None:
        frozen = bool(event.read_only or self.frozen(ctx))
        bounds = self._bounds(ctx, "read-only" if frozen else self.config.sandbox)
        if bounds.mode == "off" or not await _can_confine():
            return None  # the sandbox was not demanded, and the policy let only looking through
        self._scratch = self._scratch or tempfile.TemporaryDirectory(
            prefix="omk-sandbox-", ignore_cleanup_errors=True
        )
        bases, scratch = {ctx.cwd, self._project or ctx.cwd}, Path(self._scratch.name)
        try:
            event.wrapper += await in_thread(
                lambda: bounds.wrapper(self.config.rules, bases, scratch)
            )
        except OmkError as error:
            return Block(str(error))
        return None

    def answers(self, ctx: Context) -> Saved:
        self.saved = self.saved or Saved(self._project or ctx.cwd)
        return self.saved

    def _call(self, check: ToolCheck, ctx: Context) -> Call:
        return Call(check, ctx.cwd, self._project or ctx.cwd)

    def frozen(self, ctx: Context) -> str:
        """Why nothing may be changed, or nothing."""
        if ctx.agent and ctx.agent.read_only:
            return "This agent is read-only"
        return "Plan mode is on" if self.plan.on else ""

    def _bounds(self, ctx: Context, mode: str) -> sandbox.Bounds:
        more = [resolve_path(x, self._project or ctx.cwd) for x in self.config.writable]
        return sandbox.Bounds(mode, self.config.network, [ctx.cwd, *more])

    async def _policy(self, ctx: Context) -> Policy:
        config, frozen = self.config, self.frozen(ctx)
        bounds = self._bounds(ctx, config.sandbox)
        if notes := self._omk.service("memory_folders"):  # the model's own, though in .omk
            bounds.folders.extend(notes(ctx))
        more = [resolve_path(x, self._project or ctx.cwd) for x in config.folders]
        boxed = bool(frozen or config.sandbox != "off") and await _can_confine()
        rules = config.rules + self.answers(ctx).rules
        return Policy(rules, self.mode, bounds, bounds.folders + more, frozen, boxed, ctx.trusted)

    async def _ask(self, verdict: Verdict, check: ToolCheck, ctx: Context) -> Verdict | Amend:
        why = verdict.reason or f"The permission mode is {self.mode}."
        if self.mode == "dontAsk" or (ctx.agent and ctx.agent.read_only and not check.effects):
            return Verdict("deny", f"Refused, because it would need the user's approval. {why}")
        hooks = self._omk.service("hooks")
        answer = await hooks.permission_request(check, ctx) if hooks else None
        if isinstance(answer, Block):
            return Verdict("deny", answer.reason)
        if answer:
            return answer if isinstance(answer, Amend) else Verdict("allow")
        if not ctx.ui.interactive:
            way = [x for x in verdict.remember if x != EDITS]
            hint = f" Add {', '.join(way)} to permissions.allow to let it run." if way else ""
            ctx.ui.notify(f"Refused {check.tool_name}: nobody is there to ask.{hint}", "warning")
            return Verdict("deny", f"Refused: it needs approval, and nobody can be asked. {why}")
        try:
            subject = await in_thread(lambda: _document(check, ctx))
        except ToolError as error:  # it would fail, so there is nothing to approve
            return Verdict("deny", str(error))
        who = f"{ctx.agent.name}: " if ctx.agent else ""
        what = "Run this command" if check.effects and check.effects.commands else ""
        title = f"{who}{what or f'Allow {check.tool_name} {_subject(check, ctx)}'.strip()}?"
        subject, always = _offer(subject, verdict.remember)
        await ctx.publish("user:question", f"{title}\n{_subject(check, ctx)}" if what else title)
        approval = await ctx.ui.approve(
            one_line(f"{title} {verdict.reason}"), subject, always=always
        )
        if approval.verdict == "refuse":
            return Verdict("deny", f"The user refused this call. {approval.reason}".strip())
        if approval.verdict == "always":
            if EDITS in verdict.remember:
                self.switch(EDITS, ctx)
            self.answers(ctx).add([x for x in verdict.remember if x != EDITS], ctx)
        return Verdict("allow")

    async def unreadable(self, ctx: Context) -> list[Path]:
        """The real files and folders whose text no search may show. Raises OmkError."""
        config, bases = self.config, {ctx.cwd, self._project or ctx.cwd}
        hidden = await in_thread(lambda: sandbox.denied(config.rules, "read", bases))
        return hidden + [x.resolve() for x in sandbox.secrets() if config.sandbox != "off"]

    async def _hide_matches(self, event: ToolResultEvent, ctx: Context) -> None:
        """A search of an allowed folder must not show the lines of a denied file in it."""
        if event.tool_name != "grep" or event.is_error:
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

    async def _outlive(self, ctx: Context) -> None:
        self._project = ctx.cwd
        try:
            await asyncio.Event().wait()
        finally:
            ctx.ui.set_editor_label("")
            if self._scratch:
                self._scratch.cleanup()


async def _can_confine() -> bool:
    return await in_thread(lambda: not sandbox.unavailable())


def _subject(check: ToolCheck, ctx: Context) -> str:
    if not (effects := check.effects):
        return ""
    real = [path.resolve() for path in (*effects.writes, *effects.reads)]
    cwd = ctx.cwd.resolve()
    paths = [str(x.relative_to(cwd)) if x.is_relative_to(cwd) else short_path(x) for x in real]
    return ", ".join([*effects.commands, *paths, *effects.urls])


def _document(check: ToolCheck, ctx: Context) -> Document:
    effects = check.effects
    if effects and effects.commands:
        return Document("\n".join(map(_visible, effects.commands)))
    try:
        if effects and effects.diff:
            return Document(effects.diff(), "diff")
    except OSError as error:
        raise ToolError(f"Cannot change {_subject(check, ctx)}: {error.strerror}.") from None
    given: Any = check.input
    return Document(json.dumps(given, indent=2, ensure_ascii=False))


def _offer(subject: Document, remember: list[str]) -> tuple[Document, str]:
    """A long label is cut off, and nobody should save a rule that they could not read."""
    always, rules = describe(remember), [x for x in remember if x != EDITS]
    if len(always) <= _LABEL_WIDTH or not rules or subject.kind != "text":
        return subject, always
    listed = "".join(f"\n  {_visible(x)}" for x in rules)
    named = "that rule" if len(rules) == 1 else f"those {len(rules)} rules"
    always = describe([named, *(x for x in remember if x == EDITS)])
    return Document(f'{subject.text}\n\n"Always" saves:{listed}'), always


def _visible(code: str) -> str:
    """The screen drops control characters, but whoever approves a command must see all of it."""
    return "".join(x if x.isprintable() or x in "\n\t" else ascii(x)[1:-1] for x in code)
