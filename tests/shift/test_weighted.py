"""Weighted fitting, and its place among scikit-learn's pipelines and searches."""

import numpy as np
import pytest
from joblib import parallel_config
from sklearn import config_context
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rareratio as rr
from benchmarks.shift_problems import shimodaira_errors
from rareratio.shift.callers import Unsplit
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


def test_an_outer_pipeline_must_transform_the_target():
    outer = make_pipeline(StandardScaler(), weighted())
    with pytest.raises(rr.InputError, match="transform_input"):
        outer.fit(X, Y, importanceweighted__X_target=TARGET)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(rr.InputError, match="transform_input"):
            outer.fit(X, Y, X_target=TARGET)
        outer.set_params(transform_input=["X_target"]).fit(X, Y, X_target=TARGET)
    plain = weighted().fit(X, Y, X_target=TARGET)
    assert outer.predict(TARGET) == pytest.approx(plain.predict(TARGET), abs=1e-5)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("rows", [400, 200, 300])  # as long as X, as a training fold, as neither
def test_every_fold_sees_the_whole_target(rows, routing):
    with config_context(enable_metadata_routing=routing):
        params = {"X_target": TARGET[:rows]}
        found = cross_validate(weighted(), X, Y, cv=2, params=params, return_estimator=True)
    assert [fit.ratio_.totals_.count[1] for fit in found["estimator"]] == [rows, rows]


def test_a_worker_refuses_a_target_that_may_have_been_cut():
    options = {"cv": 2, "n_jobs": 2, "error_score": "raise", "return_estimator": True}
    with parallel_config("threading"):
        with pytest.raises(rr.InputError, match="Unsplit"):
            cross_validate(weighted(), X, Y, params={"X_target": TARGET}, **options)
        found = cross_validate(weighted(), X, Y, params={"X_target": Unsplit(TARGET)}, **options)
    assert found["estimator"][0].ratio_.totals_.count[1] == 400


def test_a_grid_search_chooses_the_flattening_for_the_target():
    search = GridSearchCV(weighted(), {"flattening": [0.0, 1.0]}, cv=3).fit(X, Y, X_target=TARGET)
    assert search.best_params_ == {"flattening": 1.0}
    assert search.score(X, Y) == pytest.approx(r2_score(Y, search.predict(X)))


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
