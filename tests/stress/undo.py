"""Seeded histories of two omks and a user in one repository: `python -m tests.stress.undo`.

Everyone writes lines that occur nowhere else, so each line has a known author. The user edits,
commits and switches branches, also while a model thinks or a call runs. The omks work, undo and
redo without a screen, and are killed at random. The seed fixes what is done; where a kill lands is
partly up to the machine.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.stress.undo_omk import Killed, Omk, warm_up
from tests.support.setup import scratch_environment

_FILES = ["a", "b", "src/c", "src/d", ".env"]
_STEPS = 6


class Broken(AssertionError):
    pass


class Worker:
    """An omk, and what the history knows of it."""

    def __init__(self, name, project):
        self.name, self.omk = name, Omk(project, project.parent / f"{name}.jsonl")
        self.busy = False
        self.named = set()
        """The files that its running call has named."""
        self.runs_command = False
        self.disturbed = False
        self.may_remove = set()
        """Others' lines that its model deleted, or that it cannot tell from its own."""
        self.half_done = set()
        """Lines that an unfinished restore has brought in, which go again if it is reversed."""
        self.wrote = {}
        """By prompt: the files and lines that an /undo must take back."""
        self.branches = {}


class History:
    def __init__(self, seed, folder, counts):
        self.dice, self.project, self.counts = random.Random(seed), folder / "project", counts
        self.workers = [Worker(name, self.project) for name in "AB"]
        self.branch, self.lines, self.log = "main", 0, []

    def play(self):
        try:
            for _ in range(_STEPS):
                self._anything(self.dice.choice(self.workers))
            for worker in self.workers:
                self._move(worker, "/undo")
        finally:
            for worker in self.workers:
                worker.omk.kill()

    def _anything(self, worker):
        roll = self.dice.random()
        if roll < 0.15 or worker.busy:
            self._user()
        elif roll < 0.55 or not worker.wrote:
            self._run(worker)
        elif roll < 0.9:
            self._move(worker, self.dice.choice(["/undo", "/undo", "/undo keep"]))
            self._meanwhile(worker)
            if self.dice.random() < 0.5:
                self._move(worker, "/redo")
        else:
            self._overwrite_and_regret(worker)

    def _meanwhile(self, worker):
        if self.dice.random() < 0.35:
            self._anything(self.dice.choice(self.workers))

    def _user(self):
        before, roll = self._files(), self.dice.random()
        if roll < 0.7:
            name = self._some_file() if roll < 0.5 else f"src/{self._line('new')}"
            lines = before.get(name, b"").decode().split()
            lines.insert(self.dice.randint(0, len(lines)), self._line("U"))
            (self.project / name).parent.mkdir(exist_ok=True)
            (self.project / name).write_text("".join(f"{line}\n" for line in lines))
            self._note("user edits", name, *lines)
        else:
            script = "git add -A; git commit -qm more --allow-empty"
            if roll > 0.85:
                self.branch = "other" if self.branch == "main" else "main"
                script += f"; git switch -q {self.branch}"
            self._note("user switches" if roll > 0.85 else "user commits", self.branch)
            subprocess.run(["sh", "-ec", script], cwd=self.project, check=True)
        self._overlap(None, before, set())

    def _run(self, worker):
        prompt = self._line("run")
        worker.busy, worker.wrote[prompt], worker.branches[prompt] = True, [], set()
        fuse, before, named = self._fuse(0.15, 120), None, set()
        self._note("run", worker.name, prompt, fuse)
        try:
            worker.omk.ask("run", prompt, fuse)
            for _ in range(self.dice.randint(1, 2)):
                self._meanwhile(worker)
                call, named, written = self._call(worker)
                self._note("call", worker.name, *call)
                before = self._files()
                worker.branches[prompt].add(self.branch)
                worker.named, worker.runs_command = named, call[0] == "bash"
                worker.disturbed = any(x.named for x in self.workers if x is not worker)
                running = worker.omk.ask("go", call)[0] == "running"
                self._called(worker, before, named)
                before = None
                if running:
                    self._meanwhile(worker)
                    worker.branches[prompt].add(self.branch)
                    worker.omk.ask("go", None)
                worker.named = set()
                if written and not worker.disturbed:
                    worker.wrote[prompt].append(written)
            self._meanwhile(worker)
            self._idle(worker.omk.ask("go", None))
        except Killed:
            self._note("killed in a run", worker.name)
            if before is not None:
                self._called(worker, before, named)
        worker.busy, worker.named = False, set()

    def _call(self, worker):
        """A call, the files that it names, and the file and line that it writes."""
        name, line, new = self._some_file(), self._line(worker.name), f"src/{self._line('new')}"
        anchor = (self._files().get(name, b"").decode().split() or ["nothing"])[0]
        edit = {"path": name, "edits": [{"oldText": anchor, "newText": f"{line}\n{anchor}"}]}
        outside = f"../outside/{worker.name}{line}"
        calls = [
            (("edit", edit), {name}, (name, line)),
            (("write", {"path": new, "content": f"{line}\n"}), {new}, (new, line)),
            (("write", {"path": outside, "content": f"{line}\n"}), {outside}, (outside, line)),
            (_bash(f"echo {line} >> {name}"), {name}, (name, line)),
            (_bash(f"echo {line} > {name}"), {name}, (name, line)),
            (_bash(f"sh ../append {line} {name}"), set(), (name, line)),
            (_bash(f"sh ../append {line} {new}"), set(), (new, line)),
            (_bash(f"rm {name}"), {name}, None),
            (_bash(f"mv {name} {new}"), {name, new}, None),
            (_bash(f"cat {name}"), set(), None),
            (_bash("git commit -qam model --allow-empty"), set(), None),
        ]
        return self.dice.choices(calls, [4, 2, 1, 4, 1, 3, 1, 1, 1, 1, 1])[0]

    def _called(self, worker, before, named):
        worker.may_remove |= _lines(before) - _lines(self._files())
        self._overlap(worker, before, named)

    def _overlap(self, actor, before, named):
        """Only an omk that names a file can be told apart from a tool that has declared it."""
        now = self._files()
        for worker in self.workers:
            if worker.busy and worker is not actor:
                worker.disturbed = True
                # A line that someone takes away and brings back during the run is theirs.
                run = [*worker.wrote.values()][-1]
                run[:] = [(name, line) for name, line in run if line.encode() in now.get(name, b"")]
                if worker.runs_command and sys.platform == "linux":  # where saves are counted
                    continue
                for name in worker.named - named:
                    if now.get(name) != before.get(name):
                        worker.may_remove |= _lines({name: now.get(name, b"")})
                        worker.may_remove |= _lines({name: before.get(name, b"")}) - _lines(now)

    def _move(self, worker, command):
        before, (prompts, _) = self._files(), self._type(worker, None)
        if command.endswith("keep"):
            worker.wrote = {prompt: [] for prompt in worker.wrote}
        now, error = self._type(worker, command, self._fuse(0.2, 40))
        after = self._files()
        lost = _lines(before) - _lines(after) - worker.may_remove
        if lost := sorted(line for line in lost if not line.startswith(worker.name)):
            raise Broken(f"lost work: {worker.name}'s {command} removed {lost}")
        if command.startswith("/undo"):  # which a /redo may delete again
            worker.may_remove |= _lines(after) - _lines(before)
        worker.half_done = worker.half_done | _lines(after) - _lines(before) if error else set()
        self._overlap(worker, before, before.keys() | after.keys())
        if error and error != "killed" and now != prompts:
            raise Broken(f"moved: {command} failed, and the conversation is at {now}")
        if command == "/undo" and now == prompts[:-1] != prompts:
            self.counts["runs taken back"] += 1
            for name, line in worker.wrote[prompts[-1]]:
                if line in _lines({name: after.get(name, b"")}):
                    raise Broken(f"left over: {line} is still in {name}")
            if worker.branches[prompts[-1]] == {"main", "other"} - {self.branch}:
                worker.branches[prompts[-1]].add(self.branch)
                if after != before:
                    raise Broken("wrong branch: /undo changed it unasked")

    def _overwrite_and_regret(self, worker):
        """Whatever is overwritten, and wherever it is killed, /redo brings back every byte."""
        before, (prompts, _) = self._files(), self._type(worker, None)
        now, error = self._type(worker, "/undo overwrite", self._fuse(0.5, 40))
        if error == "killed" and now == prompts:
            now, error = self._type(worker, "/undo overwrite")
        between = self._files()
        if now != prompts:
            now, error = self._type(worker, "/redo", self._fuse(0.3, 40))
            if error == "killed" and now != prompts:
                now, error = self._type(worker, "/redo")
            self.counts["overwrites taken back"] += 1
        after = self._files()
        if (lost := _lines(before) - _lines(after) - worker.half_done) or now != prompts:
            raise Broken(f"lost work: /redo did not bring back {sorted(lost)}: {error}")
        self._overlap(worker, before, before.keys() | between.keys() | after.keys())

    def _type(self, worker, command, fuse=0):
        """The prompts of the conversation afterwards, and the error if there was one."""
        if command == "/redo":  # its changes are made on this branch, wherever the run's were
            for branches in worker.branches.values():
                branches.add(self.branch)
        try:
            prompts, error = self._idle(
                worker.omk.ask("type" if command else "look", command, fuse)
            )
        except Killed:
            self._note("killed in a restore", worker.name, command, fuse)
            return self._type(worker, None)[0], "killed"
        if command:
            self._note(f"{command}{' refused' * bool(error)}", worker.name, prompts, error)
        return prompts, error

    def _idle(self, answer):
        _, prompts, error, crashes = answer
        if crashes or " failed: " in (error or ""):
            raise Broken(f"crash: {crashes or error}")
        return prompts, error

    def _fuse(self, chance, longest):
        return self.dice.randint(1, longest) if self.dice.random() < chance else 0

    def _some_file(self):
        return self.dice.choice(_FILES[: self.dice.choice([2, len(_FILES)])])

    def _line(self, author):
        self.lines += 1
        return f"{author}{self.lines:03}"

    def _files(self):
        found = {}
        for top in (self.project, self.project.parent / "outside"):
            for folder, folders, names in os.walk(top):
                folders[:] = [name for name in folders if name != ".git"]
                for file in (Path(folder, name) for name in names if not name.endswith(".tmp")):
                    found[os.path.relpath(file, self.project)] = file.read_bytes()
        return found

    def _note(self, what, *details):
        self.counts[what] += 1
        self.log.append(" ".join(map(str, (what, *details))))


