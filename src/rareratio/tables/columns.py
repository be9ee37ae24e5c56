"""Any table in memory, read into one form: numbers and labels by column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_column, listing
from rareratio.base.errors import InputError
from rareratio.base.threads import thread_map
from rareratio.base.types import Indices, Matrix, TableLike
from rareratio.numerics.partitions import is_dask
from rareratio.tables.frames import ArrayTable, Frame, access_to
from rareratio.tables.values import Labels, as_numbers, type_of, type_of_text

#: Squares of larger values overflow when they are summed.
_LARGEST = 1e140
#: From this many rows on, columns are read and copied on threads.
_LONG = 100_000
_TEXT_SAMPLE = 100


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns by type: number, boolean, date or category.

    `numbers` holds all but the categories, in order, with NaN for missing values and dates in
    days since 1970. It is a matrix or a list of columns: the caller's own, where that is possible.
    """

    types: dict[str, str]
    n_rows: int
    numbers: Matrix | list[Any]
    labels: dict[str, Labels]

    @staticmethod
    def join(parts: Sequence["Columns"]) -> "Columns":
        """The rows of the parts, in turn, with the numbers as one matrix of floats."""
        first, matrices = parts[0], [part.matrix() for part in parts]
        if len(parts) == 1:
            return Columns(first.types, first.n_rows, matrices[0], first.labels)
        if any(map(sparse.issparse, matrices)):
            numbers = sparse.vstack(list(map(sparse.csr_array, matrices)), format="csr")
        else:
            numbers = np.concatenate(matrices)
        labels = {name: Labels.join([part.labels[name] for part in parts]) for name in first.labels}
        return Columns(first.types, numbers.shape[0], numbers, labels)

    def matrix(self, rows: slice | None = None) -> Matrix:
        """The numbers of some rows, or all, as floats."""
        if not isinstance(self.numbers, list):
            part = self.numbers if rows is None else self.numbers[rows]
            return part if part.dtype.char in "fd" and part.dtype.isnative else part.astype(float)
        rows = rows or slice(None)
        matrix = np.empty((len(self.numbers), len(range(self.n_rows)[rows])))

        def copy(position: int) -> None:
            matrix[position] = self.numbers[position][rows]

        _each_column(copy, range(len(matrix)), matrix.shape[1])
        return matrix.T

    def take(self, rows: slice) -> "Columns":
        """A copy of some rows."""
        numbers = self.matrix(rows).copy()
        labels = {name: labels.take(rows) for name, labels in self.labels.items()}
        return Columns(self.types, numbers.shape[0], numbers, labels)

    @property
    def numeric_names(self) -> list[str]:
        return [name for name in self.types if name not in self.labels]

    def refuse_infinity(self, numbers: Matrix, first_row: int = 0) -> None:
        """Raise an error that names the first infinite or enormous value in a run of rows."""
        if sparse.issparse(numbers):
            entries = numbers.tocoo()
            bad = ~(np.abs(entries.data) <= np.float64(_LARGEST))
            rows, positions = entries.row[bad], entries.col[bad]
        elif (bad := np.abs(numbers) > np.float64(_LARGEST)).any():
            rows, positions = bad.nonzero()
        else:
            return
        if len(rows):
            value = numbers[rows[0], positions[0]]
            found = "infinity" if np.isinf(value) else "NaN" if np.isnan(value) else f"{value:g}"
            raise InputError(
                f"Column {self.numeric_names[positions[0]]!r} holds {found} in row "
                f"{first_row + rows[0]} (counting from 0). Replace it with a number below "
                f"{_LARGEST:g}, or in a dense table with a missing value."
            )


