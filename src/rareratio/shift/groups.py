"""The groups of rows that `mean` gives separate estimates for."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.shift.pair import Pair, shown_level, shown_value, with_gaps
from rareratio.shift.values import MOST_LEVELS
from rareratio.tables.columns import column_positions
from rareratio.tables.schema import FEWEST_ROWS

#: A numeric column with more values than this is cut at the target's quartiles.
_FEW_VALUES = 12


@dataclass(frozen=True)
class Group:
    """Rows whose term at `position` is from `low` up to `high`, unless one of `gaps` is 1."""

    name: str
    position: int | None = None
    low: float = 0.5
    high: float = np.inf
    gaps: tuple[int, ...] = ()

    def holds(self, x: Array) -> Array:
        if self.position is None:
            return np.ones(x.shape[0])
        values = with_gaps(x, self.position, self.gaps)
        return 1.0 * ((self.low <= values) & (values < self.high))


EVERY_ROW = (Group("all"),)


def groups_by(column: Any, pair: Pair) -> tuple[Group, ...]:
    """The levels, values or quartiles of one of the compared columns that the target has."""
    names = pair.encoder.names
    if not np.isscalar(column):
        raise InputError("by must name one of the compared columns.")
    name = names[column_positions(column, names, "by")[0]]
    own = [j for j, term in enumerate(pair.terms) if term.column == name]
    marks = [j for j in own if pair.terms[j].is_indicator]
    groups = [Group(shown_level(pair.terms[j]), j) for j in marks if pair.target.moments.mean[j]]
    if len(marks) < len(own):
        groups = [*_bands(pair, own[0], tuple(marks)), *groups]
    groups = [group for group in groups if group.holds(pair.target.drawn.x).any()]
    if not 0 < len(groups) <= MOST_LEVELS:
        raise InputError(
            f"{name!r} has too many levels to group by. Merge them into {MOST_LEVELS}."
        )
    return tuple(groups)


def _bands(pair: Pair, position: int, gaps: tuple[int, ...]) -> list[Group]:
    term = pair.terms[position]
    both = (with_gaps(side.drawn.x, position, gaps) for side in (pair.target, pair.source))
    target, source = (values[~np.isnan(values)] for values in both)
    values, counts = np.unique(np.append(target, source), return_counts=True)
    if not len(target):
        return []
    if len(values) <= _FEW_VALUES and counts.min() >= FEWEST_ROWS:
        edges = [-np.inf, *(values[1:] + values[:-1]) / 2, np.inf]
        names = [shown_value(term, value) for value in values]
    else:
        digits = 1 - int(np.floor(np.log10(term.sd or 1.0)))
        cuts = np.unique(np.quantile(target, [0.25, 0.5, 0.75]).round(digits))
        edges, shown = [-np.inf, *cuts, np.inf], [shown_value(term, cut) for cut in cuts]
        between = (f"{low} to under {high}" for low, high in pairwise(shown))
        names = [f"under {shown[0]}", *between, f"{shown[-1]} or more"]
    bands = zip(names, pairwise(edges), strict=True)
    return [Group(name, position, low, high, gaps) for name, (low, high) in bands]
