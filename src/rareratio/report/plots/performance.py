"""Predicted risks beside what happened."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import precision_recall_curve

from rareratio.base.checks import check_row_values, check_weights
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Mask, TableLike
from rareratio.fitting.metrics import Scored
from rareratio.report.held_out import capture_curve
from rareratio.report.plots.binning import group_rows
from rareratio.report.plots.canvas import (
    BLUE,
    GREY,
    INK,
    PERCENT,
    axes,
    colour,
    label_rows,
    legend,
    mark_values,
)

_FEWEST_ROWS = 10
_DRAWN_POINTS = 400


def calibration(y: Any, risk: Any, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """Observed against predicted rates, with 95% intervals, on log scales.

    Rows are grouped so that each group expects about as many events. Equal numbers of rows would
    put nearly all of a rare event's cases into the last group.

    Parameters
    ----------
    y
        True or 1 for events.
    risk
        The predicted probability of the event, or a mapping from names to several of them.
    sample_weight
        Sampling weights.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> calibration([0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.5, 0.9]).get_xlabel()
    'Predicted risk'
    """
    event, risks, weight = _checked(y, risk, sample_weight)
    groups = {name: Scored(own, 1.0 * event, weight).calibration() for name, own in risks.items()}
    return draw_calibration(groups, ax=ax)


def draw_calibration(groups: Mapping[str, Array], *, ax: Axes | None = None) -> Axes:
    """Each model's groups, as `Scored.calibration` gives them."""
    ax, lines, lowest = axes(ax, "Predicted risk", "Observed rate"), {}, 0.1
    for position, (name, (predicted, observed, low, high)) in enumerate(groups.items()):
        floor = max(min(predicted.min(), observed[observed > 0].min()) / 2, 1e-9)
        lowest, shade = min(lowest, floor), _colour(position, len(groups))
        observed = np.where(observed > 0, observed, np.nan)  # only the interval shows
        ax.vlines(predicted, np.maximum(low, 1e-12), high, color=shade, lw=1, zorder=3 - position)
        (lines[name],) = ax.plot(predicted, observed, "o", color=shade, ms=5, zorder=3 - position)
    ax.plot([lowest, 1], [lowest, 1], color=GREY, lw=0.8, ls="--", zorder=0)
    ax.set(xscale="log", yscale="log", xlim=(lowest, 1.2), ylim=(lowest, 1.2))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PERCENT)
    ax.minorticks_off()
    if len(lines) > 1:
        legend(ax, lines)
    return ax


