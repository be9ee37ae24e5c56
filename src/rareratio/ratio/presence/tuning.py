"""Ridge weights for an intensity, learnt from the marginal likelihood.

A species responds a little to most of its correlated columns, and often has a few dozen records.
So no term is selected: all terms of a kind share a prior variance, which the data then adjust.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from rareratio.base.types import Array, Indices, Mask
from rareratio.features.bases import Basis
from rareratio.fitting.covariance import invert
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.solver import Solution, minimise

SATURATION = 4.0
#: The variance that all terms of a kind add to a score, before the data are seen.
_VARIANCES = {"linear": 3.0, "square": 1.0, "pair": 1.0, "smooth": 0.5, "rough": 0.5, "kernel": 1.5}
#: That guess counts as so many observed coefficients.
_CONFIDENCE = 2.0
_ROUNDS, _UPDATES = 2, 4


@dataclass(frozen=True, eq=False)
class Prior:
    """Each term's first `variance`, and the `family` with which it shares a learnt `factor`."""

    members: Mask
    variance: Array
    family: Indices
    factor: Array

    @staticmethod
    def of(basis: Basis, members: Mask) -> "Prior":
        kinds = [block.kind for block in basis.blocks]
        counts = Counter(kinds)
        variance = np.array([_VARIANCES[kind] / counts[kind] for kind in kinds])
        labels = [f"{kind} {j}" if kind == "kernel" else kind for j, kind in enumerate(kinds)]
        names, family = np.unique(labels, return_inverse=True)
        sizes = basis.sizes
        return Prior(members, variance.repeat(sizes), family.repeat(sizes), np.ones(len(names)))

    @property
    def penalty(self) -> Penalty:
        return Penalty.on_slopes(self.members, l2=1 / (self.variance * self.factor[self.family]))

    def learn(self, objective: Objective, start: Array) -> tuple[Array, Penalty]:
        """Coefficients near the optimum of the learnt penalty, and that penalty."""
        prior, last = self, start
        fit: Array | Solution = start
        for _ in range(_ROUNDS):
            fit = minimise(objective, prior.penalty, fit, tolerance=0.1, warm=True)
            last = fit.coef
            for _ in range(_UPDATES if fit.hessian.size and self.members.any() else 0):
                prior = prior._updated(fit.expansion)
        return last, prior.penalty

    def _updated(self, here: Expansion) -> "Prior":
        """MacKay's update, on the quadratic expansion of the loss."""
        ridge, term = self.penalty.l2[here.selected], here.selected.nonzero()[1] - 1
        covariance = invert(here.hessian + np.diag(ridge))
        coef = here.coef[here.selected]
        mean = coef - covariance @ (here.gradient[here.selected] + ridge * coef)
        freedom = np.clip(1 - ridge * covariance.diagonal(), 0, 1)
        slopes, count = term >= 0, len(self.factor)
        family, sizes = self.family[term[slopes]], mean[slopes] ** 2 / self.variance[term[slopes]]
        seen, used = (np.bincount(family, each, count) for each in (sizes, freedom[slopes]))
        return replace(self, factor=(seen + _CONFIDENCE) / (used + _CONFIDENCE))
