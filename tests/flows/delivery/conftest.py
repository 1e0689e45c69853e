import pytest

from tests.flows.delivery.stored import Table


@pytest.fixture
def table(db):
    return Table()
