"""Escape at any moment leaves nothing running, no half of a merge, and no work lost."""

import asyncio
import contextlib
import json
import random
import shutil

import psutil
import pytest

from omk.api import OmkError
from omk.api.services.copies import copies_folder
from omk.system import process
from tests.extensions.agents.rig import git, kept_copies, task, write
from tests.support.server import Say
from tests.support.wait import eventually

SCRIPT = """
async def main(wf, args):
    return await wf.apply(await wf.agent("work", isolation="worktree"))
"""
STORY = {"title": "work", "check": "test -e y", "detail": "", "needs": []}


def reply(request):
    if "You lead" in request.user_texts[0]:
        return json.dumps({"stories": [STORY]})
    if request.results:
        return "done"
    if "You are a sub-agent" in request.system:
        return Say(calls=[write("x", "x"), write("y", "y")])
    return task("work", isolation="worktree")


class Leaders(dict):
    """Stands in for omk's table of running programs, and says when enough have been started."""

    left = 0

    def reach(self, count):
        self.left, self.reached = count, asyncio.get_running_loop().create_future()
        return self.reached

    def __setitem__(self, pid, leader):
        super().__setitem__(pid, leader)
        self.left -= 1
        if self.left == 0:
            self.reached.set_result(None)


@pytest.mark.parametrize("prompt", ["go", "/workflow run wf.py", "/team 1 work"])
async def test_escape_after_any_number_of_processes(
    with_agents, configured, repo, monkeypatch, prompt
):
    """The moment is counted in programs started, nearly all of them git."""
    configured.fallback = reply
    monkeypatch.setattr(process, "_leaders", leaders := Leaders())
    (repo / "wf.py").write_text(SCRIPT)
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "script")
    others, chance, outcomes = (
        set(psutil.Process().children(recursive=True)),
        random.Random(1),
        set(),
    )
    moment, finished, went_back = 1, False, False
    while not finished:
        session = await with_agents("Accept")
        run = asyncio.create_task(session.prompt(prompt))
        await asyncio.wait([run, leaders.reach(moment)], return_when=asyncio.FIRST_COMPLETED)
        finished = run.done()
        while not run.done():
            session.lock.interrupt()
            await asyncio.wait([run], timeout=1)
        with contextlib.suppress(OmkError):
            await run
        assert not session.agents.children
        await session.close()
        await eventually(lambda: set(psutil.Process().children(recursive=True)) <= others)
        merged = [(repo / name).exists() for name in "xy"]
        kept = [x for x in kept_copies() if (x / "y").exists()]
        written = any(x.results for x in configured.requests if "sub-agent" in x.system)
        assert merged[0] == merged[1], moment
        assert merged[0] or kept or not written, moment
        assert all((x / "x").exists() for x in kept_copies()), moment
        assert "Unexpected" not in session.ui.said
        outcomes.add((merged[0], bool(kept)))
        shutil.rmtree(copies_folder(), ignore_errors=True)
        git(repo, "clean", "-qf")
        configured.requests.clear()
        if outcomes == {(False, False), (True, False)} and not went_back:
            # That step went over the moments between writing and merging.
            moment, finished, went_back = moment - 12, False, True
        moment += 2 if went_back and (False, True) not in outcomes else chance.randint(6, 12)
    assert {(False, False), (False, True), (True, False)} <= outcomes
