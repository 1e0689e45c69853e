"""YAML 1.2 as nodes with positions. Mistakes go to the source, and nothing raises."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from flows.language.expressions.errors import excerpt
from flows.language.nodes import Entry, Node
from flows.language.source import Extent, Source

MAX_DEPTH = 64
MAX_REPEATED = 100_000

_CACHED_LENGTH = 4096
_CURLY_QUOTES = ("“", "”", "„", "‘", "’")
_UNQUOTED_TEMPLATE = 'a value that begins with `{{` or `{%` needs quotes round it, as in "{{ $.id }}"'
_HARD_SPACE = re.compile(r"^ *\w+:\u00a0", re.MULTILINE)
# As in `Order #{{ $.id }}`.
_CUT_TEMPLATE = re.compile(r" +(#)[^\s{]*+\{[{%]")

# Most keys take one line and hold a word, or quoted text without escapes. These skip the slow, general parser.
_SIMPLE_ENTRY = re.compile(r""" *(\w{1,99}): +(?:([\w$/][\w$/.+-]*)|"([ !#-\[\]-~]*)"|'([ -&(-~]*)')[ \n]*""", re.ASCII)


class _Event(NamedTuple):
    """`kind` is scalar, alias, list, map, close or error."""

    kind: str
    start: int
    end: int
    text: str = ""
    style: str = ""
    anchor: str | None = None


def parse_yaml(source: Source) -> Node:
    """A file that is one YAML document."""
    return YamlReader(source).read(source.text, 0)


class YamlReader:
    """Reads pieces of one source. An alias may name an anchor of an earlier piece."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._anchors: dict[str, Node] = {}
        self._repeated = 0

    def read(self, text: str, base: int) -> Node:
        """The value of `text`, which lies at the offset `base`."""
        events = _cached_events(text) if len(text) <= _CACHED_LENGTH else _events(text)
        if events and events[-1].kind == "error":
            return self._broken(base + events[-1].start, base + events[-1].end, events[-1].text)
        stream = iter(events)
        first = next(stream, None)
        return Node("scalar", base, base) if first is None else self._node(first, stream, base)

    def add(self, entries: dict[str, Entry], key: Node, value: Node) -> None:
        if key.kind != "scalar":
            if key.kind != "broken":
                self.source.error(key, "a key must be text, not a list or a map")
        elif key.text == "<<" and not key.style:
            self.source.error(key, "YAML 1.2 has no merge key `<<`; write the keys out")
        elif key.text in entries:
            line = self.source.line_of(entries[key.text].key.start)
            self.source.error(key, f"the key `{excerpt(key.text)}` is repeated; it is also on line {line}")
        else:
            entries[key.text] = Entry(key, value)

    def _node(self, event: _Event, stream: Iterator[_Event], base: int) -> Node:
        start, end = base + event.start, base + event.end
        if event.kind == "alias":
            return self._alias(event.text, start, end)
        if event.kind != "scalar":
            node = self._collection(event.kind, start, stream, base)
        elif not event.style and event.text.startswith(_CURLY_QUOTES):
            node = self._broken(start, start + 1, f'found the curly quote {event.text[0]}; use a straight one, "')
        else:
            node = Node("scalar", start, end, event.text, event.style)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, kind: str, start: int, stream: Iterator[_Event], base: int) -> Node:
        children = []
        while (event := next(stream)).kind != "close":
            children.append(self._node(event, stream, base))
        end = base + event.end if event.end > event.start or not children else children[-1].end
        node = Node("list" if kind == "list" else "map", start, max(start, end))
        node.size += sum(child.size for child in children)
        node.depth += max((child.depth for child in children), default=0)
        if node.depth > MAX_DEPTH:
            return self._broken(start, node.end, f"values are nested more than {MAX_DEPTH} deep")
        if kind == "list":
            node.items = children
        else:
            for key, value in zip(children[::2], children[1::2], strict=True):
                self.add(node.entries, key, value)
        return node

    def _alias(self, name: str, start: int, end: int) -> Node:
        node = self._anchors.get(name)
        if node is None:
            return self._broken(
                start, end, f"no anchor `&{name}` comes before this; text that begins with * needs quotes"
            )
        self._repeated += node.size
        if self._repeated > MAX_REPEATED:
            return self._broken(start, end, f"aliases repeat more than {MAX_REPEATED:,} values")
        return node

    def _broken(self, start: int, end: int, message: str) -> Node:
        self.source.error(Extent(start, end), message)
        return Node("broken", start, end)


def _events(text: str) -> tuple[_Event, ...]:
    simple = _SIMPLE_ENTRY.fullmatch(text)
    if simple is None:
        return parse_events(text)
    group = simple.lastindex or 2
    style = ("", '"', "'")[group - 2]
    end = simple.end(group) + len(style)
    return (
        _Event("map", simple.start(1), simple.start(1)),
        _Event("scalar", *simple.span(1), simple[1]),
        _Event("scalar", simple.start(group) - len(style), end, simple[group], style),
        _Event("close", end, end),
    )


