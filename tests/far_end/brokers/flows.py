"""Flows of one action, and flows that pass a trigger's events on to the receiver."""

from tests.far_end.flow_text import call, flow, step


def acting(name, action, arguments, connection="main", **keys):
    section = step("act", action=action, connection=connection, **{"with": arguments})
    return flow(name, section, **{"effects": ["connector"], "config": []} | keys)


def relaying(name, trigger, arguments, headers=None, connection="main", **keys):
    section = call(name, idempotency="keyed", **{"headers": headers} if headers else {})
    return flow(name, section, trigger=trigger, connection=connection, **{"with": arguments} | keys)


def failure(answer):
    return answer.status_code, answer.json()["detail"]
