"""Fits on a real cluster of two worker processes, against the same fits in memory."""

import itertools
import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import rareratio as rr
from rareratio.numerics import partitions

pytestmark = pytest.mark.usefixtures("client")

N_ROWS = 12_000
#: The first and fourth partitions are empty; the last has no events; one has all "local" rows.
CUTS = [0, 0, 3_000, 7_000, 7_000, 9_000, 11_900, N_ROWS]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, N_ROWS))
    kind = rng.choice(["x", "y", "z"], N_ROWS).astype(object)
    kind[9_000:9_400] = "local"
    odds = np.exp(-4 + 1.5 * a) + np.exp(-4.5 - 1.5 * b + (kind == "local"))
    event = rng.random(N_ROWS) < odds / (1 + odds)
    event[CUTS[-2] :] = False
    b[3_000:3_500] = np.nan
    columns = {
        "a": a * 1e6,
        "b": b,
        "kind": kind,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, N_ROWS), "D"),
        "event": np.where(event, "fraud", "ok"),
        "weight": rng.integers(0, 4, N_ROWS),
        "offset": rng.normal(0, 0.3, N_ROWS),
        "site": rng.choice([f"site {number}" for number in range(40)], N_ROWS),
    }
    return pd.DataFrame(columns)


COLUMNS = ["a", "b", "kind", "day"]


def partitioned(frame, cuts=CUTS):
    parts = [frame.iloc[low:high].reset_index(drop=True) for low, high in itertools.pairwise(cuts)]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=frame.iloc[:0])


@pytest.fixture(scope="module")
def lazy(client, table):
    return partitioned(table).persist()


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(N_ROWS, 3))
    return X, rng.random(N_ROWS) < special.expit(X @ [1, -0.5, 0] - 3)


def chunked(values):
    return da.from_array(values, (tuple(np.diff(CUTS)), *[2] * (values.ndim - 1)))


def assert_same_fit(found, expected):
    """Within a thousandth of a standard error."""
    assert found.term_names_ == expected.term_names_
    for name in ("coef", "intercept"):
        estimate, error = (getattr(expected, name + end) for end in ("_", "_se_"))
        free = estimate != 0
        assert np.abs((getattr(found, f"{name}_") - estimate)[free] / error[free]).max() < 1e-3
        assert_allclose(getattr(found, f"{name}_se_")[free], error[free], rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "per_row"),
    [
        ({}, {}),
        ({"link": "cloglog"}, {"sample_weight": "weight", "offset": "offset"}),
        ({"groups": {"one": ["a"], "two": ["b", "kind"]}}, {}),
        ({"bias_reduction": True}, {"cluster": "site"}),
    ],
    ids=["logit", "weights and offsets", "two groups", "Firth with clusters"],
)
def test_a_frame_gives_the_fit_in_memory(table, lazy, options, per_row):
    found, expected = (
        rr.DetectableClassifier(**options).fit(
            t[COLUMNS], t["event"], **{argument: t[name] for argument, name in per_row.items()}
        )
        for t in (lazy, table)
    )
    assert "kind=local" in found.term_names_
    assert found.event_ == "fraud"
    assert_same_fit(found, expected)
    assert_array_equal(found.record_.totals.count, expected.record_.totals.count)


