"""The search finds planted structure, and invents none."""

import re

import numpy as np
import polars as pl
import pytest
from scipy import sparse, special
from sklearn.metrics import adjusted_rand_score, log_loss
from sklearn.model_selection import GroupKFold

import rareratio as rr
from benchmarks import rare_tables
from rareratio.cli.jobs.simulated import machines
from tests import shared
from tests.regression.simulated import SLOPES, one_cause, two_causes


def chosen(model):
    return model.cv_results_["structure"][model.cv_results_["chosen"]].item()


def test_a_linear_truth_gets_one_linear_component():
    model = rr.DetectableClassifierCV().fit(*one_cause(4_000))
    np.testing.assert_allclose(model.coef_[:, :3], [[1.0, -0.5, 0.0]], atol=0.2)
    effects = model.summary().tables["effects"]
    assert effects["effect"][:2].tolist() == ["x0", "x1"]
    assert effects["importance"][:2].sum() > 0.8


def test_noise_gets_next_to_no_slopes():
    tables = [one_cause(1_500, seed, slopes=np.zeros(20)) for seed in range(3)]
    spreads = [
        rr.DetectableClassifierCV().fit(x, y).predict_risk(x).std() / y.mean() for x, y in tables
    ]
    assert np.mean(spreads) < 0.15


@pytest.mark.parametrize("n_rows", [8_000, 70_000])
def test_two_causes_become_two_linear_components(n_rows):
    X, y, _ = two_causes(n_rows, intercept=np.array([-5.0, -5.7]))
    model = rr.DetectableClassifierCV().fit(X, y)
    assert chosen(model) == "components"
    np.testing.assert_allclose(model.coef_, SLOPES, atol=0.35)
    assert model.predict_risk(X).mean() == pytest.approx(y.mean(), rel=1e-3)
    assert np.isnan(model.coef_se_).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_risk_that_peaks_in_the_middle_gets_a_curve(form):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5_000, 2))
    y = rng.random(5_000) < special.expit(-1 - 3 * np.abs(x[:, 0]))
    model = rr.DetectableClassifierCV().fit(form(x), y)
    effect = model.effect_curve("x0", [-1, 0, 1])["component 1"]
    np.testing.assert_allclose(effect, [-3, 0, -3], atol=0.7)
    assert re.match("rises .*, then falls", model.summary().tables["effects"]["shape"][0])


def test_a_step_is_found_and_told_in_the_users_units():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"dose": rng.integers(0, 100, 3_000)})
    y = rng.random(3_000) < np.where(X["dose"] > 60, 0.5, 0.02)
    model = rr.DetectableClassifierCV().fit(X, y)
    assert re.fullmatch(
        r"steps up by [34]\.?\d? at 60.5", model.summary().tables["effects"]["shape"][0]
    )
    assert "dose from 60 to 61" in model.term_names_


def test_noise_columns_stay_out_of_components_and_shares_have_intervals():
    table = machines()
    model = rr.DetectableClassifierCV().fit(table.drop("cause", "failure"), table["failure"])
    assert np.count_nonzero(model.coef_, axis=1).tolist() == [2, 2, 2]
    causes = table.filter(failure=1)["cause"].value_counts(sort=True, normalize=True)["proportion"]
    shares = model.summary().tables["components"]
    assert ((shares["low"] < causes.to_numpy()) & (causes.to_numpy() < shares["high"])).all()
    assert not re.search("LogSumExp|intercept", repr(model.summary()))


def test_seeds_and_the_order_of_the_rows_change_nothing():
    X, y, _ = two_causes(3_000)
    order = np.random.default_rng(0).permutation(len(y))
    first = rr.DetectableClassifierCV().fit(X, y)
    second = rr.DetectableClassifierCV(random_state=7).fit(X[order], y[order])
    np.testing.assert_allclose(first.predict_risk(X), second.predict_risk(X), atol=1e-3)


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_grouped_folds_stop_a_model_from_learning_its_groups(cv):
    rng = np.random.default_rng(0)
    group = np.arange(60).repeat(15)
    x, y = rng.normal(size=(60, 25))[group], (rng.random(60) < 0.3)[group]
    x += rng.normal(0, 0.01, x.shape)  # exact copies would be found without the groups
    assert rr.DetectableClassifierCV(1).fit(x, y).predict_risk(x).std() > 0.3
    model = rr.DetectableClassifierCV(1, cv=cv).fit(x, y, groups=group)
    assert model.predict_risk(x).std() < 0.15


def test_the_scale_of_the_weights_changes_nothing():
    X, y, _ = two_causes(3_000)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    small, large = (rr.DetectableClassifierCV().fit(X, y, weight * f) for f in (1e-3, 1e3))
    np.testing.assert_allclose(small.predict_risk(X), large.predict_risk(X), atol=1e-5)


def test_link_prevalence_and_offset_reach_the_fit():
    X, _, z = two_causes(40_000, intercept=-6.0)
    rng = np.random.default_rng(1)
    offset = rng.normal(size=len(z))
    truth = rr.DetectableModel("cloglog").prob(z + offset[:, None])
    y = rng.random(len(z)) < truth
    kept = y | (rng.random(len(y)) < 0.1)
    model = rr.DetectableClassifierCV(link="cloglog", prevalence=y.mean())
    model.fit(X.filter(kept), y[kept], offset=offset[kept])
    assert np.abs(model.predict_risk(X, offset) - truth).mean() < 0.12 * truth.mean()


def test_progress_goes_to_standard_error(capsys):
    rr.DetectableClassifierCV(verbose=True).fit(*one_cause(300))
    printed = capsys.readouterr()
    assert "Searching" in printed.err
    assert not printed.out


@pytest.mark.parametrize("name", ["ai4i", "thyroid"])
def test_components_recover_known_causes(name):
    shared.path("data")
    table, (rows, cause) = rare_tables.load(name), rare_tables.single_causes(name)
    model = rr.DetectableClassifierCV().fit(table.X, table.y)
    assert adjusted_rand_score(cause, model.attribution(table.X[rows]).argmax(axis=1)) > 0.9


def test_held_out_loss_is_half_of_logistic_regressions():
    shared.path("data")
    table = rare_tables.load("churn")
    train, test = next(table.folds())
    models = (rr.DetectableClassifierCV(), rr.DetectableClassifier())
    risks = [m.fit(table.X[train], table.y[train]).predict_risk(table.X[test]) for m in models]
    assert log_loss(table.y[test], risks[0]) < 0.5 * log_loss(table.y[test], risks[1])


def test_a_stray_code_does_not_hide_a_flag():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.random(3_000) < 0.2, rng.normal(size=3_000)]).astype(float)
    y = rng.random(3_000) < special.expit(-3 + 3 * x[:, 0])
    x[np.flatnonzero(~y)[:4], 0] = 999
    risks = rr.DetectableClassifierCV().fit(x, y).predict_risk([[0.0, 0.0], [1.0, 0.0]])
    np.testing.assert_allclose(risks, special.expit([-3, 0]), rtol=0.25)


def test_a_long_table_of_noise_gets_the_event_rate():
    x, y = one_cause(20_000, slopes=np.zeros(3))
    risks = rr.DetectableClassifierCV().fit(x, y).predict_risk(x)
    np.testing.assert_allclose(risks, y.mean(), rtol=0.3)
