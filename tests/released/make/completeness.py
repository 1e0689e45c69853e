"""Refuses fixtures that lack one of something."""

import json
from collections import defaultdict
from itertools import combinations

from tests.released.make.release import STRUCT_NAMES

# Tables of libraries, which Farend has no use for. django_q_task holds only jobs that failed.
UNUSED_TABLES = {
    *("auth_group", "auth_group_permissions", "auth_user_groups", "auth_user_user_permissions"),
    *("axes_accessattemptexpiration", "axes_accessfailurelog", "axes_accesslog", "django_q_task"),
}
STATES = {
    "flows_message": {"waiting", "blocked", "running", "open", "dead", "parked", "done"},
    "flows_correlation": {"open", "settled", "overdue", "cancelled"},
}
ENTRY_KINDS = {
    *("read", "intent", "done", "changed", "renamed", "kept"),
    *("asked", "given", "void", "forked", "anew", "outline"),
}
PACKED_KINDS = {"bytes", "decimal", "instant", "date", "nodes", "document", "element"}


def check(site, tables, sequel):
    assert site.sql("SELECT 1 FROM flows_delivery WHERE hex(substr(detail, 1, 4)) = '28B52FFD'"), "none is compressed"
    assert len(site.sql("SELECT DISTINCT substr(payload, 1, 4) FROM flows_message WHERE payload IS NOT NULL")) == 2
    assert {name for name, rows in tables.items() if not rows} == UNUSED_TABLES
    for table, states in STATES.items():
        assert {row["state"] for row in tables[table].values()} == states, table
    assert {key for each in _objects(tables) for key in each} >= PACKED_KINDS
    assert sequel["moved"] and {each["state"] for each in sequel["ended"]} == {"done", None}
    assert any(each["answer"] for each in sequel["ended"])

    structs = defaultdict(list)
    for each in _objects(tables):
        if "struct" in each:
            structs[each["struct"]].append(each)
    assert set(structs) == STRUCT_NAMES
    assert {entry["kind"] for entry in structs["Entry"]} == ENTRY_KINDS
    for name, samples in structs.items():
        values = {field: [sample[field] for sample in samples] for field in samples[0]}
        assert not (unset := [field for field in values if not any(values[field])]), f"{name} never has {unset}"
        for one, other in combinations(values, 2):
            assert json.dumps(values[one]) != json.dumps(values[other]), f"{name}.{one} always equals {other}"


def _objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _objects(item)
