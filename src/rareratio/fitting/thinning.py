"""The bounded samples that models are tuned on, and what counts as the same row in them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rareratio.base.types import Array
from rareratio.numerics.kernel_grid import column_range
from rareratio.numerics.kernel_sums import map_blocks
from rareratio.numerics.rows import Block, MemoryRows, Rows, thin

_TUNING_ROWS, _TUNING_CELLS = 40_000, 4_000_000
_DISTINCT_CELLS, _DISTINCT_DRAWN, _DISTINCT_ROWS = 10_000_000, (20_000, 300_000), 12_000


def observations(rows: Rows, *, small_counts: bool = False) -> Rows:
    """Rows whose weights say how much evidence each one is, which tuning has to know.

    The counts of a frequency table become repeated rows, and with `small_counts` so do any whole
    numbers that average at most 5. Other weights are sampling weights in arbitrary units: each
    side's are rescaled to sum to its effective sample size.
    """
    if rows.preview(1).weight is None:
        return rows
    totals = rows.totals.weight
    if len(rows) <= _TUNING_ROWS:
        table = rows.sample(len(rows), len(rows))
        whole = (table.weights % 1 == 0).all()
        if whole and ((small_counts and table.weights.mean() <= 5) or _is_tabulated(table)):
            return MemoryRows(_repeated(table, totals))
    return rows.map(partial(_rescaled, 1 / (totals * rows.sum(partial(_squared_shares, totals)))))


def _is_tabulated(table: Block) -> bool:
    """Whether no row occurs twice on one side, while most of a side's rows occur on the other."""
    held = tally(replace(table, weight=None))[1]
    return bool(held.max() == 1 and 2 * held.all(axis=0).sum() > held.sum(axis=1).min())


def _repeated(table: Block, totals: Array) -> Block:
    """Each row as often as its weight says, thinned evenly where that would be too many."""
    thinning = np.minimum(1, 5 * _TUNING_ROWS / totals)[table.event.astype(np.intp)]
    copies = np.diff(np.round(np.cumsum(table.weights * thinning)), prepend=0).astype(np.intp)
    return replace(table, weight=None).take(np.arange(len(table)).repeat(copies))


def _squared_shares(totals: Array, block: Block) -> Array:
    side = block.event.astype(np.intp)
    return np.bincount(side, (block.weights / totals[side]) ** 2, minlength=2).astype(float)


def _rescaled(factors: Array, block: Block) -> Block:
    return replace(block, weight=block.weights * factors[block.event.astype(np.intp)])


def bounded_sample(rows: Rows, most: int, seed: int) -> Block:
    """About `most` rows at most, shared as evenly as the two sides allow, at their own weights."""
    counts = rows.totals.count
    sizes = np.minimum(counts, np.maximum(most // 2, most - counts[::-1]))
    sample = rows.sample(int(sizes[1]), int(sizes[0]), seed)
    sample = _rescaled(sizes / counts, replace(sample, x=np.asarray(sample.x, float)))
    return replace(sample, weight=None) if np.allclose(sample.weights, 1) else sample


def tuning_sample(rows: Rows, n_terms: int, seed: int) -> Block:
    """The rows that the basis and its ridge weights are learnt from."""
    most = int(np.clip(_TUNING_CELLS // max(n_terms, 1), 10_000, _TUNING_ROWS))
    return bounded_sample(rows, most, seed)


def distinct_sample(rows: Rows, width: int, seed: int) -> tuple[Block, bool]:
    """Distinct rows, weighted to stand for all rows, and whether they do so exactly.

    It is the same however often the rows repeat.
    """
    most = int(np.clip(_DISTINCT_CELLS // max(width, 1), *_DISTINCT_DRAWN))
    drawn = rows.sample(most, most, seed)
    distinct = merged(drawn)
    sample = thinned(distinct, _DISTINCT_ROWS, _DISTINCT_ROWS)
    return sample, len(drawn) == len(rows) and len(sample) == len(distinct)


def thinned(block: Block, events: int, others: int) -> Block:
    """At most so many rows of each side, evenly spread by weight, that keep its total weight."""
    parts = []
    for side, most in (block.take(block.event), events), (block.take(~block.event), others):
        rows, weight = thin(side.weights, most)
        parts.append(replace(side.take(rows), weight=weight))
    return Block.join(parts)


def merged(block: Block) -> Block:
    """The distinct rows of the events and then of the rest, each with the weight of its copies."""
    distinct, totals = tally(block)
    side, rows = np.nonzero(totals)
    return Block(distinct[rows], side == 0, totals[side, rows])


def tally(block: Block) -> tuple[Array, Array]:
    """The distinct rows, and their total weight among the events and among the other rows.

    They are sorted along an oblique line, so neither their order nor their units matter.
    """
    x = np.asarray(block.x, float)
    order, starts = np.argsort(RowKeys.over(x)(x)), np.arange(len(x)) == 0
    for column in x.T:
        starts[1:] |= np.diff(column[order]) != 0
    place, count = np.cumsum(starts) - 1, int(starts.sum())
    totals = np.bincount(place + count * ~block.event[order], block.weights[order], 2 * count)
    return x.T.take(order[starts], axis=1).T, totals.reshape(2, -1).astype(float)


@dataclass(frozen=True, eq=False)
class RowKeys:
    """A number for each row that is the same for equal rows: its place along an oblique line."""

    origin: Array
    direction: Array

    @staticmethod
    def over(x: Array) -> "RowKeys":
        low, high = column_range(x)
        spans = np.where(high > low, high - low, 1.0)
        return RowKeys(low, np.random.default_rng(0).uniform(1, 2, len(low)) / spans)

    def __call__(self, x: Array) -> Array:
        def block(rows: slice) -> Array:
            # BLAS may round equal rows differently, so the columns are added one by one.
            terms = map(np.multiply, x[rows].T - self.origin[:, None], self.direction)
            return sum(terms, np.zeros(len(x[rows])))

        return np.concatenate(map_blocks(block, len(x), 4 * x.shape[1]))
