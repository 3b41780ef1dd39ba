import pytest

from tests.extensions.agents.rig import git
from tests.support.ui import ScriptedUI


@pytest.fixture
def repo(project):
    (project / "a.txt").write_text("one\ntwo\nthree\nfour\nfive\nsix\nseven\n")
    git(project, "init", "-q")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "first")
    return project


@pytest.fixture
def with_agents(make_session):
    def make(*answers, **options):
        return make_session(toolsets=["agents"], ui=ScriptedUI(*answers), **options)

    return make
