"""The loop, through a real session and the scripted server."""

import asyncio
import random
from itertools import pairwise

import pytest

from omk import OmkError
from omk.api import Amend, Block, Image, ToolError, ToolResult, tool
from tests.support.process import is_alive
from tests.support.server import APIS, Call, Cut, Fail, Gate, Say
from tests.support.ui import ScriptedUI
from tests.support.wait import eventually


def record(session, *kinds):
    seen = []
    session.subscribe(lambda event: seen.append(event) if event.type.startswith(kinds) else None)
    return seen


async def test_calls_run_side_by_side_and_are_answered_in_order(make_session, server):
    both = asyncio.Barrier(2)

    async def meet(name: str):
        """Wait for the other call."""
        await both.wait()
        return name

    server.script(Say(calls=[Call("meet", name="a"), Call("meet", name="b")]), "done")
    assert await (await make_session(tools=[meet])).prompt("go") == "done"
    assert server.last.results == ["a", "b"]


async def test_a_sequential_tool_makes_the_batch_take_turns(make_session, server):
    async def slow():
        """Yield."""
        await asyncio.sleep(0)

    server.script(Say(calls=[Call("slow"), Call("slow")]), "done")
    session = await make_session(tools=[tool(slow, sequential=True)])
    seen = record(session, "tool_execution")
    await session.prompt("go")
    assert [event.type.rpartition("_")[2] for event in seen] == ["start", "end", "start", "end"]


@pytest.mark.parametrize(
    ("call", "finish", "told"),
    [
        (Call("write", raw='{"path":"f","content":"hal'), "length", "did not run"),
        (Call("write", raw='{"path":"f","content":"hal'), "stop", "did not run"),
        (Call("write", raw="[1]"), None, "did not run"),
        (Call("write", path="f"), None, "content"),
        (Call("write", path="f", content="x", mode="a"), None, "mode"),
        (Call("wrote", path="f", content="x"), None, "Available tools: read, bash, edit"),
    ],
)
async def test_a_bad_call_goes_back_and_never_runs(
    make_session, server, project, call, finish, told
):
    server.script(Say(calls=[call], finish=finish), "sorry")
    await (await make_session()).prompt("go")
    assert told in server.last.results[0] and not (project / "f").exists()


async def test_whatever_a_tool_does_it_gets_one_result(make_session, server):
    def act(how: str):
        """Misbehave."""
        if how == "fail":
            raise ToolError("no luck")
        if how == "exit":
            raise SystemExit(3)
        return {"crash": lambda: 1 / 0, "nothing": lambda: None, "json": lambda: {"a": 1}}[how]()

    ways = ["fail", "exit", "crash", "nothing", "json"]
    server.script(Say(calls=[Call("act", how=how) for how in ways]), "done")
    await (await make_session(tools=[act])).prompt("go")
    assert server.last.results == [
        "no luck",
        "RuntimeError: raised SystemExit(3)",
        "ZeroDivisionError: division by zero",
        "(no output)",
        '{"a":1}',
    ]


async def test_a_tool_can_end_the_run(make_session, server):
    def hand_in():
        """Finish."""
        return ToolResult([], terminate=True)

    server.script(Call("hand_in"))
    await (await make_session(tools=[hand_in])).prompt("go")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("mode", "sent"),
    [("one-at-a-time", [["s1"], ["s2"], ["f1"], ["f2"]]), ("all", [["s1", "s2"], ["f1", "f2"]])],
)
async def test_steering_comes_before_follow_ups(make_session, server, mode, sent):
    server.script(Say(calls=[Call("bash", command="true")], gate=(gate := Gate())))
    server.fallback = "ok"
    session = await make_session(settings={"steeringMode": mode, "followUpMode": mode})
    await session.submit("go")
    await gate.arrival()
    with pytest.raises(OmkError, match="already processing"):
        await session.submit("neither")
    for text in ("f1", "s1", "f2", "s2"):
        assert (
            await session.submit(text, deliver="steer" if "s" in text else "followUp") == "queued"
        )
    gate.release()
    await session.wait()
    texts = ["\n".join(request.user_texts).split() for request in server.requests]
    assert [now[len(before) :] for before, now in pairwise(texts)] == sent


async def test_an_abort_ends_children_answers_every_call_and_keeps_the_queue(
    make_session, server, project
):
    stubborn = "sh -c 'trap \"\" TERM; sleep 60' & echo $! >pid; echo begun; wait"
    server.script(Say(calls=[Call("bash", command=stubborn), Call("bash", command="sleep 60")]))
    session = await make_session()
    updates = record(session, "tool_execution_update")
    await session.submit("go")
    await eventually(lambda: any("begun" in str(x.partial_result) for x in updates))
    await session.submit("later", deliver="followUp")
    await session.abort()
    await eventually(lambda: not is_alive(int((project / "pid").read_text())))
    assert len(server.requests) == 1 and len(session.queues.take_back()) == 1
    server.script("ok")
    await session.prompt("again")
    assert [text.split() for text in server.last.results] == [
        ["begun", "Operation", "aborted"],
        ["Operation", "aborted"],
    ]


async def test_an_abort_hangs_up_on_the_provider(make_session, server):
    server.script(Say("a long answer", gate=(gate := Gate(1))))
    session = await make_session()
    await session.submit("go")
    await gate.arrival()
    await session.abort()
    await eventually(gate.dropped.is_set)
    assert session.tree.context()[-1].stop_reason == "aborted"


