"""Fits along a sequence of penalties, each started from the one before."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rareratio.base.types import Array, Mask
from rareratio.numerics.newton import Solution
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.solver import minimise


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """Fits from the largest `alphas` to the smallest.

    `coef` is (alphas, K, terms) and `intercept` (alphas, K), in the terms' own units; times
    `term_scales`, the slopes are per standard deviation.
    """

    alphas: Array
    coef: Array
    intercept: Array
    log_likelihood: Array
    term_names: tuple[str, ...]
    term_scales: Array


def largest_gradient(objective: Objective, members: Mask, flat: Array) -> float:
    """The L1 weight from which on all slopes are zero."""
    intercepts_only = Penalty.on_slopes(np.zeros_like(members))
    null = minimise(objective, intercepts_only, flat, tolerance=1e-12, warm=True)
    return float(np.abs(null.expansion.gradient[:, 1:][members]).max(initial=1e-12))


def follow(
    objective: Objective, penalties: Iterable[Penalty], start: Array, tolerance: float
) -> Iterator[Solution]:
    """Each fit reuses the last pass of the one before, whose gradient screens out terms."""
    last: Array | Solution = start
    for penalty in penalties:
        last = minimise(objective, penalty, last, tolerance=tolerance, warm=True)
        yield last
