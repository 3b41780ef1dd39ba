"""The keymap: which keys do what, after keybindings.json. It knows no terminal and no widget.

A key has one spelling: lower case, modifiers in the order of MODIFIERS, symbols as themselves.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from omk.config import paths
from omk.config.files.jsonfile import read_json
from omk.config.key_actions import ACTIONS, MAIN_SECTIONS, SHARING, older_ids, section
from omk.errors import OmkError
from omk.system.patterns import lazy_pattern
from omk.system.wording import closest, did_you_mean

__all__ = ["ACTIONS", "Keymap", "load_keymap", "normalize", "section", "spell"]

MODIFIERS = ("ctrl", "alt", "shift", "super")
MAX_KEYS = 32
"""For one action."""
_MAX_WARNINGS = 20

_NAMED = lazy_pattern(
    r"f(?:[1-9]|1[0-2])|escape|enter|tab|space|backspace|delete|insert|clear|home|end"
    r"|pageup|pagedown|up|down|left|right"
)
_SYNONYMS = {
    "control": "ctrl",
    "option": "alt",
    "opt": "alt",
    "meta": "alt",
    "cmd": "super",
    "command": "super",
    "esc": "escape",
    "return": "enter",
    "del": "delete",
    "pgup": "pageup",
    "pgdn": "pagedown",
    "minus": "-",
    "plus": "+",
}
_SAME = {
    "ctrl+_": "ctrl+-",
    "ctrl+shift+-": "ctrl+-",
    "ctrl+@": "ctrl+space",
    "ctrl+m": "enter",
    "ctrl+i": "tab",
    "ctrl+[": "escape",
    "ctrl+h": "backspace",
}
"""Terminals send the same byte for each pair."""
_NEEDS_PROTOCOL = lazy_pattern(r"(?:ctrl|shift)\+enter|ctrl\+shift\+.|.*super\+.*")
_PROTOCOL_TERMINALS = lazy_pattern("kitty|ghostty|foot|alacritty|iterm|rio")


def spell(modifiers: Iterable[str], name: str) -> str:
    held = set(modifiers)
    key = "+".join([*(modifier for modifier in MODIFIERS if modifier in held), name])
    return _SAME.get(key, key)


def normalize(key: str) -> str:
    """The one spelling of a key as a person wrote it. Raises ValueError with the reason."""
    text = "".join(key.split())
    *before, last = re.split(r"\+(?!$)", text)
    modifiers = [_SYNONYMS.get(word, word) for word in map(str.lower, before)]
    name = _SYNONYMS.get(last.lower(), last.lower())
    if set(modifiers) - set(MODIFIERS):
        raise ValueError("the modifiers are ctrl, alt, shift and super")
    if not (_NAMED.fullmatch(name) or (len(name) == 1 and name.isprintable())):
        raise ValueError('write one key, such as "ctrl+k", "alt+left" or "f2"')
    if not modifiers and len(last) == 1 and last.isupper():
        modifiers = ["shift"]
    return spell(modifiers, name)


class Keymap:
    """The keys of each action. Wherever a method takes a `name`, that is an action id or a key."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.warnings: list[str] = []
        """What was wrong in the file, and what omk did about it."""
        self.reload()

    def reload(self) -> None:
        self._keys = {action: binding.keys for action, binding in ACTIONS.items()}
        self.warnings = []
        try:
            entries = read_json(self.path) if self.path else {}
        except OmkError as error:
            self.warnings = [f"{error} The default keys are in use."]
            return
        if self.path and entries:
            problems: list[str] = []
            own = _read_entries(entries, problems)
            self._keys |= own
            problems += self._settle_conflicts(own)
            self.warnings = [
                f"{paths.short_path(self.path)}: {x}" for x in problems[:_MAX_WARNINGS]
            ]

    def keys(self, name: str) -> tuple[str, ...]:
        if name not in self._keys:
            try:
                self._keys[name] = (normalize(name),)
            except ValueError:
                return ()
        return self._keys[name]

    def matches(self, key: str, name: str) -> bool:
        return key in self.keys(name)

    def find(self, key: str, names: Iterable[str]) -> str | None:
        return next((name for name in names if key in self.keys(name)), None)

    def label(self, name: str) -> str:
        """For a hint: the first key that this terminal is known to send, else the first key."""
        keys = self.keys(name)
        if not tells_keys_apart():
            keys = tuple(key for key in keys if not _NEEDS_PROTOCOL.fullmatch(key)) or keys
        return keys[0].replace("escape", "esc") if keys else ""

    def shortcut_problem(self, key: str) -> str | None:
        """Why an extension cannot have `key`, as the end of a sentence."""
        try:
            key = normalize(key)
        except ValueError as error:
            return f"it is not a key: {error}"
        if _types(key):
            return "it types a character"
        owner = self.find(key, (x for x in ACTIONS if section(x) in MAIN_SECTIONS))
        return owner and f"it is the key of {owner}; change that in keybindings.json to free it"

    def _settle_conflicts(self, own: Mapping[str, tuple[str, ...]]) -> list[str]:
        """The user's entry takes a key from a default, and an earlier entry from a later one."""
        problems = []
        done: set[str] = set()
        for action in own:
            done.add(action)
            for key in self._keys[action]:
                for other in ACTIONS:
                    if other not in done and key in self._keys[other] and _compete(action, other):
                        left = self._keys[other] = tuple(x for x in self._keys[other] if x != key)
                        # Taking one of several default keys is what rebinding is for.
                        if other in own or not left:
                            problems.append(
                                f'{key} is the key of both "{action}" and "{other}". The first '
                                f'has it. Give "{other}" another key, or [] for none.'
                            )
        return problems


