"""Converts arguments whose shape or unit differs between harnesses, and not just their name."""

import contextlib
import shlex
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from omk.agent.tool import Arguments, InvalidArguments
from omk.system.wire import decode_loosely

_EDIT_KEYS = ("oldText", "newText", "replaceAll")
_MAX_NUMBER = 2**63
_OPERATORS = {"|", "||", "&&", "&", ">", ">>", "<", "2>&1"}


def _read(arguments: Arguments) -> None:
    """A range of lines becomes an offset and a limit."""
    if "view_range" in arguments:
        match _parsed(arguments.pop("view_range")):
            case [first, last] if not arguments.keys() & {"offset", "end_line"}:
                arguments |= {"offset": first, "end_line": last}
            case _:
                raise InvalidArguments("view_range must be one first and one last line")
    last = _number(arguments, "end_line")
    if last is not None and last != -1:
        count = last - max(_number(dict(arguments), "offset") or 1, 1) + 1
        if count < 1:
            raise InvalidArguments("the last line comes before the first")
        _set(arguments, "limit", count, "the last line")


def _edit(arguments: Arguments) -> None:
    """One edit at the top level joins `edits`, and a path in each of them moves up."""
    edits = arguments.get("edits", [])
    if not (isinstance(edits, list) and all(isinstance(edit, dict) for edit in edits)):
        return
    if arguments.keys() & {"oldText", "newText"}:
        single = {key: arguments.pop(key) for key in _EDIT_KEYS if key in arguments}
        is_filler = bool(edits) and not any(single.values())
        if single not in edits and not is_filler:
            arguments["edits"] = edits = [*edits, single]
    replace_all = arguments.pop("replaceAll", None)
    for edit in edits:
        if replace_all:
            _set(edit, "replaceAll", replace_all, "the call's own")
        if "path" in edit:
            _set(arguments, "path", edit.pop("path"), "an edit's own path")


def _bash(arguments: Arguments) -> None:
    if (milliseconds := _number(arguments, "timeout_ms")) is not None:
        _set(arguments, "timeout", milliseconds / 1000, "timeout_ms")
    elif _is_milliseconds(seconds := _parsed(arguments.get("timeout"))):
        arguments["timeout"] = seconds / 1000
    command = arguments.get("command")
    # `[ "x" ]` is shell code too, but with a comma in it, it can only be JSON.
    words = _parsed(command) if isinstance(command, str) and "," in command else command
    if isinstance(words, list) and words and all(isinstance(word, str) for word in words):
        arguments["command"] = _shell_code(words)


def _is_milliseconds(timeout: Any) -> bool:
    """Claude Code's `timeout` is in milliseconds. Nobody would mean 5000 or 120000 as seconds."""
    return isinstance(timeout, int | float) and 0 < timeout < _MAX_NUMBER and timeout % 5000 == 0


def _shell_code(argv: list[str]) -> str:
    match argv:
        case [code]:
            return code
        case [shell, "-c" | "-lc", code] if PurePath(shell).name in ("bash", "sh"):
            return code
    if " " in argv[0] or _OPERATORS.intersection(argv):
        raise InvalidArguments("command is an array that may be shell code; give one string")
    return shlex.join(argv)


def _grep(arguments: Arguments) -> None:
    if isinstance(sensitive := _parsed(arguments.get("case_sensitive")), bool):
        del arguments["case_sensitive"]
        _set(arguments, "ignoreCase", not sensitive, "case_sensitive")


def _set(arguments: Arguments, key: str, value: Any, source: str) -> None:
    if arguments.setdefault(key, value) != value:
        raise InvalidArguments(f"{key} and {source} differ")


def _number(arguments: Arguments, key: str) -> float | None:
    """Remove a numeric argument from `arguments`, and return it."""
    value = _parsed(arguments.pop(key, None))
    if value == "":
        return None
    if isinstance(value, bool) or not isinstance(value, int | float | None):
        raise InvalidArguments(f"{key} must be a number")
    if value is not None and not abs(value) < _MAX_NUMBER:
        raise InvalidArguments(f"{key} is out of range")
    return value


def _parsed(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return decode_loosely(value)
    return value


RESHAPE: dict[str, Callable[[Arguments], None]] = {
    "read": _read,
    "edit": _edit,
    "bash": _bash,
    "grep": _grep,
}
"""Each changes renamed arguments in place, or raises InvalidArguments."""
