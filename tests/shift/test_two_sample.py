"""The level and the power of the two-sample test, on a few quick trials."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from rareratio.shift.two_sample import two_sample_test


def table(rng, n):
    gaps = np.where(rng.random(n) < 0.2, np.nan, rng.standard_cauchy(n))
    return pl.DataFrame({"a": gaps, "b": rng.poisson(1, n), "c": rng.choice(list("xyz"), n)})


# The longer samples are averaged in groups.
@pytest.mark.parametrize(("sizes", "trials"), [((20, 90), 100), ((400, 2000), 30)])
def test_p_values_are_uniform_without_a_shift(sizes, trials):
    rng = np.random.default_rng(0)
    pairs = ([table(rng, n) for n in sizes] for _ in range(trials))
    found = [two_sample_test(source=s, target=t, permutations=99) for s, t in pairs]
    assert stats.kstest(found, "uniform").pvalue > 0.01


@pytest.mark.parametrize("change", ["mean", "spread", "correlation", "shape"])
def test_each_kind_of_shift_is_found(change):
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(2, 300, 5))
    target[:, 1] = {
        "mean": target[:, 1] + 0.4,
        "spread": target[:, 1] * 1.4,
        "correlation": 0.5 * target[:, 2] + np.sqrt(0.75) * target[:, 1],
        "shape": rng.choice([-0.95, 0.95], 300) + 0.3 * target[:, 1],
    }[change]
    assert two_sample_test(source=source, target=target) < 0.01


def test_long_samples_show_a_slight_shift():
    source, target = np.random.default_rng(0).normal(size=(2, 40_000, 3))
    assert two_sample_test(source=source, target=target + np.array([0.04, 0, 0])) < 0.01


def test_the_same_table_twice_shows_nothing():
    rows = table(np.random.default_rng(0), 100)
    assert two_sample_test(source=rows, target=rows) == 1
