"""Sums over pairs of terms, for rows that are mostly zeros.

With the products of each row's non-zero terms listed once, a weighted Gram matrix and a quadratic
form for each row are both one sparse product. `Selection` gives the same numbers from plain rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Mask, Matrix
from rareratio.numerics.rows import Block, Rows
from rareratio.numerics.scaling import Scaling

#: The name under which a block carries the products.
LISTED = "listed pairs"
#: A listed product costs as much as about so many in a dense matrix product.
_LISTED_COST = 25
#: These take about 250 MB.
_MOST_PRODUCTS = 20_000_000


def sparse_gram(x: Matrix, weights: Array) -> Array:
    """The weighted cross-products of a one and the columns of a CSR array, for a single use.

    Rows with equally many entries form a plain array, whose pairs of entries are added in place.
    That takes half the products of SciPy's multiplication, and builds no sparse result.
    """
    width, lengths = x.shape[1] + 1, np.diff(x.indptr)
    half, diagonal = np.zeros((width, width)), np.zeros(width)
    for length in np.flatnonzero(np.bincount(lengths)[1:]) + 1:
        (rows,) = np.nonzero(lengths == length)
        at = x.indptr[rows] + np.arange(length)[:, None]
        columns, values = np.add(x.indices.take(at), 1, dtype=np.intp), x.data.take(at)
        weighted, starts = values * weights[rows], columns * width
        np.add.at(half[0], columns.ravel(), weighted.ravel())
        np.add.at(diagonal, columns.ravel(), (weighted * values).ravel())
        for k in range(1, length):
            places, products = starts[k] + columns[:k], weighted[k] * values[:k]
            np.add.at(half.ravel(), places.ravel(), products.ravel())
    diagonal[0] = weights.sum()
    half += half.T
    half.flat[:: width + 1] += diagonal
    return half


@dataclass(frozen=True, eq=False)
class Pairs:
    """For one score's intercept and standardised `terms`."""

    terms: Mask
    scaling: Scaling

    def listed_if_quicker(self, rows: Rows) -> Rows:
        """The same rows, whose blocks may now carry the products."""

        def attach(block: Block) -> Block:
            return block.carrying(**{LISTED: self.listed(block.x)})

        return rows.map(attach, keep=True, same_totals=True) if self._pay_on(rows) else rows

    def _pay_on(self, rows: Rows) -> bool:
        """Whether listing the products is quicker than dense sums, and fits in memory."""
        if rows.passes_are_costly or self._width < _LISTED_COST:
            return False
        counts = (rows.preview(200).x[:, self.terms] != 0).sum(axis=1) + 1.0
        each = np.mean(counts**2) / 2
        return bool(_LISTED_COST * each < self._width**2 and each * len(rows) < _MOST_PRODUCTS)

    def listed(self, x: Matrix) -> Matrix:
        """Row i holds the product of its terms a >= b in column ``a * width + b``."""
        x, ones = x[:, self.terms], np.ones((x.shape[0], 1))
        if sparse.issparse(x):
            design = sparse.hstack([ones, x], format="csr", dtype=float)
            if self._shift.any():
                design -= sparse.csr_array(ones) @ sparse.csr_array(self._shift[None])
        else:
            whole = np.ascontiguousarray(np.hstack([ones, x]) - self._shift).ravel()
            (at,) = np.nonzero(whole != 0)
            starts = np.searchsorted(at, np.arange(len(x) + 1) * self._width)
            design = sparse.csr_array((whole[at], at % self._width, starts))
        design.sort_indices()
        values, columns = design.data / self._scale[design.indices], design.indices
        # Each entry meets those before it in its row, and itself.
        entries = np.arange(design.nnz)
        counts = entries + 1 - np.repeat(design.indptr[:-1], np.diff(design.indptr))
        ends = np.append(0, np.cumsum(counts))
        partners = np.arange(ends[-1]) - np.repeat(ends[1:] - entries - 1, counts)
        products = np.repeat(values, counts) * values[partners]
        places = np.repeat(columns * self._width, counts) + columns[partners]
        starts = ends[design.indptr].astype(places.dtype)
        return sparse.csr_array((products, places, starts), (len(ones), self._width**2))

    def gram(self, listed: Matrix, weights: Array) -> Array:
        """The weighted sum of ``outer(t, t)`` over the rows' standardised terms t."""
        lower = (listed.T @ weights).reshape(self._width, -1)
        lower.flat[:: self._width + 1] /= 2
        sums = lower[:, 0].copy()
        sums[0] *= 2
        lower -= np.outer(self._centre, sums - sums[0] / 2 * self._centre)
        return lower + lower.T

    def quadratic(self, listed: Matrix, matrix: Array) -> Array:
        """``t @ matrix @ t`` for each row's standardised terms t, and a symmetric matrix."""
        doubled, along = 2 * matrix, matrix @ self._centre
        doubled[:, 0] -= 2 * along
        doubled[0, 0] += 2 * (along @ self._centre - along[0])
        doubled.flat[:: self._width + 1] /= 2
        return listed @ doubled.ravel()

    @cached_property
    def _width(self) -> int:
        return 1 + int(self.terms.sum())

    @cached_property
    def _scale(self) -> Array:
        return np.append(1.0, self.scaling.scale[self.terms])

    @cached_property
    def _shift(self) -> Array:
        """A term far from zero is centred in the rows, which keeps its digits. It has few zeros."""
        centre = np.append(0.0, self.scaling.centre[self.terms])
        return np.where(np.abs(centre) > 3 * self._scale, centre, 0.0)

    @cached_property
    def _centre(self) -> Array:
        """What is left to subtract from the listed terms."""
        return (np.append(0.0, self.scaling.centre[self.terms]) - self._shift) / self._scale
