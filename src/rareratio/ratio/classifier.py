"""A density ratio from any probabilistic classifier."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logit
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from rareratio.base.checks import check_count, check_seed
from rareratio.base.errors import InputError
from rareratio.base.threads import thread_map
from rareratio.base.types import Array, Indices, Matrix
from rareratio.numerics.kernel_grid import column_range
from rareratio.ratio.base import BaseRatio, Samples
from rareratio.ratio.ensemble.forest import Forest
from rareratio.ratio.kernels.draws import Draws, row_keys
from rareratio.ratio.kernels.odds import FEWEST_DRAWS, constant_of, logistic_loss, supported_ceiling

#: The held-out log likelihood that the classifier must gain, or the ratio stays 1.
_CHANCE_GAIN = 4.0
#: Probabilities of exactly 0 and 1 stand for this.
_LARGEST_LOG_RATIO = 8.0
_MOST_REPEATS = 200_000
#: The default trees are too small to learn from more rows of a sample than this.
_MOST_TREE_ROWS = 200_000
_LEAVES = 8
_TREES = {
    "objective": "binary",
    "num_leaves": _LEAVES,
    "min_data_in_leaf": 5,
    "lambda_l2": 5.0,
    "max_bin": 63,
    "use_missing": False,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


class ClassifierRatio(BaseRatio):
    """The odds that a classifier gives to the target, cross-fitted and calibrated.

    A copy of the classifier is trained without each fold. A training row, whenever it is asked
    for, gets the copy that never saw it, so even a forest that memorises its rows gives honest
    weights. Other rows get the mean log odds of all copies. These held-out odds also set a power
    for the ratio, which is 0 if the classifier does no better than chance, and a ceiling.

    Parameters
    ----------
    estimator
        A scikit-learn classifier with `predict_proba` or `decision_function`. It sees encoded,
        standardised columns. None is a small set of boosted trees, which `save` can store.
    cv
        The number of folds.
    random_state
        The seed of the folds, and of the classifier unless it has its own.
    normalize
        Scale the ratio to a weighted mean of 1 over the source.
    categorical
        Columns of integer codes to treat as categories.
    target_label
        The label of the target, if `y` is text.

    Attributes
    ----------
    estimators_
        The fitted copies.
    power_
        The factor on their log odds.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> rng = np.random.default_rng(0)
    >>> target, source = rng.normal(1, 1, (500, 1)), rng.normal(0, 1, (2000, 1))
    >>> ratio = ClassifierRatio(LogisticRegression()).fit_samples(target=target, source=source)
    >>> ratio.predict([[0.5]]).round(1)
    array([1.])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        cv: int = 5,
        random_state: Any = 0,
        normalize: bool = True,
        categorical: Any = None,
        target_label: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label

    def _fit(self, samples: Samples) -> None:
        rng = np.random.RandomState(check_seed(self.random_state))
        template, cv = _seeded(self.estimator, rng), check_count("cv", self.cv, 2)
        weights = samples.target_weight, samples.source_weight
        draws = _one_row_a_draw(Draws.merge(samples.target, samples.source, *weights))
        if template is None:
            draws = draws.thinned(_MOST_TREE_ROWS)
        self.estimators_: list[Any] = []
        self.power_ = 0.0
        if not samples.terms or draws.sizes.min() < FEWEST_DRAWS:
            return
        self.scaling_, self.range_ = samples.scaling, column_range(draws.x)
        sizes = draws.n_target, len(draws.x) - draws.n_target
        folds = np.concatenate([rng.permutation(size) % min(cv, *sizes) for size in sizes])
        held_out = self._cross_fit(template, draws.at(self._standardised(draws.x)), folds)
        self.keys_, place = np.unique(row_keys(draws.x, *self.range_), return_inverse=True)
        self.in_fold_ = np.zeros((len(self.keys_), len(self.offsets_)), dtype=bool)
        self.in_fold_[place, folds] = True
        self.power_ = _best_power(draws, held_out)
        self.ceiling_ = supported_ceiling(draws, self.power_ * held_out)
        self.constant_ = constant_of(draws, np.minimum(self.power_ * held_out, self.ceiling_))

    def _cross_fit(self, template: Any, draws: Draws, folds: Indices) -> Array:
        """Train the copies, and return each row's log ratio from the copy that did not see it."""
        training = [np.flatnonzero(folds != fold) for fold in range(folds.max() + 1)]
        if template is None:
            self.estimators_ = thread_map(lambda rows: _train_trees(draws, rows), training)
        else:
            # A user's classifier may run threads of its own, or may not be safe on ours.
            self.estimators_ = [_train(clone(template), draws, rows) for rows in training]
        totals = [np.bincount(draws.in_target[rows], draws.weight[rows]) for rows in training]
        self.offsets_ = np.log(totals) @ np.array([-1.0, 1.0])
        held_out = np.empty(len(folds))
        for fold in range(len(training)):
            held_out[folds == fold] = self._copy_log_ratio(fold, draws.x[folds == fold])
        return held_out

    def _standardised(self, x: Array) -> Array:
        # Rounding hides the last digits, in which other units would differ, from splits and ties.
        scaled = ((x - self.scaling_.centre) / self.scaling_.scale).clip(-1e30, 1e30)
        return scaled.astype(np.float32).astype(float)

    def _copy_log_ratio(self, fold: int, x: Array) -> Array:
        copy = self.estimators_[fold]
        if isinstance(copy, Forest):
            log_odds = copy(x)
        elif hasattr(copy, "predict_proba"):
            log_odds = logit(copy.predict_proba(x)[:, 1].astype(float))
        else:
            log_odds = copy.decision_function(x)
        return np.clip(log_odds - self.offsets_[fold], -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)

    def _log_ratio(self, x: Matrix) -> Array:
        if not self.power_:
            return np.zeros(len(x))
        keys = row_keys(x, *self.range_)
        place = np.searchsorted(self.keys_, keys).clip(max=len(self.keys_) - 1)
        used = self.in_fold_[place] | (self.keys_[place] != keys)[:, None]
        x, total = self._standardised(x), np.zeros(len(x))
        for fold in np.flatnonzero(used.any(axis=0)):
            total[used[:, fold]] += self._copy_log_ratio(int(fold), x[used[:, fold]])
        return np.minimum(self.power_ * total / used.sum(axis=1), self.ceiling_) + self.constant_


