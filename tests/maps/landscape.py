"""Small rasters for the tests. ``python -m tests.maps.landscape FOLDER`` feeds reference.R."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import rasterio
from rasterio.warp import transform

UTM = rasterio.Affine(1_000, 0, 500_000, 0, -1_000, 5_000_000)


def write(path, values, crs="EPSG:32610", corner=UTM, nodata=-9999, scale=1, offset=0, **more):
    """NaN becomes `nodata`. A third axis in front makes a stack."""
    values, dtype = np.reshape(values, (-1, *np.shape(values)[-2:])), more.pop("dtype", "float32")
    count, height, width = values.shape
    Path(path).parent.mkdir(exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, corner, dtype, nodata, **more
    ) as file:
        file.write(np.nan_to_num(values, nan=-9999 if nodata is None else nodata).astype(dtype))
        file.scales, file.offsets = [scale] * count, [offset] * count
    return path


def read(path):
    with rasterio.open(path) as file:
        return file.read(masked=True).filled(np.nan)


def records_at(rows, columns):
    """The centres of cells of the usual grid, in degrees."""
    x, y = 500_500 + 1_000 * np.array(columns), 4_999_500 - 1_000 * np.array(rows)
    return pl.DataFrame(transform("EPSG:32610", "EPSG:4326", x, y), ["lon", "lat"], orient="col")


def write_coast(folder, warming=0):
    """24 by 30 cells with the sea in the west. Heat is stored as scaled integers."""
    down, across = np.mgrid[:24, :30]
    sea = np.where(across < 3 + down % 3, np.nan, 0)
    stored = np.round(900 + 25 * down + 200 * np.sin(across / 3)) + 100 * warming
    write(folder / "heat.tif", stored + sea, dtype="int16", scale=0.01, offset=-2)
    write(folder / "rain.tif", (700 + 20 * across + 90 * np.cos(down)) * (1 - warming / 9) + sea)
    return folder


def scattered():
    """Points in degrees, of which some are at sea or off the grid."""
    k = np.arange(120)
    return pl.DataFrame({"lon": -123.02 + k * 0.618034 % 1 * 0.42, "lat": 44.92 + k / 480})


if __name__ == "__main__":
    write_coast(Path(sys.argv[1]) / "now")
    write_coast(Path(sys.argv[1]) / "warm", 3)
    scattered().write_csv(Path(sys.argv[1]) / "points.csv")