def test_rows_that_are_read_anew_in_each_pass_give_the_same_fit(table, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_KEPT_SHARE", 0.0)
    for number, (low, high) in enumerate(itertools.pairwise(CUTS)):
        table.iloc[low:high].to_parquet(tmp_path / f"part-{5 + number}.parquet", index=False)
    found, expected = (
        rr.DetectableClassifier().fit(t[COLUMNS], t["event"])
        for t in (dd.read_parquet(tmp_path), table)
    )
    assert_same_fit(found, expected)
    assert_allclose(
        found.predict_risk(dd.read_parquet(tmp_path)).compute(), found.predict_risk(table)
    )


@pytest.mark.parametrize(
    "form",
    [chunked, lambda y: y, lambda y: da.from_array(y, 5_000)],
    ids=["alike", "NumPy", "other"],
)
def test_labels_go_with_an_array_by_position_however_they_are_cut(arrays, form):
    X, y = arrays
    found = rr.DetectableClassifier().fit(chunked(X), form(y))
    assert_same_fit(found, rr.DetectableClassifier().fit(X, y))


@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_rows_keep_their_labels_after_a_shuffle(table, method):
    with dask.config.set({"scheduler": "threads"} if method == "disk" else {}):
        shuffled = partitioned(table).shuffle("site", shuffle_method=method)
        found, expected = (
            rr.DetectableClassifier().fit(t[["a", "b"]], t["event"], offset=t["offset"])
            for t in (shuffled, table)
        )
    assert_same_fit(found, expected)


def test_labels_from_a_shuffle_of_their_own_are_refused(table):
    shuffled = partitioned(table).shuffle("site", shuffle_method="disk")
    for X in (shuffled[["a", "b"]], shuffled[["a", "b"]].values):
        with pytest.raises(rr.InputError, match=r"y cannot be matched.*persist\(\)"):
            rr.DetectableClassifier().fit(X, (shuffled["event"] == "ok").values)


def test_sparse_chunks(arrays):
    X, y = np.maximum(arrays[0], 0), arrays[1]
    chunks = da.from_array(X, (5_000, -1)).map_blocks(sparse.csr_array)
    assert_same_fit(rr.DetectableClassifier().fit(chunks, y), rr.DetectableClassifier().fit(X, y))


def test_killing_a_worker_in_mid_fit_changes_nothing(client, table, tmp_path, monkeypatch):
    unspoilt, passes, marker = partitions.DaskRows.sum, itertools.count(1), str(tmp_path / "died")

    def sum_with_a_death(rows, function):
        def dies_once(block):
            try:
                os.mkdir(marker)
            except FileExistsError:
                return function(block)
            os._exit(1)

        return unspoilt(rows, dies_once if next(passes) == 2 else function)

    monkeypatch.setattr(partitions.DaskRows, "sum", sum_with_a_death)
    workers, fresh = set(client.nthreads()), partitioned(table)
    found = rr.DetectableClassifier().fit(fresh[COLUMNS], fresh["event"])
    assert os.path.isdir(marker)
    assert workers - set(client.nthreads())
    assert_same_fit(found, rr.DetectableClassifier().fit(table[COLUMNS], table["event"]))
    client.wait_for_workers(2, timeout=60)


def test_predictions_are_lazy_and_in_order(table, lazy):
    model = rr.DetectableClassifier().fit(table[COLUMNS], table["event"])
    for method in (model.predict_proba, model.predict_interval):
        result = method(lazy, offset=lazy["offset"])
        assert isinstance(result, da.Array)
        assert_allclose(result.compute(), method(table, offset=table["offset"]), strict=True)
    assert_array_equal(model.predict(lazy).compute(), model.predict(table), strict=True)
    offset = table["offset"].to_numpy()
    assert_allclose(model.predict_risk(lazy, offset).compute(), model.predict_risk(table, offset))

    def never(part):
        raise AssertionError("a partition was computed")

    model.predict_proba(lazy.map_partitions(never, meta=lazy))


def test_the_cross_validated_classifier_is_as_good_as_in_memory(table, lazy):
    found, expected = (
        rr.DetectableClassifierCV(max_groups=2).fit(t[["a", "b"]], t["event"])
        for t in (lazy, table)
    )
    assert len(found.coef_) == len(expected.coef_)
    assert found.cv_results_["log-loss"] == pytest.approx(
        expected.cv_results_["log-loss"], rel=1e-3
    )
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, abs=0.5)


def test_a_point_process_is_the_fit_in_memory(table, lazy):
    found, expected = (
        rr.PointProcess(alpha=0, target_label="fraud").fit(
            t[COLUMNS], t["event"], quadrature_weight=t["weight"]
        )
        for t in (lazy, table)
    )
    gap = (found.estimates_.raw - expected.estimates_.raw) / expected.estimates_.standard_errors
    assert np.abs(gap).max() < 1e-3
    assert found.exposure_ == expected.exposure_


def test_a_logistic_ratio_of_a_target_in_memory_and_a_lazy_source(table, lazy):
    target = table[table["event"] == "fraud"][::-1]
    found, expected = (
        rr.LogisticRatio("linear", alpha=0.0).fit_samples(
            target=target, source=t[COLUMNS[::-1]], source_weight=t["weight"]
        )
        for t in (lazy, table)
    )
    assert_allclose(found.predict(lazy).compute(), expected.predict(table), rtol=1e-4)
    scores = [found.score(t, (t["event"] == "fraud").astype(int)) for t in (lazy, table)]
    assert scores[0] == pytest.approx(scores[1])


