"""How often 95% intervals hold the truth when 1% of rows are events.

``python -m benchmarks.coverage [replicates]``
"""

import sys
import warnings

import numpy as np
from scipy import special

import rareratio as rr
from benchmarks import harness

RATE = 0.01
ROWS = 20_000
PROBE = np.array([[1.0, -1.0, 0.5]])
ONE = np.array([[1.0, -0.5, 0.0]])
TWO = np.array([[1.5, 0.0, 0.5], [0.0, -1.5, 0.0]])
DESIGNS = {
    "K = 1": (ONE, {}, None),
    "K = 2, named groups": (TWO, {"groups": {"a": [0, 2], "b": [1]}}, None),
    "down-sampled, logit": (ONE, {}, 0.05),
    "down-sampled, cloglog": (ONE, {"link": "cloglog"}, 0.05),
}


def intercept_for_rate(model, slopes):
    z, intercept = (
        np.random.default_rng(0).normal(size=(400_000, 3)) @ slopes.T,
        special.logit(RATE),
    )
    for _ in range(8):
        intercept += np.log(RATE / model.prob(z + intercept).mean())
    return intercept


def coverage(name, replicates):
    slopes, parameters, kept_share = DESIGNS[name]
    truth = rr.DetectableModel(parameters.get("link", "logit"))
    intercept = intercept_for_rate(truth, slopes)
    coef, risk = np.insert(slopes, 0, intercept, axis=1), truth.prob(PROBE @ slopes.T + intercept)
    hits = []
    for seed in range(replicates):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(ROWS, 3))
        y = rng.random(ROWS) < truth.prob(x @ slopes.T + intercept)
        model = rr.DetectableClassifier(**parameters)
        if kept_share is not None:
            model.set_params(prevalence=y.mean())
            kept = y | (rng.random(ROWS) < kept_share)
            x, y = x[kept], y[kept]
        table = model.fit(x, y).summary().tables["coefficients"]
        low, high = model.predict_interval(PROBE)[0]
        true = coef[model.estimates_.estimated]
        hits.append([*((table["low"] < true) & (true < table["high"])), low < risk[0] < high])
    *coefficients, of_risk = 100 * np.mean(hits, axis=0)
    return {
        "design": name,
        "lowest coefficient, %": min(coefficients),
        "highest coefficient, %": max(coefficients),
        "risk, %": of_risk,
    }


if __name__ == "__main__":
    warnings.simplefilter("error", rr.RareRatioWarning)
    replicates = int(sys.argv[1]) if sys.argv[1:] else 2_000
    harness.show(
        f"Coverage over {replicates:,} replicates", [coverage(n, replicates) for n in DESIGNS]
    )
