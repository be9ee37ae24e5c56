"""What one pass learns about a table's columns, and the encoder that follows from it."""

import math
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding, Text, option
from rareratio.base.types import Array
from rareratio.tables.columns import Columns
from rareratio.tables.encoder import Encoder
from rareratio.tables.levels import MOST_LEVELS, LevelCounts
from rareratio.tables.moments import Moments
from rareratio.tables.schema import Column, Term, level_term_name


@dataclass(frozen=True, eq=False)
class Profile:
    """Moments and level counts. The profiles of a table's parts add up to that of the whole."""

    types: dict[str, str]
    n_rows: int
    moments: Moments
    levels: dict[str, LevelCounts]

    @staticmethod
    def of(columns: Columns, weight: Array | None, outcome: Any) -> "Profile":
        """Rows of zero weight do not count."""
        n_rows = columns.n_rows if weight is None else int(np.count_nonzero(weight))
        numbers = columns.matrix()
        moments = Moments.of_matrix(numbers, weight)
        gaps_in_sparse = not isinstance(numbers, np.ndarray) and moments.missing.any()
        if gaps_in_sparse or not np.isfinite(moments.squares).all():
            columns.refuse_infinity(numbers)
        levels = {
            name: LevelCounts.of(labels, weight, outcome, numbers)
            for name, labels in columns.labels.items()
        }
        return Profile(columns.types, n_rows, moments, levels)

    def __add__(self, other: "Profile") -> "Profile":
        levels = {name: counts + other.levels[name] for name, counts in self.levels.items()}
        return Profile(self.types, self.n_rows + other.n_rows, self.moments + other.moments, levels)

    def of_counts(self) -> "Profile":
        """The profile of a table whose weights are counts, as that of its repeated rows."""
        levels = {name: replace(own, rows=own.weights) for name, own in self.levels.items()}
        totals = [own.weights.total() for own in self.levels.values()]
        return replace(self, n_rows=round(max([self.n_rows, *totals])), levels=levels)

    def encoder(
        self, *, by_name: bool, declared: Collection[str], every_level: bool, pooled: bool
    ) -> Encoder:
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
            elif name not in declared and self.levels[name].is_identifier(
                self.n_rows, pooled=pooled
            ):
                columns.append(Column(name, "identifier"))
            else:
                shares, rare = self._counts(name).shares(pooled=pooled)
                columns.append(Column(name, kind, shares.get(None, 0.0), tuple(shares), rare))
                terms += _level_terms(name, shares, every_level)
        findings = [self._left_out(c.name) for c in columns if c.type == "identifier"]
        findings += filter(None, map(_spellings, columns))
        return Encoder(tuple(columns), tuple(terms), by_name, warnings=tuple(map(warn, findings)))

    def _left_out(self, name: str) -> Finding:
        reason = "text that is nearly unique to each row is an identifier."
        if self.n_rows > 1.5 * len(self.levels[name]):
            reason = "each value marks a few related rows, so it is an identifier. It looks like a "
            reason += Text("cluster label.", "--cluster.")
        remedy = " List it in " + option("categorical") + " to use it."
        return Finding("identifier", f"Left out {name!r}: " + reason + remedy)

    def _counts(self, name: str) -> LevelCounts:
        if self.levels[name].uncounted:
            raise InputError(
                f"Column {name!r} has more than {MOST_LEVELS:,} categories, which is the limit. "
                "Merge the rare ones, or leave the column out."
            )
        return self.levels[name]


def _spellings(column: Column) -> Finding | None:
    """A warning about levels that may be one word typed in two ways. Short codes often are not."""
    seen: dict[str, str] = {}
    for level in filter(None, column.levels):
        word = unicodedata.normalize("NFKC", level).casefold().strip(" .")
        if len(word) > 2 and seen.setdefault(word, level) != level:
            return Finding(
                "spelling",
                f"Column {column.name!r} has both {seen[word]!r} and {level!r}, which count as two "
                "categories. If they are one, spell them alike.",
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
