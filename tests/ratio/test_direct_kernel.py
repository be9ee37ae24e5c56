import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import ndtr, ndtri

from benchmarks.scenarios import SCENARIOS
from rareratio import DirectKernelRatio, InputError, RareRatioWarning

OKUNO = SCENARIOS["okuno"]
PEAK = np.array([[-0.25, -1.25]])
published = DirectKernelRatio.published


class Known:
    """A user's own conditional CDF, which needs no fitting."""

    def __init__(self, transform):
        self.transform = transform

    def fit(self, source, sample_weight):
        return self


def okuno_transform(z):
    return ndtr(np.column_stack([z[:, 0] / 0.5**0.5, (z[:, 1] - 0.2 * z[:, 0]) / 0.48**0.5]))


def fit(estimator, problem):
    return estimator.fit_samples(target=problem.target, source=problem.source)


def transform_of(estimator, source):
    return estimator.fit_samples(target=source[:20] + 0.1, source=source).function_.steps[0]


def loop_transform(z, source, weight, width):
    result = []
    for j in range(len(z)):
        below = total = 0.0
        for row, w in zip(source, weight, strict=True):
            closeness = w * np.exp(-(((z[:j] - row[:j]) / width) ** 2).sum() / 2)
            below += closeness * (row[j] <= z[j])
            total += closeness
        result.append(below / total)
    return np.array(result)


def gaussian(u):
    return np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi)


def epanechnikov(u):
    return 0.75 * np.maximum(1 - u**2, 0)


