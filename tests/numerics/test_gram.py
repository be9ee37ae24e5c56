"""The quick ways to a Hessian, beside the plain product."""

import numpy as np
import pytest
from scipy import sparse

import rareratio as rr
from rareratio.numerics import sampled_hessian
from rareratio.numerics.pairs import sparse_gram


@pytest.mark.parametrize("n_rows", [0, 1, 300])
def test_the_sparse_gram_is_the_plain_one(n_rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 12)) * (rng.random((n_rows, 12)) < rng.random((n_rows, 1)))
    weights, terms = rng.normal(size=n_rows), np.column_stack([np.ones(n_rows), x])
    found = sparse_gram(sparse.csr_array(x), weights)
    np.testing.assert_allclose(found, terms.T * weights @ terms, atol=1e-12)


@pytest.mark.parametrize("noise", [1.0, 0.05, 1e-4])
def test_single_precision_keeps_the_digits_of_standard_errors(noise, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6_000, 70))
    x[:, 1] = x[:, 0] + noise * x[:, 1]
    y = rr.DetectableModel().simulate(x[:, :1] - 2)
    monkeypatch.setattr(sampled_hessian, "_MUCH_WORK", 0)
    fit = rr.DetectableClassifier().fit(x, y)
    terms, risk = np.column_stack([np.ones(len(x)), x]), fit.predict_risk(x)
    errors = np.sqrt(np.linalg.inv(terms.T * risk * (1 - risk) @ terms).diagonal())
    np.testing.assert_allclose(fit.coef_se_[0], errors[1:], rtol=3e-5)
    np.testing.assert_allclose((y - risk) @ terms, 0, atol=1e-3)
