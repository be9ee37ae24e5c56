"""Any model's risks beside what happened: discrimination, calibration and use for decisions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rareratio.base.checks import check_number, check_risks
from rareratio.base.display import Summary, Table
from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.types import Array
from rareratio.fitting.covariance import cluster_totals
from rareratio.fitting.metrics import Metric, Scored
from rareratio.numerics.rows import Block
from rareratio.tables.columns import Columns
from rareratio.tables.design import kind_of_weights
from rareratio.tables.outcome import event_outcome, label_weights
from rareratio.tables.per_row import read_per_row

_BUDGETS = (0.001, 0.01, 0.05, 0.1, 0.2)
_THRESHOLDS = np.array(
    [*(step / 10**power for power in (5, 4, 3, 2) for step in (1, 2, 5)), *np.arange(1, 10) / 10]
)
#: With fewer events than this, the intervals are themselves rough.
_FEW_EVENTS = 30


def evaluate(
    y: Any,
    risk: Any,
    sample_weight: Any = None,
    cluster: Any = None,
    *,
    budget: float | None = None,
    threshold: float | None = None,
    event: Any = None,
    weight_type: str = "auto",
    level: float = 0.95,
) -> Summary:
    """How well risks match the outcomes of rows that the model was not fitted to.

    Parameters
    ----------
    y
        Two labels.
    risk
        Each row's predicted probability of the event, from any model.
    sample_weight, cluster, event, weight_type
        As for `DetectableClassifier` and its `fit`.
    budget
        The share of the rows that may raise an alert. By default it is a round share that could
        hold all the events.
    threshold
        The risk from which a row raises an alert, in place of a `budget`.
    level
        The level of the intervals. They allow for weights and clusters, and hold the threshold
        fixed.

    Returns
    -------
    Summary
        Its tables are ``"metrics"``, ``"alerts"``, ``"calibration"`` and ``"decision"``.

    Examples
    --------
    >>> found = evaluate([0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.5, 0.9]).tables["metrics"]
    >>> str(found["metric"][0]), float(found["estimate"][0].round(3))
    ('AUC', 0.833)
    """
    block = read_per_row(None, len(risk := _risks(risk)), y, sample_weight, cluster)
    block = replace(block, x=Columns({"risk": "number"}, len(risk), risk[:, None], {}))
    outcome = event_outcome(label_weights(block.event, block.weight), event)
    kind = kind_of_weights(weight_type, block, len(block))
    rows = replace(block, x=risk[:, None], event=block.event == outcome.label)
    rows = rows.carrying(count=rows.weights) if kind == "counts" else rows
    return Evaluation(rows, risk, level).summary(repr(outcome.label), budget, threshold)


def _risks(risk: Any) -> Array:
    if np.ndim(risk) != 1:
        raise InputError(
            f"risk must be one probability for each row, but its shape is {np.shape(risk)}. Of "
            "predict_proba, pass the event's column."
        )
    return check_risks("risk", risk, len(risk))


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The `risk` of each of some `rows`. One that carries a ``count`` stands for so many."""

    rows: Block
    risk: Array
    level: float = 0.95

    @cached_property
    def scored(self) -> Scored:
        return Scored(self.risk, 1.0 * self.rows.event, self.rows.weights, self._counts)

    @property
    def _counts(self) -> Array | None:
        return self.rows.values.get("count")

    @cached_property
    def metrics(self) -> Table:
        return self._table("Performance", self.scored.metrics())

    @cached_property
    def budget(self) -> float:
        """A round share of the rows, about large enough to hold all the events."""
        rate = np.average(self.rows.event, weights=self.rows.weight)
        return next((share for share in _BUDGETS if share >= 0.9 * rate), 0.5)

    def alerts(self, threshold: float) -> Table:
        return self._table(f"Alerts from a risk of {threshold:.4g}", self.scored.alerts(threshold))

    def _table(self, title: str, metrics: dict[str, Metric]) -> Table:
        """The variance is the sum of the squared influences of the rows, or of the clusters."""
        outcome, weight = self.scored.outcome, self.scored.weight
        parts = np.array([weight * metric.influence(outcome) for metric in metrics.values()])
        if self.rows.cluster is None:
            shares = 1.0 if self._counts is None else 1 / np.maximum(self._counts, 1e-100)
            variances = np.vecdot(parts * shares, parts)
        else:
            totals = cluster_totals(self.rows.cluster, parts.T)[1]
            if len(totals) < 2:
                raise InputError("cluster has only one value; intervals need several clusters.")
            variances = (totals**2).sum(axis=0) * len(totals) / (len(totals) - 1)
        pairs = zip(metrics.values(), variances, strict=True)
        low, high = np.array([metric.interval(own, self.level) for metric, own in pairs]).T
        estimates = [metric.value for metric in metrics.values()]
        columns = {"metric": list(metrics), "estimate": estimates, "low": low, "high": high}
        return Table(f"{title}, with {self.level:.0%} intervals", columns)

    def calibration(self) -> Table:
        groups = self.scored.calibration(self.rows.cluster, self.level)
        names = ("predicted", "observed", "low", "high")
        return Table("Calibration, in groups of rows", dict(zip(names, groups, strict=True)))

    def decision(self) -> Table:
        """At round thresholds from a fifth of the event rate to twenty times its odds."""
        rate = np.average(self.rows.event, weights=self.rows.weight)
        odds = _THRESHOLDS / (1 - _THRESHOLDS)
        near = _THRESHOLDS[(rate / 5 <= _THRESHOLDS) & (odds * (1 - rate) <= 20 * rate)]
        columns = {
            "threshold": near,
            "net benefit": self.scored.net_benefit(near),
            "of alerts for all": (rate - near) / (1 - near),
        }
        return Table("Decision curve", columns)

    def summary(
        self, event: str, budget: float | None = None, threshold: float | None = None
    ) -> Summary:
        """`event` is in words."""
        counts = self.rows.weights > 0 if self._counts is None else self._counts
        facts: dict[str, Any] = {
            "rows": round(counts.sum()),
            "events": round(counts[self.rows.event].sum()),
        }
        if self.rows.cluster is not None:
            facts["clusters"] = len(np.unique(self.rows.cluster))
        if threshold is None:
            share = self.budget if budget is None else budget
            facts["alert budget"] = check_number("budget", share, 0, 1, strict=True)
            threshold = self.scored.threshold_for(share)
        elif budget is not None:
            raise InputError("Give a budget or a threshold, not both.")
        facts["threshold"] = check_number("threshold", threshold, 0, np.nextafter(1, 2))
        tables = {
            "metrics": self.metrics,
            "alerts": self.alerts(threshold),
            "calibration": self.calibration(),
            "decision": self.decision(),
        }
        warnings = tuple(self._cautions(facts["events"]))
        title = f"Evaluation of the risks of {event}"
        return Summary(title, facts, tables, warnings, (self.calibration_in_words(),))

    def _cautions(self, n_events: int) -> list[Finding]:
        found, wrong = {}, (self.risk == ~self.rows.event) & (self.rows.weights > 0)
        if n_events < _FEW_EVENTS:
            found["few events"] = f"With {n_events} events, even the intervals are rough."
        if wrong.any():
            found["certain and wrong"] = (
                f"A risk of exactly 0 or 1 was wrong in {wrong.sum():,} of the rows. Each adds 36 "
                "to the total log-loss, and the calibration slope leaves out all such risks."
            )
        if self.figure("AUC")[2] < 0.5:
            found["reversed"] = (
                "Events have lower risks than other rows. Are these the risks of the other label?"
            )
        return [Finding(*pair) for pair in found.items()]

    def figure(self, name: str) -> tuple[float, float, float]:
        """One of the `metrics`, and the ends of its interval."""
        at = self.metrics.columns["metric"].index(name)
        value, low, high = (float(self.metrics[key][at]) for key in ("estimate", "low", "high"))
        return value, low, high

    def calibration_in_words(self) -> str:
        faults = []
        ratio, low, high = self.figure("observed / expected")
        if low > 1 or high < 1:
            side = "low" if ratio > 1 else "high"
            faults.append(f"too {side} ({ratio:.2f} events happened for each one expected)")
        slope, low, high = self.figure("calibration slope")
        if low > 1 or high < 1:
            spread = "too alike" if slope > 1 else "too extreme" if high > 0 else "reversed"
            faults.append(f"{spread} (the calibration slope is {slope:.2f}, and should be 1)")
        if faults:
            return f"The risks are {' and '.join(faults)}."
        return "The level and the spread of the risks agree with the outcomes, within chance."
