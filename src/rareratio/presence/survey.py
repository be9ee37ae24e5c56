"""The last pass of a fit: what a fitted intensity adds up to over the training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Matrix
from rareratio.numerics.gram import doubles
from rareratio.numerics.kernel_grid import column_range
from rareratio.numerics.rows import Block, Rows
from rareratio.presence.base import Niche
from rareratio.tables.schema import FEWEST_ROWS
from rareratio.terms.warps import blurred_range


@dataclass(frozen=True, eq=False)
class Survey:
    """`log_mean` is the log of the mean of g over the background.

    `log_at_events` is the weighted sum of the events' log g. `top` holds the highest log g of the
    background and of the events.
    """

    log_mean: float
    log_at_events: float
    top: Array
    niche: Niche

    @staticmethod
    def of(rows: Rows, log_intensity: Callable[[Array], Array], sample: Array) -> "Survey":
        """`sample` holds some of the rows, from which the ranges of the terms are taken."""
        parts = rows.sum(partial(_block_survey, log_intensity))
        sums, top, mass, moment, at_events = map(np.array, zip(*parts, strict=True))
        others, events = rows.totals.weight
        shares = np.exp(top[:, 0] - top[:, 0].max())
        log_mean = float(top[:, 0].max() + np.log(shares @ mass / others))
        divergence = float(shares @ moment / (shares @ mass) - log_mean)
        enough = rows.totals.count[1] >= FEWEST_ROWS  # the mean of fewer would give them away
        typical = sums.sum(axis=0) / events if enough else sample.mean(axis=0)
        low, high = _ranges(sample)
        niche = Niche(low, high, typical, divergence)
        return Survey(log_mean, float(at_events.sum()), top.max(axis=0), niche)


def _ranges(x: Matrix) -> Array:
    """The `blurred_range` of each column. That of a sparse indicator is known."""
    if not sparse.issparse(x):
        return blurred_range(x)
    ends, numeric = np.array(column_range(x)), np.unique(x.indices[x.data != 1])
    ends[:, numeric] = blurred_range(x[:, numeric].toarray())
    return ends


def _block_survey(
    log_intensity: Callable[[Array], Array], block: Block
) -> list[tuple[object, ...]]:
    if not len(block):
        return []
    x, event, weights = doubles(block.x), block.event, block.weights
    logs = np.clip(log_intensity(x), -1e100, 1e100)
    top = [logs[side].max(initial=-1e100) for side in (~event, event)]
    mass = np.exp(logs[~event] - top[0]) * weights[~event]
    sums = weights[event] @ x[event]
    return [(sums, top, mass.sum(), mass @ logs[~event], weights[event] @ logs[event])]
