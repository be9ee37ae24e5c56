import json
from pathlib import Path

import geopandas
import numpy as np
import polars as pl
import pytest
import rasterio
import shapefile

import rareratio as rr
from rareratio.maps import bands
from tests.maps.landscape import records_at, scattered, write, write_coast

REFERENCE = pl.read_csv(Path(__file__).with_name("reference.csv"))
DOWN, ACROSS = np.mgrid[:24, :30]
INLAND = records_at([2, 5, 9, 20], [20, 22, 25, 28])


@pytest.fixture
def coast(tmp_path):
    return write_coast(tmp_path / "coast")


@pytest.fixture
def places(tmp_path):
    """Layers that tell each cell's row and column."""
    write(tmp_path / "places/down.tif", DOWN)
    return write(tmp_path / "places/across.tif", ACROSS).parent


def test_values_at_points_are_those_of_terra(coast):
    found = rr.Layers(coast).at(*scattered())
    assert 10 < found["heat"].null_count() < 60
    np.testing.assert_allclose(found.to_numpy(), REFERENCE["heat", "rain"].to_numpy(), rtol=1e-6)


def test_records_that_cannot_be_used_are_counted_and_named(coast):
    write(coast / "soil.tif", np.where(DOWN == 7, np.nan, np.where(ACROSS < 5, np.nan, 1)))
    records = records_at([1, 1, 1, 7, 40, 9, 9, 9], [10, 0, 1, 20, 9, 9, 9, 12])
    records[7, "lat"] = None
    with pytest.warns(rr.RareRatioWarning, match="5 of the 8 rows") as caught:
        sites = rr.sample_sites(records, coast)
    for part in ("coordinates (row 7)", "grid (row 4)", "sea (rows 1, 2)", "'soil' (row 3)"):
        assert part in str(caught[0].message)
    assert len(sites.presences) == 2
    assert len(rr.sample_sites(records[[0, 5, 6]], coast, all_records=True).presences) == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"crs": "EPSG:32611"}, "system is EPSG:32611, not EPSG:32610"),
        ({"corner": rasterio.Affine(2e3, 0, 5e5, 0, -2e3, 5e6)}, "cells measure 2000 by 2000"),
        ({"corner": rasterio.Affine(1e3, 0, 500_500, 0, -1e3, 5e6)}, "shifted by 0.5 cells"),
        ({"values": DOWN[1:]}, "covers 30 by 23 cells"),
    ],
)
def test_a_layer_on_another_grid_is_named_with_the_cause(coast, change, cause):
    write(coast / "a.tif", **{"values": DOWN} | change)
    with pytest.raises(rr.InputError, match=f"a.tif is not on the grid.*{cause}"):
        rr.Layers(coast)


@pytest.mark.parametrize("names", [("lat", "lon"), ("a", "b")])
def test_swapped_coordinates_are_named(coast, names):
    records = INLAND.with_columns(a="lat", b="lon")
    with pytest.raises(rr.InputError, match="swapped"):
        rr.sample_sites(records, coast, xy=names)


def test_records_in_any_system_and_any_frame_find_the_same_cells(places):
    metres = pl.DataFrame({"x": [520_500.0, 522_500], "y": [4_997_500.0, 4_994_500]})
    for records, crs in ((INLAND[:2], None), (metres, None), (metres.to_pandas(), "EPSG:32610")):
        assert rr.sample_sites(records, places, crs=crs).presences.rows() == [(20, 2), (22, 5)]


def test_stacks_classes_and_undeclared_gaps(tmp_path):
    write(tmp_path / "s.tif", [np.where(DOWN == 0, np.nan, DOWN), ACROSS % 3], nodata=None)
    sites = rr.sample_sites(INLAND, rr.Layers(tmp_path / "s.tif", categorical="band_2"))
    assert len(sites.background) == 23 * 30
    assert sorted(sites.background["band_2"].unique()) == ["0", "1", "2"]


def test_the_background_follows_the_area_of_the_cells(tmp_path):
    corner, north = rasterio.Affine(0.25, 0, 0, 0, -0.25, 90), np.linspace(89.875, 0.125, 360)
    path = write(tmp_path / "north.tif", np.tile(north[:, None], 200), "EPSG:4326", corner)
    sites = rr.sample_sites(pl.DataFrame({"lon": [9], "lat": [9]}), path, background_size=4_000)
    # Half of a hemisphere lies below 30 degrees, and the earth has 510.07 million square km.
    assert (sites.background["north"] < 30).mean() == pytest.approx(0.5, abs=0.02)
    assert sites.area == pytest.approx(510.07e6 / 2 * 50 / 360, rel=1e-3)
    whole = rr.sample_sites(pl.DataFrame({"lon": [9], "lat": [9]}), path, background_size=10**5)
    low = whole.background["north"].to_numpy() < 30
    assert np.average(low, weights=whole.weight) == pytest.approx(0.5, abs=0.003)


