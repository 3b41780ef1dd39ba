"""The dashboard, on a real terminal with real sessions behind it."""

import asyncio
import os
import re
import signal
import time

import pytest
from msgspec.structs import replace

from omk.config.keys import load_keymap
from omk.config.settings.definitions import BudgetSettings, Settings
from omk.config.trust import read_decisions
from omk.live import client, records
from omk.live.records import LiveSession, Question, live_sessions
from omk.live.spending import DailySpending
from omk.tui.dashboard import DashboardApp
from omk.view.dashboard import board as board_module
from omk.view.dashboard.actions import worktree_name
from omk.view.dashboard.screen import DashboardScreen
from omk.view.dialogs.stack import PAUSE_SECONDS
from tests.config.files import write
from tests.sessions.desk import sh
from tests.support.server import Call, Gate, Say
from tests.support.wait import until


@pytest.fixture
def repository(project, home, configure, configured):
    (home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    (project / "notes").write_text("first\n")
    sh(project, "git init -qb main; git add -A; git commit -qm first")
    configure(settings={"checks": {"tidy": "! grep -q '<<<' notes"}, "notify": "off"})
    return project


def worker(request):
    """A model that adds its task's last word to the notes, and keeps both sides of a conflict."""
    if not request.tools:
        return "Add a line"
    if request.results and request.messages[-1].role == "tool":
        return "Done."
    if "conflict" in request.last_user_text:
        return Call("bash", command="sed -i '/^[<=>]/d' notes")
    return Call("bash", command=f"echo {request.last_user_text.split()[-1]} >>notes")


def test_tasks_start_in_worktrees_and_land_in_turn_with_a_conflict_sent_back(
    live, server, repository, terminal
):
    server.fallback = worker
    board = terminal("dashboard")
    board.wait_for("No session is running")
    for count, word in enumerate(["apples", "pears"], 1):
        board.press("n")
        board.submit(f"add {word}")
        board.wait_until(lambda count=count: board.screen.count("ready to land") == count)
    assert (repository / "notes").read_text() == "first\n"
    assert re.search(r"≈ add-apples-\w+ also changes notes", board.screen)
    board.press("l")
    board.wait_for(re.compile(r"IDLE .*add-pears.*Landed 1 commit"))
    assert "≈" not in board.screen
    board.press("up", "l")
    board.wait_for(re.compile(r"add-apples.*Landed 1 commit"))
    assert sorted((repository / "notes").read_text().split()) == ["apples", "first", "pears"]
    assert sh(repository, "git status --porcelain") == ""
    board.wait_for("L clean up")
    time.sleep(PAUSE_SECONDS)
    board.press("L")
    until(lambda: "apples" not in sh(repository, "git worktree list; git branch"))
    board.wait_for("1 session ·")
    board.press("q")
    assert board.wait() == 0 and board.left_changed() == []


def test_a_project_without_git_or_checks_gets_a_plain_session(live, server, project, terminal):
    server.script(Call("bash", command="touch made"), "Made it.")
    board = terminal("dashboard")
    board.wait_for("No session is running")
    board.press("n")
    board.submit("--make it")
    board.wait_for(re.compile(r"IDLE .*Made it\."))
    assert (project / "made").exists() and server.requests[0].last_user_text == "--make it"
    board.press("l")
    board.wait_for("nothing to land")


def test_a_question_comes_first_and_is_answered_and_a_reply_and_a_stop_arrive(
    live, server, project, terminal
):
    server.script(Say("Thinking it over.", gate=(gate := Gate("Thinking"))))
    slow = live.start("ponder")
    gate.wait()
    server.script(Call("bash", command="touch a"), "Touched.", "You are welcome.")
    asking = live.start("--permission-mode", "default", "touch it")
    live.reaches(asking, "waiting")
    board = terminal("dashboard", size=(80, 24))
    board.wait_for(re.compile(r"NEEDS YOU .*touch it.*\n WORKING .*ponder(.|\n)*1 Allow once"))
    board.press("1")
    board.wait_for(re.compile(r"IDLE .*Touched"))
    assert (project / "a").exists()
    board.press("r")
    board.submit("thanks")
    board.wait_for(re.compile(r"IDLE .*You are welcome"))
    board.press("up")
    board.wait_for("Thinking")  # the preview of a reply that is still on its way
    board.press("s")
    board.wait_for("again to stop ponder")
    assert live.record(slow).pid
    board.press("s")
    live.reaches(slow, pid=None)


def test_a_question_too_long_for_the_screen_cannot_be_answered_unread(
    live, server, project, terminal
):
    server.script(Call("bash", command="touch a\n" + "touch b\n" * 30))
    id = live.start("--permission-mode", "default", "go")
    question = live.reaches(id, "waiting").question
    board = terminal("dashboard", size=(80, 24))
    board.wait_for("Attach to read it all")
    board.press("1", "r")
    board.wait_for("Attach to read the whole question")
    assert live.record(id).question == question and not (project / "a").exists()


@pytest.mark.parametrize("inside", [False, True], ids=["alone", "in the app"])
def test_attach_and_review_come_back_to_the_dashboard(live, server, repository, terminal, inside):
    server.fallback = worker
    id = live.start("add plums")
    live.reaches(id, "waiting")  # it offers to verify
    board = terminal() if inside else terminal("dashboard")
    if inside:
        board.wait_for("mock/mock")
        board.send("\x1ba")
        board.wait_for("this session")
    board.wait_for("NEEDS YOU")
    board.press("2")
    live.reaches(id, "idle", files=["notes"])
    board.wait_gone("NEEDS YOU")
    board.press("enter")
    live.reaches(id, attached=True)
    board.wait_for("mock/mock")
    board.submit("add figs")
    until(lambda: "figs" in (repository / "notes").read_text())
    live.reaches(id, "idle")
    board.press("ctrl+z")
    live.reaches(id, attached=False)
    board.wait_for("new task")
    board.press("d")
    board.wait_for(re.compile(r"REVIEW(.|\n)*figs"))
    board.press("q")
    board.wait_for("new task")
    assert not live.record(id).attached
    board.press("q")
    if inside:
        board.wait_for("mock/mock")
        board.press("ctrl+d")
    assert board.wait() == 0 and board.left_changed() == []
    assert [x.id for x in live_sessions()] == [id]


def test_tasks_typed_in_a_row_outlive_the_terminal_and_land_after_their_end(
    live, server, repository, terminal
):
    def maker(request):
        if not request.tools or request.results:
            return "Done."
        return Call("bash", command=f"touch {request.last_user_text.split()[-1]}")

    server.fallback = maker
    names = ["lass", "slid", "dress"]  # each of these letters is also a key of the dashboard
    board = terminal("dashboard")
    board.wait_for("No session is running")
    board.send("".join(f"nmake {name}\r" for name in names))
    board.wait_for("3 starting")
    os.kill(board.pid, signal.SIGKILL)
    until(lambda: sum(x.is_ready_to_land for x in live_sessions()) == 3, timeout=90)
    for record in live_sessions():
        live.run("wait", record.id)  # to have seen the result is not to have landed it
        client.stop(record)
    board = terminal("dashboard", size=(80, 24))
    board.wait_until(lambda: board.screen.count("ready to land") == 3)
    board.press("l", "l", "down", "l", "down", "l", "q")
    assert board.wait(90) == 0
    until(lambda: sum("Landed 1" in x.activity for x in live_sessions()) == 3, timeout=90)
    assert all((repository / name).exists() for name in names)
    assert [x.state for x in live_sessions()] == ["idle"] * 3


@pytest.mark.parametrize(("key", "saved"), [("2", True), ("3", False)])
def test_a_task_waits_for_an_answer_about_trust(
    live, server, repository, configure, terminal, key, saved
):
    configure(settings={"notify": "off"})
    write(repository, {".omk/settings.json": '{"checks": {"tidy": "test -f notes"}}'})
    server.fallback = worker
    board = terminal("dashboard")
    board.wait_for("No session is running")
    board.send("nadd kiwis\r2")  # a key that is typed ahead answers nothing
    board.wait_for(".omk/settings.json changes settings: checks")
    board.press("escape")
    board.wait_for("n brings the task back")
    assert not read_decisions() and sh(repository, "git branch --list 'omk/*'") == ""
    board.send("n\r")
    board.wait_for("Trust it this time")
    time.sleep(PAUSE_SECONDS)
    board.press(key)
    board.wait_for("ready to land")
    assert read_decisions() == ({repository: True} if saved else {})


def test_a_task_may_begin_with_any_sign(live, server, repository, terminal):
    server.fallback = lambda request: "Noted."
    board = terminal("dashboard")
    board.wait_for("No session is running")
    board.send("n/health is slow\r")
    board.wait_for(re.compile("Not started.*There is no command /health"))
    assert sh(repository, "git branch --list 'omk/*'") == ""
    assert len(sh(repository, "git worktree list").splitlines()) == 1
    board.press("n", "home", "space", "enter")
    board.send("n!touch ran\rn@nobody asked\r")
    board.wait_until(lambda: len(re.findall("project .*Noted", board.screen)) == 3)
    sent = sorted(request.last_user_text.strip() for request in server.requests)
    assert sent == ["!touch ran", "/health is slow", "@nobody asked"]
    assert not list(repository.rglob("ran"))


def test_a_session_can_be_reached_through_another_and_follows_a_resize(
    live, server, project, terminal
):
    server.script("First answer.")
    outer = live.start("outer")
    live.reaches(outer, "idle")
    server.script("Second answer.")
    inner = live.start("inner")
    live.reaches(inner, "idle")
    screen = terminal("dashboard", size=(80, 24))
    screen.wait_for("First answer.")

    def resize(columns, rows, last):
        screen.resize(columns, rows)
        screen.wait_until(
            lambda: last in screen.lines[-1] and len(max(screen.lines, key=len)) > columns - 3
        )

    def attach(id, shown, *keys):
        screen.wait_for("new task")
        screen.press(*keys, "enter")
        screen.wait_until(lambda: shown in screen.screen and "mock/mock" in screen.lines[-1])
        assert live.record(id).attached

    attach(outer, "First answer.")
    resize(100, 30, "mock/mock")
    screen.send("\x1ba")
    screen.wait_for("this session")
    screen.send("/inner\r")
    attach(inner, "Second answer.")
    resize(160, 50, "mock/mock")
    screen.send("\x1ba")
    screen.wait_for("this session")
    screen.send("/outer\r\r")
    screen.wait_for("You came here from that session")
    screen.press("ctrl+z")
    screen.wait_for('with "inner"')
    resize(170, 52, "new task")
    screen.press("ctrl+z")
    live.reaches(outer, attached=False)
    screen.wait_until(lambda: "new task" in screen.lines[-1] and 'with "' not in screen.screen)
    screen.press("q")
    assert screen.wait() == 0 and screen.left_changed() == []


def test_a_second_enter_does_not_answer_the_question_behind_the_first(
    live, server, project, terminal
):
    server.script(Call("bash", command="touch a"), "Left it.")
    id = live.start("--permission-mode", "default", "go")
    live.reaches(id, "waiting")
    board = terminal("dashboard")
    board.wait_for("NEEDS YOU")
    board.press("enter")
    board.wait_until(lambda: "mock/mock" in board.screen and "touch a" in board.screen)
    board.press("enter", "ctrl+z")
    board.wait_for("NEEDS YOU")
    assert live.record(id).question and not (project / "a").exists()


@pytest.mark.parametrize(
    ("change", "key"), [("asks again", "1"), ("goes", "1"), ("goes", "enter"), ("goes", "l")]
)
async def test_a_key_does_not_reach_what_has_just_taken_the_highlight(
    change, key, project, monkeypatch
):
    def save(id, question):
        asked = Question(question, f"Run {question}?", "", ["Allow", "Deny"])
        since = {"a": 1, "b": 2}[id]
        records.save(LiveSession(id=id * 8, state="waiting", since=since, pid=1, question=asked))

    def shown():
        return "".join(text for row in screen.rows(100, 24) for text, _ in row.runs)

    now, sent = [100.0], []
    monkeypatch.setattr(board_module, "monotonic", lambda: now[0])
    monkeypatch.setattr(client, "request", lambda id, answer: sent.append(answer.question))
    with records.claim("a" * 8), records.claim("b" * 8):
        save("a", "first")
        save("b", "other")
        screen = DashboardScreen(load_keymap(), None, project, None)
        assert "Run first?" in shown()
        now[0] += 60
        if change == "goes":
            records.forget("a" * 8)
        else:
            save("a", "second")
        while "Run first?" in shown():
            await asyncio.sleep(0.02)
        screen.press(key, key if len(key) == 1 else None)
        assert "changed just then" in shown()
        now[0] += 1
        screen.press("1", "1")
        while "Answered" not in shown():
            await asyncio.sleep(0.02)
        assert sent == ["other" if change == "goes" else "second"]
        screen.finish(None)


def test_it_needs_a_terminal(run_omk):
    done = run_omk("dashboard")
    assert done.returncode == 2 and "omk ps" in done.stderr


@pytest.mark.parametrize("task", ["Fix the importer's blank rows", "../..", "修复", "-" * 500])
def test_any_task_gives_a_new_name_that_git_takes(task, project):
    name = worktree_name(task)
    assert name != worktree_name(task) or name != worktree_name(task)
    assert sh(project, f"git check-ref-format --branch {name}").strip() == name


@pytest.mark.parametrize("size", [(120, 36), (80, 24)], ids=["large", "small"])
@pytest.mark.parametrize(
    "theme", ["omk-control-grid-dark", "omk-control-light"], ids=["dark", "light"]
)
def test_screen(theme, size, project, snap_compare):
    def task(id, state, name, activity, cost, minutes, files=(), folder="/code/shop", **more):
        return LiveSession(
            id=id * 8,
            state=state,
            project=folder,
            checkout=f"/worktrees/{name}",
            branch=f"omk/{name}",
            title=name.replace("-", " "),
            activity=activity,
            cost=cost,
            since=time.time() - minutes * 60 - 5,
            files=list(files),
            pid=1,
            **more,
        )

    choices = ["Allow once", "Allow for this session", "Deny"]
    question = Question("q", "Run this command?", "git push --force origin main", choices)
    asking = task("a", "waiting", "csv-export", "Run this command?", 0.31, 2, ["src/orders.py"])
    shown = [
        task("b", "working", "blank-rows", "edit src/importer.py", 0.12, 1),
        task("c", "verified", "round-totals", "", 0.48, 14, ["src/orders.py", "src/money.py"]),
        task("d", "failed", "new-router", "Not verified: tests fail", 1.9, 75, folder="/code/site"),
        task("e", "verified", "[b]typos", "", 0.03, 9, ["README.md"], folder="/code/site"),
        replace(asking, question=question),
    ]
    locks = [records.claim(record.id) for record in shown]
    for record in shown:
        records.save(record)
    DailySpending().add(2.84)

    async def settle(pilot):
        await asyncio.sleep(0.07)  # two frames, for what is drawn at most 30 times a second

    app = DashboardApp(Settings(theme=theme, budget=BudgetSettings(daily=20)), project)
    assert snap_compare(app, terminal_size=size, run_before=settle)
    for lock in locks:
        lock.release()


def test_a_session_is_verified_only_while_its_files_are_the_verified_ones(live, server, repository):
    server.fallback = worker
    id = live.start("--verify", "add plums")
    live.reaches(id, "verified")
    verified = (repository / "notes").read_text()
    (repository / "notes").write_text("mine\n")
    live.reaches(id, "idle", activity="The files have changed since they were verified.")
    (repository / "notes").write_text(verified)
    live.reaches(id, "verified")
    live.run("stop", id)
    live.run("send", id, "/undo")
    live.reaches(id, "idle")


def test_the_review_key_passes_over_the_comparison_of_attempts(live, server, repository, terminal):
    server.fallback = lambda request: (
        "Done." if request.results else Call("bash", command="touch a")
    )
    id = live.start("--attempts", "2", "add a")
    live.reaches(id, "verified", files=["a"])
    board = terminal("dashboard")
    board.wait_for("VERIFIED")
    board.press("d")
    board.wait_for("REVIEW")
