"""The columns that say where a record was made, and the cells that they point to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareratio.base.checks import check_column
from rareratio.base.errors import InputError
from rareratio.base.findings import option
from rareratio.base.types import Array, Indices, Mask, TableLike
from rareratio.maps.grid import DEGREES, RADIUS, RasterGrid, read_crs, reproject
from rareratio.maps.layers import Layers
from rareratio.tables.columns import Reader, Source

_AROUND = r"(?i)(decimal|dec|gps)?[\W_]?({})[\W_]?(dd|deg|wgs84)?"
_LONGITUDE = re.compile(_AROUND.format("longitude|long?|lng"))
_LATITUDE = re.compile(_AROUND.format("latitude|lat"))
#: The usual names of each pair of coordinates, east and then north.
_PAIRS = [
    (_LONGITUDE, _LATITUDE),
    tuple(re.compile(rf"(?i)(utm[\W_]?)?{name}") for name in ("easting", "northing")),
    tuple(re.compile(rf"(?i)((utm|point|coord)[\W_]?)?{name}([\W_]?coord)?") for name in "xy"),
]
#: So many records are enough to tell which way round the coordinates are.
_TRIED_RECORDS = 500


def named_as_coordinates(names: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs of columns that have the usual names of coordinates.

    >>> named_as_coordinates(["decimalLatitude", "decimalLongitude", "rain", "X", "Y"])
    [('decimalLongitude', 'decimalLatitude'), ('X', 'Y')]
    """
    found = ([next(filter(each.fullmatch, names), "") for each in pair] for pair in _PAIRS)
    return [(x, y) for x, y in found if x and y]


def is_coordinate(name: str) -> bool:
    """Whether a column is named like one, or like those of `RasterGrid.coordinate_names`."""
    return any(each.fullmatch(name.partition(" (")[0]) for pair in _PAIRS for each in pair)


def coordinate_columns(names: Sequence[str], xy: Sequence[str] | None) -> tuple[str, str]:
    """The two columns that `xy` lists, or else those with the usual names."""
    if xy is None:
        for pair in named_as_coordinates(names):
            return pair
        raise InputError("Name the columns of the coordinates with " + option("xy") + ".")
    if isinstance(xy, str) or len(set(xy)) != 2:
        raise InputError(option("xy") + f" takes two columns, east and then north; got {xy!r}.")
    x, y = (check_column(name, names) for name in xy)
    if _LATITUDE.fullmatch(x) and _LONGITUDE.fullmatch(y):
        raise InputError(_swapped(x, y) + ".")
    return x, y


def _swapped(x: str, y: str) -> str:
    return (
        "Longitude and latitude seem to be swapped. "
        + option("xy")
        + f" takes the east-west column first: {y!r} and then {x!r}"
    )


def read_points(table: TableLike, xy: tuple[str, str]) -> Array:
    """Two columns of numbers, with NaN for what is missing."""
    source = Source.of(table)
    reader = Reader(source.names, dict.fromkeys(xy, "number"), by_name=True)
    return np.array(reader.read(source).matrix(), float)


def could_be_degrees(points: Array) -> bool:
    """Whether most points are within the range of longitudes, so one mistyped does not matter."""
    sizes = np.abs(points).max(axis=1)
    return bool((sizes <= 360).sum() > (sizes > 360).sum())


@dataclass(frozen=True, eq=False)
class Located:
    """For each record: its `cell` or -1, and the layers' `values` there, one row for each layer."""

    cell: Indices
    values: Array
    has_coordinates: Mask
    #: Off the grid, but on a cell with data the other way round.
    is_swapped: Mask

    @property
    def has_data(self) -> Mask:
        return np.asarray(~np.isnan(self.values).any(axis=0))


def locate(points: Array, layers: Layers, crs: Any, xy: tuple[str, str], label: str) -> Located:
    """Find the points on the layers. It is an error if they fit far better the other way round."""
    system = _system(points, layers.grid, crs)
    found = _located(points, layers, system)
    off = found.has_coordinates & (found.cell < 0)
    some = np.flatnonzero(found.has_coordinates)[:: 1 + len(points) // _TRIED_RECORDS]
    if not len(some):
        raise InputError(f"No row of {label} has both coordinates, {xy[0]!r} and {xy[1]!r}.")
    if 2 * (fitting := found.has_data[some].sum()) < len(some):
        turned = _located(points[some, ::-1], layers, system).has_data.sum()
        if 2 * turned > len(some):
            raise InputError(
                _swapped(*xy) + f". That way {turned / len(some):.0%} of {label} fall on "
                f"cells with data, against {fitting / len(some):.0%} as they are."
            )
    if (found.cell < 0).all():
        (west, south), (east, north) = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        raise InputError(
            f"No row of {label} lies on the layers. The rows span x {west:.7g} to {east:.7g} and y "
            f"{south:.7g} to {north:.7g}, and the layers {layers.grid.extent()}. Check the signs, "
            "or name their coordinate system with " + option("crs") + "."
        )
    found.is_swapped[off] = _located(points[off, ::-1], layers, system).has_data
    return found


def _located(points: Array, layers: Layers, system: Any) -> Located:
    grid = layers.grid
    cells = grid.cells_at(points if system is None else reproject(points, system, grid.crs))
    given = np.isfinite(points.sum(axis=1))
    return Located(cells, layers.in_cells(cells), given, np.zeros_like(given))


def _system(points: Array, grid: RasterGrid, crs: Any) -> Any:
    """The points' coordinate system, or None if it is the grid's own."""
    if crs is None:
        return DEGREES if grid.is_on_earth and could_be_degrees(points) else None
    if grid.crs is None:
        raise InputError(
            "The layers do not state their coordinate system, so records cannot be converted to "
            "it. Give the records in the layers' own coordinates, without " + option("crs") + "."
        )
    return read_crs(crs)


def flattened(points: Array, crs: Any, names: tuple[str, str]) -> tuple[Array, str]:
    """Points on a plane where distances are about right, and its unit: "km", or "" if unknown.

    Without a `crs`, the names tell whether they are degrees.
    """
    if crs is not None:
        points = reproject(points, read_crs(crs), DEGREES)
    elif not (_LONGITUDE.fullmatch(names[0]) and could_be_degrees(points)):
        return points, ""
    east, north = np.radians(points).T
    middle = np.angle(np.nanmean(np.exp(1j * east)))  # a mean that holds across the date line
    east = (east - middle + np.pi) % (2 * np.pi) - np.pi
    return RADIUS * np.column_stack([east * np.cos(north), north]), "km"
