"""The gRPC door, called with generated stubs and with grpcurl."""

import json
import queue
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.far_end.grpc_calls import bearer, channel_to, failing, generated, keys_for, message_class
from tests.far_end.receiver import BUSY, Answer
from tests.support import ROOT, eventually, free_port

PROTO = """syntax = "proto3";
package depot;
import "google/protobuf/timestamp.proto";
message Item {
  string sku_code = 1; int32 stock = 2; optional int32 reserved_count = 3; int64 serial = 4;
  google.protobuf.Timestamp counted_at = 5;
}
service Stock {
  rpc Put(Item) returns (Item);
  rpc Find(Item) returns (stream Item);
  rpc Load(stream Item) returns (Item);
  rpc Follow(stream Item) returns (stream Item);
}
"""
SEND = '## Step: send\nendpoint: "{{ ctx.RECEIVER }}/stock"\n'


def flow(method, keys="", steps=SEND, name=None, service="depot.Stock", proto="depot.proto"):
    head = f"flow: {name or method.lower()}\neffects: [http_egress]\nconfig: [RECEIVER]"
    return f"{head}\n{keys_for(proto, service, method)}\n{keys}\n\n{steps}"


def publish(tenant, *flows, proto=PROTO, check=True):
    return tenant.publish(*flows, files={"depot.proto": proto}, check=check)


@pytest.fixture(scope="module")
def depot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stubs")
    (folder / "depot.proto").write_text(PROTO)
    return generated(folder / "depot.proto", folder)


@pytest.fixture
def item(depot):
    return depot[0].Item


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(channel_to(*arguments))


@pytest.fixture
def channel(installation, connect):
    """The door has loaded its library by now, which it does for its first caller, and takes longer than a deadline."""
    channel = connect(installation.processes[0].grpc_port)
    HealthStub(channel).Check(HealthCheckRequest())
    return channel


@pytest.fixture
def stock(depot, channel, receiver):
    receiver.answer(Answer(body={"stock": 1}))
    return depot[1].StockStub(channel)


class Feed(queue.Queue):
    """The messages of a stream that stays open until None is put."""

    def __iter__(self):
        return iter(self.get, None)


@pytest.fixture
def feed():
    feed = Feed()
    yield feed
    feed.put(None)


def test_generated_stubs_make_all_four_kinds_of_call(tenant, receiver, channel, shared_data, tmp_path):
    proto = shared_data / "proto" / "route_guide.proto"
    messages, stubs = generated(proto, tmp_path)
    guide, key = stubs.RouteGuideStub(channel), bearer(tenant.key)
    here, there = messages.Point(latitude=409146138), messages.Point(longitude=-746188906)
    with failing("UNIMPLEMENTED"):
        guide.GetFeature(here, metadata=key)
    methods = ("GetFeature", "ListFeatures", "RecordRoute", "RouteChat")
    flows = [flow(method, service="routeguide.RouteGuide", proto=proto.name) for method in methods]
    tenant.publish(*flows, files={proto.name: proto.read_bytes()})

    receiver.answer(lambda request: Answer(body={"name": "Peak", "location": request.json()}))
    feature, call = guide.GetFeature.with_call(here, metadata=key)
    assert feature == messages.Feature(name="Peak", location=here)
    row = tenant.show(dict(call.trailing_metadata())["farend-delivery-id"])
    assert (row["door"], row["flow"], row["outcome"]) == ("grpc", "getfeature", "delivered")

    receiver.answer(Answer(body=[{"name": "a"}, {"name": "b"}]))
    assert [each.name for each in guide.ListFeatures(messages.Rectangle(lo=there), metadata=key)] == ["a", "b"]

    receiver.answer(lambda request: Answer(body={"point_count": len(request.json())}))
    assert guide.RecordRoute(iter([here, there]), metadata=key).point_count == 2

    receiver.answer(lambda request: Answer(body=request.json()))
    notes = [messages.RouteNote(message="one"), messages.RouteNote(message="două")]
    assert list(guide.RouteChat(iter(notes), metadata=key)) == notes

    assert [request.body.decode() for request in receiver.seen()] == [
        '{"latitude":409146138,"longitude":0}',
        '{"lo":{"latitude":0,"longitude":-746188906},"hi":null}',
        '[{"latitude":409146138,"longitude":0},{"latitude":0,"longitude":-746188906}]',
        '{"location":null,"message":"one"}',
        '{"location":null,"message":"două"}',
    ]
    assert len(tenant.journal()) == 5


