"""Compare two tables, weight the source, and report."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import rareratio as rr
from rareratio.base.checks import check_number
from rareratio.base.display import Summary, Table
from rareratio.base.errors import InputError
from rareratio.base.types import Array
from rareratio.cli.cluster import all_rows, cluster_for
from rareratio.cli.inputs import (
    open_tables,
    read_columns,
    read_predictors,
    read_weights,
    with_result,
)
from rareratio.cli.jobs.per_row import read_clusters
from rareratio.cli.options.compare import Weighting
from rareratio.cli.options.shared import Columns, Output, Reading
from rareratio.cli.output import Log, Results, results_folder
from rareratio.files.tables import TableFile
from rareratio.files.writing import write_table
from rareratio.report import leaks
from rareratio.report.shift import ShiftReport

_ESTIMATORS = {
    "logistic": "LogisticRatio",
    "direct-kernel": "DirectKernelRatio",
    "indirect-kernel": "IndirectKernelRatio",
    "kliep": "KLIEP",
    "ulsif": "ULSIF",
    "classifier": "ClassifierRatio",
}
_PRINTED_COLUMNS = 20
_SIDES = ("source", "target")


def run(
    paths: Sequence[Path], options: Weighting, columns: Columns, output: Output, reading: Reading
) -> None:
    """Carry out ``rareratio compare``. The paths are the source's and the target's."""
    log = Log()
    if options.clip is not None:
        check_number("--clip", options.clip, 0, strict=True)
    folder = results_folder(
        output.out, "compare", ["weights.csv", "model.json", "report.html"], paths
    )
    files = open_tables(paths, reading, log)
    outcomes = {files[0].find(name): _read_outcome(files[0], name, log) for name in options.outcome}
    reserved = [*options.outcome, options.weights, options.counts, options.cluster]
    (source, target), categorical = read_predictors(files, columns, log, reserved)
    design = _read_design(files, options, log)
    log.caution(*leaks.between_samples(source, target, "the two samples"))
    with cluster_for(files, reading, log), log.stage("Comparing"):
        comparison = _compare(
            all_rows(files[0], source),
            all_rows(files[1], target),
            design | {"categorical": categorical or None},
            options,
            log,
        )
        weights = np.asarray(comparison.weights)
        sizes = (f"{file.label}, {file.n_rows:,} rows" for file in files)
        report = ShiftReport(
            comparison,
            source,
            target,
            _of_read_rows(files[0], weights),
            "Source: {} · Target: {}".format(*sizes),
            {name: comparison.mean(values) for name, values in outcomes.items()},
            _unusual_rows(comparison, files[1]) if options.show_rows else None,
            {
                f"{side}_weight": _of_read_rows(file, design.get(f"{side}_weight"))
                for side, file in zip(_SIDES, files, strict=True)
            },
        )
        means = {"outcomes": report.means_table} if outcomes else {}
        summary = replace(report.summary, tables=report.summary.tables | means)
        page = report.page()
    writers = {"weights.csv": lambda path: write_table(path, _weighted(files[0], weights, log))}
    Results(comparison.estimator, _shortened(summary), summary, page, writers).deliver(
        folder, log, output.json, files
    )


def _read_design(files: Sequence[TableFile], options: Weighting, log: Log) -> dict[str, Any]:
    """The weights and clusters of each table that has them, as the keywords of `compare`."""
    if options.weights and options.counts:
        raise InputError("Give only one of --weights and --counts.")
    design: dict[str, Any] = {"weight_type": "counts" if options.counts else "auto"}
    readers = {
        "weight": (read_weights, options.weights or options.counts),
        "cluster": (read_clusters, options.cluster),
    }
    for key, (read, name) in readers.items():
        if name is None:
            continue
        if not any(file.spelling_of(name) for file in files):
            files[0].find(name)  # says what the table has instead
        for side, file in zip(_SIDES, files, strict=True):
            if file.spelling_of(name):
                design[f"{side}_{key}"] = read(file.whole_column(name), name, log)
            else:
                log.note(f"{file.label} has no {name!r}, so each of its rows counts once.")
    return design


def _of_read_rows(file: TableFile, values: Any) -> Any:
    """Of a table that stays on disk, only a sample is read."""
    return (
        values
        if values is None or file.on_disk is None
        else values[file.layout.rows.to_numpy() - 1]
    )


def _compare(source: Any, target: Any, told: dict[str, Any], options: Weighting, log: Log) -> Any:
    estimator = None if options.method == "auto" else getattr(rr, _ESTIMATORS[options.method])()
    with warnings.catch_warnings(action="ignore"):  # the final weights' warnings are in the summary
        comparison = rr.compare(
            source=source,
            target=target,
            estimator=estimator,
            random_state=options.seed,
            **told,
        )
    if options.clip is not None:
        comparison = comparison.clip(options.clip)
    if options.match_means:
        comparison = comparison.match_means()
    if options.clip is not None or options.match_means:
        log.note(
            "The weights are adjusted as you asked, but model.json predicts unadjusted ratios."
        )
    return comparison


def _read_outcome(file: TableFile, name: str, log: Log) -> Array:
    file = file.whole_column(name)
    column = read_columns(file, [name], (), log).to_series()
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise InputError(f"The outcome {name!r} must hold numbers, or yes and no.")
    values = column.cast(pl.Float64).to_numpy()
    if (empty := np.isnan(values)).any():
        raise InputError(
            f"The outcome {name!r} is empty in {empty.sum():,} rows, first in row "
            f"{file.layout.rows[int(empty.argmax())]:,}. Fill or remove those rows."
        )
    return values


def _weighted(file: TableFile, weights: Array, log: Log) -> Iterator[pl.DataFrame]:
    for part in file.parts():
        own, weights = np.split(weights, [part.layout.cells.height])
        yield with_result(part, pl.Series("weight", own), log)


def _unusual_rows(comparison: Any, file: TableFile) -> Table:
    positions = comparison.unusual["row"].tolist()
    rows = file.rows_at(positions)
    return Table("The most unusual rows of the target", rows.to_dict(as_series=False))


def _shortened(summary: Summary) -> Summary:
    """The terminal gets the columns that differ most; the report has them all."""
    balance = summary.tables["balance"]
    if len(balance) > _PRINTED_COLUMNS:
        worst = np.argsort(-balance["distance_before"], kind="stable")[:_PRINTED_COLUMNS]
        title = f"{balance.title}: the worst {_PRINTED_COLUMNS} of {len(balance):,} columns"
        balance = Table(title, {name: balance[name][worst] for name in balance.columns})
    kept: dict[str, Table] = {
        key: summary.tables[key] for key in ("overlap", "outcomes") if key in summary.tables
    }
    return replace(summary, tables={"balance": balance, **kept})
