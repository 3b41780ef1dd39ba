"""Tests inside Python source files: doctests, test functions, and a script's own assertions."""

import ast
import contextlib
import re
import warnings
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

EXAMPLES_PREFIX = "_examples_of_"
"""Starts the name of a function that is only there to carry another's doctests."""

_EXAMPLE = re.compile(r"(?m)^[ \t]*>>>(?!>).*(?:\n[ \t]*\S.*)*")  # not a conflict's marker
_MAY_HOLD_TESTS = re.compile(r">>>|def _?(assert|expect)|[tT]est|(Up|Down)Module")
_ASSERTS = re.compile(r"\bassert|AssertionError|pytest\.(raises|fail)|\.fail\(")
# How a script that is run as a check reports a wrong result, if not by an assertion.
_REPORTS_FAILURE = re.compile(
    r"(?i:expected|mismatch)|FAIL|(?<!len)\([^()\n]*\) *[!=]= *[-\d\"'\[]"
)
_STARTS_RUNNER = re.compile(r"doctest|testmod|unittest|pytest")
_RUNNER_HOOK = re.compile(r"pytestmark|pytest_\w+|load_tests|__test__|(setUp|tearDown)Module")
_TEST_NAME = re.compile(r"_?(test|assert|expect)")
_CHECK_NAME = re.compile(r"_?(test|assert|expect|check|verify|self_?test|run|main)")

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass
class _Tests:
    """The tests that one file holds."""

    docstrings: dict[str, ast.Constant] = field(default_factory=dict)
    """Those with examples, by the dotted name of their owner."""
    decorators: dict[str, str] = field(default_factory=dict)
    """Of those owners, with later assignments to them. Either can hide a docstring from doctest."""
    statements: list[ast.stmt] = field(default_factory=list)
    """At the top level."""

    def fingerprint(self) -> tuple[dict[str, list[str]], list[str]]:
        examples = {name: _example_lines(str(x.value)) for name, x in self.docstrings.items()}
        return examples, [*map(ast.dump, self.statements)]


def is_only_tests(text: str, *, is_run: bool) -> bool:
    """Whether a file judges other code, and defines none of its own. `is_run`: by a check."""
    if not (_ASSERTS.search(text) or (is_run and _REPORTS_FAILURE.search(text))):
        return False
    module = _parse(text)
    if module is None:
        return False
    definitions = [x for x in module.body if isinstance(x, _Function | ast.ClassDef)]
    if is_run:
        return all(_CHECK_NAME.match(x.name) or _is_test(x, is_run) for x in definitions)
    return bool(definitions) and all(_is_test(x, is_run) or _only_checks(x) for x in definitions)


def graft(tests: str, code: str, elsewhere: Set[str], *, is_run: bool) -> str:
    """The file `code`, with its tests replaced by those of `tests`.

    `elsewhere` has the lines of the other changed files, to which a function may have moved.
    """
    if not (is_run or _MAY_HOLD_TESTS.search(tests) or _MAY_HOLD_TESTS.search(code)):
        return code
    tests_module = _parse(tests)
    code_module = _parse(code)
    if tests_module and code_module:
        with contextlib.suppress(RecursionError):
            return _graft(tests, tests_module, code, code_module, elsewhere, is_run)
    # With syntax that is newer than omk's Python, the two sides cannot be told apart.
    return tests if _test_lines(tests) - _test_lines(code) else code


def _graft(
    tests: str,
    tests_module: ast.Module,
    code: str,
    code_module: ast.Module,
    elsewhere: Set[str],
    is_run: bool,
) -> str:
    wanted = _find_tests(tests_module, is_run)
    present = _find_tests(code_module, is_run)
    redecorated = any(present.decorators.get(k) != x for k, x in wanted.decorators.items())
    if wanted.fingerprint() == present.fingerprint() and not redecorated:
        return code
    parts = [_without(code, present)]
    bound = _bound(code_module)
    for number, (name, docstring) in enumerate(wanted.docstrings.items()):
        is_gone = name not in present.docstrings and name.partition(".")[0] not in bound
        if not (is_gone and elsewhere >= set(_example_lines(str(docstring.value)))):
            carrier = f"{EXAMPLES_PREFIX}{number}_{name.rpartition('.')[2]}"
            parts.append(f"def {carrier}():\n    {ast.get_source_segment(tests, docstring)}\n")
    lines = _split_lines(tests)
    imports = [x for x in tests_module.body if isinstance(x, ast.Import | ast.ImportFrom)]
    if wanted.statements:
        parts += [ast.unparse(x) for x in imports if _STARTS_RUNNER.search(ast.unparse(x))]
    parts += ["".join(lines[_first_line(x) - 1 : x.end_lineno]) for x in wanted.statements]
    return "\n\n".join(part.rstrip("\n") + "\n" for part in parts)


