"""How much work the solver puts into each pass's Hessian."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rareratio.base.types import Mask
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.steps import Step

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
    setbacks: int = 0

    @property
    def _rough(self) -> bool:
        return self.tolerance is not None and self.tolerance >= _ROUGH

    def _sampled(self, selected: Mask) -> float:
        """The share of the rows that makes a good enough Hessian: all, unless they are many."""
        rows = self.objective.rows
        size, most = max(hessian_rows(selected), len(rows) // 40), 0.25
        if self._rough:
            size, most = max(800, 14 * int(selected.sum())), 0.7
        return 1.0 if rows.passes_are_costly or size > most * len(rows) else size / len(rows)

    def fresh(self, selected: Mask) -> float:
        """With several scores, events cancel most of the curvature, so a sample must be larger."""
        share = self._sampled(selected) * (8 if len(selected) > 1 and not self._rough else 1)
        return 1.0 if self.setbacks > 3 or share > 0.7 else share

    def first(self, selected: Mask, *, warm: bool) -> float:
        """The pass after a pilot is never the last, so even costly rows can spare most of it."""
        rows = self.objective.rows
        if rows.passes_are_costly and len(selected) == 1 and not warm:
            share = 10 * hessian_rows(selected) / len(rows)
            return share if share < 0.25 else 1.0
        return self.fresh(selected)

    @cached_property
    def small_step(self) -> float:
        """A last step that is too small to be worth another pass, the more so the longer that is.

        It is still taken. Standard errors, which come from before it, are off by less than this.
        """
        return min(max(1e-9 * len(self.objective.rows), 1e-6), 1e-3)

    def in_precision(self, here: Expansion, share: float) -> Objective:
        """The objective, with single-precision Hessians where that loses under a `small_step`."""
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
        rate = step.size / max(before.size, 1e-300) or 0.1
        # The more a Hessian costs, the longer updates of it are worth trying.
        slow = rate > (0.9 if len(wanted) > 1 and not self._rough else 0.5)
        self.setbacks += slow and (step.size < 0.5 or not self._rough)
        if self.tolerance is None and step.size * rate <= 0.7 * self.small_step:
            return wanted, 1.0
        steady = not slow and step.size < 0.4 and (wanted <= here.selected).all()
        if steady and self._sampled(wanted) < 1:
            return here.selected, 0.0
        return wanted, self.fresh(wanted)
