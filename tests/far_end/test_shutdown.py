"""What SIGTERM does to the work under way."""

import signal
import socket

import pytest

from tests.far_end.calls import DEDUP, KEYED, POST, QUEUE, SYNC, calling, in_background
from tests.far_end.receiver import Answer
from tests.support import eventually

pytestmark = pytest.mark.database

DOORS = ["sync", "queued", "timed"]


def has_stopped_listening(node):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", node.port)) != 0


def test_a_shutdown_finishes_the_delivery_on_each_door_and_starts_no_other(new_installation, receiver):
    installation = new_installation()
    tenant = installation.tenant(receiver)
    tenant.publish(
        calling("sync", SYNC, slow=POST, last=POST),
        calling("queued", QUEUE | {"queue_concurrency": 1}, slow=POST, last=POST),
        calling("timed", {"schedule": "every 1s"}, slow=POST, last=POST),
    )
    receiver.answer(Answer(hold=True))
    node = installation.start()
    caller = in_background(tenant.post, "sync", {"id": 1})
    assert [tenant.post("queued", {"id": number}).status_code for number in (1, 2)] == [202, 202]
    receiver.wait_for(len(DOORS))

    node.signal(signal.SIGTERM)
    eventually(lambda: has_stopped_listening(node))
    assert node.running
    receiver.release()

    assert (node.wait(), caller.result().status_code) == (0, 200)
    assert node.log.count("\n") <= 1, node.log
    paths = sorted(request.path for request in receiver.seen())
    assert paths == sorted(f"/{door}/{step}" for door in DOORS for step in ("slow", "last"))
    assert sorted(row["flow"] for row in tenant.journal("--outcome", "delivered")) == sorted(DOORS)

    installation.start("run_worker")
    assert [request.body for request in receiver.wait_for(2, "/queued/last")] == [b'{"id":1}', b'{"id":2}']


def test_what_outlasts_the_grace_is_taken_up_as_after_a_crash(new_installation, receiver):
    installation = new_installation(FAREND_SHUTDOWN_GRACE=0.2, FAREND_LEASE=1)
    tenant = installation.tenant(receiver)
    tenant.publish(calling("unsafe", DEDUP, charge=POST), calling("safe", QUEUE, reserve=KEYED))
    receiver.answer(Answer(hold=True), Answer(hold=True), 200)
    node = installation.start()
    tenant.post("safe", {"id": 1})
    caller = in_background(tenant.post, "unsafe", {"id": 2})
    receiver.wait_for(2)

    assert node.stop() == 0
    assert "FAREND_SHUTDOWN_GRACE" in node.log and "Traceback" not in node.log
    assert caller.result().status_code == 504

    installation.start("run_worker")
    first, again = receiver.wait_for(2, "/safe/reserve")
    assert first.header("idempotency-key") == again.header("idempotency-key")
    [letter] = eventually(lambda: tenant.dead_letters())
    assert (letter["flow"], letter["state"]) == ("unsafe", "parked")
    receiver.only("/unsafe/charge")
