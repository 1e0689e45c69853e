"""A write counts as not done only when the answer proves it, and is in doubt only once a byte can have left."""

import socket
import time

import pytest

from tests.far_end.flow_text import call, flow
from tests.far_end.receiver import BUSY, Answer
from tests.support import eventually

KEY = {"dedup_key": "{{ $.id }}"}
QUEUE = {"mode": "queue", "queue_backoff": "10ms"}
KEYED = {"idempotency": "keyed"}
RESET = Answer(reset=True)
TOLD = {"502": "retryable", "3xx": "fatal", "Server.Validation": "fatal", "Receiver": "retryable", "422": "unknown"}
FLOWS = [
    flow("post", call("charge"), **KEY),
    flow("told", call("charge", errors=TOLD), **KEY),
    flow("keyed", call("charge", **KEYED), **KEY),
    flow("keyed-queue", call("charge", **KEYED), **QUEUE),
    flow("keyed-plain", call("charge", **KEYED, retry={"attempts": 3, "initial": "1ms"})),
    flow("forgetful", call("charge", **KEYED, idempotency_window="300ms"), **KEY),
    flow("all-forgetful", call("charge", **KEYED), **KEY, idempotency_window="300ms"),
]


def soap_fault(code, status=500):
    body = f"<s:Body><s:Fault><faultcode>s:{code}</faultcode><faultstring>no</faultstring></s:Fault></s:Body>"
    envelope = f'<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/">{body}</s:Envelope>'
    return Answer(status, envelope, {"Content-Type": "text/xml"})


@pytest.fixture
def order(request):
    return {"id": request.node.name}


def keys(far_end):
    return [request.header("Idempotency-Key") for request in far_end.seen()]


@pytest.mark.parametrize(
    ("name", "answer", "kind"),
    [
        *(("post", Answer(status), "unknown") for status in (302, 303, 500, 502, 503, 504)),
        ("post", Answer(503, headers={"Retry-After": "soon"}), "unknown"),
        *(("post", soap_fault("Server", status), "unknown") for status in (200, 400, 500)),
        *(("post", soap_fault(code), "unknown") for code in ("Server.Validation", "OutOfStock")),
        *(("post", Answer(status), "fatal") for status in (301, 307, 308, 400, 409)),
        *(("post", soap_fault(code), "fatal") for code in ("Client", "Client.Login", "FailedAuthentication")),
        ("post", soap_fault("OutOfStock", 400), "fatal"),
        *(("post", answer, "retryable") for answer in (BUSY, Answer(408), Answer(429))),
        ("told", Answer(502), "retryable"),
        ("told", Answer(303), "fatal"),
        ("told", Answer(422), "unknown"),
        ("told", Answer(504), "unknown"),
        ("told", soap_fault("Server.Validation"), "fatal"),
        ("told", soap_fault("Server.Busy"), "retryable"),
    ],
)
def test_a_resend_goes_out_only_if_the_answer_proved_that_nothing_happened(shop, far_end, order, name, answer, kind):
    far_end.answer(answer, 200)
    first, *resends = (shop.post(name, order) for _ in range(3))
    assert first.json()["kind"] == kind
    wanted = ([409, 409], 1) if kind == "unknown" else ([200, 200], 2)
    assert ([each.status_code for each in resends], len(far_end.seen())) == wanted


@pytest.mark.parametrize("doubt", [RESET, Answer(503), Answer(303), soap_fault("Server")])
@pytest.mark.parametrize("refusal", [409, 400])
def test_a_keyed_write_in_doubt_keeps_its_key_and_body_whatever_comes(shop, far_end, order, doubt, refusal):
    far_end.answer(doubt, refusal, 200)
    assert [shop.post("keyed", order).status_code for _ in range(2)] == [502, 502]
    assert shop.post("keyed", order | {"corrected": True}).json()["kind"] == "changed"
    assert len(keys(far_end)) == 2 and len(set(keys(far_end))) == 1


