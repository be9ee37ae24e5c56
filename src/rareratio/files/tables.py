"""Read a table file of any supported kind."""

import gzip
import io
import math
import os
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from rareratio.base.checks import check_choice, check_column
from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding
from rareratio.base.types import Indices
from rareratio.files import grid
from rareratio.files.columns import ColumnReader
from rareratio.files.delimited import read_delimited
from rareratio.files.layout import Layout, find_table, label_columns, tidy_name
from rareratio.files.parquet import Parquet, find_parquet
from rareratio.files.workbook import read_workbook

_SAMPLED_CELLS = 10_000_000
_GZIP, _WORKBOOKS = b"\x1f\x8b", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
        warn(Finding("assumed", note))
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
    #: All the rows of a table that stays on disk. `layout` then holds a random sample of them.
    on_disk: Parquet | None = None

    @property
    def label(self) -> str:
        """A short name for the table."""
        name = self.path.name or self.path.resolve().name
        return f"{name} ({self.spelling.sheet})" if self.spelling.sheet else name

    @property
    def n_rows(self) -> int:
        """The number of rows, in memory or not."""
        return self.layout.cells.height if self.on_disk is None else self.on_disk.shape[0]

    def rows_at(self, positions: list[int]) -> pl.DataFrame:
        """A few rows as they were typed."""
        if self.on_disk is None or not positions:
            return self.layout.cells[positions]
        return pl.concat([self.on_disk.rows.slice(at, 1) for at in positions]).collect()

    def whole_column(self, name: str) -> "TableFile":
        """One column with all its rows, even of a table that stays on disk."""
        if self.on_disk is None:
            return self
        with naming(self.path):
            cells = self.on_disk.rows.select(self.find(name)).collect()
        return replace(self, layout=_typed_layout(cells, np.arange(cells.height)), on_disk=None)

    def parts(self) -> Iterator["TableFile"]:
        """All the rows in order, in parts that fit in memory."""
        if self.on_disk is None:
            yield self
            return
        with naming(self.path):
            for start, block in self.on_disk.blocks():
                layout = _typed_layout(block, start + np.arange(block.height))
                yield replace(self, layout=layout, on_disk=None)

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
        return self.spelling_of(name) or check_column(name, self._names, self.path.name)

    def spelling_of(self, name: str) -> str | None:
        """Like `find`, but None for a column that is not there."""
        return name if name in self._names else self._folded.get(_fold(name))

    @cached_property
    def _names(self) -> dict[str, None]:
        return dict.fromkeys(self.layout.cells.columns)

    @cached_property
    def _folded(self) -> dict[str, str]:
        counts = Counter(map(_fold, self._names))  # beside Age and AGE, "age" means neither
        return {_fold(name): name for name in self._names if counts[_fold(name)] == 1}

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


def _fold(name: str) -> str:
    # Under an ASCII locale, Python leaves the command line's UTF-8 undecoded.
    decoded = name.encode(errors="surrogateescape").decode(errors="replace")
    return tidy_name(decoded).casefold()


def open_table(
    path: str | os.PathLike[str], spelling: Spelling, most_cells: float = math.inf
) -> TableFile:
    """Find the table in a file. The file's content decides its kind, not its name.

    Parquet data of more than `most_cells` stays on disk.
    """
    path = Path(path).expanduser()
    with naming(path):
        if parquet := find_parquet(path):
            return _open_parquet(parquet, spelling, most_cells)
        grid.check_size(path.stat().st_size, grid.MOST_TEXT_BYTES)
        data = _unpacked(path.read_bytes())
        if data.startswith(_WORKBOOKS):
            cells = read_workbook(data, spelling.sheet)
        else:
            cells = read_delimited(data, spelling.encoding)
        return TableFile(path, find_table(cells), spelling, cells.separator, remarks=cells.notes)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one line that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path}. " + error.text) from None
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path}: {cause}.") from None


def _unpacked(data: bytes) -> bytes:
    if not data.startswith(_GZIP):
        return data
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    with gzip.open(packed) as file:
        while block := file.read(2**26):
            unpacked.write(block)
            # A file that is heading well past the limit is refused without unpacking it all.
            heading_for = unpacked.tell() * len(data) // packed.tell()
            grid.check_unpacked_size(max(unpacked.tell(), heading_for * 3 // 4))
    return unpacked.getvalue()


def _open_parquet(parquet: Parquet, spelling: Spelling, most_cells: float) -> TableFile:
    n_rows, width = parquet.shape
    if not n_rows:
        raise InputError("It has no rows of data.")
    if n_rows * width <= most_cells:
        layout = _typed_layout(parquet.rows.collect(), np.arange(n_rows))
        return TableFile(parquet.path, layout, spelling, has_types=True)
    size = min(n_rows, max(1, _SAMPLED_CELLS // width))
    rows = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    sample = [
        block[rows[(rows >= start) & (rows < start + block.height)] - start]
        for start, block in parquet.blocks()
    ]
    layout = _typed_layout(pl.concat(sample), rows)
    return TableFile(parquet.path, layout, spelling, has_types=True, on_disk=parquet)


def _typed_layout(cells: pl.DataFrame, positions: Indices) -> Layout:
    return Layout(cells, pl.Series(positions + 1), label_columns(cells.columns))


def _stored(column: pl.Series, as_text: bool) -> pl.Series:
    if as_text:
        return column.cast(pl.String)
    return column.cast(pl.Float64) if column.dtype.is_decimal() else column
