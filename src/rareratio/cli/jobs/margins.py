"""The table of ``compare --margins``: one row for each published share or mean."""

from dataclasses import replace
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
    names, levels = (_as_typed(file, heading) for heading in ("column", "level"))
    values = _values(file, names, log)
    found: dict[str, dict[str | None, float]] = {}
    for row, name, level, value in zip(file.layout.rows, names, levels, values, strict=True):
        own = found.setdefault(source.find(name or ""), {})
        if level in own or (own and None in (level, *own)):
            raise InputError(f"Row {row:,} of {file.label} gives {name!r} again. {_LAYOUT}")
        own[level] = value
    return {name: own.get(None, own) for name, own in found.items()}


def _values(file: TableFile, names: list[str | None], log: Log) -> list[float]:
    """Each column's values are read apart, since shares in % can stand beside a mean."""
    if None in names:
        row = file.layout.rows[names.index(None)]
        raise InputError(f"Row {row:,} of {file.label} names no column. {_LAYOUT}")
    found: dict[int, float] = {}
    for name in dict.fromkeys(names):
        at = [row for row, own in enumerate(names) if own == name]
        part = replace(file.layout, cells=file.layout.cells[at], rows=file.layout.rows[at])
        values = read_columns(replace(file, layout=part), ["value"], (), log).to_series()
        if not values.dtype.is_numeric() or values.cast(pl.Float64).fill_nan(None).has_nulls():
            raise InputError(f"In {file.label}, every 'value' of {name!r} must be a number.")
        found.update(zip(at, values, strict=True))
    return [found[row] for row in range(len(names))]


def _as_typed(file: TableFile, heading: str) -> list[str | None]:
    if not (name := file.spelling_of(heading)):
        return [None] * file.n_rows
    cells = file.layout.cells.get_column(name).cast(pl.String).str.strip_chars()
    return [cell or None for cell in cells]
