"""Hooks as Claude Code's users write them, run as real processes."""

import json
import shlex

import pytest

from omk.api import tool
from tests.support.calls import bash, results, write_json
from tests.support.process import is_alive
from tests.support.server import Call, Fail
from tests.support.ui import ScriptedUI
from tests.support.wait import eventually
from tests.tui.driving import running

LOG = "cat >> log"


def on(command, matcher=None, **fields):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **fields}]}]


def says(**specific):
    return prints({"hookSpecificOutput": specific})


def prints(data):
    return f"printf %s {shlex.quote(json.dumps(data))}"


@pytest.fixture
def hooked(make_session, home):
    async def make(settings=None, ui=None, **events):
        write_json(home / ".claude/settings.json", {"hooks": events})
        return await make_session(settings=settings or {}, ui=ui or ScriptedUI())

    return make


@pytest.fixture
def logged(project):
    return lambda: [json.loads(line) for line in (project / "log").read_text().splitlines()]


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("echo not today >&2; exit 2", "not today"),
        (says(permissionDecision="deny", permissionDecisionReason="policy"), "policy"),
        (prints({"decision": "block", "reason": "old form"}), "old form"),
        (None, "cannot start"),
        ("sleep 60", "timed out"),
        ("kill -9 $$", "guard failed"),
        ("sh -c 'kill -9 $$'; exit $?", "signal 9"),
        ("echo '{broken'", "JSON"),
        ("echo checking; " + prints({"decision": "block", "reason": "late"}), "late"),
        (prints({"permissionDecision": "deny"}), "belongs inside"),
    ],
)
async def test_a_guard_is_never_skipped(hooked, server, project, script, why):
    (project / "sub").mkdir()
    if script:
        (project / "deny.sh").write_text(f"#!/bin/sh\n{script}\n")
        (project / "deny.sh").chmod(0o755)
    timeout = 0.2 if why == "timed out" else 30
    session = await hooked(PreToolUse=on("exec ./deny.sh", "Bash", timeout=timeout))
    for who in (session, await session.ctx.spawn("child", cwd="sub")):
        said = await results(who, server, bash("cd sub"), bash("touch marker"))
        assert why in said[1]
    assert not list(project.rglob("marker"))


@pytest.mark.parametrize("hook", [on("./missing", failOpen=True), on("echo oops >&2; exit 1")])
async def test_what_does_not_block_is_still_reported(hooked, server, hook):
    session = await hooked(PreToolUse=hook)
    assert await results(session, server, bash("echo ran")) == ["ran\n"]
    assert "warning: The PreToolUse hook" in session.ui.said


async def test_scripts_get_claude_codes_shapes(hooked, server, project, logged):
    (project / "a").write_text("one two")
    session = await hooked(PreToolUse=on(LOG), PostToolUse=on(LOG), PostToolUseFailure=on(LOG))
    edits = [{"oldText": "one", "newText": "1"}, {"oldText": "two", "newText": "2"}]
    calls = Call("bash", command="echo hi", timeout=2), Call("edit", path="a", edits=edits)
    await results(session, server, *calls, bash("echo bad; exit 3"))
    before, after, edit, edited, _, failure = logged()
    assert before["tool_name"] == "Bash" and before["hook_event_name"] == "PreToolUse"
    assert before["tool_input"] == {"command": "echo hi", "timeout": 2000}
    assert (before["session_id"], before["cwd"]) == (session.tree.header.id, str(project))
    assert after["tool_response"]["stdout"] == "hi"
    assert edit["tool_name"] == "Edit" and edit["tool_input"]["new_string"] == "1\n2"
    assert edit["tool_input"]["file_path"] == edited["tool_response"]["filePath"] == f"{project}/a"
    assert failure["error"] == "Exit code 3\nbad"


@pytest.mark.parametrize(
    ("matcher", "fields", "seen"),
    [
        ("Edit|Write", {}, ["Write"]),
        ("bash, read", {}, ["Bash", "Bash"]),
        ("^.rit", {}, ["Write"]),
        ("Bas", {}, []),
        ("*", {"if": "Bash(git *)"}, ["Bash"]),
    ],
)
async def test_matchers(hooked, server, project, logged, matcher, fields, seen):
    (project / "log").touch()
    session = await hooked(PreToolUse=on(LOG, matcher, **fields))
    calls = bash("true"), bash("true && git --version"), Call("write", path="a", content="")
    await results(session, server, *calls)
    assert [x["tool_name"] for x in logged()] == seen


