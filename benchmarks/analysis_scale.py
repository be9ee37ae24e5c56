"""How the time of a specified model, its tests, effects and causes grows with the table.

``python -m benchmarks.analysis_scale``
"""

import warnings

import numpy as np
import statsmodels.formula.api as smf

import rareratio as rr
from benchmarks.harness import show
from benchmarks.shift_scale import SIZES, command, samples, timed

TERMS = ["spline(column_0)", "column_0:column_1"]
FIT = "fit source.csv --event event --ignore risk --terms " + " ".join(TERMS)


def calls(table):
    """The CPU seconds of each call in Python."""
    X, y, times = table.drop("event", "risk"), table["event"].to_numpy(), {}
    cause = np.where(X["column_1"] + np.random.default_rng(0).logistic(size=len(y)) > 0, "a", "b")
    cause = np.where(y & (np.arange(len(y)) % 3 == 0), cause, None)
    model = timed(times, "terms", lambda: rr.DetectableClassifier(terms=TERMS).fit(X, y))
    timed(times, "test_terms", lambda: model.test_terms(X, y))
    timed(times, "average_effect", lambda: model.average_effect(X, "column_0", (0, 1)))
    timed(times, "cause", lambda: rr.DetectableClassifier().fit(X, y, cause=cause))
    default = timed(times, "default", lambda: rr.DetectableClassifierCV().fit(X, y))
    timed(times, "its cause", lambda: rr.DetectableClassifierCV().fit(X, y, cause=cause))
    timed(times, "explain", lambda: default.explain(X))
    timed(times, "evaluate", lambda: rr.evaluate(y, table["risk"]))
    formula = "event ~ bs(column_0, df=4) + column_0:column_1 + " + " + ".join(X.columns[1:])
    frame = table.cast({"event": int}).to_pandas()
    timed(times, "statsmodels' terms", lambda: smf.logit(formula, frame).fit(disp=0))
    return times


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    calls(samples(500, 2, 5)["source"])  # loads the libraries
    records = []
    for size in SIZES:
        tables, record = samples(*size), dict(zip(("rows", "columns", "levels"), size, strict=True))
        records.append(
            record | calls(tables["source"]) | {"command": command(FIT, tables)["seconds"]}
        )
    show("CPU seconds", records)
