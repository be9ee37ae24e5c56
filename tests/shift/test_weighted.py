"""Weighted fitting, and its place among scikit-learn's pipelines and searches."""

import numpy as np
import polars as pl
import pytest
from joblib import parallel_config
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, RobustScaler, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rareratio as rr
from benchmarks.shift_problems import shimodaira_errors
from rareratio.shift.targets import Unsplit
from rareratio.shift.weighted import importance_scorer

RNG = np.random.default_rng(0)
X, TARGET = RNG.normal(0.5, 0.5, (400, 1)), np.sort(RNG.normal(0, 0.3, (400, 1)), axis=0)
Y = X[:, 0] ** 3 - X[:, 0] + RNG.normal(0, 0.3, 400)


def weighted(estimator=None, **options):
    inner = LinearRegression() if estimator is None else estimator
    return rr.ImportanceWeighted(inner, ratio=rr.LogisticRatio("quadratic", alpha=1e-4), **options)


@pytest.mark.filterwarnings("ignore:No X_target")
@parametrize_with_checks([rr.ImportanceWeighted(e) for e in (Ridge(), LogisticRegression())])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_shimodairas_line_is_as_good_as_with_true_weights():
    trials = [shimodaira_errors(seed) for seed in range(10)]
    errors = {name: np.mean([trial[name] for trial in trials]) for name in trials[0]}
    assert errors["ImportanceWeighted"] < 1.1 * errors["true weights"] < errors["unweighted"] / 10


@pytest.mark.parametrize("routing", [False, True])
def test_an_inner_pipeline_gets_the_weights_at_its_last_step(routing):
    with config_context(enable_metadata_routing=routing):
        inner = make_pipeline(StandardScaler(), make_pipeline(LinearRegression()))
        model = weighted(inner).fit(X, Y, X_target=TARGET)
    expected = LinearRegression().fit(X, Y, sample_weight=model.weights_)
    assert model.predict(TARGET) == pytest.approx(expected.predict(TARGET))
    assert model.weights_.std() > 0.5


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, RobustScaler])
def test_an_outer_pipeline_must_transform_the_target(scaler):
    outer = make_pipeline(scaler(), weighted())
    frames = [pl.DataFrame(table) for table in (X, TARGET)]
    for source, target in [(X + 50, TARGET + 50), frames]:
        with pytest.raises(rr.InputError, match=r"inside.*transform_input"):
            outer.fit(source, Y, importanceweighted__X_target=target)
    with pytest.warns(rr.RareRatioWarning) as caught:
        outer.fit(X, Y, importanceweighted__X_target=TARGET + 0.5)
    assert "transform_input" in str(caught[-1].message)
    with config_context(enable_metadata_routing=True):
        outer.set_params(transform_input=["X_target"]).fit(X, Y, X_target=TARGET)
    plain = weighted().fit(X, Y, X_target=TARGET)
    assert outer.predict(TARGET) == pytest.approx(plain.predict(TARGET), abs=1e-5)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("target", [TARGET[:300], Unsplit(TARGET), Unsplit(TARGET[:200])])
def test_every_fold_sees_the_whole_target(target, routing):
    with config_context(enable_metadata_routing=routing):
        params = {"X_target": target}
        found = cross_validate(weighted(), X, Y, cv=2, params=params, return_estimator=True)
    rows = len(getattr(target, "table", target))
    assert [fit.ratio_.totals_.count[1] for fit in found["estimator"]] == [rows, rows]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_target_that_may_have_been_cut_is_refused(n_jobs):
    options = {"cv": 2, "n_jobs": n_jobs, "error_score": "raise"}
    with parallel_config("threading"), pytest.raises(rr.InputError, match=r"Unsplit.*inside"):
        cross_validate(weighted(), X, Y, params={"X_target": TARGET}, **options)


def test_calibration_never_trains_on_a_cut_target():
    calibrated = CalibratedClassifierCV(weighted(LogisticRegression()), cv=2)
    with pytest.raises(rr.InputError, match="Unsplit"):
        calibrated.fit(X, Y > -0.2, X_target=TARGET)
    fits = calibrated.fit(X, Y > -0.2, X_target=Unsplit(TARGET)).calibrated_classifiers_
    assert [fit.estimator.ratio_.totals_.count[1] for fit in fits] == [400, 400]


@pytest.mark.parametrize("wrapper", [FixedThresholdClassifier, TunedThresholdClassifierCV])
@pytest.mark.parametrize("scaled", [False, True])
def test_threshold_classifiers_get_the_weights(wrapper, scaled):
    steps = [StandardScaler()] * scaled + [LogisticRegression()]
    model = weighted(wrapper(make_pipeline(*steps))).fit(X, Y > -0.2, X_target=TARGET)
    expected = make_pipeline(*steps).fit(
        X, Y > -0.2, logisticregression__sample_weight=model.weights_
    )
    assert model.predict_proba(TARGET) == pytest.approx(expected.predict_proba(TARGET))


def test_a_score_does_not_depend_on_its_caller():
    class Mine(rr.ImportanceWeighted):
        def score(self, X, y, sample_weight=None):
            return super().score(X, y, sample_weight)

    options = {"cv": 2, "params": {"X_target": Unsplit(TARGET)}, "return_estimator": True}
    for model in (weighted(), Mine(**weighted().get_params(deep=False))):
        found = cross_validate(model, X, Y, **options)
        fit, rows = found["estimator"][0], slice(200)
        expected = r2_score(Y[rows], fit.predict(X[rows]), sample_weight=fit.importance(X[rows]))
        assert found["test_score"][0] == fit.score(X[rows], Y[rows]) == pytest.approx(expected)
    with pytest.warns(rr.RareRatioWarning, match=r"estimator_\.score"):
        fit.score(TARGET, Y)


def test_a_grid_search_chooses_the_flattening_for_the_target():
    search = GridSearchCV(weighted(), {"flattening": [0.0, 1.0]}, cv=3)
    assert search.fit(X, Y, X_target=Unsplit(TARGET)).best_params_ == {"flattening": 1.0}


def test_the_scorer_uses_full_weights_whatever_the_flattening():
    model = weighted(flattening=0.0).fit(X, Y, X_target=TARGET)
    error = mean_absolute_error(Y, model.predict(X), sample_weight=model.ratio_.predict(X))
    assert importance_scorer("neg_mean_absolute_error")(model, X, Y) == pytest.approx(-error)


def test_automatic_flattening_matters_only_for_a_wrong_model():
    line = weighted(flattening="auto").fit(X, Y, X_target=TARGET)
    cubic = make_pipeline(PolynomialFeatures(3), LinearRegression())
    right = weighted(cubic, flattening="auto", cv=KFold(4)).fit(X, Y, X_target=TARGET)
    assert line.flattening_ >= 0.75
    assert np.ptp(right.cv_results_["score"]) < np.ptp(line.cv_results_["score"]) / 10


def test_mistakes_are_never_silent():
    with pytest.raises(rr.InputError, match=r"KNeighborsRegressor\.fit takes no sample_weight"):
        weighted(make_pipeline(KNeighborsRegressor())).fit(X, Y, X_target=TARGET)
    with pytest.warns(rr.RareRatioWarning, match="No X_target"):
        weighted().fit(X, Y)
    with pytest.warns(rr.RareRatioWarning) as caught:
        weighted().fit(X, Y, X_target=TARGET + 60)
    assert "do not overlap" in str(caught[0].message)
