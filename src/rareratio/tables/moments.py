"""Weighted means, variances and extremes of columns, summed block by block."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Mask, Matrix
from rareratio.numerics.gram import dense, product
from rareratio.numerics.rows import Block, MemoryRows, Rows
from rareratio.numerics.scaling import Scaling

#: So many values are still in the cache when they are read a second time.
_TILE_CELLS = 160_000
#: NumPy reduces the columns of a row-major table many times faster if its rows are about so long.
_WIDE = 2_000


@dataclass(frozen=True, eq=False)
class Moments:
    """For each column: the weight of its present values, their mean, and their sum of squares.

    `ends` has two rows: the least and the greatest value.
    """

    weight: Array
    mean: Array
    squares: Array
    missing: Array
    ends: Array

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
        first, second, ends = _sums(block.x, weights, weighted=block.weight is not None)
        mean = first / np.maximum(total, 1e-300)
        squares, missing = second - total * mean**2, np.zeros(len(total))
        # Only columns with gaps, or far from zero, need the slower two-pass formula.
        (doubtful,) = np.nonzero(~(squares >= 1e-5 * second))
        if len(doubtful):
            parts = _two_pass(block.x[:, doubtful], weights)
            for whole, part in zip((total, mean, squares, missing), parts, strict=True):
                whole[doubtful] = part
        return Moments(total, mean, squares, missing, ends)

    @np.errstate(over="ignore", invalid="ignore")
    def __add__(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.maximum(weight, 1e-300)
        squares = self.squares + other.squares + gap * gap * self.weight * share
        ends = _outermost(np.vstack([self.ends, other.ends]))
        return Moments(weight, self.mean + gap * share, squares, self.missing + other.missing, ends)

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


def ends_of(x: Array) -> Array:
    """The least and the greatest value of each column, as two rows. Gaps do not count."""
    wide, rest = _side_by_side(x)
    if wide.shape == x.shape:
        return _outermost(x)
    return _outermost(np.vstack([_outermost(wide).reshape(-1, x.shape[1]), rest]))


def _outermost(x: Array) -> Array:
    return np.array([np.fmin.reduce(x, initial=np.nan), np.fmax.reduce(x, initial=np.nan)])


def _side_by_side(x: Array) -> tuple[Array, Array]:
    """A view with several rows on each line, and the rows that are left over."""
    count = max(min(_WIDE // x.shape[1], math.isqrt(len(x))), 1) if x.flags.c_contiguous else 1
    whole = len(x) - len(x) % count
    return x[:whole].reshape(-1, count * x.shape[1]), x[whole:]


def _sums(x: Matrix, weights: Array, *, weighted: bool) -> tuple[Array, Array, Array]:
    """The weighted sums of each column's values and of their squares, and its ends."""
    width = x.shape[1]
    first, second, ends = np.zeros(width), np.zeros(width), np.zeros((2, width))
    if sparse.issparse(x):
        squares = sparse.csr_array((np.square(x.data, dtype=float), x.indices, x.indptr), x.shape)
        np.minimum.at(ends[0], x.indices, x.data.astype(float, copy=False))
        np.maximum.at(ends[1], x.indices, x.data.astype(float, copy=False))
        return weights @ x, weights @ squares, ends
    size = max(_TILE_CELLS // max(width, 1), 256)
    found: list[Array] = [ends * np.nan]
    for start in range(0, len(x) if width else 0, size):
        tile, own = x[start : start + size].astype(float, copy=False), weights[start : start + size]
        first += product(own, tile)
        wide, rest = _side_by_side(tile if not weighted or own.all() else tile[own > 0])
        found.append(np.vstack([_outermost(wide).reshape(-1, width), rest]))
        if weighted:
            second += own @ (tile * tile)
        elif tile.strides[0] == tile.itemsize:
            second += np.vecdot(tile.T, tile.T)
        else:
            squares = np.einsum("ij,ij->j", wide, wide).reshape(-1, width)
            second += np.vstack([squares, rest * rest]).sum(axis=0)
    return first, second, _outermost(np.vstack(found))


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
