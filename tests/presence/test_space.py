import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import rareratio as rr
from benchmarks.maps import clumped_sites
from rareratio.presence.space import levelled, spatial_folds, squares


def test_folds_hold_whole_blocks_and_keep_their_distance():
    points = np.random.default_rng(0).uniform(0, 100, (2_000, 2))
    cluster = np.append(np.arange(1_990), np.zeros(10, int))
    folds = spatial_folds(points, np.arange(2_000) < 200, 20, 5, 0, cluster)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(2_000))
    for train, test in folds:
        assert KDTree(points[test]).query(points[train])[0].min() >= 5
        for labels in (squares(points, 20), cluster):
            assert not set(labels[train]) & set(labels[test])


def test_levelling_gives_the_mean_of_the_folds_own_scores():
    rng = np.random.default_rng(0)
    fold, event = rng.integers(3, size=3_000), rng.random(3_000) < 0.1
    values = rng.normal(size=3_000) + event * fold + 5 * fold

    def auc(scores, rows):
        return rr.presence_auc(presence=scores[rows & event], background=scores[rows & ~event])

    each = np.average([auc(values, fold == k) for k in range(3)], weights=np.bincount(fold[event]))
    assert auc(levelled(values, ~event / 1, fold), fold >= 0) == pytest.approx(each, abs=0.002)


def test_clumps_without_a_preference_score_a_half_in_blocks_and_more_without():
    model, landscapes = rr.MaxEnt("lq"), [clumped_sites(seed, 600) for seed in range(12)]
    blocked = [rr.held_out_scores(model, sites)["AUC"][0] for sites in landscapes]
    plain = [rr.held_out_scores(model, sites, block_size=0)["AUC"][0] for sites in landscapes[:3]]
    assert abs(np.mean(blocked) - 0.5) < 2.5 * np.std(blocked) / np.sqrt(12) < 0.1
    assert np.mean(plain) > 0.68


def test_pandas_tables_in_degrees_get_blocks_in_km():
    rng = np.random.default_rng(0)
    land = pd.DataFrame(rng.uniform(0, 3, (900, 3)), columns=["lon", "lat", "rain"])
    sites = rr.Sites.of(presences=land[land.rain > 2][:90], background=land)
    assert list(sites.fit(rr.MaxEnt("l")).feature_names_in_) == ["rain"]
    scores = rr.held_out_scores(rr.MaxEnt("l"), sites, block_size=80)
    assert "80 km" in scores.title
    assert scores["AUC"][0] == pytest.approx(5 / 6, abs=0.03)
    with pytest.raises(rr.InputError, match="two blocks"):
        rr.held_out_scores(rr.MaxEnt(), sites, block_size=1e5)


@pytest.mark.parametrize("score", [rr.presence_auc, rr.boyce_index])
def test_a_background_weight_counts_like_repeats(score):
    rng = np.random.default_rng(0)
    found, others, times = rng.beta(2, 1, 80), rng.random(300), rng.integers(4, size=300)
    others[:2], times[:2] = (0, 1), 1
    repeated = score(presence=found, background=others.repeat(times))
    assert score(presence=found, background=others, weight=times) == pytest.approx(repeated)


def test_one_colony_gets_blocks_of_several_cells_and_a_caution():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.uniform(45, 57, (60, 2)), rng.uniform(0, 100, (3_000, 2))])
    rows = pd.DataFrame(points, columns=["a", "b"])
    sites = rr.Sites(rows[:60], rows[60:], points=points, unit="km", cell_size=1)
    with pytest.warns(rr.RareRatioWarning, match="not that it transfers"):
        assert " 6 km" in rr.held_out_scores(rr.MaxEnt("l"), sites).title
