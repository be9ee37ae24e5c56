"""Variance control, exact balance and target means."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import rareratio as rr

RNG = np.random.default_rng(0)
SOURCE, TARGET = RNG.normal(size=(2000, 3)), RNG.normal([0.8, -0.3, 0], 1, (1500, 3))


@pytest.fixture(scope="module")
def c():
    return rr.compare(source=SOURCE, target=TARGET)


@pytest.mark.parametrize(
    ("method", "value", "formula"),
    [
        ("clip", 3, lambda w: np.minimum(w, 3)),
        ("flatten", 0.5, np.sqrt),
        ("relative", 0.2, lambda w: w / (0.2 * w + 0.8)),
    ],
)
def test_an_adjustment_follows_its_formula_and_shows_its_cost(c, method, value, formula):
    adjusted, expected = getattr(c, method)(value), formula(c.weights)
    assert adjusted.weights == pytest.approx(expected / expected.mean())
    cost = adjusted.summary().tables["adjustment"]
    assert cost["weights"].tolist() == ["as fitted", f"{method}({value})"]
    assert np.diff(cost["effective_sample_size"]) > 0
    assert np.diff(cost["worst_smd"]) > 0


@pytest.mark.parametrize("size", [1200, 1900, 2000])
def test_trimming_reaches_the_effective_sample_size(c, size):
    assert c.trim(size).effective_sample_size == pytest.approx(size, rel=2e-4)


def test_trimming_leaves_weights_that_are_even_enough(c):
    assert np.array_equal(c.trim(10).weights, c.weights)


@pytest.mark.parametrize(
    ("method", "value"), [("clip", 0), ("flatten", 2), ("relative", 1), ("trim", 2001)]
)
def test_adjustments_refuse_values_out_of_range(c, method, value):
    with pytest.raises(rr.InputError, match="must be a number in"):
        getattr(c, method)(value)


def test_matching_means_is_an_exact_exponential_tilt(c):
    weights = c.flatten(0.5).match_means(["x0", "x2"]).weights
    gaps = weights @ SOURCE / len(SOURCE) - TARGET.mean(axis=0)
    assert np.abs(gaps[[0, 2]]).max() < 1e-6 < abs(gaps[1])
    design, tilt = np.c_[np.ones(2000), SOURCE[:, [0, 2]]], np.log(weights / np.sqrt(c.weights))
    assert design @ np.linalg.lstsq(design, tilt)[0] == pytest.approx(tilt, abs=1e-9)


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
def test_levels_are_matched_unless_the_source_lacks_one():
    def table(levels):
        return pl.DataFrame({"kind": RNG.choice(list(levels), 300), "x": RNG.normal(size=300)})

    source, target = table("abc"), table("aabbbc")
    assert rr.compare(source=source, target=target).match_means().balance["smd_after"].max() == 0
    with pytest.raises(rr.InputError, match=r"No weights give .*kind=d"):
        rr.compare(source=source, target=table("abcd")).match_means("kind")


def test_the_plain_mean_is_the_weighted_mean_with_a_wider_interval(c):
    values = SOURCE[:, 0] ** 2 + np.random.default_rng(1).normal(size=2000)
    plain, robust = c.mean(values, doubly_robust=False), c.mean(values)
    assert plain.estimate == pytest.approx(np.average(values, weights=c.weights))
    assert plain.low <= robust.low < 1.64 < robust.high <= plain.high
    assert robust.low < c.mean(values, level=0.5).low


def test_the_model_repairs_wrong_weights(c):
    values = 2 * SOURCE[:, 0] + SOURCE[:, 1] ** 2
    truth, unweighted = np.mean(2 * TARGET[:, 0] + TARGET[:, 1] ** 2), c.flatten(0)
    assert unweighted.mean(values).estimate == pytest.approx(truth, abs=0.03)
    plain = unweighted.mean(values, doubly_robust=False)
    assert plain.estimate < truth - 1 < truth < plain.high


def test_the_error_of_a_columns_own_mean_is_the_targets(c):
    expected = np.sqrt(1 / 1500 + c.uncovered**2)
    assert c.mean(SOURCE[:, 0]).standard_error == pytest.approx(expected, rel=0.1)


def test_means_follow_the_units_of_the_values(c):
    values = SOURCE[:, 0] + np.random.default_rng(1).normal(size=2000)
    assert c.mean(1e9 + 1e3 * values).low == pytest.approx(1e9 + 1e3 * c.mean(values).low, abs=0.1)


def test_rates_get_intervals_within_zero_and_one(c):
    rare = c.mean(np.random.default_rng(1).random(2000) < expit(SOURCE[:, 0] - 7))
    assert 0 <= rare.low < expit(TARGET[:, 0] - 7).mean() < rare.high < 0.05
    never = c.mean(np.zeros(2000))
    assert never.low == never.estimate == 0 < never.high < 0.01


def test_the_model_finds_a_box_that_splines_miss(c):
    source, target = ((x[:, 0] > 0.7) & (x[:, 1] < 0) & (x[:, 2] > 0) for x in (SOURCE, TARGET))
    assert c.flatten(0).mean(source).estimate == pytest.approx(target.mean(), abs=0.01)
