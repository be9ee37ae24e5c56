"""Each row's true chance of an event, from its columns and a deployed model's risk.

The deployed model has learnt from other rows, so these fits start from its log-odds, and move only
as far as the source's outcomes show a need. A fit from scratch would add their noise instead.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from rareratio.base.progress import progress
from rareratio.base.types import Array, Matrix
from rareratio.fitting.calibration import levelled
from rareratio.fitting.evidence import fit_effects, fit_evidence
from rareratio.fitting.metrics import Scored
from rareratio.fitting.observations import Influence
from rareratio.numerics.functions import Function, Sum
from rareratio.numerics.gram import side_by_side
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.rows import Block
from rareratio.shift.outcome_model import as_observations, boosted
from rareratio.shift.pair import Pair
from rareratio.tables.schema import Term
from rareratio.terms.basis import Basis

#: Risks are taken to be no nearer to 0 or 1 than this.
_NEAREST = 1e-6
#: The log-odds keep a slope of 1 unless their calibration slope is this many standard errors off.
_MISCALIBRATED = 5.0
RISK = Term("risk", "(risk)", "number", 0.0, 1.0)
_TREES = {"extra_trees": True, "num_leaves": 12, "learning_rate": 0.08, "min_data_in_leaf": 20}


@dataclass(frozen=True, eq=False)
class Chances:
    """The log-odds are `slope` times the risk's, plus a `correction` from some `columns` and it."""

    columns: list[int]
    slope: float
    correction: Function

    @staticmethod
    def fit(pair: Pair, sample: Block) -> tuple["Chances", Array]:
        """The model, and the held-out chances of the source's rows.

        It is the mean of splines under trees, and of splines with steps and surfaces. Importance
        weights would add more noise here than they remove bias, so they only correct the result.
        """
        terms, loss = [*(pair.terms[j] for j in pair.modelled), RISK], TwoSampleLogistic(0.0)
        major = np.flatnonzero(np.append(~pair.minor[pair.modelled], True))
        slope, outcome = _slope(sample), sample["outcome"]
        scaled, weight = slope * _log_odds(sample), as_observations(sample, sample.weights)
        block = Block(with_risk(sample, pair.modelled), outcome > 0, weight, None, sample.cluster)
        start = levelled(scaled - np.median(scaled), block)
        block = replace(block, offset=start)
        with progress("Modelling the outcome", 3) as advance:
            smooth = fit_evidence(basis := Basis.fit("spline", block, terms), block, loss)
            advance()
            standard = basis.standard.take(major)
            trees = boosted(standard, outcome, block, start + smooth.held_out, **_TREES)
            advance()
            stepped = fit_effects("spline", block, terms, loss)
        fits = [(one.fit.score, one.held_out) for one in (smooth, stepped)]
        parts, held_out = zip(*fits, *trees, strict=True)
        correction = Sum(parts, (0.5,) * len(parts), float(start[0] - scaled[0]))
        return Chances(pair.modelled, slope, correction), expit(start + sum(held_out) / 2)

    def __call__(self, block: Block) -> Array:
        return expit(
            self.slope * _log_odds(block) + self.correction(with_risk(block, self.columns))
        )


def _slope(sample: Block) -> float:
    """The calibration slope, shrunk to 1. Risks that have none are not started from."""
    weights = sample.weights / sample.weights.sum()
    found = Scored(expit(_log_odds(sample)), sample["outcome"], weights).calibration_slope()
    if not np.isfinite(excess := found.value - 1):
        return 0.0
    variance = Influence.of(sample, weights * found.influence(sample["outcome"])).variance
    noise = _MISCALIBRATED**2 * float(variance)
    return 1 + excess - noise / excess if excess**2 > noise else 1.0


def _log_odds(block: Block) -> Array:
    return logit(block["risk"].clip(_NEAREST, 1 - _NEAREST))


def with_risk(block: Block, columns: list[int]) -> Matrix:
    return side_by_side([block.x[:, columns], _log_odds(block)[:, None]])
