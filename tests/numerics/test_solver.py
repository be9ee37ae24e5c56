"""The solver against plain twins, planted answers and the conditions for an optimum."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, special

from rareratio import DetectableModel, numerics, predictors
from rareratio.numerics import solver
from rareratio.numerics.limited_memory import limited_memory
from rareratio.numerics.losses import Bernoulli, TwoSampleLogistic
from rareratio.numerics.newton import Newton, Status
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.quadratic import newton_step
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise

LOGIT = Bernoulli(DetectableModel())


def rare_table(n_rows, width, intercept=-5.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, width)) + rng.normal(size=(n_rows, 1))
    risk = special.expit(intercept + x @ rng.normal(size=width) / np.sqrt(width))
    return x, rng.random(n_rows) < risk


def objective_of(x, y, loss=LOGIT, **per_row):
    dense = x.toarray() if sparse.issparse(x) else x
    scaling = Scaling(dense.mean(axis=0), dense.std(axis=0))
    return Objective(MemoryRows(Block(x, y, **per_row)), loss, scaling)


def solve(objective, **weights):
    width = len(objective.scaling.centre)
    penalty = Penalty.on_slopes(np.ones((1, width), bool), **weights)
    return minimise(objective, penalty, np.zeros((1, 1 + width)))


def optimum_of(x, y, near):
    """Plain Newton steps on all rows."""
    design = np.column_stack([np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0)])
    coef = near.copy()
    for _ in range(5):
        risk = special.expit(design @ coef)
        hessian = design.T @ (design * (risk * (1 - risk))[:, None])
        coef += np.linalg.solve(hessian, design.T @ (y - risk))
    return coef, hessian


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(
    "loss",
    [
        Bernoulli(DetectableModel("probit", predictors.LogSumExp(2))),
        Bernoulli(DetectableModel("cloglog"), log_sampling_ratio=1.5),
        TwoSampleLogistic(log_prior_odds=-1.0, source_weight=7.0),
    ],
)
def test_the_expansion_is_the_numerical_derivative(loss, layout):
    rng = np.random.default_rng(1)
    x, y = rare_table(60, 3, intercept=-1)
    per_row = {"weight": rng.random(60), "offset": rng.normal(size=60) / 3}
    objective = objective_of(layout(3 * x + 2), y, loss, **per_row)
    coef = rng.normal(size=(1 if isinstance(loss, TwoSampleLogistic) else 2, 4)) / 3
    selected = np.array([[True, False, True, True], [True, True, False, True]])[: len(coef)]
    found = objective.expand(coef, selected)
    moves = 1e-5 * np.eye(coef.size).reshape(-1, *coef.shape)
    ups, downs = ([objective.expand(coef + sign * move) for move in moves] for sign in (1, -1))
    slopes = [(up.value - down.value) / 2e-5 for up, down in zip(ups, downs, strict=True)]
    bends = [
        (up.gradient - down.gradient)[selected] / 2e-5 for up, down in zip(ups, downs, strict=True)
    ]
    assert found.value == pytest.approx(objective.value(coef))
    np.testing.assert_allclose(found.gradient.ravel(), slopes, atol=1e-6)
    np.testing.assert_allclose(found.hessian, np.array(bends)[selected.ravel()], atol=1e-6)


@pytest.mark.parametrize("intercept", [-6.0, 0.0])
def test_a_long_table_ends_on_the_optimum_of_all_rows(intercept):
    x, y = rare_table(150_000, 6, intercept)
    # A category so rare that the samples miss it.
    x[:, 0] = 0
    x[np.append(np.flatnonzero(y)[:2], np.flatnonzero(~y)[:5]), 0] = 1
    fit = solve(objective_of(x, y))
    coef, hessian = optimum_of(x, y, fit.coef[0])
    errors = np.sqrt(np.diag(np.linalg.inv(hessian)))
    assert fit.status is Status.CONVERGED
    assert np.abs((fit.coef[0] - coef) / errors).max() < 1e-3
    np.testing.assert_allclose(np.sqrt(np.diag(np.linalg.inv(fit.hessian))), errors, rtol=1e-3)


def passes_of(monkeypatch, objective):
    """The fit, and the number of expansions on all rows and on samples."""
    sizes, expand = [], Objective.expand

    def counted(self, *arguments):
        sizes.append(len(self.rows))
        return expand(self, *arguments)

    monkeypatch.setattr(Objective, "expand", counted)
    fit = solve(objective)
    whole = sizes.count(len(objective.rows))
    return fit, whole, len(sizes) - whole


def test_a_pilot_sample_saves_passes_and_no_precision(monkeypatch):
    x, y = rare_table(600_000, 5, intercept=-4.0)
    fit, whole, _ = passes_of(monkeypatch, objective_of(x, y))
    coef, hessian = optimum_of(x, y, fit.coef[0])
    errors = np.sqrt(np.diag(np.linalg.inv(hessian)))
    assert whole == 2
    assert np.abs((fit.coef[0] - coef) / errors).max() < 1e-3
    np.testing.assert_allclose(np.sqrt(np.diag(np.linalg.inv(fit.hessian))), errors, rtol=5e-4)
    assert fit.value == pytest.approx(objective_of(x, y).value(fit.coef), abs=1e-3)


def test_rare_categories_do_not_hold_up_the_fit_to_a_sample(monkeypatch):
    x, y = rare_table(300_000, 10, intercept=-5.5)
    x[:, :3] = np.random.default_rng(1).random((len(x), 3)) < [3e-4, 1e-3, 3e-3]
    y |= (x[:, :3].sum(axis=1) > 0) & (np.arange(len(x)) % 20 == 0)
    fit, whole, on_samples = passes_of(monkeypatch, objective_of(x, y))
    assert fit.status is Status.CONVERGED
    assert whole + on_samples < 50


def test_a_sampled_hessian_keeps_curvature_for_a_category_that_it_missed():
    x, y = rare_table(50_000, 3)
    x[:, 0] = np.isin(np.arange(len(x)), np.flatnonzero(~y)[:3])
    objective, coef = objective_of(x, y), np.array([[-5.0, 0.0, 0.5, 0.5]])
    sampled, exact = (objective.expand(coef, share=share).hessian for share in (0.02, 1.0))
    assert sampled[1, 1] > exact[1, 1] / 2
    np.testing.assert_allclose(sampled.diagonal()[2:], exact.diagonal()[2:], rtol=0.2)


def test_a_wide_table_ends_on_the_optimum():
    x, y = rare_table(6_000, 80, intercept=-2.0)
    fit = solve(objective_of(x, y))
    coef, hessian = optimum_of(x, y, fit.coef[0])
    np.testing.assert_allclose(fit.coef[0], coef, atol=1e-8)
    np.testing.assert_allclose(fit.hessian.diagonal(), hessian.diagonal(), rtol=1e-4)


def test_separation_is_not_called_convergence():
    x = np.arange(20.0)[:, None]
    assert solve(objective_of(x, x[:, 0] > 12)).status is Status.FLAT


def test_the_scale_of_the_weights_changes_nothing():
    x, y = rare_table(2_000, 4, intercept=-3)
    fits = [solve(objective_of(x, y, weight=np.full(2_000, w))).coef for w in (1e-12, 1.0, 1e12)]
    np.testing.assert_allclose(fits[0], fits[1], atol=1e-8)
    np.testing.assert_allclose(fits[2], fits[1], atol=1e-8)


def assert_optimal(coef, gradient, l1, slack):
    active = coef != 0
    assert np.abs(gradient + l1 * np.sign(coef))[active].max(initial=0) < slack
    assert (np.abs(gradient) <= l1 + slack)[~active].all()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), size=st.integers(1, 25), rank=st.integers(1, 40))
def test_the_l1_step_meets_the_conditions_for_a_minimum(seed, size, rank):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(rank, size)) + 3 * rng.normal(size=(rank, 1))
    hessian, gradient = root.T @ root + 1e-3 * np.eye(size), 3 * rng.normal(size=size)
    coef, l1 = (
        values * (rng.random(size) < 0.7)
        for values in (rng.normal(size=size), 3 * rng.random(size))
    )
    step = newton_step(hessian.copy(), gradient, coef, l1)
    assert_optimal(coef + step, gradient + hessian @ step, l1, 1e-5)


def test_the_lasso_on_more_columns_than_rows():
    objective = objective_of(*rare_table(60, 400, intercept=0))
    fit = solve(objective, l1=1.5)
    assert 0 < np.count_nonzero(fit.coef) < 60
    assert_optimal(
        fit.coef[0], objective.expand(fit.coef).gradient[0], np.append(0, [1.5] * 400), 1e-6
    )


@pytest.mark.parametrize("l1", [0.0, 4.0])
def test_without_a_hessian_the_optimum_is_the_same(monkeypatch, l1):
    objective = objective_of(*rare_table(1_000, 30, intercept=-1))
    newton = solve(objective, l1=l1, l2=1.0)
    for module in (solver, numerics.newton):
        monkeypatch.setattr(module, "MOST_NEWTON_COEFFICIENTS", 3)
    limited = solve(objective, l1=l1, l2=1.0)
    assert (limited.hessian.size, limited.status) == (0, Status.CONVERGED)
    np.testing.assert_allclose(limited.coef, newton.coef, atol=1e-4)
    np.testing.assert_array_equal(limited.coef == 0, newton.coef == 0)


def test_without_a_hessian_an_early_stop_is_not_called_convergence():
    class Misleading(TwoSampleLogistic):
        def log_likelihood(self, z, block, order):
            found = super().log_likelihood(z, block, order)
            return replace(found, gradient=-found.gradient) if order else found

    objective = objective_of(*rare_table(500, 3, intercept=-1), Misleading())
    found = limited_memory(objective, Penalty.on_slopes(np.ones((1, 3), bool)), np.zeros((1, 4)))
    assert found.status is Status.STALLED


def test_sampled_hessians_end_where_plain_newton_does():
    objective = objective_of(*rare_table(120_000, 4))
    penalty, start = Penalty.on_slopes(np.ones((1, 4), bool), l1=3.0), np.zeros((1, 5))
    plain = Newton(objective, penalty).descend(objective.expand(start), 50)
    np.testing.assert_allclose(minimise(objective, penalty, start).coef, plain.coef, atol=1e-5)


def test_a_start_beside_a_saddle_reaches_a_minimum():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4_000, 2))
    odds = np.exp(-4 + 2 * x[:, 0]) + np.exp(-4 - 2 * x[:, 0] + x[:, 1])
    objective = objective_of(x, rng.random(4_000) < odds / (1 + odds))
    start = np.array([[-2.5, 0.01, 0.0], [-2.5, -0.01, 0.0]])
    assert np.linalg.eigvalsh(objective.expand(start).hessian).min() < 0
    fit = minimise(objective, Penalty.on_slopes(np.ones((2, 2), bool)), start)
    other = optimize.minimize(lambda b: objective.value(b.reshape(2, 3)), [-4, 2, 0, -4, -2, 1])
    assert fit.status is Status.CONVERGED
    assert fit.value == pytest.approx(other.fun, abs=1e-6)
