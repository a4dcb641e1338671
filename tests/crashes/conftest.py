import pytest

from tests.crashes.scenario import Scenario


@pytest.fixture
def scenario(project):
    return Scenario(project)
