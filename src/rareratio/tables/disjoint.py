"""Columns that alone tell two samples apart."""

from collections import defaultdict
from collections.abc import Sequence
from math import comb

import numpy as np

from rareratio.base.types import Array
from rareratio.numerics.gram import dense
from rareratio.numerics.rows import Block, Rows
from rareratio.tables.schema import Term

#: Samples are apart if no more than this share of each lies among the other's values.
_STRAYS = 0.005
_FEWEST_ROWS_PER_LEVEL = 5


def disjoint_columns(rows: Rows, terms: Sequence[Term]) -> list[str]:
    """The columns in which the events and the other rows have next to no values in common.

    A preview of the rows mostly shows that there are none; only a suspicion costs a pass.
    """
    preview = rows.preview(400)
    if preview.event.any() and not preview.event.all() and not _apart(preview, terms):
        return []
    sample = rows.sample(2_000, 2_000)
    # Few rows in many columns fall apart by chance: in two of all the ways to deal them out.
    chance = 2 * len(terms) / comb(len(sample), len(sample.event_rows))
    return _apart(sample, terms) if chance < 1e-3 else []


def _apart(block: Block, terms: Sequence[Term]) -> list[str]:
    target, source = block.x[block.event], block.x[~block.event]
    # An indicator is apart only if nearly every row of one side has it.
    means = [side.mean(axis=0) for side in (target, source)]
    indicators = np.array([term.is_indicator for term in terms], bool)
    able = np.flatnonzero(~indicators | (np.maximum(*means) > 0.5))
    (low, high), (source_low, source_high) = (_ends(dense(x[:, able])) for x in (target, source))
    found = [terms[j].column for j in able[(low > source_high) | (high < source_low)]]
    levels = defaultdict(list)
    for position, term in enumerate(terms):
        if term.kind == "level":
            levels[term.column].append(position)
    for name, positions in levels.items():
        if _FEWEST_ROWS_PER_LEVEL * len(positions) <= min(target.shape[0], source.shape[0]):
            shares = [own[positions] for own in means]
            common = np.minimum(*shares).sum() + min(1 - share.sum() for share in shares)
            found += [name] * bool(common <= _STRAYS)
    return list(dict.fromkeys(found))


def _ends(x: Array) -> Array:
    strays = int(_STRAYS * len(x))
    return np.sort(x, axis=0)[[strays, -1 - strays]]
