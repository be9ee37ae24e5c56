"""What a model knows of its table: each column, and the terms that it is encoded as."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rareratio.base.types import Array, Indices, Mask
from rareratio.tables.dates import shown_date
from rareratio.tables.notation import is_gap, level_key, plain_word, tidy

#: What fewer rows than this have in common, a default model neither stores nor prints.
FEWEST_ROWS = 5
MOST_LEVELS = 10_000
#: Only the largest float of all lies beyond this. Rasters mark a gap with it, and so it is one.
LARGEST_CODE = np.float64(1e308)
#: The level that stands for all such levels of a category.
POOLED = "(rare levels)"


@dataclass(frozen=True)
class Column:
    """An input column. Its type is number, boolean, date, category or identifier.

    Every later table is read by it.
    """

    name: str
    type: str
    missing_rate: float = 0.0
    levels: tuple[str | None, ...] = ()
    #: The share of the training rows whose level, gap or special value was too rare to estimate.
    rare_share: float = 0.0
    #: How its text was written. The unit is "" for bare numbers, and None if they were not text.
    unit: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    #: The end of the century that two-digit years lie in, if training had those.
    last_year: int | None = None
    #: Codes like -9999, which count as gaps of their own.
    special: tuple[float, ...] = ()
    #: Whether values are rounded to single precision, as training had some in both forms.
    rounded: bool = False
    #: Round numbers on either side of the other training values, and how many rows had a value.
    range: tuple[float, float] | None = None
    n_values: int = 0

    def count_inside(self, numbers: Array) -> int:
        """How many of some numbers are special values or lie in the range."""
        low, high = self.range or (np.inf, -np.inf)
        return int((((numbers >= low) & (numbers <= high)) | np.isin(numbers, self.special)).sum())

    def shown(self, value: float) -> str:
        """A number as this column would show it."""
        if self.type == "date":
            return shown_date(value)
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.7g}"

    @cached_property
    def listed(self) -> frozenset[str | None]:
        return frozenset(self.levels)

    @cached_property
    def _by_key(self) -> dict[Hashable, str | None]:
        return {level_key(level): level for level in self.levels if level is not None}

    @cached_property
    def _by_word(self) -> dict[str, str]:
        """OSLO stands for Oslo, unless training had several spellings or kept no counts."""
        words = {level: plain_word(level) for level in self.levels if level and self.n_values}
        counts = Counter(words.values())
        return {word: level for level, word in words.items() if counts[word] == 1}

    def level_for(self, level: str | None) -> str | None:
        """This column's spelling of a level, such as yes for True, 02134 for 2134, NA for None."""
        if level in self.listed:
            return level
        if level is not None and (key := level_key(level)) is not None:
            return self._by_key.get(key) or self._by_word.get(plain_word(level), level)
        gaps = (v for v in self.levels[::-1] if v is None or (self.n_values and is_gap(tidy(v))))
        return next(gaps, level)


def is_same(values: Array, code: float) -> Mask:
    """Which values are a special value, up to single precision or to the digits of a printout."""
    return np.abs(values / 2 - code / 2) <= abs(code) / 2 * (2e-6 if abs(code) < 1e30 else 1e-2)


@dataclass(frozen=True)
class Term:
    """A column of the encoded matrix. Its kind is number, date, level or missing.

    `mean` also stands in for a missing number, and for the indicators of an unseen level. The
    indicator of a special value is of the kind missing too, with that value as its `level`.
    """

    name: str
    column: str
    kind: str
    mean: float
    sd: float
    level: str | None = None

    @property
    def is_indicator(self) -> bool:
        return self.kind in ("level", "missing")


def level_term_name(column: str, level: str | None) -> str:
    """The name of the indicator of a level, or of a gap."""
    return f"{column} missing" if level is None else f"{column}={level}"


def indicator(column: str, level: str | None, share: float, kind: str = "level") -> Term:
    """The term of a level, or of a gap, that this share of the rows have."""
    sd, kind = math.sqrt(max(share * (1 - share), 0.0)), "missing" if level is None else kind
    return Term(level_term_name(column, level), column, kind, share, sd, level)


def level_groups(terms: Sequence[Term]) -> tuple[Indices, ...]:
    """For each category, the positions of the indicators of its levels."""
    groups: dict[str, list[int]] = {}
    for position, term in enumerate(terms):
        if term.kind == "level":
            groups.setdefault(term.column, []).append(position)
    return tuple(map(np.array, groups.values()))
