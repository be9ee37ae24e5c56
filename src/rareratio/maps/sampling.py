"""From records and rasters to the rows of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rareratio.base.checks import check_count, check_seed, listing
from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding, Text, option
from rareratio.base.types import Array, Indices, Mask, TableLike
from rareratio.maps.background import Cells, draw_background
from rareratio.maps.coordinates import Located, coordinate_columns, flattened, locate, read_points
from rareratio.maps.layers import Layers
from rareratio.maps.search import Search
from rareratio.maps.sites import Sites
from rareratio.tables.columns import Source

_MOST_NAMED = 10


@dataclass(frozen=True, eq=False)
class Records:
    """Points from the columns `xy` of a table. Messages use its `label` and its `row_numbers`."""

    points: Array
    xy: tuple[str, str]
    label: str
    row_numbers: Indices

    @staticmethod
    def of(table: "TableLike | Records", xy: Sequence[str] | None, label: str) -> "Records":
        if isinstance(table, Records):
            return table
        source = Source.of(table)
        names = coordinate_columns(source.names, xy)
        label += " (rows count from 0)"
        return Records(read_points(source, names), names, label, np.arange(source.shape[0]))


def sample_sites(
    records: TableLike,
    layers: Any,
    *,
    xy: Sequence[str] | None = None,
    crs: Any = None,
    region: Any = None,
    effort: Any = None,
    background: TableLike | None = None,
    background_size: int = 10_000,
    all_records: bool = False,
    use_coordinates: bool = False,
    random_state: int | None = 0,
) -> Sites:
    """Read the layers at the records, and draw a background from the cells that have data.

    A warning counts and names the records that cannot be used.

    Parameters
    ----------
    records
        A frame with the coordinates of each record.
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
        The records of similar species, whose cells then are the background.
    background_size
        The most cells to draw. Each one's chance is in proportion to its area.
    all_records
        Keep every record, and not just one for each cell.
    use_coordinates
        Add the coordinates of the cells as predictors.
    random_state
        Seeds the background.
    """
    layers = layers if isinstance(layers, Layers) else Layers(layers)
    if effort is not None and background is not None:
        both = option("effort") + " and " + option("background")
        raise InputError(both + " each correct for where people looked. Use one of them.")
    size, seed = check_count("background_size", background_size, 1), check_seed(random_state)
    search, area = Search.of(layers.grid, region, effort), None
    own = Records.of(records, xy, "the records")
    found, rows = _usable(own, layers, search, crs, all_records=all_records)
    if background is None:
        drawn, area = draw_background(layers, search, size, seed)
    else:
        similar = Records.of(background, xy, "the background")
        others, _ = _usable(similar, layers, search, crs, all_records=all_records)
        _, first, counts = np.unique(others.cells, return_index=True, return_counts=True)
        drawn = Cells(others.cells[first], others.values[:, first], counts / 1.0).sample(size, seed)
    grid = layers.grid
    centres = grid.centres(np.append(found.cells, drawn.cells))
    return Sites(
        _table(layers, found, use_coordinates),
        _table(layers, drawn, use_coordinates),
        drawn.weight if np.ptp(drawn.weight) else None,
        area if grid.is_on_earth else None,
        *flattened(centres, grid.crs if grid.is_on_earth else None, ("x", "y")),
        cells=found.cells,
        rows=rows,
    )


def _table(layers: Layers, cells: Cells, with_coordinates: bool) -> pl.DataFrame:
    centres = zip(layers.grid.coordinate_names(), layers.grid.centres(cells.cells).T, strict=True)
    added = [pl.Series(*pair) for pair in centres if pair[0] not in layers.bands]
    return layers.table(cells.values).with_columns(added if with_coordinates else [])


def _usable(
    records: Records, layers: Layers, search: Search, crs: Any, *, all_records: bool
) -> tuple[Cells, Indices]:
    """The cells of the records that can be used, in the order of the grid, and their rows."""
    located = locate(records.points, layers, crs, records.xy)
    kept, parts = np.ones(len(located.cell), bool), []
    for reason, passes in _conditions(located, layers, search).items():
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
    (rows,) = np.nonzero(kept)
    cells = located.cell[rows]
    rows = rows[np.argsort(cells, kind="stable") if all_records else np.unique(cells, True)[1]]
    return Cells(located.cell[rows], located.values[:, rows], np.ones(len(rows))), rows


def _conditions(located: Located, layers: Layers, search: Search) -> dict[str, Mask]:
    """What can be wrong with a record, and the records that are free of it."""
    gaps: Any = np.isnan(located.values)
    partial = gaps[:, ~gaps.all(axis=0)].any(axis=1)
    patchy = listing([name for name, own in zip(layers.names, partial, strict=True) if own])
    return {
        "without coordinates": located.has_coordinates,
        "off the grid": located.cell >= 0,
        "on cells without data, such as the sea": ~gaps.all(axis=0),
        f"on gaps in {patchy}": located.has_data,
        "outside the region or where the effort is 0": search.covers(located.cell, layers),
    }
