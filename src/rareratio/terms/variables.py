"""A sample's encoded columns as a basis sees them: numbers with their knots, and categories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.rows import Block
from rareratio.tables.schema import Term, level_groups
from rareratio.terms.blocks import MOST_DENSE_LEVELS, Levels, place_knots
from rareratio.terms.inputs import Inputs
from rareratio.terms.standard import (
    StandardColumns,
    balanced_weights,
    by_column,
    gap_indicators,
    observed,
)

#: Of a sparse table's columns, so many get effects of their own. The others share one ridge.
_MOST_SPARSE_COLUMNS = 200


@dataclass(frozen=True, eq=False)
class Variables:
    """`numbers` are the positions of the terms that stand alone, two-valued ones among them.

    `narrow` marks those, and the indicators of all `categories` that are not kept sparse.
    `weights` count the events and the other rows equally, which puts detail where risk changes.
    """

    terms: Sequence[Term]
    z: Inputs
    event: Mask
    weights: Array
    numbers: list[int]
    categories: list[Levels]
    narrow: Mask

    @staticmethod
    def of(
        sample: Block,
        terms: Sequence[Term],
        *,
        tame: bool = True,
        usable: Mask | None = None,
        apart: Sequence[int] = (),
    ) -> "Variables":
        """Only `usable` terms are read. Those `apart` get effects of their own in any case."""
        x, weights = by_column(sample.x), balanced_weights(sample)
        alone = np.ones(len(terms), bool) if usable is None else usable.copy()
        categories, narrow = [], alone.copy()
        for group in level_groups(terms):
            if len(own := group[alone[group]]) > 1:
                has_reference = bool((x[:, own].sum(axis=1) < 0.5).any())
                categories.append(Levels("levels", tuple(own.tolist()), has_reference))
                alone[own], narrow[own] = False, len(own) <= MOST_DENSE_LEVELS
        if sparse.issparse(x) and alone.sum() > _MOST_SPARSE_COLUMNS + MOST_DENSE_LEVELS:
            categories.append(
                _lesser_columns(
                    x,
                    np.where(sample.event, weights, -weights),
                    alone & ~np.isin(np.arange(len(terms)), apart),
                )
            )
            alone[list(categories[-1].columns)] = narrow[list(categories[-1].columns)] = False
        block = Block(x, sample.event, sample.weight)
        z = Inputs(x, StandardColumns.fit(block, tame=tame, terms=terms, among=narrow))
        numbers = np.flatnonzero(alone).tolist()
        return Variables(terms, z, sample.event, weights, numbers, categories, narrow)

    def of_rows(self, sample: Block) -> "Variables":
        """The same columns, on the same scales, in another sample."""
        z = Inputs(by_column(sample.x), self.z.standard)
        return replace(self, z=z, event=sample.event, weights=balanced_weights(sample))

    @cached_property
    def _indicators(self) -> dict[int, list[int]]:
        return gap_indicators(self.terms)

    def observed(self, j: int) -> Mask | slice:
        return observed(self.z.x, self._indicators.get(j, ()))

    @cached_property
    def curved(self) -> list[int]:
        """The numbers that take more than two values."""
        columns = ((j, self.z.column(j)[self.observed(j)]) for j in self.numbers)
        return [j for j, v in columns if ((v > v.min()) & (v < v.max())).any()]

    @cached_property
    def _knots(self) -> dict[int, tuple[Array, Array]]:
        return {}

    def knots(self, j: int) -> tuple[Array, Array]:
        """A number's knots, from its observed values, and the share of the weight at each."""
        if j not in self._knots:
            rows = self.observed(j)
            self._knots[j] = place_knots(self.z.column(j)[rows], self.weights[rows])
        return self._knots[j]


def _lesser_columns(x: sparse.csc_array, contrast: Array, among: Mask) -> Levels:
    """All but the columns whose means differ most, each in units of its typical non-zero value."""
    positions: Indices = np.flatnonzero(among)
    own = x[:, positions].astype(float)
    squares = own.power(2)
    surprise = (contrast @ own) ** 2 / (contrast**2 @ squares + 1e-300)
    rest = np.sort(np.argsort(-surprise, kind="stable")[_MOST_SPARSE_COLUMNS:])
    counts = np.diff(own.indptr)[rest]
    units = np.sqrt(
        counts / (squares.sum(axis=0)[rest] + 1e-300) * x.shape[0] / max(counts.sum(), 1)
    )
    values = sparse.diags_array(units, format="csr")
    return Levels("sparse", tuple(positions[rest].tolist()), False, values)
