"""A deployed model's performance, gaps, margins and exit codes, through ``compare``."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

COMPARE = "compare --source then.csv --target now.csv --method logistic --out o"
RAKE = "compare --source then.csv --margins census.csv --out o"


def scored(seed, shift, drift=0.0):
    rng = np.random.default_rng(seed)
    heat = rng.normal(shift, 1, 800).round(3)
    failed = np.where(rng.logistic(size=800) < 1.5 * heat - 1.5 + drift, "yes", "no")
    line = rng.choice(["A", "B"], 800)
    return pl.DataFrame(
        {"heat": heat, "line": line, "score": expit(1.5 * heat - 1.5), "failed": failed}
    )


@pytest.fixture(autouse=True)
def _tables(tmp_path):
    scored(0, 0).write_csv(tmp_path / "then.csv")
    scored(1, 0.6).write_csv(tmp_path / "now.csv")
    (tmp_path / "census.csv").write_text("column,level,value\nline,A,70\nLine,B,30\nheat,,0.4\n")


def test_the_report_leads_with_the_models_performance(run):
    scored(1, 0.6).drop("failed").write_csv("now.csv")
    result = run(f"{COMPARE} --event failed --risk score --json").json
    assert result["finding"][0].startswith("For failed = yes on the target, expect: AUC 0.8")
    rate = next(row for row in result["tables"]["performance"] if row["metric"] == "event rate")
    assert rate["source"] < rate["low"] < scored(1, 0.6)["score"].mean() < rate["high"]
    assert [row["column"] for row in result["tables"]["balance"]] == ["heat", "line"]


def test_a_pipeline_can_fail_on_shift_drift_or_a_warning(run):
    asked = f"{COMPARE} --event failed --risk score --outcome failed --by line --fail-on"
    assert run(f"{asked} drift warning").code == 0
    scored(1, 0.6, drift=1).write_csv("now.csv")
    done = run(f"{asked} shift drift")
    assert (done.code, done.err.splitlines()[-1]) == (
        3,
        "Failed on shift and drift, as --fail-on asks.",
    )
    assert all(words in done.out for words in ("failed, where line is B", "remaining", "gap_low"))
    assert Path("o/report.html").exists()
    scored(1, 5).write_csv("now.csv")
    assert run(f"{COMPARE} --columns heat --fail-on warning").code == 3


def test_a_drift_in_the_shares_of_a_category_is_found(run):
    def graded(table, cuts):
        return table.with_columns(grade=np.array([*"abc"])[np.digitize(np.arange(800) % 10, cuts)])

    graded(scored(0, 0), [3, 6]).write_csv("then.csv")
    for cuts, code in ([3, 6], 0), ([3, 9], 3):
        graded(scored(1, 0.6), cuts).write_csv("now.csv")
        assert run(f"{COMPARE} --columns heat --outcome grade --fail-on drift").code == code


@pytest.mark.parametrize("sign", ["", "%"])
def test_margins_stand_in_for_the_target(run, sign):
    Path("census.csv").write_text(f"column,level,value\nline,A,70{sign}\nline,B,30{sign}\nheat,,.4")
    result = run(f"{RAKE} --outcome failed --json").json
    rows = pl.read_csv("o/weights.csv")
    assert np.average(rows["line"] == "A", weights=rows["weight"]) == pytest.approx(0.7, abs=1e-5)
    assert np.average(rows["heat"], weights=rows["weight"]) == pytest.approx(0.4, abs=1e-5)
    assert result["tables"]["outcomes"][0]["source mean"] < result["tables"]["outcomes"][0]["low"]
    assert set(result["files"]) == {"weights", "report"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{COMPARE} --event failed", "--event and --risk go together"),
        (f"{COMPARE} --event failed --risk heat", "probabilities from 0 to 1"),
        (f"{COMPARE} --fail-on drift", "--fail-on drift needs"),
        (f"{RAKE} --clip 1.05", "No weights of at most 1.05"),
        (f"{RAKE} --fail-on shift", "cannot go with --margins"),
        ("compare --source then.csv", "either --target"),
        ("compare --source then.csv --margins now.csv", "lacks 'column' or 'value'"),
    ],
)
def test_what_cannot_be_answered_is_named(run, words, message):
    done = run(words)
    assert done.code == 1
    assert message in done.err