def test_the_draw_does_not_depend_on_the_windows(places, monkeypatch):
    whole = rr.sample_sites(INLAND, places, background_size=99)
    monkeypatch.setattr(bands, "_WINDOW_CELLS", 100)
    monkeypatch.setattr(bands.Band, "block_height", property(lambda _: 1, lambda *_: None), False)
    assert len(bands.windows(rr.Layers(places).grid, [*rr.Layers(places).bands.values()])) == 2
    parts = rr.sample_sites(INLAND, places, background_size=99)
    assert parts.background.equals(whole.background)
    assert parts.presences.equals(whole.presences)


@pytest.mark.parametrize("kind", ["box", "geojson", "shapefile", "raster"])
def test_a_region_bounds_the_background_and_the_records(places, tmp_path, kind):
    west, south, east, north = region = 515_000, 4_970_000, 540_000, 5_010_000
    ring = [(west, south), (west, north), (east, north), (east, south), (west, south)]
    if kind == "geojson":
        ring = records_at([-9, -9, 40, 40, -9], [14.5, 40, 40, 14.5, 14.5]).rows()
        shape = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
        (region := tmp_path / "r.geojson").write_text(json.dumps(shape))
    elif kind == "shapefile":
        with shapefile.Writer(str(region := tmp_path / "r.shp")) as file:
            file.field("name")
            file.poly([ring])
            file.record("park")
    elif kind == "raster":
        region = write(tmp_path / "r.tif", ACROSS >= 15)
    with pytest.warns(rr.RareRatioWarning, match=r"outside the region.*\(row 0\)"):
        sites = rr.sample_sites(pl.concat([records_at([3], [3]), INLAND]), places, region=region)
    assert (len(sites.background), sites.background["across"].min()) == (24 * 15, 15)


@pytest.mark.parametrize("how", ["effort", "background"])
def test_effort_or_similar_species_take_out_where_people_looked(places, tmp_path, how):
    rng, effort = np.random.default_rng(0), np.exp(ACROSS / 8)
    seen, similar = (
        records_at(*np.divmod(rng.choice(720, n, p=effort.ravel() / effort.sum()), 30))
        for n in (500, 5_000)
    )
    told = {"effort": write(tmp_path / "e.tif", effort), "background": similar}

    def slope(**options):
        sites = rr.sample_sites(seen, places, all_records=True, **options)
        return sites.fit(rr.PointProcess(basis="linear", alpha=0)).coef_[0, 0]

    assert slope() == pytest.approx(1 / 8, abs=0.02)
    assert slope(**{how: told[how]}) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("how", ["effort", "background"])
@pytest.mark.parametrize("liking", [1, 4])
def test_thinning_leaves_the_correction_for_effort_whole(places, tmp_path, how, liking):
    rng, effort = np.random.default_rng(0), np.where(ACROSS >= 27, 100.0, 1)
    seen, similar = (
        records_at(*np.divmod(rng.choice(720, n, p=rate.ravel() / rate.sum()), 30))
        for n, rate in ((900, effort * np.where(DOWN < 6, liking, 1)), (9_000, effort))
    )
    told = {"effort": write(tmp_path / "e.tif", effort), "background": similar}
    sites = rr.sample_sites(seen, places, **{how: told[how]})
    for part, ratio in ((pl.col("across") >= 27, 1), (pl.col("down") < 6, liking)):
        found, drawn = (t.select(part).to_series() for t in (sites.presences, sites.background))
        shares = np.array([found.mean(), np.average(drawn, weights=sites.weight)])
        assert np.divide(*shares / (1 - shares)) == pytest.approx(ratio, rel=0.25)


def test_an_even_effort_keeps_one_record_for_each_cell(places, tmp_path):
    effort = write(tmp_path / "e.tif", np.full(DOWN.shape, 0.3))
    assert len(rr.sample_sites(pl.concat([INLAND] * 9), places, effort=effort).presences) == 4


