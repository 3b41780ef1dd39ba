"""What runs on workers that do not see the user's files, and what they are and are not given."""

import json
import os
import random
import subprocess

import pytest

from tests.extensions.eval import rig
from tests.real.programs import need
from tests.support.machines import SCHEDULER
from tests.support.process import is_alive, json_lines
from tests.support.server import Call, Say, Usage

WHERE = "readlink /proc/self/ns/net"


def namespace(machine):
    return os.readlink(f"/proc/{machine.pid}/ns/net")  # noqa: PTH115


def in_turn(*steps):
    """Each conversation takes these steps, and then answers with all of its results."""

    def reply(request):
        taken = request.roles.count("assistant")
        return steps[taken] if taken < len(steps) else json.dumps(request.results)

    return reply


def test_nodes_work_in_copies_on_every_worker_and_all_of_it_comes_home(network, shop):
    shop.commit({"src/AGENTS.md": "Be terse in src.\n"})
    shop.write({"a.txt": "not committed\n"})
    check = f'test "$({WHERE})" != "{namespace(network.user)}"'
    network.user.configure(has_key=False, settings={"checks": {"test": check}})

    def reply(request):
        name = request.user_texts[0]
        write = Call("write", path=f"src/{name}.txt", content=f"{name}\n")
        return in_turn(Call("bash", command=f"cat a.txt; {WHERE}"), write)(request)

    network.answer_with(reply)
    seen = shop.result_of(
        "works = await wf.parallel(wf.agent(x, isolation='worktree') for x in ['w', 'x', 'y'])",
        "assert all([await wf.apply(work, check=n == 0) for n, work in enumerate(works)])",
        "return [work.result for work in works]",
    )

    ends = sorted(shop.journal("agent_end"), key=lambda line: line["call"])
    assert {line["worker"] for line in ends} == {"ash", "birch"}
    for answer, end, name in zip(seen, ends, "wxy", strict=True):
        worker = network.workers[end["worker"]]
        assert json.loads(answer)[0] == f"not committed\n{namespace(worker)}\n"
        assert shop.read(f"src/{name}.txt") == f"{name}\n"
        assert "Files at the start: a.txt src/" in worker.server.last.system
        assert "Be terse in src." in worker.server.last.text
        [session] = network.user.home.rglob(f"*{end['session']}*.jsonl")
        messages = [x["message"] for x in json_lines(session.read_text()) if "message" in x]
        replies = [x for x in messages if x["role"] == "assistant"]
        assert len(replies) == 3
        assert end["cost"] == pytest.approx(sum(x["usage"]["cost"]["total"] for x in replies))
        assert end["cost"] > 0
    assert network.user.server.requests == []
    assert not [*network.user.home.glob(".local/share/omk/copies/remote/*")]


def stored_objects(worker):
    """The content of every git object that a worker has."""
    found = b""
    for store in worker.home.glob(".local/share/omk/checkpoints/*"):
        argv = ["git", f"--git-dir={store}", "cat-file", "--batch-all-objects", "--batch"]
        found += subprocess.run(argv, capture_output=True, check=True).stdout
    return found


def test_no_secret_travels_and_the_work_gets_them_back(network, shop):
    secrets = {
        name: f"{name}-q8Zr2mauve41Xk9" for name in ("ignored", "untracked", "exported", "setting")
    }
    network.user.configure(settings={"env": {"API_TOKEN": secrets["setting"], "STAGE": "test"}})
    settings = f"port = 1\nkey = {network.user.key}\ndb = {secrets['ignored']}\n"
    shop.commit({".gitignore": ".env\n", "settings.ini": settings})
    shop.write(
        {
            ".env": f"DB_PASSWORD={secrets['ignored']}\n",
            ".env.local": f"ODD_NAME={secrets['untracked']}\n",
            "notes.txt": f"deploy with {secrets['exported']}\n",
            "dump.bin": b"\0" + secrets["exported"].encode(),
        }
    )
    network.answer_with(
        in_turn(
            Call("bash", command="ls -A; echo $STAGE; cat * .env* | od -An -c | tr -d ' \\n'"),
            Call("bash", command="sed -i 's/port = 1/port = 2/' settings.ini; echo x > .env.local"),
        )
    )
    answer = shop.result_of(
        f"work = await wf.agent('Use {secrets['exported']}', isolation='worktree')",
        "assert await wf.apply(work)",
        "return work.result",
        env={"DEPLOY_TOKEN": secrets["exported"]},
    )

    assert json.loads(answer)[0].startswith(
        ".git\n.gitignore\na.txt\nnotes.txt\nsettings.ini\ntest"
    )
    abroad = b"".join(x.raw for x in network.requests)
    abroad += b"".join(map(stored_objects, network.workers.values()))
    assert b"deploy with [secret:DEPLOY_TOKEN]" in abroad
    assert [x for x in (*secrets.values(), network.user.key) if x.encode() in abroad] == []
    assert shop.read("settings.ini") == settings.replace("port = 1", "port = 2")
    assert shop.read(".env.local") == f"ODD_NAME={secrets['untracked']}\n"
    assert "Workers do not get .env.local" in shop.stderr
    assert "placeholders for the secrets in notes.txt" in shop.stderr


