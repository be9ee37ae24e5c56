"""Indicators for the levels that the encoder leaves out as references.

A sparse prior or a tree can single out a level only if it has a term of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rareratio.base.types import Array, Indices
from rareratio.features.encoder import Term
from rareratio.numerics.rows import Block


def level_groups(terms: Sequence[Term]) -> tuple[Indices, ...]:
    """The positions of the indicators of each category that has three levels or more."""
    groups: dict[str, list[int]] = {}
    for position, term in enumerate(terms):
        if term.kind == "level":
            groups.setdefault(term.column, []).append(position)
    return tuple(np.array(group) for group in groups.values() if len(group) > 1)


def with_references(groups: Sequence[Indices], x: Array) -> Array:
    if not groups:
        return x
    return np.column_stack([x, *(1 - x[:, group].sum(axis=1) for group in groups)])


def block_with_references(groups: Sequence[Indices], block: Block) -> Block:
    return replace(block, x=with_references(groups, block.x))
