"""What every path to a model must do."""

import asyncio
import json
import time
from email.utils import formatdate

import msgspec
import pytest

from omk.ai import deltas
from omk.ai.messages import Text, Thinking, UserMessage, text_of
from omk.system import wire
from tests.ai.talk import PNG, READ, failure, results
from tests.support.request import ALL_APIS, ANTHROPIC, COMPLETIONS, GEMINI, RESPONSES
from tests.support.script import Call, Cut, Fail, Gate, Say, Usage
from tests.support.setup import KEY, write_config
from tests.support.wait import eventually

PATHS = {
    **{api: (api, api, "mock") for api in ALL_APIS},
    "litellm-openai": ("litellm", COMPLETIONS, "openai/mock"),
    "litellm-anthropic": ("litellm", ANTHROPIC, "anthropic/mock"),
}


class Path:
    def __init__(self, name, server, agent_dir):
        self.api, self.wire, self._id = PATHS[name]
        self._server, self._agent_dir = server, agent_dir

    def configure(self, host=None, **fields):
        url = self._server.base_url(self.wire)
        url = url.replace(self._server.url, host) if host else url
        write_config(self._agent_dir, url, self.api, models=[self._id], **fields)


@pytest.fixture(params=PATHS)
def path(request, server, agent_dir):
    return Path(request.param, server, agent_dir)


@pytest.fixture
def ask(path, connect):
    path.configure()
    return connect()


async def test_text_streams_in_order(ask, server):
    server.key = KEY
    server.script(Say(["Hel", "lo ", "€😀\u2028."]))
    reply = await ask("hi")
    assert (text_of(reply.content), reply.stop_reason) == ("Hello €😀\u2028.", "stop")
    assert ask.deltas == [
        deltas.TextStart(0),
        *(deltas.TextDelta(0, piece) for piece in ["Hel", "lo ", "€😀\u2028."]),
        deltas.TextEnd(0, "Hello €😀\u2028."),
    ]
    assert (server.last.system, server.last.user_texts) == ("Be brief.", ["hi"])
    assert server.last.headers["user-agent"].startswith("omk/")


async def test_equal_deltas_are_valid_text(ask, server):
    server.script(Say(["again "] * 120))
    assert text_of((await ask()).content) == "again " * 120


async def test_thinking_goes_back_signed_also_from_disk(ask, server, path):
    server.script(Say(thinking=["a", "b"], signature="S", calls=[Call("read", path="a")]), "done")
    reply = await ask(thinking="high", tools=[READ])
    assert [type(block).__name__ for block in reply.content] == ["Thinking", "ToolCall"]
    assert reply.content[0].thinking == "ab"
    stored = msgspec.json.decode(wire.encode(reply), type=type(reply))
    await ask("hi", stored, *results(stored), thinking="high", tools=[READ])
    assert server.last.messages[1].thinking == [("ab", None if path.wire == COMPLETIONS else "S")]


async def test_the_thinking_level_reaches_the_model(ask, server, path):
    server.script("a", "b")
    await ask(thinking="high")
    body = server.last.body
    assert {
        COMPLETIONS: body.get("reasoning_effort") == "high",
        ANTHROPIC: body.get("thinking") == {"type": "enabled", "budget_tokens": 16384},
        RESPONSES: body.get("reasoning") == {"effort": "high", "summary": "auto"},
        GEMINI: b'"thinkingConfig":{"includeThoughts":true,"thinkingLevel":"HIGH"}'
        in server.last.raw,
    }[path.wire]
    await ask(thinking="off")
    assert "reasoning_effort" not in server.last.body
    off = {"effort": "none"} if path.wire == RESPONSES else None
    assert server.last.body.get("reasoning") == off
    assert "budget_tokens" not in server.last.body.get("thinking", {})
    assert b"HIGH" not in server.last.raw


