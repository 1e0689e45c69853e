from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from flows.message import xml
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.schemas.failures import SchemaError
from flows.message.schemas.shapes import Shape, why_missing
from flows.message.tables import CsvOptions
from flows.message.values import Value

HEAVY_BYTES = 64 << 10


class Schema(ABC):
    json: dict[str, Any] | None = None  # the document, if this is a JSON Schema
    dropped_root: str | None = None  # the element that messages come in, where `coerce` keeps only its content

    @property
    @abstractmethod
    def shape(self) -> Shape: ...

    @abstractmethod
    def check(self, body: Body, coerce: bool = False, csv: CsvOptions | None = None) -> Body:
        """The body itself or, with `coerce`, a JSON one of the declared types. Raises SchemaError."""

    def subject(self, root: xml.Element) -> xml.Element:
        """The element that is checked: of a SOAP envelope its payload, unless the schema is about envelopes."""
        body = xml.soap_body(root)
        if body is None or "Envelope" in self.shape.properties:
            return root
        if (payload := xml.first_child(body)) is None:
            raise SchemaError(["the SOAP Body is empty"])
        if next(payload.itersiblings("*"), None) is not None:
            raise SchemaError(["the SOAP Body holds more than one element"])
        return payload

    def accepts(self, value: Value) -> bool:
        """A quick yes for plain data that fits. After a no, only `check` can tell."""
        return False

    def heavy(self, body: Body) -> bool:
        """Whether checking this body is too long a job for the event loop."""
        try:
            return len(body.raw) > HEAVY_BYTES
        except MessageError:  # checking will say why
            return False

    def lacks(self, path: Sequence[object]) -> str | None:
        """Why no valid message has this path, if none has. A step is a name, an index, or "*"."""
        if path and path[0] == self.dropped_root and path[0] not in self.shape.properties:
            return f"with `coerce`, $ is what <{path[0]}> holds; leave `{path[0]}` out of the path"
        return why_missing(self.shape, path)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of a row, where the schema describes a row or a list of them."""
        if self.json is None:
            return None
        row = self.shape.item(0) if self.shape.is_list else self.shape
        return tuple(row.properties) or None
