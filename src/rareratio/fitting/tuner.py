"""A ridge weight for each block of a basis in each score, learnt from the marginal likelihood.

Rounds alternate between the fit, on a working set of blocks, and a prior on the blocks' variances,
which sees the fit's quadratic expansion. So any loss will do, and no grid is searched. Weights
count as repeated rows.
"""

from collections.abc import Callable, Sequence
from copy import copy
from itertools import groupby
from typing import Any

import numpy as np

from rareratio.base.types import Array, Mask
from rareratio.fitting.block_prior import LEAST_VARIANCE, Candidates, Prior, SparsePrior
from rareratio.fitting.folds import Folds
from rareratio.fitting.ridge_fit import RidgeFit
from rareratio.fitting.working_set import INTERCEPT_RIDGE, WorkingSet
from rareratio.numerics.losses import Loss
from rareratio.numerics.rows import Block
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import TermBlock, is_sparse
from rareratio.terms.inputs import Inputs

#: A block joins if it promises so many degrees of freedom for the root of its size, and leaves
#: once it uses this few.
_JOINING_DF, _LEAVING_DF = 0.12, 0.04
#: Rounds end once the scores move by less than this, as a weighted root mean square.
_SETTLED = 0.08
_UPDATES_PER_ROUND = 2
_FIRST_VARIANCE = 0.05
#: The share of each update that is taken, since correlated blocks would otherwise take turns.
_DAMPING = 0.7
#: Where a block separates the rows, the expansion sees too little of it. So the variance of a
#: block that moves a score this much falls by this factor at most in a round.
_LARGE_EFFECT, _STEEPEST_FALL = 0.5, 10.0
_MOST_TERMS = 1_200


