"""An SQL write waits for a person only if it may have taken effect, and is not safe to repeat."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.far_end import cluster
from tests.far_end.catalog import connect
from tests.far_end.databases import Database
from tests.far_end.mariadb_server import MARIADBD, mariadb_server
from tests.far_end.proxy import Proxy
from tests.far_end.standard.sql_flows import ALL, flow
from tests.support import eventually

QUEUE = "mode: queue\n        queue_backoff: 10ms"
WAITING = {
    "postgresql": "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()",
    "mariadb": "SELECT 1 FROM information_schema.processlist WHERE db = database() AND info LIKE 'INSERT%'",
}


def test_an_upsert_that_is_safe_to_repeat_is_repeated(tenant, database):
    database.run("CREATE TABLE stock (id int PRIMARY KEY, note text, writes int DEFAULT 1)")
    conflict = "CONFLICT (id) DO UPDATE SET" if database.engine == "postgresql" else "DUPLICATE KEY UPDATE"
    upsert = f"INSERT INTO stock (id, note) VALUES (:id, :note) ON {conflict} writes = stock.writes + 1"
    with Proxy(database.port) as proxy:
        connect(tenant, "sql", "main", *database.options(port=proxy.port))
        tenant.publish(
            flow("safe", "execute", upsert, ALL, "idempotency: inherent", top=QUEUE),
            flow("unsafe", "execute", upsert, ALL, top=QUEUE),
        )
        for number, (name, outcome) in enumerate({"safe": "delivered", "unsafe": "unknown"}.items()):
            proxy.cut_after(b"lost")
            assert tenant.ended(tenant.post(name, {"id": number, "note": "lost"}))["outcome"] == outcome
    assert database.run("SELECT id, writes FROM stock ORDER BY id") == [(0, 2), (1, 1)]
    assert [(each["flow"], each["state"]) for each in tenant.dead_letters()] == [("unsafe", "parked")]


def test_a_step_may_class_the_servers_errors_itself(tenant, database):
    database.run(
        "CREATE TABLE orders (id int PRIMARY KEY)",
        "CREATE TABLE items (id int, FOREIGN KEY (id) REFERENCES orders (id))",
    )
    connect(tenant, "sql", "main", *database.options())
    told = "errors: { 23503: retryable, 1452: retryable }"
    tenant.publish(flow("item", "execute", "INSERT INTO items VALUES (:id)", ALL, told, top='dedup_key: "{{ $.id }}"'))
    assert tenant.post("item", {"id": 1}).json()["kind"] == "retryable"
    database.run("INSERT INTO orders VALUES (1)")
    assert tenant.post("item", {"id": 1}).status_code == 200
    assert database.run("SELECT id FROM items") == [(1,)]


def test_a_kill_parks_only_the_write_that_had_left(new_installation, database):
    database.run("CREATE TABLE killed (id int PRIMARY KEY)")
    site = new_installation(FAREND_LEASE=1)
    tenant, insert = site.tenant(), "INSERT INTO killed VALUES (:id)"
    silent = socket.create_server(("127.0.0.1", 0))
    with silent, Proxy(silent.getsockname()[1]) as proxy, closing(database.session()) as other:
        connect(tenant, "sql", "main", *database.options(pool_size=1))
        connect(tenant, "sql", "slow", *database.options(port=proxy.port, pool_size=1))
        tenant.publish(*(flow(name, "execute", insert, ALL, "", name, QUEUE) for name in ("main", "slow")))
        server = site.start("run_all")
        other.run("BEGIN")
        other.run("INSERT INTO killed VALUES (0)")
        tenant.post("main", {"id": 0})
        eventually(lambda: database.run(WAITING[database.engine]))
        # The first waits for the pool's only session, and the second for the server's greeting.
        unsent = [tenant.post("main", {"id": 1}), tenant.post("slow", {"id": 2})]
        eventually(lambda: proxy.accepted)
        server.kill()
        other.run("COMMIT")
        proxy.target_port = database.port
        site.start("run_all")
        assert [tenant.ended(each)["outcome"] for each in unsent] == ["delivered"] * 2
    assert [each["state"] for each in eventually(tenant.dead_letters)] == ["parked"]
    assert database.run("SELECT id FROM killed ORDER BY id") == [(0,), (1,), (2,)]


@contextmanager
def twin_of(database, folder):
    """A database of the same name on a server of the test's own."""
    if not (cluster.programs() if database.engine == "postgresql" else MARIADBD):
        pytest.skip(f"the server programs of {database.engine} are not installed")
    with cluster.Cluster() if database.engine == "postgresql" else mariadb_server(folder) as server:
        yield Database(database.engine, getattr(server, "url", server), database.name).__enter__()


def test_after_a_failover_writes_leave_the_read_only_server(tenant, database, tmp_path):
    with twin_of(database, tmp_path) as old, Proxy(old.port) as name:
        for each in (old, database):
            each.run("CREATE TABLE moved (id int PRIMARY KEY)")
        with database.plain_user() as user, old.plain_user():
            connect(tenant, "sql", "main", *database.options(port=name.port, user=user))
            insert = "INSERT INTO moved VALUES (:id)"
            tenant.publish(flow("now", "execute", insert, ALL), flow("later", "execute", insert, ALL, top=QUEUE))
            # Three writes that wait side by side leave the pool with three sessions.
            with closing(old.session()) as other, ThreadPoolExecutor() as threads:
                other.run("BEGIN")
                other.run("INSERT INTO moved VALUES (1), (2), (3)")
                filling = [threads.submit(tenant.post, "now", {"id": number}) for number in (1, 2, 3)]
                eventually(lambda: len(old.run(WAITING[old.engine])) == 3)
                other.run("COMMIT")
            assert [each.result().json()["kind"] for each in filling] == ["fatal"] * 3

            make_read_only(old, True)
            name.target_port = database.port
            assert tenant.post("now", {"id": 4}).status_code == 200

            # This time the name leads to the read-only server for a while.
            name.target_port = old.port
            name.cut()
            accepted = tenant.post("later", {"id": 5})
            eventually(lambda: tenant.journal("--flow", "later", "--outcome", "failed"))
            name.target_port = database.port
            assert tenant.ended(accepted)["outcome"] == "delivered"
            make_read_only(old, False)
    assert database.run("SELECT id FROM moved ORDER BY id") == [(4,), (5,)]


def make_read_only(database, on):
    if database.engine == "mariadb":
        database.run(f"SET GLOBAL read_only = {on}")
    else:
        database.run(f"ALTER SYSTEM SET default_transaction_read_only = {on}", "SELECT pg_reload_conf()")
        eventually(lambda: database.run("SHOW transaction_read_only") == [("on" if on else "off",)])
