"""The statements that run for every message, each for a whole batch. Everything else uses the ORM.

They are the same on SQLite and PostgreSQL but for how a batch becomes a table, and for row locks, which SQLite's one
writer does not need.
"""

from typing import Any, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import fields

Row = tuple[Any, ...]


class Statement(NamedTuple):
    """`{new}` stands for a batch of rows with these typed columns, `{names}` for their names."""

    text: str
    columns: str = ""

    @property
    def only_adds(self) -> bool:
        return "SELECT {names} FROM {new}" in self.text


class JournalRow(Struct, gc=False):
    """The columns of the model Delivery."""

    id: str
    tenant: str
    flow: str
    version: int
    door: str
    outcome: str
    status: int
    started: float
    duration: float
    swallowed: bool
    message: str | None
    parent: str | None
    dedup_key: str | None
    correlation_key: str | None
    detail: bytes


def _columns_of(row: type[Struct]) -> str:
    kinds = {str: "text", int: "int", float: "float8", bool: "bool", bytes: "bytea"}
    return ", ".join(f"{each.name} {kinds[(get_args(each.type) or [each.type])[0]]}" for each in fields(row))


ADD_DELIVERIES = Statement("INSERT INTO flows_delivery ({names}) SELECT {names} FROM {new}", _columns_of(JournalRow))
# The unique index on `dedup` decides which of two duplicates is first.
ADD_MESSAGES = Statement(
    "INSERT INTO flows_message ({names}) SELECT {names} FROM {new} WHERE true ON CONFLICT DO NOTHING",
    "id text, tenant text, flow text, lane text, mode text, state text, due float8, epoch int, attempts int, "
    "accepted float8, version_id bigint, dedup bytea, order_key bytea, closes bytea, first_write text, payload bytea",
)
FIND_BY_DEDUP = Statement(
    "SELECT m.dedup, m.id, m.mode, m.state, m.due, m.epoch, m.attempts, m.accepted, m.expires, m.last_delivery, "
    "m.reason, m.answer FROM {new} JOIN flows_message m ON m.dedup = new.dedup",
    "dedup bytea",
)
# The lock keeps a takeover from slipping between this check of the epoch and the commit.
ADD_EFFECTS = Statement(
    "INSERT INTO flows_effect (message, entries) SELECT new.id, new.entries FROM {new} "
    "JOIN flows_message m ON m.id = new.id AND m.epoch = new.epoch ORDER BY new.position {for_share}",
    "position int, id text, epoch int, entries bytea",
)
DROP_EFFECTS = Statement("DELETE FROM flows_effect WHERE message IN (SELECT id FROM {new})", "id text")
DROP_MESSAGES = Statement(
    "DELETE FROM flows_message WHERE (id, epoch) IN (SELECT id, epoch FROM {new})", "id text, epoch int"
)
# Only a message that will run again from the queue keeps its place in an order, and its reply under way.
MOVE_MESSAGES = Statement(
    "UPDATE flows_message AS m SET epoch = m.epoch + 1, state = new.state, due = new.due, expires = new.expires, "
    "given_up = new.given_up, last_delivery = new.last_delivery, outcome = new.outcome, reason = new.reason, "
    "answer = new.answer, awaits = new.awaits, "
    "first_write = CASE WHEN new.state <> 'done' THEN m.first_write END, "
    "mode = CASE WHEN new.state = 'waiting' AND m.mode = 'sync' THEN 'adopted' ELSE m.mode END, "
    "payload = CASE WHEN new.expires IS NULL THEN m.payload END, "
    "order_key = CASE WHEN new.expires IS NULL THEN m.order_key END, "
    "closes = CASE WHEN new.expires IS NULL THEN m.closes END "
    "FROM {new} WHERE m.id = new.id AND m.epoch = new.epoch",
    "id text, epoch int, state text, due float8, expires float8, given_up float8, last_delivery text, outcome text, "
    "reason text, answer bytea, awaits text",
)
POSTPONE_MESSAGES = Statement(
    "UPDATE flows_message AS m SET epoch = m.epoch + 1, state = 'waiting', due = new.due, attempts = m.attempts - 1, "
    "awaits = new.awaits, last_delivery = coalesce(new.last_delivery, m.last_delivery) "
    "FROM {new} WHERE m.id = new.id AND m.epoch = new.epoch",
    "id text, epoch int, due float8, awaits text, last_delivery text",
)
SET_CAUSES = Statement(
    "UPDATE flows_message AS m SET cause = new.cause FROM {new} WHERE m.id = new.id", "id text, cause text"
)
RENEW_LEASES = Statement(
    "UPDATE flows_message AS m SET due = new.due FROM {new} WHERE m.id = new.id AND m.epoch = new.epoch",
    "id text, epoch int, due float8",
)
# Only the oldest message of an order key ever has a `due`, so workers need know nothing of order.
UNBLOCK_OLDEST = Statement(
    "UPDATE flows_message SET state = 'waiting', due = accepted WHERE state = 'blocked' AND seq IN "
    "(SELECT (SELECT min(m.seq) FROM flows_message m WHERE m.order_key = new.order_key) FROM {new})",
    "order_key bytea",
)
PUT_VALUES = Statement(
    "INSERT INTO flows_storedvalue ({names}) SELECT {names} FROM {new} WHERE true "
    "ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires = excluded.expires, overwritten = true",
    "key bytea, tenant text, value bytea, expires float8",
)
# A key with no value gets a row that has expired.
LOCK_VALUE = Statement(
    "INSERT INTO flows_storedvalue AS v (key, tenant, value, expires, holder, held_until, overwritten) "
    "VALUES (?, ?, ?, 0, ?, ?, false) ON CONFLICT (key) DO UPDATE "
    "SET holder = excluded.holder, held_until = excluded.held_until, overwritten = false "
    "WHERE coalesce(v.held_until, 0) <= ? OR v.holder = excluded.holder RETURNING value, expires"
)
UPDATE_VALUES = Statement(
    "UPDATE flows_storedvalue AS v SET value = CASE WHEN v.overwritten THEN v.value ELSE new.value END, "
    "expires = CASE WHEN v.overwritten THEN v.expires ELSE new.expires END, holder = NULL, held_until = NULL "
    "FROM {new} WHERE v.key = new.key AND v.holder = new.holder",
    "key bytea, holder text, value bytea, expires float8",
)
UNLOCK_VALUES = Statement(
    "UPDATE flows_storedvalue AS v SET holder = NULL, held_until = NULL FROM {new} "
    "WHERE v.key = new.key AND v.holder = new.holder",
    "key bytea, holder text",
)
RENEW_VALUE_LOCKS = Statement(
    "UPDATE flows_storedvalue AS v SET held_until = new.held_until FROM {new} "
    "WHERE v.key = new.key AND v.holder = new.holder",
    "key bytea, holder text, held_until float8",
)
ADD_REFUSALS = Statement(
    "INSERT INTO flows_refusalcount ({names}) SELECT {names} FROM {new} WHERE true "
    "ON CONFLICT (hour, tenant, flow, door, reason) DO UPDATE SET count = flows_refusalcount.count + excluded.count",
    "hour float8, tenant text, flow text, door text, reason text, count bigint",
)
ADD_ROLLUPS = Statement(
    "INSERT INTO flows_rollup ({names}) SELECT {names} FROM {new} WHERE true "
    "ON CONFLICT (span, tenant, start, flow, outcome, bucket) DO UPDATE "
    "SET count = flows_rollup.count + excluded.count, seconds = flows_rollup.seconds + excluded.seconds",
    "span int, tenant text, start float8, flow text, outcome text, bucket int, count bigint, seconds float8",
)
PUT_HEARTBEATS = Statement(
    "INSERT INTO flows_heartbeat ({names}) SELECT {names} FROM {new} WHERE true "
    "ON CONFLICT (process, role) DO UPDATE SET seen = excluded.seen",
    "process text, role text, seen float8",
)
# Unlike a plain read, this waits for a commit that is still under way.
LOCK_HEARTBEAT = Statement(
    "INSERT INTO flows_heartbeat AS h (process, role, seen) VALUES (?, ?, 0) "
    "ON CONFLICT (process, role) DO UPDATE SET seen = h.seen RETURNING seen"
)
# A larger message may have to wait for memory, or for a thread, so its first intent does not come with its claim.
SMALL_PAYLOAD = 65536
# A lease that has run out is due like any other message. A large payload is read later, within the memory budget.
# No IS NULL in the RETURNING clause: SQLite 3.40 answers it wrongly there.
CLAIM_DUE = Statement(
    "UPDATE flows_message SET state = 'running', due = ?, epoch = epoch + 1, attempts = attempts + 1, "
    f"first_write = CASE WHEN epoch = 0 AND version_id IS NULL AND length(payload) <= {SMALL_PAYLOAD} "
    "THEN ? ELSE first_write END, "
    "version_id = coalesce(version_id, ?) WHERE seq {among}(SELECT seq FROM flows_message "
    "WHERE lane = ? AND due <= ? ORDER BY due, seq LIMIT ? {skip_locked}){end_among} "
    "RETURNING seq, id, mode, epoch, attempts, accepted, version_id, dedup, order_key, last_delivery, awaits, "
    f"first_write, due, length(payload), CASE WHEN length(payload) <= {SMALL_PAYLOAD} THEN payload END"
)
REVISION_AND_OUTAGES = Statement(
    "SELECT NULL, NULL, revision FROM tenants_installation UNION ALL "
    "SELECT tenant, name, version FROM flows_farend WHERE outage IS NOT NULL"
)
ANY_PAST_DEADLINE = Statement("SELECT 1 FROM flows_correlation WHERE state = 'open' AND deadline < ? LIMIT 1")
LATEST_UNALERTED = Statement(
    "SELECT given_up FROM flows_message WHERE given_up IS NOT NULL AND (alerted IS NULL OR alerted < given_up) "
    "AND CAST(tenant AS text) = ? AND given_up >= ? ORDER BY given_up DESC LIMIT 1"
)
COUNT_RUNNING = Statement(
    "SELECT count(*) FROM flows_message WHERE lane = ? AND due > ? AND due <= ? AND state = 'running'"
)
# One step down the index for each flow, however long its backlog is.
FIRST_DUE_BY_FLOW = Statement(
    "WITH RECURSIVE lanes(lane) AS (SELECT min(lane) FROM flows_message WHERE due IS NOT NULL UNION ALL "
    "SELECT (SELECT min(m.lane) FROM flows_message m WHERE m.due IS NOT NULL AND m.lane > lanes.lane) "
    "FROM lanes WHERE lane IS NOT NULL) "
    "SELECT lane, (SELECT min(m.due) FROM flows_message m WHERE m.due IS NOT NULL AND m.lane = lanes.lane) "
    "FROM lanes WHERE lane IS NOT NULL"
)
