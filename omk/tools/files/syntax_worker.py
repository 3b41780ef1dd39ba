"""Finds new parse errors, as a program of its own: a line of jobs in, a line for each error out.

A false alarm costs more than a missed error, and a file may use syntax that is newer than these
parsers. So an error counts only if something confirms it: another parser, or plain evidence
such as an unmatched bracket.
"""

import json
import os
import re
import signal
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

_SHOWN_WIDTH = 120
_IDLE_SECONDS = 120
_TEMPLATE = re.compile(r"\{%|<%|(?<![$=])\{\{[-~ ]*[.$\w]|^\s*#\s*(?:if|else)|^\s*//\s*@flow")
_VARIABLE = re.compile(r"[:=,\[]\s*(?:\$[{(\w]|@\w+@|%\w+%|__\w+__)")
_NEWER_PYTHON = re.compile(
    r"""\b(?:r?t|tr)["']|^\s*lazy |\bexcept\b.*,|\b(?:class|def|type) \w+\[|[\[({]\*.* for """
)
_TOML_1_1 = re.compile(r"\{[^}]*$|,\s*\}|\\[ex]|(?<![:\d])\d\d:\d\d(?![:\d])")
_JSONC = re.compile(
    r"\.jsonc$|/\.[^/]+(?:/[^/]+)?\.json$"
    r"|/(?:[tj]sconfig|devcontainer|deno|biome|turbo|tslint|appsettings|launch|settings)[^/]*$"
)
_STRICT_JSON = re.compile(r"/(?:package|package-lock|composer)\.json$")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BRACKET_TOKEN = r"\A[^\s\w]{0,3}\w?[(){}\[\]][^\s\w]{0,2}\z"  # also `${`, `%w(` and `]]`
_QUOTE_TOKEN = r'\A[\w$@]{0,3}"\z'
_NO_OPERAND = re.compile(r"\s(?:[-+/%=]|==|&&|\|\|)\s*[;)]")
_WITH_END = ("ruby", "lua", "elixir")


class ParseError(NamedTuple):
    """A parse error. It is `sure` if a second check agrees."""

    line: int
    problem: str
    sure: bool = True


def new_error(language: str, path: str, old: str, new: str) -> ParseError | None:
    parse = _PARSERS.get(language, lambda text, _: _by_grammar(text, language))
    error = parse(new, path)
    if error is None or not error.sure or (old.strip() and parse(old, path)):
        return None
    added = set(new.split("\n")) - set(old.split("\n"))
    if any(map(_TEMPLATE.search, added)):
        return None
    if language in ("json", "toml") and _VARIABLE.search(_line(new, error.line)):
        return None
    return error


def _line(text: str, number: int) -> str:
    return "".join(text.split("\n")[number - 1 : number])


def _python(text: str, path: str) -> ParseError | None:
    import ast

    try:
        ast.parse(text)
    except SyntaxError as error:
        line = error.lineno or 1
        sure = isinstance(error, IndentationError) or _grammar_fails(text, "python")
        newer = _NEWER_PYTHON.search(_line(text, line))
        return ParseError(line, f"{type(error).__name__}: {error.msg}", sure and not newer)
    return None


def _json(text: str, path: str) -> ParseError | None:
    error = _strict_json(text)
    if error is None or _STRICT_JSON.search(path):
        return error
    from omk.config.files.jsonfile import COMMENT, TRAILING_COMMA, blank_out

    plain = blank_out(text, COMMENT)
    if plain != text or _JSONC.search(path):
        return _strict_json(blank_out(plain, TRAILING_COMMA))
    one_value_a_line = not any(map(_strict_json, text.split("\n")))
    return None if one_value_a_line else error


def _strict_json(text: str) -> ParseError | None:
    try:
        json.loads(text if text.strip() else "0", parse_int=str)
    except json.JSONDecodeError as error:
        return ParseError(error.lineno, error.msg.removesuffix(" at"))
    return None


def _toml(text: str, path: str) -> ParseError | None:
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem, _, place = str(error).rpartition(" (at ")
        found = re.match(r"line (\d+)", place)
        line = int(found[1]) if found else text.rstrip().count("\n") + 1
        return ParseError(line, problem, not _TOML_1_1.search(_line(text, line)))
    return None


