"""Rows that are copies, visits, counts, survey records or periods at risk."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss

import rareratio as rr
from benchmarks import related_rows


def linear_truth(seed, n):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return X, rng.logistic(size=n) < -3.5 + X[:, 0] - 0.7 * X[:, 1]


def people(n=2_000):
    """Rows that are equal by chance."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"deck": rng.choice(list("ABCD"), n), "sex": rng.choice(["f", "m"], n)})
    return table.assign(y=rng.random(n) < np.where(table.sex == "f", 0.3, 0.05))


def copies_in(X, y, **given):
    model = rr.DetectableClassifier(alpha=0.01).fit(X, y, **given)
    return model.summary().facts.get("copies of other rows", 0)


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
class TestFindingCopies:
    def test_they_are_counted_on_either_side(self):
        X, y = linear_truth(0, 1_000)
        times = np.where(y, 10, 1)
        assert copies_in(X.repeat(times, axis=0), y.repeat(times)) == 9 * y.sum()
        assert copies_in(np.tile(X, (3, 1)), np.tile(y, 3)) == 2_000
        assert copies_in(X, y) == 0

    def test_a_long_table_is_judged_on_a_sample(self):
        X, y = linear_truth(0, 60_000)
        assert copies_in(np.tile(X, (2, 1)), np.tile(y, 2)) == pytest.approx(60_000, rel=0.05)

    @pytest.mark.parametrize("seed", range(5))
    def test_rows_of_few_values_are_equal_by_chance(self, seed):
        X, y = linear_truth(seed, 3_000)
        related = X + 2 * X[:, :1]
        for table in (X.round(), X > 0, related.round(), (related / 3).round()):
            assert copies_in(table, y) == 0

    def test_draws_from_one_list_are_equal_by_chance(self):
        rng = np.random.default_rng(0)
        X = linear_truth(0, 300)[0][rng.integers(300, size=2_000)]
        assert copies_in(X, np.arange(2_000) % 2) == 0

    def test_a_table_of_categories_can_be_copied_too(self):
        X, y = linear_truth(0, 1_000)
        assert copies_in(np.tile(X > 0, (3, 1)), np.tile(y, 3)) >= 2 * y.sum()

    def test_clusters_take_their_place(self):
        X, y = linear_truth(0, 500)
        assert copies_in(np.tile(X, (2, 1)), np.tile(y, 2), cluster=np.arange(1_000)) == 0


@pytest.mark.parametrize("times", [2, 5])
def test_copied_rows_predict_as_well_as_one_of_each(times):
    (fresh, truth), (X, y) = linear_truth(99, 20_000), linear_truth(1, 1_000)
    once, often = (
        log_loss(truth, rr.DetectableClassifierCV().fit(*data).predict_risk(fresh))
        for data in [(X, y), (np.tile(X, (times, 1)), np.tile(y, times))]
    )
    assert often < 1.02 * once


def test_a_plain_fit_counts_every_copy_and_warns():
    X, y = linear_truth(1, 1_000)
    with pytest.warns(rr.RareRatioWarning, match="3,000 rows are copies"):
        often = rr.DetectableClassifier().fit(np.tile(X, (4, 1)), np.tile(y, 4))
    assert_allclose(2 * often.coef_se_, rr.DetectableClassifier().fit(X, y).coef_se_, rtol=1e-4)


def test_copied_rows_are_no_shift():
    source, target = np.random.default_rng(0).normal(size=(2, 500, 3)).repeat(3, axis=1)
    c = rr.compare(source=source, target=target)
    assert c.p_value > 0.01
    assert c.weights.std() < 0.3


@pytest.mark.parametrize("design", related_rows.DESIGNS)
def test_related_rows_are_no_shift(design):
    draws = [related_rows.draw(design, seed, 0.0)[0] for seed in range(30)]
    p_values = [rr.two_sample_test(**given, permutations=99) for given in draws]
    assert 0.3 < np.mean(p_values) < 0.7
    spreads = []
    for given in draws[:4]:
        c = rr.compare(**given)
        ratio = c.weights / given.get("source_weight", 1)
        spreads.append(ratio.std() / ratio.mean())
        assert c.uncovered < 0.03
    assert np.mean(spreads) < 0.3


def test_an_interval_is_as_wide_for_ten_equal_visits_as_for_one():
    given, outcome = related_rows.draw(lambda rng: (related_rows.people(rng, 300), {}), 0, 0.4)
    once = rr.compare(**given).mean(outcome)
    person = np.arange(300).repeat(10)
    visits = {side: rows[person] for side, rows in given.items()}
    for marks in ({}, {"source_cluster": person, "target_cluster": person}):
        often = rr.compare(**visits, **marks).mean(outcome[person])
        assert often.high - often.low == pytest.approx(once.high - once.low, rel=0.25)


def test_a_frequency_table_is_read_as_counts_and_fits_like_its_rows():
    table = people()
    cells = table.value_counts().reset_index()
    model = rr.DetectableClassifierCV().fit(cells[["deck", "sex"]], cells.y, cells["count"])
    assert model.summary().facts["weights"] == "counts"
    women = table[table.sex == "f"]
    assert model.predict_risk(women).mean() == pytest.approx(women.y.mean(), abs=0.02)


def test_whole_weights_on_other_rows_are_sampling_weights():
    X, y = linear_truth(0, 1_000)
    model = rr.DetectableClassifier().fit(X, y, 1 + np.arange(1_000) % 7)
    assert model.summary().facts["weights"] == "sampling weights"


