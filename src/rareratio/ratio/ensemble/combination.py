"""The members of `DensityRatio` as they are calibrated, and then weighed against each other."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.types import Array
from rareratio.fitting.calibration import Calibration
from rareratio.fitting.saturation import UNBOUNDED
from rareratio.numerics.functions import Function, Sum, chain
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.rows import Block
from rareratio.ratio.ensemble.stacking import stack_members

#: Each member's Dirichlet parameter. Those that vary more need more evidence for the same weight.
MEMBERS = {
    "splines": 0.3,
    "ridge": 0.3,
    "kernel": 0.2,
    "densities": 0.3,
    "trees": 0.15,
    "random trees": 0.15,
}
#: The same for a ratio of 1, which competes with them.
_NO_SHIFT = 0.25
#: A member with a smaller share of the weight is not worth its time at prediction.
_LEAST_SHARE = 0.03
#: A held-out gain, in log-likelihood units, that chance seldom gives.
_CLEAR_GAIN = 3.0


@dataclass(frozen=True, eq=False)
class Member:
    """A model, and the curve that turns its score into a log ratio.

    `gain` is how far its held-out log loss, per row, is below that of a ratio of 1.
    """

    name: str
    model: Function
    calibration: Calibration
    gain: float


class Ensemble:
    """The members so far, and their calibrated held-out log ratios on one sample.

    `least_loss` is the lowest total held-out loss of any member before its calibration.
    """

    def __init__(self, sample: Block) -> None:
        self.sample = sample
        self._loss = TwoSampleLogistic(sample.totals.log_odds)
        self.members: list[Member] = []
        self._held_out: list[Array] = [np.zeros(len(sample))]
        self.least_loss = self._null_loss = self._total_loss(self._held_out[0])

    def _total_loss(self, log_ratio: Array) -> float:
        rows = self._loss.log_likelihood(log_ratio[:, None], self.sample, 0)
        return float(-self.sample.weights @ rows.value)

    @property
    def sees_a_shift(self) -> bool:
        return self._null_loss - self.least_loss > _CLEAR_GAIN

    def lead_of(self, held_out: Array) -> float:
        """The log-likelihood that these log ratios gain over the best member so far."""
        return self.least_loss - self._total_loss(held_out)

    def falls_behind(self, held_out: Array) -> bool:
        """Whether these log ratios are clearly worse than those of the best member so far."""
        return self.lead_of(held_out) < -_CLEAR_GAIN

    @property
    def bounds(self) -> tuple[float, float]:
        """The floor and the ceiling of the best member's log ratio, widened a little."""
        if not self.sees_a_shift:
            return -UNBOUNDED, UNBOUNDED
        curve = max(self.members, key=lambda member: member.gain).calibration
        return curve.floor - 0.1, curve.ceiling + 0.1

    def add(
        self, name: str, model: Function, held_out: Array, curve: Calibration | None = None
    ) -> None:
        """Enrol a model by its held-out scores. Its `curve` is learnt unless it is known."""
        curve = curve or Calibration.fit(held_out, self.sample)
        self._held_out.append(curve(held_out))
        self.least_loss = min(self.least_loss, self._total_loss(held_out))
        gain = (self._null_loss - self._total_loss(self._held_out[-1])) / self.sample.weights.sum()
        self.members.append(Member(name, model, curve, float(gain)))

    def combine(self) -> tuple[Array, Function, Array]:
        """The members' weights, their calibrated sum, and its held-out log ratios."""
        held_out = np.array(self._held_out).T
        weights: Array = np.zeros(0)
        if self.members:
            prior = np.array([_NO_SHIFT, *(MEMBERS[member.name] for member in self.members)])
            weights = stack_members(held_out, self.sample, self._loss, prior)[1:]
            used = weights > _LEAST_SHARE * weights.sum()
            weights = weights * used * weights.sum() / (weights @ used or 1.0)
        kept = np.flatnonzero(weights)
        parts = tuple(chain(self.members[k].model, self.members[k].calibration) for k in kept)
        score = held_out[:, 1:] @ weights
        curve = Calibration.fit(score, self.sample)
        return weights, chain(Sum(parts, tuple(weights[kept].tolist())), curve), curve(score)
