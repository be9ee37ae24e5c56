"""From tables as users hold them to the matrix of terms."""

import datetime as dt
import enum
import uuid
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from benchmarks.harness import peak_bytes
from rareratio import InputError, RareRatioWarning
from rareratio.tables.intake import load
from rareratio.tables.outcome import event_outcome
from rareratio.tables.schema import MOST_LEVELS

NAN = np.nan
NEW_YEAR = 19_723  # 1 January 2024, in days since 1970
DATES = [dt.date(2024, 1, 1), None, dt.date(2024, 1, 3), dt.date(2024, 1, 1)]
INSTANTS = pd.Series(pd.to_datetime(DATES, utc=True))
DURATIONS = [dt.timedelta(1), None, dt.timedelta(3), dt.timedelta(1)]
TIMES = [dt.time(6), None, dt.time(18), dt.time(6)]
DECIMALS = [Decimal("1.0"), None, Decimal("3.0"), Decimal("1.0")]
NUMBERS, FLAGS, WORDS = [1, None, 3, 1], [True, None, False, True], ["a", None, "b", "a"]


def loaded(X, **options):
    y = np.arange(X.shape[0] if hasattr(X, "shape") else len(X)) % 2
    return load(X, y, partial(event_outcome, event=None), allow_sparse=True, **options)


def dense(x):
    return x.toarray() if sparse.issparse(x) else x


def in_pandas(values, dtype=None):
    return pd.DataFrame({"v": pd.Series(values, dtype=dtype)})


def in_polars(values, dtype=None):
    return pl.DataFrame({"v": pl.Series(values, dtype=dtype)})


def repeated(table, times):
    rows = np.tile(np.arange(len(table)), times)
    return (
        table.iloc[rows]
        if hasattr(table, "iloc")
        else table.take(rows)
        if isinstance(table, pa.Table)
        else table[rows]
    )


def arrow(values, dtype):
    return in_pandas(values, pd.ArrowDtype(dtype))


#: For each type and the values that it should give, the forms in which users hold such a column.
FORMS = {
    ("number", 1, 3): [
        *(in_pandas(NUMBERS, t) for t in (float, "float32", object, "Int8", "UInt64", "Float32")),
        *(in_pandas(NUMBERS, t) for t in ("int64[pyarrow]", "Sparse[float]")),
        *(in_polars(NUMBERS, t) for t in (pl.Float32, pl.Int8, pl.UInt64, pl.Int128, pl.Object)),
        *(form(values) for form in (in_pandas, in_polars) for values in (DECIMALS, DURATIONS)),
        in_pandas([1, pd.NA, 3.0, np.int8(1)], object),
        in_pandas(DURATIONS, object),
        arrow(DECIMALS, pa.decimal128(3, 1)),
        arrow(DURATIONS, pa.duration("s")),
        pa.table({"v": NUMBERS}),
        np.array(NUMBERS)[:, None],
        np.array(NUMBERS, ">f8")[:, None],
        np.array(NUMBERS, np.float16)[:, None],
        np.ma.masked_equal([[1], [9], [3], [1]], 9),
    ],
    ("number", 0.25, 0.75): [in_pandas(TIMES), in_polars(TIMES), arrow(TIMES, pa.time64("us"))],
    ("boolean", 1, 0): [
        *(in_pandas(FLAGS, dtype) for dtype in (object, "boolean", "bool[pyarrow]")),
        in_pandas([np.True_, NAN, np.False_, np.True_], object),
        in_polars(FLAGS),
    ],
    ("date", NEW_YEAR, NEW_YEAR + 2): [
        *(in_pandas(DATES, t) for t in (object, "M8[s]", "M8[ns]", "period[D]", "date32[pyarrow]")),
        in_pandas(INSTANTS.dt.tz_convert("Asia/Tokyo")),
        in_pandas(INSTANTS.dt.tz_convert("Asia/Tokyo"), object),
        arrow(INSTANTS, pa.timestamp("ms", "Asia/Tokyo")),
        in_polars(DATES),
        in_polars(["2024-01-01", None, "2024-01-03 09:00:00+09:00", "2024-01-01T00:00"]),
        in_pandas(["2024-01-01", "", "2024-01-03", "2024-01-01"]),
        in_polars(INSTANTS.dt.tz_convert("Asia/Tokyo")),
        np.array(DATES, "M8[D]")[:, None],
    ],
    ("category", 0, 1): [
        *(in_pandas(WORDS, t) for t in (object, "str", "string", "string[pyarrow]", "category")),
        in_pandas(WORDS, pd.CategoricalDtype(["z", "b", "a"], ordered=True)),
        in_pandas(["a", NAN, "b", "a"], object),
        in_pandas([b"a", None, b"b", b"a"]),
        arrow(WORDS, pa.dictionary(pa.int8(), pa.string())),
        *(in_polars(WORDS, t) for t in (pl.String, pl.Categorical, pl.Enum(["z", "b", "a"]))),
        np.array(WORDS)[:, None],
    ],
}
CASES = [(*key, form) for key, forms in FORMS.items() for form in forms]


