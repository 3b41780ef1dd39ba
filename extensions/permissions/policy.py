"""Decides whether a call runs, is refused or needs approval. The guard does the asking."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from omk.api import short_path
from omk.api.shell import Command

from .rules.call import Call
from .rules.rule import Rule, is_within
from .sandbox.bubblewrap import Bounds, is_setup

if TYPE_CHECKING:
    from .losses.finder import Loss

EDITS = "acceptEdits"
"""In place of a rule to remember: the offer to switch to this mode."""
_MODES_THAT_ALLOW = ("guarded", "bypassPermissions")


@dataclass
class Verdict:
    """What to do with a call, and why."""

    kind: Literal["allow", "ask", "deny"]
    reason: str = ""
    remember: list[str] = field(default_factory=list)
    """The rules that would allow it from now on, if there can be any."""
    is_loss: bool = False


@dataclass
class Policy:
    """The rules, the mode and the sandbox as they stand for one call."""

    rules: list[Rule]
    mode: str
    bounds: Bounds
    folders: list[Path]
    """The working folder and the others in which the file tools may work."""
    read_only_reason: str | None
    """Why nothing may be changed."""
    sandboxed: bool
    """Whether a command would run in the sandbox."""
    trusted: bool = False
    """Whether the project may run code."""
    imposed: bool = False
    """Whether an untrusted project chose the sandbox. Then it is no reason to skip a question."""

    def judge(self, call: Call, advice: Verdict | None, losses: Sequence[Loss] = ()) -> Verdict:
        """`advice` is a hook's verdict. It can force a question, or stand in for an allow rule."""
        if rule := self._first("deny", call):
            return Verdict("deny", f"Denied by the rule {rule}.")
        if reason := self._out_of_bounds(call):
            return Verdict("deny", reason)
        if rule := self._first("ask", call):
            return Verdict("ask", f"The rule {rule} asks first.")
        for rule in self.rules:
            if rule.kind != "allow" and (uncertainty := call.uncertainty(rule)):
                return Verdict("ask", f"It cannot be held against the rule {rule}: {uncertainty}.")
        if self.read_only_reason and not (call.declared or call.read_only):
            why = f"{self.read_only_reason}, and omk cannot tell what this tool changes."
            return Verdict("ask", why)
        if advice:
            return advice
        whole = (x for x in self._allowing("tool", "name") if x.names(call.tool))
        whole = (x for x in whole if x.covers_losses or not losses)
        if not call.effects.writes and any(map(call.matches, whole)):
            return Verdict("allow")
        if not call.declared and self.bounds.mode != "off":
            return Verdict("ask", "This tool works outside the sandbox.", [call.tool])
        if open_losses := [x for x in losses if not self._may_lose(x, call)]:
            return _about_losses(open_losses)
        missing = [] if self.mode in _MODES_THAT_ALLOW else list(self._missing_rules(call))
        if not missing:
            return Verdict("allow")
        remember = [] if None in missing else [x for x in dict.fromkeys(missing) if x]
        return Verdict("ask", "", remember)

    def _may_lose(self, loss: Loss, call: Call) -> bool:
        """Whether an allow rule covers this loss."""
        rules = [x for x in self._allowing("command") if x.covers_losses]
        if any(x.pattern in call.effects.commands for x in rules):
            return True
        if command := loss.command:
            texts = command.texts | (command.unwrapped() or command).texts
            if any(rule.has_command(text) for rule in rules for text in texts):
                return True
        edits = [x for x in self._allowing("write") if x.covers_losses]
        allowed = (any(x.has_path(path, call.folders) for x in edits) for path in loss.paths)
        return bool(loss.paths) and all(allowed)

    def _first(self, kind: str, call: Call) -> Rule | None:
        return next((x for x in self.rules if x.kind == kind and call.matches(x)), None)

    def _allowing(self, *subjects: str) -> list[Rule]:
        return [x for x in self.rules if x.kind == "allow" and x.subject in subjects]

    def _allows_any(self, *tools: str) -> bool:
        return any(x.tool in tools for x in self._allowing("tool"))

    def _out_of_bounds(self, call: Call) -> str | None:
        """Why plan mode, a read-only agent or the sandbox forbids the call."""
        effects = call.effects
        if self.read_only_reason and effects.writes:
            return f"{self.read_only_reason}, so no file can be changed."
        if (
            self.read_only_reason
            and effects.commands
            and not (self.sandboxed or self._only_looks(call))
        ):
            return (
                f"{self.read_only_reason}, so only plain commands that look can run, "
                "such as ls, cat, grep and git log, with no variables or redirections."
            )
        return self.bounds.objection(effects)

    def _only_looks(self, call: Call) -> bool:
        if not call.shell.only_looks:
            return False
        return all((x := c.unwrapped()) and self._looks(x, call) for c in call.shell.commands)

    def _looks(self, command: Command, call: Call) -> bool:
        if not command.only_looks():
            return False
        return command.program != "git" or self.trusted or not call.runs_repositorys_code

    def _missing_rules(self, call: Call) -> Iterator[str | None]:
        """For each part that is not allowed yet, the rule that would allow it, or None."""
        effects = call.effects
        if not call.declared:
            yield call.tool
        yield from (_path_rule("Read", x) for x in effects.reads if not self._may_read(x, call))
        yield from (self._edit_rule(x) for x in effects.writes if not self._may_write(x, call))
        for url in effects.urls:
            listed = any(rule.has_url(url) for rule in self._allowing("url"))
            if not (listed or self._allows_any("webfetch")):
                yield f"WebFetch(domain:{urlsplit(url).hostname})"
        confined = (
            self.sandboxed and not self.imposed and (self.read_only_reason or self.mode == "auto")
        )
        trusted = self._allows_any("bash") or confined
        exact = {x.pattern for x in self._allowing("command") if "*" not in x.pattern}
        if not trusted and not set(effects.commands) <= exact:
            yield from self._missing_shell_rules(call)

    def _missing_shell_rules(self, call: Call) -> Iterator[str | None]:
        for script in call.shell.scripts:
            redirects = script.reads + script.writes
            if script.unclear or script.evaluates or any(x.value is None for x in redirects):
                yield None
            reads, writes = call.shell.paths(script.reads), call.shell.paths(script.writes)
            yield from (_path_rule("Read", x) for x in reads if not self._may_read(x, call))
            yield from (self._edit_rule(x) for x in writes if not self._may_write(x, call))
        for command in call.shell.commands:
            bare = command.unwrapped()
            if bare is None:
                yield from self._missing_rule_with_variables(command)
            elif not self._may_run(command, bare, call):
                yield f"Bash({pattern})" if (pattern := bare.pattern()) else None

    def _missing_rule_with_variables(self, command: Command) -> Iterator[str | None]:
        """A variable can change what a command does, so only a rule that spells it out counts."""
        variables = command.spelled_variables()
        bare = Command([], command.words).unwrapped()
        if variables is None or bare is None:
            yield None
            return
        rules = [x for x in self._allowing("command") if x.pattern.startswith(f"{variables} ")]
        texts = [f"{variables} {text}" for text in command.texts | bare.texts]
        if not any(rule.has_command(text) for rule in rules for text in texts):
            yield f"Bash({variables} {pattern})" if (pattern := bare.pattern()) else None

    def _may_run(self, command: Command, bare: Command, call: Call) -> bool:
        rules = self._allowing("command")
        texts = command.texts | bare.texts
        if not bare.words or any(rule.has_command(text) for rule in rules for text in texts):
            return True
        if self._looks(bare, call):
            leaves = bare.program == "cd" and not bare.operands()
            named = [] if bare.program == "echo" else call.shell.paths(bare.operands())
            return not leaves and all(self._may_read(x, call) for x in named)
        if bare.words[0].text in ("mkdir", "touch") and bare.known_start is None:
            return all(self._may_write(x, call) for x in call.shell.paths(bare.operands()))
        return False

    def _may_read(self, path: Path, call: Call) -> bool:
        if is_within(path, self.folders) or self._allows_any("read") or _is_skill_or_output(path):
            return True
        return any(x.has_path(path, call.folders) for x in self._allowing("read", "write"))

    def _may_write(self, path: Path, call: Call) -> bool:
        if is_setup(path, self.folders):
            return False
        if any(x.has_path(path, call.folders) for x in self._allowing("write")):
            return True
        if self._allows_any("edit", call.tool.lower()):
            return True
        return self.mode in (EDITS, "auto") and is_within(path, self.folders)

    def _edit_rule(self, path: Path) -> str | None:
        if is_setup(path, self.folders):
            return None
        return EDITS if is_within(path, self.folders) else _path_rule("Edit", path)


