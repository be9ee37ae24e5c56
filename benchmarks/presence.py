"""Presence-only models on the disdat species: accuracy, and speed beside elapid.

Run with ``python -m benchmarks.presence [accuracy] [speed] [width]``; the default is all three.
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
from benchmarks.harness import DATA, race, show, table

CATEGORIES = {"nz": ["age", "toxicats"], "swi": ["calc"]}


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


def wide_table(rows: int, columns: int, correlation: float) -> tuple[np.ndarray, np.ndarray]:
    """A tenth are presences, which prefer three columns. The columns correlate in four groups."""
    rng, y = np.random.default_rng(rows), np.arange(rows) < rows // 10
    X, shared = rng.normal(size=(rows, columns)), rng.normal(size=(rows, 4))
    X[y, :3] = 0.6 + 0.7 * X[y, :3]
    shared = shared[:, np.arange(columns) % 4]
    return np.sqrt(1 - correlation) * X + np.sqrt(correlation) * shared, y


def width() -> None:
    import elapid

    records = []
    for correlation in (0.7, 0.0):
        for columns in (10, 30, 100):
            (X, y), (fresh, found) = (wide_table(n, columns, correlation) for n in (5_000, 20_000))
            models = {"MaxEnt": rr.MaxEnt(), "elapid": elapid.MaxentModel()}
            record = {"correlation": correlation, "columns": columns}
            for name, model in models.items():
                repeats = 3 if name == "MaxEnt" or columns == 10 else 1
                record[f"{name} s"] = race({name: partial(model.fit, X, y * 1)}, repeats)[0][name]
                rated = np.concatenate(
                    [model.predict(part) for part in np.split(fresh, 10)]
                ).ravel()
                record[f"{name} AUC"] = rr.presence_auc(
                    presence=rated[found], background=rated[~found]
                )
            records.append(record | {"speed-up": record["elapid s"] / record["MaxEnt s"]})
    show("5,000 rows, of more and more columns", records)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (accuracy, speed, width)}
    for name in sys.argv[1:] or parts:
        parts[name]()
