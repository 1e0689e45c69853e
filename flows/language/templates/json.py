"""Templates that make JSON."""

import re
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

from flows.language.expressions import tree
from flows.language.expressions.compiled import Evaluate
from flows.language.expressions.errors import Unfit, excerpt
from flows.language.expressions.values import RAW_TIME, as_text, settle
from flows.language.functions.formats import json_text
from flows.language.templates.landing import Finish, TextLanding, written
from flows.language.templates.skeleton import DeadEnd
from flows.language.templates.syntax import Output, Text
from flows.message import json
from flows.message.errors import MessageError
from flows.message.values import MAX_DEPTH, Value

if TYPE_CHECKING:
    from flows.language.expressions.builder import Builder

_CONTENT = re.compile(r'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+')
_WORD = re.compile(r"[ \t\r\n]*+([\w.+-]+|.)", re.DOTALL)
_SCALAR = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_CLOSERS = {"{": "}", "[": "]"}
_QUOTED = "a quoted text"

VALUE, FIRST_VALUE = "a value", "a value or `]`"
KEY, FIRST_KEY = "a key in double quotes", "a key in double quotes or `}`"
COLON, MORE = "`:`", "`,`"


class State(NamedTuple):
    """`closers` close what is open, innermost last. `wanted` is what must come next, after any open quotes."""

    closers: str = ""
    wanted: str = VALUE
    quoted: bool = False


class JsonLanding(TextLanding):
    start = State()
    _has_computed_key = False

    def spot(self, state: State) -> str:
        return _QUOTED if state.quoted else "JSON"

    def after_text(self, state: State, text: Text) -> State:
        source, position = text.text, 0
        while position < len(source):
            if state.quoted:
                position = _CONTENT.match(source, position).end()  # type: ignore[union-attr]
                if source[position : position + 1] not in ('"', ""):
                    found = "an unknown escape" if source[position] == "\\" else "a line break or a control character"
                    raise DeadEnd(text.start + position, f"not valid JSON: found {found} inside quotes")
                state = state._replace(quoted=position == len(source))
                position += 1
            elif word := _WORD.match(source, position):
                state = _after_word(state, word[1], text.start + word.start(1))
                position = word.end()
            else:
                break
        return state

    def after_output(self, state: State, output: Output) -> State:
        if state.quoted:
            return state
        self._has_computed_key |= state.wanted in (KEY, FIRST_KEY)
        return _after_word(state, "{{", output.start)

    def end(self, state: State, offset: int) -> None:
        if state != State("", MORE):
            raise _unexpected(state, "", offset)

    def writer(self, builder: "Builder", node: tree.Node, spot: str) -> Evaluate:
        if spot == _QUOTED:
            return written(builder, node, lambda value: json_text(as_text(value))[1:-1])
        term = builder.term(node)
        builder.require_no_time(node, term)
        return builder.converted(node, term.evaluate, _json_value)

    def finish(self, has_blocks: bool) -> Finish | None:
        return _checked if has_blocks or self._has_computed_key else None


def _after_word(state: State, word: str, offset: int) -> State:
    closers, wanted, _ = state
    quoted = word == '"'
    if wanted in (VALUE, FIRST_VALUE):
        if word in _CLOSERS and len(closers) < MAX_DEPTH:
            return State(closers + _CLOSERS[word], FIRST_KEY if word == "{" else FIRST_VALUE)
        if quoted or word == "{{" or _SCALAR.fullmatch(word):
            return State(closers, MORE, quoted)
    if wanted in (KEY, FIRST_KEY) and (quoted or word == "{{"):
        return State(closers, COLON, quoted)
    if wanted == COLON and word == ":":
        return State(closers, VALUE)
    if wanted == MORE and closers and word == ",":
        return State(closers, KEY if closers[-1] == "}" else VALUE)
    if wanted in (MORE, FIRST_KEY, FIRST_VALUE) and word == closers[-1:]:
        return State(closers[:-1], MORE)
    raise _unexpected(state, word, offset)


def _unexpected(state: State, word: str, offset: int) -> DeadEnd:
    closers, wanted, quoted = state
    hint = ""
    if word in _CLOSERS and len(closers) == MAX_DEPTH:
        wanted = f"no more than {MAX_DEPTH} levels"
    elif quoted:
        wanted = 'a closing `"`'
    elif wanted == MORE:
        wanted = f"`,` or `{closers[-1]}`" if closers else "the end"
    if closers and (
        (state.wanted == MORE and word in ('"', "{", "[", "{{")) or (wanted in (KEY, VALUE) and word == closers[-1])
    ):
        hint = "; a loop writes its commas as `{% if not loop.last %},{% end %}`"
    found = f"`{excerpt(word)}`" if word else "the end"
    return DeadEnd(offset, f"not valid JSON: found {found}, expected {wanted}{hint}", offset + len(word))


def _json_value(value: Value) -> str:
    if isinstance(value, date):
        raise Unfit(RAW_TIME)
    return json_text(settle(value))


def _checked(text: str) -> str:
    try:
        json.decode(text, last_key_wins=True)
    except MessageError as error:
        raise Unfit(f"the result is {error}") from None
    return text
