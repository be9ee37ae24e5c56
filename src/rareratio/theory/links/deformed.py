"""Links built on the q-exponential, whose tail may be heavy, exponential or cut off."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.checks import check_number
from rareratio.base.types import Array
from rareratio.theory import logscale
from rareratio.theory.derivatives import Derivatives, chain
from rareratio.theory.links.base import Link
from rareratio.theory.links.light import CLogLog
from rareratio.theory.logscale import LOG_HALF, ln_q_exp, log1mexp, log_exp_q

_CLOGLOG = CLogLog()


@dataclass(frozen=True)
class GEV(Link):
    """``G1(z) = 1 - exp(-exp_q(z))`` with ``q = 1 + xi``: the generalised extreme-value link.

    Parameters
    ----------
    xi : float
        The shape. Zero gives `CLogLog`. Above zero the event is certain from ``z = 1 / xi`` up;
        below zero it is impossible from there down. Some authors use the mirror image.

    Examples
    --------
    >>> GEV(0.25).support
    (-inf, 4.0)
    """

    xi: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "xi", check_number("xi", self.xi))

    @property
    def q(self) -> float:
        return 1 + self.xi

    @property
    def support(self) -> tuple[float, float]:
        return (1 / self.xi if self.xi < 0 else -np.inf, 1 / self.xi if self.xi > 0 else np.inf)

    def log_likelihood(self, z: Array, event: bool, order: int) -> Derivatives:
        inner = self.log_hazard(z, order)
        return chain(_CLOGLOG.log_likelihood(inner.value, event, order), inner)

    def log_hazard(self, z: Array, order: int) -> Derivatives:
        return logscale.log_exp_q_derivatives(z, self.q, order)

    def _log_cdf(self, z: Array) -> Array:
        return logscale.log_event(log_exp_q(z, self.q))

    def _log_sf(self, z: Array) -> Array:
        return -np.exp(log_exp_q(z, self.q))

    def _log_pdf(self, z: Array) -> Array:
        s = log_exp_q(z, self.q)
        return np.where(np.isinf(s), -np.inf, self.q * s - np.exp(s))

    def _log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        inner = self.log_hazard(z, 2)
        hazard = np.exp(np.minimum(inner.value, logscale.EXP_RANGE))
        result = chain(Derivatives(hazard, self.q - hazard, -hazard), inner)
        return result.gradient, result.hessian

    def _score(self, log_p: Array, log_u: Array) -> Array:
        return ln_q_exp(logscale.log_hazard(log_p, log_u), self.q)


@dataclass(frozen=True)
class TLogistic(Link):
    """The probability p that solves ``ln_t(p) - ln_t(1 - p) = z``; ``q = t``.

    Parameters
    ----------
    t : float
        Above 0. One gives `Logit`, more gives heavier tails, and less gives bounded support.

    Examples
    --------
    >>> TLogistic(2).cdf([-1.5 * 16 / 9, 0.0])
    array([0.25, 0.5 ])
    """

    t: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "t", check_number("t", self.t, 0, strict=True))

    @property
    def q(self) -> float:
        return self.t

    @property
    def support(self) -> tuple[float, float]:
        end = 1 / (1 - self.t) if self.t < 1 else np.inf
        return -end, end

    def log_likelihood(self, z: Array, event: bool, order: int) -> Derivatives:
        # One solution of the equation serves the value and both derivatives.
        log_p, log_u = self._both(z if event else -z)
        if order == 0:
            return Derivatives(log_p)
        log_pdf = self._log_density(log_p, log_u)
        slope = np.where(log_p > -np.inf, np.exp(log_pdf - log_p), 0.0)
        curvature = slope * (self._slopes(log_p, log_u)[0] - slope) if order == 2 else None
        return Derivatives(log_p, slope if event else -slope, curvature)

    def _both(self, z: Array) -> tuple[Array, Array]:
        tail = self._log_tail(-np.abs(z))
        rest = np.log1p(-np.exp(tail))
        return np.where(z < 0, tail, rest), np.where(z < 0, rest, tail)

    def _log_tail(self, z: Array) -> Array:
        """Newton's method on ``a = log exp_t(z + ln_t(1 - exp(a)))``, from above, for z <= 0."""
        t = self.t
        a = np.minimum(log_exp_q(z, t), LOG_HALF)
        for _ in range(100):
            log_u = log1mexp(a)
            gap = ln_q_exp(a, t) - ln_q_exp(log_u, t) - z
            slope = np.exp((1 - t) * a) + np.exp(a - t * log_u)
            step = np.nan_to_num(gap / slope, posinf=0, neginf=0)
            a = np.minimum(a - step, LOG_HALF)
            if np.abs(step).max(initial=0) < 1e-9:  # the error is then its square
                break
        return a

    def _log_density(self, log_p: Array, log_u: Array) -> Array:
        tail = np.minimum(log_p, log_u)
        return self.t * tail - np.log1p(np.exp(-self.t * np.abs(log_p - log_u)))

    def _slopes(self, log_p: Array, log_u: Array) -> tuple[Array, Array]:
        t, log_pdf = self.t, self._log_density(log_p, log_u)
        first = t * (np.exp(2 * log_pdf - (t + 1) * log_p) - np.exp(2 * log_pdf - (t + 1) * log_u))
        third = np.exp(3 * log_pdf - (t + 2) * log_p) + np.exp(3 * log_pdf - (t + 2) * log_u)
        outside = np.isinf(log_pdf)
        second = 2 * first**2 - t * (t + 1) * third
        return np.where(outside, 0.0, first), np.where(outside, 0.0, second)

    def _log_cdf(self, z: Array) -> Array:
        return self._both(z)[0]

    def _log_pdf(self, z: Array) -> Array:
        return self._log_density(*self._both(z))

    def _log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        return self._slopes(*self._both(z))

    def _score(self, log_p: Array, log_u: Array) -> Array:
        return ln_q_exp(log_p, self.t) - ln_q_exp(log_u, self.t)


@dataclass(frozen=True)
class Uniform(Link):
    """``G1(z) = (1 + z) / 2``, clipped to [0, 1]: the linear probability model; ``q = 0``.

    >>> Uniform().cdf([-2.0, 0.5])
    array([0.  , 0.75])
    """

    @property
    def q(self) -> float:
        return 0.0

    @property
    def support(self) -> tuple[float, float]:
        return -1.0, 1.0

    def probability(self, z: Array) -> Array:
        return np.clip((1 + z) / 2, 0.0, 1.0)

    def _log_cdf(self, z: Array) -> Array:
        return np.where(z < 0, np.log(self.probability(z)), np.log1p(-self.probability(-z)))

    def _log_pdf(self, z: Array) -> Array:
        return np.where(np.abs(z) < 1, LOG_HALF, -np.inf)

    def _log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        return np.zeros(z.shape), np.zeros(z.shape)

    def _score(self, log_p: Array, log_u: Array) -> Array:
        return np.exp(log_p) - np.exp(log_u)

    def _normalising(self, n: float) -> tuple[float, float]:
        return 2 / n - 1, 2 / n
