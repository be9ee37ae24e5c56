"""Rows of a table, in blocks. Nothing else knows where the data lives."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Indices, Mask, Matrix

Sum = TypeVar("Sum")

_BLOCK_CELLS, _SUM_CELLS = 200_000, 1_000_000
_FEWEST_ROWS, _MOST_ROWS = 2_048, 32_768
#: Blocks that a thread adds up before it reports, which bounds the partial sums in memory.
_MOST_RUNS = 16
_PER_ROW = ("event", "weight", "offset", "cluster")


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows: their terms `x`, which are events (or target rows), and what else each carries.

    An `offset` joins every score. Any other number that a job keeps for each row is among the
    `values`, by name: ``block["log_ratio"]``.
    `key` tells the blocks of one table apart, so that each can draw its own random numbers.
    """

    x: Matrix
    event: Mask
    weight: Array | None = None
    offset: Array | None = None
    cluster: Indices | None = None
    values: Mapping[str, Array] = field(default_factory=dict)
    key: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.event)

    def __getitem__(self, name: str) -> Array:
        return self.values[name]

    def carrying(self, **values: Array) -> "Block":
        """The same rows with further values."""
        return replace(self, values={**self.values, **values})

    @cached_property
    def event_rows(self) -> Indices:
        return np.flatnonzero(self.event)

    @property
    def weights(self) -> Array:
        """The weights, with ones where none were given."""
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def totals(self) -> "Totals":
        return Totals.of(self)

    @property
    def nbytes(self) -> int:
        terms = [self.x.data, self.x.indices] if sparse.issparse(self.x) else [self.x]
        arrays = (*terms, *self.values.values(), *(getattr(self, name) for name in _PER_ROW))
        return sum(array.nbytes for array in arrays if array is not None)

    def take(self, rows: slice | Indices | Mask) -> "Block":
        present = {name: getattr(self, name) for name in ("x", *_PER_ROW)}
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        taken = {name: _taken(own, rows) for name, own in present.items() if own is not None}
        return replace(self, **taken, values={k: v[rows] for k, v in self.values.items()})

    def scaled(self, factors: Array) -> "Block":
        """The weights times one factor for the other rows, and one for the events."""
        return replace(self, weight=self.weights * factors[self.event.astype(np.intp)])

    def by_cluster(self, values: Array) -> Array:
        """For each row, the total of these values over its cluster."""
        if self.cluster is None:
            return values
        place = np.unique(self.cluster, return_inverse=True)[1]
        return np.bincount(place, values)[place] / 1.0

    def drawn(self, rows: Indices, probability: Array) -> "Block":
        """The rows that were drawn, weighted by the inverse of the probability of each."""
        part = self.take(rows)
        return replace(part, weight=part.weights / probability)

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        if len(blocks) == 1:
            return blocks[0]
        present = [name for name in _PER_ROW if getattr(blocks[0], name) is not None]
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(block, name) for block in blocks]) for name in present
        }
        values = {name: _stacked([b[name] for b in blocks]) for name in blocks[0].values}
        return Block(_stacked([block.x for block in blocks]), **columns, values=values)


def _stacked(parts: list[Matrix]) -> Matrix:
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def _taken(values: Matrix, rows: slice | Indices | Mask) -> Matrix:
    """On a narrow row-major table, `take` is several times quicker than indexing."""
    quick = type(values) is np.ndarray and values.flags.c_contiguous and not isinstance(rows, slice)
    return values.take(rows, axis=0) if quick else values[rows]


