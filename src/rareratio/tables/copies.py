"""Copies: equal rows that chance cannot explain, such as over-sampled events or revisited sites.

Rows can be equal by chance in two ways, and both leave a trace. If their values are common, rows
stay equal after each column is shuffled. If both sides were drawn from one short list, rows equal
those of the other side about as often as those of their own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from rareratio.base.types import Array, Indices, Mask, Matrix
from rareratio.numerics.hashing import RowKeys, mixed
from rareratio.numerics.rows import Block, MemoryRows, Rows
from rareratio.tables.encoder import Encoder
from rareratio.tables.schema import Term

#: A side up to this long is judged whole, and a longer one on a sample.
_WHOLE_ROWS = 50_000
#: Equal rows are copies if there are this many times more of them than chance would give.
_BEYOND_CHANCE = 8
#: So many equal rows, if they are also a tenth of their side, are a common value.
_MOST_COPIES = 30
#: Fewer distinct rows than this say nothing about their side's columns, or its common multiple.
_FEWEST_DISTINCT = 10
_SCREENED_TERMS = (2, 16)


@dataclass(frozen=True, eq=False)
class Copies:
    """Which equal rows are copies. Each field has an entry for the non-events and the events.

    Rows with equal keys are copies, except that those with a `common` key, or on a side that has
    None there, are so only in runs of `times`. `count` is the number of rows beyond the originals.
    """

    key_of: RowKeys
    common: tuple[Array | None, ...]
    times: Indices
    count: Array

    def marked(self, block: Block) -> Block:
        """The same rows, with a cluster for each original."""
        keys, side = _keys(self.key_of, block), block.event.astype(np.intp)
        by_chance = np.ones(len(block), bool)
        for k, common in enumerate(self.common):
            if common is not None:
                by_chance[side == k] = np.isin(keys[side == k], common)
        cell = mixed(keys.view(np.uint64), side)
        runs = mixed(cell, _ranks(cell) // self.times[side], *block.key)
        return replace(block, cluster=np.where(by_chance, runs, cell))


def find_copies(rows: Rows, encoder: Encoder, *, counts: bool) -> Copies | None:
    """The copies among encoded rows, if there are any. With `counts`, weights are equal rows."""
    sizes = rows.totals.count
    wanted = np.where(sizes <= _WHOLE_ROWS, sizes, 10 * np.sqrt(np.maximum(sizes, 1e6))).astype(int)
    share, scaling = wanted / np.maximum(sizes, 1), encoder.scaling
    if rows.passes_are_costly:  # one pass serves the quick look and the close one
        rows, wanted = MemoryRows(rows.sample(wanted[1], wanted[0])), 2 * sizes
    if not encoder.terms or (not counts and _all_differ(rows, wanted, encoder)):
        return None
    sample = rows.sample(wanted[1], wanted[0])
    key_of = RowKeys.in_units(scaling.centre, scaling.scale)
    keys, first, cell = np.unique(_keys(key_of, sample), return_index=True, return_inverse=True)
    times = sample.scaled(share).weights if counts else np.ones(len(sample))
    held = np.array([np.bincount(cell, times * side) for side in (~sample.event, sample.event)])
    distinct = sample.x[first] if encoder.sparse else np.asfortranarray(sample.x[first])
    judged = [
        _judge(distinct, own, other, encoder.terms, fraction)
        for own, other, fraction in zip(held, held[::-1], share, strict=True)
    ]
    copied, multiples, count = zip(*judged, strict=True)
    common = tuple(
        keys[(own > 1) & ~c] if c.any() else None for own, c in zip(held, copied, strict=True)
    )
    return Copies(key_of, common, np.array(multiples), np.round(count)) if any(count) else None


def _keys(key_of: RowKeys, block: Block) -> Array:
    return key_of(block.x) + (0.0 if block.offset is None else np.pi * block.offset)


def _ranks(cell: Indices) -> Indices:
    """How many earlier rows each row's cell has."""
    order, ranks = np.argsort(cell, kind="stable"), np.empty(len(cell), np.intp)
    ranks[order] = np.arange(len(cell)) - np.searchsorted(cell[order], cell[order])
    return ranks


