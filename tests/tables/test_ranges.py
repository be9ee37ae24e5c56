"""Later rows far beyond the training range are named, and fresh rows of the same law are not."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rareratio as rr
from rareratio.tables.ranges import rounded_outward

RNG = np.random.default_rng(0)
WEATHER = pd.DataFrame({"temp": RNG.normal(15, 5, 2_000), "rain": RNG.normal(900, 200, 2_000)})
MODEL = rr.DetectableClassifier().fit(WEATHER, np.arange(2_000) % 9 == 0)


@pytest.mark.parametrize(
    ("table", "named"),
    [
        (WEATHER.assign(temp=WEATHER.temp + 100), "'temp' in 2,000 of 2,000 rows"),
        (WEATHER.assign(temp=10 * WEATHER.temp), r"'temp' in 1,9\d\d of 2,000"),
        (WEATHER.assign(rain=WEATHER.rain / 25.4), "'rain' in 2,000 of 2,000"),
        (WEATHER[:1].assign(temp=150), "'temp' in 1 of 1 rows"),
        (
            WEATHER.mask(WEATHER.index.to_series() == 7, -9999, axis=0),
            "'temp' in 1 of.*'rain' in 1 of",
        ),
        (pd.concat([WEATHER] * 40 + [WEATHER[:3] * [np.nan, 100]]), "range: 'rain' in 3 of 80,003"),
    ],
    ids=["shifted", "tenths", "inches", "one row", "a new code", "a long table with gaps"],
)
def test_the_columns_are_named_and_the_rows_are_counted(table, named):
    with pytest.warns(rr.RareRatioWarning, match=named):
        MODEL.predict_risk(table)


def test_a_sparse_table_is_watched_too():
    X = sparse.random_array((1_000, 3), density=0.3, format="csr", rng=np.random.default_rng(0))
    model = rr.DetectableClassifier().fit(X, np.arange(1_000) % 9 == 0)
    with pytest.warns(rr.RareRatioWarning, match="range: 'x1' in"):
        model.predict_risk(X @ sparse.diags_array([1.0, 100.0, 1.0]))


@pytest.mark.parametrize(
    "law",
    [
        lambda rng, size: rng.normal(size=size),
        lambda rng, size: rng.lognormal(0, 2, size),
        lambda rng, size: rng.standard_cauchy(size),
        lambda rng, size: rng.poisson(0.1, size),
        lambda rng, size: rng.lognormal(8, 1, size) * (rng.random(size) < 0.05),
    ],
    ids=["normal", "lognormal", "Cauchy", "rare counts", "mostly zeros"],
)
def test_fresh_rows_of_the_same_law_raise_nothing(law):
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore"):
        model = rr.DetectableClassifier().fit(law(rng, (1_000, 10)), np.arange(1_000) % 4 == 0)
    with warnings.catch_warnings(action="error"):
        for n_rows in (1, 1, 50, 1_000, 5_000):
            assert len(model.predict_risk(law(rng, (n_rows, 10)))) == n_rows


def test_a_range_holds_its_values_but_is_none_of_them():
    rng = np.random.default_rng(0)
    for _ in range(500):
        low, high = np.sort(
            rng.integers(1, 999, 2) * rng.choice([-1, 1], 2) * 10.0 ** rng.integers(-9, 9)
        )
        if low < high:
            start, end = rounded_outward(low, high)
            assert start < low < high < end <= start + 1.51 * (high - low)


@pytest.mark.parametrize("scales", [np.ones(4), 10.0 ** np.arange(4)], ids=["alike", "unlike"])
@pytest.mark.parametrize("order", "CF")
def test_a_long_table_gets_the_warning_of_a_look_at_every_value(scales, order, monkeypatch):
    rng = np.random.default_rng(0)
    model = rr.DetectableClassifier().fit(rng.random((500, 4)) * scales, np.arange(500) % 9 == 0)
    X = rng.random((400_000, 4))
    for column, fifths in enumerate([3, 2]):
        X[np.arange(len(X)) % 5 < fifths, column] = rng.uniform(1.2, 1.3, 80_000 * fifths)
    X[[7, 399_999], 2] = -1e4, 1e4
    texts = []
    for few_cells in (5_000, np.inf):
        monkeypatch.setattr("rareratio.tables.ranges._FEW_CELLS", few_cells)
        with pytest.warns(rr.RareRatioWarning, match="'x0' in 240,[^;]*; 'x2' in 2 ") as caught:
            model.predict_risk(np.asarray(X * scales, order=order))
        texts.append(str(caught[0].message))
    assert texts[0] == texts[1]
