"""Log ratios for the training rows that do not come from a fit to those same rows."""

from typing import Any

import numpy as np
from sklearn.base import clone

from rareratio.base.errors import InputError, held_back
from rareratio.base.progress import progress
from rareratio.base.types import Array
from rareratio.ratio.automatic import DensityRatio
from rareratio.ratio.base import BaseRatio
from rareratio.shift.pair import Pair, Samples, kept

_FOLDS = 5


def ratio_estimator(given: Any, argument: str, categorical: Any, seed: int) -> BaseRatio:
    """An unfitted copy of the user's ratio estimator, or else the automatic one."""
    if given is not None and not isinstance(given, BaseRatio):
        raise InputError(
            f"{argument} must be a ratio estimator, such as LogisticRatio(); got {given!r}. "
            "To use a classifier, wrap it in ClassifierRatio."
        )
    estimator = DensityRatio(random_state=seed) if given is None else clone(given)
    return estimator if categorical is None else estimator.set_params(categorical=categorical)


def fit_held_out(estimator: BaseRatio, samples: Samples, pair: Pair) -> Pair:
    """Fit `estimator`, and give each row of the pair its held-out and its fitted log ratio.

    `DensityRatio` holds rows out within one fit. Other estimators are refitted on folds, except on
    Dask tables and counts, where one row's own influence is small.
    """
    both = samples.both
    if pair.design.weights:
        estimator.set_params(weight_type=pair.design.weights)
    if isinstance(estimator, DensityRatio):
        held_out, fitted = estimator._fit_both_ways(both, samples.weights, samples.clusters)
        return pair.scored(list(map(kept, held_out)), fitted)
    estimator.fit_samples(**samples.arguments())
    with held_back():  # the fit to all rows has given every warning that applies to the whole
        fitted = [kept(estimator.predict_log_ratio(table)) for table in both.tables]
        if both.is_lazy or pair.design.counts or min(pair.source.size, pair.target.size) < _FOLDS:
            return pair.scored(fitted, fitted)
        return pair.scored(_cross_fitted(estimator, samples, pair), fitted)


def _cross_fitted(estimator: BaseRatio, samples: Samples, pair: Pair) -> tuple[Array, Array]:
    logs = np.empty(len(pair.target)), np.empty(len(pair.source))
    with progress("Cross-fitting the weights", _FOLDS) as advance:
        for folds in zip(*(side.folds(_FOLDS) for side in (pair.target, pair.source)), strict=True):
            copy = clone(estimator).fit_samples(**samples.arguments([train for train, _ in folds]))
            for head, (_, held), found in zip(samples.both.heads, folds, logs, strict=True):
                found[held] = copy.predict_log_ratio(head.rows(held).native)
            advance()
    return logs
