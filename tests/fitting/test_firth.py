"""Firth's equations, written out plainly, must hold wherever the solver stops."""

import numpy as np
import pytest
from scipy import sparse

import rareratio as rr
from rareratio.numerics.gram import Selection
from rareratio.numerics.pairs import LISTED
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.numerics.scaling import Scaling

pytestmark = pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")


def rare_levels(n_rows=400):
    """A year, and two columns of 30 levels, most of them without events."""
    rng = np.random.default_rng(0)
    levels = [np.eye(30)[rng.permutation(n_rows) % 30][:, 1:] for _ in range(2)]
    return np.column_stack([rng.normal(2010, 3, n_rows), *levels]), rng.random(n_rows) < 0.06


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("listed", [True, False])
def test_sums_over_pairs_equal_the_plain_ones(form, listed):
    (x, y), rng = rare_levels(), np.random.default_rng(1)
    mask, scaling = np.arange(60)[None] != 7, Scaling(x.mean(axis=0), x.std(axis=0))
    terms = np.column_stack([np.ones(len(x)), (x - scaling.centre) / scaling.scale])[:, mask[0]]
    selection, block = Selection(mask, scaling), Block(form(x), y)
    if listed:
        block = selection.pairs.listed_if_quicker(MemoryRows(block)).collect()
        assert LISTED in block.values
    weights, matrix = rng.random(len(x)), np.cov(rng.normal(size=(59, 80)))
    gram = selection.block_gram(block, weights[:, None, None])
    np.testing.assert_allclose(gram, terms.T * weights @ terms, atol=1e-6)
    plain = np.einsum("ij,jk,ik->i", terms, matrix, terms)
    np.testing.assert_allclose(selection.quadratic(block, matrix), plain, rtol=1e-9)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit", rr.links.GEV(0.3)])
@pytest.mark.parametrize("width", [4, 59])
def test_the_adjusted_score_is_zero(link, width):
    x, y = rare_levels()
    x = x[:, :width]
    y &= x[:, 1] == 0
    fit = rr.DetectableClassifier(link=link, bias_reduction=True).fit(x, y)
    z, own = fit.scores(x)[:, 0], fit.model_.link
    risk, density = own.cdf(z), np.exp(own.log_pdf(z))
    terms = np.column_stack([np.ones(len(x)), x - x.mean(axis=0)])
    weight = density**2 / (risk * (1 - risk))
    covariance = np.linalg.inv(terms.T * weight @ terms)
    leverage = weight * np.einsum("ij,jk,ik->i", terms, covariance, terms)
    adjustment = leverage / 2 * own.log_pdf_derivatives(z)[0]
    score = terms.T @ ((y - risk) * weight / density + adjustment)
    assert score @ covariance @ score < 1e-9


def test_a_level_without_events_is_named_as_a_whole_fit_would():
    x, y = rare_levels()
    x, y = x[:, :4], (y | (x[:, 3] == 1)) & (x[:, 1] == 0)
    quick, slow = (rr.DetectableClassifier(bias_reduction=b).fit(x, y) for b in ("auto", False))
    for fit in (quick, slow):
        (text,) = (str(w) for w in fit.summary().warnings if w.code == "separation")
        assert [f"'x{j}'" in text for j in range(4)] == [False, True, False, True]
