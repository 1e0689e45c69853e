"""The released installation, opened by today's code in each of the two ways."""

import json
import lzma
import tarfile

import pytest

from tests.far_end.conftest import workshop  # noqa: F401
from tests.far_end.installation import Installation
from tests.released.outside import ENVIRONMENT, FIXTURES
from tests.released.today import REWORDED


@pytest.fixture(scope="session")
def expected():
    text = lzma.decompress((FIXTURES / "expected.json.xz").read_bytes()).decode()
    for then, now in REWORDED.items():
        text = text.replace(then, now)
    return json.loads(text)


@pytest.fixture(scope="session", params=["migrate", "restore"])
def way(request):
    return request.param


@pytest.fixture(scope="session")
def _opened(workshop, way):  # noqa: F811
    site = workshop.installation(migrated=False)
    if way == "restore":
        site.run("restore", FIXTURES / "backup.zip", "--send-waiting")
        return site
    with tarfile.open(FIXTURES / "home.tar.xz") as home:
        home.extractall(site.home, filter="data")
    if site.database:
        (site.home / "farend.sqlite3").unlink()
        site.sql(lzma.decompress((FIXTURES / "postgresql.sql.xz").read_bytes()))
    site.run("migrate", real=True)
    return site


@pytest.fixture
def site(_opened):
    """A copy for one test, with nothing running."""
    site = Installation(_opened.workshop, _opened, ENVIRONMENT)
    yield site
    for process in site.processes:
        print(f"--- {process.log_file}\n{process.log[-5000:]}")
    site.close()
