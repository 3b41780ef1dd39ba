"""What gateways and vendors add to the APIs that they share."""

import json
import random
import re

import pytest

from omk.ai.messages import Thinking, text_of
from tests.ai.clouds import gemini
from tests.ai.talk import READ, failure, results
from tests.support.request import ANTHROPIC, APIS, COMPLETIONS, GEMINI, RESPONSES
from tests.support.script import Call, Fail, Raw, Say
from tests.support.setup import KEY

COUNTS = {"prompt_tokens": 1_000_000, "completion_tokens": 0}  # $1 at the mock's price


def chat(delta=None, finish="stop", choice=None, **fields):
    first = {"delta": delta or {"content": "ok"}, "finish_reason": finish, **(choice or {})}
    return Raw([{"choices": [first]}, {"choices": [], **fields}, "data: [DONE]\n\n"])


def messages(usage, **fields):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 1_000_000}}}
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}
    return Raw([start, end | fields, {"type": "message_stop"}])


def response(*events, **fields):
    return Raw([*events, {"type": "response.completed", "response": fields}])


COPILOT = {"copilot_usage": {"total_nano_aiu": 25 * 10**9}}
OWN_KEY = {"cost": 0.05, "is_byok": True}


@pytest.mark.parametrize(
    ("api", "step", "dollars"),
    [
        (COMPLETIONS, chat(usage=COUNTS | {"cost": 0.25}), 0.25),
        (COMPLETIONS, chat(usage=COUNTS | {"cost": 0}), 0),
        (COMPLETIONS, chat(usage=COUNTS | {"cost": {"total_cost": 0.25}}), 0.25),
        (COMPLETIONS, chat(usage=COUNTS | {"cost_in_usd_ticks": 2_500_000_000}), 0.25),
        (COMPLETIONS, chat(usage=COUNTS | OWN_KEY), 1.05),
        (
            COMPLETIONS,
            chat(usage=COUNTS | OWN_KEY | {"cost_details": {"upstream_inference_cost": 0.2}}),
            0.25,
        ),
        (COMPLETIONS, chat(usage=COUNTS | {"cost": -3}), 1),
        (COMPLETIONS, chat(usage=COUNTS | {"cost": "a lot"}), 1),
        (COMPLETIONS, chat(usage=COUNTS, **COPILOT), 0.25),
        (ANTHROPIC, messages({"output_tokens": 1, "cost": 0.25}), 0.25),
        (ANTHROPIC, messages({"output_tokens": 1}, **COPILOT), 0.25),
        (ANTHROPIC, messages({"input_tokens": 0, "output_tokens": 0}), 1),
        (RESPONSES, response(usage={"input_tokens": 9, "cost": 0.25}), 0.25),
    ],
)
async def test_a_cost_that_the_reply_states_wins(configure, connect, server, api, step, dollars):
    configure(api)
    server.script(step)
    cost = (await connect()()).usage.cost
    assert cost.total == pytest.approx(dollars)
    assert cost.input + cost.output + cost.cache_read + cost.cache_write == pytest.approx(dollars)


BUSY = json.dumps({"error": {"code": 503, "message": "Busy"}}, indent=2)
NO = {"type": "message", "content": [{"type": "refusal", "refusal": "I cannot."}]}


@pytest.mark.parametrize(
    ("api", "step", "kind", "said"),
    [
        (COMPLETIONS, chat({"refusal": "I cannot."}), "refused", "I cannot."),
        (
            RESPONSES,
            response({"type": "response.output_item.done", "item": NO}),
            "refused",
            "I cannot.",
        ),
        (RESPONSES, Fail(400, "It was filtered", code="content_filter"), "refused", "Reword"),
        (GEMINI, Raw([{"promptFeedback": {"blockReason": "OTHER"}}]), "refused", "OTHER"),
        (GEMINI, Raw([BUSY]), "server", "503: Busy"),
        (GEMINI, Raw([*gemini({"text": "half"}, finish=None).pieces, BUSY]), "server", "503: Busy"),
        (GEMINI, Say("half", finish="MALFORMED_RESPONSE"), "malformed", "MALFORMED"),
        (
            COMPLETIONS,
            chat(choice={"native_finish_reason": "MALFORMED_RESPONSE"}),
            "malformed",
            "MAL",
        ),
        (COMPLETIONS, Fail(400, "prompt too long", code="tool_use_failed"), "malformed", "400"),
        (COMPLETIONS, chat(x_groq={"error": "over capacity"}), "server", "over capacity"),
        (COMPLETIONS, chat(finish=None), "network", "without finishing"),
        (COMPLETIONS, Say(finish="model_context_window_exceeded"), "overflow", "window"),
        (ANTHROPIC, Raw([{"type": "message_stop"}]), "network", "without finishing"),
        (RESPONSES, response(status="cancelled"), "malformed", "cancelled"),
    ],
)
async def test_a_reply_that_only_looks_finished(configure, connect, server, api, step, kind, said):
    configure(api)
    server.script(step)
    error = await failure(connect()())
    assert error.kind == kind and said in str(error)


