"""The table of ``compare --margins``: one row for each published share or mean."""

from typing import Any

import polars as pl

from rareratio.base.errors import InputError
from rareratio.cli.inputs import read_columns
from rareratio.cli.output import Log
from rareratio.files.tables import TableFile

_LAYOUT = "A table of margins has the columns 'column', 'level' and 'value'; a mean has no level."


def read_margins(file: TableFile, source: TableFile, log: Log) -> dict[str, Any]:
    """The margins as `rake` takes them, under the source's names for the columns."""
    if not (file.spelling_of("column") and file.spelling_of("value")):
        raise InputError(f"{file.label} lacks 'column' or 'value'. {_LAYOUT}")
    values = read_columns(file, ["value"], (), log).to_series()
    if not values.dtype.is_numeric() or values.cast(pl.Float64).fill_nan(None).has_nulls():
        raise InputError(f"In {file.label}, every 'value' must be a number, all written alike.")
    names, levels = (_as_typed(file, heading) for heading in ("column", "level"))
    found: dict[str, dict[str | None, float]] = {}
    for row, name, level, value in zip(file.layout.rows, names, levels, values, strict=True):
        own = found.setdefault(source.find(name or ""), {})
        if level in own or (own and None in (level, *own)):
            raise InputError(f"Row {row:,} of {file.label} gives {name!r} again. {_LAYOUT}")
        own[level] = value
    return {name: own.get(None, own) for name, own in found.items()}


def _as_typed(file: TableFile, heading: str) -> list[str | None]:
    if not (name := file.spelling_of(heading)):
        return [None] * file.n_rows
    cells = file.layout.cells.get_column(name).cast(pl.String).str.strip_chars()
    return [cell or None for cell in cells]
