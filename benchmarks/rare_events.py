"""DetectableClassifierCV beside tuned boosting and LogisticRegressionCV on public tables.

``python -m benchmarks.rare_events [accuracy] [others] [causes] [speed]``
"""

import sys
import warnings
from functools import partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import adjusted_rand_score, log_loss
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rareratio as rr
from benchmarks import harness, rare_tables


def inner_folds(y, groups):
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    return list(splitter(3, shuffle=True, random_state=0).split(y, y, groups))


def tuned_boosting(x, y, groups=None):
    """4 or 16 leaves and up to 200 trees, both chosen by three inner folds."""
    boosting = partial(HistGradientBoostingClassifier, early_stopping=False, random_state=0)
    losses = {leaves: np.zeros(200) for leaves in (4, 16)}
    for leaves, total in losses.items():
        for train, test in inner_folds(y, groups):
            model = boosting(max_leaf_nodes=leaves, max_iter=200).fit(x[train], y[train])
            sign = 1 - 2 * y[test]
            stages = model.staged_decision_function(x[test])
            total += [np.logaddexp(0, sign * score).sum() for score in stages]
    leaves = min(losses, key=lambda leaves: losses[leaves].min())
    return boosting(max_leaf_nodes=leaves, max_iter=losses[leaves].argmin() + 1).fit(x, y)


def tuned_logistic(x, y, groups=None):
    search = LogisticRegressionCV(
        cv=inner_folds(y, groups), scoring="neg_log_loss", solver="newton-cholesky"
    )
    return make_pipeline(StandardScaler(), search).fit(x, y)


def ours(x, y, groups=None):
    return rr.DetectableClassifierCV().fit(x, y, groups=groups)


MODELS = {
    "rareratio": ours,
    "tuned boosting": tuned_boosting,
    "LogisticRegressionCV": tuned_logistic,
}


def held_out_loss(table, fit, seeds=(0,)):
    x = table.X if fit is ours else table.matrix()
    losses = []
    for seed in seeds:
        for train, test in table.folds(seed):
            groups = None if table.groups is None else table.groups[train]
            model = fit(x[train], table.y[train], groups)
            losses.append(log_loss(table.y[test], model.predict_proba(x[test])))
    return float(np.mean(losses))


def accuracy(names=rare_tables.NAMES):
    records = []
    for name in names:
        table, seeds = rare_tables.load(name), (0, 1, 2) if name == "ctg" else (0,)
        losses = {model: held_out_loss(table, fit, seeds) for model, fit in MODELS.items()}
        records.append({"table": name, "rows": len(table.y), "events": table.y.sum(), **losses})
    harness.show("Five-fold log-loss", records)


def causes():
    records = []
    for name in ("ai4i", "thyroid"):
        table, (rows, cause) = rare_tables.load(name), rare_tables.single_causes(name)
        model = ours(table.X, table.y)
        index = adjusted_rand_score(cause, model.attribution(table.X[rows]).argmax(axis=1))
        records.append({"table": name, "components": len(model.coef_), "adjusted Rand": index})
    harness.show("Components against known causes", records)


def speed():
    records = []
    for name in rare_tables.NAMES:
        table = rare_tables.load(name)
        runners = {
            "rareratio": partial(ours, table.X, table.y, table.groups),
            "tuned boosting": partial(tuned_boosting, table.matrix(), table.y, table.groups),
        }
        seconds, _ = harness.race(runners, 3 if name == "ai4i" else 1)
        ratio = seconds["tuned boosting"] / seconds["rareratio"]
        records.append({"table": name, **seconds, "times as fast": ratio})
    harness.show("Seconds for one tuned fit", records)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    others = partial(accuracy, rare_tables.OTHER_NAMES)
    parts = {"accuracy": accuracy, "others": others, "causes": causes, "speed": speed}
    for part in sys.argv[1:] or parts:
        parts[part]()
