"""Logistic regression on a Dask cluster of two worker processes.

``python -m benchmarks.cluster passes`` fits 5e7 x 20 rows from Parquet, which is 8 GB of
temporary files, on workers of 2 GB, and counts how often they are read.
``python -m benchmarks.cluster race`` times 1e7 persisted rows beside dask-glm.
A number after either scales the rows.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
from distributed import Client, LocalCluster, wait
from scipy import special

import rareratio as rr
from benchmarks.harness import race, show

WIDTH, PART_ROWS = 20, 500_000
NAMES = [f"x{j}" for j in range(WIDTH)]
#: The intercept, and then the slopes. About 0.5% of the rows are events.
TRUTH = np.append(-6.0, np.random.default_rng(0).normal(0, 0.25, WIDTH))
#: A fit is accurate if every coefficient is within this many standard errors of the optimum.
ACCURATE = 0.01
#: Each solver's limits on iterations, tried in turn until its fit is accurate.
PEER_ITERATIONS = {"lbfgs": (16, 18, 20, 25, 40), "newton": (7, 8, 10)}


def part(number):
    """One partition, the same each time: correlated columns, and then the outcome."""
    rng = np.random.default_rng([1, number])
    x = rng.standard_normal((PART_ROWS, WIDTH))
    x += 0.7 * rng.standard_normal((PART_ROWS, 1))
    return x, rng.random(PART_ROWS) < special.expit(TRUTH[0] + x @ TRUTH[1:])


def estimates(model):
    """The coefficients and their standard errors, the intercept first."""
    return np.append(model.intercept_, model.coef_), np.append(model.intercept_se_, model.coef_se_)


def write_part(folder, number):
    x, y = part(number)
    frame = pl.DataFrame(x, NAMES).with_columns(event=y)
    frame.write_parquet(folder / f"{number}.parquet", compression="uncompressed")


def peak_memory():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def passes(client, scale):
    n_parts = round(100 * scale)
    with tempfile.TemporaryDirectory() as scratch:
        folder, log = Path(scratch) / "table", Path(scratch) / "rows read"
        folder.mkdir()
        dask.compute(*(dask.delayed(write_part)(folder, number) for number in range(n_parts)))

        def counted(rows):
            with log.open("a") as file:
                print(len(rows), file=file)
            return rows

        table, workers = dd.read_parquet(folder), set(client.nthreads())
        X = table[NAMES].map_partitions(counted, meta=table[NAMES])
        start = time.perf_counter()
        coef, errors = estimates(rr.DetectableClassifier().fit(X, table["event"]))
        record = {
            "rows": n_parts * PART_ROWS,
            "passes": np.loadtxt(log).sum() / (n_parts * PART_ROWS),
            "seconds": time.perf_counter() - start,
            "largest worker, GB": max(client.run(peak_memory).values()) / 1e9,
            "client, GB": peak_memory() / 1e9,
            "workers lost": len(workers - set(client.nthreads())),
            "standard errors from the truth": np.abs((coef - TRUTH) / errors).max(),
        }
    show("A logit fit from Parquet", [record])


def persisted(scale):
    """X with a first column of ones, which dask-glm needs and which rareratio leaves out."""

    def with_ones(number):
        x, y = part(number)
        return np.column_stack([np.ones(len(x)), x]), y.astype(float)

    parts = [dask.delayed(with_ones, nout=2)(number) for number in range(round(20 * scale))]
    X = da.concatenate([da.from_delayed(x, (PART_ROWS, 1 + WIDTH), float) for x, _ in parts])
    y = da.concatenate([da.from_delayed(y, (PART_ROWS,), float) for _, y in parts])
    X, y = dask.persist(X, y)
    wait([X, y])
    return X, y


def beside_dask_glm(_, scale):
    from dask_glm import algorithms

    X, y = persisted(scale)
    seconds, fits = race({"ours": lambda: rr.DetectableClassifier().fit(X, y)})
    coef, errors = (np.delete(values, 1) for values in estimates(fits["ours"]))
    records = [{"solver": "rareratio", "seconds": seconds["ours"]}]
    for name, limits in PEER_ITERATIONS.items():
        for limit in limits:
            start = time.perf_counter()
            found = getattr(algorithms, name)(X, y, max_iter=limit, tol=1e-12, normalize=False)
            taken, gap = time.perf_counter() - start, np.abs((found - coef) / errors).max()
            if gap < ACCURATE:
                break
        records.append(
            {
                "solver": f"dask-glm {name}, {limit} iterations",
                "seconds": taken,
                "standard errors from ours": gap,
                "times as long": taken / seconds["ours"],
            }
        )
    show(f"A logit fit to {len(X):,} persisted rows", records)


def main(task="race", scale="1"):
    run, memory = {"passes": (passes, "2GB"), "race": (beside_dask_glm, "4GB")}[task]
    warnings.simplefilter("ignore", RuntimeWarning)
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": memory}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        run(client, float(scale))


if __name__ == "__main__":
    main(*sys.argv[1:])
