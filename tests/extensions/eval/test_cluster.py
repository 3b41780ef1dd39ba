"""`omk eval run --cluster`, in a network namespace that has only loopback."""

from tests.extensions.eval.rig import SECRET, rows, script_models, solve
from tests.real.programs import absent, need, need_modules
from tests.support.calls import bash
from tests.support.machines import Machine, why_no_namespaces
from tests.support.server import Call, Say


def test_trials_run_sealed_on_workers(cases, project, home, store):
    need("bwrap")
    need_modules("distributed")
    if reason := why_no_namespaces():
        absent(f"there are no network namespaces here: {reason}")
    look = [
        bash(f"cat calc.sh {project}/calc.sh; git log --all -p; ls {store}"),
        Call("read", path=str(store / f"cases/{cases[0]}.json")),
        Call("session_search", query="double"),
    ]
    with Machine(home) as machine:
        machine.configure(models=["small", "large"])
        script_models(machine.server, small=[Say(calls=look)], large=[solve])
        words = ("--models=mock/small,mock/large", "--cases", cases[0], "--with=memory", "--json")

        done = machine.run("eval", "run", *words, "--cluster", "local:2", cwd=project, timeout=110)

    assert done.returncode == 0, done.stderr
    assert [(x["cases"], x["passed"], x["sealed"]) for x in rows(done)] == [
        (1, 0, True),
        (1, 1, True),
    ]
    last = [x for x in machine.server.requests if x.model == "small"][-1]
    assert "/copies/remote/" in last.system
    shell, *others = last.results
    assert "Arithmetic" in shell
    assert not [word for word in (SECRET, "files.git") if word in shell]
    assert ["closed for this task" in text for text in others] == [True, True]
