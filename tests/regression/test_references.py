"""Answers from R: glm, sandwich, brglm2 and glmnet."""

import re

import numpy as np
import polars as pl
import pytest

import rareratio as rr
from tests import shared


def design(reference):
    """The outcome and the columns of an R formula, which may log some of them."""
    table = shared.table(reference["data"].removesuffix(".csv.gz"))
    columns = [
        pl.col(logged[1]).log() if (logged := re.fullmatch(r"log\((.+)\)", term)) else pl.col(term)
        for term in reference["terms"][1:]
    ]
    return table.select(columns), table[reference["formula"].split()[0]]


def estimates(model):
    return np.column_stack([model.intercept_, model.coef_])


def errors(model):
    return np.column_stack([model.intercept_se_, model.coef_se_])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("data", ["flchain", "ai4i", "churn"])
def test_glm(data, link):
    reference = shared.reference(f"glm_{data}")
    X, y = design(reference)
    expected = reference["fits"][link]
    for kind, key in [("observed", "observed"), ("expected", "expected"), ("sandwich", "hc0")]:
        model = rr.DetectableClassifier(link=link, covariance=kind).fit(X, y)
        error = np.array(expected[f"se_{key}"])
        assert np.abs((estimates(model)[0] - expected["coef"]) / error).max() < 1e-4
        np.testing.assert_allclose(errors(model)[0], error, rtol=1e-4)
    assert model.log_likelihood_ == pytest.approx(expected["loglik"], abs=1e-6)
    assert model.aic_ == pytest.approx(expected["aic"], abs=1e-5)
    np.testing.assert_allclose(model.predict_proba(X[:10])[:, 1], expected["fitted_first10"], 1e-4)


def test_quasi_linear_model_with_named_groups():
    reference, table = shared.reference("quasilinear_thyroid"), shared.table("thyroid")
    X = table.select(pl.col("TSH").log(), pl.col("FTI") / 100, "T3", "on_thyroxine")
    groups = {"z1": ["TSH", "FTI", "on_thyroxine"], "z2": ["FTI", "T3", "on_thyroxine"]}
    model = rr.DetectableClassifier(groups=groups).fit(X, table["dysfunction"])
    used = estimates(model) != 0
    assert np.abs((estimates(model)[used] - reference["coef"]) / reference["se"]).max() < 1e-4
    np.testing.assert_allclose(errors(model)[used], reference["se"], rtol=1e-4)
    assert model.log_likelihood_ == pytest.approx(reference["loglik"], abs=1e-6)


def assert_matches_firth(model, expected):
    assert np.abs((estimates(model)[0] - expected["coef"]) / expected["se"]).max() < 1e-3
    np.testing.assert_allclose(errors(model)[0], expected["se"], rtol=1e-3)
    assert model.log_likelihood_ == pytest.approx(expected["loglik_unpenalised"], abs=1e-3)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_firth(link):
    reference = shared.reference("firth_flchain")
    model = rr.DetectableClassifier(link=link, bias_reduction=True).fit(*design(reference))
    assert_matches_firth(model, reference["fits"][f"{link}_AS_mean"])


def test_separation_switches_firth_on():
    reference = shared.reference("firth_thyroid")
    with pytest.warns(rr.RareRatioWarning, match="Separation") as caught:
        model = rr.DetectableClassifier().fit(*design(reference))
    assert all(name in str(caught[0].message) for name in ("goitre", "hypopituitary"))
    assert_matches_firth(model, reference["fits"]["logit_AS_mean"])


@pytest.mark.parametrize("data", ["ctg", "nki70"])
def test_glmnet(data):
    reference = shared.reference(f"glmnet_{data}")
    X, y = design(reference)
    sd = X.to_numpy().std(axis=0)
    for expected in reference["fits"]:
        alpha, ratio = expected["lambda"], expected["l1_ratio"]
        model = rr.DetectableClassifier(alpha=alpha, l1_ratio=ratio)
        path = model.path(X, y, alphas=[4 * alpha, 2 * alpha, alpha])
        slopes = model.fit(X, y).coef_[0] * sd
        penalty = alpha * (ratio * np.abs(slopes).sum() + (1 - ratio) * slopes @ slopes / 2)
        objective = penalty - model.log_likelihood_ / len(y)
        assert objective == pytest.approx(expected["objective"], abs=1e-9)
        assert np.count_nonzero(slopes) == expected["nonzero"]
        np.testing.assert_allclose(slopes, expected["coef"][1:] * sd, atol=1e-4)
        np.testing.assert_allclose(path.coef[-1, 0] * sd, slopes, atol=1e-3)
