"""/undo, /redo, /tree and /diff, as the user meets them."""

import asyncio

import pytest

from omk.api import OmkError
from omk.api.ui import plain
from tests.extensions.checkpoints.conftest import recorded
from tests.support.server import Call, Gate, Say
from tests.support.setup import ROOT
from tests.support.ui import ScriptedUI
from tests.support.wait import eventually

TEN = "".join(f"{n}\n" for n in range(1, 11))


async def test_undo_and_redo_walk_through_runs(desk):
    desk.write(a="0", gone="here")
    await desk.run("echo -n 1 >a; rm gone", Call("write", path="src/b", content="b"), prompt="one")
    await desk.run(prompt="chat")
    await desk.run("echo -n 2 >a", prompt="two")
    states = [
        (["one", "chat", "two"], {"a": "2", "src/b": "b"}),
        (["one", "chat"], {"a": "1", "src/b": "b"}),
        (["one"], {"a": "1", "src/b": "b"}),
        ([], {"a": "0", "gone": "here"}),
    ]
    for expected in states[1:]:
        await desk.type("/undo")
        assert (desk.prompts, desk.files()) == expected
    assert not (desk.cwd / "src").exists()
    assert desk.user.draft == "one"
    assert "Took back “one”. Restored a, gone. Deleted src/b. /redo returns." in desk.user.notices
    with pytest.raises(OmkError, match="nothing to undo"):
        await desk.type("/undo")

    for expected in states[2::-1]:
        await desk.type("/redo")
        assert (desk.prompts, desk.files()) == expected
    assert desk.user.draft == ""
    with pytest.raises(OmkError, match="nothing to redo"):
        await desk.type("/redo")
    for expected in states[1:]:
        await desk.type("/undo")
        assert (desk.prompts, desk.files()) == expected


async def test_a_new_run_ends_redo_and_a_draft_is_kept(desk):
    await desk.run("touch a")
    desk.user.draft = "my draft"
    await desk.type("/undo")
    await desk.run("touch b", prompt="other")
    with pytest.raises(OmkError, match="nothing to redo"):
        await desk.type("/redo")
    assert (desk.user.draft, desk.files()) == ("my draft", {"b": ""})


async def test_changes_by_hand_are_kept_and_merged(desk):
    desk.write(a=TEN, b="b")
    await desk.run("sed -i s/^1$/model/ a")
    desk.write(a=desk.files()["a"].replace("9", "mine"), b="mine", c="mine")
    mixed = desk.files()
    await desk.type("/undo")
    assert desk.files() == {"a": TEN.replace("9", "mine"), "b": "mine", "c": "mine"}
    await desk.type("/redo")
    assert desk.files() == mixed


async def test_what_the_user_changes_while_the_model_thinks_is_theirs(desk):
    desk.write(a=TEN)
    gate = Gate()
    second = Say(calls=[Call("bash", command="sed -i s/^2$/two/ a")], gate=gate)
    run = asyncio.create_task(desk.run("sed -i s/^1$/one/ a", second))
    await gate.arrival()
    await recorded(desk)
    desk.write(a=desk.files()["a"].replace("9", "mine"), notes="mine")
    gate.release()
    await run
    await desk.type("/undo")
    assert desk.files() == {"a": TEN.replace("9", "mine"), "notes": "mine"}


@pytest.mark.parametrize(
    ("answer", "prompts", "expected"),
    [
        ("keep those", [], {"a": "mine", "b": "old"}),
        ("overwriting", [], {"a": "old", "b": "old"}),
        ("Leave all", [], {"a": "mine", "b": "model"}),
        (None, ["work"], {"a": "mine", "b": "model"}),
    ],
)
async def test_a_clash_is_asked_about_and_each_answer_can_be_taken_back(
    desk, answer, prompts, expected
):
    desk.write(a="old", b="old")
    await desk.run("echo -n model | tee a b")
    desk.write(a="mine")
    await desk.type("/undo", answer)
    assert desk.user.asked == ["Your own changes clash with the restore: a."]
    assert (desk.prompts, desk.files()) == (prompts, expected)
    if answer:
        await desk.type("/redo")
        assert (desk.prompts, desk.files()) == (["work"], {"a": "mine", "b": "model"})
        await desk.type("/undo overwrite")
        assert desk.files() == {"a": "old", "b": "old"}


async def test_a_redo_that_overwrote_can_be_undone(desk):
    desk.write(a="old")
    await desk.run("echo -n model >a")
    await desk.type("/undo")
    desk.write(a="mine")
    await desk.type("/redo overwrite")
    assert desk.files() == {"a": "model"}
    await desk.type("/undo")
    assert (desk.prompts, desk.files()) == ([], {"a": "mine"})


