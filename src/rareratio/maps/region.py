"""The polygons of a region, in the coordinates of a grid."""

import json
import os
import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.findings import option
from rareratio.base.types import Array
from rareratio.maps.coordinates import could_be_degrees
from rareratio.maps.extra import geo
from rareratio.maps.grid import DEGREES, RasterGrid, read_crs, reproject

#: An outline and then its holes, each with a point in each row.
Polygon: TypeAlias = list[Array]

_NUMBER = r"\s*-?[\d.]+\s*"
_BOX = re.compile(rf"{_NUMBER}(,{_NUMBER}){{3}}")
#: An outline gets at least so many points, since its straight sides bend in another system.
_OUTLINE_POINTS = 400
_ORDER = "A box is west,south,east,north, and a point has its longitude first."


def polygons_of(region: Any, grid: RasterGrid) -> list[dict[str, Any]]:
    """In the form of GeoJSON. Unless it states a system, a region is in degrees or the grid's."""
    polygons, crs = _read(region, grid)
    if crs is None and could_be_degrees(polygons[0][0]):
        crs = DEGREES
    if crs is not None and grid.is_on_earth:
        polygons = _on_grid(polygons, read_crs(crs), grid)
    low, high = grid.corners.min(axis=0), grid.corners.max(axis=0)
    if not (found := [rings for rings in polygons if _overlaps(rings[0], low, high)]):
        cause = f" lies outside the layers, which span {grid.extent()}. "
        raise InputError(option("region") + cause + _ORDER)
    return [{"type": "Polygon", "coordinates": [r.tolist() for r in rings]} for rings in found]


def _read(region: Any, grid: RasterGrid) -> tuple[list[Polygon], Any]:
    try:
        shape, crs = _shape(region, grid)
        polygons = [[np.array(ring, float)[:, :2] for ring in rings] for rings in _rings(shape)]
    except OSError as error:
        raise InputError(f"Cannot read {region}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError):
        polygons = []
    if not polygons:
        raise InputError(
            option("region") + " takes polygons in a GeoJSON file or a shapefile, a raster, or a "
            f"box as west,south,east,north; got {str(region)[:80]!r}."
        )
    return polygons, crs


def _shape(region: Any, grid: RasterGrid) -> tuple[dict[str, Any], Any]:
    """A shape in the form of GeoJSON, and its coordinate system if it states one."""
    if isinstance(region, str) and _BOX.fullmatch(region):
        region = region.split(",")
    if isinstance(region, tuple | list | np.ndarray):
        west, south, east, north = box = np.array(region, float)
        if east < west and grid.is_on_earth and could_be_degrees(box.reshape(2, 2)):
            west, east = west % 360 - 360, west % 360 - 360 + (east - west) % 360  # over the seam
        ring = [(west, south), (east, south), (east, north), (west, north), (west, south)]
        return {"type": "Polygon", "coordinates": [ring]}, None
    if not isinstance(region, str | os.PathLike):
        return getattr(region, "__geo_interface__", region), getattr(region, "crs", None)
    path = Path(region).expanduser()
    if path.suffix.lower() == ".shp":
        with path.open("rb") as file:
            shapes, system = geo("shapefile").Reader(shp=file).shapes(), path.with_suffix(".prj")
        return shapes.__geo_interface__, system.read_text() if system.exists() else None
    shape = json.loads(path.read_bytes())
    return shape, shape["crs"]["properties"]["name"] if "crs" in shape else None


def _rings(shape: dict[str, Any]) -> list[Any]:
    """The outline and the holes of each polygon in a shape or a collection."""
    if shape["type"] in ("Polygon", "MultiPolygon"):
        return [shape["coordinates"]] if shape["type"] == "Polygon" else list(shape["coordinates"])
    parts = shape.get("features") or shape.get("geometries") or [shape.get("geometry")]
    return [rings for part in parts if part for rings in _rings(part)]


def _on_grid(polygons: list[Polygon], crs: Any, grid: RasterGrid) -> list[Polygon]:
    if crs.is_geographic:
        worst = max((y for rings in polygons for y in rings[0][:, 1]), key=abs)
        if abs(worst) > 90.001:
            raise InputError(option("region") + f" has a latitude of {worst:g}. " + _ORDER)
        if not grid.in_degrees:
            polygons = _cut(_each_turn(polygons), *_degrees_around(grid))
    moved = [[reproject(_dense(ring), crs, grid.crs) for ring in rings] for rings in polygons]
    moved = [[ring[~np.isnan(ring).any(axis=1)] for ring in rings] for rings in moved]
    moved = [[ring for ring in rings if len(ring) > 3] for rings in moved if len(rings[0]) > 3]
    if not grid.in_degrees:
        return moved
    for ring in (ring for rings in moved for ring in rings):
        ring[:, 0] = np.unwrap(ring[:, 0], period=360)
    return _each_turn(moved)


def _each_turn(polygons: list[Polygon]) -> list[Polygon]:
    """Longitudes a turn apart are the same, and may run from -180, from 0, or over either seam."""
    turns = np.array([[-360, 0], [0, 0], [360, 0]])
    return [[ring + turn for ring in rings] for rings in polygons for turn in turns]


def _degrees_around(grid: RasterGrid) -> tuple[Array, Array]:
    """Two corners of a box that holds a projected grid, and that its projection does not tear."""
    meridian = float(grid.crs.to_dict().get("lon_0", 0))
    rows, columns = (np.linspace(0, n - 1, 9).astype(int) for n in (grid.height, grid.width))
    cells = (rows[:, None] * grid.width + columns).ravel()
    points = reproject(np.vstack([grid.centres(cells), grid.corners]), grid.crs, DEGREES)
    points[:, 0] = points[0, 0] + (points[:, 0] - points[0, 0] + 180) % 360 - 180
    low, high = points.min(axis=0), points.max(axis=0)
    if not high[0] - low[0] < 90:  # also if a corner lies off the earth
        middle, half = np.array([meridian, 0]), np.array([180, 90]) - 1e-6
        return middle - half, middle + half
    low, high = low - (high - low) / 10, high + (high - low) / 10
    return np.maximum(low, [-np.inf, -90]), np.minimum(high, [np.inf, 90])


def _overlaps(ring: Array, low: Array, high: Array) -> bool:
    return bool(((ring.min(axis=0) < high) & (ring.max(axis=0) > low)).all())


def _cut(polygons: list[Polygon], low: Array, high: Array) -> list[Polygon]:
    """The parts within a box. What lay outside is pressed onto the box's sides."""

    def inside(ring: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = (np.array([[low], [high]]) - ring[:-1]) / np.diff(ring, axis=0)
        crossings = (shares + np.arange(len(ring) - 1)[:, None])[(shares > 0) & (shares < 1)]
        return np.clip(_with_points(ring, crossings), low, high)

    return [[*map(inside, rings)] for rings in polygons if _overlaps(rings[0], low, high)]


def _dense(ring: Array) -> Array:
    lengths = np.append(0, np.hypot(*np.diff(ring, axis=0).T).cumsum())
    even = np.linspace(0, lengths[-1], _OUTLINE_POINTS)
    return _with_points(ring, np.interp(even, lengths, np.arange(len(ring))))


def _with_points(ring: Array, places: Array) -> Array:
    """A ring with more points. The place 2.5 is halfway from its point 2 to its point 3."""
    own = np.arange(len(ring))
    return np.transpose([np.interp(np.union1d(own, places), own, each) for each in ring.T])
