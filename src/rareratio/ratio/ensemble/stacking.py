"""Weights for the members, from their held-out log ratios.

Best-fitting weights chase noise: a poor member gets a tenth of the weight by luck. So this takes
the posterior mean, under a Dirichlet prior that favours few members.
"""

from dataclasses import replace
from functools import cache
from itertools import combinations
from math import comb

import numpy as np
from scipy.special import gammaln

from rareratio.base.types import Array
from rareratio.numerics.losses import Loss
from rareratio.numerics.objective import Objective
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.numerics.scaling import Scaling

_MOST_MIXES = 7_000
#: The prior precision of the weights' sum, whose mean is 1.
_SUM_PRECISION = 10.0
#: Held-out scores are noisy stand-ins for the members, so their likelihood counts only by half.
_TRUST = 0.5


@cache
def _lattice(members: int) -> Array:
    """Every way to share some equal parts among the members, with as many parts as is quick."""
    slots = max(n for n in range(members, 60) if comb(n, members - 1) <= _MOST_MIXES)
    bars = np.array(list(combinations(range(slots), members - 1)), float)
    return np.diff(bars, prepend=-1, append=slots) - 1


def stack_members(held_out: Array, sample: Block, loss: Loss, concentration: Array) -> Array:
    """A non-negative weight for each column of `held_out`."""
    members = held_out.shape[1]
    objective = Objective(MemoryRows(replace(sample, x=held_out)), loss, Scaling.identity(members))
    parts = _lattice(members)
    log_prior = (gammaln(parts + concentration) - gammaln(parts + 1)).sum(axis=1)
    shares, coef = parts / parts[0].sum(), np.append(0.0, np.full(members, 0.8 / members))
    for _ in range(3):
        here = objective.expand(coef[None])
        hessian = _TRUST * here.hessian
        drive = hessian @ coef - _TRUST * here.gradient[0]
        # The intercept, and then the sum of the weights, are integrated out of the expansion.
        lean = hessian[0, 1:] / hessian[0, 0]
        curvature = hessian[1:, 1:] - np.outer(lean, hessian[0, 1:])
        precision = ((shares @ curvature) * shares).sum(axis=1) + _SUM_PRECISION
        total = np.maximum(shares @ (drive[1:] - lean * drive[0]) + _SUM_PRECISION, 0) / precision
        belief = log_prior + (total**2 * precision - np.log(precision)) / 2
        belief = np.exp(belief - belief.max())
        weights = (belief * total) @ shares / belief.sum()
        coef = np.append(drive[0] / hessian[0, 0] - lean @ weights, weights)
    return coef[1:]
