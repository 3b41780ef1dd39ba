"""Gives a copy a git repository of its own, which only reads the project's history."""

import contextlib
import os
import shutil
from dataclasses import replace
from pathlib import Path

from omk.api import Git, GitError
from omk.api.services.snapshots import SnapshotFolder

from ..files import on_disk, remove

_HISTORY = "omk-history"
"""A folder in the copy's `.git`. Its `objects` is a link to the project's."""
_COPIED_CONFIG = r"^(user\.(name|email)|core\.(autocrlf|eol|ignorecase|precomposeunicode))$"
_COPIED_FILES = ("shallow", "info/exclude", "info/attributes")
_SHARED_REFS = ("refs/heads", "refs/tags", "refs/remotes")
_AUTHOR = {"user.name": "omk", "user.email": "omk@localhost"}


async def create_repository(root: Path, tree: Path, *, history: bool = True) -> bool:
    """One with the project's refs, HEAD and index, but no stash, remote or hook.

    Without `history` it is empty. Returns False if the project has none that git can read.
    """
    await on_disk(remove, tree / ".git")
    if not os.path.lexists(root / ".git"):
        return False
    git = Git(root)
    questions = ("--absolute-git-dir", "--git-common-dir", "--show-object-format")
    try:
        own, common, object_format = (await git.text("rev-parse", *questions)).split("\n")
        refs = await git.output("for-each-ref", "--format=%(objectname) %(refname)", *_SHARED_REFS)
        branch = (await git.run("symbolic-ref", "-q", "HEAD")).stdout
        head = b"ref: " + branch if branch else await git.output("rev-parse", "HEAD")
    except GitError:
        return False
    settings = Git.split_paths(
        (await git.run("config", "-z", "--get-regexp", _COPIED_CONFIG)).stdout
    )
    if not history:
        await Git(tree, isolated=True).output("init", "-q", "--template=")
        await on_disk(
            (tree / ".git" / "config").write_bytes, os.fsencode(_config(settings, "sha1"))
        )
        return True
    files = {
        "HEAD": head,
        "packed-refs": refs,
        "config": os.fsencode(_config(settings, object_format)),
        "objects/info/alternates": f"../{_HISTORY}/objects\n".encode(),
    }
    await on_disk(_write, tree / ".git", files, Path(own), root / common)
    return True


async def commit_base(tree: Path, folder: SnapshotFolder, snapshot: str) -> list[str]:
    """Detach HEAD at a commit of the snapshot. Returns every tip, with HEAD last.

    The user's uncommitted work is then safe from the agent's `git stash` and `git checkout`.
    """
    git = Git(tree, isolated=True, config=_AUTHOR)
    head = (await git.run("rev-parse", "-q", "--verify", "HEAD")).stdout.decode().strip()
    if len(head) > 40:  # SHA-256, so the snapshot's objects are of no use
        await git.output("add", "-A")
        files = await git.text("write-tree")
    else:
        git = replace(git, env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": _quoted(folder.objects)})
        files = folder.tree(snapshot)
        shutil.copy2(folder.index, tree / ".git" / "index")  # it knows the files' dates
        await git.output("read-tree", "--reset", files)
    commit = head
    if not head or await git.text("rev-parse", "HEAD^{tree}") != files:
        parent = ("-p", head) if head else ()
        commit = await git.text("commit-tree", *parent, "-m", "Uncommitted changes", files)
        revisions = f"{commit}\n^{head}\n" if head else f"{commit}\n"
        pack = tree / ".git" / "objects" / "pack" / "pack"
        await git.output(
            "pack-objects", "-q", "--revs", "--window=0", pack, stdin=revisions.encode()
        )
    await git.output("update-ref", "--no-deref", "HEAD", commit)
    return [*await _tips(git), commit]


async def own_commits(tree: Path, known: list[str], *, but_head: bool) -> bool:
    """Whether commits or stashes were made here. With `but_head`, HEAD's do not count."""
    if not (known and (tree / ".git").is_dir()):
        return False
    git = Git(tree, isolated=True)
    head = (await git.run("rev-parse", "-q", "--verify", "HEAD")).stdout.decode().split()
    wanted, excluded = await _tips(git), list(known)
    (excluded if but_head else wanted).extend(head)
    revisions = "".join([*(f"{x}\n" for x in wanted), *(f"^{x}\n" for x in excluded)])
    return bool(await git.output("rev-list", "-1", "--stdin", stdin=revisions.encode()))


def history_mounts(tree: Path) -> list[str]:
    """Bubblewrap's arguments that keep the history readable while the copy hides the project."""
    link = tree / ".git" / _HISTORY / "objects"
    if not link.is_symlink():
        return []
    return ["--tmpfs", str(link.parent), "--ro-bind", str(link.readlink()), str(link)]


async def _tips(git: Git) -> list[str]:
    return sorted(set((await git.text("for-each-ref", "--format=%(objectname)")).split()))


def _write(folder: Path, files: dict[str, bytes], own: Path, common: Path) -> None:
    for name in ("objects/info", "objects/pack", "refs/heads", "info", "hooks", _HISTORY):
        (folder / name).mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    (folder / _HISTORY / "objects").symlink_to((common / "objects").resolve())
    sources = {name: common / name for name in _COPIED_FILES}
    sources |= {file.name: file for file in (own / "index", *own.glob("sharedindex.*"))}
    for name, source in sources.items():
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(source, folder / name)


def _config(settings: list[str], object_format: str) -> str:
    """`settings` are entries of `git config -z`: a key, a line break and a value."""
    pairs = [("core.repositoryformatversion", "0"), ("core.filemode", "true"), ("gc.auto", "0")]
    if object_format == "sha256":
        pairs += [("core.repositoryformatversion", "1"), ("extensions.objectformat", "sha256")]
    for setting in settings:
        key, has_value, value = setting.partition("\n")
        pairs.append((key, value if has_value else "true"))
    return "".join(f"[{key.replace('.', '] ')} = {_quoted(value)}\n" for key, value in pairs)


def _quoted(text: object) -> str:
    escaped = str(text).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
