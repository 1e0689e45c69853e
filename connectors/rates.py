"""A connection's rate limit. Every process reserves its calls in one row, so that the limit holds across them all."""

from collections.abc import Sequence
from math import ceil

from django.db import Error
from django.db.models.functions import Now

from connectors.models.connection import Connection, Turns
from connectors.transactions import transact
from connectors.wire import NeverSent, TurnWanted
from flows.language.program import RateLimit

# Calls take uneven times to arrive, so the window is a little wider than the one that the far end counts in.
_MARGIN, _LONGEST_MARGIN = 0.1, 0.25
# Turns that lie close together are kept as one entry, so that the row stays small at any rate.
_ENTRIES = 200


def reserve(taken: list[list[float]], limit: RateLimit, now: float, patience: float) -> float:
    """The seconds until the next free turn. Unless that is too late, it joins `taken`: times, each with a count."""
    window = limit.seconds + min(limit.seconds * _MARGIN, _LONGEST_MARGIN)
    while taken and taken[0][0] + window <= now:
        del taken[0]
    turn, count = now, 0.0
    for time, calls in reversed(taken):
        if (count := count + calls) >= limit.count:
            turn = time + window
            break
    if turn - now <= patience:
        step = window / _ENTRIES
        if taken and ceil(turn / step) <= ceil(taken[-1][0] / step):
            taken[-1] = [max(turn, taken[-1][0]), taken[-1][1] + 1]
        else:
            taken.append([turn, 1])
    return turn - now


def reserve_all(now: float, wanted: Sequence[TurnWanted]) -> list[float]:
    """Within a transaction. `now` is on the database's clock."""
    rows = {pk: _locked(pk) for pk in sorted({each.connection for each in wanted})}
    waits = [reserve(rows[each.connection], each.limit, now, each.patience) for each in wanted]
    for pk, taken in rows.items():
        Turns.objects.filter(pk=pk).update(taken=taken)
    return waits


async def reserve_alone(wanted: TurnWanted) -> float:
    """For a process with no writer to share a commit with, such as a dry run's."""

    def reserve_one() -> float:
        clock = Connection.objects.annotate(now=Now()).values_list("now", flat=True).first()
        return reserve_all(clock.timestamp(), [wanted])[0] if clock else 0.0

    try:
        return await transact(reserve_one)
    except Error as error:
        raise NeverSent("the rate limit cannot be kept while the database is unavailable") from error


def _locked(pk: int) -> list[list[float]]:
    row = Turns.objects.select_for_update().filter(pk=pk).values_list("taken", flat=True)
    if (taken := row.first()) is None and Connection.objects.filter(pk=pk).exists():
        Turns.objects.bulk_create([Turns(pk=pk)], ignore_conflicts=True)
        taken = row.first()
    return taken or []
