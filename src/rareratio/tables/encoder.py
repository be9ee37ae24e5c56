"""The one encoder: from a table's columns to a matrix of terms, the same way every time."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_row_values, listing
from rareratio.base.display import Table
from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Matrix, TableLike
from rareratio.numerics.gram import dense
from rareratio.numerics.partitions import Partitions, is_dask
from rareratio.numerics.rows import even_slices, stack_rows
from rareratio.numerics.scaling import Scaling
from rareratio.tables.assembly import Assembly, Plan
from rareratio.tables.columns import Columns, Reader, Source
from rareratio.tables.partitions import head_of
from rareratio.tables.schema import Column, Term, level_term_name

_MOST_DENSE_CELLS = 1_500_000_000

#: From a block's terms and its offsets, if there are any, to one result for each row.
PerRow: TypeAlias = Callable[[Matrix, Array | None], Any]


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
    warnings: tuple[Finding, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the input columns."""
        return tuple(column.name for column in self.columns)

    @cached_property
    def types(self) -> dict[str, str]:
        """The type of each column that is read."""
        return {c.name: c.type for c in self.columns if c.type != "identifier"}

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.names, self.types, self.by_name, {c.name: c for c in self.columns})

    @cached_property
    def _plan(self) -> Plan:
        return Plan.of(self.columns, self.terms, self.sparse)

    @property
    def leaves_as_is(self) -> bool:
        """Whether the terms of the training table are just its columns."""
        changed = (c.levels or c.missing_rate or c.special or c.rounded for c in self.columns)
        return len(self.terms) == len(self.types) and not any(changed)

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

    def spelt_as(self, schema: Mapping[str, Column]) -> "Encoder":
        """An encoder that knows how its columns were written, before they were read as numbers."""

        def spelt(column: Column) -> Column:
            own = schema.get(column.name, column)
            spelling = ("unit", "decimal", "date_order", "last_year")
            return replace(column, **{key: getattr(own, key) for key in spelling})

        return replace(self, columns=tuple(map(spelt, self.columns)))

    def describe(self) -> Table:
        """Each column's inferred type, its share of missing values, and what was left out."""
        levels = defaultdict(set)
        for term in self.terms:
            levels[term.column].add(term.level)
        return Table(
            "Columns",
            {
                "column": self.names,
                "type": [column.type for column in self.columns],
                "missing": [column.missing_rate for column in self.columns],
                "note": [self._note(column, levels[column.name]) for column in self.columns],
            },
        )

    def _note(self, column: Column, with_terms: set[str | None]) -> str:
        parts = {"date": ["in days"], "identifier": ["left out"]}.get(column.type, [])
        parts += [f"in {column.unit}"] * bool(column.unit)
        codes = list(map(column.shown, column.special))
        parts += [f"special value {code}" for code in codes]
        names = {v: level_term_name(column.name, v) for v in (*column.levels, *codes, None)}
        if column.levels:
            against = [v for v in set(column.levels) - with_terms if names[v] not in self.left_out]
            parts.append(f"{len(column.levels):,} level{'s' * (len(column.levels) > 1)}")
            parts[-1] += f", against {listing(against)}" if len(against) == 1 else ""
        if column.name in self.left_out:
            parts.append(f"left out: {self.left_out[column.name]}")
        unused = [f"{n} left out: {self.left_out[n]}" for n in names.values() if n in self.left_out]
        more = [f"{len(unused) - 4:,} more left out"] * (len(unused) > 4)
        return "; ".join(parts + unused[:4] + more)

    def match(self, table: TableLike) -> Source:
        """Check that a table in memory has the training table's columns."""
        source = Source.of(table)
        self.reader.positions(source)
        return source

    def assembly(self, columns: Columns, *, training: bool = False) -> Assembly:
        """Columns that `reader` has read, ready to be encoded in runs of rows."""
        return Assembly(self._plan, columns, training=training)

    def slices(self, columns: Columns, stretch: int = 1) -> list[slice]:
        """Runs of rows whose terms fit in a core's cache, or so many times longer ones."""
        width = max(len(self.terms), len(self.columns)) // stretch
        stays_sparse = self.sparse and (not self._plan.plain or sparse.issparse(columns.numbers))
        return even_slices(columns.n_rows, width, is_sparse=stays_sparse)

    def check_size(self, n_rows: int) -> None:
        """Refuse a table whose indicators could not be held in memory."""
        if not (self.sparse or self._plan.plain) and n_rows * len(self.terms) > _MOST_DENSE_CELLS:
            raise InputError(
                f"{n_rows:,} rows of {len(self.terms):,} terms do not fit in memory. "
                "Merge rare categories, or pass a Dask frame with short partitions."
            )

    def transform(self, table: TableLike) -> Matrix:
        """The whole matrix; of a Dask table, a lazy and dense one. To predict, use `apply`."""
        if is_dask(table):
            return self.apply(table, _as_dense)
        columns = self.reader.read(Source.of(table))
        self.check_size(columns.n_rows)
        assembly = self.assembly(columns)
        matrix = assembly.terms()
        assembly.warn_of_novelties()
        return matrix

    def apply(self, table: TableLike, function: PerRow, offset: Any = None) -> Any:
        """Stack ``function(terms, offsets)`` over blocks of rows, on all cores, in bounded memory.

        A block's offsets are None if `offset` is. A Dask table gives a lazy Dask array.
        """
        if is_dask(table):
            example = function(self._plan.means[None], None if offset is None else np.zeros(1))
            return self._lazily(table, partial(self.apply, function=function), example, offset)
        return self._by_block(table, offset, lambda part, rows, o: function(part.terms(rows), o))

    def apply_to_scores(
        self,
        table: TableLike,
        function: Callable[[Array, Matrix], Any],
        raw: Array,
        offset: Any = None,
    ) -> Any:
        """Like `apply`, but quicker, for ``function(scores, terms)`` of coefficients `raw`."""
        if is_dask(table):
            apply = partial(self.apply_to_scores, function=function, raw=raw)
            example = function(np.zeros((1, len(raw))), self._plan.means[None])
            return self._lazily(table, apply, example, offset)
        # Plain numbers take so little work that the calls for each block would be much of it.
        stretch = 3 if self._plan.plain else 1
        return self._by_block(
            table, offset, lambda part, rows, o: function(*part.scored(rows, raw, o)), stretch
        )

    def _by_block(
        self,
        table: TableLike,
        offset: Any,
        step: Callable[[Assembly, slice | None, Any], Any],
        stretch: int = 1,
    ) -> Any:
        columns = self.reader.read(Source.of(table))
        if offset is not None:
            offset = check_row_values("offset", offset, columns.n_rows)
        assembly, slices = self.assembly(columns), self.slices(columns, stretch)

        def block(rows: slice) -> Any:
            return step(assembly, rows, None if offset is None else offset[rows])

        result = step(assembly, None, offset) if len(slices) == 1 else stack_rows(block, slices)
        assembly.warn_of_novelties()
        return result

    def _lazily(
        self, table: TableLike, apply: Callable[..., Any], example: Any, offset: Any
    ) -> Any:
        self.reader.positions(head_of(table))
        partitions = Partitions.of(table)
        offsets = partitions.split("offset", offset)
        return partitions.array(lambda part, o: apply(part, offset=o), example, offsets)


class ReadsTables:
    """The attributes by which scikit-learn knows what an estimator was fitted on."""

    encoder_: Any

    @property
    def n_features_in_(self) -> int:
        return len(self.encoder_.columns)

    @property
    def feature_names_in_(self) -> Any:
        if not self.encoder_.by_name:
            raise AttributeError("feature_names_in_ is set only by a fit to a frame.")
        return np.array(self.encoder_.names, dtype=object)


def _as_dense(x: Matrix, _: Array | None) -> Array:
    return dense(x)
