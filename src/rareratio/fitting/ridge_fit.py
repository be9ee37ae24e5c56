"""Scores on a basis under a known ridge, and their optimum on other rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rareratio.base.types import Array, Mask
from rareratio.fitting.monotone import increments, minimise_within
from rareratio.numerics.functions import LinearScore
from rareratio.numerics.losses import Loss
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import Block, Rows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import is_sparse

#: The terms of a longer table are made anew in each pass, to save memory.
_MOST_KEPT_CELLS = 60_000_000


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """`coef` starts with the intercept, and `ridge` has a weight for each block of the basis.

    With several scores, both have a row for each. An infinite weight marks a block as unused.
    """

    basis: Basis
    coef: Array
    ridge: Array

    @property
    def score(self) -> LinearScore:
        return LinearScore(self.coef.T[0], self.coef.T[1:], self.basis)

    @property
    def penalty(self) -> Penalty:
        ridge = np.atleast_2d(self.ridge).repeat(self.basis.sizes, axis=1)
        return Penalty.on_slopes(np.isfinite(ridge), l2=np.nan_to_num(ridge, posinf=0.0))

    def refit(
        self,
        rows: Rows,
        loss: Loss,
        tolerance: float | None = None,
        monotone: Mapping[int, int] | None = None,
    ) -> "RidgeFit":
        """The optimum of the same penalty on other rows, rising or falling in `monotone` columns.

        Dense terms and sparse ones need different arithmetic, so in one score they take turns.
        """
        apart = np.array(list(map(is_sparse, self.basis.blocks)), bool)
        turns = [np.ones_like(apart)]
        if apart.any() and len(np.atleast_2d(self.coef)) == 1:
            turns = [~apart, apart, ~apart]
        fit = self
        for blocks in turns:
            fit = fit._refit(blocks, rows, loss, tolerance, monotone or {})
        return fit

    def _refit(
        self,
        blocks: Mask,
        rows: Rows,
        loss: Loss,
        tolerance: float | None,
        signs: Mapping[int, int],
    ) -> "RidgeFit":
        """Only these blocks and the intercepts move."""
        terms, coef = np.append(True, blocks.repeat(self.basis.sizes)), self.coef.copy()
        part = RidgeFit(self.basis.keeping(blocks), coef[..., terms], self.ridge[..., blocks])
        held = None if blocks.all() else LinearScore(0.0, (coef * ~terms).ravel()[1:], self.basis)
        keep = len(rows) * part.basis.n_terms <= _MOST_KEPT_CELLS or all(
            map(is_sparse, part.basis.blocks)
        )
        expanded = rows.map(partial(_expanded, part.basis, held), keep=keep, same_totals=True)
        objective = Objective(expanded, loss, Scaling.identity(part.basis.n_terms))
        coef[..., terms] = part.optimum(objective, tolerance, signs)
        return replace(self, coef=coef)

    def optimum(
        self, objective: Objective, tolerance: float | None, monotone: Mapping[int, int]
    ) -> Array:
        """The (K, 1 + terms) coefficients, for rows that hold the terms of the basis."""
        penalty, start = self.penalty, np.atleast_2d(self.coef)
        if len(limits := increments(self.basis, np.isfinite(np.atleast_2d(self.ridge)), monotone)):
            return minimise_within(objective, penalty, start, limits)
        return minimise(objective, penalty, start, tolerance=tolerance, warm=bool(start.any())).coef


def _expanded(basis: Basis, held: LinearScore | None, block: Block) -> Block:
    if held is not None:
        block = replace(block, offset=held(block.x) + (0 if block.offset is None else block.offset))
    return basis.expand(block)
