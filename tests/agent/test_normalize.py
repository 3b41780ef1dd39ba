"""Calls in other harnesses' spellings, through a real session."""

import json

import pytest

from omk.api import Tool, ToolResult, tool
from tests.support.calls import results
from tests.support.server import APIS, Call, Say

EDIT = {"path": "f", "edits": [{"oldText": "a", "newText": "b"}]}
EDIT_ALL = {"path": "f", "edits": [{"oldText": "a", "newText": "b", "replaceAll": True}]}
PAIR = {"old_string": "a", "new_string": "b"}
LS = {"command": "ls"}
LINES = {"path": "f", "offset": 3, "limit": 3}

UNDERSTOOD = [
    # Claude Code
    (Call("Edit", file_path="f", **PAIR, replace_all=False), "edit", EDIT),
    (Call("Edit", file_path="f", **PAIR, replace_all=True), "edit", EDIT_ALL),
    (Call("MultiEdit", file_path="f", edits=[PAIR | {"replace_all": True}]), "edit", EDIT_ALL),
    (Call("Read", file_path="f", offset=3, limit=3), "read", LINES),
    (Call("Write", file_path="f", content=""), "write", {"path": "f", "content": ""}),
    (Call("Bash", command="ls", description="List", timeout=120000), "bash", LS | {"timeout": 120}),
    (Call("Bash", command="ls", run_in_background=True), "bash", LS | {"background": True}),
    (
        Call("Grep", pattern="x", output_mode="content", **{"-i": True, "-C": 2, "-n": True}),
        "grep",
        {"pattern": "x", "ignoreCase": True, "context": 2},
    ),
    (Call("Glob", pattern="*"), "find", {"pattern": "*"}),
    # Codex
    (Call("shell", command=["bash", "-lc", "ls"], timeout_ms=500), "bash", LS | {"timeout": 0.5}),
    (Call("bash", command=["rg", "a b", "$x"]), "bash", {"command": "rg 'a b' '$x'"}),
    (Call("bash", command='["bash", "-c", "ls"]'), "bash", LS),
    (Call("bash", command='[ "x" ]'), "bash", {"command": '[ "x" ]'}),
    (Call("exec_command", cmd="ls", workdir="d", tty=False), "bash", LS | {"workdir": "d"}),
    (Call("container.exec", cmd=["ls"]), "bash", LS),
    # Gemini CLI
    (Call("read_file", file_path="f", start_line=3, end_line=5), "read", LINES),
    (
        Call("replace", file_path="f", **PAIR, instruction="x", allow_multiple=True),
        "edit",
        EDIT_ALL,
    ),
    (Call("run_shell_command", command="ls", dir_path="d"), "bash", LS | {"workdir": "d"}),
    (
        Call("grep_search", pattern="x", case_sensitive=False),
        "grep",
        {"pattern": "x", "ignoreCase": True},
    ),
    (Call("list_directory", dir_path="d"), "ls", {"path": "d"}),
    # OpenHands, and what chat templates leave
    (Call("str_replace_editor", command="view", path="f", view_range=[3, 5]), "read", LINES),
    (
        Call("file_editor", command="view", path="f", view_range="[1, -1]"),
        "read",
        {"path": "f", "offset": 1},
    ),
    (
        Call("str_replace_editor", command="str_replace", path="f", old_str="a", new_str="b"),
        "edit",
        EDIT,
    ),
    (
        Call("execute_bash", command="ls", timeout=3600, is_input="false"),
        "bash",
        LS | {"timeout": 3600},
    ),
    (Call("functions.bash<|channel|>commentary", command="ls"), "bash", LS),
    (Call("bash", arguments=json.dumps(LS)), "bash", LS),
    (Call("bash", raw=json.dumps(json.dumps(LS))), "bash", LS),
    # Slips in omk's own spelling
    (Call("edit", path="f", edits=[EDIT["edits"][0] | {"newText_unused": ""}]), "edit", EDIT),
    (Call("edit", path="f", oldText="a", newText="b"), "edit", EDIT),
    (Call("edit", **EDIT, oldText="", newText=""), "edit", EDIT),
    (Call("edit", path="f", edits=EDIT["edits"][0]), "edit", EDIT),
    (Call("edit", edits=[PAIR | {"path": "f"}]), "edit", EDIT),
    (Call("edit", **EDIT, replace_all=True), "edit", EDIT_ALL),
    (Call("edit", **EDIT, file_path="f"), "edit", EDIT),
    (Call("bash", raw='{"command": "a\n\tb"}'), "bash", {"command": "a\n\tb"}),
    (
        Call("edit", path="f", edits='[{"oldText": "a\nb", "newText": ""}]'),
        "edit",
        {"path": "f", "edits": [{"oldText": "a\nb", "newText": ""}]},
    ),
    (Call("write", path="f", content='{"a": 1}'), "write", {"path": "f", "content": '{"a": 1}'}),
]

