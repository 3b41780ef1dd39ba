"""A goal on disk: `goals/ID/goal.json` and its ledger. docs/verify.md gives the format."""

import hashlib
import json
import os
import re
import time
from collections import Counter
from pathlib import Path
from typing import IO, Annotated, Literal

import msgspec

from omk.api import (
    Context,
    FileLock,
    OmkError,
    data_dir,
    find_project,
    one_line,
    read_json,
    short_path,
    write_safely,
)
from omk.api.services.goals import Story, TeamGoal, TeamPlan
from omk.api.services.verify import Baseline, Unfinished

from .stories import after

VERSION = 1
_MAX_BRIEF_SHOWN = 60


class Goal(msgspec.Struct, kw_only=True):
    """What goal.json holds."""

    version: Annotated[int, msgspec.Meta(ge=1, le=VERSION)] = VERSION
    brief: str
    status: Literal["open", "complete"] = "open"
    base: str = ""
    """The snapshot that the work began from."""
    stories: list[Story] = []
    team: TeamPlan | None = None
    checkout: str = ""
    """The linked worktree that the work is in. Empty for the main checkout."""


class GoalFile(TeamGoal):
    """A goal and its folder. Only the omk that has claimed it may write there."""

    def __init__(self, folder: Path, goal: Goal) -> None:
        self._folder = folder
        self.goal = goal
        self._ledger: IO[str] | None = None

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def id(self) -> str:
        return self._folder.name

    @property
    def brief(self) -> str:
        return self.goal.brief

    @property
    def stories(self) -> list[Story]:
        return self.goal.stories

    @property
    def team(self) -> TeamPlan:
        assert self.goal.team
        return self.goal.team

    @classmethod
    def create(cls, brief: str, ctx: Context, team: TeamPlan | None = None) -> "GoalFile":
        slug = "-".join(re.findall(r"[a-z0-9]+", ctx.mask(brief).lower())[:4])[:40] or "goal"
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{slug}-{os.urandom(2).hex()}"
        goal = Goal(brief=brief, team=team, checkout=_worktree(ctx))
        return cls(ctx.state_dir("goals") / name, goal)

    @classmethod
    def read(cls, folder: Path) -> "GoalFile":
        data = read_json(path := folder / "goal.json")
        if isinstance(version := data.get("version"), int) and version > VERSION:
            raise OmkError(f"{short_path(path)} was written by a newer omk. Update omk.")
        try:
            return cls(folder, msgspec.convert(data, Goal, strict=False))
        except (msgspec.ValidationError, UnicodeError) as error:
            raise OmkError(f"{short_path(path)}: {error}. Mend it, or delete its folder.") from None

    @classmethod
    def find(cls, id: str, ctx: Context, *, team: bool = False) -> "GoalFile":
        """By a part of its id. Without one, the newest that is open, or else the newest."""
        found = [x for x in folders(ctx) if id in x.name and (not team or cls.read(x).goal.team)]
        if not id:
            # A project's worktrees share their goals, but each goal's work is in one of them.
            found = [x for x in found if cls.read(x).is_for(ctx)]
        if team and not found:
            raise OmkError(
                f"There is no {'such ' if id else ''}team here. /team 3 TASK starts one."
            )
        if not found or (id and len(found) > 1):
            what = f'{len(found)} goals have "{id}" in their id' if id else "There is no goal here"
            raise OmkError(f"{what}. /goal BRIEF starts one, and `omk goal list` shows them all.")
        unfinished = (x for x in map(cls.read, found) if x.goal.status == "open")
        return next(unfinished, None) or cls.read(found[0])

    def is_for(self, ctx: Context) -> bool:
        """Whether its work is in the checkout that the session runs in."""
        kept_here = self.folder.is_relative_to(find_project(ctx.cwd).checkout)
        return self.goal.checkout == _worktree(ctx) or (kept_here and not self.goal.checkout)

    def claim(self) -> None:
        """Hold the goal until `release`, or until this process ends."""
        try:
            self.folder.mkdir(exist_ok=True)
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
            lock = FileLock.try_acquire(self.folder / "ledger.jsonl", flags=flags)
        except OSError as error:
            raise OmkError(f"cannot write {short_path(self.folder)}: {error.strerror}") from None
        if lock is None:
            raise OmkError(f"another omk is working on the goal {self.id}")
        self._ledger = os.fdopen(lock.descriptor, "a")  # closing it releases the lock

    @property
    def claimed(self) -> bool:
        return self._ledger is not None

    @property
    def held(self) -> bool:
        """Whether any omk is working on it."""
        return FileLock.is_held(self.folder / "ledger.jsonl")

    def release(self) -> None:
        if self._ledger:
            self._ledger.close()
        self._ledger = None

    def record(self, event: str, ctx: Context, **fields: object) -> None:
        """Save the goal as it is now, and add a line to the ledger."""
        assert self._ledger
        line = {"time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), "event": event} | fields
        text = json.dumps(ctx.mask(msgspec.to_builtins(self.goal)), indent=2, ensure_ascii=False)
        try:
            if (path := self.folder / "goal.json").is_symlink():
                path.unlink()
            write_safely(path, text + "\n", mode=0o600)
            print(json.dumps(ctx.mask(line)), file=self._ledger, flush=True)
        except OSError as error:
            raise OmkError(f"cannot write {short_path(self.folder)}: {error.strerror}") from None

    @property
    def approved(self) -> bool:
        """Whether the checks are still those that were accepted on this machine.

        The file is in the project, where the model, or whoever made the repository, can write.
        """
        return self._seal.exists()

    @property
    def baseline(self) -> Unfinished:
        """What the goal's changes are counted from. It is kept where no model can rewrite it."""
        try:
            return msgspec.json.decode(self._seal.read_bytes(), type=Unfinished)
        except (OSError, msgspec.DecodeError):
            return Unfinished(Baseline(self.goal.base))

    def approve(self, unfinished: Unfinished) -> None:
        """Note that the checks are accepted, and keep the baseline with that."""
        try:
            write_safely(self._seal, msgspec.json.encode(unfinished))
        except OSError as error:
            raise OmkError(f"cannot write {short_path(self._seal)}: {error.strerror}") from None

    def summary(self) -> str:
        stories = self.goal.stories
        done = f"{sum(x.status == 'done' for x in stories)}/{len(stories)}"
        return (
            f"{self.id}  {self.goal.status}  {done}  {one_line(self.goal.brief)[:_MAX_BRIEF_SHOWN]}"
        )

    def status(self) -> str:
        rows = [self.summary()]
        held = self.held
        if team := self.goal.team:
            counts = Counter(team.members or [team.role] * team.size)
            lineup = ",".join(f"{count}:{one_line(who)}" for who, count in counts.items())
            rows.append(f"team {lineup}, {'' if held else 'not '}at work")
        for number, story in enumerate(self.goal.stories, 1):
            owner = one_line(story.owner) if held else ""
            mark = "●" if owner else "○"
            if story.status == "done":
                mark = "✓"
            notes = "".join(f"  ({x})" for x in (after(story), owner) if x)
            place = f"{number}. " if team else ""
            rows.append(f"{mark} {place}{one_line(story.title)}{notes}\n    {story.check}")
        return "\n".join(rows)

    @property
    def _seal(self) -> Path:
        """A file outside the project, which exists if exactly these checks were accepted."""
        sealed = json.dumps([str(self.folder.resolve()), [x.check for x in self.goal.stories]])
        return data_dir() / "goals" / hashlib.sha256(sealed.encode()).hexdigest()


def _worktree(ctx: Context) -> str:
    project = find_project(ctx.cwd)
    return "" if project.checkout == project.root else str(project.checkout.resolve())


def folders(ctx: Context) -> list[Path]:
    """The newest first."""
    files = ctx.state_dir("goals", create=False).glob("*/goal.json")
    return sorted((x.parent for x in files if not x.parent.is_symlink()), reverse=True)


def listing(ctx: Context) -> str:
    lines = []
    for folder in folders(ctx):
        try:
            lines.append(GoalFile.read(folder).summary())
        except OmkError as error:
            lines.append(str(error))
    return "\n".join(lines) or "There is no goal here. /goal BRIEF starts one."
