"""What `compare` reports, against planted answers and plain twins."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

import rareratio as rr
from tests import shared


def mixed(seed, n, shift):
    rng = np.random.default_rng(seed)
    chances = np.array([0.5 - 0.3 * shift, 0.3, 0.2 + 0.3 * shift])
    return pl.DataFrame(
        {
            "age": rng.normal(40 + 6 * shift, 10, n),
            "plan": rng.choice(["basic", "plus", "pro"], n, p=chances),
            "noise": rng.exponential(size=n),
            "income": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n)),
        }
    )


SOURCE, TARGET = mixed(0, 3000, 0), mixed(1, 2000, 1)


@pytest.fixture(scope="module")
def c():
    return rr.compare(source=SOURCE, target=TARGET)


def row(table, column):
    return next(record for record in table.to_dict() if record["column"] == column)


@pytest.mark.parametrize("name", ["age", "income"])
def test_balance_of_a_number_matches_plain_twins(c, name):
    source, target = SOURCE[name].to_numpy(), TARGET[name].drop_nans().to_numpy()
    weights, source = c.weights[~np.isnan(source)], source[~np.isnan(source)]
    found, mean = row(c.balance, name), np.average(source, weights=weights)
    scale = np.sqrt((source.var() + target.var()) / 2)
    assert found["smd_after"] >= abs(mean - target.mean()) / scale - 1e-3
    if not found["level"]:
        assert found["weighted"] == pytest.approx(mean)
        assert found["smd_before"] == pytest.approx(
            abs(source.mean() - target.mean()) / scale, 0.01
        )
    # Distribution functions are compared at percentiles, not at every value.
    exact = stats.ks_2samp(source, target).statistic
    assert found["distance_before"] == pytest.approx(exact, abs=0.005)
    apart = [weights @ (source <= v) / weights.sum() - np.mean(target <= v) for v in target]
    assert found["distance_after"] == pytest.approx(np.abs(apart).max(), abs=0.005)


def test_balance_of_a_category_is_total_variation(c):
    gaps = [
        (SOURCE["plan"] == v).mean() - (TARGET["plan"] == v).mean()
        for v in ("basic", "plus", "pro")
    ]
    found = row(c.balance, "plan")
    assert found["distance_before"] == pytest.approx(np.abs(gaps).sum() / 2, abs=1e-4)
    assert found["distance_after"] < found["distance_before"] / 5
    assert found["target"] == pytest.approx((TARGET["plan"] == found["level"]).mean())


def test_the_effective_sample_size_stands_beside_the_balance(c):
    assert c.effective_sample_size == pytest.approx(c.weights.sum() ** 2 / (c.weights**2).sum())
    assert f"{c.effective_sample_size:,.0f}" in c.balance.title


def test_drivers_are_the_shifted_columns(c):
    assert set(c.drivers["column"]) == {"age", "plan"}
    assert row(c.drivers, "age")["effect"] == pytest.approx(0.62, abs=0.1)


def test_a_changed_correlation_is_a_pair():
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(2, 1000, 4))
    target[:, 3] = 0.5 * target[:, 1] + np.sqrt(0.75) * target[:, 3]
    drivers = rr.compare(source=source, target=target, estimator=rr.LogisticRatio()).drivers
    assert (drivers["column"][0], drivers["with"][0]) == ("x1", "x3")


def test_divergences_of_two_normals():
    rng, shift = np.random.default_rng(0), 0.7
    c = rr.compare(source=rng.normal(size=(8000, 2)), target=rng.normal([shift, 0], 1, (5000, 2)))
    truth = np.array([shift**2 / 2, np.expm1(shift**2), 2 * stats.norm.cdf(shift / 2) - 1])
    table = c.divergences
    assert ((table["low"] < truth) & (truth < table["high"])).all()
    assert (table["high"] - table["low"] < 0.5 * truth).all()


def test_unusual_rows_are_found_by_position():
    target = TARGET.with_columns(TARGET["noise"].scatter(1234, 500.0))
    first = rr.compare(source=SOURCE, target=target).unusual.to_dict()[0]
    assert (first["row"], first["column"]) == (1234, "noise")


def test_it_shows_in_a_terminal_a_notebook_and_json():
    names = {"age": "<b>\x1b[2J"}
    c = rr.compare(source=SOURCE[:400].rename(names), target=TARGET[:400].rename(names))
    assert "\x1b" not in repr(c)
    assert "relation to the columns" in repr(c)
    assert "&lt;b&gt;" in c._repr_html_()
    assert json.loads(json.dumps(c.summary().to_dict(), allow_nan=False))["tables"]["balance"]


def test_dates_are_shown_as_dates():
    rng, start = np.random.default_rng(0), np.datetime64("2021-01-01")
    source, target = (pl.DataFrame({"day": start + rng.integers(0, n, 500)}) for n in (100, 200))
    with pytest.warns(rr.RareRatioWarning, match="'day'"):
        c = rr.compare(source=source, target=target)
    assert c.overlap["where"][0].startswith(">= 2021-04-1")
    assert c.balance["level"][0].startswith("2021-02")


@pytest.mark.parametrize(
    "name",
    [
        "LogisticRatio",
        "DirectKernelRatio",
        "IndirectKernelRatio",
        "KLIEP",
        "ULSIF",
        "ClassifierRatio",
        "PointProcess",
        "MaxEnt",
    ],
)
def test_any_estimator_can_be_cross_fitted(name):
    given, columns = getattr(rr, name)(), ["age", "plan"]
    c = rr.compare(source=SOURCE[:400, columns], target=TARGET[:400], estimator=given)
    assert (c.balance["smd_after"] < 0.6 * c.balance["smd_before"]).all()
    assert not hasattr(given, "encoder_")
    assert not np.allclose(c.weights, c.estimator.predict(SOURCE[:400]))


def test_units_and_column_order_do_not_matter(c):
    source, target = (t.with_columns(pl.col("age") * 1e9) for t in (SOURCE, TARGET))
    other = rr.compare(source=source, target=target.select(reversed(target.columns)))
    assert other.balance["smd_after"] == pytest.approx(c.balance["smd_after"], abs=0.005)
    assert other.mean(SOURCE["noise"]).estimate == pytest.approx(
        c.mean(SOURCE["noise"]).estimate, 1e-3
    )


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ([1.0, 2.0, 3.0], [2.0]),
        ([1.0], [2.0]),
        (np.ones((30, 2)), np.ones((20, 2))),
        (np.zeros((30, 1)), np.ones((30, 1))),
        (np.full((30, 1), np.nan), np.arange(30.0)[:, None]),
        (pl.DataFrame({"id": list(map("a{}".format, range(40)))}),) * 2,
        tuple(np.random.default_rng(0).normal(size=(2, 10, 50))),
    ],
)
def test_degenerate_samples_give_finite_answers(source, target):
    c = rr.compare(source=source, target=target)
    assert c.weights.mean() == pytest.approx(1)
    assert 0 < c.p_value <= 1
    assert "Balance" in repr(c)
    assert len(c.tradeoffs()) > 1
    mean = c.mean(np.arange(len(source)) + 2.0)
    assert -np.inf < mean.low <= mean.estimate <= mean.high < np.inf


def test_bad_arguments_are_named(c):
    with pytest.raises(rr.InputError, match="ClassifierRatio"):
        rr.compare(source=SOURCE, target=TARGET, estimator="logistic")
    with pytest.raises(rr.InputError, match="'plan' in the target"):
        rr.compare(source=SOURCE, target=TARGET.drop("plan"))
    with pytest.raises(rr.InputError, match="3,000 rows"):
        c.mean(TARGET["age"])
    with pytest.raises(rr.InputError, match="values must be finite"):
        c.mean(SOURCE["income"].fill_nan(np.inf))


def test_earnings_of_the_target_are_recovered():
    source, target = shared.table("earnings_source"), shared.table("earnings_target")
    c = rr.compare(source=source.drop("re78"), target=target)
    for doubly_robust in (True, False):
        mean = c.mean(source["re78"], doubly_robust=doubly_robust)
        assert mean.estimate == pytest.approx(4555, abs=750)
        assert mean.low < 4555 < mean.high < mean.source_mean


def test_crashes_overlap_only_without_the_vehicle_year():
    source, target = shared.table("crashes_source").drop("dead"), shared.table("crashes_target")
    with pytest.warns(rr.RareRatioWarning, match="not overlap.*'vehicle_year' >= 199"):
        assert rr.compare(source=source, target=target).uncovered > 0.3
    c = rr.compare(source=source.drop("vehicle_year"), target=target)
    assert (c.warnings, c.uncovered) == ((), 0)
