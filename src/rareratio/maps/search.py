"""Where people looked: a region, and the effort that they spent in each cell."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices, Mask
from rareratio.maps.bands import Band, Reader, Window, windows_around
from rareratio.maps.extra import geo, holds_rasters
from rareratio.maps.grid import RasterGrid
from rareratio.maps.layers import Layers, check_grid
from rareratio.maps.region import polygons_of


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
        return Search(grid, None if region is None else polygons_of(region, grid), None, spent)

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

    def effort_in(self, cells: Indices, layers: Layers) -> Array:
        """The effort in some cells, which is 0 if they were not searched."""
        found, bands = np.ones(len(cells)), list(layers.bands.values())
        if self.polygons is not None or self.bands:
            with self.efforts() as efforts:
                for window, inside, at in windows_around(self.grid, bands, cells):
                    found[inside] = efforts(window)[at]
        return found


def _only_band(path: Path, grid: RasterGrid) -> Band:
    raster = Layers(path)
    check_grid(grid, raster.grid, [*raster.bands.values()], "the layers")
    if len(raster.bands) > 1:
        raise InputError(f"{path} should hold one band, but it has {len(raster.bands)}.")
    return next(iter(raster.bands.values()))
