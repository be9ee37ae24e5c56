"""The max-stable copulas whose stable tail dependence function is a sum of terms."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from rareratio.base.checks import check_number
from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.theory.combiner import Shape
from rareratio.theory.copulas.base import MaxStable
from rareratio.theory.derivatives import Derivatives, diagonal, outer_plus_diagonal
from rareratio.theory.logscale import log_sum_exp, logarithm
from rareratio.theory.predictors import check_sharpness

_MOST_GALAMBOS_GROUPS = 12


@dataclass(frozen=True)
class Tawn(MaxStable):
    """The asymmetric logistic copula, ``ell = sum((1 - w) x) + sum((w x) ** theta) ** (1/theta)``.

    Parameters
    ----------
    theta : float
        Above 0; below 1 the copula is only signed. Infinity gives Marshall and Olkin's copula.
    w : float or sequence of float
        The part of each group's hazard that is shared, from 0 to 1. One number serves any K.

    Examples
    --------
    >>> Tawn(2, w=[1, 0.5]).tail_dependence([[3.0, 8.0]])
    array([9.])
    """

    theta: float
    w: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", check_sharpness("theta", self.theta))
        several = isinstance(self.w, Iterable)
        w = tuple(check_number("w", each, 0, 1) for each in (self.w if several else [self.w]))
        object.__setattr__(self, "w", w if several else w[0])

    def check_groups(self, n_groups: int) -> None:
        if isinstance(self.w, tuple) and len(self.w) != n_groups:
            raise InputError(
                f"Tawn needs one weight for each group: w has {len(self.w)}, "
                f"and there are {n_groups} groups."
            )

    def exchangeable(self, n_groups: int) -> bool:
        return self.theta == 1 or len(np.unique(self.w)) == 1

    def is_true(self, n_groups: int = 2) -> bool:
        w = self.w if isinstance(self.w, tuple) else [self.w] * n_groups
        return self.theta >= 1 or int(np.count_nonzero(w)) < 2

    def shapes(self, n_groups: int) -> tuple[Shape, ...]:
        return (Shape("theta", 0.1, 50.0),)

    def _pool(self, s: Array, order: int) -> Derivatives:
        w = np.reshape(self.w, (-1, 1))
        private = (1 - w) * np.exp(s)
        norm = log_sum_exp(s + np.log(w), self.theta, min(order, 1))
        shared = np.exp(norm.value)
        value = private.sum(axis=0) + shared
        if order == 0:
            return Derivatives(np.log(value))
        parts = shared * norm.gradient
        hessian = None
        if order == 2:
            theta = self.theta if self.theta < np.inf else 0.0  # a kink has no curvature
            along = private + theta * parts
            hessian = outer_plus_diagonal((1 - theta) * parts, norm.gradient, along)
        return logarithm(Derivatives(value, private + parts, hessian))


@dataclass(frozen=True)
class Galambos(MaxStable):
    """The negative logistic copula; for two groups, ``ell = x1 + x2 - |x|_(-theta)``.

    It has a term for each set of groups, and takes at most 12.

    Parameters
    ----------
    theta : float
        Above 0. Near 0 it is independence, and large values approach `Comonotone`.

    Examples
    --------
    >>> Galambos(1).tail_dependence([[2.0, 2.0]])
    array([3.])
    """

    theta: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", check_number("theta", self.theta, 0, strict=True))

    def check_groups(self, n_groups: int) -> None:
        if n_groups > _MOST_GALAMBOS_GROUPS:
            raise InputError(
                f"Galambos takes at most {_MOST_GALAMBOS_GROUPS} groups, as its cost doubles with "
                f"each; got {n_groups}. Gumbel is similar and takes any number."
            )

    def shapes(self, n_groups: int) -> tuple[Shape, ...]:
        return (Shape("theta", 0.05, 50.0),)

    def _pool(self, s: Array, order: int) -> Derivatives:
        # A group adds about x ** (1 + theta) beside a top hazard of 1, so this floor is unseen.
        theta, s = self.theta, np.maximum(s, -50 / (1 + self.theta))
        hazards, powers = np.exp(s), np.exp(-theta * s)
        value = hazards.sum(axis=0)
        slopes: Any = 0.0
        curvatures: Any = 0.0
        for members, signs in _subsets(len(s)):
            sums = members @ powers
            terms = np.exp(np.log(sums) / -theta)
            value += signs @ terms
            if order >= 1:
                terms /= sums
                slopes += (members.T * signs) @ terms
            if order == 2:
                terms /= sums
                curvatures += (members.T[:, None] * members.T * signs * (1 + theta)) @ terms
        if order == 0:
            return Derivatives(np.log(value))
        shared = powers * slopes
        hessian = None
        if order == 2:
            hessian = curvatures
            hessian *= powers
            hessian *= powers[:, None]
            diagonal(hessian)[...] += hazards - theta * shared
        return logarithm(Derivatives(value, hazards + shared, hessian))


@cache
def _subsets(n_groups: int) -> list[tuple[Array, Array]]:
    """The sets of two groups or more, as rows of 0 and 1 with their signs, in batches."""
    rows = np.array([row for row in product((0.0, 1.0), repeat=n_groups) if sum(row) > 1])
    return [
        (part, -((-1) ** part.sum(axis=1))) for part in np.array_split(rows, len(rows) // 32 + 1)
    ]


@dataclass(frozen=True)
class HuslerReiss(MaxStable):
    """The limit of ever more strongly correlated normal pairs; for two groups only.

    ``ell = x1 Phi(lam + r) + x2 Phi(lam - r)``, where ``r = log(x1 / x2) / (2 lam)``.

    Parameters
    ----------
    lam : float
        Above 0. Near 0 it is `Comonotone`, and large values approach independence.

    Examples
    --------
    >>> HuslerReiss(1).tail_dependence([[1.0, 1.0]]).round(4)
    array([1.6827])
    """

    lam: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "lam", check_number("lam", self.lam, 0, strict=True))

    def check_groups(self, n_groups: int) -> None:
        if n_groups > 2:
            raise InputError(
                f"HuslerReiss takes 2 groups; got {n_groups}. Gumbel is similar and takes any "
                "number."
            )

    def shapes(self, n_groups: int) -> tuple[Shape, ...]:
        return (Shape("lam", 0.02, 5.0),)

    def _pool(self, s: Array, order: int) -> Derivatives:
        hazards = np.exp(s)
        limits = self.lam + (s - s[::-1]) / (2 * self.lam)
        parts = hazards * special.ndtr(limits)
        hessian = None
        if order == 2:
            cross = np.exp(s[0] - limits[0] ** 2 / 2) / (np.sqrt(8 * np.pi) * self.lam)
            hessian = np.array([[parts[0] + cross, -cross], [-cross, parts[1] + cross]])
        return logarithm(Derivatives(parts.sum(axis=0), parts if order else None, hessian))
