"""A real model behind a real server calls a tool through omk. This tests plumbing, not skill."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.real.programs import need, need_modules
from tests.real.small_model import MODEL_FILE
from tests.support.process import json_lines
from tests.support.request import ANTHROPIC, APIS
from tests.support.setup import OUTER_ENVIRONMENT, ROOT, write_config
from tests.support.wait import until

pytestmark = pytest.mark.timeout(400)
TEMPLATE = Path(__file__).with_name("small_model.jinja")


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    program = need("llama-server")
    if not MODEL_FILE.exists():
        need_modules("gguf", "huggingface_hub", "numpy")
        convert = [sys.executable, "-m", "tests.real.small_model"]
        subprocess.run(convert, cwd=ROOT, env=OUTER_ENVIRONMENT, check=True)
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


@pytest.mark.parametrize("api", [*APIS, "litellm"])
def test_a_real_model_calls_a_tool(llama_url, agent_dir, project, run_omk, api):
    base_url = llama_url if api == ANTHROPIC else f"{llama_url}/v1"
    write_config(agent_dir, base_url, api, reasoning=False, contextWindow=8192, maxTokens=64)

    done = run_omk("--mode", "json", "Run this command: touch proof.txt", timeout=240)

    assert done.returncode == 0, done.stderr
    messages = [e["message"] for e in json_lines(done.stdout) if e["type"] == "message_end"]
    assert (project / "proof.txt").exists(), messages
    _, call, result, answer = messages
    assert call["stopReason"] == "toolUse"
    assert result["toolCallId"] == call["content"][-1]["id"]
    assert not result["isError"]
    assert answer["stopReason"] == "stop"
    assert answer["usage"]["output"] > 0
    assert answer["usage"]["cacheRead"] > 0, "the second request should extend the first"
