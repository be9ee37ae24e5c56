"""Each figure against an independent program, and each influence against a finite difference."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn import metrics

from rareratio.fitting.metrics import Scored

RNG = np.random.default_rng(0)
RISK = special.expit(RNG.normal(-2, 1.5, 400)).round(2).clip(0.01, 0.99)  # with many ties
EVENT = 1.0 * (RNG.random(400) < RISK**1.2)
WEIGHT = RNG.uniform(0.2, 3, 400)


def values(scored):
    return {name: metric.value for name, metric in scored.metrics(0.3).items()}


def test_figures_are_those_of_scikit_learn_and_statsmodels():
    alert, given = RISK >= 0.3, {"sample_weight": WEIGHT}
    x = sm.add_constant(special.logit(RISK))
    line = sm.GLM(EVENT, x, sm.families.Binomial(), var_weights=WEIGHT).fit(tol=1e-12)
    assert values(Scored(RISK, EVENT, WEIGHT)) == pytest.approx(
        {
            "AUC": metrics.roc_auc_score(EVENT, RISK, **given),
            "average precision": metrics.average_precision_score(EVENT, RISK, **given),
            "log-loss": metrics.log_loss(EVENT, RISK, **given),
            "Brier score": metrics.brier_score_loss(EVENT, RISK, **given),
            "event rate": np.average(EVENT, weights=WEIGHT),
            "observed / expected": WEIGHT @ EVENT / (WEIGHT @ RISK),
            "calibration slope": line.params[1],
            "alert rate": np.average(alert, weights=WEIGHT),
            "precision": metrics.precision_score(EVENT, alert, **given),
            "recall": metrics.recall_score(EVENT, alert, **given),
            "accuracy": metrics.accuracy_score(EVENT, alert, **given),
        },
        rel=1e-8,
    )


def test_a_chance_is_a_row_split_between_the_outcomes():
    split = Scored(
        np.tile(RISK, 2), np.repeat([1.0, 0.0], 400), np.r_[WEIGHT * RISK, WEIGHT * (1 - RISK)]
    )
    found = values(Scored(RISK, RISK, WEIGHT))
    assert found == pytest.approx(values(split))
    assert found["calibration slope"] == pytest.approx(1)


@pytest.mark.parametrize("row", [0, 7, int(RISK.argmax())])
@pytest.mark.parametrize("outcome", [0.0, 1.0])
def test_influence_is_the_change_for_a_little_more_weight(row, outcome):
    def with_row(weight):
        return values(Scored(np.r_[RISK, RISK[row]], np.r_[EVENT, outcome], np.r_[WEIGHT, weight]))

    before, after = with_row(0.0), with_row(1e-3)
    for name, metric in Scored(RISK, EVENT, WEIGHT).metrics(0.3).items():
        change = (after[name] - before[name]) / 1e-3
        assert metric.influence(np.full(400, outcome))[row] == pytest.approx(change, 2e-3, 1e-6)


@pytest.mark.parametrize("threshold", [0.3, 0.0])
def test_a_share_has_wilsons_interval_even_when_it_is_one(threshold):
    recall = Scored(RISK, EVENT, np.ones(400)).alerts(threshold)["recall"]
    test = stats.binomtest(int(EVENT @ (threshold <= RISK)), int(EVENT.sum()))
    interval = recall.interval((recall.influence(EVENT) ** 2).sum())
    assert interval == pytest.approx(tuple(test.proportion_ci(method="wilson")))


@pytest.mark.parametrize("risk", [np.full(400, 0.1), 0.2 + EVENT / 2 + RISK / 10, EVENT])
def test_constant_or_separating_risks_have_no_slope(risk):
    assert np.isnan(Scored(risk, EVENT, WEIGHT).calibration_slope().value)


@pytest.mark.parametrize("budget", [0.0001, 0.05, 0.3, 1.0])
def test_the_threshold_spends_as_much_of_the_budget_as_ties_allow(budget):
    threshold = Scored(RISK, EVENT, WEIGHT).threshold_for(budget)
    assert np.average(threshold <= RISK, weights=WEIGHT) <= budget
    if budget < 1:
        assert np.average(RISK[threshold > RISK].max() <= RISK, weights=WEIGHT) > budget


def test_net_benefit_counts_false_alerts_at_the_odds_of_the_threshold():
    scored = Scored(np.array([0.1, 0.2, 0.5, 0.9]), np.array([0.0, 0, 0, 1]), np.ones(4))
    expected = [(1 - 2 / 4) / 4, (1 - 1) / 4, 1 / 4, 0]
    assert scored.net_benefit(np.array([0.2, 0.5, 0.6, 0.95])) == pytest.approx(expected)