@pytest.mark.parametrize("form", ["polars", "pandas", "file"])
def test_absences_swapped_rows_and_other_species_are_named(places, tmp_path, form):
    status, species = ["PRESENT", "ABSENT", None, "absent", None], ["a", "c", "b", "a", "a"]
    records = pl.concat([INLAND, INLAND[:1].select(lon="lat", lat="lon")])
    records = records.with_columns(occurrenceStatus=pl.Series(status), species=pl.Series(species))
    records.write_csv(path := tmp_path / "r.csv")
    given = {"polars": records, "pandas": records.to_pandas(), "file": str(path)}[form]
    with pytest.warns(rr.RareRatioWarning) as caught:
        assert rr.sample_sites(given, places).presences["down"].to_list() == [2, 9]
    left_out, pooled = (str(each.message) for each in caught)
    assert "2 marked as absences" in left_out
    assert "1 whose two coordinates seem swapped" in left_out
    assert "2 names in 'species'" in pooled


def test_points_of_geopandas_and_a_background_in_another_system(places):
    points = geopandas.GeoSeries.from_xy(*INLAND, crs=4326).to_crs(3857)
    expected, metres = rr.sample_sites(INLAND, places).presences, {"e": points.x, "n": points.y}
    for records, told in (
        (geopandas.GeoDataFrame(geometry=points), {}),
        (pl.DataFrame(metres), {"crs": 3857, "xy": ("e", "n")}),
    ):
        sites = rr.sample_sites(records, places, background=INLAND, **told)
        assert sites.presences.equals(expected)
        assert sites.background.equals(expected)
    with pytest.raises(rr.InputError, match="No row of the background"):
        rr.sample_sites(INLAND, places, background=INLAND + 5)


@pytest.mark.parametrize(
    ("crs", "west", "step"),
    [("EPSG:4326", -180, 10), ("EPSG:4326", 0, 10), ("EPSG:3857", -20037508.34, 1113194.9)],
)
@pytest.mark.parametrize("box", [(150, -150), (150, 210), (-30, 30), (330, 30)])
def test_a_box_may_cross_either_seam(tmp_path, crs, west, step, box):
    east = (np.arange(36) * 10 + 5 - 180 * (west < 0)) % 360
    path = write(tmp_path / "east.tif", [east], crs, rasterio.Affine(step, 0, west, 0, -step, step))
    record = pl.DataFrame({"lon": [box[0] + 5], "lat": [5]})
    sites = rr.sample_sites(record, path, region=(box[0], -5, box[1], 40))
    assert set(sites.background["east"]) == {(box[0] + k) % 360 for k in range(5, 60, 10)}


def test_a_box_on_a_projection_may_be_vast_but_not_swapped_or_elsewhere(places):
    assert len(rr.sample_sites(INLAND, places, region="-180,-90,180,90").background) == 720
    for box, cause in (("44,-124,46,-122", "latitude of -12"), ("44,10,46,12", "lies outside")):
        with pytest.raises(rr.InputError, match=f"{cause}.*west,south,east,north"):
            rr.sample_sites(INLAND, places, region=box)


def test_the_advice_for_another_grid_names_that_grid_and_pads_with_gaps(coast):
    write(coast / "a.tif", DOWN[1:], nodata=None)
    with pytest.raises(rr.InputError, match=r"500000 4976000 530000 5000000 -ts 30 24 .*dstnodata"):
        rr.Layers(coast)


def test_customary_gaps_are_gaps_under_any_tag(tmp_path):
    path = write(tmp_path / "a.tif", [[1, -9999, -32768, 0]], nodata=0)
    assert np.isnan(rr.Layers(path).in_cells(np.arange(4))).tolist() == [[False, True, True, True]]


def test_layers_can_be_given_names(coast):
    assert rr.Layers({"bio1": coast / "heat.tif"}).names == ["bio1"]
    assert rr.Layers([coast, f"bio1={coast / 'heat.tif'}"]).names == ["rain", "bio1"]
    assert rr.Layers(write(coast / "year=2050/a.tif", DOWN)).names == ["a"]


def test_coordinates_tell_only_the_square_of_a_record(places):
    def presences(rows, columns, how):
        return rr.sample_sites(records_at(rows, columns), places, use_coordinates=how).presences

    with pytest.warns(rr.RareRatioWarning, match="blurred"):
        one, other = presences([1, 2], [11, 12], True), presences([8, 9], [19, 17], True)
    assert one[:, 2:].equals(other[:, 2:])
    assert presences([1], [11], "exact")[:, 2:].row(0) == (511_500, 4_998_500)
