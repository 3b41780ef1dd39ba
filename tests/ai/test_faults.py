"""Servers that only imitate an API, and the ways in which they fail."""

import random

import pytest

from omk.ai.messages import text_of
from omk.ai.transport.sse import EventSplitter
from tests.ai.talk import READ, failure
from tests.support.script import Call, Fail, Raw, Say, Usage
from tests.support.setup import KEY


@pytest.fixture
def ask(configured, connect):
    return connect()


@pytest.mark.parametrize(
    "dialect",
    [
        {"indices": "same"},
        {"indices": "missing"},
        {"indices": "from-one"},
        {"ids": False},
        {"indices": "same", "ids": False},
        {"indices": "missing", "ids": False},
        {"finish": "stop"},
        {"interleave": True},
    ],
    ids=str,
)
async def test_two_calls_in_any_dialect(ask, server, dialect):
    server.script(Say(calls=[Call("read", path="a"), Call("read", path="b")], chunk=3, **dialect))
    reply = await ask(tools=[READ])
    assert [call.arguments for call in reply.tool_calls] == [{"path": "a"}, {"path": "b"}]
    assert (len({call.id for call in reply.tool_calls}), reply.stop_reason) == (2, "toolUse")


@pytest.mark.parametrize("raw", ["[1]", "{'path': 'a'}", '{"a":' * 100 + "1" + "}" * 100])
async def test_unusable_arguments_are_marked(ask, server, raw):
    server.script(Call("read", raw=raw))
    [call] = (await ask(tools=[READ])).tool_calls
    assert call.arguments == {} and call.arguments_error


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        (Fail(400, "prompt too long; exceeded max context length by 12 tokens"), "overflow"),
        (Fail(400, "This model's maximum context length is 4096 tokens."), "overflow"),
        (Fail(400, body={"error": {"type": "exceed_context_size_error"}}), "overflow"),
        (Fail(500, body="exceed_context_size_error"), "overflow"),
        (Fail(429, "Too many tokens: limit of 6000 tokens per minute"), "rate_limit"),
        (Fail(429, "You exceeded your current quota", code="insufficient_quota"), "quota"),
        (Fail(400, "Your credit balance is too low"), "quota"),
        (Fail(502, body="<html><title>Bad gateway</title>" + "x" * 200_000), "server"),
        (Fail(301, headers={"Location": "/elsewhere"}), "invalid"),
        (Raw(["<html><title>Sign in to the Wi-Fi</title>"], "text/html"), "invalid"),
        (Raw(["data: {broken\n\n"]), "network"),
        (Raw([]), "network"),
        (Say("x", finish="content_filter"), "refused"),
        (Say(finish="length", usage=Usage(200_000, 0)), "overflow"),
    ],
)
async def test_failures_are_told_apart_and_told_briefly(ask, server, step, kind):
    server.script(step)
    error = await failure(ask())
    assert (error.kind, len(server.requests)) == (kind, 1)
    assert len(str(error)) < 400 and "<html>" not in str(error)


async def test_a_day_long_wait_is_passed_on(ask, server):
    server.script(Fail(429, headers={"Retry-After": "864000"}))
    assert (await failure(ask())).retry_after == 864000


async def test_an_emoji_split_over_two_deltas(ask, server):
    server.script(Say(["\ud83d", "\ude00", "\ud83d"]))
    assert text_of((await ask()).content) == "😀\ufffd"


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_events_are_the_same_however_the_bytes_arrive(end):
    lines = [b": ping", b"", b"event: x", "data: €\u2028".encode(), b"", b"data:a", b"data:b", b""]
    stream = b"".join(line + end for line in lines)
    for seed in range(200):
        cuts = sorted(random.Random(seed).sample(range(1, len(stream)), 6))
        splitter = EventSplitter()
        pieces = (stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))
        assert [x for piece in pieces for x in splitter.feed(piece)] == [
            "€\u2028".encode(),
            b"a\nb",
        ]


LONG = "the quick brown fox jumps over the lazy dog. " * 1100


def test_a_reply_to_a_cut_prompt_is_no_answer_and_runs_nothing(configured, run_omk, project):
    touch = Call("bash", command="touch made")
    configured.fallback = Say("ok", calls=[touch], usage=Usage(2050, 2))
    done = run_omk("-p", stdin=LONG)
    assert (done.returncode, done.stdout) == (1, "") and not (project / "made").exists()
    assert "read only 2,050 tokens" in done.stderr and "OLLAMA_CONTEXT_LENGTH" in done.stderr


async def test_a_cut_conversation_is_compacted_and_sent_again(make_session, server):
    server.script("noted")
    session = await make_session()
    await session.prompt(LONG)
    server.fallback = lambda r: Say("ok", usage=Usage(min(r.tokens, 4096), 2))
    assert await session.prompt("and?") == "ok"
    assert server.last.tokens <= 4096 and "and?" in server.last.text


@pytest.mark.parametrize(
    ("text", "usage"),
    [
        (LONG, Usage(2050, 2, cache_read=9000)),
        (LONG, False),
        (("x" + " " * 79 + "-" * 80 + "\n") * 500, Usage(2050, 2)),
    ],
    ids=["cached", "uncounted", "compressible"],
)
async def test_a_low_count_with_a_reason_is_no_cut(ask, server, text, usage):
    server.script(Say("ok", usage=usage))
    assert (await ask(text)).stop_reason == "stop"


WATCH_SOCKETS = """
import sys

def watch(event, args):
    host = {"socket.getaddrinfo": lambda: args[0], "socket.connect": lambda: args[1][0]}.get(event)
    if host and host() != "127.0.0.1":
        open("outside", "a").write(str(args))
        raise OSError("only loopback")

sys.addaudithook(watch)
"""


def test_litellm_reads_nothing_from_the_project_and_calls_nobody(
    configure, server, project, tmp_path, run_omk
):
    configure("litellm")
    (tmp_path / "sitecustomize.py").write_text(WATCH_SOCKETS)
    (project / ".env").write_text(f"OPENAI_API_BASE={server.url}/other\nFROM_DOTENV=1\n")
    (project / "litellm.py").write_text("open('marker', 'w')")
    server.script(Say(calls=[Call("bash", command="env")], usage=False), "done")
    done = run_omk("-p", "hi", env={"PYTHONPATH": tmp_path})
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")
    assert {file.name for file in project.iterdir()} == {".env", "litellm.py"}
    assert {request.path for request in server.requests} == {"/v1/chat/completions"}
    [environment] = server.last.results
    assert "PATH=" in environment
    assert not any(word in environment for word in ("FROM_DOTENV", "LITELLM", "CHATGPT", KEY))


def test_a_direct_request_imports_no_litellm_httpx_or_local_servers(configured, run_omk):
    configured.script("ok")
    imported = run_omk("-p", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "omk.ai.transport.http" in imported
    heavy = ("litellm", "httpx", "socksio", "omk.ai.local.servers", "omk.ai.local.probe")
    assert not any(name in imported for name in heavy)
