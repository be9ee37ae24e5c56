"""Normal scores: each column on a scale without units, skew or outliers, where kernels work."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Mask
from rareratio.numerics.kernel_sums import map_blocks
from rareratio.ratio.kernels.draws import Draws

_FITTED_ROWS = 50_000
_KNOT_SCORES = np.linspace(-4, 4, 25)
#: A column is tied if one value holds this share of either sample.
_TIED_SHARE = 0.25
#: Mean squared, standardised distance of a Q-Q plot from its line that normal data rarely pass.
_NORMAL_MISFIT = 1.3
_STRAIGHT_SCORES = 6.0
_LARGEST_SCORE = 12.0


@dataclass(frozen=True, eq=False)
class Margin:
    """An increasing broken line from values to scores. Beyond its ends it grows like a log."""

    values: Array
    scores: Array

    @classmethod
    def fit(cls, column: Array, weight: Array) -> "Margin":
        """Scores that are standard normal under the weights, which sum to the effective size."""
        values, mass = distinct(column, weight)
        size = mass.sum()
        below = (np.cumsum(mass) - mass / 2) / size
        levels = ndtr(_KNOT_SCORES[ndtr(-np.abs(_KNOT_SCORES)) * size >= 3])
        knots = np.searchsorted(below, [0, *levels, 1]).clip(max=len(values) - 1)
        below = below.clip(1e-9, 1 - 1e-9)
        inner = np.unique(knots[1:-1])
        if len(inner) < 3 or mass.max() > _TIED_SHARE * size:
            inner = np.unique(knots)
        return cls(values[inner], ndtri(below[inner]) + 1e-9 * np.arange(len(inner)))

    def straightened(self, column: Array, weight: Array) -> "Margin":
        """Plain standardisation if the column may well be normal: that adds the least noise."""
        mean = np.average(column, weights=weight)
        spread = np.sqrt(np.average((column - mean) ** 2, weights=weight))
        variance = ndtr(self.scores) * ndtr(-self.scores) * 2 * np.pi * np.exp(self.scores**2)
        misfit = ((self.values - mean) / spread - self.scores) ** 2 * weight.sum() / variance
        ends = np.array([-_STRAIGHT_SCORES, _STRAIGHT_SCORES])
        return Margin(mean + spread * ends, ends) if misfit.mean() < _NORMAL_MISFIT else self

    def __call__(self, column: Array) -> Array:
        if len(self.values) == 1:
            return np.sign(column - self.values[0])
        slopes = np.diff(self.scores) / np.diff(self.values)
        inside = np.clip(column, self.values[0], self.values[-1])
        if len(slopes) == 1:
            scores = (inside - self.values[0]) * slopes[0] + self.scores[0]
        else:
            scores = np.interp(inside, self.values, self.scores)
        beyond = np.flatnonzero(inside != column)
        excess = column[beyond] - inside[beyond]
        growth = np.log1p(np.abs(excess) * np.where(excess < 0, slopes[0], slopes[-1]))
        grown = scores[beyond] + np.sign(excess) * growth
        scores[beyond] = grown.clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        return scores


@dataclass(frozen=True, eq=False)
class Margins:
    """A `Margin` for each column: the source's, or that of both samples where a column is tied."""

    columns: tuple[Margin, ...]
    tied: Mask

    @classmethod
    def fit(cls, draws: Draws) -> "Margins":
        draws = draws.thinned(_FITTED_ROWS)
        weight, source = draws.weight, draws.sides[1]

        def fit_column(j: int) -> tuple[Margin, bool]:
            column = draws.x[:, j]
            if any(is_tied(column[side], weight[side]) for side in draws.sides):
                return Margin.fit(column, weight), True
            values = column[source], weight[source]
            return Margin.fit(*values).straightened(*values), False

        fitted = thread_map(fit_column, range(draws.x.shape[1]))
        return cls(tuple(pair[0] for pair in fitted), np.array([pair[1] for pair in fitted], bool))

    def __call__(self, x: Array) -> Array:
        scores = np.empty(x.shape, order="F")

        def fill(rows: slice) -> None:
            for j, margin in enumerate(self.columns):
                scores[rows, j] = margin(np.ascontiguousarray(x[rows, j], dtype=float))

        map_blocks(fill, len(x), 4)
        return scores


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