def test_each_object_travels_once_within_a_run_and_across_runs(network, shop):
    size = 1_500_000
    shop.commit({"large.bin": random.Random(1).randbytes(size)})
    lines = (
        "for n in range(2):",
        "    await wf.write('a.txt', str(n))",
        "    size = 'git ls-files l* | xargs cat | wc -c'",
        "    jobs = [wf.shell(size, isolation='worktree') for _ in range(2)]",
        "    sizes = [int(x.output) for x in await wf.parallel(jobs)]",
        "return sizes",
    )
    start = network.bytes_received()
    assert shop.result_of(*lines) == [size, size]
    first = network.bytes_received()
    assert shop.result_of(*lines) == [size, size]
    second = network.bytes_received()

    for name in network.workers:
        assert size < first[name] - start[name] < 1.8 * size
        assert second[name] - first[name] < 0.3 * size


def test_the_users_rules_hooks_and_sandbox_hold_on_a_worker(network, shop, tmp_path):
    need("bwrap")
    shop.commit({"vault/plan.txt": "the hidden plan\n", "c.txt": "old\n"})
    (shop.root / "link").symlink_to("vault/plan.txt")  # only the worker can tell where it leads
    outside = [worker.home / "escaped" for worker in network.workers.values()]
    hook = {"type": "command", "command": "grep -q forbidden && echo 'not that' >&2 && exit 2; :"}
    settings = {
        "permissions": {"deny": ["Read(vault/**)"], "ask": ["Bash(git push *)"]},
        "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]},
    }
    network.user.configure(has_key=False, settings=settings)
    network.answer_with(
        in_turn(
            Call("read", path="vault/plan.txt"),
            Call("bash", command="ls; grep -r hidden ."),
            Call("read", path="link"),
            Call("bash", command="git push origin"),
            Call("bash", command="echo forbidden"),
            Call("bash", command=f"touch {outside[0]} {outside[1]}"),
            Call("write", path="a.txt", content="unread\n"),
            Call("read", path="c.txt"),
            Call("write", path="c.txt", content="read first\n"),
            Call("write", path=str(shop.root / "b.txt"), content="in the copy\n"),
        )
    )
    script = shop.script(
        "work = await wf.agent('go', isolation='worktree')", "return work.result, work.files"
    )
    done = shop.run("workflow", "run", script, "--sandbox", "workspace")

    assert json.loads(done.stderr.splitlines()[-1])["calls"] == ["bash git push origin"]
    answer, files = json.loads(done.stdout)
    denied, searched, linked, asked, hooked, escaped, unread, *_ = json.loads(answer)
    assert "Denied by the rule Read(vault/**)" in denied
    assert "Denied by the rule" in linked
    assert "c.txt" in searched
    assert "the hidden plan" not in searched
    assert "nobody can be asked" in asked
    assert "not that" in hooked
    assert "Read-only file system" in escaped or "No such file" in escaped
    assert not any(path.exists() for path in outside)
    assert "you have not read it" in unread
    assert files == ["b.txt", "c.txt"]
    assert not (shop.root / "b.txt").exists()


def test_what_only_the_worker_sees_to_be_a_loss_is_refused_and_reported(network, shop):
    for worker in network.workers.values():
        (worker.home / "thesis.txt").write_text("years of work\n")
    network.answer_with(in_turn(Call("bash", command="rm ~/thesis.txt")))

    script = shop.script("return (await wf.agent('go', isolation='worktree')).result")
    done = shop.run("workflow", "run", script)

    assert all((worker.home / "thesis.txt").exists() for worker in network.workers.values())
    assert "nobody can be asked" in done.stdout
    assert "Refused bash rm ~/thesis.txt: on the worker ash" in done.stderr
    assert json.loads(done.stderr.splitlines()[-1])["error"] == "calls_refused"


