"""The self-tuning kernel ratios: normal scores, perhaps a Gaussian start, then corrections."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import expit

from rareratio.base.types import Array, Indices
from rareratio.ratio.kernels.corrections import Correction, Residuals
from rareratio.ratio.kernels.draws import Draws
from rareratio.ratio.kernels.gaussian_start import GaussianStart
from rareratio.ratio.kernels.odds import (
    FEWEST_DRAWS,
    balance,
    constant_of,
    logistic_loss,
    supported_ceiling,
)

#: Long tables of one or two columns are first rounded to this many values of each.
_ROUNDING_NODES = 256
_ROUNDED_FROM = 50_000
_PAIRED_COLUMNS = 6
_SWEEPS = 3
_NO_CEILING = 1e3
#: A start is taken as right if all the corrections to it gain less than this log likelihood.
_SLIGHT_GAIN = 2.0
#: Many parts are tried, and one may gain by luck. Unless all together gain this, the ratio is 1.
_SHIFT_GAIN = 2.5


@dataclass(frozen=True, eq=False)
class SmoothedRatio:
    """A log ratio of scores: a start and corrections, each with a weight, under a ceiling."""

    parts: tuple[GaussianStart | Correction, ...] = ()
    weights: tuple[float, ...] = ()
    ceiling: float = _NO_CEILING
    constant: float = 0.0

    def __call__(self, scores: Array) -> Array:
        total = np.zeros(len(scores))
        for part, weight in zip(self.parts, self.weights, strict=True):
            total += weight * part(scores)
        return total.clip(max=self.ceiling) + self.constant


@dataclass
class _Chain:
    """A fit in progress: its parts, its log ratio at the draws, and the corrections' gain."""

    draws: Draws
    log_ratio: Array
    parts: list[GaussianStart | Correction]
    weights: list[float]
    gain: float = 0.0

    @classmethod
    def of(cls, draws: Draws, *parts: GaussianStart | Correction) -> "_Chain":
        log_ratio = sum((part(draws.x) for part in parts), np.zeros(len(draws.x)))
        return cls(draws, log_ratio, list(parts), [1.0] * len(parts))

    def residuals(self) -> Residuals:
        return Residuals(self.draws, balance(self.draws, self.log_ratio))

    def sweep(self, subsets: Sequence[Sequence[int]], times: int = _SWEEPS) -> "_Chain":
        """Add each correction that still gains after the better ones."""
        promising = [fit for fit in self.residuals().corrections(subsets) if fit.gain > 0]
        for position, fit in enumerate(promising):
            if position:
                residuals = self.residuals()
                fit = residuals.correction(fit.columns.tolist(), residuals.rivals(subsets))
            if fit.gain > 0:
                self.parts.append(fit)
                self.weights.append(1.0)
                self.log_ratio += fit(self.draws.x)
                self.gain += fit.gain
        return self.sweep(subsets, times - 1) if promising and times > 1 else self

    def averaged(self, other: "_Chain", share: float) -> "_Chain":
        """The mean of two log ratios, with this `share` of the first."""
        if not 0.02 < share < 0.98:
            return self if share > 0.5 else other
        weights = [share * w for w in self.weights] + [(1 - share) * w for w in other.weights]
        log_ratio = share * self.log_ratio + (1 - share) * other.log_ratio
        return _Chain(self.draws, log_ratio, self.parts + other.parts, weights)

    def finished(self, capped: bool) -> SmoothedRatio:
        if (
            sum(w * part.gain for w, part in zip(self.weights, self.parts, strict=True))
            < _SHIFT_GAIN
        ):
            return SmoothedRatio()
        ceiling = supported_ceiling(self.draws, self.log_ratio) if capped else _NO_CEILING
        constant = constant_of(self.draws, self.log_ratio.clip(max=ceiling))
        return SmoothedRatio(tuple(self.parts), tuple(self.weights), ceiling, constant)


def fit_divided(draws: Draws, continuous: Indices) -> SmoothedRatio:
    """A Gaussian start, corrected in single columns, pairs and then jointly while that helps.

    A start that needs correcting may do harm, so the fit is then averaged with one from no start.
    """
    if draws.sizes.min() < FEWEST_DRAWS:
        return SmoothedRatio()
    draws = _compressed(draws)
    ranked, n_shifted = rank_columns(draws)
    singles, pairs = [[j] for j in ranked], list(combinations(ranked[:_PAIRED_COLUMNS], 2))
    start = GaussianStart.fit(draws, continuous) if len(continuous) else None
    if start is None or not start.gain * start.power:
        chain, trusted = _Chain.of(draws).sweep(singles).sweep(pairs), False
    else:
        chain = _Chain.of(draws, start).sweep(singles).sweep(pairs)
        trusted = start.power == 1 and chain.gain < _SLIGHT_GAIN
        if not trusted:
            plain = _Chain.of(draws).sweep(singles).sweep(pairs)
            chain = chain.averaged(plain, _share_of_start(start, chain, plain))
    chain.sweep([subset for subset in leading_subsets(ranked, n_shifted) if len(subset) > 2], 1)
    return chain.finished(capped=not trusted)


def fit_quotient(draws: Draws) -> SmoothedRatio:
    """One ratio of two kernel density estimates, in the columns where that does best."""
    if draws.sizes.min() < FEWEST_DRAWS:
        return SmoothedRatio()
    draws = _compressed(draws)
    best = _Chain.of(draws).residuals().corrections(leading_subsets(*rank_columns(draws)))[:1]
    return _Chain.of(draws, *best).finished(capped=True)


def rank_columns(draws: Draws) -> tuple[list[int], int]:
    """The columns by how much each has shifted on its own, and how many clearly have."""
    fitted = _Chain.of(draws).residuals().corrections([[j] for j in range(draws.x.shape[1])])
    return [int(fit.columns[0]) for fit in fitted], sum(fit.gain > 0 for fit in fitted)


def leading_subsets(ranked: list[int], n_shifted: int) -> list[list[int]]:
    """Sets of columns worth a joint kernel: the most shifted few, all shifted ones, and all."""
    sizes = {size for size in (1, 2, 3, 5) if size <= n_shifted} | {n_shifted, len(ranked)}
    return [ranked[:size] for size in sorted(sizes - {0})]


def _compressed(draws: Draws) -> Draws:
    narrow = 1 <= draws.x.shape[1] <= 2
    return draws.rounded(_ROUNDING_NODES) if narrow and len(draws.x) > _ROUNDED_FROM else draws


def _share_of_start(start: GaussianStart, started: _Chain, plain: _Chain) -> float:
    """One half if the two fits gain alike; a lead of a tenth of the gain all but decides."""
    draws = plain.draws
    head_start = logistic_loss(draws, 0 * plain.log_ratio) - logistic_loss(draws, start(draws.x))
    return float(expit((head_start + started.gain - plain.gain) / (2 + 0.04 * plain.gain)))
