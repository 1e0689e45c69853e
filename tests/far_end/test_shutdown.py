"""What SIGTERM does to the work under way."""

import signal
import socket
from contextlib import ExitStack

import httpx
import pytest

from tests.far_end import test_triggers
from tests.far_end.calls import DEDUP, GET, KEYED, POST, QUEUE, SYNC, calling, in_background
from tests.far_end.flow_text import call, flow, step, subflow
from tests.far_end.grpc_calls import bearer, channel_to, failing, keys_for
from tests.far_end.receiver import BUSY, Answer
from tests.support import eventually, free_port

DOORS = ["sync", "queued", "timed"]
# Whatever waits for the grace to end makes its test fail.
NO_GRACE_ENDS = {"FAREND_SHUTDOWN_GRACE": 600}
PROTO = """syntax = "proto3";
package depot;
message Item { string name = 1; }
service Stock { rpc Find(Item) returns (stream Item); rpc Load(stream Item) returns (Item); }
"""


def has_stopped_listening(node):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", node.port)) != 0


@pytest.mark.database
def test_a_callers_delivery_runs_to_its_end_and_a_queued_one_stops_before_its_next_call(new_installation, receiver):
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
    assert paths == ["/queued/slow", "/sync/last", "/sync/slow", "/timed/slow"]
    assert [row["flow"] for row in tenant.journal("--outcome", "delivered")] == ["sync"]

    installation.start("run_worker")
    assert sorted(request.body for request in receiver.wait_for(2, "/queued/last")) == [b'{"id":1}', b'{"id":2}']
    receiver.wait_for(1, "/timed/last")
    assert receiver.bodies("/queued/slow") == [{"id": 1}, {"id": 2}]
    receiver.only("/timed/slow")


@pytest.mark.parametrize("command", ["run_all", "up"])
def test_no_loop_or_wait_of_a_queued_message_holds_it(new_installation, receiver, command):
    site = new_installation(**NO_GRACE_ENDS)
    tenant, once = site.tenant(receiver), QUEUE | {"queue_max_attempts": 1, "timeout": "10m"}
    patient = {"retry": {"attempts": 3, "initial": "4m", "max": "5m"}}
    count = step("read", kv_get="count"), call("count", into="a", **patient), step("add", kv_put="count", kv_value="1")
    tenant.publish(
        flow("loop", step("each", "foreach over: $\ndo: one"), subflow("one", call("item")), **once),
        calling("pause", once, first=POST, second=patient),
        calling("read", once, first=POST, second=GET | {"timeout": "5m"}),
        flow("count", *count, effects=["http_egress", "kv_read", "kv_write"], **once),
    )
    receiver.answer(Answer(delay=0.05), path="/item")
    receiver.answer(BUSY, 200, path="/pause/second")
    receiver.answer(BUSY, 200, path="/count")
    receiver.answer(Answer(hold=True), 200, path="/read/second")
    node = site.start(command)
    accepted = [tenant.post(name, {"id": 1}) for name in ("pause", "read", "count", "count")]
    for path in ("/pause/second", "/read/second", "/count"):
        receiver.wait_for(1, path)
    accepted += [tenant.post("loop", list(range(first, first + 40))) for first in range(0, 400, 40)]
    receiver.wait_for(20, "/item")

    assert node.stop() == 0 and "Traceback" not in node.log
    assert len(receiver.seen("/item")) < 400

    receiver.answer(200, path="/item")
    site.start()
    assert {tenant.ended(each)["outcome"] for each in accepted} == {"delivered"}
    assert sorted(receiver.bodies("/item")) == list(range(400))
    paths = ("/pause/first", "/pause/second", "/read/first", "/count")
    assert [len(receiver.seen(path)) for path in paths] == [1, 2, 1, 3]


def test_a_slow_poll_does_not_hold_it(new_installation, receiver):
    site = new_installation(**NO_GRACE_ENDS)
    tenant = site.tenant(receiver)
    test_triggers.set_up(tenant, receiver)
    tenant.publish(test_triggers.flow("trigger: depot.listed\ntimeout: 5m"))
    receiver.answer(Answer(hold=True))
    node = site.start("run_triggers")
    receiver.wait_for(1, "/list")
    assert node.stop(timeout=20) == 0 and node.log == ""


def request_head(tenant, path, *fields):
    lines = [f"POST {path} HTTP/1.1", "host: localhost", f"authorization: Bearer {tenant.key}", *fields]
    return "".join(f"{line}\r\n" for line in [*lines, ""]).encode()


