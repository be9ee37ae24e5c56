"""The one solver: proximal Newton on a working set, with cheap Hessians on long tables.

When events are rare, the curvature lies in the events and a few hard non-events. So a long
table is first fitted on a sample. Every later pass takes the exact gradient of all rows, with a
Hessian from the influential rows or from a BFGS update, until the last pass takes the exact one.
"""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np
from scipy import optimize

from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array, Mask
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.quadratic import newton_step

#: Beyond this many moving coefficients no Hessian is formed.
MOST_NEWTON_COEFFICIENTS = 2_500
#: A fit to within this many log-likelihood units can do with a much rougher Hessian.
_ROUGH = 0.05
_LONGEST_STEP = 5.0


class Status(Enum):
    """Why the solver stopped."""

    CONVERGED = "converged"
    FLAT = "the loss no longer falls, but some coefficients keep moving"
    STALLED = "no step lowers the loss"
    ITERATION_LIMIT = "the limit on iterations was reached"


@dataclass(frozen=True, eq=False)
class Solution:
    """Where the solver stopped.

    `value` is the loss at `coef`, and `penalised` adds the penalty. `expansion` is the last pass,
    and `step` the Newton step from there, which `coef` includes if it was small enough to trust.
    """

    coef: Array
    value: float
    penalised: float
    status: Status
    iterations: int
    expansion: Expansion
    step: Array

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
            selected = _support(start, penalty)
            if selected.sum() > MOST_NEWTON_COEFFICIENTS:
                return _limited_memory(objective, penalty, start)
            if not warm:
                start = _pilot(objective, penalty, start)
                selected = _support(start, penalty)
            here = objective.expand(start, selected, _share(objective, selected, tolerance))
        return _descend(objective, penalty, here, tolerance, max_iterations)


def _hessian_rows(selected: Mask) -> int:
    return max(5_000, 200 * int(selected.sum()))


def _share(objective: Objective, selected: Mask, tolerance: float | None) -> float:
    """The share of the rows that makes a good enough Hessian: all, unless the table is long."""
    if objective.rows.passes_are_costly:
        return 1.0
    if tolerance is not None and tolerance >= _ROUGH:
        share = max(1_000, 25 * int(selected.sum())) / len(objective.rows)
        return 1.0 if share > 0.7 else share
    share = _hessian_rows(selected) / len(objective.rows)
    return 1.0 if share > 0.25 else share


def _pilot(objective: Objective, penalty: Penalty, start: Array) -> Array:
    """On a long table, a fit to a sample. Its slight ridge is for samples that are separable."""
    rows = objective.rows
    size = _hessian_rows(penalty.free) * (20 if rows.passes_are_costly else 1)
    if len(rows) < 10 * size and not rows.passes_are_costly:
        return start
    sample = objective.on(rows.sample(size, 2 * size))
    noise = rows.totals.weight.sum() / len(sample.rows)
    fit = minimise(sample, penalty.with_ridge(1e-3 * noise), start, tolerance=noise, warm=True)
    return fit.coef


def _support(coef: Array, penalty: Penalty) -> Mask:
    support = penalty.free & ((coef != 0) | (penalty.l1 == 0))
    support[:, 0] = True
    return support


def _working_set(here: Expansion, coef: Array, penalty: Penalty) -> Mask:
    """The support of `coef`, and the zeros that are nearest to leaving zero."""
    selected = _support(coef, penalty)
    near = penalty.free & ~selected & (np.abs(here.gradient) > 0.9 * penalty.l1)
    room = max(30, int(selected.sum()))
    if near.sum() > room:
        pull = np.abs(here.gradient[near]) / penalty.l1[near]
        near[near] = pull >= np.partition(pull, -room)[-room]
    return selected | near


@dataclass(frozen=True, eq=False)
class _Step:
    """A Newton step, what it promises to gain, and whether the working set left any out."""

    move: Array
    gain: float
    size: float
    complete: bool

    @staticmethod
    def at(here: Expansion, penalty: Penalty) -> "_Step":
        slope = here.gradient + penalty.l2 * here.coef
        wanted = penalty.free & ((here.coef != 0) | (np.abs(slope) >= penalty.l1))
        moving = wanted & here.selected
        move = np.zeros_like(here.coef)
        if moving.any():
            inside = moving[here.selected].nonzero()[0]
            hessian = here.hessian.take(inside, 0).take(inside, 1)
            hessian.flat[:: len(inside) + 1] += penalty.l2[moving]
            move[moving] = newton_step(
                hessian, slope[moving], here.coef[moving], penalty.l1[moving]
            )
        shrinkage = np.abs(here.coef) - np.abs(here.coef + move)
        gain = float(np.vdot(penalty.l1, shrinkage) - np.vdot(slope, move))
        return _Step(move, gain, float(np.abs(move).max()), bool((moving == wanted).all()))


