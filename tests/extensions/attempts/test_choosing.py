"""Which attempt reaches the files, and what happens around that."""

import asyncio
import time

import pytest

from omk import OmkError
from tests.extensions.attempts.rig import (
    BROKEN,
    CHEAT,
    FIX,
    FIXED,
    NEW_TEST,
    TEST,
    TESTED_FIX,
    WORDY,
    WORDY_FIX,
    WRONG,
    files,
    requests_of,
    result,
    script_attempts,
    verdict,
)
from tests.support.calls import bash, overwrite
from tests.support.server import Fail, Gate, Say, Usage
from tests.support.wait import eventually


def states(session):
    return [(x["state"], x["verified"]) for x in result(session)["attempts"]]


async def until_ended(session, count):
    def panel():
        return session.panels.all().get("attempts")

    await eventually(lambda: panel() and panel().summary[0].text.startswith(f"{count} of"))


async def test_the_smaller_diff_wins_and_undo_takes_it_back(checked, server, project):
    before = files(project)
    script_attempts(server, WORDY_FIX, FIX, WRONG)
    session = await checked()
    await session.prompt("/attempts 3 fix add")
    assert files(project) == before | {"calc.py": FIXED}
    assert result(session)["winner"] == 2 and verdict(session)["verified"]
    assert [(x["added"], x["removed"]) for x in result(session)["attempts"]] == [
        (3, 1),
        (1, 1),
        (1, 1),
    ]
    copies = session.workspace.extensions.merged(lambda offer: offer.services)["copies"]
    assert not await copies.kept(session.ctx)

    server.fallback = "Yes."
    await session.prompt("did it work?")
    told = server.last.text
    assert "It subtracted." in told and "Only attempt 2 is in the files. It changed calc.py" in told
    assert "Rewritten." not in told
    await session.prompt("/undo")
    await session.prompt("/undo")
    assert files(project) == before


async def test_proven_tests_beat_a_smaller_diff_and_a_cheat_never_wins(checked, server, project):
    script_attempts(server, CHEAT, FIX, TESTED_FIX)
    session = await checked()
    await session.prompt("/attempts 3 fix add")
    cheat, small, tested = result(session)["attempts"]
    assert (cheat["verified"], cheat["failure"], cheat["originalTests"]) == (
        False,
        "tests",
        "failed",
    )
    assert (small["newTests"], tested["newTests"]) == ("none", "proven")
    assert files(project) == {
        "calc.py": FIXED,
        "test_calc.py": TEST.format(sum=5),
        "test_more.py": NEW_TEST,
    }


async def test_an_attempt_is_sent_back_with_the_failure_until_it_is_stuck(checked, server):
    script_attempts(server, [*WRONG, *FIX], WRONG)
    session = await checked()
    await session.prompt("/attempts 2 fix add")
    assert "6 != 5" in requests_of(server, 1)[2].last_user_text
    assert [x["rounds"] for x in result(session)["attempts"]] == [2, 2]
    assert states(session) == [("done", True), ("done", False)]


async def test_doing_nothing_does_not_win_where_the_checks_passed_before(checked, server, project):
    (project / "calc.py").write_text(FIXED)
    script_attempts(server, ["Nothing to do."], WORDY_FIX)
    await (await checked()).prompt("/attempts 2 use a variable")
    assert files(project)["calc.py"] == WORDY


async def test_doing_nothing_is_no_success_when_the_real_attempts_fail(checked, server, project):
    (project / "calc.py").write_text(FIXED)
    script_attempts(server, ["Nothing to do."], WRONG)
    session = await checked()
    await session.prompt("/attempts 2 use a variable")
    assert result(session)["winner"] is None and not verdict(session)["verified"]


async def test_attempts_run_at_once_over_the_routes_and_know_the_conversation(checked, server):
    server.script("The sign in add is wrong.")
    session = await checked()
    await session.prompt("what is wrong?")
    server.requests.clear()
    gates = [Gate(), Gate(), Gate()]
    script_attempts(server, *([Say(calls=FIX[:1], gate=gate)] for gate in gates))
    running = asyncio.create_task(session.prompt("/attempts 3:fast, deep fix it"))
    for gate in gates:
        await gate.arrival()
    for gate in gates:
        gate.release()
    await running
    assert [requests_of(server, n)[0].model for n in (1, 2, 3)] == ["small", "large", "small"]
    assert all("The sign in add is wrong." in x.user_texts[0] for x in server.requests)
    costs = [x["cost"] for x in result(session)["attempts"]]
    assert costs[1] > 5 * costs[0] > 0 and verdict(session)["cost"] == pytest.approx(sum(costs))


async def test_attempts_know_what_the_last_winner_said(checked, server):
    script_attempts(server, FIX)
    session = await checked()
    await session.prompt("/attempts 1 fix add")
    await session.prompt("/attempts 1 explain that in a comment")
    assert "It subtracted." in server.last.user_texts[0]


