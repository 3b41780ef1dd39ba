"""Sessions that outlive their terminal: --bg, /detach, attach, ps, send, wait and stop."""

import json
import os
import re
import signal

import psutil
import pytest

from omk.errors import OmkError
from omk.live import client
from omk.live.protocol import Answer, Preview
from omk.live.records import live_folder
from tests.config.files import write
from tests.support.server import Call, Fail, Gate, Say
from tests.support.wait import until

WIDGET = """
def activate(omk):
    omk.on("session_start")(lambda event, ctx: ctx.ui.set_widget("w", ["a widget of mine"]))
"""


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_task_runs_in_the_background_is_steered_and_waited_for(live, server, project, start_omk):
    server.script(Say(calls=[Call("bash", command="echo hi")], gate=(gate := Gate())), "It is 42.")
    id = live.start("find the answer")
    assert re.fullmatch("[0-9a-f]{8}", id)
    gate.wait()
    row = until(lambda: (found := live.ps()[id])["title"] and found)
    assert (row["state"], row["project"], row["title"]) == (
        "working",
        str(project),
        "find the answer",
    )
    assert re.search(rf"{id}  working  project  find the answer", live.run("ps").stdout)
    assert live.run("send", id[:4], "use", "-metric", "units").returncode == 0
    gate.release()
    done = live.run("wait", id)
    assert (done.returncode, done.stdout) == (0, "It is 42.\n")
    assert server.requests[-1].last_user_text == "use -metric units"
    assert live.ps()[id]["state"] == "idle" and live.ps()[id]["cost"] > 0
    server.script("Still 42.")
    live.run("send", id, "-", stdin="sure?")
    assert live.run("wait", id).stdout == "Still 42.\n"


@pytest.mark.parametrize(
    ("args", "step", "state", "code"),
    [
        (["--until", "test -f made"], Call("bash", command="touch made"), "verified", 0),
        (["--until", "false", "--max-rounds", "1"], Call("bash", command="touch a"), "failed", 3),
        ([], Fail(401), "failed", 1),
    ],
)
def test_wait_exits_as_print_mode_would_also_after_the_end(live, server, args, step, state, code):
    server.script(step, *["done"] * (code != 1))
    id = live.start(*args, "work")
    live.reaches(id, state)
    assert live.run("stop", id).returncode == 0
    assert (live.ps()[id]["state"], live.ps()[id]["pid"]) == (state, None)
    done = live.run("wait", id)
    assert done.returncode == code and ("done" in done.stdout) == (code != 1)
    assert done.stderr.startswith("Error: " if code else "Verified: ")
    assert live.ps() == {}  # it has been looked at


def test_a_refused_message_leaves_the_verdict_standing(live, server):
    server.script(Call("bash", command="touch made"), "Made it.")
    id = live.start("--until", "test -f made", "make it")
    live.reaches(id, "verified")
    assert "Did you mean /verify?" in live.run("send", id, "/verfy").stderr
    done = live.run("wait", id)
    assert (done.returncode, done.stdout) == (0, "Made it.\n")
    assert live.record(id).state == "verified"


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--model", "nothing-like-it", "go"], "nothing-like-it"),
        (["--frobnicate", "go"], "--frobnicate"),
        (["/verfy"], "Did you mean /verify?"),
        (["@missing.txt", "go"], "Cannot read @missing.txt"),
        (["-p", "go"], "cannot be used together"),
        ([], "There is no task"),
    ],
)
def test_errors_of_set_up_come_in_the_foreground(live, server, args, said):
    done = live.run("--bg", *args)
    assert done.returncode in (1, 2) and done.stdout == "" and said in done.stderr
    assert live.ps() == {} and server.requests == []


def test_a_session_is_at_work_until_the_end_of_its_run_has_been_dealt_with(
    live, server, agent_dir, project
):
    late = """
import asyncio, os
def activate(omk):
    @omk.on("agent_settled")
    async def judge(event, ctx):
        ctx.ui.set_working_message("judging")
        while not os.path.exists("go on"):
            await asyncio.sleep(0.01)
        ctx.set_exit_code(3)
"""
    write(agent_dir, {"extensions/late.py": late})
    server.script("Done.")
    id = live.start("go")
    live.reaches(id, "working", activity="judging")
    (project / "go on").touch()
    assert live.run("wait", id).returncode == 3


def test_killing_a_command_that_is_not_the_app_ends_its_work(configured, terminal):
    configured.script(Say("held", gate=(gate := Gate())))
    screen = terminal("--mode", "json", "go")
    gate.wait()
    behind = psutil.Process(screen.pid).children()
    screen.signal(signal.SIGKILL)
    until(lambda: all(gone(x.pid) for x in behind))
    assert behind


