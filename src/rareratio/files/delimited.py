"""CSV and its relatives: bytes to a grid of text."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import chardet
import clevercsv
import polars as pl

from rareratio.base.errors import InputError
from rareratio.base.findings import option
from rareratio.files.grid import Cells, check_width

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp932")
_SEPARATOR_LINE = re.compile(rb'"?sep=([,;\t|])"?[ ,;\t]*\r?\n', re.IGNORECASE)
#: Spaces are in all text, so they can separate only where the first line has nothing else that can.
_SPACED = re.compile(r"[^,;\t|\n]*\S +\S[^,;\t|\n]*\n.*\S +\S")
#: In a file that is named as a CSV, a header like "date of birth" over text is one column's.
_ONE_NAME = re.compile(r'[^\s"]+( \S+){1,3} *\r?\n.*[^-\d.\s]')
_DETECTED_BYTES, _SNIFFED_CHARACTERS, _HEAD_LINES = 2**20, 5_000, 50
_LONGEST_CELL = 2**31 - 1


def read_delimited(data: bytes, encoding: str | None, *, named_csv: bool) -> Cells:
    """Split the bytes of a text file into cells."""
    name = (
        encoding
        or chardet.detect(data, max_bytes=_DETECTED_BYTES, include_encodings=_ENCODINGS)["encoding"]
    )
    remedy = "name its encoding with " + option("encoding") + "."
    if name is None:
        raise InputError("It is not a CSV, Excel or Parquet file. If it is text, " + remedy)
    try:
        utf8 = data if name in ("ascii", "utf-8") else data.decode(name).encode()
        grid = _read_utf8(utf8, named_csv)
    except UnicodeError:
        raise InputError(f"Some of it is not valid {name} text. Please " + remedy) from None
    except LookupError:
        raise InputError(f"There is no encoding {name!r}. Try cp1252 or cp932.") from None
    if encoding or name.lower().startswith(("ascii", "utf")):
        return grid
    return replace(grid, notes=(f"It was read as {name}. If text looks wrong, " + remedy,))


def _read_utf8(data: bytes, named_csv: bool) -> Cells:
    data = data.removeprefix(codecs.BOM_UTF8)
    if data.count(b"\r", 0, _DETECTED_BYTES) > data.count(b"\r\n", 0, _DETECTED_BYTES + 1):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if declared := _SEPARATOR_LINE.match(data):
        data, separator = data[declared.end() :], declared[1].decode()
    else:
        head = _lines(data).read(_SNIFFED_CHARACTERS).replace("\0", "")
        spaced = _SPACED.match(head) and not (named_csv and _ONE_NAME.match(head))
        dialect = clevercsv.Sniffer().sniff(head, ",;\t|" + " " * bool(spaced))
        separator = (dialect and dialect.delimiter) or ","
    if separator == "\t" and (cells := _unquoted_tabs(data)) is not None:
        return Cells(cells, separator)
    cells = _split(data, separator)
    return Cells(cells, separator, _line_lengths(data, separator, cells))


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _records(data: bytes, separator: str) -> Iterator[list[str]]:
    csv.field_size_limit(_LONGEST_CELL)
    lines = map(str.strip, _lines(data)) if separator == " " else _lines(data)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for record in reader:
            yield record
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"The quotes from line {start:,} on do not pair up ({error}).") from None


def _parsed(data: bytes, separator: str, width: int, quote: str | None) -> pl.DataFrame | None:
    check_width(width)
    with suppress(pl.exceptions.PolarsError):
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        return pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            quote_char=quote,
            schema=schema,
            missing_columns="insert",
        )
    return None


def _unquoted_tabs(data: bytes) -> pl.DataFrame | None:
    """If all lines have equally many tabs, no quote hides one, and a lone quote is just text."""
    tabs = {line.count(b"\t") for line in io.BytesIO(data)} - {0} if b'"' in data else ()
    if len(tabs) != 1 or (cells := _parsed(data, "\t", max(tabs) + 1, None)) is None:
        return None
    inner = pl.all().str.extract(r'^\s*"((?:[^"]|"")*)"\s*$').str.replace_all('""', '"')
    return cells.select(inner.fill_null(pl.all()))


def _split(data: bytes, separator: str) -> pl.DataFrame:
    """polars is fast but strict. The csv module also takes ``5" pipe`` and ragged lines."""
    width = max(map(len, itertools.islice(_records(data, separator), _HEAD_LINES)), default=0)
    spaced = separator == " " or (b'"' in data and f'{separator} "'.encode() in data)
    if not spaced and (cells := _parsed(data, separator, width, '"')) is not None:
        return cells
    lines = pl.Series(list(_records(data, separator)), dtype=pl.List(pl.String))
    check_width(width := max(lines.list.len(), default=0))
    return pl.DataFrame({str(at): lines.list.get(at, null_on_oob=True) for at in range(width)})


def _line_lengths(data: bytes, separator: str, cells: pl.DataFrame) -> pl.Series | None:
    """A short line is padded without a word, so count cells if the last column has gaps."""
    if not cells.width or not cells[:, -1].has_nulls():
        return None
    filled = cells.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
    inside = pl.all().str.count_matches(separator, literal=True).sum()
    quoted = sum(cells.select(inside).row(0)) if b'"' in data else 0
    if separator != " " and data.count(separator.encode()) == filled * (cells.width - 1) + quoted:
        return None
    lengths = pl.Series([len(record) for record in _records(data, separator)])
    return lengths if len(lengths) == cells.height else None