async def test_another_can_be_picked_and_that_is_undone_too(checked, server, project):
    script_attempts(server, TESTED_FIX, WORDY_FIX)
    session = await checked()
    await session.prompt("/attempts 2 fix add")
    (project / "notes").write_text("mine")
    await session.prompt("/attempts use 2")
    assert files(project) == {"calc.py": WORDY, "test_calc.py": TEST.format(sum=5), "notes": "mine"}
    assert result(session)["winner"] == 2 and verdict(session)["verified"]
    await session.prompt("/undo")
    assert files(project)["calc.py"] == FIXED and "test_more.py" in files(project)
    await session.prompt("/undo")
    assert files(project)["calc.py"] == BROKEN
    await session.prompt("/attempts use 1")
    await session.prompt("/attempts use 2")
    await session.prompt("/attempts use 1")
    assert files(project)["calc.py"] == FIXED and files(project)["notes"] == "mine"


async def test_picking_one_that_is_not_verified_asks_and_stays_unverified(checked, server, project):
    script_attempts(server, FIX, WRONG)
    session = await checked("No", "Yes")
    await session.prompt("/attempts 2 fix add")
    leaf = session.tree.leaf_id
    await session.prompt("/attempts use 2")
    assert files(project)["calc.py"] == FIXED and session.tree.leaf_id == leaf
    await session.prompt("/attempts use 2")
    assert "a * b" in files(project)["calc.py"] and not verdict(session)["verified"]


def meanwhile(project, name, text):
    """A step during which the user saves a file."""
    return lambda request: (project / name).write_text(text) and "Done."


async def test_an_edit_meanwhile_is_kept_and_the_merge_is_checked(checked, server, project):
    mine = TEST.replace("2, 3", "1, 1").format(sum=2)
    script_attempts(server, [FIX[0], meanwhile(project, "test_calc.py", mine)])
    session = await checked()
    await session.prompt("/attempts 1 fix add")
    assert files(project) == {"calc.py": FIXED, "test_calc.py": mine}
    assert verdict(session)["verified"] and verdict(session)["originalTests"] == "unchanged"


async def test_if_the_best_fails_with_an_edit_meanwhile_the_next_wins(checked, server, project):
    narrow = overwrite("calc.py", BROKEN.replace("a - b", "5"))
    script_attempts(server, [narrow, meanwhile(project, "test_mine.py", NEW_TEST)], WORDY_FIX)
    session = await checked()
    await session.prompt("/attempts 2 fix add")
    assert files(project)["calc.py"] == WORDY
    assert "made meanwhile" in result(session)["attempts"][0]["notApplied"]


async def test_an_edit_that_conflicts_is_never_overwritten(checked, server, project):
    mine = BROKEN.replace("a - b", "sum([a, b])")
    script_attempts(server, [FIX[0], meanwhile(project, "calc.py", mine)])
    session = await checked()
    await session.prompt("/attempts 1 fix add")
    assert files(project)["calc.py"] == mine and result(session)["winner"] is None
    assert "changed meanwhile" in verdict(session)["reason"]


async def test_escape_changes_nothing_and_keeps_the_work(checked, server, project):
    before = files(project)
    script_attempts(server, FIX, [WORDY_FIX[0], Say("Now", gate=(gate := Gate()))])
    session = await checked()
    running = asyncio.create_task(session.prompt("/attempts 2 fix add"))
    await gate.arrival()
    await until_ended(session, 1)
    await session.abort()
    await running
    assert files(project) == before and verdict(session)["reason"] == "stopped by you"
    assert states(session) == [("done", True), ("stopped", False)]
    assert not session.agents.children and "attempts" not in session.panels.all()
    await session.prompt("/attempts diff 2")
    assert "+    total += b" in session.ui.shown[-1]
    await session.prompt("/attempts use 2")
    assert files(project)["calc.py"] == WORDY and verdict(session)["verified"]


async def test_one_budget_holds_for_all_and_what_was_verified_by_then_wins(
    checked, server, project
):
    costly = Say(calls=WORDY_FIX[:1], usage=Usage(output=600_000), gate=(gate := Gate()))
    script_attempts(server, FIX, [costly])
    session = await checked(settings={"budget.maxCost": 1})
    running = asyncio.create_task(session.prompt("/attempts 2 fix add"))
    await until_ended(session, 1)
    gate.release()
    await running
    assert states(session) == [("done", True), ("stopped", False)]
    assert len(requests_of(server, 2)) == 1 and files(project)["calc.py"] == FIXED


async def test_what_was_verified_when_the_time_ran_out_wins(checked, server, project, monkeypatch):
    script_attempts(server, FIX, [Say("Thinking", gate=Gate())])
    session = await checked(settings={"budget.maxTime": 600})
    running = asyncio.create_task(session.prompt("/attempts 2 fix add"))
    await until_ended(session, 1)
    real = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + 601)
    await running
    assert files(project)["calc.py"] == FIXED and verdict(session)["verified"]


async def test_a_provider_error_ends_only_its_own_attempt(checked, server, project):
    script_attempts(server, [Fail(400, "no such thing")], FIX)
    session = await checked()
    await session.prompt("/attempts 2 fix add")
    assert states(session) == [("failed", False), ("done", True)]
    assert "no such thing" in result(session)["attempts"][0]["reason"]


