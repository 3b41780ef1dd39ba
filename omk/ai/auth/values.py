"""Resolves the `$VARIABLE` and `!command` forms that keys, headers and addresses may take."""

import os
import re

from omk.errors import OmkError
from omk.system.patterns import lazy_pattern

COMMAND_SECONDS = 10
_REFERENCE = lazy_pattern(r"\$(?:([$!])|\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", re.ASCII)


class UnresolvedValue(OmkError):
    """A variable that is not set, or a command that failed. The text never quotes the value."""


def expand(value: str) -> str:
    """`value` with its variables filled in."""

    def fill(match: re.Match[str]) -> str:
        name = match[2] or match[3]
        if text := match[1] or os.environ.get(name):
            return text
        # A literal key with a dollar sign in it looks like a variable, and must not be shown.
        if match[2] or match[0] == value or name.isupper():
            raise UnresolvedValue(f"the variable {name} is not set")
        raise UnresolvedValue("it names a variable that is not set (write a dollar sign as $$)")

    return _REFERENCE.sub(fill, value)


def literal(text: str) -> str:
    """The value that expands to `text`."""
    return re.sub(r"([$!])", r"$\1", text)


def peek(value: str) -> str | None:
    """The value, if it can be had without running a command."""
    if value.startswith("!"):
        return None
    # Older files name a variable without the dollar sign.
    if re.fullmatch(r"[A-Z_][A-Z0-9_]*", value) and (named := os.environ.get(value)):
        return named.strip()
    return expand(value).strip()


async def resolve(value: str) -> str:
    if (known := peek(value)) is not None:
        return known
    from omk.system.process import run

    done = await run(["/bin/sh", "-c", value[1:]], timeout=COMMAND_SECONDS, limit=64 * 1024)
    if done.timed_out:
        raise UnresolvedValue(f"its command did not finish in {COMMAND_SECONDS} seconds")
    if done.code:
        raise UnresolvedValue(f"its command exited with status {done.code}")
    if output := done.stdout.decode(errors="replace").strip():
        return output
    raise UnresolvedValue("its command printed nothing")
