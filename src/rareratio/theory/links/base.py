"""What every link offers, derived from the few functions that each one defines."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from rareratio.base.checks import check_number
from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.theory.derivatives import Derivatives, least, patch, quiet
from rareratio.theory.logscale import ln_q_exp

_TINY_HAZARD = 1e-280


class Link(ABC):
    """A distribution function G1 that turns a score into the probability of the event.

    A new link is a frozen dataclass that defines `_log_cdf`, `_log_pdf`, `_log_pdf_derivatives`
    and `_score`, and also `_log_sf` unless it is symmetric about zero. They take float arrays,
    and may overflow or divide by zero freely.
    """

    @property
    def q(self) -> float:
        """The tail index: ``n G1(c_n + d_n z)`` tends to the q-exponential of z."""
        return 1.0

    @property
    def exponential_tail(self) -> bool:
        """Whether ``d_n`` is 1 for every n, so that rarer events only lower the intercepts."""
        return self.q == 1

    @property
    def support(self) -> tuple[float, float]:
        """The scores between which the probability is neither 0 nor 1."""
        return -np.inf, np.inf

    @quiet
    def normalising(self, n: float) -> tuple[float, float]:
        """The constants ``(c_n, d_n)`` that make ``n G1(c_n + d_n z)`` converge."""
        centre, scale = self._normalising(check_number("n", n, 1, strict=True))
        return float(centre), float(scale)

    @quiet
    def cdf(self, z: Any) -> Array:
        """The probability of the event."""
        return self.probability(np.asarray(z, dtype=float))

    @quiet
    def log_cdf(self, z: Any) -> Array:
        """The log probability of the event."""
        return self._log_cdf(np.asarray(z, dtype=float))

    @quiet
    def log_sf(self, z: Any) -> Array:
        """The log probability of no event."""
        return self._log_sf(np.asarray(z, dtype=float))

    @quiet
    def log_pdf(self, z: Any) -> Array:
        """The logarithm of the derivative of `cdf`."""
        return self._log_pdf(np.asarray(z, dtype=float))

    @quiet
    def log_pdf_derivatives(self, z: Any) -> tuple[Array, Array]:
        """The first and second derivatives of `log_pdf`; 0 outside the support."""
        return self._log_pdf_derivatives(np.asarray(z, dtype=float))

    @quiet
    def quantile(self, p: Any) -> Array:
        """The score at which the event has probability `p`."""
        p = np.asarray(p, dtype=float)
        if ((p < 0) | (p > 1)).any():
            raise InputError("Probabilities must lie between 0 and 1.")
        return self._score(np.log(p), np.log1p(-p))

    @quiet
    def score(self, log_p: Any, log_u: Any) -> Array:
        """`quantile` from ``log p`` and ``log(1 - p)``, which is accurate in both tails."""
        return self._score(np.asarray(log_p, dtype=float), np.asarray(log_u, dtype=float))

    def log_likelihood(self, z: Array, event: bool, order: int) -> Derivatives:
        """`log_cdf` or `log_sf` with its derivatives. The caller silences NumPy."""
        value = self._log_cdf(z) if event else self._log_sf(z)
        if order == 0:
            return Derivatives(value)
        slope = np.where(value > -np.inf, np.exp(self._log_pdf(z) - value), 0.0)
        slope = slope if event else -slope
        if order == 1:
            return Derivatives(value, slope)
        return Derivatives(value, slope, slope * (self._log_pdf_derivatives(z)[0] - slope))

    def log_hazard(self, z: Array, order: int) -> Derivatives:
        """``log(-log(1 - G1(z)))`` with its derivatives: the scale on which copulas work."""
        survival = self.log_likelihood(z, False, order)
        hazard = -survival.value
        slope = survival.gradient / survival.value if order else None
        curvature = survival.hessian / survival.value - slope * slope if order == 2 else None  # type: ignore[operator]
        result = Derivatives(np.log(hazard), slope, curvature)
        if least(hazard) < _TINY_HAZARD:
            rare = hazard < _TINY_HAZARD
            patch(result, rare, self.log_likelihood(z[rare], True, order))
        return result

    def probability(self, z: Array) -> Array:
        return np.exp(self._log_cdf(z))

    def _log_sf(self, z: Array) -> Array:
        return self._log_cdf(-z)

    def _normalising(self, n: float) -> tuple[Any, Any]:
        return ln_q_exp(-np.log(n), self.q), np.power(n, self.q - 1)

    @abstractmethod
    def _log_cdf(self, z: Array) -> Array: ...

    @abstractmethod
    def _log_pdf(self, z: Array) -> Array: ...

    @abstractmethod
    def _log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def _score(self, log_p: Array, log_u: Array) -> Array: ...