def _yaml(text: str, path: str) -> ParseError | None:
    import yaml

    try:
        for _ in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            pass
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        return ParseError(line, str(error.problem), _grammar_fails(text, "yaml"))
    return None


def _bash(text: str, path: str) -> ParseError | None:
    import subprocess

    done = subprocess.run(
        ["bash", "--norc", "-O", "extglob", "-n"],  # -n only parses
        input=text.encode(),
        capture_output=True,
        env={"PATH": os.environ.get("PATH", os.defpath)},
    )
    found = re.search(r"line (\d+): (?!warning)(.*)", done.stderr.decode(errors="replace"))
    if not (done.returncode and found):
        return None
    return ParseError(int(found[1]), found[2], _grammar_fails(text, "bash"))


def _tree(text: str, language: str) -> Any:
    from ast_grep_py import SgRoot

    return SgRoot(text, language).root()


def _faults(root: Any) -> list[Any]:
    """What the grammar could not place, and the tokens that it had to make up."""
    made_up = [x for x in root.find_all(regex=r"\A\z") if not x.is_named() or x.is_leaf()]
    return [*root.find_all(kind="ERROR"), *made_up]


def _grammar_fails(text: str, language: str) -> bool:
    return bool(_faults(_tree(text, language)))


def _by_grammar(text: str, language: str) -> ParseError | None:
    """Only faults that no version of a language allows: the grammars reject much valid code."""
    root = _tree(text, language)
    if not (faults := _faults(root)):
        return None
    if error := _unmatched_bracket(root):
        return error
    lines = sorted({fault.range().start.line + 1 for fault in faults})
    quotes = [x.range().start.line + 1 for x in root.find_all(regex=_QUOTE_TOKEN) if _is_token(x)]
    if len(quotes) % 2:
        line = next(line for line, count in Counter(quotes).items() if count % 2)
        return ParseError(line, "a string is never closed")
    rows = text.split("\n")
    if bare := [line for line in lines if _NO_OPERAND.search(rows[line - 1])]:
        return ParseError(bare[0], "an expression is missing")
    if language in _WITH_END and not _grammar_fails(f"{text}\nend\n", language):
        return ParseError(lines[0], "a block has no 'end'")
    return None


def _is_token(node: Any) -> bool:
    """Not the inside of a string or a comment."""
    return bool(node.is_leaf() and (not node.is_named() or node.kind() == "ERROR"))


def _unmatched_bracket(root: Any) -> ParseError | None:
    opened: list[tuple[str, int]] = []
    for token in filter(_is_token, root.find_all(regex=_BRACKET_TOKEN)):
        line = token.range().start.line + 1
        for bracket in re.findall(r"[(){}\[\]]", token.text()):
            if bracket in _CLOSERS:
                opened.append((bracket, line))
            elif not opened:
                return ParseError(line, f"'{bracket}' closes nothing")
            elif _CLOSERS[(last := opened.pop())[0]] != bracket:
                return ParseError(
                    line, f"'{bracket}' does not match the '{last[0]}' of line {last[1]}"
                )
    return ParseError(opened[-1][1], f"'{opened[-1][0]}' is never closed") if opened else None


_PARSERS: dict[str, Callable[[str, str], ParseError | None]] = {
    "python": _python,
    "json": _json,
    "toml": _toml,
    "yaml": _yaml,
    "bash": _bash,
}


def _answer(jobs: list[dict[str, str]]) -> None:
    for job in jobs:
        try:
            found = new_error(job["language"], job["path"], job["old"], job["new"])
        except Exception:  # too deep, not Unicode, or no bash: the other files are still checked
            continue
        if found:
            line = _line(job["new"], found.line).strip()
            shown = line if len(line) <= _SHOWN_WIDTH else ""  # half a secret would not be masked
            print(json.dumps([job["name"], found.line, found.problem, shown]), flush=True)
    print(flush=True)


if __name__ == "__main__":
    # The alarm ends the process, even in the middle of a parser that is not written in Python.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    for request in sys.stdin:
        seconds, jobs = json.loads(request)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        _answer(jobs)
        signal.setitimer(signal.ITIMER_REAL, _IDLE_SECONDS)
