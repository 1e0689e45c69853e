"""A busy node commits through a process of its own, and loses nothing when that one ends."""

import itertools
import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

import httpx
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
    installation = new_installation(FAREND_LEASE=2)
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
@pytest.mark.parametrize("flow", ["once", "queued"])
def test_the_node_goes_on_when_its_writer_is_killed(busy, receiver, flow):
    node, tenant = busy
    with callers(tenant, flow, node) as statuses:
        os.kill(eventually(lambda: writer_of(node), 60), signal.SIGKILL)
        node.wait_for("writer's process has ended")
        before = max(statuses.copy())
        eventually(lambda: any(number > before + 50 and status < 300 for number, status in statuses.copy().items()))

    taken = {number for number, status in statuses.items() if status < 300}
    path = f"/{flow}/charge"
    # A claim that the writer had on disk when it died is in doubt, and waits for a person.
    eventually(lambda: len(taken - times_seen(receiver, path).keys()) <= len(tenant.dead_letters(flow)))
    assert set(statuses.values()) <= {200, 202, 503, 504}
    assert set(times_seen(receiver, path).values()) == {1}
    recorded = {row["dedup_key"] for row in tenant.journal("--flow", "once", "--limit", 100_000)}
    assert flow == "queued" or {str(number) for number in taken} <= recorded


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
