"""The sql connector, and Farend's own store, behind a real PgBouncer in transaction mode."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.far_end import flow_text
from tests.far_end.catalog import connect
from tests.far_end.databases import Database
from tests.far_end.pgbouncer import PgBouncer, needs_pgbouncer
from tests.far_end.standard.sql_flows import ALL, flow
from tests.support import eventually

pytestmark = [needs_pgbouncer, pytest.mark.parametrize("database", ["postgresql"], indirect=True)]
SESSIONS = 3


@pytest.fixture
def pooled(database):
    """The same database through PgBouncer, which has all its sessions open."""
    with PgBouncer(database.server, SESSIONS) as bouncer:
        url = f"postgres://{database.server.username}@127.0.0.1:{bouncer.port}/{database.name}"
        pooled = Database("postgresql", url, database.name)
        in_every_session(pooled, "SELECT 1")
        yield pooled


@contextmanager
def every_session(pooled):
    with ExitStack() as stack:
        sessions = [stack.enter_context(closing(pooled.session())) for _ in range(SESSIONS)]
        for session in sessions:
            session.run("BEGIN")
        yield sessions
        for session in sessions:
            session.run("COMMIT")


def in_every_session(pooled, statement):
    with every_session(pooled) as sessions:
        return [row for session in sessions for row in session.run(statement)]


def test_each_row_reaches_its_own_table_once(tenant, database, pooled):
    tables = ("apples", "pears", "plums")
    database.run(*(f"CREATE TABLE {name} (id int)" for name in tables))
    connect(tenant, "sql", "main", *pooled.options())
    tenant.publish(*(flow(name, "execute", f"INSERT INTO {name} VALUES (:id)", ALL) for name in tables))
    with ThreadPoolExecutor(6) as threads:
        answers = threads.map(lambda number: tenant.post(tables[number % 3], {"id": number}), range(60))
        assert [answer.status_code for answer in answers] == [200] * 60
    for first, name in enumerate(tables):
        assert database.run(f"SELECT id FROM {name} ORDER BY id") == [(number,) for number in range(first, 60, 3)]


def test_the_settings_of_other_clients_change_nothing(tenant, database, pooled):
    database.run("CREATE TABLE notes (at timestamptz)", "CREATE SCHEMA other", "CREATE TABLE other.notes (LIKE notes)")
    connect(tenant, "sql", "main", *pooled.options())
    columns = "at, '1 day'::interval span, 0.1::float8 + 0.2 sum"
    tenant.publish(
        flow("note", "execute", f"INSERT INTO notes VALUES (:at) RETURNING {columns}", ALL),
        flow("notes", "query", f"SELECT DISTINCT {columns} FROM notes"),
    )
    theirs = (
        "search_path = other",
        "TimeZone = 'Asia/Tokyo'",
        "IntervalStyle = sql_standard",
        "extra_float_digits = 0",
    )
    in_every_session(pooled, "; ".join(f"SET {setting}" for setting in theirs))
    wanted = [{"at": "2027-01-31T10:00:00Z", "span": "P1D", "sum": 0.1 + 0.2}]
    for _ in range(SESSIONS):
        assert tenant.post("note", {"at": "2027-01-31 10:00"}).json()["rows"] == wanted
        assert tenant.post("notes", {}).json()["rows"] == wanted
    assert database.run("SELECT count(*) FROM public.notes") == [(SESSIONS,)]
    assert in_every_session(pooled, "SHOW IntervalStyle") == [("sql_standard",)] * SESSIONS


def test_nothing_stays_behind_for_other_clients(tenant, pooled):
    connect(tenant, "sql", "main", *pooled.options())
    statement = "SELECT pg_try_advisory_lock(7) locked, set_config('work_mem', '77MB', false)"
    tenant.publish(flow("write", "execute", statement), flow("read", "query", statement))
    for name in ("write", "read", "write"):
        assert tenant.post(name, {}).json()["rows"][0]["locked"]
    left = (
        "SELECT name FROM pg_prepared_statements UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND"
        " pid = pg_backend_pid() UNION SELECT name FROM pg_settings WHERE setting IN ('78848', 'iso_8601')"
    )
    assert in_every_session(pooled, left) == []


def test_statements_that_cannot_be_in_a_transaction_run_too(tenant, database, pooled):
    database.run(
        "CREATE TABLE steps (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)",
        "CREATE PROCEDURE step(n int) LANGUAGE plpgsql AS 'BEGIN INSERT INTO steps VALUES (n); COMMIT; END'",
    )
    connect(tenant, "sql", "main", *pooled.options())
    tenant.publish(
        flow("step", "execute", "CALL step(:n)", ALL),
        flow("sweep", "execute", "VACUUM steps"),
        flow("again", "execute", "INSERT INTO steps VALUES (1)"),
    )
    assert [tenant.post("step", {"n": 1}).status_code, tenant.post("sweep", {}).status_code] == [200, 200]
    assert tenant.post("again", {}).json()["kind"] == "fatal"
    assert database.run("SELECT n FROM steps") == [(1,)]


def test_a_write_that_waits_in_vain_for_a_session_is_not_in_doubt(tenant, database, pooled):
    database.run("CREATE TABLE waits (id int)")
    connect(tenant, "sql", "main", *pooled.options())
    insert, key = "INSERT INTO waits VALUES (:id)", 'dedup_key: "{{ $.id }}"'
    tenant.publish(flow("wait", "execute", insert, ALL, "timeout: 1s", top=key))
    eventually(lambda: tenant.post("wait", {"id": 1}).status_code == 200)
    with every_session(pooled):
        assert tenant.post("wait", {"id": 2}).json()["kind"] == "retryable"
    eventually(lambda: tenant.post("wait", {"id": 2}).status_code == 200)
    assert database.run("SELECT id FROM waits ORDER BY id") == [(1,), (2,)]


def test_farend_runs_with_its_own_database_behind_it(new_installation, receiver, pooled):
    site = new_installation(migrated=False)
    site.env["DATABASE_URL"] = pooled.server.geturl()
    site.sql = pooled.run
    site.run("migrate")
    servers = [site.start("run_all") for _ in range(2)]
    tenant = site.tenant(receiver)
    keys = {"mode": "queue", "dedup_key": "{{ $.id }}"}
    tenant.publish(
        flow_text.flow("good", flow_text.call("good"), **keys, queue_order_key="{{ $.id }}"),
        flow_text.flow("bad", flow_text.call("bad"), **keys),
    )
    with ThreadPoolExecutor(4) as threads:
        sent = list(threads.map(lambda n: tenant.post("good", {"id": n}, server=servers[n % 2]), range(40)))
    assert {tenant.ended(answer)["outcome"] for answer in sent} == {"delivered"}
    assert sorted(request.json()["id"] for request in receiver.seen()) == list(range(40))

    receiver.answer(400)
    tenant.ended(tenant.post("bad", {"id": 1}))
    assert len(tenant.dead_letters()) == 1
    site.run("backup", site.folder / "backup")
    site.run("migrate")
    for server in servers:
        assert (server.stop(), "ERROR" in server.log) == (0, False)
    left = (
        "SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_cursors WHERE name <> ''"
        " UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    )
    assert in_every_session(pooled, left) == []
