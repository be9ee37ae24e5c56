"""Write GeoTIFFs that are whole, or not there at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.threads import thread_count
from rareratio.base.types import Array
from rareratio.files.writing import replacing
from rareratio.maps.bands import TILE, Window, explained
from rareratio.maps.extra import geo
from rareratio.maps.grid import RasterGrid

NO_DATA = -9999.0


@dataclass(eq=False)
class Writer:
    """An open `file`, and how many values with data it was given."""

    file: Any
    count: int = 0

    def write(self, bands: Array, window: Window | None = None) -> None:
        where = window and tuple((part.start, part.stop) for part in window)
        self.file.write(bands, window=where)
        self.count += int(np.count_nonzero(bands != NO_DATA))


@contextmanager
def created(
    path: Path, grid: RasterGrid, bands: list[str], tile_height: int = TILE
) -> Iterator[Writer]:
    """A GeoTIFF that takes the place of `path` once it is whole. Every GIS reads deflate."""
    layout = {"tiled": True, "blockxsize": TILE, "blockysize": tile_height, "interleave": "band"}
    packing = {"compress": "deflate", "zlevel": 1, "num_threads": thread_count()}
    place = {name: getattr(grid, name) for name in ("width", "height", "crs", "transform")}
    values = {"count": len(bands), "dtype": "float32", "nodata": NO_DATA, "bigtiff": "if_safer"}
    profile = layout | packing | place | values
    with replacing(path) as temporary, explained(f"write {path}"):
        with geo().open(temporary.name, "w", "GTiff", **profile) as file:
            file.descriptions = bands
            yield (writer := Writer(file))
        if _values_in(temporary.name) != writer.count:
            raise InputError(f"Cannot write all of {path}. Is the disk full?")
    for ending in (".aux.xml", ".ovr"):  # or a GIS shows the old file's statistics and overviews
        path.with_name(path.name + ending).unlink(missing_ok=True)


def _values_in(name: str) -> int | None:
    """Tiles are written on threads and on closing, where a failure raises no error."""
    try:
        with geo().open(name, num_threads=thread_count()) as file:
            step = file.block_shapes[0][0]
            strips = (((top, top + step), (0, file.width)) for top in range(0, file.height, step))
            return sum(int(np.count_nonzero(file.read(window=w) != NO_DATA)) for w in strips)
    except geo("rasterio.errors").RasterioError:
        return None
