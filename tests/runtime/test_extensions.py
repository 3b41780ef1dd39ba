import asyncio
import json
import threading
from dataclasses import dataclass
from textwrap import dedent
from typing import Annotated, Literal, Protocol

import pytest

from omk import OmkError
from omk.api import (
    Block,
    Continue,
    CustomMessage,
    Handled,
    Text,
    ToolCall,
    Usage,
    UserMessage,
    tool,
)
from omk.commands.builtin import install_all
from tests.support.process import json_lines
from tests.support.server import Call
from tests.support.ui import ScriptedUI
from tests.support.wait import eventually


@pytest.fixture
def extension(agent_dir):
    def write(name, source):
        path = agent_dir / "extensions" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(source).lstrip())
        return path

    return write


def test_the_signature_is_the_schema():
    @dataclass
    class Point:
        x: int

    def plot(ctx, at: list[Point], style: Annotated[Literal["dot", "line"], "How"] = "dot"):
        """Draw
        points."""

    made = tool(plot)
    point = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
    assert made.description == "Draw points." and made.parameters["required"] == ["at"]
    assert made.parameters["properties"] == {
        "at": {"type": "array", "items": point},
        "style": {"enum": ["dot", "line"], "description": "How", "default": "dot"},
    }


def test_files_packages_and_entry_points_are_found(configured, extension, run_omk, tmp_path):
    adds = "def activate(omk):\n    omk.tool(lambda: 1, name='{}', description='d')\n"
    extension("one.py", "async " + adds.format("one"))
    extension("two/inner.py", adds.format("two"))
    extension("two/__init__.py", "from .inner import activate")
    (tmp_path / "three.py").write_text(adds.format("three"))
    (tmp_path / "four.py").write_text(adds.format("four"))
    (info := tmp_path / "four-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: four\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[omk.extensions]\nfour = four:activate\n")
    configured.fallback = "ok"
    given, env = ["-e", tmp_path / "three.py", "-p", "hi"], {"PYTHONPATH": tmp_path}
    assert run_omk(*given, env=env).stderr == ""
    assert configured.last.tool_names[4:] == ["four", "one", "three", "two"]
    run_omk("-ne", *given, env=env)
    assert configured.last.tool_names[4:] == ["three"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ndef activate(omk:\n", "bad.py:2: SyntaxError"),
        ("import nowhere", "bad.py:1: ModuleNotFoundError"),
        ("raise SystemExit(0)", "bad.py:1: SystemExit"),
        ("x = 1", "no function activate"),
        ("def activate(omk):\n    omk.on('tool_cal')", 'Did you mean "tool_call"'),
        ("def activate(omk):\n    omk.tool(lambda: 1, name='t')\n    1/0", "bad.py:3: ZeroDiv"),
        ("def activate(omk):\n    omk.flag('model', '')", "--model already belongs to omk"),
    ],
)
def test_a_broken_one_is_named_and_omk_carries_on(configured, extension, run_omk, source, message):
    extension("bad.py", source)
    configured.script("fine")
    done = run_omk("-p", "hi")
    assert (done.returncode, done.stdout) == (0, "fine\n") and len(configured.last.tools) == 4
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("guard", [lambda e, c: 1 / 0, lambda e, c: {"block": False}])
async def test_a_guard_that_fails_blocks_the_call(make_session, server, project, guard):
    server.script(Call("bash", command="touch marker"), "done")
    session = await make_session(
        extensions=[lambda omk: omk.on("tool_call")(guard)], ui=ScriptedUI()
    )
    await session.prompt("go")
    assert "a guard failed" in server.last.results[0] and not (project / "marker").exists()


async def test_a_blocking_tool_leaves_the_loop_free(make_session, server):
    release, entered = threading.Event(), threading.Event()

    def block(ctx, progress):
        """Wait."""
        progress("waiting")
        entered.set()
        release.wait(30)
        return ctx.ui.input("Name?")

    server.script(Call("block"), "done")
    session = await make_session(tools=[block], ui=ScriptedUI("Ada"))
    await session.submit("go")
    await eventually(entered.is_set)
    release.set()
    await session.wait()
    assert server.last.results == ["Ada"]


@pytest.mark.parametrize("mode", ["text", "json"])
def test_a_stray_print_never_reaches_stdout(configured, extension, run_omk, mode):
    source = """
        import os
        print("noise")
        def activate(omk):
            omk.on("turn_start")(lambda event, ctx: os.system("echo noise") or None)
    """
    extension("loud.py", source)
    configured.script("fine")
    done = run_omk("--mode", mode, "hi")
    assert "noise" not in done.stdout and "fine" in done.stdout and done.stderr.count("noise") == 2


