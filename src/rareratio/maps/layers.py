"""Rasters on one grid, as the columns of a table whose rows are cells."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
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
from rareratio.maps.grid import RasterGrid, crs_name, read_crs, reproject

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike] | Mapping[str, PathLike]

#: The tag that marks our own maps, so that one saved among the layers never becomes a layer.
OURS = {"TIFFTAG_SOFTWARE": "rareratio"}


class Layers:
    """Rasters on one grid: the conditions in every cell of a landscape.

    No-data values, masks, scales and offsets are honoured. Only the headers are read at first, so
    the files can be of any size. This needs the extra ``rareratio[geo]``.

    Parameters
    ----------
    paths
        A folder, a file, or a list of either. A layer is named after its file, unless it is
        given as ``{name: file}`` or ``"name=file"``. The bands of a
        stack are named by their descriptions, or else ``band_1``, ``band_2`` and so on.
    categorical
        Layers whose numbers are codes for classes. One with a table of colours always is.

    Attributes
    ----------
    names : list of str
    categorical : list of str
    """

    def __init__(self, paths: Paths, *, categorical: str | Iterable[str] = ()) -> None:
        geo()
        files = _files(paths)
        found = {path: _header(path) for _, path in files}
        self.grid = _common_grid(found)
        self.bands = _named([(name, found[path][1]) for name, path in files])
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


def _files(paths: Paths) -> list[tuple[str, Path]]:
    """Each file, after the name that it was given, or else an empty one."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    files: list[tuple[str, Path]] = []
    for name, given in paths.items() if isinstance(paths, Mapping) else map(_name_and_path, listed):
        path = Path(given).expanduser()
        if name and path.is_dir():
            raise InputError(f"The layer {name!r} needs a file, but {path} is a folder.")
        inside = (
            [file for file in rasters_in(path) if not _is_ours(file)] if path.is_dir() else [path]
        )
        if not inside:
            raise InputError(f"The folder {path} holds no layers: no {', '.join(SUFFIXES)} file.")
        files += [(name, file) for file in inside]
    if not files:
        raise InputError("No raster was named.")
    renamed = {path for name, path in files if name}
    return [(name, path) for name, path in files if name or path not in renamed]


def _name_and_path(given: PathLike) -> tuple[str, PathLike]:
    name, _, path = os.fspath(given).partition("=")
    return (name, path) if path and not Path(given).expanduser().exists() else ("", given)


def _is_ours(path: Path) -> bool:
    with open_raster(path) as file:
        return bool(OURS.items() <= file.tags().items())


def _header(path: Path) -> tuple[RasterGrid, list[Band]]:
    with open_raster(path) as file:
        return RasterGrid.of(file), Band.all_of(file, path)


def _common_grid(headers: dict[Path, tuple[RasterGrid, list[Band]]]) -> RasterGrid:
    """The grid that most files have, so that an error names the odd one."""
    grids = {path: grid for path, (grid, _) in headers.items()}

    def support(path: Path) -> tuple[bool, int]:
        alike = sum(not grids[path].difference(other) for other in grids.values())
        return grids[path].crs is not None, alike

    first = next(iter(grids))
    usual = first if support(first) == (True, len(grids)) else max(grids, key=support)
    for grid, bands in headers.values():
        check_grid(grids[usual], grid, bands, usual.name)
    return grids[usual]


def check_grid(wanted: RasterGrid, found: RasterGrid, bands: list[Band], others: str) -> None:
    """The advice keeps a file's scale, offset and classes, and pads it with gaps, not zeros."""
    if cause := wanted.difference(found):
        corners = *wanted.corners.min(axis=0), *wanted.corners.max(axis=0)
        system = f'-t_srs "{crs_name(wanted.crs)}" ' if wanted.crs and found.crs else ""
        gaps = "-ot Float32 -dstnodata -9999 " if bands[0].gap is None else ""
        raise InputError(
            f"{bands[0].path.name} is not on the grid of {others}: {cause}. Resample it, for "
            f"example with GDAL: gdalwarp {system}-te {' '.join(f'{c:.12g}' for c in corners)} "
            f"-ts {wanted.width} {wanted.height} {gaps}IN.tif OUT.tif"
        )


def _named(files: list[tuple[str, list[Band]]]) -> dict[str, Band]:
    named: dict[str, Band] = {}
    for given, bands in files:
        described = not given and len({b.description for b in bands} - {None, ""}) == len(bands)
        for band in bands:
            stem = given or band.path.stem
            numbered = f"{'band' if len(files) == 1 and not given else stem}_{band.index}"
            name = stem if len(bands) == 1 else str(band.description) if described else numbered
            if name in named:
                raise InputError(
                    f"{named[name].path} and {band.path} both hold a layer {name!r}. "
                    "Rename one, or list the files to use."
                )
            named[name] = band
    return named