def test_events_out_of_trials_fit_like_their_rows():
    table = people()
    cells = table.groupby(["deck", "sex"], as_index=False).y.agg(["sum", "size"])
    grouped = rr.DetectableClassifier().fit(cells[["sex"]], cells["sum"], trials=cells["size"])
    plain = rr.DetectableClassifier().fit(table[["sex"]], table.y)
    assert_allclose(grouped.coef_, plain.coef_, rtol=1e-5)
    assert_allclose(grouped.coef_se_, plain.coef_se_, rtol=1e-4)
    with pytest.raises(rr.InputError, match="trials"):
        grouped.fit(cells[["sex"]], cells["sum"] / cells["size"])
    with pytest.raises(rr.InputError, match="from 0 to the trials"):
        grouped.fit(cells[["sex"]], cells["size"], trials=cells["sum"])


@pytest.mark.filterwarnings("ignore:Separation")
def test_the_unit_of_sampling_weights_does_not_matter_under_separation():
    X, y = linear_truth(0, 2_500)
    X = np.column_stack([X, (np.arange(2_500) % 50 == 0) & ~y])
    plain = rr.DetectableClassifier().fit(X, y)
    for unit in (1e-4, 1.0, 1e4):
        weighted = rr.DetectableClassifier().fit(X, y, np.full(2_500, unit))
        assert_allclose(weighted.coef_, plain.coef_, atol=1e-3)


def test_a_column_named_like_a_weight_gets_a_note():
    X, y = linear_truth(0, 1_000)
    table = pd.DataFrame(np.abs(X[:, :2]), columns=["age", "survey_weight"])
    assert "'survey_weight' is used as a predictor" in str(
        rr.DetectableClassifier().fit(table, y).summary()
    )


@pytest.mark.parametrize("kind", [rr.DetectableClassifier, rr.DetectableClassifierCV])
def test_a_model_remembers_its_offset_when_saved_too(kind, tmp_path):
    X, y = linear_truth(0, 2_000)
    fitted = kind(link="cloglog").fit(X, y, offset=np.random.default_rng(0).normal(1, 0.5, 2_000))
    rr.save(fitted, tmp_path / "model.json")
    for model in (fitted, rr.load(tmp_path / "model.json")):
        assert "offset" in model.summary().facts
        assert model.predict_risk(X, 0).mean() < y.mean() / 2
        calls = {"predict_risk": [X], "predict": [X], "predict_proba": [X], "bootstrap": [X, y]}
        if kind is rr.DetectableClassifier:
            calls |= {"profile_intervals": [X, y], "predict_interval": [X]}
        for name, arguments in calls.items():
            with pytest.raises(rr.InputError, match="offset"):
                getattr(model, name)(*arguments)


def test_tuning_on_later_rows_distrusts_a_pattern_that_passes():
    rng, time = np.random.default_rng(0), np.arange(4_000)
    X = rng.normal(size=(4_000, 2))
    y = rng.logistic(size=4_000) < -2 + np.where(time < 2_000, 2.0, -0.5) * X[:, 0]
    mixed, later = (rr.DetectableClassifierCV(1).fit(X, y, time=t) for t in (None, time))
    assert later.predict_risk(X).std() < mixed.predict_risk(X).std() / 2


def test_importance_weights_allow_for_clusters():
    given, outcome = related_rows.draw(related_rows.clusters, 0, 0.0)
    target = related_rows.people(np.random.default_rng(1), 600)[:, :4]
    marked, unmarked = (
        rr.ImportanceWeighted(LinearRegression()).fit(given["source"], outcome, target, cluster)
        for cluster in (given["source_cluster"], None)
    )
    assert marked.weights_.std() < unmarked.weights_.std() / 2


class TestOnDask:
    """Each set of copies is spread over several partitions."""

    @staticmethod
    def lazy(values):
        return da.from_array(values, chunks=(700, *[-1] * (np.ndim(values) - 1)))

    @pytest.mark.parametrize("kind", [rr.DetectableClassifierCV, rr.DensityRatio, rr.LogisticRatio])
    def test_copies_are_found(self, kind):
        X, y = linear_truth(0, 1_000)
        often = kind().fit(self.lazy(np.tile(X, (3, 1))), self.lazy(np.tile(y, 3)))
        assert often.summary().facts["copies of other rows"] == 2_000
        scores = "decision_function" if hasattr(often, "classes_") else "predict_log_ratio"
        gaps = getattr(often, scores)(X) - getattr(kind().fit(X, y), scores)(X)
        assert np.abs(gaps).mean() < 0.1

    def test_trials_and_frequency_tables_are_counts(self):
        table = people()
        plain = rr.DetectableClassifier().fit(table[["sex"]], table.y)
        cells = dd.from_pandas(table.value_counts().reset_index(), npartitions=3)
        sums = table.groupby(["deck", "sex"], as_index=False).y.agg(["sum", "size"])
        sums = dd.from_pandas(sums, npartitions=3)
        for model in (
            rr.DetectableClassifier().fit(cells[["sex"]], cells.y, cells["count"]),
            rr.DetectableClassifier().fit(sums[["sex"]], sums["sum"], trials=sums["size"]),
        ):
            assert_allclose(model.coef_se_, plain.coef_se_, rtol=1e-4)

    @pytest.mark.parametrize("design", related_rows.DESIGNS)
    def test_a_comparison_is_as_in_memory(self, design):
        given, outcome = related_rows.draw(design, 0, 0.4)
        order = np.random.default_rng(0).permutation(len(outcome))
        given |= {name: values[order] for name, values in given.items() if "source" in name}
        here = rr.compare(**given).mean(outcome[order])
        lazily = rr.compare(**{name: self.lazy(values) for name, values in given.items()})
        there, width = lazily.mean(self.lazy(outcome[order])), here.high - here.low
        assert there.estimate == pytest.approx(here.estimate, abs=width / 4)
        assert there.high - there.low == pytest.approx(width, rel=0.2)
