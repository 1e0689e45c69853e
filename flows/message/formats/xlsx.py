"""An .xlsx workbook as a table. Every cell becomes text, so that a sheet gives what the same table gives as CSV."""

import io
import re
import zipfile
import zlib
from array import array
from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO
from xml.parsers import expat

from flows.message import tables
from flows.message.errors import MessageError
from flows.message.formats.base import Options, Table
from flows.message.formats.xlsx_padding import PaddedCells, padded_styles, sheet_parts
from flows.message.tables import HEAD_ROWS, CsvOptions, Row, Rows

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MAX_UNPACKED = 256 * 2**20
MAX_CELLS = 5_000_000
_PLACE = re.compile(r"([A-Z]{1,3})([0-9]{1,7})")
_NOT_A_WORKBOOK = "this is no .xlsx workbook: it is damaged, has a password, or was saved in another format"


class Xlsx(Table):
    name, title, media_types, endings = "xlsx", ".xlsx", (XLSX,), {".xlsx": XLSX}
    masking = (b"PK", b"xl/workbook")  # no part of a compressed file can be masked alone
    is_written = False

    def rows(self, raw: bytes, charset: str | None, options: Options) -> Rows:
        from python_calamine import CalamineError  # only an installation that meets a workbook loads the library

        table = options.csv or CsvOptions()
        try:
            parts, padded = _survey(raw)
            if (sheet := _choose(raw, parts, table)) is not None:
                yield from tables.records(_rows(sheet, table, padded.get(sheet.name)), table)
        except (CalamineError, zipfile.BadZipFile, zlib.error, expat.ExpatError, EOFError, RuntimeError) as error:
            raise MessageError(_NOT_A_WORKBOOK) from error
        except BaseException as error:
            # A panic in the library's Rust code is no Exception, and its class cannot be imported.
            if type(error).__name__ == "PanicException":
                raise MessageError(_NOT_A_WORKBOOK) from error
            raise

    def stream(self, file: BinaryIO, options: Options, max_size: int) -> Rows:
        return self.rows(file.read(max_size), None, options)


def _survey(raw: bytes) -> tuple[int, dict[str, PaddedCells]]:
    """Refuses what would take too much memory. Gives how many parts may be sheets, and their padded cells."""
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        if not raw.startswith(b"PK") or "xl/workbook.xml" not in archive.namelist():
            raise MessageError(_NOT_A_WORKBOOK)
        _check_size(size := sum(member.file_size for member in archive.infolist()))
        shared: Sequence[int] = ()
        for member in archive.infolist():
            if member.filename.lower().endswith("sharedstrings.xml"):
                if shared:
                    raise MessageError(_NOT_A_WORKBOOK)
                shared = _shared_sizes(archive.read(member))
        room, parts, padded = MAX_CELLS, 0, {}
        styles = padded_styles(archive, _parse)
        names = sheet_parts(archive, _parse) if styles else {}
        for member in archive.infolist():
            if b"sheetData" in (content := archive.read(member)):
                extent = _Extent(room, shared, PaddedCells(styles))
                _parse(content, extent.start, extent.text, extent.end)
                room -= extent.rows * extent.columns
                _check_size(size := size + extent.copied)
                parts += 1
                if name := names.get(member.filename.lower()):
                    padded[name] = extent.padded
        return parts, padded


def _check_size(size: int) -> None:
    if size > MAX_UNPACKED:
        raise MessageError(f"the workbook unpacks to more than {MAX_UNPACKED // 2**20} MiB; save it as CSV")


def _parse(content: bytes, start: Any, text: Any, end: Any = None) -> None:
    def refuse(*_: object) -> None:
        raise MessageError(_NOT_A_WORKBOOK)

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.CharacterDataHandler, parser.EndElementHandler = start, text, end
    parser.StartDoctypeDeclHandler = refuse
    parser.Parse(content, True)


def _shared_sizes(content: bytes) -> Sequence[int]:
    """A workbook stores a text once, and the library copies it into every cell that names it."""
    sizes = array("I")

    def start(name: str, _: dict[str, str]) -> None:
        if name.rpartition(":")[2] == "si":
            sizes.append(0)

    def add(text: str) -> None:
        if sizes:
            sizes[-1] += len(text.encode())

    _parse(content, start, add)
    return sizes


