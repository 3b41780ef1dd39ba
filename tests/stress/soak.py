"""A seeded soak of a real omk in RPC mode: `python -m tests.stress.soak [--seed N] [--turns N]`.

The seed fixes what is said and done. Where in a run an interruption lands is up to the machine.
"""

import argparse
import json
import random
import shutil
import signal
import tempfile
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path

import psutil
from PIL import Image

from tests.stress import audit, weather
from tests.stress.audit import MB, Broken
from tests.support.process import Piped
from tests.support.server import APIS, Say, ScriptedServer
from tests.support.setup import KEY, OMK, scratch_environment
from tests.support.wait import PATIENCE, until

_WINDOWS = (16_000, 24_000, 32_000)
_MEDDLING = {"none": 55, "abort": 12, "steer": 10, "follow_up": 5, "compact": 4, "undo": 5}
_MEDDLING |= {"bash": 4, "kill": 5}
_ENDS_A_RUN = ("abort", "compact", "undo", "kill")
_AUDIT_EVERY = 10


class Soak:
    def __init__(self, folder, server, seed, *, arguments=(), patience=PATIENCE):
        self.folder, self.server, self.seed = folder.resolve(), server, seed
        self.counts = Counter()
        self._arguments, self._patience = arguments, patience
        self._project = self.folder / "project"
        self._ledger = audit.Ledger()
        self._omk = self._footprint = None
        self._heard, self._settled = 0, True
        self._plan, self._prompt, self._unsure = deque(), "", set()
        self._model_dice = random.Random(seed)
        self._furnish()

    def run(self, turns):
        """Kills stop half-way, so that one process lives long enough to show a slow leak."""
        try:
            self._start(self.seed)
            for turn in range(turns):
                self._turn(turn, may_kill=turn < turns / 2)
                if turn % _AUDIT_EVERY == _AUDIT_EVERY - 1:
                    self._audit()
            self._audit()
            self._omk.close_stdin()
            self._check_exit(0)
        finally:
            self._omk.__exit__()
            for process in audit.strays(self.folder):
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def report(self):
        usage, stored = self._footprint, len(self._ledger.stored)
        return (
            f"seed {self.seed}: {len(self._ledger.ids)} entries, {stored / MB:.1f} MB of history; "
            f"memory {usage.first_memory / MB:.0f} to {usage.memory / MB:.0f} MB; descriptors "
            f"{usage.first_descriptors} to {usage.descriptors}\n"
            + ", ".join(f"{count} {name}" for name, count in sorted(self.counts.items()))
        )

    def _furnish(self):
        self._project.mkdir()
        (self._project / ".env").write_text(f"DB_PASSWORD={weather.SECRET}\n")
        (self.folder / "ran").touch()
        Image.new("RGB", (8, 8)).save(self.folder / "picture.png")
        providers = {
            api: {
                "baseUrl": self.server.base_url(api),
                "api": api,
                "apiKey": KEY,
                "models": [
                    {"id": "mock", "reasoning": True, "contextWindow": window, "maxTokens": 4000}
                    | {"input": ["text"] if window == _WINDOWS[-1] else ["text", "image"]}
                ],
            }
            for api, window in zip(APIS, _WINDOWS, strict=True)
        }
        chain = [f"{api}/mock" for api in APIS]
        settings = {
            "routes": {f"from{n}": chain[n:] + chain[:n] for n in range(len(chain))},
            "cooldownMs": 100,
            "httpIdleTimeoutMs": 500,
            "retry": {"baseDelayMs": 1, "maxRetries": 1},
        }
        agent_dir = self.folder / "home" / ".omk" / "agent"
        agent_dir.mkdir(parents=True)
        (agent_dir / "models.json").write_text(json.dumps({"providers": providers}))
        (agent_dir / "settings.json").write_text(json.dumps(settings))
        self.server.fallback = self._answer

    def _answer(self, request):
        dice = self._model_dice
        self.counts[f"requests to {request.api}"] += 1
        if weather.SECRET.encode() in request.raw:
            self.server.problems.append(f"the secret is in {request}")
        if not request.tools:  # a summary
            return [*weather.faults(dice), Say(weather.prose(dice, 80), chunk=200)][0]
        if self._prompt not in request.text:
            self.server.problems.append(f"{self._prompt!r} is not in {request}")
        return self._plan.popleft() if self._plan else weather.reply(dice)

    def _start(self, number):
        command = [OMK, "--mode", "rpc", "-c", "--route", f"from{number % len(APIS)}"]
        environment = scratch_environment(self.folder / "home")
        self._omk = Piped([*command, *self._arguments], env=environment, cwd=self._project)
        self._heard = 0
        self._ledger.path = Path(self._call("get_state")["data"]["sessionFile"])
        self._footprint = self._footprint or audit.Footprint(self._omk.pid)

    def _turn(self, turn, may_kill):
        dice = random.Random(f"{self.seed} {turn}")
        (meddling,) = dice.choices(list(_MEDDLING), list(_MEDDLING.values()))
        meddling = "none" if meddling == "kill" and not may_kill else meddling
        hold = meddling in _ENDS_A_RUN and dice.random() < 0.4
        self._plan = deque(weather.plan(dice, turn, hold=hold))
        self._prompt, files = f"task {turn}.", self._files()
        self._settled = False
        self._type("prompt", f"{self._prompt} {weather.prose(dice, 30)}")
        moment = None if hold or meddling == "none" else dice.choice([0, dice.randrange(40)])
        self._follow(moment)
        self.counts["turns"] += 1
        if meddling != "none":
            self.counts[meddling] += 1
            self._meddle(meddling, turn)
        if not self._settled and meddling != "kill":
            self._listen(lambda record: record["type"] == "agent_settled")
        until(self._is_idle, "omk to come to rest")
        if meddling == "undo" and self._files() != files:
            raise Broken("undo", f"turn {turn} began with {files}, and left {self._files()}")
        if (self._project / "never.txt").exists():
            raise Broken("refused call", f"turn {turn} wrote what was cut off or refused")
        if self.server.problems:
            raise Broken("invalid request", f"turn {turn}: {self.server.problems[0]}")
        # The server numbers its requests by their count, and their bodies would fill the memory.
        self.server.requests[:] = [None] * len(self.server.requests)

    def _follow(self, events):
        """Hear that many events, or up to a hold or the end of the run."""
        while events != 0 and not self._settled:
            record = self._listen(lambda _: True)
            if record["type"].endswith("_update") and weather.HELD in json.dumps(record):
                break
            events = events and events - 1

    def _meddle(self, meddling, turn):
        if meddling == "kill":
            self._kill(turn)
        elif meddling in ("steer", "follow_up"):
            self._type(meddling, f"{meddling} {turn}")
        elif meddling == "undo":
            self._take_back()
            self._call("prompt", message="/undo")
        elif meddling == "bash":
            self._call("bash", command=f"echo typed {turn}")
        else:
            self._call(meddling)

    def _kill(self, turn):
        self._omk.signal(signal.SIGKILL)
        self._check_exit(-signal.SIGKILL)
        # What was queued, or had not been announced yet, dies with the process.
        self._ledger.accepted -= self._unsure
        self._ledger.check()
        self._start(turn)
        loaded = [entry["id"] for entry in self._call("get_entries")["data"]["entries"]]
        if self._ledger.stored and loaded[: len(self._ledger.ids)] != self._ledger.ids:
            raise Broken("lost entry", f"the resume after turn {turn} lacks some of the file")

    def _check_exit(self, expected):
        code = self._omk.wait()
        for record in self._omk.records[self._heard :]:
            self._note(record)
        if code != expected or "Traceback" in self._omk.stderr:
            raise Broken("crash", f"exit code {code}\n{self._omk.stderr[-2000:]}")
        self._omk.close_stdin()
        audit.check_secret(weather.SECRET, self.folder, self._omk.stdout + self._omk.stderr)
        audit.check_processes(self.folder, None, self._patience)

    def _audit(self):
        self._take_back()
        self._ledger.check()
        audit.check_ran_once(self.folder / "ran")
        audit.check_processes(self.folder, self._omk.pid, self._patience)
        self._footprint.check(self._omk.pid, len(self._ledger.stored), self._patience)
        if logs := list((self.folder / "home").rglob("*crash*.log")):
            raise Broken("crash", logs[0].read_text()[-2000:])

    def _type(self, kind, text):
        self._ledger.accepted.add(text)
        self._unsure.add(text)
        if not (response := self._call(kind, message=text))["success"]:
            raise Broken("refused", response)

    def _take_back(self):
        queued = self._call("clear_queue")["data"]
        self._ledger.accepted -= {*queued["steering"], *queued["followUp"]}

    def _is_idle(self):
        return not self._call("get_state")["data"]["isStreaming"]

    def _files(self):
        return {path.name: path.read_bytes() for path in self._project.iterdir()}

    def _call(self, kind, **parameters):
        self._omk.send({"type": kind, **parameters})
        return self._listen(lambda record: record.get("command") == kind)

    def _listen(self, wanted):
        def more():
            return len(self._omk.records) > self._heard or self._omk.process.poll() is not None

        while True:
            until(more, lambda: f"omk after {self._omk.records[-3:]}")
            if len(self._omk.records) == self._heard:
                raise Broken("crash", self._omk.stderr[-2000:])
            record, self._heard = self._omk.records[self._heard], self._heard + 1
            self._note(record)
            if wanted(record):
                return record

    def _note(self, record):
        match record:
            case {"type": "agent_settled"}:
                self._settled = True
            case {"type": "message_end", "message": message}:
                self._ledger.announce(message)
                if message["role"] == "user":
                    self._unsure.discard(message["content"][0]["text"])
            case {"type": "route_switch" | "auto_retry_start" | "tool_execution_end" as kind}:
                self.counts[kind] += 1
            case {"type": "compaction_end", "result": dict()}:
                self.counts["compactions"] += 1
            case {"type": "extension_error"}:
                raise Broken("crash", record)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--turns", type=int, default=2000)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="omk-soak-"))
    with ScriptedServer() as server:
        soak = Soak(folder, server, options.seed)
        try:
            soak.run(options.turns)
        except AssertionError as failure:
            turns = soak.counts["turns"]
            raise SystemExit(f"After {turns} turns: {failure}\nThe files are in {folder}") from None
    shutil.rmtree(folder)
    print(soak.report())


if __name__ == "__main__":
    main()