def split(reply):
    thoughts = [block.thinking for block in reply.content if isinstance(block, Thinking)]
    return "".join(thoughts), text_of(reply.content)


@pytest.mark.parametrize("api", APIS)
async def test_think_tags_however_they_are_split(configure, connect, server, api):
    configure(api)
    ask, chance = connect(), random.Random(api)
    for text, expected in {
        "<think>a < b</think>42": ("a < b", "42"),
        "\n<think>\nhm</thin\n</think>\n\n  42 </think>": ("\nhm</thin\n", "  42 </think>"),
        "<think>never ends </th": ("never ends </th", ""),
        "<think></think>42": ("", "42"),
        "Use <think>x</think>.": ("", "Use <think>x</think>."),
        " <thing>": ("", " <thing>"),
        "<thi": ("", "<thi"),
    }.items():
        for size in (1, chance.randint(2, 9), 100):
            server.script(Say(text, chunk=size))
            assert split(await ask()) == expected, size


async def test_think_tags_go_back_as_they_came(configured, connect):
    configured.script(Say("<think>hm</think>", calls=[Call("read", path="a")]), "done")
    ask = connect()
    reply = await ask(tools=[READ])
    await ask("hi", reply, *results(reply), tools=[READ])
    assert configured.last.messages[1].text == "<think>hm</think>"


async def test_a_tag_after_parsed_thinking_is_text(configured, connect):
    configured.script(Say("<think>x</think>", thinking="hm"))
    assert split(await connect()()) == ("hm", "<think>x</think>")


@pytest.mark.parametrize("api", [*APIS, GEMINI])
async def test_opencode_always_gets_a_session(declare, connect, server, api):
    models = [{"id": "x", "api": api}]
    declare({"opencode-go": {"baseUrl": server.url, "apiKey": KEY, "models": models}})
    ask, server.fallback = connect("opencode-go/x"), "ok"
    await ask(session_id="s1")
    await ask(cache=False)
    first, summary = (sent.headers["x-opencode-session"] for sent in server.requests)
    assert first == "s1" and summary


@pytest.mark.parametrize(
    ("base", "version", "path"),
    [
        ("", None, "/openai/v1/responses?api-version=v1"),
        ("/openai/v1/", "preview", "/openai/v1/responses?api-version=preview"),
        ("/openai", "2025-04-01-preview", "/openai/responses?api-version=2025-04-01-preview"),
        (
            "/openai/responses?api-version=2025-04-01",
            None,
            "/openai/responses?api-version=2025-04-01",
        ),
    ],
)
async def test_azures_addresses(declare, connect, server, monkeypatch, base, version, path):
    monkeypatch.setenv("AZURE_OPENAI_API_VERSION", version or "")
    declare({"azure-openai-responses": {"baseUrl": server.url + base, "apiKey": KEY}})
    server.script("ok")
    await connect("azure-openai-responses/gpt-5.5")()
    assert server.last.path == path


@pytest.mark.parametrize(
    ("api", "compat"), [(ANTHROPIC, {}), (COMPLETIONS, {"cacheControlFormat": "anthropic"})]
)
async def test_a_long_run_always_finds_its_cache(configure, connect, server, api, compat):
    """Claude looks only 20 blocks behind a marker, so the last request's end must be marked."""
    configure(api, compat=compat)
    ask, history, last_end = connect(), ["hi"], 0
    for count in (1, 30, 2, 25, 1, 1):
        server.script(Say(calls=[Call("read", path=str(n)) for n in range(count)]))
        reply = await ask(*history, tools=[READ])
        history += [reply, *results(reply)]
        sent = server.last.body["messages"]
        marked = [at for at, x in enumerate(sent) if "cache_control" in json.dumps(x)]
        assert {last_end, len(sent) - 1} <= {*marked}
        assert server.last.raw.count(b"cache_control") <= 4
        last_end = len(sent) - 1


@pytest.mark.parametrize("provider", ["google", "google-vertex", "mistral", "github-copilot"])
def test_litellm_is_not_loaded(declare, server, run_omk, provider):
    declare({provider: {"baseUrl": server.url, "apiKey": KEY}})
    server.script("ok")
    done = run_omk("-p", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.stdout == "ok\n" and "omk.ai.wires" in done.stderr
    assert not re.search(r"\| +litellm", done.stderr)
