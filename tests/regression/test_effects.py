"""Reading the default model: effects, bands, reasons, monotone columns and trees."""

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import rareratio as rr
from rareratio.fitting.forest import Forest
from tests.regression.simulated import two_causes


@pytest.fixture(scope="module")
def table():
    """A wavy dose, a line whose level C doubles the effect of age, and three columns together."""
    rng = np.random.default_rng(0)
    dose, age, a, b, c = rng.normal(size=(5, 5_000))
    line = rng.choice(["A", "B", "C"], 5_000)
    z = -2 + dose + np.sin(3 * dose) + age * (1 + (line == "C")) + (line == "B") + dose * age / 2
    z += 1.5 * np.sign(a * b) * (c > 0) + a + b + c
    X = pl.DataFrame({"dose": dose, "age": age, "line": line, "a": a, "b": b, "c": c})
    return X, rng.random(5_000) < expit(z)


@pytest.fixture(scope="module")
def models(table):
    return {
        kind: rr.DetectableClassifierCV(1, interactions=kind).fit(*table)
        for kind in ("none", "pairs", "all")
    }


def test_each_setting_of_interactions_allows_more(models):
    none, pairs, free = (set(m.summary().tables["effects"]["effect"]) for m in models.values())
    assert none == {"dose", "age", "line", "a", "b", "c"}
    assert {"age & line", "dose & age"} <= pairs
    assert free - pairs == {"(trees)"}
    assert 0 < models["all"].summary().facts["share of the trees"] < 0.3


@pytest.mark.parametrize("kind", ["none", "pairs", "all"])
def test_reasons_sum_to_the_log_odds_and_survive_saving(kind, models, table, tmp_path):
    rows = table[0][:200]
    rr.save(models[kind], tmp_path / "model.json")
    reasons = rr.load(tmp_path / "model.json").explain(rows)
    assert reasons.columns == ["baseline", *rows.columns]
    assert_allclose(reasons.sum_horizontal(), logit(models[kind].predict_risk(rows)), atol=1e-6)
    assert reasons["baseline"].std() < 1e-9


def test_a_reason_is_the_columns_own_effect(models, table):
    rows, model = table[0][:50], models["none"]
    gaps = model.explain(rows)["dose"] - model.effect_curve("dose", rows["dose"])["component 1"]
    assert gaps.std() < 1e-9


@pytest.mark.parametrize("model", [rr.DetectableClassifierCV(), rr.DetectableClassifier(2)])
def test_with_components_the_cause_at_work_is_the_reason(model):
    X, y, _ = two_causes()
    rows = pl.DataFrame({"a": [3.0, 0.0], "b": [0.0, -3.0], "c": [0.0, 0.0]})
    reasons = model.fit(X, y).explain(rows)
    assert reasons.drop("baseline").to_numpy().argmax(axis=1).tolist() == [0, 1]
    assert_allclose(reasons.sum_horizontal(), model.decision_function(rows))


def test_levels_and_pairs_have_effects_and_plots(models):
    model = models["pairs"]
    levels = model.effect_curve("line", ["A", "B"])
    assert np.diff(levels["component 1"]) == pytest.approx(1, abs=0.35)
    joint = model.effect_curve(("age", "line"), ([0, 1], ["A", "C"]))["component 1"]
    assert joint @ [1, -1, -1, 1] == pytest.approx(1, abs=0.5)
    for column in ("line", "dose", ("age", "line"), ("dose", "age")):
        assert rr.plots.effect(model, column, ax=Figure().add_subplot()).collections


def test_bands_cover_the_true_curve():
    covered = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(2_000, 2))
        y = rng.random(2_000) < expit(-2 + np.sin(2 * x[:, 0]) + x[:, 1])
        band = rr.DetectableClassifierCV(interactions="none").fit(x, y).effect_curve("x0")
        truth = np.sin(2 * band["value"]) - np.sin(2 * x[:, 0].mean())
        covered.append(np.mean((band["low"] <= truth) & (truth <= band["high"])))
    assert np.mean(covered) > 0.88


@pytest.mark.parametrize("kind", ["pairs", "all"])
def test_a_monotone_column_is_so_whatever_the_others_are(kind, table):
    model = rr.DetectableClassifierCV(interactions=kind, monotone={"dose": 1, "age": 1}).fit(*table)
    for name in ("dose", "age"):
        rows = (
            table[0][:40]
            .drop(name)
            .join(
                pl.DataFrame({name: np.linspace(-3, 3, 200)}),
                how="cross",
                maintain_order="left_right",
            )
        )
        risks = model.predict_risk(rows).reshape(40, -1)
        assert np.diff(risks).min() > -1e-12
        assert np.ptp(risks, axis=1).mean() > 0.3


def test_monotone_holds_through_components_even_against_the_data():
    X, y, _ = two_causes()
    model = rr.DetectableClassifierCV(monotone={"c": 1}).fit(X, y)
    assert len(model.coef_) == 2
    assert (model.predict_risk(X.with_columns(pl.col("c") + 0.1)) >= model.predict_risk(X)).all()


@pytest.mark.parametrize(
    ("monotone", "message"),
    [({"line": 1}, "no numbers"), ({"dose": 2}, "1 or -1"), ({"dos": 1}, "dos"), (["dose"], "map")],
)
def test_a_wrong_monotone_is_named(monotone, message, table):
    with pytest.raises(rr.InputError, match=message):
        rr.DetectableClassifierCV(monotone=monotone).fit(*table)


def test_a_tree_with_unused_splits_credits_its_columns():
    first = np.array([[1, 0]])  # one split, between the first two of three leaves
    share = np.array([[0.75, 0.25, 0]], np.float32)
    tree = Forest(0 * first, 0.5 * first, first, 2 * first, np.array([[0.0, 4, 0]]), share)
    assert_allclose(tree.by_column(np.array([[0.0], [1]])), [[-1], [3]])


def test_a_column_that_is_held_against_its_effect_is_not_said_to_have_one():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"dose": rng.normal(size=2_000), "old": rng.random(2_000) < 0.5})
    y = rng.logistic(size=2_000) < (X["old"] * 1.5 - X["dose"] - 2).to_numpy()
    effects = rr.DetectableClassifierCV(monotone={"dose": 1}).fit(X, y).summary().tables["effects"]
    assert effects.columns["effect"] == ["old"]
    assert effects.columns["shape"][0].endswith("for yes against no")