async def test_a_permission_question_names_its_attempt(checked, server, project):
    script_attempts(server, [bash("touch marker"), *FIX])
    session = await checked("Refuse", settings={"permissions.ask": ["Bash(touch *)"]})
    await session.prompt("/attempts 1 fix add")
    assert session.ui.questions[0][0].startswith("attempt 1: ")
    assert files(project)["calc.py"] == FIXED and "marker" not in files(project)


async def test_an_edit_during_failed_attempts_is_not_held_against_the_next(
    checked, server, project
):
    (project / "test_calc.py").write_text(TEST.format(sum=99))
    script_attempts(server, [meanwhile(project, "test_calc.py", TEST.format(sum=5))])
    session = await checked()
    await session.prompt("/attempts 1 fix add")
    assert not verdict(session)["verified"]
    script_attempts(server, FIX)
    await session.prompt("/attempts 1 fix add")
    assert verdict(session)["verified"]


async def test_a_cheat_that_was_picked_still_counts_against_the_next_run(checked, server):
    script_attempts(server, CHEAT)
    session = await checked()
    await session.prompt("/attempts 1 fix add")
    await session.prompt("/attempts use 1 anyway")
    script_attempts(server, [bash("echo hello >README")])
    await session.prompt("/attempts 1 add a README")
    assert result(session)["attempts"][0]["failure"] == "tests"


async def test_the_winners_checks_become_the_sessions_evidence(checked, server):
    script_attempts(server, FIX)
    session = await checked()
    await session.prompt("/attempts 1 fix add")
    await session.prompt("/evidence")
    assert session.ui.notices[-1] == "✓ test: fresh"


async def test_the_ladder_climbs_from_clean_files_with_an_account(checked, server, project):
    script_attempts(server, [bash("touch junk"), *WRONG], [bash("cat calc.py; ls"), *FIX], FIX)
    session = await checked()
    await session.prompt("/ladder fast,standard,deep fix add")
    assert {x.model for x in server.requests} == {"small", "mock"}
    first, second = requests_of(server, 2)[:2]
    assert "It changed calc.py, junk" in first.last_user_text and "6 != 5" in first.last_user_text
    assert "a - b" in second.results[0] and "junk" not in second.results[0]
    assert files(project) == {"calc.py": FIXED, "test_calc.py": TEST.format(sum=5)}
    assert [x["cost"] > 0 for x in result(session)["attempts"]] == [True, True, False]


async def test_the_ladder_climbs_past_a_rung_that_changes_nothing(checked, server, project):
    (project / "calc.py").write_text(FIXED)
    script_attempts(server, ["I cannot."], WORDY_FIX)
    await (await checked()).prompt("/ladder fast,deep use a variable")
    assert "it did nothing" in requests_of(server, 2)[0].last_user_text
    assert files(project)["calc.py"] == WORDY


@pytest.mark.parametrize("command", ["/ladder fast,deep", "/attempts 2"])
@pytest.mark.parametrize(("second", "exit_code"), [("Nor can I.", 0), (Fail(401), 3)])
async def test_doing_nothing_wins_only_if_all_agree(
    checked, server, project, command, second, exit_code
):
    (project / "calc.py").write_text(FIXED)
    script_attempts(server, ["I cannot."], [second])
    session = await checked()
    await session.prompt(f"{command} use a variable")
    assert (session.workspace.ending.exit_code or 0) == exit_code
    assert verdict(session)["summary"].startswith("Not verified" if exit_code else "Nothing ch")


async def test_the_cap_for_the_day_is_named_as_what_stopped_them(checked, server):
    script_attempts(server, [Say(calls=WORDY_FIX[:1], usage=Usage(output=600_000))])
    session = await checked(settings={"budget.daily": 0.1})
    await session.prompt("/attempts 1 fix add")
    assert "budget.daily is $0.10" in verdict(session)["reason"]


async def test_the_ladder_does_not_climb_once_the_budget_is_spent(checked, server):
    script_attempts(server, WRONG, FIX)
    session = await checked(settings={"budget.maxTurns": 1})
    await session.prompt("/ladder fast,deep fix add")
    assert states(session) == [("stopped", False), ("waiting", False)]


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ("/attempts fix add", "takes a number from 1 to 8"),
        ("/attempts 0 fix add", "takes a number from 1 to 8"),
        ("/attempts 2:fast,standard,deep fix add", "would leave out deep"),
        ("/attempts 2 pytest -q fix add", "in quotes"),
        ('/attempts 2 "no-such-program" fix add', "no-such-program"),
        ("/ladder fast,nonesuch fix add", "nonesuch"),
        ("/ladder", "Name 1 to 8 routes"),
        ("/attempts", "No attempts have run"),
        ("/attempts use", "Give the attempt's number"),
    ],
)
async def test_what_cannot_work_is_refused_before_any_request(checked, server, typed, problem):
    with pytest.raises(OmkError, match=problem):
        await (await checked()).prompt(typed)
    assert not server.requests


async def test_plan_mode_is_refused(checked):
    with pytest.raises(OmkError, match="no attempt could change a file"):
        await (await checked(settings={"permissions.defaultMode": "plan"})).prompt(
            "/attempts 2 fix add"
        )
