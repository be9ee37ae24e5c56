"""Read a table file of any supported kind."""

import gzip
import io
import os
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from rareratio.base.checks import check_choice, check_column
from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding
from rareratio.base.threads import thread_map
from rareratio.base.types import Indices
from rareratio.files import grid
from rareratio.files.columns import marks_of, read_column
from rareratio.files.delimited import read_delimited
from rareratio.files.layout import Layout, find_table, label_columns, tidy_name
from rareratio.files.parquet import Piece, find_parquet
from rareratio.files.statistical import READERS, read_statistical
from rareratio.files.workbook import read_workbook
from rareratio.tables.columns import Source
from rareratio.tables.inference import Clues
from rareratio.tables.schema import Column
from rareratio.tables.values import StrayError

_THREADED_ROWS = 20_000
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
    warning. Whatever could be read in two ways is an error that names the cell. A column with
    stray words among its numbers or dates stays text, with a warning.

    Parameters
    ----------
    path
        A text table, perhaps gzipped; an Excel, Parquet, Stata, SPSS or SAS file; or a folder of
        Parquet files.
    text
        Columns to keep as text. Codes with leading zeros always stay text.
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
    check_choice("decimal", decimal, (None, ".", ","))
    check_choice("date_order", date_order, (None, "dmy", "mdy"))
    file = open_table(path, Clues(decimal, date_order), sheet, encoding)
    as_text = set(map(file.find, [text] if isinstance(text, str) else text))

    def read(name: str) -> pl.Series:
        cells = file.layout.cells.get_column(name)
        if file.has_types:
            stored = pl.Float64 if cells.dtype.is_decimal() else cells.dtype
            return cells.cast(pl.String if name in as_text else stored)
        try:
            return file.column(name, Column(name, "category") if name in as_text else None)[1]
        except StrayError as error:
            file.clues.notes.append(f"{name!r} stays text. {error.__cause__}")
            return file.column(name, Column(name, "category"))[1]

    frame = pl.DataFrame(file.each(read, file.columns))
    for note in file.notes:
        warn(Finding("assumed", note))
    return frame


@dataclass(frozen=True)
class TableFile:
    """A table whose cells are still as they were typed. Columns get their types on demand."""

    path: Path
    layout: Layout
    clues: Clues
    sheet: str | None = None
    has_types: bool = False
    #: All the rows of a table that stays on disk. `layout` then holds a random sample of them.
    on_disk: Sequence[Piece] | None = None
    #: What each column was last read as.
    schema: dict[str, Column] = field(default_factory=dict)

    @staticmethod
    def typed(path: Path, clues: Clues, cells: pl.DataFrame, rows: Indices) -> "TableFile":
        """Rows of a file that stores its types, from these positions in it."""
        source, numbers = Source.of(cells), pl.Series(rows + 1)
        layout = Layout(source.native, numbers, label_columns(cells.columns))
        own = replace(clues, marks=source.clues.marks, has_types=source.clues.has_types)
        return TableFile(path, layout, own, has_types=True)

    @property
    def label(self) -> str:
        """A short name for the table."""
        name = self.path.name or self.path.resolve().name
        return f"{name} ({self.sheet})" if self.sheet else name

    @property
    def n_rows(self) -> int:
        """The number of rows, in memory or not."""
        return sum(piece.n_rows for piece in self.on_disk or ()) or self.layout.cells.height

    def rows_at(self, positions: list[int]) -> pl.DataFrame:
        """A few rows as they were typed."""
        if self.on_disk is None or not positions:
            return self.layout.cells[positions]
        return pl.concat(_rows_at(self.on_disk, np.array([at])) for at in positions)

    def whole_column(self, *names: str) -> "TableFile":
        """A column or a few with all their rows, even of a table that stays on disk."""
        found = list(dict.fromkeys(map(self.find, names)))
        return self if self.on_disk is None else self.part(self.on_disk, found)

    def parts(self) -> Iterator["TableFile"]:
        """All the rows in order, in parts that fit in memory."""
        return iter([self]) if self.on_disk is None else (self.part([one]) for one in self.on_disk)

    def part(self, pieces: Sequence[Piece], names: list[str] | None = None) -> "TableFile":
        """Adjoining pieces of a table on disk, with these columns or all."""
        with naming(self.path):
            cells = pl.concat(piece.read(names) for piece in pieces)
        part = self.typed(self.path, self.clues, cells, pieces[0].start + np.arange(len(cells)))
        return replace(self, layout=part.layout, on_disk=None)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that hold data, which row labels do not."""
        return [name for name in self.layout.cells.columns if name not in self.layout.labels]

    @property
    def notes(self) -> list[str]:
        """What was left out or assumed, in sentences that name the file."""
        labels = [f"The row labels ({name!r}) were left out." for name in self.layout.labels]
        notes = (*self.layout.notes, *labels, *sorted(set(self.clues.notes)))
        return [f"{self.path.name}: " + note for note in notes]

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

    def column(self, name: str, known: Column | None = None) -> tuple[Column, pl.Series]:
        """A column's schema, inferred unless it is `known`, and its values."""
        cells = self.layout.cells.get_column(self.find(name))
        decimal = "." if cells.name in self.layout.stored_numbers else self.clues.decimal
        clues = replace(self.clues, decimal=decimal, rows=self.layout.rows)
        with naming(self.path):
            if not clues.separator and (cells == grid.UNCALCULATED).any():
                raise InputError(f"The column {name!r} holds {grid.NO_VALUES}")
            self.schema[cells.name], values = read_column(cells, known, clues)
        return self.schema[cells.name], values.alias(name)

    def each(self, function: Callable[[str], Any], names: Sequence[str]) -> list[Any]:
        """A function of each column's name, on threads if the table is long."""
        is_long = self.layout.cells.height > _THREADED_ROWS
        return thread_map(function, names) if is_long else list(map(function, names))


