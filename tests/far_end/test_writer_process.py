"""A busy node commits through a process of its own, and nothing is lost or repeated when that one fails."""

import itertools
import os
import signal
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Event

import httpx
import psycopg
import pytest

from tests.far_end.calls import DEDUP, POST, QUEUE, calling
from tests.far_end.flow_text import call, flow, step, subflow
from tests.support import eventually

CALLERS = 24


def writer_of(node):
    """Its process id, once it has committed something."""
    with suppress(OSError):
        for pid in Path(f"/proc/{node.pid}/task/{node.pid}/children").read_text().split():
            waits = Path(f"/proc/{pid}/status").read_text().partition("voluntary_ctxt_switches:")[2].split()[0]
            if b"writer_process" in Path(f"/proc/{pid}/cmdline").read_bytes() and int(waits) > 200:
                return int(pid)
    return None


def has_ended(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    return True


@contextmanager
def callers(tenant, flow, node):
    """Gives the status of each message so far, by its id."""
    ids, statuses, enough = itertools.count(), {}, Event()

    def call():
        with suppress(httpx.TransportError):
            while not enough.wait(0.002):
                number = next(ids)
                statuses[number] = tenant.post(flow, {"id": number}, server=node).status_code

    with ThreadPoolExecutor(CALLERS) as threads:
        running = [threads.submit(call) for _ in range(CALLERS)]
        try:
            yield statuses
        finally:
            enough.set()
    for each in running:
        each.result()


@pytest.fixture
def busy(new_installation, receiver):
    """A node that has seen a burst, and its tenant."""
    installation = new_installation()
    tenant = installation.tenant(receiver)
    tenant.publish(calling("once", DEDUP, charge=POST), calling("queued", QUEUE, charge=POST))
    node = installation.start("run_web")
    for number in range(CALLERS):
        tenant.post("queued", {"id": f"burst-{number}"})
    assert node.stop() == 0
    return installation.start(), tenant


def times_seen(receiver, path):
    return Counter(request.json()["id"] for request in receiver.seen(path))


@pytest.mark.database
@pytest.mark.parametrize(("flow", "fault"), [("once", "SIGKILL"), ("queued", "SIGKILL"), ("queued", "SIGSTOP")])
def test_no_caller_or_far_end_can_tell_that_the_writer_was_killed_or_stopped(busy, receiver, flow, fault):
    node, tenant = busy
    with callers(tenant, flow, node) as statuses:
        writer = eventually(lambda: writer_of(node), 60)
        os.kill(writer, signal.Signals[fault])
        if fault == "SIGSTOP":
            eventually(lambda: tenant.installation.client.get(f"{node.url}/readyz").status_code == 503)
            node.wait_for(f"process {writer} is stopped or hangs")
        node.wait_for("writer's process has ended")
        before = len(statuses)
        eventually(lambda: len(statuses) > before + 50)
        if fault == "SIGSTOP":
            assert eventually(lambda: writer_of(node), 60) != writer

    assert has_ended(writer) and set(statuses.values()) == {200 if flow == "once" else 202}
    unfinished = f"SELECT 1 FROM flows_message WHERE flow = '{flow}' AND state != 'done'"
    eventually(lambda: not tenant.installation.sql(unfinished), 60)
    seen = times_seen(receiver, f"/{flow}/charge")
    assert set(seen.values()) == {1} and seen.keys() >= statuses.keys()
    assert tenant.journal("--outcome", "failed") == [] and "database is unavailable" not in node.log


@pytest.mark.database
def test_a_commit_happens_once_wherever_the_writer_fails_and_a_slow_one_is_left_alone(new_installation):
    site = new_installation(FAREND_LEASE=2)
    result = site.run(
        "shell", "-v", 0, "--command", "from tests.far_end.faulty_writer import main; main()", timeout=120
    )
    [report] = result.rows()
    assert {name: each["by"] for name, each in report.items()} == {
        "dies at work": "node",
        "dies before its commit": "node",
        "dies after its commit": "writer",
        "is stopped before its commit": "node",
        "hangs": "node",
        "works long": "writer",
        "has a slow disk": "writer",
    }
    assert report["hangs"]["stalled"] and report["is stopped before its commit"]["stalled"]
    assert sorted(name for (name,) in site.sql("SELECT message FROM flows_effect")) == sorted(report)


@contextmanager
def locked(site):
    if site.database:
        with psycopg.connect(site.env["DATABASE_URL"]) as other:
            other.execute("LOCK TABLE flows_message IN SHARE MODE")
            yield
    else:
        with closing(sqlite3.connect(site.home / "farend.sqlite3", timeout=20, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield


@pytest.mark.database
def test_a_locked_database_is_reported_and_not_blamed_on_the_writer(busy):
    node, tenant = busy
    with callers(tenant, "once", node) as statuses:
        writer = eventually(lambda: writer_of(node), 60)
        with locked(tenant.installation):
            node.wait_for("locked or slow")
            assert tenant.installation.client.get(f"{node.url}/readyz").json()["kind"] == "stalled"
    assert not has_ended(writer) and set(statuses.values()) == {200}
    assert tenant.installation.client.get(f"{node.url}/readyz").status_code == 200


def test_a_signal_to_the_whole_group_lets_deliveries_finish(busy, receiver):
    node, tenant = busy
    with callers(tenant, "once", node) as statuses:
        writer = eventually(lambda: writer_of(node), 60)
        os.killpg(node.pid, signal.SIGTERM)
        assert node.wait() == 0
    assert has_ended(writer) and set(statuses.values()) == {200}
    assert times_seen(receiver, "/once/charge") == Counter(list(statuses))
    counted = "SELECT sum(count) FROM flows_rollup WHERE flow = 'once' AND outcome = 'delivered'"
    assert tenant.installation.sql(counted) == [(len(statuses),)]


def test_the_writer_ends_with_a_node_that_is_killed(busy):
    node, tenant = busy
    with callers(tenant, "once", node):
        writer = eventually(lambda: writer_of(node), 60)
        node.signal(signal.SIGKILL)
        eventually(lambda: has_ended(writer))


@pytest.mark.database
def test_all_that_a_delivery_commits_can_pass_through_the_writer(busy, receiver):
    node, tenant = busy
    note = step("note", "fork tell", kv_put="last/{{ $.id }}", kv_value="{{ $.id }}")
    tenant.publish(
        flow("forks", note, subflow("tell", call("told")), effects=["http_egress", "kv_write"], **DEDUP),
        calling("ordered", QUEUE | DEDUP | {"queue_order_key": "{{ $.line }}"}, first=POST, second=POST),
    )
    receiver.answer(400, 200, path="/ordered/second")
    ids = ["a", "zero \0 byte", "é" * 5000, 2**70]
    with callers(tenant, "once", node) as statuses:
        writer = eventually(lambda: writer_of(node), 60)
        for name, status in (("forks", 200), ("ordered", 202)):
            for each in ids:
                assert tenant.post(name, {"id": each, "line": 1}, server=node).status_code == status
        replay = tenant.post("forks", {"id": "a"}, server=node)
        eventually(lambda: receiver.seen("/ordered/second") and tenant.dead_letters("ordered"))
        tenant.post("ordered", {"id": "a", "line": 1}, server=node)
        receiver.wait_for(len(ids) + 1, "/ordered/second")
        receiver.wait_for(len(ids), "/told")
        assert writer_of(node) == writer
    assert replay.json() == {"id": "a", "line": 1} and set(statuses.values()) == {200}
    assert [body["id"] for body in receiver.bodies("/ordered/first")] == ids
    assert times_seen(receiver, "/told") == Counter(ids)
