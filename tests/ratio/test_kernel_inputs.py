"""Awkward but ordinary samples, for the kernel and classifier ratios under their defaults."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

import rareratio as rr
from benchmarks.harness import peak_bytes

KERNELS = [rr.DirectKernelRatio, rr.IndirectKernelRatio, rr.KLIEP, rr.ULSIF]


@pytest.fixture(params=[*KERNELS, rr.ClassifierRatio])
def fit(request):
    return lambda target, source, **weights: request.param().fit_samples(
        target=target, source=source, **weights
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def shifted(rng):
    return rng.normal([1, 0, 0], 0.8, (300, 3)), rng.normal(0, 1, (300, 3))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        rr.DirectKernelRatio.published(),
        rr.IndirectKernelRatio(bandwidth="scott"),
        rr.ClassifierRatio(LogisticRegression(), cv=2),
    ],
    ids=repr,
)
def test_scikit_learn_accepts_it(estimator):
    # This check would replace `cv` by its own splits; test_weights_are_repeats stands in for it.
    folds = {"check_sample_weight_equivalence_on_dense_data": "draws its own folds"}
    check_estimator(estimator, expected_failed_checks=folds if hasattr(estimator, "cv") else None)


def test_weights_move_the_source_and_average_one(fit, shifted):
    target, source = shifted
    weights = fit(target, source).predict(source)
    assert weights.mean() == pytest.approx(1)
    assert np.average(source[:, 0], weights=weights) > 0.6


def test_units_and_redundant_columns_change_nothing(fit, shifted):
    def awkward(x):
        return np.column_stack([x * [1e9, 1e-9, 1e5] + [0, 0, 1.7e9], x[:, 0], np.ones(len(x))])

    target, source = shifted
    plain = fit(target, source).predict(source)
    assert_allclose(fit(awkward(target), awkward(source)).predict(awkward(source)), plain, 1e-4)


def test_weights_are_repeats(fit, shifted, rng):
    (target, source), (a, b) = shifted, rng.integers(0, 4, (2, 300))
    weighted = fit(target, source, target_weight=a, source_weight=b).predict(source)
    repeated = fit(rng.permutation(target.repeat(a, 0)), source.repeat(b, 0)).predict(source)
    assert weighted.std() > 0.3
    assert_allclose(weighted, repeated, rtol=1e-6)


@pytest.mark.parametrize("weight", [1e-4, 1000])
def test_the_scale_of_the_weights_is_not_evidence(fit, shifted, weight):
    target, source = shifted
    scaled = fit(target, source, target_weight=weight, source_weight=weight)
    assert_allclose(scaled.predict(source), fit(target, source).predict(source), rtol=1e-5)


def test_the_same_table_twice_gives_ones(fit, shifted):
    assert_allclose(fit(shifted[0], shifted[0]).predict(shifted[0]), 1, atol=1e-6)


@pytest.mark.filterwarnings("ignore::rareratio.RareRatioWarning")
@pytest.mark.parametrize("shape", [(400, 1), (400, 5), (150, 40), (20, 50), (5, 2), (2, 3), (1, 1)])
def test_two_draws_of_one_law_give_weights_near_one(fit, rng, shape):
    target, source = rng.standard_t(4, (2, *shape))
    assert np.abs(fit(target, source).predict(source) - 1).mean() < 0.05


def test_an_unshifted_flag_and_category_give_weights_near_one(fit, rng):
    table = pl.DataFrame({"flag": rng.random(1000) < 0.2, "kind": rng.choice(list("abcd"), 1000)})
    assert_allclose(fit(table[:500], table[500:]).predict(table), 1, atol=0.1)


def test_an_unshifted_flag_beside_a_shift_is_left_alone(fit, rng):
    target, source = (
        np.column_stack([rng.normal(m, 1, 1000), rng.random(1000) < 0.3]) for m in (1, 0)
    )
    off, on = (fit(target, source).predict(source * [1, 0] + [0, flag]) for flag in (0, 1))
    assert on.mean() / off.mean() == pytest.approx(1, abs=0.15)


def test_shifted_categories_get_the_ratio_of_their_shares(fit):
    target, source = (
        pl.DataFrame({"k": np.repeat(list("abc"), n)}) for n in ([600, 300, 100], [200, 300, 500])
    )
    ratios = fit(target, source).predict(pl.DataFrame({"k": list("abc")}))
    assert_allclose(ratios, [3, 1, 0.2], rtol=0.1, atol=0.03)


def test_a_category_only_in_the_target_does_not_hide_the_others(fit):
    target, source = (
        pl.DataFrame({"k": np.repeat(list("abc"), n)}) for n in ([500, 100, 400], [500, 500, 0])
    )
    a, b, c = fit(target, source).predict(pl.DataFrame({"k": list("abc")}))
    assert a / b == pytest.approx(5, rel=0.2)
    assert c > a


def test_large_weights_on_sparse_cells_invent_no_shift(fit, rng):
    target, source = rng.random((2, 400, 9)) < 0.3
    ratio = fit(target, source, target_weight=1000, source_weight=rng.integers(500, 2000, 400))
    assert np.abs(ratio.predict(source) - 1).mean() < 0.05


def test_a_shift_is_found_among_many_columns(fit, rng):
    target, source = rng.normal(size=(2, 400, 40))
    target[:, 7] += 1
    weights = fit(target, source).predict(source)
    assert np.corrcoef(np.log(weights.clip(0.1)), source[:, 7])[0, 1] > 0.75


def test_ties_do_not_drive_the_bandwidth_to_zero(fit, rng):
    target, source = rng.normal(1, 1, 100).round(), rng.normal(0, 1, 100).round()
    low, between, high = fit(target, source).predict([[-1.0], [-0.5], [1.0]])
    assert max(low, between) < 0.7 < 1.2 < high


@pytest.mark.parametrize("kind", KERNELS)
def test_the_summary_shows_a_sensible_bandwidth_for_rounded_values(kind, rng):
    target, source = (pl.DataFrame({"age": rng.normal(m, 1, 100).round()}) for m in (1.5, 0))
    parts = kind().fit_samples(target=target, source=source).summary().tables["parts"]
    assert set(parts["terms"]) == {"'age'"}
    assert all(0.2 < width < 3 for width in parts["bandwidth"] if width is not None)
    assert "ratio is 1" in kind().fit_samples(target=source, source=source).summary().notes[0]


def test_a_column_of_mostly_zeros(fit, rng):
    target, source = (rng.lognormal(8, 1, 1500) * (rng.random(1500) < p) for p in (0.2, 0.6))
    assert_allclose(fit(target, source).predict([[0.0], [3000.0]]), [2, 1 / 3], rtol=0.25)


def test_small_samples_two_deviations_apart_get_weights_that_act(fit, rng):
    target, source = rng.normal([2, 0], 1, (150, 2)), rng.normal(0, 1, (150, 2))
    assert np.average(source[:, 0], weights=fit(target, source).predict(source)) > 1


def test_samples_that_do_not_overlap_give_finite_weights_and_a_warning(fit, rng):
    target, source = (
        pl.DataFrame({"dose": rng.normal(m, 1, 200), "age": rng.normal(size=200)}) for m in (60, 0)
    )
    with pytest.warns(rr.RareRatioWarning, match="overlap.*dose|dose.*overlap"):
        ratio = fit(target, source)
    assert ratio.predict(source).mean() == pytest.approx(1)
    assert ratio.predict(target).min() > 1


def test_outliers_neither_explode_nor_hide_a_shift(fit, shifted):
    target, source = shifted
    target[0], source[0] = 1e4, -1e4
    ratio = fit(target, source)
    assert ratio.predict(np.vstack([source, 1e3 * source])).max() < 1e3
    assert np.average(source[1:, 0], weights=ratio.predict(source[1:])) > 0.6


def test_only_constant_columns_give_ones(fit):
    assert_allclose(fit(np.ones((9, 2)), np.ones((9, 2))).predict([[1.0, 5.0]]), 1)


@pytest.mark.parametrize("kind", KERNELS)
def test_long_samples_are_accurate_in_linear_memory(kind, rng, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    target, source = rng.normal(0, 0.7, (110_000, 2)), rng.normal(0, 1, (110_000, 2))
    ratio = kind()
    assert peak_bytes(lambda: ratio.fit_samples(target=target, source=source)) < 400e6
    truth = np.exp((source[:999] ** 2).sum(axis=1) * (0.5 - 0.5 / 0.49)) / 0.49
    assert np.abs(ratio.predict(source[:999]) - truth).mean() < 0.05


@pytest.mark.parametrize(
    "estimator",
    [
        *(kind() for kind in KERNELS),
        rr.DirectKernelRatio.published(max_rows=100),
        rr.DirectKernelRatio(boundary="beta", conditional_cdf="residual"),
        rr.IndirectKernelRatio.published(),
        rr.ClassifierRatio(),
    ],
    ids=repr,
)
def test_a_saved_model_predicts_the_same(estimator, shifted, tmp_path):
    target, source = shifted
    rr.save(estimator.fit_samples(target=target, source=source), tmp_path / "model.json")
    assert_allclose(rr.load(tmp_path / "model.json").predict(source), estimator.predict(source))
