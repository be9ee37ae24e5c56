"""A fitted intensity: terms, scores, and the limit that combines them."""

from dataclasses import dataclass, replace

import numpy as np

from rareratio.base.types import Array
from rareratio.fitting.estimates import Estimates
from rareratio.numerics.objective import scores
from rareratio.numerics.scaling import Scaling
from rareratio.terms.added import AddedTerms
from rareratio.terms.basis import Basis
from rareratio.terms.standard import StandardColumns
from rareratio.theory.limit import Limit
from rareratio.theory.logscale import ln_q_exp


@dataclass(frozen=True, eq=False)
class Intensity:
    """The ratio is ``min(g, exp(ceiling)) / exp(log_mean)``, where g is the `limit` of the scores.

    The scores of `estimates` are kept where g is near 1, whatever the units of the intensity: a
    heavy tail would otherwise lose digits. Without a `basis` the terms are the encoded columns.
    """

    limit: Limit
    basis: Basis | StandardColumns | AddedTerms | None
    estimates: Estimates
    ceiling: float = np.inf
    log_mean: float = 0.0

    def scores(self, x: Array) -> Array:
        basis = self.basis
        if isinstance(basis, Basis):
            return basis.score(x, self.estimates.coef[:, 1:].T) + self.estimates.coef[:, 0]
        return scores(x if basis is None else basis(x), self.estimates.raw)

    def __call__(self, x: Array) -> Array:
        log_g = self.limit.log_intensity(self.scores(x)).value
        return np.minimum(log_g, self.ceiling) - self.log_mean

    def log_error(self, x: Array) -> Array:
        """The standard error of each row's log intensity, by the delta method."""
        slopes = self.limit.log_intensity(self.scores(x), 1).gradient
        if isinstance(self.basis, Basis):
            standard = replace(self.estimates, scaling=Scaling.identity(self.basis.n_terms))
            return np.sqrt(standard.variance(self.basis(x), slopes))
        return np.sqrt(self.estimates.variance(x if self.basis is None else self.basis(x), slopes))

    def in_units(self, log_rate: float) -> Estimates:
        """The estimates whose g is the ratio times ``exp(log_rate)``.

        They follow from ``c exp_q(z) = exp_q(c**(1 - q) z + ln_q c)``.
        """
        tails = np.broadcast_to(self.limit.q, len(self.estimates.coef))
        log_factor = log_rate - self.log_mean
        shift = np.array([ln_q_exp(log_factor, q) for q in tails])
        return rescored(self.estimates, np.exp((1 - tails) * log_factor), shift)


def rescored(estimates: Estimates, stretch: Array, shift: Array) -> Estimates:
    """The estimates of the scores ``stretch * z + shift``, with one of each for every component."""
    coef, covariance = estimates.coef * stretch[:, None], estimates.covariance
    coef[:, 0] += shift
    if covariance is not None:
        factors = stretch[estimates.estimated.nonzero()[0]]
        covariance = covariance * np.outer(factors, factors)
    return replace(estimates, coef=coef, covariance=covariance)
