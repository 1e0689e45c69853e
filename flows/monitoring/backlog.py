"""What waits in each flow: for a worker, or for a person."""

from collections import defaultdict
from dataclasses import dataclass
from threading import Lock
from time import monotonic

from django.db.models import Count, Min

from flows.models import Message
from flows.models.message import State

# A count is reused for a second for each so many messages, so that pages and scrapes cannot keep the database busy.
MESSAGES_A_SECOND = 20_000


@dataclass
class Backlog:
    """`queued` counts messages that wait, back off or run. `oldest` is when the first of them was accepted."""

    queued: int = 0
    oldest: float | None = None
    dead: int = 0


class _Latest:
    def __init__(self) -> None:
        self._lock = Lock()
        self._by_flow: dict[str, Backlog] = {}
        self._good_until = 0.0

    def __call__(self) -> dict[str, Backlog]:
        with self._lock:
            if monotonic() >= self._good_until:
                self._by_flow = count()
                messages = sum(each.queued + each.dead for each in self._by_flow.values())
                self._good_until = monotonic() + messages // MESSAGES_A_SECOND
            return self._by_flow


def count() -> dict[str, Backlog]:
    """By TENANT/FLOW. Each query's first condition is that of a partial index, which leaves finished messages out."""
    by_flow: dict[str, Backlog] = defaultdict(Backlog)
    due = Message.objects.filter(due__isnull=False)
    blocked = Message.objects.filter(order_key__isnull=False, order_key__gt=b"", state=State.BLOCKED)
    firsts = []
    for messages in (due, blocked):
        for full_name, number, first in messages.values_list("lane").annotate(number=Count("*"), first=Min("seq")):
            by_flow[full_name].queued += number
            firsts.append(first)
    for name, accepted in Message.objects.filter(seq__in=firsts).order_by("-accepted").values_list("lane", "accepted"):
        by_flow[name].oldest = accepted
    dead = Message.objects.filter(given_up__isnull=False)
    for tenant, flow, number in dead.values_list("tenant", "flow").annotate(number=Count("*")):
        by_flow[f"{tenant}/{flow}"].dead = number
    return dict(by_flow)


backlogs = _Latest()
