"""Archimedean copulas, ``C = psi^-1(sum(psi(u)))``: the quasi-linear models."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from rareratio.base.checks import check_number
from rareratio.base.types import Array
from rareratio.theory.combiner import Combiner, Shape
from rareratio.theory.copulas.base import Copula, PlainCopula, product_of_margins
from rareratio.theory.copulas.gumbel import Gumbel, Independence
from rareratio.theory.derivatives import (
    Derivatives,
    after,
    arrays,
    chain,
    least,
    of_sum,
    outer_plus_diagonal,
    through,
)
from rareratio.theory.links import Logit
from rareratio.theory.logscale import log_complement, log_odds, log_sum_exp, mirror
from rareratio.theory.predictors import LogSumExp

#: A parameter smaller than this is zero to every digit, and would underflow in products.
_NEGLIGIBLE = 1e-100
_MOST_FRANK = 300.0


@dataclass(frozen=True)
class Clayton(PlainCopula):
    """``psi(u) = (u ** -theta - 1) / theta``. For rare events it becomes independence.

    Parameters
    ----------
    theta : float
        Zero is independence. The copula is a true one from ``-1 / (K - 1)`` up. Below zero, the
        event is certain at some finite scores.

    Examples
    --------
    >>> Clayton(1)([[0.5, 0.25]])
    array([0.2])
    """

    theta: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", check_number("theta", self.theta))

    @property
    def attractor(self) -> Copula:
        return Independence()

    def is_true(self, n_groups: int = 2) -> bool:
        return self.theta * (n_groups - 1) >= -1

    def shapes(self, n_groups: int) -> tuple[Shape, ...]:
        return (Shape("theta", -0.5 / max(n_groups - 1, 1), 100.0, "asinh"),)

    def log_term(self, values: Array) -> Array:
        if abs(self.theta) < _NEGLIGIBLE:
            return values
        if self.theta < 0:
            return np.log(np.expm1(self.theta * np.exp(values)) / self.theta)
        return log_odds(values + np.log(self.theta), 0).value - np.log(self.theta)

    def log_cdf(self, log_u: Array, order: int) -> Derivatives:
        theta = self.theta
        if abs(theta) < _NEGLIGIBLE:
            return product_of_margins(log_u, order)
        powers = -theta * log_u
        joint = self._join(powers)
        value = joint / -theta
        if order == 0:
            return Derivatives(value)
        powers -= joint
        slopes = np.exp(powers, out=powers)
        if order == 1:
            return Derivatives(value, slopes)
        along = -theta * slopes
        return Derivatives(value, slopes, outer_plus_diagonal(-along, slopes, along))

    def _join(self, powers: Array) -> Array:
        """``log(1 + sum(expm1(powers)))``, two at a time so as neither to cancel nor overflow."""
        joint = powers[0]
        for power in powers[1:]:
            low, high = np.minimum(joint, power), np.maximum(joint, power)
            if self.theta > 0:
                joint = high + np.log1p(-np.expm1(-low) * np.exp(low - high))
            else:
                lost = np.exp(np.log(-np.expm1(high)) - low)
                joint = low + np.log1p(-np.minimum(np.where(high == 0, 0.0, lost), 1.0))
        return joint


class _Distortion(PlainCopula):
    """Independence, once each u has been bent by a map of the unit interval onto itself."""

    @property
    @abstractmethod
    def _straight_below(self) -> float:
        """From this ``log u`` down, the map only multiplies u by a constant."""

    @abstractmethod
    def _bend(self, log_u: Array, order: int) -> Derivatives:
        """``-psi``, the logarithm of the bent value."""

    @abstractmethod
    def _unbend(self, log_bent: Array, order: int) -> Derivatives: ...

    def log_cdf(self, log_u: Array, order: int) -> Derivatives:
        terms = self._extended(log_u, order, inverse=False)
        return of_sum(self._extended(terms.value.sum(axis=0), order, inverse=True), terms)

    def _extended(self, logs: Array, order: int, *, inverse: bool) -> Derivatives:
        function = self._unbend if inverse else self._bend
        if least(logs) >= self._straight_below:
            return function(logs, order)
        kept = np.maximum(logs, self._straight_below)
        result = function(kept, order)
        return Derivatives(result.value + (logs - kept), result.gradient, result.hessian)


@dataclass(frozen=True)
class Frank(_Distortion):
    """``psi(u) = -log(expm1(-theta u) / expm1(-theta))``. For rare events it becomes independence.

    Parameters
    ----------
    theta : float
        From -300 to 300; zero is independence. With three groups or more, the copula is only
        signed below some negative value: ``-log(2)`` for three.

    Examples
    --------
    >>> Frank(-1).is_true(2), Frank(-1).is_true(3)
    (True, False)
    """

    theta: float

    def __post_init__(self) -> None:
        theta = check_number("theta", self.theta, -_MOST_FRANK, _MOST_FRANK)
        object.__setattr__(self, "theta", theta)

    @property
    def attractor(self) -> Copula:
        return Independence()

    def is_true(self, n_groups: int = 2) -> bool:
        if self.theta >= 0 or n_groups <= 2:
            return True
        # The K-th derivative of the inverse generator has the sign of an Eulerian polynomial.
        eulerian = np.ones(1)
        for size in range(2, n_groups):
            padded, ranks = np.append(eulerian, 0), np.arange(size)
            eulerian = (ranks + 1) * padded + (size - ranks) * np.roll(padded, 1)
            eulerian /= eulerian.sum()
        return bool(self.theta >= -np.log1p(-1 / np.roots(eulerian).real.min()))

    def shapes(self, n_groups: int) -> tuple[Shape, ...]:
        return (Shape("theta", -30.0, 100.0, "asinh"),)

    def log_term(self, values: Array) -> Array:
        return np.log(-self._extended(-np.exp(values), 0, inverse=False).value)

    @property
    def _theta(self) -> float:
        return self.theta if abs(self.theta) > _NEGLIGIBLE else _NEGLIGIBLE

    @property
    def _straight_below(self) -> float:
        return -60 - abs(self.theta)

    def _bend(self, log_u: Array, order: int) -> Derivatives:
        scaled = self._theta * np.exp(log_u)
        grown = np.expm1(scaled)
        value = -np.log1p(-np.expm1(self._theta * np.expm1(log_u)) / grown)
        if order == 0:
            return Derivatives(value)
        slope = scaled / grown
        return Derivatives(value, slope, slope * (1 - scaled - slope) if order == 2 else None)

    def _unbend(self, log_bent: Array, order: int) -> Derivatives:
        theta, bent, rest = self._theta, np.exp(log_bent), -np.expm1(log_bent)
        u, p = _log_mixture(bent, rest, -theta), _log_mixture(rest, bent, theta)
        value = -np.log1p(p / u)
        if order == 0:
            return Derivatives(value)
        scaled = theta * u
        slope = np.expm1(scaled) / scaled
        return Derivatives(value, slope, slope * (1 - slope * (1 - scaled)) if order == 2 else None)


def _log_mixture(weight: Array, rest: Array, theta: float) -> Array:
    """``log(rest + weight exp(theta)) / theta``, where the two weights sum to 1."""
    if theta > 0:
        return np.log1p(weight * np.expm1(theta)) / theta
    return np.log1p(weight * -np.expm1(theta) / (rest + weight * np.exp(theta))) / -theta


@dataclass(frozen=True)
class _PowerTail(Copula):
    """A family whose generator goes as ``(1 - u) ** theta`` near 1, as Gumbel's does."""

    theta: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", check_number("theta", self.theta, 0, strict=True))

    @property
    def attractor(self) -> Copula:
        return Gumbel(self.theta)

    def is_true(self, n_groups: int = 2) -> bool:
        return self.theta >= 1 or n_groups == 1

    def shapes(self, n_groups: int) -> tuple[Shape, ...]:
        return (Shape("theta", 0.1, 50.0),)

    @property
    def _span(self) -> tuple[float, float]:
        return -50 - 50 / self.theta, 300.0


