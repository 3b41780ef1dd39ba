"""omk and the real pi continue each other's sessions."""

import pytest

from omk.sessions.entries import UnknownEntry
from omk.sessions.store import SessionStore
from tests.sessions.build import stored
from tests.sessions.desk import Desk
from tests.support.request import ANTHROPIC, COMPLETIONS
from tests.support.server import Call, Say


def conversation(request):
    return [(m.role, m.text, m.thinking, [c.arguments for c in m.calls]) for m in request.messages]


@pytest.mark.parametrize("api", [COMPLETIONS, ANTHROPIC])
async def test_pi_continues_the_branch_that_omk_left(
    pi, make_session, configure, server, project, api
):
    configure(api)
    pi.configure(api)
    desk = await Desk.open(make_session, server, project)
    work = Say("On it.", thinking="Hm.", calls=[Call("bash", command="touch a; echo made")])
    await desk.run(work, prompt="kept")
    await desk.run("touch b", prompt="undone")
    await desk.type("/undo")
    await desk.type("/name ours")
    await desk.run(prompt="last")
    before, path = conversation(server.last), desk.session.tree.path
    await desk.session.close()

    server.script("from pi")
    done = pi.run("--session", path, "-p", "to pi")
    assert done.stdout == "from pi\n", done.stderr
    assert conversation(server.last)[:-2] == before
    assert server.last.user_texts == ["kept", "last", "to pi"]

    again = await Desk.open(make_session, server, project, session=path)
    await again.run(prompt="back")
    assert server.last.user_texts == ["kept", "last", "to pi", "back"]
    for _ in range(4):
        await again.type("/undo")
    assert (again.session.tree.name, again.files()) == ("ours", {})


def test_omk_continues_what_pi_wrote_and_keeps_every_line(pi, configured, run_omk, project):
    (project / "a").write_text("alpha")
    server = configured
    pi.configure(settings={"compaction": {"keepRecentTokens": 1}})
    server.script("ancient reply", Say(thinking="Hm.", calls=[Call("read", path="a")]), "It is.")
    with pi.start("--mode", "rpc") as running:
        running.call("prompt", message="ancient prompt")
        running.expect("agent_end")
        running.call("prompt", message="read a")
        running.expect("agent_end")
        server.fallback = "PI SUMMARY"
        assert running.call("compact")["success"]
        server.script(Say(thinking="Again.", calls=[Call("read", path="a")]), "Still is.")
        running.call("prompt", message="read it again")
        running.expect("agent_end")
        running.call("bash", command="echo by hand")
        running.call("set_session_name", name="theirs")
    (path,) = pi.agent_dir.glob("sessions/*/*.jsonl")
    before = path.read_bytes()

    server.script("from omk")
    done = run_omk("--session", path, "-p", "to omk")
    assert (done.stdout, done.stderr) == ("from omk\n", "")
    sent = server.last
    assert "PI SUMMARY" in sent.text and "by hand" in sent.text and "ancient reply" not in sent.text
    assert sent.results == ["alpha"] and path.read_bytes().startswith(before)
    tree = SessionStore(project, project).read(path)
    unknown = {e.id for e in tree.entries if isinstance(e, UnknownEntry)}
    assert {row["message"]["role"] for row in stored(path) if row["id"] in unknown} <= {"system"}
    assert tree.name == "theirs"

    server.script("pi again")
    assert pi.run("-c", "-p", "back").stdout == "pi again\n"
    assert server.last.user_texts[-2:] == ["to omk", "back"]
