import pytest

from omk import OmkError
from tests.extensions.verify.rig import FIX, panel, verdict, write
from tests.support.calls import overwrite
from tests.support.server import Call

EVERY_TEST = "for t in tests/*.sh; do sh $t || exit 1; done"
NEW_TEST = overwrite("tests/test_name.sh", "test -e name\n")


@pytest.fixture
def passing(project):
    (project / "answer").write_text("42\n")


async def test_ultraqa_asks_no_model_if_all_is_well(checked, server, passing):
    await (session := await checked()).prompt("/ultraqa")
    assert verdict(session).startswith("Nothing changed: test already passes")
    assert not server.requests


async def test_tdd_must_see_the_test_fail_first(checked, server, passing):
    server.script(NEW_TEST, write("name", ""), "All at once.")
    server.script(Call("bash", command="rm name; echo true > tests/test_name.sh"), "Empty test.")
    server.script(NEW_TEST, "Red.", overwrite("tests/test_name.sh", "true\n"), "Weakened.")
    server.script(NEW_TEST, write("name", ""), "Green.")
    await (session := await checked()).prompt(f'/tdd "{EVERY_TEST}" add a name')
    rounds = [
        m.details["why"]
        for m in session.tree.context()
        if "why" in (getattr(m, "details", 0) or {})
    ]
    assert rounds == [
        "code was changed before the test had failed",
        "the new test does not fail",
        "the new test fails, as it should",
        "protected files changed (tests/test_name.sh)",
    ]
    assert verdict(session).startswith("Verified: the new test failed first")


async def test_tdd_needs_passing_checks_to_begin(checked, server):
    await (session := await checked()).prompt("tdd: add a name")
    assert "test failed already" in verdict(session) and not server.requests


async def test_autoresearch_keeps_only_what_helps(checked, server, project, passing):
    (project / "time").write_text("10")
    (project / "bench.sh").write_text("echo v2 took $(cat time) ms")
    for calls in (
        [overwrite("time", "8")],
        [overwrite("time", "9"), write("junk", "")],
        [overwrite("time", "1"), overwrite("answer", "0")],
        [overwrite("bench.sh", "echo 0")],
        [overwrite("time", "7.5")],
        [],
    ):
        server.script(*calls, "Tried.")
    await (session := await checked()).prompt('/autoresearch min "sh bench.sh" be quick')
    assert verdict(session).startswith("Verified: the number went from 10 to 7.5")
    assert (project / "answer").read_text() == "42\n" and not (project / "junk").exists()
    assert "took" in (project / "bench.sh").read_text()
    assert server.last.text.count("Your change was undone") == 3


async def test_autoresearch_does_not_take_noise_for_a_gain(checked, server, project, passing):
    (project / "time").write_text("10")
    count = project.parent / "count"
    noisy = f"echo >>{count}; echo $(($(cat time) + 2 - $(wc -l <{count}) % 3))"
    (project / "bench.sh").write_text(noisy)
    server.script(write("junk", ""), "Tried.", overwrite("time", "5"), "Tried.", "No idea.")
    await (session := await checked()).prompt('/autoresearch min "sh bench.sh"')
    assert verdict(session).startswith("Verified: the number went from 11 to 6")
    assert not (project / "junk").exists()


async def test_autoresearch_without_a_gain(checked, server, project, passing):
    server.script(write("junk", ""), "Tried.")
    session = await checked(settings={"verify": {"maxRounds": 1}})
    await session.prompt('/autoresearch max "echo 5"')
    assert "Not verified: nothing improved on 5" in verdict(session)
    assert not (project / "junk").exists()
    await session.prompt('/autoresearch max "echo none"')
    assert "prints no number" in verdict(session)
    with pytest.raises(OmkError, match="which way"):
        await session.prompt("/autoresearch be quick")


async def test_autoresearch_takes_back_only_the_models_change(checked, server, project, passing):
    def user_saves(request):
        (project / "notes").write_text("mine")
        return "Tried."

    (project / "time").write_text("10")
    server.script(overwrite("time", "11"), user_saves, overwrite("time", "9"), "Tried.", "No idea.")
    await (session := await checked()).prompt('/autoresearch min "cat time"')
    assert verdict(session).startswith("Verified: the number went from 10 to 9")
    assert (project / "notes").read_text() == "mine"


async def test_autoresearch_stops_at_a_change_that_may_be_the_users(
    checked, server, project, passing
):
    (project / "time").write_text("10")
    (project / "editor").write_text("echo mine >notes")
    server.script(Call("bash", command="echo 11 >time; sh editor"), "Tried.")
    session = await checked()
    session.ui.interactive = False
    await session.prompt('/autoresearch min "cat time"')
    assert verdict(session).startswith("Not verified: notes may hold your own work")
    assert "/undo overwrite" in verdict(session) and session.workspace.ending.exit_code
    assert [(project / x).read_text() for x in ("time", "notes")] == ["10", "mine\n"]


def todo(**items):
    return Call("todo", todos=[{"content": k, "status": v} for k, v in items.items()])


async def test_open_items_bring_the_model_back(checked, server):
    session = await checked(toolsets=["todo"])
    server.script(
        todo(a="completed", b="pending"), "Bye.", todo(a="completed", b="completed"), "End."
    )
    assert await session.prompt("go") == "End." and "- b" in server.requests[2].last_user_text
    server.script(todo(c="in_progress"), "Bye.", "Bye.", "An answer.")
    await session.prompt("more")
    assert "1 to-do open again" in session.ui.said and panel(session, "todo") == "0 of 1\n● c"
    assert await session.prompt("a question") == "An answer."
    for _ in range(2):
        await session.prompt("/undo")
    assert panel(session, "todo") == "2 of 2"


async def test_open_items_do_not_keep_the_checks_from_running(checked, server):
    server.script(todo(a="pending"), FIX, "Done.", "Really.")
    await (session := await checked(toolsets=["todo"])).prompt("/until fix it")
    assert verdict(session) == "Verified, with caveats: test passed.\n1 to-do still open."


async def test_a_hook_can_refuse_to_close_an_item(checked, server):
    hooks = {"TaskCompleted": [{"hooks": [{"command": "echo not yet >&2; exit 2"}]}]}
    server.script(todo(a="completed"), "Done.")
    await (await checked(toolsets=["todo"], settings={"hooks": hooks})).prompt("go")
    assert server.last.results == ["The list was not changed. not yet"]