@pytest.mark.parametrize("api", APIS)
async def test_property_an_abort_at_any_event_leaves_a_valid_session(
    make_session, configure, server, api
):
    configure(api)
    chance, left = random.Random(api), 0

    def reply(request):
        if request.messages[-1].role == "tool" and chance.random() < 0.5:
            return Say("done", thinking="so")
        calls = [Call("read", path=str(chance.random())) for _ in range(chance.randint(1, 3))]
        return Say("look", thinking="hm", calls=calls, chunk=40)

    def count_down(event):
        nonlocal left
        if (left := left - 1) == 0:
            session.ctx.abort()

    server.fallback = reply
    session = await make_session(settings={"compaction.enabled": False})
    session.subscribe(count_down)
    edges = record(session, "agent_start", "agent_end", "agent_settled")
    for moment in range(1, 45):
        left = moment
        await session.submit(f"go {moment}")
        await session.wait()
    assert [event.type for event in edges] == ["agent_start", "agent_end", "agent_settled"] * 44
    assert len(server.requests) > 30 and not server.problems


async def test_a_rate_limit_is_waited_out_as_the_provider_asks(make_session, server):
    server.script(Fail(429, headers={"Retry-After": "1"}), Say("par", cut=Cut(1)), "whole")
    session = await make_session()
    seen = record(session, "auto_retry")
    assert await session.prompt("go") == "whole"
    assert seen[0].delay_ms == 1000 and server.requests[1].time - server.requests[0].time >= 1
    assert (seen[-1].success, seen[-1].attempt, server.last.roles) == (True, 2, ["user"])


async def test_escape_ends_the_wait(make_session, server):
    server.script(Fail(429, headers={"Retry-After": "50"}))
    session = await make_session()
    seen = record(session, "auto_retry")
    await session.submit("go")
    await eventually(lambda: seen)
    await session.abort()
    assert seen[-1].final_error == "Retry cancelled" and len(server.requests) == 1


@pytest.mark.parametrize(
    ("failure", "tries", "message"),
    [
        (Fail(503), 4, "503"),
        (Fail(429, headers={"Retry-After": "864000"}), 1, "reset in 240h.*--wait-for-limits"),
        (Fail(429, headers={"Retry-After": "300"}), 1, "maxRetryDelayMs"),
        (Fail(429, "Limit 30000 tokens per minute"), 4, "429"),
        (Fail(401), 1, "401"),
    ],
)
async def test_retries_are_bounded(make_session, server, failure, tries, message):
    server.fallback = failure
    with pytest.raises(OmkError, match=message):
        await (await make_session()).prompt("go")
    assert len(server.requests) == tries


async def test_a_call_inside_thinking_is_nudged_and_then_an_error(make_session, server):
    server.fallback = Say(thinking='<tool_call>{"name": "read"}</tool_call>')
    with pytest.raises(OmkError, match="inside its reasoning"):
        await (await make_session()).prompt("go")
    assert len(server.requests) == 3


async def test_after_a_413_old_images_become_placeholders(make_session, server):
    picture = Image("iVBORw0KGgo" + "A" * 40_001, "image/png")
    server.max_bytes = 100_000
    server.fallback = "seen"
    session = await make_session(ui=(ui := ScriptedUI()))
    for _ in range(3):
        assert await session.prompt("look", [picture]) == "seen"
    assert [len(m.images) for m in server.last.messages if m.role == "user"] == [0, 0, 1]
    assert "newest 1 of 3 images" in ui.said


async def test_the_users_message_is_on_disk_before_the_request(make_session, server):
    session = await make_session()
    server.script(lambda _: str("remember me" in session.tree.path.read_text()))
    assert await session.prompt("remember me") == "True"
    assert session.tree.path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("command", "other", "alone"),
    [
        ("ln -s elsewhere link", Call("read", path="link"), True),
        ("cat a", Call("write", path="b", content=""), True),
        ("cat a", Call("read", path="b"), False),
    ],
)
async def test_a_call_is_judged_after_a_command_that_could_change_its_meaning(
    make_session, server, command, other, alone
):
    """A command can turn a path that the guards have passed into a link to one they would not."""
    order = []

    def activate(omk):
        omk.on("tool_check")(lambda event, ctx: order.append(f"judged {event.tool_name}"))
        omk.on("tool_result")(lambda event, ctx: order.append(f"ran {event.tool_name}"))

    server.script(Say(calls=[Call("bash", command=command), other]), "done")
    await (await make_session(extensions=[activate])).prompt("go")
    assert (order.index("ran bash") < order.index(f"judged {other.name}")) == alone


def unsure(arguments, cwd):
    raise KeyError("path")


@pytest.mark.parametrize(
    ("event", "decision", "effects", "said"),
    [
        ("tool_run_start", Block("no snapshot"), None, "no snapshot"),
        ("tool_check", Amend({}), None, "The call did not run: guards keep changing its input."),
        ("tool_check", None, unsure, "The call did not run: KeyError: 'path'"),
    ],
    ids=["refused at its start", "amended for ever", "its effects cannot be told"],
)
async def test_a_call_that_the_guards_have_not_settled_does_not_run(
    make_session, server, event, decision, effects, said
):
    ran = []

    def activate(omk):
        omk.on(event)(lambda event, ctx: decision)
        omk.tool(lambda: ran.append(True), name="act", description="Act.", effects=effects)

    server.script(Call("act"), "done")
    await (await make_session(extensions=[activate])).prompt("go")
    assert server.last.results == [said] and not ran
