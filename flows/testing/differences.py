"""How two bodies differ, field by field."""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from flows.message import json
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.values import Value
from flows.message.xml import Nodes

Path = tuple[str | int, ...]
_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*")
_LONGEST = 200


class Difference(NamedTuple):
    """`renamed` is the field's new name."""

    kind: Literal["added", "removed", "renamed", "changed", "retyped"]
    path: Path
    before: Value = None
    after: Value = None
    renamed: str = ""


def fields_of(raw: bytes, content_type: str) -> Value:
    """A body as plain data. One that cannot be read as its type says is its text, or else its bytes."""
    body = Body.of_bytes(raw, content_type)
    try:
        value = body.value
        if isinstance(value, Nodes):
            root = value.element
            return {root.tag.rpartition("}")[2]: _tree(root, "")}
        return value
    except MessageError:
        try:
            return body.text
        except MessageError:
            return raw


def _tree(element: Any, inherited: str) -> Value:
    """Prefixes, comments and the blanks between elements do not count. Namespaces do."""
    namespace = element.tag.rpartition("}")[0][1:]
    tree: dict[str, Value] = {} if namespace == inherited else {"@xmlns": namespace}
    tree |= {f"@{name}": value for name, value in element.attrib.items()}
    children = [(child.tag.rpartition("}")[2], child) for child in element if isinstance(child.tag, str)]
    counts = Counter(name for name, _ in children)
    for name, child in children:
        if counts[name] == 1:
            tree[name] = _tree(child, namespace)
        else:
            tree.setdefault(name, []).append(_tree(child, namespace))
    text = (element.text or "") + "".join(child.tail or "" for child in element)
    if not tree:
        return text
    return tree | {"#text": text} if text.strip() else tree


def differences(before: Value, after: Value, path: Path = ()) -> Iterator[Difference]:
    """Numbers differ if their digits do: 12.50 is not 12.5. The order of an object's fields does not count."""
    if isinstance(before, dict) and isinstance(after, dict):
        yield from _of_objects(before, after, path)
    elif isinstance(before, list) and isinstance(after, list):
        for index, (old, new) in enumerate(zip(before, after, strict=False)):
            yield from differences(old, new, (*path, index))
        for index in range(len(after), len(before)):
            yield Difference("removed", (*path, index), before[index])
        for index in range(len(before), len(after)):
            yield Difference("added", (*path, index), None, after[index])
    elif _kind(before) is not _kind(after):
        yield Difference("retyped", path, before, after)
    elif before != after or (_kind(before) is Decimal and str(Decimal(before)) != str(Decimal(after))):
        yield Difference("changed", path, before, after)


def _of_objects(before: dict[str, Value], after: dict[str, Value], path: Path) -> Iterator[Difference]:
    added: dict[str, list[str]] = {}
    for name in after:
        if name not in before:
            added.setdefault(repr(after[name]), []).append(name)
    for name, old in before.items():
        if name in after:
            yield from differences(old, after[name], (*path, name))
        elif added and (same := added.get(repr(old))):
            yield Difference("renamed", (*path, name), old, old, same.pop(0))
        else:
            yield Difference("removed", (*path, name), old)
    for names in added.values():
        yield from (Difference("added", (*path, name), None, after[name]) for name in names)


def _kind(value: Value) -> type:
    return Decimal if isinstance(value, int | Decimal) and not isinstance(value, bool) else type(value)


def path_text(path: Path, any_index: bool = False) -> str:
    def step(name: str | int) -> str:
        if isinstance(name, int):
            return "[*]" if any_index else f"[{name}]"
        return f".{name}" if _PLAIN_NAME.fullmatch(name) else f"[{shown(name)}]"

    return "$" + "".join(map(step, path))


def shown(value: Value, other: Value = None) -> str:
    """On one line, and short. Long text is shown from where it parts from the `other`."""
    if isinstance(value, bytes):
        return f"{len(value):,} bytes that are not text"
    skipped = 0
    if isinstance(value, str) and isinstance(other, str) and len(value) > _LONGEST:
        parting = next((at for at, (a, b) in enumerate(zip(value, other, strict=False)) if a != b), len(other))
        skipped = max(0, min(parting, len(value)) - _LONGEST // 4)
    try:
        text = json.encode(value[skipped:] if skipped else value).decode()
    except MessageError:
        text = repr(value)
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[: _LONGEST + 1])
    return "…" * bool(skipped) + (text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…")
