"""Two samples as one table, with their columns matched by name."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_row_values
from rareratio.base.errors import InputError
from rareratio.base.types import Array, TableLike
from rareratio.numerics.partitions import Partitions, Pieces, is_dask
from rareratio.tables.columns import Columns, Reader, Source, column_positions
from rareratio.tables.dates import as_moments
from rareratio.tables.frames import Frame, PandasFrame
from rareratio.tables.inference import agree
from rareratio.tables.partitions import head_of
from rareratio.tables.schema import Column

_SIDES = ("target", "source")


@dataclass(frozen=True, eq=False)
class Stacked:
    """Training rows, in memory or on Dask: one table, or a target followed by a source.

    The columns are the source's, or the target's if only that is a frame. `heads` are the tables
    themselves if they are in memory.
    """

    tables: tuple[TableLike, ...]
    heads: tuple[Source, ...]

    @staticmethod
    def of(*, target: TableLike, source: TableLike) -> "Stacked":
        both = Stacked._opened(_as_table(target), _as_table(source))
        first, second = both.heads
        if not (first.is_frame and second.is_frame) and first.shape[1] != second.shape[1]:
            raise InputError(
                f"The target has {first.shape[1]} columns and the source has {second.shape[1]}. "
                "Pass the same columns, or pass two frames to match them by name."
            )
        return both

    @staticmethod
    def alone(table: TableLike) -> "Stacked":
        return table if isinstance(table, Stacked) else Stacked._opened(table)

    @staticmethod
    def _opened(*tables: TableLike) -> "Stacked":
        heads = tuple(map(_head, tables, _SIDES if len(tables) > 1 else [None]))
        pairs = zip(tables, heads, strict=True)
        return Stacked(tuple(t if is_dask(t) else head.native for t, head in pairs), heads)

    @property
    def is_lazy(self) -> bool:
        return any(map(is_dask, self.tables))

    @property
    def is_sparse(self) -> bool:
        return any(sparse.issparse(head.native) for head in self.heads)

    @property
    def named(self) -> Source:
        """The table that gives the columns their names."""
        return self.heads[-1] if self.heads[-1].is_frame else self.heads[0]

    @cached_property
    def sides(self) -> list[Partitions]:
        return [Partitions.of(table) for table in self.tables]

    @property
    def partitions(self) -> Partitions:
        return sum(self.sides[1:], self.sides[0])

    @property
    def labels(self) -> Any:
        """1 for the target's rows, and 0 for the source's."""
        if self.is_lazy:
            return self.per_row("label", 1, 0)
        return np.repeat(np.array([1, 0], np.int8), [head.shape[0] for head in self.heads])

    def per_row(
        self,
        name: str,
        target: Any,
        source: Any,
        default: float = 1.0,
        check: Callable[[str, Any, int], Array] = check_row_values,
    ) -> Any:
        """The samples' numbers for their rows, in turn; None if neither has any."""
        if target is None and source is None:
            return None
        names = [f"{side}_{name}" for side in _SIDES]
        values = [default if given is None else given for given in (target, source)]
        if not self.is_lazy:
            return np.concatenate(list(map(check, names, values, (h.shape[0] for h in self.heads))))
        pieces = Pieces()
        for side, label, given in zip(self.sides, names, values, strict=True):
            pieces += side.each(partial(_checked, check, label), side.split(label, given))
        return pieces

    def reader(self, categorical: Any = None) -> Reader:
        """Infer each column's schema; the `categorical` ones are categories regardless."""
        names, by_name, heads = self.named.names, self.named.is_frame, self.heads[::-1]
        types, known = dict.fromkeys(names, "category"), {}
        declared = set(column_positions(categorical, names, "categorical"))
        places = [Reader(names, types, by_name).positions(head, "the target") for head in heads]
        for j, (name, *own) in enumerate(zip(names, *places, strict=True)):
            kinds = {"category"} if j in declared else set(map(Source.plain_type, heads, own))
            if len(kinds) > 1 or None in kinds or (len(heads) > 1 and "category" in kinds):
                told = Column(name, "category") if j in declared else None
                readers = [partial(head.column, at) for head, at in zip(heads, own, strict=True)]
                column = replace(agree(readers, told)[0][0], name=name, missing_rate=0.0)
                # Of a Dask table only the first rows are at hand, so they rule nothing out.
                known[name] = replace(column, n_values=0) if self.is_lazy else column
                kinds = {column.type}
            types[name] = str(kinds.pop())
        return Reader(names, types, by_name, known)

    def read(self, reader: Reader) -> Columns:
        """All rows of tables in memory."""
        return Columns.join([reader.read(head) for head in self.heads])


def _head(table: TableLike, side: str | None) -> Source:
    try:
        return head_of(table, typed=True) if is_dask(table) else Source.of(table)
    except InputError as error:
        raise InputError(f"In the {side}: " + error.text) if side else error from None


