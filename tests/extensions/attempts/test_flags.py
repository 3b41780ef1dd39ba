"""--attempts and --ladder through the real program, in each mode without a screen."""

import json
import re
import shlex
import subprocess

import PIL.Image
import pytest

from tests.extensions.attempts.rig import (
    CHEAT,
    CHECK,
    FIX,
    FIXED,
    WORDY_FIX,
    WRONG,
    files,
    script_attempts,
)
from tests.support.calls import bash, write_json
from tests.support.server import Call, Say
from tests.support.wait import until

UNTIL = ("--until", CHECK)


def git(*args):
    return subprocess.run(["git", *args], check=True, capture_output=True, text=True).stdout


def test_print_mode_gives_the_winners_answer_and_a_report(run_omk, server, project, tmp_path):
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    refs = git("for-each-ref") + git("worktree", "list")
    script_attempts(server, WORDY_FIX, FIX)
    report = tmp_path / "report.md"
    done = run_omk("-p", "--attempts", "2:deep,fast", *UNTIL, "--report", report, "fix add")
    assert (done.returncode, done.stdout) == (0, "It subtracted.\n")
    assert re.search(r"2 fast +✓ verified, applied +\+1 −1 +\$0", done.stderr)
    assert re.search(r"(?s)## Verified.*### Attempts.*1 deep .*2 fast ", report.read_text())
    assert git("status", "--short") == " M calc.py\n"
    assert git("for-each-ref") + git("worktree", "list") == refs
    assert run_omk("-c", "-p", "/undo").returncode == 0 and git("status", "--short") == ""


def test_if_none_is_verified_nothing_changes_and_the_work_can_be_read(run_omk, server, project):
    before = files(project)
    script_attempts(server, CHEAT, WRONG)
    done = run_omk("-p", "--attempts", "2", *UNTIL, "--max-rounds", "1", "fix add")
    assert (done.returncode, done.stdout, files(project)) == (3, "", before)
    advice = shlex.split(re.search(r"To see the work: omk (.*)", done.stderr)[1])
    assert "+        self.assertEqual(add(2, 3), -1)" in run_omk(*advice).stdout
    refused = run_omk("-c", "-p", "/attempts use 2")
    assert refused.returncode and "use 2 anyway" in refused.stderr and files(project) == before
    assert run_omk("-c", "-p", "/attempts use 2 anyway").returncode == 3
    assert "a * b" in files(project)["calc.py"]


def test_protect_holds_and_an_unsaved_session_leaves_its_diffs(run_omk, server, project, home):
    script_attempts(server, FIX)
    done = run_omk("-p", "--no-session", "--attempts=1", *UNTIL, "--protect", "calc.py", "fix")
    assert done.returncode == 3 and "protected files changed (calc.py)" in done.stderr
    folder = re.search(r"The diffs are in (.*)\.", done.stderr)[1].replace("~", str(home))
    assert "+    return a + b" in (project / folder / "1.diff").read_text()


def test_json_mode_gets_what_each_rung_cost(run_omk, server, project, agent_dir):
    (agent_dir / "prompts").mkdir()
    (agent_dir / "prompts" / "mend.md").write_text("Mend the function $1.")
    script_attempts(server, WRONG, FIX)
    done = run_omk("--mode", "json", "--ladder", "fast,deep", *UNTIL, "/mend add")
    assert done.returncode == 0 and "Mend the function add." in server.requests[0].last_user_text
    records = [json.loads(line) for line in done.stdout.splitlines()]
    messages = [x["message"] for x in records if x["type"] == "message_end"]
    details = {x["customType"]: x.get("details") for x in messages if "customType" in x}
    rungs = details["omk.attempts"]["attempts"]
    assert [(x["route"], x["model"], x["verified"]) for x in rungs] == [
        ("fast", "mock/small", False),
        ("deep", "mock/large", True),
    ]
    assert details["omk.verdict"]["cost"] == pytest.approx(sum(x["cost"] for x in rungs))


def test_over_rpc_the_flag_takes_the_first_prompt_and_a_panel_follows_it(
    start_omk, server, project
):
    script_attempts(server, FIX, WORDY_FIX)
    omk = start_omk("--mode", "rpc", "--attempts", "2", *UNTIL)

    omk.call("get_panels")
    omk.call("prompt", message="fix add")
    panels = [x.get("panel") for x in omk.records if x.get("id") == "attempts"]
    assert len(panels[0]["rows"]) == 2 and panels[-1] is None
    assert files(project)["calc.py"] == FIXED
    server.fallback = "You are welcome."
    omk.call("prompt", message="thanks")
    until(lambda: "You are welcome." in omk.stdout)
    assert server.last.last_user_text == "thanks"


