"""Doors and pages share a caller's connection."""

import re
import socket

from tests.far_end.callers import begin_post
from tests.far_end.calls import POST, SYNC, calling
from tests.support import eventually

FLOWS = [calling("relay", SYNC, send=POST)]


def posting(tenant, body, flow="relay", version="1.1"):
    head = f"POST /in/{tenant.slug}/{flow} HTTP/{version}\r\nHost: a\r\nAuthorization: Bearer {tenant.key}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def statuses(tenant, *requests):
    """Of all that is answered until the server closes the connection."""
    with socket.create_connection(("127.0.0.1", tenant.installation.servers[-1].port), timeout=20) as connection:
        connection.sendall(b"".join(requests))
        with connection.makefile("rb") as answers:
            return [int(status) for status in re.findall(rb"HTTP/1\.1 (\d{3}) ", answers.read())]


def test_requests_sent_without_waiting_are_answered_in_order(shop, far_end):
    page, large = b"GET /admin/login/ HTTP/1.1\r\nHost: a\r\n\r\n", b"x" * 100_000
    last = b"HEAD /healthz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
    requests = [posting(shop, b"1"), page, posting(shop, large, "absent"), posting(shop, large), page, last]
    assert statuses(shop, *requests) == [200, 200, 404, 200, 200, 200]
    assert [request.body for request in far_end.seen()] == [b"1", large]


def test_a_caller_of_http_1_0_gets_its_answer_and_the_end_of_the_connection(shop, far_end):
    assert statuses(shop, posting(shop, b"1", version="1.0")) == [200]
    assert far_end.bodies() == [1]


def test_a_caller_that_asks_to_continue_is_delivered(shop, far_end):
    with begin_post(shop, "relay", "Content-Length: 2", "Expect: 100-Continue") as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"42")
        assert connection.recv(12) == b"HTTP/1.1 200"
    assert far_end.bodies() == [42]


def test_a_body_that_stops_short_is_not_delivered(shop, far_end):
    with begin_post(shop, "relay", "Content-Length: 9") as connection:
        connection.sendall(b"1234")
    counted = f"SELECT 1 FROM flows_refusalcount WHERE tenant = '{shop.slug}' AND reason = 'incomplete'"
    eventually(lambda: shop.installation.sql(counted))
    assert far_end.bodies() == []


def test_a_caller_that_offers_another_protocol_is_delivered_whole(shop, far_end):
    """Java's client and `curl --http2` do so on every plain connection."""
    offer = b"Host: a\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    large = b"x" * 300_000
    chunked = posting(shop, b"").replace(b"Content-Length: 0", b"Transfer-Encoding: chunked") + b"1\r\n2\r\n0\r\n\r\n"
    requests = [posting(shop, b"1"), chunked, b"GET /admin/login/ HTTP/1.1\r\nHost: a\r\n\r\n", posting(shop, large)]
    offering = [request.replace(b"Host: a\r\n", offer) for request in requests]
    assert statuses(shop, *offering, posting(shop, b"3", version="1.0")) == [200] * 5
    assert [request.body for request in far_end.seen()] == [b"1", b"2", large, b"3"]


def test_what_follows_a_request_does_not_change_its_answer(shop, far_end):
    assert statuses(shop, posting(shop, b"1"), b"\0") == [200]
    assert far_end.bodies() == [1]


def test_a_broken_chunk_is_refused(shop, far_end):
    head = posting(shop, b"").replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
    assert statuses(shop, head, b"1\r\n2\r\nzz\r\n") == [400]
    assert far_end.bodies() == []


def test_a_caller_that_was_not_asked_to_continue_is_told_to_leave_the_connection(shop):
    """Its next request would be taken for the body that it has kept back."""
    with begin_post(shop, "absent", "Content-Length: 2", "Expect: 100-continue") as connection:
        answer = connection.recv(4096)
    assert answer.startswith(b"HTTP/1.1 404") and b"\r\nconnection: close\r\n" in answer


def test_a_caller_that_has_closed_its_side_gets_its_answer(shop, far_end):
    with begin_post(shop, "relay", "Content-Length: 2") as connection:
        connection.sendall(b"42")
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(12) == b"HTTP/1.1 200"
    assert far_end.bodies() == [42]


def test_a_caller_that_sends_all_before_it_reads_learns_why_it_was_refused(shop, far_end):
    """Python's urllib does so, and asks to close the connection."""
    request = posting(shop, b"x" * 20_000_000).replace(b"Host: a\r\n", b"Host: a\r\nConnection: close\r\n")
    assert statuses(shop, request) == [413]
    assert far_end.seen() == []


def test_a_caller_of_the_api_that_sends_all_before_it_reads_learns_why_it_was_refused(shop):
    head = b"POST /api/v1/tenants/a/publish HTTP/1.1\r\nHost: a\r\nConnection: close\r\n"
    assert statuses(shop, head, b"Content-Length: 20000000\r\n\r\n", b" " * 20_000_000) == [401]


def test_a_caller_of_the_api_that_was_not_asked_to_continue_is_told_to_leave_the_connection(shop):
    head = b"POST /api/v1/tenants/a/publish HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n"
    assert statuses(shop, head, b"Content-Length: 2\r\n\r\n") == [401]


def test_a_caller_that_asks_to_continue_with_no_body_is_told_to(shop, far_end):
    """Java 17's client takes no answer before that."""
    request = posting(shop, b"").replace(b"Host: a\r\n", b"Host: a\r\nExpect: 100-continue\r\n")
    assert statuses(shop, request, posting(shop, b"1", version="1.0")) == [100, 200, 200]
    assert [request.body for request in far_end.seen()] == [b"", b"1"]
