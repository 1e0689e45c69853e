"""Journal rows, written without a server."""

import os

from flows.delivery.ids import first_id_at
from flows.delivery.recording.record import Part, Record, encode_record
from flows.models import Delivery


def add_row(
    started=1000.0, duration=0.01, body=b"{}", content_type="application/json", part=None, notes=None, **columns
):
    received = part or Part([], content_type, body)
    detail = encode_record(Record("POST", "/in/acme/a", received, [], None, [], 1, started, notes))
    usual = {"tenant": "acme", "flow": "a", "version": 1, "door": "http", "outcome": "delivered", "status": 200}
    return Delivery.objects.create(
        id=first_id_at(started) + os.urandom(9).hex(),
        started=started,
        duration=duration,
        detail=detail,
        **usual | columns,
    )
