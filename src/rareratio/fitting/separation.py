"""Separation: a direction in which a one-score likelihood rises for ever."""

from functools import partial

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Mask, Matrix
from rareratio.numerics.newton import Solution, Status
from rareratio.numerics.objective import Objective, scores
from rareratio.numerics.quadratic import exceeds
from rareratio.numerics.rows import Block

_MOST_DIRECTIONS = 30


def separating_terms(objective: Objective, fit: Solution) -> list[int]:
    """The terms that separate the outcomes, most important first.

    A direction separates if it moves some scores towards their outcomes and none away.
    """
    directions = _suspects(objective, fit)
    if not len(directions):
        return []
    margins, others, events = objective.rows.sum(
        partial(_extremes, objective.scaling.to_raw(directions))
    )
    worst, best = _merge(margins)
    found = directions[(worst > -1e-2) & (best > 1)]
    if not len(found):
        return []
    sizes = np.abs(found[0, 1:])
    alone = _apart(others, events) & fit.expansion.selected[0, 1:]
    named = alone if alone.any() else sizes > 0.05 * sizes.max(initial=0.0)
    return [int(j) for j in np.argsort(-sizes) if named[j]]


def lone_separators(objective: Objective, among: Mask) -> list[int]:
    """The terms that each separate the outcomes, if an indicator that no event has is among them.

    That is the common case, and the events alone show it, without a fit that runs away.
    """
    rows, scaling = objective.rows, objective.scaling
    indicators = np.flatnonzero(among & scaling.binary)
    if rows.passes_are_costly or not len(indicators):
        return []
    if rows.sum(lambda block: abs(block.x[block.event_rows][:, indicators]).sum(axis=0)).all():
        return []
    alone = _apart(*rows.sum(_sides)) & among
    return [int(j) for j in np.argsort(-scaling.scale, kind="stable") if alone[j]]


def _apart(others: list[Array], events: list[Array]) -> Mask:
    """The terms whose ranges on the two sides do not overlap."""
    (low, high), (event_low, event_high) = _merge(others), _merge(events)
    return (high <= event_low) | (event_high <= low)


def _suspects(objective: Objective, fit: Solution) -> Array:
    """The coefficients' parts in the directions without curvature, and all of them if unsettled."""
    totals, selected = objective.rows.totals, fit.expansion.selected[0]
    least = (1e-7 + 1e-5 / len(objective.rows)) * totals.weight.sum()
    if fit.status is Status.CONVERGED and exceeds(fit.hessian, least):
        return np.empty((0, len(selected)))
    values, vectors = np.linalg.eigh(fit.hessian)
    flat = values < least
    parts = np.cumsum(vectors[:, flat] * (fit.coef[0, selected] @ vectors[:, flat]), axis=1)
    directions = np.zeros((flat.sum(), len(selected)))
    directions[:, selected] = parts.T
    directions = directions[::-1][:_MOST_DIRECTIONS]
    if fit.status is Status.CONVERGED:
        return directions
    return np.vstack([directions, fit.coef])


def _extremes(directions: Array, block: Block) -> tuple[list[Array], ...]:
    margins = scores(block.x, directions) * np.where(block.event, 1.0, -1.0)[:, None]
    return _range(margins), *_sides(block)


def _sides(block: Block) -> tuple[list[Array], list[Array]]:
    return _range(block.x[~block.event]), _range(block.x[block.event])


def _range(x: Matrix) -> list[Array]:
    if not x.shape[0]:
        return []
    ends = x.min(axis=0), x.max(axis=0)
    return [np.array([end.toarray().ravel() if sparse.issparse(end) else end for end in ends])]


def _merge(ranges: list[Array]) -> tuple[Array, Array]:
    return np.min(ranges, axis=(0, 1)), np.max(ranges, axis=(0, 1))
