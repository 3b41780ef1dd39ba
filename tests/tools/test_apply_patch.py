import json
import random

import pytest

from omk.agent.tool import ToolError
from omk.tools.patch.grammar import parse
from omk.tools.patch.hunks import apply_hunks
from tests.support.calls import bash, results, write_json
from tests.support.server import Call, Say
from tests.tools.patches import apply_patch, patch, random_update

A_TO_B = ("*** Update File: f", "-a", "+b")
METHODS = "class A:\n  def f(x):\n    a\nclass B:\n  def f(x):\n    a\n"


def updated(text, *hunks):
    return apply_hunks(text, parse(patch("*** Update File: f", *hunks))[0].hunks, "f")


def files_in(folder):
    return {str(x.relative_to(folder)): x.read_text() for x in folder.rglob("*") if x.is_file()}


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        ("a\r\nb\nc\r\n", " b|+x", "a\r\nb\nx\r\nc\r\n"),
        ("a\nb", "-b|+x|+y", "a\nx\ny"),
        ("a\nb", "+c", "a\nb\nc"),
        ("", "+a", "a\n"),
        ("a\nb\nc\n", "-c|+z|@@| a|+x", "a\nx\nb\nz\n"),
        ("“a”  \nb\n", ' "a"|-b', "“a”  \n"),
        ("a\nb\n", "@@ -1,2 +1,2 @@|-a|+x||@@|-b||", "x\n"),
        ("a\nb\na\n", "-a|+x|*** End of File", "a\nb\nx\n"),
        ("a\nb\na\n", "-a|+x|@@|-a|+y", "x\nb\ny\n"),
        ("a\n\nb\n", " a||-b|+x", "a\n\nx\n"),
        (METHODS, "@@ class B|@@ def f|-    a|+    b", METHODS[:-2] + "b\n"),
        (METHODS, "@@ class A:|-    a|+    b", METHODS.replace(" a\n", " b\n", 1)),
        ("def f():\n a\n b\n", "@@ def f():| def f():|- a|@@ def f():|- b|+ c", "def f():\n c\n"),
        ("*** Add File: x\na\n", " *** Add File: x|-a", "*** Add File: x\n"),
    ],
)
def test_hunks_change_only_their_lines(before, hunks, after):
    assert updated(before, *hunks.split("|")) == after


@pytest.mark.parametrize(
    ("before", "hunks", "message"),
    [
        ("a\nb\na\n", "-a|+x", "fits at line 1 and at line 3"),
        (METHODS, "@@ def f(x):|-    a", "fits at line 3 and at line 6"),
        ("  a\n  b\n", " a|-b|+x", "nearest lines:\n1|  a"),
        ("ab\n", "-b|+x", "does not fit"),
        ("a\nb\n", "-a|*** End of File", "Hunk 1 of f fits only at line 1"),
        ("a\nb\nc\nb\n", "-c|@@|-b|@@|-a", "Hunk 2 of f fits at line 2 and at line 4"),
        ("a\nb\nc\n", "-b|-c|@@|-a|-b", "Hunk 2 of f overlaps hunk 1"),
        ("a\nb\nb\n", "-x|@@|-a|@@|-b", "Read the file.\nHunk 3 of f fits at line 2 and"),
        ("a\nb\n", "@@ a|+x", "only adds lines"),
        ("a\n", "@@ nope|-a", "no line of the file"),
        ("a\n", "-x|@@|-a|@@|-y", "Read the file.\nHunk 3"),
        ("a\n", "a|+b", "Line 3 of the patch"),
        ("a\n", "@@", "no change for f"),
    ],
)
def test_an_unclear_hunk_is_refused(before, hunks, message):
    with pytest.raises(ToolError) as refused:
        updated(before, *hunks.split("|"))
    assert message in str(refused.value)


def test_property_a_patch_gives_the_text_that_it_was_made_from_or_is_refused():
    chance, applied = random.Random(0), 0
    for _ in range(500):
        old, hunks, new = random_update(chance)
        end = chance.choice(["\n", "\r\n"])
        try:
            assert updated(end.join([*old, ""]), *hunks) == end.join([*new, ""])
            applied += 1
        except ToolError as error:
            assert "and at line" in str(error)
    assert applied > 480


async def test_one_patch_adds_updates_moves_and_deletes_and_is_undone(
    make_session, server, project
):
    before = {"f": "a\n", "run": "1\n2\n", "old": "x\n", "redo": "y\n"}
    for name, text in before.items():
        (project / name).write_text(text)
    (project / "run").chmod(0o755)
    session = await make_session()
    call = apply_patch(
        *A_TO_B,
        *("*** Update File: run", "*** Move to: bin/run", "-2", "+3", "*** Delete File: old"),
        *("*** Add File: d/new", "+n", "", "*** Delete File: redo", "*** Add File: redo", "+z"),
    )
    server.script(Say(calls=[call, Call("read", path="f")]), "done")
    await session.prompt("go")
    assert files_in(project) == {"f": "b\n", "bin/run": "1\n3\n", "d/new": "n\n", "redo": "z\n"}
    assert "old deleted" in server.last.results[0] and server.last.results[1] == "b\n"
    assert (project / "bin/run").stat().st_mode & 0o777 == 0o755
    await session.submit("/undo")
    assert files_in(project) == before


