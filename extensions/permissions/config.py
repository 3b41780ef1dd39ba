"""Reads the `permissions` and `sandbox` keys of all settings files, and the flags."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from omk.api import OmkError, SettingsSection, UsageError, respell

from . import MODES
from .rules import KINDS, Rule, parse_rule

SANDBOXES = ("read-only", "workspace", "off")
_ALIASES = {"manual": "default", "bypass": "bypassPermissions"}
_PERMISSIONS = (*KINDS, "defaultMode", "additionalDirectories", "disableBypassPermissionsMode")
_SANDBOX = ("mode", "enabled", "network", "writable")


@dataclass
class Config:
    rules: list[Rule] = field(default_factory=list)
    mode: str = "bypassPermissions"
    plan: bool = False
    no_bypass: bool = False
    folders: list[str] = field(default_factory=list)
    """Where the file tools may work unasked, besides the working folder."""
    sandbox: str = "off"
    network: bool = False
    writable: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_config(
    permissions: list[SettingsSection],
    sandboxes: list[SettingsSection],
    mode: str,
    sandbox: str,
    network: bool,
) -> Config:
    """Raises OmkError for whatever could otherwise let through what was meant to be stopped."""
    config = Config()
    modes = _read_permissions(config, permissions)
    boxes = _read_sandbox(config, sandboxes)
    try:
        asked = mode and mode_named(mode, "--permission-mode")
        box = sandbox and _one_of(sandbox, SANDBOXES, "--sandbox")
    except OmkError as error:
        raise UsageError(str(error)) from None
    if config.no_bypass and asked == "bypassPermissions":
        raise UsageError("disableBypassPermissionsMode in your settings forbids this mode.")
    config.plan = (asked or _settle(modes, MODES)) == "plan"
    # What holds once the plan is approved.
    beneath = _settle([x for x in modes if x[1] != "plan"], MODES)
    config.mode = asked if asked and not config.plan else beneath
    if config.no_bypass and config.mode == "bypassPermissions":
        config.mode = "default"
    config.sandbox = box or _settle(boxes, SANDBOXES)
    config.network |= network
    if network and config.sandbox == "off":
        raise UsageError("--sandbox-network has no effect without --sandbox. Leave it out.")
    return config


def mode_named(name: object, where: str) -> str:
    return _one_of(_ALIASES.get(str(name).lower(), name), MODES, where)


def _settle(given: list[tuple[str, str]], order: Sequence[str]) -> str:
    """The user's last word, unless the project's is stricter."""
    users = [order[-1], *(value for scope, value in given if scope != "project")]
    projects = [order[-1], *(value for scope, value in given if scope == "project")]
    return min(users[-1], projects[-1], key=order.index)


def _read_permissions(config: Config, sections: list[SettingsSection]) -> list[tuple[str, str]]:
    modes: list[tuple[str, str]] = []
    for section, key, value, where in _entries(config, sections, "permissions", _PERMISSIONS):
        if key == "defaultMode":
            modes.append((section.scope, mode_named(value, where)))
        elif key == "additionalDirectories":
            config.folders += _strings(value, where)
        elif key == "disableBypassPermissionsMode":
            config.no_bypass |= value is not False
        else:
            for text in value if isinstance(value, list) else [value]:
                try:
                    config.rules.append(parse_rule(text, key, section))
                except ValueError as error:
                    problem = f"{where} has the rule {text!r}, but {error}."
                    if key != "allow":
                        raise OmkError(f"{problem} Mend or remove it.") from None
                    config.warnings.append(f"{problem} It allows nothing until then.")
    return modes


def _read_sandbox(config: Config, sections: list[SettingsSection]) -> list[tuple[str, str]]:
    boxes: list[tuple[str, str]] = []
    for section in sections:
        if isinstance(section.value, str):
            section.value = {"mode": section.value}
    for section, key, value, where in _entries(config, sections, "sandbox", _SANDBOX):
        if key == "mode":
            boxes.append((section.scope, _one_of(value, SANDBOXES, where)))
        elif key == "enabled":
            if not isinstance(value, bool):
                raise OmkError(f"{where} must be true or false.")
            if not value or not any(respell(x, ["mode"]) for x in section.value):
                boxes.append((section.scope, "workspace" if value else "off"))
        elif value is False:
            config.network &= key != "network"
        elif section.scope == "project":
            config.warnings.append(f"{where} is ignored: only your own settings can open it up.")
        elif key == "writable":
            config.writable += _strings(value, where)
        elif value is True:
            config.network = True
        else:
            config.warnings.append(f"{where} must be true or false, so the network stays off.")
    return boxes


def _entries(
    config: Config, sections: list[SettingsSection], name: str, keys: Sequence[str]
) -> Iterator[tuple[SettingsSection, str, Any, str]]:
    for section in sections:
        if section.problem:
            raise OmkError(section.problem)
        if not isinstance(section.value, dict):
            raise OmkError(f'{section.source}: "{name}" must be an object with {", ".join(keys)}.')
        for written, value in section.value.items():
            where = f'{section.source}: "{name}.{written}"'
            if key := respell(written, keys):
                if value is not None:
                    yield section, key, value, where
            elif near := difflib.get_close_matches(written.lower(), keys[:4], 1, 0.6):
                raise OmkError(f'{where} is not a setting. Did you mean "{near[0]}"?')
            else:
                config.warnings.append(f"{where} is ignored. omk reads {', '.join(keys)}.")


def _one_of(value: object, known: Sequence[str], where: str) -> str:
    if found := respell(str(value), known):
        return found
    raise OmkError(f'{where} must be one of {", ".join(known)}, not "{value}".')


def _strings(value: Any, where: str) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) and item.strip() for item in items):
        raise OmkError(f"{where} must be a list of folders.")
    return items
