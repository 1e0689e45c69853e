"""A database that cannot write: callers are told the truth, and service resumes unaided."""

import resource
import signal
import sqlite3
import sys
from contextlib import closing, contextmanager, nullcontext

import psycopg
import pytest

from tests.far_end.calls import DEDUP, POST, QUEUE, SYNC, calling, in_background
from tests.far_end.cluster import NO_PROGRAMS, Cluster, programs
from tests.far_end.installation import Workshop
from tests.far_end.proxy import Proxy
from tests.far_end.receiver import Answer
from tests.support import eventually


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    with Workshop(tmp_path_factory.mktemp("sqlite")) as workshop:
        yield workshop


@pytest.fixture(scope="module")
def cluster():
    if not programs():
        pytest.skip(NO_PROGRAMS)
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def postgres(tmp_path_factory, cluster):
    with Workshop(tmp_path_factory.mktemp("postgres"), cluster.url) as workshop:
        yield workshop


@contextmanager
def full_disk(node, _):
    """To the node, no file can take another byte."""
    before = resource.prlimit(node.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (0, before[1]))
    yield
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, before)


@contextmanager
def stopped(_, request):
    cluster = request.getfixturevalue("cluster")
    cluster.crash()
    try:
        yield
    finally:
        cluster.start()


@contextmanager
def read_only(_, request):
    """As a standby is after a failover, and a hosted database when its disk is full."""
    with psycopg.connect(request.getfixturevalue("cluster").url, autocommit=True) as connection:

        def switch(value):
            connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            connection.execute("SELECT pg_reload_conf()")
            eventually(lambda: connection.execute("SHOW transaction_read_only").fetchone() == (value,))

        switch("on")
        try:
            yield
        finally:
            switch("off")


@pytest.mark.parametrize(
    ("database", "outage"), [("sqlite", full_disk), ("postgres", stopped), ("postgres", read_only)]
)
def test_an_outage_refuses_what_was_not_sent_and_records_the_rest_afterwards(database, outage, receiver, request):
    installation = request.getfixturevalue(database).installation()
    tenant = installation.tenant(receiver)
    tenant.publish(
        calling("plain", SYNC, charge=POST),
        calling("once", DEDUP, charge=POST),
        calling("queued", QUEUE, charge=POST, ship=POST),
    )
    node = installation.start()
    receiver.answer(Answer(hold=True))
    callers = [in_background(tenant.post, flow, {"id": 1}) for flow in ("plain", "once")]
    assert tenant.post("queued", {"id": 1}).status_code == 202
    receiver.wait_for(3)

    with outage(node, request):
        refusals = [tenant.post(flow, {"id": 2}) for flow in ("queued", "once", "plain")]
        assert [(each.status_code, "Retry-After" in each.headers) for each in refusals] == [(503, True)] * 3
        receiver.release()
        assert [caller.result().status_code for caller in callers] == [504, 504]
        assert [installation.client.get(f"{node.url}/{page}").status_code for page in ("readyz", "healthz")] == [
            503,
            200,
        ]
        assert len(receiver.seen()) == 3

    eventually(lambda: installation.client.get(f"{node.url}/readyz").status_code == 200)
    assert tenant.post("once", {"id": 1}).headers["Idempotent-Replayed"] == "true"
    assert tenant.post("once", {"id": 2}).status_code == 200
    receiver.wait_for(1, "/queued/ship")
    assert node.stop() == 0
    assert sorted((request.path, request.json()["id"]) for request in receiver.seen()) == [
        *[("/once/charge", 1), ("/once/charge", 2), ("/plain/charge", 1), ("/queued/charge", 1), ("/queued/ship", 1)]
    ]
    assert sorted(row["flow"] for row in tenant.journal("--outcome", "delivered")) == [
        "once",
        "once",
        "plain",
        "queued",
    ]
    assert tenant.dead_letters() == []


def test_a_cut_connection_parks_no_write_that_had_not_begun(postgres, cluster, receiver):
    installation = postgres.installation(FAREND_LEASE=2, FAREND_MEMORY_BUDGET="256KiB")
    tenant = installation.tenant(receiver)
    tenant.publish(calling("order", QUEUE | {"queue_max_attempts": 1}, charge=POST))
    installation.start("run_web")
    accepted = [tenant.post("order", {"id": number, "filler": "x" * 40_000}) for number in range(3)]
    with Proxy(cluster.port) as proxy:
        proxy.cut_after(b"SKIP LOCKED", b"COMMIT")
        address = installation.env["DATABASE_URL"].replace(f":{cluster.port}/", f":{proxy.port}/")
        worker = installation.start("run_worker", env={"DATABASE_URL": address})
        assert [tenant.ended(each)["outcome"] for each in accepted] == ["delivered"] * 3
        assert (proxy.cuts, worker.stop()) == (1, 0)
    assert sorted(body["id"] for body in receiver.bodies()) == [0, 1, 2]


