"""Presence-only models on the disdat species: accuracy, speed beside elapid, and memory.

Run with ``python -m benchmarks.presence [accuracy] [speed] [grid]``; the default is all three.
"""

import json
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import rareratio as rr
from benchmarks.harness import DATA, peak_bytes, race, show, table

CATEGORIES = {"nz": ["age", "toxicats"], "swi": ["calc"]}
GRID_CELLS = 10_000_000


@dataclass(frozen=True)
class Species:
    """Presences and background to fit to, and independent sites that were surveyed for it."""

    name: str
    region: str
    presences: pl.DataFrame
    background: pl.DataFrame
    sites: pl.DataFrame
    found: np.ndarray

    def fit(self, kind: Any) -> Any:
        model = kind(categorical=CATEGORIES[self.region])
        return model.fit_samples(target=self.presences, source=self.background)

    def auc(self, predictions: Any) -> float:
        scores = np.ravel(predictions)
        return rr.presence_auc(presence=scores[self.found], background=scores[~self.found])


def every_species() -> Iterator[Species]:
    for region in CATEGORIES:
        records, background, sites = (
            table(f"disdat_{region}_{part}") for part in ("presence", "background", "test")
        )
        columns = background.drop("x", "y").columns
        for name in records["spid"].unique().sort():
            presences = records.filter(spid=name)
            tables = (each[columns] for each in (presences, background, sites))
            yield Species(name, region, *tables, sites[name].to_numpy() > 0)


def maxnet_aucs() -> dict[str, float]:
    reference = json.loads((DATA.parent / "reference" / "sdm_disdat.json").read_text())
    return {record["sp"]: record["maxnet_auc"] for record in reference["species"]}


def accuracy() -> None:
    records, maxnet = [], maxnet_aucs()
    for species in every_species():
        record = {"region": species.region, "maxnet": maxnet.get(species.name)}
        for kind in (rr.PointProcess, rr.MaxEnt):
            start = time.process_time()
            model = species.fit(kind)
            record[f"{kind.__name__} CPU s"] = time.process_time() - start
            record[kind.__name__] = species.auc(model.predict(species.sites))
        records.append(record)
    results = pl.DataFrame(records, infer_schema_length=None)
    by_region = results.drop("maxnet").group_by("region", maintain_order=True)
    show("Mean test AUC, all species", by_region.agg(pl.all().mean(), species=pl.len()).to_dicts())
    known = results.drop_nulls().select(pl.col("PointProcess", "MaxEnt", "maxnet").mean(), pl.len())
    show("Mean test AUC on the species that maxnet was run on", known.to_dicts())


def fit_elapid(species: Species) -> Any:
    import elapid

    X, y = rr.stack(target=species.presences, source=species.background)
    positions = [X.columns.index(name) for name in CATEGORIES[species.region]]
    return elapid.MaxentModel().fit(X.to_numpy(), y, categorical=positions)


def speed() -> None:
    """Every third of the species that maxnet was run on."""
    names, records = list(maxnet_aucs())[::3], []
    chosen = [species for species in every_species() if species.name in names]
    fit_elapid(chosen[0])  # pays for the imports
    for species in chosen:
        runners = {
            "MaxEnt": partial(species.fit, rr.MaxEnt),
            "elapid": partial(fit_elapid, species),
        }
        seconds, models = race(runners, repeats=2)
        records.append(
            {
                "species": species.name,
                "presences": len(species.presences),
                **{f"{name} s": value for name, value in seconds.items()},
                "speed-up": seconds["elapid"] / seconds["MaxEnt"],
                "MaxEnt AUC": species.auc(models["MaxEnt"].predict(species.sites)),
                "elapid AUC": species.auc(models["elapid"].predict(species.sites.to_numpy())),
            }
        )
    means = pl.DataFrame(records).drop("species").mean().to_dicts()[0]
    show("MaxEnt beside elapid", [*records, {"species": "mean", **means}])


def grid() -> None:
    species = next(each for each in every_species() if each.name == "swi04")
    rows = np.random.default_rng(0).integers(len(species.background), size=GRID_CELLS)
    cells, records = species.background[rows], []
    for kind in (rr.PointProcess, rr.MaxEnt):
        predict = partial(species.fit(kind).predict_cloglog, cells)
        start = time.perf_counter()
        extra = peak_bytes(predict) - 8 * GRID_CELLS
        seconds = time.perf_counter() - start
        records.append({"model": kind.__name__, "MB beyond output": extra / 1e6, "s": seconds})
    show(f"Mapping {GRID_CELLS:,} cells of {cells.width} columns", records)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (accuracy, speed, grid)}
    for name in sys.argv[1:] or parts:
        parts[name]()
