"""Functions that write and read formats, and that make digests."""

import base64
import hashlib
import hmac
from collections.abc import Callable
from typing import Any

from flows.language.expressions import kinds
from flows.language.expressions.errors import Unfit, excerpt, suggestion
from flows.language.expressions.kinds import described
from flows.language.expressions.limits import check_text_size
from flows.language.expressions.values import settle
from flows.language.functions.declaration import (
    DATA,
    OBJECT,
    TEXT,
    TEXT_OR_BYTES,
    Function,
    Parameter,
    Setting,
    from_text,
    one_of,
)
from flows.message import charsets, json, xml
from flows.message.errors import MessageError
from flows.message.formats import csv
from flows.message.tables import CsvOptions
from flows.message.values import Value
from flows.message.xml import Nodes


def translated(call: Callable[..., Any]) -> Callable[..., Any]:
    """A MessageError here is the flow's own. One that leaves an expression says that the message is unreadable."""

    def call_translated(*arguments: Value) -> Any:
        try:
            return call(*arguments)
        except MessageError as error:
            raise Unfit(str(error)) from error

    return call_translated


def _json_text(value: Value) -> str:
    raw = json.encode(value)
    check_text_size(len(raw))
    return raw.decode()


json_text = translated(_json_text)


def _table_options(value: Value) -> dict[str, Value]:
    options: dict[str, Value] = OBJECT.convert(value)
    for name in options.keys() - {"columns", "separator"}:
        hint = suggestion(name, ["columns", "separator"]) or "; there are `columns` and `separator`"
        raise Unfit(f"unknown option `{excerpt(name)}`{hint}")
    columns, separator = options.get("columns", []), options.get("separator", ",")
    if not isinstance(columns, list) or not all(type(column) is str for column in columns):
        raise Unfit("`columns` is a list of texts")
    if type(separator) is not str or len(separator) != 1 or separator in '"\r\n':
        raise Unfit("`separator` is one character, and neither a quote nor a line break")
    return options


def _csv(rows: Value, options: dict[str, Value] | None = None) -> str:
    options = options or {}
    return csv.write([] if rows is None else rows, options.get("columns"), options.get("separator", ","))


def _parse_csv(text: str | bytes, options: dict[str, Value] | None = None) -> Value:
    options = options or {}
    settings = CsvOptions(columns=tuple(options.get("columns", ())) or None, separator=options.get("separator"))
    return csv.read(text if isinstance(text, str) else charsets.decode(text), settings)


def as_nodes(value: Value) -> Nodes:
    if isinstance(value, list) and all(type(item) is Nodes for item in value):
        return Nodes([node for item in value for node in item.nodes])
    if type(value) is not Nodes and value is not None:
        hint = "; read it with parse_xml()" if isinstance(value, str | bytes) else ""
        raise Unfit(f"expected XML nodes, found {described(value)}{hint}")
    return value or Nodes()


def _xpath_query(query: str) -> str:
    xml.compile_xpath(query)
    return query


def _xpath(setting: Setting, nodes: Nodes, query: str) -> Value:
    return nodes.xpath(query, setting.namespaces)


def _raw(value: Value) -> bytes:
    data: str | bytes = TEXT_OR_BYTES.convert(value)
    return data.encode() if isinstance(data, str) else data


