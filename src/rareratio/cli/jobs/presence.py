"""Fit a presence-only model, try it on held-out rows, and report."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

import rareratio as rr
from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices, Mask
from rareratio.cli.cluster import all_rows, cluster_for, lazy_rows
from rareratio.cli.inputs import (
    open_tables,
    read_columns,
    read_groups,
    read_predictors,
    read_weights,
)
from rareratio.cli.jobs.per_row import read_clusters
from rareratio.cli.options.presence import PresenceModel
from rareratio.cli.options.shared import Columns, Output, Reading
from rareratio.cli.output import Log, Results, results_folder
from rareratio.files.layout import tidy_name
from rareratio.files.tables import TableFile
from rareratio.report import leaks
from rareratio.report.held_out import HeldOut, HoldOut, Share
from rareratio.report.presence import LINEAR, OURS, PresenceReport
from rareratio.tables.schema import Column
from rareratio.tables.stacking import concatenate


def run(
    paths: Sequence[Path],
    options: PresenceModel,
    columns: Columns,
    output: Output,
    reading: Reading,
) -> None:
    """Carry out ``rareratio presence``. The paths are the background's and the presences'."""
    log = Log()
    folder = results_folder(output.out, "presence", ["model.json", "report.html"], paths)
    files = open_tables(paths, reading, log)
    selector = None if options.only is None else options.only.partition("=")[0]
    (background, presences), categorical = read_predictors(
        files, columns, log, [options.weights, options.cluster, selector]
    )
    chosen = (
        np.ones(presences.height, bool)
        if options.only is None
        else _selected(files[1], options.only, log)
    )
    presences = presences.filter(chosen)
    if options.cluster and files[1].on_disk:
        raise InputError("--cluster needs presences that fit in memory.")
    cluster = read_clusters(files[1], options.cluster, log, chosen) if options.cluster else None
    weight = _weights(files[0], options.weights, log)
    estimator = _estimator(files[0], options, categorical)
    log.caution(*leaks.between_samples(background, presences, "presences and background"))
    with cluster_for(files, reading, log), log.stage("Fitting"):
        model = clone(estimator).fit_samples(
            target=_all_presences(files[1], presences, options.only),
            source=all_rows(files[0], background),
            source_weight=_weights(files[0], options.weights, log, whole=True),
            target_cluster=cluster,
        )
    with log.stage("Refitting, to try the model on held-out rows"):
        held_out = _hold_out(estimator, presences, background, weight, cluster, options)
    what = f"the presences in {files[1].label}" if options.only is None else options.only
    subject = f"{files[1].label} against {files[0].label} · {background.width:,} columns"
    report = PresenceReport(model, background, held_out, f"What suits {what}", subject)
    log.caution(*report.cautions())
    tables = {"importance": report.importance, "held_out": report.performance}
    found = {key: table for key, table in tables.items() if table is not None}
    summary = replace(report.summary, tables=report.summary.tables | found)
    printed = replace(
        summary, tables={k: v for k, v in summary.tables.items() if k == "components" or k in found}
    )
    Results(model, printed, summary, report.page()).deliver(folder, log, output.json, files)


def _selected(file: TableFile, only: str, log: Log) -> Mask:
    name, equals, value = only.partition("=")
    if not equals:
        raise InputError(f"--only takes COLUMN=VALUE, such as species=kiwi; got {only!r}.")
    column = read_columns(file, [name], [name], log).to_series().cast(pl.String)
    levels = Column(name, "category", levels=tuple(column.drop_nulls().unique()))
    chosen = column.eq_missing(levels.level_for(tidy_name(value))).to_numpy()
    if not chosen.any():
        found = listing(column.unique(maintain_order=True))
        raise InputError(f"The column {name!r} has no {value!r}, only {found}.")
    return chosen


def _all_presences(file: TableFile, read: pl.DataFrame, only: str | None) -> Any:
    if file.on_disk is None or only is None:
        return all_rows(file, read)
    name, _, value = only.partition("=")
    frame = lazy_rows(file, [*read.columns, name])
    return frame[frame[name].astype(str) == value][read.columns]


def _weights(file: TableFile, name: str | None, log: Log, *, whole: bool = False) -> Array | None:
    if name is None:
        return None
    return read_weights(file.whole_column(name) if whole else file, name, log)


def _estimator(background: TableFile, options: PresenceModel, categorical: list[str]) -> Any:
    told: dict[str, Any] = {"categorical": categorical or None, "weight_type": "sampling"}
    if options.method == "maxent":
        if options.groups:
            raise InputError("--groups belongs to the point process; Maxent has one component.")
        return rr.MaxEnt(**told)
    groups = read_groups(background, options.groups) if options.groups else 1
    return rr.PointProcess(groups, **told, random_state=options.seed)


def _hold_out(
    estimator: Any,
    presences: pl.DataFrame,
    background: pl.DataFrame,
    weight: Array | None,
    cluster: Indices | None,
    options: PresenceModel,
) -> HeldOut | None:
    table: pl.DataFrame = concatenate(target=presences, source=background)
    event = np.arange(table.height) < presences.height
    weights = np.append(
        np.ones(presences.height), np.ones(background.height) if weight is None else weight
    )

    if cluster is not None:  # each background row is a cluster of its own
        cluster = np.append(cluster, cluster.max() + 1 + np.arange(background.height))
    per_row = {"sample_weight": None if weight is None else weights, "cluster": cluster}

    def suitability(estimator: Any, train: Share, test: Indices) -> Array:
        given = {name: own[train.rows] for name, own in per_row.items() if own is not None}
        fitted = clone(estimator).fit(table[train.rows], event[train.rows], **given)
        return fitted.predict_cloglog(table[test])

    told = {"categorical": estimator.categorical, "weight_type": "sampling"}
    plain = rr.PointProcess(basis="linear", **told)
    methods = {OURS: partial(suitability, estimator), LINEAR: partial(suitability, plain)}
    plan = HoldOut.of(table, event, options.folds, options.seed, **told, **per_row)
    return plan.run(methods, weights, table.width)
