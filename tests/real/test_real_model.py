"""A real model behind a real server calls a tool through omk. This tests plumbing, not skill."""

import asyncio
import contextlib
import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from omk import create_session
from omk.ai.litellm.importing import load_litellm
from omk.errors import OmkError
from tests.real.programs import need, need_modules
from tests.real.small_model import MODEL_FILE
from tests.support.process import json_lines
from tests.support.request import ALL_APIS, ANTHROPIC, GEMINI
from tests.support.script import Fail, Raw
from tests.support.setup import OUTER_ENVIRONMENT, ROOT, write_config
from tests.support.wait import eventually, until

pytestmark = pytest.mark.timeout(400)
TEMPLATE = Path(__file__).with_name("small_model.jinja")


@pytest.fixture(scope="module")
def program():
    """llama-server, once the model is there too."""
    found = need("llama-server")
    if not MODEL_FILE.exists():
        need_modules("gguf", "huggingface_hub", "numpy")
        convert = [sys.executable, "-m", "tests.real.small_model"]
        subprocess.run(convert, cwd=ROOT, env=OUTER_ENVIRONMENT, check=True)
    return found


@pytest.fixture(scope="module")
def llama_url(program, tmp_path_factory):
    log = tmp_path_factory.mktemp("llama") / "log"
    command = [program, "--model", MODEL_FILE, "--jinja", "--chat-template-file", TEMPLATE]
    command += ["--host", "127.0.0.1", "--port", "0", "--ctx-size", "8192", "--parallel", "1"]
    command += ["--threads", "1", "--temp", "0"]

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"listening on (http://\S+)", log.read_text(errors="replace"))

    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
    ):
        try:
            yield until(address, log.read_text, timeout=120)[1]
        finally:
            process.kill()


def as_gemini(llama_url, request):
    """llama-server does not speak Gemini's API, so litellm's adapter translates both ways."""
    load_litellm()
    from litellm.google_genai import agenerate_content_stream

    async def translated(body):
        events = await agenerate_content_stream(
            model="openai/mock",
            api_base=f"{llama_url}/v1",
            api_key="none",
            contents=body["contents"],
            tools=body["tools"],
            systemInstruction=body["systemInstruction"],
            config=body["generationConfig"],
        )
        return [event async for event in events]

    return Raw(asyncio.run(translated(request.body)))


@pytest.mark.parametrize("api", [*ALL_APIS, "litellm"])
def test_a_real_model_calls_a_tool(llama_url, agent_dir, project, run_omk, server, api):
    base_url = llama_url if api == ANTHROPIC else f"{llama_url}/v1"
    if api == GEMINI:
        base_url, server.fallback = server.base_url(api), partial(as_gemini, llama_url)
    write_config(agent_dir, base_url, api, reasoning=False, contextWindow=8192, maxTokens=64)

    # Nearly all the time goes to reading the prompt, and most of that is the tools' descriptions.
    task = "Run this command: touch proof.txt"
    done = run_omk("--mode", "json", "--tools", "bash", task, timeout=240)

    assert done.returncode == 0, done.stderr
    messages = [e["message"] for e in json_lines(done.stdout) if e["type"] == "message_end"]
    assert (project / "proof.txt").exists(), messages
    _, call, result, answer = messages
    assert call["stopReason"] == "toolUse"
    assert result["toolCallId"] == call["content"][-1]["id"]
    assert not result["isError"]
    assert answer["stopReason"] == "stop"
    assert answer["usage"]["output"] > 0
    if api != GEMINI:  # the adapter leaves that count out
        assert answer["usage"]["cacheRead"] > 0, "the second request should extend the first"


def test_a_running_server_is_found_by_name(llama_url, run_omk):
    listed = run_omk("--list-models", env={"LLAMA_BASE_URL": llama_url}).stdout.splitlines()
    assert listed[1].split()[:3] == ["llama.cpp", MODEL_FILE.name, "8.2k"]


@pytest.fixture
def own_server(program, agent_dir, monkeypatch):
    brief = {id: {"maxTokens": 8} for id in (str(MODEL_FILE), "team/smol")}
    providers = {"llama.cpp": {"modelOverrides": brief}}
    (agent_dir / "models.json").write_text(json.dumps({"providers": providers}))
    monkeypatch.setenv("LLAMA_ARG_THREADS", "1")
    monkeypatch.setenv("LLAMA_ARG_CTX_SIZE", "4096")


@pytest.mark.parametrize("ending", ["quit", "kill"])
def test_omk_starts_a_gguf_file_and_the_server_ends_with_it(own_server, start_omk, ending):
    omk = start_omk("--model", f"llama.cpp/{MODEL_FILE}", "--mode", "rpc", "--no-tools")
    omk.call("prompt", message="Say hello.")
    until(lambda: "agent_settled" in omk.stdout, timeout=240)
    assert omk.call("get_state")["data"]["model"]["contextWindow"] == 4096
    [server] = psutil.Process(omk.pid).children()
    assert [x.laddr.ip for x in server.net_connections() if not x.raddr] == ["127.0.0.1"]
    omk.close_stdin() if ending == "quit" else omk.signal(9)

    def ended():
        try:
            return server.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(ended)


def test_a_repository_is_downloaded_with_progress(own_server, server, run_omk):
    content = MODEL_FILE.read_bytes()
    file = {"type": "file", "path": "smol-Q8_0.gguf", "size": len(content), "oid": "b" * 40}
    server.pages = {
        "/team/smol/refs": {"branches": [{"name": "main", "targetCommit": "a" * 40}]},
        "a" * 40: Fail(200, body=json.dumps([file])),
        ".gguf": Fail(200, body=content),
    }
    hub = {"MODEL_ENDPOINT": f"{server.url}/", "HF_HOME": None, "HF_HUB_CACHE": None}
    args = ["--model", "llama.cpp/team/smol", "-nt", "--mode", "json", "Hello."]
    done = run_omk(*args, env=hub, timeout=240)
    # Eight tokens are seldom a whole answer.
    assert done.returncode == 0 or "cut off at its output limit" in done.stderr, done.stderr
    assert '"type":"text_delta"' in done.stdout
    assert re.search(r"Downloading smol: \d+%", done.stderr)


async def test_a_start_outlasts_an_abort_and_an_idle_server_makes_way(own_server, project):
    others = psutil.Process().children()

    def servers():
        children = (x for x in psutil.Process().children() if x not in others)
        with contextlib.suppress(psutil.NoSuchProcess):  # a short-lived git, say
            return [x.pid for x in children if x.name() == "llama-server"]
        return servers()

    (project / "broken.gguf").write_text("junk")
    async with await create_session(model=f"llama.cpp/{MODEL_FILE}", active_tools=[]) as session:
        await session.submit("Hello.")
        first = await eventually(servers)
        await session.abort()
        try:
            assert await session.prompt("Hello.")
        except OmkError as error:  # the model samples, and may want more than its eight tokens
            assert "cut off at its output limit" in str(error)
        assert servers() == first
        await session.route.select_pattern("llama.cpp/broken.gguf")
        with pytest.raises(OmkError, match="invalid magic"):
            await session.prompt("Hello.")
        assert not servers()
