"""Priors on how large each block of coefficients is, for the evidence tuner.

A prior sees each block's own log-likelihood, ``gradient @ b - information @ b**2 / 2``, and answers
with the variance at which a ridge fit should stand in for that block's posterior.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np

from rareratio.base.types import Array, Indices
from rareratio.tables.schema import Term
from rareratio.terms.blocks import TermBlock, sides

_SIZES = np.geomspace(0.01, 20, 18)
_VARIANCES = np.append(0.0, _SIZES**2)
_SLAB_CENTRES, _SLAB_WIDTH = np.geomspace(0.04, 5, 8), 0.6
#: A block that matters at all typically moves the score by this much, give or take a factor e.
_TYPICAL_SIZE = 0.35
_SHARES = 8
#: The Bayes factor that stands for a block that was screened out.
_LEFT_OUT_EVIDENCE = 0.3
LEAST_VARIANCE = 1e-9


#: The variance that all terms of a kind add to a score under the dense prior, before the data.
_DENSE_VARIANCES = {
    "linear": 1.5,
    "square": 0.5,
    "pair": 0.4,
    "smooth": 0.3,
    "rough": 0.3,
    "kernel": 0.8,
}
#: How far a log variance may stray from that: for all blocks, a kind, a column and one block.
_OVERALL, _BY_KIND, _BY_COLUMN, _BY_BLOCK = 1.0, 1.5, 1.5, 1.0
_LONGEST_UPDATE = 2.0


@dataclass(frozen=True, eq=False)
class Candidates:
    """The blocks that a prior is about. One that several scores may use is listed for each.

    `left_out` counts those of each kind that were screened out. A `handicap` is what the search
    for a block has added to its log Bayes factor.
    """

    blocks: Sequence[TermBlock]
    left_out: Mapping[str, int]
    handicap: Array

    @cached_property
    def sizes(self) -> Indices:
        return np.array([block.size for block in self.blocks])

    def by_block(self, values: Array) -> Array:
        return np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes)


class Prior(Protocol):
    #: Whether a block may be dropped.
    selects: bool

    def update(self, information: Array, gradient: Array, variance: Array) -> Array:
        """Three rows: the variance that gives each block's posterior mean; a wide variance, which
        follows the data as closely as the posterior does; and the effective degrees of freedom.
        """


@lru_cache(maxsize=256)
def _priors(count: int, tilt: float) -> tuple[Array, Array]:
    """Each candidate prior over the variances, and its own log prior, for `count` blocks."""
    slabs = np.exp(-0.5 * (np.log(_SIZES / _SLAB_CENTRES[:, None]) / _SLAB_WIDTH) ** 2)
    slabs /= slabs.sum(axis=1, keepdims=True)
    shares = np.geomspace(0.1 / count, 0.97, _SHARES).repeat(len(slabs))[:, None]
    log_prior = -0.5 * np.log(_SLAB_CENTRES / _TYPICAL_SIZE) ** 2
    priors = np.hstack([1 - shares, shares * np.tile(slabs, (_SHARES, 1))])
    return priors, np.tile(log_prior, _SHARES) + tilt * np.log(shares[:, 0])


class SparsePrior:
    """A block is zero, or Gaussian with a variance from a slab.

    The share of non-zero blocks and the size of the slab are unknown for each kind, and are
    averaged out on a grid. A ridge weight then stands in for each block's posterior, as in
    expectation propagation. The share is log-uniform, times its power `tilt`: above 0, that
    expects many small effects. Steps are always expected to be few.
    """

    selects = True

    def __init__(self, candidates: Candidates, tilt: float = 0.0) -> None:
        kinds, left_out = np.array([block.kind for block in candidates.blocks]), candidates.left_out
        self._families = [
            (np.flatnonzero(kinds == kind), left_out.get(kind, 0), tilt * (kind != "step"))
            for kind in dict.fromkeys(kinds)
        ]
        self._sizes, self._by_block = candidates.sizes, candidates.by_block
        self._handicap = candidates.handicap

    def update(self, information: Array, gradient: Array, variance: Array) -> Array:
        gain = _VARIANCES / (1 + _VARIANCES * information[:, None])
        squares = gradient[:, None] ** 2
        fit, effective_df = (
            self._by_block(gain * squares),
            self._by_block(gain * information[:, None]),
        )
        cost = self._by_block(np.log1p(_VARIANCES * information[:, None]))
        posterior = self._posterior((fit - cost) / 2 - np.outer(self._handicap, _VARIANCES > 0))
        by_term = posterior.repeat(self._sizes, axis=0)
        mean = (by_term * gain).sum(axis=1)
        spread = (by_term * (gain - mean[:, None]) ** 2).sum(axis=1)
        # Stein's identity: the posterior mean follows the data by the posterior variance.
        followed = self._by_block(information * (mean + gradient**2 * spread))
        variance = _variance_at((posterior * fit).sum(axis=1), fit)
        scaled = information * variance.repeat(self._sizes)
        wide = np.maximum(_variance_at(followed, effective_df), variance)
        return np.array([variance, wide, self._by_block(scaled / (1 + scaled))])

    def _posterior(self, log_evidence: Array) -> Array:
        evidence = np.exp(log_evidence - log_evidence.max(axis=1, keepdims=True))
        for members, unseen, tilt in self._families:
            priors, log_prior = _priors(len(members) + unseen, tilt)
            marginal = evidence[members] @ priors.T + 1e-300
            absent = np.log1p((_LEFT_OUT_EVIDENCE - 1) * (1 - priors[:, 0]))
            belief = log_prior + np.log(marginal).sum(axis=0) + unseen * absent
            evidence[members] *= (np.exp(belief - belief.max()) / marginal) @ priors
        return evidence / evidence.sum(axis=1, keepdims=True)


class DensePrior:
    """No block is zero. The log variances are Gaussian, and tied within a kind and a column.

    It suits a species, which responds a little to most of its correlated columns, and often has
    just a few dozen records.
    """

    selects = False

    def __init__(self, terms: Sequence[Term], candidates: Candidates) -> None:
        blocks, self._candidates = candidates.blocks, candidates
        self._centre = np.log(self.first_variances(blocks))
        kinds = np.array([_dense_kind(block) for block in blocks])
        owners = np.unique([term.column for term in terms], return_inverse=True)[1]
        reads = np.zeros((len(blocks), owners.max() + 1))
        for row, block in zip(reads, blocks, strict=True):
            if block.kind != "kernel":
                own = [side[0] for side in sides(block)]
                row[owners[own]] = _BY_COLUMN / np.sqrt(len(own) + (block.kind == "square"))
        identity = np.array(list(map(id, blocks)))
        self._covariance = _OVERALL**2 + _BY_KIND**2 * (kinds[:, None] == kinds) + reads @ reads.T
        self._covariance += _BY_BLOCK**2 * (identity[:, None] == identity)

    @staticmethod
    def first_variances(blocks: Sequence[TermBlock]) -> Array:
        counts = Counter(map(_dense_kind, set(blocks)))
        return np.array(
            [_DENSE_VARIANCES[kind] / counts[kind] for kind in map(_dense_kind, blocks)]
        )

    def update(self, information: Array, gradient: Array, variance: Array) -> Array:
        """One step of Fisher scoring for the log variances."""
        by_block, by_term = self._candidates.by_block, variance.repeat(self._candidates.sizes)
        rest = 1 / (1 + information * by_term)
        slope = by_block(by_term * (gradient * rest) ** 2 - (1 - rest)) / 2
        # Where the variance is far too small, the expected information understates the curvature.
        curvature = by_block((1 - rest) ** 2) / 2 + np.maximum(slope, 0)
        drive = self._covariance @ slope - (np.log(variance) - self._centre)
        step = np.linalg.solve(np.eye(len(slope)) + self._covariance * curvature, drive)
        variance = variance * np.exp(step / max(1.0, np.abs(step).max() / _LONGEST_UPDATE))
        return np.array([variance, variance, by_block(1 - rest)])

    def log_density(self, variance: Array) -> float:
        """Of these variances, less that of the first ones."""
        gap = np.log(variance) - self._centre
        return float(-gap @ np.linalg.solve(self._covariance, gap) / 2)


def _dense_kind(block: TermBlock) -> str:
    return block.kind if block.kind in _DENSE_VARIANCES else "linear"


def _variance_at(level: Array, curves: Array) -> Array:
    """Where each row's rising curve over the grid of variances reaches that row's level."""
    rows = np.arange(len(level))
    right = np.clip((curves < level[:, None]).sum(axis=1), 1, len(_VARIANCES) - 1)
    low, high = curves[rows, right - 1], curves[rows, right]
    share = np.clip((level - low) / np.maximum(high - low, 1e-300), 0, 1)
    variance = _VARIANCES[right - 1] + share * np.diff(_VARIANCES)[right - 1]
    return np.maximum(variance, LEAST_VARIANCE)