def test_an_attempt_can_read_an_attached_image(run_omk, server, project):
    PIL.Image.new("RGB", (4, 4)).save(project / "bug.png")

    def read_it(request):
        return Call("read", path=re.search(r"Read them: (\S+)", request.last_user_text)[1])

    script_attempts(server, [read_it, *FIX])
    assert run_omk("-p", "--attempts", "1", *UNTIL, "@bug.png", "fix add").returncode == 0
    assert any(message.images for message in server.last.messages)


def test_a_later_prompts_success_does_not_hide_a_failure(run_omk, server):
    def step(request):
        is_second = "then mend it" in request.user_texts[0]
        return FIX[0] if is_second and not request.results else "Done."

    server.fallback = step
    done = run_omk("-p", "--attempts", "1", *UNTIL, "first", "then mend it")
    assert done.returncode == 3 and "Verified" in done.stderr


def test_attempts_get_what_hooks_add_and_all_of_a_long_conversation(run_omk, server, agent_dir):
    settings = json.loads((agent_dir / "settings.json").read_text())
    hooks = {
        event: [{"hooks": [{"type": "command", "command": command}]}]
        for event, command in [
            ("SessionStart", "grep -q startup && echo Use tabs.; true"),
            ("UserPromptSubmit", "grep -q 'fix add' && echo See ticket 7.; true"),
        ]
    }
    write_json(agent_dir / "settings.json", settings | {"hooks": hooks})
    server.script(Say("A plan. " * 2000, chunk=4000))
    assert run_omk("-p", "Never rename a function.").returncode == 0

    def read_it(request):
        return Call("read", path=re.search(r"read it in (\S+)]", request.last_user_text)[1])

    script_attempts(server, [read_it, *FIX])
    assert run_omk("-c", "-p", "--attempts", "1", *UNTIL, "fix add").returncode == 0
    briefing = server.last.user_texts[0]
    assert "Use tabs." in briefing and "See ticket 7." in briefing
    assert "Never rename a function." in server.last.results[0]


@pytest.mark.parametrize("case", ["no set-up", "set-up", "installed"])
def test_a_dependency_that_only_a_copy_has_is_not_verified(
    run_omk, server, project, agent_dir, case
):
    install = "for x in $(cat requirements.txt); do touch vendor/$x; done"
    (project / "vendor").mkdir()
    (project / "vendor" / ("plus" if case == "installed" else "other")).touch()
    (project / ".gitignore").write_text("vendor/\n")
    (project / "requirements.txt").touch()
    if case == "set-up":
        settings = json.loads((agent_dir / "settings.json").read_text())
        write_json(agent_dir / "settings.json", settings | {"workspace": {"setup": install}})
    script_attempts(server, [bash(f"echo plus > requirements.txt; {install}"), *FIX])
    check = f"test -e vendor/plus && {CHECK}"
    done = run_omk("-p", "-a", "--attempts", "1", "--until", check, "fix add")
    code, is_applied, said = {
        "no set-up": (3, False, "Not verified: the attempt did not pass"),
        "set-up": (3, True, "Not verified: requirements.txt changed, and the checks have not"),
        "installed": (0, True, "Verified: "),
    }[case]
    assert (done.returncode, files(project)["calc.py"] == FIXED) == (code, is_applied)
    assert said in done.stderr


def test_a_rung_that_gives_up_is_not_called_verified(run_omk, server, project):
    (project / "calc.py").write_text(FIXED)
    script_attempts(server, ["I cannot."], WORDY_FIX)
    done = run_omk("-p", "--ladder", "fast,deep", *UNTIL, "use a variable")
    assert done.returncode == 0 and "Rung 1 has ended: nothing changed." in done.stderr


def test_a_hook_can_still_block_the_prompt(run_omk, server, agent_dir):
    settings = json.loads((agent_dir / "settings.json").read_text())
    hook = {"type": "command", "command": "echo not that >&2; exit 2"}
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}
    write_json(agent_dir / "settings.json", settings | hooks)
    done = run_omk("-p", "--attempts", "2", *UNTIL, "fix add")
    assert done.returncode and "not that" in done.stderr and not server.requests


@pytest.mark.parametrize(
    ("flags", "code", "problem"),
    [
        (("--attempts", "many", *UNTIL), 2, 'not "many"'),
        (("--attempts", "9", *UNTIL), 2, "from 1 to 8"),
        (("--attempts", "2", "--ladder", "fast,deep", *UNTIL), 2, "cannot be used together"),
        (("--ladder", "fast,,deep", *UNTIL), 2, "with commas between them"),
        (("--attempts", "2"), 3, "This project has no checks"),
    ],
)
def test_bad_flags_are_refused_before_any_request(run_omk, server, flags, code, problem):
    done = run_omk("-p", *flags, "fix add")
    assert (done.returncode, server.requests) == (code, []) and problem in done.stderr
