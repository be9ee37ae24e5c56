"""Fit a model of an event, try it on held-out rows, and report."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

import rareratio as rr
from rareratio.base.checks import check_number, listing
from rareratio.base.display import Summary
from rareratio.base.types import Array, Indices, Mask
from rareratio.cli.fit import EventModel
from rareratio.cli.inputs import (
    open_tables,
    read_columns,
    read_groups,
    read_predictors,
    read_weights,
)
from rareratio.cli.jobs.event import read_event
from rareratio.cli.options import Columns, Output, Reading
from rareratio.cli.output import Log, Results, results_folder
from rareratio.files.tables import TableFile
from rareratio.report import leaks
from rareratio.report.events import CONSTANT, LOGISTIC, OURS, EventReport
from rareratio.report.held_out import Folds, HeldOut


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows that have an outcome."""

    table: pl.DataFrame
    labels: Any
    event: Mask
    weight: Array | None
    cluster: Indices | None

    def population_weight(self, prevalence: float | None) -> Array:
        """Weights under which the rows stand for the population that the risks are for."""
        weight = np.ones(len(self.event)) if self.weight is None else self.weight
        if prevalence is None:
            return weight
        rate = np.average(self.event, weights=weight)
        return weight * np.where(self.event, prevalence / rate, (1 - prevalence) / (1 - rate))

    def fit(self, estimator: Any, rows: Indices | slice = slice(None)) -> Any:
        is_search = isinstance(estimator, rr.DetectableClassifierCV)
        given = {"sample_weight": self.weight, "groups" if is_search else "cluster": self.cluster}
        per_row = {name: values[rows] for name, values in given.items() if values is not None}
        return clone(estimator).fit(self.table[rows], self.labels[rows], **per_row)


def run(
    path: Path, name: str, options: EventModel, columns: Columns, output: Output, reading: Reading
) -> None:
    """Carry out ``rareratio fit``."""
    log = Log()
    if options.prevalence is not None:
        check_number("--prevalence", options.prevalence, 0, 1, strict=True)
    folder = results_folder(output.out, "fit", ["model.json", "report.html"], [path])
    (file,) = open_tables([path], reading, log)
    event = read_event(file, name, options.event_value, log)
    (table,), categorical = read_predictors(
        [file], columns, log, [name, options.weights, options.cluster]
    )
    weight = (
        None if options.weights is None else read_weights(file, options.weights, log).to_numpy()
    )
    kept = event.labels.is_not_null().to_numpy()
    labels = event.labels.drop_nulls().to_numpy()
    rows = _Rows(
        table.filter(kept),
        labels,
        labels == event.label,
        None if weight is None else weight[kept],
        None if options.cluster is None else _clusters(file, options.cluster, log)[kept],
    )
    estimator = _estimator(file, options, event.label, categorical)
    with log.stage("Fitting"):
        model = rows.fit(estimator)
    with log.stage("Refitting, to try the model on held-out rows"):
        held_out = _hold_out(estimator, rows, options)
    subject = f"{path.name} · {len(labels):,} rows · {table.width:,} columns"
    report = EventReport(
        model,
        rows.table,
        labels,
        rows.population_weight(options.prevalence),
        held_out,
        event.words,
        subject,
    )
    log.caution(*_leaks(rows, event.words), *report.cautions())
    summary = _summary(report, int((~kept).sum()))
    Results(model, _shortened(summary), summary, report.page()).deliver(folder, log, output.json)


def _clusters(file: TableFile, name: str, log: Log) -> Indices:
    """A code for each row's cluster. A row without a label is a cluster of its own."""
    codes = read_columns(file, [name], [name], log).to_series().rank("dense").cast(pl.Int64)
    return codes.fill_null(-pl.int_range(len(codes))).to_numpy() + len(codes)


def _estimator(file: TableFile, options: EventModel, label: Any, categorical: list[str]) -> Any:
    shared = {
        "link": options.link,
        "prevalence": options.prevalence,
        "event": label,
        "categorical": categorical or None,
        "random_state": options.seed,
    }
    if options.groups:
        return rr.DetectableClassifier(read_groups(file, options.groups), **shared)
    return rr.DetectableClassifierCV(**shared)


def _hold_out(estimator: Any, rows: _Rows, options: EventModel) -> HeldOut | None:
    weight = rows.population_weight(options.prevalence)
    plain = rr.DetectableClassifier(
        prevalence=options.prevalence, event=estimator.event, categorical=estimator.categorical
    )
    methods = {
        OURS: lambda train, test: rows.fit(estimator, train).predict_risk(rows.table[test]),
        LOGISTIC: lambda train, test: rows.fit(plain, train).predict_risk(rows.table[test]),
        CONSTANT: lambda _, test: np.full(len(test), np.average(rows.event, weights=weight)),
    }
    return Folds(options.folds, options.seed, rows.cluster).run(
        methods, rows.event, weight, rows.table.width
    )


def _leaks(rows: _Rows, event: str) -> list[str]:
    advice = (
        "If that is known only after the event, or is an identifier, leave it out with --ignore."
    )
    if names := leaks.separating_columns(rows.table, rows.event):
        return [
            f"Probably a leak: {listing(names)} alone predicts {event} almost perfectly. {advice}"
        ]
    if levels := leaks.certain_levels(rows.table, rows.event):
        return [
            f"Perhaps a leak: practically every row with {listing(levels)} has {event}. {advice}"
        ]
    return []


def _summary(report: EventReport, n_unknown: int) -> Summary:
    summary = report.summary
    unknown = {"rows left out, with no outcome": n_unknown} if n_unknown else {}
    held_out = {} if report.performance is None else {"held_out": report.performance}
    return replace(
        summary,
        title=f"Detectable model of {report.event}",
        facts=summary.facts | unknown,
        tables=summary.tables | held_out,
    )


def _shortened(summary: Summary) -> Summary:
    """A model of several components is told by those; the report has every coefficient."""
    searched = "components" in summary.tables and "standard errors" not in summary.facts
    keys = ("components", "held_out") if searched else ("components", "coefficients", "held_out")
    return replace(summary, tables={k: summary.tables[k] for k in keys if k in summary.tables})
