"""Ridge weights for an intensity, learnt from the marginal likelihood.

A species responds a little to most of its correlated columns, and often has a few dozen records,
so the prior here selects no terms. Other events depend on few columns, which suits the sparse
prior of `fit_evidence`. The two are mixed according to how well they predict left-out rows.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from rareratio.base.types import Array, Indices, Mask
from rareratio.features.bases import Basis
from rareratio.features.encoder import Term
from rareratio.fitting.covariance import invert
from rareratio.fitting.evidence import fit_evidence
from rareratio.numerics.objective import Expansion, Objective, scores
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.poisson import PoissonProcess
from rareratio.numerics.rows import Block
from rareratio.numerics.solver import MOST_NEWTON_COEFFICIENTS, Solution, minimise

#: The variance that all terms of a kind add to a score, before the data are seen.
_VARIANCES = {"linear": 1.5, "square": 0.5, "pair": 0.4, "smooth": 0.3, "rough": 0.3, "kernel": 0.8}
#: How far a log variance may stray from that: for all blocks, a kind, a column and one block.
_OVERALL, _BY_KIND, _BY_COLUMN, _BY_BLOCK = 0.7, 1.0, 0.7, 0.7
_ROUNDS, _UPDATES, _LONGEST_UPDATE = 2, 2, 2.0
_NEXT_TO_NONE = 1e-7
_MIXTURES = np.linspace(0, 1, 11)


def saturation(events: float) -> float:
    """The level of the logistic loss. Few events need efficiency; many can afford robustness."""
    return float(np.clip(400 / events, 1, 8))


@dataclass(frozen=True, eq=False)
class Prior:
    """Gaussian slopes, with a `variance` for each block of the basis."""

    basis: Basis
    members: Mask
    variance: Array

    @staticmethod
    def first(basis: Basis, members: Mask) -> "Prior":
        counts = Counter(block.kind for block in basis.blocks)
        # Pairs that the events picked from many would look real to this prior, whatever they are.
        totals = _VARIANCES | ({"pair": _NEXT_TO_NONE} if basis.left_out.get("pair") else {})
        variance = [totals[block.kind] / counts[block.kind] for block in basis.blocks]
        return Prior(basis, members, np.array(variance))

    @property
    def penalty(self) -> Penalty:
        return Penalty.on_slopes(self.members, l2=1 / self.variance.repeat(self.basis.sizes))

    def covariance(self, here: Expansion) -> Array:
        return invert(here.hessian + np.diag(self.penalty.l2[here.selected]))


def tune(
    prior: Prior, objective: Objective, sample: Block, terms: Sequence[Term], start: Array
) -> tuple[Penalty, Array]:
    """The learnt penalty, and coefficients near its optimum. `objective` is on `sample`."""
    if not 0 < prior.members.sum() < MOST_NEWTON_COEFFICIENTS - len(start):
        return prior.penalty, start
    centre, spread = np.log(prior.variance), _spread(prior.basis, terms)
    fit = minimise(objective, prior.penalty, start, tolerance=1.0, warm=True)
    for _ in range(_ROUNDS):
        for _ in range(_UPDATES if fit.hessian.size else 0):
            prior = _updated(prior, fit.expansion, centre, spread)
        fit = minimise(objective, prior.penalty, fit, tolerance=0.3)
    exponential = isinstance(objective.loss, PoissonProcess) and objective.loss.limit.q == 1
    if len(start) == 1 and prior.members.all() and exponential:
        prior = _with_sparse(prior, objective, sample, fit)
    return prior.penalty, fit.coef


def _spread(basis: Basis, terms: Sequence[Term]) -> Array:
    """The prior covariance of the blocks' log variances."""
    kinds = np.array([block.kind for block in basis.blocks])
    owners: Indices = np.unique([term.column for term in terms], return_inverse=True)[1]
    reads = np.zeros((len(kinds), owners.max() + 1))
    for row, block in zip(reads, basis.blocks, strict=True):
        if block.kind != "kernel":
            row[owners[list(block.columns)]] = _BY_COLUMN / np.sqrt(len(block.columns))
    alike = _OVERALL**2 + _BY_KIND**2 * (kinds[:, None] == kinds)
    return alike + reads @ reads.T + _BY_BLOCK**2 * np.eye(len(kinds))


def _updated(prior: Prior, here: Expansion, centre: Array, spread: Array) -> Prior:
    """One step of Fisher scoring for the log variances, on the loss's quadratic expansion."""
    ridge, coef = prior.penalty.l2[here.selected], here.coef[here.selected]
    covariance, root = prior.covariance(here), np.sqrt(ridge)
    mean = coef - covariance @ (here.gradient[here.selected] + ridge * coef)
    explained = np.eye(len(root)) - covariance * root * root[:, None]
    blocks = np.arange(len(centre))
    owner = np.append(-1, blocks.repeat(prior.basis.sizes))[here.selected.nonzero()[1]]
    by_block = (blocks[:, None] == owner) / 1.0
    slope = by_block @ (ridge * mean**2 - explained.diagonal()) / 2
    # Where the variance is far too small, the expected information understates the curvature.
    information = by_block @ explained**2 @ by_block.T / 2 + np.diag(np.maximum(slope, 0))
    pull = spread @ slope - (np.log(prior.variance) - centre)
    step = np.linalg.solve(np.eye(len(centre)) + spread @ information, pull)
    step /= max(1.0, np.abs(step).max() / _LONGEST_UPDATE)
    return replace(prior, variance=prior.variance * np.exp(step))


def _with_sparse(prior: Prior, objective: Objective, sample: Block, fit: Solution) -> Prior:
    """Mix in the sparse prior, by the posterior mean of its share in the left-out scores."""
    sparse = fit_evidence(prior.basis, sample, objective.loss)
    dense = _held_out(prior, objective, fit)
    blends = (dense + share * (sparse.held_out - dense) for share in _MIXTURES)
    fits = [objective.loss.log_likelihood(z[:, None], sample, 0).value for z in blends]
    share = special.softmax(fits @ sample.weights) @ _MIXTURES
    kept = dict(zip(map(id, sparse.fit.basis.blocks), 1 / sparse.fit.ridge, strict=True))
    variance = np.array([kept.get(id(block), 0.0) for block in prior.basis.blocks])
    return replace(prior, variance=prior.variance + share * (variance - prior.variance))


def _held_out(prior: Prior, objective: Objective, fit: Solution) -> Array:
    """Each row's score after one Newton step towards the fit without that row."""
    block, scaling = objective.rows.collect(), objective.scaling
    design = np.column_stack([np.ones(len(block)), (block.x - scaling.centre) / scaling.scale])
    leverage = block.weights * np.einsum(
        "ij,ij->i", design @ prior.covariance(fit.expansion), design
    )
    z = scores(block.x, scaling.to_raw(fit.coef))
    rows = objective.loss.log_likelihood(z, block, 2)
    remaining = np.maximum(1 + rows.hessian[:, 0, 0] * leverage, 0.2)
    return z[:, 0] - rows.gradient[:, 0] * leverage / remaining
