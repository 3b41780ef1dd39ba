"""`omk eval add`, `list` and `remove`."""

import json
import shutil

import pytest

from extensions.eval.cases.commits import History
from omk.api.services.snapshots import Snapshots
from omk.api.services.verify import Check, Verify
from omk.config.paths import data_dir
from tests.extensions.copies.conftest import write
from tests.extensions.eval.rig import (
    CHECK,
    SECRET,
    commit,
    files,
    git,
    new_tests,
    rows,
    script_models,
    solve,
    source,
)
from tests.support.calls import overwrite


def shown(store, case, state, path):
    return git(store / "files.git", "show", f"refs/cases/{case}/{state}:{path}").decode()


def test_commits_are_cases_only_if_running_their_tests_confirms_it(history, run_omk, store):
    commit(history, "Break it", {"calc.sh": "exit 1\n", "tests/test_new.sh": "false\n"})
    write(history, {"calc.sh": "uncommitted\n"})
    before = files(history)

    done = run_omk("eval", "add", "--commits", "5", "--check", CHECK)

    assert done.returncode == 0, done.stderr
    assert "Added 2 cases from 5 commits. That is short of 5: the history ends there" in done.stdout
    assert "skipped  Add a script: the checks pass without the change too" in done.stderr
    assert f"skipped  Break it: with the change, {CHECK} failed" in done.stderr
    assert files(history) == before
    triple, double = rows(run_omk("eval", "list", "--json"))
    assert (triple["prompt"], double["prompt"]) == ("Add triple", "Add double")
    assert json.loads((store / f"cases/{double['id']}.json").read_text())["version"] == 1
    assert shown(store, double["id"], "start", "calc.sh") == source(0)
    assert "double 5" in shown(store, double["id"], "start", "tests/test_double.sh")


async def test_a_verified_run_outlasts_its_session_and_its_snapshots(
    history, make_session, configure, server, run_omk, agent_dir
):
    git(history, "reset", "-q", "--hard", "HEAD~4")
    session = await make_session(settings={"checks": CHECK})
    [(path, test)] = new_tests(1).items()
    server.script(overwrite("calc.sh", source(1, SECRET)), overwrite(path, test), "Done.")
    await session.prompt("/until Add double")
    await session.close()

    added = run_omk("eval", "add", "last")
    assert added.stdout.endswith(": Add double\n"), added.stderr
    shutil.rmtree(data_dir() / "checkpoints")
    shutil.rmtree(agent_dir / "sessions")
    configure(models=["mock", "small"])
    script_models(server, mock=[solve], small=[])
    done = run_omk("eval", "run", "--models", "mock/mock,mock/small", "--json")

    # The old tests pass without any work, so only the run's own test can fail the idle model.
    assert [(x["cases"], x["passed"]) for x in rows(done)] == [(1, 1), (1, 0)]


@pytest.mark.parametrize(
    ("prompt", "error"),
    [("Tidy up", "has no verified run"), ("/until Tidy up", "so any model would pass")],
)
async def test_a_run_that_proves_nothing_is_no_case(
    history, make_session, server, run_omk, store, prompt, error
):
    session = await make_session(settings={"checks": CHECK})
    server.script(overwrite("other.sh", "# tidy\n"), "Done.")
    await session.prompt(prompt)

    done = run_omk("eval", "add", session.tree.header.id[:20])

    assert done.returncode == 1
    assert error in done.stderr
    assert not list(store.glob("cases/*"))


def test_removing_a_case_removes_the_files_that_only_it_had(cases, run_omk, store):
    double, triple = cases

    assert run_omk("eval", "remove", triple[:6]).stdout == "Removed 1 case.\n"

    assert [x.stem for x in store.glob("cases/*")] == [double]
    assert SECRET in shown(store, double, "solution", "calc.sh")
    assert b"triple" not in git(store / "files.git", "cat-file", "--batch-all-objects", "--batch")


def test_a_case_of_a_newer_format_is_refused(cases, run_omk, store):
    file = store / f"cases/{cases[0]}.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 2}))

    done = run_omk("eval", "list")

    assert done.returncode == 1
    assert "was written by a newer omk" in done.stderr


@pytest.mark.parametrize("land", ["/land --yes", "/land --yes --remove"])
def test_a_task_that_has_landed_from_a_worktree_is_a_case(
    history, configure, server, run_omk, land
):
    git(history, "reset", "-q", "--hard", "HEAD~4")
    configure(settings={"checks": CHECK})
    [(path, test)] = new_tests(1).items()
    server.script(overwrite("calc.sh", source(1, SECRET)), overwrite(path, test), "Done.", "Add it")
    landed = run_omk("--worktree", "double", "-p", "Add double", land)
    assert landed.returncode == 0, landed.stderr
    added = run_omk("eval", "add", "last")
    assert added.stdout.endswith(": Add double\n"), added.stderr


async def test_a_case_starts_without_the_code_beside_its_tests(history, make_session, tmp_path):
    rust = "fn one() -> i32 {{ {} }}\n\n#[cfg(test)]\nmod tests {{\n{}}}\n"
    test = "    #[test]\n    fn is_one() { assert_eq!(super::one(), 1); }\n"
    (history / "lib").mkdir()
    git(history / "lib", "init", "-q")
    commit(history / "lib", "A submodule", {"util.sh": "true\n"})
    commit(history, "Begin in Rust", {"src/lib.rs": rust.format("todo!()", "")})
    commit(history, "Return one", {"src/lib.rs": rust.format("3 - 2", test)})
    write(history, {"env/pyvenv.cfg": "", "env/bin/tool": "", "notes.txt": "It is 3 - 2.\n"})
    session = await make_session()
    snapshots = session.workspace.extensions.service(Snapshots)
    commits = History(history, snapshots)
    before, after = await commits.snapshot("HEAD~"), await commits.snapshot("HEAD")

    verify = session.workspace.extensions.service(Verify)
    start = await verify.with_new_tests([Check("test", "cargo test")], before, after, session.ctx)

    [text] = (await snapshots.read(start, ["src/lib.rs"])).values()
    assert text.decode().split() == rust.format("todo!()", test).split()
    paths = set(await snapshots.files(start))
    assert {"lib/util.sh", "env/bin/tool"} <= paths
    assert "notes.txt" not in paths
