"""Models of what is measured on the source, with which weighted figures are corrected."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from rareratio.base.types import Array
from rareratio.fitting.boosting import boost
from rareratio.fitting.evidence import RidgeFit, fit_evidence
from rareratio.fitting.folds import draw_folds
from rareratio.fitting.forest import Forest
from rareratio.fitting.observations import effective_sizes, left_out_change
from rareratio.numerics.functions import Function, LinearScore, chain
from rareratio.numerics.gram import doubles
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.quadratic import invert
from rareratio.numerics.rows import Block, MemoryRows, Rows
from rareratio.shift.pair import Pair
from rareratio.tables.schema import Term
from rareratio.terms.basis import Basis
from rareratio.terms.blocks import Product, is_sparse
from rareratio.terms.standard import StandardColumns
from rareratio.theory.derivatives import Derivatives

_MOST_ROWS, _MOST_CELLS = 16_000, 4_000_000
#: The noise is taken to be at least this share of the values' spread.
_LEAST_NOISE = 0.1
#: A term's mean has shifted if it is this many standard errors off.
_SHIFTED = 3.0
_FAINT_RIDGE = 4.0
_FOLDS, _LEVEL_FOLDS, _FEWEST_TREE_ROWS = 4, 20, 50
_TREES: dict[str, Any] = {
    "objective": "l2",
    "learning_rate": 0.2,
    "min_data_in_leaf": 3,
    "lambda_l2": 2.0,
}


def modelled_rows(pair: Pair, rows: Rows) -> Block:
    """A bounded sample of one side's rows, under the weights that they had. None is weightless."""
    wanted = min(len(rows), _MOST_ROWS, _MOST_CELLS // pair.source.width)
    drawn = rows.sample(wanted, wanted, pair.source.seed)
    return drawn.scaled(np.full(2, wanted / len(rows))).take(drawn.weights > 0)


def attention(sample: Block) -> Array:
    """Weights that attend to where the target lies, without the variance of the full ones."""
    return as_observations(sample, np.sqrt(sample.weights / sample.weights.mean() + 0.01))


def as_observations(sample: Block, weight: Array) -> Array:
    """These weights, scaled to add up to the independent rows that they are worth."""
    one_side = replace(sample, event=np.zeros(len(sample), bool), weight=weight)
    return weight * effective_sizes(MemoryRows(one_side))[0] / weight.sum()


def fit_chances(
    x: Array, terms: Sequence[Term], sample: Block
) -> tuple[Array, Callable[[Array], Array]]:
    """A logistic spline model of the rows' outcome: their held-out chances, and the function."""
    weight, event = as_observations(sample, sample.weights), sample["outcome"] > 0
    if event.all() or not event.any():
        return 1.0 * event, lambda x: np.full(x.shape[0], 1.0 * event[0])
    block = Block(doubles(x), event, weight, cluster=sample.cluster)
    log_odds = block.totals.log_odds
    found = fit_evidence(Basis.fit("spline", block, terms), block, TwoSampleLogistic(log_odds))
    score = found.fit.score
    return expit(found.held_out + log_odds), lambda x: expit(score(doubles(x)) + log_odds)


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """A ridge regression on splines, pairs, kernel features and the output of some `learners`.

    Those are boosted trees, and the shrunken effects of the levels of each wide category.

    The arrays describe the rows that were fitted: their terms, with the learners' held-out output;
    the derivative of the coefficients in their values; and their residuals, had their cluster been
    left out. `noise` is the standard error of one standardised coefficient.
    """

    columns: list[int]
    basis: Basis
    learners: tuple[Function, ...]
    coef: Array
    held_out_terms: Array
    solution: Array
    residuals: Array
    noise: float

    @staticmethod
    def fit(pair: Pair, sample: Block) -> "OutcomeModel":
        """From weighted source rows, whose outcome is standardised."""
        weight = attention(sample)
        values, x = sample["outcome"], doubles(sample.x[:, pair.modelled])
        block = Block(x, values > np.median(values), weight, cluster=sample.cluster)
        smooth, scaled = _smooth_fit(pair, block, values)
        basis, ridge = _with_shifted_lines(pair, smooth)
        standard = basis.standard.take(np.flatnonzero(~pair.minor[pair.modelled]))
        learnt = [
            *boosted(standard, values, block, least_gain=lambda _: 5e-3 * weight.sum(), **_TREES),
            *_level_effects(smooth, scaled),
        ]
        terms = np.column_stack([np.ones(len(block)), basis(x), *(own for _, own in learnt)])
        penalty = np.diag(np.r_[0.0, ridge, np.full(len(learnt), _LEAST_NOISE)])
        weighted = terms.T * weight
        covariance = invert(weighted @ terms + penalty)
        solution = covariance @ weighted
        errors = values - terms @ (coef := solution @ values)
        cluster = np.arange(len(block)) if sample.cluster is None else sample.cluster
        residuals = errors + left_out_change(
            terms, covariance, weight * errors, weight, cluster, 0.1
        )
        noise = (
            max(np.sqrt(weight @ residuals**2 / weight.sum()), _LEAST_NOISE) / weight.sum() ** 0.5
        )
        learners = tuple(function for function, _ in learnt)
        return OutcomeModel(pair.modelled, basis, learners, coef, terms, solution, residuals, noise)

    def predict(self, x: Array) -> Array:
        return self.terms(x) @ self.coef

    def terms(self, x: Array) -> Array:
        x = x[:, self.columns]
        learnt = [learner(x) for learner in self.learners]
        return np.column_stack([np.ones(x.shape[0]), self.basis(x), *learnt])


class _SquaredError:
    """Gaussian noise of unit variance around each row's outcome."""

    def log_likelihood(self, z: Array, block: Block, order: int) -> Derivatives:
        errors = block["outcome"] - z[:, 0]
        parts = (-(errors**2) / 2, errors[:, None], np.full((len(z), 1, 1), -1.0))
        return Derivatives(*parts[: order + 1])


def _smooth_fit(pair: Pair, block: Block, values: Array) -> tuple[RidgeFit, Block]:
    """Splines find the size of the noise and the columns that matter, and kernel terms follow.

    The rows come back with their outcome in units of that noise, as it was fitted.
    """
    basis = Basis.fit("spline", block, [pair.terms[j] for j in pair.modelled])
    first = fit_evidence(basis, block.carrying(outcome=values), _SquaredError())
    left = np.sqrt(np.average((values - first.held_out) ** 2, weights=block.weights))
    basis = basis.with_bumps(block, first.fit.basis.relevance(block, first.fit.coef[1:]))
    scaled = block.carrying(outcome=values / max(float(left), _LEAST_NOISE))
    return fit_evidence(basis, scaled, _SquaredError()).fit, scaled


def _with_shifted_lines(pair: Pair, fit: RidgeFit) -> tuple[Basis, Array]:
    """The fit's dense blocks and ridge, with a nearly free line for each shifted term.

    Both the weights and the model shrink a weak effect, so in those terms their errors multiply.
    """
    source, target = pair.source.moments, pair.target.moments
    noise = pair.encoder.scaling.scale * np.sqrt(1 / pair.source.size + 1 / pair.target.size)
    moved = (np.abs(source.mean - target.mean) > _SHIFTED * noise) & ~pair.minor
    shifted = np.flatnonzero(moved[pair.modelled])
    lines = tuple(Product("linear", (int(j),)) for j in shifted)
    kept = np.array([not is_sparse(block) for block in fit.basis.blocks], bool)
    basis = fit.basis.keeping(kept)
    ridge = np.append(fit.ridge[kept].repeat(basis.sizes), np.full(len(lines), _FAINT_RIDGE))
    return basis.plus(lines), ridge


def _level_effects(fit: RidgeFit, block: Block) -> Iterator[tuple[Function, Array]]:
    """Each wide category's part of the fit, and what the other folds make it for each row."""
    for b in np.flatnonzero(list(map(is_sparse, fit.basis.blocks))):
        alone = fit.basis.keeping(np.arange(len(fit.ridge)) == b)
        part, levels = LinearScore(0.0, fit.coef[1:][fit.basis.spans[b]], alone), alone(block.x)
        left = block["outcome"] - fit.score(block.x) + part(block.x)
        held_out = np.zeros(len(block))
        for train, held in draw_folds(np.zeros(len(block)), _LEVEL_FOLDS, 0, block.cluster):
            weights, own = block.weights[train], levels[train]
            held_out[held] = levels[held] @ (
                (weights * left[train]) @ own / (weights @ own + fit.ridge[b])
            )
        yield part, held_out


def boosted(
    standard: StandardColumns,
    values: Array,
    block: Block,
    start: Array | float = 0.0,
    **options: Any,
) -> list[tuple[Function, Array]]:
    """The mean of cross-fitted forests with each row's held-out output, if there are any."""
    if len(block) < _FEWEST_TREE_ROWS or not len(standard.scale):
        return []
    folds = draw_folds(np.zeros(len(block)), _FOLDS, 0, block.cluster)
    starts = [np.broadcast_to(start, len(block))] * len(folds)
    found = boost(standard(block.x), values, block.weights, folds, start=starts, **options)
    return [] if found is None else [(chain(standard, Forest.mean(found.forests)), found.held_out)]
