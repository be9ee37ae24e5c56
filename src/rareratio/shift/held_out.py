"""Log ratios for the training rows that do not come from a fit to those same rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone

from rareratio.base.errors import InputError, held_back
from rareratio.base.types import Array
from rareratio.fitting.folds import draw_folds
from rareratio.numerics.partitions import is_dask
from rareratio.ratio.automatic import DensityRatio
from rareratio.ratio.base import BaseRatio
from rareratio.shift.pair import PerRow
from rareratio.tables.stacking import Stacked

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


def fit_held_out(estimator: BaseRatio, both: Stacked, seed: int) -> tuple[PerRow, PerRow]:
    """Fit `estimator`, and return held-out log ratios for the target and the source.

    Dask tables are not cross-fitted: they are long enough for a row's own influence not to count.
    """
    target, source = both.tables
    if isinstance(estimator, DensityRatio) and not both.is_lazy:
        return estimator.fit_held_out(target=target, source=source)
    estimator.fit_samples(target=target, source=source)
    if both.is_lazy or min(head.shape[0] for head in both.heads) < _FOLDS:
        logs: Iterable[PerRow] = map(estimator.predict_log_ratio, both.tables)
        # Every later pass needs them, so the workers keep this one number for each row.
        at_target, at_source = (part.persist() if is_dask(part) else part for part in logs)
        return at_target, at_source
    with held_back():  # the fit to all rows has given every warning that applies to the whole
        return _cross_fitted(estimator, both, seed)


def _cross_fitted(estimator: BaseRatio, both: Stacked, seed: int) -> tuple[Array, Array]:
    logs = np.empty(both.heads[0].shape[0]), np.empty(both.heads[1].shape[0])
    sides = [draw_folds(np.zeros(len(own)), _FOLDS, seed + k) for k, own in enumerate(logs)]
    for folds in zip(*sides, strict=True):
        target, source = (
            h.rows(train).native for h, (train, _) in zip(both.heads, folds, strict=True)
        )
        copy = clone(estimator).fit_samples(target=target, source=source)
        for head, (_, held), found in zip(both.heads, folds, logs, strict=True):
            found[held] = copy.predict_log_ratio(head.rows(held).native)
    return logs
