"""Fitting the members of the ensemble, each with a held-out log ratio for every sampled row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rareratio.base.types import Array
from rareratio.features.bases import Basis
from rareratio.features.encoder import Term
from rareratio.fitting.evidence import Evidence, RidgeFit, fit_evidence
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.rows import Block, MemoryRows, Rows, map_rows
from rareratio.ratio.ensemble.boosting import BoostedTrees, boost
from rareratio.ratio.ensemble.bounds import UNBOUNDED, BoundedLogistic
from rareratio.ratio.ensemble.calibration import Calibration
from rareratio.ratio.ensemble.densities import Densities, fit_densities
from rareratio.ratio.ensemble.stacking import stack_members
from rareratio.ratio.smooth import add_kernel, log_prior_odds, tuning_sample

Model: TypeAlias = RidgeFit | BoostedTrees | Densities
OPT: dict[str, Any] = {}

#: Dirichlet parameters. Members that vary more need more evidence for the same weight.
_CONCENTRATION = {
    "splines": 0.3,
    "kernel": 0.2,
    "densities": 0.1,
    "trees": 0.1,
    "random trees": 0.1,
}
#: A member with a smaller share of the weight is not worth its time at prediction.
_LEAST_SHARE = 0.03
_FEWEST_FOR_TREES, _MOST_FOR_RANDOM_TREES = 10, 4_000
_MOST_REFIT_CELLS = 200_000_000


@dataclass(frozen=True, eq=False)
class Member:
    """A model, the curve that turns its score into a log ratio, and its part in the ensemble.

    `gain` is how far its held-out log loss, per row, is below that of a ratio of 1.
    """

    name: str
    model: Model
    calibration: Calibration
    gain: float
    weight: float = 0.0


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The calibrated, weighted sum of the members' log ratios."""

    members: tuple[Member, ...]
    calibration: Calibration

    def score(self, x: Array) -> Array:
        parts = (m.weight * m.calibration(m.model.score(x)) for m in self.members)
        return self.calibration(sum(parts, np.zeros(len(x))))


class Roster:
    """The members so far, and their calibrated held-out log ratios on one sample."""

    def __init__(self, sample: Block) -> None:
        self.sample = sample
        self.loss = TwoSampleLogistic(log_prior_odds(sample))
        self.members: list[Member] = []
        self.held_out: list[Array] = []
        self.least_loss = self._null_loss = self.total_loss(np.zeros(len(sample)))

    def total_loss(self, log_ratio: Array) -> float:
        rows = self.loss.log_likelihood(log_ratio[:, None], self.sample, 0)
        return float(-self.sample.weights @ rows.value)

    @property
    def sees_a_shift(self) -> bool:
        return self._null_loss - self.least_loss > 3

    @property
    def bounds(self) -> tuple[float, float]:
        """The floor and the ceiling of the best member's log ratio, widened a little."""
        if not self.sees_a_shift:
            return -UNBOUNDED, UNBOUNDED
        curve = max(self.members, key=lambda member: member.gain).calibration
        return curve.floor - OPT.get("wide", 0.1), curve.ceiling + OPT.get("wide", 0.1)

    def add(
        self, name: str, fitted: tuple[Model, Array] | None, curve: Calibration | None = None
    ) -> None:
        if fitted is None:
            return
        model, held_out = fitted
        curve = curve or Calibration.fit(held_out, self.sample)
        self.held_out.append(curve(held_out))
        loss = self.total_loss(self.held_out[-1])
        self.least_loss = min(self.least_loss, self.total_loss(held_out))
        gain = (self._null_loss - loss) / self.sample.weights.sum()
        self.members.append(Member(name, model, curve, float(gain)))

    def combine(self) -> tuple[Ensemble, Array]:
        """The ensemble, and its held-out log ratios."""
        kept, score = [], np.zeros(len(self.sample))
        if self.members:
            held_out = np.array([np.zeros(len(self.sample)), *self.held_out]).T
            prior = np.array(
                [OPT.get("null", 0.3)] + [_CONCENTRATION[member.name] for member in self.members]
            ) * OPT.get("al", 1)
            weights = stack_members(held_out, self.sample, self.loss, prior)[2:]
            used = weights > _LEAST_SHARE * weights.sum()
            weights = weights * used * weights.sum() / (weights @ used or 1.0)
            pairs = zip(self.members, weights.tolist(), strict=True)
            kept, score = [replace(m, weight=w) for m, w in pairs if w], held_out[:, 1:] @ weights
        curve = Calibration.fit(score, self.sample)
        return Ensemble(tuple(kept), curve), curve(score)


