"""The libraries of the ``geo`` extra, which load on first use, and the files that need them."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rareratio.base.errors import RareRatioError

#: The kinds of raster that are looked for in a folder.
SUFFIXES = (".tif", ".tiff", ".asc", ".bil", ".grd", ".img", ".vrt")


def is_installed() -> bool:
    return find_spec("rasterio") is not None


def geo(module: str = "rasterio") -> Any:
    """A module of the extra."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise RareRatioError("Maps need the geo extra: pip install 'rareratio[geo]'") from None


def rasters_in(folder: Path) -> list[Path]:
    """The rasters that lie directly in a folder, by name."""
    named = (path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
    return sorted(path for path in named if not path.name.startswith("."))


def holds_rasters(path: Path) -> bool:
    """Whether a path is named like a raster, or is a folder with one in it."""
    return bool(rasters_in(path)) if path.is_dir() else path.suffix.lower() in SUFFIXES
