"""The vendors' variables for addresses and tokens, and where each key may go."""

import pytest

from omk.ai.catalogue.provider import built_in
from omk.commands.models._sign_in import SignIn
from omk.config import auth
from omk.config.providers import load_models
from omk.errors import OmkError
from tests.ai.talk import failure
from tests.support.server import Fail
from tests.support.setup import KEY
from tests.support.ui import ScriptedUI

VENDORS = "sk-vendors-own-key"


@pytest.fixture
def setenv(monkeypatch, server):
    server.fallback = "ok"
    return lambda **values: [monkeypatch.setenv(*pair) for pair in values.items()]


@pytest.mark.parametrize(
    ("provider", "variable", "written", "path"),
    [
        ("anthropic", "ANTHROPIC_BASE_URL", "/gw/", "/gw/v1/messages"),
        ("anthropic", "ANTHROPIC_BASE_URL", "/v1", "/v1/messages"),
        ("openai", "OPENAI_BASE_URL", "/a$b/v1", "/a$b/v1/responses"),
        ("openai", "OPENAI_API_BASE", "/v1", "/v1/responses"),
        ("google", "GOOGLE_GEMINI_BASE_URL", "", "/v1beta/models/gemini-"),
        ("google", "GOOGLE_GEMINI_BASE_URL", "/v1beta/", "/v1beta/models/gemini-"),
        ("google-vertex", "GOOGLE_VERTEX_BASE_URL", "", "/v1/publishers/google/models/"),
        ("azure-openai-responses", "AZURE_OPENAI_ENDPOINT", "/", "/openai/v1/responses"),
        ("groq", "GROQ_BASE_URL", "", "/openai/v1/chat/completions"),
        ("groq", "GROQ_BASE_URL", "/openai", "/openai/v1/chat/completions"),
        ("cerebras", "CEREBRAS_BASE_URL", "", "/v1/chat/completions"),
        ("together", "TOGETHER_BASE_URL", "/v1", "/v1/chat/completions"),
        ("fireworks", "FIREWORKS_BASE_URL", "", "/inference/v1/chat/completions"),
        ("zai", "ZAI_BASE_URL", "/v4", "/v4/chat/completions"),
    ],
)
async def test_an_address_variable(setenv, connect, server, provider, variable, written, path):
    setenv(**{variable: server.url + written, built_in()[provider].key_variable: KEY})
    await connect()()
    assert server.last.path.startswith(path) and KEY in str(server.last.headers)


async def test_a_gateway_gets_its_token_and_never_the_vendors_key(setenv, connect, server):
    auth.save_key("anthropic", VENDORS)
    setenv(ANTHROPIC_BASE_URL=server.url, ANTHROPIC_API_KEY=VENDORS, ANTHROPIC_AUTH_TOKEN=KEY)
    setenv(ANTHROPIC_CUSTOM_HEADERS="X-Team: $blue\nX-Run: !touch x")
    await (ask := connect())()
    headers = server.last.headers
    assert headers["authorization"] == f"Bearer {KEY}" and VENDORS not in str(headers)
    assert (headers["x-team"], headers["x-run"]) == ("$blue", "!touch x")
    assert KEY in ask.models.secrets()


async def test_a_saved_key_stays_with_the_vendor(setenv, connect, server):
    auth.save_key("openai", VENDORS)
    setenv(OPENAI_BASE_URL=server.base_url())
    assert "OPENAI_BASE_URL" in str(await failure(connect("openai/gpt-6-luna")()))
    with pytest.raises(OmkError, match="OPENAI_BASE_URL"):
        await SignIn(ScriptedUI(), load_models()).run("openai")
    assert not server.requests
    setenv(OPENAI_BASE_URL="https://api.openai.com/v1/")
    models = load_models()
    assert (await models.endpoint(models.default())).key == VENDORS


async def test_a_gateways_key_stays_with_the_gateway(setenv, declare, connect, server, closed_url):
    declare({"openai": {"baseUrl": server.base_url()}})
    setenv(OPENAI_BASE_URL=closed_url, OPENAI_API_KEY=KEY)
    assert "different servers" in str(await failure(connect("openai/gpt-6-luna")()))
    assert not server.requests


async def test_a_server_under_another_name_gets_none_of_the_variables(setenv, declare):
    setenv(OPENAI_BASE_URL="http://gateway.invalid", OPENAI_API_KEY=KEY, OPENAI_ORG_ID="org")
    declare({"mine": {"baseUrl": "https://api.openai.com/v1", "models": ["x"]}})
    models = load_models()
    endpoint = await models.endpoint(models.find("mine", "x"))
    assert (endpoint.base_url, endpoint.key, endpoint.headers) == (
        "https://api.openai.com/v1",
        None,
        {},
    )


def test_a_key_for_googles_other_services_comes_last(setenv):
    setenv(GOOGLE_API_KEY="k")
    assert load_models().default().provider == "google"
    setenv(GROQ_API_KEY="k")
    assert load_models().default().provider == "groq"


@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_a_wrong_address_names_its_variable(connect, server, monkeypatch, scheme):
    server.script(Fail(404, "nothing here"))
    monkeypatch.setenv("OPENAI_BASE_URL", server.base_url().replace("http://", scheme))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert "OPENAI_BASE_URL" in str(await failure(connect("openai/gpt-6-luna")()))
