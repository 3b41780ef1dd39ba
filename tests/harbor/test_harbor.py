"""The real `harbor run` installs omk in images without Python, and grades what it does there."""

import json
import os
import platform
import signal
import tarfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image

from omk import __version__
from tests.real.loopback import only_loopback
from tests.real.programs import need
from tests.support.process import is_alive, run
from tests.support.server import Call, Fail, Gate, Say, Usage
from tests.support.setup import KEY, OUTER_ENVIRONMENT, ROOT, scratch_environment

MODEL = "anthropic/claude-opus-4-5"
PRICES = {"input": 1, "output": 2, "cacheRead": 0.1, "cacheWrite": 1.25}
USAGE = Usage(input=1000, output=100, cache_read=500, cache_write=200)


class Tasks:
    """Writes Harbor's tasks. Packages come from the cache that installing Harbor filled."""

    def __init__(self, folder, python):
        self.folder = folder
        self.python = python
        asked = run([python, "-c", "import sys; print(sys.base_prefix, sys.version)"]).stdout
        prefix, self.version = asked.split()[:2]
        self.prefix = os.path.realpath(prefix)
        uv = python.with_name("uv")
        self.cache = run([uv, "cache", "dir"], env=OUTER_ENVIRONMENT).stdout.strip()

    def root(self, name):
        return self.folder / "roots" / name

    def add(self, name, instruction, check, *, has_python=True, seconds=100, **image):
        task, root = self.folder / "tasks" / name, self.root(name)
        for folder in (task / "environment", task / "tests", root / "app"):
            folder.mkdir(parents=True)
        (task / "instruction.md").write_text(instruction)
        (task / "task.toml").write_text(f"[agent]\ntimeout_sec = {seconds}\n")
        grade = f"if {check}; then echo 1; else echo 0; fi >/logs/verifier/reward.txt"
        (task / "tests/test.sh").write_text(f"#!/bin/sh\n{grade}\n")
        mounts = ["--bind", self.cache, "/cache"]
        env = {"UV_OFFLINE": "1", "UV_CACHE_DIR": "/cache", "UV_LINK_MODE": "symlink"}
        env["PYTHONPATH"] = "/app"
        (root / "app/json.py").write_text("raise SystemExit('The task hid a module from omk.')")
        if has_python:
            mounts += ["--ro-bind", self.prefix, "/opt/python"]
            env["PATH"] = "/opt/python/bin:/usr/bin:/bin"
        else:
            env["UV_PYTHON_DOWNLOADS_JSON_URL"] = self._mirror(root)
        image |= {"root": str(root), "mounts": mounts, "env": env}
        (task / "environment/image.json").write_text(json.dumps(image))

    def _mirror(self, root):
        """A list of Pythons for uv to download, of one archive on the image's own disk."""
        unused = {"site-packages", "test", "ensurepip", "include", "share", "idlelib", "conda-meta"}
        with tarfile.open(root / "python.tar", "w") as archive:
            archive.add(
                self.prefix,
                "python",
                filter=lambda x: None if unused & {*Path(x.name).parts} else x,
            )
        major, minor, patch = map(int, self.version.split("."))
        download = {"name": "cpython", "major": major, "minor": minor, "patch": patch}
        download |= {"os": "linux", "libc": "gnu", "url": "file:///python.tar"}
        download["arch"] = {"family": platform.machine()}
        (root / "pythons.json").write_text(json.dumps({"python": download}))
        return "/pythons.json"


def costs(*usages):
    """What Harbor should be told of these requests."""
    fresh, read, written, output = (
        sum(getattr(usage, kind) for usage in usages)
        for kind in ("input", "cache_read", "cache_write", "output")
    )
    return {
        "n_input_tokens": fresh + read + written,
        "n_cache_tokens": read,
        "n_output_tokens": output,
        "cost_usd": pytest.approx((fresh + 0.1 * read + 1.25 * written + 2 * output) / 1e6),
    }


def say(text="", *calls, usage=USAGE, **more):
    return Say(text, calls=list(calls), usage=usage, **more)


@pytest.fixture
def tasks(tmp_path):
    tasks = Tasks(tmp_path, Path(need("harbor")).resolve().with_name("python"))
    yield tasks
    for file in tmp_path.glob("roots/*/app/server.pid"):
        with suppress(ProcessLookupError):
            os.kill(int(file.read_text()), signal.SIGKILL)


