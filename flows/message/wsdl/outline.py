"""All that a generated WSDL says, as a value that is equal for equal contracts."""

from typing import NamedTuple

from flows.message import xml
from flows.message.errors import MessageError
from flows.message.schemas.shapes import TEXT_KEY, Shape
from flows.message.wsdl.forms import ITEM, Form

ANY_TYPE = "anyType"
_SIMPLE_TYPES = {"string": "string", "integer": "integer", "number": "decimal", "boolean": "boolean"}
_TEXT_FORMATS = {"date": "date", "date-time": "dateTime"}
_MAX_DEPTH = 40


class Field(NamedTuple):
    """`type` is a built-in type's name, or the place of a record."""

    name: str
    type: str | int
    repeats: bool
    required: bool
    nillable: bool


class Record(NamedTuple):
    name: str
    fields: tuple[Field, ...]


class Message(NamedTuple):
    """The element in a Body. An XSD `file` declares it, or else it has a `type`, as a field has."""

    namespace: str
    name: str
    type: str | int = ANY_TYPE
    file: str = ""


class Outline(NamedTuple):
    """A record comes after those that it holds."""

    namespace: str
    operation: str
    request: Message
    answer: Message | None
    records: tuple[Record, ...]


def is_record(shape: Shape) -> bool:
    return bool(shape.properties) and shape.types <= {"object", "null"} and TEXT_KEY not in shape.properties


class Records:
    """Gathers the complex types that the shapes of JSON Schemas need."""

    def __init__(self) -> None:
        self.found: list[Record] = []
        self._places: dict[Shape, int] = {}
        self._open: list[Shape] = []
        self._names: set[str] = set()

    def message(self, form: Form) -> Message:
        shape = form.shape
        if form.holder:
            shape = Shape({"object"}, properties={form.holder: shape})
        elif shape.is_list:
            shape = Shape({"object"}, properties={ITEM: shape})
        return Message(form.namespace, form.name, self._type(form.name, shape))

    def _type(self, name: str, shape: Shape) -> str | int:
        types = shape.types - {"null"}
        if types == {"integer", "number"}:
            return "decimal"
        if len(types) == 1 and (simple := _SIMPLE_TYPES.get(*types)):
            return _TEXT_FORMATS.get(shape.format or "", simple) if simple == "string" else simple
        if not is_record(shape) or shape in self._open or len(self._open) >= _MAX_DEPTH:
            return ANY_TYPE
        if shape not in self._places:
            self._open.append(shape)
            fields = tuple(self._field(each, shape) for each in shape.properties)
            self._open.pop()
            self._places[shape] = len(self.found)
            name = f"{name}Type" if f"{name}Type" not in self._names else f"{name}Type{len(self.found)}"
            self._names.add(name)
            self.found.append(Record(name, fields))
        return self._places[shape]

    def _field(self, name: str, parent: Shape) -> Field:
        if not xml.NAME.fullmatch(name.removeprefix("@")):
            raise MessageError(f"the schema's property `{name}` cannot be the name of an XML element")
        shape = parent.properties[name]
        required = name in parent.required and not parent.has_alternatives
        if not shape.is_list:
            return Field(name, self._type(name, shape), False, required, "null" in shape.types)
        item = shape.item(0)
        nillable = "null" in item.types | shape.types
        return Field(name, self._type(name, item), True, required and shape.refuses_empty, nillable)