def _bash(command):
    return "bash", {"command": command}


def _lines(files):
    return {line for content in files.values() for line in content.decode().split()}


def _furnish(folder):
    project = folder / "project"
    (project / "src").mkdir(parents=True)
    (folder / "append").write_text('echo "$1" >>"$2"\n')
    (project / ".gitignore").write_text(".env\n*.tmp\n")
    for number, name in enumerate(_FILES):
        (project / name).write_text("".join(f"U-{number}{line}\n" for line in range(6)))
    script = """git init -q -b main --template=; git config gc.auto 0; git config maintenance.auto 0
    git add -A; git commit -qm first; git switch -qc other; echo U-other | tee -a a >e
    git add -A; git commit -qm other; git switch -q main"""
    subprocess.run(["sh", "-ec", script], cwd=project, check=True)


def play(seeds, folder):
    """Raises Broken with the history that broke a rule."""
    counts, template, place = Counter(), folder / "template", folder / "history"
    environment = scratch_environment(place / "home")
    os.environ.clear()
    os.environ.update(environment)
    _furnish(template)
    shutil.copytree(template, place, dirs_exist_ok=True)
    warm_up(place / "project", place / "first.jsonl")
    for seed in seeds:
        shutil.rmtree(place, ignore_errors=True)
        shutil.copytree(template, place, dirs_exist_ok=True)
        (place / "home").mkdir(exist_ok=True)
        history = History(seed, place, counts)
        try:
            history.play()
        except Exception as error:
            raise Broken("\n".join([f"{error} (seed {seed})", *history.log])) from error
        counts["histories"] += 1
        if counts["histories"] % 100 == 0:
            print(counts["histories"], "histories", file=sys.stderr, flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="that of the first history")
    parser.add_argument("--histories", type=int, default=2000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            counts = play(range(options.seed, options.seed + options.histories), Path(folder))
        except Broken as error:
            sys.exit(str(error))
    print(*(f"{count:7} {what}" for what, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main()
