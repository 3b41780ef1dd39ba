"""When a sandboxed command may write to `.git`: only if no code of the model's can run in it.

Git adds to history and `rm` erases it with the same right to write, so that right goes only to a
line of plain git commands, in a repository that gives git nothing else to run.
"""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from omk.api import lazy_pattern, repository_root, safe_path
from omk.api.shell import Command, ShellCode

from ..repository import git_output, runs_code
from ..rules.rule import is_within

NOTE = (
    "[The sandbox lets .git change only in a call that has nothing but plain git commands, such "
    "as `git add -A && git commit -m 'text'`, and only if the repository has no hooks or filters "
    "and omk started at its root. Otherwise the user can add its .git to sandbox.writable.]"
)
_WITH_FILES = ("add", "rm", "mv", "restore", "checkout", "reset")
_WITH_REMOTE = ("fetch", "pull", "push")
_WRITING = (
    *(*_WITH_FILES, *_WITH_REMOTE, "commit", "switch", "branch", "tag", "stash", "merge"),
    *("rebase", "cherry-pick", "revert", "apply", "am", "clean"),
)
# Options that name a program, a file to write or another repository, however far shortened.
_OPENING = lazy_pattern(r"--(ex(?!cl)|str|upl|rece|recu|repo|ou|unsa|mul|build)")
_OPENING_LETTERS = {"rebase": "xs", "merge": "s", "pull": "s"}
# All that `git init` and `git clone` write.
_PLAIN_KEY = lazy_pattern(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks)"
    r"|remote\..+\.(url|fetch)|branch\..+\.(remote|merge)|user\.(name|email)|extensions\..+"
)
_CONFIG = {"safe.bareRepository": "explicit", "submodule.recurse": "false", "gc.auto": "0"}
_MAX_SEARCHED = 300_000


def git_folder_for(code: str, cwd: Path, writable: Sequence[Path]) -> Path | None:
    """The repository's git folder, if this code may write to it."""
    if "git" not in code or not (top := repository_root(cwd)):
        return None
    if not is_within(top, writable) or is_within(Path.home(), writable):
        return None
    shell = ShellCode([code], cwd)
    if any(x.unclear or x.evaluates or x.writes for x in shell.scripts):
        return None
    if not all(_is_plain(x, top) for x in shell.commands):
        return None
    if any(
        x.program == "cd" and (x.known_start or x.words[-1].text == "-") for x in shell.commands
    ):
        return None
    own = _git_folder(top)
    if own is None or any(_git_folder(x) != own for x in shell.places if x.is_dir()):
        return None
    if _has_hooks(top) or runs_code(top):
        return None
    return own if all(_is_inert(x, own) for x in _nested(top)) else None


def environment(writable: Sequence[Path]) -> list[str]:
    """Bubblewrap's arguments for such code, which must find nothing that a command has planted."""
    planted = [*writable, Path("/tmp")]
    variables = {"PATH": safe_path(*planted)}
    if is_within(Path.home(), planted):
        variables["GIT_CONFIG_GLOBAL"] = os.devnull
    given = os.environ.get("GIT_CONFIG_COUNT", "")
    first = int(given) if given.isdecimal() else 0
    for n, (key, value) in enumerate(_CONFIG.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value}
    variables["GIT_CONFIG_COUNT"] = str(first + len(_CONFIG))
    return [word for pair in variables.items() for word in ("--setenv", *pair)]


def _is_plain(command: Command, top: Path) -> bool:
    words = command.words
    if command.assigned or not words:
        return False
    if command.only_looks() or words[0].text == "exit":
        return True
    if len(words) < 2 or words[0].text != "git" or words[1].text not in _WRITING:
        return False
    name = words[1].text
    for before, word in pairwise(words[1:]):
        if word.value is None:
            is_message = name == "commit" and re.fullmatch(r"-\w*m|--message", before.text)
            if not (is_message and re.fullmatch(r'(?s)"\$\(cat <<.*\)"', word.source)):
                return False
        elif (word.glob and name not in _WITH_FILES) or _opens(name, word.value):
            return False
    if name in _WITH_REMOTE and (operands := command.operands()[1:]):
        # A path would be a repository with hooks of its own.
        return operands[0].text in (git_output(top, "remote") or "").split()
    return True


def _opens(command: str, argument: str) -> bool:
    if argument.startswith("--"):
        return bool(_OPENING.match(argument))
    return argument[:1] == "-" and any(x in argument for x in _OPENING_LETTERS.get(command, ""))


def _git_folder(folder: Path) -> Path | None:
    """The one that all worktrees share."""
    said = git_output(folder, "rev-parse", "--git-common-dir")
    return (folder / said.removesuffix("\n")).resolve() if said else None


def _has_hooks(top: Path) -> bool:
    """Most run the project's own scripts, which a command can change. Git LFS's do not."""
    if git_output(top, "config", "core.hooksPath"):
        return True
    folder = top / (git_output(top, "rev-parse", "--git-path", "hooks") or "").strip()
    hooks = (x for x in folder.glob("*") if x.suffix != ".sample" and os.access(x, os.X_OK))
    return not all(
        x.is_file() and re.search(rb'\ngit lfs \S+ "\$@"\n\Z', x.read_bytes()) for x in hooks
    )


def _nested(top: Path) -> Iterator[Path | None]:
    """The repositories inside this one, in which `git status` runs too. None for too many files."""
    seen = 0
    for folder, subfolders, files in os.walk(top):
        if ".git" in (*subfolders, *files) and folder != str(top):
            yield Path(folder)
        if (seen := seen + len(subfolders) + len(files)) > _MAX_SEARCHED:
            yield None
            return
        subfolders[:] = [x for x in subfolders if x != ".git"]


def _is_inert(folder: Path | None, own: Path) -> bool:
    if folder is None or _has_hooks(folder):
        return False
    if (found := _git_folder(folder)) and found.is_relative_to(own):
        return not runs_code(folder)  # a submodule or worktree, whose config is the user's
    listed = git_output(folder, "config", "--list", "--name-only", "--show-scope")
    keys = re.findall(r"(?m)^(?:local|worktree)\t(.*)", listed or "")
    return listed is not None and all(map(_PLAIN_KEY.fullmatch, keys))
