import pytest

from tests.far_end.brokers.servers import Mosquitto, Rabbit, Sftp


@pytest.fixture
def rabbit():
    with Rabbit() as rabbit:
        yield rabbit


@pytest.fixture
def mosquitto():
    with Mosquitto() as mosquitto:
        yield mosquitto


@pytest.fixture
def sftp(tmp_path):
    with Sftp(tmp_path) as sftp:
        yield sftp
