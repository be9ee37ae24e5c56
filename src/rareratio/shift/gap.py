"""How much of a change in a mean the shift explains, once the target's values are known."""

from dataclasses import dataclass, replace

import numpy as np

from rareratio.base.display import format_value
from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array
from rareratio.fitting.observations import Influence
from rareratio.numerics.rows import Block
from rareratio.shift.diagnosis import Diagnosis
from rareratio.shift.estimates import Estimate, Noise
from rareratio.shift.groups import EVERY_ROW
from rareratio.shift.means import missing_notes
from rareratio.shift.projection import Projection
from rareratio.shift.response import Response, warn_of_silence
from rareratio.shift.values import Values
from rareratio.shift.weights import Weights


@dataclass(frozen=True)
class Gap:
    """The change from `source_mean` to `target_mean`, in two parts.

    The shift in the columns alone leads to the `expected` mean, and so has `explained` one part.
    The other is `remaining`, with an interval from `low` to `high`.
    """

    source_mean: float
    expected: float
    target_mean: float
    low: float
    high: float
    level: float
    notes: tuple[str, ...] = ()

    @property
    def explained(self) -> float:
        return self.expected - self.source_mean

    @property
    def remaining(self) -> float:
        return self.target_mean - self.expected

    @property
    def significant(self) -> bool:
        """Whether more remains than chance would leave."""
        return bool(self.low > 0 or self.high < 0)

    def __repr__(self) -> str:
        shown = self.source_mean, self.target_mean, self.explained, self.remaining
        source, target, explained, remaining = map(format_value, shown)
        return (
            f"From {source} in the source to {target} in the target: the shift explains "
            f"{explained}, and {remaining} remains ({100 * self.level:g}% interval "
            f"{format_value(self.low)} to {format_value(self.high)}), which is "
            f"{'more than' if self.significant else 'within'} chance."
        ) + "".join(f" In the target, {note}" for note in self.notes)


def find_gap(
    diagnosis: Diagnosis, weights: Weights, source: Values, target: Values, level: float
) -> Gap:
    """Both means are over the target's own rows, so only their residuals add to the noise."""
    pair = diagnosis.pair
    with single_threaded_blas():
        projection = Projection(diagnosis, weights, source, Response.of(pair, source))
        (found,) = projection.of_groups(EVERY_ROW)
        observed = _observed(projection, target)
    expected = replace(found.estimate, scale=observed.scale)
    _, low, high = observed.less(expected, level)
    means = float(found.source_mean), expected.corrected, observed.value
    return Gap(*means, low, high, level, missing_notes(target))


def _observed(projection: Projection, values: Values) -> Estimate:
    """The target's own mean. Where values are missing, the model helps to stand in for them."""
    pair, side = projection.diagnosis.pair, values.side
    response = Response.of(pair, values)
    if response.chance is not None:
        warn_of_silence(response.chance(side.sample.x), side.sample.weights)
    factor = response.factor * values.known
    rows = side.related(side.carrying(outcome=values.numbers, factor=factor))

    def parts(block: Block) -> tuple[Array, Array, Array]:
        predicted, weights = projection.predict(block.x), block.weights * block["factor"]
        return predicted, weights, block["outcome"] - predicted

    def totals(block: Block) -> Array:
        predicted, weights, residuals = parts(block)
        return np.array([block.weights @ predicted, weights.sum(), weights @ residuals])

    predicted, weight, residual = rows.sum(totals)

    def influence(block: Block) -> Influence:
        _, weights, residuals = parts(block)
        return Influence.of(block, (weights * (residuals - residual / weight))[:, None])

    mean = predicted / len(side) + residual / weight if values.n_missing else values.moments.mean[0]
    scale = "share" if values.scale == projection.values.scale == "share" else "real"
    size = side.size * values.moments.weight[0] / len(side)
    estimate = Estimate(float(mean), Noise.of(rows.sum(influence), 0, 1 / weight), scale, size)
    return replace(estimate, value=estimate.possible(estimate.value))
