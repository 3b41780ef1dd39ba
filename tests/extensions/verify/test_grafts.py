"""Files that hold both code and tests are taken apart and put together without loss."""

import ast
import doctest
import inspect
import json
import tomllib
from pathlib import Path

import pytest

from extensions.verify.testside import inline_blocks, inline_python, manifests


def examples(text):
    owners = ast.Module | ast.ClassDef | ast.FunctionDef
    docstrings = [ast.get_docstring(x) for x in ast.walk(ast.parse(text)) if isinstance(x, owners)]
    found = [x for doc in docstrings if doc for x in doctest.DocTestParser().get_examples(doc)]
    return sorted((x.source, x.want) for x in found)


@pytest.mark.parametrize("name", ["json", "statistics", "difflib", "fractions"])
def test_the_standard_librarys_doctests_come_out_and_go_back_in(name):
    text = inspect.getsource(__import__(name))
    assert examples(text)
    assert inline_python.graft(text, text, set(), is_run=False) == text
    bare = inline_python.graft("", text, set(), is_run=False)
    assert not examples(bare)
    assert examples(inline_python.graft(text, bare, set(), is_run=False)) == examples(text)


@pytest.mark.parametrize(
    "code",
    [
        "class TestClient:\n    def get(self):\n        assert self.open\n",
        "def assert_lower(text):\n    assert text.islower()\n    return text\n",
        "def test_connection():\n    return connect()\n",
        "def area(side):\n    assert side > 0\n",
    ],
)
def test_code_that_only_looks_like_a_test_stays_code(code):
    assert inline_python.graft("", code, set(), is_run=False) == code
    assert not inline_python.is_only_tests(code, is_run=False)


def test_a_file_that_cannot_be_parsed_is_put_back_whole_if_it_lost_an_example():
    old = 'def f(:\n    """\n    >>> f()\n    1\n    """\n'
    assert inline_python.graft(old, old.replace("1", "2"), set(), is_run=False) == old
    assert inline_python.graft(old, f"{old}x = 1\n", set(), is_run=False) != old


def test_rusts_doc_tests_are_put_back_over_new_code():
    old = "/// ```\n/// assert_eq!(f(), 1);\n/// ```\npub fn f() -> i32 { 0 }\n"
    new = old.replace("f(), 1", "f(), 2").replace("{ 0 }", "{ 2 }")
    assert inline_blocks.graft("lib.rs", old, new, is_run=False) == old.replace("{ 0 }", "{ 2 }")


def test_a_real_pyproject_keeps_all_but_its_test_settings():
    old = (Path(__file__).parents[3] / "pyproject.toml").read_text()
    new = old.replace("dependencies = [", 'dependencies = ["idna",', 1)
    cheating = new.replace("[tool.pytest.ini_options]", "[tool.pytest.ini_options]\ncheat = true")
    assert tomllib.loads(cheating) != tomllib.loads(new) != tomllib.loads(old)
    assert tomllib.loads(manifests.graft("pyproject.toml", old, cheating, ())) == tomllib.loads(new)


def test_package_json_keeps_its_new_dependency():
    old = {"scripts": {"test": "jest"}}
    new = {"scripts": {"test": "true"}, "jest": {"testMatch": []}, "dependencies": {"a": "1"}}
    grafted = manifests.graft("package.json", json.dumps(old), json.dumps(new), ["test"])
    assert json.loads(grafted) == old | {"dependencies": {"a": "1"}}


def test_a_conflict_marker_is_no_example():
    conflicted = "<<<<<<< HEAD\nx = 1\n=======\nx = 2\n>>>>>>> main\n"
    assert inline_python.graft(conflicted, "x = 3\n", set(), is_run=False) == "x = 3\n"
