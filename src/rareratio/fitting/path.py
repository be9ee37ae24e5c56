"""Fits along a sequence of penalties, each started from the one before."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.checks import check_count, check_weights
from rareratio.base.types import Array, Mask
from rareratio.fitting.components import best_start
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


def alpha_grid(
    objective: Objective, members: Mask, flat: Array, alphas: Any, l1_ratio: float
) -> Array:
    """The listed `alphas` in falling order, or so many from where the first slope enters."""
    if np.ndim(alphas):
        return -np.sort(-check_weights("alphas", alphas, np.size(alphas)))
    rows = objective.rows
    top = largest_gradient(objective, members, flat) / rows.totals.weight.sum()
    bottom = 1e-3 if len(rows) > members.shape[1] else 1e-2
    steps = np.geomspace(1, bottom, check_count("alphas", alphas))
    return top / max(l1_ratio, 1e-3) * (1 + 1e-9) * steps


def penalty_path(
    objective: Objective,
    members: Mask,
    flat: Array,
    alphas: Array,
    l1_ratio: float,
    names: tuple[str, ...],
    *,
    n_starts: int,
    seed: int,
) -> PenaltyPath:
    """Components that start equal stay equal, so several are followed up from a weak penalty."""
    rows, order = objective.rows, slice(None, None, 1 if len(members) == 1 else -1)
    sizes = alphas[order] * rows.totals.weight.sum()
    penalties, start = [Penalty.elastic_net(members, size, l1_ratio) for size in sizes], flat
    if len(members) > 1:
        start = best_start(objective, penalties[0], flat[:, 0], n_starts, seed).coef
    fits = follow(objective, penalties, start, 1e-4 * rows.mean_weight)
    coef, values = zip(*((fit.coef, -fit.value) for fit in fits), strict=True)
    raw, scale = objective.scaling.to_raw(np.array(coef[order])), objective.scaling.scale
    return PenaltyPath(alphas, raw[..., 1:], raw[..., 0], np.array(values[order]), names, scale)


def follow(
    objective: Objective, penalties: Iterable[Penalty], start: Array, tolerance: float
) -> Iterator[Solution]:
    """Each fit reuses the last pass of the one before, whose gradient screens out terms."""
    last: Array | Solution = start
    for penalty in penalties:
        last = minimise(objective, penalty, last, tolerance=tolerance, warm=True)
        yield last
