"""The target's mean of a quantity that is measured on the source alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rareratio.base.display import Table, format_value, printable
from rareratio.base.progress import progress
from rareratio.base.threads import single_threaded_blas
from rareratio.shift.diagnosis import Diagnosis
from rareratio.shift.groups import EVERY_ROW, Group, groups_by
from rareratio.shift.projection import Projected, Projection
from rareratio.shift.relevance import relevance_notes, shifted_columns
from rareratio.shift.response import Response
from rareratio.shift.values import Values, by_level
from rareratio.shift.weights import Weights
from rareratio.tables.schema import FEWEST_ROWS


@dataclass(frozen=True)
class TargetMean:
    """An estimate of a mean in the target, with an interval from `low` to `high`.

    `source_mean` is the mean of the known values in the source, under its design weights.
    `shifted` says which of the shifted columns the values depend on, and `notes` say it in words.
    """

    estimate: float
    low: float
    high: float
    standard_error: float
    level: float
    source_mean: float
    shifted: Table | None = field(default=None, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)

    def __repr__(self) -> str:
        shown = (self.estimate, self.low, self.high, self.source_mean)
        estimate, low, high, source = map(format_value, shown)
        line = f"{estimate} ({100 * self.level:g}% interval {low} to {high}; source {source})"
        return "\n".join([line, *map(printable, self.notes)])


@dataclass(frozen=True, eq=False, repr=False)
class TargetMeans(Mapping[Any, TargetMean]):
    """A `TargetMean` for each group, for each level, or for each pair of the two, by name."""

    headings: tuple[str, ...]
    means: dict[Any, TargetMean]

    def __getitem__(self, key: Any) -> TargetMean:
        return self.means[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.means)

    def __len__(self) -> int:
        return len(self.means)

    @property
    def table(self) -> Table:
        """One row for each estimate."""
        keys, means = [k if isinstance(k, tuple) else (k,) for k in self], list(self.values())
        names = {name: [key[k] for key in keys] for k, name in enumerate(self.headings)}
        figures = "source_mean", "estimate", "low", "high"
        return Table(
            f"Estimates for the target, with {100 * means[0].level:g}% intervals",
            names | {name: [getattr(mean, name) for mean in means] for name in figures},
        )

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def target_mean(
    diagnosis: Diagnosis, weights: Weights, given: Any, by: Any, level: float, *, plain: bool
) -> Any:
    """A `TargetMean`, or `TargetMeans` for groups or a category. See `Comparison.mean`."""
    pair = diagnosis.pair
    groups = EVERY_ROW if by is None else groups_by(by, pair)
    responses: list[Response] = []

    def means_of(values: Values) -> list[TargetMean]:
        responses[:] = responses or [Response.of(pair, values)]  # all levels have the same gaps
        projection = Projection(diagnosis, weights, values, responses[0])
        found = [_mean(one, level, plain=plain) for one in projection.of_groups(groups)]
        if by is not None:
            return [_discreet(*both, values) for both in zip(found, groups, strict=True)]
        shifted = shifted_columns(projection)
        notes = (*missing_notes(values), *relevance_notes(projection, shifted))
        return [replace(found[0], shifted=shifted, notes=notes)]

    with single_threaded_blas():
        return each_mean(means_of, given, weights, None if by is None else groups)


def each_mean(
    means_of: Callable[[Values], list[TargetMean]],
    given: Any,
    weights: Weights,
    groups: Sequence[Group] | None = None,
) -> Any:
    """The means of numbers, or the shares of a category's levels, which add up to 1."""
    names = [group.name for group in groups or EVERY_ROW]
    if (levels := by_level("values", given, weights.side)) is None:
        means = means_of(Values.of("values", given, weights.side))
        return TargetMeans(("group",), dict(zip(names, means, strict=True))) if groups else means[0]
    found, each = {}, []
    with progress("Estimating shares", len(levels)) as advance:
        for values in levels.values():
            each.append(means_of(values))
            advance()
    for name, shares in zip(names, zip(*each, strict=True), strict=True):
        total = sum(share.estimate for share in shares)
        for level, share in zip(levels, shares, strict=True):
            found[(name, level) if groups else level] = _moved(share, share.estimate / total)
    return TargetMeans(("group", "level") if groups else ("level",), found)


def missing_notes(values: Values) -> tuple[str, ...]:
    note = f"{values.n_missing:,} rows have no value; like rows that have one stand in for them."
    return (note,) * bool(values.n_missing)


def _mean(found: Projected, level: float, *, plain: bool) -> TargetMean:
    """The plain mean's interval adds the correction that it leaves out."""
    estimate = found.estimate.with_noise(found.target_noise)
    (low, high), value = estimate.interval(level), estimate.corrected
    if plain and not np.isnan(found.plain):
        low, high = low + min(found.plain - value, 0), high + max(found.plain - value, 0)
        value, low, high = map(estimate.possible, (found.plain, low, high))
    error = float(np.sqrt(estimate.noise.variance))
    return TargetMean(value, low, high, error, level, float(found.source_mean))


def _moved(mean: TargetMean, to: float) -> TargetMean:
    return replace(mean, estimate=to, low=min(mean.low, to), high=max(mean.high, to))


def _discreet(mean: TargetMean, group: Group, values: Values) -> TargetMean:
    """A mean of very few source rows would give their values away."""
    rows = values.side.carrying(known=values.known)
    count = rows.sum(lambda b: group.holds(b.x) @ (b["known"] * b.values.get("count", 1.0)))
    return mean if count >= FEWEST_ROWS else replace(mean, source_mean=np.nan)
