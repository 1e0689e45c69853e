import asyncio

from flows.doors import request as requests
from flows.doors.request import BEGINNING, Request
from tenants.gate import Gate


def test_a_caller_that_stalls_loses_its_share_of_the_memory_budget(monkeypatch):
    monkeypatch.setattr(requests, "STALL_SECONDS", 0.01)
    gate, request = Gate(1000), Request("POST", "/", "", [])
    request.feed(bytes(900))
    refusal = asyncio.run(request.read(gate, 1000))
    assert (refusal.status, gate.in_flight) == (408, 900)
    request.release()
    assert gate.in_flight == 0


def test_a_caller_waits_once_the_beginning_of_an_unread_body_is_there():
    request = Request("POST", "/", "", [])
    assert [request.feed(bytes(BEGINNING // 2)) for _ in range(2)] == [True, False]


def test_a_body_that_stops_short_is_refused():
    request = Request("POST", "/", "", [(b"Content-Length", b"9")])
    request.feed(b"1234")
    request.end(whole=False)
    assert asyncio.run(request.read(Gate(1000), 1000)).reason == "incomplete"
