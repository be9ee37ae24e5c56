"""One fitted example of everything that can be saved, on small made-up data.

``python tests/files/examples.py`` writes the golden files that are missing. A golden file of a
released format is never written again: every later release must open it as it is.
"""

import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import rareratio as rr
from rareratio import copulas, links
from rareratio.files.models import VERSION

GOLDEN = Path(__file__).parent / "golden"


@cache
def data(n_rows=500):
    """Every type of column, with gaps; and an event with two causes, one of them a step."""
    rng = np.random.default_rng(0)
    heat, wear = rng.normal(size=n_rows).round(2), rng.lognormal(size=n_rows).round(2)
    line = rng.choice(["A", "B", "東"], n_rows)
    odds = np.exp(-3.5 + 2.5 * heat) + 2 * (wear > 3) + 0.1 * (line == "B")
    table = pl.DataFrame(
        {
            "heat": heat,
            "wear": pl.Series(wear).scatter([1, 17, 40], None),
            "line": line,
            "new": rng.random(n_rows) < 0.3,
            "day": pl.Series(rng.integers(19_000, 19_400, n_rows)).cast(pl.Date),
        }
    )
    return table, (rng.random(n_rows) < odds / (1 + odds)).astype(int)


def _on_table(estimator):
    return estimator.fit(*data())


def _on_numbers(estimator):
    table, y = data()
    return estimator.fit(table.select("heat", pl.col("wear").fill_null(1))[:200], y[:200])


GROUPS = {"heat": ["heat", "day"], "wear": ["wear", "line"]}
EXAMPLES = {
    "DetectableClassifier": lambda: _on_table(rr.DetectableClassifier()),
    "DetectableClassifier-copula": lambda: _on_table(
        rr.DetectableClassifier(GROUPS, links.GEV(0.1), copulas.Gumbel(1.5), prevalence=0.01)
    ),
    "DetectableClassifierCV": lambda: _on_table(rr.DetectableClassifierCV()),
    "DensityRatio": lambda: _on_table(rr.DensityRatio()),
    "LogisticRatio": lambda: _on_table(rr.LogisticRatio()),
    "DirectKernelRatio": lambda: _on_table(rr.DirectKernelRatio()),
    "DirectKernelRatio-published": lambda: _on_numbers(rr.DirectKernelRatio.published()),
    "DirectKernelRatio-residual": lambda: _on_numbers(
        rr.DirectKernelRatio(boundary="probit", conditional_cdf="residual")
    ),
    "IndirectKernelRatio": lambda: _on_table(rr.IndirectKernelRatio()),
    "IndirectKernelRatio-fixed": lambda: _on_numbers(rr.IndirectKernelRatio(bandwidth=0.5)),
    "KLIEP": lambda: _on_numbers(rr.KLIEP()),
    "ULSIF": lambda: _on_numbers(rr.ULSIF()),
    "ClassifierRatio": lambda: _on_numbers(rr.ClassifierRatio()),
    "PointProcess": lambda: _on_numbers(rr.PointProcess()),
    "PointProcess-limit": lambda: _on_table(rr.DetectableClassifier(GROUPS)).limit(data()[0]),
    "MaxEnt": lambda: _on_table(rr.MaxEnt()),
    "ImportanceWeighted": lambda: rr.ImportanceWeighted(rr.DetectableClassifier()).fit(
        *data(), X_target=data()[0].filter(pl.col("heat") > -0.5)
    ),
}


@cache
def fitted(name):
    with warnings.catch_warnings(action="ignore"):
        return EXAMPLES[name]()


def predictions(model, rows):
    with warnings.catch_warnings(action="ignore"):
        return (
            model.predict_proba(rows)[:, 1]
            if hasattr(model, "predict_proba")
            else model.predict(rows)
        )


def write_golden_files():
    folder = GOLDEN / f"format-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    if not (GOLDEN / "rows.csv").exists():
        data()[0][:12].write_csv(GOLDEN / "rows.csv")
    rows = rr.read_table(GOLDEN / "rows.csv")
    for name in EXAMPLES:
        if not (folder / f"{name}.model.json").exists():
            rr.save(fitted(name), folder / f"{name}.model.json")
            expected = predictions(fitted(name), rows).tolist()
            (folder / f"{name}.expected.json").write_text(json.dumps(expected) + "\n")
            print(f"Wrote {folder / name}.model.json")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rr.RareRatioWarning)
    write_golden_files()
