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
_SEPARATORS = (",", ";", "\t", "|")
_SEPARATOR_LINE = re.compile(rb'"?sep=([,;\t|])"?[ ,;\t]*\r?\n', re.IGNORECASE)
_BLOCK = 4096
_HEAD_LINES = 50
_SNIFFED_CHARACTERS = 200


def read_delimited(data: bytes, encoding: str | None) -> Cells:
    """Split the bytes of a text file into cells."""
    name = encoding or _detect_encoding(data)
    remedy = "If it is a text table, name its encoding with " + option("encoding") + "."
    if name is None:
        raise InputError("It is not a CSV, Excel or Parquet file. " + remedy)
    try:
        grid = _read_utf8(data if name in ("ascii", "utf-8") else _recoded(data, name))
    except UnicodeError:
        raise InputError(f"Some of it is not valid {name} text. " + remedy) from None
    if encoding or name.lower().startswith(("ascii", "utf")):
        return grid
    return replace(grid, notes=(f"It was read as {name}. If names look wrong, set the encoding.",))


def _detect_encoding(data: bytes) -> str | None:
    # ASCII says nothing about an encoding, and the first accent may come late.
    starts = (at for at in range(0, len(data), _BLOCK) if not data[at : at + _BLOCK].isascii())
    start = next(starts, 0)
    return chardet.detect(data[start : start + 16 * _BLOCK], include_encodings=_ENCODINGS)[
        "encoding"
    ]


def _recoded(data: bytes, encoding: str) -> bytes:
    try:
        return data.decode(encoding).encode()
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252 or cp932.") from None


def _read_utf8(data: bytes) -> Cells:
    data = data.removeprefix(codecs.BOM_UTF8)
    if data.count(b"\r", 0, 100 * _BLOCK) > data.count(b"\r\n", 0, 100 * _BLOCK):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if declared := _SEPARATOR_LINE.match(data):
        data = data[declared.end() :]
    separator = declared[1].decode() if declared else _sniff_separator(data)
    width = max(map(len, itertools.islice(_records(data, separator), _HEAD_LINES)), default=0)
    check_width(width)
    cells = _split(data, separator, width)
    return Cells(cells, separator, _line_lengths(data, separator, cells))


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _sniff_separator(data: bytes) -> str:
    # Lines are cut short to save time, and that must not cut a quoted cell in two.
    head = re.sub(r'"[^"]*"', '"x"', "".join(itertools.islice(_lines(data), _HEAD_LINES)))
    sample = "\n".join(line[:_SNIFFED_CHARACTERS] for line in head.splitlines())
    dialect = clevercsv.Sniffer().sniff(sample.replace("\0", ""), _SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _records(data: bytes, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(_lines(data), delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for record in reader:
            yield record
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"The quotes from line {start:,} on do not pair up ({error}).") from None


def _split(data: bytes, separator: str, width: int) -> pl.DataFrame:
    """polars is fast but strict. The csv module also takes ``5" pipe`` and ragged lines."""
    if b'"' not in data or f'{separator} "'.encode() not in data:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                data,
                has_header=False,
                separator=separator,
                schema=dict.fromkeys(map(str, range(width)), pl.String),
                missing_columns="insert",
            )
    lines = pl.Series(list(_records(data, separator)), dtype=pl.List(pl.String))
    width = max(lines.list.len(), default=0)
    check_width(width)
    return pl.DataFrame({str(at): lines.list.get(at, null_on_oob=True) for at in range(width)})


def _line_lengths(data: bytes, separator: str, cells: pl.DataFrame) -> pl.Series | None:
    """A short line is padded without a word, so count cells if the last column has gaps."""
    if not cells.width or not cells[:, -1].has_nulls():
        return None
    expected = cells.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item() * (
        cells.width - 1
    )
    if b'"' in data:
        expected += sum(
            cells.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0)
        )
    if data.count(separator.encode()) == expected:
        return None
    lengths = pl.Series([len(record) for record in _records(data, separator)])
    return lengths if len(lengths) == cells.height else None
