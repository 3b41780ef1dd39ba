"""Finds the keys of settings files that were meant to guard something, and that nothing reads."""

from collections.abc import Iterator
from pathlib import Path

from omk.config.files.jsonfile import read_json
from omk.config.paths import short_path
from omk.config.settings.definitions import Settings
from omk.config.settings.layer import respell
from omk.config.settings.sections import settings_files
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError
from omk.system.wording import LIKELY_TYPO, closest, did_you_mean

_GUARDS = ("permissions", "hooks", "sandbox")
# Keys that belong one level down.
_INNER = {
    **dict.fromkeys(("deny", "ask", "defaultMode"), "permissions"),
    **dict.fromkeys(("PreToolUse", "UserPromptSubmit", "PermissionRequest"), "hooks"),
}


def misspelt_guards(store: SettingsStore) -> list[str]:
    """A message for each. Ask once extensions have claimed their own keys."""
    return [
        text for path, trusted in settings_files(store) for text in _in_file(store, path, trusted)
    ]


def _in_file(store: SettingsStore, path: Path, trusted: bool) -> Iterator[str]:
    known = [*Settings.__struct_encode_fields__, *store.claimed]
    try:
        keys = [key for key in read_json(path) if not respell(key, known)]
    except OmkError:
        return  # reported by whoever needs the file
    for key in keys:
        guard, advice = _meant(key)
        if guard and (trusted or guard != "hooks"):  # an untrusted project's hooks never run
            yield f'{short_path(path)}: nothing reads "{key}". {advice}'


def _meant(key: str) -> tuple[str | None, str]:
    head, dot, tail = key.partition(".")
    if dot and (guard := respell(head, _GUARDS)):
        return guard, f'It must be nested: "{guard}": {{"{tail}": ...}}.'
    if inner := respell(key, _INNER):
        return _INNER[inner], f'It belongs inside "{_INNER[inner]}".'
    if respell(key, ["permissionMode"]):
        return "permissions", 'Write "permissions": {"defaultMode": ...}.'
    near = closest(key, _GUARDS, LIKELY_TYPO)
    if near and len(key) <= len(near) + 2:
        return near, did_you_mean(near, quoted=True)
    return None, ""
