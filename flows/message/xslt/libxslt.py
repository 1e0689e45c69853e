"""XSLT 1.0, on lxml."""

from typing import Any

from lxml import etree

from flows.message.errors import TransformError
from flows.message.stored_files import address_of, stored_parser
from flows.message.xslt import numerals
from flows.message.xslt.protocol import Param, Sheet

# To libxslt a stored address is on the network. The parser serves those alone, for document('').
_ACCESS = etree.XSLTAccessControl(  # type: ignore[call-arg]
    read_file=False, write_file=False, create_dir=False, read_network=True, write_network=False
)


def load_stylesheet(sheet: Sheet, as_written: bool = False) -> Any:
    """One that is loaded `as_written` is not for running, but its mistakes are told in the author's words and lines."""
    files = dict(sheet.files)
    parser = stored_parser(files.get)
    roots = {name: etree.fromstring(text, parser, base_url=address_of(name)) for name, text in files.items()}
    if not as_written:
        numerals.write_plainly(roots.values())
        files.update((name, etree.tostring(root.getroottree())) for name, root in roots.items())
    root = roots[sheet.name]
    if sheet.output.get("method") == "text":
        # In another encoding libxslt would write `&#8364;` into plain text, where it means nothing.
        etree.SubElement(root, "{http://www.w3.org/1999/XSL/Transform}output", encoding="UTF-8")
    return etree.XSLT(root, access_control=_ACCESS, extensions=numerals.EXTENSIONS)


class Transformer:
    def __init__(self, sheet: Sheet) -> None:
        self._stylesheet = load_stylesheet(sheet)

    def __call__(self, document: Any, params: dict[str, Param]) -> bytes:
        try:
            result = self._stylesheet(document, **{name: _literal(*param) for name, param in params.items()})
        except etree.XSLTApplyError as error:
            raise TransformError(self._explain(error)) from error
        except (TypeError, ValueError) as error:
            raise TransformError(f"a parameter cannot be given to the stylesheet: {error}") from error
        return bytes(result)

    def _explain(self, error: Exception) -> str:
        entries = list(self._stylesheet.error_log)
        if any("infinite template recursion" in entry.message for entry in entries):
            return "its templates call each other more than 3,000 deep"
        line = next((entry.line for entry in entries if entry.line > 0), 0)
        return f"{error} (line {line})" if line else str(error)


def _literal(kind: str, text: str) -> Any:
    if kind == "boolean":
        return f"{text}()"
    # Other numbers go in as text, which arithmetic accepts: as XPath's floats they would be rounded or respelled.
    return text if kind == "integer" and len(text) < 10 else etree.XSLT.strparam(text)
