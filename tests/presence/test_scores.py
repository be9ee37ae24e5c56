import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import rareratio as rr
from rareratio.presence.scores import boyce_index, presence_auc


def test_auc_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    presence, background = rng.integers(2, 9, 70), rng.integers(0, 7, 300)
    expected = roc_auc_score(np.arange(370) < 70, np.append(presence, background))
    assert presence_auc(presence=presence, background=background) == pytest.approx(expected)


def test_boyce_is_the_rank_correlation_of_predicted_over_expected():
    rng = np.random.default_rng(0)
    presence, background = rng.beta(1.3, 1, 200), np.append(rng.random(2_000), [0, 1])
    ratios = [
        np.mean(abs(presence - centre) <= 0.1) / np.mean(abs(background - centre) <= 0.1 + 1e-12)
        for centre in np.linspace(0.1, 0.9, 20)
    ]
    index = boyce_index(presence=presence, background=background, width=0.2, windows=20)
    assert index == pytest.approx(stats.spearmanr(ratios, range(20)).statistic)
    backwards = boyce_index(presence=-presence, background=-background, width=0.2, windows=20)
    assert backwards == pytest.approx(-index)


def test_a_constant_model_has_even_odds_and_no_boyce_index():
    assert presence_auc(presence=[1, 1], background=[1, 1, 1]) == 0.5
    assert np.isnan(boyce_index(presence=[1, 1], background=[1, 1, 1]))


@pytest.mark.parametrize("score", [presence_auc, boyce_index])
@pytest.mark.parametrize("presence", [[], [np.nan], [[1, 2], [3, 4]]])
def test_bad_predictions_are_named(score, presence):
    with pytest.raises(rr.InputError, match="presence"):
        score(presence=presence, background=[1, 2])
