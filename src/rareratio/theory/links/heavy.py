"""Symmetric links whose tails fall as a power, so that their limit has ``q > 1``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from rareratio.base.checks import check_number
from rareratio.base.types import Array
from rareratio.theory.links.base import Link


def _from_tail(z: Array, log_tail: Array) -> Array:
    """The log distribution function of a symmetric law, given its smaller tail."""
    return np.where(z < 0, log_tail, np.log1p(-np.exp(log_tail)))


def _student_log_pdf(z: Array, df: float) -> Array:
    size = np.abs(z) / np.sqrt(df)
    spread = np.where(size < 1e100, np.log1p(size * size), 2 * np.log(size))
    return -(df + 1) / 2 * spread - np.log(df) / 2 - special.betaln(df / 2, 0.5)


def _student_log_pdf_derivatives(z: Array, df: float) -> tuple[Array, Array]:
    inverse = 1 / (df + z * z)
    return -(df + 1) / (df / z + z), (df + 1) * inverse * (1 - 2 * df * inverse)


@dataclass(frozen=True)
class Cauchit(Link):
    """The Cauchy distribution function, which forgives events at very low scores; ``q = 2``.

    >>> Cauchit().cdf([-1.0, 0.0])
    array([0.25, 0.5 ])
    """

    @property
    def q(self) -> float:
        return 2.0

    def probability(self, z: Array) -> Array:
        return np.arctan2(1, -z) / np.pi

    def _log_cdf(self, z: Array) -> Array:
        tail = self.probability(-np.abs(z))
        return np.where(z < 0, np.log(tail), np.log1p(-tail))

    def _log_pdf(self, z: Array) -> Array:
        return _student_log_pdf(z, 1.0)

    def _log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        return _student_log_pdf_derivatives(z, 1.0)

    def _score(self, log_p: Array, log_u: Array) -> Array:
        tail = np.exp(np.minimum(log_p, log_u))
        size = np.where(tail < 0.25, 1 / np.tan(np.pi * tail), np.tan(np.pi * (0.5 - tail)))
        return np.copysign(size, log_p - log_u)

    def _normalising(self, n: float) -> tuple[Any, Any]:
        return -n / np.pi, n / np.pi


@dataclass(frozen=True)
class StudentT(Link):
    """Student's t distribution function (the "robit" link); ``q = 1 + 1 / df``.

    Parameters
    ----------
    df : float
        Degrees of freedom, above 0. One gives `Cauchit`, and many give nearly `Probit`.

    Examples
    --------
    >>> StudentT(4).q
    1.25
    """

    df: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "df", check_number("df", self.df, 0, strict=True))

    @property
    def q(self) -> float:
        return 1 + 1 / self.df

    def _log_cdf(self, z: Array) -> Array:
        return _from_tail(z, self._log_tail(np.abs(z)))

    def _log_tail(self, size: Array) -> Array:
        log_tail = np.asarray(np.log(special.stdtr(self.df, -size)))
        far = (log_tail < -600) | (size > 1e100)
        if far.any():  # the incomplete beta function as a series, whose factors cannot underflow
            df, size = self.df, size[far]
            series = special.hyp2f1(1, 0.5, df / 2 + 1, -df / size**2)
            log_tail[far] = self._log_pdf(size) + np.log((size / df + 1 / size) * series)
            log_tail[np.isnan(log_tail) & far] = -np.inf
        return log_tail

    def _log_pdf(self, z: Array) -> Array:
        return _student_log_pdf(z, self.df)

    def _log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        return _student_log_pdf_derivatives(z, self.df)

    def _score(self, log_p: Array, log_u: Array) -> Array:
        log_tail = np.minimum(log_p, log_u)
        size = np.asarray(np.abs(special.stdtrit(self.df, np.exp(log_tail))))
        far = log_tail < -30
        if far.any():
            size[far] = self._far_size(log_tail[far])
        return np.copysign(size, log_p - log_u)

    def _far_size(self, log_tail: Array) -> Array:
        """Newton's method on the log-log scale, where the tail is concave and nearly straight."""
        size = np.exp((self._log_tail_constant() - log_tail) / self.df)
        for _ in range(40):
            found = self._log_tail(size)
            step = np.nan_to_num((found - log_tail) * np.exp(found - self._log_pdf(size)) / size)
            size = size * np.exp(step)
            if np.abs(step).max() < 1e-12:
                break
        return size

    def _log_tail_constant(self) -> float:
        return (self.df / 2 - 1) * np.log(self.df) - special.betaln(self.df / 2, 0.5)

    def _normalising(self, n: float) -> tuple[Any, Any]:
        size = np.exp((self._log_tail_constant() + np.log(n)) / self.df)
        return -size, size / self.df
