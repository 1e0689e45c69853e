"""Reads the properties of a message that paho refuses, which would end the connection each time the message came."""

import re
from dataclasses import dataclass, field

from paho.mqtt.properties import VariableByteIntegers

_USER_PROPERTY, _CONTENT_TYPE, _CORRELATION_DATA, _SUBSCRIPTION = 38, 3, 9, 11
_TEXTS = {_CONTENT_TYPE: "its content type", 8: "its response topic"}
# The payload's format, the message's expiry and the topic's alias.
_SIZES = {1: 1, 2: 4, 35: 2}
_REFUSED = re.compile("[\0\ufeff]").search


@dataclass
class Salvage:
    """`problems` name what could not be read. Text keeps bytes that are not UTF-8 as `\\xNN`."""

    problems: list[str] = field(default_factory=list)
    content_type: str = ""
    user_properties: list[tuple[str, str]] = field(default_factory=list)

    def text(self, what: str, raw: bytes) -> str:
        try:
            text = raw.decode()
        except UnicodeDecodeError:
            self.problems.append(f"{what} is not UTF-8")
            return raw.decode(errors="backslashreplace")
        if found := _REFUSED(text):
            self.problems.append(f"{what} holds U+{ord(found[0]):04X}")
        return text

    def read(self, properties: bytes) -> None:
        while properties:
            kind, rest = properties[0], properties[1:]
            if kind in _SIZES:
                properties = rest[_SIZES[kind] :]
            elif kind == _SUBSCRIPTION:
                properties = rest.lstrip(bytes(range(128, 256)))[1:]
            elif kind == _USER_PROPERTY:
                raw_name, rest = _sized(rest)
                value, properties = _sized(rest)
                name = self.text("the name of a user property", raw_name)
                self.user_properties.append((name, self.text(f"its user property `{name}`", value)))
            elif kind in _TEXTS:
                value, properties = _sized(rest)
                text = self.text(_TEXTS[kind], value)
                self.content_type = text if kind == _CONTENT_TYPE else self.content_type
            elif kind == _CORRELATION_DATA:
                properties = _sized(rest)[1]
            else:
                return


def salvage(packet: bytes, has_id: bool, why: str) -> tuple[int, bytes, Salvage]:
    """A PUBLISH packet's id, the packet without its properties, and those. `why` is what paho said of them."""
    start = 2 + int.from_bytes(packet[:2]) + 2 * has_id
    size, digits = VariableByteIntegers.decode(packet[start : start + 4])
    end, saved = start + digits + size, Salvage()
    saved.read(packet[start + digits : end])
    saved.problems = saved.problems or [f"its properties are not those of MQTT 5 ({why})"]
    return int.from_bytes(packet[start - 2 : start]) if has_id else 0, packet[:start] + b"\0" + packet[end:], saved


def _sized(data: bytes) -> tuple[bytes, bytes]:
    end = 2 + int.from_bytes(data[:2])
    return data[2:end], data[end:]
