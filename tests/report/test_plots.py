"""Plots draw the right numbers, on the axes that they are given."""

import io

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import rareratio as rr
from rareratio.fitting.metrics import Scored
from rareratio.report import plots

NAME = "$\\nosuch$ \x1b"  # fails to draw if it is taken for mathematics


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, line = rng.normal(size=(2, 4_000)), rng.choice([NAME, "_b"], 4_000)
    odds = np.exp(-4 + 2 * x[0]) + np.exp(-5 - 2 * x[1])
    return pl.DataFrame({NAME: x[0], "wear": x[1], "line": line}), rng.random(4_000) < odds / (
        1 + odds
    )


@pytest.fixture(scope="module")
def model(data):
    return rr.DetectableClassifier({NAME: [NAME, "line"], "_wear": ["wear"]}).fit(*data)


@pytest.fixture(scope="module")
def comparison(data):
    table, y = data
    return rr.compare(source=table[:600], target=table.filter(y), estimator=rr.LogisticRatio())


def test_every_plot_returns_its_axes_and_keeps_names_as_text(data, model, comparison):
    table, y = data
    risks = {NAME: model.predict_risk(table), "_flat": np.full(len(y), y.mean())}
    process = rr.PointProcess(basis="linear").fit(table, y)
    arguments = {
        "balance": [comparison],
        "calibration": [y, risks],
        "capture": [y, risks],
        "coefficients": [model],
        "components": [model],
        "decision_curve": [y, risks],
        "distributions": ["line"],
        "effect": [model, NAME],
        "effect_sizes": [rr.DetectableClassifierCV().fit(table, y)],
        "importance": [process.importance(table)],
        "penalty_path": [rr.DetectableClassifier().path(table, y, alphas=5)],
        "precision_recall": [y, risks],
        "ratio_contours": [comparison.estimator, table, NAME, "wear"],
        "response": [process, "line"],
        "risk_profile": [model, table, y, NAME],
        "weights": [comparison.weights],
    }
    assert sorted(arguments) == rr.plots.__all__
    for name, given in arguments.items():
        ax = Figure().add_subplot()
        samples = {"source": table, "target": table[:99]} if name == "distributions" else {}
        assert getattr(plots, name)(*given, **samples, ax=ax) is ax
        picture = io.StringIO()
        ax.figure.savefig(picture, format="svg")
        assert "\x1b" not in picture.getvalue()


def test_calibration_intervals_cover_true_risks_and_expose_doubled_ones():
    rng = np.random.default_rng(0)
    risk = rng.beta(0.5, 30, 100_000)
    event, weight = rng.random(100_000) < risk, np.ones(100_000)
    covered = []
    for factor in (1, 2):
        predicted, _, low, high = Scored(factor * risk, 1.0 * event, weight).calibration()
        covered.append(np.mean((low < predicted) & (predicted < high)))
    assert covered[0] >= 0.8
    assert covered[1] == 0


def test_precision_recall_passes_through_the_known_points(ax):
    plots.precision_recall([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1], ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[1, pytest.approx(2 / 3)], [0.5, 1], [0, 1]]


def test_coefficients_are_per_standard_deviation(ax, data, model):
    plots.coefficients(model, "_wear", ax=ax)
    assert ax.lines[0].get_xdata() == pytest.approx(
        [model.coef_[1, 1] * data[0]["wear"].std(ddof=0)]
    )


def test_a_risk_profile_adds_up_to_the_mean_risk(ax, data, model):
    table, y = data
    plots.risk_profile(model, table, y, "line", ax=ax)
    level = (table["line"] == "_b").to_numpy()
    assert sum(bar.get_width() for bar in ax.patches[1::2]) == pytest.approx(
        model.predict_risk(table)[level].mean()
    )
    assert ax.lines[0].get_xdata()[1] == pytest.approx(y[level].mean())


def test_true_weights_put_the_source_on_the_target(ax):
    source, target = [[1], [2], [3], [np.nan]], [[2], [3], [3], [3]]
    plots.distributions("x0", source=source, target=target, weights=[0, 1, 3, 0], ax=ax)
    shares = [patch.get_data().values.tolist() for patch in ax.patches]
    assert shares == [[0.25, 0.25, 0.25], [0, 0.25, 0.75], [0, 0.25, 0.75]]


def test_balance_starts_with_the_worst_column(ax, comparison):
    plots.balance(comparison, most=2, ax=ax)
    worst = np.sort(comparison.balance["distance_before"])[::-1][:2]
    assert ax.lines[0].get_xdata().tolist() == worst.tolist()


def test_contours_hold_dates_and_categories_still_and_find_the_planted_ratio(ax):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(4_000, 2)), ["a", "b"]).with_columns(
        day=pl.Series(rng.integers(19_000, 19_400, 4_000)).cast(pl.Date),
        line=pl.Series(rng.choice(["x", "y"], 4_000)),
    )
    target = table[:2_000].with_columns(pl.col("a") + 1)
    model = rr.LogisticRatio("linear").fit_samples(target=target, source=table[2_000:])
    (bands,) = plots.ratio_contours(model, table, "a", "b", ax=ax).collections
    # The ratio of normal laws one apart passes 1 halfway between them.
    above_one = bands.get_paths()[list(bands.levels).index(0) + 1]
    assert above_one.vertices[:, 0].min() == pytest.approx(0.5, abs=0.2)
