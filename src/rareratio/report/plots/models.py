"""What a fitted model has learnt."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rareratio.base.checks import check_choice, check_count
from rareratio.fitting.estimates import normal_quantile
from rareratio.report.plots.canvas import (
    GREY,
    INK,
    PERCENT,
    axes,
    colour,
    label_rows,
    legend,
)


def components(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the events, with its 95% interval if it has one.

    Parameters
    ----------
    model
        A fitted `DetectableClassifier`, `DetectableClassifierCV` or `PointProcess`.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> import rareratio as rr
    >>> model = rr.DetectableClassifier().fit([[0], [1], [2], [3]] * 9, [0, 1, 0, 1] * 9)
    >>> [bar.get_width().item() for bar in components(model).patches]
    [1.0]
    """
    ax, shares = axes(ax, "Share of the events"), model.estimates_.shares
    ax.barh(range(len(shares)), shares, 0.65, color=[*map(colour, range(len(shares)))])
    table = model.summary().tables.get("components") if len(shares) > 1 else None
    ends = table["high"] if table and "high" in table.columns else shares
    if table and ends is not shares:
        ax.hlines(range(len(shares)), table["low"], ends, color=INK, lw=1.2)
    for row, (share, end) in enumerate(zip(shares, ends, strict=True)):
        ax.annotate(f"{share:.0%}", (end, row), (3, 0), textcoords="offset points", va="center")
    label_rows(ax, model.estimates_.component_names)
    ax.xaxis.set_major_formatter(PERCENT)
    ax.set_xlim(0, min(1.15 * ends.max(), 1.1))
    return ax


def coefficients(
    model: Any, component: str | None = None, *, most: int = 15, ax: Axes | None = None
) -> Axes:
    """The largest slopes per standard deviation, with 95% intervals where those are valid.

    Parameters
    ----------
    model
        A fitted `DetectableClassifier`, `DetectableClassifierCV` or `PointProcess`.
    component
        The name of one component. By default all are drawn, each in its colour.
    most
        The number of terms to show.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> import rareratio as rr
    >>> model = rr.DetectableClassifier().fit([[0], [1], [2], [3]] * 9, [0, 1, 0, 1] * 9)
    >>> coefficients(model).get_yticklabels()[0].get_text()
    'x0'
    """
    estimates = model.estimates_
    names = list(estimates.component_names)
    chosen = names if component is None else [check_choice("component", component, names)]
    slopes = np.where(estimates.coef[:, 1:] != 0, estimates.coef[:, 1:], np.nan)
    reach = normal_quantile(0.95) * estimates.standard_errors[:, 1:] * estimates.scaling.scale
    sizes = np.abs(estimates.coef[[names.index(name) for name in chosen], 1:]).max(axis=0)
    shown = np.argsort(-sizes, kind="stable")[: min(check_count("most", most), (sizes > 0).sum())]
    ax, dots = axes(ax, "Change in score per standard deviation"), {}
    for turn, name in enumerate(chosen):
        k = names.index(name)
        rows = np.arange(len(shown)) + 0.6 * (turn - (len(chosen) - 1) / 2) / len(chosen)
        slope, half = slopes[k, shown], reach[k, shown]
        if estimates.covariance is None:
            ax.hlines(rows, 0, slope, color=colour(k), lw=1, alpha=0.3)
        else:
            ax.hlines(rows, slope - half, slope + half, color=colour(k), lw=1.4)
        (dots[name],) = ax.plot(slope, rows, "o", color=colour(k), ms=5)
    ax.axvline(0, color=GREY, lw=0.8, zorder=0)
    label_rows(ax, [estimates.term_names[j] for j in shown])
    if len(dots) > 1:
        legend(ax, dots)
    return ax


def penalty_path(path: Any, component: int = 0, *, most: int = 6, ax: Axes | None = None) -> Axes:
    """The slopes per standard deviation as the penalty weakens.

    Parameters
    ----------
    path
        The result of `DetectableClassifier.path`.
    component
        The position of the component to draw.
    most
        The number of terms to name. The others are grey.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> import rareratio as rr
    >>> path = rr.DetectableClassifier().path([[0], [1], [2], [3]] * 9, [0, 1, 0, 1] * 9)
    >>> penalty_path(path).get_xscale()
    'log'
    """
    k = check_choice("component", component, range(path.coef.shape[1]))
    slopes = path.coef[:, k] * path.term_scales
    ax, lines = axes(ax, "Penalty (alpha)", "Slope per standard deviation"), {}
    for rank, j in enumerate(np.argsort(-np.abs(slopes).sum(axis=0))):
        if rank < most:
            (lines[path.term_names[j]],) = ax.plot(path.alphas, slopes[:, j], color=colour(rank))
        else:
            ax.plot(path.alphas, slopes[:, j], color=GREY, lw=0.7, zorder=1)
    ax.set_xscale("log")
    ax.xaxis.set_inverted(True)
    legend(ax, lines)
    return ax
