"""The options that say what a row stands for, and copies in every command."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noise(rng, n, names="abcd"):
    return pl.DataFrame(rng.normal(size=(n, len(names))).round(3), schema=list(names))


def held_out(done):
    return done.json["tables"]["held_out"][0]


def coefficients(done):
    return [[row["estimate"], row["std error"]] for row in done.json["tables"]["coefficients"]]


def test_over_sampled_noise_gets_no_held_out_score(rng, run):
    table = noise(rng, 1_500).with_columns(y=(rng.random(1_500) < 0.05) * 1)
    pl.concat([table, *[table.filter(y=1)] * 9]).write_csv("t.csv")
    assert held_out(run("fit t.csv --event y --json --folds 3"))["AUC"] < 0.62


@pytest.mark.parametrize(("jitter", "option"), [(0, ""), (0.01, "--cluster site")])
def test_revisited_sites_get_no_held_out_score(rng, run, jitter, option):
    land = noise(rng, 2_000, "abcdef")
    land.write_csv("land.csv")
    seen = pl.concat([land[:40]] * 5) + noise(rng, 200, "abcdef") * jitter
    seen.with_columns(site=np.arange(200) % 40).write_csv("seen.csv")
    done = run(f"presence --presence seen.csv --background land.csv --json {option}")
    assert held_out(done)["AUC"] < 0.65


def test_counts_and_trials_give_the_results_of_their_rows(rng, run):
    rows = pl.DataFrame({"deck": rng.choice(list("ABC"), 900), "sex": rng.choice(["f", "m"], 900)})
    rows = rows.with_columns(y=(rng.random(900) < np.where(rows["sex"] == "f", 0.7, 0.2)) * 1)
    rows.write_csv("rows.csv")
    rows.group_by("deck", "sex", "y").len("n").sort("deck", "sex", "y").write_csv("cells.csv")
    trials = rows.group_by("deck", "sex").agg(pl.sum("y"), n=pl.len()).sort("deck", "sex")
    trials.write_csv("trials.csv")
    expected = run("fit rows.csv --event y --groups 1 --json")
    for words in ("cells.csv --counts n", "cells.csv --weights n", "trials.csv --trials n"):
        done = run(f"fit {words} --event y --groups 1 --json")
        assert_allclose(coefficients(done), coefficients(expected), rtol=1e-4)
        assert held_out(done)["AUC"] == pytest.approx(held_out(expected)["AUC"], abs=0.03)
    assert "only one of" in run("fit trials.csv --event y --trials n --weights n").err


def test_compare_uses_design_weights_and_writes_the_weight_to_use(rng, run):
    def survey(age):
        """Severe cases are over-sampled tenfold."""
        severe = rng.random(3_000) < 0.5
        died, age = (rng.random(3_000) < 0.22 * severe) * 1, rng.normal(age, 10, 3_000).round(1)
        return pl.DataFrame({"severe": severe, "age": age, "pw": 10.0 - 9 * severe, "died": died})

    survey(40).write_csv("s.csv")
    survey(44).drop("died").write_csv("t.csv")
    done = run("compare --source s.csv --target t.csv --weights pw --outcome died --json --out o")
    assert done.json["tables"]["outcomes"][0]["target estimate"] == pytest.approx(0.02, abs=0.004)
    written = pl.read_csv("o/weights.csv")
    means = np.average(written["age", "severe"].cast(float), axis=0, weights=written["weight"])
    assert_allclose(means, [44, 1 / 11], rtol=0.05)


def test_exposure_is_fitted_and_then_needed(rng, run):
    table = noise(rng, 4_000, "a").with_columns(hours=rng.uniform(1, 200, 4_000).round(1))
    risk = 1 - np.exp(-table["hours"] * np.exp(-7 + table["a"]))
    table.with_columns(y=(rng.random(4_000) < risk.to_numpy()) * 1).write_csv("t.csv")
    done = run("fit t.csv --event y --exposure hours --link cloglog --groups 1 --json --out o")
    assert_allclose(np.array(coefficients(done))[:, 0], [-7, 1], atol=0.15)
    refused = run("predict o/model.json t.csv --out p.csv")
    assert refused.code
    assert "--exposure" in refused.err
    run("predict o/model.json t.csv --out p.csv --exposure hours")
    assert np.abs(pl.read_csv("p.csv")["probability"] - risk).mean() < 0.01


@pytest.mark.parametrize(("later_slope", "fails"), [(-0.15, True), (0.04, False)])
def test_a_trend_that_turns_leads_the_report(rng, run, later_slope, fails):
    day = rng.integers(0, 100, 4_000)
    score = -4 + 0.04 * np.minimum(day, 70) + later_slope * np.maximum(day - 70, 0) ** 0.7
    table = noise(rng, 4_000, "a").with_columns(day=day, y=(rng.logistic(size=4_000) < score) * 1)
    table.write_csv("t.csv")
    assert ("fails on the latest rows" in run("fit t.csv --event y --groups 1").err) == fails


def test_time_holds_out_later_rows(rng, run):
    table = noise(rng, 3_000, "a").with_columns(week=np.arange(3_000) // 30)
    score = -2 + np.where(table["week"] < 40, 3.0, -0.5) * table["a"].to_numpy()
    table.with_columns(y=(rng.logistic(size=3_000) < score) * 1).write_csv("t.csv")
    fit = "fit t.csv --event y --groups 1 --json"
    assert held_out(run(f"{fit} --ignore week"))["AUC"] > 0.6
    assert held_out(run(f"{fit} --time week"))["AUC"] < 0.5
