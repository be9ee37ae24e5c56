"""The usual scores of a presence-only model, from its predictions."""

from typing import Any

import numpy as np

from rareratio.base.checks import check_count, check_number, check_row_values
from rareratio.base.errors import InputError
from rareratio.base.types import Array


def _sorted(name: str, predictions: Any) -> Array:
    if not np.size(predictions):
        raise InputError(f"{name} holds no predictions.")
    return np.sort(check_row_values(name, predictions, np.size(predictions)))


def presence_auc(*, presence: Any, background: Any) -> float:
    """The chance that a presence gets a higher prediction than a background row; ties count half.

    Against a background, which holds suitable places too, even the true intensity scores below 1.
    Absences can take the background's place.

    Parameters
    ----------
    presence, background
        Predictions, on any increasing scale, for rows that the model was not fitted to.

    Examples
    --------
    >>> presence_auc(presence=[0.9, 0.4], background=[0.1, 0.2, 0.4, 0.6])
    0.8125
    """
    found, others = _sorted("presence", presence), _sorted("background", background)
    beaten = np.searchsorted(others, found, "left") + np.searchsorted(others, found, "right")
    return float(beaten.mean() / (2 * len(others)))


def boyce_curve(
    *, presence: Any, background: Any, width: float = 0.1, windows: int = 100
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
    sides = _sorted("presence", presence), _sorted("background", background)
    low, high = min(side[0] for side in sides), max(side[-1] for side in sides)
    span = check_number("width", width, 0, 1, strict=True) * (high - low)
    count = check_count("windows", windows, 2)
    starts, ends = np.linspace(low, high - span, count), np.linspace(low + span, high, count)
    found, expected = (
        (np.searchsorted(side, ends, "right") - np.searchsorted(side, starts)) / len(side)
        for side in sides
    )
    filled = expected > 0
    return (starts + ends)[filled] / 2, found[filled] / expected[filled]


def boyce_index(*, presence: Any, background: Any, width: float = 0.1, windows: int = 100) -> float:
    """The continuous Boyce index: 1 if presences grow steadily denser as predictions rise.

    It is the rank correlation along `boyce_curve`, where a run of equal ratios counts once. It is
    near 0 for a useless model, and NaN if the ratio never changes.

    Parameters
    ----------
    presence, background
        Predictions for rows that the model was not fitted to. The windows are evenly spaced, so
        use a bounded scale, such as `predict_cloglog`.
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

    _, ratios = boyce_curve(presence=presence, background=background, width=width, windows=windows)
    ratios = ratios[np.diff(ratios, prepend=np.inf) != 0]
    if len(ratios) < 2:
        return float("nan")
    return float(np.corrcoef(rankdata(ratios), np.arange(len(ratios)))[0, 1])
