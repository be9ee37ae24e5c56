"""The rows that ``rareratio fit`` works on, and what its options say they stand for."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

import rareratio as rr
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices, Mask
from rareratio.cli.cluster import lazy_rows
from rareratio.cli.inputs import read_columns, read_weights
from rareratio.cli.jobs.event import Event, read_event, read_outcomes
from rareratio.cli.jobs.per_row import read_causes, read_clusters, read_log_exposure, read_times
from rareratio.cli.options.fit import EventModel
from rareratio.cli.output import Log
from rareratio.files.tables import TableFile
from rareratio.report.held_out import Share
from rareratio.tables.per_row import outcome_counts


@dataclass(frozen=True, eq=False)
class EventRows:
    """The rows that have an outcome. `per_row` has what else comes with them."""

    table: pl.DataFrame
    labels: Any
    event: Mask
    per_row: dict[str, Any]
    #: Where each row is in the file.
    positions: Indices

    @staticmethod
    def read(
        file: TableFile, table: pl.DataFrame, event: Event, options: EventModel, log: Log
    ) -> "EventRows":
        outcomes = read_outcomes(file, event.column, log)
        kept, labels = (
            outcomes.is_not_null().to_numpy(),
            event.labels(outcomes.drop_nulls()).to_numpy(),
        )
        readers = {
            "sample_weight": (read_weights, options.weights or options.counts or options.trials),
            "offset": (read_log_exposure, options.exposure),
            "cluster": (read_clusters, options.cluster),
            "time": (read_times, options.time),
            "cause": (read_causes, options.cause),
        }
        per_row = {
            key: read(file, name, log, kept) for key, (read, name) in readers.items() if name
        }
        rows = EventRows(
            table.filter(kept), labels, labels == event.label, per_row, np.flatnonzero(kept)
        )
        return rows._by_outcome() if options.trials else rows

    def _by_outcome(self) -> "EventRows":
        """Each row of trials as two counts: one of its events, and one of the rest."""
        both = self.take(np.tile(np.arange(len(self.event)), 2))
        event = np.arange(len(both.event)) < len(self.event)
        counts = outcome_counts(event, both.labels / 1.0, both.per_row["sample_weight"])
        per_row = both.per_row | {"sample_weight": counts}
        return replace(both, labels=event * 1, event=event, per_row=per_row)

    def take(self, rows: Indices) -> "EventRows":
        per_row = {name: values[rows] for name, values in self.per_row.items()}
        return EventRows(
            self.table[rows], self.labels[rows], self.event[rows], per_row, self.positions[rows]
        )

    def without_causes(self) -> "EventRows":
        return replace(self, per_row={k: v for k, v in self.per_row.items() if k != "cause"})

    def population_weight(self, prevalence: float | None) -> Array:
        """Weights under which the rows stand for the population that the risks are for."""
        weight = self.per_row.get("sample_weight", np.ones(len(self.event)))
        if prevalence is None:
            return weight
        rate = np.average(self.event, weights=weight)
        return weight * np.where(self.event, prevalence / rate, (1 - prevalence) / (1 - rate))

    def fit(self, estimator: Any, *, try_trees: bool = False) -> Any:
        return _fit(estimator, self.table, self.labels, self.per_row, try_trees)

    def held_out_risk(self, estimator: Any, train: Share, test: Indices) -> Array:
        """The risks of some rows, under a copy of the estimator that is fitted to others."""
        seen, new = self.take(train.rows), self.take(test)
        if "sample_weight" in seen.per_row:
            weight = seen.per_row["sample_weight"] * train.share
            seen = replace(seen, per_row=seen.per_row | {"sample_weight": weight.round(9)})
        return seen.fit(estimator).predict_risk(new.table, new.per_row.get("offset"))


def read_event_of(file: TableFile, name: str, options: EventModel, log: Log) -> Event:
    """With trials, the column counts the events."""
    if len([*filter(None, (options.weights, options.counts, options.trials))]) > 1:
        raise InputError("Give only one of --weights, --counts and --trials.")
    if options.cause and options.trials:
        raise InputError(
            "Rows of --trials cannot have a --cause. Give each cause a row, with --counts."
        )
    if options.trials is None:
        return read_event(file, name, options.event_value, log)
    counts = read_columns(file.whole_column(name), [name], (), log).to_series()
    if not counts.dtype.is_numeric():
        raise InputError(f"With --trials, the column {name!r} must hold numbers of events.")
    if n_empty := counts.null_count():
        log.note(f"Rows with an empty {name!r} were left out: {n_empty:,} of {len(counts):,}.")
    return Event(file.find(name), 1, f"an event ({file.find(name)})", True, n_empty)


def row_columns(options: Any) -> dict[str, str]:
    """The columns that say what a row stands for when it is scored, by their options."""
    keys = ("weights", "counts", "trials", "exposure", "cluster")
    return {key: name for key in keys if (name := getattr(options, key))}


def fit_on_disk(
    estimator: Any, file: TableFile, names: list[str], event: Event, options: EventModel
) -> Any:
    """Fit to a table that stays on disk."""
    columns = {
        "sample_weight": options.weights or options.counts,
        "trials": options.trials,
        "offset": options.exposure,
        "cluster": options.cluster,
        "time": options.time,
        "cause": options.cause,
    }
    frame = lazy_rows(file, [*names, event.column, *filter(None, columns.values())])
    frame = frame.dropna(subset=[event.column]) if event.n_empty else frame
    per_row = {key: frame[name] for key, name in columns.items() if name}
    if "offset" in per_row:
        per_row["offset"] = np.log(per_row["offset"])
    labels = event.labels(frame[event.column])
    return _fit(estimator, frame[names], labels, per_row, options.folds > 0)


def _fit(estimator: Any, table: Any, labels: Any, per_row: dict[str, Any], try_trees: bool) -> Any:
    """The search calls clusters groups, and only the search has a use for the time."""
    given = dict(per_row)
    if isinstance(estimator, rr.DetectableClassifierCV):
        given |= {"groups": given.pop("cluster", None), "try_trees": try_trees}
    else:
        given.pop("time", None)
    return clone(estimator).fit(table, labels, **given)
