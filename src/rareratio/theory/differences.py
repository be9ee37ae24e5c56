"""Users' own functions: calling them safely, and differentiating them numerically."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.theory.derivatives import Derivatives

EPSILON = float(np.finfo(float).eps)

#: The error of the gradient is least at a step of noise^(1/3), and the Hessian's at noise^(1/4).
_STEP_POWER = 0.28


def check_callable(**functions: object) -> None:
    """Refuse arguments that are not functions."""
    for name, function in functions.items():
        if not callable(function):
            raise InputError(f"{name} must be a function of NumPy arrays; got {function!r}.")


def call_each(name: str, function: Callable[[Array], Any], values: Array) -> Array:
    """Apply a function that acts on each number by itself."""
    return _shaped(name, function(values.copy()), values.shape, values.shape)


def call_rows(name: str, function: Callable[[Array], Any], values: Array) -> Array:
    """Apply a function from (n, K) to (n,) to values that are stored as (K, n)."""
    return _shaped(name, function(values.copy().T), values.T.shape, values.shape[1:])


def _shaped(name: str, result: Any, given: tuple[int, ...], wanted: tuple[int, ...]) -> Array:
    values = np.array(result, dtype=float)
    if values.shape != wanted:
        raise InputError(
            f"Given an array of shape {given}, {name} must return one of shape {wanted}; "
            f"it returned {values.shape}."
        )
    return values


def differentiate(
    function: Callable[[Array], Array], at: Array, order: int, noise: Any = EPSILON
) -> Derivatives:
    """Central differences of a map from (K, n) to (n,), whose values have rounding `noise`."""
    value = function(at)
    if order == 0:
        return Derivatives(value)
    step = np.maximum(noise, EPSILON * np.abs(value)) ** _STEP_POWER
    step = np.where(np.isfinite(step), step, 1.0)

    def moved(sign: int, *groups: int) -> Array:
        point = at.copy()
        point[list(groups)] += sign * step
        return function(point)

    groups = range(len(at))
    up, down = (np.stack([moved(sign, k) for k in groups]) for sign in (1, -1))
    gradient = (up - down) / (2 * step)
    if order == 1:
        return Derivatives(value, gradient)
    hessian = np.empty((len(at), *at.shape))
    hessian[groups, groups] = curvatures = (up + down - 2 * value) / step**2
    for j, k in combinations(groups, 2):
        both = (moved(1, j, k) + moved(-1, j, k) - 2 * value) / step**2
        hessian[j, k] = hessian[k, j] = (both - curvatures[j] - curvatures[k]) / 2
    return Derivatives(value, gradient, hessian)
