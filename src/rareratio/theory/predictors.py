"""Predictors: rules that pool the K scores into one, before the link."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.checks import check_number
from rareratio.base.types import Array
from rareratio.theory.combiner import Combiner, Shape
from rareratio.theory.derivatives import Derivatives, by_group, quiet
from rareratio.theory.differences import call_each, call_rows, check_callable, differentiate
from rareratio.theory.logscale import log_sum_exp

__all__ = ["Custom", "LogSumExp", "Predictor", "QuasiLinear"]


class Predictor(Combiner):
    """A function Q of the K scores. The model is ``G1(Q(z))``."""

    @quiet
    def __call__(self, z: Any) -> Array:
        """``Q(z)`` for scores of shape (n, K)."""
        return self.pool(by_group(z), 0).value


@dataclass(frozen=True)
class LogSumExp(Predictor):
    """``Q(z) = log(sum(exp(tau z))) / tau``, a smooth maximum.

    With the logit link this is the quasi-linear logistic model of Omae, Komori and Eguchi (2017).

    Parameters
    ----------
    tau : float, default 1
        Above 0; ``inf`` gives the maximum. At 1, under the logit link, the groups' odds add up.
        Near 0, Q is the mean score plus ``log(K) / tau``.

    Examples
    --------
    >>> np.exp(LogSumExp(1)(np.log([[2.0, 3.0]])))
    array([5.])
    >>> LogSumExp(np.inf)([[2.0, 3.0]])
    array([3.])
    """

    tau: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "tau", check_sharpness("tau", self.tau))

    def pool(self, values: Array, order: int) -> Derivatives:
        return log_sum_exp(values, self.tau, order)

    def shapes(self, n_groups: int) -> tuple[Shape, ...]:
        return (Shape("tau", 0.05, 50.0),)

    def log_term(self, values: Array) -> Array | None:
        return self.tau * values if self.tau < np.inf else None


@dataclass(frozen=True)
class QuasiLinear(Predictor):
    """``Q(z) = phi_inverse(sum(phi(z)))``, which is detectable for every valid `phi`.

    Parameters
    ----------
    phi, phi_inverse : callable
        A continuous function that increases strictly from 0 to infinity, and its inverse.
        Both act on each entry of an array. Derivatives are taken numerically.

    Examples
    --------
    >>> softplus = QuasiLinear(lambda z: np.log1p(np.exp(z)), lambda t: np.log(np.expm1(t)))
    >>> np.exp(softplus([[0.0, 0.0]]))
    array([3.])
    """

    phi: Callable[[Array], Any]
    phi_inverse: Callable[[Array], Any]

    def __post_init__(self) -> None:
        check_callable(phi=self.phi, phi_inverse=self.phi_inverse)

    def pool(self, values: Array, order: int) -> Derivatives:
        return differentiate(self._value, values, order)

    def log_term(self, values: Array) -> Array:
        return np.log(call_each("phi", self.phi, values))

    def _value(self, z: Array) -> Array:
        terms = call_each("phi", self.phi, z)
        terms[z == -np.inf] = 0.0
        total, top = terms.sum(axis=0), z.max(axis=0)
        value = call_each("phi_inverse", self.phi_inverse, total)
        lost = np.isinf(value) | (total < 1e-290) | np.isinf(top)
        value[lost] = top[lost]
        # Where phi leaves the doubles, Q keeps the lead over the top score that it has further in.
        far = lost & (np.abs(top) > 1e-3) & (np.abs(top) < 1e15)
        if far.any():
            value[far] = self._value(z[:, far] - top[far] / 2) + top[far] / 2
        return value


@dataclass(frozen=True)
class Custom(Predictor):
    """Any function of the scores. `DetectableModel.classify` tells whether it is detectable.

    Parameters
    ----------
    function : callable
        From scores of shape (n, K) to shape (n,). Derivatives are taken numerically.

    Examples
    --------
    >>> Custom(lambda z: z.mean(axis=1))([[1.0, 3.0]])
    array([2.])
    """

    function: Callable[[Array], Any]

    def __post_init__(self) -> None:
        check_callable(function=self.function)

    def pool(self, values: Array, order: int) -> Derivatives:
        return differentiate(lambda z: call_rows("function", self.function, z), values, order)

    def exchangeable(self, n_groups: int) -> bool:
        return False


def check_sharpness(name: str, value: Any) -> float:
    """A positive number; infinity turns a smooth maximum into the maximum."""
    infinite = isinstance(value, float) and value == np.inf
    return np.inf if infinite else check_number(name, value, 0, strict=True)
