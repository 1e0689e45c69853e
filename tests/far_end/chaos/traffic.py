"""The messages of a run, and the flows that they go through."""

import re
from dataclasses import dataclass

# Each write's name is its step, and its path at the far end.
IDEMPOTENCY = {
    "charge": "none",
    "reserve": "keyed",
    "record": "inherent",
    **dict.fromkeys(["line0", "line1", "line2"], "none"),
    "notify": "none",
    "invoice": "keyed",
    "index": "inherent",
    "audit": "none",
}
WRITES = {"sync": list(IDEMPOTENCY), "queued": list(IDEMPOTENCY), "ordered": ["charge", "reserve", "record"]}
FORKED = "audit"
REFUSED = "reserve"
CHECKED = "notify"

_QUEUE = "mode: queue\nqueue_backoff: 20ms"
_MODES = {"sync": "", "queued": _QUEUE, "ordered": _QUEUE + '\nqueue_order_key: "{{ $.account }}"'}
_TOP = """---
flow: {name}
effects: [http_egress, kv_read, kv_write]
config: [RECEIVER]
dedup_key: "{{{{ $.number }}}}"
{frontmatter}
---

## Step: quote
> The far end gives another price each time, so only the ledger can keep the writes of two attempts the same.
> Half of the messages go without, so that they begin with an unsafe write.
endpoint: "{{{{ ctx.RECEIVER }}}}/quote"
method: GET
into: quote
when: $.number % 400 < 200

## Step: note
```assign
number = $.number
```
"""
_WRITE = """
{heading} Step: {step}
endpoint: "{{{{ ctx.RECEIVER }}}}/{step}"
method: {method}
idempotency: {idempotency}
into: {step}{check}
```compose
{{ number: $.number, price: assigns.quote.price, reference: uuid(), at: now() }}
```
"""
_LINES = """
## Step: lines
```foreach
over: [0, 1, 2]
do: one-line
concurrency: 3
```
"""
# Every message adds itself to one stored value.
_COUNT = """
## Step: look
kv_get: tally
into: tally

## Step: count
kv_put: tally
kv_value: { count: "{{ (assigns.tally.count ?? 0) + 1 }}" }
"""
_ONE_LINE = """
## Subflow: one-line
### Step: line
endpoint: "{{ ctx.RECEIVER }}/line{{ item }}"
```compose
{ number: assigns.number, price: assigns.quote.price }
```
"""
_FIND = """
## Subflow: find
### Step: search
endpoint: "{{ ctx.RECEIVER }}/search?{{ assigns.sent.number }}"
method: GET
"""
TALLY = "flow: tally\neffects: [kv_read]\n\n## Step: look\nkv_get: tally\n"
_FORK = """
## Step: hand-over
```fork
later
```

## Step: answer
```compose
{ number: $.number, receipt: assigns.charge.receipt }
```

## Subflow: later
"""


@dataclass
class Message:
    """`account` is its order key, if it has one. The far end never lets a `doomed` one past the step REFUSED."""

    number: int
    door: str
    kind: str
    account: str | None = None
    doomed: bool = False

    @property
    def flow(self):
        return flow_name(self.door, self.kind)

    @property
    def body(self):
        return {"number": self.number, "account": self.account or ""}


def flow_name(door, kind):
    return f"{door}-{kind}"


def flow_text(sender, kind):
    frontmatter = "\n".join(filter(None, [_MODES[kind], sender.frontmatter(kind)]))
    text = _TOP.format(name=flow_name(sender.door, kind), frontmatter=frontmatter)
    for step in WRITES[kind]:
        text += _LINES * (step == "line0") if step.startswith("line") else _write(step, "##") * (step != FORKED)
    return text + _COUNT + (_FORK + _write(FORKED, "###") + _ONE_LINE + _FIND) * (FORKED in WRITES[kind])


def step_at(place):
    """The write that a place stands for."""
    return re.sub(r"lines\[(\d)\]/line", r"line\1", place)


def plan(count, senders, callers, rng):
    """A list of messages for each caller.

    A caller keeps to one door, so that a slow door does not calm the others. It has an account to itself, so that
    the account's messages have an order.
    """
    doors = [senders[caller % len(senders)] for caller in range(callers)]
    turns = rng.choices(range(callers), [sender.share for sender in doors], k=count)
    plans = [[] for _ in range(callers)]
    for number, caller in enumerate(turns):
        sender = doors[caller]
        message = Message(number, sender.door, rng.choice(sender.kinds))
        if message.kind == "ordered":
            message.account = f"{sender.door}-{caller}"
        message.doomed = message.kind == "queued" and rng.random() < 0.01
        plans[caller].append(message)
    return plans


def _write(step, heading):
    method = "PUT" if IDEMPOTENCY[step] == "inherent" else "POST"
    check = "\non_unknown: { check: find, after: 500ms }" * (step == CHECKED)
    return _WRITE.format(heading=heading, step=step, method=method, idempotency=IDEMPOTENCY[step], check=check)
