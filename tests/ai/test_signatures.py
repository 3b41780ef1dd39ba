"""A conversation goes on when the signatures of its earlier thinking no longer hold."""

import pytest

from omk.ai.messages import AssistantMessage, Text, Thinking, ToolCall, Usage, text_of
from tests.ai.clouds import bedrock, in_turn
from tests.ai.talk import READ, failure, results
from tests.support.request import ANTHROPIC, COMPLETIONS, GEMINI, RESPONSES
from tests.support.script import Call, Fail, Raw, Say
from tests.support.setup import KEY
from tests.support.ui import ScriptedUI

CLAUDE = "claude-opus-5-5"
UNBOUND = (
    "messages.1.content.0: Invalid `signature` in `thinking` block. "
    "The block is bound to a different conversation."
)


@pytest.fixture(params=["anthropic", "gateway", "litellm"])
def claude(request, configured, configure, server):
    """Claude 5.5 with the control that drops stale thinking, and by two ways that lack it."""
    server.bindings.has_control = request.param == "anthropic"
    api, id = (
        ("litellm", f"anthropic/{CLAUDE}") if request.param == "litellm" else (ANTHROPIC, CLAUDE)
    )
    settings = {"defaultThinkingLevel": "high", "compaction": {"keepRecentTokens": 500}}
    configure(
        api,
        models=[id],
        settings=settings,
        contextWindow=16_000,
        maxTokens=4000,
        compat={"forceAdaptiveThinking": True},
    )
    return server


def run(command):
    return Say(thinking="hm", calls=[Call("bash", command=command)])


def went_on(server, processes=1):
    """Stale thinking was met once, and thinking made since then has been sent back."""
    bindings = server.bindings
    mismatches = [reason for reason in bindings.refused if "bound to" in reason]
    if bindings.has_control:
        assert bindings.dropped and not bindings.refused
    else:
        assert len(mismatches) == 1
        assert len(bindings.refused) - 1 <= processes, "each learns once that there is no control"
    [*_, newest] = [message for message in server.last.messages if message.role == "assistant"]
    [(_, signature)] = newest.thinking
    return signature not in bindings.dropped


async def test_an_ordinary_run_keeps_all_its_thinking(claude, make_session):
    claude.script(run("true"), run("true"), Say("one", thinking="hm"), "two")
    session = await make_session()
    await session.prompt("go")
    assert await session.prompt("again") == "two"
    assert sum(len(message.thinking) for message in claude.last.messages) == 3
    assert not claude.bindings.dropped and "bound to" not in str(claude.bindings.refused)


async def test_after_pruning(claude, make_session):
    steps = iter([run("true"), run("true"), "done"])

    def reply(request):
        pruned = any("is in " in result for result in request.results)
        return next(steps) if pruned else run(f"seq {(n := len(claude.requests))}000 {n}999")

    claude.fallback = reply
    session = await make_session(ui=(ui := ScriptedUI()))
    assert await session.prompt("count") == "done"
    assert ui.said.count("Dropped") == 1 and went_on(claude)


async def test_after_a_compaction(claude, make_session):
    claude.script(Say("word " * 600, thinking="hm"), Say("short", thinking="hm"), "notes")
    claude.script(run("true"), run("true"), "done")
    session = await make_session()
    await session.prompt("one")
    await session.prompt("two")
    await session.ctx.compact()
    assert await session.prompt("three") == "done" and went_on(claude)


@pytest.mark.parametrize("claude", ["anthropic", "gateway"], indirect=True)
def test_after_the_instructions_changed(claude, project, run_omk):
    claude.script(Say("one", thinking="hm", redacted="opaque"), run("true"), "two")
    run_omk("-p", "hi")
    (project / "AGENTS.md").write_text("Be kind.")
    done = run_omk("-c", "-p", "go on")
    assert (done.returncode, done.stdout, done.stderr) == (0, "two\n", "")
    assert went_on(claude, processes=2)


async def test_the_control_is_not_sent_without_thinking(configure, connect, server):
    configure(ANTHROPIC, models=[CLAUDE])
    server.script("ok")
    await connect()(thinking="off")
    assert b"binding" not in server.last.raw and "anthropic-beta" not in server.last.headers


