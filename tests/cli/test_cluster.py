"""Parquet folders that stay on disk give the answers of the same rows in memory."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rareratio as rr
from rareratio.files import parquet, tables

FIT = "fit parts --event failed --ignore serial --folds 2 --json"


@pytest.fixture
def parts(pumps, tmp_path, monkeypatch):
    """Two files, read in small blocks and sampled. The names sort by number, and not as text."""
    monkeypatch.setattr(parquet, "_PIECE_CELLS", 3_000)
    monkeypatch.setattr(tables, "_SAMPLED_CELLS", 4_000)
    table = pumps.with_columns(
        pl.when(pl.int_range(pl.len()) != 700).then("failed"), w=1 + pl.col("wear")
    )
    (tmp_path / "parts").mkdir()
    for at, part in enumerate(table.iter_slices(750), 9):
        part.write_parquet(tmp_path / "parts" / f"part.{at}.parquet")
    return table


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, processes=False, **loopback) as cluster:
        yield cluster.scheduler_address


def slopes(result):
    return rr.load(result["files"]["model"]).coef_


def test_data_beyond_the_memory_starts_a_local_cluster(run, parts):
    pytest.importorskip("distributed")
    done = run(f"{FIT} --groups 1 --weights w --memory 0.0001")
    assert "cluster is started" in done.err
    assert done.json["facts"]["rows"] == 1_499
    np.testing.assert_allclose(
        slopes(done.json), slopes(run(f"{FIT} --groups 1 --weights w").json), 1e-4
    )


def test_a_folder_s_name_is_the_same_column_on_a_cluster(run, pumps, scheduler):
    for at, part in enumerate(pumps.iter_slices(500)):
        Path(f"parts/year={2020 + at}").mkdir(parents=True)
        part.write_parquet(f"parts/year={2020 + at}/rows.parquet")
    command = f"{FIT} --groups 1 --columns heat year"
    np.testing.assert_allclose(
        slopes(run(command, "--scheduler", scheduler).json), slopes(run(command).json), 1e-4
    )


def test_the_search_runs_on_an_existing_cluster(run, parts, scheduler):
    result = run(f"{FIT} --columns heat line --scheduler", scheduler).json
    assert result["facts"]["events"] == parts["failed"].sum()
    assert "high heat" in result["finding"][1]


def test_compare_writes_every_row_in_order(run, parts, scheduler):
    command = "compare --source parts --target hot.csv --columns heat line --outcome w"
    command += " --out o --json"
    assert run(command, "--scheduler", scheduler).json["facts"]["source rows"] == 1_500
    rows = pl.read_csv("o/weights.csv", schema_overrides={"serial": pl.String})
    assert rows.drop("weight").equals(parts)
    assert np.average(rows["heat"], weights=rows["weight"]) == pytest.approx(0.7, abs=0.12)


def test_presence_takes_a_background_on_disk(run, parts, scheduler):
    command = "presence --presence parts --only line=B --background parts --columns heat"
    command += " --weights w --folds 0 --json"
    facts = run(command, "--scheduler", scheduler).json["facts"]
    assert (facts["presences"], facts["background rows"]) == ((parts["line"] == "B").sum(), 1_500)


def test_predict_streams_without_a_cluster(run, parts, pumps, monkeypatch):
    model = rr.DetectableClassifier().fit(pumps.select("heat", "line"), pumps["failed"])
    rr.save(model, "model.json")
    monkeypatch.setitem(sys.modules, "distributed", None)
    run("predict model.json parts --out out.parquet --memory 0.0001")
    written = pl.read_parquet("out.parquet")
    assert written.drop("probability").equals(parts)
    np.testing.assert_allclose(written["probability"], model.predict_risk(pumps))
    assert "part of the input" in run("predict model.json parts --out parts/out.parquet").err
    assert not Path("parts/out.parquet").exists()


def test_without_dask_the_error_says_what_to_install(run, parts, monkeypatch):
    for name in ("dask", "dask.array", "dask.dataframe", "distributed"):
        monkeypatch.setitem(sys.modules, name, None)
    done = run(f"{FIT} --memory 0.0001")
    assert done.code == 1
    assert "rareratio[dask]" in done.err


def random_folder(rng, folder):
    """Files of any names, sizes and column orders, under up to two levels of partition folders."""
    keys = [
        ("month", ["01", "02", "10"]),
        ("day", ["2024-01-31", "2024-02-01"]),
        ("site", ["north", "a%20b", "__HIVE_DEFAULT_PARTITION__"]),
        ("year", ["2023", "2024"]),
    ]
    chosen = [keys[k] for k in rng.choice(len(keys), rng.integers(3), replace=False)]
    names = ["data", "data2", "data10", "data-1", "part.9", "part.10", "B", "a[1]"]
    for at, name in enumerate(rng.choice(names, 5, replace=False)):
        size = rng.choice([0, 60, 200]) if at > 2 else 150
        x, w = rng.normal(at / 2 - 1, 1, size), rng.uniform(1, 2 + at, size)
        rows = pl.DataFrame({"x": x, "w": w, "y": rng.logistic(size=size) < x})
        own = folder.joinpath(*(f"{key}={values[at % len(values)]}" for key, values in chosen))
        own.mkdir(parents=True, exist_ok=True)
        rows.select(rng.permutation(rows.columns).tolist()).write_parquet(own / f"{name}.parquet")
    (folder / "_SUCCESS").touch()
    return {"x", *(key for key, _ in chosen)}


@pytest.mark.parametrize("seed", range(5))
def test_memory_and_dask_agree_on_any_layout_of_folders(run, scheduler, monkeypatch, seed):
    monkeypatch.setattr(parquet, "_PIECE_CELLS", 500)
    rng, folder = np.random.default_rng(seed), Path("lake=1", ["t", "kind=a"][seed % 2])
    columns = random_folder(rng, folder)
    fit = f"fit {folder} --event y --weights w --groups 1 --folds 0 --json"
    memory, dask = (
        rr.load(run(fit, *more).json["files"]["model"]) for more in ([], ["--scheduler", scheduler])
    )
    assert set(memory.feature_names_in_) == columns
    assert list(dask.term_names_) == list(memory.term_names_)
    assert dask.coef_ == pytest.approx(memory.coef_, abs=1e-6)
