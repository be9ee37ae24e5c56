"""Lasso, ridge and elastic-net penalties, with a weight for each coefficient."""

from dataclasses import dataclass, replace

import numpy as np

from rareratio.base.types import Array, Indices, Mask


@dataclass(frozen=True, eq=False)
class Penalty:
    """``sum(l1 * |b|) + sum(l2 * b**2) / 2``, in log-likelihood units.

    All three arrays have the coefficients' shape, (K, 1 + terms), with the intercepts first.
    A coefficient that is not `free` keeps its starting value.
    """

    l1: Array
    l2: Array
    free: Mask

    @staticmethod
    def on_slopes(members: Mask, *, l1: Array | float = 0.0, l2: Array | float = 0.0) -> "Penalty":
        """Leave the intercepts alone. `members` is (K, terms): which terms each score may use."""
        free = np.column_stack([np.ones(len(members), bool), members])
        weights = np.zeros((2, *free.shape))
        weights[0, :, 1:], weights[1, :, 1:] = l1, l2
        return Penalty(weights[0], weights[1], free)

    @staticmethod
    def elastic_net(members: Mask, strength: Array | float, l1_ratio: float) -> "Penalty":
        """glmnet's penalty, with `strength` as its lambda times the rows' total weight."""
        return Penalty.on_slopes(members, l1=strength * l1_ratio, l2=strength * (1 - l1_ratio))

    def __call__(self, coef: Array) -> float:
        return float(np.vdot(self.l1, np.abs(coef)) + np.vdot(self.l2, coef * coef) / 2)

    def active(self, coef: Array) -> Mask:
        """The free coefficients that the lasso does not hold at zero."""
        return self.free & ((coef != 0) | (self.l1 == 0))

    def with_ridge(self, least: float) -> "Penalty":
        """This penalty with at least that ridge weight on every slope."""
        l2 = self.l2.copy()
        l2[:, 1:] = np.maximum(l2[:, 1:], least)
        return replace(self, l2=l2)

    def components(self, kept: Indices | Mask) -> "Penalty":
        return Penalty(self.l1[kept], self.l2[kept], self.free[kept])
