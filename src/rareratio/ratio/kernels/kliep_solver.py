"""KLIEP's problem: the non-negative mix of basis functions that makes the target most likely.

Maximising ``E_target[log r] - E_source[r]`` gives ``E_source[r] = 1`` without a constraint.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from rareratio.base.types import Array
from rareratio.ratio.kernels.draws import Draws

_LEAST_RATIO = 0.02


def with_constant(features: Array) -> Array:
    """The constant function joins the basis, so that a ratio of 1 is always within reach."""
    joined = np.ones((len(features), features.shape[1] + 1), order="F")
    joined[:, :-1] = features
    return joined


def fit_mixture(target: Array, shares: Array, source_means: Array, tolerance: float) -> Array:
    """The coefficients, with a mean log likelihood within about `tolerance` of the maximum.

    Newton steps, each a non-negative least-squares problem (Kim et al., 2020), on the functions
    that are in use or most worth adding.
    """
    mix = np.full(len(source_means), 1 / len(source_means))
    ratio = target @ (mix / source_means)
    for _ in range(3):
        mix *= (shares / ratio) @ target / source_means
        ratio = target @ (mix / source_means)
    root = np.sqrt(shares)
    for _ in range(100):
        slope = (shares / ratio) @ target / source_means - 1
        working = np.flatnonzero((mix > 0) | (slope > 0))
        scaled = target.T[working]
        scaled *= root / ratio
        hessian = scaled @ scaled.T / np.outer(source_means[working], source_means[working])
        step = _newton_step(hessian, slope[working], mix[working])
        change = (step / source_means[working]) @ scaled / root
        rise = slope[working] @ step
        # A row's ratio may lose nine tenths in a step, but no more: the way back up is slow.
        length = 0.9 / max(0.9, -change.min())
        while length > 1e-6 and (
            shares @ np.log1p(length * change) - length * step.sum() < 0.01 * length * rise
        ):
            length /= 2
        mix[working] += length * step
        ratio *= 1 + length * change
        if rise < tolerance:
            break
    return np.maximum(mix, 0.0) / source_means / mix.sum()


def _newton_step(hessian: Array, slope: Array, mix: Array) -> Array:
    hessian = hessian + np.diag(1e-9 * np.diag(hessian) + 1e-12)
    factor = cholesky(hessian, check_finite=False)
    wanted = solve_triangular(factor, slope + hessian @ mix, trans="T", check_finite=False)
    return nnls(factor, wanted, maxiter=50 * len(mix))[0] - mix


def floored(source_means: Array, source_size: float) -> Array:
    """A kernel that the source all but misses counts as holding half a row of it."""
    return np.maximum(source_means, 0.5 / source_size)


def mixture_gain(features: Array, draws: Draws) -> float:
    """The held-out log likelihood of the fit, with each draw left out by one Newton step."""
    (target, source), shares, sizes = draws.sides, draws.shares, draws.sizes
    means = floored(shares[source] @ features[source], sizes[1])
    coef = fit_mixture(features[target], shares[target], means, 2 / sizes[0])
    ratios = features @ coef
    used = features.T[coef * means > 0.1 / sizes[0]].T
    scaled = used[target] * (np.sqrt(shares[target]) / ratios[target])[:, None]
    inverse = np.linalg.pinv(scaled.T @ scaled, rcond=1e-12, hermitian=True)
    influence = np.einsum("ij,ij->i", used @ inverse, used) * shares * draws.own / draws.weight
    leverage = np.minimum(influence[target] / ratios[target] ** 2, 0.5)
    ratios[target] *= 1 - leverage / (1 - leverage)
    ratios[source] += influence[source]
    return float(draws.gains(np.maximum(ratios, _LEAST_RATIO)))