def test_no_caller_holds_it_and_nothing_that_is_cut_off_is_accepted(new_installation, receiver):
    site = new_installation(**NO_GRACE_ENDS)
    tenant = site.tenant(receiver)
    tenant.publish(flow("queued", call("queued"), **QUEUE), *(flow(name, call(name)) for name in ("large", "slow")))
    receiver.answer(Answer(body=bytes(9_000_000)), path="/large")
    receiver.answer(Answer(hold=True), path="/slow")
    node = site.start()
    queued, large, slow = (f"/in/{tenant.slug}/{name}" for name in ("queued", "large", "slow"))
    half_a_body = request_head(tenant, queued, "content-length: 9") + b"1234"
    form = ("content-type: application/x-www-form-urlencoded", "cookie: csrftoken=" + "a" * 32)
    sent = {
        "nothing": b"",
        "half a head": half_a_body[:30],
        "half a body": half_a_body,
        "no last chunk": request_head(tenant, queued, "transfer-encoding: chunked") + b"2\r\n{}\r\n",
        "half a refused body": request_head(tenant, f"{queued}/nowhere", "content-length: 9") + b"1234",
        "half a form": request_head(tenant, "/admin/login/", *form, "content-length: 900") + b"username=a",
        "kept alive": request_head(tenant, "/healthz"),
        "reads nothing": request_head(tenant, large) * 2,
        "whole, then half": request_head(tenant, slow) + half_a_body,
    }
    with ExitStack() as stack:
        callers = {name: stack.enter_context(socket.create_connection(("127.0.0.1", node.port), 30)) for name in sent}
        for name, caller in callers.items():
            caller.sendall(sent[name])
        receiver.wait_for(2, "/large")
        receiver.wait_for(1, "/slow")

        node.signal(signal.SIGTERM)
        for name in ("half a body", "no last chunk"):
            answer = callers[name].recv(9999)
            assert answer.startswith(b"HTTP/1.1 503 ") and b"retry-after" in answer.lower()
        assert callers["half a form"].recv(9999) == b""
        receiver.release()
        assert callers["whole, then half"].recv(9999).startswith(b"HTTP/1.1 200 ")
        assert node.wait() == 0
    assert "Traceback" not in node.log
    assert tenant.journal("--flow", "queued") == site.sql("SELECT 1 FROM flows_message") == []


def test_a_form_that_is_cut_off_is_not_taken_for_whole(new_installation):
    site = new_installation()
    node, token = site.start("run_web"), "a" * 32
    form = f"csrfmiddlewaretoken={token}&username=%s&password=wrong"
    headers = {"content-type": "application/x-www-form-urlencoded", "cookie": f"csrftoken={token}"}
    assert httpx.post(f"{node.url}/admin/login/", content=form % "whole", headers=headers, trust_env=False).is_success
    with socket.create_connection(("127.0.0.1", node.port)) as caller:
        fields = "".join(f"{name}: {value}\r\n" for name, value in (headers | {"content-length": 900}).items())
        caller.sendall(f"POST /admin/login/ HTTP/1.1\r\nhost: localhost\r\n{fields}\r\n{form % 'half'}".encode())
        assert site.client.get(f"{node.url}/healthz").is_success
        assert node.stop() == 0
    assert site.sql("SELECT username FROM axes_accessattempt") == [("whole",)]


def test_no_grpc_caller_holds_it(new_installation, receiver):
    site = new_installation(**NO_GRACE_ENDS)
    tenant = site.tenant(receiver)
    flows = [
        flow(name.lower(), keys_for("depot.proto", "depot.Stock", name) + "\n", call(name)).replace("\n\n", "\n", 1)
        for name in ("Find", "Load")
    ]
    tenant.publish(*flows, files={"depot.proto": PROTO})
    receiver.answer(Answer(body=[{"name": "x" * 90_000}] * 100))
    node = site.start(grpc_port=free_port())

    def one_and_no_end():
        yield b"\n\x01a"
        node.wait(60)

    with channel_to(node.grpc_port) as channel:
        unfinished = channel.stream_unary("/depot.Stock/Load").future(one_and_no_end(), metadata=bearer(tenant.key))
        unread = channel.unary_stream("/depot.Stock/Find")(b"", metadata=bearer(tenant.key), wait_for_ready=True)
        next(unread)
        assert node.stop() == 0
        with failing("UNAVAILABLE"):
            unfinished.result()
    assert receiver.only().path == "/Find" and "Traceback" not in node.log


@pytest.mark.database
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
