"""Rows on Dask. Each partition is summed where it lies, and only the sums travel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import numpy as np

from rareratio.base.checks import check_row_values
from rareratio.base.errors import InputError
from rareratio.base.threads import serial
from rareratio.base.types import Matrix
from rareratio.numerics.rows import Block, MemoryRows, Rows, Sum, add

#: About so many rows, from all partitions, stay on the client as the preview.
PREVIEW_ROWS = 8_000
#: Rows are kept on the workers between passes if they take up no more than this share of memory.
_KEPT_SHARE = 0.2
_SUMS_PER_TASK = 16


def is_dask(table: Any) -> bool:
    """Whether this is a Dask array, frame or series."""
    return type(table) is not np.ndarray and hasattr(type(table), "__dask_graph__")


def require_dask() -> None:
    """Say what to install, if Dask is not all there."""
    if not all(map(find_spec, ("dask", "distributed", "pandas", "pyarrow"))):
        raise InputError('This needs Dask. Install it with: pip install "rareratio[dask]"')


class Pieces(list[Any]):
    """Something that each row has, already cut like a table's partitions."""


@dataclass(frozen=True, eq=False)
class Partitions:
    """A table as delayed runs of rows. A length that is not known is NaN."""

    parts: list[Any]
    lengths: list[float]

    @staticmethod
    def of(table: Any) -> "Partitions":
        """A table in memory is one partition."""
        import dask

        if not is_dask(table):
            return Partitions([dask.delayed(table, traverse=False)], [table.shape[0]])
        if hasattr(table, "chunks") and hasattr(table, "blocks"):
            table = table.rechunk(dict.fromkeys(range(1, table.ndim), -1))
            parts = table.to_delayed(optimize_graph=False).ravel().tolist()
            return Partitions(parts, list(table.chunks[0]))
        # X and y must pair up. So partitions may not be merged, as they are for a narrow read, and
        # a shuffle must stay shared: one of its own would give each its rows in another order.
        with dask.config.set({"optimization.tune.active": False}):
            lean = table if _mixes_partitions(table) else table.optimize(fuse=False)
            parts = lean.to_delayed(optimize_graph=False)
        return Partitions(parts, [np.nan] * len(parts))

    def __add__(self, other: "Partitions") -> "Partitions":
        return Partitions(self.parts + other.parts, self.lengths + other.lengths)

    @cached_property
    def _ends(self) -> list[int]:
        """Where the partitions start and end, which takes a pass if their lengths are unknown."""
        lengths = self.lengths
        if np.isnan(lengths).any():
            lengths = total(self.each(lambda _, part: [part.shape[0]], skip_empty=False))
        return np.cumsum([0, *lengths]).tolist()

    @cached_property
    def _disk_shuffles(self) -> set[Any]:
        """Without a cluster, Dask shuffles through files, in the order in which tasks finish."""
        from dask.utils import key_split

        return {key for key in self.parts[0].__dask_graph__() if key_split(key) == "diskshuffle"}

    def split(self, name: str, values: Any) -> Pieces:
        """Cut up values that go with the rows by position. None or a number stands for all."""
        from dask import delayed

        if isinstance(values, Pieces):
            return values
        if values is None or np.isscalar(values):
            return Pieces([values] * len(self.parts))
        other = Partitions.of(values if is_dask(values) else np.atleast_1d(values))
        if self._disk_shuffles and self._disk_shuffles.isdisjoint(other._disk_shuffles):
            raise InputError(
                "The table comes from a shuffle or a merge that puts its rows in another order "
                f"each time, so {name} cannot be matched to them. Call persist() on the Dask frame "
                "or write it to Parquet, before you take columns from it."
            )
        if len(other.parts) == len(self.parts):
            unlike = np.abs(np.subtract(other.lengths, self.lengths)) > 0
            if not unlike.any():
                return Pieces(other.parts)
        if other._ends[-1] != self._ends[-1]:
            raise InputError(
                f"{name} has {other._ends[-1]:,} values, but X has {self._ends[-1]:,} rows."
            )
        pieces = Pieces()
        for start, stop in pairwise(self._ends):
            cuts = [
                (part, max(start - low, 0), stop - low)
                for part, (low, high) in zip(other.parts, pairwise(other._ends), strict=True)
                if low < stop and start < high
            ]
            pieces.append(delayed(_joined)(cuts) if cuts else None)
        return pieces

    def each(
        self, function: Callable[..., Any], *per_row: Pieces, skip_empty: bool = True
    ) -> list[Any]:
        """Delayed ``function(position, partition, *its values)``; None for an empty partition."""
        from dask import delayed

        task = delayed(partial(_on_partition, function, skip_empty), name="partition", pure=False)
        arguments = zip(self.parts, *per_row, strict=True)
        return [task(position, *given) for position, given in enumerate(arguments)]

    def array(self, function: Callable[..., Any], example: Any, *per_row: Pieces) -> Any:
        """A lazy array of ``function(partition, *its values)``, with rows like the example's."""
        import dask.array as da

        def rows(_: int, table: Any, *values: Any) -> Any:
            return function(table, *values) if table.shape[0] else example[:0]

        parts = zip(self.each(rows, *per_row, skip_empty=False), self.lengths, strict=True)
        shape = example.shape[1:]
        return da.concatenate(
            [da.from_delayed(part, (length, *shape), meta=example[:0]) for part, length in parts]
        )


