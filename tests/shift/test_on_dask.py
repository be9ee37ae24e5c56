"""A comparison of Dask tables, on worker processes, against the same sums in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import rareratio as rr


def table(seed, n, shift):
    rng = np.random.default_rng(seed)
    kind = rng.choice(["a", "b"], n, p=[0.5 - shift / 4, 0.5 + shift / 4])
    return pd.DataFrame({"x": rng.normal(shift, 1, n), "kind": kind, "other": rng.random(n)})


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        yield


def test_frames_give_lazy_weights_and_exact_sums():
    source, target = table(0, 3000, 0), table(1, 2000, 0.6)
    target.loc[1900:, "kind"], target.loc[1500, "other"] = "new", 1e6
    lazy = dd.from_pandas(source.assign(y=source.x**2, row=source.index), 4)
    lazy, source = lazy[lazy.row >= 750], source[750:]  # the first partition is empty
    with pytest.warns(rr.RareRatioWarning, match="'kind' = 'new'"):
        c = rr.compare(source=lazy.drop(columns=["y", "row"]), target=dd.from_pandas(target, 3))
    assert isinstance(c.weights, da.Array)
    weights = c.weights.compute()
    assert weights.mean() == pytest.approx(1)
    assert c.effective_sample_size == pytest.approx(len(source) / np.mean(weights**2))
    assert c.balance["weighted"][0] == pytest.approx(np.average(source.x, weights=weights))
    assert c.uncovered == pytest.approx(0.05, abs=0.01)
    assert (c.p_value, c.unusual["row"][0]) == (0.001, 1500)
    assert c.mean(lazy.y).estimate == pytest.approx(np.mean(target.x**2), abs=0.05)
    assert c.trim(2000).effective_sample_size == pytest.approx(2000, rel=1e-3)


def test_a_dask_array_against_a_target_in_memory():
    source, target = (table(seed, 2000, seed / 2)[["x", "other"]].to_numpy() for seed in (0, 1))
    c = rr.compare(
        source=da.from_array(source, (700, 1)), target=target, estimator=rr.LogisticRatio()
    )
    in_memory = rr.LogisticRatio().fit_samples(source=source, target=target).predict(source)
    assert c.weights.compute() == pytest.approx(in_memory, rel=1e-2)
    values = da.from_array(np.where(np.arange(2000) % 5, source[:, 0], np.nan), 700)
    assert c.gap(values, target[:, 0] + 1).remaining == pytest.approx(1, abs=0.02)
    risks = {"source_risk": source[:, 1], "target_risk": target[:, 1]}
    rate = c.performance(source[:, 0] > 0, **risks).of("event rate")["estimate"]
    assert rate == pytest.approx(np.mean(target[:, 0] > 0), abs=0.02)
    matched = c.match_means().weights.compute()
    assert matched @ source / 2000 == pytest.approx(target.mean(axis=0), abs=1e-6)