@dataclass(frozen=True)
class Totals:
    """How many rows there are and what they weigh, for non-events and then events."""

    count: Indices
    weight: Array

    @staticmethod
    def of(block: Block) -> "Totals":
        events = block.event_rows
        count = np.array([len(block) - len(events), len(events)])
        if block.weight is None:
            return Totals(count, count.astype(float))
        return Totals(count, np.bincount(block.event, block.weight, minlength=2).astype(float))

    @property
    def information(self) -> float:
        """The curvature of a logit with no slopes: about the weight of the rarer side."""
        return float(self.weight.prod() / self.weight.sum())

    @property
    def log_odds(self) -> float:
        """The log of the events' total weight over that of the other rows."""
        return float(np.log(self.weight[1] / self.weight[0]))

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.count + other.count, self.weight + other.weight)


def add(first: Any, second: Any) -> Any:
    """Add two results: tuples element by element, None as nothing, and the rest with ``+``."""
    if first is None or second is None:
        return second if first is None else first
    return tuple(map(add, first, second)) if isinstance(first, tuple) else first + second


class Rows(ABC):
    """A table that can sum a function over its blocks, and so draw a sample."""

    #: True when reading the rows costs more than any arithmetic on them.
    passes_are_costly = False

    @abstractmethod
    def sum(self, function: Callable[[Block], Sum]) -> Sum:
        """One pass: the results of `function` on all blocks, in order, combined by `add`."""

    @abstractmethod
    def _mapped(self, function: Callable[[Block], Block], keep: bool) -> "Rows": ...

    @abstractmethod
    def preview(self, size: int) -> Block:
        """Roughly `size` rows, without a pass. They need not be representative."""

    def map(
        self, function: Callable[[Block], Block], *, keep: bool = False, same_totals: bool = False
    ) -> "Rows":
        """These rows with `function` applied in each pass, or with `keep` just once, if it can.

        `same_totals` promises that it leaves events and weights alone, which saves a pass.
        """
        rows = self._mapped(function, keep)
        if same_totals:
            rows.totals = self.totals
        return rows

    @cached_property
    def totals(self) -> Totals:
        return self.sum(Totals.of)

    def __len__(self) -> int:
        return int(self.totals.count.sum())

    @property
    def mean_weight(self) -> float:
        """The unit of tolerances, so that scaling the weights changes nothing."""
        return float(self.totals.weight.sum()) / len(self)

    def scaled(self, factors: Array) -> "Rows":
        """All blocks `scaled`, which needs no pass."""
        rows = self.map(partial(Block.scaled, factors=factors))
        rows.totals = Totals(self.totals.count, self.totals.weight * factors)
        return rows

    def collect(self) -> Block:
        """All rows in one block, for a table that is known to be short."""
        return Block.join(self.sum(lambda block: [block]))

    def sample(self, events: int, others: int, seed: int = 0) -> Block:
        """About so many events and other rows at random, weighted to stand for all rows."""
        rate = np.minimum(1.0, np.array([others, events]) / np.maximum(self.totals.count, 1))

        def draw(block: Block) -> list[Block]:
            if rate.min() == 1:
                return [block]
            chance = np.random.default_rng([seed, *block.key]).random(len(block))
            kept = chance < rate[0]
            kept[block.event_rows] = chance[block.event_rows] < rate[1]
            rows = np.flatnonzero(kept)
            return [block.drawn(rows, rate[block.event[rows].astype(np.intp)])]

        return Block.join(self.sum(draw))


def thin(weight: Array, most: int) -> tuple[Indices, Array]:
    """At most so many rows, one from each equal share of the weight, and their new weights."""
    if len(weight) <= most:
        return np.arange(len(weight)), weight
    # A fixed stride could fall in step with a pattern in rows that were not sorted.
    within = np.random.default_rng(0).random(most) if len(weight) > 4 * most else 0.5**0.5
    running = np.cumsum(weight)
    picks = np.searchsorted(running, (np.arange(most) + within) * (running[-1] / most))
    rows, counts = np.unique(picks, return_counts=True)
    return rows, counts * (running[-1] / most)


