"""Wide fits of several components take short cuts, which must lead where the plain way does."""

import numpy as np
import pytest

import rareratio as rr
from rareratio.fitting import components
from rareratio.numerics.gram import Selection
from rareratio.numerics.scaling import Scaling


def test_the_hessian_of_many_shared_terms_is_the_plain_sum():
    rng = np.random.default_rng(0)
    x, mask = rng.normal(3, 1, (300, 70)), np.tile(np.arange(71) != 5, (2, 1))
    curvature = rng.normal(size=(300, 2, 2)) * np.exp(-60 * rng.random((300, 1, 1)))
    curvature += curvature.transpose(0, 2, 1).copy()
    scaling = Scaling(x.mean(axis=0), x.std(axis=0))
    terms = np.column_stack([np.ones(300), (x - scaling.centre) / scaling.scale])[:, mask[0]]
    plain = np.einsum("ikl,ia,ib->kalb", curvature, terms, terms).reshape(140, 140)
    np.testing.assert_allclose(Selection(mask, scaling).gram(x, curvature), plain, atol=1e-11)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_a_search_without_hessians_finds_the_same_optimum(link, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4_000, 62))
    y = rr.DetectableModel(link).simulate(-3 + 2 * x[:, :2])
    quick = rr.DetectableClassifier(2, link).fit(x, y)
    monkeypatch.setattr(components, "_MOST_SEARCHED_EXACTLY", np.inf)
    plain = rr.DetectableClassifier(2, link).fit(x, y)
    np.testing.assert_allclose(quick.coef_, plain.coef_, atol=1e-5)
    np.testing.assert_allclose(quick.coef_se_, plain.coef_se_, rtol=1e-3)
