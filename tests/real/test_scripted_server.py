"""The scripted server's streams and rules, checked by a client that is not ours."""

import pytest

from tests.support.process import json_lines
from tests.support.request import ALL_APIS, GEMINI
from tests.support.server import Call, Say, Usage


@pytest.mark.parametrize("api", ALL_APIS)
def test_pi_understands_the_server_and_passes_its_rules(pi, server, project, api):
    (project / "a").write_text("alpha")
    (project / "b").write_text("beta")
    calls = [Call("read", path="a"), Call("read", path="b")]
    server.script(
        Say("Reading.", thinking="Both at once.", calls=calls, chunk=3),
        Say("Done.", usage=Usage(input=10, output=5, cache_read=100)),
    )
    pi.configure(api, models=["gemini-3-flash"] if api == GEMINI else None)

    events = json_lines(pi.run("--mode", "json", "read both").stdout)

    assert server.last.results == ["alpha", "beta"]
    assert server.last.messages[1].thinking[0][0] == "Both at once."
    answer = [event["message"] for event in events if event["type"] == "message_end"][-1]
    assert answer["content"][0]["text"] == "Done."
    assert [answer["usage"][key] for key in ("input", "output", "cacheRead")] == [10, 5, 100]