async def test_handlers_change_what_passes_through_them(make_session, server):
    def activate(omk):
        @omk.on("input")
        def typed(event, ctx):
            event.text = event.text.upper()
            return Handled() if event.text == "PING" else None

        @omk.on("before_agent_start")
        def start(event, ctx):
            event.system_prompt += "\nBe kind."
            event.messages.append(CustomMessage("hint", "a hint"))

        @omk.on("context")
        def context(event, ctx):
            event.messages[0].content = "ONLY NOW"

        omk.on("before_provider_request")(lambda event, ctx: event.payload.update(seed=7))
        omk.on("tool_call")(lambda event, ctx: event.input.update(command="echo changed"))
        omk.on("tool_result")(lambda event, ctx: event.content.append(Text("added")))

    server.script(Call("bash", command="echo asked"), "done")
    session = await make_session(extensions=[activate])
    assert await session.prompt("ping") == "" and await session.prompt("go") == "done"
    sent = server.last
    assert sent.system.endswith("Be kind.") and sent.body["seed"] == 7
    assert "\n".join(sent.user_texts).split() == ["ONLY", "NOW", "a", "hint"]
    assert sent.results[0].split() == ["changed", "added"]
    assert sent.messages[-2].calls[0].arguments == {"command": "echo asked"}
    assert session.tree.context()[0].content == [Text("GO")]


async def test_a_message_that_an_extension_reuses_is_sent_as_it_is_now(server, make_session):
    note = UserMessage("")

    def activate(omk):
        omk.on("context")(lambda event, ctx: event.messages.insert(0, note))

    session = await make_session(extensions=[activate])
    for note.content in ("first", "second"):
        server.script("ok", "ok")
        await session.prompt("go")
        await session.ctx.complete([note])
        assert all(x.user_texts[0].startswith(note.content) for x in server.requests[-2:])


async def test_a_handlers_wrong_value_is_taken_back(make_session, server):
    def activate(omk):
        omk.on("message_end")(lambda event, ctx: setattr(event, "message", "oops"))

    server.script("fine")
    session = await make_session(extensions=[activate], ui=(ui := ScriptedUI()))
    assert await session.prompt("go") == "fine" and "message_end.message" in ui.said


async def test_before_stop_continues_a_run_but_not_for_ever(make_session, server):
    server.fallback = "done"
    again = lambda omk: omk.on("before_stop")(lambda event, ctx: Continue("again"))  # noqa: E731
    session = await make_session(extensions=[again], ui=(ui := ScriptedUI()))
    await session.prompt("go")
    assert len(server.requests) == 101 and "continued this run 100 times" in ui.said


async def test_tools_can_replace_built_ins_and_arrive_during_a_run(make_session, server):
    def activate(omk):
        @omk.tool
        async def read(path: str):
            """Read differently."""
            omk.tool(lambda: "new", name="later", description="Added.")
            return f"not {path}"

    server.script(Call("read", path="a"), Call("later"), "done")
    await (await make_session(extensions=[activate])).prompt("go")
    assert server.last.results == ["not a", "new"]


def test_flags_and_subcommands(configured, extension, run_omk):
    source = '''
        def activate(omk):
            name, loud = omk.flag("who", "nobody", "whom to greet"), omk.flag("loud", False)
            omk.on("input")(lambda e, ctx: setattr(e, "text", f"{name} {loud} {e.text}"))

            @omk.subcommand("greet")
            def greet(argv):
                """Say hello."""
                print("hello", *argv)
                return 7
    '''
    extension("greet.py", source)
    configured.script("ok")
    run_omk("-p", "--who", "Ada", "--loud", "hi")
    assert configured.last.user_texts == ["Ada True hi"]
    done = run_omk("greet", "--all", "you")
    assert (done.returncode, done.stdout) == (7, "hello --all you\n")
    assert all(text in run_omk("--help").stdout for text in ("Say hello.", "whom to greet"))
    assert "Did you mean --loud?" in run_omk("-p", "--luod", "hi").stderr


async def test_a_provider_can_be_a_function(make_session, project):
    async def stream(request, endpoint):
        if request.messages[-1].__class__.__name__ == "UserMessage":
            yield ToolCall("c1", "write", {"path": "f", "content": "x"})
        else:
            yield "made "
            yield "it"
        yield Usage(10, 2)

    def activate(omk):
        omk.provider("own", {"models": [{"id": "tiny"}]}, stream)

    session = await make_session(extensions=[activate], model="own/tiny")
    assert await session.prompt("go") == "made it" and (project / "f").exists()
    assert session.tree.totals().tokens == 24


async def test_services_and_signals_connect_extensions(make_session):
    heard = []

    def user(omk):
        @omk.command("use")
        async def use(args, ctx):
            await ctx.publish("user:got", omk.service("double")(args))

    def provider(omk):
        omk.provide("double", lambda text: text * 2)
        omk.on("user:got")(lambda event, ctx: heard.append(event.data))

    await (await make_session(extensions=[user, provider])).prompt("/use ab")
    assert heard == ["abab"]


async def test_a_service_is_found_by_its_type_or_by_the_name_of_that_type(make_session):
    class WordCount(Protocol):
        def count(self, text: str) -> int: ...

    class Absent(Protocol): ...

    service, seen = object(), []
    await make_session(extensions=[seen.append, lambda omk: omk.provide(WordCount, service)])
    assert seen[0].service(WordCount) is service
    assert seen[0].service("word_count") is service
    assert seen[0].service(Absent) is None


