"""A quadratic model of the loss: its minimum under an L1 penalty, and its inverse curvature."""

import numpy as np
from scipy.linalg import lapack

from rareratio.base.types import Array

#: Curvature below this, relative to the diagonal, is rounding error.
_FLOOR = 1e-13


def newton_step(hessian: Array, gradient: Array, coef: Array, l1: Array) -> Array:
    """Minimise ``gradient @ d + d @ hessian @ d / 2 + l1 @ abs(coef + d)`` over d.

    Negative curvature is reflected first, so the step goes downhill on a non-convex loss too.
    """
    diagonal = np.abs(hessian.diagonal())
    unit = 1 / np.sqrt(np.maximum(diagonal, 1e-16 * diagonal.max() + 1e-200))
    matrix = hessian * unit
    matrix *= unit[:, None]
    matrix.flat[:: len(unit) + 1] += _FLOOR
    factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)
    if failed:
        matrix = _reflected(matrix)
    if not l1.any():
        if failed:
            return -unit * _solve(matrix, gradient * unit)
        return -unit * lapack.dpotrs(factor, gradient * unit, lower=True)[0]
    start = coef / unit
    end = _active_set(matrix, gradient * unit, start, l1 * unit)
    return np.where(end == 0, -coef, (end - start) * unit)


def invert(information: Array) -> Array:
    """The inverse. Directions that the data do not determine get an enormous variance."""
    unit = 1 / np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-100))
    matrix = information * unit * unit[:, None]
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        values, vectors = np.linalg.eigh(matrix)
        return (vectors / np.maximum(values, 1e-16)) @ vectors.T * unit * unit[:, None]
    root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    root *= unit
    lower = lapack.dlauum(root, lower=True, overwrite_c=True)[0]
    inverse = lower + lower.T
    inverse.flat[:: len(unit) + 1] /= 2
    return inverse


def exceeds(matrix: Array, least: float) -> bool:
    """Whether every eigenvalue is above `least`, at a tenth of the cost of finding them."""
    return not lapack.dpotrf(matrix - least * np.eye(len(matrix)), overwrite_a=True, clean=False)[1]


def _reflected(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    sizes = np.abs(values)
    return (vectors * np.maximum(sizes, 1e-11 * max(sizes.max(), 1.0))) @ vectors.T


def _solve(matrix: Array, right: Array) -> Array:
    _, solution, failed = lapack.dposv(matrix, right, lower=True)
    return np.linalg.solve(_reflected(matrix), right) if failed else solution


def _active_set(matrix: Array, gradient: Array, start: Array, l1: Array) -> Array:
    """Guess the signs, solve for them, and mend the guess. Every move lowers the objective.

    Unlike coordinate descent this ends on the exact minimum, however correlated the terms are.
    """
    coef, slope, smooth = start, gradient, l1 == 0
    solved = False
    for _ in range(50 + 4 * len(start)):
        sign = np.sign(coef)
        entering = (sign == 0) & (np.abs(slope) > l1 * (1 + 1e-10)) & ~smooth
        if solved and not entering.any():
            break
        sign[entering] = -np.sign(slope[entering])
        while True:
            active = (smooth | (sign != 0)).nonzero()[0]
            move = np.zeros(len(coef))
            if len(active):
                signed = (slope + l1 * sign)[active]
                move[active] = -_solve(matrix.take(active, 0).take(active, 1), signed)
            mistaken = entering & (move * sign < 0)
            if not mistaken.any():
                break
            sign[mistaken] = 0
        if solved and not sign[entering].any():
            break
        end, solved = _advance(matrix, slope, coef, move, l1)
        coef, slope = end, slope + matrix @ (end - coef)
    return coef


def _advance(
    matrix: Array, slope: Array, coef: Array, move: Array, l1: Array
) -> tuple[Array, bool]:
    """Follow the move without changing a sign, and say whether all of it was taken."""
    end = coef + move
    crossing = (end * coef < 0) & (l1 > 0)
    if not crossing.any():
        return end, True
    end[crossing] = 0.0
    change = end - coef
    if change @ (slope + matrix @ change / 2) + l1 @ (np.abs(end) - np.abs(coef)) >= 0:
        fractions = -coef[crossing] / move[crossing]
        end = coef + fractions.min() * move
        end[crossing.nonzero()[0][fractions.argmin()]] = 0.0
    return end, False
