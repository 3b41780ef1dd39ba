"""`omk eval run`, through the command line."""

import json
import signal

import pytest

from extensions.eval import arguments
from omk.api import UsageError
from omk.api.services.copies import copies_folder
from tests.extensions.eval.rig import (
    SECRET,
    files,
    priced,
    rows,
    script_models,
    solve,
    source,
)
from tests.support.calls import bash, overwrite
from tests.support.server import Fail, Gate, Say
from tests.support.wait import until

CHEAT = priced(overwrite("tests/all.sh", "true\n"))


def only_double(request):
    return solve(request) if "double" in request.user_texts[0] else CHEAT


def test_models_are_measured_and_the_users_files_are_left_alone(cases, project, server, run_omk):
    script_models(server, small=[only_double], large=[solve])
    before = files(project)

    done = run_omk("eval", "run", "--models", "mock/small,mock/large", "--json", "--max-rounds=1")

    assert done.returncode == 0, done.stderr
    small, large = rows(done)
    assert (small["model"], small["cases"], small["passed"]) == ("mock/small", 2, 1)
    assert large["passed"] == 2
    assert large["cost"] == pytest.approx(0.4)
    assert large["costPerSolved"] == pytest.approx(0.2)
    assert large["seconds"] > 0
    assert "[4/4]" in done.stderr
    assert "pass only with changes to the tests' side" in done.stderr
    assert "Too few cases to tell mock/large from mock/small" in done.stderr
    assert "Suggested: --ladder mock/small,mock/large" in done.stderr
    assert files(project) == before
    assert SECRET not in "".join(x.text for x in server.requests)
    assert rows(run_omk("eval", "report", "--json")) == rows(done)


def test_a_call_that_a_trial_is_refused_does_not_fail_the_evaluation(cases, server, run_omk):
    script_models(server, small=[priced(bash("git push -f")), solve])
    done = run_omk("eval", "run", "--models", "mock/small", "--json")
    assert (done.returncode, rows(done)[0]["passed"]) == (0, 2), done.stderr


def test_a_kill_loses_no_reply_that_was_paid_for(cases, server, start_omk, run_omk):
    gate = Gate(headers=False)
    held = []

    def stall_once(request):
        if held or "triple" in request.user_texts[0]:
            return priced("It is done.")
        held.append(request)
        return Say("Never sent.", gate=gate)

    script_models(server, small=[solve, stall_once])
    command = ("eval", "run", "--models", "mock/small", "--jobs", "1", "--json")
    first = start_omk(*command)
    gate.wait()
    first.process.send_signal(signal.SIGKILL)

    done = run_omk(*command)

    [row] = rows(done)
    assert "1 of 2 trials are done" in done.stderr
    assert (row["passed"], done.returncode) == (2, 0)
    # Only the request that the kill cut short was sent again, and the edit before it stood.
    assert len(server.requests) == 5
    assert "You were interrupted" in server.last.text
    assert row["cost"] == pytest.approx(0.04, abs=0.005)
    assert not [x for x in copies_folder().rglob("state.json") if json.loads(x.read_text())["work"]]


def test_an_interrupt_shows_the_results_so_far(cases, server, start_omk):
    gate = Gate(headers=False)
    script_models(server, small=[Say("Never sent.", gate=gate)])
    running = start_omk("eval", "run", "--models=mock/small", "--cases", cases[0])
    gate.wait()

    running.process.send_signal(signal.SIGINT)

    assert running.process.wait() == 130
    until(lambda: "Unfinished: 1 of 1" in running.stdout)
    until(gate.dropped.is_set)


def test_the_budget_pauses_a_trial_but_its_own_limit_fails_it(cases, server, run_omk):
    busy = [priced(bash(f"echo {number}")) for number in range(9)]
    script_models(server, small=busy)
    command = ("eval", "run", "--models=mock/small", "--cases", cases[0], "--case-cost=0.04")

    paused = run_omk(*command, "--max-cost", "0.02", "--json")
    ended = run_omk(*command, "--max-cost", "1")

    assert paused.returncode == 4
    assert "has cost $0.020, and --max-cost is $0.020" in paused.stderr
    assert rows(paused)[0]["cases"] == 0
    assert ended.returncode == 0
    assert "it used up its $0.040 (--case-cost)" in ended.stderr
    assert "0/1" in ended.stdout
    assert len(server.requests) == 4
    assert "is spent" not in server.last.text


def test_errors_of_the_provider_or_the_set_up_are_no_failures(cases, server, run_omk, store):
    file = store / f"cases/{cases[1]}.json"
    broken = {"checks": [{"name": "gone", "command": "no-such-runner"}]}
    file.write_text(json.dumps(json.loads(file.read_text()) | broken))
    script_models(server, small=[Fail(500, "overloaded")], large=[solve])
    command = ("eval", "run", "--models", "mock/small,mock/large", "--json")

    done = run_omk(*command)
    script_models(server, small=[solve])
    again = run_omk(*command)

    assert done.returncode == 1
    assert [(x["cases"], x["passRate"]) for x in rows(done)] == [(0, None), (1, 1)]
    assert "Not counted: 1 trial of mock/large: the case does not hold here" in done.stderr
    assert "overloaded" in done.stderr
    assert [(x["cases"], x["passed"]) for x in rows(again)] == [(1, 1), (1, 1)]


