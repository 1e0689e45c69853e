"""Numbers that a sheet shows with leading zeros, such as postal codes. The library gives no formats."""

import posixpath
import re
import zipfile
from array import array
from collections.abc import Callable, Iterator
from typing import Any

Parse = Callable[[bytes, Any, Any], None]
# Quoted text, an escaped character, a colour or a condition, a filler, or any other character.
_PIECE = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].|.', re.DOTALL)
_DIGITS = ("0", "#")
_LONGEST_FORMAT, _MOST_STYLES = 255, 2**16
_WANTED = ("numFmts", "numFmt", "cellStyleXfs", "cellXfs", "xf", "dxfs", "Relationship", "sheet")


class Padding:
    """A format such as `00000` or `000\\-0000`, as its pieces. Text keeps a quote in front."""

    def __init__(self, pieces: list[str]) -> None:
        self._pieces = pieces
        self._first = min(index for index, piece in enumerate(pieces) if piece in _DIGITS)

    @classmethod
    def of(cls, code: str) -> "Padding | None":
        """None for the format of an amount, a date or anything else."""
        pieces = []
        for piece in _PIECE.findall(code[:_LONGEST_FORMAT]):
            if piece == ";":
                break
            if piece in _DIGITS:
                pieces.append(piece)
            elif piece[0] in '"\\' or piece in "-+() ":
                pieces.append('"' + (piece[1:] if piece[0] == "\\" else piece.strip('"')))
            elif piece[0] not in "[_*" or piece.startswith(("[<", "[>", "[=")):
                return None
        return cls(pieces) if pieces.count("0") > 1 else None

    def show(self, number: int) -> str:
        digits, shown = str(abs(number)), ""
        for index, piece in reversed(list(enumerate(self._pieces))):
            if piece in _DIGITS:
                cut = 0 if index == self._first else -1
                digits, piece = digits[:cut], digits[cut:] or piece.strip("#")
            shown = piece.removeprefix('"') + shown
        return "-" * (number < 0) + shown


class PaddedCells:
    """Those of one sheet. `styles` has the workbook's paddings by style. Rows and columns count from 1."""

    def __init__(self, styles: dict[int, Padding]) -> None:
        self._styles = styles
        self._columns: dict[int, array[int]] = {}

    def __bool__(self) -> bool:
        return bool(self._columns)

    def note(self, row: int, column: int, style: str) -> None:
        if self._styles and style.isdecimal() and len(style) < 6 and int(style) in self._styles:
            styles = self._columns.setdefault(column, array("i"))
            styles.extend([-1] * (row + 1 - len(styles)))
            styles[row] = int(style)

    def show(self, row: int, column: int, value: Any) -> Any:
        """A fraction stays as it is, since its format would round it."""
        styles = self._columns.get(column, ())
        if row >= len(styles) or styles[row] < 0 or type(value) not in (int, float) or value % 1 or abs(value) > 2**53:
            return value
        return self._styles[styles[row]].show(int(value))


def padded_styles(archive: zipfile.ZipFile, parse: Parse) -> dict[int, Padding]:
    formats: dict[str | None, Padding | None] = {}
    styles: list[str | None] = []
    section = ""
    for name, attributes in _elements(archive, "xl/styles.xml", parse):
        if name in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
            section = name
        elif (section, name) == ("numFmts", "numFmt"):
            formats[attributes.get("numFmtId")] = Padding.of(attributes.get("formatCode", ""))
        elif (section, name) == ("cellXfs", "xf") and len(styles) < _MOST_STYLES:
            styles.append(attributes.get("numFmtId"))
    return {index: padding for index, each in enumerate(styles) if (padding := formats.get(each))}


def sheet_parts(archive: zipfile.ZipFile, parse: Parse) -> dict[str, str]:
    """The name of the sheet that each part holds, by the part's path in lower case."""
    links = _elements(archive, "xl/_rels/workbook.xml.rels", parse)
    paths = {each.get("Id"): posixpath.join("/xl", each.get("Target", "").removeprefix("xl/")) for _, each in links}
    return {
        posixpath.normpath(paths[link]).lstrip("/").lower(): attributes.get("name", "")
        for name, attributes in _elements(archive, "xl/workbook.xml", parse)
        for key, link in attributes.items()
        if name == "sheet" and key.endswith(":id") and link in paths
    }


def _elements(archive: zipfile.ZipFile, path: str, parse: Parse) -> Iterator[tuple[str, dict[str, str]]]:
    found: list[tuple[str, dict[str, str]]] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        if name in _WANTED and len(found) < 4 * _MOST_STYLES:
            found.append((name, attributes))

    if member := next((each for each in archive.namelist() if each.lower() == path), None):
        parse(archive.read(member), start, None)
    return iter(found)
