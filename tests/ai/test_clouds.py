"""The vendors with an API of their own, each against a server that speaks its format."""

import json
import re

import msgspec
import pytest

from omk.ai.messages import (
    AssistantMessage,
    Text,
    Thinking,
    ToolCall,
    UserMessage,
    text_of,
)
from omk.ai.messages import Usage as Counted
from omk.system import wire
from tests.ai.clouds import aws_event, aws_stream, bedrock, gemini, in_turn
from tests.ai.talk import PNG, READ, failure, results
from tests.support.script import Call, Cut, Fail, Gate, Raw, Say, Usage
from tests.support.setup import KEY

GEMINI, CONVERSE = ":streamGenerateContent", "/converse-stream"
SIGNED = "c2lnbmVk"
CALL = {"functionCall": {"name": "read", "args": {"path": "a"}}, "thoughtSignature": SIGNED}
FOREIGN = AssistantMessage(
    [Thinking("hm", "theirs"), ToolCall("call_1|fc_1", "read", {"path": "a"})],
    "openai-responses",
    "openai",
    "gpt",
    Counted(),
    "toolUse",
)


@pytest.fixture
def reach(declare, connect, server):
    def make(provider, id, path="", **fields):
        declare({provider: {"baseUrl": server.url + path, "apiKey": KEY, **fields}})
        return connect(f"{provider}/{id}")

    return make


def from_disk(reply):
    return msgspec.json.decode(wire.encode(reply), type=AssistantMessage)


@pytest.mark.parametrize(
    ("provider", "path"), [("google", "/v1beta"), ("google-vertex", "/v1/publishers/google")]
)
async def test_gemini_thinks_calls_and_gets_its_signature_back(reach, server, provider, path):
    ask = reach(provider, "gemini-3.1-pro-preview", path)
    first = gemini({"text": "hm", "thought": True}, CALL, prompt=110, cached=100, thoughts=7)
    server.pages[GEMINI] = in_turn(first, gemini({"text": "do"}, {"text": "ne"}))
    question = UserMessage([Text("look"), PNG])

    reply = await ask(question, tools=[READ], thinking="high")
    assert (reply.content[0].thinking, reply.tool_calls[0].arguments) == ("hm", {"path": "a"})
    assert (reply.usage.input, reply.usage.cache_read, reply.usage.output) == (10, 100, 12)
    assert reply.usage.cost.total > 0
    stored = from_disk(reply)
    answer = await ask(question, stored, *results(stored), tools=[READ], thinking="high")
    assert text_of(answer.content) == "done"

    sent = server.visits[1]
    assert sent.path == f"{path}/models/gemini-3.1-pro-preview{GEMINI}?alt=sse"
    assert sent.headers["x-goog-api-key"] == KEY
    user, model, tool = sent.body["contents"]
    assert user["parts"][1]["inlineData"] == {"mimeType": "image/png", "data": PNG.data}
    assert model["parts"][-1]["thoughtSignature"] == SIGNED
    assert tool["parts"][0]["functionResponse"]["name"] == "read"
    assert sent.body["systemInstruction"]["parts"] == [{"text": "Be brief."}]
    assert sent.body["tools"][0]["functionDeclarations"][0]["name"] == "read"
    thinking = sent.body["generationConfig"]["thinkingConfig"]
    assert thinking == {"thinkingLevel": "HIGH", "includeThoughts": True}
    assert b"cache" not in sent.raw


async def test_gemini_takes_another_models_calls(reach, server):
    server.pages[GEMINI] = gemini({"text": "ok"})
    await reach("google", "gemini-3.1-pro-preview")("hi", FOREIGN, *results(FOREIGN), tools=[READ])
    call = server.visits[0].body["contents"][1]["parts"][-1]
    assert call["thoughtSignature"], "Gemini 3 refuses a call without one"
    assert b"theirs" not in server.visits[0].raw


