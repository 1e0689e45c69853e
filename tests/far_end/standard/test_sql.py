"""The sql connector, against real PostgreSQL and MariaDB servers."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import pytest

from tests.far_end.catalog import connect
from tests.far_end.databases import DEFAULTS, Database
from tests.far_end.proxy import Proxy
from tests.support import eventually

TABLES = {
    "postgresql": "CREATE TABLE kept (id bigint PRIMARY KEY, huge numeric(40), amount numeric(30, 10), day date,"
    " at timestamptz, note text, data bytea, ratio float8, span time)",
    "mariadb": "CREATE TABLE kept (id bigint PRIMARY KEY, huge decimal(40), amount decimal(30, 10), day date,"
    " at timestamp(6) NULL, note text, data blob, ratio double, span time)",
}
SERIES = {"postgresql": "generate_series(1, 3000000) seq", "mariadb": "seq_1_to_3000000"}
SLEEP = {"postgresql": "pg_sleep", "mariadb": "sleep"}


def flow(name, action, statement, parameters="{}", keys="", connection="main"):
    return f"""
        flow: {name}
        effects: [connector]
        ## Step: run
        action: sql.{action}
        connection: {connection}
        with: {{ statement: {json.dumps(statement)}, parameters: {parameters} }}
        {keys}
        """


def poll(name, statement, more):
    return f"""
        flow: {name}
        effects: [http_egress, connector]
        config: [RECEIVER]
        trigger: sql.rows
        every: 1s
        with: {{ statement: "{statement}", {more} }}
        ## Step: send
        endpoint: "{{{{ ctx.RECEIVER }}}}/{name}"
        idempotency: keyed
        """


ALL = '"{{ $ }}"'
NOTE = "INSERT INTO kept (id, note) VALUES (:id, :note)"
STORE = "INSERT INTO kept VALUES (:id, :huge, :amount, :day, :at, :note, :data, :ratio, :span)"
TYPED = (
    '{ id: "{{ $.id }}", huge: "{{ $.huge }}", amount: "{{ $.amount }}", day: "{{ date_parse($.day) }}",'
    ' at: "{{ date_parse($.at) }}", note: "{{ $.note }}", data: "{{ from_base64($.data) }}", ratio: "{{ $.ratio }}",'
    ' span: "{{ $.span }}" }'
)


@pytest.fixture(scope="module", params=DEFAULTS)
def database(request):
    database = Database(request.param)
    if reason := database.absence:
        pytest.skip(reason)
    with database:
        database.run(TABLES[database.engine])
        yield database


@pytest.fixture(scope="module")
def sql(database, installation):
    tenant = installation.tenant()
    with Proxy(database.port) as proxy:
        connect(tenant, "sql", "main", *database.options(port=proxy.port, pool_size=2))
        tenant.publish(
            flow("store", "execute", STORE, TYPED),
            flow("note", "execute", NOTE, ALL),
            flow("change", "execute", "UPDATE kept SET note = :note WHERE id = :id -- :nothing", ALL),
            flow("find", "query", "SELECT * FROM kept WHERE id = :id;", ALL),
            flow("sneak", "query", "DELETE FROM kept"),
            flow("drop", "query", "DROP TABLE kept"),
            flow(
                "flood", "query", f"SELECT seq, 'some text' t FROM {SERIES[database.engine]}", keys="max_size: 100000B"
            ),
            flow("slow", "query", f"SELECT {SLEEP[database.engine]}(:seconds) slept", ALL),
            flow("late", "query", f"SELECT {SLEEP[database.engine]}(2) slept", keys="timeout: 500ms"),
        )
        yield SimpleNamespace(tenant=tenant, post=tenant.post, proxy=proxy)
    installation.run("tenant", "disable", tenant.slug)


def test_values_come_back_as_they_went_in(sql, database):
    row = (
        '{"id":9223372036854775807,"huge":123456789012345678901234567890,"amount":12345678901234567890.0123456780,'
        '"day":"2027-01-31","at":"2027-01-31T22:30:00.123456Z","note":"Żółć 東京 🚚 \\\\ \' \\" %s ? :id",'
        '"data":"AP8n","ratio":0.1,"span":"07:08:09"}'
    )
    stored = sql.post("store", row.replace("T22:30:00.123456Z", "T23:30:00.123456+01:00"))
    assert stored.json() == {"rows": [], "count": 1}
    assert sql.post("find", {"id": 2**63 - 1}).text == f'{{"rows":[{row}],"count":1}}'
    assert database.run(f"SELECT amount, day, note, data FROM kept WHERE id = {2**63 - 1}") == [
        (Decimal("12345678901234567890.012345678"), date(2027, 1, 31), json.loads(row)["note"], b"\0\xff'")
    ]

    assert sql.post("note", {"id": 1, "note": None}).status_code == 200
    assert sql.post("find", {"id": 1}).json()["rows"] == [dict.fromkeys(json.loads(row)) | {"id": 1}]
    assert sql.post("change", {"id": 1, "note": None}).json()["count"] == 1


@pytest.mark.parametrize("note", ["'); DROP TABLE kept; --", "\\'); DELETE FROM kept; #", "x" * 60_000], ids=len)
def test_message_data_is_only_ever_a_value(sql, database, note):
    assert sql.post("note", {"id": len(note), "note": note}).status_code == 200
    assert database.run(f"SELECT note FROM kept WHERE id = {len(note)}") == [(note,)]


def test_text_with_a_nul_is_never_cut(sql, database):
    answer = sql.post("note", {"id": 2, "note": "a\0b"})
    kept = database.run("SELECT note FROM kept WHERE id = 2")
    assert (answer.status_code, kept) == ((200, [("a\0b",)]) if database.engine == "mariadb" else (502, []))


def test_a_query_changes_nothing(sql, database):
    sql.post("note", {"id": 3, "note": "stays"})
    for name in ("sneak", "drop"):
        assert "only transaction" in sql.post(name, {}).json()["detail"].lower()
    assert sql.post("change", {"id": 3, "note": "still there"}).json()["count"] == 1


def failure_of(sql, answer):
    return answer.status_code, sql.tenant.show(answer)["calls"][-1]["failure"]


def test_a_broken_constraint_is_fatal(sql):
    assert sql.post("note", {"id": 4, "note": "first"}).status_code == 200
    again = sql.post("note", {"id": 4, "note": "second"})
    assert failure_of(sql, again) == (502, "fatal") and "uplicate" in again.text
    assert "has no value for :note" in sql.post("note", {"id": 5}).text


def test_a_deadlock_is_retryable(sql, database):
    database.run("CREATE TABLE pair (id int PRIMARY KEY, n int)", "INSERT INTO pair VALUES (1, 0), (2, 0), (3, 0)")
    sql.tenant.publish(flow("both", "execute", "UPDATE pair SET n = n + 1"))
    waiting = {
        "postgresql": "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()",
        "mariadb": "SELECT 1 FROM information_schema.processlist WHERE db = database() AND state = 'Updating'"
        " AND time_ms > 50",
    }
    with closing(database.session()) as other, ThreadPoolExecutor() as threads, closing(database.session()) as third:
        # MariaDB ends the transaction that has done less, and PostgreSQL the one that looks first.
        other.run("BEGIN")
        other.run("INSERT INTO pair VALUES (4, 0), (5, 0), (6, 0), (7, 0), (8, 0)")
        other.run("SET deadlock_timeout = '20s'" if database.engine == "postgresql" else "DO 0")
        other.run("UPDATE pair SET n = 5 WHERE id = 3")
        # The third holds the flow back at row 2, so that the flow's is the wait that closes the circle.
        third.run("BEGIN")
        third.run("UPDATE pair SET n = 5 WHERE id = 2")
        answer = threads.submit(sql.post, "both", {})
        eventually(lambda: database.run(waiting[database.engine]))
        crossing = threads.submit(other.run, "UPDATE pair SET n = 5 WHERE id = 1")
        eventually(lambda: len(database.run(waiting[database.engine])) == 2)
        third.run("COMMIT")
        assert failure_of(sql, answer.result()) == (502, "retryable")
        crossing.result()


def test_it_reconnects_and_tells_a_lost_answer_from_a_write_that_never_left(sql, database):
    assert sql.post("note", {"id": 6, "note": "warm"}).status_code == 200
    sql.proxy.cut()
    assert sql.post("note", {"id": 7, "note": "after a cut"}).status_code == 200

    sql.proxy.cut_after(b"in doubt")
    assert failure_of(sql, sql.post("note", {"id": 8, "note": "in doubt"})) == (504, "unknown")
    sql.proxy.refusing = True
    sql.proxy.cut()
    try:
        assert failure_of(sql, sql.post("note", {"id": 9, "note": "unsent"})) == (502, "retryable")
    finally:
        sql.proxy.refusing = False
    assert sql.post("note", {"id": 10, "note": "back"}).status_code == 200
    assert database.run("SELECT id FROM kept WHERE id BETWEEN 6 AND 10 ORDER BY id") == [(6,), (7,), (8,), (10,)]


def test_calls_share_a_bounded_number_of_sessions(sql):
    sql.proxy.cut()
    before = sql.proxy.accepted
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: sql.post("slow", {"seconds": 0.01}).status_code, range(16)))
    assert answers == [200] * 16 and sql.proxy.accepted - before == 2


def test_a_result_that_is_too_large_or_too_late_ends_only_its_own_call(sql):
    assert "the rows are larger than the ceiling of 100000 bytes" in sql.post("flood", {}).text
    assert sql.post("late", {}).status_code == 504
    assert sql.post("find", {"id": -1}).json() == {"rows": [], "count": 0}


def test_a_changed_table_is_seen_by_a_session_that_knew_the_old_one(sql, database):
    database.run("CREATE TABLE grows (a int)", "INSERT INTO grows VALUES (1)")
    sql.tenant.publish(flow("grown", "query", "SELECT * FROM grows"))
    assert sql.post("grown", {}).json()["rows"] == [{"a": 1}]
    database.run("ALTER TABLE grows ADD b int")
    assert sql.post("grown", {}).json()["rows"] == [{"a": 1, "b": None}]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_json_arrays_and_rarer_types_of_postgresql(sql):
    statement = (
        "SELECT :j::jsonb j, :a::text[] a, 2 = ANY(:n) n, 'NaN'::numeric x, '1 day'::interval i, '[1,3)'::int4range r"
    )
    sql.tenant.publish(flow("rare", "query", statement, ALL))
    both = '"j":{"k":[1.10,"é"]},"a":["x,\\"y","NULL",null,"\\\\"]'
    answer = sql.post("rare", f'{{{both},"n":[1,2]}}')
    assert answer.text == f'{{"rows":[{{{both},"n":true,"x":"NaN","i":"P1D","r":"[1,3)"}}],"count":1}}'


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
@pytest.mark.parametrize("ending", ["DO 0", "SIGNAL SQLSTATE '45000'"])
def test_a_transaction_that_a_procedure_leaves_open_swallows_no_later_write(sql, database, ending):
    database.run(f"CREATE OR REPLACE PROCEDURE careless() BEGIN START TRANSACTION; {ending}; END")
    sql.tenant.publish(flow("careless", "execute", "CALL careless()"))
    assert sql.post("careless", {}).status_code >= 502
    assert sql.post("note", {"id": -10 * len(ending), "note": ending}).status_code == 200
    assert database.run(f"SELECT note FROM kept WHERE id = {-10 * len(ending)}") == [(ending,)]


def test_a_host_that_the_tenant_may_not_reach_is_not_dialled(installation, database):
    tenant = installation.tenant()
    installation.run("tenant", "disallow", tenant.slug, "127.0.0.1")
    with Proxy(database.port) as proxy:
        connect(tenant, "sql", "main", *database.options(port=proxy.port))
        tenant.publish(flow("one", "query", "SELECT 1"))
        assert "farend tenant allow" in tenant.post("one", {}).text and proxy.accepted == 0


def test_a_poll_finds_a_row_that_was_committed_late(tenant, receiver, database):
    database.run("CREATE TABLE late (id int PRIMARY KEY)", "INSERT INTO late VALUES (1), (2)")
    connect(tenant, "sql", "main", *database.options())
    with closing(database.session()) as slow:
        slow.run("BEGIN")
        slow.run("INSERT INTO late VALUES (3)")
        database.run("INSERT INTO late VALUES (4)")
        tenant.publish(poll("late", "SELECT * FROM late", "watermark: id, after: 1, recheck_seconds: 3"))
        receiver.wait_for(2)
        slow.run("COMMIT")
    receiver.wait_for(3)
    assert sorted(request.json()["row"]["id"] for request in receiver.seen()) == [2, 3, 4]


def test_a_poll_loses_and_repeats_nothing_when_it_is_killed(new_installation, receiver, database):
    stamp = "timestamptz" if database.engine == "postgresql" else "timestamp"
    values = ", ".join(f"({number}, '2027-01-0{1 + number % 2} 10:00:00')" for number in range(600))
    database.run(f"CREATE TABLE moves (id int PRIMARY KEY, at {stamp})", f"INSERT INTO moves VALUES {values}")
    site = new_installation(FAREND_LEASE=1)
    tenant = site.tenant(receiver)
    connect(tenant, "sql", "main", *database.options())
    tenant.publish(
        poll("moves", "SELECT * FROM moves", "watermark: at, key: id"),
        poll("ties", "SELECT * FROM moves", "watermark: at"),
    )
    first = site.start("run_all")
    receiver.wait_for(1)
    first.kill()
    database.run("INSERT INTO moves VALUES (600, '2027-01-02 10:00:00')")
    site.start("run_all").wait_for("two rows have the same `at`; name a column that tells them apart as `key`")

    def messages():
        return {(each.header("idempotency-key"), each.json()["row"]["id"]) for each in receiver.seen()}

    eventually(lambda: len({number for _, number in messages()}) == 601)
    assert len(messages()) == 601
