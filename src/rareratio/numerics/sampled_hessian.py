"""Newton's method for long tables, where a Hessian costs many times as much as a gradient.

When events are rare, the curvature lies in the events and a few hard non-events. So every pass
takes the exact gradient of all rows, but its Hessian follows these rules:

1. The first pass borrows that of the pilot sample, if the sample's two halves agree on it.
2. While steps are short and shrink fast, the last Hessian is carried on by a BFGS update.
3. Otherwise it is summed over the rows with large residuals, or over all after a few setbacks.
4. The pass that is likely to be the last takes the exact one, which standard errors need.
5. If one tiny step is then left, the pilot sample carries that pass across it.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Mask
from rareratio.numerics.newton import Newton
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.quadratic import exceeds, invert
from rareratio.numerics.steps import Step, levelled, line_search, support

#: The share of the rows in a Hessian that is exact, and in one that is updated instead.
_EXACT, _UPDATED = 1.0, 0.0
#: A fit to within this many log-likelihood units can do with a much rougher Hessian.
_ROUGH = 0.05
#: A pilot's halves may differ on a variance by this log ratio. More shows a term that rests on a
#: few sampled rows, such as a rare category or a heavy tail.
_MOST_NOISE = 0.35
_MOST_SETBACKS = 3
#: Rows times squared coefficients, from which single precision pays on a short table too.
_MUCH_WORK = 1e9


def hessian_rows(selected: Mask) -> int:
    """The rows that make a good Hessian for so many coefficients."""
    return max(5_000, 200 * int(selected.sum()))


def _within(hessian: Array, condition: float) -> bool:
    """Whether the sizes of the eigenvalues differ by less than this factor."""
    if exceeds(hessian, float(np.linalg.norm(hessian)) / condition):
        return True
    values = np.abs(np.linalg.eigvalsh(hessian))
    return bool(values.max() < condition * values.min())


@dataclass(eq=False)
class SampledNewton(Newton):
    """`pilot` is the objective on the sample that the start was fitted to, if there was one."""

    pilot: Objective | None = None
    _noise: float = field(default=np.inf, init=False)
    _setbacks: float = field(default=0, init=False)
    _last_size: float = field(default=np.inf, init=False)

    def first_pass(self, coef: Array, *, warm: bool) -> Expansion:
        """Rule 1. The pass after a pilot is never the last, so costly rows too spare most of it."""
        rows, selected = self.objective.rows, support(coef, self.penalty)
        if self.pilot and 4 * len(self.pilot.rows) < len(rows) and not self.has_kinks(coef):
            hessian, self._noise = self._pilot_hessian(self.pilot, coef, selected)
            if self._trusts_pilot:
                return replace(self.objective.expand(coef, selected, _UPDATED), hessian=hessian)
        share = self._fresh_share(selected)
        if rows.passes_are_costly and len(selected) == 1 and not warm:
            share = 10 * hessian_rows(selected) / len(rows)
            share = share if share < 0.25 else _EXACT
        # If single precision blurs this Hessian, its condition shows that, and the next is finer.
        blurred = share < _EXACT and self._wide(selected)
        objective = self._in_precision(np.eye(1), share) if blurred else self.objective
        return objective.expand(coef, selected, share)

    def advance(self, here: Expansion, step: Step, selected: Mask) -> Expansion | None:
        wanted, share = self._next_hessian(here, step, selected)
        step, objective = (
            levelled(step, here, self.objective.rows, self.penalty),
            self._in_precision(here.hessian, share),
        )
        there = line_search(objective, self.penalty, here, step, wanted, share)
        if there is None and not here.exact:  # the Hessian misled, so start again from a true one
            self._setbacks = np.inf
            return self.objective.expand(here.coef, selected)
        return there

    def shortcut(self, here: Expansion, step: Step) -> tuple[Expansion, Step] | None:
        """Rule 5. The exact pass gave the loss to second order, and the pilot gives the rest."""
        ready = self.tolerance is None and here.exact and step.complete and self._trusts_pilot
        if self.pilot is None or not ready or not 0 < self.length(step) <= self._last_step:
            return None
        selected, move = here.selected, step.move[here.selected]
        before = self.pilot.expand(here.coef, selected)
        noise = self._disagreement(before.hessian, here.hessian, selected) / 2
        if not noise * self.length(step) <= self.precision:
            return None
        after = self.pilot.expand(here.coef + step.move, selected)
        if not np.isfinite(after.value):  # the step left the support of a bounded link
            return None
        missed = (here.hessian - before.hessian) @ move
        value = here.value + after.value - before.value
        value += float(np.vdot(here.gradient - before.gradient, step.move) + move @ missed / 2)
        gradient = here.gradient + after.gradient - before.gradient
        gradient[selected] += missed
        hessian = here.hessian + after.hessian - before.hessian
        end = Expansion(after.coef, value, gradient, selected, hessian, exact=True)
        last = Step.at(end, self.penalty)
        return (end, last) if last.complete and self.length(last) <= self.precision else None

    def _next_hessian(self, here: Expansion, step: Step, wanted: Mask) -> tuple[Mask, float]:
        """Rules 2 to 4: the coefficients of the next Hessian, and its share of the rows."""
        rate = step.size / max(self._last_size, 1e-300) or self._first_rate(wanted)
        self._last_size, several = step.size, len(wanted) > 1
        # The more a Hessian costs, the longer updates of it are worth trying.
        wide = self._wide(wanted)
        slow = rate > (0.9 if wide or (several and not self._rough) else 0.5)
        # One score takes a huge step only along a rare term that the sampled Hessian has missed.
        astray = not several and step.size > 5
        self._setbacks += astray or (slow and (step.size < 0.5 or not self._rough))
        length = self.length(step)
        coming = length * (min(rate, 30 * length) if here.exact else rate)
        if self.tolerance is None and coming <= (0.1 if wide else 0.7) * self._last_step:
            return wanted, _EXACT
        steady = not slow and step.size < 0.4 and (wanted <= here.selected).all()
        if steady and (self._sampled_share(wanted) < _EXACT or wide):
            return here.selected, _UPDATED
        return wanted, self._fresh_share(wanted)

    def _fresh_share(self, selected: Mask) -> float:
        """With several scores, events cancel most of the curvature, so a sample must be larger."""
        share = self._sampled_share(selected) * (8 if len(selected) > 1 and not self._rough else 1)
        return _EXACT if self._setbacks > _MOST_SETBACKS or share > 0.7 else share

    def _sampled_share(self, selected: Mask) -> float:
        """The share of the rows that makes a good enough Hessian: all, unless they are many."""
        rows = self.objective.rows
        size, most = max(hessian_rows(selected), len(rows) // 40), 0.25
        if self._rough:
            size, most = max(800, 14 * int(selected.sum())), 0.7
        elif self._wide(selected) and size > most * len(rows):
            size, most = 25 * int(selected.sum()), 0.5
        return _EXACT if rows.passes_are_costly or size > most * len(rows) else size / len(rows)

    def _in_precision(self, hessian: Array, share: float) -> Objective:
        """The objective, with single-precision Hessians where that keeps the `precision`."""
        rows, scaling = self.objective.rows, self.objective.scaling
        loose = share < _EXACT or (self.tolerance is not None and self.tolerance > 1e-2)
        long = len(rows) >= (5_000 if loose else 500_000)
        if share == _UPDATED or not (long or len(rows) * hessian.size > _MUCH_WORK):
            return self.objective
        cancellation = 1 + np.max((scaling.centre / scaling.scale) ** 2, initial=0.0)
        condition = (1e5 if loose else min(4e7 * self.precision, 2e4)) / cancellation
        in_range = np.abs(np.log10(scaling.scale)).max(initial=0.0) < 6
        safe = in_range and _within(hessian, condition)
        return replace(self.objective, single_precision=True) if safe else self.objective

    def _pilot_hessian(self, pilot: Objective, coef: Array, selected: Mask) -> tuple[Array, float]:
        """The pilot's Hessian, and by how much the two halves of its non-events disagree on it."""
        rows = pilot.rows.collect()
        others = np.flatnonzero(~rows.event)
        events, even, odd = thread_map(
            lambda part: pilot.on(rows.take(part)).expand(coef, selected).hessian,
            [rows.event_rows, others[::2], others[1::2]],
        )
        return events + even + odd, self._disagreement(
            events + 2 * even, events + 2 * odd, selected
        )

    def _disagreement(self, first: Array, second: Array, selected: Mask) -> float:
        """The largest log ratio between the variances that two Hessians give."""
        ridge = np.diag(self.penalty.l2[selected])
        return float(
            np.abs(
                np.log(invert(first + ridge).diagonal() / invert(second + ridge).diagonal())
            ).max()
        )

    def _first_rate(self, wanted: Mask) -> float:
        """The second step's likely size over the first's. Several scores can drift a long way."""
        if not self._trusts_pilot:
            return 0.1
        return max(0.1, self._noise) if len(wanted) == 1 else 0.5

    def _wide(self, selected: Mask) -> bool:
        """Whether one score's Hessian costs as much as many gradients."""
        return self.tolerance is None and len(selected) == 1 and selected.sum() > 60

    @property
    def _rough(self) -> bool:
        return self.tolerance is not None and self.tolerance >= _ROUGH

    @property
    def _trusts_pilot(self) -> bool:
        return self._noise < _MOST_NOISE

    @property
    def _last_step(self) -> float:
        """The longest step that may follow the last pass."""
        return 15 * self.precision if self._trusts_pilot else self.small_step
