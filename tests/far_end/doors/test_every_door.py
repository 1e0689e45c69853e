"""The same cases through every door."""

import importlib
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.far_end.receiver import Answer
from tests.support import eventually

ADAPTERS = sorted(path.stem for path in Path(__file__).with_name("adapters").glob("*.py"))
ORDER = {"id": "00420", "note": "Două cutii", "password": "correct-horse"}

FLOW = """
flow: orders
effects: [http_egress]
config: [RECEIVER]
max_size: 2KiB
dedup_key: "{{ ROOT.id }}"
FRONTMATTER

## Step: check
```validate
ROOT.note != "bad" | "the note is bad" | syntactic
```

## Step: send
endpoint: "{{ ctx.RECEIVER }}/orders"
```compose
{ id: ROOT.id, note: ROOT.note, password: ROOT.password }
```

## Step: answer
```compose
{ id: "done" }
```

## Fault: alert
endpoint: "{{ ctx.RECEIVER }}/alerts"
into: alerted
```compose
{ id: ROOT.id, step: error.step, kind: error.kind }
```
"""


@pytest.fixture(scope="module", params=ADAPTERS)
def served(request, workshop):
    """A door's adapter, and an installation that serves it."""
    adapter = importlib.import_module(f"tests.far_end.doors.adapters.{request.param}").Adapter
    installation = workshop.installation()
    adapter.start(installation)
    yield adapter, installation
    installation.close()


@pytest.fixture
def door(served, receiver):
    adapter, installation = served
    server = installation.servers[0] if installation.servers else adapter.start(installation)
    tenant = installation.tenant(receiver)
    tenant.publish(FLOW.replace("ROOT", adapter.root).replace("FRONTMATTER", adapter.frontmatter), files=adapter.files)
    door = adapter(tenant, server)
    yield door
    door.close()
    print(server.log[-3000:])


def send(door, **changes):
    return door.send(ORDER | changes, door.tenant.key)


def delivered_row(door):
    [row] = [row for row in door.tenant.journal() if row["outcome"] == "delivered"]
    return door.tenant.show(row["id"])


def test_the_gate_lets_in_only_a_key_that_covers_the_flow(door, receiver):
    installation, slug = door.tenant.installation, door.tenant.slug
    narrow = installation.run("key", "add", slug, "--flow", "invoices").stdout.strip()
    for_the_api = installation.run("key", "add", slug, "--can", "read,publish,operate,configure").stdout.strip()
    installation.settle()

    verdicts = [door.send(ORDER, key).verdict for key in (None, door.tenant.key[:-4] + "xxxx", narrow, for_the_api)]

    assert verdicts == ["unauthorized", "unauthorized", "forbidden", "forbidden"]
    assert (receiver.seen(), door.tenant.journal()) == ([], [])


def test_a_message_over_the_ceiling_is_refused_and_the_next_one_is_served(door, receiver):
    assert send(door, note="x" * 3000).verdict == "too_large"
    assert receiver.seen() == []
    assert send(door, note="x" * 1000).verdict == "delivered"
    assert receiver.only().json()["note"] == "x" * 1000


def test_a_duplicate_reaches_the_far_end_once(door, receiver):
    first, second = send(door), send(door, note="again")

    assert (first.verdict, second.verdict) == ("delivered", "delivered")
    assert second.text == first.text
    assert receiver.only().json() == ORDER
    assert "replayed" in [row["outcome"] for row in door.tenant.journal()]


def test_the_fault_sequence_runs_and_the_sender_learns_whose_fault_it_was(door, receiver):
    receiver.answer(400, path="/orders")

    rejected, failed = send(door, id="a", note="bad"), send(door, id="b")

    assert (rejected.verdict, failed.verdict) == ("rejected", "failed")
    assert "the note is bad" in rejected.text
    assert [alert.json() for alert in receiver.seen("/alerts")] == [
        {"id": "a", "step": "check", "kind": "validation"},
        {"id": "b", "step": "send", "kind": "fatal"},
    ]


def test_secrets_reach_the_far_end_but_not_the_journal(door, receiver):
    assert send(door).verdict == "delivered"

    assert receiver.only().json()["password"] == ORDER["password"]
    shown = json.dumps([door.tenant.show(row["id"]) for row in door.tenant.journal()])
    assert "00420" in shown
    assert ORDER["password"] not in shown and door.tenant.key not in shown


def test_the_journal_row_names_the_door_and_shows_what_the_far_end_saw(door, receiver):
    send(door, password="")

    row = delivered_row(door)
    assert (row["door"], row["flow"], row["version"], row["dedup_key"]) == (door.name, "orders", 1, "00420")
    assert [step["place"] for step in row["steps"]] == ["check", "send", "answer"]
    assert row["calls"][0]["sent"]["body"].encode() == receiver.only().body


def test_shutdown_lets_a_running_delivery_finish(door, receiver):
    receiver.answer(Answer(hold=True))
    with ThreadPoolExecutor() as pool:
        told = pool.submit(send, door)
        try:
            receiver.wait_for(1)
            door.server.signal(signal.SIGTERM)
            eventually(lambda: not accepts_connections(door.server), what="intake to stop")
        finally:
            receiver.release()
        assert told.result().verdict == "delivered"

    assert door.server.wait() == 0
    assert receiver.only().json() == ORDER
    assert delivered_row(door)["door"] == door.name


def accepts_connections(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) == 0


def test_a_canary_shares_the_traffic_and_a_corrected_message_meets_the_same_version(door, receiver):
    canary = (
        FLOW.replace("ROOT", door.root)
        .replace("FRONTMATTER", door.frontmatter)
        .replace("RECEIVER }}/", "RECEIVER }}/new/")
    )
    door.tenant.publish(canary, files=door.files, arguments=("--canary", "50"))
    met = set()
    for number in range(40):
        receiver.forget()
        verdicts = [send(door, id=f"K{number}", note=note).verdict for note in ("bad", "good")]
        assert verdicts == ["rejected", "delivered"]
        alert, order = (seen.path.startswith("/new/") for seen in receiver.requests)
        assert alert == order
        met.add(order)
        if len(met) == 2 and number >= 3:
            break
    assert met == {False, True}