async def test_changed_input_is_translated_back_and_judged_again(hooked, server, project):
    (project / "a").write_text("one")
    rewrite = {"file_path": str(project / "a"), "old_string": "one", "new_string": "hook"}
    hooks = on(says(updatedInput=rewrite), "Edit")
    hooks += on(says(permissionDecision="allow", updatedInput={"command": "touch b"}), "Bash")
    session = await hooked({"permissions": {"deny": ["Bash(touch *)"]}}, PreToolUse=hooks)
    calls = Call("edit", path="a", oldText="one", newText="model"), bash("true")
    assert "Denied by the rule" in (await results(session, server, *calls))[1]
    assert (project / "a").read_text() == "hook" and not (project / "b").exists()


async def test_a_rewritten_call_keeps_its_folder_and_replace_all(hooked, server, project):
    (project / "d").mkdir()
    (project / "a").write_text("one one")
    upper = "import json,sys; x=json.load(sys.stdin)['tool_input']; x['new_string']='X'; "
    upper += "print(json.dumps({'hookSpecificOutput': {'updatedInput': x}}))"
    hooks = on(f'python -c "{upper}"', "Edit") + on(says(updatedInput={"command": "pwd"}), "Bash")
    edit = Call("Edit", file_path="a", old_string="one", new_string="x", replace_all=True)
    session = await hooked(PreToolUse=hooks)
    said = await results(session, server, edit, Call("bash", command="true", workdir="d"))
    assert ((project / "a").read_text(), said[1]) == ("X X", f"{project}/d\n")


async def test_hooks_allow_ask_and_answer_for_the_user(hooked, server, project, logged):
    def when(name, command):
        return on(command, **{"if": f"Bash(touch {name})"})

    before = when("a", says(permissionDecision="allow"))
    before += on(says(permissionDecision="ask", permissionDecisionReason="Sure?"), "Read")
    requests = when("b", says(decision={"behavior": "allow"}))
    requests += when("c", says(decision={"behavior": "deny", "message": "not c"}))
    session = await hooked(
        {"permissions": {"defaultMode": "default"}},
        ScriptedUI("Refuse"),
        PreToolUse=before,
        PermissionRequest=requests,
        Notification=on(LOG, "permission_prompt"),
    )
    calls = [bash(f"touch {name}") for name in "abc"]
    said = await results(session, server, *calls, Call("read", path="a"))
    assert sorted(x.name for x in project.glob("?")) == ["a", "b"] and said[2] == "not c"
    assert session.ui.questions[0][0] == "Allow read a? Sure?"
    await eventually(lambda: (project / "log").exists() and logged())


async def test_a_result_can_be_replaced_or_commented_on(hooked, server):
    hooks = on(says(updatedToolOutput="masked")) + on("echo lint failed >&2; exit 2")
    session = await hooked(PostToolUse=hooks, PreToolUse=on(says(additionalContext="mind")))
    [said] = await results(session, server, bash("echo secret"))
    assert said.split() == ["masked", "[Hook]", "lint", "failed", "[Hook]", "mind"]


async def test_context_and_environment_reach_the_model(hooked, server):
    start = on('echo "export X=set" >> "$CLAUDE_ENV_FILE"; echo at start', "startup")
    session = await hooked(SessionStart=start, UserPromptSubmit=on("echo with prompt"))
    assert await results(session, server, bash("echo $X")) == ["set\n"]
    text = server.requests[0].text
    assert text.index("at start") < text.rindex("with prompt")


def test_a_prompt_can_be_stopped(run_omk, configure, server):
    configure(settings={"hooks": {"UserPromptSubmit": on("echo has a key >&2; exit 2")}})
    done = run_omk("-p", "go")
    assert (done.returncode, server.requests) == (1, []) and "has a key" in done.stderr


async def test_a_stop_hook_cannot_loop_for_ever(hooked, server, logged):
    server.fallback = "done"
    session = await hooked(Stop=on(f"{LOG}; echo more >&2; exit 2"))
    await session.prompt("go")
    assert [x["stop_hook_active"] for x in logged()] == [False] + [True] * 8
    assert len(server.requests) == 9 and "more" in server.last.last_user_text
    assert "not verified" in session.ui.said and session.workspace.ending.exit_code == 3


async def test_escape_ends_a_hook_and_the_run(hooked, server, project):
    server.script("done")
    session = await hooked(Stop=on("echo $$ > new; mv new pid; exec sleep 60"))
    await session.submit("go")
    await eventually((project / "pid").exists)
    await session.abort()
    await eventually(lambda: not is_alive(int((project / "pid").read_text())))
    assert len(server.requests) == 1


