"""The target's mean of a quantity that is measured on the source alone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

from rareratio.base.display import format_value
from rareratio.base.threads import single_threaded_blas
from rareratio.base.types import Array
from rareratio.features.bases import Basis
from rareratio.features.moments import Moments
from rareratio.features.term_blocks import Product
from rareratio.fitting.evidence import RidgeFit, fit_evidence
from rareratio.numerics.rows import Block
from rareratio.shift.pair import Pair, PerRow
from rareratio.shift.weights import Weights
from rareratio.theory.derivatives import Derivatives

_MOST_ROWS, _MOST_CELLS = 16_000, 4_000_000
#: The outcome model takes the noise to be at least this share of the values' spread.
_LEAST_NOISE = 0.1
#: A mean has shifted if it is this many standard errors off. Its line then gets this faint ridge.
_SHIFTED, _FAINT_RIDGE = 3.0, 4.0


@dataclass(frozen=True)
class TargetMean:
    """An estimate of a mean in the target, with an interval from `low` to `high`.

    `source_mean` is the plain mean of the same values, before any weighting.
    """

    estimate: float
    low: float
    high: float
    standard_error: float
    confidence: float
    source_mean: float

    def __repr__(self) -> str:
        shown = (self.estimate, self.low, self.high, self.source_mean)
        estimate, low, high, source = map(format_value, shown)
        return f"{estimate} ({100 * self.confidence:g}% interval {low} to {high}; source {source})"


class _SquaredError:
    """Gaussian noise of unit variance. A row's offset is minus its value."""

    def log_likelihood(self, z: Array, block: Block, order: int) -> Derivatives:
        parts = (-(z[:, 0] ** 2) / 2, -z, np.full((len(z), 1, 1), -1.0))
        return Derivatives(*parts[: order + 1])


def target_mean(
    pair: Pair, weights: Weights, values: PerRow, confidence: float, *, doubly_robust: bool
) -> TargetMean:
    """The weighted mean, corrected by a model of the values if `doubly_robust`.

    The corrected mean is insensitive to errors in the weights to first order, so its standard
    error allows for their being estimated. The plain mean's interval adds the correction.
    """
    moments, fractional = pair.source.carrying(values=values).sum(_value_moments)
    centre, spread = float(moments.mean[0]), float(moments.sd[0])
    plain = estimate = centre
    error, freedom = 0.0, np.inf
    if not moments.constant[0]:
        with single_threaded_blas():
            plain, estimate, error, freedom = _corrected(pair, weights, (values - centre) / spread)
        plain, estimate, error = centre + spread * plain, centre + spread * estimate, spread * error
    quantile = float(stats.t.ppf((1 + confidence) / 2, freedom))
    low, high = estimate - quantile * error, estimate + quantile * error
    if not fractional:
        estimate = min(max(estimate, 0.0), 1.0)
        variance = estimate * (1 - estimate)
        size = variance / error**2 if variance and error else weights.effective_size
        low, high = _wilson(estimate, size, quantile)
    if not doubly_robust:
        estimate, low, high = plain, low + min(plain - estimate, 0), high + max(plain - estimate, 0)
    return TargetMean(estimate, low, high, error, confidence, centre)


def _value_moments(block: Block) -> tuple[Moments, int]:
    """The moments of the values, and how many are other than 0 and 1."""
    assert block.offset is not None
    values = block.offset
    others = int(np.count_nonzero((values != 0) & (values != 1)))
    return Moments.of_block(Block(values[:, None], block.event)), others


def _wilson(share: float, size: float, quantile: float) -> tuple[float, float]:
    """An interval for a share that stays within 0 and 1, and is not empty at either."""
    pull = quantile**2 / size
    half = float(np.sqrt(pull * share * (1 - share) + pull**2 / 4))
    return max(0.0, (share + pull / 2 - half) / (1 + pull)), (share + pull / 2 + half) / (1 + pull)


