import asyncio
import os
from contextlib import asynccontextmanager

import acp
import pytest
from acp import schema

from tests.config.files import write
from tests.support.server import Call, Fail, Gate, Say
from tests.support.setup import OMK
from tests.support.wait import eventually


class Editor:
    def __init__(self, *answers):
        self.answers, self.asked, self.updates = list(answers), [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, options, session_id, tool_call, **_):
        self.asked.append(tool_call)
        wanted = self.answers.pop(0)
        chosen = next(option.option_id for option in options if option.kind == wanted)
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen)
        return schema.RequestPermissionResponse(outcome=outcome)

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))


@asynccontextmanager
async def connected(editor):
    async with acp.spawn_agent_process(editor, OMK, "--mode", "acp", env=os.environ) as (agent, _):
        hello = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        assert hello.agent_capabilities.load_session
        yield agent


def say(agent, session_id, text):
    return agent.prompt(session_id=session_id, prompt=[schema.TextContentBlock(text=text)])


async def test_a_session_streams_shows_diffs_and_loads_again(configured, project):
    (project / "a.py").write_text("x = 1\n")
    edit = Call("edit", path="a.py", edits=[{"oldText": "1", "newText": "2"}])
    configured.script(Say(thinking="let me see", calls=[edit]), "Changed it for you.", "Yes.")
    async with connected(editor := Editor()) as agent:
        id = (await agent.new_session(cwd=str(project), mcp_servers=[])).session_id
        assert (await say(agent, id, "change it")).stop_reason == "end_turn"
        await eventually(lambda: editor.text() == "Changed it for you.")
    assert editor.text("agent_thought_chunk") == "let me see"
    assert len(editor.of("agent_message_chunk")) > 1 and editor.of("tool_call")[0].kind == "edit"
    (diff,) = editor.of("tool_call_update")[-1].content
    assert (diff.path, diff.old_text, diff.new_text) == (
        str(project / "a.py"),
        "x = 1\n",
        "x = 2\n",
    )

    async with connected(editor := Editor()) as agent:
        assert [s.session_id for s in (await agent.list_sessions(cwd=str(project))).sessions] == [
            id
        ]
        await agent.load_session(cwd=str(project), session_id=id, mcp_servers=[])
        await agent.set_config_option(config_id="thinking", session_id=id, value="high")
        await say(agent, id, "sure?")
    assert editor.text("user_message_chunk") == "change it" and len(editor.of("tool_call")) == 1
    assert configured.last.user_texts == ["change it", "sure?"]
    assert configured.last.body["reasoning_effort"] == "high"


async def test_a_guards_question_is_a_permission_request(configured, project, agent_dir):
    source = """
from omk.api import Block
def activate(omk):
    @omk.on("tool_call")
    async def ask(event, ctx):
        return None if await ctx.ui.confirm("Run it?", event.input["command"]) else Block("No.")
"""
    write(agent_dir, {"extensions/ask.py": source})
    configured.script(*(Call("bash", command=f"touch {name}") for name in "ab"), "done")
    async with connected(editor := Editor("reject_once", "allow_once")) as agent:
        await say(
            agent, (await agent.new_session(cwd=str(project), mcp_servers=[])).session_id, "go"
        )
    assert [path.name for path in project.iterdir()] == ["b"]
    assert editor.asked[0].tool_call_id == editor.of("tool_call")[0].tool_call_id


async def test_permissions_are_put_to_the_editor(configure, server, project):
    configure(settings={"permissions": {"defaultMode": "default"}})
    server.script(*(Call("bash", command=f"git init {name}") for name in "abc"), "done")
    async with connected(editor := Editor("reject_once", "allow_always")) as agent:
        id = (await agent.new_session(cwd=str(project), mcp_servers=[])).session_id
        await say(agent, id, "go")
    assert sorted(path.name for path in project.iterdir()) == ["b", "c"]
    assert editor.asked[0].content[0].content.text == "```\ngit init a\n```"


async def test_cancel_and_failure(configured, project):
    configured.script(Say("slow", gate=(gate := Gate())), Fail(401))
    async with connected(Editor()) as agent:
        id = (await agent.new_session(cwd=str(project), mcp_servers=[])).session_id
        prompt = asyncio.create_task(say(agent, id, "go"))
        await gate.arrival()
        await agent.cancel(session_id=id)
        assert (await prompt).stop_reason == "cancelled"
        with pytest.raises(acp.RequestError, match="401"):
            await say(agent, id, "again")
        with pytest.raises(acp.RequestError, match="No session"):
            await agent.load_session(cwd=str(project), session_id="gone", mcp_servers=[])


async def test_the_permission_mode_is_an_option(configured, project):
    def mode(answer):
        return next(x.current_value for x in answer.config_options if x.id == "mode")

    configured.script(Call("bash", command="touch a"), "done")
    async with connected(editor := Editor()) as agent:
        opened = await agent.new_session(cwd=str(project), mcp_servers=[])
        id = opened.session_id
        chosen = await agent.set_config_option(config_id="mode", session_id=id, value="dontAsk")
        assert (mode(opened), mode(chosen)) == ("guarded", "dontAsk")
        await say(agent, id, "go")
        await say(agent, id, "/permissions plan")
        await eventually(lambda: [*map(mode, editor.of("config_option_update"))] == ["plan"])
    assert not (project / "a").exists()
