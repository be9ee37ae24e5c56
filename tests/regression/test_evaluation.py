"""The intervals and tables of `evaluate`. The figures themselves are tested with the metrics."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import rareratio as rr


def rows(n_rows=2_000, seed=0):
    rng = np.random.default_rng(seed)
    risk = special.expit(rng.normal(-3, 1.2, n_rows))
    return rng.random(n_rows) < risk, risk


def figures(summary):
    tables = (summary.tables[key].to_dict() for key in ("metrics", "alerts"))
    return {row.pop("metric"): list(row.values()) for table in tables for row in table}


def test_the_interval_of_the_auc_has_the_width_of_delongs():
    y, risk = rows()
    wins = risk[y, None] > risk[~y]
    error = np.sqrt(wins.mean(1).var(ddof=1) / y.sum() + wins.mean(0).var(ddof=1) / (~y).sum())
    auc, low, high = figures(rr.evaluate(y, risk))["AUC"]
    assert auc == pytest.approx(wins.mean())
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.01)


def test_the_interval_of_the_slope_is_the_clustered_one_of_statsmodels():
    y, risk = rows()
    cluster = np.arange(2_000) // 8
    theirs = sm.GLM(y, sm.add_constant(special.logit(risk)), sm.families.Binomial()).fit(
        cov_type="cluster", cov_kwds={"groups": cluster, "use_correction": False}, tol=1e-12
    )
    slope, low, high = figures(rr.evaluate(y, risk, cluster=cluster))["calibration slope"]
    assert slope == pytest.approx(theirs.params[1])
    assert (high - low) / 2 == pytest.approx(1.959964 * theirs.bse[1] * np.sqrt(250 / 249), 1e-5)


def test_counts_are_repeated_rows_and_sampling_weights_have_no_unit():
    y, risk = rows(600)
    times = 1 + np.arange(600) % 4
    pairs = [
        (
            rr.evaluate(y, risk, times, weight_type="counts"),
            rr.evaluate(*(v.repeat(times) for v in (y, risk))),
        ),
        (rr.evaluate(y, risk, times), rr.evaluate(y, risk, times * 1e4)),
    ]
    for first, second in pairs:
        assert first.facts == second.facts
        for key, table in first.tables.items():
            for name in table.columns.keys() - {"metric"}:
                assert_allclose(table[name], second.tables[key][name], rtol=1e-6)


def test_a_frequency_table_is_taken_for_counts():
    found = rr.evaluate(["ill", "well"] * 2, [0.1, 0.1, 0.4, 0.4], [10, 90, 20, 30])
    assert (found.facts["rows"], found.facts["events"]) == (150, 30)


def test_copies_in_clusters_are_no_new_evidence():
    y, risk = rows()
    plain = rr.evaluate(y, risk)
    copied = rr.evaluate(y.repeat(5), risk.repeat(5), cluster=np.arange(2_000).repeat(5))
    assert_allclose(*([*figures(own).values()] for own in (copied, plain)), rtol=1e-3)


def test_intervals_cover():
    truth = figures(rr.evaluate(*rows(300_000, 999), threshold=0.1))
    found = [figures(rr.evaluate(*rows(seed=seed), threshold=0.1)) for seed in range(150)]
    for name, (value, _, _) in truth.items():
        assert np.mean([own[name][1] < value < own[name][2] for own in found]) > 0.89, name


def test_a_budget_sets_the_threshold():
    y, risk = rows()
    found, top = rr.evaluate(y, risk, budget=0.02), np.argsort(-risk)[:40]
    assert found.facts["threshold"] == risk[top[-1]]
    assert figures(found)["recall"][0] == pytest.approx(y[top].sum() / y.sum())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda risk: risk, "agree with the outcomes"),
        (lambda risk: risk / 2, "too low"),
        (lambda risk: special.expit(2 * special.logit(risk) + 2), "too extreme"),
        (lambda risk: 1 - risk, "risks of the other label"),
        (lambda risk: risk.round(1), "exactly 0 or 1 was wrong"),
    ],
)
def test_faults_are_put_into_words(change, words):
    y, risk = rows(8_000)
    assert words in " ".join(str(rr.evaluate(y, change(risk))).split())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"risk": [0.1, 0.2, 3.0]}, "row 2 is 3"),
        ({"risk": np.full((3, 2), 0.5)}, "the event's column"),
        ({"risk": [0.1, np.nan, 0.3]}, "row 1 is nan"),
        ({"y": [0, 0, 0]}, "only one class"),
        ({"y": [0, 1]}, "2 values"),
        ({"budget": 5}, "budget must be"),
        ({"budget": 0.5, "threshold": 0.5}, "not both"),
        ({"cluster": [1, 1, 1]}, "several clusters"),
    ],
)
def test_bad_input_gets_one_line(arguments, words):
    with pytest.raises(rr.InputError, match=words):
        rr.evaluate(**{"y": [0, 1, 0], "risk": [0.1, 0.2, 0.3]} | arguments)


def test_calibration_intervals_keep_what_oversampled_events_tell():
    rng = np.random.default_rng(0)
    risk = rng.uniform(0.001, 0.02, 200_000)
    y = rng.random(len(risk)) < risk
    kept = y | (rng.random(len(y)) < 0.02)
    groups = rr.evaluate(y[kept], risk[kept], np.where(y, 1, 50)[kept]).tables["calibration"]
    # A group has about 200 events and 300 or more other rows, so its rate is known to about 10%.
    assert np.median(groups["high"] / groups["low"]) < 1.5
    assert (
        np.mean((groups["low"] < groups["predicted"]) & (groups["predicted"] < groups["high"]))
        > 0.7
    )
