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
    """A weight for each source row. They average 1."""

    side: Side
    values: PerRow
    effective_size: float
    largest: float

    @staticmethod
    def of(side: Side, unscaled: PerRow) -> "Weights":
        total, squares, peaks = side.carrying(unscaled).sum(_block_totals)
        mean = total / len(side)
        return Weights(side, unscaled / mean, min(total**2 / squares, len(side)), max(peaks) / mean)

    @cached_property
    def rows(self) -> Rows:
        return self.side.carrying(self.values)

    def clipped(self, cap: float) -> "Weights":
        return Weights.of(self.side, np.minimum(self.values, cap))

    def flattened(self, exponent: float) -> "Weights":
        return Weights.of(self.side, self.values**exponent)

    def relative(self, alpha: float) -> "Weights":
        return Weights.of(self.side, self.values / (alpha * self.values + 1 - alpha))

    def trimmed(self, effective_size: float) -> "Weights":
        """Clipped at the highest cap that leaves this effective sample size."""
        if effective_size <= self.effective_size:
            return self
        counts, totals = self.rows.sum(_block_tally)
        counts, means = counts[counts > 0], totals[counts > 0] / counts[counts > 0]
        means = np.maximum(means, 1e-150)

        def surplus(log_cap: float) -> float:
            capped = np.minimum(means / np.exp(log_cap), 1.0)
            return (counts @ capped) ** 2 / (counts @ capped**2) - effective_size * (1 + 1e-5)

        low, high = np.log(means[[0, -1]])
        if surplus(low) <= 0:
            return self.flattened(0.0)
        return self.clipped(np.exp(high if surplus(high) >= 0 else brentq(surplus, low, high)))


def _block_totals(block: Block) -> tuple[float, float, list[float]]:
    weights = block.weights
    return float(weights.sum()), float(weights @ weights), [float(weights.max(initial=0.0))]


def _block_tally(block: Block) -> Array:
    """The number of weights in each bin, and their total."""
    logs = np.log(np.maximum(block.weights, 1e-300))
    bins = np.interp(logs, _LOG_RANGE, (0, _BINS - 1)).astype(np.intp)
    return np.array([np.bincount(bins, weights, _BINS) for weights in (None, block.weights)])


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
    result = Weights.of(pair.source, weights.values * np.exp(np.clip(logs, -300, 300)))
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
    source = replace(block, x=(block.x[:, terms] - scaling.centre) / scaling.scale)
    event = Block(np.zeros((1, len(terms))), np.ones(1, bool), block.weights.sum(keepdims=True))
    return replace(Block.join([source, event]), key=block.key)
