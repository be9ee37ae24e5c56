"""How much evidence the rows hold. Every tuner, fold and interval takes its rows from here."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Matrix
from rareratio.numerics.gram import dense
from rareratio.numerics.hashing import mixed
from rareratio.numerics.rows import Block, MemoryRows, Rows, add
from rareratio.tables.design import Design
from rareratio.tables.intake import Data

#: Counts become at most about so many rows of each side, and so many cells.
_REPEATED_ROWS, _REPEATED_CELLS = 200_000, 20_000_000
#: In a table of up to so many rows, the copies of a row are merged into it.
_MERGED_ROWS = 500_000
#: Clusters are summed in so many random groups, which leaves a variance as it is.
_GROUPS = 4_096
_CHECKED_TERMS = 200


def observations(data: Data, *, by_side: bool = False) -> Rows:
    """The rows, with weights that count independent observations, and clusters where they matter.

    The odds of an event stay as they are, unless the weights are scaled `by_side`.
    """
    rows = related(data.rows, data.design)
    if data.design.copies is not None and len(rows) <= _MERGED_ROWS:
        rows = MemoryRows(_originals(rows.collect()))
    some = rows.preview(1)
    if some.weight is None and some.cluster is None:
        return rows
    sizes, totals = effective_sizes(rows), rows.totals.weight
    factors = sizes / totals if by_side else np.full(2, (1 / totals).sum() / (1 / sizes).sum())
    return rows.scaled(factors)


def related(rows: Rows, design: Design) -> Rows:
    """The rows with counts written out as repeated rows, and each set of copies as a cluster.

    Counts are the weights, unless the rows carry a ``count`` of their own.
    """
    if design.counts:
        totals = rows.sum(lambda block: np.bincount(block.event, _counts(block), 2))
        most = min(_REPEATED_ROWS, _REPEATED_CELLS // max(rows.preview(1).x.shape[1], 1))
        repeat = partial(_repeated, np.minimum(1, most / np.maximum(totals, 1)))
        rows = rows.map(repeat, keep=True)
    if design.copies is None:
        return rows
    if design.copies.times.max() > 1:  # runs of equal rows are counted off across the whole table
        return MemoryRows(design.copies.marked(rows.collect()))
    return rows.map(design.copies.marked, keep=True, same_totals=True)


def _counts(block: Block) -> Array:
    return block.values.get("count", block.weights)


def _repeated(thinning: Array, block: Block) -> Block:
    """Counts that are too large to write out become fewer rows, which share the weight."""
    counts = _counts(block)
    times = np.ceil(counts * thinning[block.event.astype(np.intp)] - 1e-9).astype(np.intp)
    each = np.maximum(times, 1)
    shared = replace(block, weight=block.weights / each).carrying(count=counts / each)
    return shared.take(np.arange(len(block)).repeat(times))


def _originals(block: Block) -> Block:
    """The first row of each cluster, in their order, with the weight of the whole cluster."""
    assert block.cluster is not None
    _, first, place = np.unique(block.cluster, return_index=True, return_inverse=True)
    merged = replace(
        block.take(first), weight=np.bincount(place, block.weights) / 1.0, cluster=None
    )
    return merged.take(np.argsort(first))


def effective_sizes(rows: Rows) -> Array:
    """How many independent rows of equal weight the non-events and the events are worth.

    That is Kish's ``sum(w)**2 / sum(w**2)``, over the design effect of any clusters.
    """
    squares = rows.sum(lambda block: np.bincount(block.event, block.weights**2, 2))
    sizes = rows.totals.weight**2 / np.maximum(squares, 1e-300)
    return sizes if rows.preview(1).cluster is None else np.maximum(sizes / _design_effect(rows), 1)


def _design_effect(rows: Rows) -> float:
    """By how much clusters raise the variance of the gap between the sides' means of a term.

    Traits of a cluster suffer most, so this is the effect that nine terms in ten stay under.
    """
    totals = np.maximum(rows.totals.weight, 1e-300)
    means = rows.sum(lambda b: (b.weights * np.array([~b.event, b.event])) @ _checked(b.x))

    def gaps(block: Block) -> Influence:
        side = block.event.astype(np.intp)
        shares = (block.weights / totals[side] * (2 * side - 1))[:, None]
        return Influence.of(block, shares * (_checked(block.x) - (means.T / totals).T[side]))

    found = rows.sum(gaps)
    varying = found.squares > 1e-20 * (means.sum(axis=0) / totals.sum()) ** 2
    effects = found.variance[varying] / found.squares[varying]
    return max(float(np.quantile(effects, 0.9)), 1.0) if len(effects) else 1.0


def _checked(x: Matrix) -> Array:
    return dense(x[:, :: 1 + x.shape[1] // _CHECKED_TERMS])


@dataclass(frozen=True, eq=False)
class Influence:
    """The rows' parts in some estimates, summed so that blocks add up to their `variance`."""

    squares: Array
    fourths: Array
    by_group: Array | None = None

    @staticmethod
    def of(block: Block, parts: Array) -> "Influence":
        """A row that carries a ``count`` is so many rows, each with an equal share of its part."""
        counts = np.maximum(block.values.get("count", np.ones(len(block))), 1e-100)
        squares = parts * parts
        powers = squares.T @ (1 / counts), (squares * squares).T @ (1 / counts / counts / counts)
        if block.cluster is None:
            return Influence(*powers)
        places = mixed(block.cluster) % _GROUPS, np.arange(len(block))
        return Influence(
            *powers, sparse.csr_array((np.ones(len(block)), places), (_GROUPS, len(block))) @ parts
        )

    def __add__(self, other: "Influence") -> "Influence":
        return self._plus(other, 1)

    def __sub__(self, other: "Influence") -> "Influence":
        return self._plus(other, -1)

    def _plus(self, other: "Influence", sign: int) -> "Influence":
        groups = add(self.by_group, None if other.by_group is None else sign * other.by_group)
        return Influence(
            self.squares + sign * other.squares, self.fourths + sign * other.fourths, groups
        )

    @property
    def variance(self) -> Array:
        """With G clusters, it has the usual factor G / (G - 1)."""
        if self.by_group is None:
            return np.maximum(self.squares, 0.0)
        count = np.maximum(np.count_nonzero(self.by_group, axis=0), 2)
        return (self.by_group**2).sum(axis=0) * count / (count - 1)

    @property
    def fourth_powers(self) -> Array:
        """Of the independent parts, from which the variance's degrees of freedom follow."""
        return np.abs(self.fourths) if self.by_group is None else (self.by_group**4).sum(axis=0)


def left_out_change(
    x: Array, covariance: Array, gradient: Array, curvature: Array, cluster: Indices, slack: float
) -> Array:
    """How much each row's score owes to its own cluster, by one Newton step away from it.

    `gradient` and `curvature` are each row's, with its weight. The step is exact for a cluster of
    equal rows. `slack` is the least share of the information that is left without a cluster.
    """
    place = np.unique(cluster, return_inverse=True)[1]
    totals = sparse.csr_array((gradient, (place, np.arange(len(place))))) @ x
    steps = totals @ covariance
    change = np.einsum("ij,ij->i", x, steps[place])
    length = np.maximum(np.einsum("ij,ij->i", totals, steps), 1e-300)
    return change / np.maximum(1 - np.bincount(place, curvature * change**2) / length, slack)[place]
