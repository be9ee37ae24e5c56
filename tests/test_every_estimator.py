"""What every public estimator does: scikit-learn's checks, and awkward but ordinary tables."""

import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import rareratio as rr

PUBLIC = [
    found
    for found in (getattr(rr, name) for name in rr.__all__ if name[0].isupper())
    if isinstance(found, type) and issubclass(found, BaseEstimator)
]
#: ImportanceWeighted hands its table to the estimator that it wraps.
TAKE_TABLES = [kind for kind in PUBLIC if kind is not rr.ImportanceWeighted]
#: These draw folds, which differ between weighted rows and repeated ones.
RESAMPLE = (rr.DetectableClassifierCV, rr.DensityRatio, rr.ClassifierRatio)
N_ROWS = 300

every = pytest.mark.parametrize("kind", TAKE_TABLES)
pytestmark = pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")


def make(kind):
    """The defaults, but for a shorter search."""
    return kind(max_groups=2) if kind is rr.DetectableClassifierCV else kind()


def odds(model, X):
    """What the model says of each row, on a scale where a relative tolerance makes sense."""
    if hasattr(model, "predict_proba"):
        return np.exp(model.decision_function(X))
    return model.predict(X)


def assert_same(found, expected):
    # Searches stop at a tolerance, and rounding can move the step at which they stop.
    assert_allclose(found, expected, rtol=2e-3, atol=1e-6)


def drawn(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(N_ROWS, 3)), columns=["dose", "age", "noise"])
    y = rng.random(N_ROWS) < special.expit(-1 + 1.5 * table["dose"] - table["age"])
    return table, y.to_numpy().astype(int), rng


@cache
def plain(kind):
    table, y, _ = drawn()
    model = make(kind).fit(table, y)
    assert np.corrcoef(np.log(odds(model, table).clip(1e-2)), table["dose"])[0, 1] > 0.5
    return model, odds(model, table)


def columns_of(model):
    return {row["column"]: row for row in model.summary().tables["columns"].to_dict()}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        *map(make, TAKE_TABLES),
        rr.ImportanceWeighted(Ridge()),
        rr.ImportanceWeighted(LogisticRegression()),
    ],
    ids=repr,
)
def test_scikit_learn_accepts_it(estimator):
    allowed = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    excused = dict.fromkeys(allowed, "draws folds") if isinstance(estimator, RESAMPLE) else None
    check_estimator(estimator, expected_failed_checks=excused, on_skip=None)


@every
def test_it_works_in_a_pipeline_under_cross_validation(kind):
    table, y, _ = drawn()
    scores = cross_val_score(make_pipeline(StandardScaler(), make(kind)), table, y, cv=2)
    chance = max(y.mean(), 1 - y.mean()) if hasattr(kind, "predict_proba") else -2 * np.log(2)
    assert scores.mean() > chance


@every
@pytest.mark.parametrize(
    ("factor", "origin"),
    [([1e9, 1e-9, 1], 0), ([86_400, 1, 1], [1.7e9, 0, 0]), (1_000, 0)],
    ids=["1e9 and 1e-9", "Unix time", "all times 1,000"],
)
def test_units_change_nothing(kind, factor, origin, request):
    table, y, _ = drawn()
    table = table * factor + origin
    if kind is rr.MaxEnt and np.any(origin):
        reason = "as in maxnet, the penalty of a square depends on its column's zero"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    assert_same(odds(make(kind).fit(table, y), table), plain(kind)[1])


@every
def test_frames_are_matched_by_name(kind):
    (model, expected), table = plain(kind), drawn()[0]
    shuffled = table[["noise", "dose", "age"]].assign(extra="text")
    assert_allclose(odds(model, shuffled), expected)
    assert_allclose(odds(model, pl.from_pandas(shuffled)), expected)
    with pytest.raises(rr.InputError, match="no column 'age'"):
        odds(model, shuffled.drop(columns="age"))