class _Extent:
    """The library makes room for every cell up to the furthest one, and ends the process if there is too little."""

    def __init__(self, room: int, shared_sizes: Sequence[int], padded: PaddedCells) -> None:
        self.room, self.shared_sizes, self.padded = room, shared_sizes, padded
        self.row = self.column = self.rows = self.columns = self.copied = 0
        self.has_formula = self.has_value = self.is_text = self.is_shared = False
        self.inside = self.number = self.style = ""

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self.inside = name = name.rpartition(":")[2]
        if name == "row":
            self._go_to(f"A{attributes.get('r', self.row + 1)}")
            self.column = 0
        elif name == "c":
            self.column += 1
            self.style = attributes.get("s", "0")
            self.has_formula = self.has_value = False
            self.is_text, self.is_shared = attributes.get("t") == "str", attributes.get("t") == "s"
            if "r" in attributes:
                self._go_to(attributes["r"])
        elif name in ("v", "is", "f"):
            self.has_formula |= name == "f"
            # The library takes an empty number for 0.
            self.number = "0" if name == "v" and self.is_shared and self.shared_sizes else ""
            self.has_value |= name == "is" or (name == "v" and self.is_text)
            self.rows, self.columns = max(self.rows, self.row), max(self.columns, self.column)
            if self.rows * self.columns > self.room:
                raise MessageError(f"the workbook spans more than {MAX_CELLS:,} cells; save it as CSV")
            if self.column:
                self.padded.note(self.row, self.column, self.style)

    def text(self, text: str) -> None:
        if self.inside == "v":
            self.has_value = True
            if 0 < len(self.number) < 20:
                self.number += text.strip()

    def end(self, name: str) -> None:
        if self.number:
            if not re.fullmatch("[0-9]{1,10}", self.number) or int(self.number) >= len(self.shared_sizes):
                raise MessageError(_NOT_A_WORKBOOK)
            self.copied += self.shared_sizes[int(self.number)]
            self.number = ""
        if self.has_formula and not self.has_value and name.rpartition(":")[2] == "c":
            raise MessageError(
                f"the formula in row {self.row}, column {self.column} has no stored result; "
                "open the workbook in a spreadsheet and save it, or write values"
            )

    def _go_to(self, place: str) -> None:
        found = _PLACE.fullmatch(place)
        if found is None:
            raise MessageError(_NOT_A_WORKBOOK)
        self.row, self.column = int(found[2]), 0
        for letter in found[1]:
            self.column = self.column * 26 + ord(letter) - ord("A") + 1


def _choose(raw: bytes, parts: int, options: CsvOptions) -> "CalamineSheet | None":
    """The sheet that is named, or else the only visible one that can be the table."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    known = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if len(known) > parts:  # sheets that shared a part would each be loaded, though it was measured once
        raise MessageError(_NOT_A_WORKBOOK)
    if options.sheet:
        names = [each.name for each in known if tables.fold(each.name) == tables.fold(options.sheet)]
        if not names:
            found = ", ".join(repr(each.name) for each in known)
            raise MessageError(f"`csv: {{sheet}}` asks for {options.sheet!r}, but the workbook has {found}")
    else:
        names = [each.name for each in known if each.visible == SheetVisibleEnum.Visible]
    sheets = [sheet for name in names if (sheet := workbook.get_sheet_by_name(name, load_merged_cells=True)).start]
    if len(sheets) > 1 and options.spellings():
        sheets = [sheet for sheet in sheets if _has_known_columns(sheet, options)] or sheets
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if not _is_prose(sheet)] or sheets
    if len(sheets) > 1:
        found = ", ".join(repr(sheet.name) for sheet in sheets)
        raise MessageError(f"the table could be on any of the sheets {found}; name one in `csv: {{sheet: ...}}`")
    return sheets[0] if sheets else None


def _is_prose(sheet: "CalamineSheet") -> bool:
    """A few sentences in one column, as on a cover sheet."""
    is_small = sheet.width == 1 and sheet.height <= 10
    return is_small and any(len(str(cell).split()) > 2 for [cell] in sheet.iter_rows())


def _has_known_columns(sheet: "CalamineSheet", options: CsvOptions) -> bool:
    spellings = options.spellings()
    needed = len(options.columns or ()) or (len(spellings) + 1) // 2
    head = islice(tables.filled(_rows(sheet, options)), HEAD_ROWS)
    return any(tables.matches(cells, spellings) >= needed for _, cells in head)


def _rows(sheet: "CalamineSheet", options: CsvOptions, padded: PaddedCells | None = None) -> Iterator[Row]:
    """A cell that is merged down over several rows belongs to each of them."""
    first_column = sheet.start[1] if sheet.start else 0
    merged_until = {start: end[0] for start, end in sheet.merged_cell_ranges if end[0] > start[0]}
    carried: dict[int, tuple[int, str]] = {}
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for index, values in enumerate(rows):
        if padded:
            values = [padded.show(index + 1, column, value) for column, value in enumerate(values, first_column + 1)]
        cells = [_text(value, options.decimal) for value in values]
        if merged_until and any(cells):
            for place, cell in enumerate(cells):
                if last := merged_until.get((index, first_column + place)):
                    carried[place] = last, cell
                elif place in carried and index <= carried[place][0]:
                    cells[place] = carried[place][1]
        yield index + 1, cells


def _text(value: Any, decimal: str | None) -> str:
    match value:
        case str():
            return value
        case bool():
            return "true" if value else "false"
        case int() | float():
            # A spreadsheet shows 15 digits. The rest is the noise of binary fractions, unless the number is whole.
            digits = str(int(value)) if value % 1 == 0 and abs(value) <= 2**53 else f"{Decimal(f'{value:.15g}'):f}"
            return digits.replace(".", decimal or ".")
        case date() | time():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return value.value  # the library's CellError, such as #N/A
