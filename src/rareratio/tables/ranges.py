"""The range of each column in training, and the later rows that lie far beyond it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse, special

from rareratio.base.errors import warn
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.tables.moments import ends_of
from rareratio.tables.schema import Column, Term
from rareratio.tables.special import spread
from rareratio.tables.values import stray, unit_conflict

#: The chance that fresh rows of the same law raise the alarm in some column.
_FALSE_ALARM = 1e-3
#: Up to so many values, comparing each is quicker than finding the columns' ends first.
_FEW_CELLS = 5_000
_MOST_NAMED = 10
#: Of so few rows, most can lie outside the range by chance.
_FEW_ROWS = 10
#: If most rows are outside, so many of a block show no more than this share once in 100,000 times.
_SAMPLED_ROWS, _SUSPECT_SHARE = 32, 1 / 8

#: Positions of columns, and values of theirs.
Found: TypeAlias = list[tuple[Indices, Array]]


def rounded_outward(low: float, high: float) -> tuple[float, float] | None:
    """Round numbers that lie just outside two ends, so that nobody's own value is stored.

    An end keeps its first digit, which tells 200 from 0.2 even in a range up to 9,000.

    >>> rounded_outward(203.0, 8_812.0), rounded_outward(0.0, 80.0)
    ((200.0, 9000.0), (0.0, 90.0))
    """
    if not low < high:
        return None
    return -_rounded_up(-low, high - low) + 0.0, _rounded_up(high, high - low)


def _rounded_up(end: float, width: float) -> float:
    if not end:
        return 0.0
    digits = min(-math.floor(math.log10(min(width / 4, 0.999 * abs(end)))), 300)
    return round((math.floor(round(end * 10.0**digits, 6)) + 1) / 10.0**digits, digits)


@dataclass(frozen=True, eq=False)
class Bounds:
    """The numeric `columns`, and by their position the `terms` of those that a model uses."""

    columns: Sequence[Column]
    terms: Mapping[int, Term]

    @cached_property
    def ends(self) -> tuple[Array, Array]:
        """Each column's range, which is endless if it is unknown or unused."""
        ends = np.tile([[-np.inf], [np.inf]], len(self.columns))
        for position in self.terms:
            if (column := self.columns[position]).range and column.n_values:
                ends[:, position] = column.range
        return ends[0], ends[1]

    @cached_property
    def far(self) -> tuple[Array, Array]:
        """Each range with half its width added on both sides. Yes and no have nothing beyond."""
        low, high = self.ends
        margin = np.where(self._of_type("boolean"), 0.0, (high - low) / 2)
        return low - margin, high + margin

    @cached_property
    def common(self) -> tuple[float, float] | None:
        """An interval that is far for no column and holds all ranges, as when they are scaled."""
        low, high = self.far[0].max(initial=-np.inf), self.far[1].min(initial=np.inf)
        known = np.isfinite(self.ends[0])
        fits = (low <= self.ends[0][known]).all() and (self.ends[1][known] <= high).all()
        return (low, high) if fits else None

    @cached_property
    def dates(self) -> Mask:
        return self._of_type("date")

    def _of_type(self, kind: str) -> Mask:
        return np.array([column.type == kind for column in self.columns], bool)


