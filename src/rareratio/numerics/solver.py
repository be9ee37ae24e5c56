"""The one solver: proximal Newton on a working set, with cheap Hessians on long tables.

When events are rare, the curvature lies in the events and a few hard non-events. So a long
table is first fitted on a sample. Every later pass takes the exact gradient of all rows, with a
Hessian from the influential rows or from a BFGS update, until the last pass takes the exact one.
"""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array, Mask
from rareratio.numerics.limited_memory import MOST_ITERATIONS, limited_memory
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.steps import Step, line_search, support, working_set

#: Beyond this many moving coefficients no Hessian is formed.
MOST_NEWTON_COEFFICIENTS = 2_500
#: A fit to within this many log-likelihood units can do with a much rougher Hessian.
_ROUGH = 0.05


class Status(Enum):
    """Why the solver stopped."""

    CONVERGED = "converged"
    FLAT = "the loss no longer falls, but some coefficients keep moving"
    STALLED = "no step lowers the loss"
    ITERATION_LIMIT = "the limit on iterations was reached"


@dataclass(frozen=True, eq=False)
class Solution:
    """Where the solver stopped.

    `value` is the loss at `coef`, and `penalised` adds the penalty. `expansion` is the last pass;
    `coef` includes the Newton step from there if that was small enough to trust.
    """

    coef: Array
    value: float
    penalised: float
    status: Status
    iterations: int
    expansion: Expansion

    @property
    def hessian(self) -> Array:
        """The loss's Hessian, without the penalty, in the coefficients ``expansion.selected``."""
        return self.expansion.hessian


def minimise(
    objective: Objective,
    penalty: Penalty,
    start: Array | Solution,
    *,
    tolerance: float | None = None,
    max_iterations: int = 200,
    warm: bool = False,
) -> Solution:
    """Minimise the objective plus the penalty.

    Parameters
    ----------
    start
        Standardised coefficients of shape (K, 1 + terms), or a solution of the same objective
        under another penalty, whose last pass is then reused.
    tolerance
        Stop when a Newton step promises less than this, in log-likelihood units. By default the
        solver goes on until that step also moves no coefficient by more than 1e-6 (1e-4 on a long
        table), and ends with the exact Hessian of all rows.
    warm
        The start is close to the answer already, so a long table needs no fit to a sample.
    """
    with single_threaded_blas():
        if isinstance(start, Solution):
            here = start.expansion
        else:
            selected = support(start, penalty)
            if selected.sum() > MOST_NEWTON_COEFFICIENTS:
                return _without_hessian(objective, penalty, start)
            if not warm:
                start = _pilot(objective, penalty, start)
                selected = support(start, penalty)
            share = _Schedule(objective, tolerance).first(selected, warm=warm)
            here = objective.expand(start, selected, share)
        return _descend(objective, penalty, here, tolerance, max_iterations)


def _hessian_rows(selected: Mask) -> int:
    return max(5_000, 200 * int(selected.sum()))


@dataclass
class _Schedule:
    """Which Hessian the next pass takes: exact (share 1), sampled, or none, to be updated (0)."""

    objective: Objective
    tolerance: float | None
    setbacks: int = 0

    @property
    def _rough(self) -> bool:
        return self.tolerance is not None and self.tolerance >= _ROUGH

    def _sampled(self, selected: Mask) -> float:
        """The share of the rows that makes a good enough Hessian: all, unless they are many."""
        rows = self.objective.rows
        size, most = _hessian_rows(selected), 0.25
        if self._rough:
            size, most = max(800, 14 * int(selected.sum())), 0.7
        return 1.0 if rows.passes_are_costly or size > most * len(rows) else size / len(rows)

    def fresh(self, selected: Mask) -> float:
        """With several scores, events cancel most of the curvature and leave a sample's noise."""
        noisy = self.setbacks > 3 or (len(selected) > 1 and not self._rough)
        return 1.0 if noisy else self._sampled(selected)

    def first(self, selected: Mask, *, warm: bool) -> float:
        """The pass after a pilot is never the last, so even costly rows can spare most of it."""
        rows = self.objective.rows
        if rows.passes_are_costly and len(selected) == 1 and not warm:
            share = 10 * _hessian_rows(selected) / len(rows)
            return share if share < 0.25 else 1.0
        return self.fresh(selected)

    def small_step(self, selected: Mask) -> float:
        """A step that is too small to be worth another pass."""
        if self.objective.rows.passes_are_costly:
            return 5e-4
        return 1e-4 if self._sampled(selected) < 1 else 1e-6

    def after(self, here: Expansion, step: Step, before: Step, wanted: Mask) -> tuple[Mask, float]:
        rate = step.size / max(before.size, 1e-300) or 0.1
        self.setbacks += rate > 0.5 and (step.size < 0.5 or not self._rough)
        if self.tolerance is None and step.size * rate <= self.small_step(wanted):
            return wanted, 1.0
        steady = rate <= 0.5 and step.size < 0.2 and (wanted <= here.selected).all()
        if steady and self._sampled(wanted) < 1:
            return here.selected, 0.0
        return wanted, self.fresh(wanted)


