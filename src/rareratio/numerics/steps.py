"""One iteration of the solver: the working set, the Newton step and the line search."""

from dataclasses import dataclass, replace

import numpy as np

from rareratio.base.types import Array, Mask
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.quadratic import newton_step
from rareratio.numerics.rows import Rows

_LONGEST_STEP = 5.0


def support(coef: Array, penalty: Penalty) -> Mask:
    """The coefficients that are not held at zero, and every intercept."""
    selected = penalty.active(coef)
    selected[:, 0] = True
    return selected


def working_set(here: Expansion, coef: Array, penalty: Penalty) -> Mask:
    """The support of `coef`, and the zeros that are nearest to leaving zero."""
    selected = support(coef, penalty)
    near = penalty.free & ~selected & (np.abs(here.gradient) > 0.9 * penalty.l1)
    room = max(30, int(selected.sum()))
    if near.sum() > room:
        nearness = np.abs(here.gradient[near]) / penalty.l1[near]
        near[near] = nearness >= np.partition(nearness, -room)[-room]
    return selected | near


@dataclass(frozen=True, eq=False)
class Step:
    """A Newton step, what it promises to gain, and whether the working set left any out.

    Its `size` is the largest move, which for a huge coefficient is relative to its value.
    """

    move: Array
    gain: float
    size: float
    complete: bool

    @staticmethod
    def at(here: Expansion, penalty: Penalty) -> "Step":
        slope = here.gradient + penalty.l2 * here.coef
        wanted = penalty.free & ((here.coef != 0) | (np.abs(slope) >= penalty.l1))
        moving = wanted & here.selected
        move = np.zeros_like(here.coef)
        if moving.any():
            inside = moving[here.selected].nonzero()[0]
            every = len(inside) == len(here.hessian)
            hessian = here.hessian.copy() if every else here.hessian.take(inside, 0).take(inside, 1)
            hessian.flat[:: len(inside) + 1] += penalty.l2[moving]
            move[moving] = newton_step(
                hessian, slope[moving], here.coef[moving], penalty.l1[moving]
            )
        shrinkage = np.abs(here.coef) - np.abs(here.coef + move)
        gain = float(np.vdot(penalty.l1, shrinkage) - np.vdot(slope, move))
        size = np.abs(move) / np.maximum(1.0, np.abs(here.coef) / _LONGEST_STEP)
        return Step(move, gain, float(size.max()), bool((moving == wanted).all()))


def levelled(step: Step, here: Expansion, rows: Rows, penalty: Penalty) -> Step:
    """One score's step from no slopes, with its intercept lowered to keep the mean risk.

    Spreading the scores raises a rare event's mean risk, which Newton's method sees only later.
    Any other step is left as it is.
    """
    if len(here.coef) > 1 or here.coef[0, 1:].any() or not penalty.free[0, 0]:
        return step
    event_rate = rows.totals.weight[1] / rows.totals.weight.sum()
    slopes = step.move[here.selected][1:]
    variance = slopes @ here.hessian[1:, 1:] @ slopes / max(here.hessian[0, 0], 1e-300)
    move = step.move.copy()
    move[0, 0] -= (0.5 - event_rate) * np.clip(variance, 0, _LONGEST_STEP)
    return replace(step, move=move)


def longest_length(coef: Array, move: Array) -> float:
    """The share of a move to try first."""
    longest = max(_LONGEST_STEP, float(np.abs(coef).max()))
    return min(1.0, longest / max(np.abs(move).max(), 1e-300))


def line_search(
    objective: Objective,
    penalty: Penalty,
    here: Expansion,
    step: Step,
    selected: Mask,
    share: float,
) -> Expansion | None:
    """Backtrack until the loss falls enough.

    The first trial mostly holds, so it is a full pass, except for a long step of several scores.
    """
    base = here.value + penalty(here.coef)
    length = longest_length(here.coef, step.move)
    coef = here.coef + length * step.move
    doubtful = len(coef) > 1 and step.size > 0.5 and not objective.rows.passes_are_costly
    there = here if doubtful else objective.expand(coef, selected, share)
    value = objective.value(coef) if doubtful else there.value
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
        both = np.array([seen, expected])
        hessian = hessian + both.T @ (both * [[1], [-1]] / (both @ move)[:, None])
    return replace(there, hessian=hessian)
