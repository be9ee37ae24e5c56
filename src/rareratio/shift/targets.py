"""Guards against what scikit-learn's pipelines and cross-validation do to ``X_target``.

A pipeline transforms X and passes the target on as it is. Cross-validation cuts whatever is as
long as X into folds. Neither tells the estimator, so a call that could be one of these is refused.
"""

from dataclasses import dataclass

import numpy as np
from sklearn import get_config

from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding
from rareratio.base.types import TableLike
from rareratio.tables.columns import Source
from rareratio.tables.stacking import row_count

_PIPELINE = (
    "A Pipeline around ImportanceWeighted transforms X, but passes X_target on as it is. Put the "
    "pipeline inside, as ImportanceWeighted(make_pipeline(...)), or enable metadata routing and "
    'give the pipeline transform_input=["X_target"]. If X_target is right as it is, pass it as '
    "rareratio.Unsplit(table)."
)


@dataclass(frozen=True, eq=False)
class Unsplit:
    """A target table that cross-validation hands to every fold whole, whatever its length.

    Examples
    --------
    >>> Unsplit([[0.0], [1.0]]).table
    [[0.0], [1.0]]
    """

    table: TableLike


def check_whole(X: TableLike, X_target: TableLike) -> None:
    """For a copy of an estimator, which is what cross-validation fits."""
    if row_count(X_target) == row_count(X):
        raise InputError(
            "X_target has as many rows as X, so cross-validation may have cut it into folds with "
            "X. Pass X_target=rareratio.Unsplit(table) to keep it whole, or put the search or the "
            "calibration inside ImportanceWeighted."
        )


def check_same_columns(X: TableLike, X_target: TableLike, *, apart: bool) -> None:
    """Refuse a target that seems to have missed a transformer. `apart`: it lies away from X."""
    source = Source.of(X)
    if Source.of(X_target).is_frame and not source.is_frame:
        raise InputError(f"X_target is a frame, but X is not. {_PIPELINE}")
    if not _looks_scaled(source):
        return
    if apart:
        raise InputError(f"X has been scaled, and X_target lies outside it. {_PIPELINE}")
    if not get_config()["enable_metadata_routing"]:
        warn(Finding("scaled source", f"X has been scaled. Has X_target too? {_PIPELINE}"))


def _looks_scaled(source: Source) -> bool:
    """Whether the columns of many values are all centred exactly, or all span exactly 0 to 1."""
    numbers = [j for j, kind in enumerate(source.types().values()) if kind == "number"]
    x = source.access.matrix(numbers)
    if not isinstance(x, np.ndarray):
        return False
    x = x[:, [len(np.unique(column[:1_000])) > 20 for column in x.T]]
    gaps = x.mean(axis=0), np.median(x, axis=0), [x.min(axis=0), x.max(axis=0) - 1]
    return bool(x.size) and any(np.abs(gap).max() < 1e-9 * x.std() for gap in gaps)
