"""A bounded sample, which is the same however often the background's rows repeat."""

from dataclasses import replace

import numpy as np

from rareratio.base.types import Array, Indices
from rareratio.numerics.rows import Block, Rows

_MOST_CELLS, _FEWEST_ROWS, _MOST_ROWS = 10_000_000, 20_000, 300_000
_SAMPLE_SIZE = 12_000
#: Irrational, so that rounding cannot decide which of two rows is drawn.
_PHASE = np.sqrt(0.3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def distinct_sample(rows: Rows, width: int, seed: int) -> tuple[Block, bool]:
    """Distinct rows, weighted to stand for all rows, and whether they do so exactly."""
    most = int(np.clip(_MOST_CELLS // max(width, 1), _FEWEST_ROWS, _MOST_ROWS))
    drawn = rows.sample(most, most, seed)
    distinct = Block.join([merged(drawn.take(side)) for side in (drawn.event, ~drawn.event)])
    sample = thinned(distinct, _SAMPLE_SIZE, _SAMPLE_SIZE)
    return sample, len(drawn) == len(rows) and len(sample) == len(distinct)


def fingerprints(x: Array) -> Indices:
    """A 64-bit hash of each row, which is many times quicker to sort than the rows."""
    hashes = np.zeros(len(x), np.uint64)
    for column in x.T:
        hashes ^= np.add(column, 0.0, dtype=float).view(np.uint64)  # -0.0 + 0.0 is 0.0
        hashes ^= hashes >> np.uint64(32)
        hashes *= _MIXER
    return hashes


def merged(block: Block) -> Block:
    """Each distinct row once, with the weight of all its copies.

    They are sorted along an oblique line, so that neither their order nor their units matter.
    """
    _, first, copy_of = np.unique(fingerprints(block.x), return_index=True, return_inverse=True)
    x, weight = np.asarray(block.x[first], float), np.bincount(copy_of, block.weights).astype(float)
    line = np.sin(np.arange(1, 1 + x.shape[1])) / np.maximum(np.ptp(x, axis=0), 1e-300)
    return Block(x, block.event[first], weight).take(np.argsort((x - x.min(axis=0)) @ line))


def thinned(block: Block, events: int, others: int) -> Block:
    """At most so many rows of each side, evenly spread by weight, that keep its total weight."""
    sides = block.take(block.event), block.take(~block.event)
    return Block.join(list(map(_thinned_side, sides, (events, others))))


def _thinned_side(side: Block, size: int) -> Block:
    if len(side) <= size:
        return side
    reach = np.cumsum(side.weights)
    spacing = reach[-1] / size
    hits = np.searchsorted(reach, (np.arange(size) + _PHASE) * spacing)
    rows, counts = np.unique(hits, return_counts=True)
    return replace(side.take(rows), weight=counts * spacing)