def test_trust_is_asked_in_the_foreground_or_else_not_given(live, server, project, terminal):
    write(project, {".omk/extensions/mine.py": "open('ran', 'w')\ndef activate(omk): pass"})
    server.script("one", "two")
    done = live.run("--bg", "go")
    assert "not trusted" in done.stderr and live.run("wait", done.stdout.strip()).stdout == "one\n"
    assert not (project / "ran").exists()
    asked = terminal("--bg", "go")
    asked.wait_for("Trust it this time")
    asked.submit("3")
    id = re.search(r"(?m)^[0-9a-f]{8}$", asked.wait_for(re.compile(r"(?m)^[0-9a-f]{8}$")))[0]
    assert asked.process.wait(30) == 0 and asked.left_changed() == []
    assert live.run("wait", id).stdout == "two\n" and (project / "ran").exists()


def test_attach_shows_the_whole_app_at_this_size_and_another_takes_over(live, server, agent_dir):
    write(agent_dir, {"extensions/widget.py": WIDGET})
    server.script(Say("First half. Second half.", gate=(gate := Gate("First half."))), "Typed.")
    id = live.start("go")
    gate.wait()
    first = live.attach(id, "First half.", size=(70, 20))
    first.wait_for("a widget of mine")
    first.wait_until(lambda: first.lines[-1].endswith("mock/mock") and len(first.lines[-1]) > 66)
    first.send("a draft")
    first.resize(100, 30)
    first.wait_until(lambda: len(first.lines[29]) > 96 and "a draft" in first.screen)
    second = live.attach(id, "a draft", size=(90, 24))
    second.wait_for("was open in another terminal")
    assert first.process.wait(30) == 0 and first.left_changed() == []
    assert "was taken over" in first.screen
    gate.release()
    second.wait_for("Second half.")
    live.reaches(id, "idle", attached=True)
    second.press("enter")
    second.wait_for("Typed.")
    second.press("ctrl+d")
    assert second.process.wait(30) == 0 and second.left_changed() == []
    assert "To go on with this session" in second.screen and live.ps() == {}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGHUP, signal.SIGTERM, "ctrl+z", "stall"])
def test_losing_the_attached_terminal_only_detaches(live, server, how):
    server.script("Hello.", "Again.")
    id = live.start("go")
    screen = live.attach(id, "Hello.")
    if how == "stall":
        screen.stall()
        screen.send("x")
    elif how == "ctrl+z":
        screen.press(how)
    else:
        os.kill(screen.pid, how)
    live.reaches(id, "idle", attached=False)
    if how in ("ctrl+z", signal.SIGTERM):
        assert screen.process.wait(30) == 0 and screen.left_changed() == []
    live.run("send", id, "more")
    live.attach(id, "Again.")


def test_taking_over_from_a_dead_terminal_keeps_the_new_one(live, server):
    server.script("Hello.", "Again.")
    id = live.start("go")
    dead = live.attach(id, "Hello.")
    dead.stall()
    second = live.attach(id, "was open in another terminal")
    second.submit("more")
    second.wait_for("Again.")
    assert live.record(id).attached


def test_detach_gives_the_shell_back_and_the_work_goes_on(live, server, terminal):
    server.script(Say("Before. After.", gate=(gate := Gate("Before."))))
    screen = terminal("go")
    screen.wait_for("Before.")
    id = live.reaches(None, "working", attached=True).id
    screen.submit("/detach")
    assert screen.process.wait(30) == 0 and screen.left_changed() == []
    assert f"omk attach {id}" in screen.screen
    gate.release()
    assert live.run("wait", id).stdout == "Before. After.\n"
    again = live.attach(id, "After.")
    again.submit("/detach")
    assert again.process.wait(30) == 0
    assert live.run("wait", id).stdout == "Before. After.\n"


@pytest.mark.parametrize("outlives", [False, True])
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_a_foreground_session_ends_with_its_terminal_unless_told_not_to(
    live, configure, terminal, number, outlives
):
    configure(settings={"live": {"outliveTerminal": outlives}})
    screen = terminal()
    screen.wait_for("mock/mock")
    record = live.reaches(None, "idle", attached=True)
    os.kill(screen.pid, number)
    if outlives:
        live.reaches(record.id, attached=False, pid=record.pid)
        live.attach(record.id)
    else:
        until(lambda: gone(record.pid))
        assert live.ps() == {} and list(live_folder().iterdir()) == []