async def test_images_from_the_user_and_from_tools(ask, server):
    server.script(Call("read", path="a.png"), "seen")
    question = UserMessage([Text("what is it?"), PNG])
    reply = await ask(question, tools=[READ])
    await ask(question, reply, *results(reply, PNG), tools=[READ])
    images = [url for message in server.last.messages for url in message.images]
    assert images == [f"data:image/png;base64,{PNG.data}"] * 2


async def test_parallel_calls_in_fragments(ask, server):
    calls = [Call("read", path="a"), Call("read", path="b"), Call("read", raw="")]
    server.script(Say("Reading.", calls=calls, chunk=3), "done")
    reply = await ask(tools=[READ])
    assert reply.stop_reason == "toolUse"
    assert [call.arguments for call in reply.tool_calls] == [{"path": "a"}, {"path": "b"}, {}]
    assert not any(call.arguments_error for call in reply.tool_calls)
    ended = [d.tool_call for d in ask.deltas if isinstance(d, deltas.ToolCallEnd)]
    assert ended == reply.tool_calls
    await ask("hi", reply, *results(reply), tools=[READ])
    assert server.last.roles == ["user", "assistant", "tool", "tool", "tool"]


@pytest.mark.parametrize("finish", ["length", "stop"])
async def test_cut_off_arguments_are_marked_and_replay_as_json(ask, server, path, finish):
    server.script(Say(calls=[Call("read", raw='{"path":"hal')], finish=finish), "ok")
    if path.wire == GEMINI:  # it sends a call whole or not at all
        assert "MALFORMED_FUNCTION_CALL" in str(await failure(ask(tools=[READ])))
        return
    reply = await ask(tools=[READ])
    [call] = reply.tool_calls
    assert call.arguments == {} and "cut off" in call.arguments_error
    await ask("hi", reply, tools=[READ])
    assert server.last.messages[1].calls[0].arguments == {}


async def test_the_output_limit_is_a_stop_reason(ask, server):
    server.script(Say("and then", finish="length"))
    assert (await ask()).stop_reason == "length"


async def test_usage_and_cost(ask, server, path):
    new = 0 if path.wire == GEMINI else 20  # its cache is written for free
    server.script(Say("ok", usage=Usage(10, 5, cache_read=100, cache_write=new)))
    usage = (await ask()).usage
    assert (usage.input, usage.output, usage.cache_read, usage.cache_write) == (10, 5, 100, new)
    assert usage.total_tokens == 115 + new
    assert usage.cost.total == pytest.approx((10 * 1 + 5 * 2 + 100 * 0.1 + new * 1.25) / 1e6)


@pytest.mark.parametrize("reason", ["error", "malformed_tool_use", "new_word"])
async def test_a_reason_that_is_not_known_to_be_good_is_a_failure(ask, server, reason):
    server.script(Say("half", finish=reason, usage=Usage(10, 5)))
    error = await failure(ask())
    assert error.kind == "malformed" and reason in str(error)


async def test_a_stop_for_a_call_that_never_came_is_a_failure(ask, server, path):
    reason = "tool_use" if path.wire == ANTHROPIC else "tool_calls"
    server.script(Say("I will read it now.", finish=reason))
    assert (await failure(ask())).kind == "malformed"


async def test_a_refusal_is_told_apart_and_still_counted(ask, server, path):
    reason = {ANTHROPIC: "refusal", GEMINI: "SAFETY"}.get(path.wire, "content_filter")
    server.script(Say("I", finish=reason, usage=Usage(10, 5)))
    assert (await failure(ask())).kind == "refused"
    assert ask.reply.message.usage.output == 5


async def test_an_image_in_a_failed_result(ask, server):
    server.script(Say(calls=[Call("read", path="a"), Call("read", path="b")]), "seen")
    reply = await ask(tools=[READ])
    first, second = results(reply, PNG)
    first.is_error = True
    await ask("hi", reply, first, second, "and?", tools=[READ])
    assert server.last.roles[:4] == ["user", "assistant", "tool", "tool"]
    assert sum(len(message.images) for message in server.last.messages) == 2


