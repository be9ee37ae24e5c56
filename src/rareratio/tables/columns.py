"""Any table in memory, read into one form: numbers and labels by column."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_column, listing
from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding
from rareratio.base.threads import thread_map
from rareratio.base.types import Indices, Matrix, TableLike
from rareratio.numerics.partitions import is_dask
from rareratio.tables.frames import ArrayTable, Frame, access_to
from rareratio.tables.inference import MOST_CODES, SAMPLED_CELLS, Clues, TextColumn, likely_type
from rareratio.tables.notation import is_word, shown_marks
from rareratio.tables.schema import LARGEST_CODE, MOST_LEVELS, Column
from rareratio.tables.values import Labels, as_numbers, stray, type_of

#: Squares of larger values overflow when they are summed.
_LARGEST = 1e140
#: From this many rows on, columns are read and copied on threads.
_LONG = 100_000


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

    def finite(self, numbers: Matrix, first_row: int = 0) -> Matrix:
        """A run of rows, or an error that names its first infinite or enormous value."""
        if sparse.issparse(numbers):
            entries = numbers.tocoo()
            bad = ~(np.abs(entries.data) <= np.float64(_LARGEST))
            rows, positions = entries.row[bad], entries.col[bad]
        elif (bad := np.abs(numbers) > np.float64(_LARGEST)).any():
            numbers = np.where(
                np.isfinite(numbers) & (np.abs(numbers) > LARGEST_CODE), np.nan, numbers
            )
            bad &= ~np.isnan(numbers)
            rows, positions = bad.nonzero()
        else:
            return numbers
        if len(rows):
            value = numbers[rows[0], positions[0]]
            found = "infinity" if np.isinf(value) else "NaN" if np.isnan(value) else f"{value:g}"
            raise InputError(
                f"Column {self.numeric_names[positions[0]]!r} holds {found} in row "
                f"{first_row + rows[0]} (counting from 0). Replace it with a number below "
                f"{_LARGEST:g}, or in a dense table with a missing value."
            )
        return numbers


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

    @cached_property
    def declared(self) -> list[str | None]:
        return self.access.declared_types()

    @cached_property
    def _sample(self) -> "Source":
        return self.rows(slice(None, None, max(1, self.shape[0] // SAMPLED_CELLS)))

    @cached_property
    def clues(self) -> Clues:
        """What the table as a whole says of its text. Measurements as text show it unparsed."""
        sample = self._sample
        text = [j for j, kind in enumerate(self.declared) if kind in ("text", None)]
        cells = [[v for v in sample.access.values(j).tolist() if isinstance(v, str)] for j in text]
        many = (list(set(own)) for own in cells if len(set(own)) > MOST_CODES)
        has_types = "number" in self.declared or "number" not in map(likely_type, many)
        numbers = set().union(*(own for own in cells if not any(map(is_word, own))))
        return Clues(marks=shown_marks(numbers), has_types=has_types)

    def types(self, positions: Sequence[int] | None = None) -> dict[str, str]:
        """The inferred types of the columns at these positions, or of all."""
        chosen = range(len(self.names)) if positions is None else positions
        return {self.names[j]: self.plain_type(j) or self.column(j)[0].type for j in chosen}

    def _kind(self, position: int) -> str:
        return self.declared[position] or type_of(
            self.access.values(position), self.names[position]
        )

    def plain_type(self, position: int) -> str | None:
        """A column's type, if its dtype or a few of its cells show it."""
        if (kind := self._kind(position)) != "text":
            return kind
        cells = self._sample.labels(position).levels
        return "category" if likely_type(cells) == "category" else None

    def labels(self, position: int) -> Labels:
        try:
            return self.access.labels(position)
        except TypeError:
            type_of(self.access.values(position), self.names[position])  # names the odd cell
            raise

    def column(
        self, position: int, known: Column | None = None, clues: Clues | None = None
    ) -> tuple[Column, Any]:
        """A column's schema, inferred unless it is `known`, and its numbers or its `Labels`."""
        name = self.names[position]
        if (known.type if known else self.plain_type(position)) != "category":
            if (kind := self._kind(position)) not in ("text", "category"):
                return _typed(known, Column(name, kind), self.access.values(position))
            own = clues or (Clues() if known else replace(self.clues, notes=[]))
            column, numbers = TextColumn(name, self.labels(position), own).read(known)
            for note in () if clues else own.notes:
                warn(Finding("assumed", note))
            if numbers is not None:
                return column, numbers
        labels = self.labels(position)
        if known and known.levels:
            return known, labels.spelt_as(known)
        levels = tuple(labels.levels) if len(labels.levels) <= MOST_LEVELS else ()
        return Column(name, "category", levels=levels, n_values=self.shape[0]), labels


def _typed(known: Column | None, own: Column, values: Any) -> tuple[Column, Any]:
    """A column that holds no text. One without values fits any type."""
    numbers = as_numbers(values)
    if known and (known.type == own.type or (known.type, own.type) == ("number", "boolean")):
        return known, numbers
    wrong = ~np.isnan(numbers)
    if known is None:
        return replace(own, missing_rate=float(not wrong.any())), numbers
    if (known.type, own.type) == ("boolean", "number"):
        wrong &= (numbers < 0) | (numbers > 1)
    if wrong.any():
        raise stray(known, str(values[wrong][0]) if own.type == "date" else values[wrong][0])
    return known, numbers


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads the columns that have `types` from any table whose columns are `names`.

    Frames are matched by name if `by_name`, and everything else by position. Text is read as the
    `known` columns say.
    """

    names: tuple[str, ...]
    types: dict[str, str]
    by_name: bool
    known: dict[str, Column] = field(default_factory=dict)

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

    def column(self, name: str) -> Column:
        return self.known.get(name) or Column(name, self.types[name])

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

        def read(name: str) -> Any:
            return source.column(where[name], self.column(name))[1]

        numbers = list(map(read, numeric)) if numbers is None else numbers
        labels = dict(zip(text, _each_column(read, text, n_rows), strict=True))
        return Columns(self.types, n_rows, numbers, labels)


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