def _about_losses(losses: list[Loss]) -> Verdict:
    whats = [*dict.fromkeys(x.what for x in losses)][:3]
    rules = [*dict.fromkeys(map(_loss_rule, losses))]
    remember = [] if None in rules else [x for x in rules if x]
    return Verdict("ask", f"It would {', and '.join(whats)}.", remember, is_loss=True)


def _loss_rule(loss: Loss) -> str | None:
    """One that allows this loss and no other."""
    if loss.command:
        exact = loss.command.exact()
        return exact and f"Bash({exact})"
    return _path_rule("Edit", loss.paths[0]) if len(loss.paths) == 1 else None


def _path_rule(tool: str, path: Path) -> str | None:
    plain = not re.search(r"[*?\[\\\n]", str(path)) and path.resolve() == path
    return f"{tool}(/{path})" if plain else None


def _is_skill_or_output(path: Path) -> bool:
    """A file that omk itself points the model to: a skill's, or a command's saved output."""
    real = path.resolve()
    above = [x for x in real.parents if not Path.home().is_relative_to(x)]
    return any(x.name.endswith(".jsonl.outputs") or (x / "SKILL.md").is_file() for x in above)


def describe(rules: list[str]) -> str:
    """The label of the offer to remember."""
    named = [short_path(x) for x in rules if x != EDITS]
    parts = [f"Always allow {', '.join(named)} in this project"] if named else []
    if EDITS in rules:
        parts.append(f"{'and' if named else 'Always'} allow edits in this session")
    return ", ".join(parts)
