"""A made-up island, and a plant whose preferences are known."""

from pathlib import Path

import numpy as np
import polars as pl

from rareratio.base.types import Array
from rareratio.maps.extra import geo
from rareratio.maps.grid import DEGREES, RasterGrid, read_crs, reproject
from rareratio.maps.layers import PathLike
from rareratio.maps.writing import NO_DATA, created


def island(side: int = 240) -> tuple[dict[str, Array], Array]:
    """The layers of an island, with NaN at sea, and how much a plant likes each cell."""
    north, east = np.mgrid[1 : -1 : side * 1j, -1 : 1 : side * 1j]
    shore = 0.8 + 0.12 * np.sin(3 * np.arctan2(north, east)) - np.hypot(east, north)
    ridges = np.sin(9 * east + 4 * north) * np.cos(7 * north - 2 * east)
    height = np.where(shore > 0, 1500 * np.tanh(3 * shore) * (1 + 0.6 * ridges), np.nan)
    rain = 1100 - 350 * east + 250 * np.sin(8 * north + 3 * east)
    soil = (
        np.digitize(np.sin(11 * east - 6 * north) + np.cos(5 * east + 9 * north), [-0.5, 0.5]) + 1
    )
    layers = {
        "height": height,
        "rain": rain,
        "soil": soil,
        "wind": 6 + np.cos(6 * east * north + north),
    }
    liking = np.exp(-(((height - 900) / 450) ** 2) + rain / 300 + (soil == 2))
    return {name: np.where(shore > 0, own, np.nan) for name, own in layers.items()}, liking


def example_island(folder: PathLike, n_records: int = 400) -> pl.DataFrame:
    """Write four layers of a made-up island into a folder, and return records of a plant there.

    The layers are in metres, and the records in degrees. The plant likes a height near 900, much
    rain and soil of class 2, and is indifferent to wind.
    """
    layers, liking = island()
    corner = geo().Affine(500, 0, 400_000, 0, -500, 4_300_000)
    grid = RasterGrid(read_crs("EPSG:32626"), corner, *liking.shape)
    for name, values in layers.items():
        with created(Path(folder).expanduser() / f"{name}.tif", grid, [name]) as file:
            file.write(np.nan_to_num(values, nan=NO_DATA)[None])
    chance = np.nan_to_num(liking).ravel()
    cells = np.random.default_rng(0).choice(len(chance), n_records, p=chance / chance.sum())
    degrees = reproject(grid.centres(cells), grid.crs, DEGREES).round(5)
    return pl.DataFrame(degrees, ["longitude", "latitude"], orient="row")