def decision_curve(y: Any, risk: Any, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """The net benefit of acting on all rows whose risk reaches a threshold.

    That is true alerts less false ones, for each row, with a false alert valued at the odds of the
    threshold. The dashed line is for acting on every row, and 0 for acting on none. The parameters
    are those of `calibration`.

    Examples
    --------
    >>> decision_curve([0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.5, 0.9]).get_ylabel()
    'Net benefit'
    """
    event, risks, weight = _checked(y, risk, sample_weight)
    ax, lines = axes(ax, "Risk from which to act", "Net benefit"), {}
    rate = float(np.average(event, weights=weight))
    highest = max(float(np.quantile(values[event], 0.9)) for values in risks.values())
    thresholds = np.linspace(0, min(max(highest, 2 * rate), 0.95), _DRAWN_POINTS)
    for position, (name, values) in enumerate(risks.items()):
        benefit = Scored(values, 1.0 * event, weight).net_benefit(thresholds)
        shade, order = _colour(position, len(risks)), 3 - position / len(risks)
        (lines[name],) = ax.plot(thresholds, benefit, color=shade, zorder=order)
    ax.plot(thresholds, (rate - thresholds) / (1 - thresholds), color=GREY, lw=0.8, ls="--")
    ax.axhline(0, color=GREY, lw=0.8)
    ax.set(xlim=(0, thresholds[-1]), ylim=(-0.2 * rate, 1.1 * rate))
    ax.xaxis.set_major_formatter(PERCENT)
    if len(lines) > 1:
        legend(ax, lines)
    return ax


def precision_recall(
    y: Any, risk: Any, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """The share of alarms that are real, against the share of events that are caught.

    The dashed line is the event rate, which random alarms reach. The parameters are those of
    `calibration`.

    Examples
    --------
    >>> risks = {"ours": [0.1, 0.2, 0.6, 0.5], "theirs": [0.3, 0.2, 0.1, 0.5]}
    >>> len(precision_recall([0, 0, 1, 1], risks).get_legend().get_texts())
    2
    """
    event, risks, weight = _checked(y, risk, sample_weight)
    ax, lines = axes(ax, "Events caught (recall)", "Alarms that are real (precision)"), {}
    for position, (name, values) in enumerate(risks.items()):
        precision, recall, _ = precision_recall_curve(event, values, sample_weight=weight)
        steps = np.unique(
            np.searchsorted(-recall, -np.linspace(1, 1e-9, _DRAWN_POINTS), "right") - 1
        )
        (lines[name],) = ax.step(
            [*recall[steps], 0],
            [*precision[steps], precision[steps[-1]]],
            where="post",
            color=_colour(position, len(risks)),
            zorder=3 - position / len(risks),
        )
    ax.axhline(np.average(event, weights=weight), color=GREY, lw=0.8, ls="--")
    return _in_shares(ax, lines)


def capture(y: Any, score: Any, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """The share of the presences that the best-rated share of the background holds.

    `y` marks the presences, and `score` is a suitability or a ratio. The other parameters are
    those of `calibration`.

    Examples
    --------
    >>> capture([1, 0, 1, 0], [0.9, 0.5, 0.4, 0.1]).get_ylabel()
    'Presences that it holds'
    """
    event, scores, weight = _checked(y, score, sample_weight)
    ax, lines = axes(ax, "Best-rated share of the background", "Presences that it holds"), {}
    shares = np.linspace(0, 1, _DRAWN_POINTS)
    for position, (name, values) in enumerate(scores.items()):
        caught = np.interp(shares, *capture_curve(values, weight * event, weight * ~event))
        shade = _colour(position, len(scores))
        (lines[name],) = ax.plot(shares, caught, color=shade, zorder=3 - position / len(scores))
    ax.plot([0, 1], [0, 1], color=GREY, lw=0.8, ls="--")
    return _in_shares(ax, lines)


def _in_shares(ax: Axes, lines: dict[str, Any]) -> Axes:
    ax.set(xlim=(0, 1.01), ylim=(0, 1.03))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PERCENT)
    if len(lines) > 1:
        legend(ax, lines)
    return ax


def _colour(position: int, count: int) -> str:
    """The second of two is the baseline."""
    return (BLUE, GREY)[position] if count == 2 else colour(position)


def _checked(y: Any, risk: Any, sample_weight: Any) -> tuple[Mask, dict[str, Array], Array]:
    labels = check_row_values("y", y, len(y))
    if set(np.unique(labels)) != {0, 1}:
        raise InputError("y must hold both events (True or 1) and other rows (False or 0).")
    named = risk if isinstance(risk, Mapping) else {"risk": risk}
    risks = {name: check_weights(str(name), values, len(y)) for name, values in named.items()}
    weight = check_weights("sample_weight", 1 if sample_weight is None else sample_weight, len(y))
    return labels == 1, risks, weight


def risk_profile(
    model: Any,
    X: TableLike,
    y: Any,
    column: str,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The rate of events along one column: observed as dots, and predicted as bars.

    Each bar is split among the model's components. The other columns vary as they do in the data.

    Parameters
    ----------
    model
        A fitted `DetectableClassifier` or `DetectableClassifierCV`.
    X, y
        Rows, and their labels.
    column
        The column's name.
    sample_weight, offset
        As in the fit.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> import rareratio as rr
    >>> X, y = [[0], [1], [2], [3]] * 9, [0, 1, 0, 1] * 9
    >>> risk_profile(rr.DetectableClassifier().fit(X, y), X, y, "x0").lines[0].get_ydata()
    array([0., 1., 0., 1.])
    """
    weight = check_weights("sample_weight", 1 if sample_weight is None else sample_weight, len(y))
    groups = group_rows([X], column, 14, model.encoder_.types.get(column) == "category")
    total = groups.sums(0, weight)
    sizes = groups.sums(0, weight if model.record_.weights_are_counts else None)
    total[(sizes < min(_FEWEST_ROWS, len(y) / 20)) | (total == 0)] = np.nan
    observed = groups.sums(0, weight * (np.asarray(y) == model.event_)) / total
    parts = [
        groups.sums(0, share) / total
        for share in model.attribution(X, offset).T * (weight * model.predict_risk(X, offset))
    ]
    starts, drawn = np.cumsum([0 * total, *parts], axis=0), dict[str, Any]()
    if groups.names:
        ax, places = axes(ax, "Event rate", column), np.arange(groups.count)
        for k, name in enumerate(model.component_names_):
            drawn[name] = ax.barh(places, parts[k], 0.65, starts[k], color=colour(k))
        label_rows(ax, groups.names, 14)
    else:
        ax, width = axes(ax, column, "Event rate"), groups.edges[1] - groups.edges[0]
        places = mark_values(ax, groups.edges[:-1] + width / 2, groups.kind)
        for k, name in enumerate(model.component_names_):
            drawn[name] = ax.bar(places, parts[k], 0.86 * width, starts[k], color=colour(k))
    dots = (observed, places) if groups.names else (places, observed)
    (drawn["observed"],) = ax.plot(*dots, "o", color=INK, mec="white", ms=5, mew=0.7, clip_on=False)
    ax.set(
        **{
            "xlim" if groups.names else "ylim": (
                0,
                1.08 * np.nanmax([*observed, *starts[-1], 1e-9]),
            )
        }
    )
    (ax.xaxis if groups.names else ax.yaxis).set_major_formatter(PERCENT)
    ax.locator_params(axis="x" if groups.names else "y", nbins=4)
    legend(ax, drawn)
    return ax
