"""Long output: redacted on the way to its file, which lives as long as its session."""

import re
from pathlib import Path

import pytest

from omk.agent.events import ToolExecutionUpdate
from omk.ai.messages import text_of
from omk.api.events import BashExecutionUpdate
from tests.support.calls import bash, results
from tests.support.secrets import made_up
from tests.support.server import Call, Say
from tests.support.wait import until

SECRET = made_up(1)


def spill_in(text):
    return Path(re.search(r"Full output: (.*?\.log)", text)[1])


@pytest.mark.parametrize("by_user", [False, True])
async def test_no_update_shows_the_first_half_of_a_secret(
    make_session, server, project, monkeypatch, by_user
):
    monkeypatch.setenv("API_TOKEN", SECRET)
    session, seen = await make_session(), []

    def watch(event):
        if isinstance(event, ToolExecutionUpdate | BashExecutionUpdate):
            seen.append(event.delta if by_user else text_of(event.partial_result.content))
            if seen[-1]:
                (project / "go").touch()

    session.subscribe(watch)
    command = (
        'printf "is ${API_TOKEN::12}"; until [ -e go ]; do sleep .01; done; echo ${API_TOKEN:12}'
    )
    await (session.shell.run(command) if by_user else results(session, server, bash(command)))
    assert list(filter(None, seen)) == ["is ", "is " * (not by_user) + "[secret:API_TOKEN]\n"]


async def test_no_cut_falls_inside_a_secret(make_session, server, project, monkeypatch):
    monkeypatch.setenv("API_TOKEN", short := SECRET[:14])
    (project / "wide.txt").write_text(f"{'x' * 490}{short}\n")
    session = await make_session(toolsets=["search"])
    flood = bash("yes $API_TOKEN | head -40000 | tr -d '\\n'")
    said = await results(session, server, flood, Call("grep", pattern="xxx"))
    text = "".join([*said, spill_in(said[0]).read_text()])
    assert "left out" in said[0] and not any(short[at : at + 4] in text for at in range(11))


async def test_a_spill_hides_what_its_own_command_made_secret(make_session, server, project):
    command = (
        "x=$(head -c 18 /dev/urandom | base64 | tr / _); echo $x; seq 90000; echo APP_KEY=$x >.env"
    )
    [said] = await results(await make_session(), server, bash(command))
    assert spill_in(said).read_text().startswith("[secret:APP_KEY]\n1\n")
    assert said.startswith("[secret:APP_KEY]\n1\n")


@pytest.mark.parametrize("persist", [False, True])
async def test_a_spill_goes_with_its_session(make_session, server, persist):
    session = await make_session(persist=persist)
    child = await session.ctx.spawn("child")
    spills = [spill_in((await results(x, server, bash("seq 3000")))[0]) for x in (child, session)]
    await session.close()
    assert [spill.exists() for spill in spills] == [persist] * 2
    if persist:
        session.conversation.store.delete(session.tree.path)
    assert not spills[0].parent.exists()


@pytest.mark.parametrize("whole", [False, True])
async def test_a_fork_keeps_its_output_when_the_original_is_deleted(make_session, server, whole):
    session = await make_session(persist=True)
    await results(session, server, bash("seq 3000"), bash("seq 4000"))
    tree, store = session.tree, session.conversation.store
    session.compactor.pruner.prune(session.compactor.pruner.candidates(tree.context_entries()[:3]))
    fork = store.fork_file(tree.path) if whole else store.copy_branch(tree, tree.leaf_id)
    await session.close()
    store.delete(tree.path)
    for copy in (fork, store.read(fork.path)):
        pruned, spilled = (text_of(x.content) for x in copy.context() if hasattr(x, "tool_name"))
        dropped = Path(re.search(r"text is in (.*)\]", pruned)[1]).read_text()
        assert spill_in(dropped).read_text().endswith("\n3000\n")
        assert spill_in(spilled).read_text().endswith("\n4000\n")
    fork.close()


@pytest.mark.parametrize("chunk", [1, 3, 7, 100])
async def test_the_deltas_of_a_reply_add_up_to_it_without_a_secret(
    make_session, server, monkeypatch, chunk
):
    monkeypatch.setenv("API_TOKEN", SECRET)
    session, deltas = await make_session(), []
    session.subscribe(lambda x: deltas.append(getattr(getattr(x, "delta", None), "delta", "")))
    server.script(Say(f"It is {SECRET}, not {SECRET[:5]}", chunk=chunk))
    await session.prompt("What did you decode?")
    assert re.fullmatch(rf"It is \w{{0,3}}\[secret:API_TOKEN\], not {SECRET[:5]}", "".join(deltas))


async def test_a_secret_that_is_one_of_omks_own_words_does_not_damage_the_session(
    make_session, configure, server, project
):
    configure(models=["large-model-2"])
    (project / ".env").write_text("A_PASSWORD=bash\nB_PASSWORD=content\nMODEL_KEY=large-model-2\n")
    first = await make_session(persist=True)
    await results(first, server, bash("echo hello"))
    await first.close()
    resumed = await make_session(persist=True, session=first.tree.path)
    assert resumed.tree.context() == first.tree.context()
    assert resumed.tree.last_model() == ("mock", "large-model-2")


def test_the_log_of_a_command_that_ends_with_omk_is_redacted(run_omk, configured, agent_dir):
    configured.script(Call("bash", command="echo $API_TOKEN; sleep 60", background=True), "ok")
    assert "Ended with omk" in run_omk("-p", "go", env={"API_TOKEN": SECRET}).stderr
    [log] = agent_dir.rglob("omk-background-*.log")
    assert log.read_text() == "[secret:API_TOKEN]\n"


def test_the_log_of_a_command_that_outlives_omk_never_holds_a_secret(
    run_omk, configured, agent_dir, project
):
    later = made_up(2)
    (project.parent / "later").write_text(f"NEW_TOKEN={later}\n")
    script = "echo $API_TOKEN; until test -e go; do sleep .05; done; cp ../later .env; cat .env"
    configured.script(Call("bash", command=f"nohup sh -c '{script}'", background=True), "ok")
    try:
        assert "Still running" in run_omk("-p", "go", env={"API_TOKEN": SECRET}).stderr
        [log] = agent_dir.rglob("omk-background-*.log")
        assert log.read_text() == "[secret:API_TOKEN]\n"
    finally:
        (project / "go").touch()
    until(lambda: log.read_text().count("\n") == 2)
    assert log.read_text() == "[secret:API_TOKEN]\nNEW_TOKEN=[secret:NEW_TOKEN]\n"