H = 0.2
FACTORS = {
    ("none", "gaussian"): lambda v, point: gaussian((v - point) / H) / H,
    ("none", "epanechnikov"): lambda v, point: epanechnikov((v - point) / H) / H,
    ("none", "triweight"): lambda v, p: 35 / 32 * np.maximum(1 - ((v - p) / H) ** 2, 0) ** 3 / H,
    ("reflect", "gaussian"): lambda v, p: (
        sum(gaussian(u / H) for u in (v - p, v + p, v - 2 + p)) / H
    ),
    ("beta", "gaussian"): lambda v, point: stats.beta.pdf(point, v / H + 1, (1 - v) / H + 1),
}


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize(("boundary", "kernel"), FACTORS)
def test_the_published_forms_equal_a_double_loop(boundary, kernel, width):
    rng = np.random.default_rng(width)
    target, source, fresh = (rng.normal(size=(size, width)) for size in (25, 40, 6))
    target_weight, source_weight = rng.uniform(1, 2, 25), rng.uniform(1, 2, 40)
    points = [loop_transform(row, source, source_weight, 0.7) for row in target]
    expected = []
    for row in fresh:
        v = loop_transform(row, source, source_weight, 0.7)
        terms = [FACTORS[boundary, kernel](v, point).prod() for point in points]
        expected.append(np.average(terms, weights=target_weight))
    ours = published(boundary=boundary, kernel=kernel, bandwidth=H, cdf_bandwidth=0.7).fit_samples(
        target=target, source=source, target_weight=target_weight, source_weight=source_weight
    )
    assert_allclose(ours.predict(fresh), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("boundary", ["none", "probit"])
def test_a_bandwidth_matrix_equals_a_double_loop(boundary):
    problem, matrix = OKUNO(0, 30, 2000, fresh=3), np.array([[0.04, 0.01], [0.01, 0.02]])
    scale = ndtri if boundary == "probit" else np.asarray
    points, queries = scale(okuno_transform(problem.target)), scale(okuno_transform(problem.fresh))
    expected = np.array([stats.multivariate_normal(v, matrix).pdf(points).mean() for v in queries])
    if boundary == "probit":
        half_a_row = 0.5 / 30 * stats.multivariate_normal(cov=matrix).pdf([0, 0])
        expected /= np.maximum(gaussian(queries).prod(axis=1), half_a_row)
    ours = published(boundary=boundary, bandwidth=matrix, conditional_cdf=Known(okuno_transform))
    assert_allclose(fit(ours, problem).predict(problem.fresh), expected, rtol=1e-10)


def test_the_probit_does_not_explode_in_heavy_tails():
    problem = SCENARIOS["heavy_tails"](0, 1000, 1000, fresh=1000)
    assert fit(published(boundary="probit"), problem).predict(problem.fresh).max() < 100


def test_the_adjusted_cdf_equals_hall_wolff_and_yao():
    problem = OKUNO(0, 20, 200, fresh=5)
    x, y = problem.source.T
    expected = []
    for z in problem.fresh:
        kernel = gaussian((x - z[0]) / 0.3)
        moment = (x - z[0]) * kernel
        ends = -0.999999 / np.array([moment.max(), moment.min()])
        root = optimize.brentq(lambda t, g: (g / (1 + t * g)).sum(), *ends, (moment,), 1e-14)
        expected.append(np.average(y <= z[1], weights=kernel / (1 + root * moment)))
    transform = transform_of(
        published(conditional_cdf="adjusted", cdf_bandwidth=0.3), problem.source
    )
    assert_allclose(transform(problem.fresh)[:, 1], expected, atol=1e-10)
    plain = transform_of(published(cdf_bandwidth=0.3), problem.source)
    outside = np.array([[4.0, 0.5], [400.0, 0.5]])
    assert_allclose(transform(outside), plain(outside))


def test_unequal_sizes_do_not_scale_the_estimate():
    rng = np.random.default_rng(0)
    ours = published().fit_samples(target=rng.normal(size=4000), source=rng.normal(size=1000))
    assert ours.predict([[0.0]]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("cdf", ["nadaraya-watson", "adjusted", "gaussian", "residual"])
def test_p27_the_transformed_source_is_uniform(cdf):
    source = np.random.default_rng(0).normal(size=(900, 3)) @ [[1, 0.8, 0], [0, 1, 0.5], [0, 0, 2]]
    cube = transform_of(published(conditional_cdf=cdf), source)(source[:500])
    assert max(stats.kstest(column, "uniform").statistic for column in cube.T) < 0.07
    assert np.abs(np.corrcoef(cube.T) - np.eye(3)).max() < 0.15


def test_p27_the_jacobian_is_the_density_of_the_source():
    problem = OKUNO(0, 20, 50_000, fresh=3)
    transform, z = (
        transform_of(published(conditional_cdf="gaussian"), problem.source),
        problem.fresh,
    )
    jacobians = np.stack(
        [(transform(z + h) - transform(z - h)) / 2e-5 for h in 1e-5 * np.eye(2)], 2
    )
    assert_allclose(np.linalg.det(jacobians), np.exp(OKUNO.g.logpdf(z)), rtol=0.05)


def test_the_residual_cdf_follows_skewed_residuals():
    x, noise = np.random.default_rng(0).exponential(size=(2, 3000))
    source = np.column_stack([x, 2 * x + noise])
    cube = transform_of(published(conditional_cdf="residual"), source)(source)
    assert np.abs(cube - stats.expon.cdf(np.column_stack([x, noise]))).mean() < 0.015


def test_p28_marginal_cdfs_give_the_copula_density():
    rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 40_000)
    samples = {"target": rows[:20_000], "source": rows[20_000:]}
    for cdf, expected in ((Known(ndtr), 1 / 0.6), ("gaussian", 1)):
        ours = published(conditional_cdf=cdf, bandwidth=0.06).fit_samples(**samples)
        assert ours.predict([[0.0, 0.0]]) == pytest.approx(expected, rel=0.07)


def test_p29_one_column_depends_only_on_ranks():
    problem = SCENARIOS["shimodaira"](0, 200, 300, fresh=20)
    warped = published().fit_samples(target=np.exp(problem.target), source=np.exp(problem.source))
    plain = fit(published(), problem).predict(problem.fresh)
    assert_allclose(warped.predict(np.exp(problem.fresh)), plain, rtol=1e-10)


def test_p29_the_order_matters_and_can_be_chosen():
    problem = OKUNO(0, 300, 300, fresh=20)
    tables = problem.target, problem.source, problem.fresh
    target, source, fresh = (pl.DataFrame(rows, schema=["a", "b"], orient="row") for rows in tables)
    by_name = published(order=["b"]).fit_samples(target=target, source=source).predict(fresh)
    swapped = published().fit_samples(target=target["b", "a"], source=source["b", "a"])
    assert_allclose(by_name, swapped.predict(fresh), rtol=1e-10)
    assert_allclose(by_name, fit(published(order=[1, 0]), problem).predict(problem.fresh))
    assert np.abs(by_name - fit(published(), problem).predict(problem.fresh)).max() > 0.05


def test_p30_the_ceiling_holds_and_is_reached():
    rng = np.random.default_rng(0)
    target, source = rng.normal(0, 1e-6, (100, 2)), rng.normal(0, 1, (200, 2))
    ours = published(bandwidth=0.1).fit_samples(target=target, source=source)
    ratios = ours.predict(np.vstack([target, source])) * 2 * np.pi * 0.1**2
    assert ratios.min() >= 0
    assert 0.99 < ratios.max() <= 1 + 1e-12


def test_p31_mass_leaks_at_the_boundary_unless_it_is_reflected():
    even = stats.qmc.Sobol(2, seed=0).random(4096)
    samples, places = {"target": even, "source": even}, [[0.5, 0.5], [0.5, 0.0], [1.0, 1.0]]
    options = {"conditional_cdf": Known(np.asarray), "bandwidth": 0.1}
    leaky = published(**options).fit_samples(**samples)
    assert_allclose(leaky.predict(places), [1, 0.5, 0.25], atol=0.01)
    assert leaky.predict(even).mean() == pytest.approx((1 - 0.2 / np.sqrt(2 * np.pi)) ** 2, 1e-3)
    for boundary in ("reflect", "beta"):
        cured = published(boundary=boundary, **options).fit_samples(**samples)
        assert_allclose(cured.predict(places), 1, atol=0.02)


def test_p32_okunos_exact_transform_and_ratio():
    assert np.exp(OKUNO.log_ratio(np.zeros((1, 2)))) == pytest.approx(1.083890, abs=1e-6)
    peak = optimize.minimize(lambda z: -OKUNO.log_ratio(z), [0.0, 0.0])
    assert_allclose([*peak.x, np.exp(-peak.fun)], [*PEAK[0], 3.235897], atol=1e-4)
    problem = OKUNO(0, 100_000, 100_000, fresh=100)
    transform = transform_of(published(conditional_cdf="gaussian"), problem.source)
    assert_allclose(transform(problem.fresh), okuno_transform(problem.fresh), atol=0.01)
    ours = fit(DirectKernelRatio(), problem)
    assert_allclose(ours.predict([[0, 0], *PEAK]), [1.083890, 3.235897], rtol=0.03)


@pytest.mark.parametrize(("boundary", "expected"), [("none", 1.84), ("reflect", 2.81)])
def test_p33_the_boundary_flattens_the_peak(boundary, expected):
    assert_allclose(okuno_transform(PEAK), [[0.362, 0.042]], atol=5e-4)
    ours = published(
        boundary=boundary, conditional_cdf=Known(okuno_transform), bandwidth=0.1, max_rows=None
    )
    ratio = fit(ours, OKUNO(0, 100_000, 100, fresh=1)).predict(PEAK)
    assert ratio == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(
    ("name", "size", "limit"),
    [
        ("okuno", 10_000, 0.025),
        ("mixtures", 5000, 0.2),
        ("heavy_tails", 5000, 0.2),
        ("skewed_units", 5000, 0.2),
    ],
)
def test_the_default_is_accurate(name, size, limit):
    problems = [SCENARIOS[name](seed, size, size, fresh=2000) for seed in range(3)]
    errors = [p.l1_error(fit(DirectKernelRatio(), p).predict(p.fresh)) for p in problems]
    assert stats.gmean(errors) <= limit


@pytest.mark.parametrize("boundary", ["divide", "none", "reflect", "probit", "beta"])
@pytest.mark.parametrize("cdf", ["nadaraya-watson", "gaussian", "residual", Known(okuno_transform)])
def test_every_variant_halves_the_error_of_no_weights(boundary, cdf):
    problem = OKUNO(0, 600, 600, fresh=300)
    ours = fit(DirectKernelRatio(boundary=boundary, conditional_cdf=cdf), problem)
    assert problem.l1_error(ours.predict(problem.fresh)) < problem.l1_error(np.ones(600)) / 2


def test_long_samples_stay_close_to_the_exact_estimate():
    problem = OKUNO(0, 5000, 5000, fresh=300)
    exact, quick = (
        fit(published(max_rows=k), problem).predict(problem.fresh) for k in (None, 2500)
    )
    assert 0 < np.abs(quick - exact).mean() < 0.06


def test_the_published_form_warns_of_ties():
    x = np.random.default_rng(0).normal(size=(200, 2))
    table = pl.DataFrame({"age": x[:, 0], "smoker": x[:, 1] > 0})
    with pytest.warns(RareRatioWarning, match="continuous.*smoker"):
        published().fit_samples(target=table[:100], source=table[100:])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"boundary": "wrap"}, "boundary must be one of"),
        ({"kernel": "cosine"}, "kernel must be one of"),
        ({"conditional_cdf": "linear"}, "conditional_cdf must be one of"),
        ({"conditional_cdf": Known(np.exp)}, "from 0 to 1"),
        ({"boundary": "divide", "bandwidth": 0.1}, "chooses its own"),
        ({"boundary": "beta", "kernel": "uniform"}, "its own kernel"),
        ({"bandwidth": -1}, "bandwidth must be a positive number"),
        ({"bandwidth": [1, 2, 3]}, "each of the 2 terms"),
        ({"boundary": "none", "bandwidth": [[1, 2], [2, 1]]}, "positive definite"),
        ({"order": [0, 0]}, "twice"),
        ({"order": ["height"]}, "no column 'height'"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(InputError, match=message):
        fit(DirectKernelRatio(**parameters), OKUNO(0, 30, 30, fresh=1))
