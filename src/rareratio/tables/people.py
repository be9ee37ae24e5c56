"""Levels and codes that only a few people have, however many rows each of them has.

A person is a cluster, or a row with its copies.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rareratio.base.types import Mask
from rareratio.numerics.rows import Block
from rareratio.tables.columns import Columns
from rareratio.tables.design import Design
from rareratio.tables.encoder import Encoder
from rareratio.tables.levels import FEWEST_IDENTIFIERS, MOST_ROWS_EACH
from rareratio.tables.profile import Profile
from rareratio.tables.schema import FEWEST_ROWS, is_same

#: A column's name, and one of its levels or special values.
Value: TypeAlias = tuple[str, Any]
#: A value with more rows belongs to many people, or to large clusters such as hospitals.
_MOST_ROWS = (FEWEST_ROWS - 1) * MOST_ROWS_EACH


def held_by_few(
    profile: Profile,
    encoder: Encoder,
    design: Design,
    each: Callable[[Callable[[Block], Any]], Any],
    encode: Callable[[Block], list[Block]],
) -> dict[Value, int]:
    """The values of under five people, with their number.

    `each` sums a function over blocks of read columns, and `encode` gives such a block's terms.
    """
    if design.copies is None and "cluster" not in design.given:
        return {}
    sizes: dict[Value, float] = {}
    for column in encoder.columns:
        name = column.name
        sizes |= {(name, v): profile.levels[name].rows[v] for v in column.levels if v is not None}
        sizes |= {(name, v): profile.gaps.count((name, column.shown(v))) for v in column.special}
    if not (small := {value for value, size in sizes.items() if FEWEST_ROWS <= size <= _MOST_ROWS}):
        return {}
    people, n_clusters = each(partial(_people, small, design, encode))
    if design.copies is None and n_clusters < FEWEST_IDENTIFIERS:
        return {}
    return {v: n for v, n in people.items() if n < FEWEST_ROWS and sizes[v] <= MOST_ROWS_EACH * n}


def _people(
    values: set[Value], design: Design, encode: Callable[[Block], list[Block]], block: Block
) -> tuple[Counter[Value], int]:
    """How many people have each value in a block, and how many clusters it has."""
    found, wanted = list(_numbered(values, block.x)), np.zeros(len(block), bool)
    for _, place in found:
        wanted |= (place >= 0) & (block.weights > 0)
    rows = np.flatnonzero(wanted)
    person: Any
    if design.copies is None:
        assert block.cluster is not None
        person, n_clusters = block.cluster[rows], len(np.unique(block.cluster))
    else:
        parts = encode(block.carrying(wanted=1.0 * wanted))
        own = Block.join([part.take(part["wanted"] > 0) for part in parts])
        times = np.ceil(own.weights).astype(np.intp) if design.counts else 1
        at = np.arange(len(own)).repeat(times)
        rows, person, n_clusters = rows[at], design.copies.marked(own.take(at)).cluster, 0
    people: Counter[Value] = Counter()
    for names, place in found:
        pairs = set(zip(place[rows].tolist(), person.tolist(), strict=True))
        people.update(names[k] for k, _ in pairs if k >= 0)
    return people, n_clusters


def _numbered(values: set[Value], columns: Columns) -> Iterator[tuple[list[Value], Any]]:
    """Some of the values of one column, and each row's position among them, or -1."""
    for name in {name for name, _ in values} & columns.labels.keys():
        labels = columns.labels[name]
        names = [(name, level) for level in labels.levels]
        place = np.array([k if value in values else -1 for k, value in enumerate(names)], int)
        yield names, place[labels.codes]
    for name, code in values:
        if name not in columns.labels:
            has: Mask = is_same(columns.matrix()[:, columns.numeric_names.index(name)], code)
            yield [(name, code)], has - 1
