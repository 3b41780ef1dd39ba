"""What a worker is told of the user's project and settings. No secret is among it."""

from pathlib import Path
from typing import Any

from omk.api import Context, Extension
from omk.api.services.permissions import Permissions
from omk.api.worker import WorkerLaunch

_SECTIONS = ("workspace", "checkpoints", "lsp")


def describe_project(root: Path, omk: Extension, ctx: Context) -> WorkerLaunch:
    own = ctx.settings
    permissions = omk.service(Permissions)
    settings: dict[str, Any] = {name: omk.settings(name, dict) for name in _SECTIONS}
    settings |= {
        "env": {name: x for name, x in own.env.items() if _is_public(name, str(x), ctx)},
        "shellCommandPrefix": own.shell_command_prefix,
        "secrets": own.secrets,
        "images": own.images,
    }
    if permissions:
        settings |= permissions.as_settings(ctx)
    given = {key: value for key, value in settings.items() if value}
    below = ctx.cwd.resolve().relative_to(root).as_posix()
    guards = omk.extensions_handling("shell_start")
    return WorkerLaunch(str(root), root.stat().st_ino, below, ctx.trusted, ctx.mask(given), guards)


def _is_public(name: str, value: str, ctx: Context) -> bool:
    entry = f"{name}={value}"
    return ctx.mask(entry) == entry
