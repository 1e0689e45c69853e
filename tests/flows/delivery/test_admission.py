"""What a message gets when it asks for a row."""

import pytest
from django.conf import settings

from flows.delivery.incoming import unsealed
from flows.delivery.queue.claims import Claim
from flows.models import Delivery, Effect, Message
from tests.flows.delivery.stored import asking, row, state_of

pytestmark = pytest.mark.database


def test_of_equal_keys_in_one_batch_only_one_is_new_and_has_a_receipt(table):
    batch = [asking(dedup=b"k", row=row("queued")) for _ in range(3)]
    results = table.admit(*batch)
    [first] = [result for result in results if isinstance(result, Claim)]
    assert {(each.verdict, each.message) for each in results if each is not first} == {("queued", first.message)}
    assert (Message.objects.count(), Delivery.objects.count()) == (1, 1)


@pytest.mark.parametrize(
    ("ended", "answer", "queued", "verdict", "then"),
    [
        ("done", b"stored", False, "replay", "done"),
        ("done", None, True, "queued", "done"),
        ("parked", None, False, "parked", "parked"),
        ("parked", None, True, "parked", "parked"),
        ("waiting", None, True, "queued", "waiting"),
        ("dead", None, True, "revived", "waiting"),
        ("open", None, True, "revived", "waiting"),
    ],
)
def test_a_duplicate_learns_what_became_of_the_first(table, ended, answer, queued, verdict, then):
    claim = table.admit(asking(queued, dedup=b"k"))
    claim = table.take()[0] if queued else claim
    table.settle(claim, ended, answer=answer)
    found = table.admit(asking(queued, dedup=b"k"))
    assert (found.verdict, found.message, found.answer) == (verdict, claim.message, answer)
    assert state_of(claim.message) == then


def test_a_resend_after_a_failure_is_the_next_attempt_with_its_own_body(table):
    first = table.admit(asking(False, b"wrong", dedup=b"k"))
    table.settle(first, "open")
    second = table.admit(asking(False, b"right", dedup=b"k"))
    assert (second.message, second.attempt) == (first.message, 2)
    assert unsealed(Message.objects.get().payload).body == b"right"


def test_a_running_message_is_taken_over_only_when_its_lease_has_ended(table):
    first = table.admit(asking(False, b"first", dedup=b"k"))
    assert table.admit(asking(False, dedup=b"k")).verdict == "busy"
    table.now += settings.FAREND_LEASE
    second = table.admit(asking(False, b"second", dedup=b"k"))
    assert (second.message, second.epoch) == (first.message, first.epoch + 1)
    assert unsealed(Message.objects.get().payload).body == b"first"


def test_an_expired_key_is_new_again_and_has_no_ledger(table):
    first = table.admit(asking(False, dedup=b"k"))
    table.settle(first, "open", wait=10, entries=b"ledger")
    assert Effect.objects.count() == 1
    table.now += 10
    second = table.admit(asking(False, dedup=b"k"))
    assert (second.message == first.message, second.attempt, Effect.objects.count()) == (False, 1, 0)


@pytest.mark.parametrize(("identity", "verdict"), [("row 1", "same"), ("row 2", "revived")])
def test_a_source_that_repeats_itself_revives_no_dead_letter(table, identity, verdict):
    table.admit(asking(dedup=b"k", identity="row 1"))
    table.settle(table.take()[0], "dead")
    assert table.admit(asking(dedup=b"k", identity=identity)).verdict == verdict


def test_a_revived_message_that_had_left_its_order_joins_the_end(table):
    first = table.admit(asking(dedup=b"1", order_key=b"o"))
    table.settle(table.take()[0], "open")
    second = table.admit(asking(dedup=b"2", order_key=b"o"))
    assert table.admit(asking(dedup=b"1", order_key=b"o")).verdict == "revived"
    assert (state_of(second.message), state_of(first.message)) == ("waiting", "blocked")
