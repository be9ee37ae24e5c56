"""Where the cells of a raster lie on the earth, and how large they are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices
from rareratio.maps.extra import geo

DEGREES = "EPSG:4326"
#: The equatorial radius of the WGS 84 ellipsoid in km, and its squared eccentricity.
RADIUS, _ECCENTRICITY = 6378.137, 0.00669438
#: Grids whose corners differ by less than this share of a cell differ only by rounding.
_SLACK = 0.01
#: Areas are measured at so many points along each side, which is exact to 0.1% on a world map.
_AREA_POINTS = 49
#: Atlases of protected species commonly use squares of 10 km. Without a scale, it is so many cells.
_HIDING_KM, _HIDING_CELLS = 10, 5


def read_crs(crs: Any) -> Any:
    """A coordinate system from a code such as EPSG:4326, from WKT, or from another library's."""
    rasterio = geo()
    try:
        with rasterio.Env():  # or GDAL prints its own complaint too
            return rasterio.CRS.from_user_input(crs)
    except ValueError:
        raise InputError(f"{crs!r} is no coordinate system. Give a code like EPSG:32610.") from None


def crs_name(crs: Any) -> str:
    code = crs.to_authority()
    return ":".join(code) if code else crs.to_proj4()


def reproject(xy: Array, source: Any, target: Any) -> Array:
    """Points, one in each row, in another system. Those that have no place in it are NaN."""
    result, known = np.full(xy.shape, np.nan), np.isfinite(xy).all(axis=1)
    transform, failure = geo("rasterio.warp").transform, geo("rasterio._err").CPLE_BaseError

    def fill(rows: Indices) -> None:
        try:
            result[rows] = np.transpose(transform(source, target, *xy[rows].T))
        except failure:  # one such point fails them all
            for half in np.array_split(rows, 2) if len(rows) > 1 else ():
                fill(half)

    fill(np.flatnonzero(known))
    return np.where(np.isfinite(result), result, np.nan)


def on_ellipsoid(degrees: Array) -> Array:
    """Longitudes and latitudes as points in space, in km from the centre of the earth."""
    east, north = np.radians(degrees).T
    reach = RADIUS / np.sqrt(1 - _ECCENTRICITY * np.sin(north) ** 2)
    around, up = reach * np.cos(north), reach * (1 - _ECCENTRICITY) * np.sin(north)
    return np.column_stack([around * np.cos(east), around * np.sin(east), up])


