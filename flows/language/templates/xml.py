"""Templates that make XML."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from flows.language.expressions import tree
from flows.language.expressions.compiled import CallUse, Evaluate
from flows.language.expressions.errors import Malformed, Mistake, Unfit, excerpt
from flows.language.expressions.kinds import LIST
from flows.language.expressions.values import as_text
from flows.language.functions.formats import as_nodes, translated
from flows.language.templates.landing import Finish, TextLanding, written
from flows.language.templates.skeleton import DeadEnd
from flows.language.templates.syntax import Output, Part, Text
from flows.message import xml
from flows.message.errors import MessageError
from flows.message.values import Value
from flows.message.xml import Nodes

if TYPE_CHECKING:
    from flows.language.expressions.builder import Builder

CONTENT, TAG, ATTRIBUTE, CDATA = "an element's text", "a tag", "an attribute", "a CDATA section"
# By what will close it: the spot that the reader is in.
_SPOTS = {"": CONTENT, ">": TAG, '"': ATTRIBUTE, "'": ATTRIBUTE, "]]>": CDATA, "-->": "a comment", "?>": "a `<? ?>`"}
_CLOSERS = {"<![CDATA[": "]]>", "<!--": "-->", "<?": "?>"}
_NAME = r"[^\W\d][\w.:·-]*+"
_MARKUP = re.compile(rf"<!\[CDATA\[|<!--|<\?|<!DOCTYPE[^\[>]*+>|</(?P<close>{_NAME})\s*+>|<(?P<open>{_NAME})|<")
_IN_TAG = re.compile(rf"""\s*+(?:(?P<end>/?>)|{_NAME}\s*+=\s*+(?P<quote>["'])|\Z)""")
_LOOSE_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9a-fA-F]+);)|<")
_OTHER_ENCODING = re.compile(r"""\s*<\?xml\s[^>]*?encoding\s*=\s*["'](?!(?i:utf-8)["'])""")
_DEFAULT_NAMESPACE = re.compile(r"\bxmlns\s*=")
_PLACE = re.compile(r" at line (\d+), column (\d+)")
_FIXED_NAMES = "a value goes in an element's text or an attribute's quotes; names of elements and attributes are fixed"


class State(NamedTuple):
    open: tuple[str, ...] = ()
    until: str = ""
    has_root: bool = False


class XmlLanding(TextLanding):
    start = State()

    def __init__(self) -> None:
        self._outside_root: set[int] = set()
        self._needs_check = False
        self._has_default_namespace = False

    def spot(self, state: State) -> str:
        return _SPOTS[state.until]

    def after_text(self, state: State, text: Text) -> State:
        if state == self.start and (declared := _OTHER_ENCODING.match(text.text)):
            raise Malformed(text.start + declared.end(), 'a template is written as UTF-8; declare encoding="UTF-8"')
        self._has_default_namespace |= bool(_DEFAULT_NAMESPACE.search(text.text))
        position = 0
        while position < len(text.text):
            read = _in_tag if state.until == ">" else _to_closer if state.until else _in_content
            state, position = read(state, text, position)
        return state

    def after_output(self, state: State, output: Output) -> State:
        if self.spot(state) not in (CONTENT, ATTRIBUTE, CDATA):
            raise Malformed(output.start, f"found a value in {self.spot(state)}; {_FIXED_NAMES}", output.start + 2)
        if not state.open:
            self._outside_root.add(output.expression[0])
        return state._replace(has_root=True)

    def end(self, state: State, offset: int) -> None:
        if state.until or state.open or not state.has_root:
            wanted = f"`{state.until}`" if state.until else f"`</{state.open[-1]}>`" if state.open else "an element"
            raise _invalid(offset, f"found the end, expected {wanted}")

    def writer(self, builder: "Builder", node: tree.Node, spot: str) -> Evaluate:
        copies = list(_copies_in(builder, node)) if spot == CONTENT else []
        if copies and copies[0] is node and len(copies[0].arguments) == 1:
            self._needs_check |= builder.shift in self._outside_root
            return self._copier(builder, copies[0])
        if copies and copies[0] is not node:
            builder.mistake(copies[0], "copy() must be the whole of its `{{ }}`; put a condition in `{% if %}`")
        elif builder.shift in self._outside_root:
            builder.mistake(node, "not valid XML: only copy() can stand outside the root element")
        return written(builder, node, _in_cdata if spot == CDATA else _escaped)

    def _copier(self, builder: "Builder", call: tree.Call) -> Evaluate:
        builder.calls.append(CallUse("copy", builder.shift + call.callee.start, builder.shift + call.callee.end))
        term = builder.term(call.arguments[0])
        builder.require(call.arguments[0], term, LIST)
        copy = _copy_out_of_default_namespace if self._has_default_namespace else Nodes.serialized
        return builder.converted(call, term.evaluate, translated(lambda value: copy(as_nodes(value))))

    def finish(self, has_blocks: bool) -> Finish:
        return _checked if has_blocks or self._needs_check else str.lstrip

    def mistakes_in(self, parts: list[Part]) -> list[Mistake]:
        """What only a real parser sees in a template without blocks, such as a prefix that is not declared."""
        if self._needs_check:
            return []
        sample = "".join(
            "x" * (part.expression[1] + 2 - part.start) if isinstance(part, Output) else part.text
            for part in parts
            if isinstance(part, Output | Text)
        )
        try:
            xml.parse(sample)
        except MessageError as error:
            return [Mistake(_offset_in(sample, str(error)), _PLACE.sub("", str(error)))]
        return []


