"""Has libxslt write numbers as XPath 1.0 says: without an exponent.

Left alone it writes 30000000 * 100 as `3e+09`. So wherever a number becomes text, a call to `plain` is put round it.
The call has the prefix `xml`, the only one that needs no declaration, and so adds no namespace to the result.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from lxml import etree

from flows.message.xslt import vocabulary as known
from flows.message.xslt.modules import XSL, Element, is_data
from flows.message.xslt.xpath import Token, spans_in, tokens_of

_FUNCTION = f"{{{known.EXSLT_DEFINITIONS}}}"
_ARITHMETIC = frozenset({"+", "-", "*", "div", "mod"})
_LOGIC = frozenset({"=", "!=", "<", ">", "and", "or"})
_BEFORE_OPERAND = frozenset({"@", "::", "/", "|"})
_NUMBER, _OTHER = "1", ""


def plain(context: Any, value: Any, text: str | None = None) -> Any:
    """`text` is given for a variable, which is a number in one call and may be nodes in the next."""
    if type(value) is not float or not (1e9 <= abs(value) < float("inf") or 0 < abs(value) < 1e-5):
        return value if text is None else text
    # libxslt rounds to 15 digits, which hides binary noise. A whole number has none.
    return f"{Decimal(repr(value) if value.is_integer() else f'{value:.15g}').normalize():f}"


EXTENSIONS = {("http://www.w3.org/XML/1998/namespace", "plain"): plain}


def write_plainly(roots: Iterable[Element]) -> None:
    """Changes the modules of one stylesheet in place."""
    elements = [element for root in roots for element in root.iter(etree.Element) if not is_data(element)]
    numbers = _Numbers(elements)
    for element in elements:
        is_instruction = element.tag.startswith((XSL, _FUNCTION))
        for attribute, value in element.attrib.items():
            if is_instruction and attribute in ("select", "test", "use", "value"):
                is_text = element.tag in (XSL + "value-of", XSL + "key")
                element.set(attribute, numbers.rewritten(value, element, is_text, element.tag == XSL + "copy-of"))
            elif not is_instruction or attribute in ("name", "namespace"):
                for start, end in reversed(list(spans_in(value))):
                    value = value[:start] + numbers.rewritten(value[start:end], element, True, False) + value[end:]
                element.set(attribute, value)


@dataclass
class _Part:
    """An expression, an argument or a predicate. `call` names the function that it is an argument of."""

    call: str
    start: int
    end: int = 0
    operands: list[str] = field(default_factory=list)
    operators: set[str] = field(default_factory=set)
    after_operand: bool = False

    @property
    def value(self) -> str:
        """_NUMBER, `$name`, `name()` or _OTHER."""
        if self.operators & _LOGIC:
            return _OTHER
        if self.operators & _ARITHMETIC:
            return _NUMBER
        return self.operands[0] if len(self.operands) == 1 and not self.operators else _OTHER

    def add(self, token: Token) -> None:
        kind, text, _ = token
        is_word = text in ("*", "div", "mod", "and", "or")
        if self.after_operand if is_word else text in _ARITHMETIC | _LOGIC | _BEFORE_OPERAND:
            self.operators.add(text)
            self.after_operand = False
        else:
            self.add_operand(_NUMBER if kind == "number" else text if text.startswith("$") else _OTHER)

    def add_operand(self, value: str) -> None:
        self.operands.append(value)
        self.after_operand = True


def _parts(expression: str, element: Element) -> Iterator[_Part]:
    """Each one after those inside it, so the whole is the last."""
    unclosed, name = [_Part("", 0)], ""
    for token in tokens_of(expression):
        part = unclosed[-1]
        if token.text in ("(", "["):
            call = _function(name, element) if name and token.text == "(" else ""
            if call:
                part.operands.pop()
            unclosed.append(_Part(call, token.end))
        elif token.text in (",", ")", "]") and len(unclosed) > 1:
            part.end = token.end - 1
            yield unclosed.pop()
            if token.text == ",":
                unclosed.append(_Part(part.call, token.end))
            else:
                unclosed[-1].add_operand(part.call or (part.value if token.text == ")" else _OTHER))
        else:
            part.add(token)
        name = token.text if token.kind == "name" and part.after_operand else ""
    unclosed[0].end = len(expression)
    yield unclosed[0]


def _function(name: str, element: Element) -> str:
    prefix, _, local_name = name.rpartition(":")
    return f"{{{element.nsmap.get(prefix)}}}{local_name}()" if prefix else f"{name}()"


class _Numbers:
    """Which variables and functions hold a number, `always` or `sometimes`. Variables of one name count as one."""

    def __init__(self, elements: list[Element]) -> None:
        self._values: dict[str, set[str]] = {}
        for element in elements:
            if element.tag in (XSL + "variable", XSL + "param", XSL + "with-param"):
                self._note("$" + element.get("name", ""), element)
                if element.tag == XSL + "param" and element.getparent().tag == _FUNCTION + "function":
                    self._values["$" + element.get("name", "")].add(_NUMBER)
            elif element.tag == _FUNCTION + "result":
                for function in element.iterancestors(_FUNCTION + "function"):
                    self._note(_function(function.get("name", ""), function), element)
        self._always, self._sometimes = self._holding_numbers(all), self._holding_numbers(any)

    def _note(self, name: str, element: Element) -> None:
        *_, whole = _parts(element.get("select", ""), element)
        values = self._values.setdefault(name, set())
        values.add(whole.value)
        if element.tag == XSL + "param":  # its caller may give anything
            values.add(_OTHER)

    def _holding_numbers(self, rule: Callable[[Iterable[bool]], bool]) -> set[str]:
        names = {_NUMBER, *known.NUMBER_FUNCTIONS}
        while more := {name for name, values in self._values.items() if rule(v in names for v in values)} - names:
            names |= more
        return names

    def rewritten(self, expression: str, element: Element, is_text: bool, is_copied: bool) -> str:
        """The whole becomes text if it `is_text`, or if it `is_copied` and is no nodes."""
        *inner, whole = _parts(expression, element)
        places = [
            (part, part.call in known.TEXT_FUNCTIONS, part.call in known.TEXT_OR_NODE_FUNCTIONS) for part in inner
        ]
        insertions = []
        for part, takes_text, takes_either in [*places, (whole, is_text, is_copied)]:
            if (takes_text or takes_either) and part.value in self._always:
                insertions += [(part.start, "xml:plain("), (part.end, ")")]
            elif takes_text and part.value in self._sometimes and part.value.startswith("$"):
                insertions += [(part.start, "xml:plain("), (part.end, f", string({part.value}))")]
        for offset, text in sorted(insertions, reverse=True):
            expression = expression[:offset] + text + expression[offset:]
        return expression
