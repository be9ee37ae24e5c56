"""Ratios that level off.

If every row had some chance of landing in either sample, or only a part of the population moved,
the ratio has a floor or a ceiling. Modelling them removes most of the noise at the extremes,
where one sample is thin and the weights matter most.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.types import Array
from rareratio.numerics.rows import Block
from rareratio.theory.derivatives import Derivatives

#: A bound this far out is no bound.
UNBOUNDED = 40.0


def saturate(score: Array, floor: Any, ceiling: Any) -> tuple[Array, Array, Array]:
    """The ratio ``(exp(floor) + exp(score)) / (1 + exp(score - ceiling))``.

    Also returns the derivatives of its log in `floor` and in `ceiling`. The three derivatives,
    with the one in `score`, sum to 1.

    >>> saturate(np.array([-50.0, 50.0]), np.log(0.25), np.log(8))[0].round(6)
    array([0.25, 8.  ])
    """
    growth, low = np.exp(np.clip(score, -100, 100)), np.exp(floor)
    excess = growth * np.exp(-ceiling)
    return (low + growth) / (1 + excess), low / (low + growth), excess / (1 + excess)


@dataclass(frozen=True)
class BoundedLogistic:
    """The two-sample logistic loss of a saturating score.

    Its curvature is the expected one, which is never negative, so the solver does Fisher scoring.
    """

    log_prior_odds: float
    floor: float
    ceiling: float

    def log_likelihood(self, z: Array, block: Block, order: int) -> Derivatives:
        ratio, at_floor, at_ceiling = saturate(z[:, 0], self.floor, self.ceiling)
        odds = ratio * np.exp(self.log_prior_odds)
        rest = 1 / (1 + odds)
        value = np.log(np.where(block.event, odds, 1.0) * rest)
        if order == 0:
            return Derivatives(value)
        slope, chance = 1 - at_floor - at_ceiling, odds * rest
        gradient = (block.event - chance) * slope
        return Derivatives(value, gradient[:, None], -(chance * rest * slope**2)[:, None, None])