@pytest.mark.timeout(300)
def test_harbor_grades_and_bills_each_trial(tasks, server, home, tmp_path):
    serve = "nohup sleep 300 >/dev/null 2>&1 & echo $! >server.pid"
    serving = 'kill -0 "$(cat /app/server.pid)"'
    done = f"grep -qx hello /opt/greeting && {serving} && [ ! -e /app/.omk ]"
    tasks.add("passes", '/undo is no command here: it\'s "$HOME" ✓', done, has_python=False)
    tasks.add("fails", "--Write a greeting.", "[ -e /opt/greeting ]")
    tasks.add("late", "Take long.", serving, seconds=0.1, late=str(late := tmp_path / "late"))
    tasks.add("outage", "Meet an outage.", "false")
    Image.new("RGB", (8, 8)).save(tasks.root("passes") / "app/logo.png")
    stalled = Gate(headers=False)

    def stall(_):
        late.touch()
        return say(gate=stalled)

    greet = Call("bash", command=f"mkdir -p /opt && echo old >/opt/greeting; {serve}")
    scripts = {
        "/undo": [
            say("First.", greet, Call("read", path="logo.png"), thinking="Let me see."),
            say("", Call("task", agent="explore", prompt="Look around.", background=False)),
            say("Long. " * 500, Call("bash", command="echo hello >/opt/greeting")),
            Fail(400, "prompt is too long: 300000 tokens > 200000 maximum"),
            say("Greeted."),
        ],
        "Look around.": [say("Nothing here.")],
        "--Write": [say("I would rather not.")],
        "Take long.": [
            say("", Call("bash", command=serve)),
            say("", Call("task", agent="explore", prompt="Look for ever.", background=False)),
        ],
        "Look for ever.": [say("", Call("read", path="json.py")), stall],
    }

    def answer(request):
        if not request.tools:
            return say("The work so far, of the task /undo.")
        if "Meet an outage." in request.user_texts[0]:
            return Fail(503, "Down for repairs")
        step = next(steps for start, steps in scripts.items() if start in request.user_texts[0])
        step = step.pop(0)
        return step(request) if callable(step) else step

    server.fallback, server.key = answer, KEY
    overrides = {"modelOverrides": {MODEL.split("/")[1]: {"cost": PRICES}}}
    (models := tmp_path / "models.json").write_text(
        json.dumps({"providers": {"anthropic": overrides}})
    )
    settings = {"retry": {"enabled": False}, "compaction": {"keepRecentTokens": 100}}
    (config := tmp_path / "settings.json").write_text(json.dumps(settings))
    env = scratch_environment(home) | {
        "ANTHROPIC_API_KEY": KEY,
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "PYTHONPATH": str(ROOT),
    }
    command = [need("harbor"), "run", "-p", tmp_path / "tasks", "-a", "omk.harbor.agent:Omk"]
    command += ["-m", MODEL, "--base-url", server.url, "--effort", "low", "-n", "1", "-q"]
    command += ["--ak", f"models={models}", "--ak", f"config={config}"]
    command += ["--ak", "args=--with agents --offline", "--ak", "disable_web_search=true"]
    command += ["-e", "tests.harbor.sandbox:Sandbox", "-o", tmp_path, "--job-name", "job"]
    with only_loopback(need("bwrap"), urlsplit(server.url).port) as prefix:
        job = run([*prefix, *command], env=env, cwd=tmp_path, timeout=280)
    assert job.returncode == 0, job.stdout + job.stderr

    trials = {
        x.parent.name.partition("__")[0]: x.parent for x in tmp_path.glob("job/*/result.json")
    }
    results = {name: json.loads((x / "result.json").read_text()) for name, x in trials.items()}
    errors = {name: x["exception_info"] or {} for name, x in results.items()}
    assert {name: x.get("exception_type") for name, x in errors.items()} == {
        "passes": None,
        "fails": None,
        "late": "AgentTimeoutError",
        "outage": "ApiInternalServerError",
    }, [x.get("exception_message") for x in errors.values()]
    assert "Down for repairs" in errors["outage"]["exception_message"]
    rewards = {name: x["verifier_result"]["rewards"]["reward"] for name, x in results.items()}
    assert rewards == {"passes": 1, "fails": 0, "late": 1, "outage": 0}
    assert not any(scripts.values())
    assert results["passes"]["agent_info"]["version"] == __version__

    # Harbor adds up `model_usage` by itself, from the steps of the trajectories.
    spent = {"passes": [USAGE] * 6, "fails": [USAGE], "late": [USAGE] * 3}
    for name, usages in spent.items():
        reported, expected = results[name]["agent_result"], costs(*usages)
        assert {key: reported[key] for key in expected} == expected, name
        assert reported["model_usage"] == {MODEL: expected}, name

    omk = int((tasks.root("late") / "installed-agent/omk/state/pid").read_text())
    assert not is_alive(omk) and stalled.dropped.is_set()
    assert server.requests[0].body["thinking"]["budget_tokens"] == 2048
    for file in [*tmp_path.glob("job/**/*"), *tmp_path.glob("roots/*/installed-agent/omk/state/*")]:
        assert not file.is_file() or KEY.encode() not in file.read_bytes(), file

    files = [x / "agent/trajectory.json" for x in trials.values()]
    validate = (
        "import sys; from harbor.utils.trajectory_validator import TrajectoryValidator as V\n"
        "for path in sys.argv[1:]: v = V(); assert v.validate(path), (path, v.errors)"
    )
    validated = run([tasks.python, "-c", validate, *files], env=env)
    assert validated.returncode == 0, validated.stderr

    trajectory = json.loads((trials["passes"] / "agent/trajectory.json").read_text())
    asked, first, delegating, *_, last = trajectory["steps"]
    assert asked["message"] == '/undo is no command here: it\'s "$HOME" ✓'
    assert first["reasoning_content"] == "Let me see."
    assert first["observation"]["results"][1]["content"][-1]["type"] == "image"
    (child,) = trajectory["subagent_trajectories"]
    (result,) = delegating["observation"]["results"]
    assert result["subagent_trajectory_ref"] == [{"trajectory_id": child["trajectory_id"]}]
    assert child["steps"][-1]["message"] == "Nothing here."
    assert sum("context_management" in x.get("extra", {}) for x in trajectory["steps"]) == 1
    assert last["message"] == "Greeted."
