"""Reads a frame that pamqp refuses, one field at a time, so that one bad value does not take the others with it."""

from typing import Any

from pamqp import decode
from pamqp.commands import Basic

_METHOD_BYTES, _TIME_BYTES = 4, 8
# What pamqp lets through from text, times and nested tables.
UNREADABLE = (ValueError, ArithmeticError, OSError, RecursionError)


class Salvage:
    """It adds to `problems` what it cannot read. Text keeps such bytes as `\\xNN`; other values are left out."""

    def __init__(self, payload: bytes, problems: list[str]) -> None:
        self.problems = problems
        self._rest = payload

    def delivery(self) -> Basic.Deliver:
        made = Basic.Deliver()
        self._take(_METHOD_BYTES)
        made.consumer_tag = self._text("its consumer tag")
        made.delivery_tag, made.redelivered = self._number(8), bool(self._number(1))
        made.exchange, made.routing_key = self._text("its exchange"), self._text("its routing key")
        return made

    def properties(self) -> Basic.Properties:
        """The payload begins at the flags that say which properties follow."""
        made, flags = Basic.Properties(), self._number(2)
        for name in made.attributes():
            if flags & made.flags[name]:
                setattr(made, name, self._property(name.replace("message_type", "type"), made.amqp_type(name)))
        return made

    def _property(self, name: str, kind: str) -> Any:
        if kind == "shortstr":
            return self._text(f"its `{name}`")
        if kind == "table":
            return self._headers()
        if kind == "timestamp":
            return self._value("its `timestamp`", b"T" + self._take(_TIME_BYTES))[1]
        return self._number(1)

    def _headers(self) -> dict[str, Any]:
        table, found = self._take(self._number(4)), {}
        after, self._rest = self._rest, table
        while self._rest:
            name = self._text("the name of a header")
            size, found[name] = self._value(f"its header `{name}`", self._rest)
            self._take(size)
        self._rest = after
        return found

    def _value(self, what: str, typed: bytes) -> tuple[int, Any]:
        """The size and the value of a field that begins with the letter of its type."""
        try:
            return decode.embedded_value(typed)
        except UNREADABLE:
            if typed.startswith(b"T"):
                time = int.from_bytes(typed[1 : 1 + _TIME_BYTES])
                self.problems.append(f"{what} is {time}, which is no time in seconds or milliseconds")
                return 1 + _TIME_BYTES, None
            self.problems.append(f"{what} holds a name, a time or a type that cannot be read")
            # Only an array and a table say how long they are.
            return (5 + int.from_bytes(typed[1:5]) if typed.startswith((b"A", b"F")) else len(typed)), None

    def _text(self, what: str) -> str:
        raw = self._take(self._number(1))
        try:
            return raw.decode()
        except UnicodeDecodeError:
            self.problems.append(f"{what} is not UTF-8")
            return raw.decode(errors="backslashreplace")

    def _number(self, size: int) -> int:
        return int.from_bytes(self._take(size))

    def _take(self, size: int) -> bytes:
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken
