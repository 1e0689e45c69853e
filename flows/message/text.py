"""One value as the text of a cell, a field or an element."""

from base64 import b64encode
from datetime import date
from decimal import Decimal

from flows.message.errors import MessageError
from flows.message.values import Value, date_text, kind_of, number_text
from flows.message.xml import Nodes


def text_of(value: Value, place: str) -> str:
    """Null is empty and bytes are base64. `place` begins the error for a list or an object."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | Decimal):
        return number_text(value)
    if isinstance(value, date):
        return date_text(value)
    if isinstance(value, Nodes):
        return value.scalar() or ""
    if isinstance(value, bytes):
        return b64encode(value).decode()
    raise MessageError(f"{place} cannot be {kind_of(value)}; make text of it with json() or join()")
