"""A model of what is measured on the source, with which a weighted mean is corrected."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from rareratio.base.types import Array
from rareratio.features.bases import Basis
from rareratio.features.term_blocks import Product
from rareratio.fitting.evidence import RidgeFit, fit_evidence
from rareratio.numerics.rows import Block
from rareratio.ratio.ensemble.forest import Forest
from rareratio.shift.pair import Pair
from rareratio.theory.derivatives import Derivatives

#: The noise is taken to be at least this share of the values' spread.
_LEAST_NOISE = 0.1
#: A term's mean has shifted if it is this many standard errors off.
_SHIFTED = 3.0
_FAINT_RIDGE = 4.0
_FOLDS, _FEWEST_TREE_ROWS, _MOST_TREES = 4, 50, 200
_TREES: dict[str, Any] = {
    "objective": "l2",
    "num_leaves": 8,
    "learning_rate": 0.2,
    "min_data_in_leaf": 3,
    "lambda_l2": 2.0,
    "feature_pre_filter": False,
    "use_missing": False,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """A ridge regression on splines, pairs, kernel features and the output of boosted trees.

    The arrays describe the rows that were fitted: their terms, with the trees' held-out output;
    the derivative of the coefficients in their values; and their leave-one-out residuals.
    """

    columns: list[int]
    basis: Basis
    forests: tuple[Forest, ...]
    coef: Array
    held_out_terms: Array
    solution: Array
    residuals: Array

    @staticmethod
    def fit(pair: Pair, sample: Block) -> "OutcomeModel":
        """From weighted source rows, whose offsets are the values, standardised."""
        assert sample.offset is not None
        # Attend to where the target lies, without the variance of the full weights.
        attention = np.sqrt(sample.weights + 0.01)
        attention *= attention.sum() / (attention @ attention)
        values, x = sample.offset, np.asarray(sample.x[:, pair.modelled], float)
        block = Block(x, values > np.median(values), attention)
        basis, ridge = _with_shifted_lines(pair, _smooth_fit(pair, block, values))
        forests, trees = _boosted(basis.standard(x), values, attention)
        terms = np.column_stack([np.ones(len(x)), basis.transform(x), *trees])
        penalty = np.diag(np.r_[0.0, ridge, np.full(len(trees), _LEAST_NOISE)])
        weighted = terms.T * attention
        solution = linalg.cho_solve(linalg.cho_factor(weighted @ terms + penalty), weighted)
        coef, leverage = solution @ values, np.einsum("ij,ji->i", terms, solution)
        residuals = (values - terms @ coef) / np.maximum(1 - leverage, 0.1)
        return OutcomeModel(pair.modelled, basis, forests, coef, terms, solution, residuals)

    def terms(self, x: Array) -> Array:
        x = x[:, self.columns]
        trees = [forest(self.basis.standard(x)) for forest in self.forests]
        return np.column_stack([np.ones(len(x)), self.basis.transform(x), *trees])


class _SquaredError:
    """Gaussian noise of unit variance. A row's offset is minus its value."""

    def log_likelihood(self, z: Array, block: Block, order: int) -> Derivatives:
        parts = (-(z[:, 0] ** 2) / 2, -z, np.full((len(z), 1, 1), -1.0))
        return Derivatives(*parts[: order + 1])


def _smooth_fit(pair: Pair, block: Block, values: Array) -> RidgeFit:
    """Splines find the size of the noise and the columns that matter, and kernel terms follow."""
    basis = Basis.fit("spline", block, [pair.terms[j] for j in pair.modelled])
    first = fit_evidence(basis, replace(block, offset=-values), _SquaredError())
    left = np.sqrt(np.average((values - first.held_out) ** 2, weights=block.weights))
    basis = basis.with_bumps(block, first.fit.basis.relevance(block, first.fit.coef[1:]))
    scaled = replace(block, offset=-values / max(float(left), _LEAST_NOISE))
    return fit_evidence(basis, scaled, _SquaredError()).fit


def _with_shifted_lines(pair: Pair, fit: RidgeFit) -> tuple[Basis, Array]:
    """The fit's basis and ridge, with a nearly free line for each term whose mean has shifted.

    Both the weights and the model shrink a weak effect, so in those terms their errors multiply.
    """
    source, target = pair.source.moments, pair.target.moments
    noise = pair.encoder.scaling.scale * np.sqrt(1 / len(pair.source) + 1 / len(pair.target))
    shifted = np.flatnonzero((np.abs(source.mean - target.mean) > _SHIFTED * noise)[pair.modelled])
    lines = tuple(Product("linear", (int(j),)) for j in shifted)
    ridge = np.append(fit.ridge.repeat(fit.basis.sizes), np.full(len(lines), _FAINT_RIDGE))
    return replace(fit.basis, blocks=fit.basis.blocks + lines), ridge


def _boosted(z: Array, values: Array, weights: Array) -> tuple[tuple[Forest, ...], list[Array]]:
    """The mean of cross-fitted forests with each row's held-out output, or neither."""
    if len(z) < _FEWEST_TREE_ROWS or not z.shape[1]:
        return (), []
    import lightgbm

    fold = np.random.default_rng(0).permutation(len(z)) % _FOLDS
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(_FOLDS)]
    found: dict[str, Any] = lightgbm.cv(
        _TREES,
        lightgbm.Dataset(z, values, weight=weights, init_score=np.zeros(len(z)), params=_TREES),
        _MOST_TREES,
        folds=folds,
        callbacks=[lightgbm.early_stopping(5, verbose=False, min_delta=1e-3)],
        return_cvbooster=True,
    )
    dumps = (booster.model_to_string() for booster in found["cvbooster"].boosters)
    forests = [Forest.from_lightgbm(dump, _TREES["num_leaves"]) for dump in dumps]
    held_out = np.empty(len(z))
    for forest, (_, rows) in zip(forests, folds, strict=True):
        held_out[rows] = forest(z[rows])
    return (Forest.mean(forests),), [held_out]
