"""The maps of a report: suitability with the records, and where the model extrapolates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from rareratio.base.errors import held_back
from rareratio.base.findings import Finding
from rareratio.base.types import Array, Indices
from rareratio.maps.mapping import Mapper
from rareratio.report.page import Chart, Section, percent
from rareratio.report.plots.canvas import INK, PLAIN, axes, colour, legend

#: A picture has about so many cells at most.
_PIXELS = 120_000
#: A record is shown only as a square of at least so many cells, and parts of the map's side.
_LEAST_CELLS, _PARTS = 5, 20
_LEAST_LAND = 0.2
_LAYERS_NAMED = 2
_LAND = "#e4e7ea"


@dataclass(frozen=True, eq=False)
class MapReport:
    """A model on its layers, and the `cells` of its records, which are shown `exactly` or not."""

    mapper: Mapper
    cells: Indices
    exactly: bool

    @cached_property
    def _step(self) -> int:
        grid = self.mapper.layers.grid
        return int(np.ceil(np.sqrt(grid.height * grid.width / _PIXELS)))

    @cached_property
    def _bands(self) -> Array:
        """The three bands of a map, in evenly spaced cells, with NaN where there is no data."""
        layers = self.mapper.layers
        rows, columns = (
            np.arange(0, n, self._step) for n in (layers.grid.height, layers.grid.width)
        )
        cells = (rows[:, None] * layers.grid.width + columns).ravel()
        values, result = layers.in_cells(cells), np.full((3, len(cells)), np.nan)
        if (valid := ~np.isnan(values).any(axis=0)).any():
            with held_back():
                result[:, valid] = self.mapper(list(values[:, valid]), cells[valid])
        return result.reshape(3, len(rows), -1)

    @cached_property
    def _outside(self) -> dict[str, float]:
        blamed = self._bands[2][~np.isnan(self._bands[2])].astype(np.intp)
        counts = np.bincount(blamed, minlength=len(self.mapper.experience.columns) + 1)
        return self.mapper.shares(counts) if len(blamed) else {}

    @cached_property
    def _square(self) -> int:
        """The side of the squares that stand for records, in cells.

        They are made of whole hiding squares, or the two together would narrow a place down.
        """
        grid = self.mapper.layers.grid
        least = max(_LEAST_CELLS, max(grid.height, grid.width) / _PARTS)
        return grid.hiding_side * int(np.ceil(least / grid.hiding_side))

    def cautions(self) -> list[Finding]:
        return self.mapper.doubts(self._outside)

    def section(self) -> Section:
        km = self.mapper.layers.grid.cell_km
        side = f"{float(f'{km * self._square:.2g}'):,g} km" if km else f"{self._square} cells"
        records = (
            f"Squares of about {side} hold the records, but those with little land are not drawn. "
            "--show-rows shows the exact places."
        )
        outside = (
            f"{percent(sum(self._outside.values()))} of the cells lie outside the range of the "
            "presences and the background. The colour names the layer that is furthest out."
        )
        charts = [
            Chart(
                "Suitability", self.suitability, "Dots are records." if self.exactly else records
            ),
            Chart("Where the model extrapolates", self.extrapolation, outside),
        ]
        text = "Suitability is on the cloglog scale. For every cell, run rareratio predict."
        return Section("The map", text, charts)

    def suitability(self, ax: Axes) -> Axes:
        picture = self._draw(ax, self._bands[0], cmap="YlGn", vmin=-0.1, vmax=1)
        ax.figure.colorbar(picture, ax=ax, shrink=0.7).ax.set_ylim(0, 1)
        rows, columns = np.divmod(self.cells, self.mapper.layers.grid.width)
        style: dict[str, Any] = {"color": INK, "transform": self._placing(ax)}
        if self.exactly:
            ax.plot(columns + 0.5, rows + 0.5, ".", ms=2.5, rasterized=True, **style)
            return ax
        ring = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0], [np.nan, np.nan]])
        corners = np.unique(np.column_stack([columns, rows]) // self._square, axis=0)
        corners = corners[[self._hides(*corner) for corner in corners]]
        ax.plot(*((corners[:, None] + ring) * self._square).reshape(-1, 2).T, lw=0.4, **style)
        return ax

    def _hides(self, across: int, down: int) -> bool:
        """Whether a square has enough land to hide a record in. A cape or an islet does not."""
        side = self._square / self._step
        rows, columns = (slice(int(k * side), int((k + 1) * side)) for k in (down, across))
        return bool(np.isfinite(self._bands[0][rows, columns]).sum() >= _LEAST_LAND * side**2)

    def extrapolation(self, ax: Axes) -> Axes:
        named = list(self._outside)[:_LAYERS_NAMED]
        shades = {name: colour(k + 1) for k, name in enumerate(named)}
        each = [shades.get(column.name, INK) for column in self.mapper.experience.columns]
        self._draw(
            ax, self._bands[2], cmap=ListedColormap([_LAND, *each]), vmin=-0.5, vmax=len(each) + 0.5
        )
        if shades := shades | ({"others": INK} if len(self._outside) > len(named) else {}):
            legend(ax, {name: Patch(color=shade) for name, shade in shades.items()})
        return ax

    def _placing(self, ax: Axes) -> Any:
        """From a column and a row to the page."""
        return Affine2D(np.reshape(self.mapper.layers.grid.transform, (3, 3))) + ax.transData

    def _draw(self, ax: Axes, values: Array, **colours: Any) -> Any:
        grid, (height, width) = self.mapper.layers.grid, np.multiply(values.shape, self._step)
        place: dict[str, Any] = {"extent": (0, width, height, 0), "transform": self._placing(ax)}
        picture = axes(ax).imshow(values, interpolation="none", **place, **colours)
        (west, south), (east, north) = grid.corners.min(axis=0), grid.corners.max(axis=0)
        middle = np.radians(np.clip((south + north) / 2, -70, 70)) * grid.in_degrees
        ax.set(xlim=(west, east), ylim=(south, north), aspect=1 / np.cos(middle))
        ax.locator_params(nbins=3)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(PLAIN)
        return picture
