"""From columns that have been read to blocks of terms: gaps filled, and levels as indicators."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from rareratio.base.checks import listing
from rareratio.base.errors import warn
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Indices, Matrix
from rareratio.numerics.gram import dense
from rareratio.numerics.objective import scores
from rareratio.numerics.rows import even_slices
from rareratio.tables.columns import Columns
from rareratio.tables.ranges import Bounds, Outliers
from rareratio.tables.schema import POOLED, Column, Term
from rareratio.tables.special import Cleaning

#: In place of a term's position: a level that has no term, and one that training did not have.
_NO_TERM, _UNSEEN = -1, -2
_DENSE = (np.ndarray, list)


@dataclass(frozen=True, eq=False)
class Plan:
    """Where each term comes from.

    `values` and `flags` have two rows: positions among the columns of the cleaned numbers or of
    their marks, and among the terms. `slots` gives each category's term for each level, and
    `spans` the run of all its terms.
    """

    means: Array
    values: Indices
    flags: Indices
    slots: dict[str, dict[str | None, int]]
    spans: dict[str, slice]
    columns: dict[str, Column]
    cleaning: Cleaning
    bounds: Bounds
    sparse: bool
    #: Whether the terms are just the numeric columns.
    plain: bool

    @staticmethod
    def of(columns: Sequence[Column], terms: Sequence[Term], is_sparse: bool) -> "Plan":
        cleaning = Cleaning([c for c in columns if c.type not in ("category", "identifier")])
        place = {(c.name, level): position for position, (c, level) in enumerate(cleaning.marks)}
        slots = {c.name: dict.fromkeys(c.levels, _NO_TERM) for c in columns if c.type == "category"}
        values, flags, spans = list[tuple[int, int]](), list[tuple[int, int]](), dict[str, slice]()
        for position, term in enumerate(terms):
            if term.column in slots:
                slots[term.column][term.level] = position
                first = spans[term.column].start if term.column in spans else position
                spans[term.column] = slice(first, position + 1)
            else:
                own = flags if term.is_indicator else values
                own.append((place[term.column, term.level], position))
        return Plan(
            np.array([term.mean for term in terms]),
            np.array(values, np.intp).reshape(-1, 2).T,
            np.array(flags, np.intp).reshape(-1, 2).T,
            slots,
            spans,
            {column.name: column for column in columns},
            cleaning,
            Bounds(cleaning.columns, {column: terms[term] for column, term in values}),
            is_sparse,
            plain=len(values) == len(terms) == len(cleaning.columns) and not cleaning.is_needed,
        )

    def lookup(self, name: str, levels: Sequence[str | None]) -> Indices:
        """The term of each level. One that is not listed counts among the rare ones, if any."""
        slots = self.slots[name]
        other = slots.get(POOLED, _UNSEEN)
        return np.array([slots.get(v, _UNSEEN if v is None else other) for v in levels])


class Assembly:
    """One table, ready to be encoded a run of rows at a time, on any thread.

    Unless it is the `training` table, it keeps track of what training did not have.
    """

    def __init__(self, plan: Plan, columns: Columns, *, training: bool = False) -> None:
        self._plan, self._columns = plan, columns
        self._mark_counts: list[Indices] = []
        self._outliers = None if training else Outliers(plan.bounds)
        self._lookups = {
            name: plan.lookup(name, labels.levels)
            for name, labels in columns.labels.items()
            if name in plan.spans
        }

    def scored(self, rows: slice | None, raw: Array, offset: Array | None) -> tuple[Array, Matrix]:
        """The linear scores of some rows, and their terms.

        Finite scores show that the numbers were finite, which saves reading them twice.
        """
        if self._plan.plain and self._plan.sparse != isinstance(self._columns.numbers, _DENSE):
            x = self._columns.matrix(rows)
            if (z := _finite_scores(x, raw, offset)) is not None:
                self._watch(x)
                return z, x
        x = self.terms(rows)
        return scores(x, raw, offset), x

    def _watch(self, numbers: Matrix) -> None:
        if self._outliers is not None:
            self._outliers.add(numbers)

    def terms(self, rows: slice | None = None) -> Matrix:
        """The terms of some rows, or all. Clean numbers pass through uncopied."""
        plan, numbers = self._plan, self._columns.matrix(rows)
        if not (clean := _is_clean(numbers)):
            numbers = self._columns.finite(numbers, 0 if rows is None else rows.start)
        if not (isinstance(numbers, np.ndarray) or (plan.sparse and plan.plain)):
            numbers = numbers.toarray()
        if plan.plain and (clean or not isinstance(numbers, np.ndarray)):
            self._watch(numbers)
            return numbers
        numbers, marks = plan.cleaning(numbers)
        self._watch(numbers)
        values, flags = (
            numbers[:, plan.values[0]].astype(float, copy=False),
            marks[:, plan.flags[0]],
        )
        if not clean or plan.cleaning.is_needed:
            np.copyto(values, plan.means[plan.values[1]], where=np.isnan(values))
            self._mark_counts.append(marks.sum(axis=0))
        labels = self._columns.labels
        slots = {n: self._lookups[n][labels[n].codes[rows or slice(None)]] for n in plan.spans}
        build = self._sparse if plan.sparse and not plan.plain else self._dense
        return build(values, flags, slots)

    def _dense(self, values: Array, flags: Matrix, slots: dict[str, Indices]) -> Array:
        plan, n_rows = self._plan, len(values)
        # Rows without a term of their own mark a spare last column, which saves finding them.
        x = np.zeros((len(plan.means) + bool(slots), n_rows))
        x[plan.values[1]], x[plan.flags[1]] = values.T, flags.T
        every_row = np.arange(n_rows)
        for name, slot in slots.items():
            x.ravel()[np.maximum(slot, _NO_TERM) * n_rows + every_row] = 1.0
            if self._lookups[name].min() == _UNSEEN:
                x[plan.spans[name], slot == _UNSEEN] = plan.means[plan.spans[name], None]
        return x[: len(plan.means)].T

    def _sparse(self, values: Array, flags: Matrix, slots: dict[str, Indices]) -> Matrix:
        plan, shape = self._plan, (len(values), len(self._plan.means))
        fixed = np.tile(np.append(plan.values[1], plan.flags[1]), (shape[0], 1))
        data = np.column_stack([values, flags, *(slot >= 0 for slot in slots.values())])
        places = np.column_stack([fixed, *slots.values()]).clip(0).astype(np.int32)
        starts = np.arange(shape[0] + 1, dtype=np.int32 if data.size < 2**31 else np.int64)
        x = sparse.csr_array((data.ravel(), places.ravel(), starts * data.shape[1]), shape)
        x.eliminate_zeros()
        x.sort_indices()
        for name, slot in slots.items():
            if self._lookups[name].min() == _UNSEEN:
                average = np.zeros((1, shape[1]))
                average[0, plan.spans[name]] = plan.means[plan.spans[name]]
                unseen = sparse.csr_array((slot == _UNSEEN)[:, None])
                x = x + unseen @ sparse.csr_array(average)
        return x

    def warn_of_novelties(self) -> None:
        """Name the levels, and the gaps and outliers so far, that training did not have."""
        for name in self._lookups:
            labels, known = self._columns.labels[name], self._plan.slots[name]
            if any(unlisted := [level not in known for level in labels.levels]):
                counts = np.bincount(labels.codes, minlength=len(unlisted)) * unlisted
                levels, column = (
                    [labels.levels[k] for k in counts.nonzero()[0]],
                    self._plan.columns[name],
                )
                rate = column.rare_share + column.missing_rate * (levels == [None])
                if self._is_news(counts.sum(), rate):
                    _warn_of(name, levels, counts.sum(), pooled=POOLED in known)
        if self._mark_counts:
            self._warn_of_marks(np.sum(self._mark_counts, axis=0))
        if self._outliers is not None:
            self._outliers.report(self._columns.n_rows, self._numbers)

    def _numbers(self) -> Iterator[Array]:
        """The cleaned numbers, a run of rows at a time."""
        columns, cleaning = self._columns, self._plan.cleaning
        for rows in even_slices(columns.n_rows, len(cleaning.columns)):
            yield cleaning(columns.finite(dense(columns.matrix(rows))))[0]

    def _warn_of_marks(self, counts: Indices) -> None:
        marks = self._plan.cleaning.marks
        used = {marks[position][0].name for position in self._plan.values[0]}
        counts[self._plan.flags[0]] = 0
        for position in counts.nonzero()[0]:
            column, level = marks[position]
            redundant = not column.rare_share and (level is not None or column.missing_rate)
            if (
                column.name in used
                and not redundant
                and self._is_news(counts[position], column.rare_share)
            ):
                _warn_of(column.name, [level], counts[position])

    def _is_news(self, count: int, rate: float) -> bool:
        """What was too rare to estimate is expected about as often as in training."""
        return special.bdtrc(count - 1, self._columns.n_rows, min(2 * rate, 1.0)) < 0.01


def _warn_of(name: str, levels: list[str | None], count: int, *, pooled: bool = False) -> None:
    if count:
        named = sorted({level for level in levels if level is not None})
        found = [listing(named)] * bool(named) + ["a missing value"] * (None in levels)
        fate = "count among the rare levels" if pooled and named else "get the column's average"
        start = f"Column {name!r} has "
        end = (
            f" in {count:,} row{'s' * int(count > 1)}, unseen in training or too rare there. "
            f"Such rows {fate}."
        )
        unnamed = f"{start}values{end}" if named else None
        warn(Finding("unseen value", start + " and ".join(found) + end, unnamed))


@np.errstate(over="ignore", invalid="ignore")
def _finite_scores(x: Matrix, raw: Array, offset: Array | None) -> Array | None:
    flat = (z := scores(x, raw, offset)).ravel("K")
    return z if flat.dot(flat) < np.inf else None


@np.errstate(over="ignore", invalid="ignore")
def _is_clean(numbers: Matrix) -> bool:
    """Whether every value is finite. A dot product is the quickest way to touch them all."""
    values = numbers if isinstance(numbers, np.ndarray) else numbers.data
    if values.flags.forc:
        flat = values.ravel("K")
        return bool(flat @ flat < np.inf)
    runs = values.T if values.strides[0] < values.strides[1] else values
    return bool(np.vecdot(runs, runs).sum() < np.inf)
