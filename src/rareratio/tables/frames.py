"""Arrays, pandas frames and polars frames, behind the same few questions about their columns.

The two libraries are asked directly: their own calls code a text column, or hand over a block of
numbers, many times faster than a route that is common to both.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.types import Matrix, TableLike
from rareratio.tables.dates import SECONDS_PER_DAY
from rareratio.tables.values import TYPE_OF_KIND, Labels

#: Up to this many rows, the cost of a call outweighs the cost of the values.
_SHORT = 200
#: Up to this many rows, a frame's numbers are copied at once, and not column by column.
_COPIED_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class ArrayTable:
    """A two-dimensional array or a CSR array."""

    table: Any

    @property
    def names(self) -> tuple[str, ...]:
        return _default_names(self.table.shape[1])

    def declared_types(self) -> list[str | None]:
        """Each column's type, or None or "text" where only its values can tell."""
        return [TYPE_OF_KIND.get(self.table.dtype.kind)] * self.table.shape[1]

    def values(self, position: int) -> Any:
        """A column as a NumPy array."""
        return self.table[:, position]

    def labels(self, position: int) -> Labels:
        return Labels.of(self.values(position))

    def order(self, position: int) -> list[Any]:
        """The levels of an ordered category, in order, and of any other column none."""
        return []

    def matrix(self, positions: Sequence[int] | None) -> Matrix | None:
        """These columns, or all, as one array of numbers, if that is the quickest way to them."""
        if self.table.dtype.kind not in "fiub":
            return None
        return self.table if positions is None else self.table[:, positions]


