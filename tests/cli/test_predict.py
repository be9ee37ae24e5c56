from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rareratio as rr

PREDICT = "predict model.json new.csv --out out.csv"


def test_rows_come_back_as_typed_with_the_risk_of_the_event(run, pumps):
    labels = np.where(pumps["failed"], "burst", "fine")
    model = rr.DetectableClassifier().fit(pumps.select("heat", "line"), labels)
    rr.save(model, "model.json")
    Path("new.csv").write_text("Line;id;HEAT;note\nB;007;1,50;n/a\nA;008;NA;\nC;009;0,5;@home\n")
    done = run(PREDICT, "--json")
    written = pl.read_csv("out.csv", infer_schema=False)
    assert written.drop("probability").rows() == [
        ("B", "007", "1,50", "n/a"),
        ("A", "008", "NA", None),
        ("C", "009", "0,5", "'@home"),
    ]
    with pytest.warns(rr.RareRatioWarning):
        expected = model.predict_proba(
            pl.DataFrame({"heat": [1.5, None, 0.5], "line": ["B", "A", "C"]})
        )
    assert written["probability"].cast(float).to_list() == pytest.approx(expected[:, 0])
    assert any("'C'" in text for text in done.json["warnings"])


@pytest.mark.filterwarnings("error")
def test_levels_are_read_as_in_the_fit_even_if_they_now_look_like_numbers(run, pumps):
    table = pumps.select(rooms=pl.col("line").replace({"A": "2", "B": "3+"}))
    model = rr.LogisticRatio().fit(table, pumps["failed"])
    rr.save(model, "model.json")
    Path("new.csv").write_text("rooms\n2.0\n")
    assert run(PREDICT, "--json").json["warnings"] == []
    assert (
        pl.read_csv("out.csv")["ratio"].to_list()
        == model.predict(pl.DataFrame({"rooms": ["2"]})).tolist()
    )


def test_a_model_of_an_array_takes_the_columns_in_order(run, pumps):
    table = pumps.select("heat", "wear")
    model = rr.DetectableClassifier().fit(table.to_numpy(), pumps["failed"])
    rr.save(model, "model.json")
    table.write_csv("new.csv")
    run(PREDICT)
    np.testing.assert_allclose(
        pl.read_csv("out.csv")["probability"], model.predict_risk(table.to_numpy())
    )


def test_a_spreadsheet_s_day_numbers_are_not_taken_for_dates(run, pumps):
    days = pumps.select(day=(19_000 + 100 * pl.col("heat")).cast(int).cast(pl.Date))
    rr.save(rr.DetectableClassifier().fit(days, pumps["failed"]), "model.json")
    Path("new.csv").write_text("day\n45306\n")
    assert "should hold dates" in run(PREDICT).err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("last", ["Average,80", ",", "AVERAGE,80"])
def test_every_row_gets_the_risk_of_its_own_cells(run, last):
    rng = np.random.default_rng(0)
    states, ages = rng.choice(["Good", "Average", "Poor"], 600), rng.integers(5, 90, 600)
    table = pl.DataFrame({"state": states, "age": ages})
    model = rr.DetectableClassifier().fit(table, rng.logistic(size=600) < (states == "Average") - 2)
    rr.save(model, "m.json")
    Path("new.csv").write_text(f"state,age\nGood,30\n,\nPoor,50\n{last}\n")
    run("predict m.json new.csv --out p.csv")
    risks = pl.read_csv("p.csv")["probability"]
    average = model.predict_risk(pl.DataFrame({"state": "Average", "age": 80})).item()
    assert risks[2:].to_list() == pytest.approx(
        [
            model.predict_risk(pl.DataFrame({"state": "Poor", "age": 50})).item(),
            risks[1] if last == "," else average,
        ]
    )


def test_reasons_are_each_rows_largest_parts(run, pumps):
    table = pumps.select("heat", "line", idle=0.0)
    model = rr.DetectableClassifierCV().fit(table, pumps["failed"])
    rr.save(model, "model.json")
    new = pl.DataFrame({"heat": [3.0, -3.0, 0.0], "line": ["A", "B", "B"], "idle": 0.0})
    new.with_columns(reason_1=pl.lit("mine")).write_csv("new.csv")
    assert run(PREDICT, "--reasons", 9).code == 0
    written, parts = pl.read_csv("out.csv"), model.explain(new)
    assert written["reason_1"].to_list() == ["heat", "heat", "line"]
    assert written["reason_2"].to_list() == ["line", "line", "heat"]
    np.testing.assert_allclose(written["reason_1_effect"][:2], parts["heat"][:2], atol=1e-3)
    assert written["reason_3"].is_null().all()
    assert written["reason_1_input"].to_list() == ["mine"] * 3
    assert "--reasons" in run(PREDICT, "--reasons=-1").err
    rr.save(rr.LogisticRatio().fit(table, pumps["failed"]), "model.json")
    assert "model of an event" in run(PREDICT, "--reasons", 1).err
