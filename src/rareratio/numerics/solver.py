"""The one solver: proximal Newton on a working set, with cheap Hessians on long tables.

When events are rare, the curvature lies in the events and a few hard non-events. So a long
table is first fitted on a sample. Every later pass takes the exact gradient of all rows, with a
Hessian from that sample, from the influential rows or from a BFGS update, until the last pass takes
the exact one.
"""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array
from rareratio.numerics.limited_memory import MOST_ITERATIONS, limited_memory
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.schedule import Schedule, hessian_rows
from rareratio.numerics.steps import Step, levelled, line_search, support, working_set

#: Beyond this many moving coefficients no Hessian is formed.
MOST_NEWTON_COEFFICIENTS = 2_500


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
    sample: Objective | None = None,
) -> Solution:
    """Minimise the objective plus the penalty.

    Parameters
    ----------
    start
        Standardised coefficients of shape (K, 1 + terms), or a solution of the same objective
        under another penalty, whose last pass is then reused.
    tolerance
        Stop when a Newton step promises less than this, in log-likelihood units. By default the
        solver goes on until that step also moves no coefficient by more than 1e-5 (1e-4 on a
        million rows), takes it, and reports the Hessian of all rows.
    warm
        The start is close to the answer already, so a long table needs no fit to a sample.
    sample
        The objective on a sample of the rows, if a warm start was fitted to one.
    """
    schedule = Schedule(objective, tolerance)
    with single_threaded_blas():
        if isinstance(start, Solution):
            return _descend(schedule, penalty, start.expansion, max_iterations)
        if support(start, penalty).sum() > MOST_NEWTON_COEFFICIENTS:
            return _without_hessian(objective, penalty, start)
        if not warm and (sample := _pilot_sample(objective, penalty)) is not None:
            start = _pilot(sample, penalty, start)
        if sample is not None and not _has_kinks(objective, start):
            schedule.consider(sample, penalty, start)
        here = schedule.first_pass(start, support(start, penalty), warm=warm)
        return _descend(schedule, penalty, here, max_iterations)


def _pilot_sample(objective: Objective, penalty: Penalty) -> Objective | None:
    """The objective on a sample, if the table is long enough for that to pay."""
    rows = objective.rows
    size = hessian_rows(penalty.free) * (10 if rows.passes_are_costly else 1)
    if len(rows) < 10 * size and not rows.passes_are_costly:
        return None
    return objective.on(rows.sample(size, 3 * size))


def _pilot(sample: Objective, penalty: Penalty, start: Array) -> Array:
    """A fit to within the sample's own noise. Its slight ridge is for separable samples."""
    noise = sample.rows.mean_weight
    return minimise(
        sample, penalty.with_ridge(1e-3 * noise), start, tolerance=noise, warm=True
    ).coef


def _has_kinks(objective: Objective, coef: Array) -> bool:
    return len(coef) > 1 and getattr(objective.loss, "has_kinks", False)


def _descend(schedule: Schedule, penalty: Penalty, here: Expansion, limit: int) -> Solution:
    objective = schedule.objective
    step = Step(np.zeros_like(here.coef), np.inf, np.inf, False)
    if not np.isfinite(here.value):
        return _solution(here, step, penalty, Status.STALLED, 0)
    unit, kinks, kinked = objective.rows.mean_weight, 0, _has_kinks(objective, here.coef)
    for iteration in range(limit):
        before, step = step, Step.at(here, penalty)
        selected = working_set(here, here.coef + step.move, penalty) | support(here.coef, penalty)
        if selected.sum() > MOST_NEWTON_COEFFICIENTS:
            return _without_hessian(objective, penalty, here.coef)
        if status := _verdict(here, step, schedule, unit):
            return _solution(here, step, penalty, status, iteration)
        if (end := schedule.finish(here, step, penalty)) is not None:
            last = Step.at(end, penalty)
            if last.complete and schedule.length(last) <= schedule.precision:
                return _solution(end, last, penalty, Status.CONVERGED, iteration)
        wanted, share = schedule.after(here, step, before, selected)
        if iteration == 0 and len(here.coef) == 1 and not here.coef[0, 1:].any():
            others, events = objective.rows.totals.weight
            step = levelled(step, here, events / (events + others)) if penalty.free[0, 0] else step
        there = line_search(schedule.in_precision(here, share), penalty, here, step, wanted, share)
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


def _verdict(here: Expansion, step: Step, schedule: Schedule, unit: float) -> Status | None:
    """The stopping rule. `unit` is the mean weight, so that scaling the weights changes nothing."""
    if not step.complete:
        return None
    if schedule.tolerance is not None:
        return Status.CONVERGED if step.gain <= schedule.tolerance else None
    if here.exact and step.gain <= 1e-2 * unit and schedule.length(step) <= schedule.small_step:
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
