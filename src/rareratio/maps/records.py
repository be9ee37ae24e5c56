"""The records of a species, from a frame, a GeoPandas frame of points, or a file."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from rareratio.base.checks import listing
from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding, Text
from rareratio.base.types import Array, Indices, Mask
from rareratio.files.tables import TableFile, open_table
from rareratio.maps.coordinates import coordinate_columns, read_points
from rareratio.tables.columns import Source
from rareratio.tables.inference import Clues

#: Darwin Core's columns, as in GBIF's downloads. A scientific name may be that of a subspecies.
_STATUS, _SPECIES = ("occurrencestatus",), ("species", "scientificname")


@dataclass(frozen=True, eq=False)
class Records:
    """Points from the columns `xy` of a table, in the `crs` that it states, if any.

    Messages use its `label` and its `row_numbers`.
    """

    points: Array
    xy: tuple[str, str]
    label: str
    row_numbers: Indices
    is_absence: Mask
    species: pl.Series
    crs: Any = None

    @staticmethod
    def of(table: Any, xy: Sequence[str] | None, label: str, *, strict: bool = True) -> "Records":
        """Unless `strict`, a table without the columns `xy` may have the usual ones."""
        if isinstance(table, Records):
            return table
        if isinstance(table, str | os.PathLike):
            records = Records.of_file(
                file := open_table(table, Clues(), None, None), xy, strict=strict
            )
            for note in file.notes:
                warn(Finding("assumed", note))
            return records
        crs = None
        if hasattr(table, "geom_type") and not (xy and set(xy) <= set(table)):
            table, xy, crs = _with_points(table, label), ("x", "y"), table.crs
        source = Source.of(table)
        wanted = xy if strict or set(xy or ()) <= set(source.names) else None
        names, label = coordinate_columns(source.names, wanted), f"{label} (rows count from 0)"
        points, frame = read_points(source, names), source.native
        told = absences(frame), species_in(frame)
        return Records(points, names, label, np.arange(len(points)), *told, crs)

    @staticmethod
    def of_file(file: TableFile, xy: Sequence[str] | None, *, strict: bool = True) -> "Records":
        given = xy and (strict or all(map(file.spelling_of, xy)))
        names = coordinate_columns(file.columns, [*map(file.find, xy or ())] if given else None)
        frame, cells = pl.DataFrame([file.column(name)[1] for name in names]), file.layout.cells
        for column in frame:
            if not column.dtype.is_numeric():
                raise InputError(
                    f"The coordinates in {column.name!r} of {file.label} must be numbers, such as "
                    "decimal degrees."
                )
        points, rows = frame.to_numpy().astype(float), file.layout.rows.to_numpy()
        return Records(points, names, file.label, rows, absences(cells), species_in(cells))

    def take(self, kept: Mask) -> "Records":
        arrays = {n: getattr(self, n)[kept] for n in ("points", "row_numbers", "is_absence")}
        return replace(self, **arrays, species=self.species.filter(kept))


def _with_points(table: Any, label: str) -> Any:
    """A GeoPandas frame or series as a plain frame, with its points in the columns x and y."""
    if others := set(table.geom_type.dropna()) - {"Point"}:
        raise InputError(f"The geometry of {label} must be points, not {listing(sorted(others))}.")
    shapes = table.geometry
    told = {name: table[name].array for name in _named(table, _STATUS + _SPECIES)}
    return shapes.x.to_frame("x").assign(y=shapes.y.array, **told)


def _named(frame: Any, names: Sequence[str]) -> list[str]:
    own = {re.sub(r"[\W_]", "", str(n)).casefold(): n for n in getattr(frame, "columns", ())}
    return [own[name] for name in names if name in own]


def _text(frame: Any, names: Sequence[str]) -> pl.Series:
    """The first of these columns that the frame has, with None where a cell has no text."""
    found = _named(frame, names)
    cells = frame[found[0]].to_list() if found else [None] * frame.shape[0]
    text = [" ".join(cell.split()) or None if isinstance(cell, str) else None for cell in cells]
    return pl.Series(found[0] if found else "", text, pl.String)


def absences(frame: Any) -> Mask:
    """The rows which say that the species was looked for and not found."""
    return _text(frame, _STATUS).str.to_lowercase().eq_missing("absent").to_numpy()


def species_in(frame: Any) -> pl.Series:
    return _text(frame, _SPECIES)


def pooled(species: pl.Series) -> list[Finding]:
    """A warning if the presences are of several species."""
    names = species.drop_nulls().unique(maintain_order=True)
    if len(names) < 2:
        return []
    text = f"The presences pool {len(names):,} names in {species.name!r}: {listing(names)}. "
    option = f'--only "{species.name}={names[0]}"'
    remedy = Text("To model one, pass only its rows.", f"To model one, pass {option}.")
    return [Finding("several species", text + remedy)]
