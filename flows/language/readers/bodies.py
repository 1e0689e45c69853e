"""How a message is read and checked."""

import re

from flows.language.nodes import Node
from flows.language.readers.base import Invalid, Key, Reader, Type, table, unexpected
from flows.language.readers.plain import LABEL, choice, list_of, map_of, matching, text_of
from flows.language.workspace import relative_name
from flows.message import charsets
from flows.message.schemas import compile_schema
from flows.message.schemas.schema import Schema
from flows.message.schemas.spellings import strptime_pattern
from flows.message.tables import CsvOptions


def _schema(node: Node, reader: Reader) -> Schema:
    if node.kind == "map":
        return compile_schema(node.value, reader.files.read)
    name = relative_name(text_of(node, "a JSON Schema, or the name of a .json or .xsd file"))
    return compile_schema(name, reader.files.read)


def _charset(node: Node, _: Reader) -> str:
    charsets.lookup(text_of(node, "a charset, such as utf-8"))
    return node.text


def _separator(node: Node, _: Reader) -> str:
    expected = 'one character in quotes, such as ";" or "\\t"'
    if not re.fullmatch(r'[^"\r\n]', text_of(node, expected)):
        raise unexpected(node, expected)
    return node.text


def _date_pattern(node: Node, _: Reader) -> str:
    pattern = text_of(node)
    if not all(re.search(field, strptime_pattern(pattern)) for field in ("%d", "%[mbB]", "%[yY]")):
        raise unexpected(node, "a pattern with a day, a month and a year, such as DD/MM/YYYY")
    fields = re.findall("%[^%]", strptime_pattern(pattern))
    if len(set(fields)) < len(fields):
        raise unexpected(node, "each field once", "; a time of day is written with %, as in %d.%m.%Y %H:%M")
    return pattern


CSV_KEYS = table(
    Key(
        "columns", list_of(LABEL), "Columns that the header must have. Their case, and a title above, no longer matter."
    ),
    Key("separator", Type("character", _separator), "The separator, where it cannot be told from the file."),
    Key("decimal", choice(".", ","), "The decimal sign, for `coerce`."),
    Key("date", Type("pattern", _date_pattern), "How dates are spelled, for `coerce`, such as `DD/MM/YYYY`."),
    Key("sheet", LABEL, "The sheet to read, where a workbook has several tables."),
    Key("units", choice("skip", "keep"), "Whether a row of units below the header is left out, or is data."),
    Key("totals", choice("skip", "keep"), "Whether a row of numbers that is labelled Total is left out, or is data."),
)


def _csv(node: Node, reader: Reader) -> CsvOptions:
    options = CsvOptions(**reader.read_map(node, CSV_KEYS))
    if options.columns and len(set(options.columns)) < len(options.columns):
        raise Invalid("a column is named twice", node.entries["columns"].value)
    return options


SCHEMA = Type("JSON Schema, or a file", _schema)
CHARSET = Type("charset", _charset)
CSV = Type("map", _csv, keys=CSV_KEYS)
NAMESPACES = map_of(LABEL, matching("prefix", r"[^\W\d][\w.-]*", "a namespace prefix"))
