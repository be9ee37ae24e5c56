"""Each row of the manual's table for users of statsmodels, with the differences that it states."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import rareratio as rr

LINKS = {"logit": sm.families.links.Logit(), "cloglog": sm.families.links.CLogLog()}
RNG = np.random.default_rng(0)
X = RNG.normal(2, [1, 3], size=(600, 2))
Y = 1 * (RNG.logistic(size=600) < X[:, 0] - 0.2 * X[:, 1] - 3)
TIMES = RNG.integers(1, 5, size=600)


def glm(y=Y, x=X, link="logit", **per_row):
    return sm.GLM(y, sm.add_constant(x), sm.families.Binomial(LINKS[link]), **per_row)


def assert_same(model, theirs):
    assert_allclose(np.append(model.intercept_, model.coef_), theirs.params, rtol=1e-5)
    assert_allclose(np.append(model.intercept_se_, model.coef_se_), theirs.bse, rtol=1e-5)


@pytest.mark.parametrize(("link", "peer"), [("logit", sm.Logit), ("probit", sm.Probit)])
def test_discrete_models(link, peer):
    model, theirs = rr.DetectableClassifier(link=link).fit(X, Y), peer(Y, sm.add_constant(X))
    assert_same(model, theirs := theirs.fit(disp=0))
    assert_allclose(model.predict_risk(X), theirs.predict(), rtol=1e-5)
    assert model.log_likelihood_ == pytest.approx(theirs.llf)


def test_cloglog_with_an_exposure_needs_expected_information():
    theirs = glm(link="cloglog", offset=np.log(TIMES)).fit(tol=1e-12)
    default, expected = (
        rr.DetectableClassifier(link="cloglog", covariance=kind).fit(X, Y, offset=np.log(TIMES))
        for kind in ("auto", "expected")
    )
    assert_same(expected, theirs)
    assert not np.allclose(default.coef_se_[0], theirs.bse[1:], rtol=1e-3)


def test_frequency_weights_trials_and_sandwich_errors():
    counted = rr.DetectableClassifier(weight_type="counts").fit(X, Y, TIMES)
    assert_same(counted, glm(freq_weights=TIMES).fit(tol=1e-12))
    events = RNG.binomial(TIMES, 0.3)
    tried = rr.DetectableClassifier().fit(X, events, trials=TIMES)
    assert_same(tried, glm(np.c_[events, TIMES - events]).fit(tol=1e-12))
    robust = rr.DetectableClassifier(covariance="sandwich").fit(X, Y)
    assert_same(robust, glm().fit(tol=1e-12, cov_type="HC0"))


def test_the_reference_is_the_commonest_level_unless_it_is_named():
    table = pd.DataFrame({"code": np.minimum(TIMES, 3), "y": Y})
    default = rr.DetectableClassifier(categorical=["code"]).fit(table[["code"]], Y)
    assert default.term_names_ == ["code=1", "code=2"]
    named = rr.DetectableClassifier(reference={"code": 1}).fit(table[["code"]], Y)
    assert_same(named, smf.logit("y ~ C(code)", table).fit(disp=0))


def test_alpha_is_that_of_a_glm_on_standardised_columns_with_a_free_intercept():
    model = rr.DetectableClassifier(alpha=0.02, l1_ratio=1).fit(X, Y)
    slopes, standard = model.coef_[0] * X.std(axis=0), (X - X.mean(axis=0)) / X.std(axis=0)
    alpha = np.array([0, 0.02, 0.02])
    by_mean = glm(x=standard).fit_regularized(alpha=alpha, L1_wt=1, cnvrg_tol=1e-12)
    by_sum = sm.Logit(Y, sm.add_constant(standard)).fit_regularized(alpha=len(Y) * alpha, disp=0)
    assert_allclose([by_mean.params[1:], by_sum.params[1:]], [slopes, slopes], atol=1e-3)


@pytest.mark.parametrize("link", LINKS)
def test_intervals_of_risks_are_the_same_only_under_the_logit(link):
    theirs = glm(link=link).fit(tol=1e-12).get_prediction().conf_int()
    ours = rr.DetectableClassifier(link=link, covariance="expected").fit(X, Y).predict_interval(X)
    assert np.allclose(ours, theirs, rtol=1e-5) == (link == "logit")
    assert np.median(np.abs(ours - theirs)) < 1e-3
