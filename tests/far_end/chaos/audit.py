"""The promises, checked against what the far end saw. Each check gives a line for every breach."""

from collections import defaultdict

from tests.far_end.chaos.traffic import IDEMPOTENCY, REFUSED, WRITES


def breaches(messages, arrivals, dead_letters):
    """`messages` were all accepted. `dead_letters` are the numbers of those that `dead_letters list` shows."""
    by_write = defaultdict(list)
    for arrival in arrivals:
        by_write[arrival.number, arrival.step].append(arrival)
    return [
        *_lost(messages, by_write, dead_letters),
        *_repeated(by_write),
        *_changed(by_write),
        *_out_of_order(messages, arrivals),
    ]


def _lost(messages, by_write, dead_letters):
    for message in messages:
        number, writes = message.number, WRITES[message.kind]
        applied = [step for step in writes if any(arrival.applied for arrival in by_write.get((number, step), ()))]
        wanted = writes[: writes.index(REFUSED)] if message.doomed else writes
        if applied != wanted:
            yield f"incomplete: message {number} ({message.flow}) made the writes {applied}, not {wanted}"
        if message.doomed and number not in dead_letters:
            yield f"lost: message {number} was refused by the far end, and is no dead letter"
        if number in dead_letters and not message.doomed:
            yield f"given up: message {number} ({message.flow}) is a dead letter for no cause"


def _repeated(by_write):
    for (number, step), arrivals in by_write.items():
        if IDEMPOTENCY[step] == "none" and (count := sum(arrival.applied for arrival in arrivals)) > 1:
            yield f"twice: {step} of message {number} took effect {count} times"


def _changed(by_write):
    """Only while every sending has been declined may a keyed write change, and then its key changes with it."""
    bodies = {}
    for (number, step), arrivals in by_write.items():
        if IDEMPOTENCY[step] != "keyed":
            continue
        binding = None
        for arrival in arrivals:
            if arrival.key is None or bodies.setdefault(arrival.key, (step, arrival.body)) != (step, arrival.body):
                yield f"key: {step} of message {number} has no key of its own"
            if binding and binding != (arrival.key, arrival.body):
                yield f"changed: {step} of message {number} was repeated with another key or body"
            if not arrival.declined:
                binding = binding or (arrival.key, arrival.body)


def _out_of_order(messages, arrivals):
    accounts = {message.number: message.account for message in messages if message.account}
    latest = {}
    for arrival in arrivals:
        if account := accounts.get(arrival.number):
            if arrival.number < latest.setdefault(account, arrival.number):
                yield f"order: {arrival.step} of message {arrival.number} came after message {latest[account]} began"
            latest[account] = max(latest[account], arrival.number)