def _descend(
    objective: Objective, penalty: Penalty, here: Expansion, tolerance: float | None, limit: int
) -> Solution:
    step = _Step(np.zeros_like(here.coef), np.inf, np.inf, False)
    if not np.isfinite(here.value):
        return _solution(here, step, penalty, Status.STALLED, 0)
    unit = objective.rows.totals.weight.sum() / len(objective.rows)
    setbacks = 0
    for iteration in range(limit):
        before, step = step, _Step.at(here, penalty)
        selected = _working_set(here, here.coef + step.move, penalty) | _support(here.coef, penalty)
        if selected.sum() > MOST_NEWTON_COEFFICIENTS:
            return _limited_memory(objective, penalty, here.coef)
        share = _share(objective, selected, tolerance)
        small = 1e-4 if share < 1 or objective.rows.passes_are_costly else 1e-6
        if status := _verdict(here, step, tolerance, small, unit):
            return _solution(here, step, penalty, status, iteration)
        rate = step.size / max(before.size, 1e-300) or 0.1
        setbacks += rate > 0.5 and (tolerance is None or tolerance < _ROUGH)
        if setbacks > 4 or (tolerance is None and step.size * rate <= small):
            share = 1.0
        elif share < 1 and rate <= 0.5 and step.size < 0.1 and (selected <= here.selected).all():
            selected, share = here.selected, 0.0
        there = _line_search(objective, penalty, here, step, selected, share)
        if there is None and here.exact:
            status = Status.STALLED if step.gain > 1e-6 * unit else Status.FLAT
            return _solution(here, step, penalty, status, iteration)
        if there is None:
            setbacks, there = limit, objective.expand(here.coef, selected)
        here = there
    return _solution(here, _Step.at(here, penalty), penalty, Status.ITERATION_LIMIT, limit)


def _verdict(
    here: Expansion, step: _Step, tolerance: float | None, small: float, unit: float
) -> Status | None:
    """The stopping rule. `unit` is the mean weight, so that scaling the weights changes nothing."""
    if not step.complete:
        return None
    if tolerance is not None:
        return Status.CONVERGED if step.gain <= tolerance else None
    if here.exact and step.size <= small and step.gain <= 1e-2 * unit:
        return Status.CONVERGED
    # Tiny gains from tiny steps are the last digits of convergence, not a flat direction.
    flat = step.gain <= 1e-9 * unit and (step.size > 1e-3 or step.gain <= 1e-14 * unit)
    return Status.FLAT if flat and here.exact else None


def _solution(
    here: Expansion, step: _Step, penalty: Penalty, status: Status, iterations: int
) -> Solution:
    coef, value = here.coef, here.value
    if status is Status.CONVERGED and step.size < 0.02:
        move = step.move[here.selected]
        coef = coef + step.move
        value += float(move @ (here.gradient[here.selected] + here.hessian @ move / 2))
    return Solution(coef, value, value + penalty(coef), status, iterations, here, step.move)


def _line_search(
    objective: Objective,
    penalty: Penalty,
    here: Expansion,
    step: _Step,
    selected: Mask,
    share: float,
) -> Expansion | None:
    """Backtrack until the loss falls enough. The first trial, which mostly holds, is a full pass."""
    base = here.value + penalty(here.coef)
    longest = max(_LONGEST_STEP, float(np.abs(here.coef).max()))
    length = min(1.0, longest / max(step.size, 1e-300))
    coef = here.coef + length * step.move
    there = objective.expand(coef, selected, share)
    value = there.value
    for _ in range(30):
        rise = value + penalty(coef) - base
        if rise <= -1e-4 * length * step.gain + 1e-13 * abs(base):
            there = there if there.coef is coef else objective.expand(coef, selected, share)
            return there if share > 0 else _updated(here, there)
        promised = length * step.gain
        length *= max(0.1, promised / (2 * (rise + promised))) if rise > 0 else 0.25
        coef = here.coef + length * step.move
        value = objective.value(coef)
    return None


def _updated(here: Expansion, there: Expansion) -> Expansion:
    """Carry the Hessian over to the new point, with a BFGS update if the curvature allows."""
    move = (there.coef - here.coef)[here.selected]
    seen, expected = (there.gradient - here.gradient)[here.selected], here.hessian @ move
    hessian = here.hessian
    if min(seen @ move, expected @ move) > 0:
        hessian = hessian + np.outer(seen, seen / (seen @ move))
        hessian -= np.outer(expected, expected / (expected @ move))
    return replace(there, hessian=hessian)


def _limited_memory(objective: Objective, penalty: Penalty, start: Array) -> Solution:
    """L-BFGS for very wide problems, on the positive and negative parts of L1 coefficients."""
    free, split = penalty.free, penalty.free & (penalty.l1 > 0)
    n_free, nothing = int(free.sum()), np.zeros_like(free)

    def unpack(parts: Array) -> Array:
        coef = start.copy()
        coef[free] = parts[:n_free]
        coef[split] -= parts[n_free:]
        return coef

    l1 = np.append(penalty.l1[free], penalty.l1[split])

    def evaluate(parts: Array) -> tuple[float, Array]:
        coef = unpack(parts)
        here = objective.expand(coef, nothing, 0.0)
        slope = here.gradient + penalty.l2 * coef
        value = here.value + np.vdot(penalty.l2, coef * coef) / 2 + l1 @ parts
        return float(value), np.append(slope[free], -slope[split]) + l1

    lowest = np.where(l1 > 0, 0.0, -np.inf)
    result = optimize.minimize(
        evaluate,
        np.maximum(np.append(start[free], -start[split]), lowest),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(lowest, np.inf) if split.any() else None,
        options={"maxiter": 2_000, "ftol": 1e-12, "gtol": 0.0},
    )
    here = objective.expand(unpack(result.x), nothing, 0.0)
    status = Status.ITERATION_LIMIT if result.status == 1 else Status.CONVERGED
    penalised = here.value + penalty(here.coef)
    return Solution(here.coef, here.value, penalised, status, result.nit, here, 0 * here.coef)
