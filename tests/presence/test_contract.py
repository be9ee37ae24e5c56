"""What both presence-only estimators promise, on awkward but ordinary tables."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import check_estimator

import rareratio as rr
from benchmarks.harness import peak_bytes


@pytest.fixture(params=[rr.PointProcess, rr.MaxEnt])
def kind(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def habitat(rng):
    """A species that likes clay and a warmth of 12, and ignores rain."""
    size = 1_500
    soil = rng.choice(["clay", "sand", "peat"], size)
    land = pl.DataFrame(
        {"warmth": rng.uniform(0, 20, size), "rain": rng.gamma(3, 300, size), "soil": soil}
    )
    liking = np.exp(-(((land["warmth"].to_numpy() - 12) / 3) ** 2) + 1.5 * (soil == "clay"))
    return {"target": land[rng.choice(size, 300, p=liking / liking.sum())], "source": land}


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
def test_scikit_learn_accepts_the_unpenalised_fit():
    check_estimator(rr.PointProcess(alpha=0), on_skip=None)


def test_curves_and_importance_show_the_planted_niche(kind, habitat):
    model = kind().fit_samples(**habitat)
    assert model.predict(habitat["source"]).mean() == pytest.approx(1)
    warmth, soil = model.response_curve("warmth"), model.response_curve("soil")
    assert warmth["value"][warmth["cloglog"].argmax()] == pytest.approx(12, abs=1.5)
    ratios = dict(zip(soil["value"], soil["ratio"], strict=True))
    assert np.log(ratios["clay"] / ratios["sand"]) == pytest.approx(
        1.5, abs=0.6
    )  # 3 standard errors
    importance = model.importance(habitat["source"])
    assert importance["column"].tolist() == ["warmth", "soil", "rain"]
    assert importance["share"][2] < 0.05
    with pytest.raises(rr.InputError, match="Did you mean 'warmth'"):
        model.response_curve("warmt")


def test_a_curve_is_the_prediction_at_the_events_means(kind, rng):
    events, background = rng.normal(0.5, 0.7, (90, 2)), rng.normal(size=(500, 2))
    model = kind().fit_samples(target=events, source=background)
    rows = [[value, events[:, 1].mean()] for value in (-1, 0, 1)]
    curve = model.response_curve("x0", [-1, 0, 1])
    assert_allclose(curve["ratio"], model.predict(rows))
    assert_allclose(curve["cloglog"], model.predict_cloglog(rows))


def test_draws_follow_the_ratio_and_the_weights(kind, habitat):
    model, land = kind().fit_samples(**habitat), habitat["source"]
    drawn = land[model.sample(land, 5_000)]
    assert drawn["warmth"].std() == pytest.approx(habitat["target"]["warmth"].std(), rel=0.15)
    assert set(land[model.sample(land, 50, weight=land["soil"] == "peat")]["soil"]) == {"peat"}


def test_units_and_redundant_columns_change_nothing(kind, rng):
    def awkward(x):
        return np.column_stack([x * [1e9, 1e-9], x[:, 0], np.ones(len(x))])

    events, background = rng.normal(0.5, 0.7, (90, 2)), rng.normal(size=(500, 2))
    plain = kind().fit_samples(target=events, source=background).predict(background)
    model = kind().fit_samples(target=awkward(events), source=awkward(background))
    assert_allclose(model.predict(awkward(background)), plain, rtol=1e-4)


def test_the_same_table_twice_invents_no_shift(kind, habitat):
    land = habitat["source"]
    assert_allclose(kind().fit_samples(target=land, source=land).predict(land), 1, atol=1e-3)


def test_missing_values_and_unseen_levels_are_predicted(kind, habitat):
    gaps = pl.when(pl.int_range(pl.len()) % 7 > 0).then("rain")
    tables = {side: table.with_columns(gaps) for side, table in habitat.items()}
    model = kind().fit_samples(**tables)
    assert np.isfinite(model.response_curve("rain")["ratio"]).all()
    with pytest.warns(rr.RareRatioWarning, match="chalk"):
        ratio = model.predict(tables["source"].with_columns(soil=pl.lit("chalk")))
    assert 0.5 < ratio.mean() < 1.5


def test_samples_far_apart_stay_finite(kind, rng):
    events, background = rng.normal(60, 1, (50, 2)), rng.normal(size=(300, 2))
    with pytest.warns(rr.RareRatioWarning, match="overlap"):
        model = kind().fit_samples(target=events, source=background)
    rows = np.vstack([events, background, [[1e9, -1e9]]])
    assert np.isfinite(model.predict(rows)).all()
    assert np.isfinite(model.predict_cloglog(rows)).all()
    assert model.predict(background).mean() == pytest.approx(1)


@pytest.mark.parametrize(
    "estimator", [rr.PointProcess(), rr.PointProcess(alpha=0), rr.MaxEnt()], ids=repr
)
def test_more_columns_than_rows_get_a_penalised_fit(estimator, rng):
    X, y = rng.normal(size=(40, 60)), np.arange(40) < 15
    with pytest.warns(rr.RareRatioWarning):
        assert estimator.fit(X, y).predict(X).max() < 1e6


def test_a_saved_model_predicts_the_same(kind, habitat, tmp_path):
    model = kind().fit_samples(**habitat)
    rr.save(model, tmp_path / "model.json")
    again, land = rr.load(tmp_path / "model.json"), habitat["source"]
    assert np.array_equal(again.predict_cloglog(land), model.predict_cloglog(land))
    assert repr(again.summary()) == repr(model.summary())


def test_prediction_holds_one_block_of_terms_at_a_time(kind, rng):
    model = kind().fit_samples(
        target=rng.normal(0.5, 0.7, (90, 4)), source=rng.normal(size=(500, 4))
    )
    small, large = (rng.normal(size=(size, 4)) for size in (66_000, 198_000))
    growth = peak_bytes(lambda: model.predict(large)) - peak_bytes(lambda: model.predict(small))
    assert growth < 132_000 * 8 * 8
