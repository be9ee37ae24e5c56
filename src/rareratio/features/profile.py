"""What one pass learns about a table's columns, and the encoder that follows from it."""

import math
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from rareratio.base.checks import listing
from rareratio.base.errors import InputError, warn
from rareratio.base.types import Array
from rareratio.features.columns import Columns
from rareratio.features.encoder import Column, Encoder, Term, level_term_name
from rareratio.features.moments import Moments
from rareratio.features.values import Labels

MOST_LEVELS = 10_000
_FEWEST_IDENTIFIERS = 20


@dataclass(frozen=True)
class _LevelCounts:
    """The weight of each level. Past the limit only the number of levels is kept."""

    weights: Counter[str | None]
    uncounted: int = 0

    @staticmethod
    def of(labels: Labels, weight: Array | None) -> "_LevelCounts":
        totals = np.bincount(labels.codes, weight, len(labels.levels))
        present = np.flatnonzero(totals)
        if len(present) > MOST_LEVELS:
            return _LevelCounts(Counter(), len(present))
        weights: Counter[str | None] = Counter()
        for code, total in zip(present.tolist(), totals[present].tolist(), strict=True):
            weights[labels.levels[code]] += total
        return _LevelCounts(weights)

    def __add__(self, other: "_LevelCounts") -> "_LevelCounts":
        merged = _LevelCounts(self.weights + other.weights, self.uncounted + other.uncounted)
        return merged if len(merged) <= MOST_LEVELS else _LevelCounts(Counter(), len(merged))

    def __len__(self) -> int:
        return len(self.weights) + self.uncounted


@dataclass(frozen=True, eq=False)
class Profile:
    """Moments and level counts. The profiles of a table's parts add up to that of the whole."""

    types: dict[str, str]
    n_rows: int
    moments: Moments
    levels: dict[str, _LevelCounts]

    @staticmethod
    def of(columns: Columns, weight: Array | None) -> "Profile":
        """Rows of zero weight do not count."""
        n_rows = columns.n_rows if weight is None else int(np.count_nonzero(weight))
        numbers = columns.matrix()
        moments = Moments.of_matrix(numbers, weight)
        gaps_in_sparse = not isinstance(numbers, np.ndarray) and moments.missing.any()
        if gaps_in_sparse or not np.isfinite(moments.squares).all():
            columns.refuse_infinity(numbers)
        levels = {name: _LevelCounts.of(labels, weight) for name, labels in columns.labels.items()}
        return Profile(columns.types, n_rows, moments, levels)

    def __add__(self, other: "Profile") -> "Profile":
        levels = {name: counts + other.levels[name] for name, counts in self.levels.items()}
        return Profile(self.types, self.n_rows + other.n_rows, self.moments + other.moments, levels)

    def encoder(self, *, by_name: bool, declared: Collection[str], every_level: bool) -> Encoder:
        """Decide each column's terms. Columns `declared` categorical are never identifiers."""
        moments = self.moments
        rates = moments.missing / np.maximum(moments.weight + moments.missing, 1e-300)
        spreads = np.where(moments.constant, 0.0, moments.sd) * np.sqrt(1 - rates)
        numeric = zip(moments.mean.tolist(), spreads.tolist(), rates.tolist(), strict=True)
        columns, terms = [], []
        for name, kind in self.types.items():
            if kind != "category":
                mean, sd, rate = next(numeric)
                columns.append(Column(name, kind, rate))
                terms.append(Term(name, name, "date" if kind == "date" else "number", mean, sd))
                terms += [_indicator(name, None, rate)] if rate else []
            elif name not in declared and self._is_identifier(name):
                columns.append(Column(name, "identifier"))
            else:
                shares = self._shares(name)
                columns.append(Column(name, kind, shares.get(None, 0.0), tuple(shares)))
                terms += _level_terms(name, shares, every_level)
        identifiers = [column.name for column in columns if column.type == "identifier"]
        note = (
            f"Left out {listing(identifiers)}: text that is nearly unique to each row is an "
            "identifier. List a column in categorical= to use it."
        )
        notes = [note] * bool(identifiers) + list(filter(None, map(_spellings, columns)))
        return Encoder(tuple(columns), tuple(terms), by_name, warnings=tuple(map(warn, notes)))

    def _is_identifier(self, name: str) -> bool:
        # Just under a half, since two samples can hold the same identifiers.
        return len(self.levels[name]) >= max(_FEWEST_IDENTIFIERS, 0.45 * self.n_rows)

    def _shares(self, name: str) -> dict[str | None, float]:
        counts = self.levels[name]
        if counts.uncounted:
            raise InputError(
                f"Column {name!r} has more than {MOST_LEVELS:,} categories, which is the limit. "
                "Merge the rare ones, or leave the column out."
            )
        total = math.fsum(counts.weights.values())
        order = sorted(counts.weights, key=lambda level: (level is None, len(level or ""), level))
        if not all(level is None or level.isdigit() for level in order):
            order.sort(key=lambda level: (level is None, level))
        return {level: float(counts.weights[level] / total) for level in order}


def _spellings(column: Column) -> str | None:
    """A warning about levels that may be one word typed in two ways. Short codes often are not."""
    seen: dict[str, str] = {}
    for level in filter(None, column.levels):
        word = unicodedata.normalize("NFKC", level).casefold().strip(" .")
        if len(word) > 2 and seen.setdefault(word, level) != level:
            return (
                f"Column {column.name!r} has both {seen[word]!r} and {level!r}, which count as two "
                "categories. If they are one, spell them alike."
            )
    return None


def _indicator(column: str, level: str | None, share: float) -> Term:
    sd = math.sqrt(max(share * (1 - share), 0.0))
    kind = "missing" if level is None else "level"
    return Term(level_term_name(column, level), column, kind, share, sd, level)


def _level_terms(name: str, shares: dict[str | None, float], every_level: bool) -> list[Term]:
    """Indicators against a reference: the first of two levels, or else the most common."""
    present: list[str | None] = [level for level in shares if level is not None]
    present = present or [None]
    reference = present[0] if len(present) <= 2 else max(present, key=shares.__getitem__)
    kept = [level for level in shares if every_level or level != reference or len(shares) == 1]
    return [_indicator(name, level, shares[level]) for level in kept]
