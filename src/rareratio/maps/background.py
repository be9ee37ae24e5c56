"""Draw the background: cells with data, in proportion to their area and to the effort spent there.

Each cell gets a priority, its weight over a random number, and those of the highest priorities
are kept (Duffield, Lund and Thorup 2007). That takes one pass and never draws a cell twice. A cell
so heavy that it was certain to be drawn keeps its weight, so a small grid is simply taken whole.
"""

from dataclasses import dataclass

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.progress import progress
from rareratio.base.types import Array, Indices
from rareratio.maps.bands import Reader, cell_numbers, in_all, windows
from rareratio.maps.layers import Layers
from rareratio.maps.search import Search
from rareratio.numerics.hashing import mixed


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells, with the `values` of each layer in a row, and the `weight` that each stands for."""

    cells: Indices
    values: Array
    weight: Array

    def take(self, kept: Indices) -> "Cells":
        return Cells(self.cells[kept], self.values[:, kept], self.weight[kept])

    def __add__(self, other: "Cells") -> "Cells":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Cells(*map(np.hstack, pairs))

    def sample(self, size: int, seed: int) -> "Cells":
        """At most `size` of the cells, in the order of the grid, that stand for all of them."""
        priority = _priority(self.cells, self.weight, seed)
        kept = _highest(priority, size)
        bar = np.delete(priority, kept).max(initial=0.0)
        drawn = self.take(kept[np.argsort(self.cells[kept])])
        return Cells(drawn.cells, drawn.values, np.maximum(drawn.weight, bar))


def _priority(cells: Indices, weight: Array, seed: int) -> Array:
    """The random number is a hash of the cell, so the files' layout cannot change the draw."""
    return weight * 2.0**63 / (mixed(seed, cells) + 1.0)


def _highest(priority: Array, count: int) -> Indices:
    if len(priority) <= count:
        return np.arange(len(priority))
    return np.argpartition(priority, -count)[-count:]


def draw_background(
    layers: Layers, search: Search, size: int, seed: int
) -> tuple[Cells, float, float]:
    """The drawn cells, the whole area that they were drawn from, and its mean effort."""
    grid, bands = layers.grid, list(layers.bands.values())
    best = Cells(np.empty(0, np.intp), np.empty((len(bands), 0)), np.empty(0))
    parts, area, spent = windows(grid, bands), 0.0, 0.0
    bar = progress("Drawing the background", len(parts))
    with Reader.of(bands) as reader, search.efforts() as efforts, bar as advance:
        for window in parts:
            if (effort := efforts(window)).any():
                stored, has_data = reader.read(window)
                (at,) = np.nonzero(in_all([*has_data, effort > 0]))
                areas, cells = grid.areas(*window).ravel()[at], cell_numbers(grid, window, at)
                weight = areas * effort[at]
                area, spent = area + areas.sum(), spent + weight.sum()
                # The first cell that is not drawn sets the weight of the others.
                top = _highest(_priority(cells, weight, seed), size + 1)
                values = [
                    band.values(own[at[top]]) for band, own in zip(bands, stored, strict=True)
                ]
                best += Cells(cells[top], np.array(values, float), weight[top])
                best = best.take(_highest(_priority(best.cells, best.weight, seed), size + 1))
            advance()
    if not len(best.cells):
        raise InputError("No cell that was searched has data in every layer.")
    return best.sample(size, seed), float(area), float(spent / area)
