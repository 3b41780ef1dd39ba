"""The commands in some shell code, and the files that they name."""

import glob
import itertools
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from omk.system.shell.guesses import guess
from omk.system.shell.programs import Command, Word

if TYPE_CHECKING:
    from omk.system.shell.parse import Script

_MAX_MATCHES = 1000
_MAX_FOLDERS = 16
_MAX_GLOB_DEPTH = 200  # glob recurses once for each folder


class ShellCode:
    """Shell code, with what it runs, reads and writes.

    Its properties read the disk, so use them off the event loop.
    """

    def __init__(self, codes: Sequence[str], cwd: Path) -> None:
        self._codes = codes
        self._cwd = cwd

    @cached_property
    def scripts(self) -> list["Script"]:
        """Each piece of code, parsed."""
        if not self._codes:
            return []
        from omk.system.shell.parse import parse

        return [parse(code) for code in self._codes]

    @cached_property
    def commands(self) -> list[Command]:
        """Every simple command, also those in substitutions and inner shells."""
        return [command for script in self.scripts for command in script.commands]

    @cached_property
    def reads(self) -> list[Path]:
        """The existing files and folders that it may read."""
        words = self._guess([x for script in self.scripts for x in script.reads])
        words += [x for command in self._guessed for x in command.files_read()]
        return [*filter(os.path.lexists, self.paths(words))]

    @cached_property
    def writes(self) -> list[Path]:
        """The paths that it may write to."""
        words = self._guess([x for script in self.scripts for x in script.writes])
        words += [x for command in self._guessed for x in command.files_written()]
        return self.paths(words) + self._copies_in_folders(self._guessed)

    @cached_property
    def fills(self) -> list[Path]:
        """The files that it gives new contents, once for each command or redirection that does."""
        redirected = (x for script in self.scripts for x in script.writes)
        found = [path for word in redirected for path in {*self.paths(self._guess([word]))}]
        for command in self.commands:
            readings = self._with_guesses(command.readings)
            named = self.paths([x for reading in readings for x in reading.files_filled()])
            found += {*named, *self._copies_in_folders(readings)}
        return found

    @cached_property
    def formats(self) -> list[Path]:
        """The files that it hands to a formatter, once for each command that does."""
        each = (
            [x for y in command.readings for x in y.files_formatted()] for command in self.commands
        )
        return [path for words in each for path in {*self.paths(words)}]

    def _copies_in_folders(self, commands: list[Command]) -> list[Path]:
        found = []
        for *sources, target in filter(None, (x.files_copied() for x in commands)):
            for folder in filter(os.path.isdir, self.paths([target])):
                found += [folder / x.name for x in self.paths(sources)]
        return found

    @cached_property
    def only_looks(self) -> bool:
        """Whether it is certain, from the text alone, that nothing is changed."""
        if any(x.unclear or x.evaluates or x.writes for x in self.scripts):
            return False
        return all((bare := x.unwrapped()) and bare.only_looks() for x in self.commands)

    def paths(self, words: list[Word], places: list[Path] | None = None) -> list[Path]:
        """What known words name, from every folder that the script may be in."""
        found: list[Path] = []
        for word, place in itertools.product(dict.fromkeys(words), places or self.places):
            if word.value and "\0" not in word.value:
                text = os.path.expanduser(word.value)  # noqa: PTH111
                expands = word.glob and text.count("/") <= _MAX_GLOB_DEPTH
                matches = glob.iglob(text, root_dir=place) if expands else ()  # noqa: PTH207
                found += [place / x for x in (text, *itertools.islice(matches, _MAX_MATCHES))]
        return found

    @cached_property
    def removed_folders(self) -> list[Path]:
        """The folders that it may remove or move away."""
        words = [x for command in self._guessed for x in command.files_removed()]
        return [*filter(os.path.isdir, self.paths(words))]

    def _guess(self, words: list[Word]) -> list[Word]:
        return [x for word in words for x in guess(word, self._variables)]

    @cached_property
    def _variables(self) -> dict[str, list[Word]]:
        return {name: x for script in self.scripts for name, x in script.variables.items()}

    @cached_property
    def _guessed(self) -> list[Command]:
        return self._with_guesses(self.readings)

    def _with_guesses(self, commands: list[Command]) -> list[Command]:
        return [Command([], [*x.words[:1], *self._guess(x.words[1:])]) for x in commands]

    @cached_property
    def readings(self) -> list[Command]:
        """The `readings` of all its commands."""
        return [reading for command in self.commands for reading in command.readings]

    @cached_property
    def places(self) -> list[Path]:
        """The working folder, and those that the code may change to."""
        places = [self._cwd]
        for command in self.commands:
            if command.program in ("cd", "pushd"):
                more = self.paths(command.operands()[:1], places) or [Path.home()]
                places = [*dict.fromkeys([*places, *more])][-_MAX_FOLDERS:]
        return [*dict.fromkeys([self._cwd, *places])]
