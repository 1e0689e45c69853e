"""The commit that ends an attempt, and the claims that begin one."""

import random

import pytest
from django.conf import settings

from flows.delivery.queue.settlement import SideEffects
from flows.delivery.queue.values import ValueChanges
from flows.delivery.store.transaction import KeyBusy, LeaseLost
from flows.models import Delivery, Effect, Message, StoredValue
from tests.flows.delivery.stored import asking, state_of

pytestmark = pytest.mark.database


def leaving(claim, forks=()):
    return SideEffects(
        claim.message, list(forks), ValueChanges("acme", "", [(b"key", b"value", None)], frozenset()), [], None, True
    )


def test_an_attempt_that_was_taken_over_commits_nothing(table):
    table.admit(asking())
    [stale] = table.take()
    table.now += settings.FAREND_LEASE
    [current] = table.take()
    with pytest.raises(LeaseLost):
        table.settle(stale, None, side_effects=leaving(stale, [asking()]))
    assert (Delivery.objects.count(), StoredValue.objects.count(), Message.objects.count()) == (0, 0, 1)
    table.settle(current, None, side_effects=leaving(current, [fork := asking()]))
    assert (Delivery.objects.count(), StoredValue.objects.count(), Message.objects.get().id) == (1, 1, fork.id)


def test_a_fork_whose_key_is_in_use_holds_the_whole_commit_back(table):
    table.admit(asking(False, dedup=b"k"))
    claim = table.admit(asking(False, dedup=b"parent"))
    with pytest.raises(KeyBusy):
        table.settle(claim, "done", side_effects=leaving(claim, [asking(dedup=b"k")]))
    assert (state_of(claim.message), StoredValue.objects.count()) == ("running", 0)


@pytest.mark.parametrize(
    ("state", "payload", "ledger"),
    [
        ("done", False, False),
        ("open", False, True),
        ("waiting", True, True),
        ("dead", True, True),
        ("parked", True, True),
    ],
)
def test_only_what_a_later_attempt_needs_is_kept(table, state, payload, ledger):
    claim = table.admit(asking(False, dedup=b"k"))
    Effect.objects.create(message=claim.message, entries=b"earlier")
    table.settle(claim, state)
    assert (Message.objects.get().payload is not None, Effect.objects.exists()) == (payload, ledger)


def test_a_retry_is_not_taken_before_its_time(table):
    table.admit(asking())
    table.settle(table.take()[0], "waiting", wait=30)
    table.now += 29
    assert table.take() == []
    table.now += 1
    assert [claim.attempt for claim in table.take()] == [2]


def test_a_cap_counts_what_other_workers_run(table):
    table.admit(*(asking() for _ in range(5)))
    assert [len(table.take(2, cap=3)) for _ in range(3)] == [2, 1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_messages_of_an_order_key_end_in_order_whatever_fails(table, seed):
    chance, accepted, ended, running = random.Random(seed), [], [], []
    while len(ended) < 30:
        if len(accepted) < 30:
            new = asking(order_key=chance.choice([b"a", b"b", b"c"]))
            accepted.append((new.order_key, table.admit(new).message))
        running += table.take(chance.randint(0, 3))
        assert len({claim.order_key for claim in running}) == len(running)
        if running and chance.random() < 0.7:
            claim = running.pop(chance.randrange(len(running)))
            state = chance.choice([None, "done", "waiting"])
            table.settle(claim, state, wait=0)
            ended += [(claim.order_key, claim.message)] * (state != "waiting")
    assert sorted(ended, key=lambda each: each[0]) == sorted(accepted, key=lambda each: each[0])