@dataclass(frozen=True)
class Joe(_PowerTail, _Distortion):
    """``psi(u) = -log(1 - (1 - u) ** theta)``. For rare events it becomes ``Gumbel(theta)``.

    Parameters
    ----------
    theta : float
        Above 0. One is independence, and below 1 the copula is only signed.

    Examples
    --------
    >>> Joe(2).attractor
    Gumbel(theta=2.0)
    """

    @property
    def least_hazard(self) -> float:
        return float(np.exp(-230 / max(self.theta, 1)))

    @property
    def _straight_below(self) -> float:
        return -60.0

    def log_term(self, values: Array) -> Array:
        return _power_of_log_hazard(values, self.theta, 0).value

    def _bend(self, log_u: Array, order: int) -> Derivatives:
        return _power_of_log_u(log_u, self.theta, order)

    def _unbend(self, log_bent: Array, order: int) -> Derivatives:
        return _power_of_log_u(log_bent, 1 / self.theta, order)

    def _pool(self, s: Array, order: int) -> Derivatives:
        terms = _power_of_log_hazard(np.maximum(s, 10 * self._span[0]), self.theta, order)
        total = through(log_sum_exp(terms.value, 1.0, order), terms)
        return after(_power_of_log_hazard(total.value, 1 / self.theta, order), total)


def _power_of_log_u(log_u: Array, power: float, order: int) -> Derivatives:
    """Raise ``p = 1 - u`` to a power, on the scale of ``log u``."""
    log_p = log_complement(log_u, order)
    raised = Derivatives(*(power * part for part in arrays(log_p)))
    return chain(log_complement(raised.value, order), raised)


def _power_of_log_hazard(s: Array, power: float, order: int) -> Derivatives:
    """The same on the scale of the log hazard: slower, but safe in the far tails."""
    mirrored = mirror(s, order)
    return chain(mirror(mirrored.value + np.log(power), order), mirrored)


@dataclass(frozen=True)
class Nelsen12(_PowerTail):
    """``psi(u) = ((1 - u) / u) ** theta``: the copula of the logit link with ``LogSumExp(theta)``.

    It is family 12 of Nelsen (2006). For rare events it becomes ``Gumbel(theta)``.

    Parameters
    ----------
    theta : float
        Above 0; below 1 the copula is only signed.

    Examples
    --------
    >>> Nelsen12(2)([[1 / 4, 1 / 5]]) * 6
    array([1.])
    """

    def under(self, link: object) -> Combiner:
        return LogSumExp(self.theta) if link == Logit() else self

    def log_term(self, values: Array) -> Array:
        return self.theta * log_odds(values, 0).value

    def _pool(self, s: Array, order: int) -> Derivatives:
        odds = log_odds(s, order)
        pooled = through(log_sum_exp(odds.value, self.theta, order), odds)
        return after(Logit().log_hazard(pooled.value, order), pooled)
