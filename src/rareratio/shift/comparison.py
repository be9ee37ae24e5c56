"""What moved between two samples, how to weight for it, and whether to trust the weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rareratio.base.checks import check_number, check_seed
from rareratio.base.display import Summary, Table
from rareratio.base.errors import held_back, warn
from rareratio.base.findings import Finding
from rareratio.base.types import TableLike
from rareratio.ratio.base import BaseRatio
from rareratio.shift.balance import Marginals
from rareratio.shift.diagnosis import Diagnosis
from rareratio.shift.gap import Gap, find_gap
from rareratio.shift.held_out import fit_held_out, ratio_estimator
from rareratio.shift.margins import meeting, read_margins
from rareratio.shift.means import target_mean
from rareratio.shift.pair import Pair, PerRow, Samples
from rareratio.shift.performance import Performance, estimate_performance, read_events, read_risks
from rareratio.shift.values import Values
from rareratio.shift.weights import Weights
from rareratio.tables.columns import column_positions
from rareratio.tables.stacking import Stacked

_LIMIT = (
    "Weights correct a shift in these columns only. If an outcome's relation to the columns has "
    "changed too, no weighting can show or mend that."
)
_TILTED = "The fitted ratios left some means unbalanced, so the weights were tilted to close them."


def compare(
    *,
    source: TableLike,
    target: TableLike,
    source_weight: Any = None,
    target_weight: Any = None,
    source_cluster: Any = None,
    target_cluster: Any = None,
    weight_type: str = "auto",
    estimator: BaseRatio | None = None,
    categorical: Any = None,
    random_state: Any = 0,
) -> "Comparison":
    """Compare two samples, and weight the source so that it stands for the target.

    Parameters
    ----------
    source
        The rows that you have, such as training data: an array or a frame, in memory or in Dask.
        Leave out any outcome whose target mean you want.
    target
        The rows that you care about. Frames are matched by name, and extra columns are ignored.
    source_weight, target_weight
        Each sample's design weights, or its counts. Every figure is then for the weighted samples.
    source_cluster, target_cluster
        A label for each row. Rows of a sample that share one are related, as a person's are.
    weight_type
        ``"sampling"``, ``"counts"``, or ``"auto"``, which takes only frequency tables for counts.
    estimator
        A ratio estimator, which is copied and cross-fitted. None is `DensityRatio`, whose
        weights are then tilted if they leave a mean over 0.1 standard deviations off.
    categorical
        Columns of integer codes to treat as categories.
    random_state
        The seed of the folds, the samples and the test.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> source, target = rng.normal(0, 1, (2000, 2)), rng.normal([0.5, 0], 1, (2000, 2))
    >>> c = compare(source=source, target=target)
    >>> c.p_value, c.drivers["column"].tolist()
    (0.001, ['x0'])
    >>> round(c.mean(source[:, 0]).estimate, 1)
    0.5
    """
    seed = check_seed(random_state)
    balances, estimator = (
        estimator is None,
        ratio_estimator(estimator, "estimator", categorical, seed),
    )
    samples = Samples(
        Stacked.of(target=target, source=source),
        (target_weight, source_weight),
        (target_cluster, source_cluster),
        weight_type,
    )
    with held_back() as gathered:
        pair = Pair.of(samples, estimator.categorical, seed)
        pair = fit_held_out(estimator, samples, pair)
    diagnosis = Diagnosis(pair, tuple(gathered), balances)
    comparison = Comparison(estimator, diagnosis, diagnosis.weights)
    for finding in comparison.warnings:
        warn(finding)
    return comparison


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. Print it for the whole picture.

    `clip`, `flatten`, `relative`, `trim` and `match_means` each return a new comparison with other
    weights, whose summary shows the balance that they cost.

    Attributes
    ----------
    estimator
        The ratio estimator, fitted to all rows. It predicts the ratio for new rows, unadjusted.
    """

    estimator: BaseRatio
    _diagnosis: Diagnosis
    _weights: Weights
    _adjustments: tuple[str, ...] = ()

    @property
    def weights(self) -> PerRow:
        """For each source row, its cross-fitted ratio times any design weight. They average 1."""
        return self._weights.values

    @property
    def effective_sample_size(self) -> float:
        """How many equally weighted rows the source is worth: ``sum(w)**2 / sum(w**2)``."""
        return float(self._weights.effective_size)

    @property
    def p_value(self) -> float:
        """From a permutation test that both samples have one law. It is at least 0.001."""
        return self._diagnosis.p_value

    @property
    def uncovered(self) -> float:
        """The share of the target that lies where the source has next to no rows."""
        return self._diagnosis.overlap.uncovered

    @property
    def overlap(self) -> Table:
        """The ranges and levels that make up the uncovered share."""
        return self._diagnosis.overlap.table

    @cached_property
    def balance(self) -> Table:
        """Each column's means, standardised mean difference and distance, before and after."""
        return self._diagnosis.yardstick.table(self._margins, self.effective_sample_size)

    @property
    def drivers(self) -> Table:
        """The columns and pairs behind the shift, by the spread they give the log ratio."""
        return self._diagnosis.drivers

    @property
    def divergences(self) -> Table:
        """KL, Pearson (chi-squared) and total variation, with 95% intervals."""
        return self._diagnosis.divergences

    @property
    def unusual(self) -> Table:
        """The target rows that are least like the source, by position."""
        return self._diagnosis.unusual

    @cached_property
    def warnings(self) -> tuple[Finding, ...]:
        """Every reason found to distrust the weights."""
        return self._diagnosis.doubts(self._weights, self._margins)

    def mean(
        self, values: Any, *, by: Any = None, doubly_robust: bool = True, level: float = 0.95
    ) -> Any:
        """The target's mean of something measured on the source, such as an outcome or a loss.

        This assumes that the values relate to the columns in the same way in both samples. The
        result is a `TargetMean`, or for groups or a category `TargetMeans`, which holds several.

        Parameters
        ----------
        values
            A number for each source row, or a label, whose levels' shares are then estimated.
            Rows with a value are weighted to stand for like rows that lack one.
        by
            A compared column, for an estimate at each of its levels, values or quartiles.
        doubly_robust
            Correct the weighted mean with a model of the values, so that it is right if either
            the weights or the model is. False gives the plain weighted mean, with an interval
            that is wider by that correction.
        level
            The confidence level of the interval, which allows for the noise of both samples and
            for the estimate's own bias.
        """
        level = check_number("level", level, 0, 1, strict=True)
        return target_mean(
            self._diagnosis, self._weights, values, by, level, plain=not doubly_robust
        )

    def gap(self, source_values: Any, target_values: Any, *, level: float = 0.95) -> Gap:
        """How much of the change in a mean the shift explains, and how much remains.

        What remains is concept drift, or the effect on the treated if they are the target. Each
        sample has a number for each row, which may be missing.
        """
        level, pair = check_number("level", level, 0, 1, strict=True), self._diagnosis.pair
        source = Values.of("source_values", source_values, pair.source)
        target = Values.of("target_values", target_values, pair.target)
        return find_gap(self._diagnosis, self._weights, source, target, level)

    def performance(
        self,
        outcome: Any,
        *,
        source_risk: Any,
        target_risk: Any,
        threshold: float | None = None,
        target_outcome: Any = None,
        level: float = 0.95,
    ) -> Performance:
        """A model's AUC, losses, calibration and alerts on the target, before its outcomes are in.

        The intervals are for the figures that the target's rows will give.

        Parameters
        ----------
        outcome
            For each source row, whether the event happened. Some may be missing.
        source_risk, target_risk
            The model's probability for each row. It must not have been trained on these rows.
        threshold
            The risk from which a row raises an alert. It adds precision, recall and accuracy.
        target_outcome
            The target's outcomes, once known. They add each metric's observed value, and its gap.
        level
            The confidence level of the intervals.
        """
        level, pair = check_number("level", level, 0, 1, strict=True), self._diagnosis.pair
        threshold = None if threshold is None else check_number("threshold", threshold, 0, 1)
        outcomes = (
            read_events("outcome", outcome, pair.source),
            None
            if target_outcome is None
            else read_events("target_outcome", target_outcome, pair.target),
        )
        risks = (
            read_risks("source_risk", source_risk, pair.source),
            read_risks("target_risk", target_risk, pair.target),
        )
        return estimate_performance(
            self._diagnosis, self._weights, outcomes, risks, threshold, level
        )

    def clip(self, at: float) -> "Comparison":
        """Cap the ratios at this multiple of their mean, and scale them to average 1 again."""
        at = check_number("at", at, 0, strict=True)
        return self._adjusted(self._weights.clipped(at), f"clip({at:g})")

    def flatten(self, exponent: float) -> "Comparison":
        """Raise the ratios to a power from 0, which makes them equal, to 1 (Shimodaira 2000)."""
        exponent = check_number("exponent", exponent, 0, 1)
        return self._adjusted(self._weights.flattened(exponent), f"flatten({exponent:g})")

    def relative(self, alpha: float) -> "Comparison":
        """The relative ratio ``r / (alpha r + 1 - alpha)``, which never exceeds 1 / alpha."""
        alpha = check_number("alpha", alpha, 0, 1, strict=True)
        return self._adjusted(self._weights.relative(alpha), f"relative({alpha:g})")

    def trim(self, effective_sample_size: float) -> "Comparison":
        """Clip the weights just enough to reach this effective sample size."""
        most = self._rows
        size = check_number("effective_sample_size", effective_sample_size, 1, most)
        return self._adjusted(self._weights.trimmed(size), f"trim({size:.0f})")

    def match_means(self, columns: Any = None) -> "Comparison":
        """Tilt the weights so that these columns (None: all) have exactly the target's means.

        For a category that is the share of every level. A mapping, as `rake` takes it, sets
        other means and shares than the target's.
        """
        pair = self._diagnosis.pair
        if isinstance(columns, Mapping):
            margins = read_margins(columns, pair.encoder)
            names = tuple(dict.fromkeys(margin.term.column for margin in margins))
        else:
            names = pair.encoder.names
            if columns is not None:
                names = tuple(names[j] for j in column_positions(columns, names, "columns"))
            positions = (j for j in pair.modelled if pair.terms[j].column in names)
            margins = self._diagnosis.yardstick.wanted(positions)
        label = f"match_means({'' if columns is None else ', '.join(names)})"
        return self._adjusted(meeting(self._weights, margins), label)

    def tradeoffs(self) -> Table:
        """The effective sample size that some usual adjustments gain, and the balance they cost."""
        size, rows = self.effective_sample_size, self._weights.flattened(0.0).effective_size
        options = [
            *(self.clip(at) for at in (20, 10, 5) if at < self._weights.largest),
            *(self.relative(alpha) for alpha in (0.05, 0.2)),
            *(self.trim(round(k * size)) for k in (1.5, 3) if k * size < rows),
            *(self.flatten(exponent) for exponent in (0.75, 0.5, 0)),
        ]
        return _costs([self, *options])

    def summary(self) -> Summary:
        """The main figures and tables. It holds no row of either sample."""
        pair = self._diagnosis.pair
        facts = {
            "source rows": self._rows,
            "target rows": round(len(pair.target) * pair.target.unit),
            **pair.design.facts(),
            "estimator": type(self.estimator).__name__,
            "p-value of no shift": self.p_value,
            "effective sample size": self.effective_sample_size,
            "largest weight": self._weights.largest,
            "uncovered share of the target": self.uncovered,
        }
        tables = {"balance": self.balance}
        if self._adjustments:
            unadjusted = Comparison(self.estimator, self._diagnosis, self._diagnosis.weights)
            tables["adjustment"] = _costs([unadjusted, self])
        tables |= {
            "drivers": self.drivers,
            "overlap": self.overlap,
            "divergences": self.divergences,
        }
        tables |= {"unusual": self.unusual, "columns": pair.encoder.describe()}
        was_tilted = self._diagnosis.weights is not self._diagnosis.ratios
        shown = {key: table for key, table in tables.items() if len(table) or key == "balance"}
        return Summary(
            "Source against target",
            facts,
            shown,
            self.warnings,
            (_LIMIT, *[_TILTED] * was_tilted, *pair.design.notes(pair.encoder)),
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _rows(self) -> int:
        """The source's rows, or those that its counts stand for."""
        return round(len(self._weights.side) * self._weights.side.unit)

    @cached_property
    def _margins(self) -> Marginals:
        return self._diagnosis.yardstick.margins(self._weights.rows)

    def _adjusted(self, weights: Weights, label: str) -> "Comparison":
        return Comparison(self.estimator, self._diagnosis, weights, (*self._adjustments, label))


def _costs(options: list[Comparison]) -> Table:
    def worst(name: str) -> list[float]:
        return [float(np.max(option.balance[name], initial=0.0)) for option in options]

    return Table(
        "Variance against balance",
        {
            "weights": [".".join(option._adjustments) or "as fitted" for option in options],
            "effective_sample_size": [option.effective_sample_size for option in options],
            "largest_weight": [option._weights.largest for option in options],
            "worst_smd": worst("smd_after"),
            "worst_distance": worst("distance_after"),
        },
    )
