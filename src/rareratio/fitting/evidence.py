"""A ridge weight for each block of a basis, learnt from the marginal likelihood.

Rounds alternate between the solver, on a working set of blocks, and the block prior, on the
solver's quadratic expansion of the loss. So any loss with one score will do, and no grid is
searched. Weights count as repeated rows: see `informative_weights`.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array, Indices, Mask
from rareratio.features.bases import Basis
from rareratio.fitting.block_prior import LEAST_VARIANCE, BlockPrior
from rareratio.numerics.losses import Loss
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import Block, MemoryRows, Rows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise

_MOST_ROUNDS, _UPDATES_PER_ROUND = 7, 4
_FIRST_VARIANCE = 0.05
#: The share of each update that is taken, since correlated blocks would otherwise take turns.
_DAMPING = 0.7
#: The degrees of freedom that a block needs to join the working set, and to stay in it.
_TO_JOIN, _TO_STAY = 0.1, 0.03
_MOST_TERMS = 1_200


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """A score on a basis: `coef` starts with the intercept, and `ridge` has a weight per block."""

    basis: Basis
    coef: Array
    ridge: Array

    def score(self, x: Array) -> Array:
        return self.coef[0] + self.basis.score(x, self.coef[1:])

    def refit(self, rows: Rows, loss: Loss, tolerance: float | None = None) -> "RidgeFit":
        """The optimum of the same penalty on other rows, expanded one block at a time."""
        objective = _objective(rows.map(self.basis.expand), loss, self.basis.n_terms)
        penalty = _ridge(self.ridge.repeat(self.basis.sizes))
        found = minimise(objective, penalty, self.coef[None], tolerance=tolerance, warm=True)
        return replace(self, coef=found.coef[0])


@dataclass(frozen=True, eq=False)
class Evidence:
    """A fit, and for each row its score and, approximately, the score had it been left out."""

    fit: RidgeFit
    scores: Array
    held_out: Array


def informative_weights(sample: Block) -> Block:
    """Rescale each side's weights to sum to its effective sample size, whatever their units.

    Use it on sampling weights, and on `Rows.sample`, whose rows stand for many more.
    """
    if sample.weight is None:
        return sample
    side, weight = sample.event.astype(np.intp), sample.weight / sample.weight.max()
    weight = weight * np.bincount(side, weight)[side] / np.bincount(side, weight**2)[side]
    return replace(sample, weight=None if np.allclose(weight, 1) else weight)


def fit_evidence(
    basis: Basis, sample: Block, loss: Loss, start: RidgeFit | None = None
) -> Evidence:
    """Fit `basis` to a bounded sample of encoded rows, and drop the blocks that do not matter.

    `start` is an earlier fit whose blocks are the first ones of `basis`.
    """
    with single_threaded_blas():
        search = _Search(basis, sample, loss, start)
        for round_ in range(_MOST_ROUNDS if basis.blocks else 0):
            before = search.scores
            joined = search.recruit(everything=round_ == 0) if round_ < _MOST_ROUNDS - 2 else False
            search.solve(steps=0 if round_ == 0 else 2)
            search.reweigh()
            if round_ and not joined and np.std(search.scores - before) < 0.05:
                break
        return search.finish()


def _objective(rows: Rows, loss: Loss, n_terms: int) -> Objective:
    return Objective(rows, loss, Scaling.identity(n_terms))


def _ridge(weights: Array) -> Penalty:
    return Penalty.on_slopes(np.ones((1, len(weights)), bool), l2=weights)


def _covariance(hessian: Array, variances: Array) -> Array:
    """The inverse of the penalised Hessian, whose first coefficient is the free intercept."""
    precision = hessian + np.diag(np.append(1e-6, 1 / variances) + 1e-9 * hessian.diagonal())
    factor, failed = lapack.dpotrf(precision, lower=True)
    if failed:
        return np.linalg.pinv(precision, hermitian=True)
    lower = lapack.dpotri(factor, lower=True)[0]
    return lower + np.tril(lower, -1).T


class _Search:
    """The working set of blocks, their variances, and what the data says about every term."""

    def __init__(self, basis: Basis, sample: Block, loss: Loss, start: RidgeFit | None) -> None:
        self.basis, self.loss, self.sizes = basis, loss, basis.sizes
        self.sample = replace(sample, x=basis.transform(sample.x))
        kinds = [block.kind for block in basis.blocks]
        self.prior = BlockPrior(self.sizes, kinds, basis.left_out)
        self.linear = np.array([kind == "linear" for kind in kinds], bool)
        self.active = np.zeros(len(kinds), bool)
        self.variance = np.full(len(kinds), _FIRST_VARIANCE)
        self.wide_variance = self.variance.copy()
        self.information, self.pull = np.zeros((2, basis.n_terms))
        self.coef = np.zeros(1 + basis.n_terms)
        if start is None:
            self.solve(steps=50)
        else:
            self.active[: len(start.ridge)] = True
            self.variance[: len(start.ridge)] = 1 / start.ridge
            self.coef[: len(start.coef)] = start.coef
            self.scores = self.coef[0] + self.sample.x @ self.coef[1:]

    @property
    def terms(self) -> Indices:
        return np.flatnonzero(self.active.repeat(self.sizes))

    def _by_term(self, values: Array) -> Array:
        return values[self.active].repeat(self.sizes[self.active])

    def _slopes(self) -> tuple[Array, Array]:
        """Each row's weighted residual and curvature."""
        offset = 0.0 if self.sample.offset is None else self.sample.offset
        rows = self.loss.log_likelihood((self.scores + offset)[:, None], self.sample, 2)
        weights = self.sample.weights
        return weights * rows.gradient[:, 0], -weights * rows.hessian[:, 0, 0]

    def recruit(self, *, everything: bool) -> bool:
        """Let in the blocks that promise most, judged as if no two terms were correlated.

        That misses contrasts between close columns, so the first round takes `everything` that
        fits its room, starting with the linear terms.
        """
        if self.active.all():
            return False
        (residual, curvature), x = self._slopes(), self.sample.x
        outside = ~self.active.repeat(self.sizes)
        rows = slice(None, None, 1 + len(x) // 4_000)
        part = x[rows]
        information = curvature[rows] @ (part * part) * (len(x) / len(part))
        self.information[outside], self.pull[outside] = (
            information[outside],
            (residual @ x)[outside],
        )
        found = self.prior.shrinkage(self.information, self.pull)
        promise = np.where(self.linear & everything, np.inf, found.freedom)
        (waiting,) = np.nonzero(~self.active & (everything | (promise > _TO_JOIN)))
        waiting = waiting[np.lexsort((-found.freedom[waiting], -promise[waiting]))]
        room = np.clip(np.sqrt(2.5e8 / len(x)), 140, 300)
        room = min(max(room, everything * self.linear.sum()), _MOST_TERMS - len(self.terms))
        joining = waiting[np.cumsum(self.sizes[waiting]) <= room]
        self.active[joining] = True
        self.variance[joining] = _FIRST_VARIANCE if everything else found.variance[joining]
        return bool((promise[joining] > 5 * _TO_JOIN).any())

    def solve(self, steps: int, tolerance: float = 1.0) -> None:
        """Move the working set's coefficients towards the optimum of the present ridge."""
        terms = self.terms
        self.working = replace(self.sample, x=self.sample.x[:, terms])
        objective = _objective(MemoryRows(self.working), self.loss, len(terms))
        penalty, slots = _ridge(1 / self._by_term(self.variance)), np.append(0, terms + 1)
        found = minimise(
            objective,
            penalty,
            self.coef[slots][None],
            tolerance=tolerance if len(terms) else 1e-6,
            max_iterations=steps,
            warm=True,
        )
        self.expansion: Expansion = found.expansion
        self.coef = np.zeros_like(self.coef)
        self.coef[slots] = found.coef[0]
        self.scores = found.coef[0, 0] + self.working.x @ found.coef[0, 1:]

    def reweigh(self) -> None:
        """Update the working set's variances on the last expansion, and drop idle blocks."""
        hessian, active = self.expansion.hessian, self.active
        drive = hessian @ self.expansion.coef[0] - self.expansion.gradient[0]
        for _ in range(_UPDATES_PER_ROUND):
            covariance = _covariance(hessian, self._by_term(self.variance))
            self._isolate(covariance, covariance @ drive)
            found = self.prior.shrinkage(self.information, self.pull)
            self.variance[active] *= (found.variance / self.variance)[active] ** _DAMPING
        self.wide_variance = np.maximum(found.wide_variance, self.variance)
        scaled = self.information * self.variance.repeat(self.sizes)
        freedom = np.add.reduceat(scaled / (1 + scaled), np.cumsum(self.sizes) - self.sizes)
        self._step(drive, active & (np.maximum(freedom, found.freedom) > _TO_STAY))

    def _isolate(self, covariance: Array, mean: Array) -> None:
        """Each active block's own likelihood, with all others integrated out, on its own axes."""
        sizes, variances, terms = self.sizes[self.active], self.variance[self.active], self.terms
        starts = np.cumsum(sizes) - sizes
        for size in np.unique(sizes):
            at = 1 + starts[sizes == size, None] + np.arange(size)
            spreads, axes = np.linalg.eigh(covariance[at[:, :, None], at[:, None, :]])
            spreads = np.maximum(spreads, LEAST_VARIANCE**2)
            information = 1 / spreads - 1 / variances[sizes == size, None]
            self.information[terms[at - 1]] = np.maximum(information, 1e-9)
            self.pull[terms[at - 1]] = np.einsum("bij,bi->bj", axes, mean[at]) / spreads

    def _step(self, drive: Array, staying: Mask) -> None:
        """Shrink the working set, and jump to the posterior mean unless that overshoots."""
        kept = np.append(True, self._by_term(staying))
        self.active = staying
        variances, slots = self._by_term(self.variance), np.append(0, self.terms + 1)
        trials = np.zeros((2, 1, len(kept)))
        trials[0, 0, kept] = self.coef[slots]
        hessian = self.expansion.hessian[np.ix_(kept, kept)]
        trials[1, 0, kept] = _covariance(hessian, variances) @ drive[kept]
        objective = _objective(MemoryRows(self.working), self.loss, len(kept) - 1)
        penalty = _ridge(1 / variances)
        with np.errstate(over="ignore", invalid="ignore"):
            stay, jump = (objective.value(coef) + penalty(coef[:, kept]) for coef in trials)
        best = trials[int(jump <= stay), 0]
        self.coef[slots] = best[kept]
        self.scores = best[0] + self.working.x @ best[1:]

    def finish(self) -> Evidence:
        self.solve(steps=20, tolerance=0.05)
        covariance = _covariance(self.expansion.hessian, self._by_term(self.wide_variance))
        x, (residual, curvature) = self.working.x, self._slopes()
        leverage = np.einsum("ij,ij->j", covariance[1:, 1:] @ x.T, x.T)
        leverage += 2 * (x @ covariance[0, 1:]) + covariance[0, 0]
        held_out = self.scores - residual * leverage / np.maximum(1 - curvature * leverage, 0.2)
        coef = self.coef[np.append(0, self.terms + 1)]
        fit = RidgeFit(self.basis.keeping(self.active), coef, 1 / self.variance[self.active])
        return Evidence(fit, self.scores, held_out)
