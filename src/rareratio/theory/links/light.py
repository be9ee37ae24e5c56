"""Links with a light lower tail, whose rare-event limit is the ordinary exponential."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from rareratio.base.types import Array
from rareratio.theory import logscale
from rareratio.theory.derivatives import Derivatives, greatest, least
from rareratio.theory.links.base import Link
from rareratio.theory.logscale import EXP_RANGE, softplus

#: From this many values on, NumPy's vectorised `exp` beats one call of SciPy's `expit`.
_MANY = 400


@dataclass(frozen=True)
class Logit(Link):
    """``G1(z) = 1 / (1 + exp(-z))``: scores are log-odds.

    >>> Logit().cdf([0.0, np.log(3)])
    array([0.5 , 0.75])
    """

    def log_likelihood(self, z: Array, event: bool, order: int) -> Derivatives:
        against = -z if event else z
        if greatest(against) < EXP_RANGE:
            odds = np.exp(against)
            value = np.log1p(odds)
        else:
            odds = np.exp(np.minimum(against, EXP_RANGE))
            value = softplus(against)
        np.negative(value, out=value)
        if order == 0:
            return Derivatives(value)
        total = 1 + odds if event else -1 - odds
        slope = np.divide(odds, total, out=odds)
        if order == 1:
            return Derivatives(value, slope)
        curvature = np.divide(slope, total, out=total)
        return Derivatives(value, slope, np.negative(curvature, out=curvature))

    def log_hazard(self, z: Array, order: int) -> Derivatives:
        if least(z) < -EXP_RANGE or greatest(z) > EXP_RANGE:
            return super().log_hazard(z, order)
        odds = np.exp(z)
        hazard = np.log1p(odds)
        if order == 0:
            return Derivatives(np.log(hazard, out=hazard))
        total = odds + 1
        odds /= hazard
        slope = np.divide(odds, total, out=odds)
        curvature = slope * (1 / total - slope) if order == 2 else None
        return Derivatives(np.log(hazard, out=hazard), slope, curvature)

    def probability(self, z: Array) -> Array:
        if z.size < _MANY:
            return special.expit(z)
        odds = np.negative(z)
        np.exp(odds, out=odds)
        odds += 1
        return np.divide(1.0, odds, out=odds)

    def _log_cdf(self, z: Array) -> Array:
        return -softplus(-z)

    def _log_pdf(self, z: Array) -> Array:
        return -np.abs(z) - 2 * softplus(-np.abs(z))

    def _log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        tail = np.exp(-np.abs(z))
        return -np.tanh(z / 2), -2 * tail / (1 + tail) ** 2

    def _score(self, log_p: Array, log_u: Array) -> Array:
        return log_p - log_u


@dataclass(frozen=True)
class CLogLog(Link):
    """``G1(z) = 1 - exp(-exp(z))``: scores are the logarithms of cumulative hazards.

    >>> CLogLog().log_sf([0.0, np.log(3)])
    array([-1., -3.])
    """

    def log_likelihood(self, z: Array, event: bool, order: int) -> Derivatives:
        if not event:
            value = -np.exp(z)
            return Derivatives(value, *(value.copy() for _ in range(order)))
        value = logscale.log_event(z)
        if order == 0:
            return Derivatives(value)
        hazard = np.exp(np.clip(z, -EXP_RANGE, EXP_RANGE))
        slope = hazard / np.expm1(hazard)
        return Derivatives(value, slope, slope * (1 - hazard - slope) if order == 2 else None)

    def log_hazard(self, z: Array, order: int) -> Derivatives:
        return Derivatives(z, *(np.full(z.shape, fill) for fill in (1.0, 0.0)[:order]))

    def probability(self, z: Array) -> Array:
        return -np.expm1(-np.exp(z))

    def _log_cdf(self, z: Array) -> Array:
        return logscale.log_event(z)

    def _log_sf(self, z: Array) -> Array:
        return -np.exp(z)

    def _log_pdf(self, z: Array) -> Array:
        return np.minimum(z, 2 * EXP_RANGE) - np.exp(z)

    def _log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        hazard = np.exp(np.minimum(z, EXP_RANGE))
        return 1 - hazard, -hazard

    def _score(self, log_p: Array, log_u: Array) -> Array:
        return logscale.log_hazard(log_p, log_u)


_CLOGLOG = CLogLog()


@dataclass(frozen=True)
class LogLog(Link):
    """``G1(z) = exp(-exp(-z))``, the mirror image of `CLogLog`.

    >>> LogLog().log_cdf([0.0, -np.log(3)])
    array([-1., -3.])
    """

    @property
    def exponential_tail(self) -> bool:
        return False

    def log_likelihood(self, z: Array, event: bool, order: int) -> Derivatives:
        mirror = _CLOGLOG.log_likelihood(-z, not event, order)
        return Derivatives(mirror.value, -mirror.gradient if order else None, mirror.hessian)

    def _log_cdf(self, z: Array) -> Array:
        return _CLOGLOG._log_sf(-z)

    def _log_sf(self, z: Array) -> Array:
        return _CLOGLOG._log_cdf(-z)

    def _log_pdf(self, z: Array) -> Array:
        return _CLOGLOG._log_pdf(-z)

    def _log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        first, second = _CLOGLOG._log_pdf_derivatives(-z)
        return -first, second

    def _score(self, log_p: Array, log_u: Array) -> Array:
        return -_CLOGLOG._score(log_u, log_p)

    def _normalising(self, n: float) -> tuple[Any, Any]:
        return -np.log(np.log(n)), 1 / np.log(n)


@dataclass(frozen=True)
class Probit(Link):
    """The standard normal distribution function. It nears its limit only as ``1 / log n``.

    >>> Probit().quantile([0.5, 0.975]).round(2)
    array([0.  , 1.96])
    """

    @property
    def exponential_tail(self) -> bool:
        return False

    def log_likelihood(self, z: Array, event: bool, order: int) -> Derivatives:
        towards = z if event else -z
        value = self._log_cdf(towards)
        if order == 0:
            return Derivatives(value)
        ratio = np.exp(self._log_pdf(towards) - value)
        if least(towards) < -20:  # that difference cancels
            far = towards < -20
            ratio[far] = np.sqrt(2 / np.pi) / special.erfcx(towards[far] / -np.sqrt(2))
        curvature = np.clip(-ratio * (towards + ratio), -1.0, 0.0) if order == 2 else None
        return Derivatives(value, ratio if event else -ratio, curvature)

    def probability(self, z: Array) -> Array:
        return special.ndtr(z)

    def _log_cdf(self, z: Array) -> Array:
        return special.log_ndtr(z)

    def _log_pdf(self, z: Array) -> Array:
        return -0.5 * z * z - 0.5 * np.log(2 * np.pi)

    def _log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        return -z, np.full(z.shape, -1.0)

    def _score(self, log_p: Array, log_u: Array) -> Array:
        return np.copysign(special.ndtri_exp(np.minimum(log_p, log_u)), log_p - log_u)

    def _normalising(self, n: float) -> tuple[Any, Any]:
        root = np.sqrt(2 * np.log(n))
        return -root + np.log(4 * np.pi * np.log(n)) / (2 * root), 1 / root
