"""Copulas that users write down themselves. Derivatives and limits are taken numerically."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.types import Array, Mask
from rareratio.theory.copulas.base import Copula, MaxStable
from rareratio.theory.copulas.numerical import NumericalAttractor
from rareratio.theory.derivatives import Derivatives
from rareratio.theory.differences import (
    EPSILON,
    call_each,
    call_rows,
    check_callable,
    differentiate,
)

_ROUNDING = 1e-9


class _FromValues(Copula):
    """A copula given as a function of u, which near 1 holds only a few digits of ``1 - u``."""

    @property
    def attractor(self) -> Copula:
        return NumericalAttractor(self)

    def is_true(self, n_groups: int = 2) -> bool | None:
        return None

    @property
    def _span(self) -> tuple[float, float]:
        # Below a hazard of 2e-9, scaling down from there is more accurate than the formula.
        return -20.0, 300.0

    @abstractmethod
    def _cdf(self, u: Array) -> Array: ...

    def _pool(self, s: Array, order: int) -> Derivatives:
        return differentiate(self._value, s, order, EPSILON * (1 + np.exp(-s.max(axis=0))))

    def _value(self, s: Array) -> Array:
        u = np.exp(-np.exp(s))
        c = self._cdf(u)
        c[np.isnan(c) & (u.min(axis=0) < 1e-15)] = 0.0  # formulas break down on the way to 0 / 0
        _refuse(~((c >= -_ROUNDING) & (c <= 1 + _ROUNDING)), u, c, "lie between 0 and 1")
        return np.log(-np.log(np.clip(c, 0.0, 1.0)))


def _refuse(wrong: Mask, points: Array, values: Array, demand: str) -> None:
    wrong &= ~np.isnan(points).any(axis=0)
    if wrong.any():
        row = int(np.argmax(wrong))
        point = ", ".join(f"{value:.6g}" for value in points[:, row])
        raise InputError(
            f"The copula's function must {demand}, but at ({point}) it is {values[row]:.6g}."
        )


@dataclass(frozen=True)
class Archimedean(_FromValues):
    """``C = inverse(sum(generator(u)))``, for any number of groups.

    Parameters
    ----------
    generator, inverse : callable
        A function that falls from infinity at 0 to 0 at 1, and its inverse. Both act on each
        entry of an array.

    Examples
    --------
    The Ali-Mikhail-Haq copula with parameter 0.5:

    >>> amh = Archimedean(lambda u: np.log(0.5 + 0.5 / u), lambda t: 0.5 / (np.exp(t) - 0.5))
    >>> 7 * amh([[0.5, 0.5]])
    array([2.])
    """

    generator: Callable[[Array], Any]
    inverse: Callable[[Array], Any]

    def __post_init__(self) -> None:
        check_callable(generator=self.generator, inverse=self.inverse)

    def log_term(self, values: Array) -> Array:
        return np.log(call_each("generator", self.generator, np.exp(-np.exp(values))))

    def _cdf(self, u: Array) -> Array:
        total = call_each("generator", self.generator, u).sum(axis=0)
        return call_each("inverse", self.inverse, total)


@dataclass(frozen=True)
class Custom(_FromValues):
    """Any signed copula. `DetectableModel.classify` tells whether it really is one.

    Parameters
    ----------
    function : callable
        From points of the unit cube, of shape (n, K), to shape (n,).

    Examples
    --------
    The Farlie-Gumbel-Morgenstern copula with parameter 1:

    >>> fgm = Custom(lambda u: u.prod(axis=1) * (1 + (1 - u).prod(axis=1)))
    >>> fgm([[0.5, 0.5]])
    array([0.3125])
    """

    function: Callable[[Array], Any]

    def __post_init__(self) -> None:
        check_callable(function=self.function)

    def exchangeable(self, n_groups: int) -> bool:
        return False

    def _cdf(self, u: Array) -> Array:
        return call_rows("function", self.function, u)


@dataclass(frozen=True)
class ExtremeValue(MaxStable):
    """``C = exp(-tail_function(-log u))``, accurate however rare the event.

    Parameters
    ----------
    tail_function : callable
        The stable tail dependence function, from hazards of shape (n, K) to shape (n,).
        Doubling all hazards must double it.

    Examples
    --------
    >>> euclidean = ExtremeValue(lambda x: np.sqrt((x**2).sum(axis=1)))
    >>> euclidean.tail_dependence([[3.0, 4.0]])
    array([5.])
    """

    tail_function: Callable[[Array], Any]

    def __post_init__(self) -> None:
        check_callable(tail_function=self.tail_function)

    def check_groups(self, n_groups: int) -> None:
        # Only points whose top hazard is 1 are ever passed, so a fault would go unseen.
        x = np.linspace(1.0, 0.4, n_groups)[:, None] * [1.0, 0.25]
        whole, quarter = call_rows("tail_function", self.tail_function, x)
        if not np.isclose(whole, 4 * quarter, rtol=1e-6):
            raise InputError(
                "tail_function must be homogeneous of degree one, but a quarter of the hazards "
                f"takes it from {whole:.6g} to {quarter:.6g}. copulas.Custom takes any copula."
            )

    def exchangeable(self, n_groups: int) -> bool:
        return False

    def is_true(self, n_groups: int = 2) -> bool | None:
        return None

    def _pool(self, s: Array, order: int) -> Derivatives:
        return differentiate(self._value, s, order)

    def _value(self, s: Array) -> Array:
        x = np.exp(s)
        value = call_rows("tail_function", self.tail_function, x)
        broken = np.isnan(value)
        if broken.any():  # formulas with ratios of hazards break down at 0
            nudged = np.maximum(x[:, broken], 1e-30)
            value[broken] = call_rows("tail_function", self.tail_function, nudged)
        _refuse(~(value >= 0), x, value, "not be negative")
        return np.log(value)
