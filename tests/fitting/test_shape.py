"""Estimating tau or a copula's parameter, against a general optimiser and planted values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import rareratio as rr
from rareratio import DetectableClassifier, DetectableModel, copulas, predictors

GROUPS = {"first": [0], "second": [1]}


def simulate(combine, rows=20_000, intercept=-3.5, slope=1.5, n_groups=2, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, n_groups))
    return x, DetectableModel("logit", combine).simulate(intercept + slope * x, seed + 1)


def estimated(x, y, groups=GROUPS, **options):
    return DetectableClassifier(groups, estimate_shape=True, **options).fit(x, y)


def log_odds(theta, x):
    """The logit model with LogSumExp, written out: two intercepts, two slopes and log tau."""
    tau = np.exp(theta[4])
    return np.logaddexp(*(tau * (theta[:2] + theta[2:4] * x)).T) / tau


def row_losses(theta, x, y):
    return np.logaddexp(0, np.where(y, -1, 1) * log_odds(theta, x))


def parameters(clf):
    return np.r_[clf.intercept_, clf.coef_.diagonal(), np.log(clf.shape_.value)]


def errors(clf):
    return np.r_[clf.intercept_se_, clf.coef_se_.diagonal(), np.sqrt(clf.shape_.variance)]


def least_loss(x, y, start, held=()):
    free = [j for j in range(5) if j not in held]

    def loss(values):
        theta = start.copy()
        theta[free] = values
        return row_losses(theta, x, y).sum()

    return optimize.minimize(loss, start[free], method="BFGS", jac="3-point")


@pytest.fixture(scope="module")
def case():
    x, y = simulate(predictors.LogSumExp(0.6), rows=6_000)
    return x, y, estimated(x, y)


def test_the_estimate_is_the_joint_maximum(case):
    x, y, clf = case
    joint = least_loss(x, y, np.array([-3.5, -3.5, 1.5, 1.5, 0]))
    assert_allclose(parameters(clf), joint.x, atol=1e-3)
    assert_allclose(clf.aic_, 2 * joint.fun + 2 * 5, atol=1e-4)
    assert clf.model_.combine == predictors.LogSumExp(clf.shape_.value)
    assert clf.combine is None
    assert f"{clf.shape_.low:.3g} to {clf.shape_.high:.3g}" in repr(clf.summary())


def test_the_interval_ends_where_the_deviance_rises_by_its_quantile(case):
    x, y, clf = case
    for end in (clf.shape_.low, clf.shape_.high):
        held = least_loss(x, y, np.append(parameters(clf)[:4], np.log(end)), held=[4])
        assert_allclose(2 * (held.fun + clf.log_likelihood_), 3.8415, atol=0.01)


def test_standard_errors_and_risk_intervals_allow_for_the_estimate(case):
    x, y, clf = case
    theta = parameters(clf)
    covariance = np.linalg.inv(approx_hess(theta, lambda t: row_losses(t, x, y).sum()))
    assert_allclose(errors(clf), np.sqrt(covariance.diagonal()), 1e-3)
    slopes = approx_fprime(theta, lambda t: log_odds(t, x[:5]), centered=True)
    widths = 2 * 1.959964 * np.sqrt(np.diag(slopes @ covariance @ slopes.T))
    assert_allclose(np.diff(special.logit(clf.predict_interval(x[:5])))[:, 0], widths, 2e-3)

    scores = approx_fprime(theta, lambda t: row_losses(t, x, y), centered=True)
    sandwich = covariance @ scores.T @ scores @ covariance
    assert_allclose(
        errors(estimated(x, y, covariance="sandwich")), np.sqrt(sandwich.diagonal()), 2e-3
    )
    assert_allclose(errors(estimated(x, y, covariance="expected")), errors(clf), 0.1)


def test_profile_and_bootstrap_intervals_estimate_it_again(case):
    x, y, clf = case
    start = parameters(clf)
    start[2] = clf.profile_intervals(x, y, terms=clf.term_names_[:1])["high"][0]
    assert_allclose(2 * (least_loss(x, y, start, [2]).fun + clf.log_likelihood_), 3.8415, atol=0.01)
    draws = clf.bootstrap(x, y, n_resamples=12)
    assert 0.4 < np.std([np.log(m.combine.tau) for m in draws.models]) / errors(clf)[4] < 2.5
    low, high = draws.risk_interval(x[:50]).T
    assert np.mean((low < clf.predict_risk(x[:50])) & (clf.predict_risk(x[:50]) < high)) > 0.8


@pytest.mark.filterwarnings("ignore:The data cannot identify tau from above")
def test_the_order_of_free_components_does_not_disturb_risk_intervals(case):
    x, y, _ = case
    widths = [
        np.diff(estimated(x, y, groups=2, random_state=seed).predict_interval(x[:5]))
        for seed in range(3)
    ]
    assert_allclose(widths[1:], widths[:-1], 1e-2)


def test_sampling_weights_do_not_narrow_the_interval_but_counts_do(case):
    x, y, clf = case

    def ends(**options):
        model = DetectableClassifier(GROUPS, estimate_shape=True, **options)
        shape = model.fit(x, y, sample_weight=np.full(len(y), 100.0)).shape_
        return np.log([shape.low, shape.high])

    plain = np.log([clf.shape_.low, clf.shape_.high])
    assert_allclose(ends(), plain, atol=2e-3)
    assert_allclose(np.diff(ends(weight_type="counts")), np.diff(plain) / 10, 0.1)


def test_the_estimate_is_saved(case, tmp_path):
    x, _, clf = case
    rr.save(clf, tmp_path / "model.json")
    again = rr.load(tmp_path / "model.json")
    assert again.shape_.describe() == clf.shape_.describe()
    assert_allclose(again.predict_interval(x[:5]), clf.predict_interval(x[:5]))


@pytest.mark.parametrize(
    ("true", "start", "name"),
    [
        (predictors.LogSumExp(0.8), predictors.LogSumExp(np.inf), "tau"),
        (copulas.Gumbel(1.7), copulas.Gumbel(1), "theta"),
        (copulas.NestedGumbel(0.7, 2), copulas.NestedGumbel(1.5, 2), "outer"),
        (copulas.Tawn(0.6, 0.8), copulas.Tawn(1, 0.8), "theta"),
        (copulas.Galambos(0.8), copulas.Galambos(3), "theta"),
        (copulas.HuslerReiss(0.7), copulas.HuslerReiss(2), "lam"),
        (copulas.Clayton(1.5), copulas.Clayton(0), "theta"),
        (copulas.Frank(-4), copulas.Frank(1), "theta"),
        (copulas.Joe(1.8), copulas.Joe(1), "theta"),
        (copulas.Nelsen12(0.7), copulas.Nelsen12(2), "theta"),
    ],
    ids=repr,
)
def test_each_family_recovers_its_parameter(true, start, name):
    n_groups = 3 if name == "outer" else 2
    x, y = simulate(true, rows=8_000, intercept=-1.5, n_groups=n_groups)
    groups = {str(k): [k] for k in range(n_groups)}
    shape = (
        DetectableClassifier(groups, combine=start, estimate_shape=name, n_starts=1)
        .fit(x, y)
        .shape_
    )
    gap = shape.shape.position(shape.value) - shape.shape.position(getattr(true, name))
    assert shape.identified
    assert abs(gap) < 4 * np.sqrt(shape.variance)


def warned(x, y, pattern, **options):
    with pytest.warns(rr.RareRatioWarning, match=pattern):
        clf = estimated(x, y, **options)
    assert "cannot identify" in repr(clf.summary())
    return clf


def test_one_group_cannot_identify_tau():
    x, y = simulate(None, rows=2_000)
    clf = warned(x, y, "one active component", groups=1)
    assert clf.aic_ == DetectableClassifier().fit(x, y).aic_


def test_two_binary_columns_cannot_identify_the_model():
    x = np.random.default_rng(0).integers(2, size=(20_000, 2))
    y = DetectableModel().simulate(-3.5 + 1.5 * x, 1)
    warned(x, y, "cannot identify tau and the coefficients")


def test_a_linear_truth_drives_tau_to_zero():
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    y = DetectableModel().simulate(-3.5 + x.sum(axis=1, keepdims=True), 1)
    assert warned(x, y, "from below.*one linear score").shape_.low == -np.inf


def test_a_hard_maximum_bounds_tau_from_below_only():
    clf = warned(*simulate(copulas.Comonotone()), "from above")
    assert clf.shape_.low > 2


def test_claytons_parameter_vanishes_with_rare_events():
    x, y = simulate(copulas.Clayton(2), rows=30_000, intercept=-7.5, slope=1)
    warned(x, y, "tends to independence", combine=copulas.Clayton(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"combine": copulas.Independence(), "estimate_shape": True}, "has no parameter"),
        ({"estimate_shape": "theta"}, "'tau'"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(rr.InputError, match=message):
        DetectableClassifier(GROUPS, **options).fit(*simulate(None, rows=500))
