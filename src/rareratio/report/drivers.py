"""Which columns move each component of a fitted classifier, in words such as "high torque"."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.types import Array, TableLike
from rareratio.tables.encoder import Encoder
from rareratio.tables.schema import Term, level_term_name

_PLACES = np.linspace(0.002, 0.998, 200)
_ENDS = {"number": ("low", "high"), "date": ("early", "late")}


@dataclass(frozen=True, eq=False)
class Driver:
    """A column, the values of it that raise a score, and the spread of its part of that score."""

    column: str
    words: str
    size: float
    #: The central values of the column, if its effect is not straight across them.
    bends_across: Array | None = None


def drivers(model: Any, table: TableLike) -> list[list[Driver]]:
    """For each component, the columns that move it over these rows, strongest first."""
    encoder, found = model.encoder_, []
    x = encoder.transform(table)
    slopes = dict(zip(model.term_names_, model.coef_.T, strict=True))
    for position, term in enumerate(encoder.terms):
        if not term.is_indicator and encoder.types[term.column] != "boolean":
            column = x[:, [position]].toarray() if encoder.sparse else x[:, position]
            found.append(_of_number(model, term, column))
        elif term.name in slopes:
            sides = (_other_side(encoder, term), term.name)
            found.append([_of_two_values(term, sides, slope) for slope in slopes[term.name]])
    by_component = ([row[k] for row in found] for k in range(len(model.coef_)))
    return [
        sorted((d for d in own if d.size > 1e-9), key=lambda d: -d.size) for own in by_component
    ]


def _other_side(encoder: Encoder, term: Term) -> str:
    """The rows without an indicator: by their own level, if they have just one."""
    levels = encoder.columns[encoder.names.index(term.column)].levels
    others = [level for level in levels if level != term.level]
    return level_term_name(term.column, others[0]) if len(others) == 1 else f"not {term.name}"


def _of_two_values(term: Term, sides: Sequence[str], slope: float) -> Driver:
    return Driver(term.column, sides[int(slope > 0)], abs(slope) * term.sd)


def _of_number(model: Any, term: Term, column: Array) -> list[Driver]:
    ends = np.array([column.min(), column.max()])
    has_two_values = term.kind == "number" and np.isin(column, ends).all()
    values = ends if has_two_values else np.quantile(column, _PLACES)
    table = model.effect_curve(term.column, values)
    curves = [table[name] for name in model.component_names_]
    if has_two_values:
        sides = [f"{term.column} = {end:g}" for end in ends]
        return [_of_two_values(term, sides, (b - a) / (np.ptp(ends) or 1)) for a, b in curves]
    return [
        Driver(
            term.column,
            f"{shape_in_words(curve, term.kind)} {term.column}",
            float(curve.std()),
            values if _is_curved(values, curve) else None,
        )
        for curve in curves
    ]


def _is_curved(values: Array, curve: Array) -> bool:
    line = np.interp(values, values[[0, -1]], curve[[0, -1]])
    return bool(np.abs(curve - line).max() > 0.08 * np.ptp(curve) + 1e-9)


def shape_in_words(curve: Array, kind: str = "number") -> str:
    """Where a curve is high.

    >>> [shape_in_words(np.array(c)) for c in ([0, 1, 2], [2, 1, 0], [2, 0, 2], [0, 2, 0])]
    ['high', 'low', 'extreme', 'middling']
    """
    left, right = ((end - curve.min()) / (np.ptp(curve) or 1) for end in (curve[0], curve[-1]))
    if min(left, right) > 0.4:
        return "extreme"
    if max(left, right) < 0.6:
        return "middling"
    return _ENDS[kind][int(right > left)]


def leading_words(own: list[Driver], most: int = 3) -> list[str]:
    """The drivers that matter beside the strongest."""
    return [driver.words for driver in own[:most] if driver.size > 0.25 * own[0].size]
