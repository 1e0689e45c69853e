"""XSLT: stylesheets are checked in this process, and run in others that can be stopped."""

import datetime
from collections.abc import Mapping
from decimal import Decimal

from flows.message.body import Body
from flows.message.charsets import BYTE_ORDER_MARKS
from flows.message.errors import NotXml, TransformError
from flows.message.stored_files import ReadFile
from flows.message.values import Value, date_text, kind_of, number_text
from flows.message.xml import Nodes
from flows.message.xslt.protocol import Param, Sheet


class Stylesheet:
    """`params` names the parameters that it declares. `effects` gives the first line that needs each effect."""

    def __init__(self, sheet: Sheet, params: frozenset[str], effects: dict[str, int]) -> None:
        self._sheet = sheet
        self.params = params
        self.effects = effects

    async def transform(self, body: Body, params: Mapping[str, Value], timeout: float, max_size: int) -> Body:
        """Raises TransformError, or MessageError where the message cannot be read as XML."""
        from flows.message.xslt.pool import run

        scalars = ((name, value.scalar() if isinstance(value, Nodes) else value) for name, value in params.items())
        given = {name: _param(name, value) for name, value in scalars if value is not None}
        content_type, result = await run(self._sheet, _document_of(body), given, timeout, max_size)
        if (encoding := self._sheet.text_encoding) and encoding.lower() != "utf-8":
            try:
                result = result.decode().encode(encoding)
            except UnicodeEncodeError as error:
                raise TransformError(f"{error.object[error.start]!r} cannot be written in {encoding}") from error
        return Body.of_bytes(result, content_type)


def compile_stylesheet(source: bytes, read_file: ReadFile, name: str = "") -> Stylesheet:
    """`name` is the stored file that `source` came from, if any; its includes are relative to that."""
    from flows.message.xslt.compiler import compile_sheet

    return Stylesheet(*compile_sheet(source, name, read_file))


def _document_of(body: Body) -> bytes:
    """The message in UTF-8, whatever its declaration says. It is parsed in the worker, not here."""
    if body.format in ("xml", "text", "bytes"):
        if not (raw := body.raw):
            raise NotXml("xslt needs an XML message, and this one is empty")
        is_utf_8 = (body.options.charset_of(raw, body.content_type) or "utf-8").lower() == "utf-8"
        return raw if is_utf_8 and not raw.startswith(BYTE_ORDER_MARKS) else body.text.encode()
    if body.format == "json" and isinstance(body.value, Nodes):
        return body.value.serialized().encode()
    raise NotXml(f"xslt needs an XML message, and this one is {body.format}")


def _param(name: str, value: Value) -> Param:
    if isinstance(value, str):
        return "untypedAtomic", value
    if isinstance(value, bool):
        return "boolean", "true" if value else "false"
    if isinstance(value, int | Decimal):
        return "integer" if isinstance(value, int) else "decimal", number_text(value)
    if isinstance(value, datetime.date):
        return "untypedAtomic", date_text(value)
    raise TransformError(f"the parameter {name} is {kind_of(value)}; it must be text, a number, a boolean or a date")
