"""Read the outcome column, and settle which of its values is the event."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.cli.inputs import read_columns
from rareratio.cli.output import Log
from rareratio.features.columns import level_name
from rareratio.features.outcome import event_outcome
from rareratio.files.tables import TableFile


@dataclass(frozen=True, eq=False)
class Event:
    """The outcome of each row, null where it is empty; the event's label; and that in words."""

    labels: pl.Series
    label: Any
    words: str


def read_event(file: TableFile, name: str, value: str | None, log: Log) -> Event:
    """With a `value`, the column may hold any number of other values."""
    name = file.find(name)
    labels = read_columns(file, [name], (), log).to_series()
    if labels.dtype.is_float():
        labels = labels.fill_nan(None)
    elif not labels.dtype.is_integer() and labels.dtype != pl.Boolean:
        labels = labels.cast(pl.String)
    if labels.has_nulls():
        log.note(
            f"Rows with an empty {name!r} were left out: {labels.null_count():,} of {len(labels):,}."
        )
    counts = dict(labels.drop_nulls().alias("label").value_counts().sort("label").iter_rows())
    if len(counts) < 2:
        found = f"only {listing(counts)}" if counts else "no values"
        raise InputError(
            f"The column {name!r} holds {found}. A fit needs both events and rows with no event."
        )
    if value is None and len(counts) > 2:
        raise InputError(
            f"The column {name!r} should hold two values, but it has {listing(counts)}. "
            "Recode it, or name the event with --event-value."
        )
    typed = file.layout.cells.get_column(name).cast(pl.String).str.strip_chars()
    label = event_outcome(counts, None).label if value is None else _named(value, labels, typed)
    words = f"{name} = {typed[(labels == label).arg_true()[0]]}"
    return Event(labels, label, words) if len(counts) == 2 else Event(labels == label, True, words)


def _named(value: str, labels: pl.Series, typed: pl.Series) -> Any:
    """The label that the user means, whether they spell it as the file does or as it is read."""
    pairs = pl.DataFrame({"label": labels, "typed": typed}).drop_nulls().unique(maintain_order=True)
    for fold in (str, str.casefold):
        for label, text in pairs.iter_rows():
            if fold(value) in {fold(text), fold(str(label)), level_name(label)}:
                return label
    raise InputError(
        f"The column {labels.name!r} has no {value!r}, only {listing(pairs['typed'])}."
    )