def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the project's escapes, which are not our concern
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _find_tests(module: ast.Module, is_run: bool) -> _Tests:
    found = _Tests(statements=[x for x in module.body if _is_test(x, is_run)])
    code = ast.Module([x for x in module.body if x not in found.statements], [])
    for name, owner in _documentable(code, ""):
        first = owner.body[0] if owner.body else None
        value = first.value if isinstance(first, ast.Expr) else None
        if isinstance(value, ast.Constant) and _EXAMPLE.search(str(value.value)):
            found.docstrings[name] = value
            found.decorators[name] = " ".join(map(ast.dump, getattr(owner, "decorator_list", [])))
        elif isinstance(owner, _Function) and not owner.decorator_list:
            found.docstrings.pop(name, None)  # a second definition replaces the first
            found.decorators.pop(name, None)
    for statement in module.body:
        if isinstance(statement, ast.Assign | ast.Delete):  # such as `f = g` or `f.__doc__ = None`
            for target in map(ast.unparse, statement.targets):
                for name in {target, target.rpartition(".")[0]} & found.docstrings.keys() - {""}:
                    found.decorators[name] += ast.dump(statement)
    return found


def _documentable(
    owner: ast.Module | ast.ClassDef | _Function, name: str
) -> Iterator[tuple[str, ast.Module | ast.ClassDef | _Function]]:
    yield name, owner
    if not isinstance(owner, _Function):
        for child in owner.body:
            if isinstance(child, _Function | ast.ClassDef):
                yield from _documentable(child, f"{name}.{child.name}".lstrip("."))


def _is_test(statement: ast.stmt, is_run: bool) -> bool:
    if isinstance(statement, ast.ClassDef):
        if any(ast.unparse(base).endswith("TestCase") for base in statement.bases):
            return True
        methods = (x.name for x in statement.body if isinstance(x, _Function))
        return statement.name.startswith("Test") and any(x.startswith("test") for x in methods)
    if isinstance(statement, _Function):
        if _RUNNER_HOOK.fullmatch(statement.name) and not statement.name.startswith("pytest_"):
            return True
        pattern = _CHECK_NAME if is_run else _TEST_NAME
        is_named = bool(pattern.match(statement.name))
        return is_named and _asserts(statement) and (is_run or not _returns(statement))
    if isinstance(statement, ast.Assign):
        return any(_RUNNER_HOOK.fullmatch(ast.unparse(target)) for target in statement.targets)
    if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
        text = ast.unparse(statement)
        calls_tests = is_run and re.search(r"\b_?(test|check|verify|self_?test)\w*\(", text)
        if _STARTS_RUNNER.search(text) or calls_tests:
            return True
    return is_run and _asserts(statement)


def _asserts(statement: ast.stmt) -> bool:
    return any(
        isinstance(node, ast.Assert)
        or (isinstance(node, ast.Raise | ast.Call) and _ASSERTS.search(ast.unparse(node)[:80]))
        for node in ast.walk(statement)
    )


def _returns(definition: ast.stmt) -> bool:
    return any(isinstance(x, ast.Return) and x.value for x in ast.walk(definition))


def _only_checks(definition: ast.ClassDef | _Function) -> bool:
    takes_input = not isinstance(definition, _Function) or definition.args.args
    named = _CHECK_NAME.match(definition.name)
    return bool(named) and _asserts(definition) and not _returns(definition) and not takes_input


def _bound(module: ast.Module) -> set[str]:
    """The names that a module defines or imports. Its own docstring has the empty name."""
    bound = {""}
    for node in ast.walk(module):
        if isinstance(node, _Function | ast.ClassDef):
            bound.add(node.name)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.add(node.id)
    return bound


def _without(text: str, tests: _Tests) -> str:
    """Line numbers stay, so that a traceback points at the right line of the user's file."""
    lines = _split_lines(text)
    for docstring in tests.docstrings.values():
        for at in range(docstring.lineno - 1, docstring.end_lineno or 0):
            lines[at] = lines[at].replace(">>>", "   ")
    for statement in tests.statements:
        for at in range(_first_line(statement) - 1, statement.end_lineno or 0):
            lines[at] = "\n"
    return "".join(lines)


def _first_line(statement: ast.stmt) -> int:
    return min(x.lineno for x in [statement, *getattr(statement, "decorator_list", [])])


def _split_lines(text: str) -> list[str]:
    """As Python counts lines. `splitlines` also breaks at a form feed."""
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


def _test_lines(text: str) -> set[str]:
    asserts = [x.strip() for x in text.split("\n") if _ASSERTS.search(x)]
    return {*_example_lines(text), *(asserts if "def test" in text else ())}


def _example_lines(text: str) -> list[str]:
    return [line.strip() for block in _EXAMPLE.findall(text) for line in block.split("\n")]
