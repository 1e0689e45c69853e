"""Callers that do what an ordinary client library will not."""

import http.client
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit


def together(*calls):
    """Make the calls at once, and give their results in order."""
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def begin_post(tenant, flow, *header_lines):
    """A socket on which only the head of a request has been sent."""
    url = urlsplit(tenant.url(flow))
    connection = socket.create_connection((url.hostname, url.port), timeout=20)
    lines = [f"POST {url.path} HTTP/1.1", f"Host: {url.netloc}", f"Authorization: Bearer {tenant.key}", *header_lines]
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


def status_on(connection):
    with http.client.HTTPResponse(connection) as answer:
        answer.begin()
        answer.read()
        return answer.status
