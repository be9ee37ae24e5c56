"""The laws of the limit, planted answers, and spatstat's fit."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import rareratio as rr
from rareratio import copulas
from rareratio.theory.limit import Limit
from tests import shared

GROUPS = {"left": [0], "right": [1]}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def samples(rng):
    """Events drawn from the background's own rows, so that a maximum exists."""
    background = rng.uniform(-2, 2, (2_000, 2))
    chance = special.softmax(np.logaddexp(1.5 * background[:, 0], -1.5 * background[:, 1]))
    return {"target": background[rng.choice(2_000, 400, p=chance)], "source": background}


@pytest.mark.parametrize("which", [0, 1])
def test_it_matches_spatstat(which):
    trees, reference = shared.table("bei"), shared.reference("ppm_bei")["fits"][which]
    elev, grad = pl.col("elev"), pl.col("grad")
    terms = {"elev": elev, "grad": grad, "e2": elev**2, "g2": grad**2, "eg": elev * grad}
    X = trees.select(**terms)[:, : len(reference["terms"]) - 1]
    model = rr.PointProcess(basis="linear", alpha=0)
    model.fit(X, trees["event"], quadrature_weight=trees["weight"])
    assert_allclose(np.append(model.intercept_, model.coef_), reference["coef"], rtol=1e-6)
    # R takes its errors from the weights of the iteration before its last.
    assert_allclose(np.append(model.intercept_se_, model.coef_se_), reference["se"], rtol=1e-4)
    assert model.log_likelihood_ == pytest.approx(reference["loglik"], abs=1e-5)
    assert model.predict_intensity(X) @ trees["weight"].to_numpy() == pytest.approx(3_604)


def test_the_quadratic_basis_is_spatstats_polynomial():
    trees, reference = shared.table("bei"), shared.reference("ppm_bei")["fits"][1]
    model = rr.PointProcess(basis="quadratic", alpha=0)
    model.fit(trees["elev", "grad"], trees["event"], quadrature_weight=trees["weight"])
    assert model.log_likelihood_ == pytest.approx(reference["loglik"], abs=1e-5)
    assert_allclose(model.coef_[0, 2:], reference["coef"][3:], rtol=1e-6)
    assert_allclose(model.coef_se_[0, 2:], reference["se"][3:], rtol=1e-4)


@pytest.mark.parametrize("basis", ["linear", "quadratic"])
def test_coefficients_belong_to_the_formulas_that_name_them(samples, basis):
    frames = {k: pl.DataFrame(3 * x + 7, schema=["a", "b"]) for k, x in samples.items()}
    model = rr.PointProcess(basis=basis).fit_samples(**frames)
    columns = {name: frames["source"][name].to_numpy() for name in "ab"}
    terms = [eval(name.replace("^", "**"), columns) for name in model.term_names_]
    score = model.intercept_[0] + model.coef_[0] @ terms
    assert_allclose(score, np.log(model.predict_intensity(frames["source"])), atol=1e-4)


def test_p21_rare_events_follow_a_mixture_of_tilts(rng):
    X, intercepts, slopes = (
        rng.normal(size=(1_500_000, 2)),
        np.array([-8, -8.5]),
        np.array([1, -1.5]),
    )
    events = X[rr.DetectableModel("logit").simulate(intercepts + slopes * X)]
    shares = special.softmax(intercepts + slopes**2 / 2)

    def mixture(x):
        return shares[0] * stats.norm.cdf(x - slopes[0]) + shares[1] * stats.norm.cdf(x)

    assert stats.kstest(events[:, 0], mixture).pvalue > 0.01
    background = X[:30_000]
    model = rr.PointProcess(GROUPS, alpha=0).fit_samples(target=events, source=background)
    assert_allclose(model.coef_, np.diag(slopes), atol=3 * np.nanmax(model.coef_se_))
    assert_allclose(model.shares_, shares, atol=0.05)
    assert stats.kstest(background[model.sample(background, 500), 0], mixture).pvalue > 0.01


