"""The model's definitions and Theorems 1 and 2, over every link and family."""

import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import special, stats

from rareratio import DetectableModel, InputError, copulas, links, predictors
from tests.theory.cases import (
    COPULAS,
    LINKS,
    PREDICTORS,
    TRUE,
    UNBOUNDED_LINKS,
    USER_DEFINED,
    each_combiner,
    each_link,
    fgm,
    moderate_scores,
    quick,
)

LogSumExp = predictors.LogSumExp
EVERY = COPULAS + PREDICTORS + USER_DEFINED
SCORES = arrays(float, (5, 4), elements=st.floats(-30, 30))
U = np.random.default_rng(0).uniform(0.02, 0.98, (30, 4))


def test_the_shared_laws_cover_every_family():
    covered = {type(combine) for combine, _ in EVERY}
    public = {getattr(module, name) for module in (copulas, predictors) for name in module.__all__}
    assert public - covered == {copulas.Copula, copulas.MaxStable, predictors.Predictor}


@each_combiner(EVERY)
def test_p1_one_group_is_the_link(combine, n_groups):
    for link in LINKS:
        model, z = DetectableModel(link, combine), moderate_scores(link, 1)
        assert_allclose(model.prob(z), link.cdf(z[:, 0]), 1e-14)
        assert_allclose(model.log_prob_complement(z), link.log_sf(z[:, 0]), 1e-12)
        assert (model.attribution(z) == 1).all()


@quick
@given(SCORES, st.floats(0.01, 1e3))
def test_p2_logsumexp_is_a_smooth_maximum(z, tau):
    q, top = LogSumExp(tau)(z), z.max(axis=1)
    assert (top <= q).all()
    assert (q <= top + np.log(4) / tau + 1e-12).all()
    shares = DetectableModel("probit", LogSumExp(tau)).attribution(z)
    assert_allclose(shares, special.softmax(tau * z, axis=1), atol=1e-11)
    assert (LogSumExp(np.inf)(z) == top).all()


@quick
@given(SCORES)
def test_p3_small_tau_gives_the_mean(z):
    tau = 1e-4
    found = LogSumExp(tau)(z) - np.log(4) / tau
    assert_allclose(found, z.mean(axis=1) + tau * z.var(axis=1) / 2, atol=60**3 * tau**2 / 6)


def test_p4_gaussian_mixtures_have_logsumexp_log_odds():
    rng = np.random.default_rng(0)
    means, x, shares = (
        rng.normal(size=(3, 2)),
        rng.normal(size=(9, 2)),
        np.array([0.97, 0.01, 0.02]),
    )
    spread = np.array([[1.0, 0.4], [0.4, 2.0]])
    joint = shares * np.transpose([stats.multivariate_normal(m, spread).pdf(x) for m in means])
    slopes = np.linalg.solve(spread, (means[1:] - means[0]).T)
    intercepts = np.log(shares[1:] / shares[0]) - np.diag((means[1:] + means[0]) @ slopes) / 2
    found = DetectableModel().prob(intercepts + x @ slopes)
    assert_allclose(found, joint[:, 1:].sum(axis=1) / joint.sum(axis=1), 1e-12)


@each_combiner(EVERY)
def test_p5_one_group_can_trigger_the_event(combine, n_groups):
    for link, k in product(LINKS, range(n_groups)):
        model, z = DetectableModel(link, combine), moderate_scores(link, n_groups, rows=3)
        z[:, k] = np.inf
        assert (model.prob(z) == 1).all()
        assert (model.predictor(z) >= link.support[1]).all()


@each_combiner(EVERY)
def test_p6_silent_groups_drop_out(combine, n_groups):
    for link, k in product(LINKS, range(n_groups)):
        z = np.full((4, n_groups), -np.inf)
        z[1:, k] = link.quantile([1e-3, 0.3, 0.99])
        model = DetectableModel(link, combine)
        assert_allclose(model.predictor(z)[1:], z[1:, k], 1e-8)
        assert_allclose(model.prob(z), [0, 1e-3, 0.3, 0.99], 1e-8)


@each_combiner()
def test_p7_a_copula_gives_a_predictor_that_gives_it_back(combine, n_groups):
    for link in UNBOUNDED_LINKS:
        model, z = DetectableModel(link, combine), moderate_scores(link, n_groups)
        assert_allclose(model.prob(z), 1 - combine(1 - link.cdf(z)), 1e-9)
        twin = DetectableModel(link, predictors.Custom(model.predictor))
        assert_allclose(twin.copula(U[:, :n_groups]), combine(U[:, :n_groups]), 1e-8)


