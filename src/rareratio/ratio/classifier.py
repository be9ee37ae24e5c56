"""A density ratio from any probabilistic classifier."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from rareratio.base.checks import check_count, check_seed
from rareratio.base.display import Summary
from rareratio.base.errors import InputError
from rareratio.base.types import Array, Indices, Mask
from rareratio.fitting.boosting import boost
from rareratio.fitting.calibration import Calibration
from rareratio.fitting.folds import Folds, draw_folds
from rareratio.numerics.functions import Function, LevelAverage, Sum, chain
from rareratio.numerics.hashing import RowKeys
from rareratio.numerics.scaling import Scaling
from rareratio.ratio.base import TITLE, BaseRatio
from rareratio.ratio.kernels.draws import FEWEST_DRAWS, Draws
from rareratio.tables.intake import Data
from rareratio.tables.schema import level_groups
from rareratio.terms.standard import StandardColumns
from rareratio.terms.warps import Warp

#: The held-out log likelihood that the classifier must gain, or the ratio stays 1.
_CHANCE_GAIN = 4.0
#: Probabilities of exactly 0 and 1 stand for this.
_LARGEST_LOG_RATIO = 8.0
_MOST_REPEATS = 200_000
#: The default trees are too small to learn from more rows of a sample than this.
_MOST_TREE_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The mean of some `parts`, less those that were trained on the row at hand.

    Rows are known again by their sorted `keys`, and `in_fold` says which parts did not see each.
    """

    prepare: Function
    parts: tuple[Function, ...]
    key_of: RowKeys
    keys: Array
    in_fold: Mask

    def __call__(self, x: Array) -> Array:
        keys = self.key_of(x)
        place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        used = self.in_fold[place] | (self.keys[place] != keys)[:, None]
        x, total = self.prepare(x), np.zeros(len(x))
        for fold in np.flatnonzero(used.any(axis=0)):
            total[used[:, fold]] += self.parts[fold](x[used[:, fold]])
        return total / used.sum(axis=1)


