"""Converting text to the types of a shape."""

from decimal import Decimal
from typing import Any

from flows.message.schemas import spellings
from flows.message.schemas.failures import MAX_FAILURES, Path, SchemaError, quoted
from flows.message.schemas.shapes import ANYTHING, TEXT_KEY, Shape
from flows.message.tables import CsvOptions
from flows.message.values import Value, number_text
from flows.message.xml import NIL, Nodes, local_name

_INSTANCE_PREFIX = "{http://www.w3.org/2001/XMLSchema-instance}"
_TYPE = _INSTANCE_PREFIX + "type"


class _OfSubtype(dict[str, Value]):
    """An element whose xsi:type gives it another shape than the declared one."""

    shape: Shape


class Coercion:
    """What cannot be converted stays as it is, with the reason in `refusals`: another branch of a schema may take it.

    With `has_blanks`, the format has no other way than empty text to say that a value is absent.
    """

    def __init__(self, csv: CsvOptions | None, has_blanks: bool) -> None:
        self._decimal = csv.decimal if csv else None
        self._lacks_decimal = csv is not None and csv.decimal is None
        self._date = csv.date if csv else None
        self._has_blanks = has_blanks
        self.refusals: dict[Path, str] = {}

    def convert(self, value: Value, shape: Shape, path: Path = ()) -> Value:
        if shape is ANYTHING:
            return value
        if isinstance(value, str):
            return self._text(value, shape, path)
        if isinstance(value, Nodes) and not value.is_tree:
            return self.convert([*value.items()] if shape.is_list else value.scalar(), shape, path)
        if isinstance(value, dict) and shape.is_scalar and (lost := [name for name in value if name[:1] == "@"]):
            advice = f'declare an object with "{TEXT_KEY}" and {quoted(lost[0])}'
            return self._refuse(value, path, f"it would lose its attribute {quoted(lost[0][1:])}; {advice}")
        if isinstance(value, dict):
            shape = value.shape if type(value) is _OfSubtype else shape
            return {
                name: self.convert(child, child_shape, (*path, name))
                for name, child in value.items()
                if not self._is_absent(child, child_shape := shape.child(name)) or name in shape.required
            }
        if isinstance(value, list):
            return [self.convert(item, shape.item(index), (*path, index)) for index, item in enumerate(value)]
        if shape.types - {"null"} == {"string"} and isinstance(value, int | Decimal) and not isinstance(value, bool):
            return number_text(value)
        return value

    def _is_blank(self, text: str, shape: Shape) -> bool:
        if text.strip() or not shape.types:
            return False
        return "string" not in shape.types or (self._has_blanks and shape.refuses_empty)

    def _is_absent(self, value: Value, shape: Shape) -> bool:
        return isinstance(value, str) and self._is_blank(value, shape) and "null" not in shape.types

    def _text(self, text: str, shape: Shape, path: Path) -> Value:
        if self._is_blank(text, shape):
            return None if "null" in shape.types else self._refuse(text, path, "it is empty")
        if shape.is_list and "string" not in shape.types:  # a form's field that came once
            return [self.convert(text, shape.item(0), (*path, 0))]
        try:
            return self._scalar(text, shape)
        except spellings.Misspelled as reason:
            return self._refuse(text, path, f"{quoted(text)} {reason}")

    def _scalar(self, text: str, shape: Shape) -> Value:
        types, bare = shape.types, text.strip()
        if not types or "string" in types:
            if shape.format == "date":
                return spellings.read_date(bare, self._date)
            return spellings.read_instant(bare, self._date) if shape.format == "date-time" else text
        is_numeric = "number" in types or "integer" in types
        if "boolean" in types and (not is_numeric or bare.isalpha()):
            return spellings.read_boolean(bare)
        if not is_numeric:
            return text
        if self._lacks_decimal and "number" not in types:
            spellings.refuse_pointed_thousands(bare)
        return (spellings.read_number if "number" in types else spellings.read_integer)(bare, self._decimal)

    def _refuse(self, value: Value, path: Path, reason: str) -> Value:
        if len(self.refusals) <= MAX_FAILURES:
            self.refusals[path] = reason
        return value


class XmlReading:
    """An element as objects, lists and text. The shape says what is a list, so one child and two look alike."""

    def __init__(self, keeps_attributes: bool) -> None:
        self._keeps_attributes = keeps_attributes

    def document(self, element: Any, shape: Shape) -> Value:
        """A schema may name the root element, as paths do, or describe only what is inside it."""
        name = local_name(element.tag)
        if shape.is_list:
            return [self._element(child, shape.item(index)) for index, child in enumerate(element.iterchildren("*"))]
        if name in shape.properties and (not shape.properties[name].is_scalar or element.find("*") is None):
            return self.named(element, shape)
        return self._element(element, shape)

    def named(self, element: Any, shape: Shape) -> Value:
        name = local_name(element.tag)
        return {name: self._element(element, shape.child(name))}

    def _element(self, element: Any, shape: Shape) -> Value:
        subtype = shape.subtypes.get(element.get(_TYPE, "").rpartition(":")[2].strip()) if shape.subtypes else None
        content = self._content(element, subtype or shape)
        if subtype and isinstance(content, dict):
            content = _OfSubtype(content)
            content.shape = subtype
        return content

    def _attributes(self, element: Any) -> dict[str, str]:
        attributes: dict[str, str] = {}
        for name, value in element.items():
            if name.startswith(_INSTANCE_PREFIX):
                continue
            if attributes.setdefault("@" + local_name(name), value) != value and self._keeps_attributes:
                problem = f"has two attributes named {local_name(name)}, and one would be lost"
                raise SchemaError([f"line {element.sourceline}: <{local_name(element.tag)}> {problem}"])
        return attributes

    def _content(self, element: Any, shape: Shape) -> Value:
        attributes = self._attributes(element)
        groups: dict[str, list[Any]] = {}
        text = element.text or ""
        for child in element:
            if isinstance(child.tag, str):
                groups.setdefault(local_name(child.tag), []).append(child)
            if child.tail and not (groups and child.tail.isspace()):
                text += child.tail
        if element.get(NIL) in ("true", "1") and not attributes:
            return None
        is_object = "object" in shape.types or bool(shape.properties)
        if not groups and not is_object and not (attributes and (self._keeps_attributes or not shape.is_scalar)):
            return text
        value: dict[str, Value] = {}
        for name, attribute in attributes.items():
            # A schema written for JSON knows no `@`.
            is_bare = name not in shape.properties and name[1:] in shape.properties and name[1:] not in groups
            value[name[1:] if is_bare else name] = attribute
        for name, children in groups.items():
            value[name] = self._group(children, shape.child(name))
        if text.strip() or (TEXT_KEY in shape.properties and element.get(NIL) is None):
            value[TEXT_KEY] = text
        for name, declared in shape.properties.items():
            if declared.is_list and (name in shape.required or not declared.refuses_empty):
                value.setdefault(name, [])
        return value

    def _group(self, elements: list[Any], shape: Shape) -> Value:
        if shape.is_list:
            return [self._element(element, shape.item(index)) for index, element in enumerate(elements)]
        values = [self._element(element, shape) for element in elements]
        return values if len(values) > 1 else values[0]