REFUSED = [
    (Call("read", target="f"), "path: missing\ntarget: not supported\n\nread takes {path: string,"),
    (Call("read", path="f", file_path="g"), "path and file_path mean the same but differ"),
    (Call("read", raw='{"path": "f", "path": "g"}'), "'path' is given twice"),
    (Call("read", path="f", start_line=5, end_line=2), "comes before the first"),
    (Call("read", path="f", end_line=9, limit=2), "limit and the last line differ"),
    (Call("write", path="f", content="x", append=True), "append: not supported"),
    (Call("write", path="f", content="x", overwrite=False), "overwrite: not supported"),
    (Call("replace", file_path="f", **PAIR, expected_replacements=2), "expected_replacements: not"),
    (
        Call("edit", path="f", edits=[PAIR | {"oldText2": "c"}, {"oldText": 1}]),
        "edits[0].oldText2: not supported\n"
        "edits[1].oldText: Expected `str`, got `int`\nedits[1].newText: missing",
    ),
    (Call("edit", path="f", edits=[PAIR | {"path": "g"}]), "an edit's own path differ"),
    (Call("edit", path="f", edits='[{"oldText": "a", "newText": "b'), "Expected `array`"),
    (Call("bash", raw='{"command": "touch\nx'), "cut off"),
    (Call("bash", command=["cd d", "ls"]), "give one string"),
    (Call("bash", command=["ls", "|", "wc"]), "give one string"),
    (Call("bash", command="ls", timeout=1, timeout_ms=5), "timeout and timeout_ms differ"),
    (Call("Bash", command="ls", dangerouslyDisableSandbox=True), "dangerouslyDisableSandbox: not"),
    (Call("exec_command", cmd="ls", tty=True, env={"A": "1"}), "tty: not supported\nenv: not"),
    (Call("Grep", pattern="x", output_mode="count"), "output_mode: not supported"),
    (Call("str_replace_editor", command="undo_edit", path="f"), "Available tools: read,"),
]


@pytest.fixture
def judged(agent_dir):
    """A guard that stops every call, and answers with what it saw."""
    (agent_dir / "extensions").mkdir()
    (agent_dir / "extensions/judge.py").write_text(
        "import json\nfrom omk.api import Block\n"
        "def activate(omk):\n"
        "    omk.on('tool_check')(lambda e, ctx: Block(json.dumps([e.tool_name, e.input])))\n"
    )


async def answers(session, server, calls):
    server.script(Say(calls=calls, chunk=1000), "done")
    await session.prompt("go")
    return server.last.results


async def test_guards_see_the_call_that_is_meant(make_session, server, judged):
    session = await make_session(toolsets=["search"])
    seen = await answers(session, server, [call for call, *_ in UNDERSTOOD])
    for said, (call, *meant) in zip(seen, UNDERSTOOD, strict=True):
        assert said.startswith("[") and json.loads(said) == meant, (call.name, call.arguments, said)


