"""Fixtures that drive real processes.

def test_a_message_arrives(tenant, receiver):
    tenant.publish(FLOW)  # Its step has `endpoint: "{{ ctx.RECEIVER }}/orders"`.
    assert tenant.post("orders", {"id": 7}).status_code == 200
    assert receiver.only().body == b'{"id":7}'
"""

import os

import pytest

from tests.far_end.installation import Workshop
from tests.far_end.receiver import Receiver
from tests.support import free_port


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    with Workshop(tmp_path_factory.mktemp("far-end"), os.environ.get("TEST_DATABASE_URL")) as workshop:
        yield workshop


@pytest.fixture(scope="session")
def installation(workshop):
    """One running installation for every test that can share it. Each keeps to a tenant of its own."""
    installation = workshop.installation()
    installation.start("run_all", grpc_port=free_port())
    return installation


@pytest.fixture
def new_installation(workshop):
    """Makes installations with nothing running, to test processes or settings: `new_installation(FAREND_LEASE=1)`."""
    made = []

    def make(migrated=True, **env):
        made.append(workshop.installation(migrated, **env))
        return made[-1]

    yield make
    for installation in made:
        _print_logs(installation)
        installation.close()


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def tenant(installation, receiver):
    """A new tenant of the shared installation. It is disabled afterwards, so that its queue and schedules rest."""
    server = installation.processes[0]
    logged = len(server.log)
    tenant = installation.tenant(receiver)
    yield tenant
    installation.run("tenant", "disable", tenant.slug)
    print(server.log[logged:], end="")


@pytest.fixture(scope="module")
def _module_tenant(installation, request):
    with Receiver() as receiver:
        tenant = installation.tenant(receiver)
        tenant.publish(*request.module.FLOWS)
        yield tenant, receiver
        installation.run("tenant", "disable", tenant.slug)


@pytest.fixture
def shop(_module_tenant):
    """One tenant for a whole module, with the module's `FLOWS` published. A test must leave no work running."""
    server = _module_tenant[0].installation.processes[0]
    logged = len(server.log)
    yield _module_tenant[0]
    print(server.log[logged:], end="")


@pytest.fixture
def far_end(_module_tenant):
    """The receiver of `shop`. It starts each test with nothing seen and nothing scripted."""
    receiver = _module_tenant[1]
    receiver.forget()
    yield receiver
    receiver.release()


def _print_logs(installation):
    """pytest shows this beside a failure."""
    for process in installation.processes:
        print(f"--- {process.log_file}\n{process.log[-5000:]}")
