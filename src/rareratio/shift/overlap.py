"""The part of the target that no weighting can reach, and the rows that lie farthest out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import hypergeom

from rareratio.base.checks import listing
from rareratio.base.display import Table
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Indices, Mask
from rareratio.numerics.gram import dense
from rareratio.numerics.kernel_grid import column_range
from rareratio.numerics.rows import Block
from rareratio.shift.pair import Pair, shown_level, shown_value, with_gaps

#: A region is uncovered if the target outnumbers the source there by this factor, both in rows
#: and in density.
_OUTNUMBERED = 50
#: The chance that two samples of one law show an uncovered region.
_FALSE_ALARM = 0.01
#: The uncovered share that earns a warning, for a long source and for a short one, whose tails
#: are always thin. A category that the source lacks earns one sooner.
_WORRYING, _WORRYING_LEVELS = (0.05, 0.15), 0.01
_UNUSUAL_ROWS, _NAMED_REGIONS = 10, 6
_SOME_VALUES, _COMBINATIONS = "values", "combinations"


@dataclass(frozen=True, eq=False)
class Region:
    """Where the source is thin: which sampled target rows are inside, and the source's share."""

    columns: tuple[str, ...]
    where: str
    inside: Mask
    source_share: float
    worrying: float = 1.0

    @property
    def share(self) -> float:
        return float(self.inside.mean())

    @property
    def sentence(self) -> str:
        rows = f"{self.share:.0%} of its rows have"
        if self.where not in (_SOME_VALUES, _COMBINATIONS):
            return f"{rows} {listing(self.columns)} {self.where}."
        of = listing(self.columns) or "the columns"
        return f"{rows} {self.where} of {of} that the source hardly has."


@dataclass(frozen=True, eq=False)
class Overlap:
    """The uncovered regions, largest first, and which sampled target rows are in any of them."""

    regions: Sequence[Region]
    inside: Mask
    worrying: float

    @property
    def uncovered(self) -> float:
        return float(self.inside.mean())

    @property
    def table(self) -> Table:
        return Table(
            "Where the source has next to no rows",
            {
                "columns": [", ".join(region.columns) for region in self.regions],
                "where": [region.where for region in self.regions],
                "target_share": [region.share for region in self.regions],
                "source_share": [region.source_share for region in self.regions],
            },
        )

    @property
    def warning(self) -> Finding | None:
        if self.uncovered < self.worrying and all(r.share < r.worrying for r in self.regions):
            return None
        notable = [r for r in self.regions if r.share >= min(r.worrying, self.regions[0].share / 4)]
        places = [region.sentence for region in notable[:_NAMED_REGIONS]]
        if len(notable) > _NAMED_REGIONS:
            places.append(f"The table of overlap lists {len(notable) - _NAMED_REGIONS} more.")
        return Finding(
            "no overlap",
            f"The samples do not overlap{' fully' * (self.uncovered < 0.95)}: "
            f"{self.uncovered:.0%} of the target lies where the source has next to no rows. "
            f"{' '.join(places)} No weights can stand in for those rows. Narrow the "
            "target, or leave out a column that only tells the samples apart.",
        )


def find_overlap(pair: Pair, drivers: Callable[[], dict[tuple[str, ...], float]]) -> Overlap:
    """Search each column's tails and levels, and then the rows of highest ratio."""
    finder = _RegionFinder(pair)
    regions = sorted(finder.by_column(), key=lambda region: -region.share)
    inside = np.zeros(len(pair.target.sample), bool)
    for region in regions:
        inside |= region.inside
    tail = finder.upper_tail(pair.target.sample_log_ratio, np.sort(pair.source.sample_log_ratio))
    if tail is not None:
        beyond = pair.target.sample_log_ratio >= tail[0]
        if (beyond & ~inside).mean() > 0.25 * inside.mean():
            effects = drivers()
            least = max(effects.values(), default=0.0) / 3
            names = tuple(dict.fromkeys(n for k, v in effects.items() if v > least for n in k))
            where = _SOME_VALUES if len(names) == 1 else _COMBINATIONS
            regions.append(Region(names, where, beyond, tail[1]))
        inside |= beyond
    regions.sort(key=lambda region: -region.share)
    worrying = float(np.clip(_OUTNUMBERED / pair.source.size, *_WORRYING))
    return Overlap(regions, inside, worrying)


