"""Estimates of the Rosenblatt transform: each coordinate's CDF, given the earlier coordinates."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices
from rareratio.numerics.functions import Function, LinearScore, chain
from rareratio.numerics.kernel_sums import kernel_matrix, kernel_share, map_blocks
from rareratio.ratio.kernels.margins import margin
from rareratio.terms.standard import StandardColumns
from rareratio.terms.warps import Warp

_NEWTON_STEPS = 40


@dataclass(frozen=True, eq=False)
class KernelCDF:
    """Nadaraya-Watson: the empirical CDF, with rows weighted by closeness in earlier coordinates.

    If `adjusted`, the rows are reweighted so that their mean is the point asked for, which removes
    the bias from a sloping design (Hall, Wolff and Yao, 1999).
    """

    source: Array
    weight: Array
    bandwidth: Array
    adjusted: bool = False

    def __call__(self, x: Array) -> Array:
        return np.column_stack([self._coordinate(x, j) for j in range(x.shape[1])])

    def _coordinate(self, x: Array, j: int) -> Array:
        order = np.argsort(self.source[:, j])
        weight, counts = (
            self.weight[order],
            np.searchsorted(self.source[order, j], x[:, j], "right"),
        )
        if j == 0:
            return np.append(0.0, np.cumsum(weight))[counts] / weight.sum()
        queries, points = x[:, :j] / self.bandwidth[:j], self.source[order, :j] / self.bandwidth[:j]
        shares = kernel_share(queries, points, weight, counts)

        def adjust(rows: slice) -> None:
            solved, weights = _adjusted_weights(queries[rows], points, weight / weight.sum())
            below = np.arange(len(points)) < counts[rows][solved, None]
            shares[rows][solved] = (weights * below).sum(axis=1) / weights.sum(axis=1)

        if self.adjusted:
            map_blocks(adjust, len(x), len(points) * j)
        return shares


def _adjusted_weights(queries: Array, points: Array, shares: Array) -> tuple[Indices, Array]:
    """Kernel weights times empirical-likelihood weights, for the queries that have them.

    A query has none if its neighbours all lie to one side of it.
    """
    kernels = kernel_matrix(queries, points)
    moments = kernels[:, None, :] * (points.T - queries[:, :, None])
    divisors, solved = np.ones_like(kernels), np.zeros(len(queries), dtype=bool)
    active = np.flatnonzero(kernels.max(axis=1) > 1e-12)
    for _ in range(_NEWTON_STEPS):
        ratios = moments[active] / divisors[active, None, :]
        slope, hessian = ratios @ shares, (ratios * shares) @ ratios.swapaxes(1, 2)
        step = np.linalg.pinv(hessian, hermitian=True) @ slope[:, :, None]
        change = (step.swapaxes(1, 2) @ ratios)[:, 0]
        divisors[active] *= 1 + change * (0.8 / np.maximum(0.8, -change.min(axis=1, keepdims=True)))
        solved[active] = np.abs(change).max(axis=1) < 1e-7
        if not len(active := active[~solved[active]]):
            break
    return np.flatnonzero(solved), (shares * kernels / divisors)[solved]


def linear_cdf(source: Array, weight: Array, spread: Array, normal: bool) -> Function:
    """Each coordinate is linear in the earlier ones, plus a residual that is independent of them.

    The residuals are `normal`, or else they follow their own smoothed CDF.
    """
    centre = np.average(source, axis=0, weights=weight)
    scaled = (source - centre) / spread
    covariance = (scaled.T * weight) @ scaled / weight.sum() + 1e-12 * np.eye(len(centre))
    unmixing = (np.linalg.inv(np.linalg.cholesky(covariance)) / spread).T
    residuals = LinearScore(-centre @ unmixing, unmixing)
    lines = [Warp() if normal else margin(column, weight) for column in residuals(source).T]
    to_cdf = StandardColumns.of([Warp("normal cdf")] * len(centre))
    return chain(residuals, StandardColumns.of(lines), to_cdf)


@dataclass(frozen=True, eq=False)
class Rosenblatt:
    """Replaces some columns by their conditional CDFs, taken in the order of `columns`.

    With a `tail`, it gives their normal scores instead, with the CDFs kept that far from 0 and 1.
    """

    columns: Indices
    cdf: Function
    tail: float | None = None

    def __call__(self, x: Array) -> Array:
        values = np.asarray(self.cdf(x[:, self.columns]), dtype=float)
        if (
            values.shape != (len(x), len(self.columns))
            or not (np.abs(values - 0.5) < 0.50001).all()
        ):
            raise InputError(
                "conditional_cdf.transform must return a number from 0 to 1 for each cell of its "
                f"{len(x)} by {len(self.columns)} input; the result has the shape {values.shape}."
            )
        result, tail = np.array(x, dtype=float, order="F"), self.tail or 0.0
        values = values.clip(tail, 1 - tail)
        result[:, self.columns] = ndtri(values) if tail else values
        return result
