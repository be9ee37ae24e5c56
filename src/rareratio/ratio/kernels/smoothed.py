"""The self-tuning kernel ratios: normal scores, perhaps a Gaussian start, then corrections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from scipy.special import expit

from rareratio.base.types import Array, Indices
from rareratio.fitting.calibration import Calibration, levelled, levelled_loss
from rareratio.numerics.functions import Function, Sum, chain
from rareratio.ratio.kernels.corrections import Factor, Residuals
from rareratio.ratio.kernels.draws import FEWEST_DRAWS, Draws
from rareratio.ratio.kernels.gaussian_start import gaussian_start

#: Long tables of one or two columns are first rounded to this many values of each.
_ROUNDING_NODES = 256
_ROUNDED_FROM = 50_000
_PAIRED_COLUMNS = 6
_SWEEPS = 3
#: A start is taken as right if all the corrections to it gain less than this log likelihood.
_SLIGHT_GAIN = 2.0
#: Many parts are tried, and one may gain by luck. Unless all together gain this, the ratio is 1.
_SHIFT_GAIN = 2.5


@dataclass
class _Product:
    """A fit in progress: its factors, its log ratio at the draws, and the corrections' gain."""

    draws: Draws
    log_ratio: Array
    factors: list[Factor]
    gain: float = 0.0

    @classmethod
    def of(cls, draws: Draws, *factors: Factor) -> "_Product":
        return cls(draws, _sum_of(factors)(draws.x), list(factors))

    def residuals(self) -> Residuals:
        return Residuals(self.draws, levelled(self.log_ratio, self.draws.block))

    def sweep(self, subsets: Sequence[Sequence[int]], times: int = _SWEEPS) -> "_Product":
        """Add each correction that still gains after the better ones."""
        promising = [fit for fit in self.residuals().corrections(subsets) if fit.gain > 0]
        for position, fit in enumerate(promising):
            if position:
                residuals = self.residuals()
                fit = residuals.correction(fit.columns.tolist(), residuals.rivals(subsets))
            if fit.gain > 0:
                self.factors.append(fit)
                self.log_ratio += fit.function(self.draws.x)
                self.gain += fit.gain
        return self.sweep(subsets, times - 1) if promising and times > 1 else self

    def averaged(self, other: "_Product", share: float) -> "_Product":
        """The mean of two log ratios, with this `share` of the first."""
        if not 0.02 < share < 0.98:
            return self if share > 0.5 else other
        sides = (self, share), (other, 1 - share)
        factors = [replace(f, power=part * f.power) for fit, part in sides for f in fit.factors]
        return _Product(self.draws, share * self.log_ratio + (1 - share) * other.log_ratio, factors)

    def finished(self, capped: bool) -> tuple[list[Factor], Function]:
        """The factors and their log ratio, or no factors if together they gain too little."""
        if sum(factor.power * factor.gain for factor in self.factors) < _SHIFT_GAIN:
            return [], Sum()
        if capped:
            rows, few = self.draws.pick(_ROUNDED_FROM)
            curve = Calibration.fit(self.log_ratio[rows], few.block, held_out=False)
            return self.factors, chain(_sum_of(self.factors), curve)
        level = self.residuals().log_odds[0] - self.log_ratio[0] - self.draws.log_odds
        return self.factors, replace(_sum_of(self.factors), constant=float(level))


def _sum_of(factors: Sequence[Factor]) -> Sum:
    return Sum(tuple(f.function for f in factors), tuple(f.power for f in factors))


def fit_divided(draws: Draws, continuous: Indices) -> tuple[list[Factor], Function]:
    """A Gaussian start, corrected in single columns, pairs and then jointly while that helps.

    A start that needs correcting may do harm, so the fit is then averaged with one from no start.
    """
    if draws.sizes.min() < FEWEST_DRAWS:
        return [], Sum()
    draws = _compressed(draws)
    ranked, n_shifted = rank_columns(draws)
    singles, pairs = [[j] for j in ranked], list(combinations(ranked[:_PAIRED_COLUMNS], 2))
    start = gaussian_start(draws, continuous) if len(continuous) else None
    if start is None or not start.gain * start.power:
        fit, trusted = _Product.of(draws).sweep(singles).sweep(pairs), False
    else:
        fit = _Product.of(draws, start).sweep(singles).sweep(pairs)
        trusted = start.power == 1 and fit.gain < _SLIGHT_GAIN
        if not trusted:
            plain = _Product.of(draws).sweep(singles).sweep(pairs)
            fit = fit.averaged(plain, _share_of_start(start, fit, plain))
    fit.sweep([subset for subset in leading_subsets(ranked, n_shifted) if len(subset) > 2], 1)
    return fit.finished(capped=not trusted)


def fit_quotient(draws: Draws) -> tuple[list[Factor], Function]:
    """One ratio of two kernel density estimates, in the columns where that does best."""
    if draws.sizes.min() < FEWEST_DRAWS:
        return [], Sum()
    draws = _compressed(draws)
    best = _Product.of(draws).residuals().corrections(leading_subsets(*rank_columns(draws)))[:1]
    return _Product.of(draws, *best).finished(capped=True)


def rank_columns(draws: Draws) -> tuple[list[int], int]:
    """The columns by how much each has shifted on its own, and how many clearly have."""
    fitted = _Product.of(draws).residuals().corrections([[j] for j in range(draws.x.shape[1])])
    return [int(fit.columns[0]) for fit in fitted], sum(fit.gain > 0 for fit in fitted)


def leading_subsets(ranked: list[int], n_shifted: int) -> list[list[int]]:
    """Sets of columns worth a joint kernel: the most shifted few, all shifted ones, and all."""
    sizes = {size for size in (1, 2, 3, 5) if size <= n_shifted} | {n_shifted, len(ranked)}
    return [ranked[:size] for size in sorted(sizes - {0})]


def _compressed(draws: Draws) -> Draws:
    narrow = 1 <= draws.x.shape[1] <= 2
    return draws.rounded(_ROUNDING_NODES) if narrow and len(draws.x) > _ROUNDED_FROM else draws


def _share_of_start(start: Factor, started: _Product, plain: _Product) -> float:
    """One half if the two fits gain alike; a lead of a tenth of the gain all but decides."""
    draws = plain.draws
    scores = start.power * start.function(draws.x)
    head_start = levelled_loss(0 * scores, draws.block) - levelled_loss(scores, draws.block)
    return float(expit((head_start + started.gain - plain.gain) / (2 + 0.04 * plain.gain)))
