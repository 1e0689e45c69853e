import pytest

from tests.far_end.databases import DEFAULTS, Database


@pytest.fixture(scope="module", params=DEFAULTS)
def database(request):
    database = Database(request.param)
    if reason := database.absence:
        pytest.skip(reason)
    with database:
        yield database
