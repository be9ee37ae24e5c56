"""The shape of a curve, or of a category's effects, in words and the user's units."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import SupportsFloat

import numpy as np

from rareratio.base.types import Array
from rareratio.tables.schema import Term, level_term_name

#: A turn, a bend or a level of less than this share of an effect's range is not mentioned.
SLIGHT = 0.15
#: An effect of a smaller range is none: `monotone` leaves such traces.
FLAT = 1e-4
#: A stretch is quoted from and to where it has made this share of its change.
_TAIL = 0.04
_ENDS = {"number": ("low", "high"), "date": ("early", "late")}


def amount(value: SupportsFloat) -> float:
    return float(f"{float(value):.2g}")


def shown(term: Term, value: float) -> str:
    """A value, to about a hundredth of its column's spread or three digits, whichever is finer."""
    if term.kind == "date":
        return str(
            np.datetime64(round(value * 86_400), "s").astype("M8[D]" if term.sd > 3 else "M8[m]")
        )
    digits = 3 + max(0, int(np.log10(abs(value) / (term.sd or 1.0) + 1e-300)))
    return f"{float(f'{value:.{digits}g}'):,.12g}"


def of_levels(name: str, levels: Sequence[str | None], effects: Array) -> tuple[str, str]:
    if not np.ptp(effects):
        return "", ""
    order, said = (
        np.argsort(-effects, kind="stable"),
        ["missing" if v is None else v for v in levels],
    )
    raises = level_term_name(name, levels[order[0]])
    if len(levels) == 2:
        return (
            f"{amount(np.ptp(effects)):+g} for {said[order[0]]} against {said[order[1]]}",
            raises,
        )
    high, low = (f"{said[i]} ({amount(effects[i]):+g})" for i in order[[0, -1]])
    return f"highest for {high}, lowest for {low}", raises


def shape_in_words(curve: Array, kind: str = "number") -> str:
    """Where a curve is high.

    >>> [shape_in_words(np.array(c)) for c in ([0, 1, 2], [2, 1, 0], [2, 0, 2], [0, 2, 0])]
    ['high', 'low', 'extreme', 'middling']
    """
    left, right = (curve[[0, -1]] - curve.min()) / (np.ptp(curve) or 1)
    if min(left, right) > 0.4:
        return "extreme"
    return "middling" if max(left, right) < 0.6 else _ENDS[kind][int(right > left)]


def of_curve(term: Term, places: Array, curve: Array) -> tuple[str, str]:
    """A curve's shape, from its values at evenly spread quantiles of its column.

    >>> x, age = np.linspace(20, 80, 61), Term("age", "age", "number", 50.0, 15.0)
    >>> for curve in (x / 20, 2.0 * (x > 65), np.abs(x - 50) / 10):
    ...     print(of_curve(age, x, curve))
    ('rises by 0.5 per 10', 'high age')
    ('steps up by 2 at 65.5', 'high age')
    ('falls by 2.8 over 21 to 49, then rises by 2.8 over 51 to 79', 'extreme age')
    """
    if (reach := float(np.ptp(curve))) < FLAT:
        return "", ""
    show, rises = partial(shown, term), bool(curve[-1] > curve[0])
    if len(np.unique(places)) == 2:
        high, low = (f"{value:g}" for value in places[[-1, 0] if rises else [0, -1]])
        return f"{amount(reach):+g} for {high} against {low}", f"{term.column}={high}"
    raises = shape_in_words(curve, term.kind)
    unit = 10 ** np.floor(np.log10(np.ptp(places) / 4))
    scales = {f"{unit:,.12g}" + " days" * (term.kind == "date"): places / unit}
    if places[0] > 0:
        scales["doubling"] = np.log2(places)
    for per, along in scales.items():
        slope, level = np.polyfit(along - along.mean(), curve, 1)
        if np.abs(curve - level - slope * (along - along.mean())).max() < SLIGHT / 2 * reach:
            shape = f"{'rises' if rises else 'falls'} by {amount(abs(slope)):g} per {per}"
            return shape, f"{raises} {term.column}"
    turns = _turns(curve, SLIGHT * reach)
    runs = [_of_run(show, places[a : b + 1], curve[a : b + 1]) for a, b in pairwise(turns)]
    shape = ", then ".join(runs)
    if len(runs) > 2:
        highest, lowest = (show(places[at]) for at in (curve.argmax(), curve.argmin()))
        shape = f"wavy: highest near {highest}, lowest near {lowest}"
    return shape, f"{raises} {term.column}"


def _turns(curve: Array, least: float) -> list[int]:
    """The highs and lows in turn, each at least so far from the last."""
    turns = sorted([int(curve.argmin()), int(curve.argmax())])
    for end, step in ((-1, 1), (0, -1)):
        while True:
            beyond = np.arange(len(curve))[turns[end] :: step]
            is_high = curve[turns[end]] > curve[turns[end - step]]
            far = int(beyond[np.argmin(curve[beyond] if is_high else -curve[beyond])])
            if abs(curve[far] - curve[turns[end]]) < least:
                break
            turns = sorted([*turns, far])
    return turns


def _of_run(show: Callable[[float], str], places: Array, curve: Array) -> str:
    """A rise or a fall. It is a step if most of it lies between neighbouring places."""
    change = curve[-1] - curve[0]
    made = (curve - curve[0]) / change
    jumps = made[2:] - made[:-2] if len(made) > 2 else np.ones(1)
    first, last = np.flatnonzero(made <= _TAIL)[-1], np.argmax(made >= 1 - _TAIL)
    if jumps.max() > 0.7 or show(places[first]) == show(places[last]):
        at = int(np.diff(made).argmax())
        place = show(places[at : at + 2].mean())
        return f"steps {'up' if change > 0 else 'down'} by {amount(abs(change)):g} at {place}"
    size = amount(abs(curve[last] - curve[first]))
    stretch = f"{show(places[first])} to {show(places[last])}"
    return f"{'rises' if change > 0 else 'falls'} by {size:g} over {stretch}"
