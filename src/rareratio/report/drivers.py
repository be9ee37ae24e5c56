"""Which columns move each component of a fitted classifier, in words such as "high torque"."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.types import Array, TableLike

_PLACES = np.linspace(0.01, 0.99, 50)
_ENDS = {"number": ("low", "high"), "date": ("early", "late")}


@dataclass(frozen=True)
class Driver:
    """A column, the values of it that raise a score, and the spread of its part of that score."""

    column: str
    words: str
    size: float
    is_curved: bool


def drivers(model: Any, table: TableLike) -> list[list[Driver]]:
    """For each component, the columns that move it over these rows, strongest first."""
    encoder = model.encoder_
    x = encoder.transform(table)
    slopes = dict(zip(model.term_names_, model.coef_.T, strict=True))
    found: list[list[Driver]] = [[] for _ in model.coef_]
    for position, term in enumerate(encoder.terms):
        if term.is_indicator or encoder.types[term.column] == "boolean":
            for own, slope in zip(found, slopes.get(term.name, ()), strict=False):
                words = term.name if slope > 0 else f"not {term.name}"
                own.append(Driver(term.column, words, abs(slope) * term.sd, False))
            continue
        column = x[:, [position]].toarray() if encoder.sparse else x[:, position]
        values = np.quantile(column, _PLACES)
        curve = model.effect_curve(term.column, values)
        for own, name in zip(found, model.component_names_, strict=True):
            words = f"{shape_in_words(curve[name], term.kind)} {term.column}"
            own.append(
                Driver(
                    term.column, words, float(curve[name].std()), _is_curved(values, curve[name])
                )
            )
    return [sorted((d for d in own if d.size > 1e-9), key=lambda d: -d.size) for own in found]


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
