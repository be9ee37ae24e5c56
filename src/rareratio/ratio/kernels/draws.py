"""Two weighted samples as independent draws, so that leaving one out is an honest test.

A copy of a row would vouch for the row that is left out, and drive every bandwidth to zero. So
equal rows are merged. One that occurs in a single sample is taken for one draw, however often it
was repeated. One that occurs in both is a value that the laws really favour, and holds as many
draws as its weight allows. Weights and repeats therefore give the same draws, in the same order.
"""

from dataclasses import dataclass, replace

import numpy as np

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.kernel_density import thin
from rareratio.numerics.kernel_grid import Grid, column_range
from rareratio.numerics.kernel_sums import map_blocks

#: Longer tables stay in the caller's order, unless they have weights or equal rows.
_ALWAYS_SORTED = 200_000
#: With fewer rows of its own than this, a sample is a table of counts.
_FEWEST_ALONE = 10
#: A row that is so many times heavier than a typical one is a common value, not a single draw.
_HEAVIEST_DRAW = 30.0


@dataclass(frozen=True, eq=False)
class Draws:
    """The rows of both samples, target first.

    The weights of each sample sum to its effective size. `own` is the part of a row's weight that
    goes when one draw is left out.
    """

    x: Array
    weight: Array
    own: Array
    n_target: int

    @classmethod
    def merge(
        cls, target: Array, source: Array, target_weight: Array, source_weight: Array
    ) -> "Draws":
        x = np.empty((len(target) + len(source), target.shape[1]), order="F")
        weight = np.concatenate([target_weight, source_weight], dtype=float)
        draws = cls(x, weight, weight, len(target))

        def copy_and_check(sample: tuple[slice, Array]) -> bool:
            side, rows = sample
            x[side] = rows
            return len(x) > _ALWAYS_SORTED and _are_plain(x[side], weight[side])

        if all(thread_map(copy_and_check, list(zip(draws.sides, (target, source), strict=True)))):
            weight[:] = 1.0
            return draws
        return draws._merged(np.argsort(row_keys(x, *column_range(x))))._rescaled()

    @property
    def sides(self) -> tuple[slice, slice]:
        """The rows of the target and of the source."""
        return slice(0, self.n_target), slice(self.n_target, len(self.x))

    @property
    def in_target(self) -> Mask:
        return np.arange(len(self.x)) < self.n_target

    @property
    def sizes(self) -> Array:
        """The effective sizes of the target and the source."""
        return np.array([self.weight[side].sum() for side in self.sides])

    @property
    def log_odds(self) -> float:
        """Of the target, for a draw of which nothing is known."""
        return float(np.log(self.sizes) @ [1, -1])

    @property
    def shares(self) -> Array:
        """Weights that sum to 1 in each sample."""
        return self.weight / np.where(self.in_target, *self.sizes)

    def at(self, x: Array) -> "Draws":
        """The same draws in other coordinates."""
        return replace(self, x=x)

    def thinned(self, most: int) -> "Draws":
        """At most so many rows of each sample."""
        return self.pick(most)[1]

    def pick(self, most: int) -> tuple[Indices, "Draws"]:
        """The rows that `thinned` keeps, and its result."""
        if max(self.n_target, len(self.x) - self.n_target) <= most:
            return np.arange(len(self.x)), self
        (first, a), (second, b) = (thin(self.weight[side], most) for side in self.sides)
        rows, weight = np.concatenate([first, self.n_target + second]), np.concatenate([a, b])
        unit = np.repeat([a.min(), b.min()], [len(a), len(b)])
        own = np.maximum(weight * self.own[rows] / self.weight[rows], unit)
        return rows, Draws(np.asfortranarray(self.x[rows]), weight, own, len(first))._rescaled()

    def rounded(self, nodes: int) -> "Draws":
        """The draws moved to the nearest nodes of a grid: one row for each occupied node."""
        grid = Grid.over(self.x, nodes)

        def gather(side: slice) -> tuple[Array, Array, Array]:
            x, weight = self.x[side], self.weight[side]
            index = np.concatenate(map_blocks(lambda rows: grid.nearest(x[rows]), len(x), 4))
            total, own = np.bincount(index, weight), np.bincount(index, weight * self.own[side])
            used = np.flatnonzero(total)
            return grid.coordinates(used), total[used].astype(float), own[used] / total[used]

        target, source = thread_map(gather, self.sides)
        x, weight, own = (np.concatenate(pair) for pair in zip(target, source, strict=True))
        return Draws(np.asfortranarray(x), weight, own, len(target[0]))

    def _merged(self, order: Indices) -> "Draws":
        starts = np.zeros(len(order), dtype=bool)
        for column in self.x.T:
            starts[1:] |= np.diff(column[order]) != 0
        starts[0] = True
        group = np.empty(len(order), dtype=np.intp)
        group[order] = np.cumsum(starts) - 1
        totals = np.array([np.bincount(group[s], self.weight[s], starts.sum()) for s in self.sides])
        shared, rows = totals.min(axis=0) > 0, [self.weight[side].mean() for side in self.sides]
        own = np.array([_own_weights(t, shared, row) for t, row in zip(totals, rows, strict=True)])
        side, kept = np.nonzero(totals)
        x = self.x.T.take(order[starts][kept], axis=1).T
        return Draws(x, totals[side, kept].astype(float), own[side, kept], int((side == 0).sum()))

    def _rescaled(self) -> "Draws":
        weight, own = np.empty(len(self.x)), np.empty(len(self.x))
        for side in self.sides:
            share = self.weight[side] / self.weight[side].sum()
            scale = 1 / (share @ self.own[side])
            np.multiply(self.weight[side], scale, out=weight[side])
            np.multiply(self.own[side], scale, out=own[side])
        return replace(self, weight=weight, own=own)


def _own_weights(totals: Array, shared: Mask, mean_row: float) -> Array:
    """The weight of one draw at each distinct row, given its total weight in one sample."""
    alone = totals[~shared & (totals > 0)]
    if shared.any() and len(alone) < _FEWEST_ALONE:
        return np.minimum(totals, min(1.0, mean_row))
    light, typical = np.quantile(alone, [0.25, 0.5])
    return np.minimum(totals, np.where(shared, light, _HEAVIEST_DRAW * typical))


def _are_plain(x: Array, weight: Array) -> bool:
    """Whether the weights are all equal and the rows all differ."""
    if weight.min() < weight.max() or not x.shape[1]:
        return False
    return _all_differ(x[:, 0]) or _all_differ(row_keys(x, *column_range(x)))


def _all_differ(values: Array) -> bool:
    ordered = np.sort(values)
    return bool((ordered[1:] != ordered[:-1]).all())


def row_keys(x: Array, low: Array, high: Array) -> Array:
    """A number for each row that is the same for equal rows, and has no units."""
    mix = np.random.default_rng(0).uniform(1, 2, len(low)) / np.where(high > low, high - low, 1.0)

    def block(rows: slice) -> Array:
        # BLAS may round equal rows differently, so the columns are added one by one.
        terms = ((x[rows, j] - low[j]) * mix[j] for j in range(len(low)))
        return sum(terms, np.zeros(len(x[rows])))

    return np.concatenate(map_blocks(block, len(x), 4))
