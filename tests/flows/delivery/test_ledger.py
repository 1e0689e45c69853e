"""The real executor and ledger, over attempts that fail and crash, against a far end that counts its effects."""

import asyncio
import random
from collections import Counter
from unittest.mock import Mock

import pytest
from django.conf import settings

from connectors.calls import Call, CallFailed, Contract, Reply
from connectors.executor import Executor
from connectors.wire import AnswerLost, NeverSent
from flows.delivery.ledger.entries import load_entries, load_history, sealed
from flows.delivery.ledger.ledger import Ledger
from flows.delivery.queue import dead_letters
from flows.delivery.store.transaction import StoreDown
from flows.engine.errors import FlowError
from flows.models import Message
from tenants.models import Tenant
from tests.flows.delivery.stored import asking, state_of

pytestmark = pytest.mark.database


class Crash(BaseException):
    pass


class FarEnd:
    """`happens` says how each request goes. A request with a key that has taken effect takes none again."""

    def __init__(self, happens):
        self.happens = happens
        self.effects, self.keys, self.reads = Counter(), set(), 0

    async def send(self, tenant, method, url, headers, body, deadline, ceiling, tls, sending):
        if method == "GET":
            self.reads += 1
            return Reply(200, [], b"%d" % self.reads)
        what, key = self.happens(), dict(headers).get("Idempotency-Key")
        if what == "refused":
            raise NeverSent("refused")
        if what == "crash dialling":
            raise Crash
        await sending.begin()
        if what in ("ok", "lost", "crash", 303, 500, 503) and key not in self.keys:
            self.effects[url, body] += 1
            self.keys |= {key} - {None}
        if what == "crash":
            raise Crash
        if what in ("lost", "lost early"):
            raise AnswerLost("lost")
        return Reply(200 if what == "ok" else what, [], b"done")


def scripted(*script):
    return FarEnd(iter([*script, *["ok"] * 20]).__next__)


def write(place, idempotency="none", body=b"1"):
    return Call(place, Contract(True, idempotency), "POST", f"/{place}", [], body)


def attempt(table, far_end, *calls):
    """Each of `calls` is one, or makes one from the last reply. Gives the message's state."""
    table.now += settings.FAREND_LEASE
    [claim] = table.take()
    ledger = Ledger(table, Mock(), claim.message, claim.epoch, load_history(claim.message))
    executor = Executor(far_end, None, claim.message, float("inf"), 1000, ledger)

    async def run():
        if blocker := ledger.blocker():
            raise blocker
        reply = None
        for call in calls:
            reply = await executor.call(call(reply) if callable(call) else call)

    try:
        run().send(None)
    except StopIteration:
        table.settle(claim, None)
    except (CallFailed, FlowError):
        table.settle(claim, "parked" if ledger.unsettled else "waiting", wait=0, entries=sealed(ledger.pending))
    except Crash:
        pass
    return state_of(claim.message)


@pytest.fixture
def message(table):
    Tenant.objects.create(slug="acme")
    return table.admit(asking()).message


def test_a_finished_write_is_not_sent_again(table, message):
    far_end = scripted("ok", "refused")
    assert [attempt(table, far_end, write("charge"), write("ship")) for _ in range(2)] == ["waiting", None]
    assert far_end.effects == {("/charge", b"1"): 1, ("/ship", b"1"): 1}


def test_a_read_before_a_finished_write_is_recalled(table, message):
    far_end, read = scripted("ok", "refused"), Call("price", Contract(False, "inherent"), "GET", "/price", [], None)
    for _ in range(2):
        state = attempt(table, far_end, read, lambda price: write("charge", body=price.body), write("ship"))
    assert (state, far_end.reads, far_end.effects["/charge", b"1"]) == (None, 1, 1)


def test_a_read_before_no_write_is_made_afresh(table, message):
    far_end, read = scripted("refused"), Call("price", Contract(False, "inherent"), "GET", "/price", [], None)
    for _ in range(2):
        attempt(table, far_end, read, lambda price: write("charge", body=price.body))
    assert far_end.effects == {("/charge", b"2"): 1}


