"""Maps: speed beside elapid, memory, and how honest the scores in spatial blocks are.

Run with ``python -m benchmarks.maps [speed] [memory] [clumps] [folds]``; the default is all.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl
import rasterio
from scipy import ndimage, special

import rareratio as rr
from benchmarks.harness import race, show
from benchmarks.presence import Species, every_species, fit_elapid

KINDS = (rr.MaxEnt, rr.PointProcess)
SIDE = 2_048


def swiss_species() -> Species:
    return next(each for each in every_species() if each.name == "swi04")


def write_layers(folder: Path, species: Species, copies: int = 1, **layout: object) -> list[str]:
    """Smooth fields with the values of a background, repeated `copies` times each way."""
    rng, paths = np.random.default_rng(0), []
    corner = rasterio.Affine(100, 0, 2.5e6, 0, -100, 1.3e6)
    grid = SIDE * copies, SIDE * copies, 1, "EPSG:2056", corner, "float32", -9999
    for column in species.background:
        field = ndimage.zoom(rng.normal(size=(64, 64)), SIDE / 64, order=1)
        ranks = special.ndtr(field / field.std() + 0.1 * rng.normal(size=field.shape))
        values = column.sort().to_numpy()[(ranks * (len(column) - 1)).astype(int)]
        paths.append(str(folder / f"{column.name}.tif"))
        with rasterio.open(paths[-1], "w", "GTiff", *grid, **layout) as file:
            file.write(np.tile(values.astype(np.float32), (copies, copies)), 1)
    return paths


def speed() -> None:
    import elapid

    species, records = swiss_species(), []
    models, peer = {kind.__name__: species.fit(kind) for kind in KINDS}, fit_elapid(species)
    packed = {"tiled": True, "compress": "deflate", "zlevel": 1}
    for name, layout in {"plain": {}, "tiled and compressed": packed}.items():
        with tempfile.TemporaryDirectory() as folder:
            paths, out = write_layers(Path(folder), species, **layout), f"{folder}/map.tif"
            runners = {n: partial(rr.predict_map, own, paths, out) for n, own in models.items()}
            runners["elapid"] = partial(elapid.apply_model_to_rasters, peer, paths, out, quiet=True)
            seconds, _ = race(runners, repeats=2)
        ratios = {f"{n} speed-up": seconds["elapid"] / seconds[n] for n in models}
        records.append({"layers": name, **{f"{n} s": s for n, s in seconds.items()}, **ratios})
    show(f"Mapping {SIDE**2:,} cells of 13 layers", records)


#: Prints the peak memory of the command in kB. Its rusage would include that of its parent.
MEASURED = """
import sys; from rareratio.cli import main
assert not main(sys.argv[1:])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def memory() -> None:
    """The layers take 5.5 GB of disk."""
    species, records = swiss_species(), []
    with tempfile.TemporaryDirectory() as folder:
        write_layers(Path(folder), species, 5, tiled=True)
        for kind in KINDS:
            rr.save(species.fit(kind), model := f"{folder}/model.json")
            words = ["predict", model, folder, "--out", f"{folder}/map.tif"]
            start = time.perf_counter()
            said = subprocess.check_output([sys.executable, "-c", MEASURED, *words])
            peak, seconds = int(said.split()[-1]) * 1.024e-3, time.perf_counter() - start
            records.append({"model": kind.__name__, "peak MB": peak, "s": seconds})
    show(f"rareratio predict on {(5 * SIDE) ** 2:,} cells of 13 layers", records)


def clumped_sites(seed: int, n_background: int = 3_000) -> rr.Sites:
    """Six smooth layers, and 15 clumps of 12 records whose places ignore them."""
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.normal(size=(6, 200, 200)), (0, 12, 12), mode="wrap")
    clumps = rng.uniform(0, 200, (15, 1, 2)) + rng.normal(0, 3, (15, 12, 2))

    def at(points: np.ndarray) -> pl.DataFrame:
        x, y = np.unique(np.floor(points).astype(int) % 200, axis=0).T
        return pl.DataFrame({"x": x, "y": y, **dict(zip("abcdef", fields[:, x, y], strict=True))})

    background = at(rng.uniform(0, 200, (n_background, 2)))
    return rr.Sites.of(presences=at(clumps.reshape(-1, 2)), background=background)


def clumps() -> None:
    records = []
    for kind in KINDS:
        for name, size, count in (("blocks", None, 40), ("single rows", 0, 5)):
            score = partial(rr.held_out_scores, kind(), block_size=size)
            aucs = [score(clumped_sites(seed))["AUC"][0] for seed in range(100, 100 + count)]
            found = {"mean AUC": np.mean(aucs), "its error": np.std(aucs, ddof=1) / np.sqrt(count)}
            records.append({"model": kind.__name__, "folds of": name, "runs": count, **found})
    show("A species without preferences, recorded in clumps", records)


def folds() -> None:
    """The banana slug that comes with elapid, whose folds cluster the presences or all points."""
    import elapid
    import geopandas

    points = geopandas.read_file(files("elapid") / "data" / "ariolimax.gpkg")
    points = points.sort_values("presence", ascending=False, kind="stable")
    X, y = points.drop(columns=["presence", "geometry"]), points["presence"].to_numpy() > 0
    placed = X.assign(x=points.geometry.x, y=points.geometry.y)
    sites = rr.Sites.of(presences=placed[y], background=placed[~y], crs=points.crs)
    split, others = elapid.GeographicKFold(5, random_state=0).split, np.flatnonzero(~y)
    theirs = {
        "of the presences": [(np.r_[a, others], np.r_[b, others]) for a, b in split(points[y])],
        "of all points": [(a, b) for a, b in split(points) if y[b].any()],
    }
    records = []
    for kind in KINDS:
        found = {}
        for name, splits in theirs.items():
            aucs = []
            for train, test in splits:
                rated, held = kind().fit(X.iloc[train], y[train]).predict(X.iloc[test]), y[test]
                aucs.append(rr.presence_auc(presence=rated[held], background=rated[~held]))
            found[f"elapid's, {name}"] = np.mean(aucs), np.std(aucs, ddof=1) / np.sqrt(len(aucs))
        for size in (None, 300):  # a fifth of California is about 300 km wide
            ours = rr.held_out_scores(kind(), sites, block_size=size)
            found[ours.title] = ours["AUC"][0], ours["its standard error"][0]
        records += [
            {"model": kind.__name__, "folds": name, "AUC": auc, "its error": error}
            for name, (auc, error) in found.items()
        ]
    show("The banana slug", records)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (speed, memory, clumps, folds)}
    for name in sys.argv[1:] or parts:
        parts[name]()
