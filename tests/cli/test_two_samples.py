from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rareratio as rr
from tests import shared

COMPARE = "compare --source pumps.csv --target hot.csv --out o --json"
PRESENCE = (
    "presence --presence hot.csv --background pumps.csv --out o --json --ignore failed serial"
)


def test_on_earnings_the_weights_remove_most_of_the_bias(run):
    source, target = (shared.path(f"data/earnings_{side}.csv.gz") for side in ("source", "target"))
    done = run("compare --out o --ignore re78 --source", source, "--target", target)
    assert all(words in done.out for words in ("effective sample size", "smd_before", "smd_after"))
    rows = pl.read_csv("o/weights.csv", infer_schema_length=None)
    assert rows.drop("weight").equals(shared.table("earnings_source"))
    assert np.average(rows["re78"], weights=rows["weight"]) < 6_000


def test_weights_keep_every_row_as_typed_and_a_column_called_weight(run, pumps):
    pumps.with_columns(Weight=pl.lit("=1+1"), gap=None).write_csv("pumps.csv")
    result = run(f"{COMPARE} --method logistic --outcome failed --ignore weight gap").json
    rows = pl.read_csv("o/weights.csv", schema_overrides={"serial": pl.String})
    assert rows.select(pumps.columns).equals(pumps)
    assert rows["Weight_input"].unique().to_list() == ["'=1+1"]
    assert np.average(rows["heat"], weights=rows["weight"]) == pytest.approx(0.7, abs=0.1)
    (outcome,) = result["tables"]["outcomes"]
    assert outcome["source mean"] < outcome["low"] < outcome["high"]
    assert isinstance(rr.load("o/model.json"), rr.LogisticRatio)


@pytest.mark.parametrize(
    "method", ["direct-kernel", "indirect-kernel", "kliep", "ulsif", "classifier"]
)
def test_every_method_moves_the_source_towards_the_target(run, pumps, method):
    pumps[:400].write_csv("pumps.csv")
    (heat,) = run(f"{COMPARE} --columns heat --method {method}").json["tables"]["balance"]
    assert heat["smd_after"] < heat["smd_before"] / 2


def test_adjusted_weights_are_the_ones_written(run, pumps):
    run(f"{COMPARE} --method logistic --columns heat --clip 3 --match-means")
    rows = pl.read_csv("o/weights.csv")
    target = pl.read_csv("hot.csv")["heat"].mean()
    assert np.average(rows["heat"], weights=rows["weight"]) == pytest.approx(target, abs=1e-4)


def test_the_same_table_twice_shows_no_shift(run, pumps):
    result = run("compare --source hot.csv --target hot.csv --method logistic --json").json
    assert "no more than chance" in result["finding"][0]


def test_a_column_that_labels_the_files_is_named_and_row_numbers_are_left_out(run, pumps):
    for name, start in (("pumps.csv", 0), ("hot.csv", 1_500)):
        pl.read_csv(name).select("heat", batch=pl.lit(name)).with_row_index("n", start).write_csv(
            name
        )
    done = run(f"{COMPARE} --method logistic")
    assert "'batch' alone tells the two samples apart" in done.err
    assert [row["column"] for row in done.json["tables"]["columns"]] == ["heat", "batch"]


def test_codes_that_are_all_numbers_in_one_table_still_match(run, pumps):
    pl.DataFrame({"Rooms": ["1", "2", "3+"] * 50}).write_csv("pumps.csv")
    pl.DataFrame({"rooms ": [1.0, 2.0] * 50}).write_csv("hot.csv")
    assert run(f"{COMPARE} --method logistic").json["facts"]["uncovered share of the target"] == 0


def test_a_report_holds_rows_only_on_request(run, pumps):
    pl.read_csv("hot.csv").with_columns(owner=pl.lit("Ann Lee")).write_csv("hot.csv")
    for option, shown in (("", False), ("--show-rows", True)):
        run(f"{COMPARE} --method logistic --columns heat {option}")
        assert ("Ann Lee" in Path("o/report.html").read_text()) == shown


@pytest.mark.parametrize("method", ["point-process", "maxent"])
def test_presence_finds_the_planted_preference(run, pumps, method):
    result = run(f"{PRESENCE} --method {method} --folds 2 --only line=B").json
    assert result["tables"]["importance"][0]["column"] == "heat"
    assert "high heat" in result["finding"][0]
    # Normal laws 0.7 apart have an AUC of 0.69.
    assert result["tables"]["held_out"][0]["AUC"] == pytest.approx(0.69, abs=0.04)
    assert rr.load("o/model.json").totals_.count[1] == (pumps[:600]["line"] == "B").sum()


def test_background_weights_count(run, pumps):
    pumps.with_columns(area=(0.7 * pl.col("heat")).exp()).write_csv("pumps.csv")
    run(f"{PRESENCE} --weights area --folds 0")
    ratios = rr.load("o/model.json").predict(pumps)
    assert np.median(np.abs(np.log(ratios))) < 0.1


def test_row_numbers_are_left_out_when_the_presences_are_some_of_the_background(run, pumps):
    numbered = pumps.select("heat", "wear").with_row_index("n", 1)
    numbered.write_csv("all.csv")
    numbered.filter(pl.col("heat") > 1).write_csv("some.csv")
    done = run("presence --presence some.csv --background all.csv --out o --folds 0")
    assert "Left out 'n'" in done.err
