"""Codes like -9999, gaps that are too few to estimate, and numbers in two roundings."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import RFE, SelectFromModel

import rareratio as rr
from rareratio.report import leaks
from rareratio.report.plots.binning import group_rows

pytestmark = pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
BY_IMPORTANCE = {"importance_getter": "feature_importances_"}
LEAST = float(np.finfo("f4").min)


def windy(n_rows=3_000):
    rng = np.random.default_rng(0)
    wind = rng.normal(90, 20, n_rows).round()
    return wind, rng.logistic(size=n_rows) < -5 + 0.03 * wind


def special_of(values, **options):
    y = np.arange(len(values)) % 7 == 0
    model = rr.DetectableClassifier().fit(pl.DataFrame({"v": values}), y, **options)
    return set(model.encoder_.columns[0].special)


@pytest.mark.parametrize("every", [25, 2])
@pytest.mark.parametrize("code", [-9999, -200, 999, 99999, -999.9, LEAST, 9.96921e36])
def test_a_code_is_a_gap_of_its_own_and_is_named(code, every):
    wind, y = windy()
    coded, gappy = (np.where(np.arange(3_000) % every, wind, v)[:, None] for v in (code, np.nan))
    with pytest.warns(rr.RareRatioWarning, match=f"'x0' has .* in {3_000 // every:,} of its rows"):
        model = rr.DetectableClassifier().fit(coded, y)
    assert_allclose(model.coef_, rr.DetectableClassifier().fit(gappy, y).coef_)
    assert model.coef_[0, 0] == pytest.approx(0.03, abs=0.008)
    assert f"special value {code:.7g}" in str(model.summary().tables["columns"]["note"])
    with warnings.catch_warnings(action="error"):
        assert_allclose(model.predict_risk(np.float32(coded)), model.predict_risk(coded), 1e-6)


def test_each_code_and_a_plain_gap_keep_their_own_risks():
    (wind, y), rows = windy(), np.arange(3_000)
    marks, rates = [-9999, 998, 999, np.nan], [0.5, 0.1, 0.25, 0.05]
    for k, (mark, rate) in enumerate(zip(marks, rates, strict=True)):
        wind[rows % 15 == k], y[rows % 15 == k] = mark, np.arange(200) < 200 * rate
    model = rr.DetectableClassifier().fit(wind[:, None], y)
    assert_allclose(model.predict_risk(np.array(marks)[:, None]), rates, atol=1e-3)


@pytest.mark.parametrize(
    ("law", "code"),
    [
        (lambda rng: rng.integers(1, 6, 2_000), 99),
        (lambda rng: rng.integers(0, 2, 2_000), -9999),
        (lambda rng: rng.lognormal(5.3, 0.8, 2_000).round(), -200),
        (lambda rng: 1e-9 * rng.normal(size=2_000), -1.234567891e-6),
    ],
    ids=["a scale of five", "no and yes", "skewed, and wider than the gap", "in other units"],
)
def test_codes_are_found_in_columns_of_any_shape(law, code):
    values = law(np.random.default_rng(0)).astype(float)
    assert special_of(np.where(np.arange(2_000) % 10, values, code)) == {code}


@pytest.mark.parametrize(
    "law",
    [
        lambda rng: rng.standard_cauchy(2_000).round(),
        lambda rng: rng.zipf(1.8, 2_000),
        lambda rng: rng.lognormal(0, 3, 200).repeat(10),
        lambda rng: rng.normal(500, 5, 2_000) * (rng.random(2_000) < 0.8),
        lambda rng: rng.choice([0, 1, 10, 1_000], 2_000),
        lambda rng: rng.choice([*range(1, 9), 24], 2_000),
        lambda rng: rng.lognormal(3, 1, 2_000).clip(max=60),
        lambda rng: np.array([float(f"{v:.1g}") for v in rng.lognormal(5, 2, 2_000)]),
    ],
    ids=["Cauchy", "Zipf", "copies", "zeros", "doses", "grades", "capped", "round guesses"],
)
def test_real_values_are_left_alone(law):
    assert not set().union(*(special_of(law(np.random.default_rng(seed))) for seed in range(5)))


def test_counts_and_zero_weights_find_the_codes_that_their_rows_would():
    values = np.append(np.linspace(10, 20, 300), -200)
    for count, found in [(0, set()), (1, set()), (30, {-200})]:
        weight = np.append(np.ones(300), count)
        model = rr.DetectableClassifier(weight_type="counts")
        model.fit(values[:, None], np.arange(301) % 3 == 0, weight)
        assert set(model.encoder_.columns[0].special) == found


def test_a_placeholder_date_is_a_code():
    days = np.datetime64("2020-01-01") + np.random.default_rng(0).integers(0, 900, 1_000)
    days[::20] = np.datetime64("1900-01-01")
    model = rr.DetectableClassifier().fit(pl.DataFrame({"day": days}), np.arange(1_000) % 3 == 0)
    assert list(model.term_names_) == ["day", "day=1900-01-01"]


@pytest.mark.parametrize("code", [-9999.0, LEAST, float(np.finfo(float).min)])
def test_a_raster_s_code_does_not_spoil_maxent(code):
    rng = np.random.default_rng(0)
    land = rng.normal([15, 900], [5, 200], (2_000, 2))
    liking = np.exp(-(((land[:, 0] - 20) / 3) ** 2) / 2)
    seen, coded = land[rng.choice(2_000, 200, p=liking / liking.sum())], land.copy()
    coded[:40, 0] = code
    models = (rr.MaxEnt().fit_samples(target=seen, source=source) for source in (land, coded))
    clean, found = (
        rr.presence_auc(presence=model.predict(seen), background=model.predict(land))
        for model in models
    )
    assert found > clean - 0.01 > 0.75


@pytest.mark.parametrize("n_rows", [1, 4, 12])
@pytest.mark.parametrize(("column", "mark"), [("year", np.nan), ("year", -9999), ("ward", None)])
def test_a_few_gaps_among_survivors_do_not_set_the_risk_of_later_gaps(column, mark, n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"speed": rng.normal(size=5_000), "year": rng.normal(1995, 5, 5_000)})
    X["ward"], y = rng.choice(["a", "b"], 5_000), rng.logistic(size=5_000) < -4.5 + 2 * X.speed
    X.loc[X.speed[~y].nsmallest(n_rows).index, column] = mark
    model = rr.DetectableClassifier().fit(X, y)
    with warnings.catch_warnings(action="error"):
        model.predict_risk(X)
    with pytest.warns(rr.RareRatioWarning, match=f"'{column}' has .* in 5,000 rows, unseen"):
        risk = model.predict_risk(X.assign(**{column: mark}))
    assert risk.mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize(
    "rounded",
    [np.float32, lambda x: x * 0.1 * 10, lambda x: np.float32(x).astype(float).round(7)],
    ids=["single precision", "arithmetic", "printed from single precision"],
)
def test_rounding_is_no_shift(rounded):
    rng = np.random.default_rng(0)
    source = np.column_stack(
        [
            rng.normal(37, 0.5, 600).round(1),
            rng.normal(size=600),
            np.full(600, 0.7),
            rng.choice([0.1, 0.3], 600),
        ]
    )
    c = rr.compare(source=source, target=rounded(source))
    assert (c.uncovered, c.warnings) == (0, ())
    assert c.weights.std() < 0.1
    assert c.balance["distance_before"].max() < 0.005


def test_rounding_makes_no_level_no_bin_and_no_leak():
    source = pl.DataFrame({"dose": [0.1, 0.3] * 100})
    target = source.cast(pl.Float32)
    model = rr.LogisticRatio(categorical="dose").fit_samples(target=target, source=source)
    assert model.encoder_.columns[0].levels == ("0.1", "0.3")
    assert group_rows([source, target], "dose", 10).names == ["0.1", "0.3"]
    assert leaks.between_samples(source, target, "them") == []


def test_close_values_that_really_differ_stay_apart():
    seconds = 1.7e9 + np.random.default_rng(0).normal(0, 30, (500, 1))
    for X in (seconds, seconds.round(), 1.7e9 + (seconds > 1.7e9)):
        encoder = rr.DetectableClassifier().fit(X, np.arange(500) % 3 == 0).encoder_
        assert np.array_equal(encoder.transform(X), X)


@pytest.mark.parametrize(
    ("selector", "form"),
    [
        (RFE(rr.DetectableClassifier(), n_features_to_select=2), pd.DataFrame),
        (SelectFromModel(rr.DetectableClassifier()), np.asarray),
        (SelectFromModel(rr.DetectableClassifier(), **BY_IMPORTANCE), pd.DataFrame),
        (SelectFromModel(rr.DetectableClassifierCV(), **BY_IMPORTANCE), pd.DataFrame),
    ],
)
def test_scikit_learn_selects_columns_of_a_table_with_gaps(selector, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2_000, 5))
    y = rng.logistic(size=2_000) < X[:, 2] - X[:, 4] - 2
    X[:, :3][rng.random((2_000, 3)) < 0.05] = np.nan
    assert selector.fit(form(X), y).get_support(indices=True).tolist() == [2, 4]
    assert selector.estimator_.coef_.shape[1] == len(selector.estimator_.term_names_)


@pytest.mark.parametrize(
    ("value", "is_code"), [(9999, True), (99, True), (9, False), (9876, False)]
)
def test_a_lone_value_is_a_code_only_if_it_is_customary_and_very_far(value, is_code):
    values = np.append(np.random.default_rng(0).normal(2, 0.5, 999), value)
    assert bool(special_of(values)) == is_code