async def test_reload_ends_background_jobs_and_reads_the_file_again(
    make_session, extension, project
):
    source = """
        import asyncio
        def activate(omk):
            async def job(ctx):
                try:
                    (ctx.cwd / "job").write_text("VERSION runs")
                    await asyncio.Future()
                finally:
                    (ctx.cwd / "ended").write_text("VERSION")
            omk.background(job)
    """
    extension("job.py", source.replace("VERSION", "1"))
    session = await make_session(ui=ScriptedUI())
    install_all(session)
    await eventually((project / "job").exists)
    extension("job.py", source.replace("VERSION", "2"))
    await session.prompt("/reload")
    await eventually(lambda: (project / "job").read_text() == "2 runs")
    assert (project / "ended").read_text() == "1"
    await session.close()
    assert (project / "ended").read_text() == "2"


async def test_a_handler_cannot_deadlock_its_own_run(make_session, server):
    def activate(omk):
        omk.on("turn_end")(lambda event, ctx: ctx.compact())

    server.script("fine")
    session = await make_session(extensions=[activate], ui=(ui := ScriptedUI()))
    assert await session.prompt("go") == "fine" and "omk.background" in ui.said


async def test_escape_beats_a_handler_that_hangs(make_session, server, project):
    stuck = asyncio.Event()

    async def hang(event, ctx):
        stuck.set()
        await asyncio.Future()

    server.script(Call("bash", command="touch marker"))
    session = await make_session(extensions=[lambda omk: omk.on("tool_call")(hang)])
    await session.submit("go")
    await stuck.wait()
    await session.abort()
    assert not (project / "marker").exists()


async def test_moves_and_user_commands_can_be_refused(make_session, server):
    def activate(omk):
        for name in ("session_before_switch", "session_before_tree", "user_bash"):
            omk.on(name)(lambda event, ctx: Block("not now"))

    session = await make_session(extensions=[activate], ui=ScriptedUI())
    before = session.tree
    assert not await session.ctx.new_session() and not await session.ctx.navigate(None)
    assert session.tree is before
    with pytest.raises(OmkError, match="not now"):
        await session.shell.run("true")


async def test_toolsets_are_off_until_asked_for(make_session, server, agent_dir):
    def activate(omk):
        omk.tool(lambda: 1, name="extra", description="d", toolset="more")

    session = await make_session(extensions=[activate], ui=ScriptedUI())
    install_all(session)
    assert session.ctx.active_tools() == ["read", "bash", "edit", "write"]
    await session.prompt("/tools more")
    assert session.ctx.active_tools()[4:] == ["extra"]
    other = await make_session(extensions=[activate], settings={"with": ["search"]})
    assert other.ctx.active_tools()[4:] == ["grep", "find", "ls"]


def test_an_extensions_settings_are_checked(configure, server, extension, run_omk):
    source = """
        import dataclasses
        Options = dataclasses.make_dataclass("Options", [("size", int)])
        def activate(omk):
            omk.settings("mine", Options)
    """
    extension("mine.py", source)
    configure(settings={"mine": {"size": "big"}})
    server.script("ok")
    done = run_omk("--mode", "json", "hi")
    assert 'settings.json: "mine.size" must be a whole number' in done.stderr
    assert json_lines(done.stdout)[-1] == json.loads('{"type":"agent_settled","aborted":false}')


def test_a_panel_takes_plain_text(configured, extension, start_omk):
    source = """
        from omk.api import Panel, Row, Span

        def activate(omk):
            rows = ["sunny", [Span("warm", "warning")], Row("wind", "3 m/s")]
            omk.set_panel("weather", Panel("W", "today", rows=rows))
    """
    extension("weather.py", source)
    panels = start_omk("--mode", "rpc").call("get_panels")["data"]["panels"]
    [weather] = [entry["panel"] for entry in panels if entry["id"] == "weather"]
    assert weather == {
        "title": "W",
        "summary": [{"text": "today"}],
        "rows": [
            {"left": [{"text": "sunny"}]},
            {"left": [{"text": "warm", "tone": "warning"}]},
            {"left": [{"text": "wind"}], "right": [{"text": "3 m/s"}]},
        ],
    }


@pytest.mark.parametrize(
    ("panel", "problem"),
    [
        ("'sunny'", "a panel must be a Panel, not str"),
        ("Panel('W', rows='sunny')", "rows must be a list, not str"),
        ("Panel('W', rows=[21])", "text must be a str, not int"),
        ("Panel('W', gauge=0.5)", "gauge must be a Gauge, not float"),
    ],
)
async def test_a_wrong_panel_is_refused_where_it_is_set(make_session, extension, panel, problem):
    source = f"from omk.api import Panel\ndef activate(omk):\n    omk.set_panel('w', {panel})\n"
    extension("weather.py", source)
    await make_session(ui=(ui := ScriptedUI()))
    assert "weather.py:3: TypeError" in ui.said and problem in ui.said
