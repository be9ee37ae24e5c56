import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import gaussian_kde

from benchmarks.harness import peak_bytes
from rareratio.numerics.kernel_density import GRID_STEP, KernelSum
from rareratio.numerics.kernel_grid import Grid
from rareratio.numerics.kernel_sums import kernel_matrix, kernel_share, kernel_sum, log_kernel_sum
from rareratio.numerics.rows import thin


def exponents(queries, points):
    return -0.5 * ((queries[:, None] - points) ** 2).sum(axis=2)


@pytest.fixture(params=["plain", "wide", "far from zero", "distant clusters", "far queries"])
def sample(request):
    """More queries than one block holds, and more points than one tile."""
    rng = np.random.default_rng(0)
    width = 10 if request.param == "wide" else 2
    queries, points = rng.normal(0, 3, (250, width)), rng.normal(0, 3, (1100, width))
    if request.param == "far from zero":
        queries, points = queries + 1e9, points + 1e9
    if request.param == "distant clusters":
        queries[::2] += 1e7
        points[::3] += 1e7
    if request.param == "far queries":
        queries[::2] += 90
    return queries, points, rng.uniform(0.1, 2, len(points))


def test_sums_equal_the_plain_formula(sample):
    queries, points, weights = sample
    plain = exponents(queries, points)
    values = np.column_stack([weights, weights**2])
    assert_allclose(kernel_matrix(queries, points), np.exp(plain), rtol=1e-10, atol=1e-100)
    assert_allclose(kernel_sum(queries, points, values), np.exp(plain) @ values, 1e-10, 1e-290)
    assert_allclose(log_kernel_sum(*sample), logsumexp(plain, 1, weights), rtol=0, atol=1e-10)


def test_shares_equal_the_plain_formula(sample):
    queries, points, weights = sample
    counts = np.append([0, 504, 1100], np.random.default_rng(1).integers(0, 1100, 247))
    chances = softmax(exponents(queries, points) + np.log(weights), axis=1)
    plain = (chances * (np.arange(len(points)) < counts[:, None])).sum(axis=1)
    assert_allclose(kernel_share(*sample, counts), plain, rtol=0, atol=1e-10)


def test_no_queries_give_no_sums():
    assert log_kernel_sum(np.empty((0, 2)), np.ones((3, 2)), np.ones(3)).shape == (0,)


def test_a_sum_never_holds_the_matrix(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    points = np.random.default_rng(0).normal(size=(4000, 2))
    assert peak_bytes(lambda: kernel_sum(points, points, np.ones(4000))) < 0.05 * 8 * 4000**2


def test_density_matches_scipy():
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3)), rng.uniform(size=300)
    peer = gaussian_kde(x.T, weights=weight)
    ours = KernelSum.density(x, weight, np.linalg.cholesky(peer.covariance))
    assert_allclose(ours(x + 0.1), peer.logpdf(x.T + 0.1), atol=1e-10)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_the_bound_of_a_grid_holds_and_is_nearly_reached(width):
    """The worst case is a point and a query together in the middle of a cell."""
    grid = Grid(np.zeros(width), np.full(width, GRID_STEP), (12, 13, 14)[:width])
    point = np.full((1, width), 5.5 * GRID_STEP)
    queries = np.vstack([point, np.random.default_rng(0).uniform(0, 2.5, (500, width))])
    table = grid.smooth(grid.bin(point, np.ones(1)), 1.0)[0]
    error = np.abs(grid.interpolate(table, queries) - kernel_sum(queries, point, np.ones(1))).max()
    assert 0.9 < error / (width * GRID_STEP**2 / 4) <= 1


@pytest.mark.parametrize("width", [1, 2, 3])
def test_a_binned_density_keeps_its_bound(width):
    rng = np.random.default_rng(0)
    x, weight, root = rng.normal(size=(3000, width)), rng.uniform(size=3000), 0.5 * np.eye(width)
    exact, binned = (KernelSum.density(x, weight, root, rows) for rows in (None, 500))
    assert binned.table is not None
    error = np.exp(binned(2 * x[:500])) - np.exp(exact(2 * x[:500]))
    assert np.abs(error).max() <= width / 64 * np.exp(exact.log_peak)
    far = np.full((1, width), 100.0)
    assert_allclose(binned(far), exact(far), rtol=0.05)


@pytest.mark.parametrize("size", [2500, 6000])
def test_a_sampled_density_keeps_its_bound(size):
    """By Hoeffding's inequality, k rows miss by 2 / sqrt(k) of the peak once in 1,000 times."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(size, 5))
    x[::2] += 3  # a pattern that a fixed stride would fall in step with
    exact, sampled = (KernelSum.density(x, np.ones(size), 2 * np.eye(5), k) for k in (None, 1000))
    assert sampled.table is None
    error = np.exp(sampled(x[:300])) - np.exp(exact(x[:300]))
    assert np.abs(error).max() <= 2 / 1000**0.5 * np.exp(exact.log_peak)


def test_thinning_keeps_running_totals_within_one_share():
    weight = np.random.default_rng(0).lognormal(0, 2, 5000)
    rows, kept = thin(weight, 100)
    assert np.abs(np.cumsum(np.bincount(rows, kept, 5000) - weight)).max() <= weight.sum() / 100


def test_the_kernel_estimators_compile_nothing():
    """So a first call is quick, and no folder has to be writable."""
    program = """
import sys, numpy as np, rareratio as rr
x = np.random.default_rng(0).normal(size=(100, 2))
for ratio in rr.DirectKernelRatio(), rr.DirectKernelRatio.published(), rr.KLIEP(), rr.ULSIF():
    ratio.fit_samples(target=x[:50] + 1, source=x[50:]).predict(x)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
