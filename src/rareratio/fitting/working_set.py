"""A fit to a changing subset of a basis's terms, on rows held in memory.

A Hessian costs as much as dozens of gradients here, and it only has to guide the steps. So it is
taken once a round, in single precision on long samples, and the solver reuses it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rareratio.base.types import Array, Mask
from rareratio.fitting.observations import left_out_change
from rareratio.numerics.losses import Loss
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import Block, MemoryRows, map_rows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.terms.basis import Basis

_MOST_DOUBLE_CELLS = 200_000
_SCREENING_ROWS = 3_000


def ridge_penalty(weights: Array) -> Penalty:
    return Penalty.on_slopes(np.ones((1, len(weights)), bool), l2=weights)


@dataclass(frozen=True, eq=False)
class _KnownCurvature(Objective):
    hessian: Array

    def expand(self, coef: Array, selected: Mask | None = None, share: float = 1.0) -> Expansion:
        return replace(super().expand(coef, selected, 0.0), hessian=self.hessian, exact=True)


class WorkingSet:
    """The chosen `terms`, their `coef` after the intercept, the rows' `scores`, and the Hessian."""

    def __init__(self, basis: Basis, sample: Block, loss: Loss) -> None:
        self._sample, self._loss = sample, loss
        long = len(sample) * basis.n_terms > _MOST_DOUBLE_CELLS
        self._dtype: Any = np.float32 if long else np.float64
        self._all = basis(sample.x, self._dtype)
        # Fresh memory is slow to touch, so the chosen columns always go to the same place.
        self._room = np.empty(self._all.shape, order="F")
        self.terms = np.arange(0)
        self.coef: Array = np.zeros(1)
        self.hessian: Array = np.zeros((1, 1))
        self.scores: Array = np.zeros(len(sample))

    @property
    def _x(self) -> Array:
        return self._room[:, : len(self.terms)]

    def _rows(self) -> MemoryRows:
        return MemoryRows(replace(self._sample, x=self._x))

    def choose(self, chosen: Mask) -> None:
        """Change the terms. New ones start at zero, and need `expand` before `solve`."""
        (terms,) = np.nonzero(chosen)
        for place, term in enumerate(terms):
            if place >= len(self.terms) or self.terms[place] != term:
                self._room[:, place] = self._all[:, term]
        staying, coef = np.append(True, chosen[self.terms]), np.zeros(1 + len(chosen))
        coef[np.append(0, self.terms + 1)] = self.coef
        if len(staying) == len(self.hessian):
            self.hessian = self.hessian[np.ix_(staying, staying)]
        self.terms, self.coef = terms, coef[np.append(0, terms + 1)]

    def move_to(self, coef: Array) -> None:
        self.coef, self.scores = coef, coef[0] + self._x @ coef[1:]
        offset = 0.0 if self._sample.offset is None else self._sample.offset
        rows = self._loss.log_likelihood((self.scores + offset)[:, None], self._sample, 2)
        self._residual = self._sample.weights * rows.gradient[:, 0]
        self._curvature = np.maximum(-self._sample.weights * rows.hessian[:, 0, 0], 0.0)

    def spread(self, values: Array) -> float:
        """The standard deviation of a value of the rows, weighted by their information."""
        shares = self._curvature / max(self._curvature.sum(), 1e-300)
        return float(np.sqrt(shares @ (values - shares @ values) ** 2))

    def fit_intercept(self) -> None:
        objective = Objective(self._rows(), self._loss, Scaling.identity(0))
        found = minimise(objective, ridge_penalty(np.empty(0)), self.coef[None], tolerance=1e-6)
        self.hessian = found.hessian
        self.move_to(found.coef[0])

    def screen(self) -> Array:
        """The curvature and the slope of the log-likelihood in every term, one at a time."""
        rows = slice(None, None, 1 + len(self.scores) // _SCREENING_ROWS)
        squares, curvature = np.square(self._all[rows]), self._curvature[rows]
        scale = self._curvature.sum() / max(curvature.sum(), 1e-300)
        slopes = self._residual.astype(self._dtype) @ self._all
        return np.array([curvature.astype(self._dtype) @ squares * scale, slopes], float)

    def expand(self) -> tuple[Array, Array]:
        """The Hessian H and the vector d for which the loss is about ``b @ H @ b / 2 - d @ b``."""

        def gram(block: Block) -> Array:
            rooted = np.empty((len(block), len(self.coef)), self._dtype, order="F")
            rooted[:, 0] = block.weights
            np.multiply(block.x, rooted[:, :1], out=rooted[:, 1:], dtype=self._dtype)
            return (rooted.T @ rooted).astype(float)

        # Curvatures too small for single precision would slow its arithmetic to a crawl.
        roots = np.sqrt(self._curvature + 1e-20)
        self.hessian = MemoryRows(Block(self._x, self._sample.event, roots)).sum(gram)
        self.hessian.flat[:: len(self.coef) + 1] *= 1 + 20 * float(np.finfo(self._dtype).eps)
        slopes = np.append(self._residual.sum(), self._residual @ self._x)
        return self.hessian, self.hessian @ self.coef + slopes

    def solve(self, ridge: Array, *, steps: int, tolerance: float) -> None:
        scaling = Scaling.identity(len(self.terms))
        found = minimise(
            _KnownCurvature(self._rows(), self._loss, scaling, self.hessian),
            ridge_penalty(ridge),
            self.coef[None],
            tolerance=tolerance,
            max_iterations=steps,
            warm=True,
        )
        self.move_to(found.coef[0])

    def held_out(self, covariance: Array) -> Array:
        """Each row's score after one Newton step away from it, or from its whole cluster."""
        if (cluster := self._sample.cluster) is not None:
            x = np.column_stack([np.ones(len(cluster)), self._x])
            return self.scores - left_out_change(
                x, covariance, self._residual, self._curvature, cluster, 0.2
            )
        inner = covariance[1:, 1:].astype(self._dtype)

        def quadratic(rows: slice) -> Array:
            x = self._x[rows].T.astype(self._dtype)
            return np.einsum("ij,ij->j", inner @ x, x)

        leverage = map_rows(quadratic, self._x) + 2 * (self._x @ covariance[0, 1:])
        leverage = np.maximum(leverage + covariance[0, 0], 0.0)
        slack = np.maximum(1 - self._curvature * leverage, 0.2)
        return self.scores - self._residual * leverage / slack