def test_grpcurl_lists_and_calls_by_reflection_and_sees_only_its_own_tenant(installation, tenant, receiver):
    if not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not installed")

    def grpcurl(key, *arguments, data=()):
        headers = ["-H", f"authorization: Bearer {key}", "-max-time", "20"]
        address = f"127.0.0.1:{installation.processes[0].grpc_port}"
        command = ["grpcurl", "-plaintext", *headers, *data, address, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, env={"PATH": installation.env["PATH"]})
        return done.stdout + done.stderr

    other = installation.tenant(receiver)
    publish(other, flow("Put", service="hidden.Stock"), proto=PROTO.replace("depot", "hidden"))
    publish(tenant, flow("Put"))
    # Another file of the same name, in another flow's folder.
    publish(tenant, flow("Put", name="shelf", service="shelf.Stock"), proto=PROTO.replace("depot", "shelf"))
    receiver.answer(Answer(body={"serial": 9007199254740993}))

    assert grpcurl(tenant.key, "list").split() == ["depot.Stock", "grpc.health.v1.Health", "shelf.Stock"]
    described = grpcurl(tenant.key, "describe")
    assert "returns ( .depot.Item )" in described and "returns ( .shelf.Item )" in described
    assert "rpc Put" in grpcurl(tenant.key, "describe", "depot.Stock.Put")
    answer = grpcurl(tenant.key, "depot.Stock/Put", data=("-d", '{"sku_code":"A1"}'))
    assert json.loads(answer) == {"serial": "9007199254740993"}
    assert receiver.only().json()["sku_code"] == "A1"
    assert json.loads(grpcurl(tenant.key, "grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    assert "Symbol not found" in grpcurl(tenant.key, "describe", "hidden.Item")
    assert grpcurl(other.key, "list").split() == ["grpc.health.v1.Health", "hidden.Stock"]
    assert "Unauthenticated" in grpcurl("wrong", "list")


def test_the_example_bills_a_stream_of_readings_as_one_batch(tenant, receiver, channel):
    folder = ROOT / "examples" / "meter-feed"
    proto = (folder / "meters.proto").read_text()
    tenant.config("BILLING_URL", receiver.url)
    tenant.publish((folder / "meter-feed.flow.md").read_text(), files={"meters.proto": proto})
    reading, receipt = message_class(proto, "demo.v1.Reading"), message_class(proto, "demo.v1.Receipt")
    upload = channel.stream_unary("/demo.v1.Meters/Upload", reading.SerializeToString, receipt.FromString)

    answer = upload(iter([reading(watt_hours=1250), reading()]), metadata=bearer(tenant.key))

    assert answer == receipt(readings=2, watt_hours=1250)
    assert [each["watt_hours"] for each in receiver.only("/batches").json()] == [1250, 0]


def test_a_zero_is_seen_and_an_unset_optional_is_null(tenant, receiver, stock, item):
    publish(tenant, flow("Put", steps=f"{SEND}when: $.stock != null and $.reserved_count == null"))
    sent = item(stock=0, serial=9007199254740993, counted_at={"seconds": 1798761600, "nanos": 1})

    assert stock.Put(sent, metadata=bearer(tenant.key)).stock == 1
    assert stock.Put(item(reserved_count=0), metadata=bearer(tenant.key)) == item(reserved_count=0)

    assert receiver.only().body == (
        b'{"sku_code":"","stock":0,"reserved_count":null,"serial":9007199254740993,'
        b'"counted_at":"2027-01-01T00:00:00.000000001Z"}'
    )


def test_the_key_chooses_between_tenants_with_one_service(installation, tenant, receiver, stock, item):
    other = installation.tenant(receiver)
    for each, number in ((tenant, 1), (other, 2)):
        publish(each, flow("Put", steps=f"## Step: say\n```compose\n{{ stock: {number} }}\n```"))
    assert [stock.Put(item(), metadata=bearer(each.key)).stock for each in (tenant, other)] == [1, 2]

    installation.run("unpublish", f"{tenant.slug}/put")
    installation.run("tenant", "disable", other.slug)
    installation.settle()
    with failing("UNIMPLEMENTED"):
        stock.Put(item(), metadata=bearer(tenant.key))
    with failing("UNAUTHENTICATED"):
        stock.Put(item(), metadata=bearer(other.key))


def test_an_answer_that_does_not_fit_fails_the_delivery_and_sends_no_part_of_it(tenant, receiver, stock, item):
    publish(tenant, flow("Put"), flow("Find"))
    receiver.answer(Answer(body={"stock": 1.5}), Answer(body=[{"stock": 1}, {"stok": 2}]))

    with failing("INTERNAL", "$.stock has a fraction") as raised:
        stock.Put(item(), metadata=bearer(tenant.key))
    with failing("INTERNAL", "$[1].stok is not a field of depot.Item; did you mean `stock`?"):
        next(stock.Find(item(), metadata=bearer(tenant.key)))

    row = tenant.show(dict(raised.value.trailing_metadata())["farend-delivery-id"])
    assert "$.stock has a fraction" in json.dumps(row)
    assert [(row["outcome"], row["status"]) for row in tenant.journal()] == [("failed", 500)] * 2


def test_outcomes_have_their_codes(tenant, receiver, channel, stock, item):
    steps = f"""## Step: filter
```condition
$.stock != 1
```

## Step: absent
when: $.stock == 2
response_status: 404
next: end
```compose
{{ missing: $.sku_code }}
```

{SEND}"""
    publish(tenant, flow("Put", steps=steps), flow("Find", "rate_limit: 1/h"))
    key = bearer(tenant.key)

    answer, call = stock.Put.with_call(item(stock=1), metadata=key)
    assert (answer, dict(call.trailing_metadata())["farend-outcome"]) == (item(), "filtered")
    with failing("NOT_FOUND", '{"missing":"ă"}'):
        stock.Put(item(stock=2, sku_code="ă"), metadata=key)
    with failing("INVALID_ARGUMENT", "not a valid depot.Item"):
        channel.unary_unary("/depot.Stock/Put")(b"\xff\xff", metadata=key)
    receiver.answer(BUSY, Answer(reset=True), Answer(body=[]))
    with failing("UNAVAILABLE", "send: "):
        stock.Put(item(), metadata=key)
    with failing("UNKNOWN"):
        stock.Put(item(), metadata=key)
    assert list(stock.Find(item(), metadata=key)) == []
    with failing("RESOURCE_EXHAUSTED", "rate_limit") as raised:
        list(stock.Find(item(), metadata=key))
    trailers = dict(raised.value.trailing_metadata())
    assert (trailers["farend-error-kind"], int(trailers["retry-after"]) > 3000) == ("rate_limit", True)
    outcomes = sorted(row["outcome"] for row in tenant.journal())
    assert outcomes == ["delivered", "delivered", "failed", "filtered", "rejected", "unknown"]


def test_a_queued_call_gets_an_empty_message_and_its_metadata_reaches_the_flow(tenant, receiver, stock, item):
    publish(tenant, flow("Put", "mode: queue\ndedup_key: \"{{ headers['x-order'] }}\""))
    metadata = [*bearer(tenant.key), ("x-order", "7")]

    answers = [stock.Put.with_call(item(stock=4), metadata=metadata) for _ in range(2)]

    told = [(answer, dict(call.trailing_metadata())["farend-outcome"]) for answer, call in answers]
    assert told == [(item(), "queued"), (item(), "replayed")]
    receiver.wait_for(1)
    assert receiver.only().json()["stock"] == 4


def test_a_delivery_outlives_its_callers_deadline_and_answers_the_retry(tenant, receiver, stock, item):
    publish(tenant, flow("Put", 'dedup_key: "{{ $.sku_code }}"'))
    receiver.answer(Answer(body={"stock": 5}, hold=True))
    with failing("DEADLINE_EXCEEDED"):
        stock.Put(item(sku_code="a"), metadata=bearer(tenant.key), timeout=1)
    cancelled = stock.Put.future(item(sku_code="b"), metadata=bearer(tenant.key))
    receiver.wait_for(2)
    cancelled.cancel()
    receiver.release()

    assert [stock.Put(item(sku_code=code), metadata=bearer(tenant.key)).stock for code in "ab"] == [5, 5]
    assert len(receiver.seen()) == 2
    assert sorted(row["outcome"] for row in tenant.journal()) == ["delivered"] * 2 + ["replayed"] * 2


def test_a_client_stream_that_is_cut_short_delivers_nothing(tenant, receiver, stock, item, feed):
    publish(tenant, flow("Load", "max_size: 2KiB"))
    key = bearer(tenant.key)
    feed.put(item(stock=1))
    with failing("DEADLINE_EXCEEDED"):
        stock.Load(iter(feed), metadata=key, timeout=0.3)
    with failing("RESOURCE_EXHAUSTED", "max_size"):
        stock.Load(iter([item(sku_code="x" * 100)] * 30), metadata=key)
    with failing("RESOURCE_EXHAUSTED"):
        stock.Load(iter([item(), item(sku_code="x" * 11_000_000)]), metadata=key, compression=grpc.Compression.Gzip)

    stock.Load(iter([]), metadata=key)
    assert (receiver.only().body, len(tenant.journal())) == (b"[]", 1)


def test_each_message_of_a_two_way_stream_passes_the_gate(installation, tenant, receiver, stock, item, feed):
    publish(tenant, flow("Follow"))
    replies = stock.Follow(iter(feed), metadata=bearer(tenant.key))
    feed.put(item())
    assert next(replies).stock == 1

    publish(tenant, flow("Follow", steps="## Step: twice\n```compose\n[$, $]\n```"))
    feed.put(item(stock=8))
    assert [next(replies).stock, next(replies).stock] == [8, 8]

    installation.run("tenant", "disable", tenant.slug)
    installation.settle()
    feed.put(item())
    with failing("UNAUTHENTICATED"):
        next(replies)
    assert len(tenant.journal()) == 2


def test_publication_refuses_a_second_claim_to_a_method_also_by_rollback(installation, tenant):
    publish(tenant, flow("Put"))
    refusal = publish(tenant, flow("Put", name="rival"), check=False)
    assert "rival.flow.md:8:14: the flow `put` already answers /depot.Stock/Put" in refusal.stdout + refusal.stderr

    publish(tenant, flow("Find", name="put"), flow("Put", name="rival"))
    rollback = installation.run("rollback", f"{tenant.slug}/put", check=False)
    assert (rollback.status, "`rival` already answers" in rollback.stdout + rollback.stderr) == (1, True)


def test_the_first_caller_is_served_and_a_raised_ceiling_needs_no_restart(
    new_installation, receiver, connect, depot, item, feed
):
    site = new_installation(FAREND_MAX_SIZE="1MiB")
    server = site.start("run_all", grpc_port=free_port())
    channel = connect(server.grpc_port)
    assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    tenant, stock = site.tenant(receiver), depot[1].StockStub(channel)
    key, echo, large = bearer(tenant.key), "## Step: note\nlog: seen", item(sku_code="x" * 5_000_000)
    publish(tenant, flow("Put", steps=echo), flow("Follow", steps=echo))
    question = HealthCheckRequest(service="depot.Stock")
    assert HealthStub(channel).Check(question, metadata=key).status == HealthCheckResponse.SERVING
    with failing("NOT_FOUND"):
        HealthStub(channel).Check(question)
    with failing("RESOURCE_EXHAUSTED"):
        stock.Put(large, metadata=key)
    replies = stock.Follow(iter(feed), metadata=key)

    publish(tenant, flow("Put", "max_size: 6MiB", echo))

    def echoed():
        call = stock.Put.future(large, metadata=key, wait_for_ready=True)
        return call.exception() is None and call.result() == large

    eventually(echoed)
    feed.put(item(stock=3))
    assert next(replies).stock == 3
    assert (server.stop(), server.log) == (0, "")


def test_a_flow_that_cannot_run_says_why(new_installation, receiver, connect, depot, item):
    site = new_installation()
    tenant = site.tenant(receiver)
    publish(tenant, flow("Put", "max_size: 50MiB"))
    server = site.start("run_grpc", "--port", 0, env={"FAREND_HARD_LIMIT": "20MiB"})
    stock = depot[1].StockStub(connect(server.wait_for(r"port (\d+)")[1]))
    with failing("UNAVAILABLE", "max_size"):
        stock.Put(item(), metadata=bearer(tenant.key))


def test_several_workers_share_the_port_and_stop_gracefully(new_installation, receiver, connect, depot, item, feed):
    site = new_installation()
    tenant = site.tenant(receiver)
    publish(tenant, flow("Put"), flow("Follow"))
    up = site.start("up", "--workers", 2, grpc_port=0)
    port, key = up.wait_for(r"gRPC: +127.0.0.1:(\d+)")[1], bearer(tenant.key)
    assert f"port {port} on 127.0.0.1 is taken" in site.refused("up", "--port", 0, "--workers", 2, "--grpc-port", port)
    receiver.answer(Answer(body={"stock": 2}, hold=True))
    calls = [depot[1].StockStub(connect(port)).Put.future(item(), metadata=key) for _ in range(8)]
    idle = depot[1].StockStub(connect(port)).Follow(iter(feed), metadata=key)
    watch = HealthStub(connect(port)).Watch(HealthCheckRequest())
    assert next(watch).status == HealthCheckResponse.SERVING
    receiver.wait_for(8)

    up.signal(signal.SIGTERM)
    assert next(watch).status == HealthCheckResponse.NOT_SERVING
    with failing("UNAVAILABLE"):
        next(idle)
    receiver.release()

    assert [call.result().stock for call in calls] == [2] * 8
    assert (up.wait(), len(receiver.seen()), "Traceback" in up.log) == (0, 8, False)


def test_up_serves_http_although_the_default_port_is_taken(new_installation):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        script = f"import sys; from farend import cli, grpc_role; grpc_role.DEFAULT_PORT = {port}; sys.exit(cli.main())"
        up = new_installation().start("up", program=[sys.executable, "-c", script], grpc_port=None)
        up.wait_for("Farend is up")
    assert f"The gRPC door stays closed: port {port} on 127.0.0.1 is taken" in up.log


def test_tls_admits_only_clients_with_a_certificate_of_the_authority(new_installation, connect, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=farend", "-addext", "subjectAltName=IP:127.0.0.1"]
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", key]
    subprocess.run(["openssl", "req", "-x509", *new_key, *subject, "-out", cert], check=True, capture_output=True)
    site = new_installation(FAREND_GRPC_CERT=cert, FAREND_GRPC_KEY=key, FAREND_GRPC_CLIENT_CA=cert)
    assert "a certificate and its key" in site.refused("run_grpc", "--port", 0, env={"FAREND_GRPC_KEY": cert})
    port = site.start("run_grpc", "--port", 0).wait_for(r"port (\d+)")[1]

    known = grpc.ssl_channel_credentials(cert.read_bytes(), key.read_bytes(), cert.read_bytes())
    assert HealthStub(connect(port, known)).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    for credentials in (None, grpc.ssl_channel_credentials(cert.read_bytes())):
        with failing("UNAVAILABLE"):
            HealthStub(connect(port, credentials)).Check(HealthCheckRequest())