def even_slices(n_rows: int, width: int, *, is_sparse: bool = False) -> list[slice]:
    """Equal runs of rows that fit in a core's cache."""
    if n_rows <= _FEWEST_ROWS:
        return [slice(0, n_rows)]
    if is_sparse:
        most = max(_MOST_ROWS, width)  # a block's gradient is as wide as the table
    else:
        most = min(max(_BLOCK_CELLS // max(width, 1), _FEWEST_ROWS), _MOST_ROWS)
    return _runs(n_rows, round(n_rows / most))


def _runs(n_rows: int, count: int) -> list[slice]:
    size = -(-n_rows // max(1, count))
    starts = range(0, n_rows, size or 1)
    return [slice(start, min(start + size, n_rows)) for start in starts] or [slice(0, 0)]


def row_slices(x: Matrix, width: int | None = None) -> list[slice]:
    """The `even_slices` of a matrix, at its own width or the one given."""
    return even_slices(x.shape[0], width or x.shape[1], is_sparse=sparse.issparse(x))


def map_rows(function: Callable[[slice], Array], x: Matrix, width: int | None = None) -> Array:
    """Stack what `function` returns for each run of rows of `x`, on all cores."""
    return stack_rows(function, row_slices(x, width))


def stack_rows(function: Callable[[slice], Array], slices: Sequence[slice]) -> Array:
    """Stack what `function` returns for each of these adjoining runs of rows, on all cores."""
    if len(slices) == 1:
        return function(slices[0])
    lock, result = threading.Lock(), list[Array]()

    def fill(rows: slice) -> None:
        part = function(rows)
        with lock:
            if not result:
                result.append(np.empty((slices[-1].stop, *part.shape[1:]), part.dtype))
        result[0][rows] = part

    thread_map(fill, slices)
    return result[0]


class MemoryRows(Rows):
    """Rows in this process, as views of one table, summed on threads."""

    def __init__(
        self,
        *blocks: Block,
        step: Callable[[Block], Block] | None = None,
        most_rows: int = 2 * _MOST_ROWS,
    ) -> None:
        self.blocks = [part for block in blocks for part in _split(block, most_rows)]
        self._step = step or _unchanged

    def __sizeof__(self) -> int:
        """Dask places and spills its partitions by this."""
        return sum(block.nbytes for block in self.blocks)

    def sum(self, function: Callable[[Block], Sum]) -> Sum:
        if len(self.blocks) == 1:
            return function(self._step(self.blocks[0]))
        size = -(-len(self.blocks) // _MOST_RUNS)
        runs = [self.blocks[start : start + size] for start in range(0, len(self.blocks), size)]
        parts = thread_map(lambda run: reduce(add, map(function, map(self._step, run))), runs)
        return reduce(add, parts)

    def _mapped(self, function: Callable[[Block], Block], keep: bool) -> "MemoryRows":
        def step(block: Block) -> Block:
            return function(self._step(block))

        if keep:
            return MemoryRows(*thread_map(step, self.blocks))
        return MemoryRows(*self.blocks, step=step)

    def preview(self, size: int) -> Block:
        stride = max(1, sum(map(len, self.blocks)) // size)
        some = self.blocks[:: min(stride, -(-len(self.blocks) // 8))]
        stride = max(1, sum(map(len, some)) // size)
        return self._step(Block.join([block.take(slice(None, None, stride)) for block in some]))


def _unchanged(block: Block) -> Block:
    return block


def _split(block: Block, most_rows: int) -> list[Block]:
    """Large blocks, since threads queue for the interpreter between a sum's many NumPy calls."""
    n_rows, width = block.x.shape
    most = min(max(_SUM_CELLS // max(width, 1), _FEWEST_ROWS), most_rows)
    slices = _runs(n_rows, 2 * round(n_rows / most / 2 + 0.25))  # an even count shares out well
    if sparse.issparse(block.x):
        slices = row_slices(block.x)
    if len(slices) == 1:
        return [block]
    return [replace(block.take(rows), key=(*block.key, rows.start)) for rows in slices]