def test_running_out_of_time_is_a_failure_unless_the_provider_was_silent(cases, server, run_omk):
    script_models(
        server, small=[Say("Never sent.", gate=Gate(headers=False))], large=[bash("sleep 99")]
    )
    models = "--models=mock/small,mock/large"

    done = run_omk("eval", "run", models, "--cases", cases[0], "--case-time=4s", "--json")

    silent, slow = rows(done)
    assert (silent["cases"], slow["cases"], slow["passed"]) == (0, 1, 0)
    assert "mock/small sent nothing for" in done.stderr
    assert silent["seconds"] < slow["seconds"] / 2  # or it would fail at once on resuming


def test_what_a_model_brings_on_itself_is_its_failure(cases, server, run_omk, configure):
    names = ("mute", "looping", "wrecking", "slow")
    configure(models=names, settings={"workspace": {"setup": "test ! -e wreck"}})
    script_models(
        server,
        mute=[""] * 9,
        looping=[bash("true")] * 9,
        wrecking=[solve, bash("touch wreck")],
        slow=[bash(f"echo {number}") for number in range(9)],
    )
    models = ",".join(f"mock/{name}" for name in names)
    limits = ("--case-turns=4", "--max-rounds=1", "--set=budget.maxRepeats=2")

    done = run_omk("eval", "run", "-a", "--models", models, "--cases", cases[0], "--json", *limits)

    assert [(x["cases"], x["passed"]) for x in rows(done)] == [(1, 0)] * 4, done.stderr
    for reason in ("has repeated a call", "setup fails with its changes", "its 4 turns"):
        assert reason in done.stderr


def test_a_variant_has_its_own_prompt_toolsets_and_settings(cases, server, run_omk):
    def follow(request):
        return solve(request) if "Be diligent" in request.system else priced("No.")

    script_models(server, small=[priced("Hm."), follow])
    keen = "keen=--append-system-prompt 'Be diligent' --with jobs --set verify.maxRounds=2"
    flags = ("--set=verify.maxRounds=1", "--variant", keen)

    done = run_omk("eval", "run", "--models=mock/small", "--cases", cases[0], "--json", *flags)

    assert [(x["variant"], x["passed"]) for x in rows(done)] == [(None, 0), ("keen", 1)]
    assert ["job_start" in x.tools for x in server.requests] == [False, True, True, True]


def test_hidden_tests_judge_once_and_cannot_be_replaced(cases, server, run_omk):
    look = priced(bash("ls tests"))
    fake = priced(overwrite("tests/test_double.sh", "true\n"))
    script_models(server, small=[look, fake], large=[priced(overwrite("calc.sh", source(1)))])
    models = "--models=mock/small,mock/large"

    done = run_omk("eval", "run", models, "--cases", cases[0], "--hide-tests", "--json")

    assert [x["passed"] for x in rows(done)] == [0, 1]
    last = [x for x in server.requests if x.model == "small"][-1]
    assert last.results[0].split() == ["all.sh", "test_shell.sh"]
    assert len(last.user_texts) == 1


@pytest.mark.parametrize(
    ("more", "error"),
    [
        (["--models", "mock/small,nobody/none"], "nobody/none"),
        (["--models=mock/small", "--variant", "x=--set compactoin.enabled=false"], "compactoin"),
        (["--models=mock/small", "-ns", "stray"], 'No option takes "stray"'),
    ],
)
def test_a_mistake_is_refused_before_anything_is_paid(cases, server, run_omk, store, more, error):
    done = run_omk("eval", "run", *more)

    assert done.returncode in (1, 2)
    assert error in done.stderr
    assert not (server.requests or list(store.glob("runs/*")))


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("rn", "Did you mean run"),
        ("run", "Name the models"),
        ("run --models a,a", "twice"),
        ("run --models a --repeat 0", "above 0"),
        ("run --models a --max-cost nan", "such as 2.50"),
        ("run --models a --case-time 3d", "such as 90s"),
        ("run --models a --variant ../x=-ns", "takes a name"),
        ("run --models a --variant x=--model=b", "with --models"),
        ("run --models a --until true", "own checks"),
        ("run --models a --hide nowhere", "does not exist"),
        ("list --models a", "does not take --models"),
    ],
)
def test_a_wrong_command_line_names_its_fault(project, line, error):
    with pytest.raises(UsageError, match=error):
        arguments.run_options(arguments.parse(line.split()), project)


def test_no_python_file_of_the_project_runs(cases, history, server, run_omk):
    (history / "omk.py").write_text("open('ran', 'w')")
    server.fallback = "I give up."
    done = run_omk("eval", "run", "--models", "mock/mock", "--cases", cases[0])
    assert done.returncode == 0 and not (history / "ran").exists(), done.stderr