def _mixes_partitions(frame: Any) -> bool:
    """Whether the first and the last partition share a task, as they do after a shuffle."""
    from dask.optimization import cull

    graph, keys = frame.__dask_graph__(), frame.__dask_keys__()
    first, last = (cull(graph, [keys[end]])[0] for end in (0, -1))
    return not first.keys().isdisjoint(last)


def _on_partition(
    function: Callable[..., Any], skip_empty: bool, position: int, table: Any, *values: Any
) -> Any:
    if skip_empty and not table.shape[0] and not any(map(_has_rows, values)):
        return None
    try:
        with serial():
            return function(position, table, *values)
    except InputError as error:
        raise InputError(f"In partition {position}: " + error.text) from None


def _has_rows(values: Any) -> bool:
    if isinstance(values, dict):
        return any(map(_has_rows, values.values()))
    return bool(np.ndim(values) and len(values))


def _joined(cuts: list[tuple[Any, int, int]]) -> Any:
    return np.concatenate([np.asarray(values)[start:stop] for values, start, stop in cuts])


def _added(*results: Any) -> Any:
    return reduce(add, results)


def total(results: Sequence[Any]) -> Any:
    """Compute delayed results and `add` them, in a tree whose order is always the same."""
    from dask import delayed

    while len(results) > 1:
        starts = range(0, len(results), _SUMS_PER_TASK)
        results = [delayed(_added)(*results[start : start + _SUMS_PER_TASK]) for start in starts]
    return results[0].compute()


class DaskRows(Rows):
    """Delayed partitions, each of them `MemoryRows` or, if it is empty, None.

    Without `glimpse`, a few rows from each partition, the first preview costs a pass.
    """

    passes_are_costly = True

    def __init__(self, parts: Sequence[Any], glimpse: Rows | None = None) -> None:
        self._parts, self._glimpse = parts, glimpse

    def _each(self, function: Callable[[MemoryRows], Any]) -> list[Any]:
        from dask import delayed

        task = delayed(partial(_on_rows, function), name="rows", pure=False)
        return [task(part) for part in self._parts]

    def sum(self, function: Callable[[Block], Sum]) -> Sum:
        return total(self._each(lambda rows: rows.sum(function)))

    def _mapped(self, function: Callable[[Block], Block], keep: bool) -> "DaskRows":
        glimpse = None if self._glimpse is None else self._glimpse.map(function)
        if keep and self._would_fit(function):
            return DaskRows(_persisted(self._each(lambda r: r.map(function, keep=True))), glimpse)
        return DaskRows(self._each(lambda rows: rows.map(function)), glimpse)

    def kept(self) -> "DaskRows":
        """The same rows, held by the workers if there is room, so that they are read only once."""
        if self._would_fit(lambda block: block):
            self._parts = _persisted(self._parts)
        return self

    def _would_fit(self, function: Callable[[Block], Block]) -> bool:
        few = self.preview(100)
        return len(few) > 0 and function(few).nbytes / len(few) * len(self) <= _room()

    def preview(self, size: int) -> Block:
        if self._glimpse is None:
            each = -(-PREVIEW_ROWS // len(self._parts))
            blocks = total(self._each(lambda rows: [rows.preview(each)]))
            self._glimpse = MemoryRows(Block.join(blocks))
        return self._glimpse.preview(size)


def _on_rows(function: Callable[[MemoryRows], Any], rows: MemoryRows | None) -> Any:
    with serial():
        return None if rows is None else function(rows)


def _persisted(parts: Sequence[Any]) -> list[Any]:
    import dask

    return list(dask.persist(*parts))


def _room() -> float:
    """The bytes that kept rows may take up, on the cluster in use or else in this process."""
    if not find_spec("distributed"):
        return 0.0
    from distributed import default_client
    from distributed.system import memory_limit

    try:
        client = default_client()
    except ValueError:
        return _KEPT_SHARE * memory_limit()
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return _KEPT_SHARE * (sum(worker["memory_limit"] or 0 for worker in workers) or memory_limit())


def worker_rows(*blocks: Block) -> MemoryRows:
    """Short blocks, since Dask's workers hand each larger temporary back to the system."""
    return MemoryRows(*blocks, most_rows=15_000)


def rows_of(x: Matrix, event: bool, **per_row: Any) -> Rows:
    """An encoded matrix, in memory or on Dask, as rows that are all events or all not.

    `per_row` holds their `weight`, which may be zero, their `cluster`, and any values by name.
    """
    given = {name: values for name, values in per_row.items() if values is not None}
    build = partial(_memory_rows, event, list(given))
    if not is_dask(x):
        return build(0, x, *given.values())
    partitions = Partitions.of(x)
    return DaskRows(partitions.each(build, *map(partitions.split, given, given.values())))


def _memory_rows(
    event: bool, names: list[str], position: int, x: Matrix, *given: Any
) -> MemoryRows:
    per_row = dict(zip(names, given, strict=True))
    cluster = per_row.pop("cluster", None)
    values = {name: check_row_values(name, own, x.shape[0]) for name, own in per_row.items()}
    marks, weight = np.full(x.shape[0], event), values.pop("weight", None)
    return MemoryRows(Block(x, marks, weight, None, cluster, values, key=(position,)))
