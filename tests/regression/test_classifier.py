"""Components, groups, penalties and the ways to read a fit."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse, special

import rareratio as rr
from tests.regression.simulated import GROUPS, SLOPES, one_cause, two_causes


def test_named_groups_recover_the_planted_slopes_in_the_users_units():
    X, y, _ = two_causes()
    model = rr.DetectableClassifier(GROUPS).fit(X.with_columns(pl.col("a") * 100 + 7), y)
    truth, used = SLOPES / [100, 1, 1], SLOPES != 0
    assert (np.abs(model.coef_ - truth)[used] < 4 * model.coef_se_[used]).all()
    assert not model.coef_[~used].any()
    assert model.component_names_ == ["heat", "wear"]


def test_free_components_are_found_and_ordered_by_share():
    X, y, z = two_causes(intercept=np.array([-6.0, -4.5]))
    model = rr.DetectableClassifier(groups=2).fit(X, y)
    assert model.shares_[0] > model.shares_[1]
    assert (np.abs(model.coef_ - SLOPES[::-1]) < 4 * model.coef_se_).all()
    shares = model.attribution(X)
    np.testing.assert_allclose(shares, special.softmax(model.scores(X), axis=1), atol=1e-12)
    np.testing.assert_allclose(shares[y == 1].mean(axis=0), model.shares_)
    assert np.mean(shares.argmax(axis=1) == z.argmin(axis=1)) > 0.9


def test_a_group_that_explains_nothing_is_inactive():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=3_000), rng.random(3_000) < 0.5])
    # This risk falls faster than any background would allow.
    y = rng.random(3_000) < special.ndtr(-2 + 1.5 * x[:, 0])
    model = rr.DetectableClassifier({"real": [0], "idle": [1]}).fit(x, y)
    alone = rr.DetectableClassifier().fit(x[:, :1], y)
    assert "(inactive)" in str(model.summary())
    assert model.coef_se_[0, 0] == pytest.approx(alone.coef_se_[0, 0], rel=1e-4)


def test_coefficients_that_the_data_cannot_tell_apart_get_no_errors():
    rng = np.random.default_rng(0)
    x = rng.random((5_000, 2)) < 0.5
    odds = np.exp(-4 + 2 * x).sum(axis=1)
    with pytest.warns(rr.RareRatioWarning, match="cannot identify"):
        model = rr.DetectableClassifier({"a": [0], "b": [1]}).fit(
            x, rng.random(5_000) < odds / (1 + odds)
        )
    assert np.isnan(model.coef_se_).all()


def test_clustered_groups_follow_the_correlations():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(3_000, 2))
    x = factors[:, [0, 1, 0, 1, 0, 1]] * [1, 1, -1, 1, 1, 1] + rng.normal(size=(3_000, 6)) / 2
    odds = np.exp(-4 + 2 * factors).sum(axis=1)
    y = rng.random(3_000) < odds / (1 + odds)
    ridge = rr.DetectableClassifier("cluster", alpha=1e-3, l1_ratio=0).fit(x, y)
    assert (ridge.coef_ != 0).tolist() == [[True, False] * 3, [False, True] * 3]
    assert rr.DetectableClassifier("cluster", alpha=1e-3, n_clusters=3).fit(x, y).coef_.shape == (
        3,
        6,
    )


@pytest.mark.parametrize(("link", "combine"), [("logit", None), ("cloglog", rr.copulas.Gumbel(2))])
def test_the_lasso_gives_components_exact_zeros_and_no_p_values(link, combine):
    X, y, _ = two_causes()
    X = X.with_columns(noise=np.random.default_rng(5).normal(size=len(y)))
    model = rr.DetectableClassifier(2, link, combine, alpha=4e-3).fit(X, y)
    assert not model.coef_[:, 3].any()
    assert sorted(np.abs(model.coef_).argmax(axis=1)) == [0, 1]
    assert "p-value" not in model.summary().to_frame().columns
    path = model.path(X, y, alphas=[1.0, 4e-3, 1e-3])
    assert not path.coef[0].any()
    assert path.log_likelihood[1] == pytest.approx(model.log_likelihood_, abs=0.1)


def test_a_path_starts_where_the_first_slope_enters():
    path = rr.DetectableClassifier().path(*one_cause(), alphas=50)
    assert [np.count_nonzero(coef) for coef in path.coef[[0, 1, -1]]] == [0, 1, 3]
    assert (np.diff(path.log_likelihood) > 0).all()


@pytest.mark.parametrize("parameters", [{}, {"alpha": 0.01}, {"groups": {"a": [0, 2], "b": [1]}}])
def test_sparse_input_gives_the_dense_fit(parameters):
    X, y, _ = two_causes(3_000)
    x = X.to_numpy() * (np.abs(X.to_numpy()) > 1)
    dense = rr.DetectableClassifier(**parameters).fit(x, y)
    thin = rr.DetectableClassifier(**parameters).fit(sparse.csc_matrix(x), y)
    np.testing.assert_allclose(thin.coef_, dense.coef_, atol=1e-6)
    np.testing.assert_allclose(thin.coef_se_, dense.coef_se_, rtol=1e-5)
    np.testing.assert_allclose(
        thin.predict_proba(sparse.csr_array(x)), dense.predict_proba(x), atol=1e-6
    )


def test_a_sparse_table_too_large_to_be_dense():
    rng = np.random.default_rng(0)
    signal = (rng.random(100_000) < 0.05).astype(float)
    x = sparse.random_array((100_000, 40_000), density=5e-5, rng=rng)
    x = sparse.hstack([sparse.csr_array(signal[:, None]), x])
    y = rng.random(100_000) < special.expit(-3 + 3 * signal)
    model = rr.DetectableClassifier(alpha=0.02).fit(x, y)
    assert np.flatnonzero(model.coef_).tolist() == [0]


def test_an_offset_joins_every_score():
    X, y, _ = two_causes(4_000)
    offset = 0.7 * X["c"].to_numpy() + 2
    plain = rr.DetectableClassifier(GROUPS).fit(X, y)
    moved = rr.DetectableClassifier(GROUPS).fit(X, y, offset=offset)
    np.testing.assert_allclose(moved.coef_[:, 2], plain.coef_[:, 2] - 0.7, atol=1e-6)
    np.testing.assert_allclose(moved.predict_proba(X, offset), plain.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"groups": 0}, "groups must be"),
        ({"groups": [["a"], ["b"]]}, "groups must be"),
        ({"groups": {"x": ["A"]}}, "Did you mean 'a'"),
        ({"groups": 1_000}, "limit is 64"),
        ({"alpha": -1}, "alpha must be"),
        ({"prevalence": 4.7}, "prevalence must be"),
        ({"groups": 2, "bias_reduction": True}, "one group"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(rr.InputError, match=message):
        rr.DetectableClassifier(**parameters).fit(*two_causes(500)[:2])