async def test_a_file_saved_while_the_question_is_open_is_not_overwritten(desk):
    desk.write(a="old")
    await desk.run("echo -n model >a")
    desk.write(a="mine")
    with pytest.raises(OmkError, match=r"Not restored: a \(it has changed meanwhile\)"):
        await desk.type("/undo", lambda _: desk.write(a="newer") or "overwriting")
    assert (desk.prompts, desk.files()) == (["work"], {"a": "newer"})


async def test_undo_stops_a_running_command_and_takes_back_its_changes(desk):
    desk.server.script(Call("bash", command="touch half; sleep 60"))
    await desk.session.submit("go")
    await eventually((desk.cwd / "half").exists)
    await desk.type("/undo")
    assert (desk.prompts, desk.files(), desk.session.running) == ([], {}, False)


async def test_a_steered_run_is_taken_back_whole(desk):
    await desk.run(prompt="earlier")
    gate = Gate()
    first = Say(calls=[Call("bash", command="touch a")], gate=gate)
    run = asyncio.create_task(desk.run(first, "touch b"))
    await gate.arrival()
    await desk.session.submit("and b", deliver="steer")
    gate.release()
    await run
    assert desk.prompts == ["earlier", "work", "and b"]
    await desk.type("/undo")
    assert (desk.prompts, desk.files(), desk.user.draft) == (["earlier"], {}, "work")


async def test_tree_shows_the_changes_and_restores_another_branch(desk):
    desk.write(a="0\n")
    await desk.run("echo left >a; touch l", prompt="left")
    await desk.type("/undo")
    await desk.run("echo right >a; touch r", prompt="right")

    def look(question):
        assert "-right\n+left\n" in question.preview("Restore 3 files")
        return "Read the whole diff"

    await desk.type("/tree", "left done", "No summary", look, "Restore 3 files")
    assert "diff --git a/r b/r" in desk.user.shown[0]
    assert (desk.prompts, desk.files()) == (["left"], {"a": "left\n", "l": ""})
    await desk.type("/undo")
    assert (desk.prompts, desk.files()) == (["right"], {"a": "right\n", "r": ""})


async def test_tree_restores_a_point_inside_a_run(desk):
    await desk.run("touch first", "touch second")
    await desk.type("/tree", "touch first", "No summary", "Restore 1 file")
    assert desk.files() == {"first": ""}
    await desk.run("touch third", prompt="more")
    await desk.type("/tree", "you work", "No summary", "Restore 2 files")
    assert desk.files() == {}


async def test_files_that_were_left_can_be_restored_by_a_later_move(desk):
    await desk.run(prompt="hello")
    await desk.run("touch a", prompt="make")
    await desk.type("/tree", "you make", "No summary", None)
    assert desk.prompts == ["hello", "make"]
    await desk.type("/tree", "you make", "No summary", "Leave all")
    assert (desk.prompts, desk.files()) == (["hello"], {"a": ""})
    await desk.type("/tree", "you hello", "No summary", "Restore 1 file")
    assert desk.files() == {}


async def test_a_move_by_an_extension_neither_asks_nor_touches_files(desk):
    await desk.run("touch a")
    assert await desk.session.ctx.navigate(None)
    assert (desk.prompts, desk.files(), desk.user.asked) == ([], {"a": ""}, [])


async def test_a_blocked_move_leaves_the_files(open_desk):
    from omk.api import Block

    desk = await open_desk(extensions=[lambda x: x.on("session_before_tree")(lambda *_: Block())])
    await desk.run("touch a")
    await desk.type("/undo")
    assert (desk.prompts, desk.files()) == (["work"], {"a": ""})


async def test_diff_covers_the_last_run_the_session_or_a_path(desk):
    desk.write(a="old\n")
    await desk.run("echo new >a")
    desk.write(mine="by hand")
    await desk.run("mkdir src; echo b >src/b; echo c >c")
    for line in ("/diff", "/diff session", "/diff session src"):
        await desk.type(line)
    last, whole, part = desk.user.shown
    assert last.startswith("The last run changed 2 files") and "a/a" not in last
    assert whole.startswith("This session changed 3 files") and "-old\n+new\n" in whole
    assert "mine" not in whole
    assert part.count("diff --git") == 1 and "+++ b/src/b" in part
    await desk.run()
    await desk.type("/diff")
    assert desk.user.notices[-1].startswith("The last run changed no files.")