@pytest.mark.parametrize(
    ("id", "level", "expected"),
    [
        ("gemini-2.5-flash", "off", {"thinkingBudget": 0}),
        ("gemini-2.5-flash", "low", {"thinkingBudget": 2048}),
        ("gemini-2.5-flash", "high", {"thinkingBudget": 16384}),
        ("gemini-2.5-pro", "off", {"thinkingBudget": 1024}),  # it cannot stop thinking
        ("gemini-3.1-pro-preview", "off", {"thinkingLevel": "LOW"}),
    ],
)
async def test_gemini_thinking_levels(reach, server, id, level, expected):
    server.pages[GEMINI] = gemini({"text": "ok"})
    await reach("google", id)(thinking=level)
    sent = server.visits[0].body["generationConfig"]["thinkingConfig"]
    assert expected.items() <= sent.items()


def google_error(code, status, message, **more):
    return Fail(code, body={"error": {"code": code, "status": status, "message": message, **more}})


@pytest.mark.parametrize(
    ("step", "kind", "wait", "said"),
    [
        (google_error(400, "INVALID_ARGUMENT", "API key not valid."), "auth", None, "400: API key"),
        (
            google_error(
                429,
                "RESOURCE_EXHAUSTED",
                "You exceeded your current quota.",
                details=[{"retryDelay": "12s"}],
            ),
            "rate_limit",
            12,
            "429: You exceeded",
        ),
        (
            google_error(400, "INVALID_ARGUMENT", "The input token count (9) exceeds the maximum"),
            "overflow",
            None,
            "400: The input",
        ),
        (google_error(503, "UNAVAILABLE", "Overloaded."), "server", None, "503: Overloaded."),
        (gemini({"text": "half"}, finish=None), "network", None, "without finishing"),
        (gemini({"text": ""}, finish="SAFETY"), "refused", None, "declined"),
        (gemini({"text": ""}, finish="MALFORMED_FUNCTION_CALL"), "malformed", None, "MALFORMED"),
    ],
)
async def test_gemini_failures(reach, server, step, kind, wait, said):
    server.pages[GEMINI] = step
    error = await failure(reach("google", "gemini-3.1-pro-preview")())
    assert (error.kind, error.retry_after, len(server.visits)) == (kind, wait, 1)
    assert said in str(error)


