"""A column cut into groups of rows, so that a plot shows shares and never single rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.checks import check_column
from rareratio.base.types import Array, Indices, TableLike
from rareratio.tables.columns import Source
from rareratio.tables.schema import FEWEST_ROWS, Column
from rareratio.tables.special import plain_values
from rareratio.tables.values import Labels

_MOST_LEVELS = 8
_MISSING = "(empty)"


def read_column(table: TableLike, column: str, as_category: bool = False) -> tuple[str, Any]:
    """A column's type, and its values: `Labels` for a category, and otherwise floats."""
    source = Source.of(table)
    position = source.names.index(check_column(column, source.names))
    found, values = source.column(position, Column(column, "category") if as_category else None)
    return found.type, values if found.type == "category" else np.asarray(values, float)


@dataclass(frozen=True, eq=False)
class Bins:
    """The group of each row, or -1 for a row in none. Groups have `names`, or else `edges`."""

    kind: str
    codes: list[Indices]
    names: list[str]
    edges: Array

    @property
    def count(self) -> int:
        return len(self.names) or len(self.edges) - 1

    def sums(self, table: int, values: Any) -> Array:
        """The total of some values in each group, for the rows of one of the tables."""
        return np.bincount(self.codes[table] + 1, values, self.count + 1)[1:].astype(float)


def group_rows(
    tables: list[TableLike], column: str, n_bins: int, as_category: bool = False
) -> Bins:
    """The same groups in every table: the commonest levels, or even bins of the central values."""
    kinds, values = zip(*(read_column(table, column, as_category) for table in tables), strict=True)
    if "category" in kinds:
        return _by_level([read_column(table, column, True)[1] for table in tables])
    values = plain_values(values, kinds[0])
    known = [v[np.isfinite(v)] for v in values]
    distinct = np.unique(np.concatenate(known))
    if len(distinct) <= 2 and "date" not in kinds:
        words = {"0": "no", "1": "yes"} if kinds[0] == "boolean" else {}
        labels = map(Labels.of, values)
        return _by_level(
            [Labels(c.codes, [words.get(v or "", v) for v in c.levels]) for c in labels]
        )
    ends = np.array([np.quantile(v, [0.002, 0.998]) for v in known if len(v)])
    low, high = ends.min(), ends.max()
    if low == high:
        low, high = distinct[0], distinct[-1] + (len(distinct) == 1)
    if (distinct % 1 == 0).all():  # each bin holds equally many whole numbers
        step = np.ceil((high - low + 1) / n_bins)
        edges = (
            np.floor(low) - 0.5 + step * np.arange(np.ceil((high - np.floor(low) + 1) / step) + 1)
        )
    else:
        edges = np.linspace(low, high + (high - low) * 1e-9, n_bins + 1)
    codes = [np.digitize(v, edges) - 1 for v in values]
    return Bins(kinds[0], [np.where(c < len(edges) - 1, c, -1) for c in codes], [], edges)


def _by_level(columns: list[Labels]) -> Bins:
    largest: dict[str | None, float] = {}
    for labels in columns:
        counts = np.bincount(labels.codes, minlength=len(labels.levels))
        for level, count in zip(labels.levels, counts, strict=True):
            if count >= FEWEST_ROWS:
                largest[level] = max(largest.get(level, 0), count / len(labels.codes))
    common = sorted(largest, key=lambda level: -largest[level])[:_MOST_LEVELS]
    common.sort(
        key=lambda level: (level is None, (level or "").zfill(20 * (level or "").isdigit()))
    )
    place = {level: position for position, level in enumerate(common)}
    codes = [np.array([place.get(v, len(common)) for v in c.levels])[c.codes] for c in columns]
    names = [_MISSING if level is None else level for level in common]
    others = any((own == len(common)).any() for own in codes)
    return Bins("category", codes, names + ["(others)"] * others, np.empty(0))
