"""YAML as a person would lay it out: what fits on a line takes one line."""

import re
from decimal import Decimal
from typing import Any

from flows.language.nodes import Node
from flows.message import json

WIDTH = 120
_PLAIN = re.compile(r"[\w$/][\w$/.()+ -]*(?<! )", re.ASCII)
# Other tools read YAML 1.1, in which these are not text.
_SPECIAL_ELSEWHERE = re.compile(r"y|n|yes|no|on|off|[0-9][0-9a-fxo_.+-]*", re.IGNORECASE)


def dump(document: dict[str, Any]) -> str:
    return "".join(f"{line}\n" for line in _block(document, ""))


def _block(value: Any, indent: str) -> list[str]:
    lines = []
    entries = [(f"{_text(key)}:", each) for key, each in value.items()] if isinstance(value, dict) else None
    for label, child in entries or [("-", each) for each in value]:
        is_scalar = not child or not isinstance(child, dict | list)
        # The actions, and the fields of each, read best as a column.
        is_column = isinstance(child, dict) and (label in ("actions:", "input:", "output:") and "$ref" not in child)
        line = _inline(child, WIDTH - len(indent) - len(label) - 1)
        if line is not None and (is_scalar or not is_column):
            lines.append(f"{indent}{label} {line}")
        elif is_scalar:
            lines.append(f"{indent}{label} {_scalar(child)}")
        elif label == "-":
            first, *rest = _block(child, indent + "  ")
            lines += [f"{indent}- {first.lstrip()}", *rest]
        else:
            lines += [indent + label, *_block(child, indent + "  ")]
    return lines


def _inline(value: Any, room: int) -> str | None:
    """None if it needs more room."""
    if not value or not isinstance(value, dict | list):
        text = _scalar(value)
        return text if len(text) <= room else None
    pieces = []
    room -= 2
    for key, child in value.items() if isinstance(value, dict) else ((None, each) for each in value):
        label = "" if key is None else f"{_text(key)}: "
        room -= len(label) + 2
        if room < 0 or (piece := _inline(child, room)) is None:
            return None
        room -= len(piece)
        pieces.append(label + piece)
    return f"{{ {', '.join(pieces)} }}" if isinstance(value, dict) else f"[{', '.join(pieces)}]"


def _scalar(value: str | int | Decimal | dict | list | None) -> str:
    return _text(value) if isinstance(value, str) else json.encode(value).decode()


def _text(text: str) -> str:
    if _PLAIN.fullmatch(text) and not _SPECIAL_ELSEWHERE.fullmatch(text) and Node("scalar", 0, 0, text).value == text:
        return text
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'" if '"' in text or "\\" in text else f'"{text}"'
    return (
        '"'
        + "".join(each if each.isprintable() and each not in '"\\' else f"\\U{ord(each):08X}" for each in text)
        + '"'
    )
