"""Asks git about a repository, without running the programs that its config may name."""

import os
import re
import subprocess
from pathlib import Path

from omk.api import safe_path

_RUNS = re.compile(
    r"(^|\0)(local|worktree)\0(core\.(fsmonitor|pager)|diff\.(external|.+\.(textconv|command))"
    r"|filter\..+|gpg\.(.+\.)?program|pager\..+)\n(?!(true|false|git-lfs [\w% -]+)\0)"
)
_INERT = ("-c", "core.fsmonitor=false", "-c", "protocol.allow=never")
_SECONDS = 10


def git_output(folder: Path, *args: str) -> str | None:
    """None if it fails. A command that compares files runs filters: ask `runs_code` first."""
    argv = ["git", "-C", str(folder), *_INERT, *args]
    env = os.environ | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "PATH": safe_path()}
    try:
        done = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else os.fsdecode(done.stdout)


def runs_code(folder: Path) -> bool:
    """An unpacked archive brings its own git config, with programs that `git status` runs."""
    if not os.path.isdir(folder):  # noqa: PTH112 (which never raises)
        return False
    hook = (git_output(folder, "rev-parse", "--git-path", "hooks/post-index-change") or "").strip()
    settings = git_output(folder, "config", "--show-scope", "--list", "-z")
    return settings is None or bool(_RUNS.search(settings) or (hook and (folder / hook).exists()))
