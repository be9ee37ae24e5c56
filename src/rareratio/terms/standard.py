"""Columns on a common scale, which is where every basis starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.numerics.functions import Function
from rareratio.numerics.gram import dense
from rareratio.numerics.kernel_sums import map_blocks
from rareratio.numerics.rows import Block
from rareratio.tables.schema import Term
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
    def fit(
        sample: Block, *, tame: bool, terms: Sequence[Term] = (), among: Mask | None = None
    ) -> "StandardColumns":
        """With `tame`, skewed columns are warped, and outliers and unseen extremes are clipped.

        Given the `terms`, that rests on observed values. Only columns `among` these change.
        """
        x, weights, width = by_column(sample.x), balanced_weights(sample), sample.x.shape[1]
        found, indicators = StandardColumns.of([Warp()] * width), gap_indicators(terms)
        warps = list(found.warps)
        for j in range(width) if among is None else np.flatnonzero(among).tolist():
            values, rows = dense(x[:, j : j + 1])[:, 0], observed(x, indicators.get(j, ()))
            ends = values.min(), values.max()
            has_two_values = ((values == ends[0]) | (values == ends[1])).all()
            if tame and not has_two_values:
                warps[j], ends = _tamed(values[rows], sample.event[rows], weights[rows])
            if tame:
                found.low[j], found.high[j] = ends
            warped = warps[j](values.clip(*ends))
            found.centre[j] = weights @ warped
            least = _LEAST_INDICATOR_SCALE * np.ptp(ends) * has_two_values
            spread = max(np.sqrt(weights @ (warped - found.centre[j]) ** 2), least)
            found.scale[j] = spread if np.ptp(ends) else max(abs(found.centre[j]), 1.0)
        return replace(found, warps=tuple(warps))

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

    def of_column(self, j: int, values: Array) -> Array:
        warped = self.warps[j](values.clip(self.low[j], self.high[j]))
        return (warped - self.centre[j]) / self.scale[j]

    def original(self, j: int, standard: Array) -> Array:
        """The values of a column that have these standard values."""
        return self.warps[j].inverse(standard * self.scale[j] + self.centre[j])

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
        """Only the chosen `columns` become dense, or else those that change."""
        if self.columns is not None:
            return replace(self, columns=None)(x[:, self.columns].toarray())
        changed, plain = np.flatnonzero(self.changed), np.flatnonzero(~self.changed)
        if 4 * len(changed) > len(self.low):  # too full to gain from staying sparse
            return self(x.toarray())
        filled = replace(self.take(changed), columns=None)(x[:, changed].toarray())
        joined = sparse.hstack([x[:, plain], sparse.csr_array(filled)], format="csr")
        return joined[:, np.argsort(np.append(plain, changed))]


def by_column(x: Matrix) -> Matrix:
    """The same matrix, stored so that taking a column is quick."""
    return sparse.csc_array(x) if sparse.issparse(x) else np.asarray(x, float, order="F")


def gap_indicators(terms: Sequence[Term]) -> dict[int, list[int]]:
    """For each number that has them, the positions of the indicators of its gaps and codes."""
    numbers = {term.column: j for j, term in enumerate(terms) if not term.is_indicator}
    found: dict[int, list[int]] = {}
    for position, term in enumerate(terms):
        if term.kind == "missing" and term.column in numbers:
            found.setdefault(numbers[term.column], []).append(position)
    return found


def observed(x: Matrix, indicators: Sequence[int]) -> Mask | slice:
    """The rows in which a number is the column's own, and not a fill."""
    rows: Any = ~dense(x[:, list(indicators)]).any(axis=1) if indicators else None
    return rows if rows is not None and rows.any() else slice(None)


def _tamed(values: Array, side: Mask, weights: Array) -> tuple[Warp, tuple[float, float]]:
    """A column's warp and its ends. A stray value must not choose the warp, so it goes first."""
    distinct = np.unique(values, return_counts=True)
    clipped = values.clip(*_fences(*distinct, Warp(), 4.0))
    (warp,) = choose_warps(clipped[:, None], side, weights)
    return warp, _fences(*distinct, warp, 1.0)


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