async def test_a_400_near_the_window_is_an_overflow_in_any_words(path, connect, server):
    path.configure(contextWindow=8000)
    ask, server.fallback = connect(), Fail(400, "Das geht nicht")
    errors = [await failure(ask(text)) for text in ("word " * 1000, "word " * 6000, "字" * 8000)]
    assert [error.kind for error in errors] == ["invalid", "overflow", "overflow"]


async def test_cache_markers_go_only_where_they_are_understood(ask, server, path):
    server.script(Call("read", path="a"), "done", "summary")
    reply = await ask(tools=[READ], session_id="s1")
    await ask("hi", reply, *results(reply), tools=[READ], session_id="s1")
    body = server.last.body
    if path.wire == ANTHROPIC:
        assert body["system"][-1]["cache_control"] == {"type": "ephemeral"}
        assert "cache_control" in json.dumps(body["messages"][-1])
    else:
        assert b"cache_control" not in server.last.raw
    assert body.get("prompt_cache_key") == ("s1" if path.wire == RESPONSES else None)
    await ask(cache=False, session_id="s1")
    assert b"cache" not in server.last.raw


async def test_long_cache_retention(ask, server, path, monkeypatch):
    monkeypatch.setenv("OMK_CACHE_RETENTION", "long")
    server.script(Say("ok", usage=Usage(0, 0, cache_write=1_000_000)))
    reply = await ask(session_id="s1")
    body = server.last.body
    if path.wire == ANTHROPIC:
        assert body["system"][-1]["cache_control"] == {"type": "ephemeral", "ttl": "1h"}
        assert reply.usage.cost.total == 2  # twice the input price
    elif path.wire == GEMINI:
        assert b"cache" not in server.last.raw
    else:
        assert (body["prompt_cache_retention"], body["prompt_cache_key"]) == ("24h", "s1")


async def test_redacted_thinking_goes_back_as_it_came(ask, server, path):
    server.script(Say(redacted="opaque", calls=[Call("read", path="a")]), "done")
    reply = await ask(thinking="high", tools=[READ])
    await ask("hi", reply, *results(reply), thinking="high", tools=[READ])
    assert server.last.messages[1].thinking == ([("", "opaque")] if path.wire == ANTHROPIC else [])


async def test_one_client_closing_leaves_anothers_stream_alone(ask, connect, server):
    other, gate = connect(), Gate(after=1)
    server.script("first", Say(["a", "b"], gate=gate))
    await other()
    asking = asyncio.ensure_future(ask())
    await gate.arrival()
    await other.client.aclose()
    gate.release()
    assert text_of((await asking).content) == "ab"


async def test_each_request_starts_with_the_one_before(ask, server):
    server.script(Say(thinking="hm", calls=[Call("read", path="a")]), "one", "two")
    history = ["hi"]
    for _ in range(3):
        reply = await ask(*history, tools=[READ], thinking="low")
        history += [reply, *(results(reply) or ["more"])]

    def unmarked(request):
        drop = {"object_hook": lambda x: {k: v for k, v in x.items() if k != "cache_control"}}
        body = json.loads(request.raw, **drop)
        items = body.get("messages") or body.get("input") or body["contents"]
        return json.dumps([body["tools"], request.system, body.get("system"), *items])[:-1]

    first, second, third = map(unmarked, server.requests)
    assert second.startswith(first) and third.startswith(second)


async def test_abort_hangs_up_and_keeps_the_text_so_far(ask, server):
    gate = Gate(after=1)
    server.script(Say(["first", "second"], gate=gate), "again")
    asking = asyncio.ensure_future(ask())
    await eventually(lambda: len(ask.deltas) > 1, "the first delta")
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    aborted = ask.reply.fail("aborted", "Request aborted")
    assert text_of(aborted.content) == "first"
    await eventually(gate.dropped.is_set, "the connection to close")
    await ask("hi", aborted, "go on")
    assert "first" not in server.last.text


async def test_overflow(ask, server):
    server.max_tokens = 10
    error = await failure(ask("word " * 100))
    assert error.kind == "overflow" and "/compact" in str(error)