def load_keymap() -> Keymap:
    return Keymap(paths.agent_dir() / "keybindings.json")


def _read_entries(entries: Mapping[str, Any], problems: list[str]) -> dict[str, tuple[str, ...]]:
    current = {action.lower(): action for action in ACTIONS}
    older = {old.lower(): action for old, action in older_ids().items()}
    own: dict[str, tuple[str, ...]] = {}
    written: dict[str, str] = {}
    # Current ids come first, because they win over older ones.
    for name in sorted(entries, key=lambda name: name.strip().lower() not in current):
        folded = name.strip().lower()
        action = current.get(folded) or older.get(folded)
        if action is None:
            if not name.startswith(("$", "//")) and len(problems) < _MAX_WARNINGS:
                problems.append(_unknown(name))
        elif action in written:
            problems.append(f'"{name}" repeats "{written[action]}", which counts. Remove one.')
        elif (keys := _read_keys(action, entries[name], problems)) is not None:
            own[action], written[action] = keys, name
    return own


def _read_keys(action: str, value: object, problems: list[str]) -> tuple[str, ...] | None:
    """None leaves the defaults: a typing mistake must not take away the key that sends."""
    listed = [value] if isinstance(value, str) else value
    if not isinstance(listed, list) or not all(isinstance(key, str) for key in listed):
        problems.append(f'"{action}" takes a key, a list of keys, or [] for none.')
        return None
    if len(listed) > MAX_KEYS:
        problems.append(f'"{action}" has more than {MAX_KEYS} keys. Remove some.')
        return None
    keys = []
    for written in listed:
        try:
            key = normalize(written)
            if _types(key) and section(action) in MAIN_SECTIONS:
                raise ValueError("it types a character; add ctrl or alt")
            keys.append(key)
        except ValueError as error:
            problems.append(f'"{action}" cannot have the key "{written[:40]}": {error}.')
    return tuple(dict.fromkeys(keys)) if keys or not listed else None


def _unknown(name: str) -> str:
    advice = did_you_mean(closest(name, ACTIONS, 0.75), "/hotkeys lists them.", quoted=True)
    return f'"{name[:80]}" is not an action. {advice}'


def _types(key: str) -> bool:
    return len(key.removeprefix("shift+")) == 1 or key == "space"


def _compete(one: str, other: str) -> bool:
    sections = {section(one), section(other)}
    if sections <= set(MAIN_SECTIONS):
        return {one, other} not in SHARING
    if sections in ({"Review", "Lists"}, {"Dashboard", "Lists"}):  # these only close as lists do
        return "tui.select.cancel" in (one, other)
    return sections.isdisjoint(MAIN_SECTIONS) and (len(sections) == 1 or "Lists" in sections)


def tells_keys_apart() -> bool:
    """Whether the terminal is one that speaks the kitty keyboard protocol, with nothing between."""
    env = os.environ
    if any(name in env for name in ("TMUX", "STY", "ZELLIJ", "TEXTUAL_DISABLE_KITTY_KEY")):
        return False
    return bool(_PROTOCOL_TERMINALS.search(f"{env.get('TERM')} {env.get('TERM_PROGRAM')}".lower()))
