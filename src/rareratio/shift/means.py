"""The target's mean of a quantity that is measured on the source alone."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats

from rareratio.base.display import format_value
from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array
from rareratio.fitting.observations import Influence
from rareratio.numerics.rows import Block
from rareratio.shift.diagnosis import Diagnosis
from rareratio.shift.outcome_model import OutcomeModel
from rareratio.shift.pair import PerRow
from rareratio.shift.weights import Weights
from rareratio.tables.moments import Moments

_MOST_ROWS, _MOST_CELLS = 16_000, 4_000_000
_CENTRING_ROWS = 2_000


@dataclass(frozen=True)
class TargetMean:
    """An estimate of a mean in the target, with an interval from `low` to `high`.

    `source_mean` is the mean of the same values in the source, under its design weights.
    """

    estimate: float
    low: float
    high: float
    standard_error: float
    level: float
    source_mean: float

    def __repr__(self) -> str:
        shown = (self.estimate, self.low, self.high, self.source_mean)
        estimate, low, high, source = map(format_value, shown)
        return f"{estimate} ({100 * self.level:g}% interval {low} to {high}; source {source})"


def target_mean(
    diagnosis: Diagnosis,
    weights: Weights,
    values: PerRow,
    level: float,
    *,
    doubly_robust: bool,
) -> TargetMean:
    """The weighted mean, corrected by a model of the values if `doubly_robust`.

    The corrected mean is insensitive to errors in the weights to first order, so its standard
    error allows for their being estimated. The plain mean's interval adds the correction.
    """
    moments, fractional = weights.side.carrying(outcome=values).sum(_value_moments)
    centre, spread = float(moments.mean[0]), float(moments.sd[0])
    plain = estimate = centre
    error, degrees = 0.0, np.inf
    if not moments.constant[0]:
        with single_threaded_blas():
            plain, estimate, error, degrees = _corrected(
                diagnosis, weights, (values - centre) / spread
            )
        plain, estimate, error = centre + spread * plain, centre + spread * estimate, spread * error
    quantile = float(stats.t.ppf((1 + level) / 2, degrees))
    low, high = estimate - quantile * error, estimate + quantile * error
    if not fractional:
        estimate = min(max(estimate, 0.0), 1.0)
        variance = estimate * (1 - estimate)
        size = variance / error**2 if variance and error else diagnosis.independent_size(weights)
        low, high = _wilson(estimate, size, quantile)
    if not doubly_robust:
        estimate, low, high = plain, low + min(plain - estimate, 0), high + max(plain - estimate, 0)
    return TargetMean(estimate, low, high, error, level, centre)


def _value_moments(block: Block) -> tuple[Moments, int]:
    """The moments of the values, and how many are other than 0 and 1."""
    values = block["outcome"]
    others = int(np.count_nonzero((values != 0) & (values != 1)))
    return Moments.of_block(Block(values[:, None], block.event, block.weight)), others


def _wilson(share: float, size: float, quantile: float) -> tuple[float, float]:
    """An interval for a share that stays within 0 and 1, and is not empty at either."""
    shrinkage = quantile**2 / size
    half = float(np.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4))
    return max(0.0, (share + shrinkage / 2 - half) / (1 + shrinkage)), (
        share + shrinkage / 2 + half
    ) / (1 + shrinkage)


def _corrected(
    diagnosis: Diagnosis, weights: Weights, values: PerRow
) -> tuple[float, float, float, float]:
    """The plain and the corrected mean, with the standard error and its degrees of freedom."""
    pair = diagnosis.pair
    size, n_target = len(pair.source), len(pair.target)
    rows = pair.source.related(pair.source.carrying(weights.ratio, outcome=values))
    wanted = min(len(rows), _MOST_ROWS, _MOST_CELLS // max(len(pair.modelled), 1))
    drawn = rows.sample(0, wanted, pair.source.seed)
    drawn = drawn.scaled(np.full(2, wanted / len(rows))).take(drawn.weights > 0)  # as they were
    model = OutcomeModel.fit(pair, drawn)
    few = pair.target.drawn.take(slice(_CENTRING_ROWS))
    summed = partial(_sums, model, np.average(model.terms(few.x) @ model.coef, weights=few.weights))
    sides = rows, pair.target.related(pair.target.carrying())
    source, target = (_Sums(*side.sum(summed)) for side in sides)
    fitted, plain = summed(drawn), source.values / size
    source_terms = source.terms - fitted.terms + drawn.weights @ model.held_out_terms
    gap = target.terms / n_target - source_terms / size
    # The estimate is linear in the values: a row that was fitted also acts through the model.
    parts = (drawn.weights + size * gap @ model.solution) * model.residuals
    influence = source.errors - fitted.errors + Influence.of(drawn, parts)
    variance = float(influence.variance / size**2 + target.errors.variance / n_target**2)
    # Where no weights reach, the values may differ from the model's by their own spread. Even
    # without a shift, about two rows' worth of the target lies beyond the source's range.
    unreached = max(diagnosis.overlap.uncovered, 2 / pair.source.size)
    variance += unreached**2 * max(source.squared_values / size - plain**2, 0.0)
    fourths = influence.fourth_powers / size**4 + target.errors.fourth_powers / n_target**4
    degrees = 2 * variance**2 / max(float(fourths), 1e-300)
    return plain, float(plain + gap @ model.coef), variance**0.5, max(degrees, 2.0)


class _Sums(NamedTuple):
    """Weighted sums over rows. The `errors` of a target are its predictions less their mean."""

    terms: Array
    values: float
    squared_values: float
    errors: Influence


def _sums(model: OutcomeModel, target_mean: float, block: Block) -> _Sums:
    terms, weights = model.terms(block.x), block.weights
    predicted = terms @ model.coef
    values = block.values.get("outcome", predicted)
    errors = values - (predicted if "outcome" in block.values else target_mean)
    totals = float(weights @ values), float(weights @ values**2)
    return _Sums(weights @ terms, *totals, Influence.of(block, weights * errors))
