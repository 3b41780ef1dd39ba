"""Servers over HTTP: headers, failures and OAuth."""

import socket

import pytest

from omk.api import OmkError
from tests.support.secrets import unmarked

ECHO = "mcp__web__echo"


async def test_headers(rig, web, monkeypatch):
    monkeypatch.setenv("WIKI_TOKEN", "hunter2-hunter2")
    headers = {"Authorization": "Bearer ${WIKI_TOKEN}", "X-Optional": "${NOPE:-}"}
    helper = """echo '{"X-Name": "'$CLAUDE_CODE_MCP_SERVER_NAME'"}'"""
    await rig.open({"web": {"url": web.url, "headers": headers, "headersHelper": helper}})
    assert await rig.call(ECHO) == "echo {}"
    sent = web.headers[-1]
    assert (sent["authorization"], sent["x-name"]) == ("Bearer hunter2-hunter2", "web")
    assert "x-optional" not in sent


async def test_failures_say_what_to_do_and_hide_the_url(rig, web):
    web.status = 401
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        await rig.open(
            {
                "key": {"url": f"{web.url}?k=private", "headers": {"Authorization": "x"}},
                "down": {"url": f"http://127.0.0.1:{unused.getsockname()[1]}/private"},
                "sse": {"type": "sse", "url": f"{web.origin}/private"},
                "unset": {"url": "${NOPE}/private"},
                "helper": {"url": web.url, "headersHelper": "false"},
            }
        )
    expected = ['401. Check its "headers"', "cannot be reached", '405. Check its "url" and "type"']
    for text in (*expected, "NOPE is not set", '"headersHelper" must print'):
        assert text in rig.ui.said
    assert "private" not in rig.ui.said and rig.panel.count("failed\n") == 5


async def test_offline_reaches_only_this_machine(rig, web, monkeypatch):
    monkeypatch.setenv("OMK_OFFLINE", "1")
    await rig.open({"web": {"url": web.url}, "far": {"url": "https://mcp.invalid"}})
    assert rig.tools == [ECHO] and '"far": omk is offline' in rig.ui.said


async def test_an_outage_and_a_forgotten_session(rig, web):
    await rig.open({"web": {"url": web.url}})
    web.status = 503
    assert "answered 503" in await rig.call(ECHO)
    web.status, web.session = None, "second"
    assert await rig.call(ECHO) == "echo {}"
    assert web.headers[-1]["mcp-session-id"] == "second" and rig.ui.notices == []


async def test_sign_in_refresh_and_sign_out(rig, web, browser, agent_dir):
    web.tokens = set()
    await rig.open({"web": {"url": web.url}})
    assert rig.panel == "! web needs login" and "mcp login web" in rig.ui.said
    assert not browser.exists()
    await rig.command("/mcp login web")
    assert unmarked(await rig.call(ECHO, text="access-token-1")) == 'echo {"text": "[secret]"}'
    assert {x.stat().st_mode & 0o777 for x in (agent_dir / "mcp-auth").iterdir()} == {0o600}

    web.tokens.clear()
    await rig.open()
    assert await rig.call(ECHO) == "echo {}"
    assert web.grants == ["authorization_code", "refresh_token"]
    await rig.command("/mcp logout web")
    assert rig.panel == "! web needs login" and "refresh-token" in web.revoked


async def test_a_refused_sign_in(rig, web, browser):
    web.tokens, web.consents = set(), False
    await rig.open({"web": {"url": web.url}})
    with pytest.raises(OmkError, match='Cannot sign in to "web"'):
        await rig.command("/mcp login web")
    assert web.grants == [] and rig.tools == []


async def test_a_call_that_needs_a_login_asks_first(rig, web, browser):
    await rig.open({"web": {"url": web.url}})
    web.tokens = set()
    rig.ui.answers += [False, True]
    assert "needs you to sign in" in await rig.call(ECHO) and not browser.exists()
    assert await rig.call(ECHO) == "echo {}"


async def test_a_server_that_goes_away(rig, web):
    await rig.open({"web": {"url": web.url}})
    web.__exit__()
    assert "cannot be reached" in await rig.call(ECHO) and "✗ web failed" in rig.panel
