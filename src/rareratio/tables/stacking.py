"""Two samples as one table, with their columns matched by name."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_row_values
from rareratio.base.errors import InputError
from rareratio.base.types import Array, TableLike
from rareratio.numerics.partitions import Partitions, Pieces, is_dask
from rareratio.tables.columns import Columns, Reader, Source, column_positions
from rareratio.tables.frames import Frame, PandasFrame
from rareratio.tables.partitions import head_of
from rareratio.tables.values import SECONDS_PER_DAY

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
        """Infer each column's type; the `categorical` ones are categories regardless."""
        names, by_name = self.named.names, self.named.is_frame
        types = dict.fromkeys(names, "category")
        declared = {names[j] for j in column_positions(categorical, names, "categorical")}
        inferred = Reader(names, {n: t for n, t in types.items() if n not in declared}, by_name)
        if len(self.heads) > 1:
            Reader(names, types, by_name).positions(self.heads[0], "the target")
        found = [list(head.types(inferred.positions(head)).values()) for head in self.heads]
        types.update(zip(inferred.types, found[0], strict=True))
        if found[0] != found[-1]:
            for name, *kinds in zip(inferred.types, *found, strict=True):
                types[name] = kinds[0] if kinds[0] == kinds[1] else self._common_type(name, kinds)
        return Reader(names, types, by_name)

    def _common_type(self, name: str, kinds: list[str]) -> str:
        """Numbers may meet text only if the text holds numbers too. Whole ones are codes."""
        if "date" in kinds or "category" not in kinds:
            return "date" if "date" in kinds else "number"
        reader = Reader(self.named.names, {name: "category"}, self.named.is_frame)
        text = kinds.index("category")
        levels = [set(reader.read(head).labels[name].levels) - {None} for head in self.heads]
        words = sorted(str(level) for level in levels[text] if not _is_number(str(level)))
        # Of a Dask table only the first rows are at hand, so a lack of numbers there shows nothing.
        if words and (levels[1 - text] or is_dask(self.tables[1 - text])):
            raise InputError(
                f"Column {name!r} holds text in the {_SIDES[text]}, such as {words[0]!r}, but not "
                f"in the {_SIDES[1 - text]}. Give it the same type in both."
            )
        fractions = not words and any("." in str(level) for level in levels[0] | levels[1])
        return "number" if fractions else "category"

    def read(self, reader: Reader) -> Columns:
        """All rows of tables in memory."""
        return Columns.join([reader.read(head) for head in self.heads])


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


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
        if series and series[0].dtype == series[1].dtype:
            columns[label] = library.concat(series, **{"ignore_index": True} if on_pandas else {})
        else:
            one = Reader(reader.names, {name: reader.types[name]}, reader.by_name)
            columns[label] = _plain_values(both.read(one), name)
    return library.DataFrame(columns)


def _plain_values(columns: Columns, name: str) -> Any:
    """The only column, in a form from which any frame can be made."""
    if name in columns.labels:
        return np.array(columns.labels[name].levels, object)[columns.labels[name].codes].tolist()
    values = columns.matrix()[:, 0]
    if columns.types[name] == "date":
        return (values * SECONDS_PER_DAY * 1e6).round().astype("datetime64[us]")
    return values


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
