"""Intervals and errors, against statsmodels and their definitions."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import rareratio as rr
from tests.regression.simulated import GROUPS, one_cause, two_causes


@pytest.fixture(scope="module")
def table():
    x, y = one_cause(600)
    return 3 * x + 5, y


def glm(x, y, offset=None, **options):
    return sm.GLM(y, x, sm.families.Binomial(), offset=offset).fit(tol=1e-12, **options)


def test_the_summary_matches_statsmodels(table):
    x, y = table
    model, other = rr.DetectableClassifier().fit(x, y), glm(sm.add_constant(x), y)
    frame = model.summary(level=0.9).to_frame()
    np.testing.assert_allclose(frame["low", "high"].to_numpy(), other.conf_int(0.1), rtol=1e-5)
    np.testing.assert_allclose(frame["p-value"], other.pvalues, rtol=1e-4)
    np.testing.assert_allclose(frame["odds ratio"][1:], np.exp(other.params[1:]), rtol=1e-6)
    assert (model.aic_, model.bic_) == pytest.approx((other.aic, other.bic_llf))
    expected = other.get_prediction(sm.add_constant(x)).conf_int()
    np.testing.assert_allclose(model.predict_interval(x), expected, rtol=1e-5)
    assert "<table>" in model.summary()._repr_html_()


def test_odds_ratios_appear_only_where_they_mean_something(table):
    columns = rr.DetectableClassifier(link="probit").fit(*table).summary().to_frame().columns
    assert not any("ratio" in name for name in columns)


def test_clustered_errors_match_statsmodels(table):
    x, y = table
    cluster = np.arange(len(y)) % 40
    model = rr.DetectableClassifier().fit(x, y, cluster=[f"site {k}" for k in cluster])
    options = {"groups": cluster, "use_correction": False}
    other = glm(sm.add_constant(x), y, cov_type="cluster", cov_kwds=options)
    np.testing.assert_allclose(model.coef_se_[0], other.bse[1:] * np.sqrt(40 / 39), rtol=1e-5)


def test_profile_ends_lose_the_chi_squared_quantile(table):
    x, y = table
    model, design = rr.DetectableClassifier().fit(x, y), sm.add_constant(x)
    intervals = model.profile_intervals(x, y)
    for j in range(4):
        assert intervals["low"][j] < intervals["estimate"][j] < intervals["high"][j]
        for end in (intervals["low"][j], intervals["high"][j]):
            held = glm(np.delete(design, j, axis=1), y, offset=end * design[:, j])
            fall = 2 * (model.log_likelihood_ - held.llf)
            assert fall == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_with_many_events_profile_intervals_near_walds():
    X, y, _ = two_causes()
    model = rr.DetectableClassifier(GROUPS).fit(X, y)
    intervals = model.profile_intervals(X, y, terms=["a"])
    half = 1.96 * model.coef_se_[0, 0]
    assert intervals["high"] - intervals["low"] == pytest.approx(2 * half, rel=0.03)


def test_under_separation_the_profile_is_finite_and_lopsided():
    x, y = np.repeat([0.0, 0, 1], [12, 8, 15])[:, None], np.repeat([0, 1, 0], [12, 8, 15])
    row = (
        rr.DetectableClassifier(bias_reduction=True).fit(x, y).profile_intervals(x, y, terms=["x0"])
    )
    assert -np.inf < row["low"] < row["estimate"] - 1.5 * (row["high"] - row["estimate"])
    assert row["high"] < 0


def test_after_a_penalty_only_the_labelled_bootstrap_is_offered(table):
    x, y = table
    model = rr.DetectableClassifier(alpha=0.02).fit(x, y)
    for refused in (lambda: model.predict_interval(x), lambda: model.profile_intervals(x, y)):
        with pytest.raises(rr.InputError, match="bootstrap"):
            refused()
    resamples = model.bootstrap(x, y, n_resamples=60)
    assert "bootstrap percentile" in str(resamples)
    assert "biased" in str(resamples)
    low, high = resamples.risk_interval(x).T
    assert np.mean((low < model.predict_risk(x)) & (model.predict_risk(x) < high)) > 0.99


def test_refitting_refuses_other_rows(table):
    x, y = table
    with pytest.raises(rr.InputError, match="training data"):
        rr.DetectableClassifier().fit(x, y).bootstrap(x[:100], y[:100])
