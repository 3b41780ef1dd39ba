"""omk's own HTTP connection, judged against httpx on the same bytes."""

import asyncio
import contextlib
import gzip
import random

import httpx
import pytest

from omk.ai.request import ProviderError
from omk.ai.transport.http import Connections
from tests.ai.talk import failure

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n"
PACKED = gzip.compress(b"long " * 200_000)
ANSWERS = {
    "a length": OK + b"Content-Length: 5\r\n\r\nhello",
    "chunks": CHUNKED + b"\r\n2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\n\r\n",
    "a trailer": CHUNKED + b"\r\n5\r\nhello\r\n0\r\nX-Sum: 1\r\n\r\n",
    "a padded chunk size": CHUNKED + b"\r\n5  \r\nhello\r\n0\r\n\r\n",
    "chunks and a length": CHUNKED + b"Content-Length: 9\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
    "until it closes": OK + b"X-Note: a\r\n\r\nhello",
    "HTTP/1.0": b"HTTP/1.0 200 OK\r\n\r\nhello",
    "bare line feeds": b"HTTP/1.1 200 OK\nX-Note: a\nContent-Length: 5\n\nhello",
    "no reason": b"HTTP/1.1 429\r\nContent-Length: 2\r\n\r\nno",
    "no content": b"HTTP/1.1 204 No Content\r\n\r\n",
    "early hints": b"HTTP/1.1 103 Early Hints\r\nX-Note: early\r\n\r\n" + OK + b"\r\nhello",
    "a repeated header": OK + b"X-Note: a\r\nx-note:  b \r\nContent-Length: 0\r\n\r\n",
    "a folded header": OK + b"X-Note: a\r\n b\r\nContent-Length: 0\r\n\r\n",
    "a header in UTF-8": OK + "X-Note: é\r\nContent-Length: 0\r\n\r\n".encode(),
    "gzip": OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(PACKED) + PACKED,
    "broken gzip": OK + b"Content-Encoding: gzip\r\nContent-Length: 5\r\n\r\nhello",
    "a large body": OK + b"Content-Length: 3000000\r\n\r\n" + b"abc" * 1_000_000,
    "a short body": OK + b"Content-Length: 9\r\n\r\nhello",
    "no last chunk": CHUNKED + b"\r\n5\r\nhello\r\n",
    "a bad chunk": CHUNKED + b"\r\nzz\r\nhello\r\n0\r\n\r\n",
    "half a head": OK + b"X-No",
    "an endless head": OK + b"X-Note: " + b"a" * 2_000_000 + b"\r\n\r\n",
    "nothing": b"",
    "another protocol": b"SSH-2.0-OpenSSH_9.2\r\n",
}


@contextlib.asynccontextmanager
async def serving(answer):
    """`answer(writer)` is called for each request. Gives the URL, and each connection's heads."""
    connections = []

    async def serve(reader, writer):
        connections.append(heads := [])
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            while not writer.is_closing():
                heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                await answer(writer)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", connections


def sending(data):
    async def answer(writer):
        writer.write(data)

    return answer


async def get(connections, url, headers=None, **options):
    async with connections.open("GET", url, headers or {}, **options) as response:
        body = b"".join([chunk async for chunk in response.chunks])
        return response.status, response.headers.get("x-note"), body


@pytest.fixture(scope="module")
def judge():
    return httpx.create_ssl_context(verify=False)


@pytest.mark.parametrize("name", ANSWERS)
async def test_an_answer_in_any_pieces_is_read_as_httpx_reads_it(name, judge):
    data, rng = ANSWERS[name], random.Random(name)

    async def answer(writer):
        cuts = sorted(rng.choices(range(len(data) + 1), k=4))
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            writer.write(data[start:end])
            await writer.drain()
            await asyncio.sleep(0)
        writer.close()

    async with serving(answer) as (url, _), httpx.AsyncClient(verify=judge) as client:
        try:
            response = await client.get(url)
            expected = response.status_code, response.headers.get("x-note"), response.content
        except httpx.HTTPError:
            expected = "network"
        for join in (False, True) * 3:
            async with Connections() as connections:
                try:
                    assert await get(connections, url, join=join) == expected
                except ProviderError as error:
                    assert error.kind == expected


@pytest.mark.parametrize("path", ["", "/a b/é?q=a b&r=%41#part", "/v1/m:stream?alt=sse", "/[a]|^"])
@pytest.mark.parametrize("login", ["", "me:p%40ss@", "token@"])
async def test_a_request_is_written_as_httpx_writes_it(path, login, judge):
    headers = {"User-Agent": "a", "Accept": "b", "Accept-Encoding": "c", "Connection": "d"}
    async with (
        serving(sending(ANSWERS["a length"])) as (url, seen),
        httpx.AsyncClient(verify=judge) as client,
        Connections() as connections,
    ):
        url = url.replace("//", f"//{login}") + path
        await client.get(url, headers=headers)
        await get(connections, url, headers)
    theirs, ours = (sorted(heads[0].lower().splitlines()) for heads in seen)
    assert ours == theirs


@pytest.mark.parametrize("headers", [{"a": "secret\r\nb: c"}, {"a b": "secret"}, {"a": "secreté"}])
async def test_a_header_that_would_break_the_request_is_refused_unquoted(headers, closed_url):
    error = await failure(get(Connections(), closed_url, headers))
    assert error.kind == "invalid" and "secret" not in str(error)


@pytest.mark.parametrize(
    ("data", "connections_used"),
    [
        (ANSWERS["chunks"], 1),
        (ANSWERS["a large body"], 1),
        (OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello", 2),
        (ANSWERS["a length"] + OK + b"Content-Length: 5\r\n\r\nstale", 2),
    ],
    ids=["chunks", "large", "closing", "an answer too many"],
)
async def test_a_connection_is_used_again_only_if_it_is_clean(data, connections_used):
    async with serving(sending(data)) as (url, seen), Connections() as connections:
        assert await get(connections, url) == await get(connections, url)
    assert len(seen) == connections_used


async def test_the_rest_of_an_abandoned_answer_is_not_taken_for_the_next():
    answers = iter([CHUNKED + b"\r\n3\r\nold\r\n", ANSWERS["a length"]])

    async def answer(writer):
        writer.write(next(answers))

    async with serving(answer) as (url, seen), Connections() as connections:
        async with connections.open("GET", url, {}) as response:
            assert await anext(response.chunks) == b"old"
        assert await get(connections, url) == (200, None, b"hello")
    assert len(seen) == 2


async def test_a_backlog_comes_as_one_chunk_and_then_the_error():
    async def answer(writer):
        writer.write(CHUNKED + b"\r\n" + b"1\r\na\r\n" * 100)
        writer.close()

    async with (
        serving(answer) as (url, _),
        Connections() as connections,
        connections.open("GET", url, {}, join=True) as response,
    ):
        assert await anext(response.chunks) == b"a" * 100
        assert (await failure(anext(response.chunks))).kind == "network"


async def test_a_reader_that_stands_still_holds_the_server_back():
    sent, held = 0, asyncio.Event()

    async def answer(writer):
        nonlocal sent
        writer.write(OK + b"\r\n")
        with contextlib.suppress(TimeoutError):
            while sent < 200_000_000:
                writer.write(bytes(1_000_000))
                sent += 1_000_000
                await asyncio.wait_for(writer.drain(), 0.1)
        held.set()

    async with (
        serving(answer) as (url, _),
        Connections() as connections,
        connections.open("GET", url, {}),
    ):
        await held.wait()
    assert sent < 100_000_000
