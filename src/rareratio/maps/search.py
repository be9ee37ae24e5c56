"""Where people looked: a region, and the effort that they spent in each cell."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.findings import option
from rareratio.base.types import Array, Indices, Mask
from rareratio.maps.bands import Band, Reader, Window, windows_around
from rareratio.maps.coordinates import could_be_degrees
from rareratio.maps.extra import geo, holds_rasters
from rareratio.maps.grid import DEGREES, RasterGrid, read_crs
from rareratio.maps.layers import Layers, check_grid

_NUMBER = r"\s*-?[\d.]+\s*"
_BOX = re.compile(rf"{_NUMBER}(,{_NUMBER}){{3}}")
#: An outline gets at least so many points, since its straight sides bend in another system.
_OUTLINE_POINTS = 400


@dataclass(frozen=True, eq=False)
class Search:
    """A cell was searched if it is in one of the `polygons`, if any, and the `mask` is not 0."""

    grid: RasterGrid
    polygons: list[dict[str, Any]] | None = None
    mask: Band | None = None
    effort: Band | None = None

    @staticmethod
    def of(grid: RasterGrid, region: Any, effort: Any) -> "Search":
        spent = None if effort is None else _only_band(Path(effort).expanduser(), grid)
        if isinstance(region, str | os.PathLike) and holds_rasters(Path(region)):
            return Search(grid, None, _only_band(Path(region), grid), spent)
        return Search(grid, None if region is None else _polygons(region, grid), None, spent)

    @property
    def bands(self) -> list[Band]:
        return [band for band in (self.mask, self.effort) if band is not None]

    @contextmanager
    def efforts(self) -> Iterator[Callable[[Window], Array]]:
        """A function that gives the effort in each cell of a window: 0 outside the region."""
        with Reader.of(self.bands) as reader:
            yield partial(self._efforts, reader)

    def _efforts(self, reader: Reader, window: Window) -> Array:
        result = self._inside(window).ravel().astype(float)
        for band, stored, has_data in zip(self.bands, *reader.read(window), strict=True):
            values = np.where(has_data, band.values(stored), 0)
            if band is self.effort and values.min() < 0:
                raise InputError(
                    f"An effort cannot be negative, but {band.path} has {values.min():g}."
                )
            result *= values if band is self.effort else values != 0
        return result

    def _inside(self, window: Window) -> Mask:
        rows, columns = window
        shape = rows.stop - rows.start, columns.stop - columns.start
        if self.polygons is None:
            return np.ones(shape, bool)
        transform = self.grid.transform_from(rows.start, columns.start)
        return geo("rasterio.features").geometry_mask(self.polygons, shape, transform, invert=True)

    def covers(self, cells: Indices, layers: Layers) -> Mask:
        """Which of these cells were searched at all."""
        found = np.ones(len(cells), bool)
        if self.polygons is not None or self.bands:
            with self.efforts() as efforts:
                for window, inside, at in windows_around(
                    self.grid, [*layers.bands.values()], cells
                ):
                    found[inside] = efforts(window)[at] > 0
        return found


def _only_band(path: Path, grid: RasterGrid) -> Band:
    raster = Layers(path)
    check_grid(grid, raster.grid, path, "the layers")
    if len(raster.bands) > 1:
        raise InputError(f"{path} should hold one band, but it has {len(raster.bands)}.")
    return next(iter(raster.bands.values()))


def _polygons(region: Any, grid: RasterGrid) -> list[dict[str, Any]]:
    """The region in the grid's coordinates. Unless it states its own, it is in degrees or those."""
    try:
        shape, crs = _read_region(region)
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
    if crs is None and could_be_degrees(polygons[0][0]):
        crs = DEGREES
    found = [{"type": "Polygon", "coordinates": [*map(_dense, rings)]} for rings in polygons]
    if crs is None or not grid.is_on_earth:
        return found
    return geo("rasterio.warp").transform_geom(read_crs(crs), grid.crs, found)


def _read_region(region: Any) -> tuple[dict[str, Any], Any]:
    """A shape in the form of GeoJSON, and its coordinate system if it states one."""
    if isinstance(region, str) and _BOX.fullmatch(region):
        region = region.split(",")
    if isinstance(region, tuple | list):
        west, south, east, north = map(float, region)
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


def _dense(ring: Array) -> list[list[float]]:
    steps = np.linspace(0, len(ring) - 1, (len(ring) - 1) * (1 + _OUTLINE_POINTS // len(ring)) + 1)
    return np.transpose([np.interp(steps, range(len(ring)), each) for each in ring.T]).tolist()
