"""Fills a journal, a queue, the dead letters and the correlations far more quickly than deliveries could."""

import time

import msgspec

from benchmarks.installation import Installation

CAUSE = "send: the far end answered 422: meter … is unknown"
# For so many rows of the journal, there is one dead letter, one queued message and one correlation.
ROWS_FOR_EACH = 20

# The rows spread over 25 days, and one in 101 is of the rarer flow.
ROWS = """
WITH RECURSIVE counted(n) AS (SELECT CAST(1 AS bigint) UNION ALL SELECT n + 1 FROM counted WHERE n < {rows}),
timed AS (SELECT n, {first} + n * {step} AS micros FROM counted),
made AS (SELECT n, micros / 1e6 AS moment, {id} || '000000000000000000' AS id,
    CASE WHEN n % 101 = 1 THEN 'relay' ELSE 'meter' END AS flow FROM timed)
"""
# One in 100 failed, and one in 103 swallowed an error.
JOURNAL = """
INSERT INTO flows_delivery
    (id, tenant, flow, version, door, outcome, status, started, duration, swallowed, dedup_key, detail)
SELECT id, 'bench', flow, 1, 'http',
    CASE WHEN n % 100 = 0 THEN 'failed' ELSE 'delivered' END, CASE WHEN n % 100 = 0 THEN 502 ELSE 200 END,
    moment, 0.002, n % 103 = 2, 'key-' || n, {detail}
FROM made
"""
DEAD_LETTERS = """
INSERT INTO flows_message
    (id, tenant, flow, lane, mode, state, epoch, attempts, accepted, given_up, outcome, reason, cause, payload)
SELECT id, 'bench', flow, 'bench/' || flow, 'queue', 'dead', 2, 1, moment, moment, 'failed',
    replace('{cause}', '…', 'M' || n), '{cause}', {payload}
FROM made
"""
# Nothing here is due, or overdue, for 30 days from when it began.
QUEUE = """
INSERT INTO flows_message (id, tenant, flow, lane, mode, state, epoch, attempts, accepted, due, payload)
SELECT id || 'f', 'bench', flow, 'bench/' || flow, 'queue', 'waiting', 2, 1, moment, moment + 2592000, {payload}
FROM made
"""
CORRELATIONS = """
INSERT INTO flows_correlation
    (key, tenant, flow, version_id, state, message, opener, deadline, held_until, ended, payload)
SELECT CAST(id AS {binary}), 'bench', flow, 1, CASE WHEN n % 2 = 0 THEN 'open' ELSE 'settled' END, id, id,
    moment + 2592000, 0, CASE WHEN n % 2 = 1 THEN moment END, {payload}
FROM made
"""
# The least that a row's detail can be: a Record with no body, call or step.
DETAIL = msgspec.msgpack.encode(["POST", "", [[], "", b""], [], None, [], 1, 0.0])


def fill_journal(farend: Installation, rows: int) -> None:
    postgres = "DATABASE_URL" in farend.env
    span = 25 * 86400 * 10**6

    def literal(data: bytes) -> str:
        return f"decode('{data.hex()}', 'hex')" if postgres else f"x'{data.hex()}'"

    values = {
        "first": time.time_ns() // 1000 - span,
        "id": "lpad(to_hex(micros), 14, '0')" if postgres else "printf('%014x', micros)",
        "binary": "bytea" if postgres else "blob",
        "detail": literal(DETAIL),
        "payload": literal(bytes(300)),
        "cause": CAUSE,
    }
    fewer = max(rows // ROWS_FOR_EACH, 1)
    for insert, count in ((JOURNAL, rows), (DEAD_LETTERS, fewer), (QUEUE, fewer), (CORRELATIONS, fewer)):
        farend.sql((ROWS + insert).format(rows=count, step=span // count, **values))
    if postgres:
        farend.sql("VACUUM ANALYZE")  # As its autovacuum would have done by now.
