"""A sample whose Hessian stands in for that of a long table, which saves the solver two passes."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Mask
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.quadratic import invert

_MOST_NOISE = 0.35


@dataclass(frozen=True, eq=False)
class StandIn:
    """The objective on a sample, and its `hessian` where the passes over all rows begin.

    `noise` is by how much the two halves of its non-events disagree on a variance, at worst.
    """

    sample: Objective
    hessian: Array
    noise: float

    @staticmethod
    def at(sample: Objective, penalty: Penalty, coef: Array, selected: Mask) -> "StandIn | None":
        """None if a rare category or a heavy tail leaves some term to a few sampled rows."""
        rows = sample.rows.collect()
        others = np.flatnonzero(~rows.event)
        events, even, odd = thread_map(
            lambda part: sample.on(rows.take(part)).expand(coef, selected).hessian,
            [rows.event_rows, others[::2], others[1::2]],
        )
        noise = _disagreement(events + 2 * even, events + 2 * odd, penalty.l2[selected])
        return StandIn(sample, events + even + odd, noise) if noise < _MOST_NOISE else None

    def carried(
        self, here: Expansion, move: Array, penalty: Penalty, allowed: float
    ) -> Expansion | None:
        """The expansion a short `move` on from an exact one, if the sample is good enough.

        The exact pass gave the loss to second order, and the sample estimates the tiny rest. So
        its own standard errors may be off by an `allowed` share that is far beyond the result's.
        """
        selected, step = here.selected, move[here.selected]
        before = self.sample.expand(here.coef, selected)
        noise = _disagreement(before.hessian, here.hessian, penalty.l2[selected])
        if not noise / 2 <= allowed:  # a standard error is the root of a variance
            return None
        after = self.sample.expand(here.coef + move, selected)
        if not np.isfinite(after.value):  # the step left the support of a bounded link
            return None
        bend = (here.hessian - before.hessian) @ step
        value = here.value + after.value - before.value
        value += float(np.vdot(here.gradient - before.gradient, move) + step @ bend / 2)
        gradient = here.gradient + after.gradient - before.gradient
        gradient[selected] += bend
        hessian = here.hessian + after.hessian - before.hessian
        return Expansion(after.coef, value, gradient, selected, hessian, exact=True)


def _disagreement(first: Array, second: Array, ridge: Array) -> float:
    """The largest log ratio between the variances that two Hessians give."""
    one, other = (invert(hessian + np.diag(ridge)).diagonal() for hessian in (first, second))
    return float(np.abs(np.log(one / other)).max())