def test_a_claim_that_never_committed_leaves_the_next_holder_alone(postgres, cluster, receiver):
    installation = postgres.installation()
    tenant = installation.tenant(receiver)
    tenant.publish(calling("order", QUEUE, charge=POST))
    installation.start("run_web")
    receiver.answer(Answer(hold=True))
    accepted = tenant.post("order", {"id": 1})
    with Proxy(cluster.port) as proxy, psycopg.connect(installation.env["DATABASE_URL"], autocommit=True) as database:
        # The commit waits for this lock, and is ended there.
        database.execute(
            "CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS "
            "'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END'; SELECT pg_advisory_lock(1); "
            "CREATE CONSTRAINT TRIGGER slow AFTER UPDATE ON flows_message INITIALLY DEFERRED "
            "FOR EACH ROW EXECUTE FUNCTION wait()"
        )
        address = installation.env["DATABASE_URL"].replace(f":{cluster.port}/", f":{proxy.port}/")
        first = installation.start("run_worker", env={"DATABASE_URL": address})
        [(waiting,)] = eventually(lambda: installation.sql("SELECT pid FROM pg_locks WHERE NOT granted"))
        proxy.refusing = True
        database.execute("SELECT pg_terminate_backend(%s, 5000), pg_advisory_unlock(1)", [waiting])
        second = installation.start("run_worker")
        receiver.wait_for(1)
        proxy.refusing = False
        first.wait_for("takes writes again")
        receiver.release()
        assert tenant.ended(accepted)["outcome"] == "delivered"
        assert (first.stop(), second.stop()) == (0, 0)
    receiver.only()


@pytest.mark.parametrize("outage", [None, full_disk])
def test_a_bug_during_a_send_leaves_the_write_in_doubt(sqlite, receiver, outage):
    installation = sqlite.installation()
    tenant = installation.tenant(receiver)
    going_on = {"charge": {"on_error": "continue"}, "ship": POST}
    tenant.publish(calling("plain", SYNC, **going_on), calling("once", DEDUP, **going_on))
    node = installation.start(program=[sys.executable, "-m", "tests.far_end.faulty_sender"])
    receiver.answer(Answer(hold=True), 200)
    receiver.answer(Answer(hold=True), 200, path="/plain/charge")
    callers = [in_background(tenant.post, flow, {"id": 1}) for flow in ("plain", "once")]
    receiver.wait_for(2)

    with outage(node, None) if outage else nullcontext():
        receiver.release()
        assert [caller.result().status_code for caller in callers] == [504, 504]

    [letter] = eventually(tenant.dead_letters)
    assert (letter["state"], letter["outcome"]) == ("parked", "unknown") and "ZeroDivisionError" in letter["reason"]
    eventually(lambda: tenant.post("once", {"id": 1}).status_code == 409)
    assert sorted(request.path for request in receiver.seen()) == ["/once/charge", "/plain/charge"]
    assert node.stop() == 0


def test_a_node_that_freezes_within_a_transaction_does_not_stop_the_others(postgres, receiver):
    installation = postgres.installation(FAREND_LEASE=2)
    tenant = installation.tenant(receiver)
    tenant.publish(calling("ordered", QUEUE | {"queue_order_key": "{{ $.id }}"}, send=POST))
    frozen = installation.start("run_web")
    with psycopg.connect(installation.env["DATABASE_URL"]) as connection:
        connection.execute("LOCK TABLE flows_message IN SHARE MODE")
        caller = in_background(tenant.post, "ordered", {"id": 1, "via": "frozen"})
        ordering = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted"
        eventually(lambda: installation.sql(f"SELECT pid FROM pg_locks WHERE NOT granted INTERSECT {ordering}"))
        frozen.freeze()

    other = installation.start()
    assert tenant.post("ordered", {"id": 1, "via": "other"}).status_code == 202
    receiver.wait_for(1)
    frozen.signal(signal.SIGCONT)
    assert caller.result().status_code == 503
    eventually(lambda: tenant.post("ordered", {"id": 1, "via": "thawed"}, server=frozen).status_code == 202)
    assert [request.json()["via"] for request in receiver.wait_for(2)] == ["other", "thawed"]
    assert (frozen.stop(), other.stop()) == (0, 0)


@pytest.mark.parametrize("role", ["run_all", "run_worker"])
def test_a_node_with_another_key_refuses_to_start(new_installation, role):
    ours, stranger = new_installation(), new_installation(migrated=False)
    stranger.run("migrate")
    node = ours.start(role, env={"FAREND_KEY_FILE": stranger.home / "keys.json"}, wait=False)
    assert node.wait() == 1
    assert "made with another key" in node.log and "Traceback" not in node.log


def test_a_delivery_waits_for_another_writer_of_sqlite(sqlite, receiver):
    installation = sqlite.installation()
    tenant = installation.tenant(receiver)
    tenant.publish(calling("plain", SYNC, charge=POST))
    node = installation.start()
    with closing(sqlite3.connect(installation.home / "farend.sqlite3", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        caller = in_background(tenant.post, "plain", {"id": 1})
        receiver.wait_for(1)
        with pytest.raises(TimeoutError):
            caller.result(0.5)
    assert caller.result().status_code == 200
    assert receiver.bodies() == [{"id": 1}] and node.stop() == 0