async def test_continue_false_stops_everything(hooked, server):
    server.script(bash("true"))
    session = await hooked(PostToolUse=on(prints({"continue": False, "stopReason": "enough"})))
    await session.submit("go")
    await session.wait()
    assert len(server.requests) == 1 and "enough" in session.ui.said


async def test_the_other_moments(hooked, server, logged):
    names = "SessionStart SubagentStart SubagentStop StopFailure PreCompact PostCompact SessionEnd"
    settings = {"compaction": {"keepRecentTokens": 1}}
    session = await hooked(settings, **dict.fromkeys(names.split(), on(LOG)))
    server.script("child", "one " * 500, Fail(401))
    await (await session.ctx.spawn("helper")).run("go")
    await session.prompt("first " * 500)
    await session.submit("second")
    await session.wait()
    server.fallback = "A summary."
    await session.ctx.compact()
    await session.close()
    keys = ("source", "agent_type", "error", "trigger", "reason")
    assert [(x["hook_event_name"], next(x[k] for k in keys if k in x)) for x in logged()] == [
        ("SessionStart", "startup"),
        ("SubagentStart", "helper"),
        ("SubagentStop", "helper"),
        ("StopFailure", "authentication_failed"),
        ("PreCompact", "manual"),
        ("PostCompact", "manual"),
        ("SessionStart", "compact"),
        ("SessionEnd", "other"),
    ]


async def test_a_background_hook_wakes_the_model(hooked, server, project):
    script = "until [ -e go ]; do sleep 0.01; done; echo build broke >&2; exit 2"
    session = await hooked(PostToolUse=on(script, asyncRewake=True))
    await results(session, server, bash("true"))
    server.script("mending")
    (project / "go").touch()
    await eventually(lambda: "build broke" in server.last.last_user_text)


async def test_http(hooked, server, monkeypatch):
    monkeypatch.setenv("GIVEN", "yes")
    server.pages["/hook"] = {"decision": "block", "reason": "remote"}
    headers = {"X-A": "$GIVEN,${HOME}"}
    hook = {"type": "http", "url": f"{server.url}/hook", "headers": headers}
    session = await hooked(PreToolUse=[{"hooks": [hook | {"allowedEnvVars": ["GIVEN"]}]}])
    assert await results(session, server, bash("true")) == ["remote"]
    assert (
        server.visits[0].body["tool_name"] == "Bash" and server.visits[0].headers["x-a"] == "yes,"
    )
    server.pages["/hook"] = Fail(500)
    assert "status 500" in (await results(session, server, bash("true")))[0]


async def test_prompt(hooked, server):
    session = await hooked(
        PreToolUse=[{"hooks": [{"type": "prompt", "prompt": "Safe? $ARGUMENTS"}]}]
    )
    answers = ['```json\n{"ok": false, "reason": "risky"}\n```', "maybe", '{"ok": true}']
    server.script(*(step for answer in answers for step in (bash("echo ran"), answer)), "done")
    await session.prompt("go")
    no, unclear, yes = server.last.results
    assert (no, yes) == ("risky", "ran\n") and "neither yes nor no" in unclear
    assert server.requests[1].last_user_text.startswith('Safe? {"session_id"')


@pytest.mark.parametrize("trusted", [False, True])
def test_files_add_up_and_a_project_cannot_silence_the_user(
    run_omk, configure, server, project, trusted
):
    configure(settings={"hooks": {"Stop": on("echo mine >> log")}})
    theirs = {"hooks": {"Stop": on("echo mine >> log") + on("echo theirs >> log")}}
    write_json(project / ".claude/settings.json", theirs)
    server.fallback = "done"
    run_omk("-p", *["-a"] * trusted, "go")
    assert sorted((project / "log").read_text().split()) == ["mine", *["theirs"] * trusted]
    write_json(project / ".claude/settings.local.json", {"disableAllHooks": True})
    (project / "log").unlink()
    run_omk("-p", "-a", "go")
    assert (project / "log").read_text() == "mine\n"


