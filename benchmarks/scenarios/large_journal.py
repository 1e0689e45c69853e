"""Whether the admin's pages are as quick over a large journal as over a small one.

It runs on SQLite, and also on PostgreSQL if FAREND_BENCH_POSTGRES names a server, on which it makes two databases.
"""

import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import httpx
import msgspec

from benchmarks.installation import Installation
from benchmarks.processes import InvalidRun
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

LARGE, SMALL = 2_000_000, 20_000
REQUESTS = 9
JOURNAL = "/admin/flows/delivery/"
PAGES = {
    "dashboard": "/admin/",
    "journal": JOURNAL,
    "by tenant": f"{JOURNAL}?tenant=bench",
    "by flow": f"{JOURNAL}?flow=relay",
    "by outcome": f"{JOURNAL}?outcome=failed",
    "by an outcome that never came": f"{JOURNAL}?outcome=unknown",
    "by flow and outcome": f"{JOURNAL}?flow=meter&outcome=failed",
    "swallowed errors": f"{JOURNAL}?swallowed=on",
    "by time": f"{JOURNAL}?since=20d&until=10d",
    "by key": f"{JOURNAL}?key=key-777",
    "dead letters": "/admin/flows/deadletter/",
    "correlations": "/admin/flows/correlation/",
    "flows": "/admin/flows/flow/",
    "a flow": "/admin/flows/flow/1/change/",
}
# The rows spread over 25 days. One in 100 failed, one in 101 is of the rarer flow, and one in 103 swallowed an error.
FILL = """
WITH RECURSIVE counted(n) AS (SELECT CAST(1 AS bigint) UNION ALL SELECT n + 1 FROM counted WHERE n < {rows}),
timed AS (SELECT n, {first} + n * {step} AS micros FROM counted)
INSERT INTO flows_delivery
    (id, tenant, flow, version, door, outcome, status, started, duration, swallowed, dedup_key, detail)
SELECT {id} || '000000000000000000', 'bench', CASE WHEN n % 101 = 0 THEN 'relay' ELSE 'meter' END, 1, 'http',
    CASE WHEN n % 100 = 0 THEN 'failed' ELSE 'delivered' END, CASE WHEN n % 100 = 0 THEN 502 ELSE 200 END,
    micros / 1e6, 0.002, n % 103 = 0, 'key-' || n, {detail}
FROM timed
"""
# The least that a row's detail can be: a flows.delivery.record.Record with no body, call or step.
DETAIL = msgspec.msgpack.encode(["POST", "", [[], "", b""], [], None, [], 1, 0.0])
LOG_IN = """
from django.contrib.auth.models import User
from django.test import Client
client = Client()
client.force_login(User.objects.create_superuser("bench"), "django.contrib.auth.backends.ModelBackend")
print(client.cookies["sessionid"].value)
"""


def run(rig: Rig) -> Iterator[Row]:
    for server in dict.fromkeys([None, os.environ.get("FAREND_BENCH_POSTGRES")]):
        large, small = (_admin_over(rig, rows, server) for rows in (LARGE, SMALL))
        for name, address in PAGES.items():
            rounds = rig.alternate(partial(_time, large, address), partial(_time, small, address))
            work = f"Admin, {LARGE:,} rows on {'PostgreSQL' if server else 'SQLite'}: {name}"
            yield Row(work, f"{SMALL:,} rows", "at most 2x", rounds)


def _admin_over(rig: Rig, rows: int, server: str | None) -> httpx.Client:
    home = Path(tempfile.mkdtemp(prefix="farend-", dir=rig.scratch))
    farend = Installation(home, ("meter", "relay"), "http://127.0.0.1", _database(rig, server) if server else "")
    span = 25 * 86400 * 10**6
    row_id = "lpad(to_hex(micros), 14, '0')" if server else "printf('%014x', micros)"
    detail = f"decode('{DETAIL.hex()}', 'hex')" if server else f"x'{DETAIL.hex()}'"
    first = time.time_ns() // 1000 - span
    statements = [FILL.format(rows=rows, first=first, step=span // rows, id=row_id, detail=detail)]
    statements += ["ANALYZE"] if server else []  # As its autovacuum would have done by now.
    script = f"from django.db import connection\nfor sql in {statements!r}: connection.cursor().execute(sql)"
    session = farend.command("shell", "--no-imports", "-c", script + LOG_IN)
    rig.enter_context(farend.running("run_web"))
    address = f"http://127.0.0.1:{farend.port}"
    return rig.enter_context(
        httpx.Client(base_url=address, cookies={"sessionid": session}, timeout=60, trust_env=False)
    )


def _database(rig: Rig, server: str) -> str:
    import psycopg

    name = f"farend_bench_{secrets.token_hex(6)}"
    connection = rig.enter_context(psycopg.connect(server, autocommit=True))
    connection.execute(f"CREATE DATABASE {name}")
    rig.callback(connection.execute, f"DROP DATABASE {name} WITH (FORCE)")
    return urlsplit(server)._replace(path=f"/{name}").geturl()


def _time(admin: httpx.Client, address: str) -> Sample:
    answers = [admin.get(address) for _ in range(REQUESTS)]
    for answer in answers:
        if answer.status_code != 200 or ("No delivery matches" in answer.text) != ("outcome=unknown" in address):
            raise InvalidRun(f"{address} answered {answer.status_code}, without the rows that it should find.")
    return Sample(median(answer.elapsed.total_seconds() for answer in answers) * 1000, " ms")
