"""Values that are worked out for each message: expressions and templates."""

import re

from flows.language.expressions.compiled import Compiled, Expect, Landing
from flows.language.expressions.errors import excerpt
from flows.language.expressions.kinds import NULL, TEMPORAL
from flows.language.expressions.values import marked, marked_object
from flows.language.nodes import Node
from flows.language.readers.base import Invalid, Reader, Type, unexpected
from flows.language.readers.plain import text_of
from flows.language.steps import Evaluator
from flows.message.values import Value

_BARE_PATH = re.compile(r"(?:\$|assigns|ctx|headers|params|delivery|error|correlation)(?:\.\w+|\[[^\]]*\])+|\$")
_WRAPPED = re.compile(r"""(["']?)\{\{(.*)\}\}\1|"([^"]*)"|'([^']*)'""")


def constant(value: Value) -> Evaluator:
    return lambda _: value


def compile_text(node: Node, reader: Reader, landing: Landing) -> Compiled:
    text = text_of(node, "text or a template")
    if not node.style and _BARE_PATH.fullmatch(text):
        raise Invalid(
            f'this is the text `{text}`; write "{{{{ {text} }}}}" for its value, or quote it to keep it as text'
        )
    return reader.template(node, landing)


def template(landing: Landing) -> Type:
    return Type("template", lambda node, reader: compile_text(node, reader, landing).evaluate)


def expression(expect: Expect | None = None) -> Type:
    def read(node: Node, reader: Reader) -> Evaluator:
        if not text_of(node, "an expression").strip():
            raise unexpected(node, "an expression")
        if wrapped := _WRAPPED.fullmatch(node.text):
            inner = excerpt((wrapped[wrapped.lastindex or 2]).strip())
            raise Invalid(f"this is an expression, so it takes no quotes and no braces; write {inner}")
        return reader.expression(node, expect).evaluate

    return Type("expression", read)


def _has_template(node: Node) -> bool:
    if node.kind == "scalar":
        return "{{" in node.text or "{%" in node.text or (not node.style and bool(_BARE_PATH.fullmatch(node.text)))
    return any(map(_has_template, [*node.items, *(entry.value for entry in node.entries.values())]))


def _value(node: Node, reader: Reader) -> Evaluator:
    for name, entry in node.entries.items():
        if "{{" in name:
            reader.source.error(entry.key, "a key is fixed text, and cannot be a template")
    if not _has_template(node):
        return constant(node.value)
    if node.kind == "list":
        items = [reader.read(item, VALUE) for item in node.items]
        return lambda token: marked([item(token) for item in items])
    if node.kind == "map":
        fields = [(name, reader.read(entry.value, VALUE)) for name, entry in node.entries.items()]
        return lambda token: marked_object({name: field(token) for name, field in fields})
    return compile_text(node, reader, "value").evaluate


def _value_map(node: Node, reader: Reader) -> Evaluator:
    if node.kind != "map":
        raise unexpected(node, "a map of names to values")
    return _value(node, reader)


def refuse_moment(node: Node, compiled: Compiled) -> None:
    """For a value that keeps its type here, and becomes text later."""
    if is_moment(compiled):
        raise Invalid("a date or an instant cannot go into text as it is; write it with date_format()", node)


def is_moment(compiled: Compiled) -> bool:
    return bool(compiled.kinds & TEMPORAL) and compiled.kinds <= TEMPORAL | NULL


def _key(node: Node, reader: Reader) -> Compiled:
    compiled = compile_text(node, reader, "value")
    refuse_moment(node, compiled)
    return compiled


def _message_key(node: Node, reader: Reader) -> Evaluator:
    compiled = _key(node, reader)
    if compiled.constant and not compiled.mistakes:
        raise Invalid('this key is the same for every message; take it from the message, as in "{{ $.id }}"')
    return compiled.evaluate


def _arrival_key(node: Node, reader: Reader) -> Evaluator:
    evaluate = _message_key(node, reader)
    for call in reader.uses[-1].compiled.calls:
        if call.name in ("uuid", "random", "clock"):
            where = node.locate(reader.source.text, call.start, call.end)
            raise Invalid(f"with {call.name}() no two messages have the same key; take it from the message", where)
    return evaluate


TEXT_TEMPLATE = template("text")
VALUE = Type("value with templates", _value)
VALUE_MAP = Type("map of values with templates", _value_map)
ORDER_KEY = Type("template", lambda node, reader: _key(node, reader).evaluate)
MESSAGE_KEY = Type("template", _message_key)
ARRIVAL_KEY = Type("template", _arrival_key)
