"""Read a table file of any supported kind."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from rareratio.base.checks import check_choice, check_column, listing
from rareratio.base.errors import InputError, warn
from rareratio.files import grid
from rareratio.files.columns import ColumnReader
from rareratio.files.delimited import read_delimited
from rareratio.files.layout import Layout, check_names, find_table, label_columns, tidy_name
from rareratio.files.workbook import read_workbook

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: str | os.PathLike[str],
    *,
    text: Collection[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
) -> pl.DataFrame:
    """Read a table as people really save it.

    Separators, encodings, title rows, decimal commas, thousands separators, missing values,
    yes/no columns and dates are recognised. Whatever is left out or assumed is reported in a
    warning. Whatever could be read in two ways is an error that names the cell.

    Parameters
    ----------
    path
        A CSV, TSV, gzipped CSV, Excel or Parquet file, or a folder of Parquet files.
    text
        Columns to keep as text. Whole numbers with leading zeros always stay text.
    sheet
        The sheet of a workbook, if more than one holds a table.
    encoding
        The encoding of a text file that is not in UTF-8, UTF-16, Windows-1252 or Shift-JIS.
    decimal
        The decimal mark, if the file does not show whether ``1,234`` is above a thousand.
    date_order
        Whether ``01/02/2024`` starts with the day or the month, if the file does not show it.

    Returns
    -------
    polars.DataFrame

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp()) / "pumps.csv"
    >>> _ = path.write_text("pump;pressure;failed\\n007;1.234,5;Yes\\n012;NA;No\\n")
    >>> read_table(path).rows()
    [('007', 1234.5, True), ('012', None, False)]
    """
    file = open_table(path, Spelling(sheet, encoding, decimal, date_order))
    names = [text] if isinstance(text, str) else text
    frame, notes = file.typed(file.columns, text=[file.find(name) for name in names])
    for note in (*file.notes, *notes):
        warn(note)
    return frame


@dataclass(frozen=True)
class Spelling:
    """What a user may have to say about a file; None means that the file must show it."""

    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (None, ".", ","))
        check_choice("date_order", self.date_order, (None, "dmy", "mdy"))


@dataclass(frozen=True)
class TableFile:
    """A table whose cells are still as they were typed. Columns get their types on demand."""

    path: Path
    layout: Layout
    spelling: Spelling
    separator: str | None = None
    has_types: bool = False
    remarks: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        """The names of the columns that hold data, which row labels do not."""
        return [name for name in self.layout.cells.columns if name not in self.layout.labels]

    @property
    def notes(self) -> list[str]:
        """What was left out or assumed, in sentences that name the file."""
        labels = [f"The row labels ({name!r}) were left out." for name in self.layout.labels]
        return [
            f"{self.path.name}: {note}" for note in (*self.remarks, *self.layout.notes, *labels)
        ]

    def find(self, name: str) -> str:
        """This file's spelling of a column's name, whatever the letter case and spacing."""
        return find_column(name, self.layout.cells.columns, self.path.name)

    def typed(self, names: list[str], text: Collection[str] = ()) -> tuple[pl.DataFrame, list[str]]:
        """Some columns with their types, and notes on what that assumed."""
        if self.has_types:
            column = self.layout.cells.get_column
            return pl.DataFrame([_stored(column(name), name in text) for name in names]), []
        spelling = self.spelling
        reader = ColumnReader(self.layout, self.separator, spelling.decimal, spelling.date_order)
        with naming(self.path):
            frame = reader.read(names, text)
        return frame, [f"{self.path.name}: {note}" for note in sorted(reader.notes)]


def find_column(name: str, columns: Collection[str], where: str) -> str:
    """The column of that name, or else the one that differs only in letter case or spacing."""
    if name in columns:
        return name
    close = [one for one in columns if tidy_name(one).casefold() == tidy_name(name).casefold()]
    if len(close) > 1:
        raise InputError(f"In {where}, {name!r} could be any of {listing(close)}.")
    return close[0] if close else check_column(name, columns, where)


def open_table(path: str | os.PathLike[str], spelling: Spelling) -> TableFile:
    """Find the table in a file. The file's content decides its kind, not its name."""
    path = Path(path).expanduser()
    with naming(path):
        if files := parquet_files(path):
            return _open_parquet(path, files, spelling)
        grid.check_size(path.stat().st_size, grid.MOST_TEXT_BYTES)
        data = _unpacked(path.read_bytes())
        if data.startswith(_WORKBOOKS):
            cells = read_workbook(data, spelling.sheet)
        else:
            cells = read_delimited(data, spelling.encoding)
        return TableFile(path, find_table(cells), spelling, cells.separator, remarks=cells.notes)


def parquet_files(path: Path) -> list[Path]:
    """The Parquet files that a path stands for, in order; none if it is another kind of file."""
    if path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if file.suffix.lower() in (".parquet", ".pq")
            and file.is_file()
            and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
        ]
        if not found:
            raise InputError("It is a folder, and holds no Parquet files.")
        return sorted(found, key=_natural_order)
    if not path.is_file():
        return []
    with path.open("rb") as file:
        return [path] if file.read(len(_PARQUET)) == _PARQUET else []


def _natural_order(path: Path) -> str:
    """So that part.2 comes before part.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def scan_parquet(path: Path, files: list[Path]) -> pl.LazyFrame:
    """The rows of Parquet files. In a folder, a subfolder like ``year=2024`` is a column."""
    return pl.scan_parquet(files, glob=False, hive_partitioning=path.is_dir())


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one line that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from None
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path}: {cause}.") from None


def _unpacked(data: bytes) -> bytes:
    if not data.startswith(_GZIP):
        return data
    unpacked = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as file:
        while block := file.read(2**24):
            unpacked.write(block)
            grid.check_unpacked_size(unpacked.tell())
    return unpacked.getvalue()


def _open_parquet(path: Path, files: list[Path], spelling: Spelling) -> TableFile:
    rows = scan_parquet(path, files)
    grid.check_width(rows.collect_schema().len())
    check_names(rows.collect_schema().names())
    cells = rows.collect()
    if cells.is_empty():
        raise InputError("It has no rows of data.")
    numbers = pl.int_range(1, cells.height + 1, eager=True)
    layout = Layout(cells, numbers, label_columns(cells.columns))
    return TableFile(path, layout, spelling, has_types=True)


def _stored(column: pl.Series, as_text: bool) -> pl.Series:
    if as_text:
        return column.cast(pl.String)
    return column.cast(pl.Float64) if column.dtype.is_decimal() else column