@pytest.mark.parametrize("kind", [kind for kind in TAKE_TABLES if hasattr(kind, "fit_samples")])
def test_two_samples_are_matched_by_name(kind):
    table, y, _ = drawn()
    target, source = table[y == 1], table[y == 0]
    shuffled = pl.from_pandas(target[["noise", "dose", "age"]].assign(extra="text"))
    found, expected = (make(kind).fit_samples(target=t, source=source) for t in (shuffled, target))
    assert_allclose(odds(found, table), odds(expected, table))
    with pytest.raises(rr.InputError, match="no column 'age' in the target"):
        make(kind).fit_samples(target=shuffled.drop("age"), source=source)


@every
def test_constant_and_redundant_columns_change_nothing_and_are_named(kind):
    table, y, _ = drawn()
    table = table.assign(one=0.1, site="A", twin=table["age"], mix=table["dose"] - 2 * table["age"])
    model = make(kind).fit(table, y)
    assert_same(odds(model, table), plain(kind)[1])
    notes = {name: row["note"] for name, row in columns_of(model).items()}
    assert "constant" in notes["one"]
    assert "constant" in notes["site"]
    assert "duplicate of age" in notes["twin"]
    assert "collinear with dose, age" in notes["mix"]


def mixed_table():
    """Each column but the identifier carries some of the signal."""
    rng, n_rows = np.random.default_rng(1), 3 * N_ROWS
    y = rng.random(n_rows) < 0.4
    flags = rng.random((4, n_rows)) < np.where(y, 0.75, 0.25)
    columns = {
        "text": np.where(flags[0], "high", rng.choice(["low", "mid"], n_rows)),
        "flag": flags[1],
        "code": np.where(flags[2], 20, rng.choice([10, 30], n_rows)),
        "day": pd.Timestamp("2024-06-01") + pd.to_timedelta(rng.normal(40 * y, 30), "D"),
        "gappy": np.where(flags[3], np.nan, rng.normal(size=n_rows)),
        "id": [f"case {number}" for number in range(n_rows)],
    }
    return pd.DataFrame(columns), y


@cache
def mixed(kind):
    with pytest.warns(rr.RareRatioWarning, match="'id'.*identifier"):
        return make(kind).set_params(categorical=["code"]).fit(*mixed_table())


@every
def test_types_and_missing_rates_are_reported(kind):
    shown = columns_of(mixed(kind))
    types = ["category", "boolean", "category", "date", "number", "identifier"]
    assert [row["type"] for row in shown.values()] == types
    assert shown["gappy"]["missing"] == pytest.approx(mixed_table()[0]["gappy"].isna().mean())
    assert any("'id'" in warning for warning in mixed(kind).summary().warnings)


@every
@pytest.mark.parametrize(
    ("column", "low", "high"),
    [
        ("text", "low", "high"),
        ("flag", False, True),
        ("code", 30, 20),
        ("code", 10, 20),
        ("day", pd.Timestamp("2024-05-20"), pd.Timestamp("2024-07-20")),
        ("gappy", 0.0, np.nan),
    ],
)
def test_columns_of_every_type_are_used(kind, column, low, high):
    table = mixed_table()[0][:100]
    before, after = (odds(mixed(kind), table.assign(**{column: value})) for value in (low, high))
    assert len(after) == len(table)
    assert np.median(after) > 1.5 * np.median(before)


@every
def test_an_unseen_category_is_an_average_level(kind):
    table = mixed_table()[0][:100]
    with pytest.warns(rr.RareRatioWarning, match="'text' has 'new' in 100 rows"):
        unseen = odds(mixed(kind), table.assign(text="new"))
    low, high = (odds(mixed(kind), table.assign(text=level)) for level in ("low", "high"))
    assert np.median(low) < np.median(unseen) < np.median(high)


@every
def test_infinity_is_an_error_that_names_the_cell(kind):
    table, y, _ = drawn()
    table.loc[[17, 40], "age"] = -np.inf
    for call in (lambda: make(kind).fit(table, y), lambda: odds(plain(kind)[0], table)):
        with pytest.raises(rr.InputError, match="'age' holds infinity in row 17"):
            call()


