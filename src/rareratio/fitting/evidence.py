"""A ridge weight for each block of a basis, learnt from the marginal likelihood.

Rounds alternate between the solver, on a working set of blocks, and the block prior, on the
solver's quadratic expansion of the loss. So any loss with one score will do, and no grid is
searched. Weights count as repeated rows.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array
from rareratio.fitting.block_prior import LEAST_VARIANCE, BlockPrior
from rareratio.fitting.working_set import WorkingSet, ridge_penalty
from rareratio.numerics.functions import LinearScore
from rareratio.numerics.losses import Loss
from rareratio.numerics.objective import Objective
from rareratio.numerics.rows import Block, Rows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.terms.basis import Basis

_MOST_ROUNDS, _UPDATES_PER_ROUND = 7, 4
_FIRST_VARIANCE = 0.05
#: The share of each update that is taken, since correlated blocks would otherwise take turns.
_DAMPING = 0.7
#: The degrees of freedom per root of a block's size to join the working set, and to stay in it.
_TO_JOIN, _TO_STAY = 0.12, 0.04
#: The rounds end when one moves the scores by less than this.
_SETTLED = 0.08
_MOST_TERMS = 1_200
#: A column is clearly relevant from so many standard errors.
_CLEAR_EFFECT = 2.5


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """A score on a basis: `coef` starts with the intercept, and `ridge` has a weight per block."""

    basis: Basis
    coef: Array
    ridge: Array

    @property
    def score(self) -> LinearScore:
        return LinearScore(float(self.coef[0]), self.coef[1:], self.basis)

    def refit(self, rows: Rows, loss: Loss, tolerance: float | None = None) -> "RidgeFit":
        """The optimum of the same penalty on other rows, expanded one block at a time."""
        objective = Objective(
            rows.map(self.basis.expand, same_totals=True),
            loss,
            Scaling.identity(self.basis.n_terms),
        )
        penalty = ridge_penalty(self.ridge.repeat(self.basis.sizes))
        warm = bool(self.coef.any())
        found = minimise(objective, penalty, self.coef[None], tolerance=tolerance, warm=warm)
        return replace(self, coef=found.coef[0])


@dataclass(frozen=True, eq=False)
class Evidence:
    """A fit, and for each row its score and, approximately, the score had it been left out.

    `effective_df` is the fit's effective number of coefficients.
    """

    fit: RidgeFit
    scores: Array
    held_out: Array
    effective_df: float


def fit_evidence(
    basis: Basis, sample: Block, loss: Loss, start: RidgeFit | None = None
) -> Evidence:
    """Fit `basis` to a bounded sample of encoded rows, and drop the blocks that do not matter.

    `start` is an earlier fit whose blocks are the first ones of `basis`.
    """
    with single_threaded_blas():
        tuner = _Tuner(basis, WorkingSet(basis, sample, loss), start)
        for round_ in range(_MOST_ROUNDS if basis.blocks else 0):
            before = tuner.working.scores
            joined = round_ < _MOST_ROUNDS - 2 and tuner.recruit(everything=round_ == 0)
            tuner.reweigh()
            moved = tuner.working.spread(tuner.working.scores - before)
            if not joined and moved < _SETTLED:
                break
        return tuner.finish()


def add_kernel(fit: RidgeFit, sample: Block, loss: Loss, seed: int) -> Evidence:
    """Refit with kernel features too, on the columns that `fit` found relevant."""
    relevance = fit.basis.relevance(sample, fit.coef[1:])
    source, target = np.bincount(sample.event, sample.weights)
    # A metric that follows chance effects would leak the labels into the held-out scores.
    doubtful = relevance < _CLEAR_EFFECT * np.sqrt(1 / source + 1 / target)
    if doubtful.any():
        relevance[doubtful] = relevance[doubtful].mean()
    return fit_evidence(fit.basis.with_bumps(sample, relevance, seed), sample, loss, fit)


def _covariance(hessian: Array, variances: Array) -> Array:
    """The inverse of the penalised Hessian, whose first coefficient is the free intercept."""
    precision = hessian.copy()
    precision.flat[:: len(hessian) + 1] += np.append(1e-6, 1 / variances)
    factor, failed = lapack.dpotrf(precision.T, lower=True)
    if failed:
        return np.linalg.pinv(precision, hermitian=True)
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    lower.flat[:: len(lower) + 1] /= 2
    return lower + lower.T


class _Tuner:
    """Which blocks are active, their variances, and what the data says about every term."""

    def __init__(self, basis: Basis, working: WorkingSet, start: RidgeFit | None) -> None:
        self.basis, self.working, self.sizes = basis, working, basis.sizes
        kinds = [block.kind for block in basis.blocks]
        self.prior = BlockPrior(self.sizes, kinds, basis.left_out)
        self.linear = np.array([kind == "linear" for kind in kinds], bool)
        self.active = np.zeros(len(kinds), bool)
        self.variance = np.full(len(kinds), _FIRST_VARIANCE)
        self.wide_variance = self.variance.copy()
        self.information, self.gradient = np.zeros((2, basis.n_terms))
        if start is None:
            working.fit_intercept()
        else:
            self.active[: len(start.ridge)] = True
            self.variance[: len(start.ridge)] = 1 / start.ridge
            working.choose(self.active.repeat(self.sizes))
            working.move_to(start.coef)

    def _by_term(self, values: Array) -> Array:
        return values[self.active].repeat(self.sizes[self.active])

    def recruit(self, *, everything: bool) -> bool:
        """Let in the blocks that promise most, judged as if no two terms were correlated.

        That misses contrasts between close columns, so the first round takes `everything` that
        fits its room, starting with the linear terms. Returns whether any promised much.
        """
        if self.active.all():
            return False
        outside = ~self.active.repeat(self.sizes)
        self.information[outside], self.gradient[outside] = self.working.screen()[:, outside]
        found = self.prior.shrinkage(self.information, self.gradient)
        promise = found.effective_df / np.sqrt(self.sizes)
        (waiting,) = np.nonzero(~self.active & (everything | (promise > _TO_JOIN)))
        waiting = waiting[np.lexsort((-promise[waiting], ~(self.linear & everything)[waiting]))]
        room = min(self._room(everything), _MOST_TERMS - (~outside).sum())
        joining = waiting[np.cumsum(self.sizes[waiting]) <= room]
        self.active[joining] = True
        self.variance[joining] = _FIRST_VARIANCE if everything else found.variance[joining]
        self.working.choose(self.active.repeat(self.sizes))
        return bool((promise[joining] > 5 * _TO_JOIN).any())

    def _room(self, everything: bool) -> float:
        """How many terms may join at once, given what a Hessian of these rows costs."""
        n_rows = len(self.working.scores)
        linear = min(self.linear.sum(), n_rows / 3) if everything else 0
        return max(np.clip(np.sqrt(2.5e8 / n_rows), 140, 300), linear)

    def reweigh(self) -> None:
        """Update the variances on a new expansion, drop idle blocks, and follow with the fit."""
        hessian, drive = self.working.expand()
        for _ in range(_UPDATES_PER_ROUND):
            covariance = _covariance(hessian, self._by_term(self.variance))
            self._isolate(covariance, covariance @ drive)
            found = self.prior.shrinkage(self.information, self.gradient)
            self.variance[self.active] *= (found.variance / self.variance)[self.active] ** _DAMPING
        self.wide_variance = np.maximum(found.wide_variance, self.variance)
        scaled = self.information * self.variance.repeat(self.sizes)
        effective_df = np.add.reduceat(scaled / (1 + scaled), np.cumsum(self.sizes) - self.sizes)
        self.active &= np.maximum(effective_df, found.effective_df) > _TO_STAY * np.sqrt(self.sizes)
        self.working.choose(self.active.repeat(self.sizes))
        self.working.solve(1 / self._by_term(self.variance), steps=3, tolerance=1.0)

    def _isolate(self, covariance: Array, mean: Array) -> None:
        """Each active block's own likelihood, with all others integrated out, on its own axes."""
        sizes, variances = self.sizes[self.active], self.variance[self.active]
        starts, terms = np.cumsum(sizes) - sizes, self.working.terms
        for size in np.unique(sizes):
            at = 1 + starts[sizes == size, None] + np.arange(size)
            spreads, axes = np.linalg.eigh(covariance[at[:, :, None], at[:, None, :]])
            spreads = np.maximum(spreads, LEAST_VARIANCE**2)
            information = 1 / spreads - 1 / variances[sizes == size, None]
            self.information[terms[at - 1]] = np.maximum(information, 1e-9)
            self.gradient[terms[at - 1]] = np.einsum("bij,bi->bj", axes, mean[at]) / spreads

    def finish(self) -> Evidence:
        working = self.working
        working.solve(1 / self._by_term(self.variance), steps=20, tolerance=0.05)
        covariance = _covariance(working.hessian, self._by_term(self.wide_variance))
        fit = RidgeFit(
            self.basis.keeping(self.active), working.coef, 1 / self.variance[self.active]
        )
        effective_df = float(np.vdot(covariance, working.hessian))
        return Evidence(fit, working.scores, working.held_out(covariance), effective_df)
