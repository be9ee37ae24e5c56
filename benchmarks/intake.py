"""Reading tables and predicting from them, beside scikit-learn and beside one pass over X.

``python -m benchmarks.intake``; a number after it scales the long tables.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse, special
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rareratio as rr
from benchmarks.harness import race, show
from rareratio.tables.intake import load
from rareratio.tables.outcome import event_outcome

RNG = np.random.default_rng(0)


def frame(X):
    return {f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(X.T)}


FORMS = {
    "NumPy": np.asarray,
    "NumPy, column-major": np.asfortranarray,
    "NumPy, float32": np.float32,
    "pandas": lambda X: pd.DataFrame(frame(X)),
    "polars": lambda X: pl.DataFrame(frame(X)),
}


def numbers(n_rows, width):
    X = RNG.standard_normal((n_rows, width))
    return X, RNG.random(n_rows) < special.expit(X[:, 0] - 4)


def categories(n_rows, n_levels):
    """Ten text columns and two of numbers."""
    X, y = numbers(n_rows, 2)
    levels = pl.Series([f"level {number}" for number in range(n_levels)])
    text = {f"c{j}": levels.gather(RNG.integers(0, n_levels, n_rows)) for j in range(10)}
    return pl.DataFrame(frame(X) | text), y


def intake(X, y):
    return load(X, y, partial(event_outcome, event=None), allow_sparse=True)


def compared(ours, peer, n_rows, peer_name="scikit-learn"):
    seconds, _ = race({"ours": ours, "peer": peer}, *((3, 0.2) if n_rows > 5_000 else (100, 0)))
    return {
        "rareratio, ms": 1e3 * seconds["ours"],
        f"{peer_name}, ms": 1e3 * seconds["peer"],
        "speed-up": seconds["peer"] / seconds["ours"],
    }


def plain_tables(long):
    intakes, predictions = [], []
    for n_rows, width in [(1, 10), (5_000, 10), (long, 10), (long, 50), (200, 5_000)]:
        (X, _), (few, y) = (drawn := numbers(n_rows, width)), numbers(1_000, width)
        for name, form in FORMS.items():
            table, size = form(X), {"rows": n_rows, "columns": width, "form": name}
            if n_rows > 1:
                one_pass = partial(np.matmul, X, np.ones(width))
                times = compared(partial(intake, table, drawn[1]), one_pass, X.size / 10, "X @ b")
                times["passes"] = 1 / times.pop("speed-up")
                intakes.append(size | times)
            models = rr.DetectableClassifier(alpha=0.01, l1_ratio=0), LogisticRegression()
            calls = [partial(model.fit(form(few), y).predict_proba, table) for model in models]
            predictions.append(size | compared(*calls, X.size / 10))
    show("Intake: checks, types, means and variances", intakes)
    show("predict_proba", predictions)


def other_tables(long):
    """Beside what a user of scikit-learn would put before the classifier."""
    records, text = [], [f"c{j}" for j in range(10)]
    one_hot = make_column_transformer((OneHotEncoder(), text), remainder=StandardScaler())
    tables = {}
    for n_levels in (5, 200):
        table, y = categories(long, n_levels)
        tables[f"polars, 10 x {n_levels} levels"] = table, y, one_hot
        tables[f"pandas, 10 x {n_levels} levels"] = table.to_pandas(), y, one_hot
    wide = sparse.random_array((long, 20_000), density=1e-3, format="csr", rng=RNG)
    tables["sparse, 20,000 columns"] = wide, y, StandardScaler(with_mean=False)
    for name, (table, y, encoder) in tables.items():
        calls = partial(intake, table, y), partial(encoder.fit_transform, table)
        records.append({"table": name, "work": "intake"} | compared(*calls, long))
        models = rr.DetectableClassifier(alpha=0.02), make_pipeline(encoder, LogisticRegression())
        models = [model.fit(table[:5_000], y[:5_000]) for model in models]
        for n_rows in (1, long):
            calls = [partial(model.predict_proba, table[:n_rows]) for model in models]
            records.append(
                {"table": name, "work": f"predict {n_rows:,}"} | compared(*calls, n_rows)
            )
    show(f"Text and sparse tables of {long:,} rows", records)


def small_fit():
    (X, y), records = numbers(5_000, 10), []
    for name in ("NumPy", "pandas", "polars"):
        models = rr.DetectableClassifier(), LogisticRegression(C=np.inf, solver="newton-cholesky")
        calls = [partial(model.fit, FORMS[name](X), y) for model in models]
        records.append({"form": name} | compared(*calls, len(X)))
    show("A whole logit fit, 5,000 x 10", records)


def main(scale="1"):
    long = round(1_000_000 * float(scale))
    plain_tables(long)
    other_tables(long // 5)
    small_fit()


if __name__ == "__main__":
    warnings.simplefilter("ignore", rr.RareRatioWarning)
    main(*sys.argv[1:])
