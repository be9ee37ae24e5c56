"""Read the outcome column, and settle which of its values is the event."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.cli.inputs import read_columns
from rareratio.cli.output import Log
from rareratio.files.tables import TableFile
from rareratio.tables.outcome import event_outcome
from rareratio.tables.values import level_name


@dataclass(frozen=True, eq=False)
class Event:
    """The outcome `column`, its `value` that marks the event, and that in words."""

    column: str
    value: Any
    words: str
    is_binary: bool
    n_empty: int

    @property
    def label(self) -> Any:
        """The event among the `labels`."""
        return self.value if self.is_binary else True

    @property
    def named_value(self) -> str | None:
        """The event's value, if the `labels` do not show it."""
        return None if self.is_binary else level_name(self.value)

    def labels(self, values: Any) -> Any:
        """What a model is fitted to: the values themselves, if there are only two."""
        return values if self.is_binary else values == self.value


def read_outcomes(file: TableFile, name: str, log: Log) -> pl.Series:
    """The outcome of each row, null where it is empty."""
    values = read_columns(file, [name], (), log).to_series()
    if values.dtype.is_float():
        return values.fill_nan(None)
    return values if values.dtype.is_integer() or values.dtype == pl.Boolean else values.cast(str)


def read_event(file: TableFile, name: str, value: str | None, log: Log) -> Event:
    """With a `value`, the column may hold any number of other values."""
    name, file = file.find(name), file.whole_column(name)
    outcomes = read_outcomes(file, name, log)
    if n_empty := outcomes.null_count():
        log.note(f"Rows with an empty {name!r} were left out: {n_empty:,} of {len(outcomes):,}.")
    counts = dict(outcomes.drop_nulls().alias("value").value_counts().sort("value").iter_rows())
    if len(counts) < 2:
        found = f"only {listing(counts)}" if counts else "no values"
        raise InputError(
            f"The column {name!r} holds {found}. It needs both events and rows with no event."
        )
    if value is None and len(counts) > 2:
        tallies = outcomes.dtype.is_numeric() and (outcomes >= 0).all()
        raise InputError(
            f"The column {name!r} should hold two values, but it has {listing(counts)}. "
            "Recode it, or name the event with --event-value."
            + " If it counts events, name the column of trials with --trials."
            * tallies
        )
    firsts = outcomes.arg_unique()
    cells = file.layout.cells.get_column(name).gather(firsts).cast(str).str.strip_chars()
    typed = {
        one: cell
        for one, cell in zip(outcomes.gather(firsts), cells, strict=True)
        if one is not None
    }
    chosen = event_outcome(counts, None).label if value is None else _named(value, typed, name)
    return Event(name, chosen, f"{name} = {typed[chosen]}", len(counts) == 2, n_empty)


def _named(word: str, typed: dict[Any, str], column: str) -> Any:
    """The value that the user means, whether they spell it as the file does or as it is read."""
    for fold in (str, str.casefold):
        for value, cell in typed.items():
            if fold(word) in {fold(cell), fold(str(value)), level_name(value)}:
                return value
    raise InputError(f"The column {column!r} has no {word!r}, only {listing(typed.values())}.")
