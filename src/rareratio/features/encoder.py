"""The one encoder: from a table's columns to a matrix of terms, the same way every time."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_column, listing
from rareratio.base.display import Table
from rareratio.base.errors import InputError, warn
from rareratio.base.types import Array, Indices, Matrix, TableLike
from rareratio.features.columns import Columns, Source
from rareratio.numerics.rows import map_rows
from rareratio.numerics.scaling import Scaling

#: Squares of larger values overflow when they are summed.
_LARGEST = 1e140
_CHUNK_CELLS = 4_000_000
_MOST_DENSE_CELLS = 1_500_000_000


@dataclass(frozen=True)
class Column:
    """An input column. Its type is number, boolean, date, category or identifier."""

    name: str
    type: str
    missing_rate: float = 0.0
    levels: tuple[str | None, ...] = ()


@dataclass(frozen=True)
class Term:
    """A column of the encoded matrix. Its kind is number, date, level or missing.

    `mean` also stands in for a missing number, and for the indicators of an unseen level.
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


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns tables like the training table into matrices, in the columns' own units.

    Frames are matched `by_name` if the training table was a frame, and otherwise by position.
    `left_out` gives the reason for each term that a model does not use.
    """

    columns: tuple[Column, ...]
    terms: tuple[Term, ...]
    by_name: bool
    sparse: bool = False
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the input columns."""
        return tuple(column.name for column in self.columns)

    @property
    def scaling(self) -> Scaling:
        """The terms' means and standard deviations in the training table."""
        sd = np.array([term.sd for term in self.terms])
        return Scaling(np.array([term.mean for term in self.terms]), np.where(sd > 0, sd, 1.0))

    def noting(self, reasons: Mapping[int, str]) -> "Encoder":
        """The same encoder, with a record of why the terms at these positions go unused."""
        named = {self.terms[position].name: reason for position, reason in reasons.items()}
        return replace(self, left_out=self.left_out | named)

    def without(self, reasons: Mapping[int, str]) -> "Encoder":
        """An encoder that no longer makes the terms at these positions."""
        kept = tuple(term for position, term in enumerate(self.terms) if position not in reasons)
        return replace(self.noting(reasons), terms=kept)

    def describe(self) -> Table:
        """Each column's inferred type, its share of missing values, and what was left out."""
        reference = {c.name: set(c.levels) for c in self.columns}
        for term in self.terms:
            reference[term.column].discard(term.level)
        notes = []
        for column in self.columns:
            own = (column.name, f"{column.name} missing")
            parts = [
                f"left out: {why}" if name == column.name else f"{name} left out: {why}"
                for name, why in self.left_out.items()
                if name in own or name.startswith(f"{column.name}=")
            ]
            if column.levels:
                against = reference[column.name] - {None}
                baseline = f", against {listing(against)}" if len(against) == 1 else ""
                parts.insert(0, f"{len(column.levels)} levels{baseline}")
            usual = {"date": ["in days"], "identifier": ["left out"]}.get(column.type, [])
            notes.append("; ".join(usual + parts))
        return Table(
            "Columns",
            {
                "column": self.names,
                "type": [column.type for column in self.columns],
                "missing": [column.missing_rate for column in self.columns],
                "note": notes,
            },
        )

    def transform(self, table: TableLike) -> Matrix:
        """The whole matrix. To predict, use `apply`, which holds one block at a time."""
        surprises: Counter[tuple[str, str | None]] = Counter()
        matrix = self.encode(self._read(self.match(table), surprises))
        _warn_of(surprises)
        return matrix

    def apply(self, table: TableLike, function: Callable[[Matrix, slice], Array]) -> Array:
        """Stack ``function(terms, rows)`` over blocks of rows, on all cores, in bounded memory."""
        source, surprises = self.match(table), Counter[tuple[str, str | None]]()
        n_rows, size = source.shape[0], max(_CHUNK_CELLS // source.shape[1], 10_000)
        if not source.is_frame and source.table.dtype.kind == "f" and self._is_plain:
            size = n_rows  # nothing is copied, so there is no need for chunks
        result = None
        for start in range(0, n_rows, size):
            chunk = source if size >= n_rows else source.rows(slice(start, start + size))
            part = self._apply_to(self._read(chunk, surprises), function, start, surprises)
            if size >= n_rows:
                result = part
                break
            result = np.empty((n_rows, *part.shape[1:]), part.dtype) if result is None else result
            result[start : start + size] = part
        _warn_of(surprises)
        assert result is not None
        return result

    def _apply_to(
        self,
        columns: Columns,
        function: Callable[[Matrix, slice], Array],
        start: int,
        surprises: Counter[tuple[str, str | None]],
    ) -> Array:
        n_rows, gaps = columns.numbers.shape[0], list[Indices]()

        def block(rows: slice) -> Array:
            part = columns if rows.stop - rows.start >= n_rows else columns.take(rows)
            x = self.encode(part, start + rows.start, gaps)
            return function(x, slice(start + rows.start, start + min(rows.stop, n_rows)))

        result = map_rows(block, columns.numbers, len(self.terms))
        if gaps:
            for column, count in zip(self._numeric, np.sum(gaps, axis=0), strict=True):
                if count and not column.missing_rate:
                    surprises[column.name, None] += int(count)
        return result

    def match(self, table: TableLike, owner: str = "the model") -> Source:
        """Check that the table has the training table's columns."""
        source = Source.of(table)
        if not (self.by_name and source.is_frame) and source.shape[1] != len(self.columns):
            raise InputError(
                f"X has {source.shape[1]} features, but {owner} is expecting "
                f"{len(self.columns)} features as input: {listing(self.names)}."
            )
        return source

    @cached_property
    def types(self) -> dict[str, str]:
        """The type of each column that is read."""
        return {c.name: c.type for c in self.columns if c.type != "identifier"}

    @cached_property
    def _numeric(self) -> list[Column]:
        return [c for c in self.columns if c.type not in ("category", "identifier")]

    @cached_property
    def _is_plain(self) -> bool:
        """Whether the terms are just the columns."""
        return tuple(t.name for t in self.terms if not t.is_indicator) == self.names and len(
            self.terms
        ) == len(self.columns)

    def _read(self, source: Source, surprises: Counter[tuple[str, str | None]]) -> Columns:
        if self._is_plain and not source.is_frame and source.table.dtype.kind == "f":
            return Columns(self.types, source.table, {})
        names = source.names if self.by_name and source.is_frame else self.names
        where = {name: position for position, name in enumerate(names)}
        columns = source.read(self.types, [where[check_column(name, where)] for name in self.types])
        for name, labels in columns.labels.items():
            known = set(self.columns[self.names.index(name)].levels)
            for level, count in zip(labels.levels, np.bincount(labels.codes), strict=True):
                if level not in known:
                    surprises[name, level] += int(count)
        return columns

    def encode(
        self, columns: Columns, first_row: int = 0, gaps: list[Indices] | None = None
    ) -> Matrix:
        """The terms of columns that are already read. Clean numbers pass through uncopied."""
        numbers, clean = columns.numbers, _is_clean(columns.numbers)
        if not clean:
            refuse_infinity(columns, first_row)
            if gaps is not None:
                gaps.append(np.isnan(numbers).sum(axis=0))
        if sparse.issparse(numbers) and not (self.sparse and self._is_plain):
            numbers = numbers.toarray()
        if clean and self._is_plain:
            return numbers
        return self._assemble(numbers, columns)

    @cached_property
    def _terms_of(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {name: [] for name in self.names}
        for position, term in enumerate(self.terms):
            positions[term.column].append(position)
        return positions

    def _assemble(self, numbers: Array, columns: Columns) -> Matrix:
        parts: list[Matrix] = []
        values_of = dict(zip((column.name for column in self._numeric), numbers.T, strict=True))
        if not self.sparse and len(numbers) * len(self.terms) > _MOST_DENSE_CELLS:
            raise InputError(
                f"{len(numbers):,} rows of {len(self.terms):,} terms do not fit in one matrix. "
                "Merge rare categories, or pass a Dask frame."
            )
        dense = np.zeros((len(numbers), 0 if self.sparse else len(self.terms)), order="F")
        for name, positions in self._terms_of.items():
            if not positions:
                continue
            terms = [self.terms[position] for position in positions]
            if name in values_of:
                gap = np.isnan(values_of[name])
                filled = [
                    gap if t.is_indicator else np.where(gap, t.mean, values_of[name]) for t in terms
                ]
                part = np.array(filled, float).T
            else:
                part = self._indicators(name, terms, columns)
            if self.sparse:
                parts.append(sparse.csr_array(part))
            elif sparse.issparse(part):
                entries = part.tocoo()
                dense[entries.row, entries.col + positions[0]] = entries.data
            else:
                dense[:, positions[0] : positions[-1] + 1] = part
        return sparse.hstack(parts, format="csr") if parts else dense

    def _indicators(self, name: str, terms: list[Term], columns: Columns) -> Matrix:
        """A row of indicators for each level found, looked up by the rows' codes."""
        labels, known = columns.labels[name], set(self.columns[self.names.index(name)].levels)
        slot = {term.level: position for position, term in enumerate(terms)}
        # After one row for each term come the reference level, and then the average level.
        rows = [slot.get(v, len(terms)) if v in known else len(terms) + 1 for v in labels.levels]
        size = len(terms)
        lookup = sparse.csr_array(
            (
                np.append(np.ones(size), [term.mean for term in terms]),
                np.tile(np.arange(size), 2),
                np.append(np.arange(size + 1), [size, 2 * size]),
            ),
            shape=(size + 2, size),
        )
        return lookup[np.array(rows, int)[labels.codes]]


@np.errstate(over="ignore", invalid="ignore")
def _is_clean(numbers: Matrix) -> bool:
    values = numbers.data if sparse.issparse(numbers) else numbers
    if values.flags.forc:
        flat = values.ravel("K")
        return bool(flat @ flat < np.inf)  # BLAS is the quickest way to touch every value
    return bool(np.isfinite(values.sum()))


def refuse_infinity(columns: Columns, first_row: int = 0) -> None:
    """Raise an error that names the first infinite or enormous value, if there is one."""
    numbers = columns.numbers
    if sparse.issparse(numbers):
        entries = numbers.tocoo()
        bad = ~(np.abs(entries.data) <= np.float64(_LARGEST))
        rows, positions = entries.row[bad], entries.col[bad]
    else:
        rows, positions = np.nonzero(np.abs(numbers) > np.float64(_LARGEST))
    if len(rows):
        name = [name for name in columns.types if name not in columns.labels][positions[0]]
        value = numbers[rows[0], positions[0]]
        found = {True: "infinity", False: f"{value:g}"}[bool(np.isinf(value))]
        raise InputError(
            f"Column {name!r} holds {found} in row {first_row + rows[0]} (counting from 0). "
            f"Replace it with a number below {_LARGEST:g}, or in a dense table with a missing value."
        )


def _warn_of(surprises: Counter[tuple[str, str | None]]) -> None:
    for name in dict.fromkeys(name for name, _ in surprises):
        counts = {level: count for (owner, level), count in surprises.items() if owner == name}
        found = listing("a missing value" if level is None else level for level in counts)
        warn(
            f"Column {name!r} has {found} in {sum(counts.values()):,} rows, unseen in training. "
            "Those rows get the column's average."
        )