@pytest.fixture
def vertex(declare, connect, server, tmp_path, monkeypatch):
    """Default credentials for a service account whose tokens come from the test's server."""
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import rsa

    private = rsa.generate_private_key(65537, 2048)
    text = private.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    account = {"type": "service_account", "client_email": "test@example.invalid"}
    account |= {"private_key": text.decode(), "token_uri": f"{server.url}/token"}
    (tmp_path / "account.json").write_text(json.dumps(account | {"project_id": tmp_path.name}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", tmp_path.name)
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west1")
    declare({"google-vertex": {"baseUrl": server.url}})
    return connect("google-vertex/gemini-3.1-pro-preview")


async def test_vertex_with_default_credentials(vertex, server, tmp_path):
    server.pages["/token"] = {"access_token": "minted", "expires_in": 3600}
    server.pages[GEMINI] = gemini({"text": "ok"})
    assert text_of((await vertex()).content) == "ok"
    sent = server.visits[-1]
    assert sent.headers["authorization"] == "Bearer minted"
    assert sent.path.startswith(f"/v1/projects/{tmp_path.name}/locations/europe-west1/publishers/")


@pytest.mark.parametrize(
    ("reason", "kind"),
    [("MALFORMED_FUNCTION_CALL", "malformed"), ("NEW_WORD", "malformed"), ("SAFETY", "refused")],
)
async def test_litellm_does_not_hide_why_gemini_stopped(vertex, server, reason, kind):
    server.pages["/token"] = {"access_token": "minted", "expires_in": 3600}
    server.pages[GEMINI] = gemini({"text": "half"}, finish=reason)
    assert (await failure(vertex())).kind == kind


async def test_vertex_with_a_revoked_login(vertex, server):
    server.pages["/token"] = Fail(400, body={"error": "invalid_grant"})
    error = await failure(vertex())
    assert error.kind == "auth" and "invalid_grant" in str(error)


CLAUDE = "us.anthropic.claude-opus-4-6-v1"


async def test_bedrock_thinks_calls_and_caches(reach, server):
    ask = reach("amazon-bedrock", CLAUDE)
    thought = [{"reasoningContent": x} for x in ({"text": "a"}, {"text": "b"}, {"signature": "S"})]
    call = [{"start": {"toolUse": {"toolUseId": "tooluse_1", "name": "read"}}}]
    call += [{"toolUse": {"input": piece}} for piece in ('{"pa', 'th":"a"}')]
    counts = {"cacheReadInputTokens": 100, "cacheWriteInputTokens": 20}
    first = bedrock(thought, call, finish="tool_use", **counts)
    server.pages[CONVERSE] = in_turn(first, bedrock([{"text": "done"}]))

    reply = from_disk(await ask(tools=[READ], thinking="high"))
    usage = reply.usage
    assert (usage.input, usage.output, usage.cache_read, usage.cache_write) == (10, 5, 100, 20)
    answer = await ask("hi", reply, *results(reply, PNG), tools=[READ], thinking="high")
    assert text_of(answer.content) == "done"

    sent = server.visits[1]
    assert sent.path == f"/model/{CLAUDE}{CONVERSE}"
    assert sent.headers["authorization"] == f"Bearer {KEY}"
    _, model, user = sent.body["messages"]
    assert model["content"] == [
        {"reasoningContent": {"reasoningText": {"text": "ab", "signature": "S"}}},
        {"toolUse": {"toolUseId": "tooluse_1", "name": "read", "input": {"path": "a"}}},
    ]
    assert user["content"][0]["toolResult"]["toolUseId"] == "tooluse_1"
    assert user["content"][0]["toolResult"]["content"][0]["image"]["format"] == "png"
    assert sent.body["system"][-1] == user["content"][-1] == {"cachePoint": {"type": "default"}}
    own = sent.body["additionalModelRequestFields"]
    assert (own["thinking"]["type"], own["output_config"]) == ("adaptive", {"effort": "high"})


async def test_bedrock_signs_with_access_keys(declare, connect, server, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIATEST")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-real-secret")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    declare({"amazon-bedrock": {"baseUrl": server.url}})
    server.pages[CONVERSE] = bedrock([{"text": "ok"}])
    await connect()("hi", FOREIGN, *results(FOREIGN))  # calls, but no tools: as in a summary
    sent = server.visits[0]
    signature = r"AWS4-HMAC-SHA256 Credential=AKIATEST/\d+/eu-west-1/bedrock/aws4_request"
    assert re.match(signature, sent.headers["authorization"])
    assert "toolConfig" in sent.body or b"toolUse" not in sent.raw


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        (Fail(429, body={"message": "Too many tokens, please wait."}), "rate_limit"),
        (Fail(400, body={"message": "Input is too long for requested model."}), "overflow"),
        (Fail(403, body={"message": "The security token is expired"}), "auth"),
        (bedrock([{"text": "half"}], finish=None), "network"),
        (bedrock([{"text": "half"}], finish="malformed_tool_use"), "malformed"),
        (bedrock([{"text": "half"}], finish="malformed_model_output"), "malformed"),
        (bedrock([{"text": "no"}], finish="guardrail_intervened"), "refused"),
        (aws_stream(aws_event("throttlingException", {"message": "x"}, "exception")), "rate_limit"),
    ],
)
async def test_bedrock_failures(reach, server, step, kind):
    server.pages[CONVERSE] = step
    error = await failure(reach("amazon-bedrock", CLAUDE)())
    assert (error.kind, len(server.visits)) == (kind, 1), error


