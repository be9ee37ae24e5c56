"""A category of many small levels stays sparse, and each level still counts."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit

import rareratio as rr

pytestmark = pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")

LEVELS, ROWS = 400, 3000
LEAN = np.random.default_rng(0).normal(0, 0.8, LEVELS)
RATIO = np.exp(LEAN) / np.exp(LEAN).mean()


def places(seed, shifted):
    """Only the places shift. The height follows the place, and has gaps."""
    rng = np.random.default_rng(seed)
    place = rng.choice(LEVELS, ROWS, p=RATIO / LEVELS if shifted else None)
    height = np.where(rng.random(ROWS) < 0.05, np.nan, rng.normal(place % 2))
    kind = rng.choice(list("abc"), ROWS)
    table = pl.DataFrame({"place": [f"p{k}" for k in place], "height": height, "kind": kind})
    return table, place, LEAN[place] + rng.normal(size=ROWS)


(SOURCE, PLACE, SPEND), (TARGET, _, LATER) = places(1, False), places(2, True)


@pytest.fixture(scope="module")
def c():
    return rr.compare(source=SOURCE, target=TARGET)


def test_a_shift_among_small_levels_is_found_and_weighted_for(c):
    assert sparse.issparse(c.estimator.encoder_.transform(SOURCE))
    assert (c.p_value, c.drivers["column"].tolist()) == (0.001, ["place"])
    assert np.corrcoef(np.log(c.weights), LEAN[PLACE])[0, 1] > 0.65
    assert rr.two_sample_test(source=SOURCE, target=places(3, False)[0]) > 0.05
    assert rr.two_sample_test(source=SOURCE[["place"]], target=TARGET) == 0.001
    assert len(c.summary().tables["unusual"]) == 10


def test_estimates_follow_the_levels(c):
    truth, gappy = RATIO @ LEAN / LEVELS, np.where(np.arange(ROWS) % 7, SPEND, np.nan)
    for mean in c.mean(SPEND), c.mean(gappy, by="kind")["a"]:
        assert 0.2 < mean.low < truth < mean.high
    assert not c.gap(SPEND, LATER).significant
    risks = {"source_risk": expit(SPEND), "target_risk": expit(LATER)}
    rate = c.performance(SPEND + np.roll(LATER, 1) > 1, **risks).of("event rate")
    assert rate["source"] < rate["low"] < np.mean(LATER + np.roll(LATER, 1) > 1) < rate["high"]
    assert c.match_means(["height", "kind"]).balance["smd_after"][1:].max() < 1e-4


def test_levels_that_only_the_target_has_are_uncovered():
    source = SOURCE.filter(PLACE >= 80)
    assert rr.compare(source=source, target=places(4, False)[0]).uncovered == pytest.approx(
        0.2, abs=0.04
    )


@pytest.mark.parametrize("kind", [rr.DensityRatio, rr.PointProcess])
def test_a_sparse_fit_predicts_and_is_saved(kind, tmp_path):
    model = kind().fit_samples(source=SOURCE, target=TARGET)
    logs = model.predict_log_ratio(SOURCE)
    assert np.corrcoef(logs, LEAN[PLACE])[0, 1] > 0.65
    rr.save(model, tmp_path / "model.json")
    assert rr.load(tmp_path / "model.json").predict_log_ratio(SOURCE) == pytest.approx(logs)
    if kind is rr.PointProcess:
        assert model.importance(SOURCE)["column"][0] == "place"
        assert len(model.response_curve("place")) > 350
        low, high = model.predict_interval(SOURCE[:50]).T
        assert (low < model.predict_intensity(SOURCE[:50])).all()
        assert (high < 100 * low).all()


def test_raking_meets_the_share_of_every_level():
    shares = {f"p{k}": RATIO[k] for k in np.unique(PLACE[2:])}
    table = SOURCE.with_columns(SOURCE["place"].clone().scatter([0, 1], None))
    raked = rr.rake(table, {"place": shares, "height": 0.7})
    totals = np.bincount(PLACE[2:], raked.weights[2:])[np.unique(PLACE[2:])]
    assert totals / totals[0] == pytest.approx(np.array([*shares.values()]) / RATIO[0], rel=1e-4)
    assert raked.balance["weighted"] == pytest.approx(raked.balance["target"], abs=1e-6)
    assert raked.mean(LEAN[PLACE]).standard_error < 1e-3
