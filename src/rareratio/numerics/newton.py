"""Proximal Newton on a working set: step, search along the step, and stop when steps are small."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from rareratio.base.types import Array, Mask
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.steps import Step, levelled, line_search, support, working_set

#: Beyond this many moving coefficients no Hessian is formed.
MOST_NEWTON_COEFFICIENTS = 2_500


class Status(Enum):
    """Why the solver stopped."""

    CONVERGED = "converged"
    FLAT = "the loss no longer falls, but some coefficients keep moving"
    STALLED = "no step lowers the loss"
    TOO_WIDE = "too many coefficients move for a Hessian to be formed"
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


@dataclass(eq=False)
class Newton:
    """Newton's method with the exact Hessian in every pass.

    Gains are measured in the rows' mean weight, so scaling the weights changes nothing.
    """

    objective: Objective
    penalty: Penalty
    tolerance: float | None = None

    def descend(self, here: Expansion, limit: int) -> Solution:
        if not np.isfinite(here.value):
            return self._solution(here, Status.STALLED, 0)
        broken_promises = 0
        for iteration in range(limit):
            step = Step.at(here, self.penalty)
            selected = working_set(here, here.coef + step.move, self.penalty)
            selected |= support(here.coef, self.penalty)
            if selected.sum() > MOST_NEWTON_COEFFICIENTS:
                return self._solution(here, Status.TOO_WIDE, iteration)
            if status := self._verdict(here, step):
                return self._solution(here, status, iteration, step)
            if last := self.shortcut(here, step):
                return self._solution(last[0], Status.CONVERGED, iteration, last[1])
            there = self.advance(here, step, selected)
            broken_promises = broken_promises + 1 if self._broke_promise(here, there, step) else 0
            if self._on_a_kink(here, step, broken_promises, stuck=there is None):
                here = here if here.exact else self.objective.expand(here.coef, selected)
                return self._solution(here, Status.CONVERGED, iteration)
            if there is None:
                status = Status.STALLED if step.gain > 1e-6 * self.unit else Status.FLAT
                return self._solution(here, status, iteration)
            here = there
        return self._solution(here, Status.ITERATION_LIMIT, limit)

    def first_pass(self, coef: Array, *, warm: bool) -> Expansion:
        return self.objective.expand(coef, support(coef, self.penalty))

    def advance(self, here: Expansion, step: Step, selected: Mask) -> Expansion | None:
        """The next pass, or None if no point along the step is lower."""
        step = levelled(step, here, self.objective.rows, self.penalty)
        return line_search(self.objective, self.penalty, here, step, selected, 1.0)

    def shortcut(self, here: Expansion, step: Step) -> tuple[Expansion, Step] | None:
        """The last pass and its step, if they can be had without reading the rows."""
        return None

    @property
    def unit(self) -> float:
        return self.objective.rows.mean_weight

    @property
    def precision(self) -> float:
        """The relative error in standard errors that is not worth another pass of this length."""
        return min(max(1e-9 * len(self.objective.rows), 1e-5), 1e-3)

    @property
    def small_step(self) -> float:
        """A last step that leaves the Hessian within the `precision`, even under heavy tails."""
        return max(self.precision / 8, 1e-5)

    def length(self, step: Step) -> float:
        """A step's size, allowing that a rare category's rows lie many standard deviations out."""
        scaling = self.objective.scaling
        moves = np.abs(step.move[:, 1:]) * scaling.binary / scaling.scale
        return max(step.size, 0.1 * float(moves.max(initial=0.0)))

    def has_kinks(self, coef: Array) -> bool:
        return len(coef) > 1 and getattr(self.objective.loss, "has_kinks", False)

    def _verdict(self, here: Expansion, step: Step) -> Status | None:
        """The stopping rule for a smooth loss."""
        gain = step.gain / self.unit
        if not step.complete:
            return None
        if self.tolerance is not None:
            return Status.CONVERGED if step.gain <= self.tolerance else None
        if here.exact and gain <= 1e-2 and self.length(step) <= self.small_step:
            return Status.CONVERGED
        # Tiny gains from tiny steps are the last digits of convergence, not a flat direction.
        flat = gain <= 1e-9 and (step.size > 1e-3 or gain <= 1e-14)
        return Status.FLAT if flat and here.exact else None

    def _broke_promise(self, here: Expansion, there: Expansion | None, step: Step) -> bool:
        """Whether a short exact step gained next to none of the little that it promised."""
        short = step.complete and step.size < 0.5 and 1e-7 < step.gain / self.unit < 0.2
        if not (here.exact and short):
            return False
        there = there or here
        fall = here.value + self.penalty(here.coef) - there.value - self.penalty(there.coef)
        return fall < min(0.1 * step.gain, 1e-3 * self.unit)

    def _on_a_kink(self, here: Expansion, step: Step, broken_promises: int, *, stuck: bool) -> bool:
        """The optimum of a hard maximum or a clipped link lies where the gradient never vanishes.

        It shows in broken promises, which a smooth loss does not keep making.
        """
        if not self.has_kinks(here.coef):
            return broken_promises >= (1 if stuck else 3)
        small = step.complete and step.size < 0.05 and step.gain < 2e-3 * self.unit
        return small or broken_promises > 0

    def _solution(
        self, here: Expansion, status: Status, iterations: int, step: Step | None = None
    ) -> Solution:
        coef, value = here.coef, here.value
        if status is Status.CONVERGED and step is not None and step.size < 0.02:
            move = step.move[here.selected]
            coef = coef + step.move
            value += float(move @ (here.gradient[here.selected] + here.hessian @ move / 2))
        return Solution(coef, value, value + self.penalty(coef), status, iterations, here)
