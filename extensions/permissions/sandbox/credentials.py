"""What the sandbox keeps from commands: the providers' keys and the user's credential files."""

import os
from collections.abc import Iterable
from pathlib import Path

from omk.api import Context, agent_dir, credential_paths

from ..rules.rule import is_within

# omk does not read these itself, but they open the same accounts.
_OTHER_KEYS = (
    *("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY", "GOOGLE_API_KEY"),
    *("AZURE_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_CONTAINER_AUTHORIZATION_TOKEN"),
)
# What the `env` of Claude Code's settings may hold for Claude Code's own use.
_CLAUDE_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS", "AWS_BEARER_TOKEN_BEDROCK")


def hidden(folders: Iterable[Path] = ()) -> list[Path]:
    """The user's own are not hidden if they hold one of the sandbox's `folders`."""
    own = [
        agent_dir() / name for name in ("auth.json", "models.json", "mcp-auth", "live", "cluster")
    ]
    opened = list(folders)
    return own + [x for x in credential_paths() if not any(is_within(y, [x]) for y in opened)]


def without_keys(ctx: Context) -> list[str]:
    """The argv to put before bwrap, whose own `--unsetenv` leaves them in /proc/1/environ."""
    present = {*os.environ, *ctx.settings.variables}
    names = {*ctx.key_variables(), *(name for name in _OTHER_KEYS if name in present)}
    names |= {name for name in ctx.settings.variables if name in _CLAUDE_KEYS}
    return ["/usr/bin/env", *(f"--unset={name}" for name in sorted(names))] if names else []
