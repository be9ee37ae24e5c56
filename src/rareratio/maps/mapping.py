"""Apply a model to every cell of some layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rareratio.base.checks import listing
from rareratio.base.errors import InputError, held_back, warn
from rareratio.base.findings import Finding, Text
from rareratio.base.progress import progress
from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Indices, TableLike
from rareratio.files.models import predictor_of
from rareratio.files.writing import check_outputs
from rareratio.maps.bands import TILE, Reader, Window, cell_numbers, in_all, windows
from rareratio.maps.layers import OURS, Layers, PathLike, codes
from rareratio.maps.novelty import Experience
from rareratio.maps.writing import NO_DATA, created
from rareratio.presence.quick import for_maps
from rareratio.presence.scales import intensity_unit, on_scale
from rareratio.tables.schema import FEWEST_ROWS

#: A thread takes so many cells at a time: enough to repay the cost of building a frame.
_RUN = 65_536
#: A share of the cells that is worth a warning, beyond what any sample of them leaves out.
_NOTABLE = 0.01


@dataclass(frozen=True)
class Map:
    """What `predict_map` wrote.

    Attributes
    ----------
    path, extrapolation : Path
        The two files.
    scale : str
    cells : int
        The number of cells with data.
    outside : dict
        For each layer, the share of those cells that lie furthest outside the training range in it.
    unit : str
        That of an intensity. Other scales have none.
    """

    path: Path
    extrapolation: Path
    scale: str
    cells: int
    outside: dict[str, float]
    unit: str


@dataclass(frozen=True, eq=False)
class Mapper:
    """A model that is matched to its `layers`, which bear the names of its columns."""

    layers: Layers
    scale: str
    predict: Callable[..., Array]
    experience: Experience
    #: The type of each column that the model reads.
    types: dict[str, str]
    #: The share of the cells that lies outside the range of a sample of them, at most.
    chance: float
    unit: str

    @staticmethod
    def of(
        model: Any, layers: Layers, scale: str | None = None, reference: TableLike | None = None
    ) -> "Mapper":
        model = predictor_of(model)
        experience, encoder = Experience.of(model, reference), model.encoder_
        rows = max((column.n_values for column in encoder.columns), default=0)
        chance = FEWEST_ROWS * len(experience.ranges) / rows if rows else 0.0
        scaled = on_scale(for_maps(model), scale, "cloglog")
        unit = intensity_unit(model) if scaled[0] == "intensity" else ""
        return Mapper(_matched(encoder, layers), *scaled, experience, encoder.types, chance, unit)

    def __call__(self, values: Sequence[Array], cells: Indices) -> Array:
        """Three rows for cells with data: the prediction, MESS, and the layer to blame."""
        grid, columns = self.layers.grid, dict(zip(self.layers.names, values, strict=True))
        if len(columns) < len(self.types):
            columns = (
                dict(zip(grid.coordinate_names(), grid.centres(cells).T, strict=True)) | columns
            )
        series = {name: pl.Series(name, columns[name]) for name in self.types}
        series |= {n: codes(series[n]) for n, kind in self.types.items() if kind == "category"}
        columns |= {n: series[n].to_numpy() for n, kind in self.types.items() if kind == "category"}
        found = (
            self.predict(pl.DataFrame(series)),
            *self.experience.outside(columns, len(values[0])),
        )
        return np.array([np.minimum(found[0], np.finfo(np.float32).max), *found[1:]], np.float32)

    def of_window(self, reader: Reader, window: Window) -> tuple[Array, Indices]:
        """The three bands of a window, and how many of its cells blame each layer, or none."""
        stored, masks = reader.read(window)
        result = np.full((3, len(stored[0])), NO_DATA, np.float32)
        counts = np.zeros(len(self.experience.columns) + 1, np.intp)

        def run(start: int) -> Indices:
            part = slice(start, start + _RUN)
            if not (valid := in_all([mask[part] for mask in masks])).any():
                return counts
            at: Any = slice(None) if valid.all() else np.flatnonzero(valid)
            values = [b.values(own[part][at]) for b, own in zip(reader.bands, stored, strict=True)]
            cells = np.empty(0, np.intp)
            if len(values) < len(self.types):
                cells = cell_numbers(self.layers.grid, window, start + np.flatnonzero(valid))
            result[:, part][:, at] = found = self(values, cells)
            return np.bincount(found[2].astype(np.intp), minlength=len(counts))

        total = sum(thread_map(run, range(0, result.shape[1], _RUN)), counts)
        return result.reshape(3, window[0].stop - window[0].start, -1), total

    def shares(self, counts: Indices) -> dict[str, float]:
        """Of the cells, the share that blames each layer, greatest first."""
        pairs = zip(self.experience.columns, (counts[1:] / counts.sum()).tolist(), strict=True)
        return {c.name: share for c, share in sorted(pairs, key=lambda pair: -pair[1]) if share}

    def doubts(self, shares: dict[str, float]) -> list[Finding]:
        if (total := sum(shares.values())) < _NOTABLE + min(self.chance, 0.1):
            return []
        most = [f"{name!r} ({share:.1%})" for name, share in shares.items() if share >= total / 10]
        text = (
            f"{total:.0%} of the cells lie outside the range that the model was fitted to, mostly "
            f"in {', '.join(most) or listing(shares)}. The map is a guess there; the extrapolation "
            "map shows where."
        )
        return [Finding("extrapolation", text)]


def predict_map(
    model: Any,
    layers: Any,
    out: PathLike,
    *,
    scale: str | None = None,
    reference: TableLike | None = None,
) -> Map:
    """Write a model's predictions as a GeoTIFF on the layers' grid, in bounded memory.

    A second file, such as ``map-extrapolation.tif``, has two bands. The first is 0 inside the
    training range, and outside it is MESS: minus the distance, in percent of the range. The second
    numbers the layer that lies furthest out, and the band's metadata has the names.

    Parameters
    ----------
    model
        Any fitted model. Its columns are matched to the layers by name.
    layers
        `Layers`, or the paths that it takes.
    out
        The file to write, which ends in ``.tif``.
    scale
        ``"cloglog"``, ``"logistic"``, ``"ratio"``, ``"intensity"`` or ``"raw"``, if the model has
        it. The default is cloglog for a presence-only model.
    reference
        Rows whose range to use, in place of the slightly blurred one that the model stores.
    """
    layers, path = layers if isinstance(layers, Layers) else Layers(layers), Path(out).expanduser()
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"Cannot write a map as {path}. Name a .tif file.")
    paths = path, path.with_stem(f"{path.stem}-extrapolation")
    check_outputs(paths, [band.path for band in layers.bands.values()])
    mapper = Mapper.of(model, layers, scale, reference)
    with held_back():  # each run of cells would warn of its own part of what `doubts` sums up
        counts = _write(mapper, *paths)
    shares = mapper.shares(counts)
    for doubt in mapper.doubts(shares):
        warn(doubt)
    return Map(*paths, mapper.scale, int(counts.sum()), shares, mapper.unit)


def _matched(encoder: Any, layers: Layers) -> Layers:
    coordinates = layers.grid.coordinate_names()
    needed = [name for name in encoder.types if layers.spelling_of(name) or name not in coordinates]
    if not (missing := [name for name in needed if not layers.spelling_of(name)]):
        return layers.select(needed)
    hint = "" if encoder.by_name else " Fit it to a frame whose columns are named like the layers."
    raise InputError(
        f"The model needs {listing(missing)}, but the layers are {listing(layers.names, 30)}. "
        "A layer is named after its file or its band's description, or like this: "
        + Text(f"Layers({{{missing[0]!r}: FILE, ...}})", f"{missing[0]}=FILE")
        + f".{hint}"
    )


def _write(mapper: Mapper, path: Path, second: Path) -> Indices:
    grid, bands = mapper.layers.grid, list(mapper.layers.bands.values())
    parts, counts = windows(grid, bands), np.zeros(1, np.intp)
    # A tile that two windows shared would be compressed and stored twice.
    tile = min(TILE, parts[0][0].stop) if parts[0][0].stop < grid.height else TILE
    names = {f"layer_{k}": column.name for k, column in enumerate(mapper.experience.columns, 1)}
    with (
        Reader.of(bands) as reader,
        created(second, grid, ["MESS", "layer furthest outside"], tile) as novelty,
        created(path, grid, [mapper.scale], tile) as prediction,
        progress("Mapping", len(parts)) as advance,
    ):
        for writer in (prediction, novelty):
            writer.file.update_tags(**OURS)
        prediction.file.units = [mapper.unit]
        novelty.file.update_tags(2, **names)
        for window in parts:
            found, own = mapper.of_window(reader, window)
            prediction.write(found[:1], window)
            novelty.write(found[1:], window)
            counts = counts + own
            advance()
        if not counts.any():
            raise InputError("No cell has data in every layer.")
    return counts
