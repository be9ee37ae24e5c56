"""Weights for a target that is known only by its published shares and means."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rareratio.base.checks import check_choice, check_number, check_weights
from rareratio.base.display import Summary, Table
from rareratio.base.errors import InputError, held_back, warn
from rareratio.base.findings import Finding
from rareratio.base.types import Array, TableLike
from rareratio.fitting.observations import Influence
from rareratio.numerics.gram import Selection, dense, side_by_side
from rareratio.numerics.partitions import is_dask
from rareratio.numerics.quadratic import invert
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.ratio.minor_levels import dense_width
from rareratio.shift.diagnosis import too_few
from rareratio.shift.estimates import Estimate, Noise
from rareratio.shift.margins import Gauge, Margin, margin_columns, meeting, read_margins
from rareratio.shift.means import TargetMean, each_mean, missing_notes
from rareratio.shift.pair import Side, aligned, with_gaps
from rareratio.shift.values import Values
from rareratio.shift.weights import Weights
from rareratio.tables.columns import Source
from rareratio.tables.copies import Copies, find_copies
from rareratio.tables.design import Design
from rareratio.tables.encoder import Encoder
from rareratio.tables.intake import load
from rareratio.tables.outcome import target_outcome
from rareratio.tables.per_row import cluster_codes
from rareratio.tables.schema import Term
from rareratio.tables.stacking import row_count
from rareratio.terms.blocks import MOST_DENSE_LEVELS

#: This settles the shares of a category, which are collinear.
_FAINT_RIDGE = 1e-8
_LIMIT = "The weights correct these margins only, and nothing that is unrelated to them."


def rake(
    source: TableLike,
    margins: Mapping[Any, Any],
    *,
    source_weight: Any = None,
    source_cluster: Any = None,
    weight_type: str = "sampling",
    cap: float | None = None,
) -> "Raking":
    """Weight a sample so that it has a population's published shares and means.

    Of all weights that do, these are nearest to the design weights (Deville and Särndal 1992).

    Parameters
    ----------
    source
        The sample: a frame or an array, in memory.
    margins
        For a numeric column its mean. For a category, a mapping from its levels to their shares,
        percentages or counts. A row that lacks a column's value is left out of that margin.
    source_weight, source_cluster
        Design weights, and labels that mark related rows.
    weight_type
        ``"sampling"``, or ``"counts"`` if each row stands for that many identical ones.
    cap
        No row's weight may grow by more than this factor. The margins are still met exactly.

    Examples
    --------
    >>> import polars as pl
    >>> sample = pl.DataFrame({"sex": ["f", "m", "m", "m"] * 50, "age": range(200)})
    >>> raked = rake(sample, {"sex": {"f": 0.5, "m": 0.5}, "age": 110})
    >>> round(raked.mean(sample["age"]).estimate), round(raked.effective_sample_size)
    (110, 145)
    """
    if not isinstance(margins, Mapping) or not margins:
        raise InputError("margins must map columns to their means or shares, such as {'age': 45}.")
    if is_dask(source) or row_count(source) < 2:
        raise InputError("Raking needs a table in memory, of two rows or more.")
    limit = np.inf if cap is None else check_number("cap", cap, 1, strict=True)
    kind = check_choice("weight_type", weight_type, ("sampling", "counts"))
    categorical = [name for name, wanted in margins.items() if hasattr(wanted, "items")]
    encoder, side = _read(source, categorical, source_weight, source_cluster, kind)
    wanted, even = read_margins(margins, encoder), Weights.of(side, np.ones(side.x.shape[0]))
    raking = Raking(meeting(even, wanted, limit), wanted, limit)
    for finding in raking.warnings:
        warn(finding)
    return raking


def _read(
    table: TableLike, categorical: list[Any], weight: Any, cluster: Any, kind: str
) -> tuple[Encoder, Side]:
    with held_back():  # intake wants two samples, and what it says of these halves is no news
        halves, resolve = np.arange(row_count(table)) % 2, partial(target_outcome, target_label=1)
        options: dict[str, Any] = {
            "categorical": categorical,
            "most_dense_levels": MOST_DENSE_LEVELS,
        }
        encoder = load(table, halves, resolve, every_level=True, **options).encoder
        encoder, x = _with_every_gap(encoder, table)
    weight = aligned(check_weights, "source_weight", x, weight)
    cluster = aligned(cluster_codes, "source_cluster", x, cluster)
    if weight is not None and not weight.any():
        raise InputError("source_weight is 0 in every row.")
    design = Design(None if weight is None else kind)
    if cluster is None:
        design = replace(design, copies=_copies(x, weight if design.counts else None, encoder))
    mean = 1.0 if weight is None else float(weight.mean())
    weight, unit = None if weight is None else weight / mean, mean if design.counts else 1.0
    return encoder, Side(
        x, False, 0, design, weight, unit, cluster, width=dense_width(x, encoder.terms)
    )


def _with_every_gap(encoder: Encoder, table: TableLike) -> tuple[Encoder, Array]:
    """The terms, and one more for each column whose gaps are too few for a model to mark."""
    x, read = encoder.transform(table), encoder.reader.read(Source.of(table))
    numbers = dict(zip(read.numeric_names, read.matrix().T, strict=True))
    terms, marks = [], []
    for name in encoder.names:
        own = [j for j, term in enumerate(encoder.terms) if term.column == name]
        if own and name in numbers:
            fill = encoder.terms[own[0]].mean
            filled = (with_gaps(x, own[0], own[1:]) == fill) & (numbers[name] != fill)
        else:
            filled = (dense(x[:, own[:1]]) % 1).any(axis=1)
        if filled.any():
            terms.append(Term(f"{name} missing", name, "missing", filled.mean(), filled.std()))
            marks.append(filled[:, None])
    return replace(encoder, terms=(*encoder.terms, *terms)), side_by_side([x, *marks])


def _copies(x: Array, counts: Array | None, encoder: Encoder) -> Copies | None:
    """With no second sample, shuffled columns show how often rows are equal by chance."""
    if counts is not None:
        return None
    rng = np.random.default_rng(0)
    owners, size = np.array([term.column for term in encoder.terms], object), x.shape[0]
    columns = [np.flatnonzero(owners == name) for name in encoder.names]
    shuffled = side_by_side([x[:, own][rng.permutation(size)] for own in columns])
    shuffled = shuffled[:, np.argsort(np.concatenate(columns))]
    sides = Block(x, np.zeros(size, bool)), Block(shuffled, np.ones(size, bool))
    found = find_copies(MemoryRows(*sides), encoder, counts=False)
    return found if found is not None and found.count[0] else None


def _regressed(rows: Block, gauge: Gauge) -> tuple[Array, float]:
    """The residuals of the rows' outcome on the margins, and the rank of that regression."""
    x, weights = gauge.read(rows.x), rows.weights / rows.weights.sum()
    every = Selection(np.ones((1, 1 + x.shape[1]), bool), gauge.scaling)
    gram = every.weighted_gram(Block(x, rows.event, weights))
    inverse = invert(gram + _FAINT_RIDGE * np.eye(len(gram)))
    pull = weights * (outcome := rows["outcome"] - weights @ rows["outcome"])
    coef = inverse @ gauge.scaling.gradient(np.append(pull.sum(), pull @ x))
    return outcome - gauge.score(coef, rows.x), float(np.vdot(inverse, gram))