@dataclass(frozen=True, eq=False)
class RasterGrid:
    """The `transform` takes a column and a row to coordinates. The `crs` is None if unknown.

    Cells are numbered row by row, from 0.
    """

    crs: Any
    transform: Any
    height: int
    width: int

    @staticmethod
    def of(file: Any) -> "RasterGrid":
        return RasterGrid(file.crs or None, file.transform, file.height, file.width)

    @property
    def is_on_earth(self) -> bool:
        return self.crs is not None and bool(self.crs.is_geographic or self.crs.is_projected)

    @cached_property
    def corners(self) -> Array:
        return self._at(np.array([0, 1, 0, 1]) * self.width, np.array([0, 0, 1, 1]) * self.height)

    @property
    def in_degrees(self) -> bool:
        return self.crs is not None and bool(self.crs.is_geographic)

    @property
    def cell_size(self) -> tuple[float, float]:
        a, b, _, d, e, _ = self.transform[:6]
        return float(np.hypot(a, d)), float(np.hypot(b, e))

    def _at(self, columns: Any, rows: Any) -> Array:
        a, b, c, d, e, f = self.transform[:6]
        return np.column_stack([a * columns + b * rows + c, d * columns + e * rows + f])

    def transform_from(self, row: int, column: int) -> Any:
        """That of a window which starts at this cell."""
        (a, b, _, d, e, _), ((x, y),) = self.transform[:6], self._at(column, row)
        return geo().Affine(a, b, x, d, e, y)

    def centres(self, cells: Indices) -> Array:
        rows, columns = np.divmod(cells, self.width)
        return self._at(columns + 0.5, rows + 0.5)

    def cells_at(self, xy: Array) -> Indices:
        """The cell of each point in the grid's own coordinates, or -1 if it is off the grid."""
        x, y = xy.T
        if self.in_degrees:  # longitudes run from -180 or from 0
            x = x - 360 * np.floor((x - self.corners[:, 0].min()) / 360) * (np.abs(x) <= 360)
        a, b, c, d, e, f = (~self.transform)[:6]
        # Rounding must not move a point on the line between two cells into the earlier one.
        columns, rows = np.floor(np.round([a * x + b * y + c, d * x + e * y + f], 8))
        inside = (columns >= 0) & (columns < self.width) & (rows >= 0) & (rows < self.height)
        return np.where(inside, rows * self.width + columns, -1).astype(np.intp)

    def difference(self, other: "RasterGrid") -> str | None:
        """How another grid differs from this one, in words. An unknown system fits any."""
        systems = [grid.crs for grid in (other, self)]
        if all(systems) and systems[0] != systems[1] and len({*map(crs_name, systems)}) > 1:
            return "its coordinate system is {}, not {}".format(*map(crs_name, systems))
        slack = _SLACK * min(self.cell_size)
        if np.abs(np.subtract(other.cell_size, self.cell_size) * self._shape).max() > slack:
            return "its cells measure {:.9g} by {:.9g}, not {:.9g} by {:.9g}".format(
                *other.cell_size, *self.cell_size
            )
        if other._shape != self._shape:
            return "it covers {:,} by {:,} cells, not {:,} by {:,}".format(
                *other._shape, *self._shape
            )
        if np.abs(other.corners - self.corners).max() > slack:
            shift = (other.corners[0] - self.corners[0]) / self.cell_size
            return "it is shifted by {:.3g} cells in x and {:.3g} in y".format(*shift)
        return None

    @property
    def _shape(self) -> tuple[int, int]:
        return self.width, self.height

    def areas(self, rows: slice, columns: slice) -> Array:
        """The area of each cell of a window, in square km if the grid is on the earth."""

        def weights(part: slice, size: int) -> Array:
            places = np.arange(size)[part] * (_AREA_POINTS - 1) / max(size - 1, 1)
            return np.maximum(1 - np.abs(places[:, None] - np.arange(_AREA_POINTS)), 0)

        return weights(rows, self.height) @ self._some_areas @ weights(columns, self.width).T

    @cached_property
    def _some_areas(self) -> Array:
        """Each is measured on a small part of its cell, so the rule fits every projection."""
        shape, part = (_AREA_POINTS, _AREA_POINTS), 0.01
        if not self.is_on_earth:
            return np.full(shape, abs(self.transform.determinant))
        along = (np.linspace(0.5, size - 0.5, _AREA_POINTS) for size in self._shape)
        columns, rows = (places.ravel() for places in np.meshgrid(*along))
        centre, across, down = (
            on_ellipsoid(reproject(self._at(columns + i, rows + j), self.crs, DEGREES))
            for i, j in ((0, 0), (part, 0), (0, part))
        )
        areas = np.linalg.norm(np.cross(across - centre, down - centre), axis=1) / part**2
        # The corners of some world maps lie off the earth.
        return np.where(np.isnan(areas), np.nanmedian(areas), areas).reshape(shape)

    @property
    def cell_km(self) -> float | None:
        """The side of a square as large as a typical cell."""
        return float(np.sqrt(np.median(self._some_areas))) if self.is_on_earth else None

    @property
    def hiding_side(self) -> int:
        """The side, in cells, of the least square that may stand for the place of a record."""
        return int(np.ceil(round(_HIDING_KM / self.cell_km, 2))) if self.cell_km else _HIDING_CELLS

    def scattered(self, cells: Indices, seed: int) -> Array:
        """For each cell, a random point in its hiding square, which tells only the square."""
        side, rng = self.hiding_side, np.random.default_rng(seed)
        first = np.array(np.divmod(cells, self.width)) // side * side
        rows, columns = rng.uniform(first, np.minimum(first + side, [[self.height], [self.width]]))
        return self._at(columns, rows)

    def coordinate_names(self) -> tuple[str, str]:
        """As predictors. They name a projection, so that no map in another can be taken for it."""
        if self.in_degrees:
            return "longitude", "latitude"
        system = "" if self.crs is None else f" ({crs_name(self.crs)})"
        return f"x{system}", f"y{system}"

    def extent(self) -> str:
        (west, south), (east, north) = self.corners.min(axis=0), self.corners.max(axis=0)
        system = "no stated system" if self.crs is None else crs_name(self.crs)
        return f"x {west:.7g} to {east:.7g} and y {south:.7g} to {north:.7g}, in {system}"
