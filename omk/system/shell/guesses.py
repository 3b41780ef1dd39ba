"""The files that a word with variables or braces probably names. Only rules that forbid use it."""

import re
from collections.abc import Mapping, Sequence

from omk.system.shell.programs import Word

_MOST = 64
_LONGEST = 1000
_HERE = re.compile(r"^(\$PWD|\$\{PWD\}|\$\(pwd\)|`pwd`)(?=/|$)")
_OPEN = re.compile(r"\$(\w+)|\$\{(\w+)\}|\{([^{}]*,[^{}]*)\}")


def guess(word: Word, variables: Mapping[str, Sequence[Word]]) -> list[Word]:
    """`variables` has all that the script itself puts in each. A known word stays as it is."""
    if word.value is not None:
        return [word]
    found, waiting = [], [word.source]
    for _ in range(_MOST):
        if not waiting:
            break
        text = _HERE.sub(".", re.sub("[\"']", "", waiting.pop()[:_LONGEST]))
        if not (part := _OPEN.search(text)):
            found.append(Word(word.source, text, glob=True))
            continue
        values = [x.text for x in variables.get(part[1] or part[2] or "", ())[:_MOST]]
        for value in part[3].split(",") if part[3] else values:
            waiting.append(text[: part.start()] + value + text[part.end() :])
    return found[::-1] or [word]
