"""Copulas known only through their values: that of a predictor, and a numerical attractor."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding
from rareratio.base.types import Array
from rareratio.theory import logscale
from rareratio.theory.copulas.base import Copula, MaxStable
from rareratio.theory.derivatives import Derivatives
from rareratio.theory.differences import differentiate
from rareratio.theory.links import CLogLog, Link, Logit
from rareratio.theory.predictors import LogSumExp, Predictor

#: Values of log n. Any deeper, and the rounding of ``u = 1 - x / n`` would swamp the trend.
_DEPTHS = (12.0, 14.0, 16.0, 18.0)
_TOLERANCE = 1e-5
_NOISE = 1e-7


@dataclass(frozen=True)
class NumericalAttractor(MaxStable):
    """``lim C(u ** (1 / n)) ** n``, extrapolated from n up to 7e7.

    Where it has not settled to a relative 1e-5, its value is NaN and a warning says so.
    """

    copula: Copula

    def check_groups(self, n_groups: int) -> None:
        self.copula.check_groups(n_groups)

    def exchangeable(self, n_groups: int) -> bool:
        return self.copula.exchangeable(n_groups)

    def is_true(self, n_groups: int = 2) -> bool | None:
        return self.copula.is_true(n_groups) or None

    def _pool(self, s: Array, order: int) -> Derivatives:
        result = differentiate(lambda at: self._extrapolate(at)[0], s, order, _NOISE)
        change = self._extrapolate(s)[1]
        unsettled = ~(change <= _TOLERANCE) & ~np.isnan(s).any(axis=0)
        if unsettled.any():
            result.value[unsettled] = np.nan
            text = (
                f"The numerical limit has not converged at {unsettled.sum():,} of {len(change):,} "
                "points, which get NaN. It may not exist, or be approached too slowly to compute."
            )
            warn(Finding("not converged", text))
        return result

    def _extrapolate(self, s: Array) -> tuple[Array, Array]:
        """The estimate from the deepest values, and how far it is from the one before."""
        values = [self.copula.pool(s - depth, 0).value + depth for depth in _DEPTHS]
        before, last = _aitken(*values[:3]), _aitken(*values[1:])
        return last, np.abs(last - before)


def _aitken(first: Array, second: Array, third: Array) -> Array:
    """The end of a sequence whose steps shrink geometrically; if they do not, its last term."""
    step = third - second
    ratio = step / (second - first)
    return np.where((ratio > 0) & (ratio < 0.9), third + step * ratio / (1 - ratio), third)


def has_copula(link: Link, predictor: Predictor) -> bool:
    """Whether G depends on the scores only through their probabilities."""
    return link.support[0] == -np.inf or predictor == LogSumExp(np.inf)


@dataclass(frozen=True)
class Induced(Copula):
    """The signed copula of a link and a detectable predictor (Sei's Theorem 1)."""

    link: Link
    predictor: Predictor

    def __post_init__(self) -> None:
        if not has_copula(self.link, self.predictor):
            raise InputError(
                f"{self.link!r} with {self.predictor!r} has no copula: all scores below "
                f"{self.link.support[0]:g} have the same probability, yet the predictor tells "
                "them apart. Give the model a copula, or a link that is positive everywhere."
            )

    @property
    def attractor(self) -> Copula:
        return NumericalAttractor(self)

    def is_true(self, n_groups: int = 2) -> bool | None:
        if not isinstance(self.predictor, LogSumExp):
            return None
        if self.predictor.tau == np.inf:
            return True
        return self.predictor.tau >= 1 if isinstance(self.link, Logit | CLogLog) else None

    def exchangeable(self, n_groups: int) -> bool:
        return self.predictor.exchangeable(n_groups)

    def log_term(self, values: Array) -> Array | None:
        return self.predictor.log_term(self._scores(values))

    def pool(self, values: Array, order: int) -> Derivatives:
        return self._pool(values, order)  # a predictor need not scale in the tails

    def _pool(self, s: Array, order: int) -> Derivatives:
        return differentiate(self._value, s, order)

    def _value(self, s: Array) -> Array:
        return self.link.log_hazard(self.predictor.pool(self._scores(s), 0).value, 0).value

    def _scores(self, s: Array) -> Array:
        return self.link.score(logscale.log_event(s), -np.exp(s))
