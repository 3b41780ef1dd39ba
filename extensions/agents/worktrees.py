"""A git worktree for one agent, and the patch by which its work comes back."""

import asyncio
import os
import re
from dataclasses import dataclass
from pathlib import Path

from omk.api import Context, Effects, OmkError, short_path, write_safely

from .git import Git, complaint
from .guarded import as_call

# git's list of worktrees, and the files that patches go to, each take one change at a time.
_making, _merging = asyncio.Lock(), asyncio.Lock()


class Conflict(OmkError):
    """A patch does not fit the files as they are now. Nothing was changed."""

    conflict = True
    """For other extensions, which cannot import the class."""


@dataclass
class Worktree:
    path: Path
    base: str
    """The commit of the files that it began with."""
    below: str
    """The agent's folder, from the top of the checkout."""

    @staticmethod
    async def require(ctx: Context) -> None:
        """Raises OmkError if none can be made here."""
        await _root(ctx)

    @classmethod
    async def make(cls, name: str, ctx: Context) -> "Worktree":
        git = await Git.around(ctx.cwd, ctx.trusted)
        slug = re.sub(r"\W+", "-", name)[:40]
        path = ctx.state_dir("worktrees") / f"{slug}-{os.urandom(4).hex()}"
        async with _merging:  # or it could begin with half of a patch
            base = await git.commit()
        async with _making:
            await git("worktree", "add", "-q", "--detach", str(path), base)
        made = cls(path, base, os.path.relpath(ctx.cwd.resolve(), git.root))
        made.cwd.mkdir(parents=True, exist_ok=True)
        return made

    @classmethod
    def made_for(cls, patch: "Patch", ctx: Context) -> "Worktree | None":
        """The one whose whole work is this patch, if it is still there."""
        return cls.restored({"name": patch.path.stem.rpartition("-")[0], "base": "0"}, ctx)

    @classmethod
    def restored(cls, stored: dict[str, str], ctx: Context) -> "Worktree | None":
        """From what `stored` gave, if it is still there."""
        name, base, below = (str(stored.get(key, ".")) for key in ("name", "base", "below"))
        plain = re.fullmatch(r"[\w-]+ [0-9a-f]+", f"{name} {base}")
        found = cls(ctx.state_dir("worktrees", create=False) / name, base, below)
        inside = found.cwd.resolve().is_relative_to(found.path.resolve())
        return found if plain and inside and found.exists else None

    def stored(self) -> dict[str, str]:
        return {"name": self.path.name, "base": self.base, "below": self.below}

    @property
    def cwd(self) -> Path:
        return self.path / self.below

    @property
    def exists(self) -> bool:
        return (self.path / ".git").is_file()

    async def changes(self, ctx: Context) -> "Patch | None":
        """What was changed here, committed or not, saved as a file."""
        git = Git(self.path)
        tree = await git.tree()
        if not (files := await git.changed(self.base, tree)):
            return None
        path = _patches(ctx) / f"{self.path.name}-{tree[:8]}.patch"
        try:
            write_safely(path, await git.patch(self.base, tree))
        except OSError as error:
            raise OmkError(f"Cannot write {short_path(path)}: {error.strerror}.") from None
        return Patch(path, files)

    async def catch_up(self, ctx: Context) -> list[str]:
        """Take in the parent's newer files. Returns those that now hold conflict markers."""
        git, patch = Git(self.path), await self.changes(ctx)
        async with _merging:
            base = await Git(await _root(ctx)).commit()
        await git("add", "-A")
        await git("reset", "-q", "--hard", base)
        self.base = base
        if patch is None or (await git.attempt(*_APPLY, str(patch.path))).ok:
            return []
        if marked := await _unmerged(git):
            return marked
        raise Conflict(f"Your earlier changes no longer apply. They are in {patch.path}.")

    async def remove(self) -> None:
        """For when its changes have been merged."""
        async with _making:
            await Git(self.path).attempt("worktree", "remove", "--force", str(self.path))

    async def remove_if_unused(self) -> bool:
        git = Git(self.path)
        moved = await git("rev-parse", "HEAD") != self.base
        if unused := not (moved or await git.changed(self.base, await git.tree())):
            await self.remove()
        return unused


_APPLY = ("apply", "--3way", "--whitespace=nowarn")


@dataclass
class Patch:
    path: Path
    files: list[str]
    """From the top of the checkout."""

    @classmethod
    async def read(cls, path: Path, ctx: Context) -> "Patch":
        """One that `Worktree.changes` has saved."""
        if path.resolve().parent != _patches(ctx).resolve():
            raise OmkError(f"{short_path(path)} is not a patch that a worktree has produced.")
        lines = await Git(await _root(ctx)).paths("apply", "--numstat", str(path))
        return cls(path, [line.split("\t", 2)[2] for line in lines])

    async def apply(self, ctx: Context, *, reverse: bool = False) -> None:
        """All of it or none, as an edit that the guards judge. Raises Conflict or OmkError."""
        git = Git(await _root(ctx))
        effects = Effects(
            writes=[git.root / name for name in self.files],
            diff=lambda: self.path.read_text("utf-8", "replace"),
        )
        conflicts: list[Conflict] = []

        async def merge() -> None:
            try:
                await asyncio.shield(self._merge(git, reverse))  # never half of it
            except Conflict as conflict:
                conflicts.append(conflict)

        await as_call(ctx, "merge", {"patch": str(self.path), "files": self.files}, effects, merge)
        if conflicts:
            raise conflicts[0]

    async def take_back(self, ctx: Context) -> None:
        """Straight after `apply`, which the guards have judged. Raises Conflict or OmkError."""
        await asyncio.shield(self._merge(Git(await _root(ctx)), reverse=True))

    async def _merge(self, checkout: Git, reverse: bool) -> None:
        async with _merging, checkout.staged() as git, checkout.staged() as trial:
            ours, way = await git("write-tree"), ["-R"] if reverse else []
            await trial("read-tree", ours)
            if not (done := await trial.attempt(*_APPLY, "--cached", *way, str(self.path))).ok:
                what = ", ".join(await _unmerged(trial)) or complaint(done)
                raise Conflict(f"The changes conflict with the files as they are now: {what}")
            await git("read-tree", "-m", "-u", ours, await trial("write-tree"))


def _patches(ctx: Context) -> Path:
    return ctx.state_dir("patches")


async def _root(ctx: Context) -> Path:
    return (await Git.around(ctx.cwd, ctx.trusted)).root


async def _unmerged(git: Git) -> list[str]:
    lines = await git.paths("ls-files", "-u")
    return list(dict.fromkeys(line.partition("\t")[2] for line in lines))
