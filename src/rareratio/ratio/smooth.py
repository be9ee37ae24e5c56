"""What `LogisticRatio` and `DensityRatio` share: the rows that tune them, and the kernel stage."""

from dataclasses import replace
from functools import partial

import numpy as np

from rareratio.base.types import Array
from rareratio.fitting.evidence import Evidence, RidgeFit, fit_evidence
from rareratio.numerics.losses import Loss
from rareratio.numerics.rows import Block, MemoryRows, Rows

_TUNING_ROWS, _TUNING_CELLS = 40_000, 4_000_000
#: In standard errors.
_CLEAR_EFFECT = 2.5


def observations(rows: Rows, *, small_counts: bool = False) -> Rows:
    """Rows whose weights say how much evidence each one is, which tuning has to know.

    The counts of a frequency table become repeated rows, and with `small_counts` so do any whole
    numbers that average at most 5. Other weights are sampling weights in arbitrary units: each
    side's are rescaled to sum to its effective sample size.
    """
    if rows.preview(1).weight is None:
        return rows
    totals = rows.totals.weight
    if len(rows) <= _TUNING_ROWS:
        table = rows.sample(len(rows), len(rows))
        whole = (table.weights % 1 == 0).all()
        if whole and ((small_counts and table.weights.mean() <= 5) or _is_tabulated(table)):
            return MemoryRows(_repeated(table, totals))
    return rows.map(partial(_rescaled, 1 / (totals * rows.sum(partial(_squared_shares, totals)))))


def _is_tabulated(table: Block) -> bool:
    """Whether no row occurs twice on one side, while most of a side's rows occur on the other."""
    cell = np.unique(table.x, axis=0, return_inverse=True)[1].ravel()
    if np.bincount(2 * cell + table.event).max() > 1:
        return False
    return bool(2 * (np.bincount(cell) == 2).sum() > np.bincount(table.event).min())


def _repeated(table: Block, totals: Array) -> Block:
    """Each row as often as its weight says, thinned evenly where that would be too many."""
    thinning = np.minimum(1, 5 * _TUNING_ROWS / totals)[table.event.astype(np.intp)]
    copies = np.diff(np.round(np.cumsum(table.weights * thinning)), prepend=0).astype(np.intp)
    return replace(table, weight=None).take(np.arange(len(table)).repeat(copies))


def _squared_shares(totals: Array, block: Block) -> Array:
    side = block.event.astype(np.intp)
    return np.bincount(side, (block.weights / totals[side]) ** 2, minlength=2).astype(float)


def _rescaled(factors: Array, block: Block) -> Block:
    return replace(block, weight=block.weights * factors[block.event.astype(np.intp)])


def bounded_sample(rows: Rows, most: int, seed: int) -> Block:
    """About `most` rows at most, shared as evenly as the two sides allow, at their own weights."""
    counts = rows.totals.count
    sizes = np.minimum(counts, np.maximum(most // 2, most - counts[::-1]))
    sample = rows.sample(int(sizes[1]), int(sizes[0]), seed)
    sample = _rescaled(sizes / counts, replace(sample, x=np.asarray(sample.x, float)))
    return replace(sample, weight=None) if np.allclose(sample.weights, 1) else sample


def tuning_sample(rows: Rows, n_terms: int, seed: int) -> Block:
    """The rows that the basis and its ridge weights are learnt from."""
    most = int(np.clip(_TUNING_CELLS // max(n_terms, 1), 10_000, _TUNING_ROWS))
    return bounded_sample(rows, most, seed)


def log_prior_odds(rows: Rows | Block) -> float:
    """The log of the target's total weight over the source's."""
    source, target = (MemoryRows(rows) if isinstance(rows, Block) else rows).totals.weight
    return float(np.log(target / source))


def add_kernel(fit: RidgeFit, sample: Block, loss: Loss, seed: int) -> Evidence:
    """Refit with kernel features too, on the columns that `fit` found relevant."""
    relevance = fit.basis.relevance(sample, fit.coef[1:])
    source, target = np.bincount(sample.event, sample.weights)
    # A metric that follows chance effects would leak the labels into the held-out scores.
    doubtful = relevance < _CLEAR_EFFECT * np.sqrt(1 / source + 1 / target)
    if doubtful.any():
        relevance[doubtful] = relevance[doubtful].mean()
    return fit_evidence(fit.basis.with_bumps(sample, relevance, seed), sample, loss, fit)
