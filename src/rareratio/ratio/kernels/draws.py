"""Two weighted samples as independent draws, so that leaving one out is an honest test.

A copy of a row would vouch for the row that is left out, and drive every bandwidth to zero. So
copies are one heavy draw, and a cluster gives only as many rows as it is worth. Rows that are
equal by chance are merged to save work, but are still left out one at a time.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Indices, Mask
from rareratio.fitting.observations import observations
from rareratio.fitting.thinning import independent_draws, tally
from rareratio.numerics.hashing import RowKeys
from rareratio.numerics.kernel_grid import Grid
from rareratio.numerics.kernel_sums import map_blocks
from rareratio.numerics.rows import Block, MemoryRows, thin
from rareratio.tables.intake import Data

#: With fewer draws in a sample nothing can be checked, and a self-tuned ratio stays 1.
FEWEST_DRAWS = 2.5
#: Longer tables stay in the caller's order, unless they have weights or equal rows.
_ALWAYS_SORTED = 200_000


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
    def of(cls, data: Data) -> "Draws":
        """From rows in memory, whose events are the target."""
        rows = observations(data, by_side=True)
        if rows.preview(1).cluster is not None:
            rows = MemoryRows(independent_draws(rows.collect()))
        target, source = zip(
            *rows.sum(lambda b: [(b.take(b.event), b.take(~b.event))]), strict=True
        )
        parts, n_target = (*target, *source), int(rows.totals.count[1])
        x = np.empty((len(rows), parts[0].x.shape[1]), order="F")
        np.concatenate([part.x for part in parts], out=x)
        weight = np.concatenate([part.weights for part in parts])
        draws = cls(x, weight, weight, n_target)
        if len(x) > _ALWAYS_SORTED and all(thread_map(draws._is_plain, draws.sides)):
            weight[:] = 1.0
            return draws
        return draws._merged()._rescaled()

    @cached_property
    def block(self) -> Block:
        return Block(self.x, self.in_target, self.weight)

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

    def gains(self, ratios: Array) -> Array:
        """For each column of ratios at the draws, the rise in log likelihood over a ratio of 1."""
        odds, target = np.exp(self.log_odds), self.sides[0]
        gained = self.weight[target] @ np.log(ratios[target])
        return gained - self.weight @ np.log((1 + odds * ratios) / (1 + odds))

    def _is_plain(self, side: slice) -> bool:
        """Whether a sample's weights are all equal and its rows all differ."""
        x = self.x[side]
        if np.ptp(self.weight[side]) or not x.shape[1]:
            return False
        return _all_differ(x[:, 0]) or _all_differ(RowKeys.over(x)(x))

    def _merged(self) -> "Draws":
        distinct, totals = tally(self.block)
        squares = (
            totals
            if np.all(self.weight == 1)
            else tally(replace(self.block, weight=self.weight**2))[1]
        )
        side, kept = np.nonzero(totals)
        weight, x = totals[side, kept], distinct.T.take(kept, axis=1).T
        return Draws(x, weight, squares[side, kept] / weight, int((side == 0).sum()))

    def _rescaled(self) -> "Draws":
        weight, own = np.empty(len(self.x)), np.empty(len(self.x))
        for side in self.sides:
            share = self.weight[side] / self.weight[side].sum()
            scale = 1 / (share @ self.own[side])
            np.multiply(self.weight[side], scale, out=weight[side])
            np.multiply(self.own[side], scale, out=own[side])
        return replace(self, weight=weight, own=own)


def _all_differ(values: Array) -> bool:
    ordered = np.sort(values)
    return bool((ordered[1:] != ordered[:-1]).all())