@pytest.mark.parametrize(("kind", "first", "second", "table"), CASES)
def test_every_form_of_a_column_gives_the_same_terms(kind, first, second, table):
    fill = 0 if kind == "category" else (2 * first + second) / 3
    expected = [[first, 0], [fill, 1], [second, 0], [first, 0]]
    # Short, medium and long tables are read by different routes.
    for times in (10, 100) + (5_100,) * (kind == "number" and first == 1):
        data = loaded(long := repeated(table, times))
        assert (data.encoder.columns[0].type, data.encoder.columns[0].missing_rate) == (kind, 0.25)
        assert_allclose(data.rows.collect().x, np.tile(expected, (times, 1)))
        assert_allclose(data.encoder.apply(long, lambda x, _: x)[-4:], expected)
    encoder = loaded(repeated(FORMS[kind, first, second][0], 10)).encoder
    assert_allclose(encoder.transform(table), expected)


def test_other_objects_are_categories():
    colour = enum.Enum("Colour", "RED BLUE")
    table = pd.DataFrame(
        {
            "band": pd.cut([1, 2, 8, 9], [0, 5, 10]),
            "colour": [colour.RED, colour.BLUE] * 2,
            "key": [uuid.UUID(int=1), uuid.UUID(int=2)] * 2,
            "rooms": [1, 2, "3+", 1.0],
        }
    )
    columns = loaded(table).encoder.columns
    assert [len(column.levels) for column in columns] == [2, 2, 2, 3]
    assert columns[3].levels == ("1", "2", "3+")


@pytest.mark.parametrize(
    "table", [in_polars([None] * 4), in_pandas([None] * 4), in_pandas([NAN] * 4)]
)
def test_a_column_without_values_is_constant_and_fits_any_type(table):
    encoder = loaded(table).encoder
    assert encoder.columns[0].missing_rate == 1
    assert not any(term.sd for term in encoder.terms)
    for values in (NUMBERS, DATES, WORDS):
        assert_array_equal(loaded(in_polars(values * 10)).encoder.transform(table)[:, 1], 1)


def test_codes_are_the_same_level_as_integers_floats_or_text():
    encoder = loaded(in_pandas([2, 10, 10, 1]), categorical="v").encoder
    assert [term.name for term in encoder.terms] == ["v=1", "v=2"]
    for table in (
        in_pandas([1.0, 2.0]),
        in_polars(["1", "2"]),
        in_pandas([1, 2], "category"),
        [[1], [2]],
    ):
        assert_array_equal(encoder.transform(table), np.eye(2))


@pytest.mark.parametrize("categorical", ["b", ["b"], [1], np.array([False, True]), pd.Index(["b"])])
def test_the_ways_to_name_a_categorical_column(categorical):
    encoder = loaded(pd.DataFrame({"a": [1, 2], "b": [3, 4]}), categorical=categorical).encoder
    assert list(encoder.types.values()) == ["number", "category"]


