"""Compares what a call would change with what /undo could bring back."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from omk.api import Effects, OmkError, in_thread, short_path
from omk.api.services.snapshots import Snapshots

from .change import CertainLoss, Change, Effect, How, MovedIn
from .moves import Moves
from .places import Places, located

if TYPE_CHECKING:
    from omk.api.shell import Command

_VERBS = {"append": "change", "create": "create", "discard": "discard the changes to"}
_MAX_NAMED = 20
"""How many lost files the snapshots name at most."""


@dataclass(frozen=True)
class Loss:
    """Something that a call would destroy and /undo could not bring back."""

    what: str
    """Completes "It would …"."""
    command: "Command | None" = None
    paths: Sequence[Path] = ()
    """A rule that allows the command, or edits to all of these, allows the loss."""


@dataclass
class LossFinder:
    """Finds the losses of a call, from its effects and what the snapshots hold."""

    places: Places
    snapshots: Snapshots | None
    trusted: bool
    reaches: Callable[[Path], bool]
    """Whether a command could change a path. The sandbox may see to it that it cannot."""
    moved: set[Path]
    """Where the session has moved files that no snapshot holds. That may be a scratch folder."""

    async def find(self, effects: Effects, cwd: Path) -> list[Loss]:
        moves = Moves()
        losses, doubtful = await in_thread(self._sort, effects, cwd, moves)
        await self._note_moved(moves)
        for path in await in_thread(self._outside, effects.writes):
            if not (self.snapshots and await self.snapshots.saves(path)):
                what = f"overwrite {short_path(path)}, of which omk can keep no copy"
                losses.append(Loss(what, None, [path]))
        for change, command in doubtful:
            if lost := await self._uncovered(change):
                what = f"{_doing(change, lost, cwd)}, which no snapshot holds"
                losses.append(Loss(what, command, change.paths))
        return losses

    async def _note_moved(self, moves: Moves) -> None:
        own = [origin for _, origin in moves.pairs() if self.places.in_project(origin)]
        lost = await self._uncovered(Change("delete", own)) if own else []
        sources = {y for x in (*lost, *self.moved) for y in (x, *x.parents)}
        self.moved.update(place for place, origin in moves.pairs() if origin in sources)

    def _moved_among(self, paths: Sequence[Path]) -> list[Path]:
        there = (x for x in sorted(self.moved) if os.path.lexists(x))
        return [x for x in there if any(x.is_relative_to(y) or y.is_relative_to(x) for y in paths)]

    def _sort(
        self, effects: Effects, cwd: Path, moves: Moves
    ) -> tuple[list[Loss], list[tuple[Change, "Command | None"]]]:
        """What is lost for certain, and the changes of which only the snapshots can tell."""
        losses = [*self._by_tool(effects.writes, cwd)]
        doubtful: dict[tuple[str, int], tuple[list[Path], Change, Command | None]] = {}
        for effect, command in self._by_commands(effects.commands, cwd):
            if isinstance(effect, CertainLoss):
                losses.append(Loss(effect.what, command))
                continue
            if isinstance(effect, MovedIn):
                [path], [source] = located([effect.path]), located([effect.source])
                self.places.made.difference_update((path, *path.parents))
                moves.note(source, path)
                continue
            paths = located(effect.paths)
            if effect.how in ("delete", "overwrite"):
                paths += moves.origins(paths)
                if not effect.somewhere and (lost := self._moved_among(paths)):
                    what = f"{_doing(effect, lost, cwd)}, which no snapshot holds"
                    losses.append(Loss(what, command, lost))
            paths = [x for x in paths if self.reaches(x)]
            found, inside = self._judge(Change(effect.how, paths, effect.somewhere), command, cwd)
            losses += found
            # A loop runs one command many times, and each question to the snapshots takes time.
            key = effect.how, id(command)
            doubtful.setdefault(key, ([], effect, command))[0].extend(inside)
        return losses, [(Change(x.how, paths), by) for paths, x, by in doubtful.values() if paths]

    def _outside(self, writes: Sequence[Path]) -> list[Path]:
        """The files that a tool would replace outside the project and the temp folder."""
        files = (Path(os.path.realpath(x)) for x in writes if os.path.isfile(x))  # noqa: PTH113
        return [x for x in files if not (self.places.in_project(x) or self.places.is_scratch(x))]

    def _by_tool(self, writes: Sequence[Path], cwd: Path) -> Iterator[Loss]:
        for given in writes:
            forms = {*located([given]), real := Path(os.path.realpath(given))}
            if any(map(self.places.is_settings, forms)):
                yield Loss(f"change the settings in {_shown(real, cwd)}")
            elif not os.path.lexists(real):
                self._note_made(real)
            elif self.places.is_history(real) and not self.places.is_scratch(real):
                yield Loss(f"overwrite {_shown(real, cwd)}, which is git's own", None, [given])

    def _by_commands(
        self, codes: Sequence[str], cwd: Path
    ) -> Iterator[tuple[Effect, "Command | None"]]:
        if not codes:
            return
        from omk.api.trace import TooComplex, Trace

        from .arguments import ArgumentPaths
        from .programs import effects_of

        for code in codes:
            try:
                trace = Trace(code, cwd)
            except TooComplex:
                yield CertainLoss("run more code than omk can check"), None
                continue
            new_folders: set[Path] = set()
            for run in trace.runs:
                names = ArgumentPaths(run, trace.sources, new_folders)
                try:
                    for effect in effects_of(run, names, trusted=self.trusted):
                        yield effect, run.command
                except OSError as error:
                    yield (
                        CertainLoss(f"change files that omk cannot look at ({error.strerror})"),
                        run.command,
                    )

    def _judge(
        self, change: Change, command: "Command | None", cwd: Path
    ) -> tuple[list[Loss], list[Path]]:
        places = self.places
        how = change.how
        settings, history, outside = [], [], []
        inside: list[Path] = []
        plain = places.plain_files(change.paths)
        if how in ("delete", "overwrite", "discard") and not change.somewhere:
            inside = [x for x in change.paths if x in plain and x not in places.made]
        for path in (x for x in change.paths if x not in plain):
            if how != "discard" and not change.somewhere and places.is_settings(path):
                settings.append(path)
            elif not os.path.lexists(path):
                self._note_made(path, how)
            elif how in ("create", "append") or _holds_nothing(path) or places.is_scratch(path):
                continue
            elif places.is_history(path):
                history.append(path)
            elif not places.in_project(path):
                outside.append(path)
            elif change.somewhere:
                continue
            elif how != "discard" and (held := places.settings_in(path)):
                settings.append(held)
            elif how != "move" and path not in places.made:
                inside.append(path)
        losses = []
        if history:
            what = f"{_doing(change, history, cwd)}, which holds the repository's history"
            losses.append(Loss(what, command, history))
        if outside:
            where = "outside the project" if places.in_project(places.project) else "for good"
            losses.append(Loss(f"{_doing(change, outside, cwd)}, {where}", command, outside))
        if settings:
            what = f"change the settings in {_shown(settings[0], cwd)}"
            losses.append(Loss(what, command))
        return losses, inside

    def _note_made(self, path: Path, how: How = "create") -> None:
        if how not in ("create", "append", "overwrite"):
            return
        if self.places.in_project(path) or self.places.is_scratch(path.with_name("new")):
            self.places.made.add(path)

    async def _uncovered(self, change: Change) -> list[Path]:
        lost = await self._lost(change.paths)
        if not lost or await self._has_snapshots():
            return lost
        # With no undo at all, editing the project stays ordinary work, and git is the safety net.
        if change.how == "overwrite":
            return []
        from .git import uncommitted

        left = await in_thread(uncommitted, self.places.project, change.paths)
        return lost if left is None else await self._lost(left)

    async def _lost(self, paths: Sequence[Path]) -> list[Path]:
        lost: list[Path] = (
            (await self.snapshots.uncovered(paths)).lost if self.snapshots else [*paths]
        )
        if len(lost) >= _MAX_NAMED:
            return lost
        return [x for x in lost if x.suffix != ".log" and x not in self.places.made]

    async def _has_snapshots(self) -> bool:
        try:
            return bool(self.snapshots and await self.snapshots.current())
        except OmkError:
            return False


def _holds_nothing(path: Path) -> bool:
    """An empty folder, a pipe, a socket or a device such as /dev/null. A disk holds much."""
    try:
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            return next(path.iterdir(), None) is None
    except OSError:
        return False
    return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _doing(change: Change, paths: Sequence[Path], cwd: Path) -> str:
    where = "files in " if change.somewhere else ""
    more = " and more" if len(paths) > 1 else ""
    return f"{_VERBS.get(change.how, change.how)} {where}{_shown(paths[0], cwd)}{more}"


def _shown(path: Path, cwd: Path) -> str:
    real = cwd.resolve()
    return str(path.relative_to(real)) if real in path.parents else short_path(path)
