"""Keys, servers and device logins. Every address here is the test's own server."""

import asyncio
import base64
import json
import threading
import time
from urllib.parse import parse_qs

import pytest

from omk.ai.auth import oauth
from omk.ai.catalogue.declarations import Login
from omk.ai.litellm.importing import load_litellm
from omk.ai.messages import text_of
from omk.api.ui import UI
from omk.commands.models import login as commands
from omk.commands.models._sign_in import SignIn
from omk.config import auth
from omk.config.providers import load_models
from omk.errors import OmkError
from tests.ai.clouds import in_turn
from tests.ai.talk import READ, failure, results
from tests.support.script import Call, Fail, Say
from tests.support.setup import KEY
from tests.support.ui import ScriptedUI
from tests.support.wait import eventually
from tests.tui.driving import running


def stored():
    return json.loads(auth.auth_file().read_text())


@pytest.fixture
def user():
    return ScriptedUI()


@pytest.fixture
def hosted(declare, server, agent_dir):
    """Built-in providers at the test's address, none with credentials."""

    def point():
        names = ("anthropic", "github-copilot", "openai-codex")
        declare({name: {"baseUrl": server.url} for name in names})
        (agent_dir / "settings.json").unlink(missing_ok=True)

    point()
    return point


@pytest.fixture
async def session(make_session, hosted, user):
    hosted()
    made = await make_session(ui=user)
    commands.install(made)
    return made


async def test_a_key_is_checked_saved_and_used(session, server, user, agent_dir):
    server.key, server.fallback = KEY, "ok"
    user.answers += ["Anthropic", "two words", "sk-ant-oat01-x", "wrong-key-1234"]
    user.answers += [f'export ANTHROPIC_API_KEY="{KEY}"\n', "claude-opus-4-8"]
    await session.submit("/login")
    assert "one word" in str(user.questions[2]) and "subscription" in str(user.questions[3])
    assert "answered 401" in str(user.questions[4])
    # A few tokens, and room for the least thinking that the default model allows.
    assert [request.body["max_tokens"] for request in server.requests] == [16 + 2048] * 2
    assert stored() == {"anthropic": {"type": "api_key", "key": KEY}}
    assert json.loads((agent_dir / "settings.json").read_text())["defaultProvider"] == "anthropic"
    assert await session.prompt("hi") == "ok"
    assert KEY not in user.said + str(user.questions)


@pytest.mark.parametrize("keep", [True, False])
async def test_a_key_that_cannot_be_checked_is_saved_only_on_request(session, server, user, keep):
    server.script(Fail(400, "Your credit balance is too low"))
    user.answers += [KEY, keep, None]
    assert await commands.login(session, "anthropic") is keep
    assert "credit balance" in str(user.questions[1]) and auth.auth_file().exists() is keep
    assert (session.route.model is not None) is keep


async def test_a_missing_address_is_told_before_the_key_is_asked_for(session):
    with pytest.raises(OmkError, match="AZURE_OPENAI_RESOURCE_NAME"):
        await session.submit("/login azure-openai-responses")


async def test_logout_says_what_is_still_in_use(session, user, monkeypatch):
    auth.save_key("anthropic", KEY)
    auth.save_key("groq", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "another")
    user.answers += ["anthropic"]
    await session.submit("/logout")
    assert list(stored()) == ["groq"] and "still uses ANTHROPIC_API_KEY" in user.said
    with pytest.raises(OmkError, match="There are: groq"):
        await session.submit("/logout openai")


async def test_another_server_with_a_key(session, server, user, closed_url, agent_dir):
    listing = {"data": [{"id": "big", "max_model_len": 9000}]}
    server.pages["/v1/models"] = lambda x: listing if "authorization" in x.headers else Fail(401)
    server.key, server.fallback = KEY, "ok"
    user.answers += ["Another", closed_url, server.url.removeprefix("http://"), KEY]
    assert await commands.login(session, kind="server")
    assert "connection refused" in str(user.questions[2])
    assert (session.route.model.ref, session.route.model.context_window) == ("local/big", 9000)
    assert KEY not in (agent_dir / "models.json").read_text()
    assert await session.prompt("hi") == "ok"


async def test_a_named_server_is_the_default_from_then_on(server, user, run_omk):
    server.model_ids, server.fallback = ["big"], "ok"
    user.answers += [server.url]
    await SignIn(user, load_models()).run("vllm")
    server.model_ids = ["newer"]
    assert (run_omk("-p", "hi").stdout, server.last.model) == ("ok\n", "newer")


