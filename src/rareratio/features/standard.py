"""Columns on a common scale, which is where every basis starts."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.types import Array, Indices
from rareratio.features.warps import Warp, choose_warps
from rareratio.numerics.rows import Block

#: The least unit of a two-valued column, as a share of its step: a rare level is no likelier
#: to have a huge effect than a common one.
_LEAST_INDICATOR_SCALE = 0.3


def balanced_weights(sample: Block) -> Array:
    """Weights that sum to 1, and to the same total over events and over the other rows."""
    side = sample.event.astype(np.intp)
    shares = sample.weights / np.bincount(side, sample.weights, minlength=2)[side]
    return shares / shares.sum()


@dataclass(frozen=True, eq=False)
class StandardColumns:
    """``(warp(clip(x, low, high)) - centre) / scale`` for each column."""

    warps: tuple[Warp, ...]
    low: Array
    high: Array
    centre: Array
    scale: Array

    @staticmethod
    def fit(sample: Block, *, tame: bool) -> "StandardColumns":
        """With `tame`, skewed columns are warped, and outliers and unseen extremes are clipped."""
        x, weights = np.asarray(sample.x, float, order="F"), balanced_weights(sample)
        width, distinct = x.shape[1], [np.unique(column, return_counts=True) for column in x.T]
        warps, limits = (Warp(),) * width, np.tile([-np.inf, np.inf], (width, 1))
        if tame and width:
            # A stray value must not choose the warp, so the wildest are clipped first.
            wide = np.array([_fences(*found, Warp(), 4.0) for found in distinct])
            warps = choose_warps(np.clip(x, *wide.T), sample.event, weights)
            limits = np.array([_fences(*d, w, 1.0) for d, w in zip(distinct, warps, strict=True)])
        low, high = limits.T.copy()
        warped = StandardColumns(warps, low, high, np.zeros(width), np.ones(width))(x)
        centre = weights @ warped
        scale = np.sqrt(weights @ (warped - centre) ** 2)
        for j, (values, _) in enumerate(distinct):
            if len(values) == 2:
                scale[j] = max(scale[j], _LEAST_INDICATOR_SCALE * (values[1] - values[0]))
            elif len(values) == 1 or not scale[j]:
                scale[j] = max(abs(centre[j]), 1.0)
        return StandardColumns(warps, low, high, centre, scale)

    def __call__(self, x: Array) -> Array:
        """The standard columns, column-major."""
        z = np.array(x, float, order="F")
        np.clip(z, self.low, self.high, out=z)
        for j, warp in enumerate(self.warps):
            if warp.kind != "identity":
                z[:, j] = warp(z[:, j])
        z -= self.centre
        z /= self.scale
        return z


def _fences(values: Array, counts: Indices, warp: Warp, reach: float) -> tuple[float, float]:
    """The outermost of the sorted distinct values that are not outliers.

    An outlier lies beyond the 1st or 99th percentile by `reach` times their half-distance. The
    percentiles are those of the rows or of the distinct values, whichever lie farther out.
    """
    if len(values) < 8:
        return values[0], values[-1]
    warped, tail = warp(values), max(1, len(values) // 100)
    first, last = np.searchsorted(
        np.cumsum(counts), [0.01 * counts.sum() + 1, 0.99 * counts.sum() - 1]
    )
    low, high = warped[min(tail, first)], warped[max(len(values) - 1 - tail, last)]
    margin = reach * (high - low) / 2
    inside = values[(warped >= low - margin) & (warped <= high + margin)]
    return inside[0], inside[-1]