async def test_azure_uses_the_deployment_and_replays_reasoning(connect, server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    monkeypatch.setenv("AZURE_OPENAI_BASE_URL", f"{server.url}/openai/v1")
    monkeypatch.setenv("AZURE_OPENAI_DEPLOYMENT_NAME_MAP", "other=x, gpt-6.2-sol=prod")
    calls = [Call("read", path="a"), Call("read", path="b")]
    usage = Usage(10, 5, cache_read=100)
    server.script(Say(thinking="hm", signature="S", calls=calls, usage=usage), "done")
    ask = connect("azure-openai-responses/gpt-6.2-sol")
    reply = from_disk(await ask(tools=[READ], thinking="high"))
    assert [call.arguments["path"] for call in reply.tool_calls] == ["a", "b"]
    assert (reply.usage.input, reply.usage.cache_read) == (10, 100)
    await ask("hi", reply, *results(reply), tools=[READ], thinking="high")
    sent = server.last
    assert (sent.path.partition("?")[0], sent.model) == ("/openai/v1/responses", "prod")
    assert sent.headers["api-key"] == KEY
    assert sent.body["reasoning"] == {"effort": "high", "summary": "auto"}
    assert (sent.body["store"], sent.body["include"]) == (False, ["reasoning.encrypted_content"])
    assert sent.body["tools"][0]["strict"] is False
    assert sent.messages[1].thinking == [("hm", "S")]


@pytest.mark.parametrize(
    ("step", "kind", "wait"),
    [
        (Fail(429, "Slow down", headers={"Retry-After": "7"}), "rate_limit", 7),
        (Fail(400, "Too long", code="context_length_exceeded"), "overflow", None),
        (Say(["half", " more"], cut=Cut(1)), "network", None),
        (Say(["half", " more"], cut=Cut(1, error="Overloaded")), "server", None),
        (Say(["half", " more"], gate=Gate(after=1)), "stall", None),
    ],
)
async def test_azure_failures(reach, server, step, kind, wait):
    server.script("warm", step)
    ask = reach("azure-openai-responses", "gpt-5.4")
    await ask()
    error = await failure(ask(idle_timeout=0.3 if kind == "stall" else 30))
    assert (error.kind, error.retry_after, len(server.requests)) == (kind, wait, 2), error


async def test_mistral_gets_nine_character_ids_and_its_thinking_is_read(reach, server):
    def chunk(content, finish=None):
        choice = {"index": 0, "delta": {"content": content}, "finish_reason": finish}
        return {"id": "1", "created": 1, "model": "m", "choices": [choice]}

    thought = [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]
    server.script(Raw([chunk(thought), chunk("ok", "stop"), "data: [DONE]\n\n"]), "done")
    ask = reach("mistral", "mistral-medium-latest")
    history = ["hi", FOREIGN, *results(FOREIGN), "and now?"]
    reply = await ask(*history, tools=[READ], thinking="high")
    assert (reply.content[0].thinking, text_of(reply.content)) == ("hm", "ok")
    await ask(*history, reply, "more", tools=[READ], thinking="high")
    sent = server.last
    assert (sent.path, sent.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert re.fullmatch(r"[A-Za-z0-9]{9}", sent.messages[1].calls[0].id)
    assert sent.body["reasoning_effort"] == "high"
    # Mistral refuses unknown fields, and a user's message straight after a tool's.
    assert b"reasoning_content" not in sent.raw and "stream_options" not in sent.body
    assert sent.roles[2:5] == ["tool", "assistant", "user"]


async def test_a_keyless_server_never_gets_the_key_of_the_api_it_imitates(
    declare, connect, server, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    declare(
        {"lab": {"api": "litellm", "baseUrl": server.base_url(), "models": [{"id": "openai/x"}]}}
    )
    server.script("ok")
    await connect("lab/openai/x")()
    assert KEY not in str(server.last.headers)
