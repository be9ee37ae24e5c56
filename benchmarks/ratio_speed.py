"""DensityRatio's time beside the LightGBM recipe's, and its time and memory on long tables.

python -m benchmarks.ratio_speed
"""

import time
import warnings
from functools import partial

import numpy as np
from scipy.special import expit

import rareratio as rr
from benchmarks.harness import peak_bytes, race, show
from benchmarks.ratio_accuracy import METHODS
from benchmarks.real_scenarios import REAL_SCENARIOS
from benchmarks.scenarios import SCENARIOS, Scenario, normal, selected

#: Curves, a product and a step in 5 of 20 columns, so that every member has work to do.
LONG = Scenario(
    selected(
        normal([0] * 20),
        lambda z: expit(np.sin(2 * z[:, 0]) + z[:, 1] * z[:, 2] / 2 + z[:, 3] / 2 + (z[:, 4] > 1)),
    ),
    normal([0] * 20),
)


def side_by_side() -> None:
    records = []
    for name, scenario in (SCENARIOS | REAL_SCENARIOS).items():
        problem = scenario(0, 5_000, 5_000, fresh=2_500)
        runners = {
            label: partial(METHODS[label], problem) for label in ("DensityRatio", "LightGBM")
        }
        seconds, _ = race(runners, repeats=2)
        ratio = seconds["DensityRatio"] / seconds["LightGBM"]
        records.append({"scenario": name, **seconds, "ratio": ratio})
    mean = np.exp(np.mean(np.log([record["ratio"] for record in records])))
    records.append({"scenario": "geometric mean", "ratio": mean})
    show("Seconds to fit 5,000 rows a side and predict 5,000", records)


def long_table(size: int) -> dict[str, float]:
    problem, model = LONG(0, size, size), rr.DensityRatio()
    fit = partial(model.fit_samples, target=problem.target, source=problem.source)
    start = time.perf_counter()
    fit()
    fitted = time.perf_counter()
    model.predict(problem.source)
    return {
        "rows a side": size,
        "fit seconds": fitted - start,
        "predict seconds": time.perf_counter() - fitted,
        "extra MB": peak_bytes(fit) / 1e6,
        "L1 error": problem.l1_error(model.predict(problem.fresh)),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", rr.RareRatioWarning)
    side_by_side()
    show("DensityRatio on 20 columns", [long_table(size) for size in (10**4, 10**5, 10**6)])