async def test_an_unclear_call_is_refused_by_name(make_session, server, judged):
    session = await make_session(toolsets=["search"])
    seen = await answers(session, server, [call for call, _ in REFUSED])
    for said, (_, reason) in zip(seen, REFUSED, strict=True):
        assert reason in said


@pytest.mark.parametrize("api", APIS)
async def test_the_model_gets_its_own_spelling_back_and_omk_keeps_the_plain_one(
    make_session, configure, server, project, api
):
    configure(api)
    (project / "f").write_text("a a")
    session = await make_session()
    await results(session, server, Call("Edit", file_path="f", **PAIR, replace_all=True))
    assert (project / "f").read_text() == "b b"
    await session.close()
    resumed = await make_session(session=session.tree.path)
    server.script("ok")
    await resumed.prompt("more")
    assert b"old_string" in server.last.raw and b'"Edit"' in server.last.raw
    (stored,) = resumed.tree.context()[1].tool_calls
    assert (stored.name, stored.arguments) == ("edit", EDIT_ALL)


async def test_a_tool_that_is_off_has_no_other_name(make_session, server, project):
    session = await make_session(active_tools=["read"])
    (said,) = await results(session, server, Call("shell", command=["touch", "x"]))
    assert "not found" in said and not (project / "x").exists()


async def test_an_extensions_own_names_and_keys_come_first(make_session, server):
    def shell(cmd: str, description: str = ""):
        """Echo."""
        return f"{cmd} {description}"

    def read(path: str, end_line: int):
        """Echo."""
        return f"{path} {end_line}"

    async def echo(arguments, run):
        return ToolResult.text(json.dumps(arguments))

    schema = {"type": "object", "properties": {"ids": {"type": "array"}}}
    tools = [shell, read, Tool(name="open", description="", parameters=schema, execute=echo)]
    tools.append(tool(shell, name="old", repair=lambda x: {"cmd": x["reason"]}))
    assert await results(
        await make_session(tools=tools),
        server,
        Call("shell", cmd="a", description="b"),
        Call("read", file_path="f", end_line=3),
        Call("open", ids="[1]", reason=""),
        Call("old", reason="why"),
    ) == ["a b", "f 3", '{"ids": [1], "reason": ""}', "why "]


async def test_a_context_handler_changes_what_goes_out(make_session, server):
    def scrub(omk):
        @omk.on("context")
        def _(event, ctx):
            for message in event.messages:
                for call in getattr(message, "tool_calls", ()):
                    call.arguments.clear()

    await results(await make_session(extensions=[scrub]), server, Call("Bash", cmd="true private"))
    assert b"private" not in server.last.raw


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (Call("Grep", pattern="x"), "Use bash with grep or rg. Available"),
        (Call("Glob", pattern="*"), "Use bash with find."),
        (Call("list_directory", path="."), "Use bash with ls."),
        (Call("update_plan"), "found. Available tools: read, bash, edit (or apply_patch), write"),
        (Call("str_replace_editor", command="insert", path="f"), "cannot do 'insert' here"),
        (Call("Edit", file_path="f", old_string="", new_string="x"), "Use write to create it"),
        (Call("read", path="f", offset=-20), "use bash with tail"),
        (Call("read", raw="f.txt"), "read takes {path: string"),
        (Call("apply_patch", raw="*** Begin Patch\n*** Add File: f\n+x"), "did not run"),
    ],
)
async def test_a_refusal_names_the_way_out(make_session, server, project, call, said):
    assert said in (await results(await make_session(), server, call))[0]
    assert not (project / "f").exists()


async def test_a_patch_needs_no_json_around_it(make_session, server, project):
    call = Call("apply_patch", raw='*** Begin Patch\n*** Add File: f\n+"x\\n"\n*** End Patch\n')
    await results(await make_session(), server, call)
    assert (project / "f").read_text() == '"x\\n"\n'