async def test_on_bedrock(declare, connect, server):
    declare({"amazon-bedrock": {"baseUrl": server.url, "apiKey": KEY}})
    ask = connect(f"amazon-bedrock/us.anthropic.{CLAUDE}")
    thought = [{"reasoningContent": x} for x in ({"text": "hm"}, {"signature": "STALE"})]
    call = [{"start": {"toolUse": {"toolUseId": "t1", "name": "read"}}}]
    call += [{"toolUse": {"input": "{}"}}]
    refusal = Fail(400, body={"message": f"The model returned the following errors: {UNBOUND}"})
    steps = bedrock(thought, call, finish="tool_use"), refusal, bedrock([{"text": "done"}])
    server.pages["/converse-stream"] = in_turn(*steps)
    reply = await ask(tools=[READ], thinking="high")
    answer = await ask("other", reply, *results(reply), tools=[READ], thinking="high")
    assert text_of(answer.content) == "done"
    assert [b"STALE" in sent.raw for sent in server.visits] == [False, True, False]
    assert server.visits[-1].body["additionalModelRequestFields"]["thinking"]


def signed_by_openrouter():
    detail = {"type": "reasoning.text", "text": "hm", "signature": "STALE"}
    delta = {"reasoning": "hm", "reasoning_details": [detail], "content": "one"}
    return Raw([{"choices": [{"delta": delta, "finish_reason": "stop"}]}])


SIGNED = Say(thinking="hm", signature="STALE", calls=[Call("read", path="a")])


@pytest.mark.parametrize(
    ("api", "first", "refusal"),
    [
        (
            COMPLETIONS,
            signed_by_openrouter(),
            Fail(400, body={"error": {"metadata": {"raw": UNBOUND}}}),
        ),
        (
            RESPONSES,
            SIGNED,
            Fail(400, "It could not be verified.", code="invalid_encrypted_content"),
        ),
        (GEMINI, SIGNED, Fail(400, "Corrupted thought signature.")),
    ],
    ids=["openrouter", "openai", "gemini"],
)
async def test_on_other_apis_and_only_once(configure, connect, server, api, first, refusal):
    configure(api)
    server.script(first, refusal, "done", refusal)
    ask = connect()
    reply = await ask(tools=[READ])
    history = ["hi", reply, *results(reply), "more"]
    assert text_of((await ask(*history, tools=[READ])).content) == "done"
    assert (await failure(ask(*history, tools=[READ]))).kind == "invalid"
    assert [b"STALE" in sent.raw for sent in server.requests] == [False, True, False, False]


@pytest.mark.parametrize(
    ("provider", "api", "id"),
    [
        ("google", "google-generative-ai", "gemini-3.1-pro-preview"),
        ("google-vertex", "google-vertex", "gemini-3.1-pro-preview"),
        ("mistral", "mistral-conversations", "mistral-medium-latest"),
        ("azure-openai-responses", "azure-openai-responses", "gpt-5.4"),
        ("github-copilot", "github-copilot", "claude-opus-5.5"),
        ("github-copilot", "github-copilot", "gpt-5.4"),
    ],
)
async def test_replies_that_were_stored_through_litellm(
    declare, connect, server, provider, api, id
):
    """Those hold the name of a field where a signature would be."""
    declare({provider: {"baseUrl": server.url, "apiKey": KEY}})
    call = ToolCall(
        "call_0123456789", "read", {"path": "a"}, "c2lnbmVk" if "gemini" in id else None
    )
    content = [Thinking("hm", "reasoning_content"), Text("Reading."), call]
    stored = AssistantMessage(content, api, provider, id, Usage(), "toolUse")
    server.script("done")
    await connect(f"{provider}/{id}")("hi", stored, *results(stored), tools=[READ], thinking="high")
    assert server.last.results == ["ok"] and b"reasoning_content" not in server.last.raw
    assert (b"c2lnbmVk" in server.last.raw) == ("gemini" in id)
