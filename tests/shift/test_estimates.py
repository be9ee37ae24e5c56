"""Target means, gaps and a model's performance, against planted answers."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn import metrics

import rareratio as rr

pytestmark = pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")


def people(seed, n, shift):
    """Spend rises with age and on the pro plan. The wind shifts too, and matters to nothing."""
    rng = np.random.default_rng(seed)
    age, pro = rng.normal(shift, 1, n), rng.random(n) < 0.3 + 0.3 * shift
    table = pl.DataFrame(
        {"age": age, "plan": np.where(pro, "pro", "basic"), "wind": rng.normal(shift / 2, 1, n)}
    )
    return table, age + 2 * pro + rng.normal(size=n)


(SOURCE, SPEND), (TARGET, LATER) = people(0, 2000, 0), people(1, 3000, 0.8)


@pytest.fixture(scope="module")
def c():
    return rr.compare(source=SOURCE, target=TARGET)


def test_intervals_cover_when_the_outcome_follows_a_shift_spread_over_many_columns():
    """Both models shrink here. Without its allowance for that, the interval seldom covers."""
    rng, covered = np.random.default_rng(0), 0
    for _ in range(6):
        source, target = rng.normal(size=(400, 120)), rng.normal(0.1, 1, (400, 120))
        values = source.sum(axis=1) / 10 + rng.normal(size=400)
        mean = rr.compare(source=source, target=target).mean(values)
        covered += mean.low < 1.2 < mean.high
    assert covered >= 5


def test_default_weights_balance_the_means_of_small_samples():
    for seed in range(3):
        source, target = (
            np.random.default_rng([seed, k]).normal(0.3 * k, 1, (200, 6)) for k in (0, 1)
        )
        assert rr.compare(source=source, target=target).balance["smd_after"].max() <= 0.1


def test_groups_get_their_own_means(c):
    by_plan = c.mean(SPEND, by="plan")
    for plan, truth in (("basic", 0.8), ("pro", 2.8)):
        mean = by_plan[plan]
        assert mean.low < truth < mean.high < mean.low + 0.4
        assert mean.source_mean == pytest.approx(SPEND[SOURCE["plan"] == plan].mean())
    by_age = c.mean(SPEND, by="age").table
    assert by_age["group"][0].startswith("under")
    assert by_age["estimate"].mean() == pytest.approx(c.mean(SPEND).estimate, abs=0.1)
    assert (np.diff(by_age["estimate"]) > 0.3).all()


def test_missing_values_are_weighted_for(c):
    known = np.random.default_rng(2).random(2000) < expit(0.5 - 1.2 * SOURCE["age"].to_numpy())
    values = pl.Series(np.where(known, SPEND, np.nan)).fill_nan(None)
    for doubly_robust in (True, False):
        mean = c.mean(values, doubly_robust=doubly_robust)
        assert mean.low < 1.88 < mean.high
        assert mean.estimate == pytest.approx(1.88, abs=0.3)
    assert np.average(SPEND[known], weights=c.weights[known]) < 1.45
    assert mean.standard_error > 1.3 * c.mean(SPEND).standard_error


def test_a_category_gets_shares_that_add_up(c):
    source, target = (
        np.array(["low", "mid", "top"])[np.digitize(v, [0, 2])] for v in (SPEND, LATER)
    )
    shares = c.mean(source)
    assert sum(share.estimate for share in shares.values()) == pytest.approx(1)
    for level, share in shares.items():
        assert share.estimate == pytest.approx(np.mean(target == level), abs=0.03)
    assert ("pro", "top") in c.mean(source, by="plan")


def test_it_says_which_shifted_columns_matter(c):
    rows = {row["column"]: row for row in c.mean(SPEND).shifted.to_dict()}
    assert {name: row["matters"] for name, row in rows.items()} == {"age": 1, "plan": 1, "wind": 0}
    assert rows["age"]["moves_mean_by"] == pytest.approx(0.8, abs=0.2)
    apart = rr.compare(source=SOURCE, target=TARGET.with_columns(pl.col("wind") + 4))
    assert "does not cover the target's 'wind'" in repr(apart.mean(SPEND))


def test_a_gap_tells_drift_from_shift(c):
    steady, drifted = c.gap(SPEND, LATER), c.gap(SPEND, LATER + 0.3)
    assert steady.explained + steady.remaining == pytest.approx(LATER.mean() - SPEND.mean())
    assert steady.explained == pytest.approx(1.28, abs=0.15)
    assert not steady.significant
    assert 0 < drifted.low < 0.3 < drifted.high


def test_a_gap_allows_for_the_targets_own_noise_and_its_missing_values(c):
    rng = np.random.default_rng(3)
    noisy = c.gap(SPEND, LATER + rng.normal(0, 10, 3000))
    assert noisy.high - noisy.low == pytest.approx(2 * 1.96 * 10 / 3000**0.5, rel=0.15)
    late = rng.random(3000) < expit(TARGET["age"].to_numpy() - 1)
    assert c.gap(SPEND, np.where(late, np.nan, LATER)).target_mean == pytest.approx(1.88, abs=0.12)


def test_performance_foresees_what_the_targets_outcomes_give(c):
    """The model ignores the plan, so it is too low on the target however it is calibrated."""
    before, risk = (expit(table["age"].to_numpy() - 1) for table in (SOURCE, TARGET))
    risks, events = {"source_risk": before, "target_risk": risk, "threshold": 0.4}, LATER > 2
    found = c.performance(outcome=SPEND > 2, **risks)
    truths = {
        "AUC": metrics.roc_auc_score(events, risk),
        "average precision": metrics.average_precision_score(events, risk),
        "log-loss": metrics.log_loss(events, risk),
        "Brier score": metrics.brier_score_loss(events, risk),
        "event rate": events.mean(),
        "observed / expected": events.mean() / risk.mean(),
        "precision": metrics.precision_score(events, risk >= 0.4),
        "recall": metrics.recall_score(events, risk >= 0.4),
        "accuracy": metrics.accuracy_score(events, risk >= 0.4),
    }
    known = c.performance(SPEND > 2, **risks, target_outcome=events)
    for name, truth in truths.items():
        row, later = found.of(name), known.of(name)
        assert row["low"] < truth < row["high"] < row["low"] + 0.2, name
        assert later["observed"] == pytest.approx(truth)
        assert later["gap_low"] < 0 < later["gap_high"], name
    assert found.of("recall")["source"] < found.of("recall")["low"]
    broken = c.performance(SPEND > 2, **risks, target_outcome=np.roll(events, 1))
    assert broken.of("AUC")["gap_high"] < -0.2


@pytest.mark.parametrize("slope", [6.0, 0.1, -2.0])
def test_performance_does_not_rely_on_calibrated_risks(c, slope):
    before, risk = (expit(slope * table["age"].to_numpy() + 2) for table in (SOURCE, TARGET))
    found = c.performance(SPEND > 2, source_risk=before, target_risk=risk, target_outcome=LATER > 2)
    for row in map(found.of, ["AUC", "Brier score", "event rate"]):
        assert row["estimate"] == pytest.approx(row["observed"], abs=0.025)
        assert row["low"] < row["observed"] < row["high"]


def test_bad_values_are_named(c):
    risks = {"source_risk": np.full(2000, 0.2), "target_risk": np.full(3000, 0.2)}
    calls = {
        "target_risk must hold probabilities": lambda: c.performance(
            SPEND > 2, **risks | {"target_risk": LATER}
        ),
        "outcome must be 1 or True": lambda: c.performance(SPEND, **risks),
        "both events and rows with no event": lambda: c.performance(SPEND > 99, **risks),
        "3,000 rows": lambda: c.gap(SPEND, SPEND),
        "missing in every row": lambda: c.mean(np.full(2000, np.nan)),
        "category of up to": lambda: c.mean([f"id{k}" for k in range(2000)]),
        "Did you mean 'plan'": lambda: c.mean(SPEND, by="plans"),
    }
    for message, call in calls.items():
        with pytest.raises(rr.InputError, match=message):
            call()
    assert c.performance(SPEND > 2, **risks).of("AUC")["estimate"] == pytest.approx(0.5)


@pytest.mark.parametrize("labelled", ["alerts", "a third"])
def test_outcomes_that_are_partly_known_show_a_drift_only_if_there_is_one(c, labelled):
    before, risk = (expit(table["age"].to_numpy() - 1) for table in (SOURCE, TARGET))
    known = risk > 0.5 if labelled == "alerts" else np.arange(len(risk)) % 3 == 0
    given = {"outcome": SPEND > 2, "source_risk": before, "target_risk": risk}
    steady, drifted = (
        c.performance(**given, target_outcome=np.where(known, cut < LATER, np.nan)).of("event rate")
        for cut in (2, 1)
    )
    assert steady["gap_low"] < 0 < min(steady["gap_high"], drifted["gap_low"])
    assert steady["observed"] == pytest.approx(np.mean(LATER > 2), abs=0.03)