async def test_a_fault_anywhere_changes_nothing(make_session, server, project):
    before = {"f": "a\n", "g": "g\n"}
    for name, text in before.items():
        (project / name).write_text(text)
    refusals = {
        apply_patch(*A_TO_B, "*** Add File: g", "+x", "*** Delete File: h"): "write.\nh does not",
        apply_patch("*** Update File: f", "*** Move to: g"): "g already exists",
        apply_patch(*A_TO_B, "*** Add File: g/x", "+x"): "Not a directory",
        apply_patch(*A_TO_B, "*** Delete File: ."): "Is a directory",
        apply_patch("*** Update File: f", " a"): "identical",
        Call("apply_patch", input=patch(*A_TO_B).removesuffix(" Patch")): "cut off",
        bash(f"apply_patch <<'EOF'\n{patch(*A_TO_B)}\nEOF\ntouch x"): "only command",
    }
    said = await results(await make_session(), server, *refusals)
    assert [x for x, text in zip(refusals.values(), said, strict=True) if x not in text] == []
    assert files_in(project) == before


async def test_a_heredoc_is_a_patch_but_text_about_one_is_not(make_session, server, project):
    (project / "d").mkdir()
    text = patch("*** Add File: f", "+$x `y`")
    document = f"apply_patch <<'EOF'\n{text}\nEOF\n"
    calls = bash(f"cd d && {document}"), bash(f"cat >doc <<'END'\n{document}END")
    await results(await make_session(), server, *calls)
    assert files_in(project) == {"d/f": "$x `y`\n", "doc": document}


@pytest.mark.parametrize(
    ("model", "setting", "offered"),
    [
        ("gpt-5.5", "auto", "apply_patch"),
        ("openai/gpt-oss-120b", "auto", "apply_patch"),
        ("gpt-35-turbo", "auto", "edit"),
        ("gpt-5.5", "edit", "edit"),
        ("mock", "apply_patch", "apply_patch"),
    ],
)
async def test_the_model_sees_four_tools(make_session, configure, server, model, setting, offered):
    configure(models=[model], settings={"editTool": setting})
    server.script("ok")
    await (await make_session()).prompt("go")
    assert server.last.tool_names == ["read", "bash", offered, "write"]
    assert len(json.dumps(server.last.tools)) < 2300


@pytest.mark.parametrize(
    ("flags", "after"),
    [
        ("--exclude-tools=edit", "a\n"),
        ("--exclude-tools=apply_patch", "a\n"),
        ("--tools=apply_patch", "b\n"),
    ],
)
def test_it_is_switched_with_edit(run_omk, configure, server, project, flags, after):
    configure(models=["gpt-5.5"])
    (project / "f").write_text("a\n")
    server.script(apply_patch(*A_TO_B), "done")
    assert run_omk("-p", flags, "go").returncode == 0
    assert (project / "f").read_text() == after
    assert ("apply_patch" in server.last.tool_names) == (after == "b\n")


async def test_without_write_it_makes_no_file(make_session, server, project):
    session = await make_session(active_tools=["edit"])
    (said,) = await results(session, server, apply_patch("*** Add File: f", "+x"))
    assert "write is off" in said and not files_in(project)


@pytest.mark.parametrize(("tools", "after"), [("Read", "a\n"), ("apply_patch", "b\n")])
async def test_a_role_has_it_with_edit(make_session, server, project, agent_dir, tools, after):
    (agent_dir / "agents").mkdir()
    role = f"---\nname: r\ndescription: d\ntools: {tools}\n---\nWork."
    (agent_dir / "agents/r.md").write_text(role)
    (project / "f").write_text("a\n")
    task = Call("task", agent="r", prompt="work", description="d")
    server.script(task, apply_patch(*A_TO_B), "ok", "done")
    await (await make_session(toolsets=["agents"])).prompt("go")
    assert (project / "f").read_text() == after


async def test_a_rule_for_one_file_stops_the_whole(make_session, server, project):
    write_json(project / ".omk/settings.json", {"permissions": {"deny": ["Edit(g)"]}})
    (project / "f").write_text("a\n")
    session = await make_session(trust=True)
    (said,) = await results(session, server, apply_patch(*A_TO_B, "*** Add File: g", "+x"))
    assert said.startswith("No file was changed. g: ") and (project / "f").read_text() == "a\n"
