"""Fits with several components: the best of several starts, with dead components switched off."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Mask
from rareratio.fitting.separation import lone_separators
from rareratio.fitting.starts import starts
from rareratio.numerics.losses import Bernoulli, with_causes
from rareratio.numerics.newton import MOST_NEWTON_COEFFICIENTS, Solution, Status
from rareratio.numerics.objective import Objective, scores
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.quasi_newton import descend
from rareratio.numerics.rows import Block, Rows
from rareratio.numerics.solver import minimise

#: A ridge weight like a normal prior of standard deviation 10 on each standardised slope.
WEAK_RIDGE = 0.01
_SEARCH_EVENTS, _SEARCH_OTHERS, _CLOSER_ROWS = 2_000, 10_000, 300_000
#: With more coefficients, a search is quicker without exact Hessians.
_MOST_SEARCHED_EXACTLY = 120

Attribution = Callable[[Array], Array]


def prior_unit(rows: Rows) -> float:
    """What one row weighs against a safeguard. Weights below 1 on average cannot be repeats."""
    return min(1.0, rows.mean_weight)


def event_shares(objective: Objective, coef: Array, attribution: Attribution) -> Array:
    """Each component's share of the events: their mean attribution."""
    if len(coef) == 1:
        return np.ones(1)
    totals = objective.rows.sum(partial(_block_shares, objective.scaling.to_raw(coef), attribution))
    assert totals is not None
    return totals / totals.sum()


def _block_shares(raw: Array, attribution: Attribution, block: Block) -> Array | None:
    if not len(events := block.take(block.event_rows)):
        return None
    return events.weights @ with_causes(attribution(scores(events.x, raw, events.offset)), events)


class Start(NamedTuple):
    """Coefficients near an optimum, and the sample that they were fitted to if there was one."""

    coef: Array
    sample: Objective | None = None


