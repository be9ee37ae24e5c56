"""Kernel mean matching: weights for the source's own rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq, minimize

from rareratio.base.checks import check_number
from rareratio.base.types import Array, TableLike
from rareratio.numerics.functions import Function, clipped
from rareratio.numerics.kernel_sums import kernel_sum
from rareratio.numerics.rows import thin
from rareratio.ratio.kernels.basis import KernelBasis
from rareratio.ratio.kernels.draws import Draws
from rareratio.ratio.kernels.kliep_solver import with_constant
from rareratio.ratio.ulsif import ULSIF

#: The source's rows are held as a matrix of features, of at most this many cells.
_MOST_CELLS = 40_000_000


def kernel_mean_matching(
    *,
    target: TableLike,
    source: TableLike,
    target_weight: Any = None,
    source_weight: Any = None,
    bandwidth: Any = "auto",
    alpha: float | str = "auto",
    max_weight: float = 1000.0,
    centres: Any = 200,
    categorical: Any = None,
    weight_type: str = "auto",
) -> Array:
    """Weights that bring the source's mean, in a Gaussian kernel's feature space, to the target's.

    They minimise the squared distance between the two means plus ``alpha * mean((w - 1)**2)``,
    subject to ``0 <= w <= max_weight`` and ``mean(w) = 1`` (Huang et al., 2007). The kernel is
    taken through Nystrom features, so time and memory are linear in the rows.

    Parameters
    ----------
    target, source
        Two tables with the same columns.
    target_weight, source_weight
        Sampling weights or counts. The result multiplies the source's weights.
    bandwidth, alpha
        The kernel's standard deviation in the columns' units, and the penalty. "auto" chooses them
        as `ULSIF` does, which solves the same problem without the constraints.
    max_weight
        The largest weight that a row may get.
    centres
        How many rows span the features. With as many as there are rows, the kernel is exact.
    categorical, weight_type
        As for `DensityRatio`.

    Returns
    -------
    One weight for each row of the source.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> target, source = rng.normal(0.5, 0.7, (1000, 1)), rng.normal(0, 1, (1000, 1))
    >>> weights = kernel_mean_matching(target=target, source=source)
    >>> np.average(source, axis=0, weights=weights).round(1)
    array([0.5])
    """
    matching = _Matching(
        bandwidth=bandwidth,
        alpha=alpha,
        centres=centres,
        categorical=categorical,
        normalize=False,
        weight_type=weight_type,
    )
    matching.max_weight = check_number("max_weight", max_weight, 1, strict=True)
    matching.fit_samples(
        target=target, source=source, target_weight=target_weight, source_weight=source_weight
    )
    return matching.predict(source)


class _Matching(ULSIF):
    """The optimal weights are ``clip(level + features @ coef)``, so the dual problem is small."""

    max_weight: float

    def _solve(self, basis: KernelBasis, mixing: Array, draws: Draws, alpha: float) -> Function:
        target, source = draws.sides
        wanted = np.append(basis.means(draws, target) @ mixing, 1.0)
        x, shares = draws.x[source], draws.shares[source]
        rows, held = thin(shares, _MOST_CELLS // len(basis.centres))
        features = with_constant(basis.matrix(x[rows]) @ mixing)
        coef = mixing @ _solve_dual(features, held, wanted, alpha, self.max_weight)[:-1]
        free = basis.log_ratio(x.shape[1], coef, 0.0)
        level = _level(kernel_sum(x @ free.unmixing, free.points, coef), shares, self.max_weight)
        return clipped(replace(free, level=level), high=np.log(self.max_weight))


def _solve_dual(features: Array, shares: Array, wanted: Array, alpha: float, most: float) -> Array:
    """The coefficients of the features. The last is the constant, which has no penalty."""
    penalty = np.append(np.full(len(wanted) - 1, alpha), 0.0)
    # In these coordinates the Hessian is the identity until a bound is reached.
    values, axes = np.linalg.eigh((features.T * shares) @ features + np.diag(penalty))
    scaling = axes / np.sqrt(values)

    def dual(scaled: Array) -> tuple[float, Array]:
        coef = scaling @ scaled
        free = 1 + features @ coef
        weights = free.clip(0, most)
        value = shares @ (weights * (free - weights / 2)) + (penalty * coef / 2 - wanted) @ coef
        return value, ((shares * weights) @ features + penalty * coef - wanted) @ scaling

    options = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 1000}
    return scaling @ minimize(dual, 0 * wanted, jac=True, method="L-BFGS-B", options=options).x


def _level(values: Array, shares: Array, most: float) -> float:
    """The constant that gives the bounded weights of all rows a mean of exactly 1."""

    def excess(level: float) -> float:
        return float(shares @ (level + values).clip(0, most) - 1)

    return brentq(excess, -values.max(), most - values.min(), xtol=1e-13)
