import asyncio

from flows.doors import asgi
from tenants.gate import Gate


def test_a_caller_that_stalls_loses_its_share_of_the_memory_budget(monkeypatch):
    monkeypatch.setattr(asgi, "STALL_SECONDS", 0.01)
    gate, events = Gate(1000), asyncio.Queue()
    events.put_nowait({"type": "http.request", "body": bytes(900), "more_body": True})
    upload = asgi.Upload(gate)
    refusal = asyncio.run(upload.read(events.get, asgi.Head({"headers": []}), 1000))
    assert (refusal.status, gate.in_flight) == (408, 900)
    upload.release()
    assert gate.in_flight == 0
