"""What copies do not keep apart, and what is left of them after a kill."""

import os
import signal
import socket
import sys

from omk.api.services.copies import copies_folder
from tests.extensions.attempts.rig import (
    CHECK,
    FIX,
    FIXED,
    WORDY,
    WORDY_FIX,
    WRONG,
    files,
    requests_of,
    result,
    script_attempts,
)
from tests.support.calls import bash
from tests.support.wait import until


def wait_for(path):
    return f"until test -e {path}; do sleep 0.02; done"


async def test_a_port_that_another_attempt_holds_is_not_a_failure(checked, server, project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    held, tried = project.with_name("held"), project.with_name("tried")
    bind = f'import socket, time; s = socket.create_server(("127.0.0.1", {port}))'
    serve = f'{sys.executable} -c \'{bind}; open("{held}", "w"); time.sleep(60)\' &'
    check = f"{sys.executable} -c '{bind}' || {{ touch {tried}; exit 1; }}; {CHECK}"
    script_attempts(
        server, [bash(wait_for(held)), *FIX], [bash(serve), bash(wait_for(tried)), *WORDY_FIX]
    )
    await (session := await checked(settings={"checks": {"test": check}})).prompt("/attempts 2 fix")
    assert [x["verified"] for x in result(session)["attempts"]] == [True, True]
    assert files(project)["calc.py"] == FIXED and len(requests_of(server, 1)) == 3


async def test_a_pass_that_came_from_another_attempt_does_not_win(checked, server, project):
    shared, seen = project.with_name("shared"), project.with_name("seen")
    check = f"if test -e {shared}; then touch {seen}; else {CHECK}; fi"
    lends = bash(f"touch {shared}; {wait_for(seen)}; rm {shared}")
    script_attempts(server, [bash(wait_for(shared)), *WRONG], [lends, *WORDY_FIX])
    await (session := await checked(settings={"checks": {"test": check}})).prompt("/attempts 2 fix")
    assert [x["verified"] for x in result(session)["attempts"]] == [False, True]
    assert files(project)["calc.py"] == WORDY


async def test_a_failure_that_came_from_another_attempt_is_checked_again(checked, server, project):
    shared, seen = project.with_name("shared"), project.with_name("seen")
    check = f"if test -e {shared}; then touch {seen}; false; else {CHECK}; fi"
    spoils = bash(f"touch {shared}; {wait_for(seen)}; rm {shared}")
    script_attempts(server, [bash(wait_for(shared)), *FIX], [spoils, *WRONG])
    session = await checked(settings={"checks": {"test": check}, "verify": {"maxRounds": 1}})
    await session.prompt("/attempts 2 fix")
    assert result(session)["winner"] == 1 and files(project)["calc.py"] == FIXED


def test_after_a_kill_a_patch_is_kept_in_place_of_the_copy(start_omk, run_omk, server, project):
    ready = project.with_name("ready")
    script_attempts(server, [FIX[0], bash(f"touch {ready}; sleep 60")])
    omk = start_omk("-p", "--attempts", "1", "--until", CHECK, "fix")
    omk.close_stdin()
    until(ready.exists)
    os.kill(omk.pid, signal.SIGKILL)
    omk.wait()
    assert list(copies_folder().glob("*/*"))
    said = run_omk("doctor").stdout
    [patch] = project.glob(".omk/patches/attempt-1*.patch")
    assert "+    return a + b" in patch.read_text() and patch.name in said
    assert not list(copies_folder().glob("*/*"))
