"""Two samples as one table, its redundant terms, and the columns in which they do not overlap."""

import datetime as dt
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from rareratio import InputError, stack
from rareratio.tables.disjoint import disjoint_columns
from rareratio.tables.intake import load
from rareratio.tables.outcome import target_outcome
from rareratio.tables.redundancy import redundant_terms
from rareratio.tables.stacking import Stacked, concatenate

TARGET = {"k": ["b", None], "n": [1, 2], "d": [dt.date(2024, 1, 1), None], "f": [True, False]}
SOURCE = {"n": [0.5, None], "f": [None, True], "k": ["a", "c"], "d": [dt.datetime(2024, 1, 2)] * 2}
resolve = partial(target_outcome, target_label=1)


def loaded(target, source):
    both = Stacked.of(target=target, source=source)
    return load(both, both.labels, resolve)


@pytest.mark.parametrize("first", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("second", [pd.DataFrame, pl.DataFrame])
def test_frames_of_any_library_and_dtype_meet_by_name(first, second):
    target, source = first(TARGET | {"extra": [0, 0]}), second(SOURCE)
    data, table = loaded(target, source), concatenate(target=target, source=source)
    assert data.encoder.types == {"n": "number", "f": "boolean", "k": "category", "d": "date"}
    assert isinstance(table, second)
    assert list(table.columns) == list(SOURCE)
    assert_array_equal(data.encoder.transform(table), data.rows.collect().x)
    assert_array_equal(data.rows.collect().x[:, 0], [1, 2, 0.5, 3.5 / 3])


def test_categoricals_with_different_levels_meet_by_name():
    target, source = (pd.DataFrame({"k": pd.Categorical(codes)}) for codes in ([2, 3], [1, 2]))
    X, y = stack(target=target, source=source)
    for data in (loaded(target, source), load(X, y, resolve)):
        assert data.encoder.columns[0].levels == ("1", "2", "3")


@pytest.mark.parametrize(("text", "kind"), [(["1", "2.5"], "number"), (["1", "3+"], "category")])
def test_text_is_read_as_the_source_s_numbers_unless_it_shows_them_to_be_codes(text, kind):
    assert loaded(pl.DataFrame({"v": text}), pl.DataFrame({"v": [1, 2]})).encoder.types["v"] == kind


def test_stack_keeps_dtypes_and_spreads_the_target_evenly():
    source = pd.DataFrame({"n": np.arange(90), "k": pd.Categorical(["a", "b"] * 45)})
    X, y = stack(target=source[:10].assign(n=-1), source=source)
    assert X.dtypes.equals(source.dtypes)
    assert_array_equal(y, X["n"] < 0)
    assert_array_equal(y.reshape(10, 10).sum(axis=1), 1)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series])
def test_a_sample_of_single_values_is_one_column(form):
    assert_array_equal(loaded(form([1, 2]), form([3.5])).rows.collect().x, [[1], [2], [3.5]])


def test_an_array_takes_the_other_samples_names_and_sparse_stays_sparse():
    frame = pl.DataFrame({"a": [1.0], "b": [2.0]})
    assert loaded(frame, np.ones((2, 2))).encoder.names == ("a", "b")
    assert stack(target=np.ones((2, 2)), source=frame)[0].columns == ["a", "b"]
    assert sparse.issparse(stack(target=sparse.eye(2), source=np.ones((2, 2)))[0])


@pytest.mark.parametrize(
    ("target", "source", "message"),
    [
        (np.ones((2, 2)), np.ones((2, 3)), "target has 2 columns and the source has 3"),
        (
            pl.DataFrame({"Age": [1]}),
            pl.DataFrame({"age": [1]}),
            "in the target. Did you mean 'Age'",
        ),
        (
            pl.DataFrame({"v": ["few"]}),
            pl.DataFrame({"v": [1]}),
            "'v' has words such as 'few', where the training or source table has numbers",
        ),
        (pl.DataFrame({"d": [1.0]}), pl.DataFrame(SOURCE)[["d"]], "'d' should hold dates"),
        (np.ones((0, 2)), np.ones((2, 2)), "target.*empty"),
    ],
)
def test_samples_that_do_not_match_are_an_error(target, source, message):
    with pytest.raises(InputError, match=message):
        loaded(target, source)


def apart(target, source):
    data = loaded(pd.DataFrame(target), pd.DataFrame(source))
    return disjoint_columns(data.rows, data.encoder.terms)


@pytest.mark.parametrize("sizes", [(30, 30), (20, 100_000), (5_000, 5_000)])
def test_columns_without_common_values_are_named(sizes):
    rng = np.random.default_rng(0)
    target, source = (
        {
            "far": rng.normal(60 * side, 1, size),
            "near": rng.normal(side, 1, size),
            "site": rng.choice([["a", "b"], ["c", "d"]][side], size),
            "kind": rng.choice([["a", "b"], ["b", "c"]][side], size),
        }
        for side, size in enumerate(sizes)
    )
    assert apart(target, source) == ["far", "site"]


def test_a_stray_row_does_not_hide_a_gap_and_chance_does_not_make_one():
    rng = np.random.default_rng(0)
    assert apart({"v": np.append(rng.normal(60, 1, 999), 0)}, {"v": rng.normal(size=999)}) == ["v"]
    assert apart(*rng.normal(size=(2, 4, 300))) == []


@pytest.mark.parametrize("combinations", [True, False])
def test_redundancy_is_judged_on_all_rows(combinations):
    a, b = np.random.default_rng(0).normal(size=(2, 50_000))
    nearly, rare = a.copy(), np.zeros(len(a))
    nearly[12_347], rare[777] = 5, 1
    X = np.column_stack([a, b, nearly, rare, 1e9 - 1e5 * b, a + b, np.full(len(a), 0.1)])
    data = loaded(X[:100], X[100:])
    terms, scaling = data.encoder.terms, data.encoder.scaling
    found = redundant_terms(data.rows, terms, scaling, np.ones(7, bool), combinations=combinations)
    expected = {4: "duplicate of x1", 6: "constant"}
    assert found == expected | ({5: "collinear with x0, x1"} if combinations else {})
