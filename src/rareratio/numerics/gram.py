"""The chain rule for second derivatives: from a matrix for each row to one for the coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.numerics.rows import Block
from rareratio.numerics.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Selection:
    """Some of the (K, 1 + terms) coefficients, every intercept among them, in row-major order."""

    mask: Mask
    scaling: Scaling

    @cached_property
    def _terms(self) -> list[Indices]:
        return [row.nonzero()[0] for row in self.mask]

    @cached_property
    def _spans(self) -> list[slice]:
        ends = np.cumsum([len(terms) for terms in self._terms]).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def gram(self, x: Matrix, curvature: Array) -> Array:
        """Sum ``curvature[i, k, l] * t[i, a] * t[i, b]`` over rows, for standardised terms t."""
        designs, size = self._designs(x), self._spans[-1].stop
        if len(designs) == 1 and not sparse.issparse(x) and (sign := _sign(curvature)):
            # A matrix times its own transpose takes half the arithmetic.
            (root,) = designs
            root *= np.sqrt(sign * curvature[:, 0])
            return (root.T @ root) / (sign * self._scale * self._scale[:, None])
        result = np.empty((size, size))
        for first, rows in enumerate(self._spans):
            for second, columns in enumerate(self._spans[: first + 1]):
                product = designs[first].T @ (designs[second] * curvature[:, first, second, None])
                result[rows, columns] = product.toarray() if sparse.issparse(x) else product
                if second < first:
                    result[columns, rows] = result[rows, columns].T
        return self._standardise(self._standardise(result, x).T, x)

    def weighted_gram(self, block: Block) -> Array:
        """The plain cross-products of one score's standardised terms."""
        return self.gram(block.x, block.weights[:, None, None])

    def gradients(self, x: Matrix, slopes: Array) -> Array:
        """For each row, the gradient in the coefficients of something with these (n, K) slopes."""
        parts = [design * slopes[:, k, None] for k, design in enumerate(self._designs(x))]
        dense = np.hstack([part.toarray() if sparse.issparse(part) else part for part in parts])
        return self._standardise(dense, x)

    def _designs(self, x: Matrix) -> list[Matrix]:
        """Each score's selected terms, after a column of ones. Dense terms are centred here."""
        if sparse.issparse(x):
            whole = sparse.hstack([sparse.csr_array(np.ones((x.shape[0], 1))), x], format="csr")
            return [whole[:, terms] for terms in self._terms]
        if self.mask.all():
            whole = np.empty_like(x, float, shape=(len(x), self.mask.shape[1]))
            whole[:, 0] = 1.0
            np.subtract(x, self.scaling.centre, out=whole[:, 1:])
            return [whole] * len(self.mask)
        columns = self.mask.nonzero()[1] - 1
        whole = x[:, columns] - self.scaling.centre[columns]
        whole[:, columns < 0] = 1.0
        return [whole[:, span] for span in self._spans]

    @cached_property
    def _scale(self) -> Array:
        return np.append(1.0, self.scaling.scale)[self.mask.nonzero()[1]]

    def _standardise(self, matrix: Array, x: Matrix) -> Array:
        """Finish standardising the matrix's columns: sparse terms could not be centred before."""
        if sparse.issparse(x):
            component, term = self.mask.nonzero()
            intercept = np.flatnonzero(term == 0)[component]
            matrix = matrix - matrix[:, intercept] * np.append(0.0, self.scaling.centre)[term]
        return matrix / self._scale


def _sign(values: Array) -> int:
    """1 or -1 if no value has the other sign, and otherwise 0."""
    return -1 if values.max(initial=0.0) <= 0 else int(values.min() >= 0)
