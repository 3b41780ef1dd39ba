"""The language servers that packages and plug-ins bring, in the format of Claude Code's."""

import shlex
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from omk.api import PackagePart, PartReview, short_path

from .spec import ServerSpec, Suffix


class _Entry(Struct, rename="camel"):
    """One server, as a package writes it."""

    command: Annotated[str, Meta(pattern=r"\S")]
    extension_to_language: Annotated[dict[Suffix, str], Meta(min_length=1)]
    args: list[str] = []
    env: dict[str, str] = {}
    initialization_options: Any = None
    settings: dict[str, Any] = {}
    startup_timeout: Annotated[float, Meta(gt=0)] | None = None
    transport: str = "stdio"
    """Claude Code takes `socket` too, and still uses stdio."""


def specs_of(part: PackagePart) -> dict[str, ServerSpec]:
    specs = {}
    for name, entry in _read(part, []).items():
        specs[part.qualified(name)] = ServerSpec(
            command=[part.expand(word) for word in (entry.command, *entry.args)],
            languages=entry.extension_to_language,
            env=part.environment() | {key: part.expand(x) for key, x in entry.env.items()},
            initialization_options=entry.initialization_options,
            settings=entry.settings,
            start_timeout=entry.startup_timeout and entry.startup_timeout / 1000,
        )
    return specs


def review(part: PackagePart) -> PartReview:
    found = PartReview()
    for name, entry in _read(part, found.problems).items():
        found.names.append(part.qualified(name))
        variables = [f"{key}={shlex.quote(value)}" for key, value in entry.env.items()]
        command = " ".join([*variables, shlex.join([entry.command, *entry.args])])
        found.runs.append(f"Language server {name}: {command}")
    return found


def _read(part: PackagePart, problems: list[str]) -> dict[str, _Entry]:
    entries = {}
    for name, data in part.value.items():
        where = f'{short_path(part.path)}: the language server "{name}"'
        try:
            entry = msgspec.convert(data, _Entry, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            problems.append(f"{where} is not loaded: {error}.")
            continue
        entry.command = entry.command.strip()
        if unset := part.unset_options(str(data)):
            problems.append(f'{where} is not loaded: the option "{unset[0]}" has no value.')
            continue
        if unread := [key for key in data if key not in _Entry.__struct_encode_fields__]:
            problems.append(f"{where} has {', '.join(unread)}, which omk does not apply.")
        entries[name] = entry
    return entries