def test_a_question_is_put_at_home_with_the_workers_diff(network, shop):
    network.answer_with(in_turn(Call("edit", path="a.txt", oldText="one", newText="approved")))
    script = shop.script("return (await wf.agent('go', isolation='worktree')).patch")
    with shop.start("--mode", "rpc", "--permission-mode", "default") as omk:
        omk.send({"type": "prompt", "id": "run", "message": f"/workflow run {script}"})
        question = omk.expect("extension_ui_request", method="select", timeout=90)
        assert "-one\\n+approved" in json.dumps(question)
        omk.send({"type": "extension_ui_response", "id": question["id"], "value": "Allow once"})
        omk.expect("agent_settled")

    assert shop.journal("agent_end")[0]["work"]["files"] == ["a.txt"]


def test_nodes_without_a_copy_write_at_home_and_share_one_budget(network, shop):
    call = Call("bash", command=f"{WHERE} > where.txt")
    network.answer_with(lambda _: Say(thinking="Hm.", calls=[call], usage=Usage(100_000, 0)))
    for worker in network.workers.values():  # not the API that the user's models.json names
        worker.configure("anthropic-messages")
    network.user.configure(has_key=False, settings={"budget": {"maxRepeats": 0}})
    script = shop.script("await wf.parallel(wf.agent(str(n)) for n in range(6))")

    shop.run("workflow", "run", script, "--budget", "0.45")

    assert len(network.requests) == 5  # at $0.10 each, so the cap is passed by less than one
    assert shop.journal("run_end")[0]["cost"] == pytest.approx(0.5)
    assert {line["kind"] for line in shop.journal("agent_end")} == {"budget_exhausted"}
    assert shop.read("where.txt").strip() == namespace(network.user)
    assert any(b'"signature":"signature-' in request.raw for request in network.requests)


def test_more_attempts_than_slots_are_checked_on_workers_and_the_best_is_applied(network, shop):
    def reply(request):
        if request.roles[-1] != "user":
            return "done"
        is_right = "attempt 2" in request.user_texts[0].lower() and request.roles.count("user") > 1
        linger = "nohup sleep 600 >/dev/null 2>&1 & echo $! >> ~/lingering"
        return Call("bash", command=f"echo {'right' if is_right else 'wrong'} > a.txt; {linger}")

    network.answer_with(reply)
    check = f'grep -q right a.txt && test "$({WHERE})" != "{namespace(network.user)}"'
    flags = ("--attempts", "3:mock/mock", "--until", check, "--max-rounds", "2")
    done = shop.run("-p", *flags, "mend it")

    assert done.returncode == 0, done.stderr
    assert "Only attempt 2 is in the files" in done.stderr
    assert shop.read("a.txt") == "right\n"
    for worker in network.workers.values():
        assert not any(is_alive(int(x)) for x in (worker.home / "lingering").read_text().split())


@pytest.mark.parametrize("cluster", [SCHEDULER, "local:2"])
def test_an_evaluation_runs_in_sealed_copies_on_workers(network, cluster):
    need("bwrap")
    user, is_local = network.user, cluster != SCHEDULER
    user.configure(has_key=is_local)
    root = network.projects / f"history-{is_local}"
    root.mkdir()
    rig.make_history(root)
    assert user.run("eval", "add", "--commits", "1", "--check", rig.CHECK, cwd=root).returncode == 0
    look = Call("bash", command=f"git log --all -p | grep -c {rig.SECRET}_triple")
    servers = [user.server] if is_local else [x.server for x in network.workers.values()]
    for server in servers:
        rig.script_models(server, mock=[rig.priced(look), rig.solve])

    flags = ("--models", "mock/mock", "--repeat", "2", "--json", "--cluster", cluster)
    done = user.run("eval", "run", *flags, cwd=root, timeout=110)

    [row] = rig.rows(done)
    assert (done.returncode, row["trials"]["passed"], row["cost"]) == (0, 2, pytest.approx(0.06))
    assert all(server.last.results[0].startswith("0\n") for server in servers)
    assert "had no effect" not in done.stderr
    assert user.programs() == [network.scheduler.pid]  # the local cluster has ended
