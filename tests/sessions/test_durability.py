"""Sessions of a running omk that is killed, runs out of disk, or meets another omk."""

import os
import signal
import sys

import pytest

from omk.api import OmkError
from omk.sessions.entries import MessageEntry
from omk.system.wire import encode
from tests.sessions.build import said
from tests.support.disk import disk_full_at
from tests.support.process import run
from tests.support.server import Call, Gate, Say
from tests.support.setup import ROOT

KILLS = 200


async def test_after_sigkill_every_finished_message_is_there_and_the_next_request_is_valid(
    make_session, configure, server, project, tmp_path
):
    def model(request):
        if request.last_user_text == "next":
            return "fine"
        reads = [Call("read", path="a"), Call("read", path="missing")]
        steps = {0: Say("Reading.", thinking="Hm.", calls=reads), 2: Call("ls"), 3: "Done: é€"}
        return steps[len(request.results)]

    configure(settings={"checkpoints": {"enabled": False}})
    server.fallback = model
    (project / "a").write_text("é€\u2028" * 3000)
    command = [sys.executable, "-m", "tests.sessions.victim", tmp_path, KILLS]
    done = run(command, cwd=project, env=os.environ | {"PYTHONPATH": str(ROOT)}, timeout=110)
    assert done.returncode == 0, done.stderr

    session, lengths = await make_session(), set()
    for number in range(KILLS):
        file = tmp_path / f"{number}.jsonl"
        told = file.with_suffix(".told").read_bytes().split(b"\n")[:-1]
        lengths.add(len(told))
        if not file.exists():
            assert not told
            continue
        await session.navigator.resume(file)
        kept = [encode(e.message) for e in session.tree.branch() if isinstance(e, MessageEntry)]
        assert session.tree.path == file and kept[: len(told)] == told
        assert await session.prompt("next") == "fine"  # the server checks the request
    assert lengths >= {1, 2, 4, 5, 6}


async def test_on_a_full_disk_the_conversation_goes_on_and_is_saved_later(desk, store):
    await desk.run(prompt="one")
    path = desk.session.tree.path
    with disk_full_at(path.stat().st_size + 20):
        await desk.run(prompt="two")
        await desk.run(prompt="three")
    assert desk.server.last.user_texts == ["one", "two", "three"]
    assert desk.user.heard.count("Cannot save the session") == 1
    assert said(store.read(path)) == ["one", "one done"]
    await desk.run(prompt="four")
    assert said(store.read(path))[::2] == ["one", "two", "three", "four"]


async def test_on_a_full_disk_an_undo_destroys_nothing(desk):
    desk.write(a="old" * 100_000)
    await desk.run("echo -n new >a")
    for room in (0, 100_000):
        with disk_full_at(room), pytest.raises(OmkError, match="oo large"):
            await desk.type("/undo")
        assert (desk.prompts, desk.files()) == (["work"], {"a": "new"})
    await desk.type("/undo")
    assert (desk.prompts, desk.files()) == ([], {"a": "old" * 100_000})


def test_a_second_omk_forks_and_a_dead_one_leaves_no_lock(configured, start_omk, run_omk, store):
    configured.script(Say("slow", gate=(gate := Gate())), "b", "c")
    first = start_omk("-p", "first")
    first.close_stdin()
    gate.wait()
    path = store.most_recent()
    second = run_omk("-c", "-p", "second")
    assert second.returncode == 0 and "open in another omk, so this is a fork" in second.stderr
    assert said(store.read(path)) == ["first"]
    first.signal(signal.SIGKILL)
    first.wait()
    third = run_omk("--session", path, "-p", "third")
    assert (third.stderr, said(store.read(path))) == ("", ["first", "third", "c"])
