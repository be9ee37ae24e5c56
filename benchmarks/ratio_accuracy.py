"""The error of every density-ratio estimator, beside the peers, where the truth is known.

python -m benchmarks.ratio_accuracy                      # DensityRatio and the LightGBM recipe
python -m benchmarks.ratio_accuracy --methods all --seeds 1 --sizes 500
python -m benchmarks.ratio_accuracy --ablate             # DensityRatio less each member
"""

import argparse
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import rareratio as rr
from benchmarks import ratio_peers
from benchmarks.harness import show
from benchmarks.real_scenarios import REAL_SCENARIOS
from benchmarks.scenarios import L1_FLOOR, SCENARIOS, Array, Problem
from benchmarks.wide_scenarios import WIDE_SCENARIOS
from rareratio.ratio.ensemble.combination import MEMBERS, Ensemble

TABLES = {"simulated": SCENARIOS, "real": REAL_SCENARIOS, "wide": WIDE_SCENARIOS}
Method = Callable[[Problem], Array]


def ours(estimator: Any, problem: Problem, **options: Any) -> Array:
    model = estimator(categorical=list(problem.categorical), **options)
    return model.fit_samples(target=problem.target, source=problem.source).predict(problem.fresh)


def without(member: str, problem: Problem) -> Array:
    add = Ensemble.add

    def add_others(ensemble: Ensemble, name: str, *fitted: Any) -> None:
        if name != member:
            add(ensemble, name, *fitted)

    with patch.object(Ensemble, "add", add_others):
        return ours(rr.DensityRatio, problem)


METHODS: dict[str, Method] = {
    "DensityRatio": partial(ours, rr.DensityRatio),
    "LightGBM": ratio_peers.lightgbm_recipe,
    "none": ratio_peers.no_weights,
    "ridge": partial(ratio_peers.tuned_ridge, standardised=False),
    "standardised-ridge": partial(ratio_peers.tuned_ridge, standardised=True),
    "hep_ml": ratio_peers.hep_ml_reweighter,
    "densratio": ratio_peers.densratio_ulsif,
    **{
        basis: partial(ours, rr.LogisticRatio, basis=basis)
        for basis in ("linear", "quadratic", "spline", "kernel")
    },
    **{
        name: partial(ours, getattr(rr, name))
        for name in (
            "DirectKernelRatio",
            "IndirectKernelRatio",
            "KLIEP",
            "ULSIF",
            "ClassifierRatio",
        )
    },
}


def measure(scenarios: dict[str, Any], methods: dict[str, Method], size: int, seeds: int) -> None:
    """Print each scenario's mean error over the seeds, their geometric mean, and the CPU time."""
    records, seconds = [], defaultdict(list)
    for name, scenario in scenarios.items():
        errors = defaultdict(list)
        for seed in range(seeds):
            problem = scenario(seed, size, size)
            for label, method in methods.items():
                start = time.process_time()
                ratios = method(problem)
                seconds[label].append(time.process_time() - start)
                errors[label].append(problem.l1_error(ratios))
        records.append({"scenario": name} | {k: round(np.mean(v), 4) for k, v in errors.items()})
    logs = {k: np.log([max(record[k], L1_FLOOR) for record in records]) for k in methods}
    records.append({"scenario": "geometric mean"} | {k: np.exp(v.mean()) for k, v in logs.items()})
    records.append({"scenario": "CPU seconds"} | {k: np.mean(v) for k, v in seconds.items()})
    show(f"Normalised L1 error, {size:,} rows a side, {seeds} seeds", records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--methods", nargs="+", choices=["all", *METHODS], default=[*METHODS][:2])
    parser.add_argument("--sizes", nargs="+", type=int, default=[500, 5_000])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=["simulated", "real"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--ablate", action="store_true", help="leave out one member at a time")
    options = parser.parse_args()
    methods = METHODS if "all" in options.methods else {k: METHODS[k] for k in options.methods}
    if options.ablate:
        optional = [member for member in MEMBERS if member != "splines"]  # the others build on it
        methods |= {f"no {member}": partial(without, member) for member in optional}
    warnings.simplefilter("ignore", rr.RareRatioWarning)
    for size in options.sizes:
        for name in options.tables:
            measure(TABLES[name], methods, size, options.seeds)


if __name__ == "__main__":
    main()
