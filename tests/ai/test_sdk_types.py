"""omk's requests, judged by the types of the official SDKs."""

import base64

import pytest

from tests.ai.sdk_types import complaints
from tests.ai.talk import PIXEL
from tests.support.request import ANTHROPIC, COMPLETIONS, GEMINI, RESPONSES
from tests.support.script import Call, Say
from tests.support.setup import KEY

KEEP_LITTLE = {"compaction.keepRecentTokens": 100}
MODELS = [
    "anthropic/claude-opus-5-5",
    "anthropic/claude-haiku-4-5",
    "openai/gpt-5.5",
    "chat/gpt-5.5",
    "azure-openai-responses/gpt-5.5",
    "github-copilot/claude-opus-5.5",
    "google/gemini-3.1-pro-preview",
    "google/gemini-2.5-flash",
    "google-vertex/gemini-3.1-pro-preview",
]
CHAT = {
    "api": COMPLETIONS,
    "models": [{"id": "gpt-5.5", "reasoning": True, "input": ["text", "image"]}],
}


@pytest.mark.parametrize("level", ["off", "high"])
@pytest.mark.parametrize("model", MODELS)
async def test_a_whole_session(make_session, declare, server, project, monkeypatch, model, level):
    provider = model.partition("/")[0]
    declare(
        {provider: {"baseUrl": server.url, "apiKey": KEY, **(CHAT if provider == "chat" else {})}}
    )
    monkeypatch.setenv("OMK_CACHE_RETENTION", "long" if level == "high" else "")
    (project / "a.png").write_bytes(base64.b64decode(PIXEL.data))
    calls = [Call("read", path="a.png"), Call("read", path="missing")]
    thought = "hm" if level == "high" and provider != "chat" else ""  # OpenAI shows none there
    server.script(
        Say("Looking.", calls=calls, thinking=thought, signature="c2lnbmVk"),
        Say("A pixel. " * 500, signature="dGV4dA=="),
        Say("Still one.", signature=""),
        "notes",
        "Welcome.",
    )
    session = await make_session(model=model, thinking=level, settings=KEEP_LITTLE)
    await session.prompt("What is this?", images=[PIXEL])
    await session.prompt("And now?")
    await session.ctx.compact()
    await session.prompt("Thanks.")
    assert len(server.requests) == 5 and server.requests[1].messages[2].role == "tool"
    assert [x for sent in server.requests for x in complaints(sent.api, sent.body)] == []


HI = {"role": "user", "content": "hi"}


@pytest.mark.parametrize(
    ("api", "body", "complaint"),
    [
        (ANTHROPIC, {"messages": [HI]}, "max_tokens is missing"),
        (ANTHROPIC, {"thinking": {"type": "disabled", "block_binding": {}}}, "binding is unknown"),
        (COMPLETIONS, {"messages": [HI | {"mood": "good"}]}, "messages[0].mood is unknown"),
        (RESPONSES, {"reasoning": {"effort": "great"}}, "effort is not"),
        (GEMINI, {"contents": [{"parts": [{"txt": "hi"}]}]}, "Extra inputs"),
        (GEMINI, {"generationConfig": {"thinkingConfig": {"thinkingLevel": "GREAT"}}}, "GREAT"),
    ],
)
def test_the_judge_objects(api, body, complaint):
    assert complaint in str(complaints(api, body))
