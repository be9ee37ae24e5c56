"""Fitted density ratios and presence-only models, as functions of their columns."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rareratio.base.checks import check_choice
from rareratio.base.errors import InputError
from rareratio.base.types import Array, TableLike
from rareratio.report.plots.binning import read_column
from rareratio.report.plots.canvas import (
    BLUE,
    DIVERGING,
    PERCENT,
    PLAIN,
    axes,
    label_rows,
    mark_values,
)

_GRID_POINTS = 60
_MOST_LEVELS = 10


def response(model: Any, column: str, *, ax: Axes | None = None) -> Axes:
    """Suitability along one column, with the others at their means over the presences.

    Parameters
    ----------
    model
        A fitted `PointProcess` or `MaxEnt`.
    column
        A column's name. Of a category, the ten most suitable levels are shown.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> import rareratio as rr
    >>> grid = np.linspace(0, 1, 200)
    >>> model = rr.PointProcess().fit_samples(target=np.sqrt(grid), source=grid)
    >>> response(model, "x0").get_ylabel()
    'Suitability'
    """
    curve, kind = model.response_curve(column), model.encoder_.types[column]
    suitability = curve["cloglog"]
    if kind == "category":
        ax, best = axes(ax, "Suitability", column), np.argsort(-suitability)[:_MOST_LEVELS]
        ax.barh(range(len(best)), suitability[best], 0.65, color=BLUE)
        label_rows(ax, [curve.columns["value"][at] or "(empty)" for at in best], 14)
        ax.set_xlim(0, 1)
        return ax
    ax = axes(ax, column, "Suitability")
    x = mark_values(ax, curve["value"], kind)
    ax.fill_between(x, suitability, color=BLUE, alpha=0.12, lw=0)
    ax.plot(x, suitability, color=BLUE)
    ax.set_ylim(0, 1.03)
    ax.margins(x=0)
    return ax


def importance(table: Any, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """The columns on which a presence-only model depends most.

    Parameters
    ----------
    table
        The result of a `PointProcess`'s or `MaxEnt`'s `importance` method.
    most
        The number of columns to show.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> len(importance({"column": ["rain", "slope"], "share": [0.8, 0.2]}).patches)
    2
    """
    ax, shares = axes(ax, "Share of the model's dependence"), table["share"][:most]
    ax.barh(range(len(shares)), shares, 0.65, color=BLUE)
    label_rows(ax, table["column"][:most])
    ax.xaxis.set_major_formatter(PERCENT)
    ax.set_xlim(left=0)
    return ax


def ratio_contours(model: Any, table: TableLike, x: str, y: str, *, ax: Axes | None = None) -> Axes:
    """Contours of a density ratio over two numeric columns, with the others at their means.

    Orange marks where the target is denser than the source, and blue where it is thinner.

    Parameters
    ----------
    model
        Any fitted two-sample estimator.
    table
        Rows whose central 98% set the two ranges, and whose means stand for the other columns.
    x, y
        The columns' names; for arrays, ``"x0"``, ``"x1"`` and so on.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> import rareratio as rr
    >>> source = np.random.default_rng(0).normal(size=(300, 2))
    >>> model = rr.LogisticRatio().fit_samples(target=source + 1, source=source)
    >>> ratio_contours(model, source, "x0", "x1").get_ylabel()
    'x1'
    """
    numeric = [column.name for column in model.encoder_.columns if column.type == "number"]
    if check_choice("x", x, numeric) == check_choice("y", y, numeric):
        raise InputError(f"x and y must be different columns; both are {x!r}.")
    ranges = (np.nanquantile(read_column(table, name)[1], [0.01, 0.99]) for name in (x, y))
    across, up = np.meshgrid(*(np.linspace(low, high, _GRID_POINTS) for low, high in ranges))
    rows = _typical_rows(model.encoder_, table, {x: across.ravel(), y: up.ravel()})
    doublings = model.predict_log_ratio(rows).reshape(across.shape) / np.log(2)
    reach = float(np.clip(np.quantile(np.abs(doublings), 0.95), 0.25, 6))
    levels = MaxNLocator(10, symmetric=True, steps=[1, 2, 5]).tick_values(-reach, reach)
    ax = axes(ax, x, y)
    bands = ax.contourf(across, up, doublings, levels, cmap=DIVERGING, extend="both")
    bar = ax.figure.colorbar(
        bands,
        ax=ax,
        label="Target over source",
        format=lambda v, _: f"{2**v:.2g}" if v < 3.3 else f"{2**v:.0f}",
    )
    bar.outline.set_visible(False)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PLAIN)
    ax.locator_params(nbins=5)
    return ax


def _typical_rows(encoder: Any, table: TableLike, varied: dict[str, Array]) -> TableLike:
    """Rows with every other number at its mean, and every category at its commonest level."""
    typical: dict[str, Any] = {}
    for column in encoder.columns:
        if column.type == "identifier":
            typical[column.name] = None
            continue
        values = read_column(table, column.name, column.type == "category")[1]
        if column.type == "category":
            typical[column.name] = values.levels[np.bincount(values.codes).argmax()]
        elif np.isnan(values).all():
            typical[column.name] = None
        elif column.type == "date":
            typical[column.name] = datetime(1970, 1, 1) + timedelta(float(np.nanmean(values)))
        else:
            typical[column.name] = float(np.nanmean(values))
    return pl.DataFrame(typical | varied)
