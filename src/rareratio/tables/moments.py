"""Weighted means and variances of columns, summed block by block."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Mask, Matrix
from rareratio.numerics.gram import dense, product
from rareratio.numerics.rows import Block, MemoryRows, Rows
from rareratio.numerics.scaling import Scaling

#: So many values are still in the cache when they are read a second time.
_TILE_CELLS = 160_000


@dataclass(frozen=True, eq=False)
class Moments:
    """For each column: the weight of its present values, their mean, and their sum of squares."""

    weight: Array
    mean: Array
    squares: Array
    missing: Array

    @staticmethod
    def of(rows: Rows) -> "Moments":
        return rows.sum(Moments.of_block)

    @staticmethod
    def of_matrix(x: Matrix, weight: Array | None) -> "Moments":
        return Moments.of(MemoryRows(Block(x, np.zeros(x.shape[0], bool), weight)))

    @staticmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of_block(block: Block) -> "Moments":
        """NaN is left out and counted; an infinity makes its column's moments not finite."""
        weights = block.weights
        total = np.full(block.x.shape[1], weights.sum())
        first, second = _sums(block.x, weights, weighted=block.weight is not None)
        mean = first / np.maximum(total, 1e-300)
        squares, missing = second - total * mean**2, np.zeros(len(total))
        # Only columns with gaps, or far from zero, need the slower two-pass formula.
        (doubtful,) = np.nonzero(~(squares >= 1e-5 * second))
        if len(doubtful):
            parts = _two_pass(block.x[:, doubtful], weights)
            for whole, part in zip((total, mean, squares, missing), parts, strict=True):
                whole[doubtful] = part
        return Moments(total, mean, squares, missing)

    @np.errstate(over="ignore", invalid="ignore")
    def __add__(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.maximum(weight, 1e-300)
        squares = self.squares + other.squares + gap * gap * self.weight * share
        return Moments(weight, self.mean + gap * share, squares, self.missing + other.missing)

    @property
    def sd(self) -> Array:
        """Standard deviations, with the total weight as the divisor."""
        return np.sqrt(self.squares / np.maximum(self.weight, 1e-300))

    @property
    def constant(self) -> Mask:
        return self.sd <= 1e-13 * np.abs(self.mean)

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.mean, np.where(self.constant, 1.0, self.sd))


def _sums(x: Matrix, weights: Array, *, weighted: bool) -> tuple[Array, Array]:
    """The weighted sums of each column's values and of their squares."""
    if sparse.issparse(x):
        squares = sparse.csr_array((np.square(x.data, dtype=float), x.indices, x.indptr), x.shape)
        return weights @ x, weights @ squares
    first, second = np.zeros((2, x.shape[1]))
    size = max(_TILE_CELLS // max(x.shape[1], 1), 256)
    for start in range(0, len(x), size):
        tile, own = x[start : start + size].astype(float, copy=False), weights[start : start + size]
        first += product(own, tile)
        if weighted:
            second += own @ (tile * tile)
        elif tile.strides[0] == tile.itemsize:
            second += np.vecdot(tile.T, tile.T)
        else:
            second += np.einsum("ij,ij->j", tile, tile)
    return first, second


def _two_pass(x: Matrix, weights: Array) -> tuple[Array, Array, Array, Array]:
    """The fields of `Moments`, from deviations about a first mean. `x` is overwritten."""
    x = dense(x)
    absent = np.isnan(x)
    missing = weights @ absent
    total = weights @ ~absent
    np.copyto(x, 0.0, where=absent)
    mean = weights @ x / np.maximum(total, 1e-300)
    x -= mean
    np.copyto(x, 0.0, where=absent)
    error = weights @ x / np.maximum(total, 1e-300)
    squares = weights @ np.square(x, out=x) - total * error**2
    return total, mean + error, np.maximum(squares, 0.0), missing
