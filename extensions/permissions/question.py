"""How a call is put to the user, and what is said when nobody is there."""

import json
from typing import Any

from omk.api import (
    Approval,
    Context,
    Document,
    ToolCheck,
    ToolError,
    agent_dir,
    in_thread,
    one_line,
    short_path,
)

from .display import mode_origin
from .modes import DEFAULT_MODE
from .policy import EDITS, Verdict, describe

_LABEL_WIDTH = 70  # of a choice, in a terminal of 80 columns


async def ask(verdict: Verdict, check: ToolCheck, ctx: Context) -> Approval:
    """Raises ToolError if the call would fail."""
    if check.dry_run:
        await check.dry_run()
    document = await in_thread(lambda: _document(check, ctx))
    who = f"{ctx.agent.name}: " if ctx.agent else ""
    what = "Run this command" if check.effects and check.effects.commands else ""
    subject = subject_of(check, ctx)
    title = f"{who}{what or f'Allow {check.tool_name} {subject}'.strip()}?"
    document, always = _offer(document, verdict.remember)
    await ctx.publish("user:question", f"{title}\n{subject}" if what else title)
    return await ctx.ui.approve(one_line(f"{title} {verdict.reason}"), document, always=always)


def refusal_notice(verdict: Verdict, check: ToolCheck, mode: str, implied_by: str) -> str:
    """Why the call is refused, and how to allow it."""
    file = short_path(agent_dir() / "settings.json")
    rules = ", ".join(x for x in verdict.remember if x != EDITS)
    ways = [f"add {rules} to permissions.allow in {file}"] if rules else []
    why = verdict.reason
    if verdict.is_loss:
        ways.append("pass --permission-mode bypassPermissions")
    elif not why:
        why = f"{mode_origin(mode, implied_by)}."
        ways = [] if EDITS in verdict.remember else ways  # the rules would not be enough
        ways.append(f"pass --permission-mode {DEFAULT_MODE}")
        if implied_by:
            ways.append(f'set permissions.defaultMode to "{DEFAULT_MODE}" in {file}')
    way = f" To let it run, {', or '.join(ways)}." if ways else ""
    return f"Refused {check.tool_name}: nobody is there to ask. {why}{way}"


def summary(check: ToolCheck, ctx: Context) -> str:
    return one_line(f"{check.tool_name} {subject_of(check, ctx)}")[:200]


def subject_of(check: ToolCheck, ctx: Context) -> str:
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
        raise ToolError(f"Cannot change {subject_of(check, ctx)}: {error.strerror}.") from None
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
