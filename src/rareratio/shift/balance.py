"""How far each column of the source is from the target's, before and after weighting."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rareratio.base.display import Table
from rareratio.base.types import Array
from rareratio.numerics.gram import column, dense
from rareratio.numerics.rows import Block, Rows
from rareratio.shift.margins import Margin
from rareratio.shift.pair import Pair, shown_level, shown_value
from rareratio.terms.standard import by_column

#: Distribution functions are compared at this many quantiles of each sample.
_QUANTILES = 100


@dataclass(frozen=True, eq=False)
class Marginals:
    """The mean of each term, and each numeric term's distribution function at its edges.

    A missing number counts towards neither.
    """

    means: Array
    cdfs: dict[int, Array]


@dataclass(frozen=True, eq=False)
class Yardstick:
    """Measures weighted source rows against the target, column by column."""

    pair: Pair

    @cached_property
    def _flags(self) -> dict[int, list[int]]:
        """For each numeric term with gaps or special values, the terms that mark them."""
        owned = self.pair.columns
        return {own[0]: own[1:] for c, own in owned if c.type != "category" and len(own) > 1}

    @cached_property
    def _edges(self) -> dict[int, Array]:
        numeric = [j for j, term in enumerate(self.pair.terms) if not term.is_indicator]
        samples = (side.sample.x[:5_000, numeric] for side in (self.pair.source, self.pair.target))
        sides = [np.sort(dense(x), axis=0) for x in samples]
        picked = np.vstack([x[np.linspace(0, len(x) - 1, _QUANTILES).astype(int)] for x in sides])
        return dict(zip(numeric, map(np.unique, picked.T), strict=True))

    def margins(self, rows: Rows) -> Marginals:
        total, sums, counts = rows.sum(partial(_block_sums, self._edges, self._flags))
        means, cdfs = sums / total, {}
        for j, count in zip(self._edges, counts, strict=True):
            present = count.sum()
            cdfs[j] = np.cumsum(count) / (present or np.nan)
            if j in self._flags:
                fill = self.pair.terms[j].mean
                means[j] = fill + (means[j] - fill) * total / (present or np.nan)
        return Marginals(means, cdfs)

    @cached_property
    def source(self) -> Marginals:
        return self.margins(self.pair.source.rows)

    @cached_property
    def target(self) -> Marginals:
        return self.margins(self.pair.target.rows)

    @cached_property
    def scale(self) -> Array:
        """Each term's pooled standard deviation, or its overall one if neither side varies."""
        pooled = np.hypot(self.pair.source.moments.sd, self.pair.target.moments.sd) / np.sqrt(2)
        overall = self.pair.encoder.scaling.scale
        scale = np.where(pooled > 1e-9 * overall, pooled, overall)
        for j, flags in self._flags.items():
            scale[j] /= np.sqrt(max(1 - sum(self.pair.terms[k].mean for k in flags), 1e-12))
        return scale

    def wanted(self, positions: Iterable[int]) -> list[Margin]:
        """The target's means of these terms, on the scale of their standardised differences."""
        means, found = self.target.means, []
        for j in positions:
            gaps = self._flags.get(j, [])
            if self.pair.terms[j].sd > 0 and (known := 1 - means[gaps].sum()) > 1e-9:
                term = self.pair.terms[j]
                found.append(Margin(term, j, means[j], self.scale[j] * known, gaps, term.mean))
        return found

    def term_gaps(self, margins: Marginals) -> Array:
        """Standardised mean differences, from the target's means."""
        gaps = np.nan_to_num((margins.means - self.target.means) / self.scale)
        return np.where([term.sd > 0 for term in self.pair.terms], gaps, 0.0)

    def gaps(self, margins: Marginals) -> Array:
        """For each column, the size of the largest standardised mean difference of its terms."""
        gaps = np.abs(self.term_gaps(margins))
        return np.array([gaps[own].max() for _, own in self.pair.columns])

    def distances(self, margins: Marginals) -> Array:
        """Total variation for a category, and the Kolmogorov-Smirnov distance for a number."""
        differences, found = np.abs(margins.means - self.target.means), []
        for schema, own in self.pair.columns:
            if schema.type == "category":
                found.append(differences[own].sum() / 2)
            else:
                apart = np.nan_to_num(np.abs(margins.cdfs[own[0]] - self.target.cdfs[own[0]]))
                found.append(max([apart.max(), *differences[own[1:]]]))
        return np.array(found)

    def table(self, weighted: Marginals, effective_size: float) -> Table:
        """One row for each column. Its means are those of its most shifted term."""
        before = np.abs(self.term_gaps(self.source))
        leading = [own[int(before[own].argmax())] for _, own in self.pair.columns]
        terms = [self.pair.terms[j] for j in leading]
        means = np.array([m.means[leading] for m in (self.source, weighted, self.target)])
        details = [shown_level(term) if term.is_indicator else "" for term in terms]
        for k, term in enumerate(terms):
            if term.kind == "date":
                days = ("none" if np.isnan(v) else shown_value(term, v)[:10] for v in means[:, k])
                details[k], means[:, k] = " / ".join(days), np.nan
        return Table(
            f"Balance, at an effective sample size of {effective_size:,.0f} "
            f"from {len(self.pair.source) * self.pair.source.unit:,.0f} rows",
            {
                "column": [term.column for term in terms],
                "level": details,
                **dict(zip(("source", "weighted", "target"), means, strict=True)),
                "smd_before": self.gaps(self.source).round(4),
                "smd_after": self.gaps(weighted).round(4),
                "distance_before": self.distances(self.source).round(4),
                "distance_after": self.distances(weighted).round(4),
            },
        )

    def chance_distances(self, source_size: float) -> Array:
        """The distance that sampling alone exceeds in some column once in a hundred times."""
        unit, shares = np.sqrt(1 / source_size + 1 / self.pair.target.size), self.target.means
        typical = [
            0.4 * np.sqrt(np.abs(shares[own] * (1 - shares[own]))).sum() * (c.type == "category")
            for c, own in self.pair.columns
        ]
        return unit * (np.array(typical) + np.sqrt(np.log(200 * max(len(typical), 1)) / 2))


def _block_sums(
    edges: dict[int, Array], flags: dict[int, list[int]], block: Block
) -> tuple[float, Array, tuple[Array, ...]]:
    x, weights, counts = by_column(block.x), block.weights, []
    for j, cuts in edges.items():
        present = weights * (1 - x[:, flags[j]].sum(axis=1)) if j in flags else weights
        counts.append(
            np.bincount(np.searchsorted(cuts, column(x, j)), present, len(cuts) + 1) * 1.0
        )
    return float(weights.sum()), weights @ x, tuple(counts)
