"""A monotone correction of a log ratio, learnt from held-out rows.

The model is ``saturate(shift + slope * score, floor, ceiling)``. Few rows say little about the
bounds, so the result is the posterior mean: the prior on the bounds is cut into cells, and each
cell gets a Laplace approximation.
"""

from dataclasses import dataclass

import numpy as np

from rareratio.base.types import Array
from rareratio.fitting.saturation import UNBOUNDED, saturate
from rareratio.numerics.functions import BrokenLine
from rareratio.numerics.rows import Block

#: The centre, width and prior probability of each cell, for the distance of a log bound from 0.
_CELLS = np.array(
    [
        (0.35, 0.15, 0.07),
        (0.8, 0.25, 0.12),
        (1.45, 0.35, 0.14),
        (2.2, 0.4, 0.14),
        (3.1, 0.5, 0.13),
        (4.4, 0.7, 0.10),
        (UNBOUNDED, 1.0, 0.30),
    ]
)
_BINS, _KNOTS, _STEPS = 40, 160, 9
#: Scores beyond this say no more than that one sample is absent there.
_FARTHEST = 20.0
#: A part of a source row joins the top bin. If it had none, nothing would hold the ratio down.
#: Scores that are not held out have pushed the source's own rows out of that bin, so it gets more.
_UNSEEN_SOURCE = {True: 0.3, False: 1.0}


@dataclass(frozen=True, eq=False)
class Calibration(BrokenLine):
    """A rising curve from scores to log ratios, and its likeliest bounds."""

    floor: float = -UNBOUNDED
    ceiling: float = UNBOUNDED

    @staticmethod
    def unchanged(score: Array) -> "Calibration":
        """The curve that only keeps a score within its range."""
        ends = _knots(score)[[0, -1]]
        return Calibration(ends, ends)

    @staticmethod
    def fit(score: Array, sample: Block, *, held_out: bool = True) -> "Calibration":
        """From the `score` of each row. Scores that are not `held_out` look too good to stretch."""
        knots = _knots(score)
        cells, belief = _posterior(
            *_binned(score.clip(knots[0], knots[-1]), sample, _UNSEEN_SOURCE[held_out]), held_out
        )
        shift, log_slope, floor, ceiling = cells.T[:, :, None]
        curves = np.log(saturate(shift + np.exp(log_slope) * knots, floor, ceiling)[0])
        bounds = (_likely_bound(side * cells[:, k], belief) * side for k, side in ((2, -1), (3, 1)))
        return Calibration(knots, np.maximum.accumulate(belief @ curves), None, *bounds)


def levelled(score: Array, sample: Block) -> Array:
    """The log odds of the events: the score, plus the constant that fits the sample best."""
    totals, weights = sample.totals, sample.weights
    log_odds = score + totals.log_odds
    for _ in range(20):
        chance = 1 / (1 + np.exp(-log_odds.clip(-30, 30)))
        step = (totals.weight[1] - weights @ chance) / (weights @ (chance * (1 - chance)))
        log_odds += np.clip(step, -1, 1)
        if abs(step) < 0.01:
            break
    return log_odds


def levelled_loss(score: Array, sample: Block) -> float:
    """Minus the log likelihood of the sample's labels, under the `levelled` score."""
    against = levelled(score, sample) * (1 - 2 * sample.event)
    return float(sample.weights @ np.log1p(np.exp(against.clip(-100, 100))))


def _knots(score: Array) -> Array:
    low, high = np.clip([score.min(), score.max()], -_FARTHEST, _FARTHEST)
    return np.linspace(low, high, _KNOTS)


def _likely_bound(distance: Array, belief: Array) -> float:
    """The median over the cells."""
    order = np.argsort(distance)
    return float(distance[order][np.searchsorted(np.cumsum(belief[order]), 0.5)])


def _binned(score: Array, sample: Block, unseen: float) -> tuple[Array, Array, Array]:
    """The mean score, target weight and total weight in bins that are narrow and not too full."""
    ordered = np.sort(score)
    quantiles = ordered[np.arange(1, _BINS) * len(score) // _BINS]
    edges = np.unique(np.append(quantiles, np.linspace(ordered[0], ordered[-1], _BINS)))
    bins, weights = np.searchsorted(edges, score), sample.weights
    total = np.bincount(bins, weights).astype(float)
    used = total > 0
    mean = np.bincount(bins, weights * score)[used] / total[used]
    total[-1] += unseen
    return mean, np.bincount(bins, weights * sample.event)[used].astype(float), total[used]


def _prior() -> tuple[Array, Array, Array]:
    """For each cell: the mean and precision of its four parameters, and its log probability."""
    low, high = (_CELLS[index.ravel()] for index in np.indices((len(_CELLS),) * 2))
    below, above = 1 - np.exp(-low[:, 0]), 1 - np.exp(-high[:, 0])
    # A score near 0 is left as it is, whatever the bounds.
    slope = (below + above - below * above) / (below * above)
    mean = np.column_stack([np.log(below / above), np.log(slope), -low[:, 0], high[:, 0]])
    slope_width = np.where(np.minimum(low, high)[:, 0] < UNBOUNDED, 0.5, 0.2)
    widths = np.column_stack([np.full(len(mean), 2.0), slope_width, low[:, 1], high[:, 1]])
    return mean, widths**-2.0, np.log(low[:, 2] * high[:, 2])


_PRIOR = _prior()


def _posterior(score: Array, target: Array, total: Array, stretch: bool) -> tuple[Array, Array]:
    """The mode within each cell, by Fisher scoring in all cells at once, and its probability."""
    mean, precision, log_prior = _PRIOR
    precision = precision * [1, 1 if stretch else 1e4, 1, 1]
    prior_odds, cells = target.sum() / (total - target).sum(), mean.copy()
    for step in range(_STEPS + 1):
        shift, log_slope, floor, ceiling = cells.T[:, :, None]
        stretched = np.exp(log_slope) * score
        ratio, at_floor, at_ceiling = saturate(shift + stretched, floor, ceiling)
        odds, between = ratio * prior_odds, 1 - at_floor - at_ceiling
        chance = odds / (1 + odds)
        slopes = np.stack([between, between * stretched, at_floor, at_ceiling], axis=1)
        information = (slopes * (total * chance / (1 + odds))[:, None]) @ slopes.transpose(0, 2, 1)
        information += precision[:, None] * np.eye(4)
        if step == _STEPS:
            break
        gradient = slopes @ (target - total * chance)[:, :, None]
        move = np.linalg.solve(information, gradient - (precision * (cells - mean))[:, :, None])[
            ..., 0
        ]
        cells += move / np.maximum(1, 1.5 * np.abs(move).max(axis=1, keepdims=True))
    fit = np.log(odds) @ target - np.log1p(odds) @ total
    cost = (precision * (cells - mean) ** 2 - np.log(precision)).sum(axis=1)
    belief = log_prior + fit - (cost + np.linalg.slogdet(information)[1]) / 2
    belief = np.exp(belief - belief.max())
    return cells, belief / belief.sum()