def test_p22_counts_in_disjoint_regions_are_independent_poisson(rng):
    n, model = 1_000, rr.DetectableModel("cloglog", copulas.Gumbel(2))
    x = rng.uniform(-1, 1, (1_500 * n, 2))
    events, left = model.simulate(x + 1 - np.log(n)), x[:, 0] < 0
    counts = [(events & side).reshape(-1, n).sum(axis=1) for side in (left, ~left)]
    for count, side in zip(counts, (left, ~left), strict=True):
        mean = np.mean(model.limit().intensity(x[:100_000] + 1) * side[:100_000])
        assert_allclose(
            np.bincount(count)[:5] / 1_500, stats.poisson.pmf(range(5), mean), atol=0.03
        )
    assert abs(np.corrcoef(counts)[0, 1]) < 0.07


@pytest.mark.parametrize(
    ("q", "combine"), [(1, None), (1, copulas.Gumbel(2)), (1.3, None), (0.8, None)]
)
def test_p23_p24_the_poisson_fit_is_the_conditional_fit_and_integrates_to_the_count(
    samples, q, combine
):
    limit = Limit(q, combine)

    def ratio(parameters, x):
        def g(rows):
            return limit.intensity(rows * parameters[:2] + [parameters[2], -1.0])

        return g(x) / g(samples["source"]).mean()

    def kliep_loss(parameters):
        return -np.log(ratio(parameters, samples["target"])).mean()

    options = {"xatol": 1e-7, "fatol": 1e-13}
    best = optimize.minimize(kliep_loss, [0.5, -0.5, -1], method="Nelder-Mead", options=options)
    model = rr.PointProcess(GROUPS, combine, q, alpha=0).fit_samples(**samples)
    assert_allclose(model.predict(samples["source"]), ratio(best.x, samples["source"]), rtol=1e-4)
    g = {k: limit.intensity(model.intercept_ + x @ model.coef_.T) for k, x in samples.items()}
    assert_allclose(model.predict_intensity(samples["source"]), g["source"])
    assert model.function_.log_mean == pytest.approx(0, abs=1e-7)
    assert g["source"].mean() == pytest.approx(400)
    assert model.log_likelihood_ == pytest.approx(np.log(g["target"]).sum() - 400)


def test_p26_the_logistic_fit_tends_to_it_as_one_over_the_weight(samples):
    poisson = rr.PointProcess(alpha=0).fit_samples(**samples).predict(samples["source"])
    errors = []
    for weight in (1e2, 1e3, 1e4):
        logistic = rr.LogisticRatio("linear", alpha=0, source_mass=weight).fit_samples(**samples)
        errors.append(weight * np.abs(logistic.predict(samples["source"]) - poisson).max())
    assert errors[0] > 0.01
    assert_allclose(errors, errors[-1], rtol=0.05)


def test_exposure_sets_only_the_units(samples):
    X, y = rr.stack(**samples)
    plain, spread = (rr.PointProcess(q=1.5, alpha=0).fit(X, y, exposure=e) for e in (None, 50.0))
    weighted = rr.PointProcess(q=1.5, alpha=0).fit(X, y, quadrature_weight=(1 - y) * 50 / 2_000)
    assert_allclose(spread.predict(X), plain.predict(X))
    assert_allclose(50 * spread.predict_intensity(X), plain.predict_intensity(X))
    assert_allclose(weighted.coef_, spread.coef_, rtol=1e-6)
    assert_allclose(weighted.coef_se_, spread.coef_se_, rtol=1e-5)


@pytest.mark.parametrize("alpha", [0, "auto"])
def test_intervals_cover_the_true_intensity(rng, alpha):
    background, hits = np.linspace(-2, 2, 200)[:, None], []
    truth = 60 * np.exp(background[:, 0])
    for _ in range(60):
        events = background.repeat(rng.poisson(truth / 200), axis=0)
        model = rr.PointProcess(basis="linear", alpha=alpha)
        low, high = (
            model.fit_samples(target=events, source=background).predict_interval(background).T
        )
        hits.append((low < truth) & (truth < high))
    assert 0.9 < np.mean(hits) < 0.995


