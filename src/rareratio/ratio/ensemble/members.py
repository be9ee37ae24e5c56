"""Fitting the members of the ensemble, each with a held-out log ratio for every sampled row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rareratio.base.types import Array
from rareratio.features.bases import Basis
from rareratio.features.encoder import Term
from rareratio.features.standard import StandardColumns
from rareratio.fitting.evidence import Evidence, RidgeFit, fit_evidence
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.rows import Block, MemoryRows, Rows, map_rows
from rareratio.ratio.ensemble.boosting import boost
from rareratio.ratio.ensemble.bounds import UNBOUNDED, BoundedLogistic
from rareratio.ratio.ensemble.calibration import Calibration
from rareratio.ratio.ensemble.densities import fit_densities
from rareratio.ratio.ensemble.roster import Ensemble, Roster
from rareratio.ratio.smooth import add_kernel, log_prior_odds, tuning_sample

_FEWEST_FOR_TREES = 10
#: Random splits help where rows are too few to place the best ones.
_MOST_FOR_RANDOM_TREES = 4_000
_MOST_REFIT_CELLS = 200_000_000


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
    if splines.fit.basis.blocks:
        roster.add("splines", *_on_more_rows(splines, loss, rows, sample))
    _add_densities(roster, splines.fit, tuning)
    _add_trees(roster, basis.standard, seed)
    _add_kernel(roster, splines.fit, tuning, rows, seed)
    return roster.combine()


def _add_densities(roster: Roster, splines: RidgeFit, tuning: Block) -> None:
    """Densities are wild where they do not fit, and calibration only adds noise where they do."""
    if not roster.sees_a_shift:
        return
    relevance = splines.basis.relevance(tuning, splines.coef[1:])
    fitted = fit_densities(roster.sample, splines.basis.standard, relevance)
    if fitted and not roster.falls_behind(fitted[1]):
        roster.add("densities", *fitted, Calibration.unchanged(fitted[1]))


def _add_trees(roster: Roster, standard: StandardColumns, seed: int) -> None:
    sample, rival = roster.sample, roster.least_loss
    if np.bincount(sample.event).min() < _FEWEST_FOR_TREES:
        return
    for random in (False, True) if len(sample) <= _MOST_FOR_RANDOM_TREES else (False,):
        if fitted := boost(sample, standard, rival_loss=rival, random_splits=random, seed=seed):
            roster.add("random trees" if random else "trees", *fitted)


def _add_kernel(roster: Roster, splines: RidgeFit, tuning: Block, rows: Rows, seed: int) -> None:
    """The splines again, with kernel features, under the bounds that the best member found."""
    floor, ceiling = roster.bounds
    bounded = min(-floor, ceiling) < UNBOUNDED / 2
    loss = BoundedLogistic(log_prior_odds(tuning), floor, ceiling)
    evidence = add_kernel(splines, tuning, loss, seed)
    if bounded or any(block.kind == "kernel" for block in evidence.fit.basis.blocks):
        roster.add("kernel", *_on_more_rows(evidence, loss, rows, roster.sample))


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
