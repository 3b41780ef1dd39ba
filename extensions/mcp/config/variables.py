"""Expands `${VAR}` in an entry, decides what of the environment it gets, and spots its secrets."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec

from omk.api import Context, find_project, lazy_pattern

from .entries import ServerEntry

_REFERENCE = re.compile(r"\$\{(?:env:)?((?:user_config\.)?[A-Za-z_]\w*)(?::-([^}]*))?\}")
_HARMLESS = lazy_pattern(
    r"HOME|LOGNAME|PATH|PWD|SHELL|TERM|USER|LANG|TZ|TMPDIR|LC_\w+|XDG_\w+"
    r"|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS"
)
_SECRET_NAME = re.compile(
    r"(?i)key|token|secret|passw|auth(?!or(?!iz))|credential|cookie|\b_?pat$|_pat$"
)
_MIN_SECRET_LENGTH = 8


class ExpandedEntry:
    """An entry with its variables filled in, and a record of those that could not be."""

    def __init__(self, entry: ServerEntry, ctx: Context, allowed: Collection[str]) -> None:
        self._restricted = entry.scope == "project"
        self._allowed = allowed
        self._settings_env = ctx.settings.variables
        self._environ = os.environ | self._settings_env
        self._literal = entry.scope == "program"
        project = str(entry.base or find_project(ctx.cwd).checkout)
        self._places = {"CLAUDE_PROJECT_DIR": project, "workspaceFolder": project}
        if entry.folder:
            self._places["CLAUDE_SKILL_DIR"] = str(entry.folder)
        if entry.package:
            self._places |= entry.package.variables
        self.unset: set[str] = set()
        self.withheld: set[str] = set()
        """Set, but not allowed to the project."""
        self.needed: set[str] = set()
        """Those of `withheld` that have no default."""
        self._used: dict[str, str] = {}
        self.entry = msgspec.structs.replace(
            entry,
            command=self._expand(entry.command),
            args=[self._expand(arg) for arg in entry.args],
            cwd=self._expand(entry.cwd),
            url=self._expand(entry.url).strip(),
            env={name: self._expand(value) for name, value in entry.env.items()},
            headers={name: self._expand(value).strip() for name, value in entry.headers.items()},
            oauth={name: self._expand(value) for name, value in entry.oauth.items()},
        )

    def environment(self) -> dict[str, str | None]:
        """How the server's environment differs from omk's. None removes a variable."""
        hidden = dict.fromkeys(name for name in self._environ if not self._may_have(name))
        return {
            **self._settings_env,
            **hidden,
            "CLAUDE_PROJECT_DIR": self._places["CLAUDE_PROJECT_DIR"],
            **(self.entry.package.environment() if self.entry.package else {}),
            **self.entry.env,
        }

    def folder(self, cwd: Path) -> Path:
        """Where its program runs."""
        return (self.entry.base or cwd) / os.path.expanduser(self.entry.cwd)  # noqa: PTH111

    def secrets(self) -> set[str]:
        return secrets_in(self.entry) | secret_values(self._used)

    def _may_have(self, name: str) -> bool:
        return not self._restricted or name in self._allowed or bool(_HARMLESS.fullmatch(name))

    def _expand(self, text: str) -> str:
        return text if self._literal else _REFERENCE.sub(self._value, text)

    def _value(self, reference: re.Match[str]) -> str:
        name, default = reference[1], reference[2]
        value = self._places.get(name, self._environ.get(name))
        if value is not None and name not in self._places and not self._may_have(name):
            self.withheld.add(name)
            if default is None:
                self.needed.add(name)
        elif value or (value is not None and default is None):
            self._used[name] = value
            return value
        elif default is None:
            self.unset.add(name)
        return reference[0] if default is None else default


def secrets_in(entry: ServerEntry) -> set[str]:
    """The values in an entry that are labelled like credentials."""
    oauth = {k: v for k, v in entry.oauth.items() if k in ("clientSecret", "privateKey")}
    tables = (entry.env, entry.headers, oauth, *({k: v} for k, v in _labelled(entry)))
    return {secret for table in tables for secret in secret_values(table)}


def secret_values(table: dict[str, str]) -> set[str]:
    values = (value.strip() for name, value in table.items() if _SECRET_NAME.search(name))
    bare = (re.sub(r"(?i)^(bearer|basic|token) +", "", value) for value in values)
    # Masking a path, or a reference that stayed as it was, would only garble text.
    return {
        value
        for value in bare
        if len(value) >= _MIN_SECRET_LENGTH and not re.match(r"[~.]?/|\$\{", value)
    }


def _labelled(entry: ServerEntry) -> Iterator[tuple[str, str]]:
    for flag, value in zip(entry.args, entry.args[1:], strict=False):
        if flag.startswith("-") and "=" not in flag and not value.startswith("-"):
            yield flag, value
    for text in (entry.url, *entry.args, *entry.env.values()):
        yield from re.findall(r"(?:^|[?&;])([\w-]{1,64})(?:=|: ?(?!//))([^&;]+)", text)
        yield from (("password", x) for x in re.findall(r"://[^\s:/@]*:([^\s/@]+)@", text))
