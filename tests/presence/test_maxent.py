from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rareratio as rr
from rareratio.numerics.losses import TwoSampleLogistic
from rareratio.numerics.objective import Objective
from rareratio.numerics.penalties import Penalty
from rareratio.numerics.rows import Block, MemoryRows
from rareratio.numerics.scaling import Scaling
from rareratio.numerics.solver import minimise
from rareratio.presence.lasso import fit_lasso, penalty_weights
from rareratio.presence.ramps import Ramps, RampSums
from tests import shared


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    background = rng.uniform(0, 10, (1_000, 3))
    return {"target": rng.normal([3, 7, 5], [1, 1, 2], (100, 3)), "source": background}


@pytest.mark.parametrize(("name", "classes"), [("lq", "lq"), ("default", "auto")])
def test_it_matches_maxnet(name, classes):
    sloths = shared.table("bradypus")
    tight = shared.reference("maxnet_bradypus")["fits"][name]["tight"]
    model = rr.MaxEnt(classes, categorical=["ecoreg"]).fit(
        sloths.drop("presence"), sloths["presence"]
    )
    assert_allclose(model.predict_cloglog(sloths), tight["cloglog"], atol=0.005, rtol=0)
    assert_allclose(np.log(model.predict_raw(sloths)), tight["link"], atol=0.05)
    assert model.entropy_ == pytest.approx(tight["entropy"], abs=1e-3)
    betas = dict(zip(model.term_names_, model.coef_[0], strict=True))
    assert betas["dtr6190_ann^2"] == pytest.approx(tight["betas"]["I(dtr6190_ann^2)"], rel=0.03)


def test_cumulative_sums_equal_the_matrix_product(samples):
    x, weights = samples["source"], np.random.default_rng(1).normal(size=1_000)
    ramps = Ramps.candidates(x, np.ones(3, bool), "lqhp")
    assert len(ramps) == 3 + 3 + 3 + 3 * 98
    assert_allclose(RampSums(ramps, x)(weights), weights @ ramps.terms(x), atol=1e-9)
    coef = np.random.default_rng(0).normal(size=len(ramps))
    assert_allclose(RampSums(ramps, x).score(coef), ramps.terms(x) @ coef, atol=1e-9)


@pytest.mark.parametrize("wide", [200, 0])
def test_the_search_reaches_the_optimum_of_the_whole_matrix(samples, monkeypatch, wide):
    monkeypatch.setattr("rareratio.presence.lasso._WIDE", wide)
    x = np.vstack([samples["target"], np.random.default_rng(1).uniform(0, 10, (5_000, 3))])
    event, numeric = np.arange(len(x)) < 100, np.ones(3, bool)
    block, ramps = Block(x, event, np.where(event, 1, 100.0)), Ramps.candidates(x, numeric, "lqhp")
    l1, terms = penalty_weights(ramps, block.take(event), numeric, "lqhp"), ramps.terms(x)
    fit = fit_lasso(ramps, block, l1)
    objective = Objective(
        MemoryRows(replace(block, x=terms)), TwoSampleLogistic(), Scaling.identity(len(l1))
    )
    penalty, coef = (
        Penalty.on_slopes(np.ones((1, len(l1)), bool), l1=l1),
        np.zeros((1, 1 + len(l1))),
    )
    coef[0, np.append(0, fit.active + 1)] = fit.coef
    best = minimise(objective, penalty, coef, tolerance=1e-8)
    assert objective.value(coef) + penalty(coef) == pytest.approx(best.penalised, abs=1e-3)


def test_the_outputs_are_tied_together(samples):
    model, both = rr.MaxEnt().fit_samples(**samples), np.vstack([*samples.values()])
    raw = model.predict_raw(both)
    assert raw.sum() == pytest.approx(1)
    assert model.entropy_ == pytest.approx(-raw @ np.log(raw))
    scaled = np.exp(model.entropy_) * raw
    assert_allclose(model.predict_cloglog(both), -np.expm1(-scaled))
    assert_allclose(model.predict_logistic(both), scaled / (1 + scaled))
    assert_allclose(model.predict(both), raw / raw[100:].mean())


def test_clamping_holds_predictions_at_the_edge(samples):
    edge = np.vstack([*samples.values()]).max(axis=0)
    rows = [edge, edge + 5]
    clamped, free = (rr.MaxEnt("lq", clamp=c).fit_samples(**samples) for c in (True, False))
    assert np.ptp(clamped.predict_log_ratio(rows)) == 0
    assert np.ptp(free.predict_log_ratio(rows)) > 5
    assert_allclose(free.predict(samples["source"]), clamped.predict(samples["source"]))


@pytest.mark.parametrize(
    ("count", "classes"), [(1, "l"), (9, "l"), (10, "lq"), (15, "lqh"), (80, "lqhp")]
)
def test_classes_follow_the_number_of_presences(samples, count, classes):
    model = rr.MaxEnt().fit_samples(target=samples["target"][:count], source=samples["source"])
    assert model.summary().facts["feature classes"] == classes


def test_only_new_presences_join_the_background(samples):
    target = np.vstack([samples["target"], samples["source"][:30]])
    sizes = [
        rr.MaxEnt(add_presences=add)
        .fit_samples(target=target, source=samples["source"])
        .background_size_
        for add in (True, False)
    ]
    assert sizes == [1_100, 1_000]


def test_more_regularization_keeps_fewer_features(samples):
    kept = [rr.MaxEnt(regularization=r).fit_samples(**samples).coef_.size for r in (0.5, 5, 1e4)]
    assert kept[0] > kept[1] > kept[2] == 0


@pytest.mark.parametrize("settings", [{"classes": "lx"}, {"classes": ""}, {"regularization": 0}])
def test_bad_parameters_are_named(samples, settings):
    with pytest.raises(rr.InputError, match=next(iter(settings))):
        rr.MaxEnt(**settings).fit_samples(**samples)


def test_a_timestamp_is_measured_from_its_mean(samples):
    def predictions(origin):
        shifted = {side: x + np.array([origin, 0, 0]) for side, x in samples.items()}
        return rr.MaxEnt().fit_samples(**shifted).predict_cloglog(shifted["source"])

    centred = predictions(-np.vstack([*samples.values()])[:, 0].mean())
    assert_allclose(predictions(1.7e9), centred, atol=1e-4)