def _seeded(estimator: Any, rng: np.random.RandomState) -> Any:
    """A copy of the user's classifier that gives the same result twice."""
    if estimator is None:
        return None
    if not any(hasattr(estimator, name) for name in ("predict_proba", "decision_function")):
        raise InputError(
            "estimator must be a classifier with predict_proba or decision_function; "
            f"got {estimator!r}."
        )
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, rng.randint(2**31 - 1)))


def _train(copy: Any, draws: Draws, rows: Indices) -> Any:
    """A classifier that takes no weights gets repeated rows instead."""
    weight, options = draws.weight[rows], {}
    if not has_fit_parameter(copy, "sample_weight"):
        rows = np.repeat(rows, np.diff(np.floor(np.cumsum(weight) + 0.501), prepend=0).astype(int))
    elif np.ptp(weight) > 1e-9:
        options = {"sample_weight": weight}
    copy.fit(draws.x[rows], draws.in_target[rows].astype(int), **options)
    return copy


def _train_trees(draws: Draws, rows: Indices) -> Forest:
    import lightgbm

    table = lightgbm.Dataset(draws.x[rows], draws.in_target[rows], weight=draws.weight[rows])
    booster = lightgbm.train(_TREES, table, num_boost_round=int(np.clip(len(rows) ** 0.5, 10, 100)))
    return Forest.from_lightgbm(booster.model_to_string(), _LEAVES)


def _one_row_a_draw(draws: Draws) -> Draws:
    """Rows whose weight is a count are repeated, so that their draws fall into different folds."""
    wanted = draws.weight / draws.own
    counts = np.maximum(np.round(wanted * min(1.0, _MOST_REPEATS / wanted.sum())), 1).astype(int)
    weight = np.repeat(draws.weight / counts, counts)
    n_target = int(counts[: draws.n_target].sum())
    return Draws(np.repeat(draws.x, counts, axis=0), weight, weight, n_target)


def _best_power(draws: Draws, log_ratio: Array) -> float:
    rows, few = draws.pick(50_000)
    best = minimize_scalar(lambda power: logistic_loss(few, power * log_ratio[rows]), bounds=(0, 3))
    gain = logistic_loss(few, np.zeros(len(rows))) - best.fun
    return float(best.x) if gain > _CHANCE_GAIN else 0.0
