"""Fills a journal far more quickly than deliveries could."""

import time

import msgspec

from benchmarks.installation import Installation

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


def fill_journal(farend: Installation, rows: int) -> None:
    postgres = "DATABASE_URL" in farend.env
    span = 25 * 86400 * 10**6
    row_id = "lpad(to_hex(micros), 14, '0')" if postgres else "printf('%014x', micros)"
    detail = f"decode('{DETAIL.hex()}', 'hex')" if postgres else f"x'{DETAIL.hex()}'"
    first = time.time_ns() // 1000 - span
    farend.sql(FILL.format(rows=rows, first=first, step=span // rows, id=row_id, detail=detail))
    if postgres:
        farend.sql("ANALYZE")  # As its autovacuum would have done by now.