def test_the_lasso_meets_its_optimality_conditions(rng):
    background, events = rng.normal(size=(2_000, 4)), rng.normal([1, 0, 0, 0], 1, (300, 4))
    model = rr.PointProcess(alpha=0.2).fit_samples(target=events, source=background)
    gap = events.mean(axis=0) - model.predict(background) @ background / 2_000
    pull = gap / model.estimates_.scaling.scale
    assert pull[0] == pytest.approx(0.2)
    assert not model.coef_[0, 1:].any()
    assert np.isnan(model.coef_se_).all()
    with pytest.raises(rr.InputError, match="lasso"):
        model.predict_interval(events)


def test_the_default_finds_a_curved_niche(rng):
    background, events = rng.normal(size=(3_000, 3)), rng.normal([0.5, 0, 0], [0.5, 1, 1], (500, 3))
    truth = stats.norm.pdf(background[:, 0], 0.5, 0.5) / stats.norm.pdf(background[:, 0])
    model = rr.PointProcess().fit_samples(target=events, source=background)
    assert np.abs(model.predict(background) - truth).mean() < 0.17
    curve = model.response_curve("x0")
    assert curve["value"][curve["ratio"].argmax()] == pytest.approx(2 / 3, abs=0.2)
    assert ((curve["low"] < curve["ratio"]) & (curve["ratio"] < curve["high"])).all()


@pytest.mark.parametrize("basis", ["auto", "spline"])
def test_free_components_find_two_habitats(rng, basis):
    centres = np.array([[2.0, 0], [-1, 1.5]]).repeat([400, 200], axis=0)
    events, background = rng.normal(centres), rng.normal(size=(3_000, 2))
    model = rr.PointProcess(2, basis=basis).fit_samples(target=events, source=background)
    assert_allclose(model.shares_, [2 / 3, 1 / 3], atol=0.1)
    assert model.attribution(centres[[0, -1]]).diagonal().min() > 0.8
    assert "components" in model.summary().tables


@pytest.mark.filterwarnings("ignore:The samples do not overlap")
@pytest.mark.parametrize("settings", [{}, {"q": 1.5}, {"q": 0.5}, {"groups": GROUPS}], ids=str)
@pytest.mark.parametrize("outside", [1, 400])
def test_the_default_stays_sensible_when_events_leave_the_background(samples, settings, outside):
    samples["target"][:outside, 0] += 30
    ratio = (
        rr.PointProcess(**settings).fit_samples(**samples).predict(np.vstack([*samples.values()]))
    )
    assert np.isfinite(ratio).all()
    if outside == 1:
        assert ratio.max() < 30
        assert np.corrcoef(ratio[400:], samples["source"][:, 0])[0, 1] > 0.4


@pytest.mark.parametrize(
    ("settings", "outside"), [({}, 400), ({"groups": GROUPS}, 1), ({"q": 2}, 1)], ids=str
)
def test_an_unbounded_likelihood_is_named_and_replaced(samples, settings, outside):
    samples["target"][:outside, 0] += 3 if outside > 1 else 3_000
    with pytest.warns(rr.RareRatioWarning, match="outside the background in 'x0'"):
        model = rr.PointProcess(alpha=0, **settings).fit_samples(**samples)
    assert model.predict(samples["target"]).max() < 1e4


def test_a_level_without_events_leaves_the_other_estimates_alone(rng):
    X = pl.DataFrame(
        {"x": rng.normal(size=3_000), "cover": rng.choice(["wood", "wood", "ice"], 3_000)}
    )
    wood = (X["cover"] == "wood").to_numpy()
    y = wood & (rng.random(3_000) < special.expit(X["x"].to_numpy() - 2))
    with pytest.warns(rr.RareRatioWarning, match="no events at all, along 'cover'"):
        model = rr.PointProcess(alpha=0).fit(X, y)
    without = rr.PointProcess(alpha=0).fit(X.filter(wood)[["x"]], y[wood])
    assert model.coef_[0, 0] == pytest.approx(without.coef_[0, 0], rel=1e-3)


