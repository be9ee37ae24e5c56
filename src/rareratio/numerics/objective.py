"""A loss summed over rows, as a function of the coefficients."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from rareratio.base.types import Array, Mask, Matrix
from rareratio.numerics.gram import Selection, product
from rareratio.numerics.losses import Loss
from rareratio.numerics.rows import Block, MemoryRows, Rows
from rareratio.numerics.scaling import Scaling


def scores(x: Matrix, raw: Array, offset: Array | None = None) -> Array:
    """The (n, K) scores of raw coefficients, column-major so that sums over K are fast."""
    z = np.asfortranarray((raw[:, 1:] @ x.astype(float, copy=False).T).T)
    z += raw[:, 0]
    if offset is not None:
        z += offset[:, None]
    return z


@dataclass(frozen=True, eq=False)
class Expansion:
    """The loss and its gradient at `coef`, and its Hessian in the `selected` coefficients.

    The Hessian is `exact` if all rows went into it.
    """

    coef: Array
    value: float
    gradient: Array
    selected: Mask
    hessian: Array
    exact: bool


@dataclass(frozen=True, eq=False)
class Objective:
    """The weighted sum of `loss` over `rows`, for standardised (K, 1 + terms) coefficients.

    `single_precision` is for the products in the Hessian, and for nothing else.
    """

    rows: Rows
    loss: Loss
    scaling: Scaling
    single_precision: bool = field(default=False, kw_only=True)

    def on(self, block: Block) -> "Objective":
        """The same objective on other rows, such as a sample or a fold."""
        return replace(self, rows=MemoryRows(block))

    @cached_property
    def _last_selection(self) -> dict[bytes, Selection]:
        """Kept between passes, since setting one up costs as much as a pass over a short table."""
        return {}

    def value(self, coef: Array) -> float:
        return -self.rows.sum(partial(_block_value, self.loss, self.scaling.to_raw(coef)))

    def near(self, coef: Array, size: int) -> "Objective":
        """The objective on about `size` rows that stand for all, most accurately near `coef`."""
        draw = partial(_block_sample, self.loss, self.scaling.to_raw(coef), size / len(self.rows))
        return self.on(Block.join(self.rows.sum(draw)))

    # A trial step can land where the loss overflows; the solver then rejects it by its value.
    @np.errstate(over="ignore", invalid="ignore")
    def expand(self, coef: Array, selected: Mask | None = None, share: float = 1.0) -> Expansion:
        """One pass for the value, the gradient and, for `selected` coefficients, the Hessian.

        With a `share` below 1, the Hessian comes from that share of the rows: those that matter
        most. With a share of 0 it is left empty.
        """
        selected = np.ones(coef.shape, bool) if selected is None else selected
        key = selected.tobytes()
        if key not in self._last_selection:
            self._last_selection.clear()
        selection = Selection(selected, self.scaling, self.single_precision)
        selection = self._last_selection.setdefault(key, selection)
        raw = self.scaling.to_raw(coef)
        value, gradient, hessian = self.rows.sum(
            partial(_block_expansion, self.loss, raw, selection, share)
        )
        if isinstance(hessian, list):
            sample = MemoryRows(Block.join(hessian))
            hessian = sample.sum(partial(_block_hessian, self.loss, raw, selection))
        hessian = np.empty((0, 0)) if hessian is None else -hessian
        if 0 < share < 1 and hessian.size:
            hessian.flat[:: len(hessian) + 1] += self._unseen_curvature(share)[
                selected.nonzero()[1]
            ]
        gradient = -self.scaling.gradient(gradient)
        return Expansion(coef, -value, gradient, selected, hessian, share >= 1)

    def _unseen_curvature(self, share: float) -> Array:
        """One sampled row for each indicator, or a step along one that was missed is endless."""
        one_row = self.rows.totals.information / (share * len(self.rows))
        return np.append(0.0, self.scaling.binary * one_row / self.scaling.scale**2)


def _total(values: Array, block: Block) -> float:
    return float(values.sum() if block.weight is None else values @ block.weight)


def weighted(values: Array | None, block: Block) -> Array:
    """Each row's derivatives times its weight."""
    assert values is not None
    return values if block.weight is None else (values.T * block.weight).T


def _block_value(loss: Loss, raw: Array, block: Block) -> float:
    return _total(loss.log_likelihood(scores(block.x, raw, block.offset), block, 0).value, block)


@np.errstate(over="ignore", invalid="ignore")  # again, as each thread has its own setting
def _block_expansion(
    loss: Loss, raw: Array, selection: Selection, share: float, block: Block
) -> tuple[float, Array, Array | list[Block] | None]:
    """In place of a sampled Hessian, the sample: all blocks' samples are quicker taken together."""
    x = block.x.astype(float, copy=False)
    rows = loss.log_likelihood(scores(x, raw, block.offset), block, 2 if share >= 1 else 1)
    value, slopes = _total(rows.value, block), weighted(rows.gradient, block)
    gradient = np.empty_like(raw)
    gradient[:, 0], gradient[:, 1:] = slopes.sum(axis=0), product(slopes.T, x)
    if share <= 0 or not np.isfinite(value):
        return value, gradient, None
    if share < 1:
        return value, gradient, [influential(block, np.abs(slopes).sum(axis=1), share)]
    return value, gradient, selection.block_gram(block, weighted(rows.hessian, block))


@np.errstate(over="ignore", invalid="ignore")
def _block_hessian(loss: Loss, raw: Array, selection: Selection, block: Block) -> Array:
    rows = loss.log_likelihood(scores(block.x, raw, block.offset), block, 2)
    return selection.block_gram(block, weighted(rows.hessian, block))


def _block_sample(loss: Loss, raw: Array, share: float, block: Block) -> list[Block]:
    rows = loss.log_likelihood(scores(block.x, raw, block.offset), block, 1)
    influence = np.abs(weighted(rows.gradient, block)).sum(axis=1)
    # Every row keeps some chance, since the coefficients will move.
    return [influential(block, influence + influence.sum() / (5 * max(len(block), 1)), share)]


def influential(block: Block, influence: Array, share: float) -> Block:
    """A systematic sample in proportion to the size of each row's residual.

    That takes the rare events for certain, and non-events in proportion to their curvature.
    """
    size = max(share * len(block), 1.0)
    reach = np.cumsum(influence)
    spacing = max(influence.sum() / size, 1e-300)
    hits = np.searchsorted(reach, (np.arange(round(size)) + 0.5) * spacing)
    rows = np.unique(hits[hits < len(block)])
    return block.drawn(rows, np.minimum(influence[rows] / spacing, 1.0))