def test_409_after_doubt_means_try_again_with_the_key(shop, far_end, order):
    far_end.answer(RESET, 409, 409, 200)
    assert shop.ended(shop.post("keyed-queue", order))["outcome"] == "delivered"
    assert len(keys(far_end)) == 4 and len(set(keys(far_end))) == 1


def test_that_also_holds_within_one_delivery_that_has_no_ledger(shop, far_end, order):
    far_end.answer(RESET, 409, 200)
    assert shop.post("keyed-plain", order).status_code == 200
    assert len(keys(far_end)) == 3 and len(set(keys(far_end))) == 1


def test_409_to_a_first_sending_is_a_refusal(shop, far_end, order):
    far_end.answer(409)
    assert (shop.ended(shop.post("keyed-queue", order))["state"], len(far_end.seen())) == ("dead", 1)


@pytest.mark.parametrize("name", ["forgetful", "all-forgetful"])
def test_a_keyed_write_parks_once_the_far_end_may_have_forgotten_its_key(shop, far_end, order, name):
    far_end.answer(RESET, 200)
    assert shop.post(name, order).status_code == 502
    time.sleep(0.3)
    answer = shop.post(name, order)
    assert (answer.status_code, "idempotency_window" in answer.text, len(far_end.seen())) == (409, True, 1)
    shop.installation.run("dead_letters", "retry", answer.headers["Farend-Delivery-Id"])
    eventually(lambda: shop.post(name, order).status_code == 200)
    assert len(far_end.seen()) == 2


def test_the_window_runs_from_the_first_sending_in_doubt(shop, far_end, order):
    far_end.answer(RESET)
    eventually(lambda: shop.post("forgetful", order).status_code == 409)
    assert far_end.seen()[-1].time - far_end.seen()[0].time < 5


@pytest.mark.database
def test_a_kill_parks_no_write_that_had_no_connection_yet(new_installation, receiver):
    site = new_installation(FAREND_LEASE=1)
    tenant = site.tenant(receiver)
    tenant.publish(flow("queued", call("charge"), **QUEUE), flow("sync", call("charge"), **KEY))
    # It never answers the TLS greeting, so every call is still connecting.
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as caller:
        tenant.config("RECEIVER", f"https://127.0.0.1:{silent.getsockname()[1]}")
        node = site.start()
        accepted = [tenant.post("queued", {"id": number}) for number in range(5)]
        caller.connect(("127.0.0.1", node.port))
        head = f"POST /in/{tenant.slug}/sync HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {tenant.key}\r\n"
        caller.sendall(f'{head}Content-Type: application/json\r\nContent-Length: 8\r\n\r\n{{"id":5}}'.encode())
        dialled = [silent.accept()[0] for _ in range(6)]
        node.kill()
        for each in dialled:
            each.close()
    tenant.config("RECEIVER", receiver.url)
    site.start()
    assert [tenant.ended(each)["outcome"] for each in accepted] == ["delivered"] * 5
    assert tenant.post("sync", {"id": 5}).status_code == 200
    assert (sorted(body["id"] for body in receiver.bodies()), tenant.dead_letters()) == (list(range(6)), [])


@pytest.mark.database
def test_a_kill_while_the_next_write_connects_leaves_no_doubt_about_the_last(new_installation, receiver):
    site = new_installation(FAREND_LEASE=1)
    tenant = site.tenant(receiver)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        tenant.config("CARRIER", f"https://127.0.0.1:{silent.getsockname()[1]}")
        ship = call("ship", endpoint="{{ ctx.CARRIER }}/ship")
        tenant.publish(flow("orders", call("charge"), ship, **QUEUE, config=["RECEIVER", "CARRIER"]))
        node = site.start()
        accepted = tenant.post("orders", {})
        with silent.accept()[0]:
            eventually(lambda: len(site.sql("SELECT 1 FROM flows_effect")) == 2, what="the result to be on disk")
            node.kill()
    tenant.config("CARRIER", receiver.url)
    site.start()
    assert tenant.ended(accepted)["outcome"] == "delivered"
    assert [request.path for request in receiver.seen()] == ["/charge", "/ship"]
