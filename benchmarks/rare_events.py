"""DetectableClassifierCV beside CatBoost, EBM and LogisticRegressionCV on public tables."""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score, log_loss
from threadpoolctl import threadpool_limits

import rareratio as rr
from benchmarks import harness, public_tables, rare_tables, table_peers

TABLES = public_tables.TABLES | public_tables.OTHERS
#: The peers' log-losses on the same folds. ``--peers`` measures them anew.
STORED = json.loads(Path(__file__).with_name("table_peers.json").read_text())
CURVES = {
    "line": lambda x: 0.8 * x,
    "bowl": lambda x: 0.4 * x**2,
    "wave": lambda x: np.sin(2 * x),
    "hinge": lambda x: 1.5 * np.maximum(x - 0.5, 0),
    "step": lambda x: 1.5 * (x > 0.5),
    "faint": lambda x: 0.25 * np.tanh(2 * x),
}


def ours(X, y, new, **options):
    return rr.DetectableClassifierCV(**options).fit(X, y).predict_risk(new)


def held_out_loss(method, X, y):
    folds = public_tables.folds(X, y)
    return np.mean([log_loss(y[b], method(X.iloc[a], y[a], X.iloc[b])) for a, b in folds])


def accuracy(names, peers):
    methods = {"default": ours, "with trees": partial(ours, interactions="all")}
    methods |= {peer: getattr(table_peers, peer) for peer in peers}
    records = []
    for name in names:
        X, y = TABLES[name]()
        losses = {key: held_out_loss(method, X, y) for key, method in methods.items()}
        records.append({"table": name, "rows": len(y), **losses} | (STORED[name] | losses))
    harness.show("Three-fold log-loss", records)
    means = []
    for peer in ("catboost", "ebm", "logistic"):
        known = [record for record in records if peer in record]
        for key in ("default", "with trees") if known else ():
            ratios = [record[key] / record[peer] for record in known]
            figures = {"tables": len(known), "mean": stats.gmean(ratios), "worst": max(ratios)}
            means.append({"model": key, "over": peer, **figures})
    harness.show("Ratios of log-losses, with geometric means", means)


def speed(names, peers):
    peers = peers or ["catboost"]
    methods = {"default": ours} | {peer: getattr(table_peers, peer) for peer in peers}
    records = []
    for name in (names[0], *names):  # the first turn pays for the imports
        X, y = TABLES[name]()
        (train, test), record = public_tables.folds(X, y)[0], {"table": name}
        for key, method in methods.items():
            start = time.process_time()
            method(X.iloc[train], y[train], X.iloc[test])
            record[key] = time.process_time() - start
        records.append(record)
    means = {key: stats.gmean([record[key] for record in records[1:]]) for key in methods}
    harness.show("CPU seconds for one tuned fit", [*records[1:], {"table": "mean", **means}])


def stability(names, _):
    records = []
    for name in names:
        X, y = TABLES[name]()
        order = np.random.default_rng(0).permutation(len(y))
        fits = [rr.DetectableClassifierCV(random_state=seed).fit(X, y) for seed in range(5)]
        fits.append(rr.DetectableClassifierCV().fit(X.iloc[order], y[order]))
        move = np.ptp([fit.predict_risk(X) for fit in fits], axis=0).max()
        counts = " ".join(str(len(fit.coef_)) for fit in fits)
        records.append({"table": name, "rows": len(y), "components": counts, "largest move": move})
    harness.show("Five seeds, and a shuffle of the rows", records)


def recorded_causes():
    """Each table's name, columns and outcome; and the events with one known cause, and that."""
    for name in ("ai4i", "thyroid"):
        table, (rows, cause) = rare_tables.load(name), rare_tables.single_causes(name)
        yield name, table.X.to_pandas(), table.y, rows, cause
    men = public_tables.from_r("asaur", "prostateSurvival")
    birds = public_tables.from_r("openintro", "birds")
    flight = "phase_of_flt ac_mass num_engs time_of_day height speed sky birds_struck"
    for name, X, cause in (
        ("prostateSurvival", men[["grade", "stage", "ageGroup"]], men.status.where(men.status > 0)),
        ("birds", birds[flight.split()], birds.effect),
    ):
        yield name, X, cause.notna(), np.flatnonzero(cause.notna()), cause.dropna()


def causes(*_):
    records = []
    for name, X, y, rows, cause in recorded_causes():
        model = rr.DetectableClassifierCV().fit(X, y)
        index = adjusted_rand_score(cause, model.attribution(X.iloc[rows]).argmax(axis=1))
        records.append({"table": name, "components": len(model.coef_), "adjusted Rand": index})
    harness.show("Components against recorded causes", records)


def shared(*_):
    records = []
    for name in ("ai4i", "churn", "thyroid"):
        table = rare_tables.load(name)
        X, y = table.X, table.y
        losses = [log_loss(y[b], ours(X[a], y[a], X[b])) for a, b in table.folds()]
        records.append({"table": name, "log-loss": np.mean(losses)})
    harness.show("Five-fold log-loss", records)


def covered(curve, n_rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 4))
    y = rng.random(n_rows) < special.expit(-3 + curve(x[:, 0]) + x[:, 1])
    band = rr.DetectableClassifierCV().fit(x, y).effect_curve("x0")
    truth = curve(band["value"]) - curve(x[:, 0].mean())
    return np.mean((band["low"] <= truth) & (truth <= band["high"]))


def bands(*_):
    records = [
        {"curve": name}
        | {
            f"{n:,} rows": np.mean([covered(curve, n, seed) for seed in range(20)])
            for n in (1_500, 6_000)
        }
        for name, curve in CURVES.items()
    ]
    harness.show("Coverage of 95% bands, across the column's range", records)


def main():
    parts = {part.__name__: part for part in (accuracy, speed, stability, causes, shared, bands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=[*public_tables.TABLES])
    parser.add_argument("--others", action="store_true", help="take the thirty other tables")
    parser.add_argument("--peers", nargs="+", choices=["catboost", "ebm", "logistic"], default=[])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in options.parts:
            parts[part](
                [*public_tables.OTHERS] if options.others else options.tables, options.peers
            )


if __name__ == "__main__":
    main()
