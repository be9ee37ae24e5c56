"""What comes with each row beside its columns: a label, a weight, trials, a cluster, and more."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rareratio.base.checks import check_row_values, check_weights
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices, TableLike
from rareratio.numerics.hashing import mixed
from rareratio.numerics.partitions import Pieces
from rareratio.numerics.rows import Block
from rareratio.tables.outcome import read_labels
from rareratio.tables.stacking import Stacked
from rareratio.tables.values import Labels

#: By name: y, sample_weight, cluster, offset, and any other numbers.
PerRow: TypeAlias = Mapping[str, Any]


def read_per_row(
    x: Any, n_rows: int, y: Any, sample_weight: Any = None, cluster: Any = None, **numbers: Any
) -> Block:
    """Check what comes with each row. In the block, `event` still holds the labels."""
    labels = read_labels(y, n_rows)
    if sample_weight is not None:
        sample_weight = check_weights("sample_weight", sample_weight, n_rows)
    if cluster is not None:
        cluster = cluster_codes("cluster", cluster, n_rows)
    values = {k: check_row_values(k, v, n_rows) for k, v in numbers.items() if v is not None}
    if "trials" in values:
        sample_weight = outcome_counts(labels, values.pop("y_events"), values["trials"])
    return Block(x, labels, sample_weight, values.pop("offset", None), cluster, values)


def cluster_codes(name: str, cluster: Any, n_rows: int) -> Indices:
    """A whole number for each row's label, which is the same in every partition."""
    values = np.asarray(cluster)
    if values.shape != (n_rows,):
        raise InputError(
            f"{name} must have one label for each of {n_rows:,} rows; its shape is {values.shape}."
        )
    if values.dtype.kind in "iub":
        return values.astype(np.int64)
    import polars as pl

    labels = Labels.of(values)
    if None in labels.levels:
        row = int(np.argmax([labels.levels[code] is None for code in labels.codes]))
        raise InputError(f"{name} is missing in row {row}. Give such rows labels of their own.")
    return pl.Series(labels.levels, dtype=pl.String).hash().to_numpy().view(np.int64)[labels.codes]


def two_samples(both: Stacked, weights: Sequence[Any], clusters: Sequence[Any]) -> dict[str, Any]:
    """What comes with the stacked rows, from the weights and clusters of the target and source."""
    weight = both.per_row("weight", weights[0], weights[1], 1.0, check_weights)
    return {"y": both.labels, "sample_weight": weight, "cluster": _sample_clusters(both, *clusters)}


def _sample_clusters(both: Stacked, target: Any, source: Any) -> Any:
    """The clusters of two samples, in turn. Each has its own labels, or else a cluster to a row."""
    if target is None and source is None:
        return None
    sides = enumerate([("target_cluster", target), ("source_cluster", source)])
    if not both.is_lazy:
        return np.concatenate([_own_codes(name, k, 0, both.heads[k], v) for k, (name, v) in sides])
    pieces = Pieces()
    for (k, (name, given)), side in zip(sides, both.sides, strict=True):
        pieces += side.each(partial(_own_codes, name, k), side.split(name, given))
    return pieces


def _own_codes(name: str, side: int, position: int, table: Any, cluster: Any) -> Indices:
    if cluster is None:
        return mixed(np.arange(table.shape[0]), position, side)
    return mixed(cluster_codes(name, cluster, table.shape[0]), side)


def with_trials(X: TableLike, per_row: PerRow) -> tuple[Stacked, PerRow]:
    """A table of events out of `trials` as two: once for the events, and once for the rest."""
    one = Stacked.alone(X)
    if per_row.get("trials") is None:
        return one, per_row
    if per_row.get("sample_weight") is not None:
        raise InputError("Rows of trials cannot take weights too. Multiply both counts by them.")
    if per_row.get("cause") is not None:
        raise InputError("Rows of trials cannot have a cause. Give each cause a row, and a count.")
    twice: dict[str, Any] = {}
    for name, values in per_row.items():
        if one.is_lazy:
            twice[name] = Pieces(one.partitions.split(name, values) * 2)
        elif values is not None:
            check = cluster_codes if name == "cluster" else check_row_values
            twice[name] = np.tile(check(name, values, one.heads[0].shape[0]), 2)
    both = Stacked(one.tables * 2, one.heads * 2)
    return both, twice | {"y": both.labels, "y_events": twice.get("y")}


def outcome_counts(is_event: Any, events: Array, trials: Array) -> Array:
    """How many of each row's trials had its outcome."""
    if (wrong := (events < 0) | (events > trials) | (events % 1 > 0) | (trials % 1 > 0)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"With trials, the outcome must be a whole number of events from 0 to the trials, but "
            f"row {row} has {events[row]:g} of {trials[row]:g}. Multiply a share by its trials."
        )
    return np.where(is_event, events, trials - events)
