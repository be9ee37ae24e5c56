"""Outcomes as people code them, separation, few events, down-sampling and weights."""

import numpy as np
import polars as pl
import pytest
from scipy import special

import rareratio as rr
from tests.regression.simulated import GROUPS, one_cause, two_causes

BOTH = pytest.mark.parametrize("kind", [rr.DetectableClassifier, rr.DetectableClassifierCV])


@BOTH
@pytest.mark.parametrize(
    ("no", "yes"), [(False, True), (0, 1), ("no", "yes"), ("No", "Yes"), ("ok", "fraud"), (2, 1)]
)
def test_the_event_is_found_and_the_columns_keep_their_order(kind, no, yes):
    x, y = one_cause(400)
    model = kind().fit(x, np.where(y, yes, no))
    assert model.event_ == yes
    assert repr(yes) in str(model.summary())
    assert model.classes_.tolist() == sorted([no, yes])
    risk = model.predict_proba(x)[:, sorted([no, yes]).index(yes)]
    np.testing.assert_allclose(risk, kind().fit(x, y).predict_proba(x)[:, 1])


def test_yes_is_the_event_even_when_common_unless_another_is_named():
    x, y = one_cause(400)
    labels = np.where(y, "no", "yes")
    assert rr.DetectableClassifier().fit(x, labels).event_ == "yes"
    named = rr.DetectableClassifier(link="cloglog", event="no").fit(x, labels)
    np.testing.assert_allclose(named.coef_, rr.DetectableClassifier(link="cloglog").fit(x, y).coef_)


@BOTH
@pytest.mark.parametrize(("y", "found"), [(["ok"] * 6, "'ok'"), (list("abcabc"), "'a', 'b', 'c'")])
def test_no_events_or_three_classes_list_the_values(kind, y, found):
    with pytest.raises(rr.InputError, match=found):
        kind().fit(np.arange(6.0)[:, None], y)


@pytest.mark.parametrize("n_events", [1, 3])
@pytest.mark.parametrize(
    "model", [rr.DetectableClassifier(), rr.DetectableClassifier(2), rr.DetectableClassifierCV()]
)
def test_too_few_events_give_finite_estimates_and_a_warning(model, n_events):
    x = np.random.default_rng(0).normal(size=(200, 5))
    with pytest.warns(rr.RareRatioWarning) as caught:
        model.fit(x, np.arange(200) < n_events)
    assert any("cannot support" in str(warning.message) for warning in caught)
    assert np.abs(model.coef_).max() < 50
    assert np.isfinite(model.predict_proba(x)).all()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit", "loglog"])
@pytest.mark.parametrize("n_rows", [500, 60_000])
def test_a_column_without_events_is_named_and_gets_a_finite_slope(link, n_rows):
    x, y = one_cause(n_rows, intercept=-1)
    frame = pl.DataFrame(x, schema=["a", "b", "c"]).with_columns(safe=(y == 0) & (x[:, 2] > 1.5))
    with pytest.warns(rr.RareRatioWarning, match="Separation: 'safe' can"):
        model = rr.DetectableClassifier(link=link).fit(frame, y)
    assert model.record_.bias_reduced
    assert len(model.summary().warnings) == 1
    assert 0 < model.predict_risk(frame.filter("safe")).mean() < 2 / frame["safe"].sum()


def test_firth_on_a_two_by_two_table_adds_a_half_to_each_cell():
    x, y = np.repeat([0.0, 0, 1], [12, 5, 9])[:, None], np.repeat([0, 1, 0], [12, 5, 9])
    with pytest.warns(rr.RareRatioWarning, match="Separation"):
        model = rr.DetectableClassifier().fit(x, y)
    np.testing.assert_allclose(model.predict_risk([[0], [1]]), [5.5 / 18, 0.5 / 10], rtol=1e-4)


def test_twenty_separable_tables_converge():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(76, 22))
        y = x @ rng.normal(size=22) > 0
        with pytest.warns(rr.RareRatioWarning, match="Separation") as caught:
            model = rr.DetectableClassifier().fit(x, y)
        assert not any("converge" in str(warning.message) for warning in caught)
        design, risk = np.column_stack([np.ones(76), x]), model.predict_risk(x)
        root = design * np.sqrt(risk * (1 - risk))[:, None]
        leverage = np.diag(root @ np.linalg.pinv(root))
        assert np.abs(design.T @ (y - risk + leverage * (0.5 - risk))).max() < 1e-3