def _corrected(pair: Pair, weights: Weights, values: PerRow) -> tuple[float, float, float, float]:
    """The plain and the corrected mean, with the standard error and its degrees of freedom."""
    rows, size = pair.source.carrying(weights.values, values), len(pair.source)
    wanted = min(size, _MOST_ROWS, _MOST_CELLS // max(len(pair.modelled), 1))
    drawn = rows.sample(0, wanted, pair.source.seed)
    drawn = replace(drawn, weight=drawn.weights * wanted / size)  # the weights as they were
    model = _OutcomeModel.fit(pair, drawn)
    source, target, fitted = (
        _Sums(*sums)
        for sums in (
            rows.sum(model.sums),
            pair.target.carrying().sum(model.sums),
            model.sums(drawn),
        )
    )
    n_target, plain = len(pair.target), source.values / size
    gap = target.terms / n_target - source.terms / size
    spread = target.squared_predictions / n_target - (target.terms @ model.coef / n_target) ** 2
    # The estimate is linear in the values: a row that was fitted also acts through the model.
    influence = (drawn.weights / size + gap @ model.solution) * model.held_out_residuals
    not_fitted = (source.squared_errors - fitted.squared_errors) / size**2
    variance = float(influence @ influence + max(not_fitted, 0) + max(float(spread), 0) / n_target)
    freedom = 2 * variance**2 / max(float((influence**4).sum()), 1e-300)
    return plain, float(plain + gap @ model.coef), variance**0.5, max(freedom, 2.0)


class _Sums(NamedTuple):
    """Weighted sums over rows. An error is weighted before it is squared."""

    terms: Array
    squared_predictions: float
    values: float
    squared_errors: float


@dataclass(frozen=True, eq=False)
class _OutcomeModel:
    """A ridge regression of the values on splines, pairs and kernel features of the columns."""

    columns: list[int]
    basis: Basis
    coef: Array
    #: The derivative of the coefficients in the values of the rows that were fitted.
    solution: Array
    held_out_residuals: Array

    @staticmethod
    def fit(pair: Pair, sample: Block) -> "_OutcomeModel":
        assert sample.offset is not None
        # Attend to where the target lies, without the variance of the full weights.
        attention = np.sqrt(sample.weights + 0.01)
        attention *= attention.sum() / (attention @ attention)
        values, x = sample.offset, np.asarray(sample.x[:, pair.modelled], float)
        block = Block(x, values > np.median(values), attention)
        basis = Basis.fit("spline", block, [pair.terms[j] for j in pair.modelled])
        fit, noise = _fit_in_noise_units(basis, block, values, 1.0)
        relevance = fit.basis.relevance(block, fit.coef[1:])
        fit, _ = _fit_in_noise_units(basis.with_bumps(block, relevance), block, values, noise)
        basis, ridge = _with_shifted_lines(pair, fit)
        terms = np.column_stack([np.ones(len(x)), basis.transform(x)])
        weighted = terms.T * attention
        solution = linalg.solve(weighted @ terms + np.diag(ridge), weighted, assume_a="pos")
        coef, leverage = solution @ values, np.einsum("ij,ji->i", terms, solution)
        residuals = (values - terms @ coef) / np.maximum(1 - leverage, 0.1)
        return _OutcomeModel(pair.modelled, basis, coef, solution, residuals)

    def terms(self, x: Array) -> Array:
        return np.column_stack([np.ones(len(x)), self.basis.transform(x[:, self.columns])])

    def sums(self, block: Block) -> _Sums:
        terms, weights = self.terms(block.x), block.weights
        predicted = terms @ self.coef
        values = predicted if block.offset is None else block.offset
        errors = weights * (values - predicted)
        totals = weights @ predicted**2, weights @ values, errors @ errors
        return _Sums(weights @ terms, *map(float, totals))


def _with_shifted_lines(pair: Pair, fit: RidgeFit) -> tuple[Basis, Array]:
    """The fit's basis and ridge, with a nearly free line for each term whose mean has shifted.

    Both the weights and the model shrink a weak effect, so in those terms their errors multiply.
    """
    source, target = pair.source.moments, pair.target.moments
    noise = pair.encoder.scaling.scale * np.sqrt(1 / len(pair.source) + 1 / len(pair.target))
    shifted = np.flatnonzero((np.abs(source.mean - target.mean) > _SHIFTED * noise)[pair.modelled])
    lines = tuple(Product("linear", (int(j),)) for j in shifted)
    ridge = np.r_[0.0, fit.ridge.repeat(fit.basis.sizes), np.full(len(lines), _FAINT_RIDGE)]
    return replace(fit.basis, blocks=fit.basis.blocks + lines), ridge


def _fit_in_noise_units(
    basis: Basis, block: Block, values: Array, noise: float
) -> tuple[RidgeFit, float]:
    """A fit that takes the noise as known, and the noise that it leaves."""
    evidence = fit_evidence(basis, replace(block, offset=-values / noise), _SquaredError())
    left = np.average((values - noise * evidence.held_out) ** 2, weights=block.weights)
    return evidence.fit, max(float(np.sqrt(left)), _LEAST_NOISE)
