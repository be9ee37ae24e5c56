"""The two samples of a comparison, encoded alike. Diagnostics see only sums and samples of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from rareratio.base.checks import check_weights
from rareratio.base.errors import held_back
from rareratio.base.types import Array, Mask, Matrix
from rareratio.fitting.folds import Folds, draw_folds
from rareratio.fitting.observations import effective_sizes, related
from rareratio.fitting.thinning import independent_draws
from rareratio.numerics.gram import dense
from rareratio.numerics.partitions import Partitions, is_dask, rows_of
from rareratio.numerics.rows import Block, MemoryRows, Rows, map_rows
from rareratio.ratio.minor_levels import dense_width, minor_levels
from rareratio.tables.dates import shown_date
from rareratio.tables.design import Design
from rareratio.tables.encoder import Encoder
from rareratio.tables.intake import load
from rareratio.tables.moments import Moments
from rareratio.tables.outcome import target_outcome
from rareratio.tables.per_row import cluster_codes, two_samples
from rareratio.tables.schema import Column, Term
from rareratio.tables.stacking import Stacked
from rareratio.terms.blocks import MOST_DENSE_LEVELS
from rareratio.terms.standard import by_column

#: One number for each row: a NumPy array, or a Dask array if the table is lazy.
PerRow: TypeAlias = Any

_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS = 50_000, 10_000_000


@dataclass(frozen=True, eq=False)
class Samples:
    """Two tables as they were passed, with the weights and clusters of target and source."""

    both: Stacked
    weights: tuple[Any, Any] = (None, None)
    clusters: tuple[Any, Any] = (None, None)
    weight_type: str = "auto"

    def arguments(self, rows: Sequence[Any] = (None, None)) -> dict[str, Any]:
        """The keywords of `fit_samples`, for all rows or for some of each table in memory."""
        found: dict[str, Any] = {}
        for k, name in enumerate(["target", "source"]):
            table = (
                self.both.tables[k] if rows[k] is None else self.both.heads[k].rows(rows[k]).native
            )
            own = {f"{name}_weight": self.weights[k], f"{name}_cluster": self.clusters[k]}
            found |= {name: table} | {
                key: values
                if rows[k] is None or not np.ndim(values)
                else np.asarray(values)[rows[k]]
                for key, values in own.items()
            }
        return found


@dataclass(frozen=True, eq=False)
class Side:
    """One sample: its matrix of terms, what its rows stand for, and their log ratios if known.

    The design `weight` of the rows averages 1. If it is a count, `unit` is the mean count.
    `log_ratio` is held out, and `fitted` is that of the fit to all rows.
    """

    x: Any
    is_target: bool
    seed: int
    design: Design
    weight: PerRow = None
    unit: float = 1.0
    cluster: PerRow = None
    log_ratio: PerRow = None
    fitted: PerRow = None
    #: How many numbers a row takes up.
    width: int = 1

    def each(self, function: Callable[[Array], Array]) -> PerRow:
        """One number for each row, from a function of rows of terms."""
        if is_dask(self.x):
            return kept(Partitions.of(self.x).array(function, np.zeros(1)))
        return map_rows(lambda rows: function(self.x[rows]), self.x)

    def weighted(self, ratio: PerRow) -> PerRow:
        """The design weights times a ratio for each row."""
        return ratio if self.weight is None else self.weight * ratio

    def carrying(self, ratio: PerRow = None, **values: PerRow) -> Rows:
        """The rows under their design weights times any `ratio`, with these values by name."""
        weight = self.weight if ratio is None else self.weighted(ratio)
        count = self.weight * self.unit if self.design.counts else None
        return rows_of(
            self.x, self.is_target, weight=weight, cluster=self.cluster, count=count, **values
        )

    def related(self, rows: Rows) -> Rows:
        """These rows with their counts written out, and their copies as clusters."""
        return related(rows, self.design)

    @cached_property
    def rows(self) -> Rows:
        """The rows under their design weights, with their log ratio."""
        return self.carrying(log_ratio=self.log_ratio, fitted=self.fitted)

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.rows)

    @property
    def is_simple(self) -> bool:
        """Whether the rows, or those that their counts stand for, are independent and alike."""
        return (
            self.cluster is None
            and self.design.copies is None
            and self.design.weights != "sampling"
        )

    @cached_property
    def size(self) -> float:
        """How many independent rows the sample is worth."""
        if self.is_simple:
            return len(self) * self.unit
        return float(effective_sizes(self.related(self.rows))[int(self.is_target)])

    @cached_property
    def drawn(self) -> Block:
        """A bounded number of weighted rows in random order, so any first few will do."""
        size = min(_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // self.width)
        block = self.related(self.rows).sample(size, size, self.seed)
        order = np.random.default_rng([self.seed, self.is_target]).permutation(len(block))
        block = block.take(order[block.weights[order] > 0])
        return replace(block, x=by_column(block.x), weight=block.weights / block.weights.mean())

    @cached_property
    def sample(self) -> Block:
        """As many of those as can pass for independent, unweighted and in random order."""
        if self.is_simple and np.ptp(self.drawn.weights) < 1e-9:
            return replace(self.drawn, weight=None)
        share = effective_sizes(MemoryRows(self.drawn)) / len(self.drawn)
        block = independent_draws(self.drawn.scaled(np.maximum(share, 2 / len(self.drawn))))
        return block.take(np.random.default_rng(self.seed).permutation(len(block)))

    def folds(self, count: int, strata: Any = None) -> Folds:
        """Folds of a sample in memory, without counts, that keep related rows together."""
        strata = np.zeros(len(self)) if strata is None else strata
        cluster = self.related(self.rows).collect().cluster
        return draw_folds(strata, count, self.seed + self.is_target, cluster)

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
    design: Design

    @staticmethod
    def of(samples: Samples, categorical: Any, seed: int) -> "Pair":
        both, resolve = samples.both, partial(target_outcome, target_label=1)
        options = {"categorical": categorical, "weight_type": samples.weight_type}
        options["most_dense_levels"] = MOST_DENSE_LEVELS
        per_row = two_samples(both, samples.weights, samples.clusters)
        data = load(
            both, resolve=resolve, every_level=True, pooled=True, by_side=True, **options, **per_row
        )
        sides = []
        for k, name in enumerate(["target", "source"]):
            with held_back():  # the rare levels of one sample are no news
                x = data.encoder.transform(table := both.tables[k])
            # Findings are worked out on demand, so they must not depend on the caller's arrays.
            x = x if is_dask(x) or sparse.issparse(x) else np.array(x, float)
            weight = aligned(check_weights, f"{name}_weight", table, samples.weights[k])
            cluster = aligned(cluster_codes, f"{name}_cluster", table, samples.clusters[k])
            mean = 1.0 if weight is None else rows_of(x, not k, weight=weight).mean_weight
            design = data.design if weight is not None else replace(data.design, weights=None)
            weight, unit = None if weight is None else weight / mean, mean if design.counts else 1.0
            width = dense_width(x, data.terms)
            sides.append(Side(x, not k, seed, design, weight, unit, cluster, width=width))
        return Pair(data.encoder, sides[1], sides[0], data.design)

    def scored(self, held_out: Sequence[PerRow], fitted: Sequence[PerRow]) -> "Pair":
        """The same samples with each row's log ratios, which come with the target's first."""
        target, source = (
            replace(side, log_ratio=held_out[k], fitted=fitted[k])
            for k, side in enumerate([self.target, self.source])
        )
        return replace(self, source=source, target=target)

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

    @cached_property
    def minor(self) -> Mask:
        """Which terms are the small levels of a wide category."""
        return minor_levels(self.terms)

    def pooled(self, most: int) -> Block:
        """At most so many random rows of each side, the target's first, as `modelled` terms."""
        block = Block.join([side.sample.take(slice(most)) for side in (self.target, self.source)])
        return Block(block.x[:, self.modelled], block.event)


def aligned(check: Callable[[str, Any, int], Any], name: str, table: Any, values: Any) -> PerRow:
    """Checked values for each row: an array, or for a Dask table a lazy one cut like it."""
    if values is None or not is_dask(table):
        return None if values is None else check(name, values, table.shape[0])
    partitions, example = Partitions.of(table), check(name, [1], 1)
    return partitions.array(
        lambda part, own: check(name, own, part.shape[0]), example, partitions.split(name, values)
    )


def kept(values: PerRow) -> PerRow:
    """For one number a row that many passes need, which Dask's workers then keep."""
    return values.persist() if is_dask(values) else values


def with_gaps(x: Matrix, position: int, gaps: Sequence[int]) -> Array:
    """A term's values, with NaN where one of the terms at `gaps` marks a gap."""
    own = dense(x[:, [position, *gaps]])
    return np.where(own[:, 1:].any(axis=1), np.nan, own[:, 0])


def shown_value(term: Term, value: float) -> str:
    """A value of a numeric term as its column would show it."""
    if term.kind == "date":
        return shown_date(value)
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"


def shown_level(term: Term) -> str:
    return "(missing)" if term.level is None else term.level
