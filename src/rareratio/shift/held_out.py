"""Log ratios for the training rows that do not come from a fit to those same rows."""

import warnings
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import clone

from rareratio.base.errors import InputError, RareRatioWarning
from rareratio.base.types import Array, Indices, TableLike
from rareratio.features.columns import Source
from rareratio.features.stacking import concatenate, row_count
from rareratio.ratio.automatic import DensityRatio
from rareratio.ratio.base import BaseRatio
from rareratio.shift.pair import PerRow

_FOLDS = 5
_MOST_CHECKED_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A fitted estimator, and the held-out log ratios of each sample's rows."""

    estimator: BaseRatio
    source: PerRow
    target: PerRow


def ratio_estimator(given: Any, argument: str, categorical: Any, seed: int) -> BaseRatio:
    """An unfitted copy of the user's ratio estimator, or else the automatic one."""
    if given is not None and not isinstance(given, BaseRatio):
        raise InputError(
            f"{argument} must be a ratio estimator, such as LogisticRatio(); got {given!r}. "
            "To use a classifier, wrap it in ClassifierRatio."
        )
    estimator = DensityRatio(random_state=seed) if given is None else clone(given)
    return estimator if categorical is None else estimator.set_params(categorical=categorical)


def fit_held_out(estimator: Any, *, source: TableLike, target: TableLike, seed: int) -> HeldOut:
    """Fit `estimator` to all rows, and copies of it to all but each fold."""
    if hasattr(estimator, "fit_held_out"):
        at_target, at_source = estimator.fit_held_out(target=target, source=source)
        return HeldOut(estimator, at_source, at_target)
    estimator.fit_samples(target=target, source=source)
    table, n_target = concatenate(target=target, source=source), row_count(target)
    with warnings.catch_warnings():
        # The fit to all rows has given every warning that applies to the whole.
        warnings.simplefilter("ignore", RareRatioWarning)
        logs = _cross_fitted(estimator, table, n_target, seed)
    return HeldOut(estimator, logs[n_target:], logs[:n_target])


def _cross_fitted(estimator: BaseRatio, table: TableLike, n_target: int, seed: int) -> Array:
    n_rows, rng = row_count(table), np.random.default_rng(seed)
    if min(n_target, n_rows - n_target) < _FOLDS:
        return estimator.predict_log_ratio(table)
    folds = np.concatenate([rng.permutation(n) % _FOLDS for n in (n_target, n_rows - n_target)])
    logs = np.empty(n_rows)
    for fold in range(_FOLDS):
        held, kept = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        target, source = (
            take_rows(table, kept[side]) for side in (kept < n_target, kept >= n_target)
        )
        copy = clone(estimator).fit_samples(target=target, source=source)
        logs[held] = copy.predict_log_ratio(take_rows(table, held))
    return logs


def take_rows(table: TableLike, rows: Indices) -> TableLike:
    return nw.to_native(Source.of(table).table[rows], pass_through=True)
