from pathlib import Path

import numpy as np
import polars as pl
import pytest
import rasterio
from scipy.stats import spearmanr

import rareratio as rr
from rareratio.maps import bands, example, mapping
from tests.maps.landscape import read, scattered, write, write_coast

REFERENCE = pl.read_csv(Path(__file__).with_name("reference.csv"))


@pytest.fixture(scope="module")
def island(tmp_path_factory):
    folder = tmp_path_factory.mktemp("island")
    records, liking = rr.example_island(folder), example.island()[1]
    layers = rr.Layers(folder, categorical="soil")
    return layers, rr.sample_sites(records, layers, background_size=2_000), liking


def cells_of(layers):
    return layers.table(layers.in_cells(np.arange(layers.grid.height * layers.grid.width)))


@pytest.mark.parametrize("kind", [rr.PointProcess, rr.MaxEnt])
def test_the_map_is_the_prediction_on_the_same_grid_and_near_the_truth(island, tmp_path, kind):
    layers, sites, liking = island
    done = rr.predict_map(model := sites.fit(kind()), layers, tmp_path / "map.tif")
    with rasterio.open(done.path) as file, rasterio.open(layers.bands["rain"].path) as layer:
        assert (file.crs, file.transform, file.shape) == (layer.crs, layer.transform, layer.shape)
        assert file.compression is not None
    (found,), land = read(done.path), ~np.isnan(liking)
    assert (np.isnan(found) == ~land).all()
    assert (np.isnan(read(done.extrapolation)) == ~land).all()
    assert spearmanr(found[land], liking[land]).statistic > 0.95
    expected = model.predict_cloglog(cells_of(layers).drop_nulls())
    np.testing.assert_allclose(found[land], expected, rtol=2e-4)


def test_the_intensity_adds_up_to_the_records_and_coordinates_can_predict(island, tmp_path):
    layers, sites, _ = island
    records = pl.DataFrame(layers.grid.centres(sites.cells), ["x", "y"], orient="row")
    assert sites.background.columns == layers.names
    sites = rr.sample_sites(records, layers.select(["wind"]), use_coordinates="exact")
    model = sites.fit(rr.PointProcess(basis="linear"))
    found = read(rr.predict_map(model, layers, tmp_path / "m.tif", scale="intensity").path)[0]
    assert np.nansum(found) * 0.25 == pytest.approx(len(records), rel=0.02)
    np.testing.assert_allclose(
        found.ravel()[sites.cells], model.predict_intensity(sites.presences), rtol=1e-4
    )


def test_windows_and_runs_leave_no_seams(tmp_path, monkeypatch):
    heat = np.random.default_rng(0).normal(size=(300, 600)).astype(np.float32)
    heat[:20], heat[heat > 1] = np.nan, np.nan
    path = write(tmp_path / "heat.tif", heat, tiled=True, blockxsize=64, blockysize=64)
    rows = pl.DataFrame({"heat": np.linspace(-5, 2, 200)})
    model = rr.DetectableClassifier().fit(rows, np.arange(200) % 50 < np.arange(200) / 5)
    monkeypatch.setattr(bands, "_WINDOW_CELLS", 20_000)
    monkeypatch.setattr(mapping, "_RUN", 5_000)
    found, known = read(rr.predict_map(model, path, tmp_path / "m.tif").path)[0], heat <= 1
    assert (np.isnan(found) == ~known).all()
    expected = model.predict_risk(pl.DataFrame({"heat": heat[known]}))
    np.testing.assert_allclose(found[known], expected, rtol=1e-5)


def test_mess_is_that_of_dismo(tmp_path):
    rows = rr.Layers(write_coast(tmp_path / "now")).at(*scattered()).drop_nulls()
    model = rr.MaxEnt().fit_samples(target=rows[:30], source=rows)
    warm, expected = write_coast(tmp_path / "warm", 3), REFERENCE.drop_nulls()
    with pytest.warns(rr.RareRatioWarning, match="of the cells lie outside"):
        done = rr.predict_map(model, warm, tmp_path / "m.tif", reference=rows)
    mess, layer = rr.Layers(done.extrapolation).at(*scattered()).drop_nulls()
    np.testing.assert_allclose(mess, expected["mess"].clip(None, 0), atol=1e-3)
    assert layer.to_list() == (expected["layer"] * (expected["mess"] < 0)).to_list()
    assert set(layer) == {0, 1, 2}