@each_combiner(PREDICTORS)
@each_link([*UNBOUNDED_LINKS, links.GEV(0.25)])
def test_p7_a_predictor_gives_a_copula_that_gives_it_back(link, combine, n_groups):
    model, z = DetectableModel(link, combine), moderate_scores(link, n_groups)
    for copula in (model.as_copula(), copulas.Custom(model.copula)):
        twin = DetectableModel(link, copula)
        assert_allclose(twin.predictor(z), np.minimum(combine(z), link.support[1]), 1e-8, 1e-8)


def test_p7_erratum_a_bounded_link_with_a_predictor_has_no_copula():
    model = DetectableModel("uniform")
    assert_allclose(model.prob([[0, -1], [0, -2]]), [0.657, 0.563], atol=5e-4)
    with pytest.raises(InputError, match="has no copula"):
        model.copula([[0.5, 0.5]])


@each_combiner(TRUE)
@quick
@given(st.sampled_from(LINKS), arrays(float, (5, 4), elements=st.floats(1e-6, 0.95)))
def test_p8_true_copulas_are_monotone_and_within_frechet_bounds(combine, n_groups, link, p):
    model, p = DetectableModel(link, combine), p[:, :n_groups]
    z = link.quantile(p)
    risk = model.prob(z)
    assert (p.max(axis=1) <= risk * (1 + 1e-8)).all()
    assert (risk <= np.minimum(1, p.sum(axis=1)) * (1 + 1e-8)).all()
    assert (model.log_likelihood(z, True, 1).gradient >= -1e-9).all()


def test_p8_the_event_is_that_some_draw_of_the_copula_is_high():
    rng, z = np.random.default_rng(0), np.array([-1.0, -2.0, -1.5])
    normal = rng.multivariate_normal(np.zeros(3), 0.6 + 0.4 * np.eye(3), 100_000)
    rate = (special.ndtr(normal) > special.expit(-z)).any(axis=1).mean()
    model = DetectableModel("logit", copulas.Gaussian(0.6))
    assert_allclose(model.prob([z]), rate, atol=0.006)  # four standard errors
    assert_allclose(model.simulate(np.tile(z, (10_000, 1))).mean(), rate, atol=0.02)


def test_p8_signed_copulas_can_break_those_laws():
    assert DetectableModel("logit", LogSumExp(0.5)).prob([[-9, -9]]) > 2 * special.expit(-9)
    risk = DetectableModel("logit", fgm(3)).prob([[-3, 1], [-1, 1]])
    assert risk[1] < risk[0]


@pytest.mark.parametrize("tau", [0.5, 0.99, 1, 3])
def test_p9_logit_with_logsumexp_is_nelsen_12(tau):
    model = DetectableModel("logit", LogSumExp(tau))
    wanted = 1 / (1 + (((1 - U) / U) ** tau).sum(axis=1) ** (1 / tau))
    assert_allclose(model.copula(U), wanted, 1e-12)
    assert_allclose(copulas.Nelsen12(tau)(U), wanted, 1e-12)
    assert DetectableModel("logit", copulas.Custom(model.copula)).classify().true_copula.holds == (
        tau >= 1
    )
    assert np.allclose(copulas.Clayton(1)(U), wanted) == (tau == 1)


@each_combiner([case for case in EVERY if case[0].log_term(np.zeros(1)) is not None])
def test_p10_generators_and_phi_add_up_and_map_to_each_other(combine, n_groups):
    for link in UNBOUNDED_LINKS:
        model = DetectableModel(link, combine)
        z = link.quantile(U[:, :n_groups] / 4 + 0.05)
        u = 1 - link.cdf(z)
        assert_allclose(model.phi(z), model.generator(u), 1e-9)
        assert_allclose(model.phi(model.predictor(z)), model.phi(z).sum(axis=1), 1e-9)
        assert_allclose(model.generator(model.copula(u)), model.generator(u).sum(axis=1), 1e-9)
        assert model.generator(1.0) == 0


def test_p10_erratum_the_generator_needs_its_minus_sign():
    model = DetectableModel("logit", LogSumExp(2))
    assert_allclose(model.generator([0.3, 0.8]), [(0.7 / 0.3) ** 2, (0.2 / 0.8) ** 2])
    assert_allclose(model.copula([[0.3, 0.8]]), 0.298803, atol=5e-7)


