"""Awkward but ordinary pairs of samples, and the right result for each."""

import tracemalloc

import numpy as np
import polars as pl
import pytest

import rareratio as rr


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_weights_move_the_source_to_the_target_and_average_one(rng):
    source, target = rng.normal(0, 1, (1500, 2)), rng.normal([0.7, 0], [1, 0.6], (1500, 2))
    before = source.copy()
    c = rr.compare(source=source, target=target)
    assert c.weights.mean() == pytest.approx(1)
    assert c.warnings == ()
    assert (c.balance["distance_after"] < c.balance["distance_before"] / 2).all()
    assert np.array_equal(source, before)
    assert np.array_equal(c.weights, rr.compare(source=source, target=target).weights)


@pytest.mark.parametrize("same_table", [True, False])
def test_no_shift_is_invented(rng, same_table):
    source = rng.lognormal(size=(1000, 4))
    c = rr.compare(source=source, target=source if same_table else rng.lognormal(size=(1000, 4)))
    assert c.weights.std() < 0.1
    assert c.p_value > 0.05
    assert (c.uncovered, len(c.drivers), c.warnings) == (0, 0, ())
    assert (c.divergences["low"] == 0).all()
    # Total variation is a difference of two shares, with a standard error of 0.02 here.
    estimates = c.divergences["estimate"]
    assert ((estimates >= 0) & (estimates < [0.01, 0.02, 0.05])).all()


def test_samples_far_apart_do_not_overlap(rng):
    source, target = rng.normal(size=(500, 3)), rng.normal([0, 60, 0], 1, (500, 3))
    with pytest.warns(rr.RareRatioWarning) as caught:
        c = rr.compare(source=source, target=target)
    (message,) = (str(w.message) for w in caught if "do not overlap" in str(w.message))
    assert "'x1'" in message
    assert "'x0'" not in message
    assert c.weights.mean() == pytest.approx(1)
    assert c.uncovered == 1
    assert c.divergences["estimate"][2] > 0.99
    assert c.divergences["high"][0] == np.inf


def test_a_target_that_extends_past_the_source(rng):
    source, target = rng.random((2000, 2)), rng.random((2000, 2)) * [1, 1.5]
    with pytest.warns(rr.RareRatioWarning, match="'x1'"):
        c = rr.compare(source=source, target=target)
    assert c.uncovered == pytest.approx(1 / 3, abs=0.03)
    assert c.overlap["columns"].tolist() == ["x1"]
    assert c.mean(source[:, 1]).high > 0.75


def test_a_category_only_in_the_target(rng):
    def table(chances):
        region = rng.choice(["north", "south", "west"], 1500, p=chances)
        return pl.DataFrame({"size": rng.normal(size=1500), "region": region})

    source, target = table([0.5, 0.5, 0]), table([0.48, 0.48, 0.04])
    with pytest.warns(rr.RareRatioWarning, match="'region' = 'west'"):
        c = rr.compare(source=source, target=target)
    assert c.uncovered == pytest.approx((target["region"] == "west").mean(), abs=0.003)


def test_a_corner_that_no_single_column_shows(rng):
    rows = rng.random((4000, 3))
    source = rows[(rows[:, 0] < 0.5) | (rows[:, 2] < 0.5)]
    with pytest.warns(rr.RareRatioWarning) as caught:
        c = rr.compare(source=source, target=rng.random((3000, 3)))
    assert "rows have combinations of 'x" in str(caught[0].message)
    assert c.uncovered == pytest.approx(0.25, abs=0.04)
    assert set(c.overlap["columns"][0].split(", ")) == {"x0", "x2"}


def test_many_rare_levels_are_not_a_gap(rng):
    source, target = (pl.DataFrame({"shop": rng.zipf(1.6, 600).astype(str)}) for _ in range(2))
    assert rr.compare(source=source, target=target).uncovered == 0


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
def test_small_samples_two_sd_apart_get_weights_that_do_something(rng):
    c = rr.compare(source=rng.normal(0, 1, (150, 1)), target=rng.normal(2, 1, (150, 1)))
    assert c.balance["smd_after"][0] < c.balance["smd_before"][0] / 2


def test_weights_that_leave_the_balance_as_it_was_earn_a_warning(rng):
    source, target = rng.normal(size=(1000, 2)), rng.normal(0, [1, 0.4], (1000, 2))
    with pytest.warns(rr.RareRatioWarning, match="not improved the balance of 'x1'"):
        rr.compare(source=source, target=target, estimator=rr.LogisticRatio("linear"))


@pytest.mark.parametrize(
    "name", ["DensityRatio", "DirectKernelRatio", "IndirectKernelRatio", "KLIEP"]
)
def test_unshifted_flags_and_categories_get_weights_near_one(rng, name):
    source, target = (
        pl.DataFrame({"flag": rng.integers(0, 2, 800), "kind": rng.choice(list("abc"), 800)})
        for _ in range(2)
    )
    c = rr.compare(source=source, target=target, estimator=getattr(rr, name)())
    assert np.abs(c.weights - 1).max() < 0.3


def test_memory_is_linear_in_the_rows(rng):
    def peak(n):
        source, target = rng.normal(size=(n, 2)), rng.normal(0.3, 1, (n, 2))
        tracemalloc.start()
        try:
            rr.compare(source=source, target=target).summary()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(50_000) < 12 * peak(5_000)


@pytest.mark.parametrize("name", ["DirectKernelRatio", "IndirectKernelRatio", "KLIEP", "ULSIF"])
def test_ties_do_not_drive_the_bandwidth_to_zero(rng, name):
    source, target = rng.normal(0, 3, 100).round(), rng.normal(1.5, 2.5, 100).round()
    fitted = rr.compare(source=source, target=target, estimator=getattr(rr, name)()).estimator
    on_ties, between = (fitted.predict(np.arange(-2, 4)[:, None] + gap) for gap in (0.0, 0.5))
    assert between == pytest.approx(on_ties, rel=0.4)


def test_repeated_background_rows_give_the_same_point_process(rng):
    source, target = rng.normal(size=(300, 2)), rng.normal(0.5, 1, (100, 2))
    once, tenfold = (
        rr.PointProcess().fit_samples(target=target, source=np.tile(source, (k, 1)))
        for k in (1, 10)
    )
    assert tenfold.predict(source) == pytest.approx(once.predict(source), rel=1e-3)


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
def test_presences_outside_the_background_and_underflow_stay_finite(rng):
    source, target = np.append(rng.random(300), -1e4), rng.uniform(0.8, 2, 60)
    c = rr.compare(source=source, target=target, estimator=rr.PointProcess())
    assert np.isfinite(c.weights).all()
    assert np.isfinite(c.estimator.predict(target[:, None])).all()
    assert c.uncovered > 0.7
