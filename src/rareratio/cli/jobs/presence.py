"""Fit a presence-only model, try it on held-out rows, and report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

import rareratio as rr
from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.findings import option
from rareratio.base.types import Array, Mask
from rareratio.cli.cluster import all_rows, cluster_for, lazy_rows
from rareratio.cli.inputs import (
    open_tables,
    read_columns,
    read_groups,
    read_predictors,
    read_weights,
)
from rareratio.cli.jobs.per_row import read_clusters
from rareratio.cli.jobs.places import (
    coordinates_of,
    on_rasters,
    open_layers,
    placed,
    present,
    unwanted_coordinates,
)
from rareratio.cli.options.presence import Places, PresenceModel
from rareratio.cli.options.shared import Columns, Output, Reading
from rareratio.cli.output import Log, Results, results_folder
from rareratio.files.layout import tidy_name
from rareratio.files.tables import TableFile
from rareratio.maps.extra import geo
from rareratio.maps.layers import Layers
from rareratio.maps.mapping import Mapper
from rareratio.maps.sites import Sites
from rareratio.report import leaks
from rareratio.report.maps import MapReport
from rareratio.report.presence import PresenceReport
from rareratio.report.presence_scores import try_out, with_baseline
from rareratio.tables.schema import Column


def run(
    paths: Sequence[Path],
    options: PresenceModel,
    places: Places,
    columns: Columns,
    output: Output,
    reading: Reading,
) -> None:
    """Carry out ``rareratio presence``. The paths are any background's and the records'."""
    log = Log()
    _check_options(paths, options, places)
    folder = results_folder(output.out, "presence", ["model.json", "report.html"], paths)
    files = open_tables(paths, reading, log)
    chosen = _selected(files[-1], options.only, log)
    fit = _on_rasters if places.rasters else _on_tables
    sites, model, maps = fit(files, chosen, options, places, columns, reading, log)
    log.caution(
        *leaks.between_samples(sites.background, sites.presences, "presences and background")
    )
    with log.stage("Refitting, to try the model on held-out rows"):
        trial = try_out(with_baseline(model), sites, options.folds, options.seed, places.block_size)
    what = f"the presences in {files[-1].label}" if options.only is None else options.only
    width = sites.background.width
    subject = f"{files[-1].label} against {files[0].label} · {width:,} columns"
    subject = f"{files[-1].label} on {width:,} layers" if maps else subject
    report = PresenceReport(model, sites.background, trial, f"What suits {what}", subject, maps)
    with log.stage("Checking the model"):
        log.caution(*report.cautions())
    tables = {"importance": report.importance, "held_out": report.performance}
    found = {key: table for key, table in tables.items() if table is not None}
    summary = replace(report.summary, tables=report.summary.tables | found)
    printed = replace(
        summary, tables={k: v for k, v in summary.tables.items() if k == "components" or k in found}
    )
    Results(model, printed, summary, report.page()).deliver(folder, log, output.json, files)


def _check_options(paths: Sequence[Path], options: PresenceModel, places: Places) -> None:
    if places.rasters:
        geo()
        if options.weights:
            raise InputError(
                "--weights is for a table of the background. With rasters, use --effort."
            )
    elif len(paths) < 2:
        raise InputError("Name the layers with --rasters, or a table of them with --background.")
    for name in () if places.rasters else ("region", "effort", "background_size", "all_records"):
        if getattr(places, name) != getattr(Places(), name):
            raise InputError(option(name) + " needs --rasters.")


def _on_rasters(
    files: Sequence[TableFile],
    chosen: Mask,
    options: PresenceModel,
    places: Places,
    columns: Columns,
    _: Reading,
    log: Log,
) -> tuple[Sites, Any, MapReport | None]:
    if any(file.on_disk for file in files):
        raise InputError("--rasters needs records that fit in memory.")
    layers = open_layers(places, columns, files[-1], log)
    sites = on_rasters(files, chosen, layers, places, options.seed, log)
    if options.cluster:
        cluster = read_clusters(files[-1], options.cluster, log, chosen)
        sites = replace(sites, cluster=cluster[sites.rows])
    with log.stage("Fitting"):
        model = sites.fit(_estimator(layers, options, layers.categorical))
    assert sites.cells is not None
    return sites, model, MapReport(Mapper.of(model, layers), sites.cells, places.show_rows)


def _on_tables(
    files: Sequence[TableFile],
    chosen: Mask,
    options: PresenceModel,
    places: Places,
    columns: Columns,
    reading: Reading,
    log: Log,
) -> tuple[Sites, Any, MapReport | None]:
    pairs, chosen = coordinates_of(files, places), present(files[1], chosen, log)
    selector = None if options.only is None else options.only.partition("=")[0]
    reserved = [options.weights, options.cluster, selector]
    reserved += unwanted_coordinates(files[0], pairs, places, columns, log)
    (background, presences), categorical = read_predictors(files, columns, log, reserved)
    if options.cluster and files[1].on_disk:
        raise InputError("--cluster needs presences that fit in memory.")
    cluster = read_clusters(files[1], options.cluster, log, chosen) if options.cluster else None
    weight = _weights(files[0], options.weights, log)
    sites = Sites(presences.filter(chosen), background, weight, cluster=cluster)
    with cluster_for(files, reading, log), log.stage("Fitting"):
        model = _estimator(files[0], options, categorical).fit_samples(
            target=_all_presences(files[1], sites.presences, options.only),
            source=all_rows(files[0], background),
            source_weight=_weights(files[0], options.weights, log, whole=True),
            target_cluster=cluster,
        )
    return placed(sites, files, chosen, pairs[0], places.crs, log) if pairs else sites, model, None


def _selected(file: TableFile, only: str | None, log: Log) -> Mask:
    if only is None:
        return np.ones(len(file.layout.rows), bool)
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


def _estimator(names: TableFile | Layers, options: PresenceModel, categorical: list[str]) -> Any:
    told: dict[str, Any] = {"categorical": categorical or None, "weight_type": "sampling"}
    if options.method == "maxent":
        if options.groups:
            raise InputError("--groups belongs to the point process; Maxent has one component.")
        return rr.MaxEnt(**told)
    groups = read_groups(cast(TableFile, names), options.groups) if options.groups else 1
    return rr.PointProcess(groups, **told, random_state=options.seed)
