"""Weights for published margins, against R's survey package and planted answers."""

import numpy as np
import polars as pl
import pytest

import rareratio as rr

ROW = np.arange(240)
AGE = 20 + (ROW * 37) % 53
SAMPLE = pl.DataFrame(
    {
        "sex": np.where(ROW % 3 == 0, "f", "m"),
        "region": np.array(["north", "south", "west"])[ROW % 7 % 3],
        "age": AGE,
    }
)
DESIGN, SPEND = 1 + (ROW % 5) / 2, (ROW * 11) % 29 + (AGE - 20) / 4 + 3 * (ROW % 3 == 0)
MARGINS = {
    "sex": {"f": 0.51, "m": 0.49},
    "region": {"north": 25, "south": 30, "west": 45},
    "age": 49,
}


@pytest.mark.parametrize(
    ("cap", "first_weights", "mean", "error"),
    [
        (None, [0.2922292622, 0.6700968347, 1.0550408766, 0.7876278285], 22.3703345688, 0.65151),
        (1.8, [0.2421147270, 0.6495156065, 1.5640141302, 0.7197041190], 23.1449235817, 0.69414),
    ],
)
def test_it_agrees_with_the_survey_package(cap, first_weights, mean, error):
    """survey 4.5: ``calibrate(calfun = "raking", bounds = c(-Inf, cap))``, then ``svymean``."""
    raked = rr.rake(source=SAMPLE, margins=MARGINS, source_weight=DESIGN, cap=cap)
    assert raked.weights[:4] == pytest.approx(first_weights, abs=1e-7)
    assert raked.balance["weighted"] == pytest.approx(raked.balance["target"], abs=1e-7)
    assert raked.mean(SPEND).estimate == pytest.approx(mean, abs=1e-7)
    # survey takes no degrees of freedom off for the margins.
    assert error < raked.mean(SPEND).standard_error < 1.015 * error


@pytest.mark.parametrize("gaps", [2, 30])
def test_a_row_with_a_gap_is_left_out_of_that_margin(gaps):
    sex, age = (SAMPLE[name].clone().scatter(range(gaps), None) for name in ("sex", "age"))
    weights = rr.rake(SAMPLE.with_columns(sex, age), MARGINS).weights[gaps:]
    assert np.average(sex[gaps:] == "f", weights=weights) == pytest.approx(0.51, abs=1e-7)
    assert np.average(age[gaps:], weights=weights) == pytest.approx(49, abs=1e-6)


def test_unlisted_levels_share_what_is_left_and_codes_are_levels():
    weights = rr.rake(np.c_[ROW % 4, AGE], {0: {3: 0.55}}).weights
    assert weights == pytest.approx(np.where(ROW % 4 == 3, 2.2, 0.6))


@pytest.mark.parametrize(
    ("margins", "cap", "message"),
    [
        (MARGINS | {"age": 90}, None, "'age' a mean of 90"),
        (MARGINS, 1.1, "at most 1.1 give .*'sex=f' a share of 0.51"),
        ({"sex": {"f": 0.5, "m": 0.4, "x": 0.1}}, None, "'sex' lists 'x', which no row has"),
        ({"sex": {"f": 51}}, None, "leaves nothing for 'm'"),
        ({"sex": {"f": 0.4, "m": 0.4}}, None, "add up to 0.8"),
        ({"sex": 0.4}, None, "share for each"),
        ({"agee": 45}, None, "Did you mean 'age'"),
        (["age"], None, "must map columns"),
    ],
)
def test_margins_that_cannot_be_met_are_named(margins, cap, message):
    with pytest.raises(rr.InputError, match=message):
        rr.rake(SAMPLE, margins, cap=cap)


def test_copies_clusters_and_counts_are_what_they_stand_for():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    values, person = x[:, 0] + rng.normal(size=200), np.arange(200).repeat(rng.integers(2, 5, 200))
    counts, margins = np.bincount(person), {0: 0.3}
    once = rr.rake(x, margins, source_weight=counts).mean(values)
    visits = x[person] + 1e-6 * rng.normal(size=(len(person), 3))
    for raked in (rr.rake(x[person], margins), rr.rake(visits, margins, source_cluster=person)):
        mean = raked.mean(values[person])
        assert mean.estimate == pytest.approx(once.estimate, abs=1e-5)
        assert mean.standard_error == pytest.approx(once.standard_error, rel=0.02)
    counted = rr.rake(x, margins, source_weight=counts, weight_type="counts").mean(values)
    written_out = rr.rake(visits, margins).mean(values[person])
    assert counted.standard_error == pytest.approx(written_out.standard_error, rel=0.02)


def test_respondents_are_raked_again():
    values = np.where((AGE > 50) & (ROW % 2 == 0), np.nan, AGE)
    assert rr.rake(SAMPLE, MARGINS).mean(values).estimate == pytest.approx(49)


def test_match_means_honours_the_means_that_it_is_given():
    c = rr.compare(source=SAMPLE, target=SAMPLE[::2], estimator=rr.LogisticRatio("linear"))
    weights = c.match_means({"age": 40, "sex": {"f": 0.6}}).weights
    assert weights @ np.c_[AGE, ROW % 3 == 0] / 240 == pytest.approx([40, 0.6])
