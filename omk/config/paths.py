"""Where omk keeps things. Nothing here creates a folder."""

import os
from functools import cache
from pathlib import Path

from omk.system.repository import find_project

_PACKAGE = Path(__file__).parent.parent


def agent_dir() -> Path:
    """The user's settings, keys, sessions and resources."""
    custom = os.environ.get("OMK_CODING_AGENT_DIR")
    return absolute(custom) if custom else _in_home(".omk/agent")


def claude_dir() -> Path:
    """The user's Claude Code settings and resources."""
    custom = os.environ.get("CLAUDE_CONFIG_DIR")
    return absolute(custom) if custom else _in_home(".claude")


def project_root(cwd: Path) -> Path:
    """The top of the repository (for a worktree, of its main checkout), or else `cwd`."""
    return find_project(cwd).root


def project_dir(cwd: Path) -> Path:
    return cwd / ".omk"


def pi_dir(folder: Path) -> Path:
    """Where pi keeps a project's settings and resources, in the formats of `.omk`."""
    return folder / ".pi"


def claude_settings(folder: Path) -> list[Path]:
    """Claude Code's settings files for a project's folder, the weaker first."""
    return [folder / ".claude" / name for name in ("settings.json", "settings.local.json")]


def sessions_dir() -> Path:
    """The root that holds one folder of sessions per project."""
    return agent_dir() / "sessions"


def cache_dir() -> Path:
    """What can be deleted at any time."""
    import platformdirs

    return platformdirs.user_cache_path("omk")


def data_dir() -> Path:
    """The folder for omk's large data, such as snapshots. It may not exist yet."""
    import platformdirs

    return platformdirs.user_data_path("omk")


def log_dir() -> Path:
    import platformdirs

    return platformdirs.user_log_path("omk")


def bundled(name: str) -> Path:
    """`themes`, `extensions` or `CHANGELOG.md`: inside a wheel, or beside a checkout's package."""
    packed = _PACKAGE / "_bundled"
    return (packed if packed.is_dir() else _PACKAGE.parent) / name


def offline() -> bool:
    """Whether `OMK_OFFLINE` forbids network use other than talking to the model."""
    return os.environ.get("OMK_OFFLINE", "").strip().lower() in ("1", "true", "yes", "on")


def go_offline() -> None:
    """What `--offline` does. It holds for the programs that omk starts, too."""
    os.environ["OMK_OFFLINE"] = "1"


def absolute(text: str | Path, base: Path | None = None) -> Path:
    """A path as a user wrote it, with `~` and `..` worked out. Links stay as they are."""
    # The pathlib forms raise for an unknown ~user and follow links.
    expanded = os.path.expanduser(text)  # noqa: PTH111
    return Path(os.path.abspath(base / expanded if base else expanded))  # noqa: PTH100


def short_path(path: str | Path) -> str:
    """A path for display, with `~` for the home folder."""
    text, home = str(path), str(_in_home(""))
    return "~" + text[len(home) :] if text == home or text.startswith(home + os.sep) else text


def _in_home(name: str) -> Path:
    """Every resource and every step asks, and making a path takes longer than reading `HOME`."""
    return _joined(os.path.expanduser("~"), name)  # noqa: PTH111


@cache
def _joined(folder: str, name: str) -> Path:
    return Path(folder, name).expanduser()  # which raises if there is no home
