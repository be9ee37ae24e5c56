"""The effects of a fitted classifier: how much each matters, and its shape."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from rareratio.base.checks import check_choice, check_count
from rareratio.base.display import Table
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices
from rareratio.report.plots.canvas import (
    BLUE,
    DIVERGING,
    GREY,
    PERCENT,
    as_text,
    axes,
    colour,
    label_rows,
    legend,
    mark_values,
    shorten,
)

_MOST_LEVELS = 12
_ADDED = "Added to the score"


def effect_sizes(model: Any, *, most: int = 15, ax: Axes | None = None) -> Axes:
    """Each effect's share of all that moves the log-odds.

    Parameters
    ----------
    model
        A fitted `DetectableClassifierCV`.
    most
        The number of effects to show.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> import rareratio as rr
    >>> model = rr.DetectableClassifierCV().fit([[0], [0], [1]] * 40, [0, 0, 1, 0, 1, 1] * 20)
    >>> [bar.get_width().item() for bar in effect_sizes(model).patches]
    [1.0]
    """
    if (table := model.summary().tables.get("effects")) is None:
        raise InputError("This model has coefficients and no effects; draw those instead.")
    ax, shown = axes(ax, "Importance"), slice(check_count("most", most))
    shares = table["importance"][shown]
    ax.barh(range(len(shares)), shares, 0.65, color=BLUE)
    label_rows(ax, table["effect"][shown])
    ax.xaxis.set_major_formatter(PERCENT)
    return ax


def effect(
    model: Any,
    column: str | tuple[str, str],
    values: Any = None,
    *,
    component: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """What a column adds to each component's score, relative to its mean, with any 95% band.

    Parameters
    ----------
    model
        A fitted `DetectableClassifier` or `DetectableClassifierCV`.
    column
        The column's name, or two names for a map of their joint effect.
    values
        Where to draw the effect; by default at the column's levels, or across its training range.
    component
        The name of one component. By default all are drawn, or for a pair the one it moves most.
    ax
        The axes to draw on; by default those of a new figure.

    Examples
    --------
    >>> import rareratio as rr
    >>> model = rr.DetectableClassifier().fit([[0], [1], [2], [3]] * 9, [0, 1, 0, 1] * 9)
    >>> effect(model, "x0").get_xlabel()
    'x0'
    """
    table, names = model.effect_curve(column, values), list(model.component_names_)
    chosen = names if component is None else [check_choice("component", component, names)]
    if isinstance(column, tuple | list):
        strongest = max(chosen, key=lambda name: np.ptp(table[name]))
        label = _ADDED if len(names) == 1 else f"Added to {strongest}"
        return _map(
            axes(ax, *column), table, strongest, label, [model.encoder_.types[c] for c in column]
        )
    moved = {name: colour(names.index(name)) for name in chosen if np.ptp(table[name]) > 1e-9}
    if model.encoder_.types[column] == "category":
        drawn = _levels(ax := axes(ax, _ADDED), table, moved)
    else:
        drawn = _curves(ax := axes(ax, column, _ADDED), table, moved, model.encoder_.types[column])
    if drawn and len(names) > 1:
        legend(ax, drawn)
    return ax


def _band(table: Table, name: str) -> list[Array]:
    keys = ("low", "high", f"{name} low", f"{name} high")
    return [table[key] for key in keys if key in table.columns]


def _curves(ax: Axes, table: Table, colours: dict[str, str], kind: str) -> dict[str, Any]:
    x, lines = mark_values(ax, table["value"], kind), {}
    for name, shade in colours.items():
        (lines[name],) = ax.plot(x, table[name], color=shade)
        if band := _band(table, name):
            ax.fill_between(x, band[0], band[1], color=shade, alpha=0.18, lw=0)
    ax.axhline(0, color=GREY, lw=0.8, zorder=0)
    return lines


def _levels(ax: Axes, table: Table, colours: dict[str, str]) -> dict[str, Any]:
    shown, dots = _largest(sum((table[name] for name in colours), np.zeros(len(table)))), {}
    for turn, (name, shade) in enumerate(colours.items()):
        rows = np.arange(len(shown)) + 0.6 * (turn - (len(colours) - 1) / 2) / len(colours)
        if band := _band(table, name):
            ax.hlines(rows, band[0][shown], band[1][shown], color=shade, lw=1.4)
        (dots[name],) = ax.plot(table[name][shown], rows, "o", color=shade, ms=5)
    ax.axvline(0, color=GREY, lw=0.8, zorder=0)
    label_rows(ax, _labels(table["value"][shown]), 18)
    return dots


def _largest(effects: Array) -> Indices:
    """The levels that stand out most, from the highest down."""
    shown = np.argsort(-np.abs(effects), kind="stable")[:_MOST_LEVELS]
    return shown[np.argsort(-effects[shown], kind="stable")]


def _labels(levels: Any) -> list[str]:
    return ["(missing)" if level is None else level for level in levels]


def _map(ax: Axes, table: Table, name: str, label: str, kinds: list[str]) -> Axes:
    sides = [np.array([*dict.fromkeys(table.columns[key])]) for key in ("value", "second value")]
    grid, places = table[name].reshape(len(sides[0]), -1), []
    for k, (axis, side, kind) in enumerate(zip((ax.xaxis, ax.yaxis), sides, kinds, strict=True)):
        if kind == "category":
            shown = _largest(grid.mean(axis=1 - k))
            grid, labels = grid.take(shown, axis=k), [shorten(v, 12) for v in _labels(side[shown])]
            places.append(np.arange(len(shown)))
            axis.set_ticks(places[-1], labels, rotation=90 * (k == 0), **as_text())
        else:
            places.append(mark_values(ax, side, kind, "xy"[k]))
    mesh = ax.pcolormesh(*places, grid.T, cmap=DIVERGING, norm=CenteredNorm(), rasterized=True)
    ax.figure.colorbar(mesh, ax=ax).set_label(label, **as_text())
    return ax
