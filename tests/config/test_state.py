import subprocess

import pytest

from omk import OmkError
from omk.config.state import state_dir, state_root
from omk.config.trust import project_items


def test_the_root_is_the_first_that_applies(project, tmp_path, monkeypatch):
    (inner := project / "src").mkdir()
    assert state_root(inner) == inner / ".omk"
    (project / ".git").mkdir()
    assert state_root(inner) == project / ".omk"
    (tmp_path / ".omk-workspace").touch()
    assert state_root(inner) == tmp_path / ".omk"
    monkeypatch.setenv("OMK_STATE_DIR", str(tmp_path / "state"))
    assert state_root(inner).parent == tmp_path / "state"
    assert state_root(inner) == state_root(tmp_path) != state_root(tmp_path.parent)


def test_state_shows_neither_in_git_nor_in_the_trust_question(project):
    subprocess.run(["git", "init", "-q"], check=True)
    (state_dir(project, "goals", create=True, trusted=False) / "one.json").write_text("{}")
    assert subprocess.check_output(["git", "status", "--short"]) == b""
    assert project_items(project) == []


def test_an_untrusted_project_cannot_point_it_elsewhere(project, tmp_path):
    (project / ".omk").symlink_to(tmp_path)
    with pytest.raises(OmkError, match="is a link"):
        state_dir(project, "goals", create=True, trusted=False)
    assert state_dir(project, "goals", create=True, trusted=True).resolve() == tmp_path / "goals"


@pytest.mark.parametrize("name", ["skills", "extensions", "Workflows", "agents"])
def test_state_cannot_take_the_name_of_configuration(project, name):
    with pytest.raises(ValueError, match="holds configuration"):
        state_dir(project, name, create=True, trusted=True)
