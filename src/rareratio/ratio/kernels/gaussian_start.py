"""The ratio of two normal laws, as a start that kernels then correct (Hjort and Glad, 1995).

Differences in means and covariances that could be noise are shrunk to zero, so the start is 1
when nothing shifted, however many columns there are.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from rareratio.base.types import Array, Indices
from rareratio.numerics.kernel_sums import map_blocks
from rareratio.ratio.kernels.draws import Draws
from rareratio.ratio.kernels.odds import logistic_loss

#: The log likelihood ratio that a set of differences needs before any of them is believed.
_EVIDENCE = 2.5
_LEAST_VARIANCE = 0.02
_POWERS = np.linspace(0, 1, 11)
_CHECKED_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class GaussianStart:
    """``power * (constant + u @ linear + u @ quadratic @ u)`` in some columns, within bounds."""

    columns: Indices
    constant: float
    linear: Array
    quadratic: Array
    bound: float
    power: float = 1.0

    @classmethod
    def fit(cls, draws: Draws, columns: Indices) -> "GaussianStart":
        source = draws.sides[1]
        x, shares = draws.x[:, columns], draws.shares
        centre = shares[source] @ x[source]
        whiten = _whitener(x[source] - centre, shares[source], draws.sizes[1])
        mean, covariance = _target_moments(draws.at((x - centre) @ whiten))
        variances, axes = np.linalg.eigh(covariance)
        variances = np.maximum(variances, _LEAST_VARIANCE)
        precision = (axes / variances) @ axes.T
        linear = whiten @ precision @ mean
        quadratic = 0.5 * whiten @ (np.eye(len(mean)) - precision) @ whiten
        constant = -0.5 * (mean @ precision @ mean + np.log(variances).sum())
        constant += centre @ quadratic @ centre - centre @ linear
        bound = np.log(draws.sizes.sum()) + 2
        start = cls(columns, constant, linear - 2 * quadratic @ centre, quadratic, bound)
        return start._tempered(draws.thinned(_CHECKED_ROWS))

    def __call__(self, x: Array) -> Array:
        def block(rows: slice) -> Array:
            u = x[rows].T[self.columns]
            value = np.einsum("ji,ji->i", self.quadratic @ u + self.linear[:, None], u)
            return self.power * np.clip(value + self.constant, -self.bound, self.bound)

        return np.concatenate(map_blocks(block, len(x), 2 * len(self.columns)))

    def _tempered(self, draws: Draws) -> "GaussianStart":
        """Laws that are not normal can make the start too bold. Then a root of it is taken."""
        log_ratio = self(draws.x)
        losses = np.array([logistic_loss(draws, power * log_ratio) for power in _POWERS])
        # The full power is right for normal laws, so another must be clearly better.
        return replace(self, power=float(_POWERS[np.argmin(losses - _EVIDENCE * (_POWERS == 1))]))


def _whitener(centred: Array, shares: Array, size: float) -> Array:
    """The inverse root of the covariance: of all whitenings, the closest to the columns."""
    variances, axes = np.linalg.eigh((centred.T * shares) @ centred)
    ridge = 1e-3 + len(variances) / size
    return (axes / np.sqrt(variances + ridge)) @ axes.T


def _target_moments(draws: Draws) -> tuple[Array, Array]:
    """The target's mean and covariance where the source's are 0 and the identity."""
    means, covariances, mean_noise, covariance_noise = [], [], [], []
    for side, size in zip(draws.sides, draws.sizes, strict=True):
        shares = draws.weight[side] / size
        means.append(shares @ draws.x[side])
        centred = draws.x[side] - means[-1]
        covariance, squares = (centred.T * shares) @ centred, centred**2
        covariances.append(covariance)
        mean_noise.append(np.diag(covariance) / (size - 1))
        normal = np.outer(np.diag(covariance), np.diag(covariance)) + covariance**2
        fourth = (squares.T * shares) @ squares - covariance**2
        covariance_noise.append(np.maximum(fourth, normal) / (size - 1))
    difference, noise = covariances[0] - covariances[1], np.add(*covariance_noise)
    upper = np.triu_indices(len(difference), 1)
    shrunk = np.zeros_like(difference)
    shrunk[upper] = _shrink(difference[upper], noise[upper])
    shrunk += shrunk.T + np.diag(1 + _shrink(np.diag(difference), np.diag(noise)))
    return _shrink(means[0] - means[1], np.add(*mean_noise)), shrunk


def _shrink(estimates: Array, noise: Array) -> Array:
    """Posterior means under the spike-and-slab prior that explains the estimates best."""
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
    return factors * estimates
