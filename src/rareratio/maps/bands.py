"""The bands of raster files, read a window at a time so that memory stays bounded."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.threads import thread_count, thread_map
from rareratio.base.types import Array, Indices, Mask
from rareratio.maps.extra import geo
from rareratio.maps.grid import RasterGrid

#: Rows and columns.
Window: TypeAlias = tuple[slice, slice]

#: The values of all layers in one window, and the most cells in one whatever the layers.
_WINDOW_VALUES, _WINDOW_CELLS = 40_000_000, 3_000_000
#: A GeoTIFF's tiles are a multiple of the first high, and commonly the second on each side.
_LEAST_HEIGHT, TILE = 16, 256
#: GDAL would keep blocks in a twentieth of the machine's memory, though none is needed twice.
_CACHE_BYTES = 2**25
#: These mark gaps whatever a file says, since merging and converting files often loses their tag.
_CUSTOMARY_GAPS = (-9999, -32768)
#: Files state the least float32 to various numbers of digits, so any value beyond this is a gap.
_ENORMOUS = 1e38


@dataclass(frozen=True)
class Band:
    """Band `index` of a file, from 1. Its values are ``stored * scale + offset``."""

    path: Path
    index: int
    gap: float | None
    scale: float
    offset: float
    #: Whether a mask or an alpha band marks gaps too.
    is_masked: bool
    #: A table of colours shows that the values are classes.
    has_colours: bool
    description: str | None
    block_height: int

    @staticmethod
    def all_of(file: Any, path: Path) -> list["Band"]:
        """Every band that holds values, which an alpha band does not."""
        kinds = [kind.name for kind in file.colorinterp]
        return [
            Band(
                path,
                k + 1,
                file.nodatavals[k],
                file.scales[k],
                file.offsets[k],
                is_masked=any(flag.name == "per_dataset" for flag in file.mask_flag_enums[k]),
                has_colours=kinds[k] == "palette",
                description=file.descriptions[k],
                block_height=file.block_shapes[k][0],
            )
            for k in range(file.count)
            if kinds[k] != "alpha"
        ]

    def values(self, stored: Array) -> Array:
        """Stored numbers in the layer's own units."""
        if (self.scale, self.offset) == (1, 0):
            return stored
        return stored.astype(float) * self.scale + self.offset

    def has_data(self, stored: Array) -> Mask:
        is_float = stored.dtype.kind == "f"
        found = np.abs(stored) < _ENORMOUS if is_float else np.ones(stored.shape, bool)
        for gap in {*_CUSTOMARY_GAPS, self.gap}:
            if gap is not None and abs(gap) < _ENORMOUS:
                found &= stored != (int(gap) if gap % 1 == 0 else gap)
        return found


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn GDAL's complaint into an error that says what was being done."""
    try:
        yield
    except (geo("rasterio.errors").RasterioError, geo("rasterio._err").CPLE_BaseError) as error:
        raise InputError(f"Cannot {doing}: {error.__cause__ or error}") from None


def open_raster(path: Path) -> Any:
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    unplaced = geo("rasterio.errors").NotGeoreferencedWarning
    with explained(f"read {path}"), warnings.catch_warnings(action="error", category=unplaced):
        try:
            return geo().open(path)
        except unplaced:
            raise InputError(f"{path} does not say where its cells lie on the earth.") from None


def windows(grid: RasterGrid, bands: Sequence[Band]) -> list[Window]:
    """Windows that cover the grid, and cut through the files' blocks as seldom as they can."""
    cells = min(_WINDOW_VALUES // len(bands), _WINDOW_CELLS)
    tallest = min(max(band.block_height for band in bands), 4 * TILE)
    height = 2 ** int(np.log2(max(cells / grid.width, tallest, _LEAST_HEIGHT)))
    width = grid.width if height * grid.width <= cells else max(cells // height**2, 1) * height
    width = width if width == grid.width else max(width // TILE, 1) * TILE
    return [
        (slice(top, min(top + height, grid.height)), slice(left, min(left + width, grid.width)))
        for top in range(0, grid.height, height)
        for left in range(0, grid.width, width)
    ]


def windows_around(
    grid: RasterGrid, bands: Sequence[Band], cells: Indices
) -> Iterator[tuple[Window, Mask, Indices]]:
    """Windows that just span some cells, with which of the cells are in each, and where in it."""
    rows, columns = np.divmod(cells, grid.width)
    for down, across in windows(grid, bands):
        inside = (down.start <= rows) & (rows < down.stop)
        inside &= (across.start <= columns) & (columns < across.stop)
        if inside.any():
            own = rows[inside], columns[inside]
            down, across = (slice(int(each.min()), int(each.max()) + 1) for each in own)
            at = (own[0] - down.start) * (across.stop - across.start) + own[1] - across.start
            yield (down, across), inside, at


@dataclass(frozen=True, eq=False)
class Reader:
    """The open `files` of some `bands`."""

    bands: Sequence[Band]
    files: dict[Path, Any]

    @staticmethod
    @contextmanager
    def of(bands: Sequence[Band]) -> Iterator["Reader"]:
        paths = dict.fromkeys(band.path for band in bands)
        # Files are read side by side. Where there is only one, GDAL shares out its blocks.
        threads = thread_count() if len(paths) == 1 else 1
        with geo().Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_NUM_THREADS=threads), ExitStack() as stack:
            yield Reader(bands, {path: stack.enter_context(open_raster(path)) for path in paths})

    def read(self, window: Window) -> tuple[list[Array], list[Mask]]:
        """For each band, its stored numbers and which of them are data, row by row."""
        parts = thread_map(partial(self._read_file, window), list(self.files))
        found = {band: pair for part in parts for band, pair in part.items()}
        return [found[band][0] for band in self.bands], [found[band][1] for band in self.bands]

    def _read_file(self, window: Window, path: Path) -> dict[Band, tuple[Array, Mask]]:
        file, found = self.files[path], {}
        where = tuple((part.start, part.stop) for part in window)
        own = [band for band in self.bands if band.path == path]
        with explained(f"read {path}"):
            if len(set(file.dtypes)) == 1:
                arrays = file.read([band.index for band in own], window=where)
            else:
                arrays = [file.read(band.index, window=where) for band in own]
            for band, stored in zip(own, arrays, strict=True):
                has_data = band.has_data(stored)
                if band.is_masked:
                    has_data &= file.read_masks(band.index, window=where) > 0
                found[band] = stored.ravel(), has_data.ravel()
        return found


def in_all(masks: Sequence[Mask]) -> Mask:
    result = masks[0].copy()
    for mask in masks[1:]:
        result &= mask
    return result


def cell_numbers(grid: RasterGrid, window: Window, positions: Any) -> Any:
    """The cells at some positions in a window."""
    rows, columns = window
    down, across = np.divmod(positions, columns.stop - columns.start)
    return (down + rows.start) * grid.width + across + columns.start
