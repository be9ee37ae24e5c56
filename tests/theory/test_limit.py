"""The imbalance limit: Lemmas 1 to 4 and Theorem 3."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from rareratio import DetectableModel, InputError, RareRatioWarning, copulas, links, predictors
from rareratio.theory.limit import DegenerateLimitError, Limit
from tests.theory.cases import (
    COPULAS,
    LINKS,
    MAX_STABLE,
    each_combiner,
    each_link,
    quick,
    softplus_predictor,
)

LogSumExp = predictors.LogSumExp
Z = np.random.default_rng(0).uniform(-0.9, 0.5, (12, 4))
U = np.random.default_rng(1).uniform(0.05, 0.95, (12, 4))


def scaled(model, z, n):
    """n G(c_n + d_n z)."""
    centre, scale = model.limit().normalising(n)
    return np.exp(np.log(n) + model.log_prob(centre + scale * np.asarray(z)))


def error(model, z, n):
    return np.abs(scaled(model, z, n) / model.limit().intensity(z) - 1).max()


@each_combiner()
@quick
@given(arrays(float, (4, 4), elements=st.floats(0.01, 0.99)), st.integers(2, 1000))
def test_p11_attractors_are_max_stable_and_their_own(combine, n_groups, u, n):
    extreme, u = combine.attractor, u[:, :n_groups]
    assert_allclose(extreme(u ** (1 / n)) ** n, extreme(u), 1e-9)
    assert extreme.attractor == extreme


@each_combiner()
def test_p11_only_the_max_stable_copulas_are_extreme(combine, n_groups):
    u = U[:, :n_groups]
    stable = np.allclose(combine(u**0.5) ** 2, combine(u))
    assert stable == (combine.attractor == combine)


@each_combiner()
def test_p12_under_cloglog_max_stable_means_equivariant(combine, n_groups):
    model, z = DetectableModel("cloglog", combine), Z[:, :n_groups] - 1
    equivariant = np.allclose(model.predictor(z - 1.7), model.predictor(z) - 1.7)
    assert equivariant == ((combine, n_groups) in MAX_STABLE)
    if equivariant:
        assert_allclose(model.predictor(z), np.log(combine.tail_dependence(np.exp(z))), 1e-12)


def test_p12_the_link_matters():
    assert not DetectableModel("logit", copulas.Gumbel(2)).classify().equivariant
    assert DetectableModel("logit", copulas.Nelsen12(2)).classify().equivariant


@each_combiner([*COPULAS, (LogSumExp(3), 2), (softplus_predictor(), 2)])
def test_p13_only_logsumexp_is_both_equivariant_and_quasi_linear(combine, n_groups):
    verdicts = DetectableModel("cloglog", combine).classify(n_groups)
    gumbel = isinstance(combine, LogSumExp | copulas.Gumbel | copulas.Independence)
    assert bool(verdicts.archimedean and verdicts.equivariant) == gumbel
    assert bool(verdicts.archimedean and verdicts.max_stable) == gumbel


@each_combiner()
def test_p14_theorem_3(combine, n_groups):
    model, z = DetectableModel("cloglog", combine), Z[:, :n_groups]
    limit = model.limit()
    g = limit.intensity(z)
    assert_allclose(scaled(model, z, 1e40), g, 1e-10)
    assert_allclose(limit.copula(np.exp(-np.exp(z))), np.exp(-g), 1e-12)
    extreme = DetectableModel("cloglog", limit.copula)
    for n in (1, 7, 1e9):
        assert_allclose(-n * extreme.log_prob_complement(z - np.log(n)), g, 1e-12)


@each_combiner([case for case in COPULAS if case[0] != copulas.Gaussian(0.5)])
def test_p15_the_limit_under_every_link(combine, n_groups):
    for link in LINKS:
        model, z = DetectableModel(link, combine), Z[:, :n_groups]
        if link.q == 1 and not link.exponential_tail:  # the error falls only as 1 / log n
            assert error(model, z, 1e300) < min(0.01, error(model, z, 1e30))
        else:  # beside the end of a support, c + d z rounds long before n = 1e30
            assert error(model, z, 1e30 if link.q >= 1 else 1e10) < 1e-4


def test_p15_a_link_for_each_group():
    model = DetectableModel(["logit", "cauchit", links.GEV(-0.25)], copulas.Joe(2))
    limit, z = model.limit(), Z[:, :3]
    hazards = np.column_stack([np.exp(z[:, 0]), 1 / (1 - z[:, 1]), (1 + z[:, 2] / 4) ** 4])
    assert limit.q == (1, 2, 0.75)
    assert_allclose(limit.intensity(z), np.linalg.norm(hazards, axis=1), 1e-13)
    assert_allclose(scaled(model, z, 1e10), limit.intensity(z), 1e-8)


def test_p15_erratum_the_extreme_copula_needs_its_minus_signs():
    extreme = DetectableModel("logit", LogSumExp(2)).limit().copula
    assert_allclose(extreme([[0.3, 0.8]]), 0.293911, atol=5e-7)


@pytest.mark.parametrize("link", ["logit", "cloglog", links.GEV(0), links.TLogistic(1)])
@pytest.mark.parametrize("tau", [0.5, 1, 3])
def test_p16_logsumexp_tends_to_gumbel_at_rate_one_over_n(link, tau):
    model = DetectableModel(link, LogSumExp(tau))
    assert model.limit().copula == copulas.Gumbel(tau)
    assert_allclose(model.limit().intensity(Z), np.exp(LogSumExp(tau)(Z)), 1e-13)
    assert_allclose(error(model, Z, 1e4) / error(model, Z, 1e7), 1e3, 0.01)


@each_link([link for link in LINKS if link.q > 1])
def test_p17_heavy_tails_leave_only_the_top_score(link):
    model = DetectableModel(link, LogSumExp(0.5))
    assert model.limit().copula == copulas.Comonotone()
    assert_allclose(scaled(model, Z, 1e40), links.exp_q(Z.max(axis=1), link.q), 1e-8)


@each_link(
    [links.Probit(), links.LogLog(), links.GEV(-0.25), links.TLogistic(0.5), links.Uniform()]
)
def test_p17_a_shrinking_scale_has_no_limit(link):
    model = DetectableModel(link, LogSumExp(2))
    limit = model.limit()
    assert limit.degenerate
    assert (scaled(model, Z, 1e12) > 5 * scaled(model, Z, 1e4)).all()
    for wrong in (lambda: limit.intensity(Z), lambda: limit.copula, lambda: limit.attribution(Z)):
        with pytest.raises(DegenerateLimitError, match="degenerate"):
            wrong()
    assert_allclose(limit.intensity(Z[:, :1]), links.exp_q(Z[:, 0], link.q))
    assert DetectableModel(link, LogSumExp(np.inf)).limit().copula == copulas.Comonotone()


def test_p17_with_lower_constants_the_probit_limit_is_not_detectable():
    model = DetectableModel("probit", LogSumExp(2))
    centre, scale = model.limit().normalising(1e300)
    found = 1e300 * model.prob(centre - np.log(4) / 2 + scale * Z)
    assert_allclose(found, np.exp(Z.mean(axis=1)), 0.02)  # the error falls as 1 / sqrt(log n)


@pytest.mark.parametrize(
    ("combine", "rate"),
    [
        (copulas.Independence(), 1),
        (copulas.Gumbel(2), 1),
        (copulas.NestedGumbel(1.5, 3), 1),
        (copulas.Tawn(2, 0.5), 1),
        (copulas.Galambos(0.5), 1),
        (copulas.HuslerReiss(1), 1),
        (copulas.Comonotone(), 1),
        (copulas.Clayton(2), 1),
        (copulas.Frank(5), 1),
        (copulas.Nelsen12(0.5), 1),
        (copulas.Joe(2), 1),
        (copulas.Joe(0.5), 0.5),
        (copulas.Gaussian(0.5), 1 / 3),
    ],
    ids=repr,
)
def test_p18_rates_of_convergence(combine, rate):
    model, z = DetectableModel("logit", combine), [[-0.75, 0.5]]
    assert_allclose(np.log10(error(model, z, 1e6) / error(model, z, 1e10)) / 4, rate, atol=0.03)


def test_p18_strong_correlation_outlasts_any_real_table():
    model = DetectableModel("logit", copulas.Gaussian(0.9))
    found = [error(model, [[-0.75, 0.5]], n) for n in (1e4, 1e8)]
    assert_allclose(found, [0.13, 0.07], atol=0.005)


@each_combiner([case for case in COPULAS if case[0] != copulas.Gaussian(0.5)])
def test_numerical_limits_match_closed_forms(combine, n_groups):
    numerical, z = DetectableModel("logit", copulas.Custom(combine)).limit(), Z[:, :n_groups]
    assert_allclose(numerical.intensity(z), Limit(1, combine).intensity(z), 1e-5)


def test_the_limit_of_a_users_predictor():
    cube = predictors.QuasiLinear(lambda z: np.exp(3 * z), lambda t: np.log(t) / 3)
    limit = DetectableModel("logit", cube).limit()
    assert_allclose(limit.intensity(Z), np.exp(LogSumExp(3)(Z)), 1e-9)
    assert_allclose(limit.attribution(Z), Limit(1, LogSumExp(3)).attribution(Z), atol=1e-3)
    assert_allclose(DetectableModel("cauchit", cube).limit().intensity(Z), 1 / (1 - Z.max(1)), 1e-5)


@pytest.mark.parametrize(
    "model",
    [
        DetectableModel("logit", copulas.Custom(copulas.Gaussian(0.9))),
        DetectableModel("probit", predictors.QuasiLinear(np.exp, np.log)),
        DetectableModel("loglog", predictors.QuasiLinear(np.exp, np.log)),
    ],
    ids=["slow", "probit", "loglog"],
)
def test_a_numerical_limit_that_has_not_converged_says_so(model):
    with pytest.warns(RareRatioWarning, match="not converged at 12 of 12"):
        assert np.isnan(model.limit().intensity(Z[:, :2])).all()


@each_combiner(MAX_STABLE)
@pytest.mark.parametrize("q", [1, 1.5, 0.5])
def test_derivatives_of_the_log_intensity(combine, n_groups, q):
    for z in (Z[:, :n_groups], Z[:, :1]):
        limit = Limit(q, combine)
        here = limit.log_intensity(z, 2)
        for k, move in enumerate(np.eye(z.shape[1]) * 1e-6):
            up, down = (limit.log_intensity(z + side * move, 1) for side in (1, -1))
            assert_allclose(here.gradient[:, k], (up.value - down.value) / 2e-6, atol=1e-8)
            assert_allclose(here.hessian[:, k], (up.gradient - down.gradient) / 2e-6, atol=1e-7)


def test_the_edges_of_the_q_exponential():
    assert Limit(2).intensity([[1.0, 0.0], [3.0, 0.0]]).tolist() == [np.inf] * 2
    assert Limit(0).intensity([[-1.0, 0.0], [-3.0, -2.0]]).tolist() == [1, 0]
    with pytest.raises(InputError, match="q=2"):
        Limit(1, link="cauchit")
