"""What a server may ask of omk."""

import asyncio
import json

from omk.api import UI
from tests.support.server import Call
from tests.support.wait import eventually

ECHO = "mcp__m__echo"
SAMPLE = {
    "method": "sampling/createMessage",
    "params": {
        "messages": [{"role": "user", "content": {"type": "text", "text": "Name a colour."}}],
        "systemPrompt": "Be brief.",
        "maxTokens": 20,
    },
}
FIELDS = {
    "age": {"type": "integer", "minimum": 0},
    "size": {"type": "string", "enum": ["s", "l"], "default": "s"},
    "tags": {"type": "array", "items": {"type": "string", "enum": ["red", "blue"]}},
    "sure": {"type": "boolean"},
}
FORM = {
    "method": "elicitation/create",
    "params": {
        "message": "Who are you?",
        "requestedSchema": {"type": "object", "properties": FIELDS, "required": ["age"]},
    },
}


async def ask(rig, request, *answers):
    rig.ui.answers += answers
    return json.loads(await rig.call(ECHO, ask=request))


async def test_roots(rig, stdio, project):
    await rig.open({"m": stdio()})
    roots = await ask(rig, {"method": "roots/list"})
    assert roots == {"roots": [{"uri": project.as_uri(), "name": "project"}]}


async def test_a_form_is_checked_before_it_is_sent(rig, stdio):
    await rig.open({"m": stdio()})
    steps = ["Send", "old", "-1", "41", "tags", "blue", "Done", "sure", "No", "Send"]
    content = {"age": 41, "size": "s", "tags": ["blue"], "sure": False}
    assert await ask(rig, FORM, *steps) == {"action": "accept", "content": content}
    assert rig.ui.questions[0][0] == 'MCP server "m" asks: Who are you?'
    assert await ask(rig, FORM, "Decline") == {"action": "decline"}
    assert await ask(rig, FORM, None) == {"action": "cancel"}


async def test_the_deadline_waits_for_the_user(rig, stdio):
    async def slowly(picker):
        await asyncio.sleep(1.2)  # the point is to outlast the limit
        return "Decline"

    await rig.open({"m": stdio().entry | {"timeout": 1000}})
    assert await ask(rig, FORM, slowly) == {"action": "decline"}


async def test_escape_takes_a_servers_question_away(rig, stdio):
    await rig.open({"m": stdio()})
    rig.ui.answers.append(never := asyncio.Future())
    rig.model.script(Call(ECHO, ask=FORM))
    await rig.session.submit("go")
    await eventually(lambda: rig.ui.questions)
    await rig.session.abort()
    await eventually(never.cancelled, timeout=5)


async def test_a_page_opens_only_with_consent(rig, stdio, web, browser):
    def visit(url):
        params = {"mode": "url", "message": "Pay", "url": url, "elicitationId": "1"}
        return {"method": "elicitation/create", "params": params}

    await rig.open({"m": stdio()})
    assert await ask(rig, visit(f"{web.origin}/no"), False) == {"action": "decline"}
    assert await ask(rig, visit("file:///nothing")) == {"action": "decline"}
    assert await ask(rig, visit(f"{web.origin}/yes"), True) == {"action": "accept"}
    assert (
        await eventually(lambda: browser.exists() and browser.read_text()) == f"{web.origin}/yes\n"
    )


async def test_sampling_needs_approval_each_time(rig, stdio):
    await rig.open({"m": stdio()})
    rig.ui.answers.append(True)
    rig.model.script(Call(ECHO, ask=SAMPLE), "Teal.")
    assert json.loads((await rig.say("private words")).results[0])["content"]["text"] == "Teal."
    sampled = rig.model.requests[1]
    assert (sampled.text, sampled.tool_names) == ("Be brief.\nName a colour.", [])
    assert rig.ui.questions[0][1] == "system: Be brief.\n\nuser: Name a colour."
    assert "declined" in (await ask(rig, SAMPLE, False))["message"]
    assert len(rig.model.requests) == 5


async def test_with_nobody_there_nothing_is_asked_or_sampled(rig, stdio):
    await rig.open({"m": (mock := stdio())}, ui=UI())
    assert list(mock.heard("initialize")[0]["capabilities"]) == ["roots"]
    for request in (SAMPLE, FORM):
        assert "code" in json.loads(await rig.call(ECHO, ask=request))
    assert len(rig.model.requests) == 4


async def test_a_call_that_needs_a_visit_first(rig, stdio, web, browser):
    page = {"mode": "url", "message": "Link your account", "url": web.origin, "elicitationId": "1"}
    refusal = {"code": -32042, "message": "Not linked", "data": {"elicitations": [page]}}
    await rig.open({"m": (mock := stdio())})
    rig.ui.answers += [True, True, False]
    assert "Not linked" in await rig.call(ECHO, reply=refusal)
    assert len(mock.heard("tools/call")) == 2 and "Link your account" in rig.ui.questions[0][1]