@pytest.mark.parametrize("kind", [rr.DensityRatio, rr.LogisticRatio, rr.PointProcess])
def test_automatic_ratios_find_a_known_shift(kind, arrays):
    source = arrays[0]
    target = np.random.default_rng(2).normal([0.5, 0, 0], 1, (3_000, 3))
    ratio = kind().fit_samples(target=da.from_array(target, (1_000, 3)), source=chunked(source))
    weights = ratio.predict(chunked(source))
    assert weights.shape == (N_ROWS,)
    assert weights.mean().compute() == pytest.approx(1, abs=1e-3)
    truth = np.exp(0.5 * source[:, 0] - 0.125)
    assert np.abs(weights.compute() - truth).mean() < np.abs(1 - truth).mean() / 3


def test_compare_agrees_with_memory(table, lazy):
    found, expected = (
        rr.compare(
            source=t[COLUMNS], target=t[t["a"] > -5e5][COLUMNS], estimator=rr.LogisticRatio()
        )
        for t in (lazy, table)
    )
    assert isinstance(found.weights, da.Array)
    assert found.p_value < 0.01
    assert found.effective_sample_size == pytest.approx(expected.effective_sample_size, rel=0.05)
    inside = (table["a"] > -5e5).to_numpy()
    errors = [
        np.abs(np.asarray(c.weights) - inside / inside.mean()).mean() for c in (found, expected)
    ]
    assert errors[0] < 1.1 * errors[1] < 0.3


def test_stack_is_lazy_and_keeps_each_row_with_its_label(table, lazy):
    X, y = rr.stack(target=table[table["a"] > 2e6], source=lazy[lazy["a"] < 0][COLUMNS])
    X, y = dask.compute(X, y)
    assert list(X.columns) == COLUMNS
    assert len(X) == (~table["a"].between(0, 2e6)).sum()
    assert_array_equal(y, X["a"] > 0)
    X, y = rr.stack(target=da.ones((6, 2), chunks=3), source=da.zeros((4, 2), chunks=2))
    assert y.compute().tolist() == X[:, 0].compute().tolist() == [1, 1, 1, 0, 0, 1, 1, 1, 0, 0]


def test_only_sums_and_a_bounded_sample_reach_the_client(monkeypatch):
    unspoilt, sizes = partitions.total, []

    def measured(results):
        result = unspoilt(results)
        sizes.append(len(pickle.dumps(result)))
        return result

    monkeypatch.setattr(partitions, "total", measured)
    monkeypatch.setattr("rareratio.tables.intake.total", measured)
    X = da.random.default_rng(0).normal(size=(2_000_000, 2), chunks=(500_000, 2))
    model = rr.DetectableClassifier().fit(
        X, X[:, 0] + da.random.default_rng(1).logistic(size=len(X), chunks=500_000) > 6
    )
    assert np.abs((model.coef_ - [1, 0]) / model.coef_se_).max() < 4
    assert len(sizes) <= 10
    assert sum(sizes) < X.nbytes / 4


@pytest.mark.parametrize(
    "kind", [rr.DirectKernelRatio, rr.IndirectKernelRatio, rr.KLIEP, rr.ULSIF, rr.ClassifierRatio]
)
def test_estimators_that_need_all_rows_refuse_but_predict_lazily(kind, arrays):
    X = arrays[0]
    with pytest.raises(rr.InputError, match=f"{kind.__name__} needs all rows in memory"):
        kind().fit_samples(target=X, source=chunked(X))
    ratio = kind().fit_samples(target=X[:100] + 1, source=X[100:200])
    assert_allclose(ratio.predict(da.from_array(X[:50], 20)).compute(), ratio.predict(X[:50]))


def test_errors_name_the_partition_or_the_cause(table, lazy, arrays):
    fit, (X, y) = rr.DetectableClassifier().fit, arrays
    spoilt = X.copy()
    spoilt[3_005, 1] = np.inf
    with pytest.raises(rr.InputError, match=r"partition 2: Column 'x1' holds infinity in row 5"):
        fit(chunked(spoilt), y)
    with pytest.raises(rr.InputError, match="y has 100 values, but X has 12,000 rows"):
        fit(lazy[COLUMNS], y[:100])
    with pytest.raises(rr.InputError, match="only one class, 'ok'"):
        fit(lazy.partitions[-1][COLUMNS], lazy.partitions[-1]["event"])
    with pytest.raises(rr.InputError, match="empty"):
        fit(lazy.partitions[0][COLUMNS], lazy.partitions[0]["event"])
    with pytest.raises(rr.InputError, match="no column 'b' in the target"):
        rr.LogisticRatio().fit_samples(target=lazy[["a"]], source=lazy[["a", "b"]])