@pytest.mark.parametrize(
    ("idempotency", "first", "body", "state", "effects"),
    [
        ("none", "refused", b"2", None, 1),
        ("none", "crash dialling", b"2", None, 1),
        ("none", 400, b"2", None, 1),
        ("none", "crash", b"1", "parked", 1),
        ("keyed", "lost", b"1", None, 1),
        ("keyed", "crash", b"1", None, 1),
        ("keyed", "lost", b"2", "parked", 1),
        ("inherent", "lost", b"2", None, 2),
    ],
)
def test_a_second_attempt_goes_by_the_first(table, message, idempotency, first, body, state, effects):
    far_end = scripted(first)
    attempt(table, far_end, write("pay", idempotency))
    assert attempt(table, far_end, write("pay", idempotency, body)) == state
    assert far_end.effects.total() == effects


def test_a_finished_write_that_would_now_differ_parks(table, message):
    far_end = scripted("ok", "refused")
    attempt(table, far_end, write("charge"), write("ship"))
    assert attempt(table, far_end, write("charge", body=b"2"), write("ship")) == "parked"
    assert far_end.effects == {("/charge", b"1"): 1}


@pytest.mark.parametrize("seed", range(20))
def test_every_write_takes_effect_once_if_the_person_tells_the_truth(table, message, seed):
    chance = random.Random(seed)
    far_end = FarEnd(
        lambda: chance.choice(
            ["ok", "ok", "ok", "refused", "lost", "lost early", "crash", "crash dialling", 303, 429, 500, 503]
        )
    )
    kinds = {f"w{number}": chance.choice(["none", "keyed"]) for number in range(6)}
    while state := attempt(table, far_end, *(write(*each) for each in kinds.items())):
        if state == "parked":
            [doubt] = dead_letters.open_to_reply(dead_letters.find(message))
            (dead_letters.resolve if far_end.effects[f"/{doubt.place}", b"1"] else dead_letters.retry)([message])
            table.now = max(table.now, Message.objects.get().due)
    assert far_end.effects == {(f"/{place}", b"1"): 1 for place in kinds}


@pytest.mark.parametrize("refusal", [400, 409, 429, "refused"])
def test_no_refusal_ends_the_doubt_about_a_keyed_write(table, message, refusal):
    far_end = scripted("lost", refusal)
    states = [attempt(table, far_end, write("pay", "keyed", body)) for body in (b"1", b"1", b"2")]
    assert (states, far_end.effects) == (["waiting", "waiting", "parked"], {("/pay", b"1"): 1})


def test_a_failed_commit_does_not_take_back_an_intent_that_followed_it(table):
    claim, troubles = table.admit(asking(queued=False, first_write="each[0]/pay")), [None, StoreDown("reset")]

    async def submit(handler, item):
        await asyncio.sleep(0)
        if trouble := troubles.pop():
            raise trouble
        table.run(handler, [item])

    ledger, far_end = Ledger(Mock(submit=submit), Mock(), claim.message, 1, []), scripted("lost", "lost")
    ledger.expect(claim.first_write, claim.made)
    executor = Executor(far_end, None, claim.message, float("inf"), 1000, ledger)
    # The second element connects first, so its commit takes the claim's intent back.
    calls = [executor.call(write(f"each[{index}]/pay")) for index in (1, 0)]
    for call in calls:
        call.send(None)
    for call, error in zip(calls, (FlowError, CallFailed), strict=True):
        with pytest.raises(error):
            call.send(None)
    table.settle(claim, "parked", entries=sealed(ledger.pending))

    assert far_end.effects == {("/each[0]/pay", b"1"): 1}
    assert {place: entry.kind for place, entry in load_entries(claim.message).items()} == {"each[0]/pay": "intent"}


def test_a_holder_that_was_paused_after_its_claim_does_not_send_on_that_claims_intent(table):
    claim, far_end = table.admit(asking(queued=False, first_write="pay")), scripted()
    table.now += settings.FAREND_LEASE
    assert len(table.take()) == 1
    ledger = Ledger(table, Mock(), claim.message, 1, [])
    ledger.expect(claim.first_write, claim.made - settings.FAREND_LEASE)

    with pytest.raises(FlowError, match="taken this message over"):
        Executor(far_end, None, claim.message, float("inf"), 1000, ledger).call(write("pay")).send(None)
    assert not far_end.effects
