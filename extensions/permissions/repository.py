"""An unpacked archive brings its own git config, and with it programs that `git status` runs."""

import re
import subprocess
from pathlib import Path

_RUNS = re.compile(
    r"(?m)^(local|worktree)\t(core\.(fsmonitor|pager)|diff\.(external|.+\.(textconv|command))"
    r"|filter\..+|gpg\.(.+\.)?program|pager\..+)=(?!true$|false$|git-lfs )"
)


def runs_code(folder: Path) -> bool:
    def git(*args: str) -> str:
        argv = ["git", "-C", str(folder), *args]
        return subprocess.run(argv, capture_output=True, timeout=5).stdout.decode(errors="replace")

    try:
        hook = git("rev-parse", "--git-path", "hooks/post-index-change").strip()
        settings = git("config", "--show-scope", "--list")
        return bool(_RUNS.search(settings) or (hook and (folder / hook).exists()))
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return True
