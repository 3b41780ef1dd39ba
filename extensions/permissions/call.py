"""One tool call as the rules see it: its commands, its paths and its hosts."""

import glob
import itertools
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from omk.api import Effects, ToolCheck

from . import repository
from .guesses import guess
from .programs import Command, Word
from .rules import Rule

if TYPE_CHECKING:
    from .shell import Script

_MOST_MATCHES = 1000
_MOST_FOLDERS = 16
_MOST_GLOB_DEPTH = 200  # glob recurses once for each folder


class Call:
    """It looks at the disk, so use it off the event loop."""

    def __init__(self, check: ToolCheck, cwd: Path, project: Path) -> None:
        self.tool, self.input, self.cwd = check.tool_name, check.input, cwd
        self.declared = check.effects is not None
        self.effects = check.effects or Effects()
        self.folders = {cwd, project}

    @cached_property
    def scripts(self) -> list["Script"]:
        if not self.effects.commands:
            return []
        from .shell import parse

        return [parse(code) for code in self.effects.commands]

    @cached_property
    def commands(self) -> list[Command]:
        return [command for script in self.scripts for command in script.commands]

    @cached_property
    def reads(self) -> list[Path]:
        words = self._guess([x for script in self.scripts for x in script.reads])
        words += [x for command in self._guessed for x in command.files_read()]
        return [*self.effects.reads, *filter(os.path.lexists, self.paths(words))]

    @cached_property
    def writes(self) -> list[Path]:
        words = self._guess([x for script in self.scripts for x in script.writes])
        words += [x for command in self._guessed for x in command.files_written()]
        found = [*self.effects.writes, *self.paths(words)]
        for *sources, target in filter(None, (x.files_copied() for x in self._guessed)):
            for folder in filter(os.path.isdir, self.paths([target])):
                found += [folder / x.name for x in self.paths(sources)]
        return found

    def paths(self, words: list[Word], places: list[Path] | None = None) -> list[Path]:
        """What known words name, from every folder that the script may be in."""
        found: list[Path] = []
        for word, place in itertools.product(dict.fromkeys(words), places or self._places):
            if word.value and "\0" not in word.value:
                text = os.path.expanduser(word.value)  # noqa: PTH111
                expands = word.glob and text.count("/") <= _MOST_GLOB_DEPTH
                matches = glob.iglob(text, root_dir=place) if expands else ()  # noqa: PTH207
                found += [place / x for x in (text, *itertools.islice(matches, _MOST_MATCHES))]
        return found

    def hits(self, rule: Rule) -> bool:
        """Whether any part of the call matches."""
        match rule.subject:
            case "command":
                whole = {" ".join(code.split()) for code in self.effects.commands}
                return any(map(rule.has_command, whole.union(*(x.texts for x in self._readings))))
            case "read":
                read = any(rule.has_path(path, self.folders) for path in self.reads)
                return read or (rule.kind == "deny" and self._changes(rule))
            case "write":
                return self._changes(rule)
            case "url":
                return any(map(rule.has_url, self.effects.urls))
            case "tool":
                return self.is_named_by(rule)
        return rule.names(self.tool) and rule.has_input(self.tool, self.input)

    def is_named_by(self, rule: Rule) -> bool:
        """`Bash`, `Edit` and `WebFetch` stand for every tool that does such things."""
        effects = self.effects
        alike = {"bash": effects.commands, "edit": effects.writes, "webfetch": effects.urls}
        alike["read"] = effects.reads
        return rule.names(self.tool) or bool(alike.get(rule.tool))

    def doubt(self, rule: Rule) -> str:
        """Why a rule that does not match might, once the shell has done its work."""
        if rule.subject not in ("command", "read", "write"):
            return ""
        if unclear := next(filter(None, (x.unclear for x in self.scripts)), ""):
            return unclear
        starts = (x.known_start for x in self._readings) if rule.subject == "command" else ()
        if any(start is not None and rule.may_have_command(start) for start in starts):
            return "a part of it is not known until it runs"
        return ""

    @cached_property
    def runs_repositorys_code(self) -> bool:
        """Whether git, even just to look, would run a program that a repository here names."""
        return any(map(repository.runs_code, self._places))

    def _changes(self, rule: Rule) -> bool:
        if any(rule.has_path(path, self.folders) for path in self.writes):
            return True
        return any(rule.lies_in(path, self.folders) for path in self._removed_folders)

    @cached_property
    def _removed_folders(self) -> list[Path]:
        words = [x for command in self._guessed for x in command.files_removed()]
        return [*filter(os.path.isdir, self.paths(words))]

    def _guess(self, words: list[Word]) -> list[Word]:
        return [x for word in words for x in guess(word, self._variables)]

    @cached_property
    def _variables(self) -> dict[str, list[Word]]:
        return {name: x for script in self.scripts for name, x in script.variables.items()}

    @cached_property
    def _guessed(self) -> list[Command]:
        return [Command([], [*x.words[:1], *self._guess(x.words[1:])]) for x in self._readings]

    @cached_property
    def _readings(self) -> list[Command]:
        return [reading for command in self.commands for reading in command.readings]

    @cached_property
    def _places(self) -> list[Path]:
        places = [self.cwd]
        for command in self.commands:
            if command.program in ("cd", "pushd"):
                more = self.paths(command.operands()[:1], places) or [Path.home()]
                places = [*dict.fromkeys([*places, *more])][-_MOST_FOLDERS:]
        return [*dict.fromkeys([self.cwd, *places])]
