"""The evaluate command, and the options of fit for a specified model."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rareratio as rr


def estimates(tables):
    return [[row["estimate"], row["low"]] for row in tables["metrics"] + tables["alerts"]]


def test_a_model_knows_its_outcome_and_gives_the_figures_of_python(pumps, run):
    pumps[:900].write_csv("old.csv")
    new = pumps[900:].with_columns(w=1.5 + pl.col("wear"), site=np.arange(600) // 3)
    spelt = pl.when(pl.col("wear") > 0.05).then(
        pl.col("failed").replace_strict([0, 1], ["no", "yes"])
    )
    new.with_columns(failed=spelt).write_csv("new.csv")
    run("fit old.csv --event failed --groups 1 --folds 0 --out m")
    done = run("evaluate m/model.json new.csv --weights w --cluster site --budget 0.1 --json")
    new = new.filter(pl.col("wear") > 0.05)
    risk = rr.load("m/model.json").predict_risk(new)
    expected = rr.evaluate(new["failed"], risk, new["w"], new["site"], budget=0.1)
    np.testing.assert_allclose(
        estimates(done.json["tables"]), estimates(expected.to_dict()["tables"])
    )
    assert "Is it worth acting on?" in Path(done.json["files"]["report"]).read_text()
    assert "training rows" in run("evaluate m/model.json old.csv").err
    assert "Choose another --out" in run("evaluate m/model.json new.csv --out m").err


def test_an_event_among_several_values_is_remembered(pumps, run):
    state = np.where(pumps["failed"] == 1, "broken", np.where(pumps["wear"] > 0.5, "worn", "new"))
    pumps.select("heat", state=state).write_csv("t.csv")
    run("fit t.csv --event state --event-value broken --groups 1 --folds 0 --out m")
    assert (
        run("evaluate m/model.json t.csv --json").json["facts"]["events"] == pumps["failed"].sum()
    )


def test_any_column_of_risks_and_copies_of_rows(pumps, run):
    scored = pumps.select(
        "failed", p=1 / (1 + (3 - 1.5 * pl.col("heat") - pl.col("wear") / 7).exp())
    )
    scored.write_csv("once.csv")
    pl.concat([scored] * 3).write_csv("thrice.csv")
    once, thrice = (
        run(f"evaluate {name}.csv --event failed --risk p --threshold 0.2 --json").json["tables"]
        for name in ("once", "thrice")
    )
    np.testing.assert_allclose(estimates(thrice), estimates(once), rtol=0.01)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evaluate pumps.csv", "a model and a table"),
        ("evaluate pumps.csv --risk wear", "with --event"),
        ("evaluate pumps.csv --risk heat --event failed", "from 0 to 1, but that fails in row 3"),
        ("fit pumps.csv --event failed --reference line=C", "no level 'C'"),
        ("fit pumps.csv --event failed --reference line", "COLUMN=LEVEL"),
        ("fit pumps.csv --event failed --terms line:haet", "Did you mean 'heat'"),
        ("fit pumps.csv --event failed --cause line", "without the event have a cause"),
    ],
)
def test_impossible_requests_get_one_line(pumps, run, words, message):
    done = run(words)
    assert done.code == 1
    assert message in done.err.splitlines()[-1]


def test_fit_takes_terms_and_references(pumps, run):
    done = run(
        "fit pumps.csv --event failed --json --terms LINE:heat spline(Wear,3) --reference line=B"
    )
    terms = [row["term"] for row in done.json["tables"]["coefficients"]]
    assert terms[1:] == ["heat", "wear", "line=A", "spline(wear) 1", "line=A:heat"]
    assert done.json["tables"]["held_out_metrics"][0]["low"] > 0.75


@pytest.mark.parametrize("groups", ["", "--groups hot=spline(heat,3),line cool=heat,wear"])
def test_fit_takes_causes(pumps, run, groups):
    cause = np.where(pumps["heat"] + 2 * pumps["wear"].shuffle(0) > 2, "hot", "cool")
    known = pl.when((pl.col("failed") == 1) & (pl.col("wear") < 0.6)).then(pl.Series(cause))
    pumps.with_columns(why=known).write_csv("t.csv")
    done = run(f"fit t.csv --event failed --cause why --json --folds 2 {groups}").json
    assert {row["component"] for row in done["tables"]["components"]} == {"hot", "cool"}
    assert any("causes are" in sentence for sentence in done["finding"])


def test_the_columns_that_said_what_a_row_stands_for_are_used_again(pumps, run):
    table = pumps.with_columns(w=1.5 + pl.col("wear"), site=np.arange(len(pumps)) // 3)
    table.write_csv("t.csv")
    table.drop("w").write_csv("bare.csv")
    run("fit t.csv --event failed --groups 1 --folds 0 --weights w --cluster site --out m")
    told = run("evaluate m/model.json t.csv --weights w --cluster site --json").json
    assert run("evaluate m/model.json t.csv --json").json["tables"] == told["tables"]
    assert "each row counts once" in run("evaluate m/model.json bare.csv").err


def test_the_report_names_no_unseen_level(pumps, run):
    job = np.where(np.arange(len(pumps)) % 2, "clerk", "nurse")
    pumps.with_columns(job=job).write_csv("old.csv")
    pumps.with_columns(job=np.append(job[1:], "senator")).write_csv("new.csv")
    run("fit old.csv --event failed --groups 1 --folds 0 --out m")
    assert "senator" in run("evaluate m/model.json new.csv --out e").err
    assert "senator" not in Path("e/report.html").read_text()
