"""The bodies that scenarios send."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Message:
    """Under load, `@UNIQUE@` in the body becomes another text in each request, and `@RANDOM@` one with no order."""

    body: str
    content_type: str = "application/json"


def reading(message_id: str = "m-1") -> Message:
    fields = {
        "messageId": message_id,
        "id": "RO-123",
        "reading": {"value": 1234.5, "unit": "kWh"},
        "customer": {"name": "Ana Pop", "email": "ana@example.com"},
    }
    return Message(json.dumps(fields, separators=(",", ":")))


def order(lines: int) -> Message:
    """An XML order of about 100 bytes a line."""
    body = "".join(
        f"<line><sku>S-{n:05}</sku><name>Spare part {n}</name>"
        f"<quantity>{n % 7 + 1}</quantity><price>{n % 90 + 10}.25</price></line>"
        for n in range(lines)
    )
    return Message(f'<order id="A-1">{body}</order>', "application/xml")


def items(count: int) -> Message:
    return Message(json.dumps({"items": [{"n": n} for n in range(count)]}))


def json_order(size: int) -> Message:
    """A JSON order of about `size` bytes."""
    lines = [
        {"sku": f"S-{n:07}", "name": f"Spare part {n:07}", "quantity": n % 7 + 1, "price": n % 90 + 10.25}
        for n in range(size // 75)
    ]
    return Message(json.dumps({"id": "A-1", "lines": lines}, separators=(",", ":")))
