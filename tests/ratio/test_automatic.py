"""DensityRatio's accuracy, and awkward but ordinary samples for it and LogisticRatio."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rareratio as rr
from benchmarks.scenarios import SCENARIOS, Scenario, normal, selected
from rareratio.fitting import thinning
from rareratio.ratio import automatic
from tests import shared

STEPS = Scenario(
    selected(normal([0] * 4), lambda z: 0.15 + 0.7 * ((z[:, 0] > 0) & (z[:, 1] < 0.5))),
    normal([0] * 4),
)


@pytest.fixture(params=[rr.DensityRatio, rr.LogisticRatio])
def fit(request):
    return lambda target, source, **weights: request.param().fit_samples(
        target=target, source=source, **weights
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def shifted(rng):
    return rng.normal([1, 0, 0], 0.8, (300, 3)), rng.normal(0, 1, (300, 3))


@pytest.mark.parametrize(
    ("scenario", "member", "most"),
    [
        (SCENARIOS["sparse_mean"], "splines", 0.1),
        (SCENARIOS["heavy_tails"], "densities", 0.1),
        (SCENARIOS["selection"], "kernel", 0.15),
        (STEPS, "trees", 0.1),
    ],
)
def test_the_member_that_suits_the_shift_is_used(scenario, member, most):
    problem = scenario(0, 3000, 3000, fresh=1000)
    model = rr.DensityRatio().fit_samples(target=problem.target, source=problem.source)
    assert problem.l1_error(model.predict(problem.fresh)) < most
    assert model.members_[member] > 0.25
    assert member in model.summary().tables["members"]["member"]


def test_two_draws_of_one_law_get_weights_near_one(rng):
    errors = []
    for target, source in rng.normal(size=(6, 2, 500, 5)):
        weights = rr.DensityRatio().fit_samples(target=target, source=source).predict(source)
        errors.append(np.abs(weights - 1).mean())
    assert np.mean(errors) < 0.03


def test_the_same_table_twice_gets_weights_of_one(fit, shifted):
    assert_allclose(fit(shifted[0], shifted[0]).predict(shifted[0]), 1, atol=0.01)


def test_outliers_change_little_and_get_bounded_ratios(fit, shifted):
    target, source = shifted
    clean = fit(target, source).predict(source)
    dirty = fit(np.vstack([target, [-1e8, 0, 0]]), np.vstack([source, [1e9, 1e9, 0]]))
    assert np.abs(dirty.predict(source) - clean).mean() < 0.15
    assert dirty.predict(np.array([[1e30, 0, 0], [-1e30, 1e30, 0]])).max() < 100


def test_units_and_redundant_columns_change_nothing(fit, shifted):
    def awkward(x):
        return np.column_stack([x * [1e9, 1e-9, 1e5] + [0, 0, 1.7e9], x[:, 0], np.ones(len(x))])

    plain = fit(*shifted).predict(shifted[1])
    assert_allclose(fit(*map(awkward, shifted)).predict(awkward(shifted[1])), plain, rtol=1e-6)


def test_it_gives_the_same_result_twice_and_after_saving(fit, shifted, tmp_path):
    rr.save(fit(*shifted), tmp_path / "model.json")
    loaded = rr.load(tmp_path / "model.json")
    assert_allclose(loaded.predict(shifted[1]), fit(*shifted).predict(shifted[1]), rtol=1e-12)


def test_the_units_of_sampling_weights_do_not_matter(fit, shifted, rng):
    weight = rng.uniform(0.5, 2, 300)
    small, large = (fit(*shifted, source_weight=weight * unit) for unit in (1e-4, 1e4))
    assert_allclose(small.predict(shifted[1]), large.predict(shifted[1]), rtol=1e-5)


def test_weights_define_the_source(fit, rng):
    target, source = rng.normal(size=(2, 1500, 2))
    model = fit(target, source, source_weight=np.exp(0.7 * source[:, 0]))
    assert np.polyfit(source[:, 0], model.predict_log_ratio(source), 1)[0] == pytest.approx(
        -0.7, abs=0.15
    )


def test_a_frequency_table_counts_as_its_rows(fit):
    cells, f, g = pl.DataFrame({"region": list("nesw")}), [4000, 3000, 2000, 1000], [2500] * 4
    model = fit(cells, cells, target_weight=f, source_weight=g)
    assert_allclose(model.predict(cells), np.divide(f, g), rtol=0.05)


def test_categories_and_missing_values_are_balanced(fit, rng):
    def frame(shares, missing):
        value = np.where(rng.random(1500) < missing, np.nan, rng.normal(size=1500))
        return pl.DataFrame({"kind": rng.choice(list("abc"), 1500, p=shares), "value": value})

    target, source = frame([0.7, 0.15, 0.15], 0.4), frame([0.4, 0.3, 0.3], 0.15)
    weights = fit(target, source).predict(source)
    assert np.average(source["kind"] == "a", weights=weights) == pytest.approx(0.7, abs=0.04)
    assert np.average(source["value"].is_nan(), weights=weights) == pytest.approx(0.4, abs=0.04)


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
@pytest.mark.parametrize(
    ("n", "m", "width", "gap"),
    [(1, 1, 1, 1), (2, 300, 2, 1), (300, 1, 2, 1), (20, 20, 100, 0.3), (200, 200, 3, 60)],
)
def test_tiny_wide_and_separated_samples_give_finite_weights(fit, rng, n, m, width, gap):
    target, source = rng.normal(gap, 1, (n, width)), rng.normal(0, 1, (m, width))
    model = fit(target, source)
    assert model.predict(source).mean() == pytest.approx(1)
    assert np.isfinite(model.predict(target)).all()


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
def test_constant_columns_give_a_ratio_of_one(fit):
    model = fit(np.ones((5, 2)), np.ones((7, 2)))
    assert_allclose(model.predict(np.zeros((1, 2))), 1)
    assert "Density ratio" in repr(model.summary())


def test_small_samples_far_apart_get_weights_that_do_something(fit, rng):
    target, source = rng.normal(2, 1, (150, 1)), rng.normal(0, 1, (150, 1))
    assert np.average(source[:, 0], weights=fit(target, source).predict(source)) > 1.2


@pytest.mark.parametrize("most_rows", [10_000, 1_200])
def test_held_out_ratios_come_in_row_order(rng, monkeypatch, most_rows):
    """The smaller bounds take the path of a table that is too long to cross-fit whole."""
    monkeypatch.setattr(automatic, "_ROWS", (most_rows, most_rows))
    monkeypatch.setattr(thinning, "_TUNING_ROWS", most_rows // 2)
    pair = {"target": rng.normal([1, 0], 1, (900, 2)), "source": rng.normal(0, 1, (1100, 2))}
    weight, model = (np.arange(1100) % 7 > 0) * 1.0, rr.DensityRatio()
    held_out = model.fit_held_out(**pair, source_weight=weight)
    for logs, rows in zip(held_out, pair.values(), strict=True):
        assert 0 < np.abs(logs - model.predict_log_ratio(rows)).mean() < 0.06
        assert np.abs(logs - (rows[:, 0] - 0.5)).mean() < 0.15
    assert np.average(np.exp(held_out[1]), weights=weight) == pytest.approx(1)
    again = rr.DensityRatio().fit_samples(**pair, source_weight=weight)
    assert_array_equal(again.predict(pair["source"]), model.predict(pair["source"]))


def test_held_out_ratios_of_a_table_of_several_blocks(rng):
    target, source = rng.normal(0.5, 1, (30_000, 1)), rng.normal(0, 1, (40_000, 1))
    held_out = rr.DensityRatio().fit_held_out(target=target, source=source)
    for logs, rows in zip(held_out, (target, source), strict=True):
        assert np.abs(logs - (rows[:, 0] / 2 - 0.125)).mean() < 0.02


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
def test_the_earnings_of_the_experiment_are_recovered():
    target, source = shared.table("earnings_target"), shared.table("earnings_source")
    model = rr.DensityRatio()
    _, held_out = model.fit_held_out(target=target.drop("re78"), source=source.drop("re78"))
    for weights in (np.exp(held_out), model.predict(source)):
        assert np.average(source["re78"], weights=weights) == pytest.approx(4555, abs=750)


def test_trees_on_other_threads_print_nothing():
    program = """
import numpy as np, rareratio as rr
rng = np.random.default_rng(0)
rr.DensityRatio().fit_samples(target=rng.normal(2, 1, (60, 2)), source=rng.normal(0, 1, (60, 2)))
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")
