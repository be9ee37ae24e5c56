"""Other ways to estimate a density ratio. Each maps a `Problem` to ratios at its fresh points."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from benchmarks.scenarios import Array, Problem


def no_weights(problem: Problem) -> Array:
    return np.ones(len(problem.fresh))


def lightgbm_recipe(problem: Problem) -> Array:
    """Five folds of boosted trees with 8 leaves, rate 0.05 and early stopping; logits averaged."""
    import lightgbm

    from rareratio.base.threads import thread_count

    x = np.vstack([problem.target, problem.source])
    y = np.arange(len(x)) < len(problem.target)
    options = {"objective": "binary", "num_leaves": 8, "learning_rate": 0.05, "verbose": -1}
    options["num_threads"] = thread_count()
    logits = []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(x, y):
        rows = lightgbm.Dataset(x[train], y[train], categorical_feature=list(problem.categorical))
        booster = lightgbm.train(
            options,
            rows,
            1000,
            valid_sets=[rows.create_valid(x[test], y[test])],
            callbacks=[lightgbm.early_stopping(20, verbose=False)],
        )
        logits.append(booster.predict(problem.fresh, raw_score=True))
    return np.exp(np.mean(logits, axis=0))


def tuned_ridge(problem: Problem, *, standardised: bool) -> Array:
    """Ridge logistic regression, tuned by the log loss of five folds."""
    x = np.vstack([problem.target, problem.source])
    y = np.arange(len(x)) < len(problem.target)
    centre, spread = x.mean(axis=0), x.std(axis=0) + 1e-12
    scale = spread if standardised else np.sqrt(np.mean(spread**2))
    search = GridSearchCV(
        LogisticRegression(max_iter=500), {"C": np.geomspace(1e-4, 1, 13)}, scoring="neg_log_loss"
    )
    search.fit((x - centre) / scale, y)
    return np.exp(search.decision_function((problem.fresh - centre) / scale))


def densratio_ulsif(problem: Problem) -> Array:
    """densratio's uLSIF with its own grids, on standardised columns."""
    from densratio import densratio

    centre, spread = problem.source.mean(axis=0), problem.source.std(axis=0) + 1e-12
    target, source, fresh = (
        (rows - centre) / spread for rows in (problem.target, problem.source, problem.fresh)
    )
    np.random.seed(0)  # noqa: NPY002  (it draws its centres from the global generator)
    fitted = densratio(target, source, method="uLSIF", verbose=False)
    return np.asarray(fitted.compute_density_ratio(fresh))


def hep_ml_reweighter(problem: Problem) -> Array:
    from hep_ml.reweight import GBReweighter

    return GBReweighter().fit(problem.source, problem.target).predict_weights(problem.fresh)
