"""The sql connector, against real PostgreSQL and MariaDB servers."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import pytest

from tests.far_end.catalog import connect
from tests.far_end.proxy import Proxy
from tests.far_end.standard.sql_flows import ALL, flow, poll
from tests.support import eventually

TABLES = {
    "postgresql": "CREATE TABLE kept (id bigint PRIMARY KEY, huge numeric(40), amount numeric(30, 10), day date,"
    " at timestamptz, note text, data bytea, ratio float8, span time)",
    "mariadb": "CREATE TABLE kept (id bigint PRIMARY KEY, huge decimal(40), amount decimal(30, 10), day date,"
    " at timestamp(6) NULL, note text, data blob, ratio double, span time)",
}
SERIES = {"postgresql": "generate_series(1, 3000000) seq", "mariadb": "seq_1_to_3000000"}
SLEEP = {"postgresql": "pg_sleep", "mariadb": "sleep"}
NOTE = "INSERT INTO kept (id, note) VALUES (:id, :note)"
STORE = "INSERT INTO kept VALUES (:id, :huge, :amount, :day, :at, :note, :data, :ratio, :span)"
TYPED = (
    '{ id: "{{ $.id }}", huge: "{{ $.huge }}", amount: "{{ $.amount }}", day: "{{ date_parse($.day) }}",'
    ' at: "{{ date_parse($.at) }}", note: "{{ $.note }}", data: "{{ from_base64($.data) }}", ratio: "{{ $.ratio }}",'
    ' span: "{{ $.span }}" }'
)


@pytest.fixture(scope="module")
def sql(database, installation):
    database.run(TABLES[database.engine])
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


# A column's type, a value as JSON, and the text that the server must then hold.
MADE_TYPES = [
    ("blob", r'"\\x41"', r"\x5c783431"),
    ("small_blob", r'"\\x41"', r"\x5c783431"),
    ("bytea[]", r'["\\x41"]', r'{"\\x5c783431"}'),
    ("small_blob[]", r'["\\x41",null]', r'{"\\x5c783431",NULL}'),
    ("doc", '"123"', '"123"'),
    ("doc", '[1,"a"]', '[1, "a"]'),
    ("jsonb[]", '["123",123,[1,[2]],{"a":true}]', r'{"\"123\"",123,"[1, [2]]","{\"a\": true}"}'),
    ("doc[]", '["true"]', r'{"\"true\""}'),
    ("docs", '["123"]', r'{"\"123\""}'),
    ("numbers[]", "[[1,2],[3]]", '{"{1,2}","{3}"}'),
    ("amount[]", "[[1.50,2],[3,null]]", "{{1.50,2},{3,NULL}}"),
    ("mood[]", '["so so"]', '{"so so"}'),
    ("moment[]", '["2027-01-31T22:30:00Z"]', '{"2027-01-31 22:30:00+00"}'),
    ("box[]", '["(1,1),(0,0)","(2,2),(1,1)"]', "{(1,1),(0,0);(2,2),(1,1)}"),
    ("label", '["a"]', '["a"]'),
]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_domains_and_arrays_take_their_base_type(sql, database):
    domains = {"blob": "bytea", "small_blob": "blob", "doc": "jsonb", "docs": "doc[]", "numbers": "int[]"}
    domains |= {"amount": "numeric", "moment": "timestamptz", "label": "varchar(20)"}
    names = [f"c{number}" for number in range(len(MADE_TYPES))]
    kinds, given, held = zip(*MADE_TYPES, strict=True)
    database.run(
        *(f"CREATE DOMAIN {name} AS {base}" for name, base in domains.items()),
        "CREATE TYPE mood AS ENUM ('so so')",
        f"CREATE TABLE made ({', '.join(map('{} {}'.format, names, kinds))})",
    )
    sql.tenant.publish(flow("made", "execute", f"INSERT INTO made VALUES (:{', :'.join(names)}) RETURNING *", ALL))
    row = "{" + ",".join(map('"{}":{}'.format, names, given)) + "}"
    answer = sql.post("made", row)
    assert database.run("SET TimeZone = UTC", f"SELECT {'::text, '.join(names)}::text FROM made") == [held]
    read = row.replace(r"\\x41", "XHg0MQ==").replace('"c14":["a"]', r'"c14":"[\"a\"]"')
    assert answer.text == f'{{"rows":[{read}],"count":1}}'


def test_an_instant_is_stored_in_utc_where_the_column_has_no_zone(sql, database):
    database.run(f"CREATE TABLE plain (at {'timestamp' if database.engine == 'postgresql' else 'datetime'})")
    statement = "INSERT INTO plain VALUES (:at) RETURNING at"
    sql.tenant.publish(flow("plain", "execute", statement, '{ at: "{{ date_parse($.at) }}" }'))
    assert sql.post("plain", {"at": "2027-01-31T23:30:00+01:00"}).json()["rows"] == [{"at": "2027-01-31T22:30:00"}]


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
def test_floats_and_odd_dates_of_mariadb_are_kept_exactly(sql, database):
    database.run("CREATE TABLE odd (f float, d double, day date, at datetime(3))")
    sql.tenant.publish(flow("odd", "execute", "INSERT INTO odd VALUES (:f, :d, :day, :at) RETURNING *", ALL))
    for row in (
        '{"f":12345678,"d":1e-300,"day":"2027-03-00","at":"0000-00-00T00:00:00"}',
        '{"f":123456792,"d":1.5e+300,"day":"0000-00-00","at":"2027-03-00T01:02:03.004000"}',
        '{"f":0.1,"d":1.2345678901234568e-30,"day":null,"at":"2027-03-01T00:00:00"}',
        '{"f":1.0000001,"d":0.1,"day":"2027-03-01","at":null}',
        '{"f":3000000000000,"d":-2.5,"day":null,"at":null}',
    ):
        assert sql.post("odd", row).text == f'{{"rows":[{row}],"count":1}}'


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
def test_a_number_matches_no_text_that_is_not_one(sql, database):
    database.run("CREATE TABLE codes (id int, code text)", "INSERT INTO codes VALUES (1, 'secret')")
    sql.tenant.publish(
        flow("code", "query", "SELECT * FROM codes WHERE code = :code OR id = :id", ALL),
        flow("uncode", "execute", "DELETE FROM codes WHERE code = :code", ALL),
        flow("recode", "execute", "UPDATE codes SET id = 9 WHERE code = :code", ALL),
    )
    for answer in (sql.post("code", {"code": 0, "id": 2}), sql.post("code", {"code": "x", "id": "1st"})):
        assert "takes text for a number" in answer.text and "secret" not in answer.text
    assert [sql.post(name, {"code": 0}).status_code for name in ("uncode", "recode")] == [502, 502]
    assert sql.post("code", {"code": "secret", "id": 2}).json()["rows"] == [{"id": 1, "code": "secret"}]
    assert sql.post("uncode", {"code": "secret"}).json()["count"] == 1
    assert database.run("SELECT * FROM codes") == []


def test_what_a_statement_leaves_in_its_session_meets_no_later_message(sql, database):
    leave, look = {
        "postgresql": ("SELECT set_config('app.who', 'me', false)", "nullif(current_setting('app.who', true), '')"),
        "mariadb": ("SELECT @who := 'me'", "@who"),
    }[database.engine]
    sql.tenant.publish(flow("leave", "execute", leave), flow("look", "query", f"SELECT {look} who"))
    assert sql.post("leave", {}).status_code == 200
    assert sql.post("look", {}).json()["rows"] == [{"who": None}]


def test_a_procedure_that_fails_after_a_commit_of_its_own_is_not_repeated(sql, database):
    half = "INSERT INTO halves VALUES (1)"
    procedure = {
        "postgresql": f"LANGUAGE plpgsql AS 'BEGIN {half}; COMMIT; RAISE deadlock_detected; END'",
        "mariadb": f"BEGIN {half}; SIGNAL SQLSTATE '40001'; END",
    }[database.engine]
    whole = procedure.replace("COMMIT;" if database.engine == "postgresql" else f"{half};", "")
    database.run(
        "CREATE TABLE halves (n int)", f"CREATE PROCEDURE half() {procedure}", f"CREATE PROCEDURE whole() {whole}"
    )
    retry = "retry: { attempts: 2, initial: 1ms }"
    sql.tenant.publish(*(flow(name, "execute", f"CALL {name}()", keys=retry) for name in ("half", "whole")))
    assert failure_of(sql, sql.post("half", {})) == (504, "unknown")
    assert failure_of(sql, sql.post("whole", {})) == (502, "retryable")
    assert database.run("SELECT n FROM halves") == [(1,)]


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


@pytest.mark.parametrize("more", ["", ", recheck_seconds: 1"])
def test_a_poll_finds_a_row_however_long_its_transaction_stays_open(tenant, receiver, database, more):
    table = f"late{len(more)}"
    database.run(f"CREATE TABLE {table} (id int PRIMARY KEY)", f"INSERT INTO {table} VALUES (1), (2)")
    with closing(database.session()) as slow, database.plain_user() as user:
        if database.engine == "mariadb":
            database.run(f"GRANT PROCESS ON *.* TO {user}@'127.0.0.1'")
        connect(tenant, "sql", "main", *database.options(user=user))
        slow.run("BEGIN")
        slow.run(f"INSERT INTO {table} VALUES (3)")
        tenant.publish(poll("late", f"SELECT * FROM {table}", f"watermark: id, after: 1{more}"))
        receiver.wait_for(1)
        # Each takes a poll of its own, so that the second of `recheck_seconds` is long past.
        newer = range(4, 8 if more else 5)
        for number in newer:
            database.run(f"INSERT INTO {table} VALUES ({number})")
            receiver.wait_for(number - 2)
        slow.run("COMMIT")
        receiver.wait_for(len(newer) + 2)
    assert sorted(request.json()["row"]["id"] for request in receiver.seen()) == [2, 3, *newer]


def test_a_poll_that_may_not_see_open_transactions_says_so_and_needs_an_interval(tenant, receiver, database, request):
    database.run("CREATE TABLE blind (id int PRIMARY KEY)", "INSERT INTO blind VALUES (2)")
    if database.engine == "postgresql":
        database.run("REVOKE SELECT ON pg_locks FROM PUBLIC")
        request.addfinalizer(lambda: database.run("GRANT SELECT ON pg_locks TO PUBLIC"))
    with database.plain_user() as user:
        connect(tenant, "sql", "main", *database.options(user=user))
        tenant.publish(
            poll("unset", "SELECT * FROM blind", "watermark: id"),
            poll("set", "SELECT * FROM blind", "watermark: id, recheck_seconds: 2"),
        )
        receiver.wait_for(1)
        database.run("INSERT INTO blind VALUES (1)")
        said = r"cannot see which transactions are open.*(PROCESS|pg_locks).*set `recheck_seconds`"
        eventually(lambda: re.search(said, tenant.installation.run("trigger", "list", "--json").stdout))
        receiver.wait_for(2)
    assert [(each.path, each.json()["row"]["id"]) for each in receiver.seen()] == [("/set", 2), ("/set", 1)]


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


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
def test_a_procedure_gives_all_its_sets_of_rows(tenant, database):
    database.run(
        "CREATE PROCEDURE two_sets(n int) BEGIN SELECT n AS a; SELECT 'x' AS b UNION SELECT 'y'; END",
        "CREATE PROCEDURE one_set() SELECT 1 AS a",
    )
    connect(tenant, "sql", "main", *database.options(pool_size=1))
    tenant.publish(flow("two", "execute", "CALL two_sets(:n)", ALL), flow("one", "query", "CALL one_set()"))
    for number in (1, 2):
        first = [{"a": number}]
        sets = [first, [{"b": "x"}, {"b": "y"}]]
        assert tenant.post("two", {"n": number}).json() == {"rows": first, "count": 1, "sets": sets}
        assert tenant.post("one", {}).json() == {"rows": [{"a": 1}], "count": 1}
