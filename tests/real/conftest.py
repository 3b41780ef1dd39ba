import pytest

from tests.real.pi import Pi
from tests.real.programs import need


@pytest.fixture
def pi(home, project, server):
    """pi, set up like omk under `configured`: same home, project, server and model."""
    return Pi(need("pi"), home, project, server)
