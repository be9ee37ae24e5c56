"""Two samples side by side, and the weights that move one towards the other."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from rareratio.base.checks import check_choice, check_count, check_weights
from rareratio.base.types import TableLike
from rareratio.report.plots.binning import group_rows
from rareratio.report.plots.canvas import (
    BLUE,
    GREY,
    ORANGE,
    PERCENT,
    PLAIN,
    axes,
    label_rows,
    legend,
    mark_values,
)
from rareratio.tables.stacking import row_count

_FILLED: dict[str, Any] = {"fill": True, "alpha": 0.35, "lw": 0}
_OUTLINED: dict[str, Any] = {"lw": 1.6}
_MEASURES = {"distance": "Distance from the target", "smd": "Standardised difference of means"}
SAMPLE_COLOURS = {"source": GREY, "weighted source": BLUE, "target": ORANGE}


def balance(
    comparison: Any, measure: str = "distance", *, most: int = 15, ax: Axes | None = None
) -> Axes:
    """How far each column is from the target, before and after weighting.

    Parameters
    ----------
    comparison
        The result of `compare`.
    measure
        ``"distance"`` between whole distributions, from 0 to 1, or ``"smd"``, the standardised
        difference of means.
    most
        The number of columns to show. They are those furthest from the target, before or after.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> import rareratio as rr
    >>> source = np.random.default_rng(0).normal(size=(200, 2))
    >>> c = rr.compare(source=source, target=source + [0, 1], estimator=rr.LogisticRatio())
    >>> balance(c).get_yticklabels()[0].get_text()
    'x1'
    """
    table, label = comparison.balance, _MEASURES[check_choice("measure", measure, _MEASURES)]
    before, after = (np.abs(table[f"{measure}_{when}"]) for when in ("before", "after"))
    shown = np.argsort(-np.maximum(before, after), kind="stable")[: check_count("most", most)]
    ax, rows = axes(ax, label), np.arange(len(shown))
    ax.hlines(rows, before[shown], after[shown], color=GREY, lw=1, alpha=0.6)
    dots = {
        name: ax.plot(values[shown], rows, "o", color=shade, ms=6, clip_on=False)[0]
        for name, values, shade in (("as it is", before, GREY), ("weighted", after, BLUE))
    }
    label_rows(ax, table["column"][shown])
    ax.axvline(0, color=GREY, lw=0.8, zorder=0)
    ax.set_xlim(0, max(ax.get_xlim()[1], 0.1))
    legend(ax, dots)
    return ax


def distributions(
    column: str,
    *,
    source: TableLike,
    target: TableLike,
    weights: Any = None,
    source_weight: Any = None,
    target_weight: Any = None,
    categorical: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """One column's distribution in the source, the weighted source and the target.

    Parameters
    ----------
    column
        The column's name; for arrays, ``"x0"``, ``"x1"`` and so on.
    source, target
        The two tables.
    weights
        A weight for each row of the source.
    source_weight, target_weight
        The samples' own design weights or counts.
    categorical
        Whether the column's numbers are codes.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> ax = distributions("x0", source=[[1], [2], [3]], target=[[2], [3]], weights=[0, 1, 1])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['source', 'weighted source', 'target']
    """
    sizes = row_count(source), row_count(target)
    groups = group_rows(
        [source, target], column, int(np.clip(min(sizes) ** 0.45, 8, 30)), categorical
    )
    shares = {}
    series = {
        "source": (0, source_weight),
        "weighted source": (0, weights),
        "target": (1, target_weight),
    }
    for name, (side, given) in series.items():
        if given is not None or name != "weighted source":
            own = check_weights("weights", 1 if given is None else given, sizes[side])
            shares[name] = groups.sums(side, own) / own.sum()
    drawn: dict[str, Any] = {}
    if groups.names:
        ax, height = axes(ax, "Share of rows", column), 0.75 / len(shares)
        for turn, (name, share) in enumerate(shares.items()):
            rows = np.arange(groups.count) + height * (turn - (len(shares) - 1) / 2)
            drawn[name] = ax.barh(rows, share, height, color=SAMPLE_COLOURS[name])
        label_rows(ax, groups.names, 14)
    else:
        ax = axes(ax, column, "Share of rows")
        edges = mark_values(ax, groups.edges, groups.kind)
        for name, share in shares.items():
            look = _FILLED if name == "source" else _OUTLINED
            drawn[name] = ax.stairs(share, edges, color=SAMPLE_COLOURS[name], **look)
    (ax.xaxis if groups.names else ax.yaxis).set_major_formatter(PERCENT)
    ax.locator_params(axis="x" if groups.names else "y", nbins=5)
    legend(ax, drawn)
    return ax


def weights(values: Any, *, ax: Axes | None = None) -> Axes:
    """Where the rows are, and where their total weight is, along the size of the weights.

    If most of the weight lies far to the right of most of the rows, a few rows decide every
    weighted result.

    Parameters
    ----------
    values
        One weight for each row.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> weights([0.5, 0.5, 2.0]).get_xscale()
    'log'
    """
    values = check_weights("values", values, len(values))
    floor = (values.mean() or 1.0) / 1000
    low, high = max(values.min(), floor), max(values.max(), floor)
    edges = np.geomspace(low / 1.2, high * 1.2, 31)
    clipped = np.maximum(values, low)
    rows, total = (np.histogram(clipped, edges, weights=w)[0] for w in (None, values))
    ax = axes(
        ax,
        "Weight" + " (the first bar holds all smaller ones)" * bool(values.min() < floor),
        "Share",
    )
    drawn = {
        "of the rows": ax.stairs(rows / rows.sum(), edges, color=GREY, **_FILLED),
        "of the total weight": ax.stairs(
            total / (total.sum() or 1), edges, color=BLUE, **_OUTLINED
        ),
    }
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
    ax.minorticks_off()
    ax.xaxis.set_major_formatter(PLAIN)
    ax.yaxis.set_major_formatter(PERCENT)
    legend(ax, drawn)
    return ax
