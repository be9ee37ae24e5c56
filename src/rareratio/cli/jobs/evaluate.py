"""Check a saved model, or a column of risks, against a table's outcomes, and report."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.findings import Finding
from rareratio.base.types import Array
from rareratio.cli.inputs import open_tables
from rareratio.cli.jobs.event import Event
from rareratio.cli.jobs.event_rows import EventRows, read_event_of, row_columns
from rareratio.cli.jobs.per_row import read_log_exposure, read_risks
from rareratio.cli.jobs.predict import read_for
from rareratio.cli.options.evaluate import Scoring
from rareratio.cli.options.fit import EventModel
from rareratio.cli.options.shared import Output, Reading
from rareratio.cli.output import Log, Results, results_folder
from rareratio.files.models import load, predictor_of
from rareratio.files.tables import TableFile
from rareratio.regression.record import Record
from rareratio.report.evaluation import evaluation_page
from rareratio.report.held_out import HoldOut
from rareratio.tables.values import level_name

_SIZES = {"weights", "counts", "trials"}
_UNWEIGHTED = Finding(
    "no weights",
    "The model was fitted to weighted rows, but here each row counts once. If these rows have "
    "weights too, name them with --weights or --counts.",
)
_NOT_NEW = Finding(
    "training rows",
    "The table has just as many rows and events as the model was fitted to. If these are its "
    "training rows, the figures are too good.",
)


def run(paths: Sequence[Path], scoring: Scoring, output: Output, reading: Reading) -> None:
    """Carry out ``rareratio evaluate``."""
    log = Log()
    if len(paths) != (1 if scoring.risk else 2):
        raise InputError("Give a model and a table, or a table with --event and --risk.")
    folder = results_folder(output.out, "evaluate", ["report.html"], paths)
    if (folder / "model.json").exists():
        raise InputError(f"{folder} holds a model and its report. Choose another --out.")
    model = None if scoring.risk else _event_model(paths[0])
    (file,) = open_tables(paths[-1:], reading, log)
    scoring = scoring if model is None else _as_fitted(model.record_, file, scoring, log)
    event, options = _event(model, file, scoring, log)
    with log.stage("Predicting"):
        table, risk = _risks(model, file, scoring, log)
    whole = file.whole_column(event.column, *row_columns(scoring).values())
    rows = EventRows.read(whole, table, event, options, log)
    with log.stage("Evaluating"):
        kind = "counts" if scoring.counts or scoring.trials else "auto"
        plan = HoldOut.of(rows.table, rows.event, 0, 0, weight_type=kind, **rows.per_row)
        held = plan.held(slice(None), rows.population_weight(scoring.prevalence))
        found = held.evaluation(risk[rows.positions[held.rows]])
        summary = found.summary(event.words, scoring.budget, scoring.threshold)
    if model is not None and np.array_equal(model.record_.totals.count, np.bincount(rows.event)):
        log.caution(_NOT_NEW)
    subject = f"{file.label} · {scoring.risk or paths[0].name}"
    page = evaluation_page(found, summary, event.words, subject)
    shown = {key: summary.tables[key] for key in ("metrics", "alerts")}
    Results(None, replace(summary, tables=shown), summary, page).deliver(
        folder, log, output.json, [file]
    )


def _event_model(path: Path) -> Any:
    if not is_classifier(model := predictor_of(load(path))):
        raise InputError(f"{path.name} is a model of a ratio. evaluate needs a model of an event.")
    return model


def _as_fitted(record: Record, file: TableFile, scoring: Scoring, log: Log) -> Scoring:
    """The options, with the fit's own columns of weights and the like, if the table has them."""
    given = row_columns(scoring)
    settled = {*given, *(_SIZES if _SIZES & given.keys() else ())}
    taken: dict[str, Any] = {
        key: name
        for key, name in record.given_columns.items()
        if key not in settled and file.spelling_of(name)
    }
    log.note(*(f"As in the fit, {name!r} is taken for --{key}." for key, name in taken.items()))
    if "sample_weight" in record.given and _SIZES.isdisjoint({*given, *taken}):
        log.caution(_UNWEIGHTED)
    return replace(scoring, **taken)


def _event(model: Any, file: TableFile, scoring: Scoring, log: Log) -> tuple[Event, EventModel]:
    """The outcome, as the options or else the model name it, and the options as those of a fit."""
    own = None if model is None else model.record_.outcome
    if (name := scoring.event or (own and own.column)) is None:
        raise InputError("Name the column of outcomes with --event.")
    shared = {f.name for f in fields(Scoring)} & {f.name for f in fields(EventModel)}
    options = EventModel(**{key: getattr(scoring, key) for key in shared})
    if own is None or scoring.event_value is not None:
        return read_event_of(file, name, options, log), options
    options = replace(options, event_value=own.value or level_name(own.label))
    event = read_event_of(file, name, options, log)
    if not (event.is_binary or own.value):
        raise InputError(
            f"The column {name!r} has more than two values, but the model knows only "
            f"{listing(own.classes)}. Recode it, or name the event with --event-value."
        )
    return event, options


def _risks(model: Any, file: TableFile, scoring: Scoring, log: Log) -> tuple[pl.DataFrame, Array]:
    """Each row's risk, and the columns by which copies of rows can be told, if they are at hand."""
    if scoring.risk is not None:
        risk = read_risks(file, scoring.risk, log)
        return pl.DataFrame({"risk": risk}), risk
    risks = []
    for part in file.parts():
        offset = [read_log_exposure(part, scoring.exposure, log)] if scoring.exposure else []
        risks.append(model.predict_risk(table := read_for(model, part, log), *offset))
    risk = np.concatenate(risks)
    return pl.DataFrame({"risk": risk}) if file.on_disk else table, risk
