"""The files of an OpenAPI document, and what its references lead to."""

from typing import Any, NamedTuple
from urllib.parse import unquote

import yaml

from flows.language.nodes import Node
from flows.message import charsets, json
from flows.message.errors import MessageError
from flows.message.stored_files import ReadFile, name_beside, read_stored
from flows.message.values import MAX_DEPTH, TOO_DEEP

MAX_REPEATED = 1_000_000


class Reference(NamedTuple):
    file: str
    pointer: str

    @property
    def name(self) -> str:
        return self.pointer.rpartition("/")[2] or self.file.rpartition("/")[2].partition(".")[0]


class Source:
    """Every `$ref` is made a Reference as its file is read, so a piece need not know which file it came from."""

    def __init__(self, name: str, read_file: ReadFile) -> None:
        self._read_file = read_file
        self._files: dict[str, Any] = {}
        self.root = self.target(Reference(name, ""))

    def follow(self, piece: Any) -> Any:
        """What a piece refers to in the end, with what stands beside the references. Raises MessageError."""
        seen = set()
        while isinstance(piece, dict) and (reference := reference_in(piece)):
            if reference in seen:
                raise MessageError(f"the reference #{reference.pointer} leads only to itself")
            seen.add(reference)
            beside, target = {key: each for key, each in piece.items() if key != "$ref"}, self.target(reference)
            piece = target | beside if isinstance(target, dict) else target
        return piece

    def target(self, reference: Reference) -> Any:
        if reference.file not in self._files:
            name = name_beside("", reference.file)
            self._files[reference.file] = _linked(_parse(name, read_stored(name, self._read_file)), name)
        found = self._files[reference.file]
        try:
            if reference.pointer and not reference.pointer.startswith("/"):
                raise LookupError(reference.pointer)
            for step in reference.pointer.split("/")[1:]:
                found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, ValueError, TypeError):
            raise MessageError(f"the reference #{reference.pointer} leads to nothing in {reference.file}") from None
        return found


def reference_in(piece: dict[str, Any]) -> Reference | None:
    return piece["$ref"] if isinstance(piece.get("$ref"), Reference) else None


def _linked(value: Any, file: str, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise MessageError(f"{file} {TOO_DEEP}")
    if isinstance(value, list):
        return [_linked(each, file, depth + 1) for each in value]
    if not isinstance(value, dict):
        return value
    linked = {key: _linked(each, file, depth + 1) for key, each in value.items()}
    if isinstance(value.get("$ref"), str):
        path, _, pointer = value["$ref"].partition("#")
        try:
            path = name_beside(file, path) if path else file
        except MessageError:  # only an operation that needs it is left out, when it is followed
            path = path if ":" in path else f"../{path}"
        linked["$ref"] = Reference(path, unquote(pointer))
    return linked


def _parse(name: str, content: bytes) -> Any:
    try:
        text = charsets.decode(content)
        is_json = name.lower().endswith(".json") or text.lstrip().startswith("{")
        return json.decode(text, last_key_wins=True) if is_json else _read_yaml(text)
    except MessageError as error:
        raise MessageError(f"{name}: {error}") from error
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        line = "".join(text.splitlines()[number : number + 1])
        raise MessageError(f"{name}, line {number + 1}: not valid YAML: {error.problem}, in {line[:60]!r}") from error
    except yaml.YAMLError as error:
        raise MessageError(f"{name}: not valid YAML: {str(error).splitlines()[0]}") from error


def _read_yaml(text: str) -> Any:
    """By YAML 1.2, in which `NO` and `2027-01-31` are text. Documents are large, so this takes libyaml's events."""
    open_collections: list[tuple[Any, list[Any], int]] = [(None, [], 0)]
    anchors: dict[str, tuple[Any, int]] = {}
    count = repeated = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        began, anchor = count, getattr(event, "anchor", None)
        count += 1
        if isinstance(event, yaml.CollectionStartEvent):
            if len(open_collections) > MAX_DEPTH:
                raise MessageError(f"it {TOO_DEEP}")
            open_collections.append((event, [], began))
            continue
        opener, siblings, _ = open_collections[-1]
        if isinstance(event, yaml.ScalarEvent):
            is_key = isinstance(opener, yaml.MappingStartEvent) and len(siblings) % 2 == 0
            is_text = is_key or event.style or (event.tag or "").endswith(":str")
            value = event.value if is_text else Node("scalar", 0, 0, event.value).value
        elif isinstance(event, yaml.AliasEvent):
            if anchor not in anchors:
                raise MessageError(f"no anchor `&{anchor}` comes before its alias")
            (value, size), anchor = anchors[anchor], None
            count, repeated = count + size, repeated + size
            if repeated > MAX_REPEATED:
                raise MessageError(f"its aliases repeat more than {MAX_REPEATED:,} values")
        elif isinstance(event, yaml.CollectionEndEvent):
            _, children, began = open_collections.pop()
            value, anchor = (
                _mapping(children) if isinstance(opener, yaml.MappingStartEvent) else children,
                opener.anchor,
            )
        else:
            continue
        if anchor:
            anchors[anchor] = value, count - began
        open_collections[-1][1].append(value)
    documents = [each for each in open_collections[0][1] if each is not None]
    if len(documents) != 1:
        raise MessageError(f"it holds {len(documents)} YAML documents; expected one")
    return documents[0]


def _mapping(children: list[Any]) -> dict[str, Any]:
    mapping = dict(zip(map(str, children[::2]), children[1::2], strict=True))
    merged = mapping.pop("<<", [])
    for each in merged if isinstance(merged, list) else [merged]:
        mapping = each | mapping if isinstance(each, dict) else mapping
    return mapping
