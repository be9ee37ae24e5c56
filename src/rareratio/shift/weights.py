"""Importance weights, and the ways to trade their balance for a lower variance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from rareratio.base.types import Array
from rareratio.numerics.rows import Block, Rows
from rareratio.shift.pair import PerRow, Side

#: Weights are tallied in this many bins of their logarithm, between these bounds.
_BINS, _LOG_RANGE = 20_000, (-50.0, 30.0)


@dataclass(frozen=True, eq=False)
class Weights:
    """A `ratio` for each source row, such that its design weight times that averages 1."""

    side: Side
    ratio: PerRow
    effective_size: float
    #: The weight of the heaviest row, or of those that a count stands for.
    largest: float

    @staticmethod
    def of(side: Side, unscaled: PerRow) -> "Weights":
        total, squares, peaks = side.carrying(unscaled).sum(_block_totals)
        mean, most = total / len(side), len(side) * side.unit
        return Weights(
            side, unscaled / mean, min(total**2 / squares, most), max(peaks) * side.unit / mean
        )

    @property
    def values(self) -> PerRow:
        return self.side.weighted(self.ratio)

    @cached_property
    def rows(self) -> Rows:
        return self.side.carrying(self.ratio)

    def clipped(self, cap: float) -> "Weights":
        return Weights.of(self.side, np.minimum(self.ratio, cap))

    def flattened(self, exponent: float) -> "Weights":
        return Weights.of(self.side, self.ratio**exponent)

    def relative(self, alpha: float) -> "Weights":
        return Weights.of(self.side, self.ratio / (alpha * self.ratio + 1 - alpha))

    def trimmed(self, effective_size: float) -> "Weights":
        """Clipped at the highest cap that leaves this effective sample size."""
        if effective_size <= self.effective_size:
            return self
        tally = self.side.carrying(own_ratio=self.ratio).sum(_block_tally)
        weights, squares, totals = tally[:, tally[0] > 0]
        means = np.maximum(totals / weights, 1e-150)

        def surplus(log_cap: float) -> float:
            capped = np.minimum(means / np.exp(log_cap), 1.0)
            return (weights @ capped) ** 2 / (squares @ capped**2) - effective_size * (1 + 1e-5)

        low, high = np.log(means[[0, -1]])
        if surplus(low) <= 0:
            return self.flattened(0.0)
        return self.clipped(np.exp(high if surplus(high) >= 0 else brentq(surplus, low, high)))


def _of_one(block: Block) -> Array:
    """The weight of each row, or of one of those that its count stands for."""
    return block.weights / np.maximum(block.values.get("count", 1.0), 1e-300)


def _block_totals(block: Block) -> tuple[float, float, list[float]]:
    weights, one = block.weights, _of_one(block)
    return float(weights.sum()), float(weights @ one), [float(one.max(initial=0.0))]


def _block_tally(block: Block) -> Array:
    """For each bin of ratios: the sums of the design weights, their squares, and the weights."""
    logs = np.log(np.maximum(block["own_ratio"], 1e-300))
    bins = np.interp(logs, _LOG_RANGE, (0, _BINS - 1)).astype(np.intp)
    factors = 1.0, _of_one(block), block["own_ratio"]
    return np.array([np.bincount(bins, block.weights * factor, _BINS) for factor in factors])
