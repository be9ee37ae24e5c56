"""Numbers that tell rows and clusters apart, alike in every block and on every worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Matrix
from rareratio.numerics.kernel_grid import column_range
from rareratio.numerics.kernel_sums import map_blocks

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def mixed(*parts: Any) -> Indices:
    """A 64-bit hash of each row of some arrays of whole numbers. A single number is every row's."""
    hashes = np.zeros(np.broadcast_shapes(*map(np.shape, parts)), np.uint64)
    for part in parts:
        hashes += np.asarray(part).astype(np.uint64) + np.uint64(1)
        hashes *= _MIXER
        hashes ^= hashes >> np.uint64(32)
        hashes *= _MIXER
    return (hashes >> np.uint64(1)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class RowKeys:
    """A number for each row that is the same for equal rows: its place along an oblique line."""

    origin: Array
    direction: Array

    @staticmethod
    def over(x: Matrix) -> "RowKeys":
        low, high = column_range(x)
        return RowKeys.in_units(low, np.where(high > low, high - low, 1.0))

    @staticmethod
    def in_units(origin: Array, unit: Array) -> "RowKeys":
        return RowKeys(origin, np.random.default_rng(0).uniform(1, 2, len(unit)) / unit)

    def __call__(self, x: Matrix) -> Array:
        if sparse.issparse(x):
            return x @ self.direction

        def block(rows: slice) -> Array:
            # BLAS may round equal rows differently, so the columns are added one by one.
            terms = map(np.multiply, x[rows].T - self.origin[:, None], self.direction)
            return sum(terms, np.zeros(len(x[rows])))

        return np.concatenate(map_blocks(block, len(x), 4 * x.shape[1]))