def _pilot(objective: Objective, penalty: Penalty, start: Array) -> Array:
    """On a long table, a fit to a sample. Its slight ridge is for samples that are separable."""
    rows = objective.rows
    size = _hessian_rows(penalty.free) * (10 if rows.passes_are_costly else 1)
    if len(rows) < 10 * size and not rows.passes_are_costly:
        return start
    sample = objective.on(rows.sample(size, 2 * size))
    noise = rows.totals.weight.sum() / len(sample.rows)
    fit = minimise(sample, penalty.with_ridge(1e-3 * noise), start, tolerance=noise, warm=True)
    return fit.coef


def _descend(
    objective: Objective, penalty: Penalty, here: Expansion, tolerance: float | None, limit: int
) -> Solution:
    step = Step(np.zeros_like(here.coef), np.inf, np.inf, False)
    if not np.isfinite(here.value):
        return _solution(here, step, penalty, Status.STALLED, 0)
    unit = objective.rows.totals.weight.sum() / len(objective.rows)
    schedule, kinks = _Schedule(objective, tolerance), 0
    kinked = len(here.coef) > 1 and getattr(objective.loss, "has_kinks", False)
    for iteration in range(limit):
        before, step = step, Step.at(here, penalty)
        selected = working_set(here, here.coef + step.move, penalty) | support(here.coef, penalty)
        if selected.sum() > MOST_NEWTON_COEFFICIENTS:
            return _without_hessian(objective, penalty, here.coef)
        if status := _verdict(here, step, tolerance, schedule.small_step(selected), unit):
            return _solution(here, step, penalty, status, iteration)
        plan = schedule.after(here, step, before, selected)
        there = line_search(objective, penalty, here, step, *plan)
        kinks = kinks + 1 if _broke_its_promise(here, there or here, step, penalty, unit) else 0
        settled = kinked and step.complete and step.size < 0.05 and step.gain < 2e-3 * unit
        if settled or kinks >= (1 if there is None or kinked else 3):
            here = here if here.exact else objective.expand(here.coef, selected)
            still = replace(step, move=0 * step.move)
            return _solution(here, still, penalty, Status.CONVERGED, iteration)
        if there is None and here.exact:
            status = Status.STALLED if step.gain > 1e-6 * unit else Status.FLAT
            return _solution(here, step, penalty, status, iteration)
        if there is None:
            schedule.setbacks, there = limit, objective.expand(here.coef, selected)
        here = there
    return _solution(here, Step.at(here, penalty), penalty, Status.ITERATION_LIMIT, limit)


def _broke_its_promise(
    here: Expansion, there: Expansion, step: Step, penalty: Penalty, unit: float
) -> bool:
    """Whether a short exact Newton step gained next to none of the little that it promised.

    A smooth loss does not keep doing that. The optimum of a hard maximum or a clipped link lies
    on kinks, where the gradient never vanishes.
    """
    if not (here.exact and step.complete and step.size < 0.5 and 1e-7 < step.gain / unit < 0.2):
        return False
    fall = here.value + penalty(here.coef) - there.value - penalty(there.coef)
    return fall < min(0.1 * step.gain, 1e-3 * unit)


def _verdict(
    here: Expansion, step: Step, tolerance: float | None, small: float, unit: float
) -> Status | None:
    """The stopping rule. `unit` is the mean weight, so that scaling the weights changes nothing."""
    if not step.complete:
        return None
    if tolerance is not None:
        return Status.CONVERGED if step.gain <= tolerance else None
    if here.exact and step.size <= small and step.gain <= max(1e-2, 100 * small) * unit:
        return Status.CONVERGED
    # Tiny gains from tiny steps are the last digits of convergence, not a flat direction.
    flat = step.gain <= 1e-9 * unit and (step.size > 1e-3 or step.gain <= 1e-14 * unit)
    return Status.FLAT if flat and here.exact else None


def _solution(
    here: Expansion, step: Step, penalty: Penalty, status: Status, iterations: int
) -> Solution:
    coef, value = here.coef, here.value
    if status is Status.CONVERGED and step.size < 0.02:
        move = step.move[here.selected]
        coef = coef + step.move
        value += float(move @ (here.gradient[here.selected] + here.hessian @ move / 2))
    return Solution(coef, value, value + penalty(coef), status, iterations, here)


def _without_hessian(objective: Objective, penalty: Penalty, start: Array) -> Solution:
    here, iterations = limited_memory(objective, penalty, start)
    status = Status.CONVERGED if iterations < MOST_ITERATIONS else Status.ITERATION_LIMIT
    penalised = here.value + penalty(here.coef)
    return Solution(here.coef, here.value, penalised, status, iterations, here)
