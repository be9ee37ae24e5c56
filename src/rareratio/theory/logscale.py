"""Elementary functions that keep their relative accuracy in both tails."""

from typing import Any

import numpy as np

from rareratio.base.types import Array
from rareratio.theory.derivatives import (
    Derivatives,
    greatest,
    least,
    outer_plus_diagonal,
    quiet,
)

#: The exponential of anything within this of zero is an ordinary double, with room for sums.
EXP_RANGE = 690.0
LOG_HALF = -0.6931471805599453


def log1mexp(a: Array) -> Array:
    """``log(1 - exp(a))`` for ``a <= 0``."""
    return log_complement(a, 0).value


def log_complement(a: Array, order: int) -> Derivatives:
    """`log1mexp` with its derivatives. Going through the odds needs no branch."""
    odds = 1 / np.expm1(np.abs(a))
    value = -np.log1p(odds)
    if order == 0:
        return Derivatives(value)
    slope = -odds
    return Derivatives(value, slope, slope * (1 + odds) if order == 2 else None)


def softplus(a: Array) -> Array:
    """``log(1 + exp(a))``."""
    if greatest(a) < EXP_RANGE:
        return np.log1p(np.exp(a))
    return np.where(a < EXP_RANGE, np.log1p(np.exp(a)), a)


def log_hazard(log_p: Array, log_u: Array) -> Array:
    """``log(-log u)``, where ``p + u = 1``."""
    return np.where(log_p < -37, log_p, np.log(-log_u))


def log_event(s: Array) -> Array:
    """``log(1 - exp(-exp(s)))``: the log probability that goes with a log hazard."""
    return np.where(s < -37, s, log1mexp(-np.exp(s)))


def log_odds(s: Array, order: int) -> Derivatives:
    """``log(expm1(exp(s)))``: the log-odds that go with a log hazard."""
    tails = least(s) < -EXP_RANGE or greatest(s) > 6
    hazard = np.exp(np.maximum(s, -EXP_RANGE) if tails else s)
    odds = np.expm1(hazard)
    value = np.log(odds)
    if tails:
        value = np.where(s < -37, s, np.where(s > 6, hazard, value))
    if order == 0:
        return Derivatives(value)
    ratio = hazard / odds
    slope = hazard + ratio
    return Derivatives(value, slope, slope * (1 - ratio) if order == 2 else None)


def mirror(s: Array, order: int) -> Derivatives:
    """``log(-log p)`` from ``s = log(-log(1 - p))``, and so its own inverse."""
    hazard = np.exp(s)
    odds = 1 / np.expm1(hazard)
    other = np.log1p(odds)
    rare, sure = s < -37, hazard > 37
    value = np.where(sure, -hazard, np.log(np.where(rare, -s, other)))
    if order == 0:
        return Derivatives(value)
    slope = np.where(sure, -hazard, np.where(rare, 1 / s, -hazard * odds / other))
    if order == 1:
        return Derivatives(value, slope)
    curvature = np.where(sure, 1.0, np.where(rare, -slope, 1 - hazard * (1 + odds) - slope))
    return Derivatives(value, slope, slope * curvature)


def logarithm(result: Derivatives) -> Derivatives:
    """The logarithm of the size of a function of K variables. Overwrites its Hessian."""
    value = np.log(np.abs(result.value))
    if result.gradient is None:
        return Derivatives(value)
    inverse = 1 / result.value
    gradient, hessian = result.gradient * inverse, result.hessian
    if hessian is not None:
        hessian *= inverse
        for row, left in zip(hessian, gradient, strict=True):
            row -= left * gradient
    return Derivatives(value, gradient, hessian)


def relative_to_top(z: Array) -> tuple[Array, Array]:
    """The greatest of K scores, and each score less that. Equal infinities differ by 0."""
    top = z.max(axis=0)
    gaps = z - top
    if not np.isfinite(top).all():
        gaps[z == top] = 0.0
    return top, gaps


def log_sum_exp(z: Array, tau: float, order: int) -> Derivatives:
    """``log(sum(exp(tau z))) / tau`` over the groups, for ``0 < tau <= inf``."""
    top, gaps = relative_to_top(z)
    if tau == np.inf:
        shares = (gaps == 0).astype(float)
    else:
        if tau != 1:
            gaps *= tau
        shares = np.exp(gaps, out=gaps)
    total = shares.sum(axis=0)
    value = top if tau == np.inf else top + np.log(total) * (1 / tau)
    if order == 0:
        return Derivatives(value)
    shares *= 1 / total
    if order == 1:
        return Derivatives(value, shares)
    if tau == np.inf:
        return Derivatives(value, shares, np.zeros((len(z), *z.shape)))
    along = tau * shares
    return Derivatives(value, shares, outer_plus_diagonal(-along, shares, along))


@quiet
def log_exp_q(z: Any, q: float) -> Array:
    """The logarithm of the q-exponential, which is infinite outside its domain."""
    z = np.asarray(z, dtype=float)
    return z.copy() if q == 1 else np.log1p(np.maximum((1 - q) * z, -1.0)) / (1 - q)


@quiet
def exp_q(z: Any, q: float) -> Array:
    """The q-exponential ``max(1 + (1 - q) z, 0) ** (1 / (1 - q))``; at ``q = 1`` it is `exp`.

    >>> exp_q([-1.0, 0.5, 1.0], q=2)
    array([0.5, 2. , inf])
    """
    return np.exp(log_exp_q(z, q))


def ln_q_exp(a: Any, q: float) -> Array:
    """The q-logarithm of ``exp(a)``."""
    return a if q == 1 else np.expm1((1 - q) * a) / (1 - q)


@quiet
def ln_q(y: Any, q: float) -> Array:
    """The q-logarithm ``(y ** (1 - q) - 1) / (1 - q)``, the inverse of `exp_q`.

    >>> ln_q([0.5, 2.0], q=2)
    array([-1. ,  0.5])
    """
    return ln_q_exp(np.log(y), q)


def log_exp_q_derivatives(z: Array, q: float, order: int) -> Derivatives:
    """`log_exp_q` with its derivatives, which are 0 outside its domain."""
    value = log_exp_q(z, q)
    if order == 0:
        return Derivatives(value)
    if q == 1:
        return Derivatives(value, np.ones(z.shape), np.zeros(z.shape) if order == 2 else None)
    base = 1 + (1 - q) * z
    slope = np.where(base > 0, 1 / base, 0.0)
    return Derivatives(value, slope, (q - 1) * slope**2 if order == 2 else None)
