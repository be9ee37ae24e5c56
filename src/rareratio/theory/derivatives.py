"""A value with its first two derivatives, and the chain rules that join them.

Inside this layer the groups come first: scores are (K, n), gradients (K, n) and Hessians
(K, K, n), so that every operation runs along contiguous rows. For a function of one variable,
the three arrays have the same shape.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.types import Array, Mask

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True, eq=False)
class Derivatives:
    """A function at n points. `gradient` is None below order 1, and `hessian` below order 2."""

    value: Array
    gradient: Any = None
    hessian: Any = None


def quiet(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Silence NumPy: on the log scale, overflow and log(0) give the right infinities."""
    return np.errstate(all="ignore")(function)


def by_group(z: Any, name: str = "Scores") -> Array:
    """Turn the caller's (n, K) array into a contiguous (K, n) one."""
    try:
        scores = np.asarray(z, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}.") from None
    if scores.ndim != 2 or scores.shape[1] == 0:
        raise InputError(f"{name} must have shape (rows, groups); got {scores.shape}.")
    return np.ascontiguousarray(scores.T)


def by_row(result: Derivatives) -> Derivatives:
    """Views with the rows first. A derivative that does not exist or overflows becomes 0."""
    if result.gradient is None:
        return result
    hessian = None if result.hessian is None else _finite(result.hessian).T
    return Derivatives(result.value, _finite(result.gradient).T, hessian)


def _finite(values: Array) -> Array:
    flat = values.reshape(-1)
    if flat @ flat < np.inf:  # the quickest pass that notices a NaN or an infinity
        return values
    return np.where(np.isfinite(values), values, 0.0)


def diagonal(hessian: Array) -> Array:
    """A writable (K, n) view of the diagonal of a contiguous (K, K, n) array."""
    groups, _, rows = hessian.shape
    return hessian.reshape(groups * groups, rows)[:: groups + 1]


def outer_plus_diagonal(left: Array, right: Array, along: Array) -> Array:
    """``left right' + diag(along)`` for each of n points."""
    hessian = np.multiply(left[:, None], right, order="C")
    diagonal(hessian)[...] += along
    return hessian


def after(outer: Derivatives, inner: Derivatives) -> Derivatives:
    """A function of one variable, applied to a function of K. Overwrites the Hessian of `inner`."""
    if inner.gradient is None:
        return outer
    hessian = inner.hessian
    if hessian is not None:
        hessian *= outer.gradient
        for row, left in zip(hessian, inner.gradient * outer.hessian, strict=True):
            row += left * inner.gradient
    return Derivatives(outer.value, inner.gradient * outer.gradient, hessian)


def through(outer: Derivatives, margins: Derivatives) -> Derivatives:
    """A function of K variables, each a function of one. Overwrites the Hessian of `outer`."""
    if outer.gradient is None:
        return outer
    hessian = outer.hessian
    if hessian is not None:
        hessian *= margins.gradient
        hessian *= margins.gradient[:, None]
        diagonal(hessian)[...] += outer.gradient * margins.hessian
    return Derivatives(outer.value, outer.gradient * margins.gradient, hessian)


def of_sum(outer: Derivatives, terms: Derivatives) -> Derivatives:
    """A function of one variable, applied to the sum of K functions of one variable each."""
    if terms.gradient is None:
        return outer
    hessian = None
    if terms.hessian is not None:
        left, along = terms.gradient * outer.hessian, terms.hessian * outer.gradient
        hessian = outer_plus_diagonal(left, terms.gradient, along)
    return Derivatives(outer.value, terms.gradient * outer.gradient, hessian)


def chain(outer: Derivatives, inner: Derivatives) -> Derivatives:
    """One function of one variable, applied to another."""
    if inner.gradient is None:
        return outer
    hessian = None
    if inner.hessian is not None:
        hessian = outer.hessian * inner.gradient**2 + outer.gradient * inner.hessian
    return Derivatives(outer.value, outer.gradient * inner.gradient, hessian)


def arrays(result: Derivatives) -> list[Array]:
    """The value and the derivatives that were computed."""
    return [part for part in (result.value, result.gradient, result.hessian) if part is not None]


def only_group(result: Derivatives) -> Derivatives:
    """A function of one variable at (1, n) points, as a function of K = 1."""
    hessian = None if result.hessian is None else result.hessian[None]
    return Derivatives(result.value[0], result.gradient, hessian)


def stacked(parts: Sequence[Derivatives]) -> Derivatives:
    """One function of one variable for each group, as (K, n) arrays."""
    return Derivatives(*map(np.stack, zip(*map(arrays, parts), strict=True)))


def patch(result: Derivatives, where: Mask, other: Derivatives) -> None:
    """Overwrite some points with those of another formula."""
    for mine, theirs in zip(arrays(result), arrays(other), strict=False):
        mine[..., where] = theirs


def least(values: Array) -> float:
    """The least value, NaN aside."""
    return np.fmin.reduce(values, axis=None, initial=np.inf)


def greatest(values: Array) -> float:
    """The greatest value, NaN aside."""
    return np.fmax.reduce(values, axis=None, initial=-np.inf)
