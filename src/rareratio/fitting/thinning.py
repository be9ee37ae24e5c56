"""The bounded samples that models are tuned on."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from rareratio.base.types import Array
from rareratio.numerics.gram import doubles
from rareratio.numerics.hashing import RowKeys
from rareratio.numerics.rows import Block, Rows, thin

_TUNING_ROWS, _TUNING_CELLS = 40_000, 4_000_000
_DISTINCT_CELLS, _DISTINCT_DRAWN, _DISTINCT_ROWS = 10_000_000, (20_000, 300_000), 12_000


def bounded_sample(rows: Rows, most: int, seed: int) -> Block:
    """About `most` rows at most, shared as evenly as the two sides allow, at their own weights."""
    counts = rows.totals.count
    sizes = np.minimum(counts, np.maximum(most // 2, most - counts[::-1]))
    sample = rows.sample(int(sizes[1]), int(sizes[0]), seed)
    sample = replace(sample, x=sample.x.astype(float, copy=False)).scaled(sizes / counts)
    return replace(sample, weight=None) if np.allclose(sample.weights, 1) else sample


def tuning_sample(rows: Rows, n_terms: int, seed: int) -> Block:
    """The rows that the basis and its ridge weights are learnt from."""
    most = int(np.clip(_TUNING_CELLS // max(n_terms, 1), 10_000, _TUNING_ROWS))
    return bounded_sample(rows, most, seed)


def distinct_sample(rows: Rows, width: int, seed: int) -> tuple[Block, bool]:
    """Distinct rows, weighted to stand for all rows, and whether they do so exactly.

    It is the same however often the rows repeat.
    """
    most = int(np.clip(_DISTINCT_CELLS // max(width, 1), *_DISTINCT_DRAWN))
    drawn = rows.sample(most, most, seed)
    distinct = merged(drawn)
    sample = thinned(distinct, _DISTINCT_ROWS, _DISTINCT_ROWS)
    return sample, len(drawn) == len(rows) and len(sample) == len(distinct)


def thinned(block: Block, events: int, others: int) -> Block:
    """At most so many rows of each side, evenly spread by weight, that keep its total weight."""
    parts = []
    for side, most in (block.take(block.event), events), (block.take(~block.event), others):
        rows, weight = thin(side.weights, most)
        parts.append(replace(side.take(rows), weight=weight))
    return Block.join(parts)


def independent_draws(block: Block) -> Block:
    """As many unweighted rows of each side as it weighs, spread over its clusters by weight."""
    if block.cluster is not None:
        block = block.take(np.argsort(block.cluster, kind="stable"))
    reach = np.empty(len(block))
    for side in block.event, ~block.event:
        reach[side] = np.diff(np.ceil(np.cumsum(block.weights[side]) - 0.5**0.5), prepend=0)
    return replace(block, weight=None, cluster=None).take(
        np.arange(len(block)).repeat(reach.astype(int))
    )


def merged(block: Block) -> Block:
    """The distinct rows of the events and then of the rest, each with the weight of its copies."""
    distinct, totals = tally(block)
    side, rows = np.nonzero(totals)
    return Block(distinct[rows], side == 0, totals[side, rows])


def tally(block: Block) -> tuple[Array, Array]:
    """The distinct rows, and their total weight among the events and among the other rows.

    They are sorted along an oblique line, so neither their order nor their units matter.
    """
    x = doubles(block.x)
    order, starts = np.argsort(RowKeys.over(x)(x)), np.arange(len(block)) == 0
    if is_sparse := sparse.issparse(x):
        starts[1:] = (x[order[1:]] != x[order[:-1]]).sum(axis=1) > 0
    for column in () if is_sparse else x.T:
        starts[1:] |= np.diff(column[order]) != 0
    place, count = np.cumsum(starts) - 1, int(starts.sum())
    totals = np.bincount(place + count * ~block.event[order], block.weights[order], 2 * count)
    distinct = x[order[starts]] if is_sparse else x.T.take(order[starts], axis=1).T
    return distinct, totals.reshape(2, -1).astype(float)
