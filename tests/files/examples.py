"""One fitted example of everything that can be saved, on small made-up data.

``python tests/files/examples.py`` writes the golden files that are missing. A golden file of a
released format is never written again: every later release must open it as it is.
"""

import json
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import rareratio as rr
from rareratio import copulas, links
from rareratio.base.display import plain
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


def _on_two_causes(estimator):
    rng = np.random.default_rng(0)
    heat, wear = rng.normal(size=(2, 4_000))
    odds = np.exp(-3 + 2 * heat) + np.exp(-4 + 2 * wear)
    table = pl.DataFrame({"heat": heat, "wear": wear})
    return estimator.fit(table, rng.random(4_000) < odds / (1 + odds))


def _on_shifted(estimator):
    rng = np.random.default_rng(0)
    target, source = (
        pl.DataFrame(rng.normal(mean, sd, (300, 2)), ["heat", "wear"])
        for mean, sd in [((0.5, 1.5), (0.5, 1.5)), ((0, 1), 1)]
    )
    return estimator.fit_samples(target=target, source=source)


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
    "DetectableClassifier-shape": lambda: _on_two_causes(
        rr.DetectableClassifier({"first": [0], "second": [1]}, estimate_shape=True)
    ),
    "DetectableClassifier-firth": lambda: _on_table(rr.DetectableClassifier(bias_reduction=True)),
    "DetectableClassifier-lasso": lambda: _on_table(rr.DetectableClassifier(2, alpha=1e-3)),
    "DetectableClassifierCV-limit": lambda: _on_table(rr.DetectableClassifierCV()).limit(data()[0]),
    "DensityRatio-densities": lambda: _on_shifted(rr.DensityRatio()),
    "LogisticRatio-kernel": lambda: _on_numbers(rr.LogisticRatio("kernel", alpha=0.01)),
    "DirectKernelRatio-beta": lambda: _on_numbers(rr.DirectKernelRatio(boundary="beta")),
    "DirectKernelRatio-reflect": lambda: _on_numbers(
        rr.DirectKernelRatio(kernel="biweight", conditional_cdf="adjusted", order=[1, 0])
    ),
    "DirectKernelRatio-normal": lambda: _on_shifted(
        rr.DirectKernelRatio(conditional_cdf="gaussian")
    ),
    "IndirectKernelRatio-grid": lambda: _on_numbers(
        rr.IndirectKernelRatio.published(bandwidth=1.5, max_rows=30)
    ),
    "PointProcess-groups": lambda: _on_table(rr.PointProcess(GROUPS, basis="quadratic", alpha=0.0)),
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


_ON_ROWS = [
    "predict_risk",
    "predict_log_ratio",
    "scores",
    "attribution",
    "predict_interval",
    "predict_cloglog",
    "predict_logistic",
    "predict_intensity",
    "predict_raw",
    "importance",
]
_ATTRIBUTES = [
    "coef_",
    "intercept_",
    "coef_se_",
    "intercept_se_",
    "term_names_",
    "component_names_",
    "shares_",
    "aic_",
    "bic_",
    "log_likelihood_",
    "classes_",
    "event_",
    "n_features_in_",
    "feature_names_in_",
    "members_",
    "power_",
    "alpha_",
    "entropy_",
    "exposure_",
    "distance_",
    "cv_results_",
    "weights_",
    "flattening_",
    "effective_sample_size_",
]


def answers(model, rows):
    """All that the manual says a fitted model can tell, as JSON values."""
    calls = {name: lambda name=name: getattr(model, name)(rows) for name in _ON_ROWS}
    calls |= {name: lambda name=name: getattr(model, name) for name in _ATTRIBUTES}
    calls |= {
        "predictions": lambda: predictions(model, rows),
        "summary": lambda: model.summary(),
        "effect_curve": lambda: model.effect_curve("heat", [-1.0, 0.5, 2.0]),
        "response_curve": lambda: model.response_curve("heat", [-1.0, 0.5, 2.0]),
        "shape_": lambda: [model.shape_.value, model.shape_.low, model.shape_.high],
    }
    found = {}
    for name, call in calls.items():
        with warnings.catch_warnings(action="ignore"), suppress(AttributeError, rr.InputError):
            found[name] = plain(value.to_dict() if hasattr(value := call(), "to_dict") else value)
    return found


def write_golden_files():
    folder = GOLDEN / f"format-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    if not (GOLDEN / "rows.csv").exists():
        data()[0][:12].write_csv(GOLDEN / "rows.csv")
    rows = rr.read_table(GOLDEN / "rows.csv")
    for name in EXAMPLES:
        if not (folder / f"{name}.model.json").exists():
            rr.save(fitted(name), folder / f"{name}.model.json")
            found = answers(fitted(name), rows)
            expected = json.dumps({k: v for k, v in found.items() if k != "weights_"})
            (folder / f"{name}.expected.json").write_text(expected + "\n")
            print(f"Wrote {folder / name}.model.json")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rr.RareRatioWarning)
    write_golden_files()
