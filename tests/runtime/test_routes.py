import json
import socket

import pytest

from omk import OmkError
from omk.api import RouteSwitch
from omk.commands.builtin import install_all
from omk.runtime.models import health
from tests.support.process import json_lines
from tests.support.request import ANTHROPIC, COMPLETIONS
from tests.support.server import Call, Cut, Fail, Gate, Say, ScriptedServer, Usage
from tests.support.ui import ScriptedUI


@pytest.fixture
def spare():
    with ScriptedServer() as scripted:
        yield scripted
    assert not scripted.problems


@pytest.fixture
def routed(configured, spare, agent_dir, monkeypatch):
    """`one/a` speaks Anthropic's API on `server`; `two/b` and `three/c` are on `spare`."""
    monkeypatch.setattr(health, "_known", {})

    def write(first=None, small={}, **settings):  # noqa: B006
        def provider(url, api, id, **fields):
            model = {"id": id, "reasoning": True, "cost": {"input": 1, "output": 2}, **fields}
            return {"baseUrl": url, "api": api, "apiKey": "key-of-" + id * 9, "models": [model]}

        providers = {
            "one": provider(first or configured.base_url(ANTHROPIC), ANTHROPIC, "a"),
            "two": provider(spare.base_url(), COMPLETIONS, "b", **small),
            "three": provider(spare.base_url(), COMPLETIONS, "c"),
        }
        (agent_dir / "models.json").write_text(json.dumps({"providers": providers}))
        base = {"routes": {"main": ["one/a:high", "two/b"]}, "retry": {"baseDelayMs": 1}}
        (agent_dir / "settings.json").write_text(json.dumps(base | settings))

    write()
    return write


def switches(session):
    seen = []
    session.subscribe(lambda e: seen.append(e) if isinstance(e, RouteSwitch) else None)
    return seen


def step(request):
    """Two commands and then an answer, whichever server is asked."""
    done = len(request.results)
    call = Call("bash", command=f"echo {done} >>log")
    return Say(thinking="hm", calls=[call]) if done < 2 else Say("finished")


FAULTS = {
    "rate limit": lambda: Fail(429, headers={"Retry-After": "864000"}),
    "quota spent": lambda: Fail(429, "You exceeded your current quota", code="insufficient_quota"),
    "server error": lambda: Fail(503),
    "key refused": lambda: Fail(401),
    "stream cut": lambda: Say(
        "half an ans", calls=[Call("bash", command="echo x >>log")], cut=Cut(4)
    ),
    "stalled": lambda: Say("half", gate=Gate(1)),
}


@pytest.mark.parametrize("at", range(3))
@pytest.mark.parametrize("reason", FAULTS)
async def test_a_fault_at_any_step_moves_on_and_runs_no_tool_twice(
    routed, server, spare, make_session, project, reason, at
):
    routed(**({"httpIdleTimeoutMs": 700} if reason == "stalled" else {}))
    server.script(*[step] * at, FAULTS[reason]())
    spare.fallback = step
    session = await make_session(ui=(ui := ScriptedUI()))
    seen = switches(session)
    assert await session.prompt("go") == "finished"
    assert (project / "log").read_text() == "0\n1\n"
    assert seen == [RouteSwitch("main", "one/a", "two/b", reason)]
    assert ui.said == f"warning: Route main: one/a → two/b ({reason})"
    assert len(server.requests) == at + 1 and "half" not in spare.last.text
    assert [entry["reason"] for entry in session.ctx.stored("omk.switch")] == [reason]


def test_a_refused_connection_moves_on_and_json_mode_says_so(routed, spare, run_omk):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        routed(f"http://127.0.0.1:{closed.getsockname()[1]}")
        spare.script("hello")
        done = run_omk("--mode", "json", "--route", "MAIN", "hi")
    switch = {"route": "main", "fromModel": "one/a", "toModel": "two/b", "reason": "unreachable"}
    assert (done.returncode, done.stderr) == (0, "")
    assert {"type": "route_switch", **switch} in json_lines(done.stdout)


@pytest.mark.parametrize(("status", "asked"), [(429, 1), (401, 2)])
def test_another_process_avoids_a_failed_model_unless_its_key_may_differ(
    routed, server, spare, run_omk, status, asked
):
    server.fallback, spare.fallback = Fail(status), "hello"
    assert [run_omk("-p", "hi").stdout for _ in range(2)] == ["hello\n"] * 2
    assert len(server.requests) == asked


async def test_a_model_cools_down_for_every_session_and_is_tried_again_later(
    routed, server, spare, make_session
):
    server.script(Fail(503), "back")
    spare.script("one", "two")
    first, second = await make_session(), await make_session()
    await first.prompt("hi")
    assert await second.prompt("hi") == "two" and len(server.requests) == 1
    rows = first.panels.all()["route"].rows
    assert "server error" in str(rows[1]) and "cooling" in str(rows[1])
    assert "first token" in str(rows[3])

    failed = health.health_of(first.route.chain.links[0].model)
    failed._until = 0
    failed._shared.start(0, "server error")
    seen = switches(first)
    assert await first.prompt("again") == "back"
    assert [event.reason for event in seen] == ["cooled down"] and first.ctx.thinking == "high"


async def test_when_all_fail_rounds_are_bounded_and_nothing_leaves_the_chain(
    routed, server, spare, make_session
):
    server.fallback, spare.fallback = Fail(503), Fail(401)
    session = await make_session(ui=ScriptedUI())
    with pytest.raises(OmkError, match="503"):
        await session.prompt("hi")
    assert len(server.requests) == 4
    assert [request.model for request in spare.requests] == ["b"]