def test_a_number_that_could_name_two_columns_is_an_error():
    table = pd.DataFrame({1: [1, 2], 2: [3, 4]})
    assert loaded(table, categorical=[2]).encoder.types == {"1": "number", "2": "category"}
    with pytest.raises(InputError, match="one column's name and another's position"):
        loaded(table, categorical=[1])


@pytest.mark.parametrize("form", [in_pandas, in_polars, lambda cells: np.array(cells)[:, None]])
def test_measurements_left_as_text_are_numbers_but_codes_are_not(form):
    values = np.random.default_rng(0).normal(size=999)
    cells = list(map(str, values))
    assert_array_equal(loaded(form(cells)).rows.collect().x[:, 0], values)
    assert loaded(form(["250.1", "250.2", "401.9"] * 333)).encoder.columns[0].type == "category"
    with pytest.raises(InputError, match="should hold numbers, but it has 'oops'"):
        loaded(form([*cells, "oops"]))


def test_a_list_of_mixed_rows_keeps_its_numbers():
    encoder = loaded([[1.5, "a"], [2.5, "b"]]).encoder
    assert_array_equal(encoder.transform([[4, "b"]]), [[4, 1]])


def test_dates_and_numbers_may_come_as_text_later():
    assert (
        loaded(in_polars(DATES)).encoder.transform([["2024-01-02T12:00"]])[0, 0] == NEW_YEAR + 1.5
    )
    assert loaded(in_polars(NUMBERS)).encoder.transform(in_pandas(["2.5"]))[0, 0] == 2.5


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        (DATES, [1.7e9], "should hold dates, but it has 1700000000"),
        (DATES, ["soon"], "should hold dates, but it has 'soon'"),
        (NUMBERS, DATES, "should hold numbers, but it has .*2024"),
        (NUMBERS, ["few"], "should hold numbers, but it has 'few'"),
    ],
)
@pytest.mark.parametrize("form", [in_pandas, in_polars])
def test_a_column_that_changes_its_type_is_an_error(form, trained, given, message):
    with pytest.raises(InputError, match=f"'v' {message}"):
        loaded(form(trained)).encoder.transform(form(given))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (in_pandas([1.5, "oops", 2.5]), "'v' should hold numbers, but it has 'oops'"),
        (in_pandas([[1], [2, 3]]), "'v' holds a value of type list.*equally long"),
        (in_polars([[1], [2, 3]]), "'v' holds a value of type list.*equally long"),
        (in_polars([{"a": 1}, {"a": 2}]), "'v' holds a value of type dict"),
        (in_pandas([1j, 2j]), "'v' holds a value of type complex"),
        (in_pandas([1.0, 1e200]), r"'v' holds 1e\+200 in row 1"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), "'a' occurs more than once"),
        (sparse.csr_array([[0, 1], [NAN, 0]]), "'x0' holds NaN in row 1"),
        ([[1, 2], [3]], "same length"),
        (pd.Series([1, 2]), "2D table"),
        (in_pandas([]), "empty"),
    ],
)
def test_a_table_that_cannot_be_used_is_an_error_that_names_the_cause(table, message):
    with pytest.raises(InputError, match=message):
        loaded(table)


@pytest.mark.parametrize(
    "form",
    [
        in_pandas,
        in_polars,
        lambda rows: in_pandas(list(np.array(rows))),
        lambda rows: in_polars(np.array(rows)),
        lambda rows: arrow(rows, pa.list_(pa.float64())),
    ],
)
def test_equally_long_lists_are_spread_into_columns(form):
    rows = [[1.0, 2.0], [3.0, 5.0], [4.0, 4.0]]
    encoder = loaded(form(rows)).encoder
    assert encoder.names == ("v[1/2]", "v[2/2]")
    assert_array_equal(encoder.transform(form(rows)), rows)
    with pytest.raises(InputError, match=r"no column 'v\[1/2\]'"):
        encoder.transform(form([[1.0, 2.0, 3.0]]))


