"""The Gaussian copula, as an integral over one common factor."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.checks import check_number
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Mask
from rareratio.theory import logscale
from rareratio.theory.combiner import Shape
from rareratio.theory.copulas.base import Copula
from rareratio.theory.copulas.gumbel import Independence
from rareratio.theory.derivatives import Derivatives, arrays, diagonal, through
from rareratio.theory.links import Probit
from rareratio.theory.logscale import log_sum_exp

_NORMAL = Probit()
_MOST_CORRELATION = 0.99999

# The trapezoid rule's reach, in units of the factor, and its step, in widths of the narrowest
# integrand. Each leaves an error near 1e-11.
_REACH = 7.0
_STEP = 0.85
_VALUES_AT_ONCE = 30_000


@dataclass(frozen=True)
class Gaussian(Copula):
    """The copula of normal variables with equal correlations.

    It tends to independence for rare events, but so slowly that `rho` matters in any real table.
    It has no closed form, and costs tens of times more than the other families.

    Parameters
    ----------
    rho : float
        The correlation, at most 0.99999 in size. Below zero it takes two groups only.

    Examples
    --------
    >>> (3 * Gaussian(0.5)([[0.5, 0.5]])).round(9)
    array([1.])
    """

    rho: float

    def __post_init__(self) -> None:
        rho = check_number("rho", self.rho, -_MOST_CORRELATION, _MOST_CORRELATION)
        object.__setattr__(self, "rho", rho)

    @property
    def attractor(self) -> Copula:
        return Independence()

    def is_true(self, n_groups: int = 2) -> bool:
        return True

    def check_groups(self, n_groups: int) -> None:
        if self.rho < 0 and n_groups > 2:
            raise InputError(
                f"Gaussian takes a negative rho for 2 groups only; got rho={self.rho:g} "
                f"and {n_groups} groups."
            )

    def shapes(self, n_groups: int) -> tuple[Shape, ...]:
        return (Shape("rho", -0.95 if n_groups == 2 else 0.0, 0.98, "atanh"),)

    @property
    def _span(self) -> tuple[float, float]:
        # So far out, the groups hardly ever trigger together.
        return -100 / (1 - max(self.rho, 0)), 300.0

    def _pool(self, s: Array, order: int) -> Derivatives:
        if self.rho == 0 or s.size == 0:
            return log_sum_exp(s, 1.0, order)
        s = np.maximum(s, 2 * self._span[0] - 100)
        factor = _Factor(self.rho, len(s))
        thresholds = _thresholds(s, order)
        rare = np.exp(s).sum(axis=0) < 0.7
        rows = max(_VALUES_AT_ONCE // (len(s) * factor.n_nodes), 1)
        chunks = (slice(start, start + rows) for start in range(0, s.shape[1], rows))
        parts = [arrays(factor.integrate(thresholds.value[:, c], rare[c], order)) for c in chunks]
        joined = (np.concatenate(pieces, axis=-1) for pieces in zip(*parts, strict=True))
        return through(Derivatives(*joined), thresholds)


def _thresholds(s: Array, order: int) -> Derivatives:
    """The normal quantiles h of u, as functions of the log hazards."""
    h = -_NORMAL.score(logscale.log_event(s), -np.exp(s))
    if order == 0:
        return Derivatives(h)
    inverse = _NORMAL.log_hazard(-h, order)
    slope = 1 / inverse.gradient
    return Derivatives(h, -slope, inverse.hessian * slope**3 if order == 2 else None)


class _Factor:
    """``C = E[prod Phi((h - loading v) / noise)]``, over a standard normal factor v."""

    def __init__(self, rho: float, n_groups: int) -> None:
        self.opposed = rho < 0
        self.noise = np.sqrt(1 - abs(rho))
        self.loadings = np.full((n_groups, 1), np.sqrt(abs(rho)))
        self.loadings[1:] *= np.sign(rho)
        self.step = _STEP / np.sqrt(1 + n_groups * abs(rho) / self.noise**2)
        self.half = int(np.ceil(_REACH / self.step))
        self.n_nodes = (2 * self.half + 1) * (2 if self.opposed else 1)

    def integrate(self, h: Array, rare: Mask, order: int) -> Derivatives:
        """``log(-log C)`` and its derivatives in h. Rare rows integrate ``1 - C`` instead of C."""
        nodes = self._nodes(h, rare)
        limits = (h[:, None] - self.loadings[:, None] * nodes) / self.noise
        s = _NORMAL.log_hazard(-limits, 0).value
        joint = log_sum_exp(s, 1.0, 0).value
        log_weights = _NORMAL.log_pdf(nodes) + np.log(self.step)
        log_terms = log_weights - np.exp(joint)
        integrand = np.where(rare, log_weights + logscale.log_event(joint), log_terms)
        integral = log_sum_exp(integrand, 1.0, 0).value
        log_c = np.where(rare, logscale.log1mexp(integral), integral)
        value = np.where(rare, logscale.log_hazard(integral, log_c), np.log(-log_c))
        if order == 0:
            return Derivatives(value)
        log_ratios = _NORMAL.log_pdf(limits) + np.exp(s) - np.log(self.noise)
        terms = np.exp(log_ratios + (log_terms - log_c - value))
        gradient = -terms.sum(axis=1)
        if order == 1:
            return Derivatives(value, gradient)
        hessian = -np.einsum("jvn,kvn->jkn", terms, np.exp(log_ratios), order="C")
        diagonal(hessian)[...] = (terms * limits).sum(axis=1) / self.noise
        hessian += (gradient * (-log_c - 1))[:, None] * gradient
        return Derivatives(value, gradient, hessian)

    def _nodes(self, h: Array, rare: Mask) -> Array:
        """Points of one lattice, of shape (nodes, n), around the mass of each row's integrand."""
        centres = self.loadings * h if self.opposed else self.loadings[:1] * h.min(axis=0)
        if not rare.all():
            centres[:, ~rare] = self._mode(h[:, ~rare])
        middle = np.round(centres / self.step)
        if self.opposed:  # one window for each group, pushed apart where they would overlap
            overlap = np.maximum(2 * self.half + 1 - (middle[0] - middle[1]), 0)
            middle += [overlap // 2, overlap // 2 - overlap]
        offsets = np.arange(-self.half, self.half + 1)[:, None]
        return self.step * np.concatenate(list(middle[:, None] + offsets))

    def _mode(self, h: Array) -> Array:
        """The peak of the log-concave integrand of C, by Newton's method."""
        v, slope = np.zeros(h.shape[1]), self.loadings / self.noise
        for _ in range(50):
            logs = _NORMAL.log_likelihood(h / self.noise - slope * v, True, 2)
            step = (v + (slope * logs.gradient).sum(0)) / ((slope**2 * logs.hessian).sum(0) - 1)
            v += step
            if not (np.abs(step) > 0.1 * self.step + 1e-14 * np.abs(v)).any():
                break
        return v
