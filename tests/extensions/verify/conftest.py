import pytest

from tests.extensions.verify.rig import CHECK, TEST
from tests.support.ui import ScriptedUI


@pytest.fixture(autouse=True)
def failing(project):
    (project / "tests").mkdir()
    (project / "tests/test_answer.sh").write_text(TEST)
    (project / "answer").write_text("0\n")


@pytest.fixture
def checked(make_session):
    """A session that has the check in its settings."""

    def make(*answers, settings=None, **options):
        settings = {"checks": {"test": CHECK}} | (settings or {})
        return make_session(settings=settings, ui=ScriptedUI(*answers), **options)

    return make