def _fold(name: str) -> str:
    # Under an ASCII locale, Python leaves the command line's UTF-8 undecoded.
    decoded = name.encode(errors="surrogateescape").decode(errors="replace")
    return tidy_name(decoded).casefold()


def open_table(
    path: str | os.PathLike[str],
    clues: Clues,
    sheet: str | None,
    encoding: str | None,
    fits: Callable[[int], bool] = lambda n_cells: True,
    every_row: bool = False,
) -> TableFile:
    """Find the table in a file. Parquet data stays on disk unless it `fits` in memory."""
    path = Path(path).expanduser()
    with naming(path):
        if pieces := find_parquet(path):
            return _open_parquet(path, clues, pieces, fits)
        grid.check_size(path.stat().st_size, grid.MOST_TEXT_BYTES)
        if path.suffix.lower() in READERS:
            table = read_statistical(path)
            return TableFile.typed(path, clues, table, np.arange(len(table)))
        data = _unpacked(path.read_bytes())
        if data.startswith(_WORKBOOKS):
            cells = read_workbook(data, sheet)
        else:
            named_csv = not {".csv", ".tsv"}.isdisjoint(map(str.lower, path.suffixes))
            cells = read_delimited(data, encoding, named_csv=named_csv)
        layout = find_table(cells, every_row=every_row)
        own = replace(clues, marks=marks_of(layout.cells), separator=cells.separator)
        return TableFile(path, layout, own, sheet)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one line that names it."""
    try:
        yield
    except InputError as error:
        lead = f"In {path}: " if isinstance(error, StrayError) else f"Cannot read {path}. "
        raise type(error)(lead + error.text) from error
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


def _open_parquet(
    path: Path, clues: Clues, pieces: list[Piece], fits: Callable[[int], bool]
) -> TableFile:
    n_rows, width = sum(piece.n_rows for piece in pieces), len(pieces[0].schema)
    if fits(n_rows * width):
        cells = pl.concat(thread_map(Piece.read, pieces))
        return TableFile.typed(path, clues, cells, np.arange(n_rows))
    size = min(n_rows, max(1, _SAMPLED_CELLS // width))
    rows = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    return replace(TableFile.typed(path, clues, _rows_at(pieces, rows), rows), on_disk=pieces)


def _rows_at(pieces: Sequence[Piece], rows: Indices) -> pl.DataFrame:
    """The rows at some positions, which are in order."""
    runs = zip(
        pieces, np.split(rows, rows.searchsorted([p.start for p in pieces[1:]])), strict=True
    )
    return pl.concat(piece.read()[own - piece.start] for piece, own in runs if len(own))