def test_a_question_waits_for_a_person_and_takes_one_answer(
    live, server, project, start_omk, tmp_path
):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/notify-send").write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/told\n')
    (tmp_path / "bin/notify-send").chmod(0o755)
    server.script(Call("bash", command="touch a"), Call("bash", command="touch b"), "done")
    path = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    id = live.start("--permission-mode", "default", "go", env=path)
    first = live.reaches(id, "waiting").question
    assert "touch a" in first.detail and first.choices[0] == "Allow once"
    until(lambda: (tmp_path / "told").exists() and id in (tmp_path / "told").read_text())
    assert live.run("send", id, "y").returncode == 0
    with pytest.raises(OmkError, match="not one of the answers"):
        client.request(id, Answer(first.id, "maybe"))
    assert live.record(id).question == first and not (project / "a").exists()
    client.request(id, Answer(first.id, "yes"))
    until(lambda: (question := live.record(id).question) and question != first)
    with pytest.raises(OmkError, match="no longer open"):
        client.request(id, Answer(first.id, "yes"))
    assert (project / "a").exists() and not (project / "b").exists()
    live.attach(id, "touch b").press("n")
    assert live.run("wait", id).stdout == "done\n" and not (project / "b").exists()


def test_an_idle_session_exits_and_attach_resumes_it_as_it_ran(live, configure, server):
    configure(settings={"live": {"idleMinutes": 0.005}})
    server.script(Call("bash", command="touch made"), "Made it.", "More.")
    id = live.start("--until", "test -f made", "--tools", "bash", "make it")
    live.reaches(id, "verified", pid=None)
    configure()
    screen = live.attach(id, "Made it.")
    assert live.reaches(id, "verified", attached=True).pid and list(live.ps()) == [id]
    screen.submit("more")
    screen.wait_for("More.")
    assert server.requests[-1].tool_names == ["bash"]


def test_a_crash_leaves_no_false_entry_no_child_and_no_broken_terminal(live, server, project):
    server.script(Call("bash", command="echo $$ >pid; sleep 100"), "Back.")
    id = live.start("go")
    child = int(until(lambda: (project / "pid").exists() and (project / "pid").read_text()))
    other = live.attach(id, "sleep 100")
    os.kill(live.reaches(id, "working", attached=True).pid, signal.SIGKILL)
    assert other.process.wait(30) == 1 and other.left_changed() == []
    until(lambda: gone(child))
    assert live.ps()[id]["state"] == "ended" and not list(live_folder().glob("*.sock"))
    assert live.run("wait", id).returncode == 1
    live.run("send", id, "go on")
    assert live.run("wait", id).stdout == "Back.\n"
    assert server.requests[-1].user_texts[0] == "go"


@pytest.mark.parametrize("is_suspended", [False, True])
def test_stop_ends_the_session_with_all_its_children(live, server, project, is_suspended):
    server.script(
        Call("bash", command="nohup sleep 100 >/dev/null 2>&1 & echo $! >one"),
        Call("bash", command="echo $$ >two; sleep 100"),
    )
    id = live.start("go")
    until(lambda: (project / "two").exists() and (project / "two").read_text())
    pid = live.record(id).pid
    if is_suspended:
        os.kill(pid, signal.SIGSTOP)
    assert live.run("stop", id).returncode == 0
    until(lambda: all(map(gone, [pid, *(int((project / x).read_text()) for x in ("one", "two"))])))
    assert live.ps()[id]["state"] == "ended"
    live.run("stop", id)
    assert live.ps() == {}
    assert "No session has the id" in live.run("stop", "nothing").stderr


def test_an_inline_session_is_listed_and_takes_messages_but_no_attach(live, server, terminal):
    server.script("Inline answer.")
    screen = terminal("--inline")
    id = live.reaches(None, "idle").id
    live.run("send", id, "hello")
    screen.wait_for("Inline answer.")
    terminal("attach", id).wait_for("runs inline")
    rows = client.request(id, Preview(40, 3)).rows
    assert "Inline answer." in "".join(text for row in rows for text, _ in row)


def test_secrets_stay_out_of_the_record(live, server):
    key = "sk-ant-api03-" + "Zq7x" * 12
    server.script(f"It is {key}.")
    id = live.start(f"check {key}", env={"SERVICE_TOKEN": key})
    live.reaches(id, "idle")
    assert key not in json.dumps(live.ps()) + live.run("wait", id).stdout


SLOW_COMMAND = """
import asyncio, os

def activate(omk):
    @omk.command("slow")
    async def slow(args, ctx):
        while not os.path.exists("go"):
            await asyncio.sleep(0.01)
        ctx.set_answer("Slowly done.")
"""


@pytest.mark.parametrize("attached", [False, True])
def test_a_command_is_waited_for_although_a_screen_is_open(
    live, server, project, agent_dir, attached
):
    write(agent_dir, {"extensions/slow.py": SLOW_COMMAND})
    server.script("Answered.")
    id = live.start("go")
    live.reaches(id, "idle")
    live.run("send", id, "/cost")
    if attached:
        live.attach(id, "in all")
    live.run("send", id, "/slow")
    assert live.record(id).state == "working"
    (project / "go").touch()
    assert live.run("wait", id).stdout == "Slowly done.\n"
