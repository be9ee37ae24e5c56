"""A bounded sample to tune on, which is the same however often the background's rows repeat."""

from dataclasses import replace

import numpy as np

from rareratio.base.types import Array, Indices
from rareratio.numerics.rows import Block, Rows

_MOST_CELLS, _FEWEST_ROWS, _MOST_ROWS = 10_000_000, 20_000, 300_000
_TUNING_EVENTS, _TUNING_OTHERS = 10_000, 12_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def tuning_sample(rows: Rows, width: int, seed: int) -> tuple[Block, bool]:
    """Distinct rows, weighted to stand for all rows, and whether they do so exactly."""
    most = int(np.clip(_MOST_CELLS // max(width, 1), _FEWEST_ROWS, _MOST_ROWS))
    drawn = rows.sample(most, most, seed)
    sides = [merged(drawn.take(side)) for side in (drawn.event, ~drawn.event)]
    thinned = list(map(_thinned, sides, (_TUNING_EVENTS, _TUNING_OTHERS), (seed, seed + 1)))
    sample = Block.join(thinned)
    return sample, len(drawn) == len(rows) and len(sample) == sum(map(len, sides))


def fingerprints(x: Array) -> Indices:
    """A 64-bit hash of each row, which is many times quicker to sort than the rows."""
    hashes = np.zeros(len(x), np.uint64)
    for column in x.T:
        hashes ^= np.add(column, 0.0, dtype=float).view(np.uint64)  # -0.0 + 0.0 is 0.0
        hashes ^= hashes >> np.uint64(32)
        hashes *= _MIXER
    return hashes


def merged(block: Block) -> Block:
    """Each distinct row once, in order of first appearance, with the weight of all its copies."""
    _, first, copy_of = np.unique(fingerprints(block.x), return_index=True, return_inverse=True)
    order = np.argsort(first)
    weight = np.bincount(copy_of, block.weights)[order]
    return Block(np.asarray(block.x[first[order]], float), block.event[first[order]], weight)


def _thinned(block: Block, size: int, seed: int) -> Block:
    """About `size` rows, drawn in proportion to their weights, that keep the total weight."""
    if len(block) <= size:
        return block
    chance = np.minimum(block.weights * size / block.weights.sum(), 1.0)
    (rows,) = np.nonzero(np.random.default_rng(seed).random(len(block)) < chance)
    drawn = block.drawn(rows, chance[rows])
    return replace(drawn, weight=drawn.weights * block.weights.sum() / drawn.weights.sum())