@pytest.mark.parametrize(
    ("status", "kind"),
    [(400, "invalid"), (413, "too_large"), (429, "rate_limit"), (503, "server"), (529, "server")],
)
async def test_errors_are_classified_after_one_try(ask, server, status, kind):
    server.script(Fail(status, "no luck today"))
    error = await failure(ask())
    assert (error.kind, error.retry_after, len(server.requests)) == (kind, None, 1)
    assert error.status == status
    assert f"answered {status}: no luck today." in str(error)


async def test_retry_after_in_seconds_and_as_a_date(ask, server):
    date = formatdate(time.time() + 3600, usegmt=True)
    server.script(*(Fail(429, headers={"Retry-After": value}) for value in ("7", date)))
    assert (await failure(ask())).retry_after == 7
    assert 3000 < (await failure(ask())).retry_after <= 3600


async def test_a_refused_key_names_its_source_and_not_the_key(ask, server):
    server.script(Fail(401, f"Incorrect API key provided: {KEY}"))
    error = await failure(ask())
    assert error.kind == "auth" and "models.json" in str(error) and KEY not in str(error)


async def test_an_unknown_model_points_to_the_list(ask, server):
    server.script(Fail(404, "The model `mock` does not exist"))
    assert "--list-models" in str(await failure(ask()))


async def test_a_refused_connection_names_the_address(path, connect, closed_url):
    path.configure(closed_url)
    error = await failure(connect()())
    assert error.kind == "unreachable" and closed_url in str(error) and "refused" in str(error)


@pytest.mark.parametrize("where", [{"headers": False}, {"after": 0}, {"after": 1}], ids=str)
async def test_silence_is_a_stall(ask, server, where):
    server.script("warm", Say(["a", "b"], gate=Gate(**where)))
    await ask()
    error = await failure(ask(idle_timeout=0.2))
    assert error.kind == "stall" and "httpIdleTimeoutMs" in str(error)


@pytest.mark.parametrize("cut", [Cut(1), Cut(1, abrupt=True), Cut(1, error="Overloaded")], ids=str)
async def test_a_cut_stream_is_never_complete(ask, server, cut):
    server.script(Say(["half", " more"], cut=cut))
    assert (await failure(ask())).kind in ("network", "server")
    assert len(server.requests) == 1


async def test_the_proxy_of_the_environment_is_used(path, connect, server, closed_url, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    path.configure(closed_url)
    server.script("through")
    assert text_of((await connect()()).content) == "through"
    assert server.last.path.startswith(closed_url)


async def test_no_proxy_goes_direct(path, connect, server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    monkeypatch.setenv("NO_PROXY", "localhost,127.0.0.1")
    path.configure()
    server.script("direct")
    await connect()()
    assert server.last.path.startswith("/")


async def test_connections_are_kept_alive(ask, server):
    server.script("a", "b")
    await ask()
    await ask()
    assert server.requests[0].connection == server.requests[1].connection


async def test_hooks_see_the_payload_and_the_response(ask, server):
    seen = []

    async def rewrite(payload):
        assert KEY not in json.dumps(payload)
        return json.loads(json.dumps(payload).replace("question", "rewritten"))

    async def note(status, headers):
        seen.append((status, headers["content-type"]))

    server.script("ok")
    await ask("question", on_payload=rewrite, on_response=note)
    assert (server.last.user_texts, seen) == (["rewritten"], [(200, "text/event-stream")])


async def test_blank_and_odd_text_never_reaches_the_model(ask, server):
    server.script(Say("\n", calls=[Call("read", path="a")]), Say(thinking="only"), "ok")
    first = await ask(tools=[READ])
    second = await ask()
    assert [type(block) for block in second.content] == [Thinking]
    await ask("a\0b\ud800", first, *results(first, Text("")), second, " ", tools=[READ])
    assert (server.last.user_texts, server.last.results) == (["ab?"], ["(no output)"])
