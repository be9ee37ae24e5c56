"""The doubly robust mean in the target of values that are measured on the source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rareratio.base.types import Array
from rareratio.fitting.observations import Influence
from rareratio.numerics.rows import Block, Rows
from rareratio.shift.diagnosis import Diagnosis
from rareratio.shift.estimates import Estimate, Noise, Shortfall, lean
from rareratio.shift.groups import Group
from rareratio.shift.outcome_model import OutcomeModel, attention, modelled_rows
from rareratio.shift.response import Response
from rareratio.shift.values import Values
from rareratio.shift.weights import Weights

_CENTRING_ROWS = 2_000


class Projected(NamedTuple):
    """One group's `estimate`, with only the source's noise, and the noise of the target's rows.

    `plain` is the weighted mean, and `share` the group's share of the target.
    """

    estimate: Estimate
    target_noise: Noise
    plain: float
    source_mean: float
    share: float


class _Sums(NamedTuple):
    """Weighted sums for each group. A target's `errors` are its predictions less their mean."""

    weight: Array
    terms: Array
    values: Array
    lean: Array
    errors: Influence


@dataclass(frozen=True, eq=False)
class Projection:
    """The weighted mean, corrected by a model of the values.

    That is insensitive to errors in the weights to first order, so its standard error allows for
    their being estimated. The model sees the values in standard units.
    """

    diagnosis: Diagnosis
    weights: Weights
    values: Values
    response: Response

    @property
    def centre(self) -> float:
        return float(self.values.moments.mean[0])

    @property
    def unit(self) -> float:
        return 0.0 if self.values.moments.constant[0] else float(self.values.moments.sd[0])

    @cached_property
    def _rows(self) -> Rows:
        side, outcome = self.weights.side, (self.values.numbers - self.centre) / (self.unit or 1.0)
        ratio = self.weights.ratio * self.response.factor
        logs = {"log_ratio": side.log_ratio, "fitted": side.fitted}
        return side.related(side.carrying(ratio, outcome=outcome, **logs))

    @cached_property
    def _drawn(self) -> Block:
        return modelled_rows(self.diagnosis.pair, self._rows)

    @cached_property
    def model(self) -> OutcomeModel:
        return OutcomeModel.fit(self.diagnosis.pair, self._drawn)

    def predict(self, x: Array) -> Array:
        return self.centre + self.unit * self.model.predict(x)

    def of_groups(self, groups: Sequence[Group]) -> list[Projected]:
        pair, model, drawn = self.diagnosis.pair, self.model, self._drawn
        few = pair.target.drawn.take(slice(_CENTRING_ROWS * len(groups)))
        inside = _weights_in(groups, few)
        centres = _per(model.predict(few.x) @ inside, inside.sum(axis=0))

        def sums(block: Block) -> _Sums:
            return _sums(model, groups, centres, block)

        target_rows = pair.target.related(pair.target.carrying(fitted=pair.target.fitted))
        source, target = (_Sums(*rows.sum(sums)) for rows in (self._rows, target_rows))
        fitted, inside = sums(drawn), _weights_in(groups, drawn)
        source_terms = source.terms - fitted.terms + model.held_out_terms.T @ inside
        gap = _per(target.terms, target.weight) - _per(source_terms, source.weight)
        # The estimate is linear in the values: a row that was fitted also acts through the model.
        mass = np.where(source.weight > 0, source.weight, 1.0)
        parts = (inside + mass * (model.solution.T @ gap)) * model.residuals[:, None]
        errors = source.errors - fitted.errors + Influence.of(drawn, parts)
        plain, shortfall = _per(source.values, source.weight), self._shortfall
        imbalance = _per(target.lean, target.weight) - _per(source.lean, source.weight)
        found = []
        for k, (source_mean, share) in enumerate(zip(*self._in_source(groups), strict=True)):
            noise = Noise.of(errors, k, self.unit / mass[k])
            estimate = Estimate(
                self.centre + self.unit * (plain[k] + model.coef @ gap[:, k]),
                noise.plus(Noise((self._unreached(groups[k], share) * self._spread) ** 2)),
                self.values.scale,
                self.diagnosis.independent_size(self.weights) * share,
                replace(shortfall, imbalance=imbalance[k] if share else 0.0),
            )
            noise = Noise.of(target.errors, k, self.unit / target.weight[k])
            mean, part = self.centre + self.unit * plain[k], target.weight[k] / len(pair.target)
            found.append(Projected(estimate, noise, mean if share else np.nan, source_mean, part))
        return found

    @cached_property
    def _shortfall(self) -> Shortfall:
        drawn, target = self._drawn, self.diagnosis.pair.target.drawn
        predicted = self.unit * (drawn["outcome"] - self.model.residuals)
        drawn = drawn.carrying(outcome=self.unit * drawn["outcome"])
        return Shortfall.fit(drawn, predicted, attention(drawn), target)

    @cached_property
    def _spread(self) -> float:
        """The weighted standard deviation of the values."""
        drawn = self._drawn
        return self.unit * float(np.sqrt(np.cov(drawn["outcome"], aweights=drawn.weights, ddof=0)))

    def _in_source(self, groups: Sequence[Group]) -> tuple[Array, Array]:
        """Each group's mean of the known values, and its share of the source's weight."""
        side = self.weights.side

        def sums(block: Block) -> Array:
            return np.array([block["outcome"], np.ones(len(block))]) @ _weights_in(groups, block)

        total, weight = side.carrying(self.values.known, outcome=self.values.numbers).sum(sums)
        return total / np.where(weight > 0, weight, np.nan), weight / len(side)

    def _unreached(self, group: Group, source_share: float) -> float:
        """The share of a group in the target where the values may differ from the model's at will.

        Even without a shift, about two rows' worth of it lies beyond the source's range.
        """
        pair = self.diagnosis.pair
        x = pair.target.sample.x
        beyond, inside = self.diagnosis.overlap.inside | self.response.silent(x), group.holds(x)
        least = 2 / max(pair.source.size * source_share, 2)
        return max(float(inside @ beyond / max(inside.sum(), 1)), least)


def _per(total: Array, weight: Array) -> Array:
    return total / np.where(weight > 0, weight, 1.0)


def _weights_in(groups: Sequence[Group], block: Block) -> Array:
    return np.column_stack([block.weights * group.holds(block.x) for group in groups])


def _sums(model: OutcomeModel, groups: Sequence[Group], centres: Array, block: Block) -> _Sums:
    terms, weights = model.terms(block.x), _weights_in(groups, block)
    predicted = terms @ model.coef
    values = block.values.get("outcome", predicted)
    errors = values[:, None] - (predicted[:, None] if "outcome" in block.values else centres)
    totals = terms.T @ weights, values @ weights, lean(block["fitted"]) @ weights
    return _Sums(weights.sum(axis=0), *totals, Influence.of(block, weights * errors))