def _checked(check: Callable[..., Array], name: str, _: int, table: Any, values: Any) -> Array:
    return check(name, values, table.shape[0])


def row_count(table: TableLike) -> int:
    return table.shape[0] if hasattr(table, "shape") else len(table)


def _as_table(sample: TableLike) -> TableLike:
    """A sample of single values is one column."""
    if hasattr(type(sample), "to_frame"):
        return sample.to_frame()
    if isinstance(sample, list | tuple) and len(sample) and np.ndim(sample[0]) == 0:
        return [[value] for value in sample]
    return sample[:, None] if getattr(sample, "ndim", 2) == 1 else sample


def stack(*, target: TableLike, source: TableLike) -> tuple[TableLike, Any]:
    """Two samples as ``X, y`` for pipelines and model selection; y is 1 on the target's rows.

    The rows are interleaved, so that unshuffled folds hold both samples. Of Dask tables, whole
    partitions are interleaved, and both results are lazy.

    Examples
    --------
    >>> X, y = stack(target=[[1.0], [2.0]], source=[[5.0], [6.0], [7.0], [8.0]])
    >>> y.tolist()
    [0, 1, 0, 0, 1, 0]
    """
    both = Stacked.of(target=target, source=source)
    if both.is_lazy:
        return _stack_lazily(both)
    sizes = [head.shape[0] for head in both.heads]
    table, order = _concatenated(both), _interleaved(sizes)
    mixed = table.iloc[order].reset_index(drop=True) if hasattr(table, "iloc") else table[order]
    return mixed, (order < sizes[0]).astype(int)


def concatenate(*, target: TableLike, source: TableLike) -> TableLike:
    """The target's rows and then the source's, in memory. A target's extra columns are ignored."""
    samples = (Source.of(_as_table(sample)).native for sample in (target, source))
    return _concatenated(Stacked.of(**dict(zip(_SIDES, samples, strict=True))))


def _interleaved(sizes: list[int]) -> Any:
    places = [(np.arange(size) + 0.5) / size for size in sizes]
    return np.argsort(np.concatenate(places), kind="stable")


def _concatenated(both: Stacked) -> TableLike:
    if both.is_sparse and not both.named.is_frame:
        return sparse.vstack(list(map(sparse.csr_array, both.tables)), format="csr")
    if not both.named.is_frame:
        return np.concatenate(both.tables)
    reader, on_pandas = both.reader(), isinstance(both.named.access, PandasFrame)
    library, columns = sys.modules["pandas" if on_pandas else "polars"], {}
    frames = [head.access for head in both.heads if isinstance(head.access, Frame)]
    alike = len(frames) == 2 and type(frames[0]) is type(frames[1])
    places = zip(*(reader.positions(head) for head in both.heads), strict=True)
    for name, label, positions in zip(reader.names, both.named.native.columns, places, strict=True):
        series = (
            [access.series(j) for access, j in zip(frames, positions, strict=True)] if alike else []
        )
        if (
            series
            and series[0].dtype == series[1].dtype
            and (name not in reader.known or reader.types[name] == "category")
        ):
            columns[label] = library.concat(series, **{"ignore_index": True} if on_pandas else {})
        else:
            one = replace(reader, types={name: reader.types[name]})
            columns[label] = _plain_values(both.read(one), name)
    return library.DataFrame(columns)


def _plain_values(columns: Columns, name: str) -> Any:
    """The only column, in a form from which any frame can be made."""
    if name in columns.labels:
        return np.array(columns.labels[name].levels, object)[columns.labels[name].codes].tolist()
    values = columns.matrix()[:, 0]
    return as_moments(values) if columns.types[name] == "date" else values


def _stack_lazily(both: Stacked) -> tuple[TableLike, Any]:
    import dask.array as da
    import dask.dataframe as dd

    both.reader()
    if not both.named.is_frame:
        xs = [da.asarray(table).rechunk({1: -1}) for table in both.tables]
        order = _interleaved([x.numblocks[0] for x in xs])
        X = da.concatenate(xs).blocks[order]
        marks = [int(position < xs[0].numblocks[0]) for position in order]
        y = Partitions.of(X).array(
            lambda x, v: np.full(x.shape[0], v), np.ones(1, int), Pieces(marks)
        )
        return X, y
    if not all(isinstance(head.access, PandasFrame) for head in both.heads):
        raise InputError("stack can join a Dask frame only to a Dask or pandas frame.")
    names = list(both.named.native.columns)
    frames = [(t if is_dask(t) else dd.from_pandas(t, 1, sort=False))[names] for t in both.tables]
    mark = max(map(str, names), key=len) + " label"  # longer than any name in use
    marked = [frame.assign(**{mark: value}) for frame, value in zip(frames, (1, 0), strict=True)]
    order = _interleaved([frame.npartitions for frame in frames]).tolist()
    mixed = dd.concat(marked, ignore_unknown_divisions=True).clear_divisions().partitions[order]
    return mixed[names], mixed[mark].rename("target")
