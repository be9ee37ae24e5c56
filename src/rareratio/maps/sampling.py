"""From records and rasters to the rows of a fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import polars as pl

from rareratio.base.checks import check_choice, check_count, check_seed, listing
from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding, Text, option
from rareratio.base.types import Array, Indices, Mask
from rareratio.maps.background import Cells, draw_background
from rareratio.maps.coordinates import Located, could_be_degrees, flattened, locate
from rareratio.maps.grid import read_crs
from rareratio.maps.layers import Layers
from rareratio.maps.records import Records, pooled
from rareratio.maps.search import Search
from rareratio.maps.sites import Sites

_MOST_NAMED = 10
#: A cell keeps one record at the mean effort, and so many more for each mean effort beyond that.
#: The limit is for repeats, and must seldom bind where a species is merely common.
_HEADROOM = 3
#: Blurred coordinates show a trend only over so many of their squares.
_FEWEST_SQUARES = 5


def sample_sites(
    records: Any,
    layers: Any,
    *,
    xy: Sequence[str] | None = None,
    crs: Any = None,
    region: Any = None,
    effort: Any = None,
    background: Any = None,
    background_size: int = 10_000,
    all_records: bool = False,
    use_coordinates: bool | Literal["exact"] = False,
    random_state: int | None = 0,
) -> Sites:
    """Read the layers at the records, and draw a background from the cells that have data.

    A warning counts and names the records that cannot be used.

    Parameters
    ----------
    records
        A frame or a file with the coordinates of each record, or GeoPandas points. Rows whose
        ``occurrenceStatus`` is ``ABSENT`` are left out.
    layers
        `Layers`, or the paths that it takes.
    xy
        The columns of the coordinates, east and then north. Usual names are found without it.
    crs
        Their coordinate system. By default they are degrees if they can be, or else the layers'.
    region
        Where people looked: polygons in a GeoJSON file, a shapefile or a GeoPandas object, a
        raster that is 0 or empty elsewhere, or a box as (west, south, east, north).
    effort
        A raster of the search effort per unit of area. The background is drawn in proportion to it.
    background
        The records of similar species, whose cells then are the background. They may have other
        columns, and be in degrees when the records are not, or the reverse.
    background_size
        The most cells to draw. Each one's chance is in proportion to its area.
    all_records
        Keep every record. Otherwise a cell keeps one, or more if it was searched harder.
    use_coordinates
        Add the coordinates as predictors. Each row's are random within its square of 10 km, so that
        the model cannot give a place away, unless this is ``"exact"``.
    random_state
        Seeds the background.
    """
    layers = layers if isinstance(layers, Layers) else Layers(layers)
    if effort is not None and background is not None:
        both = option("effort") + " and " + option("background")
        raise InputError(both + " each correct for where people looked. Use one of them.")
    size, seed = check_count("background_size", background_size, 1), check_seed(random_state)
    check_choice("use_coordinates", use_coordinates, (False, True, "exact"))
    search, own = Search.of(layers.grid, region, effort), Records.of(records, xy, "the records")
    found, rows = _usable(own, layers, search, crs)
    for finding in pooled(own.species[rows]):
        warn(finding)
    if background is None:
        drawn, area, mean = draw_background(layers, search, size, seed)
        visits = np.round(1 + _HEADROOM * (found.weight / mean - 1))
    else:
        similar = Records.of(background, xy, "the background", strict=False)
        others, _ = _usable(similar, layers, search, _if_it_fits(own.crs or crs, similar))
        drawn, area, mean = _counted(others).sample(size, seed), None, None
        visits = _visits(found.cells, others.cells)
    if not all_records:
        kept = _earlier_in_cell(found.cells) < np.maximum(visits, 1)
        found, rows = found.take(np.flatnonzero(kept)), rows[kept]
    sites = _sites(layers, found, drawn, use_coordinates, seed)
    area = area if layers.grid.is_on_earth else None
    return replace(sites, area=area, rows=rows, effort=None if effort is None else mean)


def _if_it_fits(crs: Any, records: Records) -> Any:
    """A system in degrees is not that of points in metres, nor the reverse."""
    fits = crs is not None and read_crs(crs).is_geographic == could_be_degrees(records.points)
    return crs if fits else None


def _counted(records: Cells) -> Cells:
    """Each cell once, with the number of its records as its weight."""
    cells, first, counts = np.unique(records.cells, return_index=True, return_counts=True)
    return Cells(cells, records.values[:, first], counts / 1.0)


def _earlier_in_cell(cells: Indices) -> Indices:
    """For records in the order of the grid, how many come before each in its own cell."""
    return np.arange(len(cells)) - np.searchsorted(cells, cells)


def _visits(cells: Indices, similar: Indices) -> Any:
    """How many records the search of each cell can explain, going by the similar species.

    One record for each cell would stop the presences from growing with the effort while the
    background went on growing, and well searched places would seem poor. So a cell may keep one
    more than the similar species have there, and a multiple of that if those are scarce.
    """
    there = np.searchsorted(similar, cells, "right") - np.searchsorted(similar, cells)
    return (there + 1) * np.ceil(2 * len(np.unique(cells)) / len(np.unique(similar)))


def _sites(layers: Layers, found: Cells, drawn: Cells, coordinates: bool | str, seed: int) -> Sites:
    grid, both, count = layers.grid, found + drawn, len(found.cells)
    table, centres = layers.table(both.values), grid.centres(both.cells)
    if coordinates:
        points = centres if coordinates == "exact" else _hidden(both.cells, layers, seed)
        pairs = zip(grid.coordinate_names(), points.T, strict=True)
        table = table.with_columns(pl.Series(*p) for p in pairs if p[0] not in layers.bands)
    crs, weight = grid.crs if grid.is_on_earth else None, drawn.weight
    return Sites(
        table[:count],
        table[count:],
        weight if np.ptp(weight) else None,
        None,
        *flattened(centres, crs, ("x", "y")),
        cells=found.cells,
        cell_size=grid.cell_km or max(grid.cell_size),
    )


def _hidden(cells: Indices, layers: Layers, seed: int) -> Array:
    grid = layers.grid
    if np.ptp(np.divmod(cells, grid.width), axis=1).min() < _FEWEST_SQUARES * grid.hiding_side:
        text = (
            "The coordinates are blurred to protect the records, so in so small an area they tell "
            "little. " + Text("use_coordinates='exact'", "--show-rows") + " keeps them exact."
        )
        warn(Finding("blurred coordinates", text))
    return grid.scattered(cells, seed)


def _usable(records: Records, layers: Layers, search: Search, crs: Any) -> tuple[Cells, Indices]:
    """The usable records in the order of the grid, weighted by the effort there, and their rows."""
    located = locate(records.points, layers, records.crs or crs, records.xy, records.label)
    effort = search.effort_in(located.cell, layers)
    conditions = {"marked as absences": ~records.is_absence, **_conditions(located, layers)}
    conditions["outside the region or where the effort is 0"] = effort > 0
    kept, parts = np.ones(len(located.cell), bool), []
    for reason, passes in conditions.items():
        if len(failed := records.row_numbers[kept & ~passes].tolist()):
            more = f" and {len(failed) - _MOST_NAMED:,} more" * (len(failed) > _MOST_NAMED)
            named = ", ".join(map(str, failed[:_MOST_NAMED])) + more
            parts.append(f"{len(failed):,} {reason} (row{'s' * (len(failed) > 1)} {named})")
        kept &= passes
    if not kept.any():
        raise InputError(f"No row of {records.label} can be used: {'; '.join(parts)}.")
    if parts:
        count = f"{np.count_nonzero(~kept):,} of the {len(kept):,} rows of {records.label}"
        warn(Finding("records left out", Text(f"Left out {count}: {'; '.join(parts)}.")))
    rows = np.flatnonzero(kept)[np.argsort(located.cell[kept], kind="stable")]
    return Cells(located.cell[rows], located.values[:, rows], effort[rows]), rows


def _conditions(located: Located, layers: Layers) -> dict[str, Mask]:
    """What can be wrong with a record, and the records that are free of it."""
    gaps: Any = np.isnan(located.values)
    partial = gaps[:, ~gaps.all(axis=0)].any(axis=1)
    patchy = listing([name for name, own in zip(layers.names, partial, strict=True) if own])
    return {
        "without coordinates": located.has_coordinates,
        "whose two coordinates seem swapped": ~located.is_swapped,
        "off the grid": located.cell >= 0,
        "on cells without data, such as the sea": ~gaps.all(axis=0),
        f"on gaps in {patchy}": located.has_data,
    }
