"""Parse errors that a change brings in, and the valid text that must raise no alarm."""

from pathlib import Path

import psutil
import pytest

from omk.tools.files import syntax
from omk.tools.files.syntax_worker import new_error


def error_in(name, old, new):
    language = syntax.language_of(Path(name), new.encode())
    return language and new_error(language, f"/work/{name}", old, new)


@pytest.mark.parametrize(
    ("name", "new", "line", "problem"),
    [
        ("a.py", "def f():\n    x = 1\n      y = 2\n", 3, "IndentationError"),
        ("a.py", "x = 1\nif x\n    pass\n", 2, "expected ':'"),
        ("a.py", "x = (1,\ny = 2\n", 1, "never closed"),
        ("tool", "#!/usr/bin/env python3\ndef f():\nreturn\n", 3, "IndentationError"),
        ("a.json", '{\n"a": 1\n"b": 2\n}', 3, "Expecting ','"),
        ("a.json", '{"a": 1,}', 1, ""),
        ("package.json", '{\n// note\n"a": 1}', 2, "Expecting"),
        ("tsconfig.json", '{\n// note\n"a": 1\n"b": 2}', 4, "Expecting ','"),
        ("a.toml", "[a]\nb = 1\nb = 2\n", 3, "overwrite"),
        ("a.toml", 'a = "b\n', 1, ""),
        ("a.yml", "a:\n  b: 1\n c: 2\n", 3, ""),
        ("a.yml", "on: ${{ x }}\na: [1\n", 3, ""),
        ("a.sh", "if true; then\n  echo\n", 3, "end of file"),
        ("a.js", "function f() {\n  if (a) {\n    b()\n}\n", 1, "'{' is never closed"),
        ("a.js", "let a = 1;\nlet b = ;\n", 2, "expression is missing"),
        ("a.ts", 'let a = "x";\nlet b = "y;\n', 2, "string is never closed"),
        ("a.tsx", "const a = <p style={{a: 1}}>(</p>;\n}\n", 2, "closes nothing"),
        ("a.go", "package a\nfunc f() {\n\tg(1\n}\n", 4, "'(' of line 3"),
        ("a.rs", "fn f() {\n    let a = '{';\n", 1, "never closed"),
        ("a.rb", "def f\n  if a\n    b\nend\n", None, "no 'end'"),
    ],
)
def test_errors_are_found(name, new, line, problem):
    error = error_in(name, "", new)
    assert problem in error.problem and line in (None, error.line)


@pytest.mark.parametrize(
    ("name", "new"),
    [
        ("a.py", "type Pair[T] = tuple[T, T]\ndef f[T](x: T): ...\n"),
        ("a.py", 'x = f"{d["key"]}"\n'),
        ("a.py", 'x = f"{\n  1\n}"\n'),
        ("a.py", 'x = t"{a}"\n'),
        ("a.py", "class A[T = int]: ...\n"),
        ("a.py", "try:\n    pass\nexcept A, B:\n    pass\n"),
        ("a.py", "lazy import json\n"),
        ("a.py", 'print "old"\n'),
        ("a.py", "{% if cli %}\nimport {{ cookiecutter.name }}\n{% endif %}\n"),
        ("a.json", '{\n  // note\n  "a": "//", /* b */\n}'),
        ("tsconfig.base.json", '{"a": [1,],}'),
        (".vscode/tasks.json", '{"a": 1,}'),
        (".eslintrc.json", '{"a": 1,}'),
        ("a.json", '{"a": 1}\n{"a": 2}\n'),
        ("a.json", '{"a": NaN}'),
        ("a.json", '{"port": ${PORT}}'),
        ("a.json", '{"port": {{ port }}}'),
        ("a.json", ""),
        ("a.toml", "a = {\n  b = 1,\n}\n"),
        ("a.toml", "at = 07:32\n"),
        ("a.yaml", "{{- if .Values.on }}\na: {{ .Values.a }}\n{{- end }}\n"),
        ("a.yaml", "a: !Ref b\n---\nc: !!python/name:d\n"),
        ("a.yaml", "a: <%= ENV['x'] ? 1 : 2 %>\n"),
        ("a.sh", "shopt -s extglob\nls !(a|b)\ncase $1 in a) ;; esac\n"),
        ("a.sh", "#!/bin/zsh\nfor x (a b) print $x\n"),
        ("a.js", "const a = b |> f(%);\nconst r = #{a: 1};\n"),
        ("a.js", "// @flow\nfunction f(a: {| b: ?string |}) {}\n"),
        ("a.c", "#if A\nvoid f(int a) {\n#else\nvoid f() {\n#endif\n}\n"),
        ("a.c", "EXPORT API(int) f(void) NORETURN { FOREACH(a, b) { c(); } }\n"),
        ("a.go", "package a\nfunc (s S) F[T any](x T) { _ = new(1 + 2) }\n"),
        ("a.rs", 'fn f() { let a = b"x"; let b = gen { yield 1 } ~ 2; }\n'),
        ("a.py.j2", "def (\n"),
    ],
)
def test_valid_text_raises_no_alarm(name, new):
    assert not error_in(name, "", new)


def test_a_file_that_was_broken_before_raises_no_alarm():
    assert not error_in("a.py", "def (\n", "x = 1\ndef (\n")
    assert not error_in("a.js", "f(\n", "g();\nf(\n")


async def test_edit_write_and_edit_files_name_the_error(tools, make_session, project):
    (project / "a.py").write_bytes(b"def f():\r\n    return 1\r\n")
    said = (await tools.edit("a.py", ("    return", "return"))).content[0].text
    assert said == (
        "Successfully replaced 1 block(s) in a.py.\n\n[a.py now has a parse error at line 2: "
        "IndentationError: expected an indented block after function definition on line 1 "
        "in `return 1`.]"
    )
    assert "b.json now has a parse error" in await tools.text("write", path="b.json", content="{")
    assert "parse error" not in await tools.text("write", path="b.json", content="{}")
    ctx = (await make_session()).ctx
    result = await ctx.edit_files({project / "b.json": ("{}", "{]")})
    assert "b.json now has a parse error" in result.content[0].text


async def test_a_script_is_parsed_and_never_run(tools, project):
    script = f"touch {project}/ran\n$(touch {project}/ran)\nif\n"
    assert "parse error" in await tools.text("write", path="a.sh", content=script)
    assert not (project / "ran").exists()


async def test_a_parser_in_trouble_does_not_fail_the_change(tools, project, monkeypatch):
    deep = "[" * 200_000
    assert (await tools.text("write", path="a.json", content=deep)).startswith("Successfully")
    with monkeypatch.context() as patched:
        patched.setattr(syntax, "SECONDS", 0.001)
        slow = "x = 1\n" * 50_000 + "def (\n"
        assert (await tools.text("write", path="a.py", content=slow)).endswith("bytes to a.py")
    assert "parse error" in await tools.text("write", path="b.py", content="def (\n")


async def test_one_parser_serves_many_changes_and_is_replaced_if_it_dies(tools):
    def parsers():
        children = psutil.Process().children()
        return [
            x for x in children if x.status() != "zombie" and "syntax_worker" in x.cmdline()[-1]
        ]

    await tools.text("write", path="a.py", content="x = 1\n")
    [first] = parsers()
    assert "parse error" in await tools.text("write", path="b.py", content="def (\n")
    assert parsers() == [first]
    first.kill()
    first.wait()
    assert "parse error" in await tools.text("write", path="c.py", content="def (\n")
