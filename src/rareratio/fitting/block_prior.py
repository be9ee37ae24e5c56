"""How large each block of coefficients is likely to be, learnt from all blocks of its kind.

A block is zero, or Gaussian with a variance from a slab. The share of non-zero blocks and the
size of the slab are unknown for each kind, and are averaged out on a grid. A ridge weight then
stands in for each block's posterior, as in expectation propagation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rareratio.base.types import Array, Indices

_SIZES = np.geomspace(0.01, 20, 18)
_VARIANCES = np.append(0.0, _SIZES**2)
_SLAB_CENTRES = np.geomspace(0.04, 5, 8)
#: A block that matters at all typically moves the score by this much, give or take a factor e.
_TYPICAL_SIZE = 0.35
_SHARES = 8
#: The Bayes factor that stands for a block that was screened out.
_LEFT_OUT_EVIDENCE = 0.3
LEAST_VARIANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The prior variances at which a ridge fit acts like the posterior, for each block.

    `variance` gives the posterior mean, with `effective_df`. `wide_variance` follows
    the data as closely as the posterior does, which is what leaving a row out must undo.
    """

    variance: Array
    wide_variance: Array
    effective_df: Array


@lru_cache(maxsize=64)
def _priors(count: int) -> tuple[Array, Array]:
    """Each candidate prior over the variances, and its own log prior, for `count` blocks."""
    slabs = np.exp(-0.5 * (np.log(_SIZES / _SLAB_CENTRES[:, None]) / 0.6) ** 2)
    slabs /= slabs.sum(axis=1, keepdims=True)
    shares = np.geomspace(0.1 / count, 0.97, _SHARES).repeat(len(slabs))[:, None]
    log_prior = -0.5 * np.log(_SLAB_CENTRES / _TYPICAL_SIZE) ** 2
    priors = np.hstack([1 - shares, shares * np.tile(slabs, (_SHARES, 1))])
    return priors, np.tile(log_prior, _SHARES)


class BlockPrior:
    """The hierarchical prior for blocks of these sizes and kinds."""

    def __init__(self, sizes: Indices, kinds: Sequence[str], left_out: Mapping[str, int]) -> None:
        self._starts = np.cumsum(sizes) - sizes
        self._families = [
            (np.flatnonzero(np.array(kinds) == kind), left_out.get(kind, 0))
            for kind in dict.fromkeys(kinds)
        ]
        self._sizes = sizes

    def shrinkage(self, information: Array, gradient: Array) -> Shrinkage:
        """From the log-likelihoods ``gradient @ b - information @ b**2 / 2``, term by term."""
        gain = _VARIANCES / (1 + _VARIANCES * information[:, None])
        squares = gradient[:, None] ** 2
        fit, effective_df = (
            self._by_block(gain * squares),
            self._by_block(gain * information[:, None]),
        )
        cost = self._by_block(np.log1p(_VARIANCES * information[:, None]))
        posterior = self._posterior((fit - cost) / 2)
        by_term = posterior.repeat(self._sizes, axis=0)
        mean = (by_term * gain).sum(axis=1)
        spread = (by_term * (gain - mean[:, None]) ** 2).sum(axis=1)
        # Stein's identity: the posterior mean follows the data by the posterior variance.
        followed = self._by_block(information * (mean + gradient**2 * spread))
        variance = _variance_at((posterior * fit).sum(axis=1), fit)
        scaled = information * variance.repeat(self._sizes)
        wide = np.maximum(_variance_at(followed, effective_df), variance)
        return Shrinkage(variance, wide, self._by_block(scaled / (1 + scaled)))

    def _by_block(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts)

    def _posterior(self, log_evidence: Array) -> Array:
        evidence = np.exp(log_evidence - log_evidence.max(axis=1, keepdims=True))
        for members, unseen in self._families:
            priors, log_prior = _priors(len(members) + unseen)
            marginal = evidence[members] @ priors.T + 1e-300
            absent = np.log1p((_LEFT_OUT_EVIDENCE - 1) * (1 - priors[:, 0]))
            belief = log_prior + np.log(marginal).sum(axis=0) + unseen * absent
            evidence[members] *= (np.exp(belief - belief.max()) / marginal) @ priors
        return evidence / evidence.sum(axis=1, keepdims=True)


def _variance_at(level: Array, curves: Array) -> Array:
    """Where each row's rising curve over the grid of variances reaches that row's level."""
    rows = np.arange(len(level))
    right = np.clip((curves < level[:, None]).sum(axis=1), 1, len(_VARIANCES) - 1)
    low, high = curves[rows, right - 1], curves[rows, right]
    share = np.clip((level - low) / np.maximum(high - low, 1e-300), 0, 1)
    variance = _VARIANCES[right - 1] + share * np.diff(_VARIANCES)[right - 1]
    return np.maximum(variance, LEAST_VARIANCE)
