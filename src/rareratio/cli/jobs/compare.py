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
    read_predictors,
    read_weights,
    with_result,
)
from rareratio.cli.jobs.margins import read_margins
from rareratio.cli.jobs.outcomes import Questions
from rareratio.cli.jobs.per_row import read_clusters
from rareratio.cli.options.compare import CheckFailedError, Weighting
from rareratio.cli.options.shared import Columns, Output, Reading
from rareratio.cli.output import Log, Results, results_folder
from rareratio.files.tables import TableFile
from rareratio.files.writing import write_table
from rareratio.report import leaks
from rareratio.report.shift import ShiftReport
from rareratio.report.targets import raking_page

_ESTIMATORS = {
    "logistic": "LogisticRatio",
    "direct-kernel": "DirectKernelRatio",
    "indirect-kernel": "IndirectKernelRatio",
    "kliep": "KLIEP",
    "ulsif": "ULSIF",
    "classifier": "ClassifierRatio",
}
_PRINTED = ("performance", "balance", "overlap", "outcomes", "gaps")
_PRINTED_COLUMNS = 20
_SIDES = ("source", "target")


def run(
    paths: Sequence[Path], options: Weighting, columns: Columns, output: Output, reading: Reading
) -> None:
    """Carry out ``rareratio compare``. The paths are the source's and any target's."""
    log = Log()
    _check(options, has_target=len(paths) > 1)
    inputs = [*paths, *filter(None, [options.margins])]
    folder = results_folder(
        output.out, "compare", ["weights.csv", "model.json", "report.html"], inputs
    )
    files = open_tables(inputs, reading, log)
    job = _raked if options.margins else _compared
    results, weights, found = job(files, options, columns, reading, log)
    writers = {"weights.csv": lambda path: write_table(path, _weighted(files[0], weights, log))}
    replace(results, writers=writers).deliver(folder, log, output.json, files)
    found["warning"] = bool(log.cautions)
    if failed := [name for name in dict.fromkeys(options.fail_on) if found.get(name)]:
        raise CheckFailedError(f"Failed on {' and '.join(failed)}, as --fail-on asks.")


def _check(options: Weighting, *, has_target: bool) -> None:
    if options.clip is not None:
        check_number("--clip", options.clip, 0 if has_target else 1, strict=True)
    check_number("--threshold", options.threshold, 0, 1)
    if has_target == (options.margins is not None):
        raise InputError("Give either --target, with its rows, or --margins, with its shares.")
    needs_rows = {
        "--event": options.event or options.risk,
        "--by": options.by,
        "--method": options.method != "auto",
        "--show-rows": options.show_rows,
        "--fail-on shift or drift": set(options.fail_on) - {"warning"},
    }
    if not has_target and (given := [name for name, value in needs_rows.items() if value]):
        raise InputError(f"{given[0]} needs the target's rows, so it cannot go with --margins.")


def _compared(
    files: Sequence[TableFile], options: Weighting, columns: Columns, reading: Reading, log: Log
) -> tuple[Results, Array, dict[str, bool]]:
    """The results, the weights, and whether a shift and a drift were found."""
    questions = Questions.read(files, options, log)
    if "drift" in options.fail_on and not questions.has_target_outcomes:
        raise InputError("--fail-on drift needs an --event or an --outcome in both tables.")
    (source, target), categorical = read_predictors(
        files, columns, log, _reserved(files[0], options)
    )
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
        weights, answers = np.asarray(comparison.weights), questions.answered(comparison)
        sizes = (f"{file.label}, {file.n_rows:,} rows" for file in files)
        report = ShiftReport(
            comparison,
            source,
            target,
            _of_read_rows(files[0], weights),
            "Source: {} · Target: {}".format(*sizes),
            answers,
            _unusual_rows(comparison, files[1]) if options.show_rows else None,
            {
                f"{side}_weight": _of_read_rows(file, design.get(f"{side}_weight"))
                for side, file in zip(_SIDES, files, strict=True)
            },
        )
        summary = replace(report.summary, tables=report.summary.tables | answers.tables)
        results = Results(comparison.estimator, _shortened(summary), summary, report.page())
    return results, weights, {"shift": report.is_shifted, "drift": bool(answers.drifted)}


def _raked(
    files: Sequence[TableFile], options: Weighting, columns: Columns, _: Reading, log: Log
) -> tuple[Results, Array, dict[str, bool]]:
    file = files[0] if files[0].on_disk is None else files[0].part(files[0].on_disk)
    margins, questions = read_margins(files[1], file, log), Questions.read([file], options, log)
    # The other columns, outcomes among them, tell copies from rows that are merely alike.
    chosen = replace(
        columns,
        columns=columns.columns and (*columns.columns, *margins),
        categorical=(*columns.categorical, *(k for k, v in margins.items() if isinstance(v, dict))),
    )
    (source,), _categorical = read_predictors(
        [file], chosen, log, [options.weights, options.counts, options.cluster]
    )
    design = _read_design([file], options, log)
    with log.stage("Raking"):
        raking = rr.rake(
            source,
            margins,
            source_weight=design.get("source_weight"),
            source_cluster=design.get("source_cluster"),
            weight_type="counts" if options.counts else "sampling",
            cap=options.clip,
        )
        answers, summary = questions.answered(raking), raking.summary()
    subject = f"Source: {file.label}, {file.n_rows:,} rows · Margins: {files[1].label}"
    page = raking_page(summary, raking.weights, subject, answers)
    summary = replace(summary, tables=summary.tables | answers.tables)
    return Results(None, summary, summary, page), raking.weights, {}


def _reserved(source: TableFile, options: Weighting) -> list[str | None]:
    """The columns that are not compared. The risk is, if the table has nothing else."""
    names = [*options.outcome, options.event, options.weights, options.counts, options.cluster]
    others = set(source.columns) - {
        source.spelling_of(n) for n in filter(None, [*names, options.risk])
    }
    return [*names, options.risk] if others else names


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
        for side, file in zip(_SIDES, files, strict=False):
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
    tables = summary.tables | {"balance": balance}
    return replace(summary, tables={key: tables[key] for key in _PRINTED if key in tables})