@dataclass(frozen=True, eq=False)
class Source:
    """A checked two-dimensional table in memory."""

    access: ArrayTable

    @staticmethod
    def of(table: TableLike, *, fewest_rows: int = 1) -> "Source":
        if isinstance(table, Source):
            return table
        if is_dask(table):
            raise InputError("This needs the rows in memory; call compute() on the Dask table.")
        access = access_to(table)
        shape = access.table.shape
        if len(shape) != 2:
            raise InputError(
                f"Expected a 2D table of rows and columns, but this {type(table).__name__} has the "
                f"shape {shape}. Pass a data frame or an array. Reshape your data with "
                "reshape(-1, 1) for one column or reshape(1, -1) for one row."
            )
        if shape[0] < fewest_rows or not shape[1]:
            raise InputError(
                f"The table is empty: found 0 {'sample' if shape[1] else 'feature'}(s) "
                f"(shape={shape}) while a minimum of 1 is required."
            )
        if not isinstance(access, Frame) and access.table.dtype.kind == "c":
            raise InputError("Complex data not supported: pass the real and imaginary parts.")
        return Source(access)

    @property
    def native(self) -> Any:
        """An array, a CSR array, or a pandas or polars frame."""
        return self.access.table

    @property
    def names(self) -> tuple[str, ...]:
        return self.access.names

    @property
    def shape(self) -> tuple[int, int]:
        return self.access.table.shape

    @property
    def is_frame(self) -> bool:
        return isinstance(self.access, Frame)

    def rows(self, rows: slice | Indices) -> "Source":
        """Some rows, by position."""
        return Source(type(self.access)(getattr(self.native, "iloc", self.native)[rows]))

    def types(self, positions: Sequence[int] | None = None) -> dict[str, str]:
        """The inferred types of the columns at these positions, or of all."""
        declared, names = self.access.declared_types(), self.names
        chosen = range(len(names)) if positions is None else positions
        types = {j: declared[j] or type_of(self.access.values(j), names[j]) for j in chosen}
        if text := [j for j, kind in types.items() if kind == "text"]:
            sample = self.rows(slice(None, None, max(1, self.shape[0] // _TEXT_SAMPLE))).access
            types |= {j: type_of_text(sample.labels(j)) for j in text}
        return {names[j]: kind for j, kind in types.items()}

    def read(self, types: dict[str, str], positions: Sequence[int]) -> Columns:
        """The columns at these positions, by the names and types given, with one matrix."""
        renamed = dict(zip(positions, types, strict=True))
        names = tuple(renamed.get(position, name) for position, name in enumerate(self.names))
        return Columns.join([Reader(names, types, by_name=False).read(self)])


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads the columns that have `types` from any table whose columns are `names`.

    Frames are matched by name if `by_name`, and everything else by position.
    """

    names: tuple[str, ...]
    types: dict[str, str]
    by_name: bool

    def positions(self, source: Source, where: str = "the table") -> Sequence[int]:
        """Where each column with a type is in the table."""
        if self.by_name and source.is_frame:
            if source.names == self.names:
                return self._own_positions
            found = {name: position for position, name in enumerate(source.names)}
            return [found[check_column(name, found, where)] for name in self.types]
        if source.shape[1] != len(self.names):
            raise InputError(
                f"X has {source.shape[1]} features, but rareratio is expecting "
                f"{len(self.names)} features as input: {listing(self.names)}."
            )
        return self._own_positions

    @cached_property
    def _own_positions(self) -> Sequence[int]:
        if tuple(self.types) == self.names:
            return range(len(self.names))
        place = {name: position for position, name in enumerate(self.names)}
        return [place[name] for name in self.types]

    @cached_property
    def _kinds(self) -> set[str]:
        return set(self.types.values())

    def read(self, source: Source) -> Columns:
        access, positions, (n_rows, width) = source.access, self.positions(source), source.shape
        whole = positions == range(width) and self._kinds <= {"number", "boolean"}
        if whole and (matrix := access.matrix(None)) is not None:
            return Columns(self.types, n_rows, matrix, {})
        if sparse.issparse(access.table):
            raise InputError("A sparse table can hold only numbers; pass a dense one.")
        where = dict(zip(self.types, positions, strict=True))
        text = [name for name, kind in self.types.items() if kind == "category"]
        numeric = [name for name, kind in self.types.items() if kind != "category"]
        numbers = None
        if numeric and "date" not in self._kinds and not whole:
            numbers = access.matrix([where[name] for name in numeric])
        if numbers is None:
            declared = access.declared_types() if numeric else []
            numbers = [
                _numbers(access, where[name], name, declared[where[name]], self.types[name])
                for name in numeric
            ]
        labels = _each_column(lambda name: _labels(access, where[name], name), text, n_rows)
        return Columns(self.types, n_rows, numbers, dict(zip(text, labels, strict=True)))


def _numbers(
    access: ArrayTable, position: int, name: str, declared: str | None, wanted: str
) -> Any:
    if declared != "text":
        return as_numbers(access.values(position), name, wanted)
    labels = access.labels(position)  # quicker than making a Python string of every cell
    return as_numbers(np.array(labels.levels, object), name, wanted)[labels.codes]


def _labels(access: ArrayTable, position: int, name: str) -> Labels:
    try:
        return access.labels(position)
    except TypeError:
        type_of(access.values(position), name)  # names the cell that cannot be a level
        raise


def _each_column(function: Any, columns: Sequence[Any], n_rows: int) -> list[Any]:
    return thread_map(function, columns) if n_rows >= _LONG else list(map(function, columns))


def column_positions(columns: Any, names: Sequence[str], argument: str) -> list[int]:
    """Where the columns are that an argument lists by name or by position."""
    listed = [] if columns is None else [columns] if np.isscalar(columns) else list(columns)
    if listed and all(isinstance(column, bool | np.bool_) for column in listed):
        if len(listed) != len(names):
            raise InputError(f"{argument} has {len(listed)} flags for {len(names)} columns.")
        return [position for position, flag in enumerate(listed) if flag]
    return [_position(column, names, argument) for column in listed]


def _position(column: Any, names: Sequence[str], argument: str) -> int:
    if not isinstance(column, Integral):
        return names.index(check_column(column, names, f"the table ({argument}=)"))
    position, label = int(column), str(column)
    if not 0 <= position < len(names):
        if label in names:
            return names.index(label)
        raise InputError(f"{argument} lists column {column}, of {len(names)} columns.")
    if label != names[position] and label in names:
        raise InputError(
            f"{argument} lists {column}, which is one column's name and another's position. "
            f"Write the name as text: {label!r} or {names[position]!r}."
        )
    return position
