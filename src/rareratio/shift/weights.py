"""Importance weights, and the ways to trade their balance for a lower variance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.optimize import brentq

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.poisson import PoissonProcess
from rareratio.numerics.rows import Block, Rows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.shift.pair import Pair, PerRow, Side
from rareratio.tables.moments import Moments

#: Weights are tallied in this many bins of their logarithm, between these bounds.
_BINS, _LOG_RANGE = 20_000, (-50.0, 30.0)
#: Means count as balanced within this many standard deviations.
_BALANCED = 1e-6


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


def tilted(pair: Pair, weights: Weights, positions: Sequence[int]) -> Weights:
    """The weights nearest to these, in KL, that give the terms their means in the target."""
    terms = [j for j in positions if j in pair.modelled]
    centre, scale = pair.target.moments.mean[terms], pair.encoder.scaling.scale[terms]
    rows = weights.rows.map(partial(_against_target, terms, Scaling(centre, scale)))
    objective = Objective(rows, PoissonProcess(), Scaling.identity(len(terms)))
    # The faint ridge settles collinear terms, and keeps an impossible tilt finite.
    penalty = Penalty.on_slopes(np.ones((1, len(terms)), bool), l2=1e-9 * len(pair.source))
    found = minimise(objective, penalty, np.zeros((1, 1 + len(terms))), warm=True).coef[0]
    logs = found[0] + ((pair.source.x[:, terms] - centre) / scale) @ found[1:]
    result = Weights.of(pair.source, weights.ratio * np.exp(np.clip(logs, -300, 300)))
    gaps = np.abs(Moments.of(result.rows).mean[terms] - centre) / scale
    if not (gaps <= _BALANCED).all():
        worst = [pair.terms[terms[k]].name for k in np.flatnonzero(~(gaps < gaps.max() / 4))]
        raise InputError(
            f"No weights give the target's mean of {listing(worst)}: it lies outside what the "
            "source's rows can average to. Balance fewer columns, or narrow the target."
        )
    return result


def _against_target(terms: list[int], scaling: Scaling, block: Block) -> Block:
    """The rows measured from the target's means, and one equally heavy event at those means."""
    source = Block((block.x[:, terms] - scaling.centre) / scaling.scale, block.event, block.weights)
    event = Block(np.zeros((1, len(terms))), np.ones(1, bool), block.weights.sum(keepdims=True))
    return replace(Block.join([source, event]), key=block.key)
