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