def test_a_lazy_polars_frame_is_told_to_collect():
    with pytest.raises(InputError, match=r"collect\(\)"):
        loaded(in_polars(NUMBERS)).encoder.transform(in_polars(NUMBERS).lazy())


def test_too_many_levels_are_refused():
    with pytest.raises(InputError, match="more than 10,000 categories"):
        loaded(in_polars([f"z{n}" for n in range(MOST_LEVELS + 1)] * 3))


def test_an_identifier_is_left_out_unless_it_is_declared_and_is_not_needed_later():
    table = pd.DataFrame({"id": [f"r{n}" for n in range(30)], "v": np.arange(30)})
    with pytest.warns(RareRatioWarning, match="Left out 'id'"):
        encoder = loaded(table).encoder
    assert_array_equal(encoder.transform(table[["v"]]), table[["v"]])
    assert len(loaded(table, categorical=["id"]).encoder.terms) == 30


def test_novelties_get_the_average_and_one_warning_for_each_column():
    encoder = loaded(pd.DataFrame({"v": [1, 2, 3, 6], "k": list("aabc")})).encoder
    later = pd.DataFrame({"v": [NAN, 1, 1] * 30_000, "k": ["new", None, "b"] * 30_000})
    with pytest.warns(RareRatioWarning) as caught:
        x = encoder.apply(later, lambda x, _: x)
    assert_allclose(x[-3:], [[3, 0.25, 0.25], [1, 0.25, 0.25], [1, 1, 0]])
    assert [str(warning.message).split(", unseen")[0] for warning in caught] == [
        "Column 'k' has 'new' and a missing value in 60,000 rows",
        "Column 'v' has a missing value in 30,000 rows",
    ]


def random_table(rng, n_rows, n_levels):
    columns = {}
    for position in range(rng.integers(1, 5)):
        numbers = rng.normal(10.0 ** rng.integers(6), 1, n_rows)
        words = rng.choice([f"level {n}" for n in range(n_levels)], n_rows)
        values = pd.Series(words if rng.random() < 0.5 or not position else numbers)
        columns[f"c{position}"] = values.mask(rng.random(n_rows) < rng.choice([0, 0.2]))
    return pd.DataFrame(columns)


def plainly_encoded(table, terms):
    def column(term):
        values = table[term.column]
        if term.kind == "number":
            return values.fillna(term.mean)
        return values.isna() if term.kind == "missing" else values == term.level

    return np.column_stack(list(map(column, terms))).astype(float)


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_match_a_plain_encoding_and_its_weighted_moments(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_levels = [(90, 3), (900, 5), (70_000, 4), (21_000, 120)][seed % 4]
    table, weight = random_table(rng, n_rows, n_levels), rng.integers(0, 3, n_rows)
    form = pl.from_pandas(table) if seed % 3 else table
    data = loaded(form, sample_weight=weight, every_level=seed > 7)
    encoder, kept = data.encoder, table[weight > 0]
    expected = plainly_encoded(kept, encoder.terms)
    assert encoder.sparse == (n_levels > 100 and len(encoder.terms) * len(kept) > 2e6)
    assert_array_equal(dense(data.rows.collect().x), expected)
    assert_array_equal(dense(encoder.transform(kept)), expected)
    mean = np.average(expected, 0, weight[weight > 0])
    variance = np.average((expected - mean) ** 2, 0, weight[weight > 0])
    assert_allclose(encoder.scaling.centre, mean)
    assert_allclose([term.sd for term in encoder.terms], np.sqrt(variance), rtol=1e-6)


def test_an_unseen_level_is_the_average_in_a_sparse_encoding_too():
    encoder = loaded(in_polars([f"z{n}" for n in range(200)] * 60)).encoder
    with pytest.warns(RareRatioWarning, match="'new' in 1 row,"):
        x = encoder.transform(in_polars(["z7", "new"]))
    assert sparse.issparse(x)
    assert_allclose(x.sum(axis=1), [1, 199 / 200])
    assert_allclose(x.toarray()[1], 1 / 200)


@pytest.mark.parametrize(
    "form",
    [np.asarray, np.asfortranarray, np.float32, lambda x: x[::-1, ::2], pd.DataFrame],
    ids=["rows", "columns", "float32", "strided", "pandas"],
)
def test_a_large_clean_table_is_never_copied(form, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    X = form(np.random.default_rng(0).random((300_000, 40)))
    values = np.asarray(X)
    data = loaded(X)
    assert all(np.may_share_memory(block.x, values) for block in data.rows.blocks)
    assert_allclose(data.encoder.scaling.scale, values.std(axis=0, dtype=float))
    assert peak_bytes(lambda: loaded(X)) < values.nbytes / 3
    assert peak_bytes(lambda: data.encoder.apply(X, lambda x, _: x[:, 0])) < values.nbytes / 8


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pl.DataFrame, sparse.csc_matrix])
def test_offsets_and_row_numbers_follow_the_blocks(form):
    X = np.random.default_rng(0).random((100_000, 2))
    encoder = loaded(form(X)).encoder
    assert_array_equal(encoder.apply(form(X), lambda x, o: dense(x)[:, 0] - o, X[:, 0]), 0)
    X[77_777, 1] = np.inf
    for call in (loaded, lambda table: encoder.apply(table, lambda x, _: x.sum(axis=1))):
        with pytest.raises(InputError, match="1' holds infinity in row 77777"):
            call(form(X))


