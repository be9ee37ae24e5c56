"""Unrestricted boosted trees on top of a readable model, for what that leaves unexplained."""

from dataclasses import dataclass

from rareratio.base.types import Array, Indices, Matrix
from rareratio.fitting.forest import Forest
from rareratio.numerics.functions import Function, LevelAverage, chain
from rareratio.numerics.gram import dense
from rareratio.terms.standard import StandardColumns


@dataclass(frozen=True, eq=False)
class Trees:
    """A `forest` on some encoded `columns`, after their `warp`. `groups` are the categories.

    It adds to every score, and takes the place of the share `discount` of it.
    """

    columns: Indices
    warp: StandardColumns
    forest: Forest
    groups: tuple[Indices, ...]
    discount: float

    def _averaged(self, function: Function, x: Matrix) -> Array:
        return LevelAverage(chain(self.warp, function), self.groups)(dense(x[:, self.columns]))

    def __call__(self, x: Matrix) -> Array:
        return self._averaged(self.forest, x)

    def by_column(self, x: Matrix) -> Array:
        """Each column's part of each row's value, less the mean."""
        return self._averaged(self.forest.by_column, x)