@every
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_one_read_only_column_with_ties(kind, dtype):
    table, y, _ = drawn()
    X = table[["dose"]].to_numpy().round().astype(dtype)
    X.flags.writeable = False
    model = make(kind).fit(X, y)
    assert_same(odds(model, X), odds(make(kind).fit(X.astype(float), y), X.astype(float)))
    assert odds(model, [[1]]) > 2 * odds(model, [[-1]])
    assert_allclose(odds(model, X[:1]), odds(model, X)[:1], rtol=1e-5)


@every
def test_more_columns_than_rows_is_a_penalised_fit_with_a_warning(kind):
    X, y = np.random.default_rng(0).normal(size=(30, 45)), np.arange(30) % 2
    with pytest.warns(rr.RareRatioWarning, match="(?s)columns.*rows.*penal"):
        model = make(kind).fit(X, y)
    assert np.abs(np.log(odds(model, X[::-1] + 0.5))).max() < 20


@every
def test_zero_weights_remove_rows_and_negative_ones_are_an_error(kind):
    table, y, rng = drawn()
    junk = pd.DataFrame(rng.normal(50, 9, (40, 3)), columns=table.columns).mask(
        rng.random((40, 3)) < 0.1
    )
    padded, labels = pd.concat([junk, table]), np.append(np.arange(40) % 2, y)
    weight = np.repeat([0.0, 1.0], [40, N_ROWS])
    assert_same(odds(make(kind).fit(padded, labels, weight), table), plain(kind)[1])
    with pytest.raises(rr.InputError, match="sample_weight must not be negative"):
        make(kind).fit(padded, labels, weight - 0.5)


@every
def test_the_unit_of_sampling_weights_changes_nothing(kind):
    table, y, rng = drawn()
    weight = rng.integers(1, 6, N_ROWS)
    whole, *others = (odds(make(kind).fit(table, y, weight * c), table) for c in (1, 1e-4, 5000.1))
    for other in others:
        assert_same(other, whole)


@every
@pytest.mark.parametrize("decimals", [0, 3])
def test_counts_equal_repeated_rows(kind, decimals):
    table, y, rng = drawn()
    table, counts = table.round(decimals), rng.integers(0, 5, N_ROWS)
    counted = make(kind).set_params(weight_type="counts").fit(table, y, counts)
    repeated = make(kind).fit(table.loc[table.index.repeat(counts)], y.repeat(counts))
    assert_same(odds(counted, table), odds(repeated, table))


@every
def test_copying_every_row_changes_nothing(kind):
    table, y, _ = drawn()
    assert_same(odds(make(kind).fit(pd.concat([table] * 3), np.tile(y, 3)), table), plain(kind)[1])


@every
def test_a_fit_leaves_its_inputs_alone_and_repeats_exactly(kind):
    table, y, rng = drawn()
    X, weight = table.to_numpy().copy(), rng.uniform(0.5, 2, N_ROWS)
    X[::9, 2] = np.nan
    copies = X.copy(), y.copy(), weight.copy()
    model = make(kind)
    first = odds(model.fit(X, y, weight), X)
    assert_array_equal(odds(model.fit(X, y, weight), X), first)
    assert_array_equal(odds(pickle.loads(pickle.dumps(model)), X), first)
    for given, copy in zip((X, y, weight), copies, strict=True):
        assert_array_equal(given, copy)


@every
def test_a_clean_table_gives_no_warning(kind):
    table, y, _ = drawn(1)
    with warnings.catch_warnings(action="error"):
        assert not make(kind).fit(table, y).summary().warnings


@every
def test_a_table_with_nothing_to_use_gives_one_prediction_for_all(kind):
    X, y = (
        pd.DataFrame({"one": 1.0, "empty": np.nan, "id": list(map(str, range(40)))}),
        np.arange(40) % 2,
    )
    assert_allclose(odds(make(kind).fit(X, y), X), 1, atol=1e-3)
