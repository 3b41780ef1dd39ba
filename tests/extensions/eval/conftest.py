import shutil

import pytest

from extensions.eval.storage import project_folder
from tests.extensions.eval.rig import CHECK, make_history

MODELS = ["mock", "small", {"id": "large", "cost": {"input": 10, "output": 20}}]


@pytest.fixture
def history(project, configure, server):
    configure(models=MODELS, settings={"notify": "off", "retry": {"enabled": False}})
    make_history(project)
    return project


@pytest.fixture
def store(project):
    """The folder with the project's cases and evaluations."""

    class Located:
        project_root = project

    return project_folder(Located)


@pytest.fixture(scope="session")
def _made():
    return []


@pytest.fixture
def cases(history, store, run_omk, _made, tmp_path_factory):
    """The ids of the cases "Add double" and "Add triple". They are made once, and then copied."""
    if not _made:
        done = run_omk("eval", "add", "--commits", "2", "--check", CHECK)
        assert done.returncode == 0, done.stderr
        _made.append(shutil.copytree(store, tmp_path_factory.mktemp("cases") / "store"))
    shutil.copytree(_made[0], store, dirs_exist_ok=True)
    return [x.stem for x in sorted(store.glob("cases/*"), key=lambda x: "triple" in x.read_text())]
