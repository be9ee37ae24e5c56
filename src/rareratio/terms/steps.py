"""Where the effect of a number jumps, judged by a fit's residuals."""

from dataclasses import dataclass

import numpy as np

from rareratio.base.types import Array, Indices
from rareratio.tables.schema import FEWEST_ROWS
from rareratio.terms.blocks import Curve
from rareratio.terms.surfaces import log_bayes_factors
from rareratio.terms.variables import Variables
from rareratio.terms.warps import blurred

_MOST_CUTS = 400
#: The prior variances of a step's height that the search averages over.
_VARIANCES = (0.25, 1.0, 4.0, 16.0)
#: A step rises across this central share of the posterior of its place.
_CENTRAL = 0.8


@dataclass(frozen=True, eq=False)
class Cuts:
    """The places where a column may step, each from a value in `low` to the next in `high`.

    They cut the rows into `bins`, none of which is small enough to give its rows away.
    """

    column: int
    low: Array
    high: Array
    bins: Indices

    @staticmethod
    def of(variables: Variables, j: int) -> "Cuts":
        values, rows = variables.z.column(j), variables.observed(j)
        distinct, place, counts = np.unique(values[rows], return_inverse=True, return_counts=True)
        reach, below = np.cumsum(np.bincount(place, variables.weights[rows])), np.cumsum(counts)
        levels = np.arange(0.5**0.5, _MOST_CUTS) * reach[-1] / _MOST_CUTS
        stored, cuts, last = blurred(distinct, counts), [], FEWEST_ROWS
        for cut in np.unique(np.searchsorted(reach, levels)).tolist():
            is_apart = last + FEWEST_ROWS <= below[cut] <= below[-1] - 2 * FEWEST_ROWS
            if is_apart and stored[cut] < stored[cut + 1]:
                cuts.append(cut)
                last = below[cut]
        at = np.array(cuts, np.intp)
        return Cuts(j, stored[at], stored[at + 1], np.searchsorted(distinct[at], values))

    def best_step(
        self, residual: Array, curvature: Array, rivals: Array, ridge: Array
    ) -> tuple[Curve, float, float]:
        """The likeliest step, its log Bayes factor, and how much choosing its place inflates that.

        `rivals` are terms of the same column that may take the credit, under this `ridge`. The
        `residual` is that of a score which lacks them.
        """
        gradient, weight = (np.bincount(self.bins, v).astype(float) for v in (residual, curvature))
        sums = np.array([np.bincount(self.bins, curvature * term) for term in rivals]).astype(float)
        shared = _above(sums)
        precision = (sums / (weight + 1e-300)) @ sums.T + np.diag(ridge)
        explained = np.linalg.solve(precision, shared)
        gradient = _above(gradient) - rivals @ residual @ explained
        information = np.maximum(_above(weight) - (shared * explained).sum(axis=0), 0.0)
        evidence = np.logaddexp.reduce(log_bayes_factors(gradient, information, _VARIANCES))
        evidence -= np.log(len(_VARIANCES))
        reach = np.cumsum(np.exp(evidence - evidence.max()))
        first, last = np.searchsorted(reach / reach[-1], [(1 - _CENTRAL) / 2, (1 + _CENTRAL) / 2])
        inflation = float(np.log(len(reach) / reach[-1]))
        knots = np.array([self.low[first], self.high[last]])
        step = Curve("step", (self.column,), knots, np.array([[-1.0], [1.0]]))
        return step, float(evidence.max() - inflation), inflation


def _above(by_bin: Array) -> Array:
    """For each cut, the sum over the bins above it."""
    return np.cumsum(by_bin[..., :0:-1], axis=-1)[..., ::-1]