def test_omk_login_with_a_piped_key(hosted, server, run_omk):
    server.key, server.fallback = KEY, "ok"
    refused = run_omk("login", "anthropic", stdin="wrong-key-1234\n")
    assert refused.returncode == 1 and "401" in refused.stderr and not auth.auth_file().exists()
    misplaced = run_omk("login", "anthropic", KEY)
    assert misplaced.returncode == 2 and KEY not in misplaced.stderr
    assert run_omk("login", "Anthropic", stdin=f"{KEY}\r\n").returncode == 0
    assert run_omk("logout", "anthropic").returncode == 0 and stored() == {}


def test_omk_login_on_a_terminal(hosted, server, terminal):
    server.key, server.fallback = KEY, "ok"
    term = terminal("login", size=(120, 60))
    term.wait_for("Sign in to:")
    term.send("anthropic\r")
    term.wait_for("API key for Anthropic:")
    term.send(f"{KEY}\r")
    term.wait_for("Try it: omk --model anthropic/")
    assert (term.wait(), stored()["anthropic"]["key"]) == (0, KEY)
    assert KEY not in term.screen


@pytest.fixture
def github(hosted, server, monkeypatch):
    monkeypatch.setenv("GITHUB_COPILOT_DEVICE_CODE_URL", f"{server.url}/device/code")
    monkeypatch.setenv("GITHUB_COPILOT_ACCESS_TOKEN_URL", f"{server.url}/access_token")
    code = {"device_code": "secret", "user_code": "ABCD-1234", "interval": 0}
    server.pages["/device/code"] = code | {"verification_uri": f"{server.url}/enter"}
    return server


PENDING = {"error": "authorization_pending"}


async def test_copilot_shows_its_code_until_the_login_is_done(github, session, user, home):
    shown = []

    async def look(dialog):
        shown.append(dialog.preview(False).text)
        await asyncio.Event().wait()

    github.pages["/access_token"] = in_turn(PENDING, Fail(502), {"access_token": "gho_token123"})
    user.answers += [look, "claude-sonnet"]
    await session.submit("/login copilot")
    assert "ABCD-1234" in shown[0] and f"{github.url}/enter" in shown[0]
    assert github.visits[-1].body["device_code"] == "secret"
    assert auth.auth_file().stat().st_mode & 0o777 == 0o600

    github.key, github.fallback = "gho_token123", "ok"
    assert await session.prompt("hi") == "ok"
    assert github.last.system and github.last.headers["user-agent"].startswith("omk/")
    assert "vscode" not in str(github.last.headers), "omk does not pose as an editor"
    assert "gho_token123" in session.workspace.models.secrets() and not (home / ".config").exists()


@pytest.mark.parametrize(
    "pattern", [None, "github-copilot/gpt-5.4", "github-copilot/claude-opus-5.5"]
)
async def test_copilot_calls_tools_with_a_token_from_the_environment(
    hosted, server, connect, monkeypatch, pattern
):
    monkeypatch.setenv("COPILOT_GITHUB_TOKEN", KEY)
    server.key = KEY
    server.script(Say(thinking="hm", calls=[Call("read", path="a")]), "done")
    ask = connect(pattern)
    reply = await ask(tools=[READ], thinking="high")
    answer = await ask("hi", reply, *results(reply), tools=[READ], thinking="high")
    assert (text_of(answer.content), server.last.results) == ("done", ["ok"])
    assert "high" in json.dumps(
        [server.last.body.get(x) for x in ("reasoning", "reasoning_effort", "output_config")]
    )
    assert [request.headers["x-initiator"] for request in server.requests] == ["user", "agent"]
    claude = "claude" in ask.model.id
    assert server.last.path == ("/v1/messages" if claude else "/responses")
    assert (b"cache_control" in server.last.raw) == claude
    assert [name for name, x in server.last.headers.items() if KEY in x] == ["authorization"]


async def test_the_device_login_from_the_apps_first_screen(github, project):
    github.pages["/access_token"] = PENDING
    async with running() as user:
        await user.sees("Sign in to a subscription")
        await user.submit("subscription")
        await user.loses("Paste an API key")
        await user.submit("copilot")
        await user.sees("ABCD-1234", f"{github.url}/enter")
        github.pages["/access_token"] = {"access_token": "t"}
        await user.sees("Model · GitHub Copilot")
        assert "ABCD-1234" not in user.screen
        await user.press("enter")
        await user.until(lambda: user.session.route.model)
    assert stored()["github-copilot"]["refresh"] == "t"


async def test_cancelling_a_device_login_stops_asking(github, session, user):
    async def cancel(_):
        await eventually(lambda: len(github.visits) > 1)

    github.pages["/access_token"] = PENDING
    user.answers += [cancel]
    before = asyncio.all_tasks()
    assert not await commands.login(session, "github-copilot")
    assert asyncio.all_tasks() <= before and not auth.auth_file().exists()


