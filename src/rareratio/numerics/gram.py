"""The chain rule for second derivatives: from a matrix for each row to one for the coefficients."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike
from scipy import sparse

from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.numerics.pairs import LISTED, Pairs, sparse_gram
from rareratio.numerics.rows import Block
from rareratio.numerics.scaling import Scaling

#: Products are taken in tiles of about so many cells, which stay in a core's cache.
_TILE_CELLS = 100_000
#: Fewer full columns are not worth taking out of a sparse matrix.
_FEWEST_FULL_COLUMNS = 16


def dense(x: Matrix) -> Array:
    """A matrix as an array of doubles, which is `x` itself if it is one already."""
    return np.asarray(x.toarray() if sparse.issparse(x) else x, float)


def doubles(x: Matrix) -> Matrix:
    """A matrix of doubles, which stays sparse if it is."""
    return x.astype(float, copy=False) if sparse.issparse(x) else np.asarray(x, float)


def column(x: Matrix, position: int) -> Array:
    return dense(x[:, position : position + 1])[:, 0]


def side_by_side(parts: Sequence[Matrix]) -> Matrix:
    """A new matrix of doubles with the columns of all, which is sparse if the first is."""
    if sparse.issparse(parts[0]):
        return sparse.hstack(parts, "csr", float)
    return np.hstack(parts, dtype=float)


def with_columns_of(other: Matrix, taken: Mask, x: Matrix) -> Matrix:
    """`x`, with the columns that are `taken` from another matrix of its shape."""
    if sparse.issparse(x):
        return sparse.csr_array(other * taken + x * ~taken)
    return np.where(taken, other, x)


def product(first: Matrix, second: Matrix) -> Matrix:
    """``first @ second``. That keeps the GIL if the result is small, whereas `np.dot` frees it."""
    contiguous = all(type(part) is np.ndarray and part.flags.forc for part in (first, second))
    return np.dot(first, second) if contiguous else first @ second


@dataclass(frozen=True, eq=False)
class Selection:
    """Some of the (K, 1 + terms) coefficients, every intercept among them, in row-major order."""

    mask: Mask
    scaling: Scaling
    single_precision: bool = False

    @cached_property
    def _terms(self) -> list[Indices]:
        return [row.nonzero()[0] for row in self.mask]

    @cached_property
    def _spans(self) -> list[slice]:
        ends = np.cumsum([len(terms) for terms in self._terms]).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.mask[0, 1:], self.scaling)

    def block_gram(self, block: Block, curvature: Array) -> Array:
        """The `gram` of a block, which may carry the listed `pairs` of this selection."""
        if LISTED in block.values:
            return self.pairs.gram(block[LISTED], curvature[:, 0, 0])
        return self.gram(block.x, curvature)

    def gram(self, x: Matrix, curvature: Array) -> Array:
        """Sum ``curvature[i, k, l] * t[i, a] * t[i, b]`` over rows, for standardised terms t."""
        if len(self.mask) == 1 and not sparse.issparse(x) and (sign := _sign(curvature)):
            result = sign * self._square(x, np.sqrt(sign * curvature[:, 0, 0]))
        elif len(self.mask) == 1 and sparse.issparse(x) and not _full_columns(x).any():
            terms = x if self.mask.all() else x[:, self.mask[0, 1:]]
            result = sparse_gram(sparse.csr_array(terms), curvature[:, 0, 0])
        elif not sparse.issparse(x) and self.mask.all() and len(x) and x.shape[1] < 64:
            result = self._shared(x, curvature)
        elif not sparse.issparse(x) and (self.mask == self.mask[0]).all() and self.mask.sum() > 120:
            result = self._squares(x, curvature)
        else:
            result = self._by_scores(x, curvature)
        return self._standardise(result, centred=self._far and not sparse.issparse(x))

    def _square(self, x: Array, root: Array) -> Array:
        """One score's sum as a matrix times its own transpose, which takes half the arithmetic."""
        # Picking columns out costs more than multiplying a few too many.
        nearly_all = self.mask.mean() > 0.7
        columns = slice(None) if nearly_all else self._terms[0][1:] - 1
        width = x.shape[1] if nearly_all else len(self._terms[0]) - 1
        result, size = np.zeros((width + 1,) * 2), max(_TILE_CELLS // max(width, 1), 1_024)
        root, top = self._in_precision(root)
        # Scaling the rows of a narrow table is quickest down its columns.
        order: Literal["F", "K"] = "F" if width < 16 else "K"
        tile = np.empty_like(x, root.dtype, order, shape=(min(size, len(x)), width))
        for start in range(0, len(x), size):
            own = root[start : start + size]
            terms = tile[: len(own)]
            terms[:] = self._centred(x[start : start + size], columns)
            terms *= own[:, None]
            result[1:, 1:] += product(terms.T, terms)
            result[0, 1:] += product(own, terms)
        result[0, 0], result[1:, 0] = np.square(root).sum(dtype=float), result[0, 1:]
        result *= top**2
        picked = nearly_all and not self.mask.all()
        return result[self.mask[0]][:, self.mask[0]] if picked else result

    def _squares(self, x: Array, curvature: Array) -> Array:
        """When many terms are common to all scores, each pair of scores is a `_square` for a sign.

        Most rows matter to one score at most, so each square leaves out those lost in rounding.
        """
        one, size = replace(self, mask=self.mask[:1]), self._spans[0].stop
        x = np.ascontiguousarray(x)
        result = np.zeros((len(self.mask), size) * 2)
        for first, second in zip(*np.tri(len(self.mask)).nonzero(), strict=True):
            own = curvature[:, first, second]
            least = 1e-17 * np.abs(own).sum()
            for sign in (1, -1):
                rows = np.flatnonzero(sign * own > least)
                result[first, :, second] += sign * one._square(x[rows], np.sqrt(sign * own[rows]))
            result[second, :, first] = result[first, :, second]
        return result.reshape(len(self.mask) * size, -1)

    def _shared(self, x: Array, curvature: Array) -> Array:
        """When all scores use every term, each product of two terms serves all pairs of scores.

        Term a times term a + s, counted round a circle, gives those products by one broadcast.
        """
        (count, width), (first, second) = self.mask.shape, np.tri(len(self.mask)).nonzero()
        circle = (np.arange(width) + np.arange(width // 2 + 1)[:, None]) % width
        size, total = max(4 * _TILE_CELLS // circle.size, 256), np.zeros((circle.size, len(first)))
        pairs, top = self._in_precision(curvature.T[first, second])
        for start in range(0, len(x), size):
            design = self._designs(x[start : start + size], pairs.dtype)[0].T
            turned = sliding_window_view(np.vstack([design, design[: width // 2]]), design.shape)
            products = (turned[:, 0] * design).reshape(circle.size, -1)
            total += product(products, np.ascontiguousarray(pairs[:, start : start + size]).T)
        blocks = np.empty((width, width, len(first)))
        blocks[circle[0], circle] = blocks[circle, circle[0]] = total.reshape(*circle.shape, -1)
        result = np.empty((count, count, width, width))
        result[first, second] = result[second, first] = top * blocks.T
        return result.transpose(0, 2, 1, 3).reshape(count * width, -1)

    def _in_precision(self, values: Array) -> tuple[Array, float]:
        """Values of the type for products, and the factor that was taken out of them."""
        if not self.single_precision:
            return values, 1.0
        top = max(float(np.abs(values).max(initial=0.0)), 1e-150)
        # Numbers too small for single precision would slow its arithmetic to a crawl.
        return (values / top + 1e-14).astype(np.float32), top

    def _by_scores(self, x: Matrix, curvature: Array) -> Array:
        designs, size = self._designs(x), self._spans[-1].stop
        result = np.empty((size, size))
        for first, rows in enumerate(self._spans):
            for second, columns in enumerate(self._spans[: first + 1]):
                weighted = designs[second] * curvature[:, first, second, None]
                result[rows, columns] = _cross_products(designs[first], weighted)
                if second < first:
                    result[columns, rows] = result[rows, columns].T
        return result

    def weighted_gram(self, block: Block) -> Array:
        """The plain cross-products of one score's standardised terms."""
        return self.gram(block.x, block.weights[:, None, None])

    def gradients(self, x: Matrix, slopes: Array) -> Array:
        """For each row, the gradient in the coefficients of something with these (n, K) slopes."""
        _, centre, scale = self._by_coefficient
        parts = []
        for design, span, slope in zip(self._designs(x), self._spans, slopes.T, strict=True):
            terms = dense(design) - (0.0 if self._far and not sparse.issparse(x) else centre[span])
            terms *= slope[:, None]
            terms /= scale[span]
            parts.append(terms)
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def quadratic(self, block: Block, matrix: Array) -> Array:
        """``t @ matrix @ t`` for each row's standardised terms t, of one score."""
        if LISTED in block.values:
            return self.pairs.quadratic(block[LISTED], matrix)
        x, (_, centre, scale) = block.x, self._by_coefficient
        matrix = matrix / scale / scale[:, None]
        if sparse.issparse(x) or not self._far:  # the terms below are not centred
            matrix[0] -= centre @ matrix
            matrix[:, 0] -= matrix @ centre
        result, size = np.empty(len(block)), max(_TILE_CELLS // len(matrix), 1_024)
        for start in range(0, len(block), size):
            (terms,) = self._designs(x[start : start + size])
            own = np.einsum("ij,ij->i", dense(terms), (matrix @ terms.T).T)
            result[start : start + size] = own
        return result

    def _designs(self, x: Matrix, dtype: DTypeLike = float) -> list[Matrix]:
        """Each score's selected terms, after a column of ones."""
        if sparse.issparse(x):
            whole = sparse.hstack([sparse.csr_array(np.ones((x.shape[0], 1))), x], format="csr")
            return [whole[:, terms] for terms in self._terms]
        if self.mask.all():
            whole = np.ones((len(x), self.mask.shape[1]), dtype, order="F")
            whole[:, 1:] = self._centred(x, slice(None))
            return [whole] * len(self.mask)
        columns = self.mask.nonzero()[1] - 1
        whole = np.asfortranarray(self._centred(x, columns), float)
        whole[:, columns < 0] = 1.0
        return [whole[:, span] for span in self._spans]

    @cached_property
    def _far(self) -> bool:
        """Whether some term lies so far from zero that centring the sums would lose digits."""
        return bool((np.abs(self.scaling.centre) > 20 * self.scaling.scale).any())

    def _centred(self, x: Array, columns: slice | Indices) -> Array:
        return x[:, columns] - self.scaling.centre[columns] if self._far else x[:, columns]

    @cached_property
    def _by_coefficient(self) -> tuple[Indices, Array, Array]:
        """For each coefficient: where its intercept is, and its term's centre and scale."""
        component, term = self.mask.nonzero()
        centre, scale = np.append(0.0, self.scaling.centre), np.append(1.0, self.scaling.scale)
        return np.flatnonzero(term == 0)[component], centre[term], scale[term]

    def _standardise(self, matrix: Array, *, centred: bool) -> Array:
        """Scale the terms of a symmetric matrix in place, and centre them unless the rows were."""
        intercept, centre, scale = self._by_coefficient
        if not centred:
            own = slice(1) if len(self.mask) == 1 else intercept
            matrix -= matrix[:, own] * centre
            matrix -= matrix[own] * centre[:, None]
        matrix *= 1 / scale
        matrix *= 1 / scale[:, None]
        return matrix


def _cross_products(first: Matrix, second: Matrix) -> Array:
    """``first.T @ second``. Sparse matrices multiply their fuller columns as dense ones."""
    if not sparse.issparse(first):
        return dense(product(first.T, second))
    result = np.empty((first.shape[1], second.shape[1]))
    for (rows, left), (columns, right) in itertools.product(*map(_by_fill, (first, second))):
        result[np.ix_(rows, columns)] = dense(left.T @ right)
    return result


def _full_columns(x: Matrix) -> Mask:
    """The columns of a sparse matrix that are better multiplied as dense ones."""
    full = 4 * np.bincount(sparse.csr_array(x).indices, minlength=x.shape[1]) > x.shape[0]
    return full & (full.sum() >= _FEWEST_FULL_COLUMNS)


def _by_fill(x: Matrix) -> list[tuple[Mask, Matrix]]:
    x = sparse.csr_array(x)
    if not (full := _full_columns(x)).any():
        return [(np.ones_like(full), x)]
    return [(full, x[:, full].toarray()), (~full, x[:, ~full])]


def _sign(values: Array) -> int:
    """1 or -1 if no value has the other sign, and otherwise 0."""
    return -1 if values.max(initial=0.0) <= 0 else int(values.min() >= 0)