def best_start(
    objective: Objective, penalty: Penalty, intercept: Array | float, n_starts: int, seed: int
) -> Start:
    """The lowest of several local minima, found under a weak ridge on a bounded sample.

    The search ends early once three starts agree on the lowest. On a long table, the winner is
    then refitted to the rows that matter most to it.
    """
    rows = objective.rows
    sample = objective.on(rows.sample(_SEARCH_EVENTS, _SEARCH_OTHERS, seed))
    unit = rows.totals.weight[1] / rows.totals.count[1]
    guarded, close = penalty.with_ridge(WEAK_RIDGE * unit), min(0.04 * unit, 0.04)
    # Without a firmer ridge, a component spikes on events whose neighbours were not sampled.
    thinning = (rows.totals.count / np.maximum(sample.rows.totals.count, 1)).max()
    firm = guarded.with_ridge(0.3 * unit * (thinning - 1))
    waiting = starts(sample, penalty.free[:, 1:], intercept, n_starts, seed)
    best = _search(sample, firm, waiting, close, unit)
    if thinning == 1:
        return Start(best)
    closer = objective.near(best, min(max(len(rows) // 10, _SEARCH_OTHERS), _CLOSER_ROWS))
    return Start(minimise(closer, guarded, best, tolerance=close, warm=True).coef, closer)


def _search(
    objective: Objective, penalty: Penalty, waiting: Iterator[Array], close: float, unit: float
) -> Array:
    """The coefficients of the lowest minimum. `unit` is the weight of an event."""
    rough = _hessians_are_costly(objective, penalty)
    fit = partial(minimise, objective, penalty, tolerance=close, max_iterations=60)
    if rough:
        fit = partial(descend, objective, penalty, tolerance=0.1 * unit, damping=unit)
    fits, tried = list[Solution](), list[Array]()
    while batch := list(islice(waiting, 2 if fits else 3)):
        fits, tried = fits + thread_map(fit, batch), tried + batch
        fits.sort(key=lambda own: own.penalised)
        if len(fits) >= 3 and fits[2].penalised - fits[0].penalised < 0.5 * unit:
            return fits[0].coef
    return (_improved(fit, fits[0], tried) if rough and len(tried) > 1 else fits[0]).coef


def _hessians_are_costly(objective: Objective, penalty: Penalty) -> bool:
    """Whether there are many coefficients, and the loss is smooth enough to do without."""
    loss = objective.loss
    smooth = isinstance(loss, Bernoulli) and not (loss.has_kinks or penalty.l1.any())
    return bool(smooth and _MOST_SEARCHED_EXACTLY < penalty.free.sum() <= MOST_NEWTON_COEFFICIENTS)


def _improved(fit: Callable[[Array], Solution], best: Solution, tried: list[Array]) -> Solution:
    """Where starts disagree, lower minima tend to lie near the lowest. So mix each into it."""
    for turn, (first, second) in enumerate(zip(tried[::2], tried[1::2], strict=False)):
        renewed, k = best.coef.copy(), turn % len(best.coef)
        renewed[k] = first[k]
        found = thread_map(fit, [renewed, 0.4 * best.coef + 0.6 * second])
        best = min(best, *found, key=lambda own: own.penalised)
    return best


def polish(
    objective: Objective,
    penalty: Penalty,
    start: Array,
    attribution: Attribution,
    sample: Objective | None = None,
) -> tuple[Solution, Penalty]:
    """The exact optimum near `start`, and the penalty that it has.

    A component that explains no events, or repeats another, has no optimum; the returned
    penalty holds it fixed. If slopes still run away, the events are separable, and the returned
    penalty includes a weak ridge.
    """
    unpenalised = (penalty.free & (penalty.l1 == 0) & (penalty.l2 == 0)).any(axis=0)[1:]
    if not lone_separators(objective, unpenalised):
        fit = minimise(objective, penalty, start, max_iterations=60, warm=True, sample=sample)
        if fit.status is Status.CONVERGED and _twin(fit.coef, penalty.free) is None:
            return fit, penalty
    guarded = penalty.with_ridge(WEAK_RIDGE * prior_unit(objective.rows))
    fit = minimise(objective, guarded, start, warm=True)
    while (trimmed := _without_surplus(objective, guarded, fit, attribution)) is not None:
        fit, guarded = trimmed
    plain = replace(penalty, free=guarded.free)
    if not guarded.free[:, 0].all():
        again = minimise(objective, plain, fit.coef, max_iterations=60, warm=True)
        if again.status is Status.CONVERGED:
            return again, plain
    return fit, guarded


def _twin(coef: Array, free: Mask) -> int | None:
    """A live component whose slopes repeat those of an earlier one."""
    live = np.flatnonzero(free[:, 0])
    for position, k in enumerate(live):
        if (np.abs(coef[live[:position], 1:] - coef[k, 1:]) < 1e-2).all(axis=1).any():
            return int(k)
    return None


def _without_surplus(
    objective: Objective, penalty: Penalty, fit: Solution, attribution: Attribution
) -> tuple[Solution, Penalty] | None:
    """Switch off a twin or the smallest component, if the fit is as good without it."""
    live = penalty.free[:, 0]
    shares = np.where(live, event_shares(objective, fit.coef, attribution), np.inf)
    surplus = _twin(fit.coef, penalty.free)
    if surplus is None and shares.min() * objective.rows.totals.count[1] < 0.05:
        surplus = int(shares.argmin())
    if surplus is None or live.sum() == 1:
        return None
    coef, free = fit.coef.copy(), penalty.free.copy()
    coef[surplus], free[surplus] = 0.0, False
    coef[surplus, 0] = min(fit.coef[surplus, 0], -60.0)
    if not np.isfinite(objective.value(coef)):
        return None
    fewer = replace(penalty, free=free)
    refit = minimise(objective, fewer, coef, warm=True)
    slack = 1e-3 * prior_unit(objective.rows)
    return (refit, fewer) if refit.penalised < fit.penalised + slack else None
