"""What one pass learns about a table's columns, and the encoder that follows from it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding, Text, option
from rareratio.numerics.rows import Block
from rareratio.tables.columns import Columns
from rareratio.tables.encoder import Encoder
from rareratio.tables.gaps import Gaps
from rareratio.tables.levels import LevelCounts
from rareratio.tables.moments import Moments
from rareratio.tables.notation import plain_word
from rareratio.tables.ranges import rounded_outward
from rareratio.tables.schema import MOST_LEVELS, Column, Term, indicator
from rareratio.tables.special import Cleaning


@dataclass(frozen=True, eq=False)
class Profile:
    """Moments and counts. The profiles of a table's parts add up to that of the whole."""

    types: dict[str, str]
    n_rows: int
    moments: Moments
    levels: dict[str, LevelCounts]
    gaps: Gaps

    @staticmethod
    def of(block: Block, cleaning: Cleaning | None = None) -> "Profile":
        """Of read columns and their labels. Rows of zero weight do not count."""
        columns: Columns = block.x
        numbers, weight = columns.matrix(), block.weight
        if cleaning:
            numbers, found = cleaning(columns.finite(numbers))
        moments = Moments.of_matrix(numbers, weight)
        gaps_in_sparse = not isinstance(numbers, np.ndarray) and moments.missing.any()
        if gaps_in_sparse or not np.isfinite(moments.squares).all():
            moments = Moments.of_matrix(numbers := columns.finite(numbers), weight)
        if cleaning:
            marks = dict(zip(((c.name, v) for c, v in cleaning.marks), found.T, strict=True))
        else:
            gappy = (
                compress(enumerate(columns.numeric_names), moments.missing)
                if moments.missing.any()
                else ()
            )
            marks = {(name, None): np.isnan(numbers[:, j]) for j, name in gappy}
        levels = {}
        for name, labels in columns.labels.items():
            levels[name] = LevelCounts.of(labels, weight, block.event, numbers)
            if levels[name].rows[None]:
                marks[name, None] = np.array([v is None for v in labels.levels])[labels.codes]
        n_rows = columns.n_rows if weight is None else int(np.count_nonzero(weight))
        return Profile(columns.types, n_rows, moments, levels, Gaps.of(marks, block.event, weight))

    def __add__(self, other: "Profile") -> "Profile":
        levels = {name: counts + other.levels[name] for name, counts in self.levels.items()}
        moments, gaps = self.moments + other.moments, self.gaps + other.gaps
        return Profile(self.types, self.n_rows + other.n_rows, moments, levels, gaps)

    def of_counts(self) -> "Profile":
        """The profile of a table whose weights are counts, as that of its repeated rows."""
        levels = {name: replace(own, rows=own.weights) for name, own in self.levels.items()}
        gaps = replace(self.gaps, rows=self.gaps.weights)
        return replace(self, n_rows=round(max(self.n_rows, gaps.count())), levels=levels, gaps=gaps)

    def of_people(self, few: Mapping[tuple[str, Any], int]) -> "Profile":
        """The same, but the levels of a `few` people count as that many rows."""
        if not few:
            return self
        levels = {name: replace(own, rows=own.rows.copy()) for name, own in self.levels.items()}
        for (name, level), count in few.items():
            if name in levels:
                levels[name].rows[level] = count
        return replace(self, levels=levels)

    def encoder(
        self,
        known: Mapping[str, Column],
        *,
        by_name: bool,
        declared: Collection[str],
        every_level: bool,
        pooled: bool,
    ) -> Encoder:
        """Complete what is `known` of each column, and decide its terms.

        Columns `declared` categorical are never identifiers.
        """
        numeric, columns, terms = self._numeric(), [], []
        for name, kind in self.types.items():
            if kind != "category":
                column, own = self._number(known.get(name), name, *next(numeric))
            elif name in declared or not self.levels[name].is_identifier(
                self.n_rows, pooled=pooled
            ):
                column, own = self._category(name, every_level=every_level, pooled=pooled)
            else:
                column, own = Column(name, "identifier"), []
            columns.append(column)
            terms += own
        findings = [self._left_out(c.name) for c in columns if c.type == "identifier"]
        findings += [self._special(c) for c in columns if c.special]
        findings += filter(None, map(_spellings, columns))
        return Encoder(tuple(columns), tuple(terms), by_name, warnings=tuple(map(warn, findings)))

    def _numeric(self) -> Iterator[list[float]]:
        """For each numeric column: its share of real values, their mean and ends, and its sd."""
        moments = self.moments
        shares = 1 - moments.missing / np.maximum(moments.weight + moments.missing, 1e-300)
        spreads = np.where(moments.constant, 0.0, moments.sd) * np.sqrt(shares)
        return iter(np.array([shares, moments.mean, *moments.ends, spreads]).T.tolist())

    def _number(
        self,
        known: Column | None,
        name: str,
        share: float,
        mean: float,
        low: float,
        high: float,
        sd: float,
    ) -> tuple[Column, list[Term]]:
        kind = self.types[name]
        ends = (0.0, 1.0) if kind == "boolean" else rounded_outward(low, high) if sd else None
        found: dict[str, Any] = {"range": ends, "n_values": round(self.n_rows * share)}
        terms = [Term(name, name, "date" if kind == "date" else "number", mean, sd)]
        if share < 1:
            levels = [None, *(map(known.shown, known.special) if known else ())]
            shares = {v: self.gaps.share((name, v)) for v in levels}
            kept = [v for v in levels if self.gaps.is_estimable((name, v))]
            terms += [indicator(name, v, shares[v], "missing") for v in kept]
            found["rare_share"] = sum((shares[v] for v in levels if v not in kept), 0.0)
            found["missing_rate"] = shares[None]
        return replace(known, **found) if known else Column(name, kind, **found), terms

    def _category(self, name: str, *, every_level: bool, pooled: bool) -> tuple[Column, list[Term]]:
        gaps = self.gaps.is_estimable((name, None))
        shares, rare = self._counts(name).shares(pooled=pooled, gaps=gaps)
        rate = self.gaps.share((name, None))
        column = Column(name, "category", rate, tuple(shares), rare, n_values=self.n_rows)
        return column, _level_terms(name, shares, every_level)

    def _special(self, column: Column) -> Finding:
        codes = list(map(column.shown, column.special))
        count = sum(self.gaps.count((column.name, code)) for code in codes)
        return Finding(
            "special value",
            f"Column {column.name!r} has {' and '.join(codes)} in {count:,.0f} of its rows, far "
            "from its other values. That is taken for a code, and treated as a gap of its own.",
        )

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
    """A warning about levels that may be one word typed in two ways."""
    seen: dict[str, str] = {}
    for level in filter(None, column.levels):
        if (first := seen.setdefault(plain_word(level), level)) != level:
            return Finding(
                "spelling",
                f"Column {column.name!r} has both {first!r} and {level!r}, which count as two "
                "categories. If they are one, spell them alike.",
            )
    return None


def _level_terms(name: str, shares: dict[str | None, float], every_level: bool) -> list[Term]:
    """Indicators against a reference: the first of two levels, or else the most common."""
    present: list[str | None] = [level for level in shares if level is not None]
    present = present or [None]
    reference = present[0] if len(present) <= 2 else max(present, key=shares.__getitem__)
    kept = [level for level in shares if every_level or level != reference or len(shares) == 1]
    return [indicator(name, v, shares[v]) for v in kept]