def _all_differ(rows: Rows, wanted: Indices, encoder: Encoder) -> bool:
    """A quick look at a few terms of the sample. In most tables, two tell all rows apart."""
    scaling, width = encoder.scaling, len(encoder.terms)
    # On a narrow table, the close look costs little more than a second quick one.
    counts = _SCREENED_TERMS if width > _SCREENED_TERMS[-1] else _SCREENED_TERMS[:1]
    for count in (width,) if encoder.sparse else counts:
        few = slice(count)
        narrow = rows.map(partial(_with_terms, few), same_totals=True) if count < width else rows
        key_of = RowKeys.in_units(scaling.centre[few], scaling.scale[few])
        keys = np.sort(key_of(narrow.sample(wanted[1], wanted[0]).x))
        if (keys[1:] != keys[:-1]).all():
            return True
    return False


def _with_terms(terms: slice, block: Block) -> Block:
    return replace(block, x=block.x[:, terms])


def _judge(
    x: Matrix, own: Array, other: Array, terms: Sequence[Term], share: float
) -> tuple[Mask, int, float]:
    """Of distinct rows `x`, the sample holds `own` on one side and `other` on the other.

    Returns which are copies, how often every row was written, and the side's number of copies.
    """
    times = _common_multiple(own[own > 0]) if share == 1 else 1
    own, size = own / times, own.sum() / times
    copied = (own > 1) & (other <= 1) & (own <= max(_MOST_COPIES, size / 10))
    if copied.any():
        pool = own if np.count_nonzero(own) >= _FEWEST_DISTINCT else own + other
        shuffled = size * _chance_of_values(x, pool, terms, copied)
        unusual = shuffled < np.maximum(own, 2) / 10
        copied &= unusual
        # A quarter of a meeting is assumed, since short samples seldom meet at all.
        across = (own[unusual] @ other[unusual] + 0.25) * size / max(other.sum(), 1)
        pairs = own[copied] @ (own[copied] - 1)
        copied &= pairs > _BEYOND_CHANCE * max(own[unusual] @ shuffled[unusual], across)
    if share == 1:
        return copied, times, size * (times - 1) + (own[copied] - 1).sum()
    partners = own[copied] @ (own[copied] - 1) / (size * share)
    return copied, 1, size / share * partners / (1 + partners)


def _common_multiple(held: Array) -> int:
    """How often each row was written. Round counts share a factor too, but few equal it."""
    if len(held) < _FEWEST_DISTINCT or (held % 1).any():
        return 1
    factor = int(np.gcd.reduce(held.astype(np.int64)))
    return factor if np.mean(held == factor) >= 0.2 else 1


def _chance_of_values(x: Matrix, held: Array, terms: Sequence[Term], wanted: Mask) -> Array:
    """The chance of each row if the columns were independent, until the `wanted` are all remote."""
    shares, chance = held / held.sum(), np.ones(len(held))
    if sparse.issparse(x):
        return _chance_of_sparse_values(sparse.coo_array(x), shares)
    for values in _columns(x, terms):
        value = _numbered(values)
        chance *= np.bincount(value, shares)[value]
        if chance[wanted].max() * held.sum() ** 2 < 1e-3:
            break
    return chance


def _numbered(values: Array) -> Indices:
    """A small number for each distinct value. Grades and counts need no sorting for that."""
    steps = values - values.min()
    if steps.max() < len(values) and ((whole := steps.astype(np.intp)) == steps).all():
        return whole
    return np.unique(values, return_inverse=True)[1]


def _chance_of_sparse_values(x: sparse.coo_array, shares: Array) -> Array:
    """That of a row of zeros, times the odds of each stored value against a zero."""
    value = np.unique(mixed(x.data.astype(float).view(np.uint64), x.col), return_inverse=True)[1]
    zeros = (1 - np.bincount(x.col, shares[x.row], x.shape[1])).clip(1e-12)
    odds = np.bincount(value, shares[x.row]).clip(1e-12)[value] / zeros[x.col]
    return np.exp(np.bincount(x.row, np.log(odds), x.shape[0]) + np.log(zeros).sum())


def _columns(x: Array, terms: Sequence[Term]) -> Iterator[Array]:
    """A number for each value of each column, from the run of terms that encode it."""
    starts = [j for j, term in enumerate(terms) if not j or term.column != terms[j - 1].column]
    for own in np.split(x, starts[1:], axis=1):
        yield own[:, 0] if own.shape[1] == 1 else RowKeys.over(own)(own)
