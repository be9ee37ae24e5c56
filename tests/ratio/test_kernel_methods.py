"""Each method against its definition or an independent program."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from benchmarks.scenarios import SCENARIOS
from rareratio import (
    KLIEP,
    ULSIF,
    ClassifierRatio,
    IndirectKernelRatio,
    InputError,
    kernel_mean_matching,
)
from rareratio.ratio.kernels.draws import Draws
from rareratio.ratio.kernels.least_squares import LeastSquares

PROBLEM = SCENARIOS["okuno"](0, 150, 200, fresh=50)
SAMPLES = {"target": PROBLEM.target, "source": PROBLEM.source}


def kernels(x, centres, width):
    return np.exp(-(((x[:, None] - centres) / width) ** 2).sum(axis=2) / 2)


def test_the_plain_quotient_equals_a_double_loop():
    def density(z, rows):
        return np.mean([np.exp(-((z - row) ** 2).sum() / 0.18) for row in rows])

    expected = [density(z, PROBLEM.target) / density(z, PROBLEM.source) for z in PROBLEM.fresh]
    ours = IndirectKernelRatio.published(bandwidth=0.3).fit_samples(**SAMPLES)
    assert_allclose(ours.predict(PROBLEM.fresh), expected, rtol=1e-10)


def test_scotts_rule_matches_scipy():
    target, source, z = (rows[:, 0] for rows in (PROBLEM.target, PROBLEM.source, PROBLEM.fresh))

    def density(rows):
        return stats.gaussian_kde(rows, len(rows) ** -0.2 * rows.std() / rows.std(ddof=1))(z)

    ours = IndirectKernelRatio.published().fit_samples(target=target, source=source)
    assert_allclose(ours.predict(z[:, None]), density(target) / density(source), rtol=1e-10)


@pytest.mark.parametrize("bandwidth", ["auto", "scott", 0.2])
def test_the_quotient_is_safe_where_the_source_has_no_rows(bandwidth):
    samples = {"target": np.vstack([PROBLEM.target, [[9, 9]]]), "source": PROBLEM.source}
    assert IndirectKernelRatio.published().fit_samples(**samples).predict([[9, 9]]) > 1e50
    assert IndirectKernelRatio(bandwidth=bandwidth).fit_samples(**samples).predict([[9, 9]]) < 10


@pytest.mark.parametrize("relative", [0.0, 0.3])
def test_ulsif_matches_densratio(relative):
    from densratio import RuLSIF

    peer = RuLSIF(*SAMPLES.values(), sigma=0.6, lambda_=0.01, alpha=relative, verbose=False)
    centres = np.asarray(peer.kernel_info.centers)
    ours = ULSIF(
        relative=relative,
        alpha=0.01,
        bandwidth=0.6,
        centres=centres,
        nonnegative=True,
        normalize=False,
    )
    expected = peer.compute_density_ratio(PROBLEM.fresh)
    assert_allclose(ours.fit_samples(**SAMPLES).predict(PROBLEM.fresh), expected, rtol=1e-9)


@pytest.mark.parametrize("relative", [0.0, 0.3])
@pytest.mark.parametrize("nonnegative", [False, True])
def test_closed_form_leave_one_out_equals_refitting(relative, nonnegative):
    x = np.vstack([PROBLEM.target[:15], PROBLEM.source[:20]])
    draws = Draws(
        x, np.repeat([35 / 30, 35 / 40], [15, 20]), np.repeat([35 / 30, 35 / 40], [15, 20]), 15
    )
    features, problem = kernels(draws.x, draws.x[:6], 0.7), LeastSquares(relative, nonnegative)
    expected = []
    for row in range(35):
        shares = np.where(np.arange(35) == row, 0, draws.shares)
        mixture = shares * np.where(draws.in_target, relative, 1 - relative)
        gram = (features.T * mixture) @ features + 0.01 * np.eye(6)
        coef = np.linalg.solve(
            gram, (shares * draws.in_target - problem.level * mixture) @ features
        )
        expected.append(features[row] @ coef.clip(0) if nonnegative else 1 + features[row] @ coef)
    assert_allclose(problem.held_out(features, draws, np.array([0.01]))[:, 0], expected, atol=1e-10)


def test_the_relative_ratio_is_estimated():
    problem = SCENARIOS["okuno"](0, 2000, 2000, fresh=200)
    ours = ULSIF(relative=0.5, normalize=False)
    ours.fit_samples(target=problem.target, source=problem.source)
    expected = 2 / (1 + np.exp(-problem.log_ratio(problem.fresh)))
    assert np.abs(ours.predict(problem.fresh) - expected).mean() < 0.05


def test_kliep_reaches_the_optimum_of_a_general_solver():
    centres = PROBLEM.target[:12]
    target, source = (
        np.column_stack([kernels(rows, centres, 0.6), np.ones(len(rows))])
        for rows in SAMPLES.values()
    )
    peer = optimize.minimize(
        lambda coef: -np.log(target @ coef).mean(),
        np.full(13, 0.2),
        bounds=[(1e-12, None)] * 13,
        constraints={"type": "eq", "fun": lambda coef: (source @ coef).mean() - 1},
        tol=1e-13,
    )
    ours = KLIEP(bandwidth=0.6, centres=centres, normalize=False).fit_samples(**SAMPLES)
    assert ours.predict(PROBLEM.source).mean() == pytest.approx(1, abs=1e-9)
    assert_allclose(ours.predict(PROBLEM.target), target @ peer.x, atol=1e-4)


def test_mean_matching_solves_its_quadratic_programme():
    target, source = PROBLEM.target[:30], PROBLEM.source[:40]
    gram, cross = kernels(source, source, 0.5), kernels(source, target, 0.5).mean(axis=1)
    peer = optimize.minimize(
        lambda w: w @ gram @ w / 40 - 2 * cross @ w + 0.01 * ((w - 1) ** 2).sum(),
        np.ones(40),
        bounds=[(0, 2.5)] * 40,
        constraints={"type": "eq", "fun": lambda w: w.mean() - 1},
        tol=1e-13,
    )
    centres = np.vstack([target, source])
    ours = kernel_mean_matching(
        target=target, source=source, bandwidth=0.5, alpha=0.01, max_weight=2.5, centres=centres
    )
    assert (ours.min(), ours.mean(), ours.max()) == pytest.approx((0, 1, 2.5))
    assert_allclose(ours, peer.x, atol=1e-3)


def test_mean_matching_multiplies_the_weights_of_the_source():
    counts = np.random.default_rng(0).integers(0, 3, 200)
    weighted = kernel_mean_matching(**SAMPLES, source_weight=counts)
    repeated = kernel_mean_matching(target=PROBLEM.target, source=PROBLEM.source.repeat(counts, 0))
    assert_allclose(weighted.repeat(counts), repeated, atol=1e-6)
    assert repeated.std() > 0.3


@pytest.mark.parametrize(
    "classifier",
    [
        ExtraTreesClassifier(20),
        KNeighborsClassifier(30),
        RidgeClassifier(),
        make_pipeline(LogisticRegression(class_weight="balanced")),
    ],
    ids=["memorises", "no weights", "no probabilities", "own prior"],
)
def test_any_classifier_gives_useful_weights_to_its_own_rows(classifier):
    problem = SCENARIOS["okuno"](0, 500, 1500, fresh=1)
    ours = ClassifierRatio(classifier, normalize=False)
    weights = ours.fit_samples(target=problem.target, source=problem.source).predict(problem.source)
    assert weights.mean() == pytest.approx(1, abs=0.15)
    assert np.average(problem.source[:, 1], weights=weights) < -0.15
    assert np.corrcoef(weights, np.exp(problem.log_ratio(problem.source)))[0, 1] > 0.4


def test_p25_a_classifier_needs_no_correction_for_unequal_sizes():
    rng = np.random.default_rng(0)
    ours = ClassifierRatio(LogisticRegression(), normalize=False)
    ours.fit_samples(target=rng.normal(1, 1, 2000), source=rng.normal(0, 1, 20_000))
    assert_allclose(ours.predict_log_ratio([[-1.0], [0.5], [2.0]]), [-1.5, 0, 1.5], atol=0.1)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (IndirectKernelRatio(bandwidth="silverman"), "bandwidth must be one of"),
        (IndirectKernelRatio(pseudo_count=1), "needs a bandwidth"),
        (IndirectKernelRatio(bandwidth=1, pseudo_count=-1), "pseudo_count must be"),
        (KLIEP(centres=0), "centres must be"),
        (KLIEP(centres=np.ones((5, 3))), "each of the 2 terms"),
        (ULSIF(relative=1), "below 1"),
        (ULSIF(alpha=0), "alpha must be"),
        (ClassifierRatio(LinearRegression()), "must be a classifier"),
        (ClassifierRatio(cv=1), "cv must be"),
    ],
)
def test_bad_parameters_are_named(estimator, message):
    with pytest.raises(InputError, match=message):
        estimator.fit_samples(**SAMPLES)
