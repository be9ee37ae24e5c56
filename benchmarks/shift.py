"""The level and power of the two-sample test, weighted regression, and compare's cost.

Run ``python -m benchmarks.shift [level] [power] [shimodaira] [speed]``.
"""

import sys
import warnings

import numpy as np
import polars as pl
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.preprocessing import StandardScaler

import rareratio as rr
from benchmarks.harness import race, show
from benchmarks.scenarios import SCENARIOS
from benchmarks.shift_problems import diluted, shimodaira_errors

SHIFTED = [name for name in SCENARIOS if name != "no_shift"]


def mixed_table(rng: np.random.Generator, n: int) -> pl.DataFrame:
    plan = rng.choice(6, n, p=[0.5, 0.25, 0.15, 0.06, 0.03, 0.01])
    return pl.DataFrame(
        {
            "plan": np.array(list("abcdef"))[plan],
            "member": rng.random(n) < 0.2 + 0.1 * plan,
            "visits": rng.poisson(1 + plan),
            "income": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(plan / 3)),
            "joined": np.datetime64("2020-01-01") + rng.integers(0, 700, n),
        }
    )


def level() -> None:
    laws = [SCENARIOS[name].g for name in SCENARIOS if name != "mixed_types"]
    records = []
    for kind in ("numeric", "mixed"):
        p_values = []
        for seed in range(1000):
            rng = np.random.default_rng(seed)
            draw = mixed_table if kind == "mixed" else laws[seed % len(laws)].draw
            source, target = draw(rng, 300), draw(rng, (300, 100, 30)[seed % 3])
            p_values.append(rr.two_sample_test(source=source, target=target, random_state=seed))
        rates = {f"at {a:.0%}": np.mean(np.array(p_values) <= a) for a in (0.01, 0.05, 0.1)}
        records.append({"tables": kind, **rates})
    show("Share of 1,000 null trials rejected", records)


def bonferroni_ks(source, target) -> float:
    return source.shape[1] * stats.ks_2samp(source, target, method="asymp").pvalue.min()


def median_mmd(source, target) -> float:
    """A permutation test with a Gaussian kernel on standardised columns."""
    distances = pdist(StandardScaler().fit_transform(np.vstack([source, target])))
    kernel = np.exp(-((squareform(distances) / np.median(distances)) ** 2) / 2)
    sizes = np.array([len(source), len(target)])
    signs = np.tile(np.repeat([1, -1] / sizes, sizes), (500, 1))
    signs[1:] = np.random.default_rng(0).permuted(signs[1:], axis=1)
    statistics = ((signs @ kernel) * signs).sum(axis=1)
    return np.mean(statistics >= statistics[0])


def power() -> None:
    found = {}
    for name in SHIFTED:
        p_values = []
        for seed in range(200):
            source, target, codes = diluted(SCENARIOS[name], seed, 300, 0.35)
            ours = rr.two_sample_test(source=source, target=target, categorical=codes)
            p_values.append([ours, bonferroni_ks(source, target), median_mmd(source, target)])
        found[name] = (np.array(p_values) <= 0.05).mean(axis=0)
    found["mean"] = np.mean(list(found.values()), axis=0)
    tests = ("rareratio", "KS, Bonferroni", "MMD")
    records = [{"scenario": k, **dict(zip(tests, v, strict=True))} for k, v in found.items()]
    show("Power at the 5% level, 200 trials each", records)


def shimodaira() -> None:
    trials = [shimodaira_errors(seed) for seed in range(100)]
    errors = {name: np.mean([trial[name] for trial in trials]) for name in trials[0]}
    best = errors["true weights"]
    records = [{"fit": k, "error": v, "over true weights": v / best} for k, v in errors.items()]
    show("Shimodaira's regression, mean of 100 seeds", records)


def speed() -> None:
    problem = SCENARIOS["sparse_mean"](0, 100_000, 100_000, 2)
    samples = {"source": problem.source, "target": problem.target}
    outcome = problem.source[:, 0] ** 2 + np.random.default_rng(0).normal(size=100_000)
    seconds, _ = race(
        {
            "DensityRatio fit": lambda: rr.DensityRatio().fit_samples(**samples),
            "compare": lambda: rr.compare(**samples),
            "compare and its whole summary": lambda: rr.compare(**samples).summary(),
            "compare and one mean": lambda: rr.compare(**samples).mean(outcome),
        }
    )
    fit = seconds["DensityRatio fit"]
    show(
        "1e5 x 20 a side", [{"call": k, "seconds": v, "fits": v / fit} for k, v in seconds.items()]
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", rr.RareRatioWarning)
    every = (level, power, shimodaira, speed)
    parts = {part.__name__: part for part in every}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
