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
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Indices, Mask
from rareratio.cli.cluster import cluster_for, lazy_rows
from rareratio.cli.inputs import (
    open_tables,
    read_columns,
    read_groups,
    read_predictors,
    read_weights,
)
from rareratio.cli.jobs.event import Event, read_event, read_outcomes
from rareratio.cli.options.fit import EventModel
from rareratio.cli.options.shared import Columns, Output, Reading
from rareratio.cli.output import Log, Results, results_folder
from rareratio.files.tables import TableFile
from rareratio.report import leaks
from rareratio.report.events import CONSTANT, LOGISTIC, OURS, EventReport
from rareratio.report.held_out import HeldOut, HoldOut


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
        """A copy of the estimator, fitted to some of the rows."""
        per_row = (
            None if values is None else values[rows] for values in (self.weight, self.cluster)
        )
        return _fit(estimator, self.table[rows], self.labels[rows], *per_row)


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
    reserved = [name, options.weights, options.cluster]
    (table,), categorical = read_predictors([file], columns, log, reserved)
    rows = _read_rows(file, table, event, options, log)
    estimator = _estimator(file, options, event.label, categorical)
    with cluster_for([file], reading, log), log.stage("Fitting"):
        model = (
            _fit_on_disk(estimator, file, table.columns, event, options)
            if file.on_disk
            else rows.fit(estimator)
        )
    with log.stage("Refitting, to try the model on held-out rows"):
        held_out = _hold_out(estimator, rows, options, len(model.encoder_.terms))
    subject = f"{file.label} · {file.n_rows - event.n_empty:,} rows · {table.width:,} columns"
    weight = rows.population_weight(options.prevalence)
    report = EventReport(model, rows.table, rows.labels, weight, held_out, event.words, subject)
    log.caution(*_leaks(rows, event.words), *report.cautions())
    summary = _summary(report, event.n_empty)
    Results(model, _shortened(summary), summary, report.page()).deliver(folder, log, output.json)


def _read_rows(
    file: TableFile, table: pl.DataFrame, event: Event, options: EventModel, log: Log
) -> _Rows:
    outcomes = read_outcomes(file, event.column, log)
    kept, labels = outcomes.is_not_null().to_numpy(), event.labels(outcomes.drop_nulls()).to_numpy()
    weight = None if options.weights is None else read_weights(file, options.weights, log, kept)
    cluster = None if options.cluster is None else _clusters(file, options.cluster, log)[kept]
    return _Rows(table.filter(kept), labels, labels == event.label, weight, cluster)


def _fit(estimator: Any, table: Any, labels: Any, weight: Any, cluster: Any) -> Any:
    is_search = isinstance(estimator, rr.DetectableClassifierCV)
    return clone(estimator).fit(
        table, labels, weight, **{"groups" if is_search else "cluster": cluster}
    )


def _fit_on_disk(
    estimator: Any, file: TableFile, names: list[str], event: Event, options: EventModel
) -> Any:
    extra = [options.weights, options.cluster]
    frame = lazy_rows(file, [*names, event.column, *filter(None, extra)])
    frame = frame.dropna(subset=[event.column]) if event.n_empty else frame
    per_row = (None if name is None else frame[name] for name in extra)
    return _fit(estimator, frame[names], event.labels(frame[event.column]), *per_row)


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


def _hold_out(estimator: Any, rows: _Rows, options: EventModel, n_terms: int) -> HeldOut | None:
    weight = rows.population_weight(options.prevalence)
    plain = rr.DetectableClassifier(
        prevalence=options.prevalence, event=estimator.event, categorical=estimator.categorical
    )
    methods = {
        OURS: lambda train, test: rows.fit(estimator, train).predict_risk(rows.table[test]),
        LOGISTIC: lambda train, test: rows.fit(plain, train).predict_risk(rows.table[test]),
        CONSTANT: lambda _, test: np.full(len(test), np.average(rows.event, weights=weight)),
    }
    return HoldOut(options.folds, options.seed, rows.cluster).run(
        methods, rows.event, weight, n_terms
    )


def _leaks(rows: _Rows, event: str) -> list[Finding]:
    if names := leaks.separating_columns(rows.table, rows.event):
        text = f"Probably a leak: {listing(names)} alone predicts {event} almost perfectly."
    elif levels := leaks.certain_levels(rows.table, rows.event):
        text = f"Perhaps a leak: practically every row with {listing(levels)} has {event}."
    else:
        return []
    advice = (
        "If that is known only after the event, or is an identifier, leave it out with --ignore."
    )
    return [Finding("leak", f"{text} {advice}")]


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
