import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.far_end.receiver import Answer
from tests.support import eventually

FORWARD = """
    flow: orders
    effects: [http_egress]
    config: [RECEIVER]

    ## Step: send
    endpoint: "{{ ctx.RECEIVER }}/orders"
"""


def parents():
    """The parent of every process that is alive."""
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True, check=True).stdout
    return {int(pid): int(parent) for pid, parent, state in map(str.split, table.splitlines()) if state[0] != "Z"}


def children(pid):
    return [child for child, parent in parents().items() if parent == pid]


def descendants(pid):
    return {member for child in children(pid) for member in (child, *descendants(child))}


def can_log_in(url, password):
    with httpx.Client(base_url=url, trust_env=False) as browser:
        browser.get("/admin/login/")
        form = {"username": "admin", "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        browser.post("/admin/login/", data=form)
        return browser.get("/admin/tenants/tenant/").status_code == 200


def test_the_first_start_prints_a_password_and_the_next_keeps_it(new_installation):
    site = new_installation(migrated=False)
    first = site.start("up", wait=False)
    password = first.wait_for(r"Password: +(\S+)")[1]
    assert f"{first.url}/admin/" in first.log
    assert site.client.get(f"{first.url}/readyz").status_code == 200
    assert first.stop() == 0

    second = site.start("up", port=first.port)
    second.wait_for("changepassword")
    assert password not in second.log
    assert can_log_in(second.url, password)


@pytest.mark.database
def test_two_nodes_can_start_together_on_an_empty_database(new_installation):
    site = new_installation(migrated=False)
    nodes = [site.start("up", wait=False) for _ in range(2)]
    for node in nodes:
        node.wait_for("Farend is up")
    assert sorted("Password:" in node.log for node in nodes) == [False, True]


def test_a_port_that_is_taken_is_named(new_installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} on 127.0.0.1 is taken" in new_installation().refused("up", "--port", port)


@pytest.mark.parametrize(
    "ask_to_stop",
    [lambda up: up.signal(signal.SIGTERM), lambda up: os.killpg(up.pid, signal.SIGINT)],
    ids=["kill", "ctrl-c"],
)
def test_stopping_lets_a_running_delivery_finish(new_installation, receiver, ask_to_stop):
    site = new_installation()
    tenant = site.tenant(receiver)
    tenant.publish(FORWARD)
    up = site.start("up", "--workers", 2)
    up.wait_for("Farend is up")
    receiver.answer(Answer(body="late", hold=True))

    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", up.port)) != 0

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(tenant.post, "orders", {"id": 7})
        receiver.wait_for(1)
        ask_to_stop(up)
        eventually(refuses_connections)
        receiver.release()
        assert answer.result().text == "late"
    assert up.wait() == 0
    assert "Traceback" not in up.log
    assert [row["outcome"] for row in tenant.journal()] == ["delivered"]


def test_a_worker_that_dies_is_replaced_and_no_caller_is_turned_away(new_installation, receiver):
    site = new_installation()
    tenant = site.tenant(receiver)
    tenant.publish(FORWARD)
    up = site.start("up")
    up.wait_for("Farend is up")

    [worker] = [child for child in children(up.pid) if os.getpgid(child) == up.pid]
    os.kill(worker, signal.SIGKILL)
    # Until it has been reaped, its other threads may still hold our kept-alive connection open.
    up.wait_for("run_all ended with status -9")
    assert tenant.post("orders", {"id": 7}).status_code == 200
    assert receiver.only().json() == {"id": 7}
    assert worker not in parents()


@pytest.mark.database
def test_background_jobs_run_and_nothing_outlives_a_killed_up(new_installation):
    site = new_installation()
    up = site.start("up")
    site.run("shell", "--command", "from django_q.tasks import async_task; async_task('math.hypot', 3, 4)")
    eventually(lambda: site.sql("SELECT 1 FROM django_q_task WHERE func = 'math.hypot' AND success"), timeout=90)

    family = descendants(up.pid)
    assert len(family) > 2
    up.signal(signal.SIGKILL)
    eventually(lambda: not family & parents().keys())
