"""Arrays, sparse matrices and data frames, read into one form: numbers and labels by column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from rareratio.base.checks import check_column, listing
from rareratio.base.errors import InputError
from rareratio.base.types import Indices, Mask, Matrix, TableLike

_MICROSECONDS_PER_DAY = 86_400e6


@dataclass(frozen=True, eq=False)
class Labels:
    """A category column: each row's position in `levels`, where None stands for missing."""

    codes: Indices
    levels: list[str | None]

    @staticmethod
    def of(values: Any) -> "Labels":
        if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
            distinct, codes = np.unique(values, return_inverse=True)
            found = distinct.tolist()
        else:
            items = values.tolist() if isinstance(values, np.ndarray) else values.to_list()
            found = list(dict.fromkeys(items))
            position = {value: code for code, value in enumerate(found)}
            codes = np.fromiter(map(position.__getitem__, items), np.intp, len(items))
        return Labels(codes, [level_name(value) for value in found])


def level_name(value: Any) -> str | None:
    """A value as the name of a level, such that 3, 3.0 and "3" are the same level."""
    if isinstance(value, str):
        return value
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(int(value) if isinstance(value, bool | np.bool_) else value)


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns by type: number, boolean, date or category.

    `numbers` holds all but the categories, in order, with NaN for missing values and dates in
    days since 1970. It is the caller's own array where that is possible.
    """

    types: dict[str, str]
    numbers: Matrix
    labels: dict[str, Labels]

    def take(self, rows: slice | Mask) -> "Columns":
        labels = {name: replace(c, codes=c.codes[rows]) for name, c in self.labels.items()}
        return Columns(self.types, self.numbers[rows], labels)


@dataclass(frozen=True, eq=False)
class Source:
    """A checked two-dimensional table: a narwhals frame, an array or a CSR array."""

    table: Any
    names: tuple[str, ...]

    @staticmethod
    def of(table: TableLike) -> "Source":
        if isinstance(table, Source):
            return table
        if sparse.issparse(table):
            table = sparse.csr_array(table)
        elif type(table) is not np.ndarray:
            frame = _as_frame(table)
            if frame is not None:
                return Source(frame, tuple(map(str, frame.columns)))._checked()
            table = _as_array(table)
        if table.ndim != 2:
            raise InputError(
                f"Expected a 2D table of rows and columns, but its shape is {table.shape}. "
                "Reshape your data with reshape(-1, 1) for one column or reshape(1, -1) for one row."
            )
        if table.dtype.kind == "c":
            raise InputError("Complex data not supported: pass the real and imaginary parts.")
        return Source(table, _default_names(table.shape[1]))._checked()

    def _checked(self) -> "Source":
        for size, what in zip(self.shape, ("sample", "feature"), strict=True):
            if size == 0:
                raise InputError(
                    f"The table is empty: found 0 {what}(s) (shape={self.shape}) while a minimum "
                    "of 1 is required."
                )
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape

    @property
    def is_frame(self) -> bool:
        return isinstance(self.table, nw.DataFrame)

    def rows(self, rows: slice) -> "Source":
        return Source(self.table[rows], self.names)

    def positions(self, columns: Any, argument: str) -> list[int]:
        return column_positions(columns, self.names, argument)

    def types(self, categorical: Any = None) -> dict[str, str]:
        """The inferred type of each column; the `categorical` ones are categories regardless."""
        if self.is_frame:
            schema = enumerate(self.table.schema.values())
            inferred = [_frame_type(dtype) or _array_type(self._array(j)) for j, dtype in schema]
        elif self.table.dtype.kind in "fiu" or sparse.issparse(self.table):
            inferred = ["number"] * len(self.names)
        else:
            inferred = [_array_type(column) for column in self.table.T]
        for position in self.positions(categorical, "categorical"):
            if sparse.issparse(self.table):
                raise InputError("categorical= needs a dense table; encode sparse input first.")
            inferred[position] = "category"
        return dict(zip(self.names, inferred, strict=True))

    def read(self, types: Mapping[str, str], positions: Sequence[int] | None = None) -> Columns:
        """The columns at `positions` (by default, all), as the given types."""
        positions = range(len(self.names)) if positions is None else positions
        numeric, labels = [], {}
        for (name, kind), position in zip(types.items(), positions, strict=True):
            if kind == "category":
                labels[name] = Labels.of(self._column(position))
            else:
                numeric.append(position)
        return Columns(dict(types), self._numbers(numeric), labels)

    def _column(self, position: int) -> Any:
        if self.is_frame:
            return self.table.get_column(self.table.columns[position])
        return self.table[:, position]

    def _array(self, position: int) -> Any:
        column = self._column(position)
        return column.to_numpy() if self.is_frame else column

    def _numbers(self, positions: list[int]) -> Matrix:
        table, whole = self.table, positions == list(range(len(self.names)))
        if not self.is_frame and table.dtype.kind in "fiub":
            part = table if whole else table[:, positions]
            return part if part.dtype in (np.float32, np.float64) else part.astype(float)
        if self.is_frame and whole and all(dtype.is_float() for dtype in table.schema.values()):
            shared = table.to_native().to_numpy()  # a view, if the frame is one block of floats
            if shared.dtype in (np.float32, np.float64):
                return shared
        numbers = np.empty((self.shape[0], len(positions)), order="F")
        for j, position in enumerate(positions):
            numbers[:, j] = _as_numbers(self._column(position), self.names[position])
        return numbers


def column_positions(columns: Any, names: Sequence[str], argument: str) -> list[int]:
    """Where the columns are that an argument lists by name or by position."""
    listed = [] if columns is None else [columns] if np.isscalar(columns) else list(columns)
    found = []
    for column in listed:
        if isinstance(column, Integral) and not isinstance(column, bool):
            if not 0 <= int(column) < len(names):
                raise InputError(f"{argument} lists column {column}, of {len(names)} columns.")
            found.append(int(column))
        else:
            found.append(names.index(check_column(column, names, f"the table ({argument}=)")))
    return found


_NAMES: dict[int, tuple[str, ...]] = {}


def _default_names(count: int) -> tuple[str, ...]:
    if count not in _NAMES:
        _NAMES[count] = tuple(f"x{position}" for position in range(count))
    return _NAMES[count]


def _as_frame(table: TableLike) -> Any:
    try:
        frame = nw.from_native(table, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"Columns need different names. {' '.join(str(error).split())}") from None
    if isinstance(frame, nw.LazyFrame):
        raise InputError("This takes a table in memory; call collect() or compute() on it first.")
    return frame if isinstance(frame, nw.DataFrame) else None


def _as_array(table: TableLike) -> Any:
    if isinstance(table, np.ma.MaskedArray):
        return table.astype(float).filled(np.nan)
    array = np.asarray(table)
    # NumPy turns the numbers of a mixed list into text.
    return np.array(table, dtype=object) if array.dtype.kind == "U" else array


def _frame_type(dtype: Any) -> str | None:
    if dtype.is_numeric() or dtype in (nw.Duration, nw.Time):
        return "number"
    if dtype in (nw.Date, nw.Datetime):
        return "date"
    if dtype in (nw.Categorical, nw.Enum, nw.String):
        return "category"
    return "boolean" if dtype == nw.Boolean else None


def _array_type(values: Any) -> str:
    if values.dtype.kind != "O":
        return {"b": "boolean", "M": "date", "U": "category", "S": "category"}.get(
            values.dtype.kind, "number"
        )
    kinds = set(map(type, values))
    if any(issubclass(kind, str) for kind in kinds):
        return "category"
    if any(hasattr(kind, "toordinal") for kind in kinds):
        return "date"
    return "boolean" if bool in kinds and int not in kinds else "number"


def _as_numbers(column: Any, name: str) -> Any:
    if isinstance(column, nw.Series):
        if column.dtype == nw.Datetime and column.dtype.time_zone is not None:  # type: ignore[attr-defined]
            column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        column = column.to_numpy()
    if column.dtype.kind in "OUS":
        column = np.array([_as_number(value, name) for value in column.tolist()], float)
    elif column.dtype.kind in "Mm":
        zero = np.datetime64(0, "D") if column.dtype.kind == "M" else np.timedelta64(0, "D")
        column = (column - zero) / np.timedelta64(1, "D")
    return column


def _as_number(value: Any, name: str) -> float:
    if not isinstance(value, str) and level_name(value) is None:
        return np.nan
    if hasattr(value, "toordinal"):
        return float(np.datetime64(value, "us").astype(np.int64)) / _MICROSECONDS_PER_DAY
    if hasattr(value, "hour"):
        return (
            value.hour + value.minute / 60 + (value.second + value.microsecond / 1e6) / 3600
        ) / 24
    try:
        return float(value)
    except ValueError:
        raise InputError(
            f"Column {name!r} should hold numbers, but it has {listing([value])}."
        ) from None
