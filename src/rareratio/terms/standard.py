"""Columns on a common scale, which is where every basis starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.numerics.functions import Function
from rareratio.numerics.kernel_sums import map_blocks
from rareratio.numerics.rows import Block
from rareratio.terms.warps import Warp, blurred, choose_warps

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
    """``(warp(clip(x, low, high)) - centre) / scale`` for each column, or for some `columns`."""

    warps: tuple[Any, ...]
    low: Array
    high: Array
    centre: Array
    scale: Array
    columns: Indices | None = None

    @staticmethod
    def of(warps: Sequence[Function], **others: Any) -> "StandardColumns":
        """These warps, and no more than the `others` say."""
        ones = np.ones(len(warps))
        plain = StandardColumns(tuple(warps), -np.inf * ones, np.inf * ones, 0 * ones, ones)
        return replace(plain, **others)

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
        warped = StandardColumns.of(warps, low=low, high=high)(x)
        centre = weights @ warped
        scale = np.sqrt(weights @ (warped - centre) ** 2)
        for j, (values, _) in enumerate(distinct):
            if len(values) == 2:
                scale[j] = max(scale[j], _LEAST_INDICATOR_SCALE * (values[1] - values[0]))
            elif len(values) == 1 or not scale[j]:
                scale[j] = max(abs(centre[j]), 1.0)
        return StandardColumns(warps, low, high, centre, scale)

    @cached_property
    def warped(self) -> Indices:
        return np.flatnonzero([warp != Warp() for warp in self.warps])

    @cached_property
    def changed(self) -> Mask:
        """Which results differ from the column that they come from."""
        warped = np.isin(np.arange(len(self.low)), self.warped)
        return warped | np.isfinite(self.low) | (self.centre != 0) | (self.scale != 1)

    def take(self, kept: Indices) -> Self:
        columns = kept if self.columns is None else self.columns[kept]
        arrays = {name: getattr(self, name)[kept] for name in ("low", "high", "centre", "scale")}
        return replace(self, warps=tuple(self.warps[j] for j in kept), columns=columns, **arrays)

    def __call__(self, x: Matrix) -> Matrix:
        """The standard columns, column-major."""
        if sparse.issparse(x):
            return self._of_sparse(x)
        z = np.array(x if self.columns is None else x.T[self.columns].T, float, order="F")

        def finish(rows: slice) -> None:
            part = np.clip(z[rows], self.low, self.high, out=z[rows])
            for j in self.warped:
                part[:, j] = self.warps[j](part[:, j])
            part -= self.centre
            part /= self.scale

        map_blocks(finish, len(z), 4)
        return z

    def _of_sparse(self, x: Matrix) -> Matrix:
        """Only the columns that change become dense."""
        changed, plain = np.flatnonzero(self.changed), np.flatnonzero(~self.changed)
        if 4 * len(changed) > len(self.low):  # too full to gain from staying sparse
            return self(x.toarray())
        x = x if self.columns is None else x[:, self.columns]
        filled = replace(self.take(changed), columns=None)(x[:, changed].toarray())
        joined = sparse.hstack([x[:, plain], sparse.csr_array(filled)], format="csr")
        return joined[:, np.argsort(np.append(plain, changed))]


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
    inside = (warped >= low - margin) & (warped <= high + margin)
    kept = blurred(values[inside], counts[inside])
    return kept[0], kept[-1]