# An editor asks again at every keystroke, with all but one piece unchanged.
_cached_events = lru_cache(maxsize=8192)(_events)


def parse_events(text: str) -> tuple[_Event, ...]:
    """The events of one document. If it cannot be read, the last is an error."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    events: list[_Event] = []
    depth = 0
    try:
        for parsed in YAML(typ="safe", pure=True).parse(text):
            event = _translate(parsed, text, events[-1] if events else None)
            if event is None:
                continue
            depth += (event.kind in ("list", "map")) - (event.kind == "close")
            if depth > MAX_DEPTH:
                event = _error(text, event.start, f"values are nested more than {MAX_DEPTH} deep")
            events.append(event)
            if event.kind == "error":
                break
    except MarkedYAMLError as error:
        events.append(_explain(error, text))
    except ReaderError as error:
        events.append(_error(text, error.position, f"YAML does not allow the character U+{error.character:04X}"))
    except (ValueError, OverflowError, AssertionError):  # how ruamel meets "\UFFFFFFFF" and `%YAML 1.9`
        events.append(_error(text, 0, "this is not valid YAML: an escape or a directive is out of range"))
    return tuple(events)


def _translate(event: Any, text: str, previous: _Event | None) -> _Event | None:
    name, start, end = type(event).__name__, event.start_mark.index, event.end_mark.index
    tag = getattr(event, "tag", None)
    if tag and (name, tag) != ("ScalarEvent", "tag:yaml.org,2002:str"):
        return _error(text, start, "YAML tags are not supported; text that begins with ! needs quotes")
    match name:
        case "ScalarEvent":
            if re.search("[\ud800-\udfff]", event.value):
                return _error(text, start, r"an escape is half of a surrogate pair; write it as \U and eight digits")
            if not event.style and (cut := _CUT_TEMPLATE.match(text, end)):
                return _error(text, cut.start(1), "this `#` begins a comment, so the rest is lost; quote the text")
            if event.style in ("|", ">"):
                end = start + len(text[start:end].rstrip())
            elif not event.style and not event.value:
                # ruamel puts an empty value at the next token, which may be lines away.
                start = end = previous.end + text.startswith(":", previous.end) if previous else 0
            return _Event("scalar", start, end, event.value, event.style or ("tagged" if tag else ""), event.anchor)
        case "AliasEvent":
            return _Event("alias", start, end, event.anchor)
        case "MappingStartEvent" if text.startswith(("{{", "{%"), start):
            return _error(text, start, _UNQUOTED_TEMPLATE)
        case "MappingStartEvent" | "SequenceStartEvent":
            return _Event("map" if name == "MappingStartEvent" else "list", start, end, anchor=event.anchor)
        case "MappingEndEvent" | "SequenceEndEvent":
            return _Event("close", start, end)
        case "DocumentStartEvent" if previous:
            return _error(text, start, "found a second YAML document; expected one")
    return None


def _explain(error: Any, text: str) -> _Event:
    """ruamel's error, or the likelier cause in plainer words."""
    at = min((error.problem_mark or error.context_mark).index, len(text.rstrip()))
    opened = error.context_mark.index if error.context_mark else at
    line_start = text.rfind("\n", 0, at) + 1
    line = text[line_start:].partition("\n")[0]
    problem, context = str(error.problem), str(error.context)
    if curly := re.search("|".join(_CURLY_QUOTES), line):
        return _error(text, line_start + curly.start(), f'found the curly quote {curly[0]}; use a straight one, "')
    if hard_space := _HARD_SPACE.search(text, 0, line_start + len(line)):
        return _error(text, hard_space.end() - 1, "found the invisible character U+00A0; use a plain space")
    if text.startswith("\t", at):
        return _error(text, at, "found a tab; YAML is indented and spaced with spaces")
    if template := re.match(r"""[^"']*?(?:[:,-] +|\[ *)(\{[{%])""", line):
        return _error(text, line_start + template.start(1), _UNQUOTED_TEMPLATE)
    if star := re.match(r"""[^"']*?(?:[:,-] +|\[ *)(\*[/ ])""", line):
        return _error(text, line_start + star.start(1), "text that begins with *, such as a cron line, needs quotes")
    if "quoted scalar" in context and "end of stream" in problem:
        return _error(text, opened, "this quote is never closed")
    if "flow" in context and "stream end" in problem:
        return _error(text, opened, "this bracket is never closed")
    if "mapping values are not allowed" in problem:
        return _error(text, at, "found a second `: `; put quotes round text that holds one, or check the indentation")
    hint = ""
    if "escape" in problem:
        hint = "; inside single quotes a backslash is itself"
    elif "block end" in problem and '"' in text[line_start:at]:
        hint = "; put single quotes round text that holds double ones"
    elif "flow" in context and "'{'" in problem:
        hint = "; inside [ ] or { }, a template needs quotes round it"
    return _error(text, at, f"this is not valid YAML: {problem}{hint}")


def _error(text: str, at: int, message: str) -> _Event:
    return _Event("error", at, min(at + 1, len(text)), message)