async def test_a_cooling_model_is_asked_when_no_other_is_left(routed, server, spare, make_session):
    server.script(Fail(503), "still here")
    spare.script("fine", Fail(401))
    session = await make_session(ui=ScriptedUI())
    await session.prompt("hi")
    assert await session.prompt("again") == "still here"


async def test_a_bad_request_is_not_passed_along(routed, server, spare, make_session):
    server.script(Fail(400, "no such tool type"))
    with pytest.raises(OmkError, match="no such tool type"):
        await (await make_session()).prompt("hi")
    assert not spare.requests


async def test_moving_to_a_smaller_window_compacts_first(routed, server, spare, make_session):
    routed(small={"contextWindow": 8192, "maxTokens": 1000})
    server.script(*["word " * 1500] * 5, Fail(503))
    spare.max_tokens = 8192
    spare.fallback = lambda request: "done" if request.tools else "notes"
    session = await make_session(ui=ScriptedUI())
    for number in range(5):
        await session.prompt(f"question {number}")
    assert await session.prompt("last") == "done"
    assert all(request.tokens <= 8192 for request in spare.requests)


async def test_summaries_use_the_route_named_for_them(routed, server, spare, make_session):
    routed(compaction={"route": "cheap"}, routes={"main": ["one/a"], "cheap": ["two/b", "three/c"]})
    server.script("one", "two")
    spare.script(Fail(500), Say("notes", usage=Usage(1_000_000)))
    session = await make_session(ui=(ui := ScriptedUI()))
    install_all(session)
    await session.prompt("first")
    await session.prompt("second")
    await session.prompt("/compact")
    assert [request.model for request in spare.requests] == ["b", "c"]
    await session.prompt("/cost")
    assert "| `three/c` | 1 | 1.0M" in ui.shown[0] and "| `summary` | 1 |" in ui.shown[0]


def test_a_resumed_session_keeps_its_route(routed, server, spare, run_omk):
    routed(routes={"main": ["one/a"], "other": ["three/c", "main"]})
    spare.script("one", Fail(503))
    server.script("two")
    assert run_omk("-p", "--model", "other", "hi").stdout == "one\n"
    done = run_omk("-c", "-p", "again")
    assert done.stdout == "two\n"
    assert done.stderr == "Warning: Route other: three/c → one/a (server error)\n"


async def test_the_route_command_chooses_and_saves(routed, spare, make_session, agent_dir):
    routed(routes={"main": ["one/a"], "other": ["three/c:low"]})
    session = await make_session(ui=(ui := ScriptedUI("other")))
    install_all(session)
    await session.prompt("/route")
    assert [row.strip("● ") for row in ui.questions[0][1]] == [
        "main",
        "other",
        "fast",
        "standard",
        "deep",
    ]
    assert (session.ctx.route, session.ctx.model.ref, session.ctx.thinking) == (
        "other",
        "three/c",
        "low",
    )
    assert (await make_session()).ctx.route == "other"
    await session.prompt("/model two/b")
    later = await make_session()
    assert (later.ctx.route, later.ctx.model.ref) == (None, "two/b")


@pytest.mark.parametrize(
    ("tier", "expected"),
    [("fast", "claude-haiku"), ("standard", "claude-sonnet"), ("deep", "claude-opus")],
)
async def test_tiers_stay_with_the_chosen_provider(make_session, monkeypatch, tier, expected):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-not-used")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-used")
    local = await make_session(model=tier)
    assert [link.model.ref for link in local.route.chain.links] == ["mock/mock"]
    hosted = await make_session(model="anthropic/claude-opus-4-8")
    await hosted.ctx.set_model(tier)
    assert hosted.ctx.model.id.startswith(expected)
    assert {link.model.provider for link in hosted.route.chain.links} == {"anthropic"}


@pytest.mark.parametrize(
    ("routes", "args", "message"),
    [
        ({"x": []}, [], '"x" in settings.json is empty'),
        ({"x": ["x"]}, [], "names itself (x → x)"),
        ({"x": ["y"], "y": ["one/a", "x"]}, [], "names itself (x → y → x)"),
        ({"x": ["one/a", "nosuchmodel"]}, [], 'Unknown model "nosuchmodel"'),
        ({"x": ["one/a", "two/zzz"]}, [], '"two/zzz"'),
        ({"x": "one/a"}, [], '"routes.*" must be a list'),
        ({"main": ["one/a"]}, ["--route", "mian"], "Did you mean main?"),
    ],
)
def test_a_bad_route_is_an_error_at_load(routed, server, run_omk, routes, args, message):
    routed(routes=routes)
    done = run_omk("-p", *args, "hi")
    assert done.returncode == 1 and message in done.stderr and not server.requests


def test_a_route_may_name_the_unknown_model_that_is_the_default(routed, server, run_omk):
    routed(routes={"fast": ["one/new"]}, defaultProvider="one", defaultModel="new")
    server.script("ok")
    assert run_omk("-p", "--model", "one/new", "hi").stdout == "ok\n"


async def test_an_outage_of_the_whole_route_shows_only_its_outcome(
    routed, server, spare, make_session
):
    server.script(Call("bash", command="true"), *[Fail(503)] * 5, "back")
    spare.fallback = Fail(503)
    session = await make_session(ui=(ui := ScriptedUI()))
    seen = switches(session)
    await session.prompt("go")
    assert len(seen) > 4
    moves = [notice.partition("main: ")[2].partition(" (")[0] for notice in ui.notices]
    assert moves == ["one/a → two/b", "two/b → one/a"]
