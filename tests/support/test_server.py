"""The scripted server must refuse what providers refuse, or passing against it means little."""

import json

import httpx
import pytest

from tests.support.binding import BETA
from tests.support.server import APIS, Call, Cut, Gate, Say
from tests.support.wait import until

CHAT, MESSAGES, RESPONSES = PATHS = ("/v1/chat/completions", "/v1/messages", "/v1/responses")
HI = {"role": "user", "content": "hi"}


def body(path, history):
    key = "input" if path == RESPONSES else "messages"
    return json.dumps({"model": "mock", "stream": True, "max_tokens": 99, key: history})


@pytest.fixture
def http(server):
    headers = {"content-type": "application/json", "anthropic-version": "2023-06-01"}
    with httpx.Client(base_url=server.url, headers=headers, verify=False) as client:
        yield client


def chat_call(call_id="a", arguments="{}"):
    call = {"id": call_id, "type": "function", "function": {"name": "ls", "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}


def chat_result(call_id="a"):
    return {"role": "tool", "tool_call_id": call_id, "content": "ok"}


def said(*parts):
    return {"role": "assistant", "content": [*parts, {"type": "text", "text": "hello"}]}


@pytest.mark.parametrize(
    ("path", "history", "reason"),
    [
        (CHAT, [HI, chat_call(), HI], "without a result"),
        (CHAT, [HI, chat_result()], "answers no call"),
        (CHAT, [HI, chat_call(arguments='{"a'), chat_result()], "JSONDecodeError"),
        (CHAT, [HI, chat_call("x" * 41), chat_result("x" * 41)], "bad call id"),
        (CHAT, [HI, *[chat_call(), chat_result()] * 2], "used twice"),
        (CHAT, [{"role": "user", "content": "\ud800"}], "UnicodeEncodeError"),
        (CHAT, [HI, {"role": "assistant", "content": "\n"}, HI], "is blank"),
        (MESSAGES, [HI, said({"type": "text", "text": " "}), HI], "block is blank"),
        (MESSAGES, [HI, said({"type": "thinking", "thinking": "hm"}), HI], "without a signature"),
        (RESPONSES, [{"type": "function_call_output", "call_id": "a", "output": "x"}], "no call"),
    ],
)
def test_an_invalid_request_is_refused(server, http, path, history, reason):
    server.script("unused")
    assert http.post(path, content=body(path, history)).status_code == 400
    assert reason in server.problems.pop()
    assert server.remaining == 1


def test_changed_thinking_no_longer_matches_its_signature(server, http):
    server.script(Say("hello", thinking="hm", signature="S"))
    http.post(MESSAGES, content=body(MESSAGES, [HI]))
    changed = said({"type": "thinking", "thinking": "hmm", "signature": "S"})
    http.post(MESSAGES, content=body(MESSAGES, [HI, changed, HI]))
    assert "was changed" in server.problems.pop()


def test_a_request_past_the_end_of_the_script_is_a_problem(server, http):
    assert http.post(CHAT, content=body(CHAT, [HI])).status_code == 400
    assert "no step" in server.problems.pop()


def test_every_api_is_served_on_one_connection(server, http):
    server.fallback = Say("hello", thinking="hm", calls=[Call("read", path="a")])
    for path in PATHS:
        assert "hello" in http.post(path, content=body(path, [HI])).text
    assert [(r.api, r.last_user_text) for r in server.requests] == [(api, "hi") for api in APIS]
    assert len({request.connection for request in server.requests}) == 1


@pytest.mark.parametrize("path", PATHS)
def test_a_gate_holds_the_stream_and_notices_a_hang_up(server, http, path):
    gate = Gate(after="one")
    server.script(Say(["one", "two"], gate=gate))
    with http.stream("POST", path, content=body(path, [HI])) as response:
        assert any("one" in line for line in response.iter_lines())
        gate.wait()
    assert until(gate.dropped.is_set)


def test_a_cut_stream_has_no_ending(server, http):
    server.script(Say(["one", "two"], cut=Cut()), Say("one", cut=Cut(abrupt=True)))
    text = http.post(CHAT, content=body(CHAT, [HI])).text
    assert "one" in text
    assert "two" not in text
    assert "[DONE]" not in text
    with pytest.raises(httpx.RemoteProtocolError):
        http.post(CHAT, content=body(CHAT, [HI]))


@pytest.mark.parametrize(
    ("system", "control", "status"),
    [("a", None, 200), ("b", None, 400), ("b", "error", 400), ("b", "drop_block", 200)],
)
def test_claude_binds_thinking_to_what_came_before(server, http, system, control, status):
    def post(history, **fields):
        sent = json.loads(body(MESSAGES, history)) | {"model": "claude-opus-5-5", **fields}
        return http.post(MESSAGES, json=sent, headers={"anthropic-beta": BETA})

    server.script(Say("hello", thinking="hm", signature="S"), "again")
    post([HI], system="a")
    binding = {"block_binding": {"prefix_mismatch_behavior": control}} if control else {}
    history = [HI, said({"type": "thinking", "thinking": "hm", "signature": "S"}), HI]
    response = post(history, system=system, thinking={"type": "adaptive", **binding})
    assert response.status_code == status
    assert ("different conversation" in response.text) == (status == 400)
    assert server.bindings.dropped == (["S"] if control == "drop_block" else [])


LS = {"functionCall": {"name": "ls", "args": {}, "id": "a"}}
LISTED = {"functionResponse": {"name": "ls", "response": {"output": "x"}, "id": "a"}}


@pytest.mark.parametrize(
    ("call", "answer", "reason"),
    [
        (LS, LISTED, "lacks its thought signature"),
        (LS | {"thoughtSignature": "reasoning_content"}, LISTED, "no thought signature"),
        (LS | {"thoughtSignature": "c2ln"}, {"text": "hi"}, "must answer each"),
    ],
)
def test_gemini_refuses(server, http, call, answer, reason):
    turns = [("user", {"text": "hi"}), ("model", call), ("user", answer)]
    contents = [{"role": role, "parts": [part]} for role, part in turns]
    path = "/v1beta/models/gemini-3-flash:streamGenerateContent?alt=sse"
    assert http.post(path, json={"contents": contents}).status_code == 400
    assert reason in server.problems.pop()
