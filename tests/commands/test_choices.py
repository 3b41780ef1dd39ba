"""The commands that choose a model, a setting, a skill or a view of the context."""

import json

import pytest

from omk import OmkError
from omk.commands.builtin import install_all
from tests.config.files import skill, write
from tests.support.server import Call
from tests.support.ui import ScriptedUI


@pytest.fixture
def typed(make_session):
    async def run(text, *answers, session=None):
        session = session or await make_session(ui=ScriptedUI())
        session.ui.answers.extend(answers)
        install_all(session)
        await session.prompt(text)
        assert not session.ui.answers
        return session

    return run


@pytest.fixture
def saved(agent_dir):
    return lambda: json.loads((agent_dir / "settings.json").read_text())


async def test_model_and_thinking_are_saved_as_the_default(typed, configure, saved):
    configure(models=["small", "large"])
    session = await typed("/model", "large")
    await typed("/thinking HIGH", session=session)
    assert (session.ctx.model.id, session.ctx.thinking) == ("large", "high")
    assert (saved()["defaultModel"], saved()["defaultThinkingLevel"]) == ("large", "high")
    with pytest.raises(OmkError, match="Unknown model"):
        await typed("/model nosuchthing", session=session)


async def test_scoped_models_decide_the_cycle(typed, configure):
    configure(models=["a1", "b2", "c3"])
    session = await typed("/scoped-models", "c3", "a1", None)
    assert [(await session.route.cycle()).id for _ in range(3)] == ["c3", "a1", "c3"]


async def test_settings_are_switched_picked_and_typed(typed, saved):
    answers = ["compaction.enabled", "steeringMode", "all", "budget.maxCost", "2.5", None]
    session = await typed("/settings", *answers)
    await typed("/settings shellcommandprefix set -e; true", session=session)
    wanted = {"compaction": {"enabled": False}, "steeringMode": "all", "budget": {"maxCost": 2.5}}
    assert wanted.items() <= saved().items() and saved()["shellCommandPrefix"] == "set -e; true"
    assert session.ctx.settings.budget.max_cost == 2.5
    with pytest.raises(OmkError, match="must be a whole number"):
        await typed("/settings retry.maxRetries many", session=session)
    assert saved()["retry"] == {"baseDelayMs": 1}


async def test_skills_show_which_are_in_use(typed, server, agent_dir):
    write(agent_dir / "skills", {"deploy/SKILL.md": skill("Ship"), "lint/SKILL.md": skill("Tidy")})
    server.script("ok")
    session = await typed("/skill:lint now")
    assert "1 in use" in str(session.panels.all()["skills"].summary)
    await typed("/skills", "deploy", session=session)
    assert [row[:4] for row in session.ui.questions[0][1]] == ["  de", "● li"]
    assert session.ui.text == "/skill:deploy "


async def test_context_lists_the_largest_items_first(typed, server, project):
    (project / "big.txt").write_text("word\n" * 1900)
    server.script(Call("read", path="big.txt"), "ok")
    session = await typed("read it")
    await typed("/context", None, session=session)
    assert "big.txt" in session.ui.questions[0][1][0]
    gauge = session.panels.all()["context"].gauge
    assert max(gauge.segments, key=lambda segment: segment.amount).label == "output"
