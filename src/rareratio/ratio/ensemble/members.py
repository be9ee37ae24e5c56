"""Fitting the members of the ensemble, each with a held-out log ratio for every sampled row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from rareratio.base.progress import progress
from rareratio.base.types import Array
from rareratio.fitting.boosting import boost
from rareratio.fitting.calibration import Calibration
from rareratio.fitting.evidence import Evidence, RidgeFit, add_kernel, fit_effects
from rareratio.fitting.folds import draw_folds
from rareratio.fitting.forest import Forest
from rareratio.fitting.saturation import UNBOUNDED, BoundedLogistic
from rareratio.fitting.thinning import tuning_sample
from rareratio.numerics.functions import Function, chain
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.rows import Block, MemoryRows, Rows, map_rows
from rareratio.ratio.ensemble.combination import Ensemble
from rareratio.ratio.ensemble.densities import fit_densities
from rareratio.ratio.ensemble.ridge import fit_ridge
from rareratio.ratio.minor_levels import dense_width, major_terms
from rareratio.tables.schema import Term
from rareratio.terms.blocks import is_sparse
from rareratio.terms.standard import StandardColumns

#: Among fewer terms the splines find a thin signal too, and more would take the ridge too long.
_RIDGE_TERMS = (100, 3_200)
#: The splines pick their columns on all rows, which flatters their held-out log-likelihood by up
#: to this much for each column that they could have picked.
_LUCK_PER_TERM = 0.1
_FEWEST_FOR_TREES = 10
#: Random splits help where rows are too few to place the best ones.
_MOST_FOR_RANDOM_TREES = 12_000
_RANDOM_TREES = {"extra_trees": True, "num_leaves": 32, "min_gain_to_split": 0.5}
_STEPS = 5
_LONG_TABLE = 30_000
_MOST_REFIT_CELLS = 200_000_000


def fit_ensemble(rows: Rows, sample: Block, terms: Sequence[Term], seed: int) -> Ensemble:
    """The members, tried on `sample`, a bounded sample of the rows."""
    ensemble = Ensemble(sample)
    with progress("Fitting the density ratio", _STEPS) as advance:
        for _ in _steps(ensemble, rows, terms, seed) if terms else ():
            advance()
    return ensemble


def _steps(ensemble: Ensemble, rows: Rows, terms: Sequence[Term], seed: int) -> Iterator[None]:
    """Add the members, and pause after each long step."""
    sample = ensemble.sample
    tuning = tuning_sample(MemoryRows(sample), dense_width(sample.x, terms), seed + 1)
    loss = TwoSampleLogistic(tuning.totals.log_odds)
    splines = fit_effects("spline", tuning, terms, loss)
    yield
    major, standard = major_terms(terms), splines.fit.basis.standard
    if len(major) < len(terms) or sparse.issparse(sample.x):
        standard = standard.take(major)
    smooth, spread_thin = _on_more_rows(splines, loss, rows, sample), False
    if _RIDGE_TERMS[0] <= len(major) <= _RIDGE_TERMS[1]:
        ensemble.add("ridge", *fit_ridge(sample, major, TwoSampleLogistic(sample.totals.log_odds)))
        spread_thin = ensemble.lead_of(smooth[1]) < _LUCK_PER_TERM * len(major)
    yield
    if spread_thin:  # members that pick a few columns would pick noise
        _add_trees(ensemble, standard, seed, most_for_random=0)
        return
    if splines.fit.basis.blocks:
        ensemble.add("splines", *smooth)
    _add_densities(ensemble, splines.fit, tuning)
    yield
    _add_trees(ensemble, standard, seed, most_for_random=_MOST_FOR_RANDOM_TREES)
    yield
    _add_kernel(ensemble, splines.fit, tuning, rows, seed)


def _add_densities(ensemble: Ensemble, splines: RidgeFit, tuning: Block) -> None:
    """Densities are wild where they do not fit, and calibration only adds noise where they do."""
    if not ensemble.sees_a_shift:
        return
    relevance = splines.basis.relevance(tuning, splines.coef[1:])
    fitted = fit_densities(ensemble.sample, splines.basis.standard, relevance)
    if fitted and not ensemble.falls_behind(fitted[1]):
        ensemble.add("densities", *fitted, Calibration.unchanged(fitted[1]))


def _add_trees(
    ensemble: Ensemble, standard: StandardColumns, seed: int, *, most_for_random: int
) -> None:
    """Trees give up when they cannot come near the best other member."""
    sample, rival = ensemble.sample, ensemble.least_loss
    if np.bincount(sample.event).min() < _FEWEST_FOR_TREES or not len(standard.scale):
        return
    z, long = standard(sample.x), 2 * sample.totals.count.min() >= _LONG_TABLE
    folds = draw_folds(sample.event, 5 if len(sample) < _LONG_TABLE else 3, seed, sample.cluster)
    best = {"feature_fraction_bynode": 0.5} | (
        {"num_leaves": 16, "learning_rate": 0.2} if long else {}
    )
    kinds = {"trees": best} | (
        {"random trees": _RANDOM_TREES} if len(sample) <= most_for_random else {}
    )
    for name, options in kinds.items():
        found = boost(
            z,
            sample.event,
            sample.weights,
            folds,
            start=sample.totals.log_odds,  # so the trees add up to the log ratio itself
            least_gain=lambda loss: max(0.3, 0.2 * (loss - rival)),
            max_bin=63 if len(sample) < 3_000 else 255,
            seed=seed,
            **options,
        )
        if found is not None:
            trees = chain(standard, Forest.mean(found.forests))
            ensemble.add(name, trees, found.held_out)


def _add_kernel(
    ensemble: Ensemble, splines: RidgeFit, tuning: Block, rows: Rows, seed: int
) -> None:
    """The splines again, with kernel features, under the bounds that the best member found."""
    floor, ceiling = ensemble.bounds
    bounded = min(-floor, ceiling) < UNBOUNDED / 2
    loss = BoundedLogistic(tuning.totals.log_odds, floor, ceiling)
    evidence = add_kernel(splines, tuning, loss, seed)
    if bounded or any(block.kind == "kernel" for block in evidence.fit.basis.blocks):
        ensemble.add("kernel", *_on_more_rows(evidence, loss, rows, ensemble.sample))


def _on_more_rows(
    evidence: Evidence, loss: TwoSampleLogistic | BoundedLogistic, rows: Rows, sample: Block
) -> tuple[Function, Array]:
    """Refit on all rows, or on the sample if the terms are many, and hold out the sample's rows."""
    if len(evidence.scores) == len(rows):
        return evidence.fit.score, evidence.held_out
    n_dense = sum(block.size for block in evidence.fit.basis.blocks if not is_sparse(block))
    if len(rows) * n_dense > _MOST_REFIT_CELLS:
        rows = MemoryRows(sample)
    fit = evidence.fit.refit(rows, replace(loss, log_prior_odds=rows.totals.log_odds), 3.0)
    scores = map_rows(lambda part: fit.score(sample.x[part]), sample.x)
    loss = replace(loss, log_prior_odds=sample.totals.log_odds)
    slopes = loss.log_likelihood(scores[:, None], sample, 2)
    # With this many rows to a coefficient, the average leverage will do for every row.
    information = -(sample.weights @ slopes.hessian[:, 0, 0]) * len(rows) / len(sample)
    gradient = sample.by_cluster(sample.weights * slopes.gradient[:, 0])
    return fit.score, scores - gradient * evidence.effective_df / information