class Frame(ArrayTable):
    """A table with named columns."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        columns = self.table.columns
        names = tuple(map(str, columns if isinstance(columns, list) else columns.tolist()))
        if len(set(names)) < len(names):
            twice = listing(name for name, count in Counter(names).items() if count > 1)
            raise InputError(f"Columns need different names, but {twice} occurs more than once.")
        return names

    @cached_property
    def _dtypes(self) -> list[Any]:
        dtypes = self.table.dtypes
        return dtypes if isinstance(dtypes, list) else dtypes.tolist()

    def series(self, position: int) -> Any:
        raise NotImplementedError

    def spread(self) -> "Frame":
        """The frame with each column of equally long lists as columns like ``pixel[1/3]``."""
        raise NotImplementedError


class PandasFrame(Frame):
    def series(self, position: int) -> Any:
        return self.table.iloc[:, position]

    def order(self, position: int) -> list[Any]:
        dtype = self._dtypes[position]
        return dtype.categories.tolist() if getattr(dtype, "ordered", False) else []

    def spread(self) -> "Frame":
        pandas, table = sys.modules["pandas"], self.table
        for j, dtype in reversed(list(enumerate(self._dtypes))):
            if dtype.kind != "O" or not dtype.name.startswith(
                ("object", "list", "large_list", "fixed")
            ):
                continue
            if len(table) and isinstance(table.iat[0, j], list | np.ndarray):
                with suppress(ValueError):  # lists of several lengths
                    x = np.array(self.series(j).tolist())
                    own = pandas.DataFrame(x, table.index, _item_names(self.names[j], x.shape[1]))
                    table = pandas.concat([table.iloc[:, :j], own, table.iloc[:, j + 1 :]], axis=1)
        return self if table is self.table else PandasFrame(table)

    def declared_types(self) -> list[str | None]:
        by_name = {
            "category": "category",
            "dictionary": "category",
            "str": "text",
            "string": "text",
        }
        return [
            TYPE_OF_KIND.get(dtype.kind) or by_name.get(dtype.name.partition("<")[0])
            for dtype in self._dtypes
        ]

    def values(self, position: int) -> Any:
        series, dtype = self.series(position), self._dtypes[position]
        if isinstance(dtype, np.dtype):
            return series.to_numpy()
        if dtype.kind in "fiub":
            return series.to_numpy(float, na_value=np.nan)
        if dtype.kind == "M":
            instants = sys.modules["pandas"].to_datetime(series, utc=True, cache=False)
            return instants.dt.tz_localize(None).to_numpy("datetime64[us]")
        return series.to_numpy(object)

    def labels(self, position: int) -> Labels:
        series = self.series(position)
        if len(series) <= _SHORT:
            return Labels.of(series.tolist())
        codes, found = series.factorize()
        return Labels.named(np.where(codes < 0, len(found), codes), [*found.tolist(), None])

    def matrix(self, positions: Sequence[int] | None) -> Matrix | None:
        dtypes = set(self._dtypes if positions is None else (self._dtypes[j] for j in positions))
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes):
            return None
        part = self.table if positions is None else self.table.iloc[:, positions]
        if len(part) <= _COPIED_AT_ONCE:
            return part.to_numpy()
        one_block = np.may_share_memory(part.iloc[:1].to_numpy(), part.iloc[:1].to_numpy())
        return part.to_numpy() if one_block else None


class PolarsFrame(Frame):
    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.table.columns)

    @cached_property
    def _classes(self) -> set[type]:
        return set(map(type, self._dtypes))

    def series(self, position: int) -> Any:
        return self.table.to_series(position)

    def order(self, position: int) -> list[Any]:
        dtype = self._dtypes[position]
        return dtype.categories.to_list() if dtype == sys.modules["polars"].Enum else []

    def spread(self) -> "Frame":
        if _polars_lists().isdisjoint(self._classes):
            return self
        columns = []
        for column in self.table:
            lists = column.arr.to_list() if hasattr(column.dtype, "size") else column
            is_list = type(column.dtype) in _polars_lists()
            lengths = lists.list.len().drop_nulls().unique().to_list() if is_list else []
            names = _item_names(column.name, *lengths) if len(lengths) == 1 else []
            columns += [lists.list.get(k).alias(name) for k, name in enumerate(names)] or [column]
        return PolarsFrame(type(self.table)(columns))

    def declared_types(self) -> list[str | None]:
        known = _polars_types()
        return [
            "number" if dtype.is_numeric() else known.get(dtype.base_type())
            for dtype in self._dtypes
        ]

    def values(self, position: int) -> Any:
        import polars as pl

        series = self.series(position)
        kind = series.dtype.base_type()
        if kind is pl.Time:
            return series.to_physical().to_numpy() / (1e9 * SECONDS_PER_DAY)
        if kind in (pl.Boolean, pl.Null) or (kind.is_numeric() and kind not in _polars_numbers()):
            return series.cast(pl.Float64).to_numpy()
        if series.dtype.is_nested():
            return np.fromiter(series.to_list(), object, len(series))
        return series.to_numpy()

    def labels(self, position: int) -> Labels:
        import polars as pl

        series = self.series(position)
        if (
            type(series.dtype) in _polars_numbers()
            and not series.has_nulls()
            and len(series) > _SHORT
        ):
            return Labels.of(series.to_numpy())
        if len(series) <= _SHORT or series.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return Labels.of(series.to_list())
        if series.dtype != pl.Enum:
            series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
        levels = series.dtype.categories.to_list()
        codes = series.to_physical().cast(pl.Int32).fill_null(len(levels))
        return Labels(codes.to_numpy(), [*levels, None])

    def matrix(self, positions: Sequence[int] | None) -> Matrix | None:
        if len(self.table) > _COPIED_AT_ONCE:
            return None
        part = self.table if positions is None else self.table[:, positions]
        classes = self._classes if positions is None else set(map(type, part.dtypes))
        return part.to_numpy() if classes <= _polars_numbers() else None


def access_to(table: TableLike) -> ArrayTable:
    """Any table in memory. Frames of other libraries go through polars."""
    if type(table) is np.ndarray:
        return ArrayTable(table)
    for library, kind in (("pandas", PandasFrame), ("polars", PolarsFrame)):
        if library in sys.modules and isinstance(table, sys.modules[library].DataFrame):
            return kind(table).spread()
    if sparse.issparse(table):
        return ArrayTable(_as_csr(table))
    if isinstance(table, np.ndarray | list | tuple):
        return ArrayTable(_as_array(table))
    import narwhals.stable.v2 as nw

    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise InputError("This takes a table in memory; call collect() on the lazy frame first.")
    if isinstance(frame, nw.DataFrame):
        return PolarsFrame(frame.to_polars()).spread()
    return ArrayTable(_as_array(table))


def _as_csr(table: Matrix) -> Matrix:
    matrix = sparse.csr_array(table)
    if not matrix.has_canonical_format:  # an entry may be listed twice
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _as_array(table: TableLike) -> Any:
    if isinstance(table, np.ma.MaskedArray):
        gap = np.array(np.nan if table.dtype.kind in "fiub" else None)
        return np.where(table.mask, gap, table.data)
    try:
        array = np.asarray(table)
    except ValueError:
        raise InputError("The rows of the table are not all of the same length.") from None
    # NumPy turns the numbers of a mixed list into text.
    return np.array(table, dtype=object) if array.dtype.kind == "U" else array


def _item_names(name: str, length: int) -> list[str]:
    """The length is in each name, so that longer lists are not later cut short in silence."""
    return [f"{name}[{item + 1}/{length}]" for item in range(length)]


@lru_cache(1)
def _polars_lists() -> set[Any]:
    return {sys.modules["polars"].List, sys.modules["polars"].Array}


@lru_cache(16)
def _default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(count))


@lru_cache(1)
def _polars_numbers() -> set[Any]:
    """The dtypes that NumPy has too."""
    import polars as pl

    whole = {getattr(pl, f"{kind}{bits}") for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)}
    return whole | {pl.Float32, pl.Float64}


@lru_cache(1)
def _polars_types() -> dict[Any, str]:
    import polars as pl

    return {
        **dict.fromkeys((pl.Duration, pl.Time, pl.Null), "number"),
        **dict.fromkeys((pl.Categorical, pl.Enum, pl.Binary), "category"),
        **dict.fromkeys((pl.Date, pl.Datetime), "date"),
        pl.Boolean: "boolean",
        pl.String: "text",
    }
