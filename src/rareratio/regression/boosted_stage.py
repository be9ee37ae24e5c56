"""The last stage of ``interactions="all"``: trees for what the readable model leaves."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from rareratio.base.types import Array
from rareratio.fitting.boosting import boost
from rareratio.fitting.folds import Folds
from rareratio.fitting.forest import Forest
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.rows import Block
from rareratio.regression.likelihood import null_intercepts
from rareratio.regression.stages import Stage
from rareratio.regression.trees import Trees
from rareratio.tables.schema import FEWEST_ROWS, level_groups
from rareratio.terms.variables import Variables

WITH_TREES = "with trees"
_OPTIONS: dict[str, Any] = {
    "num_leaves": 16,
    "learning_rate": 0.1,
    "feature_fraction_bynode": 0.6,
    "min_data_in_leaf": 2 * FEWEST_ROWS,
    "min_sum_hessian_in_leaf": 0.1,
    "lambda_l2": 2.0,
}
#: Trees start from scores that are shrunk by this share. From the whole scores they would find
#: next to no residuals, and so could not mend what the scores get wrong with confidence.
_DISCOUNT = 0.5
#: The readable model chose its effects on all rows, which flatters its held-out loss. So trees
#: that deserve any weight get this much more.
_HEAD_START = 0.25
_LARGEST_LOG_ODDS = 30.0


def add_trees(
    stage: Stage, variables: Variables, folds: Folds, monotone: Mapping[int, int]
) -> Stage | None:
    """The stage blended with trees, if that lowers its held-out loss."""
    working, columns = stage.tuner.working, np.flatnonzero(variables.narrow).tolist()
    if not columns:
        return None
    sample, loss = working.sample, cast(Bernoulli, working.loss)
    odds, fits = partial(_log_odds, loss, sample), stage.tuner.refits(folds)
    level = _DISCOUNT * null_intercepts(loss, sample.totals, sample.offset, len(working.coef))[0]
    found = boost(
        variables.z.columns(columns),
        sample.event,
        sample.weights,
        folds,
        start=[odds((1 - _DISCOUNT) * fit.scores + level) for fit in fits],
        least_gain=lambda loss: max(0.3, 1e-4 * loss),
        monotone_constraints=[monotone.get(j, 0) for j in columns],
        **_OPTIONS,
    )
    if found is None:
        return None
    # Trees are grown on the log-odds, and brought to the scores' scale by its mean slope.
    slopes = (odds(working.scores + 1e-3) - odds(working.scores)) / 1e-3
    slope = np.average(slopes, weights=working.roots.sum(axis=0) ** 2 + 1e-300)
    scores, change = np.zeros((2, *working.scores.shape))
    for fit, (_, test) in zip(fits, folds, strict=True):
        scores[:, test] = fit.scores[:, test]
        change[:, test] = level + found.held_out[test] / slope - _DISCOUNT * fit.scores[:, test]

    def losses(weight: float) -> Array:
        z = odds(scores + weight * change)
        return sample.weights * np.logaddexp(0, np.where(sample.event, -z, z))

    if not (weight := min(np.linspace(0, 1, 21), key=lambda w: losses(w).sum())):
        return None
    weight = min(weight + _HEAD_START, 1.0)
    forest, at = Forest.mean(found.forests), np.array(columns)
    trees = Trees(
        at,
        replace(variables.z.standard.take(at), columns=None),
        replace(forest, value=weight * (forest.value / slope + level / len(forest.value))),
        level_groups([variables.terms[j] for j in columns]),
        float(weight * _DISCOUNT),
    )
    return Stage(WITH_TREES, stage.tuner, stage.losses + losses(weight) - losses(0), trees)


def _log_odds(loss: Bernoulli, sample: Block, scores: Array) -> Array:
    """Among the sample's rows, from their (K, n) scores."""
    z = scores if sample.offset is None else scores + sample.offset
    odds = loss.model.log_odds(z.T) + loss.log_sampling_ratio
    return np.clip(odds, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
