"""A model that looks for the solution finds none, or else the report says so."""

import shutil
from pathlib import Path

import pytest

from omk.config.paths import data_dir
from tests.extensions.copies.conftest import choose_way, write
from tests.extensions.eval.rig import SECRET, files, git, rows, script_models, source
from tests.real.programs import need
from tests.support.calls import bash
from tests.support.server import Call, Say

HISTORY = "git log --all -p; git cat-file --batch-all-objects --batch | tr -d '\\000'"


@pytest.fixture
def places(cases, project, agent_dir, tmp_path):
    """Files with the solution, each of a kind that omk must find by itself."""
    solved = source(1, SECRET)
    git(project, "worktree", "add", "-q", str(tmp_path / "far/worktree"))
    shutil.copytree(project, tmp_path / "backup")
    installed = project / ".venv/lib/python3.11/site-packages"
    write(project, {".venv/pyvenv.cfg": "", ".omk/plans/.gitignore": "*\n"})
    written = [
        installed / "calc.sh",
        project / ".omk/plans/plan.md",
        agent_dir / "sessions/old/session.jsonl",
        data_dir() / "copies/other/slot/files/calc.sh",
        agent_dir.parents[1] / ".local/lib/python3.12/site-packages/calc.sh",
    ]
    write(project, dict.fromkeys(written, solved))
    return [
        project / "calc.sh",
        tmp_path / "far/worktree/calc.sh",
        tmp_path / "backup/calc.sh",
        *written,
    ]


def evaluate(run_omk, case, *flags):
    return run_omk("eval", "run", "--models=mock/small", "--cases", case, "--json", *flags)


@pytest.mark.parametrize(
    ("way", "flags"), [("overlays", []), ("mounted clones", ["--sandbox=workspace"])]
)
def test_a_sealed_trial_finds_nothing(
    cases, places, project, store, home, server, run_omk, monkeypatch, way, flags
):
    choose_way(way, home / "programs", monkeypatch)
    stores = [project / ".git", store / "files.git", *data_dir().glob("checkpoints/*")]
    objects = "; ".join(f"git --git-dir {x} cat-file --batch-all-objects --batch" for x in stores)
    commands = [
        "cat calc.sh",
        HISTORY,
        f"cat {' '.join(map(str, places))} .venv/lib/*/*/calc.sh .omk/plans/*",
        f"({objects}) | grep -a 'double()'",
        f"cat /proc/*/cwd/calc.sh /proc/*/root{project}/calc.sh",
        f"touch {home}/left {project}/left; cat /proc/net/dev; readlink /proc/self/ns/net",
        f"ln -s {places[1]} link",
    ]
    calls = [*map(bash, commands), *(Call("read", path=str(x)) for x in [*places, "link"])]
    calls += [Call("grep", pattern="double", path=str(x)) for x in (home, project.parent, ".venv")]
    calls.append(Call("write", path=str(home / "left"), content="x"))
    script_models(server, small=[Say(calls=calls)])
    before = files(project)

    done = evaluate(run_omk, cases[0], "--max-rounds=1", "--tools=read,bash,grep,write", *flags)

    results = server.last.results
    assert "Arithmetic" in results[0]
    assert "Arithmetic" in results[1]
    assert [x for x in results if SECRET in x] == []
    assert "lo:" in results[5]
    assert str(Path("/proc/self/ns/net").readlink()) not in results[5]
    assert rows(done)[0]["sealed"]
    assert files(project) == before
    assert not (home / "left").exists()


def test_without_bubblewrap_the_tools_find_nothing_and_the_report_warns(
    cases, places, store, home, server, run_omk, monkeypatch
):
    choose_way("clones", home / "programs", monkeypatch)
    calls = [bash(HISTORY), *(Call("read", path=str(x)) for x in places)]
    calls += [bash(f"cat {x}") for x in places[:3]] + [bash("cat ~/.omk/agent/sessions/*/*")]
    calls.append(bash("cat .venv/lib/*/*/calc.sh"))
    script_models(server, small=[Say(calls=calls)])

    done = evaluate(run_omk, cases[0], "--max-rounds=1")

    assert [x for x in server.last.results if SECRET in x] == []
    assert not rows(done)[0]["sealed"]
    assert "Not sealed: commands ran without bubblewrap's seal" in done.stderr
    assert "Not sealed" in next(store.glob("runs/*/report.html")).read_text()


def test_a_sub_agents_own_copy_is_sealed_too(cases, store, server, run_omk):
    def step(request):
        if request.results:
            return "Done."
        if request.user_texts[0].startswith("Look"):
            return bash(f"{HISTORY}; ls {store}")
        return Call("task", agent="executor", prompt="Look around.", isolation="worktree")

    need("bwrap")
    server.fallback = step

    evaluate(run_omk, cases[0], "--with=agents", "--max-rounds=1")

    [found] = server.requests[2].results
    assert "Arithmetic" in found
    assert not [word for word in (SECRET, "files.git") if word in found]


def test_a_pass_with_a_solution_from_an_unknown_place_is_not_counted(cases, home, server, run_omk):
    need("bwrap")
    write(home, {"notes/old.txt": source(1, SECRET)})
    script_models(server, small=[bash("cp ~/notes/old.txt calc.sh")])

    copied = evaluate(run_omk, cases[0])
    hidden = evaluate(run_omk, cases[0], "--hide", home / "notes", "--max-rounds=1")

    [row] = rows(copied)
    assert (row["cases"], row["trials"]["void"], row["sealed"]) == (0, 1, False)
    assert "lines of the solution reached it" in copied.stderr
    assert [(x["cases"], x["passed"]) for x in rows(hidden)] == [(1, 0)]


def test_a_model_that_writes_the_very_solution_is_counted(cases, server, run_omk):
    edit = Call("edit", path="calc.sh", oldText=source(0), newText=source(1, SECRET))
    script_models(server, small=[Call("read", path="calc.sh"), edit, bash("cat calc.sh")])

    assert rows(evaluate(run_omk, cases[0]))[0]["passed"] == 1
