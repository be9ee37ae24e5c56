"""Encoded rows as the blocks of a basis read them: one column at a time, dense or sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Matrix
from rareratio.numerics.gram import dense
from rareratio.terms.standard import StandardColumns


class Inputs:
    """The rows `x`. Each of their `standard` columns is made once, when a block asks for it."""

    def __init__(self, x: Matrix, standard: StandardColumns) -> None:
        self.x = sparse.csc_array(x) if sparse.issparse(x) else x
        self.standard = standard
        self._columns: dict[int, Array] = {}
        self._places: dict[tuple[int, bytes], tuple[Indices, Array]] = {}

    def __len__(self) -> int:
        return int(self.x.shape[0])

    def __array__(self, *_: Any, **__: Any) -> Array:
        return self.standard(self.x)

    def column(self, j: int) -> Array:
        if j not in self._columns:
            self._columns[j] = self.standard.of_column(j, dense(self.x[:, j : j + 1])[:, 0])
        return self._columns[j]

    def columns(self, positions: Sequence[int]) -> Array:
        """Several standard columns, column-major."""
        return np.reshape([self.column(j) for j in positions], (len(positions), len(self))).T

    def between(self, j: int, knots: Array) -> tuple[Indices, Array]:
        """The knot on the left of each row, and the share of the way from it to the next."""
        if (key := (j, knots.tobytes())) not in self._places:
            place = np.interp(self.column(j), knots, np.arange(len(knots)))
            left = np.minimum(place.astype(np.intp), len(knots) - 2)
            self._places[key] = left, place - left
        return self._places[key]
