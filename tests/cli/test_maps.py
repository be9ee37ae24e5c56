import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import rareratio as rr
from rareratio.maps.mapping import Mapper
from rareratio.report.maps import MapReport
from tests.maps.landscape import read, write

QUICK = "--method maxent --background-size 800 --out o --json"


@pytest.fixture
def records(tmp_path):
    found = rr.example_island(tmp_path / "layers", 80)
    at_sea = pl.DataFrame({"longitude": [-28.13], "latitude": [38.83]})
    pl.concat([at_sea, found]).with_columns(species=pl.lit("fern")).write_csv(tmp_path / "r.csv")
    return found


def test_from_records_and_rasters_to_a_map(run, records):
    options = "--xy longitude latitude --categorical soil --ignore wind --groups 1"
    done = run(f"presence --presence r.csv --rasters layers {options} --folds 2 --out o")
    assert done.code == 0, done.err
    assert "spatial blocks" in done.out
    assert "such as the sea (row 2)" in done.err
    assert "Where the model extrapolates" in Path("o/report.html").read_text()
    types = rr.load("o/model.json").encoder_.types
    assert types == {"height": "number", "rain": "number", "soil": "category"}

    files = " ".join(f"layers/{name}.tif" for name in ("soil", "rain", "height"))
    Path("wet.tif").write_bytes(Path("layers/rain.tif").read_bytes())
    files = files.replace("layers/rain", "rain=wet")
    same = run(f"predict o/model.json {files} --out map.tif --json").json
    assert (same["scale"], same["warnings"]) == ("cloglog", [])
    grid = rr.Layers("layers").grid
    write("layers/rain.tif", read("layers/rain.tif") + 400, grid.crs, grid.transform)
    wetter = run("predict o/model.json layers --out map.tif --scale ratio --json").json
    assert wetter["outside"]["rain"] > 0.1
    assert "'rain'" in wetter["warnings"][0]


def test_a_box_and_an_effort_among_the_layers(run, records):
    Path("layers/wind.tif").rename("layers/visits.tif")
    options = "--region -27.5,37,-26,39 --effort layers/visits.tif --folds 0"
    result = run(f"presence --presence r.csv --rasters layers {options} {QUICK}").json
    assert "outside the region" in result["warnings"][0]
    assert "visits" not in rr.load("o/model.json").encoder_.names


def test_a_report_shows_records_coarsely_unless_asked(records, tmp_path):
    layers = rr.Layers(tmp_path / "layers")
    sites = rr.sample_sites(records, layers, background_size=300)
    mapper = Mapper.of(sites.fit(rr.MaxEnt("l")), layers)

    def drawn(cells, exactly):
        report = MapReport(mapper, cells, exactly)
        report.extrapolation(Figure().add_subplot())
        return np.nan_to_num(report.suitability(Figure().add_subplot()).lines[0].get_xydata())

    rows, columns = np.divmod(sites.cells, 240)
    moved = rows // 20 * 20 * 240 + columns // 20 * 20  # to the corners of squares of 10 km
    assert np.array_equal(drawn(sites.cells, False), drawn(moved, False))
    assert np.array_equal(drawn(sites.cells, True), np.column_stack([columns, rows]) + 0.5)


@pytest.mark.parametrize("option", ["", "--ignore lon lat", "--use-coordinates"])
def test_coordinates_in_tables_make_blocks_and_predict_only_if_asked(run, option):
    values = np.random.default_rng(0).uniform(0, 3, (600, 3))
    land = pl.DataFrame(values, ["lon", "lat", "rain"])
    land.write_csv("land.csv")
    land.filter(pl.col("rain") > 2.5).write_csv("seen.csv")
    done = run(f"presence --presence seen.csv --background land.csv --folds 2 --out o {option}")
    assert "km wide" in done.out
    assert ("lon" in rr.load("o/model.json").encoder_.names) == (option == "--use-coordinates")
    run("predict o/model.json land.csv --out p.csv --scale cloglog")
    expected = rr.load("o/model.json").predict_cloglog(land)
    np.testing.assert_allclose(pl.read_csv("p.csv")["cloglog"], expected)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("presence --presence r.csv", "--rasters"),
        ("presence --presence r.csv --rasters layers --xy latitude longitude", "swapped"),
        ("presence --presence r.csv --rasters layers --xy species latitude", "must be numbers"),
        ("presence --presence r.csv --rasters layers --region nowhere", "Cannot read nowhere"),
        ("presence --presence r.csv --background r.csv --all-records", "needs --rasters"),
        ("predict m.json r.csv --out m.tif", "needs layers"),
    ],
)
def test_mistakes_get_their_cause(run, records, command, cause):
    done = run(command)
    assert done.code == 1
    assert cause in done.err.splitlines()[-1]


@pytest.mark.parametrize(
    "command", ["presence --presence r.csv --rasters layers", "predict m.json layers --out m.tif"]
)
def test_without_the_extra_one_line_says_what_to_install(run, records, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    assert run(command).err == "Error: Maps need the geo extra: pip install 'rareratio[geo]'\n"


def test_absences_in_a_table_of_presences_are_left_out(run):
    land = pl.DataFrame({"rain": np.linspace(0, 1, 200)})
    land.write_csv("land.csv")
    status = pl.when(pl.col("rain") < 0.75).then(pl.lit("ABSENT"))
    land.with_columns(status.alias("Occurrence status")).write_csv("seen.csv")
    done = run("presence --presence seen.csv --background land.csv --folds 0 --out o --json")
    assert "150 rows" in done.json["warnings"][0]
    assert rr.load("o/model.json").totals_.count.tolist() == [200, 50]
