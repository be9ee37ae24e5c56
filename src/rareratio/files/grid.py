"""The cells of a file as text, before anything is known about headers or types."""

from dataclasses import dataclass

import polars as pl

from rareratio.base.errors import InputError

MOST_COLUMNS = 100_000
MOST_UNPACKED_BYTES = 2 * 10**9
MOST_TEXT_BYTES = 8 * 10**9
#: In place of a formula whose value a workbook does not hold.
UNCALCULATED = "#UNCALCULATED"
NO_VALUES = "formulas with no stored value. Open it in a spreadsheet, and save it again."


@dataclass(frozen=True)
class Cells:
    """Every row of a file, so that row i is what a spreadsheet shows as row i + 1."""

    cells: pl.DataFrame
    #: Empty for a workbook.
    separator: str
    #: The number of cells on each line, if some lines are shorter than others.
    lengths: pl.Series | None = None
    notes: tuple[str, ...] = ()
    #: Columns whose decimal points are a workbook's own, and so never separate thousands.
    stored_numbers: frozenset[str] = frozenset()


def check_width(n_columns: int) -> None:
    """Refuse a table with more columns than the stated limit."""
    if n_columns > MOST_COLUMNS:
        raise InputError(f"It has {n_columns:,} columns, and the limit is {MOST_COLUMNS:,}.")


def check_size(n_bytes: int, limit: int) -> None:
    """Refuse a file that holds more than a stated limit."""
    if n_bytes > limit:
        raise InputError(
            f"It holds more than {limit / 1e9:g} GB, the limit for this kind of file. "
            "Save it as a folder of Parquet files."
        )


def check_unpacked_size(n_bytes: int) -> None:
    """Refuse a gzip file or a workbook that unpacks to more than the stated limit."""
    check_size(n_bytes, MOST_UNPACKED_BYTES)
