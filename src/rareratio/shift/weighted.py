"""Fitting and validating a scikit-learn estimator for the target, with labels from the source."""

import inspect
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from rareratio.base.checks import check_count, check_number, check_seed, check_weights
from rareratio.base.display import Table
from rareratio.base.errors import InputError, warn
from rareratio.base.findings import Finding
from rareratio.base.types import Array, TableLike
from rareratio.shift.comparison import Comparison, compare
from rareratio.shift.held_out import ratio_estimator
from rareratio.shift.targets import Unsplit, check_same_columns, check_whole
from rareratio.tables.columns import Source

_FLATTENINGS = (0.0, 0.25, 0.5, 0.75, 1.0)
#: With this share of the target uncovered, the two tables may well be in different units.
_APART = 0.5


def _delegated(name: str) -> Any:
    def method(self: "ImportanceWeighted", X: TableLike) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, name)(X)

    method.__name__, method.__doc__ = name, f"The fitted estimator's `{name}`."
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), name))(
        method
    )


class ImportanceWeighted(MetaEstimatorMixin, BaseEstimator):
    """Fit an estimator to labelled source rows, weighted to stand for an unlabelled target.

    It minimises ``mean(r(x) ** flattening * loss(x, y))`` over the source, where r is the density
    ratio (Shimodaira 2000). That helps when the model is too simple for the whole range of X.

    Parameters
    ----------
    estimator
        A scikit-learn estimator that takes `sample_weight`, or a pipeline whose last step does.
    flattening
        The power of the weights, from 0 (none) to 1 (full). "auto" chooses it by
        importance-weighted cross-validation.
    ratio
        A ratio estimator. None is `DensityRatio`.
    categorical
        Columns of integer codes that the ratio should treat as categories.
    cv, scoring
        The folds and the scorer of ``flattening="auto"``, as in `GridSearchCV`.
    random_state
        The seed of the ratio and of those folds.

    Attributes
    ----------
    estimator_, ratio_
        The fitted estimator and the fitted ratio.
    weights_, flattening_, effective_sample_size_
        The weight that each training row got, the power used, and what the rows were worth.
    cv_results_
        With ``flattening="auto"``, the weighted score of each power.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> rng = np.random.default_rng(0)
    >>> X, X_target = rng.normal(0, 1, (2000, 1)), rng.normal(1, 0.5, (2000, 1))
    >>> model = ImportanceWeighted(LinearRegression()).fit(X, X[:, 0] ** 2, X_target=X_target)
    >>> model.estimator_.coef_.round()  # the slope of the parabola where the target lies
    array([2.])
    """

    __metadata_request__fit = {"X_target": True}  # noqa: RUF012  (scikit-learn's own protocol)
    _is_copy = False

    def __init__(
        self,
        estimator: Any,
        *,
        flattening: float | str = 1.0,
        ratio: Any = None,
        categorical: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.flattening = flattening
        self.ratio = ratio
        self.categorical = categorical
        self.cv = cv
        self.scoring = scoring
        self.random_state = random_state

    def fit(self, X: TableLike, y: Any, X_target: TableLike = None, cluster: Any = None) -> Self:
        """Estimate the weights, and fit with them.

        Parameters
        ----------
        X, y
            The source's rows and labels.
        X_target
            The target's rows. Without them the fit is unweighted, and warns.
        cluster
            A label for each source row. Rows that share one are related, and are held out together.
        """
        automatic = isinstance(self.flattening, str) and self.flattening == "auto"
        flattening = 1.0 if automatic else check_number("flattening", self.flattening, 0, 1)
        _weight_keyword(self.estimator)
        comparison = self._compare(X, X_target, cluster)
        weights = np.ones(Source.of(X).shape[0]) if comparison is None else comparison.weights
        self.ratio_ = None if comparison is None else comparison.estimator
        if automatic and comparison is not None:
            self.cv_results_ = self._cross_validate(X, y, comparison)
            flattening = _FLATTENINGS[int(self.cv_results_["score"].argmax())]
        self.flattening_, self.weights_ = flattening, _flattened(weights, flattening)
        self.effective_sample_size_ = len(weights) / float(np.mean(self.weights_**2))
        self.estimator_ = _fit_weighted(self.estimator, X, y, self.weights_)
        return self

    def _compare(self, X: TableLike, X_target: TableLike, cluster: Any) -> Comparison | None:
        seed = check_seed(self.random_state)
        ratio = ratio_estimator(self.ratio, "ratio", self.categorical, seed)
        if X_target is None:
            warn(
                Finding("no target", "No X_target was passed to fit, so the rows are not weighted.")
            )
            return None
        vouched = isinstance(X_target, Unsplit)
        if self._is_copy and not vouched:
            check_whole(X, X_target)
        target = X_target.table if vouched else X_target
        comparison = compare(
            source=X, target=target, source_cluster=cluster, estimator=ratio, random_state=seed
        )
        if not vouched:
            check_same_columns(X, target, apart=comparison.uncovered > _APART)
        return comparison

    def _cross_validate(self, X: TableLike, y: Any, comparison: Comparison) -> Table:
        """Train with each power of the weights, and always score with the full ones."""
        folds, classifies, weights = self.cv, is_classifier(self.estimator), comparison.weights
        table, labels, scores, masses = Source.of(X), np.asarray(y), [], []
        if np.isscalar(folds):
            strata = labels if classifies and labels.ndim == 1 else None
            folds = comparison._weights.side.folds(check_count("cv", folds, 2), strata)
        for train, test in check_cv(folds, y, classifier=classifies).split(X, y):
            seen, held = ((table.rows(rows).native, labels[rows]) for rows in (train, test))
            powers = (_flattened(weights[train], power) for power in _FLATTENINGS)
            fits = (_fit_weighted(self.estimator, *seen, weight) for weight in powers)
            scores.append(
                [_weighted_score(fit, self.scoring, *held, weights[test]) for fit in fits]
            )
            masses.append(weights[test].sum())
        columns = {"flattening": _FLATTENINGS, "score": np.average(scores, axis=0, weights=masses)}
        return Table("Importance-weighted cross-validation", columns)

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")

    def importance(self, X: TableLike) -> Array:
        """The full, unflattened weights of other source rows, such as a validation set."""
        check_is_fitted(self)
        return np.ones(Source.of(X).shape[0]) if self.ratio_ is None else self.ratio_.predict(X)

    def score(self, X: TableLike, y: Any, sample_weight: Any = None) -> float:
        """The estimator's own score on the target, estimated from held-out *source* rows.

        The rows are weighted by their `importance`, in cross-validation and outside it alike.
        For labelled rows of the target itself, use ``estimator_.score``.
        """
        weights = self.importance(X)
        if _are_from_target(weights):
            text = (
                "These rows look more like the target than the source, but score weights them as "
                "source rows. For target rows use estimator_.score, or a scorer of scikit-learn's."
            )
            warn(Finding("target rows", text))
        if sample_weight is not None:
            weights = weights * check_weights("sample_weight", sample_weight, len(weights))
        return _weighted_score(self.estimator_, None, X, y, weights)

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator_.feature_names_in_

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        copy._is_copy = True
        return copy

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        for name in ("estimator_type", "classifier_tags", "regressor_tags", "target_tags"):
            setattr(tags, name, getattr(inner, name))
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.sparse = inner.input_tags.sparse
        return tags


def importance_scorer(scoring: Any = None) -> Any:
    """A scorer for `GridSearchCV` and the like, which weighs held-out source rows by importance.

    Parameters
    ----------
    scoring
        The name of a scikit-learn scorer, or a scorer that takes `sample_weight`. It applies to
        an `ImportanceWeighted`, or to a pipeline that ends in one.

    Examples
    --------
    >>> importance_scorer("neg_log_loss")
    ImportanceScorer(scoring='neg_log_loss')
    """
    return ImportanceScorer(scoring)


@dataclass(frozen=True)
class ImportanceScorer:
    scoring: Any

    def __call__(self, estimator: Any, X: TableLike, y: Any) -> float:
        while isinstance(estimator, Pipeline):
            X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
        if not isinstance(estimator, ImportanceWeighted):
            raise InputError(f"importance_scorer scores an ImportanceWeighted; got {estimator!r}.")
        return _weighted_score(estimator.estimator_, self.scoring, X, y, estimator.importance(X))


def _flattened(weights: Array, power: float) -> Array:
    """A mean of 1 keeps the estimator's penalties at their usual strength."""
    return weights**power / np.mean(weights**power)


def _are_from_target(ratios: Array) -> bool:
    """The mean log ratio is below 0 over the source, and above 0 over the target."""
    logs = np.log(np.maximum(ratios, 1e-300))
    return bool(logs.mean() > 0.01 + 3 * logs.std() / np.sqrt(len(logs)))


def _weight_keyword(estimator: Any) -> str:
    """The argument of `fit` that carries weights to the estimator that does the learning."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return "sample_weight" if inner is None else _weight_keyword(inner)
    raise InputError(
        f"{type(estimator).__name__}.fit takes no sample_weight, so it cannot be weighted."
    )


def _fit_weighted(estimator: Any, X: TableLike, y: Any, weights: Array) -> Any:
    """Weights are addressed by name, but scikit-learn's threshold classifiers need them routed."""
    copy, parts = clone(estimator), [estimator, *estimator.get_params().values()]
    routed = any(
        isinstance(p, FixedThresholdClassifier | TunedThresholdClassifierCV) for p in parts
    )
    with config_context(enable_metadata_routing=routed):
        if routed:
            _request_weights(copy)
        return copy.fit(X, y, **{"sample_weight" if routed else _weight_keyword(copy): weights})


def _request_weights(estimator: Any, *, wanted: bool = True) -> None:
    """Ask for the weights in the step that learns and in its scorer, but in no transformer."""
    if isinstance(estimator, Pipeline):
        for name, step in estimator.steps:
            _request_weights(step, wanted=wanted and name == estimator.steps[-1][0])
        return
    if hasattr(estimator, "fit") and has_fit_parameter(estimator, "sample_weight"):
        estimator.set_fit_request(sample_weight=wanted)
    if getattr(estimator, "scoring", None) is not None:
        estimator.scoring = get_scorer(estimator.scoring).set_score_request(sample_weight=wanted)
    if getattr(estimator, "estimator", None) is not None:
        _request_weights(estimator.estimator, wanted=wanted)


def _weighted_score(estimator: Any, scoring: Any, X: TableLike, y: Any, weights: Any) -> float:
    with config_context(enable_metadata_routing=False):
        return float(check_scoring(estimator, scoring)(estimator, X, y, sample_weight=weights))