def _base64(data: bytes) -> str:
    check_text_size(len(data) * 4 // 3)
    return base64.b64encode(data).decode()


def _from_base64(text: str) -> str | bytes:
    letters = "".join(text.split()).rstrip("=")
    try:
        data = base64.b64decode(letters + "=" * (-len(letters) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise Unfit("the text is not base64") from None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _spelled(digest: bytes, encoding: str) -> str:
    return digest.hex() if encoding == "hex" else _base64(digest)


def _sha256(data: bytes, encoding: str = "hex") -> str:
    return _spelled(hashlib.sha256(data).digest(), encoding)


def _hmac_sha256(key: bytes, data: bytes, encoding: str = "hex") -> str:
    return _spelled(hmac.digest(key, data, "sha256"), encoding)


_RAW = Parameter(kinds.TEXT | kinds.BYTES, _raw, bytes)
_ENCODING = one_of("hex", "base64")
_OPTIONS = Parameter(kinds.OBJECT, _table_options)
_NODES = Parameter(kinds.LIST, as_nodes, Nodes, nullable=False)

# fmt: off
FORMAT_FUNCTIONS = [
    Function(
        "json(value)", "The value as JSON text.",
        "json({kwh: 12.50})", """'{"kwh":12.50}'""",
        json_text, (DATA._replace(is_written=True),), kinds.TEXT,
    ),
    Function(
        "csv(rows, options?)",
        "A list of objects as CSV text, with a header. The options are `columns` and `separator`. "
        "A cell that a spreadsheet would run as a formula is made plain text.",
        'csv([{sku: "A1", qty: 2}], {separator: ";"})', r'"sku;qty\r\nA1;2\r\n"',
        translated(_csv),
        (Parameter(kinds.LIST | kinds.OBJECT, settle, list, nullable=False, is_written=True), _OPTIONS), kinds.TEXT,
    ),
    Function(
        "parse_json(text)", "The value that a JSON text holds.",
        """parse_json('{"qty": 2}').qty""", "2",
        translated(json.decode), (TEXT_OR_BYTES,), kinds.UNKNOWN,
    ),
    Function(
        "parse_xml(text)", "The document that an XML text holds. A path into it names the root first.",
        'string(parse_xml("<m><code>00420</code></m>").m.code)', '"00420"',
        translated(xml.parse), (TEXT_OR_BYTES,), kinds.UNKNOWN,
    ),
    Function(
        "parse_csv(text, options?)", "The rows of a CSV text, keyed by its header. The options are those of `csv`.",
        r'parse_csv("sku;qty\nA1;2")', '[{sku: "A1", qty: "2"}]',
        translated(_parse_csv), (TEXT_OR_BYTES, _OPTIONS), kinds.LIST,
    ),
    Function(
        "xpath(nodes, query)", "The result of an XPath 1.0 query. Its prefixes are those in the flow's `namespaces`.",
        'xpath(parse_xml("<box><p/><p/></box>"), "count(//p)")', "2",
        translated(_xpath), (_NODES, from_text(translated(_xpath_query))), kinds.UNKNOWN, local=True,
    ),
    Function(
        "copy(nodes)", "The nodes as XML text, with their namespaces. An XML template inserts them as nodes.",
        'copy(parse_xml("<a><b>1</b></a>").a.b)', '"<b>1</b>"',
        translated(Nodes.serialized), (_NODES,), kinds.TEXT,
    ),
    Function(
        "base64(data)", "Bytes, or a text in UTF-8, as base64.",
        'base64("user:key")', '"dXNlcjprZXk="',
        _base64, (_RAW,), kinds.TEXT,
    ),
    Function(
        "from_base64(text)", "What base64 or its URL form stands for: text if that is UTF-8, else bytes.",
        'from_base64("dXNlcjprZXk=")', '"user:key"',
        _from_base64, (TEXT,), kinds.TEXT | kinds.BYTES,
    ),
    Function(
        "sha256(data, encoding?)", 'The SHA-256 digest of bytes or a text, in "hex" (the default) or "base64".',
        'sha256("abc")', '"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"',
        _sha256, (_RAW, _ENCODING), kinds.TEXT,
    ),
    Function(
        "hmac_sha256(key, data, encoding?)", 'The HMAC of the data under a key, in "hex" (the default) or "base64".',
        'hmac_sha256("Jefe", "what do ya want for nothing?")',
        '"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"',
        _hmac_sha256, (_RAW._replace(nullable=False), _RAW, _ENCODING), kinds.TEXT,
    ),
]
# fmt: on
