"""Guards against what scikit-learn's pipelines and cross-validation do to ``X_target``.

An estimator cannot tell from its arguments that a pipeline has transformed X but not the target,
or that cross-validation has cut the target into folds. So these functions look at who is calling.
"""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from sklearn.pipeline import Pipeline

from rareratio.base.errors import InputError
from rareratio.base.types import TableLike
from rareratio.features.stacking import row_count

_LIBRARIES = ("sklearn.", "joblib.", "rareratio.shift.", "rareratio.base.")


@dataclass(frozen=True, eq=False)
class Unsplit:
    """A target table that cross-validation hands to every fold whole, whatever its length.

    Examples
    --------
    >>> Unsplit([[0.0], [1.0]]).table
    [[0.0], [1.0]]
    """

    table: TableLike


def _callers() -> Iterator[FrameType]:
    """The library calls that led here, innermost first, back to the user's own code."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        yield frame
        frame = frame.f_back


def _selects_models(frame: FrameType) -> bool:
    return bool(frame.f_globals["__name__"].startswith("sklearn.model_selection."))


def _transforming_pipeline(frame: FrameType) -> Any:
    """The pipeline that this call fits, if it has a step that changes X."""
    pipeline = frame.f_locals.get("self")
    if isinstance(pipeline, Pipeline):
        changes = any(step not in (None, "passthrough") for _, step in pipeline.steps[:-1])
        return pipeline if changes else None
    return None


def in_cross_validation() -> bool:
    """Whether scikit-learn is scoring a fold, as opposed to a user scoring a fitted search."""
    return any(
        frame.f_globals["__name__"] == "sklearn.model_selection._validation" for frame in _callers()
    )


def whole_target(X_target: Any, n_rows: int) -> TableLike:
    """The target as the user meant it: in the columns of X, and with all its rows."""
    pipelines = [p for p in map(_transforming_pipeline, _callers()) if p is not None]
    if any("X_target" not in (pipeline.transform_input or ()) for pipeline in pipelines):
        raise InputError(
            "A Pipeline around ImportanceWeighted transforms X, but passes X_target on as it is. "
            "Put the pipeline inside, as ImportanceWeighted(make_pipeline(...)), or enable "
            'metadata routing and give the pipeline transform_input=["X_target"].'
        )
    if isinstance(X_target, Unsplit):
        return X_target.table
    if row_count(X_target) != n_rows or not in_cross_validation():
        return X_target
    given = list(_targets_given())
    # Behind a pipeline, the table that the user gave is not yet in the columns of X.
    if given and (not pipelines or row_count(given[-1]) == n_rows):
        return X_target if row_count(given[-1]) == n_rows else given[-1]
    raise InputError(
        "X_target has as many rows as X, so cross-validation may have cut it into folds with X. "
        "Pass X_target=rareratio.Unsplit(table) to keep it whole"
        + (", with the pipeline inside ImportanceWeighted." if pipelines else ".")
    )


def _targets_given() -> Iterator[TableLike]:
    """The targets in the `params` of the searches and cross-validations that led here."""
    for frame in filter(_selects_models, _callers()):
        params = frame.f_locals.get("params")
        if isinstance(params, dict):
            yield from (v for name, v in params.items() if name.split("__")[-1] == "X_target")
