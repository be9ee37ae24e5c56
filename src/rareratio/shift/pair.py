"""The two samples of a comparison, encoded alike. Diagnostics see only sums and samples of them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from rareratio.base.errors import held_back
from rareratio.base.types import Array
from rareratio.numerics.partitions import is_dask, rows_of
from rareratio.numerics.rows import Block, Rows
from rareratio.tables.encoder import Encoder
from rareratio.tables.intake import load
from rareratio.tables.moments import Moments
from rareratio.tables.outcome import target_outcome
from rareratio.tables.schema import Column, Term
from rareratio.tables.stacking import Stacked

#: One number for each row: a NumPy array, or a Dask array if the table is lazy.
PerRow: TypeAlias = Any

_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS = 50_000, 10_000_000


@dataclass(frozen=True, eq=False)
class Side:
    """One sample: its matrix of terms, and the log ratio of each row where that is known."""

    x: Any
    is_target: bool
    seed: int
    log_ratio: PerRow = None

    def carrying(self, weight: PerRow = None, **values: PerRow) -> Rows:
        """The rows with these weights, and these values by name."""
        return rows_of(self.x, self.is_target, weight=weight, **values)

    @cached_property
    def rows(self) -> Rows:
        """The unweighted rows, with their log ratio."""
        return self.carrying(log_ratio=self.log_ratio)

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.rows)

    @cached_property
    def sample(self) -> Block:
        """A bounded number of rows, unweighted and in random order, so any first few will do."""
        size = min(_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // max(self.x.shape[1], 1))
        block = self.rows.sample(size, size, self.seed)
        order = np.random.default_rng([self.seed, self.is_target]).permutation(len(block))
        block = replace(block, weight=None).take(order)
        return replace(block, x=np.asfortranarray(block.x, float))

    @property
    def sample_log_ratio(self) -> Array:
        return self.sample["log_ratio"]

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True, eq=False)
class Pair:
    """A source and a target under one encoder, which gives every category its own term."""

    encoder: Encoder
    source: Side
    target: Side

    @staticmethod
    def of(both: Stacked, categorical: Any, seed: int) -> "Pair":
        resolve = partial(target_outcome, target_label=1)
        encoder = load(
            both, both.labels, resolve, categorical=categorical, every_level=True, pooled=True
        ).encoder
        # Findings are worked out on demand, so they must not depend on the caller's arrays.
        with held_back():  # the rare levels of one sample are no news
            target, source = (
                x if is_dask(x) else np.array(x, float) for x in map(encoder.transform, both.tables)
            )
        return Pair(encoder, Side(source, False, seed), Side(target, True, seed))

    def scored(self, *, source: PerRow, target: PerRow) -> "Pair":
        """The same samples with the log ratio of each row."""
        sides = replace(self.source, log_ratio=source), replace(self.target, log_ratio=target)
        return Pair(self.encoder, *sides)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.encoder.terms

    @cached_property
    def columns(self) -> list[tuple[Column, list[int]]]:
        """Each original column that is used, with the positions of its terms."""
        positions: dict[str, list[int]] = {}
        for position, term in enumerate(self.terms):
            positions.setdefault(term.column, []).append(position)
        return [(c, positions[c.name]) for c in self.encoder.columns if c.name in positions]

    @cached_property
    def modelled(self) -> list[int]:
        """The terms that a model needs: none constant, and only one for a two-level category."""
        twins = {own[0] for c, own in self.columns if c.type == "category" and len(own) == 2}
        return [j for j, term in enumerate(self.terms) if term.sd > 0 and j not in twins]

    def pooled(self, most: int) -> Block:
        """At most so many random rows of each side, the target's first, as `modelled` terms."""
        block = Block.join([side.sample.take(slice(most)) for side in (self.target, self.source)])
        return Block(block.x[:, self.modelled], block.event)


def shown_value(term: Term, value: float) -> str:
    """A value of a numeric term as its column would show it."""
    if term.kind == "date":
        return np.datetime_as_string(np.datetime64(round(value * 86_400), "s"), unit="auto")
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"


def shown_level(term: Term) -> str:
    return "(missing)" if term.level is None else term.level