@each_combiner(EVERY)
@pytest.mark.parametrize("event", [True, False])
def test_derivatives_match_differences(combine, n_groups, event):
    # Users' functions are themselves differenced, so their second differences are rough.
    rough = (combine, n_groups) in USER_DEFINED
    for link in LINKS:
        model = DetectableModel(link, combine)
        z = link.quantile(np.random.default_rng(1).uniform(0.02, 0.3, (6, n_groups)))
        here = model.log_likelihood(z, event, 2)
        for order in (0, 1):
            assert_allclose(model.log_likelihood(z, event, order).value, here.value, 1e-14)
        for k, move in enumerate(np.eye(n_groups) * 1e-5):
            up, down = (model.log_likelihood(z + side * move, event, 1) for side in (1, -1))
            kept = np.isfinite(here.value)
            slope = (up.value[kept] - down.value[kept]) / 2e-5
            assert_allclose(here.gradient[kept, k], slope, 1e-5, 1e-7)
            bend = (up.gradient - down.gradient) / 2e-5
            assert_allclose(here.hessian[:, k], bend, 1e-3, 1e-3 if rough else 1e-6)


@each_combiner(COPULAS + PREDICTORS)
@each_link([links.Logit(), links.TLogistic(1)])  # the same link, with and without short cuts
def test_derivatives_stay_right_in_both_tails(combine, n_groups, link):
    model = DetectableModel(link, combine)
    spread = np.array([0.3, -0.4, 1.1, -1.3])[:n_groups]
    z = np.array([[-700], [-150], [-40], [25], [90], [750]]) + spread
    z = np.vstack([z, [-1.0] + [-800.0] * (n_groups - 1)])
    for event in (True, False):
        here = model.log_likelihood(z, event, 2)
        kept = np.isfinite(here.value)
        for k, move in enumerate(np.eye(n_groups) * 1e-4):
            up, down = (model.log_likelihood(z[kept] + side * move, event, 1) for side in (1, -1))
            assert_allclose(here.gradient[kept, k], (up.value - down.value) / 2e-4, 1e-5, 1e-7)
            assert_allclose(here.hessian[kept, k], (up.gradient - down.gradient) / 2e-4, 1e-4, 1e-5)


@each_combiner(COPULAS + PREDICTORS)
def test_extreme_scores_give_no_nan_and_no_warning(combine, n_groups):
    levels = [-np.inf, -1e300, -1e5, -750, -1, 0.3, 40, 750, 1e5, 1e300, np.inf]
    z = np.random.default_rng(0).choice(levels, (60, n_groups))
    for link in LINKS:
        model = DetectableModel(link, combine)
        with np.errstate(all="raise"):
            yes, no = (model.log_likelihood(z, event, 2) for event in (True, False))
            shares, risk = model.attribution(z), model.prob(z)
        assert_allclose(np.exp(yes.value) + np.exp(no.value), 1, 1e-9, err_msg=repr(link))
        assert_allclose(risk, np.exp(yes.value), 1e-9, 1e-300)
        assert all(np.isfinite(a).all() for d in (yes, no) for a in (d.gradient, d.hessian))
        assert_allclose(shares.sum(axis=1), 1)


@each_combiner(EVERY)
def test_attribution_is_the_share_of_the_slope(combine, n_groups):
    model, z = DetectableModel("cauchit", combine), moderate_scores(links.Logit(), n_groups)
    slopes = np.abs(model.log_likelihood(z, True, 1).gradient)
    assert_allclose(model.attribution(z), slopes / slopes.sum(axis=1, keepdims=True), 1e-9)


def test_where_the_slope_vanishes_the_top_scores_share_equally():
    model = DetectableModel("uniform", copulas.Independence())
    assert model.attribution([[-3, -2, -2], [0, 2, 2]]).tolist() == [[0, 0.5, 0.5]] * 2


@each_combiner(EVERY)
def test_scores_are_left_alone_and_may_be_missing_or_absent(combine, n_groups):
    for link in ("logit", "cloglog"):
        model = DetectableModel(link, combine)
        z = np.asfortranarray(moderate_scores(links.Logit(), n_groups))
        z[0, 0] = np.nan
        z.flags.writeable = False
        for event in (True, False):
            value = model.log_likelihood(z, event, 2).value
            assert np.isnan(value).tolist() == [True] + [False] * 19
            assert model.log_likelihood(z[:0], event, 2).hessian.shape == (0, n_groups, n_groups)


@each_combiner()
def test_exchangeable_tells_whether_order_matters(combine, n_groups):
    model, u = DetectableModel("logit", combine), U[:, :n_groups]
    unmoved = np.allclose(combine(u), combine(np.roll(u, 1, axis=1)))
    assert model.exchangeable(n_groups) == unmoved
    assert pickle.loads(pickle.dumps(model)) == model