def test_separable_components_stay_finite():
    x = np.random.default_rng(0).normal(size=(600, 2))
    y = (x[:, 0] > 1.3) | (x[:, 1] < -1.3)
    with pytest.warns(rr.RareRatioWarning, match="Separation"):
        model = rr.DetectableClassifier(groups=2).fit(x, y)
    assert np.abs(model.coef_).max() < 100
    assert model.score(x, y) > 0.99


@pytest.mark.parametrize("link", ["logit", "cloglog", "probit"])
@pytest.mark.parametrize("combine", [None, rr.copulas.Clayton(2.0)])
def test_prevalence_calibrates_a_down_sampled_fit(link, combine):
    X, _, z = two_causes(60_000)
    truth = rr.DetectableModel(link, combine).prob(z / (2 if link == "probit" else 1))
    rng = np.random.default_rng(1)
    y = rng.random(len(z)) < truth
    kept = y | (rng.random(len(y)) < 0.06)
    model = rr.DetectableClassifier(GROUPS, link, combine, prevalence=y.mean())
    risk = model.fit(X.filter(kept), y[kept]).predict_risk(X)
    assert risk.mean() == pytest.approx(y.mean(), rel=0.05)
    assert np.abs(risk - truth).mean() < 0.1 * truth.mean()


def test_under_the_logit_prevalence_moves_only_the_intercept_even_with_firth():
    x, y = one_cause(300)
    plain = rr.DetectableClassifier(bias_reduction=True).fit(x, y)
    moved = rr.DetectableClassifier(bias_reduction=True, prevalence=0.001).fit(x, y)
    shift = special.logit(0.001) - special.logit(y.mean())
    np.testing.assert_allclose(moved.coef_, plain.coef_, atol=1e-5)
    np.testing.assert_allclose(moved.intercept_, plain.intercept_ + shift, atol=1e-5)


def test_sampling_weights_get_errors_that_agree_with_a_bootstrap():
    x, y = one_cause(1_500)
    weight = np.random.default_rng(1).lognormal(1, 0.7, len(y))
    model = rr.DetectableClassifier().fit(x, y, weight)
    spread = model.bootstrap(x, y, weight, n_resamples=400).coef.std(axis=0)[:, 1:]
    # 400 resamples leave about 4% of noise in a standard deviation.
    np.testing.assert_allclose(model.coef_se_, spread, rtol=0.15)
    as_counts = rr.DetectableClassifier(weight_type="counts").fit(x, y, weight)
    np.testing.assert_allclose(as_counts.coef_, model.coef_)
    assert (as_counts.coef_se_ < 0.6 * model.coef_se_).all()


@pytest.mark.parametrize("covariance", ["observed", "expected", "sandwich"])
def test_counts_are_the_same_as_repeated_rows(covariance):
    x, y = one_cause(300)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    model = rr.DetectableClassifier(link="probit", weight_type="counts", covariance=covariance)
    errors = model.fit(x, y, counts).coef_se_
    repeated = model.fit(x.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(errors, repeated.coef_se_, rtol=1e-5)


@pytest.mark.filterwarnings("error::rareratio.RareRatioWarning")
@pytest.mark.parametrize("value", [1e4, 987_654, 1e9])
def test_one_wild_value_is_not_separation(value):
    x, y = one_cause()
    row = np.flatnonzero(y)[0]
    without = rr.DetectableClassifier().fit(np.delete(x, row, axis=0), np.delete(y, row))
    x[row, 0] = value
    np.testing.assert_allclose(rr.DetectableClassifier().fit(x, y).coef_, without.coef_, atol=1e-3)


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
@pytest.mark.parametrize("groups", [1, 2])
def test_weights_that_sum_to_one_do_not_strengthen_the_safeguards(groups):
    x = np.random.default_rng(0).normal(size=(300, 2))
    y = (x[:, 0] > 1) | ((x[:, 1] > 1) & (groups == 2))
    plain, scaled = (rr.DetectableClassifier(groups).fit(x, y, w) for w in (None, 1 / 300))
    np.testing.assert_allclose(scaled.coef_, plain.coef_, atol=1e-2)


def test_firth_gives_rare_categories_half_an_event_more():
    """With one category as the only column, the bias-reduced risk is (events + 1/2) / (n + 1)."""
    sizes, events = np.array([500, 1, 2, 3, 1, 40]), np.array([20, 0, 0, 3, 1, 0])
    table = pl.DataFrame({"level": np.repeat(list("abcdef"), sizes)})
    y = np.concatenate([np.arange(n) < k for n, k in zip(sizes, events, strict=True)])
    model = rr.DetectableClassifier(bias_reduction=True).fit(table, y)
    risks = model.predict_risk(pl.DataFrame({"level": list("abcdef")}))
    np.testing.assert_allclose(risks, (events + 0.5) / (sizes + 1), rtol=1e-4)
