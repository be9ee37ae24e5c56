"""How much work the solver puts into each pass's Hessian."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rareratio.base.types import Array, Mask
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.stand_in import StandIn
from rareratio.numerics.steps import Step, support

#: A fit to within this many log-likelihood units can do with a much rougher Hessian.
_ROUGH = 0.05


def hessian_rows(selected: Mask) -> int:
    """The rows that make a good Hessian for so many coefficients."""
    return max(5_000, 200 * int(selected.sum()))


@dataclass
class Schedule:
    """Which Hessian the next pass takes: exact (share 1), sampled, or none, to be updated (0)."""

    objective: Objective
    tolerance: float | None
    stand_in: StandIn | None = None
    setbacks: int = 0

    @property
    def _rough(self) -> bool:
        return self.tolerance is not None and self.tolerance >= _ROUGH

    def _wide(self, selected: Mask) -> bool:
        """Whether one score's Hessian costs as much as many gradients."""
        return self.tolerance is None and len(selected) == 1 and selected.sum() > 60

    def _sampled(self, selected: Mask) -> float:
        """The share of the rows that makes a good enough Hessian: all, unless they are many."""
        rows = self.objective.rows
        size, most = max(hessian_rows(selected), len(rows) // 40), 0.25
        if self._rough:
            size, most = max(800, 14 * int(selected.sum())), 0.7
        elif self._wide(selected) and size > most * len(rows):
            size, most = 25 * int(selected.sum()), 0.5
        return 1.0 if rows.passes_are_costly or size > most * len(rows) else size / len(rows)

    def fresh(self, selected: Mask) -> float:
        """With several scores, events cancel most of the curvature, so a sample must be larger."""
        share = self._sampled(selected) * (8 if len(selected) > 1 and not self._rough else 1)
        return 1.0 if self.setbacks > 3 or share > 0.7 else share

    def consider(self, sample: Objective, penalty: Penalty, coef: Array) -> None:
        """Let the sample stand in, if it is much shorter than the table and can be trusted."""
        if 4 * len(sample.rows) < len(self.objective.rows):
            self.stand_in = StandIn.at(sample, penalty, coef, support(coef, penalty))

    def first_pass(self, coef: Array, selected: Mask, *, warm: bool) -> Expansion:
        """The pass after a pilot is never the last, so even costly rows can spare most of it."""
        rows, share = self.objective.rows, self.fresh(selected)
        if self.stand_in is not None:
            return replace(self.objective.expand(coef, selected, 0), hessian=self.stand_in.hessian)
        if rows.passes_are_costly and len(selected) == 1 and not warm:
            share = 10 * hessian_rows(selected) / len(rows)
            share = share if share < 0.25 else 1.0
        return self.objective.expand(coef, selected, share)

    @cached_property
    def precision(self) -> float:
        """The relative error in standard errors that is not worth another pass of this length."""
        return min(max(1e-9 * len(self.objective.rows), 1e-5), 1e-3)

    @cached_property
    def small_step(self) -> float:
        """A last step that leaves the Hessian within the `precision`, even under heavy tails."""
        return max(self.precision / 8, 1e-5)

    def length(self, step: Step) -> float:
        """A step's size, allowing that a rare category's rows lie many standard deviations out."""
        scaling = self.objective.scaling
        moves = np.abs(step.move[:, 1:]) * scaling.binary / scaling.scale
        return max(step.size, 0.1 * float(moves.max(initial=0.0)))

    def _first_rate(self, wanted: Mask) -> float:
        """The second step's likely size over the first's. Several scores can drift a long way."""
        if self.stand_in is None:
            return 0.1
        return max(0.1, self.stand_in.noise) if len(wanted) == 1 else 0.5

    @cached_property
    def _reach(self) -> float:
        """The longest step that may follow the last pass."""
        return self.small_step if self.stand_in is None else 15 * self.precision

    def finish(self, here: Expansion, step: Step, penalty: Penalty) -> Expansion | None:
        """The expansion after this step, if the stand-in can give it in place of a pass."""
        ready = self.tolerance is None and here.exact and step.complete
        if self.stand_in is None or not ready or not 0 < self.length(step) <= self._reach:
            return None
        return self.stand_in.carried(here, step.move, penalty, self.precision / self.length(step))

    def in_precision(self, here: Expansion, share: float) -> Objective:
        """The objective, with single-precision Hessians where that keeps the `precision`."""
        rows, scaling = self.objective.rows, self.objective.scaling
        loose = share < 1 or (self.tolerance is not None and self.tolerance > 1e-2)
        if share == 0 or len(rows) < (5_000 if loose else 500_000):
            return self.objective
        values = np.sort(np.abs(np.linalg.eigvalsh(here.hessian)))
        cancellation = 1 + np.max((scaling.centre / scaling.scale) ** 2, initial=0.0)
        in_range = np.abs(np.log10(scaling.scale)).max(initial=0.0) < 6
        safe = in_range and values[-1] * cancellation < (1e5 if loose else 2e4) * values[0]
        return replace(self.objective, single_precision=True) if safe else self.objective

    def after(self, here: Expansion, step: Step, before: Step, wanted: Mask) -> tuple[Mask, float]:
        rate = step.size / max(before.size, 1e-300) or self._first_rate(wanted)
        # The more a Hessian costs, the longer updates of it are worth trying.
        slow = rate > (0.9 if len(wanted) > 1 and not self._rough else 0.5)
        # One score takes a huge step only along a rare term that the sampled Hessian has missed.
        astray = len(wanted) == 1 and step.size > 5
        self.setbacks += astray or (slow and (step.size < 0.5 or not self._rough))
        length = self.length(step)
        coming = length * (min(rate, 30 * length) if here.exact else rate)
        if self.tolerance is None and coming <= (0.3 if self._wide(wanted) else 0.7) * self._reach:
            return wanted, 1.0
        steady = not slow and step.size < 0.4 and (wanted <= here.selected).all()
        if steady and (self._sampled(wanted) < 1 or self._wide(wanted)):
            return here.selected, 0.0
        return wanted, self.fresh(wanted)