def _beyond(x: Matrix, low: Array, high: Array) -> Found:
    if not isinstance(x, np.ndarray):
        x = sparse.csr_array(x)
        outside = (x.data < low.take(x.indices)) | (x.data > high.take(x.indices))
        return [(x.indices[outside], x.data[outside])]
    if x.size <= _FEW_CELLS:
        outside = (x < low) | (x > high)
        return [(outside.nonzero()[1], x[outside])] if np.count_nonzero(outside) else []
    least, greatest = ends_of(x)
    (positions,) = np.nonzero((least < low) | (greatest > high))
    if not len(positions):
        return []
    part = x.T[positions]
    at = np.flatnonzero((part < low[positions, None]) | (part > high[positions, None]))
    return [(positions[at // len(x)], part.take(at))]


@dataclass(eq=False)
class Outliers:
    """Gathers the values of a table that lie outside the training range, from any thread.

    Those just outside are common, and matter only if most rows have them. So a large block gives
    its far values and a sample, and only a suspicion costs a second pass.
    """

    bounds: Bounds
    found: Found = field(default_factory=list)
    samples: list[Array] = field(default_factory=list)

    def add(self, x: Matrix) -> None:
        if not isinstance(x, np.ndarray) or x.size <= _FEW_CELLS:
            self.found += _beyond(x, *self.bounds.ends)
            return
        (low, high), some = self.bounds.ends, x[spread(len(x), _SAMPLED_ROWS)]
        self.samples.append(((some < low) | (some > high)).sum(axis=0) / len(some))
        common = self.bounds.common
        if not (common and common[0] <= x.min() and x.max() <= common[1]):
            self.found += _beyond(x, *self.bounds.far)

    def report(self, n_rows: int, blocks: Callable[[], Iterable[Matrix]]) -> None:
        """Warn of the columns whose outliers chance does not explain. `blocks` reads all again."""
        found, bounds = self.found, self.bounds
        if self.samples and n_rows > _FEW_ROWS:
            suspect = (np.mean(self.samples, axis=0) > _SUSPECT_SHARE) & ~bounds.dates
            if suspect.any():
                limits = np.where(suspect, bounds.ends, bounds.far)
                found = [part for x in blocks() for part in _beyond(x, *limits)]
        if not found:
            return
        positions, values = map(np.concatenate, zip(*found, strict=True))
        telling = 2 * np.bincount(positions, minlength=len(bounds.columns)) > max(n_rows, _FEW_ROWS)
        low, high = (end[positions] for end in bounds.far)
        telling[positions[(values < low) | (values > high)]] = True
        if (kept := telling[positions]).any():
            self._warn(positions[kept], values[kept], n_rows)

    def _warn(self, positions: Indices, values: Array, n_rows: int) -> None:
        order = np.argsort(positions, kind="stable")
        distinct, starts = np.unique(positions[order], return_index=True)
        level, named = _FALSE_ALARM / max(len(self.bounds.terms), 10), []
        runs = np.split(values[order].astype(float), starts[1:])
        for j, own in zip(distinct, runs, strict=False):
            column = self.bounds.columns[j]
            _refuse_conflict(column, own, n_rows)
            if count := _far_rows(column, self.bounds.terms[j], own, n_rows, level):
                low, high = map(column.shown, column.range or ())
                rows = f"{count:,} of {n_rows:,} rows"
                named.append(f"{column.name!r} in {rows} (it was {low} to {high})")
        if named:
            more = f"; and {len(named) - _MOST_NAMED:,} more columns" * (len(named) > _MOST_NAMED)
            text = (
                f"Values lie far beyond the training range: {'; '.join(named[:_MOST_NAMED])}{more}"
                ". Results there are extrapolations. Check the units, and any codes for gaps."
            )
            warn(Finding("out of range", text))


def _refuse_conflict(column: Column, outside: Array, n_rows: int) -> None:
    """Yes and no that have become 1 and 2, and fractions that have become percentages."""
    if column.type == "boolean":
        raise stray(column, outside[0])
    if column.unit == "%" and 2 * (outside > 10 * np.abs(column.range or 0).max()).sum() > n_rows:
        raise unit_conflict(column, "")


def _far_rows(column: Column, term: Term, outside: Array, n_rows: int, level: float) -> int:
    """How many rows are far out, or 0 if a tail like that of training could have brought them.

    Far is beyond the range by half its width, or just beyond it if most rows are. Later dates are
    as expected, so that last case does not hold for them.
    """
    low, high = column.range or (0, 0)
    is_far = np.abs(outside - outside.clip(low, high)) > (high - low) / 2
    most = 2 * len(outside) > n_rows > _FEW_ROWS and column.type != "date"
    if not len(far := outside if most else outside[is_far]):
        return 0
    # Equal values may be one person's rows, so they add little evidence.
    distinct, n = len(np.unique(far)), column.n_values
    k = distinct + math.log2(len(far) / distinct)
    # Whatever the law, so many fresh rows outdo all n old ones, at either end, with this chance.
    log_chance = math.log(k + 1) + special.betaln(n_rows + 1, n) - special.betaln(n_rows - k + 1, n)
    # A tail that falls like a power p reaches n ** (1 / p) deviations in n rows. One less is safe.
    reach = max(high - term.mean, term.mean - low)
    power = max(math.log(n) / math.log(max(reach / term.sd, 2)) - 1, 0)
    log_chance -= power * math.log(max(np.abs(far - term.mean).max() / reach, 1))
    return len(far) if log_chance < math.log(level) else 0
