"""What every copula offers. Each is a map from the groups' log hazards to the joint one."""

from abc import abstractmethod
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.theory.combiner import Combiner
from rareratio.theory.derivatives import Derivatives, by_group, quiet, through
from rareratio.theory.logscale import logarithm, relative_to_top


class Copula(Combiner):
    """A signed copula C. The model is ``G = 1 - C(u)``, where ``u = 1 - G1(z)``.

    Forming ``1 - C`` would lose every digit for rare events. So `pool` takes the log hazards
    ``s = log(-log u)`` to ``log(-log C)``, from which both ``log G`` and ``log(1 - G)`` follow
    accurately. It is also the predictor that the copula induces under the cloglog link.

    A new family is a frozen dataclass that defines `_pool`, `attractor` and `is_true`.
    """

    @quiet
    def __call__(self, u: Any) -> Array:
        """``C(u)`` for points of shape (n, K) in the unit cube."""
        points = unit_points(u)
        if len(points) == 1:
            return points[0].copy()
        self.check_groups(len(points))
        return np.exp(-np.exp(self.pool(np.log(-np.log(points)), 0).value))

    @property
    @abstractmethod
    def attractor(self) -> "Copula":
        """The extreme copula that this one becomes as events grow rare."""

    @abstractmethod
    def is_true(self, n_groups: int = 2) -> bool | None:
        """Whether every box has non-negative mass; if not, the copula is only a signed one.

        None means that no closed form tells: `DetectableModel.classify` checks numerically.
        """

    def pool(self, values: Array, order: int) -> Derivatives:
        top, gaps = relative_to_top(values)
        kept = np.clip(top, *self._span)
        gaps += kept
        result = self._pool(gaps, order)
        return Derivatives(result.value + (top - kept), result.gradient, result.hessian)

    @property
    def _span(self) -> tuple[float, float]:
        """Where `_pool` needs the top log hazard. Beyond that, the hazards just scale together."""
        return -100.0, 300.0

    @abstractmethod
    def _pool(self, s: Array, order: int) -> Derivatives: ...


class PlainCopula(Copula):
    """A copula with a formula for ``log C`` in ``log u``, the short way for rows with no event."""

    @abstractmethod
    def log_cdf(self, log_u: Array, order: int) -> Derivatives:
        """``log C`` from (K, n) values of ``log u``."""

    @property
    def least_hazard(self) -> float:
        """`log_cdf` is accurate if no ``-log u`` is below this."""
        return 0.0

    def _pool(self, s: Array, order: int) -> Derivatives:
        log_u = -np.exp(s)
        return logarithm(through(self.log_cdf(log_u, order), Derivatives(log_u, log_u, log_u)))


class MaxStable(Copula):
    """A copula ``exp(-ell(-log u))`` with ell homogeneous of degree one: its own attractor."""

    @property
    def attractor(self) -> Copula:
        return self

    def is_true(self, n_groups: int = 2) -> bool | None:
        return True

    @quiet
    def tail_dependence(self, x: Any) -> Array:
        """The stable tail dependence function ell, at non-negative points of shape (n, K)."""
        hazards = by_group(x, "Points")
        if (hazards < 0).any():
            raise InputError("The stable tail dependence function needs non-negative points.")
        if len(hazards) == 1:
            return hazards[0].copy()
        self.check_groups(len(hazards))
        return np.exp(self.pool(np.log(hazards), 0).value)

    def pool(self, values: Array, order: int) -> Derivatives:
        top, gaps = relative_to_top(values)
        result = self._pool(gaps, order)
        return Derivatives(result.value + top, result.gradient, result.hessian)


def unit_points(u: Any) -> Array:
    """The caller's (n, K) points of the unit cube, as (K, n)."""
    points = by_group(u, "Points")
    outside = (points < 0) | (points > 1)
    if outside.any():
        raise InputError(f"A copula takes values from 0 to 1; got {points[outside][0]:g}.")
    return points


def product_of_margins(log_u: Array, order: int) -> Derivatives:
    """``log C`` under independence."""
    parts: list[Array] = [np.ones(log_u.shape)] if order else []
    parts += [np.zeros((len(log_u), *log_u.shape))] if order == 2 else []
    return Derivatives(log_u.sum(axis=0), *parts)