class Tuner:
    """Which blocks each score may use and does use, their variances, and the fit under those.

    `allowed`, `active` and `variance` have shape (K, blocks). A `copy` is a tuner of its own.
    """

    variance: Array
    wide_variance: Array

    def __init__(
        self,
        z: Inputs,
        sample: Block,
        loss: Loss,
        intercepts: Array | float = 0.0,
        prior: Callable[[Candidates], Prior] = SparsePrior,
    ) -> None:
        """A score with no terms for each intercept. `z` is the sample's rows."""
        self._z, self.make_prior, self.basis = z, prior, Basis(z.standard, ())
        self.working = WorkingSet(sample, loss, np.atleast_1d(intercepts))
        shape = len(self.working.coef), 0
        self.allowed, self.active, self._untried = np.zeros((3, *shape), bool)
        self.variance, self.wide_variance = np.zeros((2, *shape))
        self._handicap: Array = np.zeros(0)
        self.solve(1e-4, 20, reuse=1)

    def copy(self) -> "Tuner":
        other = copy(self)
        other.working = copy(self.working)
        return other

    def offer(
        self,
        blocks: Sequence[TermBlock],
        left_out: dict[str, int] | None = None,
        allowed: Mask | None = None,
        handicap: Sequence[float] | float = 0.0,
    ) -> None:
        """Further candidates, for all scores or the `allowed` ones. They get a trial in `tune`."""
        z, dtype, runs = self._z, self.working.dtype, []
        for apart, run in groupby(blocks, is_sparse):
            terms: list[Any] = [block.terms(z).T for block in run]
            runs += (
                [t.tocsr().astype(dtype) for t in terms]
                if apart
                else [np.vstack(terms, dtype=dtype)]
            )
        self.working.extend(runs)
        self.working.restart(self.working.coef, self.working.chosen)
        self.basis = self.basis.plus(blocks, left_out)
        new = np.ones((len(self.allowed), len(blocks)), bool) if allowed is None else allowed
        self.allowed, self._untried = np.c_[self.allowed, new], np.c_[self._untried, new]
        self.active = np.c_[self.active, np.zeros_like(new)]
        first = np.full(new.shape, _FIRST_VARIANCE)
        self.variance, self.wide_variance = (
            np.c_[self.variance, first],
            np.c_[self.wide_variance, first],
        )
        self._handicap = np.append(self._handicap, np.broadcast_to(handicap, len(blocks)))

    def rescore(self, coef: Array, allowed: Mask, active: Mask, variance: Array) -> "Tuner":
        """A tuner of the same basis, with other scores."""
        other = self.copy()
        other.allowed, other.active, other._untried = allowed, active, np.zeros_like(active)
        other.variance, other.wide_variance = variance, variance
        other.working.restart(coef, other.by_term(active, True))
        return other

    def moved(self, z: Inputs, sample: Block, blocks: Mask) -> "Tuner":
        """The same fit on other rows, with just these blocks, which include the active ones."""
        basis, coef = self.basis.keeping(blocks), self.fit(blocks).coef
        other = Tuner(z, sample, self.working.loss, coef[:, 0], self.make_prior)
        other.offer(basis.blocks, basis.left_out, handicap=self._handicap[blocks].tolist())
        allowed, active = self.allowed[:, blocks], self.active[:, blocks]
        return other.rescore(coef, allowed, active, self.variance[:, blocks])

    def by_term(self, values: Any, intercept: float) -> Any:
        """Values for each block of each score, as values for each coefficient."""
        first = np.full((len(values), 1), intercept, values.dtype)
        return np.concatenate([first, values.repeat(self.basis.sizes, axis=1)], axis=1)

    def ridge(self, *, wide: bool = False) -> Array:
        """The ridge weight of each coefficient. The `wide` ones count the variances' own doubt."""
        return self.by_term(1 / (self.wide_variance if wide else self.variance), INTERCEPT_RIDGE)

    def solve(self, tolerance: float, most_steps: int, reuse: int = 3) -> None:
        self.working.expand()
        self.working.solve(self.ridge(), tolerance, most_steps, reuse)

    def tune(self, most_rounds: int = 6) -> "Tuner":
        """Let blocks join and leave, and learn their variances, until the fit settles."""
        if not self.allowed.any():
            return self
        prior, working = self.prior(), self.working
        likelihood = np.zeros((2, *working.coef.shape))
        for left in reversed(range(most_rounds)):
            before = working.scores
            joined = (left or most_rounds == 1) and self._recruit(prior, likelihood)
            self._reweigh(prior, likelihood)
            moved = (working.roots * (working.scores - before)).sum(axis=0)
            if not joined and moved @ moved < _SETTLED**2 * (working.roots.sum(axis=0) ** 2).sum():
                break
        working.solve(self.ridge(), 0.05, 10)
        return self

    def prior(self) -> Any:
        basis, blocks = self.basis, np.nonzero(self.allowed)[1]
        own = [basis.blocks[b] for b in blocks]
        return self.make_prior(Candidates(own, basis.left_out, self._handicap[blocks]))

    def _shrinkage(self, prior: Prior, likelihood: Array) -> tuple[Array, Array, Array]:
        """The prior's variance, wide variance and degrees of freedom for each block."""
        found = np.zeros((3, *self.allowed.shape))
        information, gradient = likelihood[:, self.by_term(self.allowed, False)]
        found[:, self.allowed] = prior.update(information, gradient, self.variance[self.allowed])
        return found[0], found[1], found[2]

    def _recruit(self, prior: Prior, likelihood: Array) -> bool:
        """Let in the blocks that promise most, judged as if no two terms were correlated.

        That misses contrasts between close columns, so untried blocks join as far as there is
        room. Returns whether any block promised much.
        """
        waiting, working = self.allowed & ~self.active, self.working
        if not waiting.any():
            return False
        likelihood[:, ~working.chosen] = np.array(working.screen())[:, ~working.chosen]
        variance, _, effective_df = self._shrinkage(prior, likelihood)
        sizes = np.where(list(map(is_sparse, self.basis.blocks)), 1, self.basis.sizes)
        promise = effective_df / np.sqrt(sizes)
        score, block = np.nonzero(waiting & (self._untried | (promise > _JOINING_DF)))
        straight = (self._untried & self.basis.of_kind("linear", "levels", "sparse"))[score, block]
        order = np.lexsort((-promise[score, block].round(4), ~straight))
        # So many terms may join at once, given what a Hessian of these rows costs.
        n_rows = len(working.sample)
        room = max(
            np.clip(np.sqrt(5e8 / n_rows), 160, 300), min(sizes[block] @ straight, n_rows / 3)
        )
        order = order[
            np.cumsum(sizes[block[order]]) <= min(room, _MOST_TERMS - working.dense.sum())
        ]
        joining = np.zeros_like(waiting)
        joining[score[order], block[order]] = True
        self.variance = np.where(joining & ~self._untried, variance, self.variance)
        self.active, self._untried = self.active | joining, np.zeros_like(waiting)
        if joining.any():
            working.restart(working.coef, self.by_term(self.active, True))
        return bool((promise[joining] > 5 * _JOINING_DF).any())

    def _reweigh(self, prior: Prior, likelihood: Array) -> None:
        """Update the variances on a new expansion, drop idle blocks, and follow with the fit."""
        working, sizes = self.working, self.basis.sizes
        working.expand()
        drive = working.sums(working.residuals) + working.diagonal * working.coef
        apart = working.chosen & ~working.dense
        likelihood[:, apart] = working.diagonal[apart], drive[apart]
        drive = drive[working.dense] + working.hessian @ working.coef[working.dense]
        size = np.minimum(self.variance, self.basis.by_block(working.coef[:, 1:] ** 2) / sizes)
        is_large = size > _LARGE_EFFECT**2
        for _ in range(_UPDATES_PER_ROUND):
            covariance = working.covariance(self.ridge())
            self._isolate(covariance, covariance @ drive, likelihood)
            variance, wide, promised_df = self._shrinkage(prior, likelihood)
            damped = self.variance ** (1 - _DAMPING) * variance**_DAMPING
            damped = np.maximum(damped, is_large * size / _STEEPEST_FALL)
            self.variance = np.where(self.active, damped, self.variance)
        self.wide_variance = np.maximum(wide, self.variance)
        scaled = likelihood[0, :, 1:] * self.variance.repeat(sizes, axis=1)
        effective_df = np.maximum(self.basis.by_block(scaled / (1 + scaled)), promised_df)
        if prior.selects:
            self.drop((effective_df < _LEAVING_DF * np.sqrt(sizes)) & ~is_large)
        working.solve(self.ridge(), 0.5, 3)

    def drop(self, blocks: Mask) -> None:
        self.active = self.active & ~blocks
        self.working.drop(self.by_term(blocks, False))

    def _isolate(self, covariance: Array, mean: Array, likelihood: Array) -> None:
        """Each active block's own likelihood, with all others integrated out, on its own axes."""
        dense, sizes = self.working.dense, self.basis.sizes
        starts, place = 1 + np.cumsum(sizes) - sizes, np.cumsum(dense).reshape(dense.shape) - 1
        score, block = np.nonzero(dense[:, starts])
        for size in np.unique(sizes[block]):
            k, b = score[sizes[block] == size, None], block[sizes[block] == size, None]
            terms = starts[b] + np.arange(size)
            at = place[k, terms]
            spreads, axes = np.linalg.eigh(covariance[at[:, :, None], at[:, None, :]])
            spreads = np.maximum(spreads, LEAST_VARIANCE**2)
            likelihood[0, k, terms] = np.maximum(1 / spreads - 1 / self.variance[k, b], 1e-9)
            likelihood[1, k, terms] = np.einsum("bij,bi->bj", axes, mean[at]) / spreads

    def sizes(self) -> Array:
        """What the loss would gain without each block, if only the intercepts made up for it."""
        working, found = self.working, np.zeros(self.active.shape)
        place = np.cumsum(working.dense).reshape(working.dense.shape) - 1
        for k, b in zip(*np.nonzero(self.active), strict=True):
            span = slice(self.basis.spans[b].start + 1, self.basis.spans[b].stop + 1)
            coef, at, first = working.coef[k, span], place[k, span], place[k, 0]
            if working.dense[k, span.start]:
                along = working.hessian[at[0] : at[-1] + 1].T @ coef
                found[k, b] = along[at] @ coef - along[first] ** 2 / (
                    working.hessian[first, first] + 1e-300
                )
            else:
                found[k, b] = working.diagonal[k, span] @ coef**2
        return np.maximum(found, 0.0) / 2

    def relevance(self, k: int) -> Array:
        """For each encoded column, the sum of the `sizes` of the blocks of a score that read it."""
        found = np.zeros(len(self.basis.standard.scale))
        for block, size in zip(self.basis.blocks, self.sizes()[k], strict=True):
            found[list(block.columns)] += size
        return found.round(3)

    def trimmed(self, budget: float) -> "Tuner":
        """A copy without the least blocks, which together are worth at most the `budget`."""
        other, sizes = self.copy(), self.sizes()
        order = np.argsort(sizes, axis=None)
        dropped = np.zeros(sizes.size, bool)
        dropped[order[np.cumsum(sizes.ravel()[order]) <= budget]] = True
        other.drop(dropped.reshape(sizes.shape))
        other.solve(1e-3, 10)
        return other

    def fit(self, blocks: Mask) -> RidgeFit:
        """The scores, on these blocks, which include the active ones."""
        ridge = np.where(self.active, 1 / self.variance, np.inf)[:, blocks]
        terms = self.by_term(blocks[None], True)[0]
        return RidgeFit(self.basis.keeping(blocks), self.working.coef[:, terms], ridge)

    @property
    def effective_df(self) -> float:
        return float(np.vdot(self.working.covariance(self.ridge(wide=True)), self.working.hessian))

    @property
    def expected_loss(self) -> float:
        """On as many new rows, by Akaike's rule."""
        return self.working.value + self.effective_df

    def log_evidence(self) -> float:
        """Laplace's approximation to the likelihood of one score, with its slopes averaged out."""
        working, ridge = self.working, self.ridge()
        volume = np.linalg.slogdet(working.hessian + np.diag(ridge[working.dense]))[1]
        volume -= np.log(ridge[working.dense][1:]).sum() + np.log(working.hessian[0, 0] + 1e-300)
        volume += np.log1p(working.diagonal / ridge).sum()
        return float(-working.value - (np.vdot(ridge, working.coef**2) + volume) / 2)

    def refits(self, folds: Folds) -> list[WorkingSet]:
        """The same blocks and variances, fitted to the training rows of each fold."""
        fits = [self.working.on_rows(train) for train, _ in folds]
        for fit in fits:
            fit.expand()
            fit.solve(self.ridge(wide=True), 0.3, 12, reuse=3 if len(self.active) == 1 else 2)
        return fits
