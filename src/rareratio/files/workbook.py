"""Excel workbooks: bytes to a grid of text."""

import io
import re
import zipfile
from collections import defaultdict
from xml.etree import ElementTree

import fastexcel
import polars as pl

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.findings import option
from rareratio.files.grid import NO_VALUES, UNCALCULATED, Cells, check_unpacked_size

_SMALLEST_TABLE = 4  # rows; anything shorter beside a table is a note
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*>\s*<f\b(?:[^>]*/>|[^<]*</f>)\s*(?:<v>([^<]*))?')


def read_workbook(data: bytes, sheet: str | None) -> Cells:
    """The cells of the named sheet, or of the sheet that holds the table."""
    try:
        if data.startswith(b"PK"):
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
            check_unpacked_size(sum(member.file_size for member in members))
        book = fastexcel.read_excel(data)
        names = book.sheet_names if sheet is None else [_named_sheet(book, sheet)]
        sheets = [_load(book, name, "string") for name in names]
        chosen = _table_sheet([one for one in sheets if one.visible == "visible"] or sheets)
        cells = _exact_numbers(chosen.to_polars(), _load(book, chosen.name, "float").to_polars())
        truths = _load(book, chosen.name, "boolean").to_polars()  # null where a cell holds text
        if data.startswith(b"PK"):
            cells = _completed(cells, chosen, zipfile.ZipFile(io.BytesIO(data)))
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"It is damaged, has a password, or is no workbook ({cause}).") from None
    stored = frozenset(
        column.name
        for column, is_number in zip(cells, truths, strict=True)
        if not column.filter(is_number.is_null()).str.contains(r"\d\.\d+$").any()
    )
    others = any(one.height and one is not chosen for one in sheets)
    notes = (f"The sheet {chosen.name!r} was read.",) if others else ()
    return Cells(cells, "", notes=notes, stored_numbers=stored)


def _load(book: fastexcel.ExcelReader, name: str, kind: fastexcel.DType) -> fastexcel.ExcelSheet:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)


def _named_sheet(book: fastexcel.ExcelReader, sheet: str) -> str:
    for name in book.sheet_names:
        if name.strip().casefold() == sheet.strip().casefold():
            return name
    raise InputError(f"It has no sheet {sheet!r}, only {listing(book.sheet_names)}.")


def _table_sheet(sheets: list[fastexcel.ExcelSheet]) -> fastexcel.ExcelSheet:
    """The largest sheet, unless another could as well be the table."""
    if not sheets:
        raise InputError("It has no sheets.")
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    rivals = [
        sheet.name
        for sheet in sheets
        if sheet.height >= _SMALLEST_TABLE
        and (
            sheet.width == largest.width
            or 2 * sheet.height * sheet.width > largest.height * largest.width
        )
    ]
    if len(rivals) > 1:
        raise InputError(
            f"The sheets {listing(rivals)} all hold tables. Name one with " + option("sheet") + "."
        )
    return largest


def _completed(
    cells: pl.DataFrame, sheet: fastexcel.ExcelSheet, book: zipfile.ZipFile
) -> pl.DataFrame:
    """Fill merged cells downwards, and mark formulas without a value. The reader shows neither."""
    if "xl/workbook.xml" not in book.namelist() or cells.is_empty():
        return cells
    index, links = (
        ElementTree.fromstring(book.read(f"xl/{n}"))
        for n in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    entry = next(node for node in index.iterfind(".//{*}sheet") if node.get("name") == sheet.name)
    link = next(node for node in links if node.get("Id") in entry.attrib.values())
    xml = book.read("xl/" + link.attrib["Target"].removeprefix("/xl/"))
    text = {
        info.absolute_index: own for info, own in zip(sheet.available_columns(), cells, strict=True)
    }
    changes: dict[int, dict[int, str | None]] = defaultdict(dict)
    for letters, first, last in _MERGED.findall(xml):
        if (at := _position(letters)) in text and int(first) <= cells.height:
            changes[at] |= dict.fromkeys(
                range(int(first), min(int(last), cells.height)), text[at][int(first) - 1]
            )
    # A program that cannot calculate stores nothing or 0, and asks the spreadsheet to do it.
    formulas = _FORMULA.findall(xml) if b"</f>" in xml else []
    pending = index.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    if {value for *_, value in formulas} <= ({b"", b"0"} if pending else {b""}):
        for letters, row, _ in formulas:
            if (at := _position(letters)) not in text or int(row) > cells.height:
                raise InputError(f"{letters.decode()}{row.decode()} is one of its " + NO_VALUES)
            changes[at][int(row) - 1] = UNCALCULATED
    return cells.with_columns(
        text[at].scatter(list(own), list(own.values())) for at, own in changes.items() if own
    )


def _position(letters: bytes) -> int:
    return sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1])) - 1


def _exact_numbers(text: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """As text, the reader rounds numbers to nine places. Put the lost digits back."""
    columns = {}
    for position, (cell, number) in enumerate(zip(text, numbers, strict=True)):
        rounded = (cell.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns[str(position)] = number.cast(pl.String).zip_with(rounded, cell)
    return pl.DataFrame(columns)