@dataclass(frozen=True, eq=False, repr=False)
class Raking:
    """The result of `rake`. Print it for the margins before and after."""

    _weights: Weights
    _margins: list[Margin]
    _cap: float

    @property
    def weights(self) -> Array:
        """One for each row, with any design weight in it. They average 1."""
        return self._weights.values

    @property
    def effective_sample_size(self) -> float:
        """How many equally weighted rows the sample is worth: ``sum(w)**2 / sum(w**2)``."""
        return float(self._weights.effective_size)

    @property
    def balance(self) -> Table:
        """Each margin in the sample, under the weights, and as it was asked for."""
        rows = {"source": self._weights.side.rows, "weighted": self._weights.rows}
        return Table("Margins", margin_columns(self._margins, **rows))

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """Every reason found to distrust the weights."""
        found = too_few(self._weights, self._weights.flattened(0.0).effective_size, "a cap")
        return (found,) if found else ()

    def mean(self, values: Any, *, level: float = 0.95) -> Any:
        """The population's mean of numbers, or its shares of labels, as `Comparison.mean` gives.

        If some values are missing, the rows that have one are raked to the margins again.
        """
        level = check_number("level", level, 0, 1, strict=True)
        return each_mean(lambda own: [self._mean(own, level)], values, self._weights)

    def _mean(self, values: Values, level: float) -> TargetMean:
        """The margins are known, so only the residuals from a regression on them are noise."""
        side, weights = values.side, self._weights
        if values.n_missing:
            weights = meeting(Weights.of(side, values.known), self._margins, self._cap)
        rows = side.related(
            side.carrying(values.known, outcome=values.numbers, tilt=weights.ratio)
        ).collect()
        share, outcome = (
            rows.weights * rows["tilt"] / (rows.weights @ rows["tilt"]),
            rows["outcome"],
        )
        residuals, rank = _regressed(rows, Gauge.of(self._margins, rows.x.shape[1]))
        size = weights.effective_size * side.size / weights.flattened(0.0).effective_size
        # The regression has used up a row's worth of noise for each margin.
        unit = np.sqrt(side.size / max(side.size - rank, 1))
        noise = Noise.of(Influence.of(rows, (share * residuals)[:, None]), 0, unit)
        estimate = Estimate(float(share @ outcome), noise, values.scale, size)
        return TargetMean(
            estimate.corrected,
            *estimate.interval(level),
            float(np.sqrt(noise.variance)),
            level,
            float(values.moments.mean[0]),
            notes=missing_notes(values),
        )

    def summary(self) -> Summary:
        """The main figures and the margins. It holds no row."""
        side = self._weights.side
        facts = {
            "source rows": round(len(side) * side.unit),
            "effective sample size": self.effective_sample_size,
            "largest weight": self._weights.largest,
        }
        return Summary(
            "Source against margins", facts, {"balance": self.balance}, self.warnings, (_LIMIT,)
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
