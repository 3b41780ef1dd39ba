"""Runs the `workspace.setup` command, and judges how long what it made stays right."""

import re
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from omk.api import Context, ShellResult
from omk.api.services.copies import SetupFailed

from ..settings import WorkspaceSettings

_SHOWN_LINES = 20
_MANIFEST = re.compile(
    r"package\.json|.*[.-]lock(\..+|b|file)?|pyproject\.toml|setup\.(py|cfg)|Pipfile|Gemfile|Podfile"
    r"|(requirements|constraints).*|.*requirements\.(txt|in)|environment\.ya?ml|pixi\.toml"
    r"|composer\.json|Cargo\.toml|go\.(mod|sum)|mix\.exs|pubspec\.yaml|pnpm-workspace\.yaml"
    r"|\.npmrc|\.yarnrc.*|\.[\w-]*versions?|(GNUm|[Mm])akefile|[Jj]ustfile"
)
_NOT_BUILT = re.compile(r"\..*|.+\.(egg-info|log)|__pycache__|_*version_*\.py")


def setup_command(settings: WorkspaceSettings, ctx: Context) -> str | None:
    """None in an untrusted project, whose scripts even the user's own command would run."""
    return settings.setup if ctx.trusted and settings.setup else None


def warn_if_skipped(settings: WorkspaceSettings, ctx: Context) -> None:
    if settings.setup and not ctx.trusted:
        text = "workspace.setup does not run, because this project is not trusted. See /trust."
        ctx.ui.notify(text, "warning")


async def run_setup(
    settings: WorkspaceSettings, run: Callable[[], Awaitable[ShellResult]], ctx: Context
) -> None:
    """Raises SetupFailed."""
    ctx.ui.set_status("copies", "running workspace.setup")
    try:
        result = await run()
    finally:
        ctx.ui.set_status("copies", None)
    if result.timed_out:
        problem = f"took over {settings.setup_timeout:g} seconds (workspace.setupTimeout)"
    elif result.exit_code:
        problem = f"exited with code {result.exit_code}"
    else:
        return
    output = "\n".join(result.output.strip().splitlines()[-_SHOWN_LINES:])
    raise SetupFailed(f"workspace.setup (`{settings.setup}`) {problem}.\n{output}".strip())


def installs(command: str) -> bool:
    """Whether it seems to see to the dependencies itself."""
    return bool(re.search(r"\b(install|sync|ci|bootstrap)\b", command))


def reads_any(command: str, paths: Iterable[str]) -> bool:
    """Whether one of the files lists dependencies, or is named by the command."""
    words = {word.removeprefix("./") for word in re.split(r"[\s;&|<>()'\"=]+", command)}
    for path in paths:
        if path in words or path.startswith("requirements/"):
            return True
        if _MANIFEST.fullmatch(path.rpartition("/")[2]):
            return True
    return False


def is_built(path: Path) -> bool:
    """Whether something that set-up made may have been made from the source files."""
    if _NOT_BUILT.fullmatch(path.name) or _MANIFEST.fullmatch(path.name):
        return False
    return path.is_dir() or (path.is_file() and path.stat().st_size > 0)
