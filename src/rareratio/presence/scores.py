"""The usual scores of a presence-only model, from its predictions."""

from typing import Any

import numpy as np

from rareratio.base.checks import check_count, check_number, check_row_values, check_weights
from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.fitting.metrics import Scored


def _sorted(name: str, predictions: Any) -> Array:
    if not np.size(predictions):
        raise InputError(f"{name} holds no predictions.")
    return np.sort(check_row_values(name, predictions, np.size(predictions)))


def _background(predictions: Any, weight: Any) -> tuple[Array, Array]:
    """The sorted predictions, and the share of the weight before each and after the last."""
    values = _sorted("background", predictions)
    if weight is None:
        return values, np.arange(len(values) + 1) / len(values)
    weights = check_weights("weight", weight, len(values))[np.argsort(np.ravel(predictions))]
    if not weights.any():
        raise InputError("Every weight is zero; at least one must be positive.")
    return values, np.append(0, weights.cumsum()) / weights.sum()


def presence_auc(*, presence: Any, background: Any, weight: Any = None) -> float:
    """The chance that a presence gets a higher prediction than a background row; ties count half.

    Against a background, which holds suitable places too, even the true intensity scores below 1.
    Absences can take the background's place.

    Parameters
    ----------
    presence, background
        Predictions, on any increasing scale, for rows that the model was not fitted to.
    weight
        The area or effort that each background row stands for.

    Examples
    --------
    >>> presence_auc(presence=[0.9, 0.4], background=[0.1, 0.2, 0.4, 0.6])
    0.8125
    """
    found, (others, below) = _sorted("presence", presence), _background(background, weight)
    event = np.arange(len(found) + len(others)) < len(found)
    weights = np.append(np.ones(len(found)), np.diff(below))
    return float(Scored(np.append(found, others), event / 1.0, weights).auc().value)


def boyce_curve(
    *, presence: Any, background: Any, weight: Any = None, width: float = 0.1, windows: int = 100
) -> tuple[Array, Array]:
    """The centre of each window of predictions, and its share of presences over its background's.

    The parameters are those of `boyce_index`. Windows without background are left out.

    Examples
    --------
    >>> scores = {"presence": [1, 4, 4, 4], "background": [0, 4]}
    >>> centres, ratios = boyce_curve(**scores, width=0.5, windows=2)
    >>> centres.tolist(), ratios.tolist()
    ([1.0, 3.0], [0.5, 1.5])
    """
    records, (others, below) = _sorted("presence", presence), _background(background, weight)
    low, high = min(records[0], others[0]), max(records[-1], others[-1])
    span = check_number("width", width, 0, 1, strict=True) * (high - low)
    count = check_count("windows", windows, 2)
    starts, ends = np.linspace(low, high - span, count), np.linspace(low + span, high, count)
    found = (np.searchsorted(records, ends, "right") - np.searchsorted(records, starts)) / len(
        records
    )
    expected = (
        below[np.searchsorted(others, ends, "right")] - below[np.searchsorted(others, starts)]
    )
    filled = expected > 0
    return (starts + ends)[filled] / 2, found[filled] / expected[filled]


def boyce_index(
    *, presence: Any, background: Any, weight: Any = None, width: float = 0.1, windows: int = 100
) -> float:
    """The continuous Boyce index: 1 if presences grow steadily denser as predictions rise.

    It is the rank correlation along `boyce_curve`, where a run of equal ratios counts once. It is
    near 0 for a useless model, and NaN if the ratio never changes.

    Parameters
    ----------
    presence, background
        Predictions for rows that the model was not fitted to. The windows are evenly spaced, so
        use a bounded scale, such as `predict_cloglog`.
    weight
        The area or effort that each background row stands for.
    width
        The width of a window, as a share of the range of the predictions.
    windows
        The number of windows.

    References
    ----------
    Hirzel, Le Lay, Helfer, Randin and Guisan (2006), Evaluating the ability of habitat suitability
    models to predict species presences.

    Examples
    --------
    >>> grid = np.linspace(0, 1, 5_000)
    >>> round(boyce_index(presence=np.sqrt(grid), background=grid), 2)
    1.0
    """
    from scipy.stats import rankdata

    _, ratios = boyce_curve(
        presence=presence, background=background, weight=weight, width=width, windows=windows
    )
    ratios = ratios[~np.isclose(ratios, np.append(np.inf, ratios[:-1]), 1e-9, 0)]
    if len(ratios) < 2:
        return float("nan")
    return float(np.corrcoef(rankdata(ratios), np.arange(len(ratios)))[0, 1])
