"""The levels of a category: how common each is, and whether they name people and not kinds."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.types import Array, Matrix
from rareratio.numerics.gram import dense
from rareratio.tables.schema import FEWEST_ROWS, MOST_LEVELS, POOLED
from rareratio.tables.values import Labels

#: An identifier has at least so many values, each with at most so many rows on average.
FEWEST_IDENTIFIERS, MOST_ROWS_EACH = 20, 50
_COMPARED_ROWS = 2_000


@dataclass(frozen=True)
class LevelCounts:
    """The rows and the weight of each level. Past the limit only the number of levels is kept.

    `changes` has a column for the outcome and one for each number. Its first row counts how often
    two rows of one level differ there, and its second how often any two rows do.
    """

    rows: Counter[str | None]
    weights: Counter[str | None]
    changes: Array
    uncounted: int = 0

    @staticmethod
    def of(labels: Labels, weight: Array | None, outcome: Any, numbers: Matrix) -> "LevelCounts":
        """Rows of zero weight do not count."""
        counts = np.bincount(labels.codes if weight is None else labels.codes[weight > 0])
        totals = counts if weight is None else np.bincount(labels.codes, weight)
        present, changes = np.flatnonzero(counts), np.zeros((2, 1 + numbers.shape[1]))
        rows, weights = Counter[str | None](), Counter[str | None]()
        if len(present) > MOST_LEVELS:
            return LevelCounts(rows, weights, changes, len(present))
        for code in present.tolist():
            rows[labels.levels[code]] += int(counts[code])
            weights[labels.levels[code]] += totals[code].item()
        if counts.sum() <= MOST_ROWS_EACH * len(present):
            changes = _changes(labels, outcome, numbers)
        return LevelCounts(rows, weights, changes)

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        rows, changes = self.rows + other.rows, self.changes + other.changes
        count = len(rows) + self.uncounted + other.uncounted
        if count > MOST_LEVELS:
            return LevelCounts(Counter(), Counter(), changes, count)
        return LevelCounts(rows, self.weights + other.weights, changes)

    def __len__(self) -> int:
        return len(self.rows) + self.uncounted

    @property
    def rare(self) -> list[str]:
        """The levels that would give their few rows away."""
        return [v for v, count in self.rows.items() if count < FEWEST_ROWS and v is not None]

    def is_identifier(self, n_rows: int, *, pooled: bool) -> bool:
        """Whether there are many small levels, and each looks like one person or thing.

        It does if it has a row or two, or if its rows share their outcome. A model that has its
        rare levels `pooled` also gives up a column that has little else, or whose rows share a
        trait such as an age.
        """
        if len(self) < max(FEWEST_IDENTIFIERS, n_rows / MOST_ROWS_EACH):
            return False
        within, by_chance = self.changes[:, : None if pooled else 1]
        mostly_rare = sum(self.rows[level] for level in self.rare) > 0.8 * n_rows
        shared = ((by_chance >= FEWEST_IDENTIFIERS) & (within < by_chance / 10)).any()
        # Just under a half, since two samples can hold the same identifiers.
        return bool(len(self) >= 0.45 * n_rows or shared or (pooled and mostly_rare))

    def shares(self, *, pooled: bool, gaps: bool) -> tuple[dict[str | None, float], float]:
        """The share of each level that is kept, in order, and that of the rows of the others.

        Rare levels become one. If they are too few even together, they count as unseen.
        Missing is a level only with `gaps`.
        """
        weights, rare = self.weights.copy(), self.rare if pooled else []
        if not gaps and len(weights) > 1:
            del weights[None]
        rare_weight = sum(weights.pop(level) for level in rare)
        rare_rows = sum(self.rows[level] for level in rare)
        order = sorted(weights, key=lambda level: (level is None, len(level or ""), level))
        if not all(level is None or level.isdigit() for level in order):
            order.sort(key=lambda level: (level is None, level))
        if rare_rows >= FEWEST_ROWS or not order:
            order.append(POOLED)
            weights[POOLED] += rare_weight
        total = weights.total()
        return {level: weights[level] / total for level in order}, rare_rows / self.rows.total()


def _changes(labels: Labels, outcome: Any, numbers: Matrix) -> Array:
    """Compare rows with the last row of their own level, and with that of any level."""
    places, last = np.arange(len(labels.codes)), np.zeros(len(labels.levels), np.intp)
    last[labels.codes] = places
    rows = np.flatnonzero(last[labels.codes] != places)
    rows = rows[:: 1 + len(rows) // _COMPARED_ROWS]
    own = last[labels.codes[rows]]

    def differences(others: Any) -> Array:
        first, second = (np.nan_to_num(dense(numbers[at])) for at in (rows, others))
        return np.column_stack([outcome[rows] != outcome[others], first != second]).sum(axis=0)

    return np.array([differences(own), differences(np.random.default_rng(0).permutation(own))])