class _RegionFinder:
    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.n_target, self.n_source = len(pair.target.sample), len(pair.source.sample)
        density = _OUTNUMBERED * max(1.0, pair.source.size / pair.target.size)
        #: How many sampled target rows one sampled source row can stand for.
        self.reach = density * self.n_target / self.n_source
        self.level = _FALSE_ALARM / (2 * len(pair.columns) + 1)

    def beyond_chance(self, in_target: float, in_source: float) -> bool:
        total, inside = self.n_target + self.n_source, in_target + in_source
        return bool(hypergeom.sf(in_target - 1, total, inside, self.n_target) < self.level)

    def upper_tail(self, target: Array, source: Array) -> tuple[float, float] | None:
        """The start of the tail with most unreachable target rows, and the source's share of it.

        `source` is sorted.
        """
        if not len(target) or not len(source):
            return None
        # No tail that holds more source rows than this can be uncovered.
        most = int(len(target) / self.reach) + 1
        starts = np.sort(target[target > source[-most]] if most <= len(source) else target)
        in_target = len(starts) - np.searchsorted(starts, starts)
        in_source = len(source) - np.searchsorted(source, starts)
        excess = in_target - self.reach * in_source
        if excess.max(initial=0) <= 0:
            return None
        best = int(excess.argmax())
        if not self.beyond_chance(in_target[best], in_source[best]):
            return None
        return float(starts[best]), float(in_source[best] / self.n_source)

    def by_column(self) -> Iterator[Region]:
        for column, own in self.pair.columns:
            if column.type != "category":
                yield from self.tails(own)
            yield from self.levels([j for j in own if self.pair.terms[j].is_indicator])

    def tails(self, own: list[int]) -> Iterator[Region]:
        term, sides = self.pair.terms[own[0]], (self.pair.target.sample, self.pair.source.sample)
        target, source = (with_gaps(side.x, own[0], own[1:]) for side in sides)
        present, source = target[~np.isnan(target)], np.sort(source[~np.isnan(source)])
        if not len(source) and self.beyond_chance(len(present), 0):
            yield Region((term.column,), "not missing", ~np.isnan(target), 0.0)
        for sign, relation in ((1, ">="), (-1, "<=")):
            if tail := self.upper_tail(sign * present, sign * source[::sign]):
                where = f"{relation} {shown_value(term, sign * tail[0])}"
                yield Region((term.column,), where, sign * target >= tail[0], tail[1])

    def levels(self, own: list[int]) -> Iterator[Region]:
        target = self.pair.target.sample.x[:, own]
        in_target, in_source = target.sum(axis=0), self.pair.source.sample.x[:, own].sum(axis=0)
        thin = np.flatnonzero(in_target > self.reach * in_source)
        # Levels seen once in the source tell how many unseen ones chance would bring.
        expected = in_source[thin].sum() + (in_source == 1).sum()
        if len(thin) and self.beyond_chance(in_target[thin].sum(), expected):
            terms = [self.pair.terms[own[k]] for k in thin[np.argsort(-in_target[thin])]]
            where = f"= {listing(map(shown_level, terms), 5)}"
            share = float(in_source[thin].sum() / self.n_source)
            inside = target[:, thin].sum(axis=1) > 0
            yield Region((terms[0].column,), where, inside, share, _WORRYING_LEVELS)


def unusual_rows(pair: Pair) -> Table:
    """The target rows of highest ratio, counted from 0, each with its most extreme column.

    Estimators level off beyond the source's range, so distance from that range ranks rows too.
    """
    source, indicators = pair.source.moments, [term.is_indicator for term in pair.terms]
    scale = np.where(source.constant, 0.1 * pair.encoder.scaling.scale, source.sd)
    scale = np.where(indicators, np.maximum(source.sd, 0.1), scale)
    major = np.flatnonzero(~pair.minor)
    limits = column_range(pair.source.drawn.x[:, major])
    parts = pair.target.rows.sum(partial(_most_unusual, major, limits, scale))
    starts = np.cumsum([0] + [size for size, *_ in parts])
    rows = np.concatenate([start + part[1] for start, part in zip(starts, parts, strict=False)])
    top = np.argsort(-np.concatenate([part[2] for part in parts]), kind="stable")
    top = top[: _UNUSUAL_ROWS if pair.terms else 0]
    block = Block.join([part[3] for part in parts]).take(top)
    away = (dense(block.x) - source.mean) / scale
    extreme = [int(np.abs(row).argmax()) for row in away]
    return Table(
        "Most unusual target rows, counted from 0",
        {
            "row": rows[top],
            "ratio": np.exp(block["log_ratio"]),
            "column": [pair.terms[j].column for j in extreme],
            "sd_from_source": [
                round(float(row[j]), 2) for row, j in zip(away, extreme, strict=True)
            ],
        },
    )


def _most_unusual(
    major: Indices, limits: tuple[Array, Array], scale: Array, block: Block
) -> list[tuple[int, Indices, Array, Block]]:
    x = dense(block.x[:, major])
    outside = (np.abs(x - np.clip(x, *limits)) / scale[major]).max(axis=1, initial=0.0)
    oddness = block["log_ratio"] + np.log1p(outside)
    top = np.argsort(-oddness, kind="stable")[:_UNUSUAL_ROWS]
    return [(len(block), top, oddness[top], block.take(top))]
