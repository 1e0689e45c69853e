"""Drives the message table as a node does, but in this thread and on a clock that the test moves."""

from flows.delivery.ids import new_id
from flows.delivery.incoming import Incoming
from flows.delivery.queue.admission import Admission, admit
from flows.delivery.queue.claims import Ask, Claim, claim_due
from flows.delivery.queue.settlement import NextState, Settlement, settle
from flows.delivery.store.session import writing
from flows.delivery.store.sql import JournalRow
from flows.models import Message

FLOW = "acme/orders"


def asking(queued=True, body=b"{}", **fields):
    payload = Incoming("http", "application/json", body, identity=fields.get("identity")).sealed()
    return Admission(new_id(), "acme", "orders", FLOW, queued, payload, **fields)


def row(outcome="delivered"):
    return JournalRow(new_id(), "acme", "orders", 1, "http", outcome, 200, 1.0, 0.1, False, None, None, None, None, b"")


def state_of(message):
    return Message.objects.filter(id=message).values_list("state", flat=True).first()


class Table:
    def __init__(self):
        self.now = 1000.0

    def run(self, handler, items):
        with writing() as session:
            session.now = self.now
            return handler(session, items)

    def admit(self, *admissions):
        results = self.run(admit, list(admissions))
        return results if len(results) > 1 else results[0]

    def take(self, count=100, cap=None):
        return [
            Claim(each.id, each.epoch, each.attempts, each.accepted, each.mode, bool(each.dedup), each.order_key)
            for each in self.run(claim_due, Ask(FLOW, count, cap))
        ]

    def settle(self, claim, state, wait=60.0, side_effects=None, **fields):
        self.run(settle, [Settlement(row(), claim, NextState(state, wait, **fields), side_effects)])

    async def submit(self, handler, item):
        """What a ledger asks of a Store."""
        self.run(handler, [item])
