"""Rasters on one grid, as the columns of a table whose rows are cells."""

import copy
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.findings import option
from rareratio.base.types import Array, Indices
from rareratio.maps.bands import Band, Reader, open_raster, windows_around
from rareratio.maps.extra import SUFFIXES, geo, rasters_in
from rareratio.maps.grid import RasterGrid, read_crs, reproject

PathLike: TypeAlias = str | os.PathLike[str]

#: The tag that marks our own maps, so that one saved among the layers never becomes a layer.
OURS = {"TIFFTAG_SOFTWARE": "rareratio"}


class Layers:
    """Rasters on one grid: the conditions in every cell of a landscape.

    No-data values, masks, scales and offsets are honoured. Only the headers are read at first, so
    the files can be of any size. This needs the extra ``rareratio[geo]``.

    Parameters
    ----------
    paths
        A folder, a file, or a list of either. A layer is named after its file. The bands of a
        stack are named by their descriptions, or else ``band_1``, ``band_2`` and so on.
    categorical
        Layers whose numbers are codes for classes. One with a table of colours always is.

    Attributes
    ----------
    names : list of str
    categorical : list of str
    """

    def __init__(
        self, paths: PathLike | Iterable[PathLike], *, categorical: str | Iterable[str] = ()
    ) -> None:
        geo()
        found = {path: _header(path) for path in _files(paths)}
        self.grid = _common_grid({path: grid for path, (grid, _) in found.items()})
        self.bands = _named([bands for _, bands in found.values()])
        declared = {*map(self.find, [categorical] if isinstance(categorical, str) else categorical)}
        self.categorical = [
            n for n, band in self.bands.items() if n in declared or band.has_colours
        ]

    @property
    def names(self) -> list[str]:
        return list(self.bands)

    def __repr__(self) -> str:
        return f"Layers({listing(self.names)}; {self.grid.width:,} by {self.grid.height:,} cells)"

    def spelling_of(self, name: str) -> str | None:
        """A layer's name, whatever the letter case; None if there is no such layer."""
        folded = {own.casefold(): own for own in self.bands}
        return name if name in self.bands else folded.get(name.casefold())

    def find(self, name: str) -> str:
        if (own := self.spelling_of(name)) is None:
            raise InputError(f"There is no layer {name!r}, only {listing(self.names, 30)}.")
        return own

    def select(self, names: Iterable[str]) -> "Layers":
        """Only these layers."""
        chosen = copy.copy(self)
        chosen.bands = {name: self.bands[self.find(name)] for name in names}
        chosen.categorical = [name for name in chosen.bands if self.find(name) in self.categorical]
        if not chosen.bands:
            raise InputError("No layer is left for the model to use.")
        return chosen

    def at(self, x: Any, y: Any, *, crs: Any = "EPSG:4326") -> pl.DataFrame:
        """The layers' values at some points. They are missing off the grid and in no-data cells.

        Parameters
        ----------
        x, y
            The points' coordinates, by default longitudes and latitudes.
        crs
            Their coordinate system, or None for that of the layers.
        """
        xy = np.column_stack([x, y]).astype(float)
        if crs is not None and self.grid.crs is not None:
            xy = reproject(xy, read_crs(crs), self.grid.crs)
        return self.table(self.in_cells(self.grid.cells_at(xy)))

    def in_cells(self, cells: Indices) -> Array:
        """One row of values for each layer, with NaN for no data and for the cell -1."""
        bands = list(self.bands.values())
        values = np.full((len(bands), len(cells)), np.nan)
        with Reader.of(bands) as reader:
            for window, inside, at in windows_around(self.grid, bands, cells):
                parts = zip(bands, *reader.read(window), strict=True)
                values[:, inside] = [
                    np.where(known[at], band.values(own[at]), np.nan) for band, own, known in parts
                ]
        return values

    def table(self, values: Sequence[Array] | Array) -> pl.DataFrame:
        """The layers' values as a frame, with each class as the text of its code."""
        pairs = zip(self.bands, values, strict=True)
        frame = pl.DataFrame([pl.Series(name, own, nan_to_null=True) for name, own in pairs])
        return frame.with_columns(
            codes(frame[name]).cast(pl.String).cast(pl.Categorical) for name in self.categorical
        )


def codes(layer: pl.Series) -> pl.Series:
    """The values of a layer of classes, as whole numbers."""
    if layer.dtype.is_float() and (broken := layer.filter(layer != layer.floor())).len():
        raise InputError(
            f"The layer {layer.name!r} is to hold classes, but it has the value {broken[0]:g}. "
            "Resample classes by the nearest neighbour, or leave it out of "
            + option("categorical")
            + "."
        )
    return layer.cast(pl.Int64)


def _files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    files: list[Path] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        inside = (
            [file for file in rasters_in(path) if not _is_ours(file)] if path.is_dir() else [path]
        )
        if not inside:
            raise InputError(f"The folder {path} holds no layers: no {', '.join(SUFFIXES)} file.")
        files += inside
    if not files:
        raise InputError("No raster was named.")
    return files


def _is_ours(path: Path) -> bool:
    with open_raster(path) as file:
        return bool(OURS.items() <= file.tags().items())


def _header(path: Path) -> tuple[RasterGrid, list[Band]]:
    with open_raster(path) as file:
        return RasterGrid.of(file), Band.all_of(file, path)


def _common_grid(grids: dict[Path, RasterGrid]) -> RasterGrid:
    """The grid that most files have, so that an error names the odd one."""

    def support(path: Path) -> tuple[bool, int]:
        alike = sum(not grids[path].difference(other) for other in grids.values())
        return grids[path].crs is not None, alike

    first = next(iter(grids))
    usual = first if support(first) == (True, len(grids)) else max(grids, key=support)
    for path, grid in grids.items():
        check_grid(grids[usual], grid, path, usual.name)
    return grids[usual]


def check_grid(wanted: RasterGrid, found: RasterGrid, path: Path, others: str) -> None:
    if cause := wanted.difference(found):
        raise InputError(
            f"{path.name} is not on the grid of {others}: {cause}. Resample it to that grid, "
            "for example with: rio warp IN OUT --like LAYER"
        )


def _named(files: list[list[Band]]) -> dict[str, Band]:
    named: dict[str, Band] = {}
    for bands in files:
        described = len({band.description for band in bands} - {None, ""}) == len(bands)
        for band in bands:
            stem = band.path.stem
            numbered = f"{'band' if len(files) == 1 else stem}_{band.index}"
            name = stem if len(bands) == 1 else str(band.description) if described else numbered
            if name in named:
                raise InputError(
                    f"{named[name].path} and {band.path} both hold a layer {name!r}. "
                    "Rename one, or list the files to use."
                )
            named[name] = band
    return named
