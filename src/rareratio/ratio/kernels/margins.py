"""Normal scores: each column on a scale without units, skew or outliers, where kernels work."""

import numpy as np
from scipy.special import ndtr, ndtri

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Mask
from rareratio.numerics.functions import BrokenLine
from rareratio.ratio.kernels.draws import Draws
from rareratio.terms.standard import StandardColumns

_FITTED_ROWS = 50_000
_KNOT_SCORES = np.linspace(-4, 4, 25)
#: A column is tied if one value holds this share of either sample.
_TIED_SHARE = 0.25
#: Mean squared, standardised distance of a Q-Q plot from its line that normal data rarely pass.
_NORMAL_MISFIT = 1.3
_STRAIGHT_SCORES = 6.0
LARGEST_SCORE = 12.0


def normal_scores(draws: Draws) -> tuple[StandardColumns, Mask]:
    """Each column's scores in the source, or in both samples if it is tied; and which are tied."""
    draws = draws.thinned(_FITTED_ROWS)
    weight, source = draws.weight, draws.sides[1]

    def fit_column(j: int) -> tuple[BrokenLine, bool]:
        column = draws.x[:, j]
        if any(is_tied(column[side], weight[side]) for side in draws.sides):
            return margin(column, weight), True
        return _straightened(column[source], weight[source]), False

    lines, tied = zip(*thread_map(fit_column, range(draws.x.shape[1])), strict=True)
    return StandardColumns.of(lines), np.array(tied, bool)


def margin(column: Array, weight: Array) -> BrokenLine:
    """Scores that are standard normal under the weights, which sum to the effective size."""
    values, mass = distinct(column, weight)
    size = mass.sum()
    below = (np.cumsum(mass) - mass / 2) / size
    levels = ndtr(_KNOT_SCORES[ndtr(-np.abs(_KNOT_SCORES)) * size >= 3])
    knots = np.searchsorted(below, [0, *levels, 1]).clip(max=len(values) - 1)
    inner = np.unique(knots[1:-1])
    if len(inner) < 3 or mass.max() > _TIED_SHARE * size:
        inner = np.unique(knots)
    scores = ndtri(below[inner].clip(1e-9, 1 - 1e-9)) + 1e-9 * np.arange(len(inner))
    return BrokenLine(values[inner], scores, LARGEST_SCORE)


def _straightened(column: Array, weight: Array) -> BrokenLine:
    """The `margin`, or a straight line if the column may well be normal: that adds less noise."""
    line, mean = margin(column, weight), np.average(column, weights=weight)
    spread = np.sqrt(np.average((column - mean) ** 2, weights=weight))
    variance = ndtr(line.values) * ndtr(-line.values) * 2 * np.pi * np.exp(line.values**2)
    misfit = ((line.knots - mean) / spread - line.values) ** 2 * weight.sum() / variance
    ends = np.array([-_STRAIGHT_SCORES, _STRAIGHT_SCORES])
    straight = BrokenLine(mean + spread * ends, ends, LARGEST_SCORE)
    return straight if misfit.mean() < _NORMAL_MISFIT else line


def distinct(column: Array, weight: Array) -> tuple[Array, Array]:
    """The distinct values in order, and the total weight of each."""
    if (weight == weight[0]).all():
        values, counts = np.unique(column, return_counts=True)
        return values, counts * weight[0]
    values, group = np.unique(column, return_inverse=True)
    return values, np.bincount(group, weight).astype(float)


def is_tied(column: Array, weight: Array) -> bool:
    """Whether one value is too common for the column to pass as continuous."""
    return bool(distinct(column, weight)[1].max() > (_TIED_SHARE + 1e-9) * weight.sum())
