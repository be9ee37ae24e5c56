from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rareratio as rr
from tests import shared

PLAIN = "fit pumps.csv --event failed --groups 1 --folds 0 --json"


def slopes(result):
    return {row["term"]: row["estimate"] for row in result["tables"]["coefficients"]}


def test_on_ai4i_it_prints_components_and_halves_the_held_out_loss(run):
    done = run(
        "fit --event failure",
        shared.path("data/ai4i.csv.gz"),
        "--ignore",
        *["TWF", "HDF", "PWF", "OSF", "RNF"],
    )
    losses = {
        name: float(
            next(line for line in done.out.splitlines() if line.startswith(f"  {name}  ")).split()[
                -4
            ]
        )
        for name in ("this model", "plain logistic regression")
    }
    assert "component 3" in done.out
    assert losses["this model"] < 0.052
    assert losses["plain logistic regression"] == pytest.approx(0.096, abs=0.001)


def test_it_finds_the_planted_slopes_and_saves_that_model(run, pumps):
    result = run(PLAIN).json
    assert slopes(result)["heat"] == pytest.approx(1.5, abs=0.3)
    assert rr.load(result["files"]["model"]).coef_[0, 0] == slopes(result)["heat"]
    assert "high heat" in Path(result["files"]["report"]).read_text()
    assert run(PLAIN).json["files"]["model"] != result["files"]["model"]


@pytest.mark.filterwarnings("ignore")
def test_options_reach_the_estimator(run, pumps):
    weight = 1 + np.arange(pumps.height) % 3
    pumps.with_columns(w=weight, site=np.arange(pumps.height) // 5, code=weight).write_csv(
        "pumps.csv"
    )
    options = "--link cloglog --prevalence 0.01 --weights W --cluster site"
    options += " --categorical code --ignore serial line"
    result = run(
        f"fit pumps.csv --event FAILED --folds 2 --json {options} --groups a=heat b=wear,code"
    ).json
    model = rr.DetectableClassifier(
        {"a": ["heat"], "b": ["wear", "code"]}, "cloglog", prevalence=0.01, categorical=["code"]
    ).fit(
        pumps.select("heat", "wear", code=weight),
        pumps["failed"],
        weight,
        cluster=np.arange(pumps.height) // 5,
    )
    saved = rr.load(result["files"]["model"])
    np.testing.assert_allclose(saved.coef_, model.coef_, 1e-6)
    np.testing.assert_allclose(saved.coef_se_, model.coef_se_, 1e-6)
    assert result["tables"]["held_out"][2]["average precision"] == pytest.approx(0.01)


def test_a_spreadsheet_s_spelling_changes_nothing(run, pumps):
    clean = slopes(run(PLAIN).json)
    words = pumps.with_columns(pl.col("failed").replace_strict({0: "No", 1: "Yes"}))
    text = words.with_row_index("PumpID", 7).write_csv(separator=";", decimal_comma=True)
    Path("pumps.csv").write_text(f"Pumps\n\n{text}9999;;1,5;0,5;A;\n", "utf-16")
    done = run(PLAIN)
    assert slopes(done.json) == pytest.approx(clean)
    assert "left out: 1 of 1,501" in done.err
    assert "failed = Yes" in done.json["title"]


def test_one_of_many_values_can_be_the_event(run, pumps):
    state = pl.when(pl.col("failed") == 1).then(pl.lit("burst")).otherwise("line")
    clean = slopes(run(PLAIN).json)
    pumps.with_columns(failed=state).write_csv("pumps.csv")
    assert slopes(run(PLAIN, "--event-value", "Burst").json) == pytest.approx(clean)


@pytest.mark.parametrize(
    "leak",
    [
        pl.col("failed") * 3 + pl.col("wear"),
        pl.when(pl.col("failed") == 1).then(pl.col("wear")),
        pl.when((pl.col("failed") == 1) & (pl.col("wear") > 0.6))
        .then(pl.lit("burst"))
        .otherwise(pl.lit("none")),
    ],
)
def test_a_leak_is_named(run, pumps, leak):
    assert "leak" not in run(PLAIN).err
    pumps.with_columns(repair=leak).write_csv("pumps.csv")
    assert any("leak" in text and "repair" in text for text in run(PLAIN).json["warnings"])


def test_a_model_of_noise_says_so(run, pumps):
    result = run("fit pumps.csv --event failed --columns wear --folds 2 --json").json
    assert any("no better than the event rate" in text for text in result["warnings"])


@pytest.mark.parametrize("hidden", [True, False])
def test_the_cost_of_staying_readable_is_told_only_where_there_is_one(run, hidden):
    rng = np.random.default_rng(0)
    x = (rng.random((4, 2_000)) < 0.5) * 1
    odds = -3 + x[0] + 3 * hidden * (x[1:].sum(axis=0) % 2)  # no pair of columns shows a parity
    table = dict(zip("abcd", x, strict=True)) | {"failed": 1 * (rng.logistic(size=2_000) < odds)}
    pl.DataFrame(table).write_csv("t.csv")
    assert ("Staying readable" in run("fit t.csv --event failed --folds 2 --out o").out) == hidden
    assert ("Staying readable" in Path("o/report.html").read_text()) == hidden
    assert rr.load("o/model.json").record_.tuned.trees is None