def test_a_new_class_is_outside_and_our_maps_are_never_layers(tmp_path):
    rows = pl.DataFrame({"Soil": [1, 2, 2, 2] * 20 + [1, 2] * 100})
    model = rr.MaxEnt(categorical=["Soil"]).fit(rows, np.arange(280) < 80)
    write(tmp_path / "soil.tif", [[1, 2, 7, np.nan]])
    with pytest.warns(rr.RareRatioWarning, match="33% of the cells"):
        done = rr.predict_map(model, tmp_path, tmp_path / "m.tif")
    np.testing.assert_array_equal(read(done.extrapolation)[0, 0], [0, 0, -100, np.nan])
    np.testing.assert_allclose(read(done.path)[0, 0, :2], model.predict_cloglog(rows[:2]), 1e-6)
    assert rr.Layers(tmp_path).names == ["soil"]


def test_a_failed_map_loses_nothing(island, tmp_path):
    layers, sites, _ = island
    model, out = sites.fit(rr.MaxEnt("l")), tmp_path / "m.tif"
    with pytest.raises(rr.InputError, match="overwrite an input"):
        rr.predict_map(model, layers, layers.bands["rain"].path)
    with pytest.raises(rr.InputError, match="needs 'height'"):
        rr.predict_map(model, layers.select(["rain", "soil", "wind"]), out)
    for name in layers.names:
        write(tmp_path / f"smooth/{name}.tif", [[1.5]])
    out.write_text("old")
    with pytest.raises(rr.InputError, match="is to hold classes"):
        rr.predict_map(model, tmp_path / "smooth", out)
    assert out.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.tif", "smooth"]


@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_full_disk_is_an_error_and_keeps_the_old_map(island, tmp_path, monkeypatch, threads):
    resource = pytest.importorskip("resource")
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    layers, sites, _ = island
    model, limits = sites.fit(rr.MaxEnt("l")), resource.getrlimit(resource.RLIMIT_FSIZE)
    (out := tmp_path / "m.tif").write_text("old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))
    try:
        with pytest.raises(rr.InputError, match="Cannot write"):
            rr.predict_map(model, layers, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_intensity_names_its_effort_and_needs_an_area(island, tmp_path):
    layers, sites, _ = island
    records = pl.DataFrame(layers.grid.centres(sites.cells), ["x", "y"], orient="row")
    effort = write(
        tmp_path / "e.tif", np.full((240, 240), 7), layers.grid.crs, layers.grid.transform
    )

    def mapped(**told):
        model = rr.sample_sites(records, layers, **told).fit(rr.PointProcess(basis="linear"))
        rr.save(model, path := tmp_path / "model.json")
        return rr.predict_map(rr.load(path), layers, tmp_path / "m.tif", scale="intensity")

    assert mapped(effort=effort).unit == "presences per square km at the mean effort, 7"
    with pytest.raises(rr.InputError, match="no intensity"):
        mapped(background=records)


def test_a_code_that_the_fit_took_for_a_gap_is_outside(tmp_path):
    heat = np.append(np.random.default_rng(0).normal(size=300), [-999] * 100)
    with pytest.warns(rr.RareRatioWarning, match="code"):
        model = rr.MaxEnt("l").fit(pl.DataFrame({"heat": heat}), np.arange(400) % 5 == 0)
    with pytest.warns(rr.RareRatioWarning, match="50% of the cells"):
        rr.predict_map(model, write(tmp_path / "heat.tif", [[0, -999]]), tmp_path / "m.tif")


def test_a_layer_may_have_hundreds_of_classes(tmp_path):
    heat, rain = np.random.default_rng(0).normal(size=(2, 100, 100))
    soil = np.arange(10_000).reshape(100, 100) % 400
    for name, values in {"heat": heat, "rain": rain, "soil": soil}.items():
        write(tmp_path / f"{name}.tif", values)
    rows = cells_of(layers := rr.Layers(tmp_path, categorical="soil"))
    model = rr.PointProcess().fit_samples(
        target=rows.filter((heat * rain > 1.5).ravel()), source=rows
    )
    found = read(rr.predict_map(model, layers, tmp_path / "m.tif").path).ravel()
    np.testing.assert_allclose(found, model.predict_cloglog(rows), rtol=2e-4, atol=1e-30)
