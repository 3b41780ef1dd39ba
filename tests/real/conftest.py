import pytest

from tests.real.programs import need
from tests.support.harness import Harness


@pytest.fixture
def pi(home, project, server):
    """pi, set up like omk under `configured`: same home, project, server and model."""
    return Harness("pi", need("pi"), home, project, server)
