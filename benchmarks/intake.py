"""Reading tables and predicting from them, beside scikit-learn and beside one pass over X.

``python -m benchmarks.intake [predict] [passes] [text]``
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
LONG = 1_000_000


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


def plain_tables():
    for n_rows, width in [(1, 10), (5_000, 10), (LONG, 10), (LONG, 50), (200, 5_000)]:
        X, y = numbers(n_rows, width)
        for name, form in FORMS.items():
            yield {"rows": n_rows, "columns": width, "form": name}, X, y, form


def passes():
    records = []
    for size, X, y, form in plain_tables():
        if len(X) > 1:
            one_pass = partial(np.matmul, X, np.ones(X.shape[1]))
            times = compared(partial(intake, form(X), y), one_pass, X.size / 10, "X @ b")
            records.append(size | {"passes": 1 / times.pop("speed-up")} | times)
    show("Intake: checks, types, means and variances", records)


def predict():
    records = []
    for size, X, _, form in plain_tables():
        table, (few, y) = form(X), numbers(1_000, X.shape[1])
        models = rr.DetectableClassifier(alpha=0.01, l1_ratio=0), LogisticRegression()
        calls = [partial(model.fit(form(few), y).predict_proba, table) for model in models]
        records.append(size | compared(*calls, X.size / 10))
    show("predict_proba", records)


def text(long=LONG // 5):
    """Beside what a user of scikit-learn would put before the classifier."""
    records, words = [], [f"c{j}" for j in range(10)]
    one_hot = make_column_transformer((OneHotEncoder(), words), remainder=StandardScaler())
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


if __name__ == "__main__":
    warnings.simplefilter("ignore", rr.RareRatioWarning)
    parts = {part.__name__: part for part in (predict, passes, text)}
    for name in sys.argv[1:] or parts:
        parts[name]()