def _copies_in(builder: "Builder", node: tree.Node) -> Iterator[tree.Call]:
    """The calls of copy() whose result may be that of the node."""
    match node:
        case tree.Call() if builder.source(node.callee) == "copy":
            yield node
        case tree.Unary():
            yield from _copies_in(builder, node.operand)
        case tree.Choice() | tree.Chain():
            for child in node.operands if isinstance(node, tree.Chain) else (node.then, node.otherwise):
                yield from _copies_in(builder, child)


def _copy_out_of_default_namespace(nodes: Nodes) -> str:
    """A name without a namespace would take on the template's default one, unless the copy says otherwise."""
    texts = []
    for node in nodes.items():
        text = node.serialized()
        if text.startswith("<") and None not in node.element.nsmap:
            text = re.sub(r"^<[^\s/>]+", r'\g<0> xmlns=""', text)
        texts.append(text)
    return "".join(texts)


def _offset_in(sample: str, message: str) -> int:
    place = _PLACE.search(message)
    if not place:
        return 0
    lines = sample.split("\n")[: int(place[1])]
    return sum(len(line) + 1 for line in lines[:-1]) + min(max(int(place[2]) - 1, 0), len(lines[-1]) if lines else 0)


def _invalid(offset: int, problem: str) -> DeadEnd:
    return DeadEnd(offset, f"not valid XML: {problem}")


def _check_characters(text: Text, start: int, end: int) -> None:
    if loose := _LOOSE_AMPERSAND.search(text.text, start, end):
        raise _invalid(text.start + loose.start(), f"write `{loose[0]}` as `{xml.escape(loose[0])}`")


def _in_content(state: State, text: Text, position: int) -> tuple[State, int]:
    markup = _MARKUP.search(text.text, position)
    end = markup.start() if markup else len(text.text)
    _check_characters(text, position, end)
    if not state.open and (stray := text.text[position:end].lstrip()):
        raise _invalid(text.start + end - len(stray), f"found `{excerpt(stray)}` outside the root element")
    if not markup:
        return state, end
    offset = text.start + end
    if markup["open"]:
        if state.has_root and not state.open:
            raise _invalid(offset, f"found `<{markup['open']}>` after the root element; there can be only one")
        if len(state.open) == xml.MAX_DEPTH:
            raise _invalid(offset, f"it is nested more than {xml.MAX_DEPTH} levels deep")
        state = State((*state.open, markup["open"]), ">", has_root=True)
    elif markup["close"]:
        if state.open[-1:] != (markup["close"],):
            wanted = f"expected `</{state.open[-1]}>`" if state.open else "but no element is open"
            raise _invalid(offset, f"found `</{markup['close']}>`, {wanted}")
        state = state._replace(open=state.open[:-1])
    elif markup[0] == "<":
        ends_part = text.text[markup.end() :] in ("", "/")
        raise _invalid(offset, _FIXED_NAMES if ends_part else "this `<` begins no tag; as text, write it `&lt;`")
    return state._replace(until=_CLOSERS.get(markup[0], state.until)), markup.end()


def _in_tag(state: State, text: Text, position: int) -> tuple[State, int]:
    found = _IN_TAG.match(text.text, position)
    if not found:
        position = len(text.text) - len(text.text[position:].lstrip())
        problem = f'found `{excerpt(text.text, position, position + 20)}`, expected name="value" or the end of the tag'
        raise _invalid(text.start + position, problem)
    if found["end"]:
        return State(state.open[:-1] if found["end"] == "/>" else state.open, "", has_root=True), found.end()
    return state._replace(until=found["quote"] or ">"), found.end()


def _to_closer(state: State, text: Text, position: int) -> tuple[State, int]:
    end = text.text.find(state.until, position)
    in_attribute = _SPOTS[state.until] == ATTRIBUTE
    if in_attribute:
        _check_characters(text, position, len(text.text) if end < 0 else end)
    if end < 0:
        return state, len(text.text)
    return state._replace(until=">" if in_attribute else ""), end + len(state.until)


@translated
def _escaped(value: Value) -> str:
    text = xml.escape(as_text(value))
    # With a `>` of the template's own after it, `]]` would spell the end of a CDATA section.
    return text[:-1] + "&#93;" if text.endswith("]") else text


def _in_cdata(value: Value) -> str:
    """CDATA has no escapes, so a value that needs one steps out of the section."""
    text = as_text(value)
    escaped = _escaped(text)
    return f"]]>{escaped}<![CDATA[" if re.search(r"^\]*>|\]\]>|\]$|\r", text) else text


def _checked(text: str) -> str:
    try:
        xml.parse(text)
    except MessageError as error:
        raise Unfit(f"the result is {error}") from None
    return text.lstrip()