class ClassifierRatio(BaseRatio):
    """The odds that a classifier gives to the target, cross-fitted and calibrated.

    A copy of the classifier is trained without each fold. A training row, whenever it is asked
    for, gets the copy that never saw it, so even a forest that memorises its rows gives honest
    weights. Other rows get the mean log odds of all copies. The held-out odds also calibrate the
    ratio, which is 1 if the classifier does no better than chance.

    Parameters
    ----------
    estimator
        A scikit-learn classifier with `predict_proba` or `decision_function`. It sees encoded,
        standardised columns. None is a small set of boosted trees, which `save` can store.
    cv
        The number of folds.
    random_state
        The seed of the folds, and of the classifier unless it has its own.
    normalize, categorical, target_label, weight_type
        As for `DensityRatio`.

    Attributes
    ----------
    estimators_
        The fitted copies.
    power_
        The factor on their log odds, on average, or 0 if they do no better than chance.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> rng = np.random.default_rng(0)
    >>> target, source = rng.normal(1, 1, (500, 1)), rng.normal(0, 1, (2000, 1))
    >>> ratio = ClassifierRatio(LogisticRegression()).fit_samples(target=target, source=source)
    >>> ratio.predict([[0.5]]).round(1)
    array([1.])
    """

    holds_rows_ = True

    def __init__(
        self,
        estimator: Any = None,
        *,
        cv: int = 5,
        random_state: Any = 0,
        normalize: bool = True,
        categorical: Any = None,
        target_label: Any = None,
        weight_type: str = "auto",
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state
        self.normalize = normalize
        self.categorical = categorical
        self.target_label = target_label
        self.weight_type = weight_type

    def _fit(self, data: Data) -> Summary:
        seed = check_seed(self.random_state)
        template, cv = _seeded(self.estimator, seed), check_count("cv", self.cv, 2)
        draws = _one_row_a_draw(Draws.of(data))
        if template is None:
            draws = draws.thinned(_MOST_TREE_ROWS)
        self.estimators_: list[Any] = []
        self.power_, function = 0.0, Sum()
        if data.terms and draws.sizes.min() >= FEWEST_DRAWS:
            folds = draw_folds(draws.in_target, min(cv, *draws.block.totals.count), seed)
            prepare = standardised(data.encoder.scaling)
            parts = self._cross_fit(template, draws.at(prepare(draws.x)), folds)
            self.power_, function = (
                _calibrated(prepare, parts, draws, folds) if parts else (0.0, function)
            )
        self._keep(LevelAverage(function, level_groups(data.terms)), data)
        return Summary(TITLE.format(type(self).__name__), {})

    def _cross_fit(self, template: Any, draws: Draws, folds: Folds) -> list[Function]:
        """Train the copies, and return the log ratio of each."""
        if template is None:
            found = boost(
                draws.x,
                draws.in_target,
                draws.weight,
                folds,
                start=draws.log_odds,
                max_bin=63,
                learning_rate=0.1,
            )
            self.estimators_ = [] if found is None else found.forests
            return [bounded(forest, 0.0) for forest in self.estimators_]
        # A user's classifier may run threads of its own, or may not be safe on ours.
        self.estimators_ = [_train(clone(template), draws, train) for train, _ in folds]
        prior_odds = [draws.block.take(train).totals.log_odds for train, _ in folds]
        return list(map(bounded, (partial(_log_odds, c) for c in self.estimators_), prior_odds))


def standardised(scaling: Scaling) -> Function:
    """Rounding hides the last digits, in which other units would differ, from splits and ties."""
    width, largest = len(scaling.scale), np.full(len(scaling.scale), 1e30)
    scaled = StandardColumns.of([Warp()] * width, centre=scaling.centre, scale=scaling.scale)
    return chain(scaled, StandardColumns.of([Warp("float32")] * width, low=-largest, high=largest))


def bounded(log_odds: Function, prior: float) -> Function:
    """The log ratio that goes with log odds which were learnt under these `prior` ones."""
    return Sum((log_odds,), (1.0,), -prior, prior - _LARGEST_LOG_RATIO, prior + _LARGEST_LOG_RATIO)


def _log_odds(classifier: Any, x: Array) -> Array:
    if hasattr(classifier, "predict_proba"):
        return logit(classifier.predict_proba(x)[:, 1].astype(float))
    return classifier.decision_function(x)


def _calibrated(
    prepare: Function, parts: list[Function], draws: Draws, folds: Folds
) -> tuple[float, Any]:
    """The mean slope of the calibration, and the log ratio: 0 unless the parts beat chance."""
    key_of, x, held_out = RowKeys.over(draws.x), prepare(draws.x), np.empty(len(draws.x))
    keys, place = np.unique(key_of(draws.x), return_inverse=True)
    in_fold = np.zeros((len(keys), len(folds)), bool)
    for k, (_, test) in enumerate(folds):
        in_fold[place[test], k], held_out[test] = True, parts[k](x[test])
    curve = Calibration.fit(held_out, draws.block)
    if draws.gains(np.exp(curve(held_out))) < _CHANCE_GAIN:
        return 0.0, Sum()
    spread = np.cov(held_out, curve(held_out), aweights=draws.weight)
    cross_fit = CrossFit(prepare, tuple(parts), key_of, keys, in_fold)
    return float(spread[0, 1] / spread[0, 0]), chain(cross_fit, curve)


def _seeded(estimator: Any, seed: int) -> Any:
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
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed % 2**31))


def _train(copy: Any, draws: Draws, rows: Indices) -> Any:
    """A classifier that takes no weights gets repeated rows instead."""
    weight, options = draws.weight[rows], {}
    if not has_fit_parameter(copy, "sample_weight"):
        rows = np.repeat(rows, np.diff(np.floor(np.cumsum(weight) + 0.501), prepend=0).astype(int))
    elif np.ptp(weight) > 1e-9:
        options = {"sample_weight": weight}
    copy.fit(draws.x[rows], draws.in_target[rows].astype(int), **options)
    return copy


def _one_row_a_draw(draws: Draws) -> Draws:
    """Rows whose weight is a count are repeated, so that their draws fall into different folds."""
    wanted = draws.weight / draws.own
    counts = np.maximum(np.round(wanted * min(1.0, _MOST_REPEATS / wanted.sum())), 1).astype(int)
    weight = np.repeat(draws.weight / counts, counts)
    n_target = int(counts[: draws.n_target].sum())
    return Draws(np.repeat(draws.x, counts, axis=0), weight, weight, n_target)