@pytest.mark.parametrize("form", [sparse.coo_array, sparse.csc_matrix, sparse.lil_array])
@pytest.mark.parametrize("dtype", [float, np.float32, np.int8, bool])
def test_sparse_input_stays_sparse_and_has_the_dense_moments(form, dtype):
    X = (np.random.default_rng(0).poisson(0.2, (200, 5)) * 20).astype(dtype)
    X[:, 3], X[:, 4] = 0, 1
    data, twin = loaded(form(X)), loaded(X).encoder
    assert sparse.issparse(data.rows.collect().x)
    assert_allclose(
        [(t.mean, t.sd) for t in data.encoder.terms], [(t.mean, t.sd) for t in twin.terms]
    )
    assert_array_equal(twin.transform(form(X)), X)
    assert_array_equal(data.encoder.transform(X), X)


def test_repeated_sparse_entries_add_up():
    twice = sparse.csr_array(([1.0, 1.0, -2.0], [0, 0, 0], [0, 2, 3]), shape=(2, 1))
    assert loaded(twice).encoder.terms[0].sd == 2
    assert twice.nnz == 3


@pytest.mark.parametrize("form", [np.asarray, pl.DataFrame])
@pytest.mark.parametrize("slope", [2.0, 0.0])
def test_scores_notice_gaps_and_infinities_even_under_a_slope_of_zero(form, slope):
    X = np.random.default_rng(0).random((70_000, 2))
    encoder, raw, filled = loaded(X).encoder, np.array([[1, 3, slope]]), X.copy()
    X[60_000, 1], filled[60_000, 1] = NAN, X[:, 1].mean()
    with pytest.warns(RareRatioWarning, match="missing value in 1 row"):
        z = encoder.apply_to_scores(form(X), lambda z, _: z[:, 0], raw, offset=-1)
    assert_allclose(z, filled @ [3, slope], atol=1e-12)
    X[60_000, 1] = np.inf
    with pytest.raises(InputError, match="infinity in row 60000"):
        encoder.apply_to_scores(form(X), lambda z, _: z, raw)


@pytest.mark.parametrize("other", ["OSLO", "Oslo.", "\uff2f\uff53\uff4c\uff4f"])
def test_one_word_in_two_spellings_is_named_but_short_codes_are_not(other):
    table = pl.DataFrame({"site": ["Oslo", other, "Lyon"] * 2, "gene": ["Aa", "AA", "aa"] * 2})
    with pytest.warns(RareRatioWarning, match="'site' has both.*'Oslo'") as caught:
        data = load(table, [0, 1] * 3, partial(event_outcome, event=None))
    assert len(caught) == 1
    assert len(data.encoder.columns[0].levels) == 3