async def test_the_panel_follows_runs_undo_and_a_resume(desk, open_desk):
    def panel(desk):
        shown = desk.session.panels.all()["changes"]
        return [plain(shown.summary), *(f"{plain(r.left)} {plain(r.right)}" for r in shown.rows)]

    desk.write(a="1\n2\n")
    assert panel(desk) == ["none"]
    await desk.run(r"printf '1\n3\n4\n' >a", r"printf 'x\0' >b")
    expected = ["2 files +2 −1", "b binary", "a +2 −1"]
    await eventually(lambda: panel(desk) == expected)
    await desk.type(desk.session.panels.all()["changes"].command)
    assert "+4" in desk.user.shown[0]
    await desk.type("/undo")
    await eventually(lambda: panel(desk) == ["none"])
    await desk.type("/redo")
    await desk.session.close()
    again = await open_desk(continue_recent=True)
    await eventually(lambda: "changes" in again.session.panels.all())
    assert panel(again) == expected


async def test_a_clone_can_undo_what_the_original_did(desk):
    await desk.run("touch a")
    await desk.type("/clone")
    await desk.type("/undo")
    assert desk.files() == {}


async def test_the_service(desk):
    snapshots = desk.snapshots
    desk.write(a="1\n", b="b\n")
    first = await snapshots.current()
    await desk.run("echo 2 >a; mv b c")
    second = await snapshots.current()
    assert await snapshots.root() == desk.cwd
    changes = [(change.path, change.kind) for change in await snapshots.changes(first, second)]
    assert changes == [("a", "modified"), ("b", "deleted"), ("c", "added")]
    assert (await snapshots.diff(first, second, ["a"])).endswith("@@ -1 +1 @@\n-1\n+2\n")
    assert (await snapshots.changes(first, first), await snapshots.diff(first, first)) == ([], "")

    assert await snapshots.restore(first) == second
    assert await snapshots.current() == first
    await desk.type("/undo")  # the restore
    assert (desk.prompts, await snapshots.current()) == (["work"], second)
    await desk.type("/undo")  # the run
    assert await snapshots.current() == first
    for id in ("0" * 40, "--output=x", "../HEAD"):
        with pytest.raises(OmkError, match="pruned"):
            await snapshots.restore(id)


async def test_a_restore_between_turns_belongs_to_the_run(open_desk):
    from omk.api import Continue

    async def roll_back(event, ctx):
        if event.continuations:
            return None
        await desk.snapshots.restore(start)
        return Continue("try again")

    desk = await open_desk(extensions=[lambda omk: omk.on("before_stop")(roll_back)])
    desk.write(a="0")
    start = await desk.snapshots.current()
    await desk.run("echo -n bad >a; touch junk", Say("first try"), "echo -n good >a")
    assert desk.files() == {"a": "good"}
    await desk.type("/undo")
    assert (desk.prompts, desk.files()) == ([], {"a": "0"})


async def test_the_example_in_the_manual(open_desk, tmp_path):
    manual = (ROOT / "docs" / "undo.md").read_text()
    (tmp_path / "attempt.py").write_text(manual.split("```python\n")[1].split("```")[0])
    desk = await open_desk(extensions=[tmp_path / "attempt.py"])
    await desk.type("/try touch a")
    assert (desk.user.notices, desk.files()) == (["added a"], {})


async def test_a_sub_agent_that_works_after_the_run_is_recorded(desk):
    await desk.run(prompt="delegate")
    agent = await desk.session.ctx.spawn("helper")
    desk.server.script(Call("bash", command="touch theirs"), "done")
    await agent.run("work")
    await desk.run("touch ours", prompt="later")
    await desk.type("/undo")
    assert desk.files() == {"theirs": ""}
    await desk.type("/undo")
    assert desk.files() == {}


async def test_undo_stops_a_sub_agent_in_the_background(desk):
    await desk.run(prompt="delegate")
    agent = await desk.session.ctx.spawn("helper")
    desk.server.script(Call("bash", command="touch half; sleep 60"))
    working = asyncio.create_task(agent.run("work"))
    await eventually((desk.cwd / "half").exists)
    await desk.type("/undo")
    await asyncio.gather(working, return_exceptions=True)
    assert (desk.files(), desk.user.asked) == ({}, [])


async def test_redo_typed_after_the_prompt_that_came_back(make_session, configured, project):
    configured.script(Call("write", path="made", content=""), "done")
    session = await make_session(ui=ScriptedUI())
    await session.prompt("make it")
    await session.submit("/undo")
    await session.submit(f"{session.ui.text}/redo")
    await eventually((project / "made").exists)
    assert len(configured.requests) == 2
