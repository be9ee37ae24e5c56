"""Write GeoTIFFs that are whole, or not there at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rareratio.base.threads import thread_count
from rareratio.files.writing import replacing
from rareratio.maps.bands import TILE, explained
from rareratio.maps.extra import geo
from rareratio.maps.grid import RasterGrid

NO_DATA = -9999.0


@contextmanager
def created(
    path: Path, grid: RasterGrid, bands: list[str], tile_height: int = TILE
) -> Iterator[Any]:
    """A GeoTIFF that takes the place of `path` once it is whole. Every GIS reads deflate."""
    layout = {"tiled": True, "blockxsize": TILE, "blockysize": tile_height, "interleave": "band"}
    packing = {"compress": "deflate", "zlevel": 1, "num_threads": thread_count()}
    place = {name: getattr(grid, name) for name in ("width", "height", "crs", "transform")}
    values = {"count": len(bands), "dtype": "float32", "nodata": NO_DATA, "bigtiff": "if_safer"}
    with (
        replacing(path) as temporary,
        explained(f"write {path}"),
        geo().open(temporary.name, "w", "GTiff", **layout, **packing, **place, **values) as file,
    ):
        file.descriptions = bands
        yield file
    for ending in (".aux.xml", ".ovr"):  # or a GIS shows the old file's statistics and overviews
        path.with_name(path.name + ending).unlink(missing_ok=True)
