"""The pieces of DensityRatio, each against a planted answer or an independent program."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from rareratio.fitting.boosting import boost
from rareratio.fitting.calibration import Calibration
from rareratio.fitting.folds import draw_folds
from rareratio.fitting.forest import Forest
from rareratio.fitting.saturation import BoundedLogistic, saturate
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.rows import Block
from rareratio.ratio.ensemble.densities import fit_densities
from rareratio.ratio.ensemble.stacking import stack_members
from rareratio.terms.standard import StandardColumns


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def labelled(rng, x, log_odds):
    return Block(x, rng.random(len(x)) < expit(log_odds))


@pytest.mark.parametrize(("leaves", "least_rows"), [(8, 5), (16, 5), (31, 100), (8, 1000)])
def test_a_forest_predicts_what_lightgbm_does(rng, leaves, least_rows):
    x = rng.normal(size=(600, 4)).round(1)
    options = {"num_leaves": leaves, "min_data_in_leaf": least_rows, "verbose": -1}
    options |= {"feature_pre_filter": False, "num_threads": 1}
    booster = lightgbm.train(options, lightgbm.Dataset(x, x[:, 0] * x[:, 1] + 1), 20)
    forest = Forest.from_lightgbm(booster.model_to_string(), leaves)
    fresh = np.vstack([x, 3 * rng.normal(size=(200, 4)), forest.threshold[:, :4]])
    assert_allclose(forest(fresh), booster.predict(fresh, num_threads=1), atol=1e-12)


def test_held_out_trees_do_not_know_their_own_rows(rng):
    x = rng.normal(size=(2000, 5))
    sample = labelled(rng, x, 2.0 * (x[:, 0] > 0) - 1)
    found = boost(x, sample.event, sample.weights, draw_folds(sample.event, 5, 0))
    truth = 2.0 * (x[:, 0] > 0) - 1
    noise = sample.event - expit(truth)
    assert np.corrcoef(found.held_out - truth, noise)[0, 1] < 0.06
    assert np.corrcoef(Forest.mean(found.forests)(x) - truth, noise)[0, 1] > 0.1


def test_the_bounded_loss_has_the_gradient_of_its_value(rng):
    z, block = rng.normal(0, 3, (50, 1)), Block(np.empty((50, 0)), rng.random(50) < 0.5)
    loss = BoundedLogistic(-0.7, -1.5, 2.0)
    up, down = (loss.log_likelihood(z + step, block, 0).value for step in (1e-6, -1e-6))
    assert_allclose(loss.log_likelihood(z, block, 1).gradient[:, 0], (up - down) / 2e-6, atol=1e-8)


def test_calibration_recovers_a_floor_and_a_ceiling(rng):
    score = rng.normal(0, 2, 40_000)
    truth = np.log(saturate(2 * score, -1.0, 1.8)[0])
    sample = labelled(rng, score[:, None], truth)
    curve = Calibration.fit(score, sample)
    assert np.abs(curve(score) + sample.totals.log_odds - truth).max() < 0.1
    assert curve.ceiling - curve.floor == pytest.approx(2.8, abs=0.15)


def test_calibration_leaves_a_true_log_ratio_alone(rng):
    score = rng.normal(0, 1, 20_000)
    curve = Calibration.fit(score, labelled(rng, score[:, None], score))
    assert np.abs(curve(score) - score).mean() < 0.03


def test_stacking_recovers_planted_weights(rng):
    members = rng.normal(size=(20_000, 3))
    sample = labelled(rng, members, members @ [0.7, 0.3, 0])
    weights = stack_members(members, sample, TwoSampleLogistic(), np.full(3, 0.3))
    assert_allclose(weights, [0.7, 0.3, 0], atol=0.05)


def test_densities_choose_a_student_and_a_mixture(rng):
    student = stats.multivariate_t([0, 0], df=3).rvs(1500, random_state=rng)
    clumps = rng.normal(size=(1500, 2)) / 2 + rng.choice([-2, 2], (1500, 1))
    sample = Block(np.vstack([student, clumps]), np.arange(3000) < 1500)
    densities, _ = fit_densities(sample, StandardColumns.fit(sample, tame=True), np.ones(2))
    target, source = densities.steps[-1].parts
    assert (len(target.shares), target.df) == (1, 3)
    assert len(source.shares) == 2


def test_densities_decline_a_column_with_ties(rng):
    x = np.maximum(rng.normal(size=(600, 1)), 0)
    sample = labelled(rng, x, x[:, 0])
    assert fit_densities(sample, StandardColumns.fit(sample, tame=True), np.ones(1)) is None
