"""The ratio of two normal laws, as a start that kernels then correct (Hjort and Glad, 1995).

Differences in means and covariances that could be noise are shrunk to zero, so the start is 1
when nothing shifted, however many columns there are.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from rareratio.base.types import Array, Indices
from rareratio.fitting.calibration import levelled_loss
from rareratio.numerics.functions import Quadratic, clipped
from rareratio.ratio.kernels.corrections import Factor
from rareratio.ratio.kernels.draws import Draws

#: The log likelihood ratio that a set of differences needs before any of them is believed.
_EVIDENCE = 2.5
_LEAST_VARIANCE = 0.02
_POWERS = np.linspace(0, 1, 11)
_CHECKED_ROWS = 10_000


def gaussian_start(draws: Draws, columns: Indices) -> Factor:
    """The log ratio in these columns, within the bounds that so many draws can support."""
    x, shares, sizes = draws.x[:, columns], draws.shares, draws.sizes
    means = [shares[side] @ x[side] for side in draws.sides]
    centre = np.average(means, axis=0, weights=sizes)
    for side, mean in zip(draws.sides, means, strict=True):
        x[side] -= mean
    whiten = _whitener(x, draws.weight)
    mean_gap, gap, gain = _gaps(draws.at(x @ whiten), (means[0] - means[1]) @ whiten)
    # Each law lies to one side of the pooled one, and the larger sample's is nearer.
    share = sizes[1] / sizes.sum()
    above, below = (_log_density(mean_gap, gap, step) for step in (share, share - 1))
    linear = whiten @ (above[1] - below[1])
    quadratic = whiten @ (above[2] - below[2]) @ whiten
    constant = float(above[0] - below[0] + centre @ quadratic @ centre - centre @ linear)
    bound = float(np.log(sizes.sum()) + 2)
    function = Quadratic(columns, constant, linear - 2 * quadratic @ centre, quadratic)
    start = Factor("ratio of normal laws", columns, None, clipped(function, -bound, bound), gain)
    return _tempered(start, draws.thinned(_CHECKED_ROWS))


def _tempered(start: Factor, draws: Draws) -> Factor:
    """Laws that are not normal can make the start too bold. Then a root of it is taken."""
    log_ratio = start.function(draws.x)
    losses = np.array([levelled_loss(power * log_ratio, draws.block) for power in _POWERS])
    # The full power is right for normal laws, so another must be clearly better.
    return replace(start, power=float(_POWERS[np.argmin(losses - _EVIDENCE * (_POWERS == 1))]))


def _whitener(centred: Array, weight: Array) -> Array:
    """The inverse root of the covariance: of all whitenings, the closest to the columns."""
    variances, axes = np.linalg.eigh((centred.T * weight) @ centred / weight.sum())
    ridge = 1e-3 + len(variances) / weight.sum()
    return (axes / np.sqrt(variances + ridge)) @ axes.T


def _gaps(centred: Draws, mean_gap: Array) -> tuple[Array, Array, float]:
    """The target's mean and covariance minus the source's, both shrunk, and their gain."""
    gap, fourth = np.zeros((2, len(mean_gap), len(mean_gap)))
    for side, size, sign in zip(centred.sides, centred.sizes, (1, -1), strict=True):
        x, weight = centred.x[side], centred.weight[side]
        gap += sign * (x.T * weight) @ x / (size - 1)
        fourth += (x.T**2 * weight) @ x**2 / centred.sizes.sum()
    noise = (1 / (centred.sizes - 1)).sum()
    identity, upper = np.eye(len(gap)), np.triu_indices(len(gap), 1)
    spread = noise * np.maximum(fourth - identity, 1 + identity)
    shrunk = np.zeros_like(gap)
    shrunk[upper], pairs_gain = _shrink(gap[upper], spread[upper])
    variances, variances_gain = _shrink(np.diag(gap), np.diag(spread))
    means, means_gain = _shrink(mean_gap, np.full(len(gap), noise))
    return means, shrunk + shrunk.T + np.diag(variances), means_gain + variances_gain + pairs_gain


def _log_density(mean: Array, covariance: Array, step: float) -> tuple[Array, Array, Array]:
    """The constant, linear and quadratic parts for the standard normal, moved by `step` gaps."""
    variances, axes = np.linalg.eigh(np.eye(len(mean)) + step * covariance)
    variances = np.maximum(variances, _LEAST_VARIANCE)
    precision, mean = (axes / variances) @ axes.T, step * mean
    constant = -0.5 * (mean @ precision @ mean + np.log(variances).sum())
    return constant, precision @ mean, -0.5 * precision


def _shrink(estimates: Array, noise: Array) -> tuple[Array, float]:
    """Posterior means under the spike-and-slab prior that explains the estimates best; the gain."""
    squares = estimates**2 / (noise + 1e-12)
    best, factors = _EVIDENCE, np.zeros(len(estimates))
    for slab in np.geomspace(0.25, max(1.0, squares.max(initial=0.0)), 10):
        kept = slab / (1 + slab)
        log_bayes = 0.5 * (kept * squares - np.log1p(slab))
        for prior_log_odds in (-6.0, -4.0, -2.5, -1.0, 0.5, 3.0):
            log_odds = prior_log_odds + log_bayes
            evidence = (np.logaddexp(0, log_odds) - np.logaddexp(0, prior_log_odds)).sum()
            if evidence > best:
                best, factors = evidence, kept * expit(log_odds)
    return factors * estimates, float(best - _EVIDENCE)