def fit_ensemble(
    rows: Rows, sample: Block, terms: Sequence[Term], seed: int
) -> tuple[Ensemble, Array]:
    """The ensemble, and its held-out log ratios on `sample`, a bounded sample of the rows."""
    roster = Roster(sample)
    if not terms:
        return roster.combine()
    tuning = tuning_sample(MemoryRows(sample), len(terms), seed + 1)
    loss, basis = TwoSampleLogistic(log_prior_odds(tuning)), Basis.fit("spline", tuning, terms)
    splines = fit_evidence(basis, tuning, loss)
    roster.basis = basis
    if splines.fit.basis.blocks:
        roster.add("splines", _on_more_rows(splines, loss, rows, sample))
    if roster.sees_a_shift and not OPT.get("nodens"):
        relevance = splines.fit.basis.relevance(tuning, splines.fit.coef[1:])
        roster.add("densities", fit_densities(sample, basis.standard, relevance))
    if np.bincount(sample.event).min() >= _FEWEST_FOR_TREES and not OPT.get("notrees"):
        grow = partial(boost, sample, basis.standard, rival_loss=roster.least_loss, seed=seed)
        roster.add("trees", grow(random_splits=False))
        if len(sample) <= OPT.get("few", _MOST_FOR_RANDOM_TREES):
            roster.add("random trees", grow(random_splits=True))
    if not OPT.get("noker"):
        _add_kernel(roster, splines.fit, tuning, rows, seed)
    return roster.combine()


def _add_kernel(roster: Roster, splines: RidgeFit, tuning: Block, rows: Rows, seed: int) -> None:
    """The splines again, with kernel features, under the bounds that the best member found."""
    floor, ceiling = roster.bounds
    if OPT.get("nobound"):
        floor, ceiling = -UNBOUNDED, UNBOUNDED
    bounded = min(-floor, ceiling) < UNBOUNDED / 2
    loss = BoundedLogistic(log_prior_odds(tuning), floor, ceiling)
    if bounded and OPT.get("fresh"):
        splines = fit_evidence(roster.basis, tuning, loss).fit
    evidence = add_kernel(splines, tuning, loss, seed)
    if bounded or any(block.kind == "kernel" for block in evidence.fit.basis.blocks):
        model, held_out = _on_more_rows(evidence, loss, rows, roster.sample)
        curve = Calibration.of_bounds(held_out, floor, ceiling) if bounded else None
        if bounded and OPT.get("recal"):
            c2 = Calibration.fit(curve(held_out), roster.sample)
            curve = replace(curve, values=c2(curve.values))
        roster.add("kernel", (model, held_out), curve)


def _on_more_rows(
    evidence: Evidence, loss: TwoSampleLogistic | BoundedLogistic, rows: Rows, sample: Block
) -> tuple[RidgeFit, Array]:
    """Refit on all rows, or on the sample if the terms are many, and hold out the sample's rows."""
    if len(evidence.scores) == len(rows):
        return evidence.fit, evidence.held_out
    if len(rows) * evidence.fit.basis.n_terms > _MOST_REFIT_CELLS:
        rows = MemoryRows(sample)
    fit = evidence.fit.refit(rows, replace(loss, log_prior_odds=log_prior_odds(rows)), 3.0)
    scores = map_rows(lambda part: fit.score(sample.x[part]), sample.x)
    loss = replace(loss, log_prior_odds=log_prior_odds(sample))
    slopes = loss.log_likelihood(scores[:, None], sample, 2)
    # With this many rows to a coefficient, the average leverage will do for every row.
    information = -(sample.weights @ slopes.hessian[:, 0, 0]) * len(rows) / len(sample)
    return fit, scores - sample.weights * slopes.gradient[:, 0] * evidence.freedom / information
