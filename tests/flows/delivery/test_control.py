import time

import pytest

from flows.delivery.queue import control, waiting
from flows.delivery.store.transaction import LeaseLost
from flows.models import Decision, Message
from tests.flows.delivery.stored import asking, state_of

pytestmark = pytest.mark.database


def cancel_all():
    return control.cancel(waiting.explained(waiting.queued()))


def test_no_batch_sets_free_a_message_that_a_later_one_will_cancel(table, monkeypatch):
    monkeypatch.setattr(control, "BATCH", 2)
    table.admit(*(asking(order_key=b"k") for _ in range(5)))
    first, seen = Message.objects.earliest("seq").id, []
    record = control.record_each_flow

    def after_a_batch(*arguments):
        seen.append(list(Message.objects.filter(state="waiting").values_list("id", flat=True)))
        record(*arguments)

    monkeypatch.setattr(control, "record_each_flow", after_a_batch)
    assert cancel_all() == (5, 0)
    assert (seen, Decision.objects.count()) == ([[first], [first], []], 5)


def test_a_message_that_is_claimed_after_it_was_chosen_is_left_alone(table):
    table.now = time.time()
    message = table.admit(asking()).message
    chosen = list(waiting.explained(waiting.queued()))
    table.take()
    assert (control.cancel(chosen), state_of(message)) == ((0, 1), "running")


def test_a_lease_that_has_run_out_is_cancelled_and_its_holder_cannot_commit(table):
    message = table.admit(asking(dedup=b"k")).message
    [claim] = table.take()
    assert cancel_all() == (1, 0)
    with pytest.raises(LeaseLost):
        table.settle(claim, "waiting")
    assert state_of(message) == "open"


def test_a_sync_callers_message_is_not_in_the_queue(table):
    message = table.admit(asking(queued=False, dedup=b"k")).message
    assert (cancel_all(), state_of(message)) == ((0, 0), "running")


def test_a_source_that_lists_a_cancelled_message_again_does_not_revive_it_but_a_sender_does(table):
    table.admit(asking(dedup=b"k"))
    cancel_all()
    assert table.admit(asking(dedup=b"k", remember=60.0)).verdict == "same"
    assert table.admit(asking(dedup=b"k")).verdict == "revived"