@pytest.mark.parametrize(
    ("size", "settings"),
    [(800, {}), (15_000, {}), (800, {"alpha": 0.01}), (800, {"groups": 2})],
    ids=str,
)
def test_a_repeated_background_gives_the_same_fit(rng, size, settings):
    events, background = rng.normal(0.7, 0.8, (80, 2)), rng.normal(size=(size, 2))
    plain, repeated = (
        rr.PointProcess(**settings).fit_samples(target=events, source=source).predict(events)
        for source in (background, background.repeat(10 if size < 1_000 else 2, axis=0))
    )
    assert_allclose(repeated, plain, rtol=1e-4)


def test_a_denser_background_gives_nearly_the_same_default():
    def gap(rng):
        events, grid = rng.normal(0.7, 0.8, (80, 3)), rng.normal(size=(1_000, 3))
        sparse, dense = (
            rr.PointProcess()
            .fit_samples(target=events, source=rng.normal(size=(size, 3)))
            .predict(grid)
            for size in (4_000, 40_000)
        )
        return np.abs(dense - sparse).mean()

    assert np.mean([gap(np.random.default_rng(seed)) for seed in range(3)]) < 0.06


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"alpha": "cv"}, {}, "alpha"),
        ({"alpha": -1}, {}, "alpha"),
        ({"basis": "cubic"}, {}, "basis"),
        ({"q": [1, 2]}, {}, "2"),
        ({}, {"exposure": 0}, "exposure"),
        ({}, {"quadrature_weight": -1}, "quadrature_weight must not be negative"),
        ({}, {"quadrature_weight": 0}, "quadrature_weight is zero"),
        ({}, {"quadrature_weight": [1, 2]}, "quadrature_weight must have one value"),
    ],
)
def test_bad_arguments_are_named(samples, settings, arguments, message):
    with pytest.raises(rr.InputError, match=message):
        rr.PointProcess(**settings).fit(*rr.stack(**samples), **arguments)


@pytest.mark.parametrize("sizes", [(1_000, 1_000), (100, 100), (2_000, 200)], ids=str)
def test_two_draws_of_one_law_give_a_ratio_near_one(rng, sizes):
    events, background = (rng.normal(size=(size, 5)) for size in sizes)
    ratio = rr.PointProcess().fit_samples(target=events, source=background).predict(background)
    assert np.abs(ratio - 1).mean() < 1.5 / np.sqrt(min(sizes))  # about the noise in one slope


@pytest.mark.parametrize("alpha", [0, "auto"])
def test_dask_gives_the_fit_of_the_same_rows_in_memory(samples, alpha):
    import dask.array as da

    X, y = rr.stack(**samples)
    area = np.linspace(1, 2, len(y))
    expected = rr.PointProcess(alpha=alpha).fit(X, y, quadrature_weight=area)
    lazy = [da.from_array(values, chunks=700) for values in (X, y, area)]
    model = rr.PointProcess(alpha=alpha).fit(*lazy[:2], quadrature_weight=lazy[2])
    intensity = model.predict_intensity(lazy[0]).compute()
    assert_allclose(intensity, expected.predict_intensity(X), rtol=1e-5)


def test_a_table_too_long_to_sample_whole_is_fitted_on_every_row(rng):
    events, background = rng.normal(0.5, 1, (500, 2)), rng.normal(size=(40_000, 2))
    model = rr.PointProcess(alpha=0).fit_samples(target=events, source=background)
    assert_allclose(model.predict(background) @ background / 40_000, events.mean(axis=0))


def test_a_background_of_few_distinct_rows_loses_no_information():
    events, background = (np.repeat([[0.0], [1.0]], n, axis=0) for n in ([400, 600], [50, 50]))
    model = rr.PointProcess().fit_samples(target=events, source=background)
    assert_allclose(model.predict([[0.0], [1.0]]), [0.8, 1.2], atol=0.02)
