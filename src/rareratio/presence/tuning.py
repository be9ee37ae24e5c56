"""Ridge weights for an intensity, learnt from the marginal likelihood.

A species responds a little to most of its correlated columns, and often has a few dozen records,
so no term is selected. Each block of terms has a Gaussian prior, whose log variance is itself
Gaussian, and tied to those of the same kind and of the same column.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import special

from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.newton import MOST_NEWTON_COEFFICIENTS, Solution
from rareratio.numerics.objective import Expansion, Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.quadratic import invert
from rareratio.numerics.rows import Block
from rareratio.numerics.solver import minimise
from rareratio.tables.schema import Term
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import Product
from rareratio.terms.standard import balanced_weights

#: The variance that all terms of a kind add to a score, before the data are seen.
_VARIANCES = {"linear": 1.5, "square": 0.5, "pair": 0.4, "smooth": 0.3, "rough": 0.3, "kernel": 0.8}
#: How far a log variance may stray from that: for all blocks, a kind, a column and one block.
_OVERALL, _BY_KIND, _BY_COLUMN, _BY_BLOCK = 1.0, 1.5, 1.5, 1.0
_ROUNDS, _UPDATES, _LONGEST_UPDATE = 2, 3, 2.0
#: In a kernel's distances, an indicator counts for this share of a numeric column.
_INDICATOR_RELEVANCE = 0.125
_LEAST_BELIEF = 1e-3
_MOST_PAIRED_COLUMNS = 16


def dense_basis(kind: str, sample: Block, terms: Sequence[Term], members: Mask, seed: int) -> Basis:
    """The shared basis, as suits a prior that selects nothing. Each group gets its own kernel."""
    basis = Basis.fit(kind, sample, terms)
    if basis.left_out.get("pair"):
        basis = _with_unscreened_pairs(basis, sample, terms)
    if kind == "kernel":
        relevance = np.array([_INDICATOR_RELEVANCE if term.is_indicator else 1 for term in terms])
        for own in np.unique(members, axis=0):
            basis = basis.with_bumps(sample, own * relevance, seed)
    return basis


def _with_unscreened_pairs(basis: Basis, sample: Block, terms: Sequence[Term]) -> Basis:
    """Pairs that the events picked would all look real: take all pairs of numbers, or none."""
    numeric = [j for j, term in enumerate(terms) if not term.is_indicator]
    pairs = combinations(numeric, 2) if len(numeric) <= _MOST_PAIRED_COLUMNS else ()
    z, weights = basis.standard(sample.x), balanced_weights(sample)
    others = (block for block in basis.blocks if block.kind != "pair")
    return replace(basis, blocks=(*others, *(Product.fit(z, weights, *pair) for pair in pairs)))


def saturation(events: float, others: float) -> float:
    """The level of the logistic loss. Few events need efficiency; many can afford robustness.

    Beyond the ratio of the two counts, it would take the background's noise for signal.
    """
    return float(np.clip(min(400, others) / events, 1, 8))


@dataclass(frozen=True, eq=False)
class Prior:
    """Gaussian slopes, with a `variance` for each block of the basis."""

    basis: Basis
    members: Mask
    variance: Array

    @staticmethod
    def first(basis: Basis, members: Mask) -> "Prior":
        counts = Counter(block.kind for block in basis.blocks)
        variance = [_VARIANCES[block.kind] / counts[block.kind] for block in basis.blocks]
        return Prior(basis, members, np.array(variance))

    @property
    def penalty(self) -> Penalty:
        return Penalty.on_slopes(self.members, l2=1 / self.variance.repeat(self.basis.sizes))


def tune(
    prior: Prior, objective: Objective, terms: Sequence[Term], start: Array
) -> tuple[Penalty, Array]:
    """The learnt penalty, and coefficients near its optimum."""
    if not 0 < prior.members.sum() < MOST_NEWTON_COEFFICIENTS - len(start):
        return prior.penalty, start
    centre, spread = np.log(prior.variance), _spread(prior.basis, terms)
    fit = minimise(objective, prior.penalty, start, tolerance=1.0, warm=True)
    for _ in range(_ROUNDS):
        for _ in range(_UPDATES if fit.hessian.size else 0):
            prior = _updated(prior, fit.expansion, centre, spread)
        fit = minimise(objective, prior.penalty, fit, tolerance=0.3)
    if len(start) == 1:
        # However small the variances get, they fit some noise. So weigh the flat start too.
        gap = np.log(prior.variance) - centre
        log_odds = objective.value(start) + _log_evidence(fit, prior.penalty)
        belief = special.expit(log_odds - gap @ np.linalg.solve(spread, gap) / 2)
        prior = replace(prior, variance=prior.variance * max(belief, _LEAST_BELIEF))
    return prior.penalty, fit.coef


def _log_evidence(fit: Solution, penalty: Penalty) -> float:
    """Laplace's approximation to the likelihood of one score, with its slopes integrated out."""
    ridge = penalty.l2[fit.expansion.selected]
    volume = np.linalg.slogdet(fit.hessian + np.diag(ridge))[1] - np.log(ridge[1:]).sum()
    return float(-fit.penalised - (volume - np.log(abs(fit.hessian[0, 0]) + 1e-300)) / 2)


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
    covariance, root = invert(here.hessian + np.diag(ridge)), np.sqrt(ridge)
    mean = coef - covariance @ (here.gradient[here.selected] + ridge * coef)
    explained = np.eye(len(root)) - covariance * root * root[:, None]
    blocks = np.arange(len(centre))
    owner = np.append(-1, blocks.repeat(prior.basis.sizes))[here.selected.nonzero()[1]]
    by_block = (blocks[:, None] == owner) / 1.0
    slope = by_block @ (ridge * mean**2 - explained.diagonal()) / 2
    # Where the variance is far too small, the expected information understates the curvature.
    information = by_block @ explained**2 @ by_block.T / 2 + np.diag(np.maximum(slope, 0))
    gradient = spread @ slope - (np.log(prior.variance) - centre)
    step = np.linalg.solve(np.eye(len(centre)) + spread @ information, gradient)
    step /= max(1.0, np.abs(step).max() / _LONGEST_UPDATE)
    return replace(prior, variance=prior.variance * np.exp(step))
