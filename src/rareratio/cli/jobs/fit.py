"""Fit a model of an event, try it on held-out rows, and report."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import rareratio as rr
from rareratio.base.checks import check_number, listing
from rareratio.base.display import Summary, Table
from rareratio.base.errors import InputError, held_back
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Indices
from rareratio.cli.cluster import cluster_for
from rareratio.cli.inputs import (
    open_tables,
    read_groups,
    read_pairs,
    read_predictors,
    read_term,
)
from rareratio.cli.jobs.event_rows import EventRows, fit_on_disk, read_event_of, row_columns
from rareratio.cli.options.fit import EventModel
from rareratio.cli.options.shared import Columns, Output, Reading
from rareratio.cli.output import Log, Results, results_folder
from rareratio.files.tables import TableFile
from rareratio.fitting.folds import later_folds
from rareratio.report import leaks
from rareratio.report.drift import (
    BASE_RATE,
    WITH_DATE,
    WITHOUT_DATE,
    date_column,
    failure_on_latest,
)
from rareratio.report.evaluation import OURS
from rareratio.report.events import CONSTANT, LOGISTIC, EventReport
from rareratio.report.held_out import HoldOut, Method, Share

_SIGNS = {"up": 1, "+1": 1, "1": 1, "down": -1, "-1": -1}
_PRINTED_EFFECTS = 12


def run(
    path: Path, name: str, options: EventModel, columns: Columns, output: Output, reading: Reading
) -> None:
    """Carry out ``rareratio fit``."""
    log = Log()
    if options.prevalence is not None:
        check_number("--prevalence", options.prevalence, 0, 1, strict=True)
    folder = results_folder(output.out, "fit", ["model.json", "report.html"], [path])
    (file,) = open_tables([path], reading, log)
    event = read_event_of(file, name, options, log)
    reserved = [
        name,
        options.weights,
        options.counts,
        options.trials,
        options.cluster,
        options.exposure,
        options.cause,
    ]
    if options.time and file.find(options.time) not in map(file.find, columns.columns):
        reserved.append(options.time)
        log.note(f"{options.time!r} orders the rows, and is no predictor. --columns can list it.")
    columns = replace(
        columns,
        categorical=(
            *columns.categorical,
            *read_pairs(file, options.reference, "--reference takes COLUMN=LEVEL"),
        ),
    )
    (table,), categorical = read_predictors([file], columns, log, reserved)
    rows = EventRows.read(file, table, event, options, log)
    estimator = _estimator(file, options, event.label, categorical)
    with cluster_for([file], reading, log), log.stage("Fitting"):
        model = (
            fit_on_disk(estimator, file, table.columns, event, options)
            if file.on_disk
            else rows.fit(estimator, try_trees=options.folds > 0)
        )
    source = replace(model.record_.outcome, column=event.column, value=event.named_value)
    model.record_ = replace(model.record_, outcome=source, given_columns=row_columns(options))
    # A fold must not read the weights in another way than the whole table did.
    estimator.set_params(weight_type="counts" if model.record_.weights_are_counts else "sampling")
    weight, offset = rows.population_weight(options.prevalence), rows.per_row.get("offset")
    with log.stage("Refitting, to try the model on held-out rows"):
        told = {"categorical": estimator.categorical, "weight_type": estimator.weight_type}
        plan = HoldOut.of(
            rows.table,
            rows.event,
            options.folds,
            options.seed,
            **told,
            **rows.without_causes().per_row,
        )
        held_out = plan.run(_methods(estimator, rows, weight), weight, len(model.encoder_.terms))
        drift = (
            _drift(model, estimator, rows, plan, weight) if held_out and not options.time else None
        )
    subject = f"{file.label} · {file.n_rows - event.n_empty:,} rows · {table.width:,} columns"
    report = EventReport(
        model, rows.table, rows.labels, weight, held_out, event.words, subject, offset, drift
    )
    each = rows.take(plan.positions) if model.record_.weights_are_counts else rows
    log.caution(*filter(None, [drift]), *_leaks(each, event.words), *report.cautions())
    summary = _summary(report, event.n_empty)
    Results(model, _shortened(summary), summary, report.page()).deliver(
        folder, log, output.json, [file]
    )


def _estimator(file: TableFile, options: EventModel, label: Any, categorical: list[str]) -> Any:
    shared = {
        "link": options.link,
        "prevalence": options.prevalence,
        "event": label,
        "categorical": categorical or None,
        "weight_type": "counts" if options.counts or options.trials else "auto",
        "random_state": options.seed,
    }
    if options.groups or options.terms or options.reference:
        if options.monotone or options.interactions != "pairs":
            raise InputError(
                "--interactions and --monotone do not go with --groups, --terms or --reference."
            )
        return rr.DetectableClassifier(
            read_groups(file, options.groups) if options.groups else 1,
            terms=[read_term(file, word) for word in options.terms] or None,
            reference=read_pairs(file, options.reference, "--reference takes COLUMN=LEVEL") or None,
            **shared,
        )
    signs = _signs(file, options.monotone) or None
    return rr.DetectableClassifierCV(interactions=options.interactions, monotone=signs, **shared)


def _signs(file: TableFile, words: Sequence[str]) -> dict[str | int, int]:
    """The value of ``--monotone``."""
    form = "--monotone takes COLUMN=up or COLUMN=down"
    ways = read_pairs(file, words, form)
    if wrong := [way for way in ways.values() if way not in _SIGNS]:
        raise InputError(f"{form}; got {wrong[0]!r}.")
    return {name: _SIGNS[way] for name, way in ways.items()}


def _methods(estimator: Any, rows: EventRows, weight: Array) -> dict[str, Method]:
    """The model and its two baselines."""
    shared = ("prevalence", "event", "categorical", "weight_type")
    plain = rr.DetectableClassifier(**{name: getattr(estimator, name) for name in shared})

    def constant(train: Share, test: Indices) -> Array:
        """Random folds share one rate, since their own would rank them."""
        known = train.rows if "time" in rows.per_row else slice(None)
        return np.full(len(test), np.average(rows.event[known], weights=weight[known]))

    return {
        OURS: partial(rows.held_out_risk, estimator),
        LOGISTIC: partial(rows.without_causes().held_out_risk, plain),
        CONSTANT: constant,
    }


def _drift(
    model: Any, estimator: Any, rows: EventRows, plan: HoldOut, weight: Array
) -> Finding | None:
    """If the model depends on a date, try it on the latest quarter of the events."""
    if (name := date_column(rows.table)) is None:
        return None
    dates = rows.table[name].to_physical().cast(pl.Float64).fill_null(strategy="min")
    without = replace(rows, table=rows.table.with_columns(pl.lit(0).alias(name)))
    few = rows.table.sample(min(rows.table.height, 1_000), seed=0)
    with held_back():
        risk = model.predict_risk(few, 0.0)
        at_other_dates = model.predict_risk(few.with_columns(few[name].reverse()), 0.0)
    if np.allclose(risk, at_other_dates, rtol=0.02, atol=0):
        return None
    methods: dict[str, Method] = {
        WITH_DATE: partial(rows.held_out_risk, estimator),
        WITHOUT_DATE: partial(without.held_out_risk, estimator),
        BASE_RATE: lambda train, test: np.full(
            len(test), np.average(rows.event[train.rows], weights=weight[train.rows])
        ),
    }
    latest = plan.run(
        methods, weight, 0, later_folds(dates.to_numpy()[plan.positions], plan.rows.event, 2)[-1:]
    )
    return None if latest is None else failure_on_latest(latest, name)


def _leaks(rows: EventRows, event: str) -> list[Finding]:
    if names := leaks.separating_columns(rows.table, rows.event):
        text = f"Probably a leak: {listing(names)} alone predicts {event} almost perfectly."
    elif levels := leaks.certain_levels(rows.table, rows.event, rows.per_row.get("cluster")):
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
    held_out = {}
    if report.performance is not None and report.evaluation is not None:
        held_out = {"held_out": report.performance, "held_out_metrics": report.evaluation.metrics}
    return replace(
        summary,
        title=f"Detectable model of {report.event}",
        facts=summary.facts | unknown,
        tables=summary.tables | held_out,
        notes=(*summary.notes, *filter(None, [report.cost_in_words()])),
    )


def _shortened(summary: Summary) -> Summary:
    """What the terminal shows. The report has every table, and every effect."""
    searched = "components" in summary.tables and "standard errors" not in summary.facts
    keys = ("components", "effects", *["coefficients"] * (not searched), "held_out")
    tables = {key: summary.tables[key] for key in keys if key in summary.tables}
    if (count := len(tables.get("effects", ()))) > _PRINTED_EFFECTS:
        first = {name: own[:_PRINTED_EFFECTS] for name, own in tables["effects"].columns.items()}
        tables["effects"] = Table(f"The strongest {_PRINTED_EFFECTS} of {count:,} effects", first)
    return replace(summary, tables=tables)