@pytest.mark.parametrize(
    ("error", "message"), [("access_denied", "refused the login"), ("expired_token", "expired")]
)
async def test_a_device_login_that_fails(github, error, message):
    github.pages["/access_token"] = {"error": error}
    with pytest.raises(OmkError, match=message):
        await SignIn(UI(), load_models()).run("github-copilot")


def token(name):
    claims = {"exp": time.time() + 3600, "n": name}
    claims["https://api.openai.com/auth"] = {"chatgpt_account_id": "account-1"}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"


@pytest.fixture
def chatgpt(hosted, server, monkeypatch):
    load_litellm()
    monkeypatch.setattr("litellm.llms.chatgpt.common_utils.CHATGPT_AUTH_BASE", server.url)
    return server


async def test_chatgpt_login_and_a_tool_call(chatgpt, connect, capsys):
    access = token("first")
    chatgpt.pages = {
        "/deviceauth/usercode": {"device_auth_id": "d", "user_code": "WXYZ", "interval": "0"},
        "/deviceauth/token": in_turn(Fail(403), {"authorization_code": "c", "code_verifier": "v"}),
        "/oauth/token": {"access_token": access, "refresh_token": "refresh-1"},
    }
    await SignIn(UI(), load_models()).run("chatgpt")
    assert "WXYZ" in capsys.readouterr().err
    assert parse_qs(chatgpt.visits[-1].raw.decode())["code_verifier"] == ["v"]
    entry = stored()["openai-codex"]
    assert (entry["type"], entry["accountId"]) == ("oauth", "account-1")
    assert entry["expires"] > time.time() * 1000

    chatgpt.key = access
    chatgpt.script(Say(thinking="hm", signature="S", calls=[Call("read", path="a")]), "done")
    ask = connect()
    reply = await ask(tools=[READ], thinking="high")
    await ask("hi", reply, *results(reply), tools=[READ], thinking="high")
    sent = chatgpt.last
    assert (sent.body["instructions"], sent.messages[1].thinking) == ("Be brief.", [("hm", "S")])
    assert (sent.headers["chatgpt-account-id"], sent.headers["originator"]) == ("account-1", "omk")
    assert sent.body["store"] is False and "max_output_tokens" not in sent.body


async def test_chatgpts_other_answers_to_a_request_for_a_code(chatgpt):
    chatgpt.pages["/deviceauth/usercode"] = in_turn(
        Fail(404), {"device_auth_id": "d", "usercode": "WXYZ", "interval": "5"}
    )
    assert "security settings" in str(await failure(oauth.begin("openai-codex")))
    assert (await oauth.begin("openai-codex")).code == "WXYZ"


async def test_an_expired_token_is_renewed_once_however_many_need_it(chatgpt, connect):
    auth.save_login("openai-codex", Login("old-access", "refresh-1", 1))
    chatgpt.key, chatgpt.fallback = token("second"), "ok"
    chatgpt.pages["/oauth/token"] = {"access_token": chatgpt.key, "refresh_token": "refresh-2"}
    # Each has read the file for itself and takes the lock for itself, as a process does.
    await asyncio.gather(*(ask() for ask in [connect() for _ in range(3)]))
    assert [visit.body["refresh_token"] for visit in chatgpt.visits] == ["refresh-1"]
    assert stored()["openai-codex"]["refresh"] == "refresh-2"


async def test_an_abort_does_not_lose_the_new_token(chatgpt, connect):
    auth.save_login("openai-codex", Login("old-access", "refresh-1", 1))
    aborted = threading.Event()
    new = {"access_token": token("second"), "refresh_token": "refresh-2"}
    chatgpt.pages["/oauth/token"] = lambda _: aborted.wait(30) and new
    asking = asyncio.ensure_future(connect()())
    await eventually(lambda: chatgpt.visits)
    asking.cancel()
    auth.save_key("groq", "k")  # saving does not wait for the renewal
    aborted.set()
    await eventually(lambda: stored()["openai-codex"]["refresh"] == "refresh-2")
    assert "groq" in stored()


async def test_a_login_that_has_ended(chatgpt, connect):
    auth.save_login("openai-codex", Login("old-access", "refresh-1", 1))
    chatgpt.pages["/oauth/token"] = Fail(400, "invalid_grant")
    ask = connect()
    assert "/login openai-codex" in str(await failure(ask()))
    auth.remove_entry("openai-codex")
    assert "signed out" in str(await failure(ask()))
