"""Looks for trouble every few seconds. It writes only when something has changed."""

import logging
from collections.abc import Callable
from functools import partial
from time import monotonic

from django.conf import settings

from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import Snapshot
from flows.monitoring import backlog
from flows.monitoring.incidents import disk, failing_flows, far_ends, queues, triggers
from flows.monitoring.incidents.table import Change, Look, save

log = logging.getLogger(__name__)
# Counting the queues reads every message in them, so it then rests a second for each so many.
_MESSAGES_A_SECOND, _LONGEST_REST = 1000, 300


def look_seconds() -> float:
    shortest: float = min(settings.FAREND_ALERT_AFTER, settings.FAREND_ALERT_QUEUE_AGE, settings.FAREND_ALERT_CALM)
    return min(max(shortest / 3, 0.1), 5.0)


class Lookout:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._flows = failing_flows.FailingFlows()
        self._next_count = 0.0

    async def look(self) -> None:
        await _review(self._node, self.changes)

    def changes(self, snapshot: Snapshot) -> list[Change]:
        look = Look(snapshot)
        changes = [
            *look.changes(far_ends.KIND, far_ends.findings(look)),
            *look.changes(triggers.KIND, triggers.findings(look)),
            *look.changes(failing_flows.KIND, self._flows.findings(look)),
        ]
        if monotonic() >= self._next_count:
            backlogs = backlog.count()
            messages = sum(each.queued + each.dead for each in backlogs.values())
            self._next_count = monotonic() + min(messages // _MESSAGES_A_SECOND, _LONGEST_REST)
            changes += look.changes(queues.KIND, queues.findings(look, backlogs))
        return changes


async def look_at_disk(node: Node) -> None:
    await _review(node, lambda snapshot: list(disk.changes(Look(snapshot))))


async def _review(node: Node, find: Callable[[Snapshot], list[Change]]) -> None:
    if node.is_out_of_touch() or not (changes := await node.store.read(find, node.snapshot)):
        return
    for before, row in await node.store.write(partial(save, changes=changes)):
        is_news = row.opened and (row.ended or not before or not before.opened)
        if is_news and not (row.kind == disk.KIND and row.tenant):
            whose = f" of {row.tenant}" * bool(row.tenant)
            log.warning("An incident%s has %s. %s", whose, "ended" if row.ended else "begun", row.reason)