def test_each_group_may_have_its_own_link():
    model, z = DetectableModel(["logit", links.StudentT(3)], copulas.Frank(2)), 4 * U[:, :2] - 3
    u = np.column_stack([special.expit(-z[:, 0]), stats.t(3).sf(z[:, 1])])
    assert_allclose(model.log_prob(z), np.log1p(-copulas.Frank(2)(u)), 1e-12)
    assert_allclose(model.log_prob_complement(z), np.log(copulas.Frank(2)(u)), 1e-12)
    assert not model.exchangeable(2)


@pytest.mark.parametrize("rho", [-0.999, -0.3, 0.0, 0.9, 0.9999])
def test_gaussian_orthants(rho):
    assert_allclose(copulas.Gaussian(rho)([[0.5, 0.5]]), 1 / 4 + np.arcsin(rho) / (2 * np.pi), 1e-9)
    assert_allclose(copulas.Gaussian(0.5)(np.full((1, 9), 0.5)), 1 / 10, 1e-9)


@pytest.mark.parametrize("family", [copulas.Clayton, copulas.Frank, copulas.Gaussian])
@pytest.mark.parametrize("parameter", [0, 1e-300, -1e-12])
def test_a_parameter_near_zero_is_independence(family, parameter):
    z = [[-1.0, 2.0], [-700.0, -699.0]]
    wanted = DetectableModel("logit", copulas.Independence()).log_prob(z)
    assert_allclose(DetectableModel("logit", family(parameter)).log_prob(z), wanted, 1e-9)


@pytest.mark.parametrize("theta", [0.1, 3, 200])
def test_galambos_with_many_groups_is_its_alternating_sum(theta):
    x = np.random.default_rng(0).uniform(0.1, 1, 8)
    subsets = [x[list(chosen)] for chosen in product((False, True), repeat=8)][1:]
    wanted = sum(-((-1) ** len(s)) * (s**-theta).sum() ** (-1 / theta) for s in subsets)
    assert_allclose(copulas.Galambos(theta).tail_dependence([x]), wanted, 1e-12)


def test_a_users_phi_may_overflow_and_underflow():
    steep = predictors.QuasiLinear(lambda z: np.exp(20 * z), lambda t: np.log(t) / 20)
    z = np.array([[-700.0], [-36.5], [0], [50], [1e6]]) + U[:5, :3] / 10
    assert_allclose(steep(z), LogSumExp(20)(z), 1e-13)


def scored(combine, n_groups, link="logit"):
    return DetectableModel(link, combine).prob(np.zeros((4, n_groups)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scored(copulas.HuslerReiss(1), 3), "takes 2 groups"),
        (lambda: scored(copulas.Gaussian(-0.2), 3), "2 groups only"),
        (lambda: scored(copulas.Galambos(1), 13), "at most 12"),
        (lambda: scored(copulas.Tawn(2, [1, 1]), 3), "one weight for each group"),
        (lambda: scored(copulas.NestedGumbel(1, 2, [[1, 3]]), 3), "at least 4"),
        (lambda: scored(copulas.Joe(2), 3, ["logit", "probit"]), "2 links"),
        (lambda: scored(None, 2, ["logit", "probit"]), "needs a copula"),
        (lambda: scored("gumbel", 2), "combine must be"),
        (lambda: scored(fgm(-9), 2), "between 0 and 1"),
        (lambda: scored(copulas.Custom(np.prod), 2), r"must return one of shape \(4,\)"),
        (lambda: scored(copulas.ExtremeValue(lambda x: x.prod(axis=1)), 2), "homogeneous"),
        (lambda: DetectableModel().prob([1.0, 2.0]), r"shape \(rows, groups\)"),
        (lambda: DetectableModel().copula([[0.5, 1.5]]), "from 0 to 1"),
        (lambda: DetectableModel(combine=copulas.Galambos(1)).phi(0), "No generator"),
        (lambda: DetectableModel(["logit", "probit"], fgm(1)).predictor([[0, 0]]), "no predictor"),
        (lambda: DetectableModel().simulate([[np.nan]]), "no probability"),
        (lambda: LogSumExp(0), "tau must be"),
        (lambda: copulas.Gaussian(1), "rho must be"),
        (lambda: copulas.Tawn(2, [0.5, 2]), "w must be"),
        (lambda: copulas.NestedGumbel(1, 2, [0, 1]), "lists of group positions"),
        (lambda: copulas.NestedGumbel(1, 2, [[0, 1], [1, 2]]), "do not overlap"),
        (lambda: predictors.Custom(3), "must be a function"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()
