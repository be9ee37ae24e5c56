"""The last stage of ``interactions="all"``: trees for what the readable model leaves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from rareratio.base.types import Array
from rareratio.fitting.boosting import boost
from rareratio.fitting.folds import Folds
from rareratio.fitting.forest import Forest
from rareratio.numerics.losses import Bernoulli
from rareratio.regression.explanation import log_odds
from rareratio.regression.stages import Stage
from rareratio.regression.trees import Trees
from rareratio.tables.schema import FEWEST_ROWS, level_groups
from rareratio.terms.variables import Variables

WITH_TREES = "with trees"
_OPTIONS: dict[str, Any] = {
    "num_leaves": 31,
    "learning_rate": 0.08,
    "feature_fraction": 0.6,
    "min_data_in_leaf": 2 * FEWEST_ROWS,
    "min_sum_hessian_in_leaf": 1.0,
    "lambda_l2": 5.0,
    "extra_trees": False,
}


def add_trees(
    stage: Stage, variables: Variables, folds: Folds, monotone: Mapping[int, int]
) -> Stage | None:
    """The stage with trees, if they lower its held-out loss.

    They are grown on the log-odds, and brought to the scores' scale by its mean slope.
    """
    working, columns = stage.tuner.working, np.flatnonzero(variables.narrow).tolist()
    sample, loss = working.sample, cast(Bernoulli, working.loss)

    def odds(scores: Array) -> Array:
        z = scores if sample.offset is None else scores + sample.offset
        return np.clip(log_odds(loss.model, z.T) + loss.log_sampling_ratio, -30, 30)

    if not columns:
        return None
    starts = [odds(fit.scores) for fit in stage.tuner.refits(folds)]
    found = boost(
        variables.z.columns(columns),
        sample.event,
        sample.weights,
        folds,
        start=starts,
        least_gain=lambda loss: max(0.3, 1e-4 * loss),
        monotone_constraints=[monotone.get(j, 0) for j in columns],
        **_OPTIONS,
    )
    if found is None:
        return None
    sign, gains = np.where(sample.event, -1, 1), np.zeros(len(sample))
    for start, (_, test) in zip(starts, folds, strict=True):
        before, after = (np.logaddexp(0, sign * z) for z in (start, start + found.held_out))
        gains[test] = (sample.weights * (before - after))[test]
    slopes = (odds(working.scores + 1e-3) - odds(working.scores)) / 1e-3
    slope = np.average(slopes, weights=working.roots.sum(axis=0) ** 2 + 1e-300)
    forest, at = Forest.mean(found.forests), np.array(columns)
    warp = replace(variables.z.standard.take(at), columns=None)
    groups = level_groups([variables.terms[j] for j in columns])
    trees = Trees(at, warp, replace(forest, value=forest.value / slope), groups)
    return Stage(WITH_TREES, stage.tuner, stage.losses - gains, trees)
