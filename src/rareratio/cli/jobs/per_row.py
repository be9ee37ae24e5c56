"""Columns that say something about each row, and are no predictors: clusters, times, causes."""

from typing import Any

import numpy as np
import polars as pl

from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices, Mask
from rareratio.cli.inputs import read_columns, read_numbers
from rareratio.cli.output import Log
from rareratio.files.tables import TableFile

ALL = slice(None)


def read_clusters(file: TableFile, name: str, log: Log, kept: Mask | slice = ALL) -> Indices:
    """A code for each row's cluster. A row without a label is a cluster of its own."""
    codes = read_columns(file, [name], [name], log).to_series().rank("dense").cast(pl.Int64)
    return codes.fill_null(-pl.int_range(len(codes))).to_numpy()[kept]


def read_log_exposure(file: TableFile, name: str, log: Log, kept: Mask | slice = ALL) -> Array:
    """The offset that goes with a column of times at risk."""
    rule = f"The exposures in {name!r} must be numbers above 0"
    values = read_numbers(file, name, log, rule)[kept]
    refuse_rows(~(values > 0), file, kept, rule)
    return np.log(values)


def read_risks(file: TableFile, name: str, log: Log) -> Array:
    """A model's prediction for each row of the whole table."""
    rule = f"The risks in {name!r} must be probabilities from 0 to 1"
    risks = read_numbers(whole := file.whole_column(name), name, log, rule)
    refuse_rows(~((risks >= 0) & (risks <= 1)), whole, ALL, rule)
    return risks


def read_times(file: TableFile, name: str, log: Log, kept: Mask | slice = ALL) -> Array:
    """Numbers in the order of a column of dates or numbers."""
    column = read_columns(file, [name], (), log).to_series()
    if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
        raise InputError(f"The times in {name!r} must be dates or numbers.")
    values = column.to_physical().cast(pl.Float64).to_numpy()[kept]
    refuse_rows(np.isnan(values), file, kept, f"Every row needs a time in {name!r}")
    return values


def read_causes(file: TableFile, name: str, log: Log, kept: Mask | slice = ALL) -> Any:
    """Each row's cause as text, or None."""
    return read_columns(file, [name], [name], log).to_series().cast(pl.String).to_numpy()[kept]


def refuse_rows(wrong: Mask, file: TableFile, kept: Mask | slice, rule: str) -> None:
    """An error that names the first of the `kept` rows that breaks a rule."""
    if wrong.any():
        row = file.layout.rows.to_numpy()[kept][wrong.argmax()]
        raise InputError(
            f"{rule}, but that fails in row {row:,} of {file.label}. Correct or remove it."
        )