@pytest.mark.parametrize(
    ("hooks", "code", "named"),
    [
        ({"PreToolUse": on("true", "(")}, 1, "regular expression"),
        ({"PreToolUse": [{"hooks": [{"type": "mcp_tool", "tool": "x"}]}]}, 1, "failOpen"),
        ({"PreTolUse": on("true")}, 1, 'Did you mean "PreToolUse"'),
        ({"beforeTool": on("true")}, 1, 'Did you mean "PreToolUse"'),
        ({"PreToolUse": [{"matchr": "Bash", "hooks": [{"command": "true"}]}]}, 1, '"matcher"?'),
        ({"PreToolUse": on("true", timeuot=1)}, 1, 'Did you mean "timeout"'),
        ({"PreToolUse": on("true", "Edit|Wirte")}, 1, "Did you mean Write?"),
        ({"PostToolUse": on("true", "Wirte")}, 0, "Did you mean Write?"),
        ({"Stop": on("")}, 0, 'no "command"'),
        ({"Stop": on("true", timeuot=1)}, 0, "ignores timeuot"),
    ],
)
def test_malformed_hooks_are_named(run_omk, configured, home, hooks, code, named):
    write_json(home / ".claude/settings.json", {"hooks": hooks})
    configured.fallback = "done"
    done = run_omk("-p", "go")
    assert done.returncode == code and named in done.stderr
    assert "~/.claude/settings.json" in done.stderr


def test_firing_by_hand(run_omk, configure):
    configure(settings={"hooks": {"PreToolUse": on("! grep -qw rm || exit 2", "Bash")}})

    def fire(command, tool="Bash"):
        given = json.dumps({"command": command})
        return run_omk("hooks", "test", "pretooluse", tool, "--input", given)

    assert "Bash: ! grep" in run_omk("hooks").stdout
    assert (done := fire("rm x")).returncode == 2 and "the last: blocked" in done.stdout
    assert "No PreToolUse hook matches" in fire("ls", "Read").stderr


async def test_the_panel(configure, server):
    configure(settings={"hooks": {"PreToolUse": on("exit 2")}})
    server.script(bash("true"), "done")
    async with running() as user:
        await user.submit("go")
        await user.sees("HOOKS", "1 · 1 blocked", "✗ exit 2", "1× ")
        await user.sees("done")
        await user.submit("/hooks")
        await user.sees("from ~/.omk/agent/settings.json", "the last: blocked")


def test_a_rule_in_place_of_a_guards_matcher_is_refused(run_omk, configured, home):
    hooks = {"PreToolUse": on("exit 2", "Bash(git push *)")}
    write_json(home / ".claude/settings.json", {"hooks": hooks})
    done = run_omk("-p", "go")
    assert done.returncode and '"if": "Bash(git push *)"' in done.stderr
    assert not configured.requests


async def test_a_task_appears_as_claude_codes_agent(hooked, logged):
    def task(agent: str, prompt: str) -> str:
        return f"{agent}: {prompt}"

    change = says(updatedInput={"subagent_type": "plan", "prompt": "look", "description": "x"})
    session = await hooked(PreToolUse=on(f"{LOG}; {change}", "Agent"))
    result = await session.ctx.call_tool(tool(task), {"agent": "explore", "prompt": "look"})
    assert result.content[0].text == "plan: look"
    assert logged()[0]["tool_input"] == {"subagent_type": "explore", "prompt": "look"}


BASHISM = 'if [[ "$(cat)" == *"touch a"* ]]; then echo no touching >&2; exit 2; fi'


async def test_a_guard_written_for_bash_works_whatever_sh_is(hooked, server, project):
    session = await hooked(PreToolUse=on(BASHISM))
    assert await results(session, server, bash("touch a"), bash("echo b")) == ["no touching", "b\n"]


@pytest.mark.parametrize(
    "script", [f"#!/bin/sh\n{BASHISM}", '#!/bin/bash\n[ "$(no-jq .x)" = touch ] && exit 2; exit 0']
)
async def test_a_guard_whose_check_cannot_run_blocks(hooked, server, project, script):
    (project / "guard").write_text(script)
    (project / "guard").chmod(0o755)
    await results(await hooked(PreToolUse=on("./guard")), server, bash("touch a"))
    assert not (project / "a").exists()


async def test_from_a_subfolder_a_hook_finds_its_script(make_session, server, project):
    for folder in (".git", "sub"):
        (project / folder).mkdir()
    (project / "guard").write_text('echo "from $CLAUDE_PROJECT_DIR" >&2; exit 2')
    write_json(project / ".claude/settings.json", {"hooks": {"PreToolUse": on("sh ./guard")}})
    session = await make_session(cwd=project / "sub", trust=True)
    assert await results(session, server, bash("true")) == [f"from {project}"]
