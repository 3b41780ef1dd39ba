"""With one vendor's key and nothing else, omk fixes a failing test through a long run."""

import json
import re
import sys
from collections import deque

import pytest

from tests.support.server import Call, Say
from tests.support.setup import KEY

VENDORS = {
    "claude": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "", ["--model", "claude-opus-5-5"]),
    "gpt": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1", []),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "", []),
}
CHECK = f"{sys.executable} -B check.py"
PATCH = (
    "*** Begin Patch\n*** Update File: add.py\n-    return a - b\n+    return a + b\n*** End Patch"
)


class Coder:
    """Reads enough to have old output pruned, says enough to need a summary, then fixes the bug."""

    def __init__(self):
        reads = [("", Call("read", path=f"notes{n}.txt")) for n in range(5)]
        talks = [(f"Idea {n}. " * 1500, Call("bash", command=f"echo {n}")) for n in range(5)]
        self._steps = deque([("", Call("bash", command=CHECK)), *reads, *talks, ("", None)])

    def __call__(self, request):
        if not request.tools:
            return "The test of add fails."
        if not self._steps:
            return Say("Fixed the sign.", thinking="done")
        text, call = self._steps.popleft()
        if call is None and "apply_patch" in request.tool_names:
            call = Call("apply_patch", input=PATCH)
        elif call is None:
            call = Call("edit", path="add.py", edits=[{"oldText": "a - b", "newText": "a + b"}])
        return Say(text, thinking="next", calls=[call], chunk=2000)


@pytest.mark.parametrize("front", ["print", "app"])
@pytest.mark.parametrize("vendor", VENDORS)
def test_a_run_that_prunes_and_compacts(
    server, project, agent_dir, run_omk, terminal, vendor, front
):
    (project / "add.py").write_text("def add(a, b):\n    return a - b\n")
    (project / "check.py").write_text("from add import add\nassert add(2, 3) == 5\n")
    for number in range(5):
        (project / f"notes{number}.txt").write_text(f"a line of the notes {number}\n" * 700)
    settings = {"compaction": {"maxContextTokens": 16_000}}
    (agent_dir / "settings.json").write_text(json.dumps(settings))
    server.key, server.fallback = KEY, Coder()
    key, address, path, flags = VENDORS[vendor]
    env = {key: KEY, address: server.url + path}
    args = [*flags, "--offline", "--until", CHECK, "fix the test"]

    if front == "print":
        done = run_omk("-p", *args, env=env)
        assert (done.returncode, done.stdout) == (0, "Fixed the sign.\n"), done.stderr
    else:
        terminal(*args, env=env).wait_for("Verified")

    assert "a + b" in (project / "add.py").read_text()
    assert all(request.model.startswith(vendor) for request in server.requests)
    [session] = agent_dir.glob("sessions/*/*.jsonl")
    kinds = set(re.findall(r'^{"type":"(\w+)"', session.read_text(), re.MULTILINE))
    assert {"context_edit", "compaction"} <= kinds
    assert bool(server.bindings.dropped) == (vendor == "claude")
