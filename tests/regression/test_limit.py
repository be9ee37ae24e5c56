"""A classifier beside its imbalance limit."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import rareratio as rr
from rareratio import copulas, links

GROUPS = {"left": [0], "right": [1]}


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    background = rng.uniform(-2, 2, (1_500, 2))
    intensity = np.exp(1.5 * background[:, 0]) + np.exp(-1.5 * background[:, 1])
    return background[rng.choice(1_500, 300, p=intensity / intensity.sum())], background


def grown(classifier, samples, copies):
    """The fit to the same events and so many copies of the background."""
    X, y = rr.stack(target=samples[0], source=samples[1])
    return classifier.fit(X, y, sample_weight=np.where(y, 1.0, copies))


@pytest.mark.parametrize(
    ("link", "groups", "combine", "q"),
    [
        ("logit", 1, None, 1),
        ("cloglog", 1, None, 1),
        ("logit", GROUPS, None, 1),
        ("cloglog", GROUPS, None, 1),
        ("logit", GROUPS, copulas.Joe(2), 1),
        (links.TLogistic(1.5), 1, None, 1.5),
        ("cauchit", 1, None, 2),
        (links.GEV(0.25), GROUPS, copulas.Gumbel(1.5), 1.25),
    ],
    ids=str,
)
def test_fits_converge_to_the_point_process_as_the_background_grows(
    samples, link, groups, combine, q
):
    events, background = samples
    process = rr.PointProcess(groups, combine, q, alpha=0)
    process.fit_samples(target=events, source=background)
    errors = []
    for copies in (10, 100, 1_000):
        classifier = grown(rr.DetectableClassifier(groups, link, combine), samples, copies)
        expected = classifier.predict_risk(background) * (copies * len(background) + len(events))
        errors.append(np.abs(expected / process.predict_intensity(background) - 1).max())
    assert errors[2] < errors[1] / 5 < errors[0] / 25
    assert errors[2] < 5e-3
    limit = classifier.limit(background)
    assert_allclose(limit.coef_, process.coef_, rtol=5e-3)
    assert_allclose(limit.intercept_, process.intercept_, rtol=5e-3)
    assert_allclose(limit.predict(background), process.predict(background), rtol=5e-3)
    assert_allclose(limit.attribution(background), process.attribution(background), atol=5e-3)


def test_the_logit_keeps_its_slopes_and_errors_in_the_limit(samples):
    classifier = grown(rr.DetectableClassifier(GROUPS), samples, 10)
    limit = classifier.limit(samples[1])
    assert_allclose(limit.coef_, classifier.coef_)
    assert_allclose(limit.coef_se_, classifier.coef_se_)
    assert limit.predict(samples[1]).mean() == pytest.approx(1)
    assert limit.groups == {"left": ["x0"], "right": ["x1"]}


def test_the_distance_is_reported_and_falls_as_events_get_rare(samples):
    background = samples[1]
    common, rare = (grown(rr.DetectableClassifier(), samples, copies) for copies in (0.3, 100))
    assert "not rare enough" in common.limit(background).summary().warnings[0]
    summary = rare.limit(background).summary()
    assert not summary.warnings
    risk = rare.predict_risk(background)
    assert summary.facts["largest relative error"] == pytest.approx((risk / (1 - risk)).max())
    assert summary.facts["total variation"] < 2e-3


def test_a_given_prevalence_sets_the_scale_of_the_limit(samples):
    limit = grown(rr.DetectableClassifier(prevalence=1e-4), samples, 1).limit(samples[1])
    assert limit.summary().facts["one event in"] == pytest.approx(1e4, rel=0.1)
    assert limit.predict_intensity(samples[1]).mean() == pytest.approx(300, rel=0.1)


def test_p17_a_degenerate_limit_is_explained(samples):
    with pytest.raises(rr.InputError, match=r"degenerate.*Gumbel"):
        grown(rr.DetectableClassifier(GROUPS, "probit"), samples, 10).limit(samples[1])
    single = grown(rr.DetectableClassifier(1, "probit"), samples, 10).limit(samples[1])
    assert single.distance_["total variation"] < 0.15


def test_the_limit_of_a_searched_model_keeps_its_curves():
    rng = np.random.default_rng(1)
    X = pl.DataFrame({"dose": rng.lognormal(size=4_000), "site": rng.choice(["a", "b"], 4_000)})
    y = rng.random(4_000) < 0.05 * np.exp(-(np.log(X["dose"].to_numpy()) ** 2))
    classifier = rr.DetectableClassifierCV(max_groups=1).fit(X, y)
    limit, odds = classifier.limit(X), np.exp(classifier.decision_function(X))
    assert_allclose(limit.predict(X), odds / odds.mean(), rtol=1e-6)
    assert limit.response_curve("dose")["ratio"].argmax() < 10


@pytest.mark.parametrize(
    ("combine", "stable"),
    [
        (copulas.Gumbel(2), True),
        (copulas.Galambos(1), True),
        (copulas.HuslerReiss(0.7), True),
        (copulas.Clayton(2), False),
    ],
    ids=repr,
)
def test_max_stability_is_stability_under_a_change_of_resolution(combine, stable):
    rng = np.random.default_rng(0)
    X, area = rng.normal(size=(1_000, 2)).repeat(4, axis=0), rng.uniform(0.2, 2, 4_000)
    y = rr.DetectableModel("cloglog", combine).simulate(X - 2 + np.log(area)[:, None])
    model = rr.DetectableClassifier(GROUPS, "cloglog", combine).fit(X, y, offset=np.log(area))
    in_any_cell = 1 - (1 - model.predict_risk(X, np.log(area))).reshape(-1, 4).prod(axis=1)
    merged = model.predict_risk(X[::4], np.log(area.reshape(-1, 4).sum(axis=1)))
    gap = np.abs(merged - in_any_cell).max()
    assert gap < 1e-12 if stable else gap > 1e-2
