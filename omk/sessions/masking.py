"""Keeps keys out of what is written: the ones omk knows, and text that is shaped like one."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from omk.sessions.lines import from_fields, to_fields
from omk.system.wire import encode

MASK = "[masked]"
SHORTEST_SECRET = 12
"""Anything shorter is a placeholder such as `ollama`, and masking it would garble real words."""

_KEY_SHAPES = r"""(?x)
    -----BEGIN\ [A-Z ]{0,30}PRIVATE\ KEY-----
        (?s:.*?)(?:-----END\ [A-Z ]{0,30}PRIVATE\ KEY-----|\Z)
  | (?<![A-Za-z0-9_-])(?:
        (?:sk|pk|rk|xai|pplx|csk|nvapi|glpat|pypi|xox[a-z])[-_](?=[\w-]{0,200}\d)[\w-]{16,}
      | (?:gh[pousr]|github_pat|gsk|hf|npm|r8|fw)_(?=\w{0,200}[A-Z\d])\w{20,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b
      | (?:AIza|ya29\.)[\w-]{30,}
      | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}
    )
  | (?P<bearer>\b(?:Bearer|Basic)\ )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{16,}=*
  | (?P<login>://[^\s:/@]{0,100}:)[^\s/@]{3,200}(?=@)
  | (?P<setting>(?i:key|secret|token|passw(?:or)?d)["']?\ ?[:=]\ ?["']?)
        (?=[\w+/-]{0,200}\d)[\w+/-]{12,}=*
"""


def mask_secrets(line: bytes, secrets: Iterable[str]) -> bytes:
    """A line of a session without the given keys."""
    found = [key for key in secrets if len(key) >= SHORTEST_SECRET and encode(key)[1:-1] in line]
    if not found:
        return line
    pattern = re.compile("|".join(map(re.escape, sorted(found, key=len, reverse=True))))
    return _map_text(line, lambda text: pattern.sub(MASK, text))


def mask_key_shapes(line: bytes) -> tuple[bytes, int]:
    """A line without anything that looks like a credential, and how many of those it had."""
    pattern, count = re.compile(_KEY_SHAPES), 0

    def hide(match: re.Match[str]) -> str:
        nonlocal count
        count += 1
        return (match["bearer"] or match["login"] or match["setting"] or "") + MASK

    return _map_text(line, lambda text: pattern.sub(hide, text)), count


def _map_text(line: bytes, change: Callable[[str], str]) -> bytes:
    """Changes strings one by one, because a replacement in the JSON text could break an escape."""
    fields = to_fields(line)
    if fields is None:
        return change(line.decode(errors="replace")).encode()
    waiting: list[Any] = [fields]
    while waiting:
        holder = waiting.pop()
        if isinstance(holder, dict):
            if holder.get("type") == "image":
                continue
            renamed = {change(key): value for key, value in holder.items()}
            holder.clear()
            holder.update(renamed)
        for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if isinstance(value, str):
                holder[key] = change(value)
            elif isinstance(value, dict | list):
                waiting.append(value)
    return from_fields(fields)
