"""The parts of the Harbor agent that need no Harbor."""

import json
import shutil
import zipfile

import pytest

from omk.errors import OmkError
from omk.harbor import package
from omk.harbor.connection import Choice, connect
from omk.harbor.trajectory import read_trajectory
from tests.support.process import run
from tests.support.server import Call
from tests.support.setup import ROOT

FOUND = Choice("found-key", "https://found.example")


def connected(name, provider=None, *, declared=None, flags=None, found=None, api=None, **host):
    return connect(
        name,
        {"providers": declared or {}},
        provider=provider,
        flags=flags or Choice(),
        found=found or Choice(),
        api_format=api,
        variable=host.get,
    )


@pytest.mark.parametrize(
    ("name", "provider", "model"),
    [
        ("openai/gpt-6", "openai", "openai/gpt-6"),
        ("gemini/gemini-4", "gemini", "google/gemini-4"),
        ("google/gemini-4", None, "google/gemini-4"),
        ("bedrock/us.a.b", "amazon-bedrock", "amazon-bedrock/us.a.b"),
        ("together_ai/org/big", "together", "together/org/big"),
        ("vertex_ai/gemini-4", "vertex_ai", "google-vertex/gemini-4"),
        ("openrouter/anthropic/claude", "openrouter", "openrouter/anthropic/claude"),
        ("claude-opus-5", "anthropic", "anthropic/claude-opus-5"),
    ],
)
def test_models_get_omks_names(name, provider, model):
    assert connected(name, provider).model == model


@pytest.mark.parametrize("name", ["", "opus", "nowhere/big"])
def test_a_model_without_a_provider_is_refused(name):
    with pytest.raises(OmkError, match="provider/id"):
        connected(name)


def test_only_the_providers_own_key_travels():
    connection = connected("zyloo/big", ZYLOO_API_KEY="z", OPENAI_API_KEY="o")
    assert connection.variables == {"ZYLOO_API_KEY": "z"}


def test_a_vendors_key_and_address_stay_out_of_a_declared_server():
    own = {"baseUrl": "https://proxy.example", "apiKey": "$PROXY_KEY"}
    assert connected("openai/a", "openai", declared={"openai": own}, found=FOUND).models == {
        "providers": {"openai": own}
    }
    keyless = {"lab": {"baseUrl": "https://lab.example"}}
    lab = connected("lab/gpt-6", "openai", declared=keyless, found=FOUND)
    assert (lab.models, lab.variables) == ({"providers": keyless}, {})


@pytest.mark.parametrize("address", ["https://a.example/", "https://a.example/v1beta"])
def test_flags_win_and_the_key_is_in_no_file(address):
    own = {"google": {"baseUrl": "https://proxy.example", "apiKey": "$PROXY_KEY"}}
    connection = connected("google/a", declared=own, flags=Choice("k1", address), found=FOUND)
    entry = connection.models["providers"]["google"]
    assert entry["baseUrl"] == "https://a.example/v1beta"
    assert connection.variables[entry["apiKey"].removeprefix("$")] == "k1"


def test_another_api_takes_the_address_as_it_is():
    flags = Choice(None, "https://a.example/v1")
    connection = connected("google/a", flags=flags, api="openai_chat_completions")
    assert connection.models["providers"] == {
        "google": {"api": "openai-completions", "baseUrl": "https://a.example/v1"}
    }


def test_the_wheel_has_every_file_of_the_checkout(tmp_path):
    folders = ["omk", "extensions", "themes", "CHANGELOG.md"]
    listed = run(["git", "ls-files", *folders], cwd=ROOT).stdout.splitlines()
    expected = {x if x.startswith("omk/") else f"omk/_bundled/{x}" for x in listed}
    assert expected <= {*zipfile.ZipFile(package.write_wheel(tmp_path)).namelist()}


async def test_an_unknown_price_is_not_reported_as_free(configure, server, make_session, tmp_path):
    configure(cost=None)
    server.script(Call("bash", command="false"), "done")
    await (session := await make_session()).prompt("go")
    trajectory = read_trajectory(session.tree.path, "1", tmp_path)
    totals = trajectory["final_metrics"]
    assert totals["total_cost_usd"] is None and totals["total_prompt_tokens"] > 0
    assert trajectory["steps"][1]["observation"]["results"][0]["extra"] == {"is_error": True}


def test_each_kind_of_entry_and_a_line_that_a_kill_tore(tmp_path):
    file = shutil.copy(ROOT / "tests/sessions/version-3.jsonl", tmp_path / "session.jsonl")
    file.write_bytes(file.read_bytes() + b'{"type":"message","mess')
    trajectory = json.loads(json.dumps(read_trajectory(file, "1", tmp_path)))
    paid = [step["metrics"]["cost_usd"] for step in trajectory["steps"] if "metrics" in step]
    assert sum(paid) == pytest.approx(trajectory["final_metrics"]["total_cost_usd"]) != 0
