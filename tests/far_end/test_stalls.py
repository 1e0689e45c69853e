"""A child of `up` or a connection to PostgreSQL that stands still is woken or replaced, with nobody acting."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import psycopg
import pytest

from tests.far_end.calls import POST, QUEUE, calling, in_background
from tests.far_end.cluster import NO_PROGRAMS, Cluster, programs
from tests.far_end.installation import Workshop, clean_environment
from tests.far_end.proxy import Proxy
from tests.far_end.receiver import Answer
from tests.far_end.test_up import children
from tests.support import eventually

HANGS = """
import time
from farend.supervisor import Child, Supervisor, pulse

def run(pulses):
    for _ in range(pulses):
        pulse()
        time.sleep(0.05)
    time.sleep(60)

with Supervisor(hung_after=1) as supervisor:
    for name, pulses in {"hanging": 1, "working": 1000, "quiet": 0}.items():
        supervisor.add(Child(name, lambda pulses=pulses: run(pulses), grace=1))
    first = [child.process for child in supervisor.children]
    while supervisor.children[0].process in (first[0], None):
        supervisor.tend()
        time.sleep(0.05)
    print([child.process is process for child, process in zip(supervisor.children, first)])
"""


def test_up_wakes_a_stopped_worker_whose_write_is_then_in_no_doubt(new_installation, receiver):
    site = new_installation()
    tenant = site.tenant(receiver)
    tenant.publish(calling("order", QUEUE, charge=POST, ship=POST))
    receiver.answer(Answer(hold=True))
    up = site.start("up")
    accepted = tenant.post("order", {"id": 1})
    receiver.wait_for(1)
    [worker] = [child for child in children(up.pid) if os.getpgid(child) == up.pid]
    os.kill(worker, signal.SIGSTOP)
    receiver.release()

    up.wait_for("run_all has been silent")
    eventually(lambda: site.client.get(f"{up.url}/readyz").status_code == 200)
    assert tenant.ended(accepted)["outcome"] == "delivered"
    assert [request.path for request in receiver.seen()] == ["/order/charge", "/order/ship"]
    os.kill(worker, signal.SIGSTOP)
    assert up.stop() == 0


def test_a_child_whose_pulse_has_ended_is_replaced():
    env = clean_environment() | {"DJANGO_SETTINGS_MODULE": "tests.settings"}
    done = subprocess.run([sys.executable, "-c", HANGS], env=env, capture_output=True, text=True, timeout=60)
    assert done.stdout == "[False, True, True]\n" and "hanging has hung" in done.stderr, done.stderr


def test_a_connection_that_hangs_is_replaced_and_one_that_waits_for_a_lock_is_not(tmp_path, receiver):
    if not programs():
        pytest.skip(NO_PROGRAMS)
    with Cluster() as cluster, Workshop(tmp_path, cluster.url) as workshop, Proxy(cluster.port) as proxy:
        site = workshop.installation(FAREND_LEASE=5)
        tenant = site.tenant(receiver)
        tenant.publish(calling("order", QUEUE, charge=POST))
        address = site.env["DATABASE_URL"].replace(f":{cluster.port}/", f":{proxy.port}/")
        node = site.start(env={"DATABASE_URL": address})
        with psycopg.connect(site.env["DATABASE_URL"]) as other:
            other.execute("LOCK TABLE flows_message IN SHARE MODE")
            first = in_background(tenant.post, "order", {"id": 1})
            waited = "SELECT 1 FROM pg_locks WHERE waitstart < now() - interval '2 seconds'"
            eventually(lambda: site.sql(waited))
        assert tenant.ended(first.result())["outcome"] == "delivered" and "is replaced" not in node.log

        proxy.stall()
        second = eventually(lambda: (answer := tenant.post("order", {"id": 2})).status_code == 202 and answer)
        eventually(lambda: site.client.get(f"{node.url}/readyz").status_code == 200)
        receiver.wait_for(2)
        assert node.stop() == 0 and "has not answered" in node.log
        assert tenant.journal("--outcome", "delivered")[0]["message"] == second.json()["id"]
    assert receiver.bodies() == [{"id": 1}, {"id": 2}]


def test_a_lock_that_outlasts_the_lease_does_not_make_a_worker_take_over_its_own_message(tmp_path, receiver):
    with Workshop(tmp_path) as workshop:
        site = workshop.installation(FAREND_LEASE=2)
        tenant = site.tenant(receiver)
        tenant.publish(calling("order", QUEUE, charge=POST))
        receiver.answer(Answer(hold=True), Answer(503, headers={"Retry-After": "3600"}), 200)
        site.start()
        running = tenant.post("order", {"id": 1})
        receiver.wait_for(1)
        later = tenant.post("order", {"id": 2})
        eventually(lambda: site.sql("SELECT 1 FROM flows_message WHERE state = 'waiting' AND attempts = 1"))
        lease_end = "SELECT due FROM flows_message WHERE state = 'running'"
        with closing(sqlite3.connect(site.home / "farend.sqlite3", timeout=20, isolation_level=None)) as other:
            # Just after a renewal, so that the claim for the second message is ahead of the next.
            before = site.sql(lease_end)
            eventually(lambda: site.sql(lease_end) != before)
            other.executescript("UPDATE flows_message SET due = 0 WHERE state = 'waiting'; BEGIN IMMEDIATE")
            eventually(lambda: time.time() > max(site.sql(lease_end))[0])
        eventually(lambda: site.sql("SELECT 1 FROM flows_message WHERE attempts = 2"))
        receiver.release()
        assert [tenant.ended(each)["outcome"] for each in (running, later)] == ["delivered"] * 2
    assert [body["id"] for body in receiver.bodies()] == [1, 2, 2]
