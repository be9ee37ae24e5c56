"""Gaussian kernel sums on a regular grid: bin, smooth, interpolate. The time is linear in the rows.

With nodes `step` bandwidths apart in each of d coordinates, a sum taken this way is within
``d * step**2 / 4`` of the exact one, per unit of total weight: binning and interpolation each
replace the kernel by a chord, and its second derivative is at most 1.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import toeplitz

from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.numerics.kernel_sums import map_blocks

_BLOCK_WIDTH = 4


@dataclass(frozen=True, eq=False)
class Grid:
    """`nodes` equally spaced values in each coordinate, from `low`, `step` apart."""

    low: Array
    step: Array
    nodes: tuple[int, ...]

    @classmethod
    def over(cls, x: Array, nodes: int) -> "Grid":
        """A grid that spans the rows of `x`."""
        low, high = column_range(x)
        return cls(low, np.where(high > low, high - low, 1.0) / (nodes - 1), (nodes,) * len(low))

    @property
    def size(self) -> int:
        return int(np.prod(self.nodes))

    def holds(self, x: Array) -> Mask:
        """Which rows lie inside."""
        high = self.low + self.step * (np.array(self.nodes) - 1)
        inside = [(self.low[j] <= x[:, j]) & (x[:, j] <= high[j]) for j in range(len(high))]
        return np.all(inside, axis=0)

    def nearest(self, x: Array) -> Indices:
        """The flat index of the node nearest to each row."""
        index = np.zeros(len(x), dtype=np.intp)
        for axis, nodes in enumerate(self.nodes):
            index = index * nodes + (self._position(x, axis) + 0.5).astype(np.intp)
        return index

    def coordinates(self, index: Indices) -> Array:
        """The positions of the nodes with these flat indices."""
        return self.low + self.step * np.column_stack(np.unravel_index(index, self.nodes))

    def bin(self, x: Array, *values: Array) -> Array:
        """Spread each row's values over the corners of its cell: one flat table for each value."""
        tables = np.zeros((len(values), self.size))
        step = max(2**15, self.size)
        for rows in (slice(start, start + step) for start in range(0, len(x), step)):
            for index, share in self._corners(x[rows]):
                for table, value in zip(tables, values, strict=True):
                    table += np.bincount(index, share * value[rows], self.size)
        return tables

    def smooth(self, tables: Array, bandwidth: float | Array) -> Array:
        """The kernel sums at the nodes. Unlike an FFT, products keep the tails positive."""
        sums = tables.reshape(-1, *self.nodes)
        for nodes, step in zip(self.nodes, self.step / bandwidth, strict=True):
            # Each product moves the first coordinate last, so all end up where they began.
            sums = sums.reshape(len(sums), nodes, -1).swapaxes(1, 2) @ _smoother(nodes, step)
        return sums.reshape(tables.shape)

    def interpolate(self, table: Array, x: Array) -> Array:
        """A flat table at the rows of `x`. Beyond the grid it keeps the value at the edge."""

        def block(rows: slice) -> Array:
            terms = (table.take(index) * share for index, share in self._corners(x[rows]))
            return sum(terms, np.zeros(len(x[rows])))

        return np.concatenate(map_blocks(block, len(x), _BLOCK_WIDTH))

    def _position(self, x: Array, axis: int) -> Array:
        position = (x[:, axis] - self.low[axis]) * (1 / self.step[axis])
        return np.clip(position, 0, self.nodes[axis] - 1 - 1e-9, out=position)

    def _corners(self, x: Array) -> list[tuple[Indices, Array]]:
        corners: list[tuple[Indices, Array]] = []
        for axis, nodes in enumerate(self.nodes):
            position = self._position(x, axis)
            below = position.astype(np.intp)
            above = position - below
            sides: list[tuple[Indices, Array]] = [(below, 1 - above), (below + 1, above)]
            corners = [(i * nodes + j, a * b) for i, a in corners for j, b in sides] or sides
        return corners


@dataclass(frozen=True, eq=False)
class GridTable:
    """A function of some `columns`, given by its `values` at the nodes of a grid."""

    columns: Indices
    grid: Grid
    values: Array

    def __call__(self, x: Array) -> Array:
        return self.grid.interpolate(self.values, x.T[self.columns].T)


def column_range(x: Matrix) -> tuple[Array, Array]:
    """The least and greatest value of each column. ``min(axis=0)`` is slow on narrow tables."""
    if sparse.issparse(x):
        return x.min(axis=0).toarray().ravel(), x.max(axis=0).toarray().ravel()
    return np.array([column.min() for column in x.T]), np.array([column.max() for column in x.T])


def _smoother(nodes: int, step: float) -> Array:
    # The floor keeps products clear of subnormal numbers, which are slow.
    return toeplitz(np.exp(np.maximum(-0.5 * (step * np.arange(nodes)) ** 2, -150.0)))
