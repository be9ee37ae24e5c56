import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

import rareratio as rr
from benchmarks.scenarios import SCENARIOS


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    return {
        "target": rng.normal([1, 50], [1, 9], (200, 2)),
        "source": rng.normal(size=(600, 2)) * [1, 9] + [0, 48],
    }


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_accepts_a_given_penalty():
    check_estimator(rr.LogisticRatio("linear", alpha=0.1))


@pytest.mark.parametrize("mass", [None, 0.1, 1, 100])
@pytest.mark.parametrize("sizes", [(1, 1), (1, 7), (5, 1)])
def test_p25_the_population_minimiser_is_the_true_ratio(mass, sizes):
    """Weights on three points are the two populations, and a quadratic can fit any ratio."""
    points, f, g = np.array([[0.0], [1], [3]]), np.array([0.2, 0.3, 0.5]), np.array([0.6, 0.3, 0.1])
    model = rr.LogisticRatio("quadratic", alpha=0, source_mass=mass, normalize=False)
    model.fit_samples(
        target=points, source=points, target_weight=f * sizes[0], source_weight=g * sizes[1]
    )
    assert_allclose(model.predict(points), f / g, rtol=1e-6)


def test_p25_an_unweighted_classifier_is_off_by_the_sizes(pair):
    X, y = rr.stack(**pair)
    ours = rr.LogisticRatio("linear", alpha=0, normalize=False).fit(X, y)
    theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_[0], rtol=1e-6)
    assert ours.intercept_ + np.log(200 / 600) == pytest.approx(theirs.intercept_[0])


def test_a_source_mass_of_one_maximises_the_score(pair):
    X, y = rr.stack(**pair)
    scores = [
        rr.LogisticRatio("linear", alpha=0, source_mass=mass, normalize=False).fit(X, y).score(X, y)
        for mass in (0.5, 1, 2)
    ]
    assert np.argmax(scores) == 1


def test_alpha_is_a_ridge_on_the_mean_loss_and_standardised_columns(pair):
    X, y = rr.stack(**pair)
    ours = rr.LogisticRatio("linear", alpha=0.2).fit(X, y)
    theirs = LogisticRegression(C=1 / (0.2 * len(y)), solver="newton-cholesky", tol=1e-12)
    assert_allclose(ours.coef_ * X.std(0), theirs.fit(X / X.std(0), y).coef_[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("scenario", "enough", "too_little"),
    [
        ("correlation", "quadratic", "linear"),
        ("skewed_units", "spline", "quadratic"),
        ("mixtures", "kernel", "spline"),
    ],
)
def test_each_basis_fits_what_the_one_before_cannot(scenario, enough, too_little):
    problem = SCENARIOS[scenario](0, 3000, 3000, fresh=1000)

    def error(basis):
        model = rr.LogisticRatio(basis).fit_samples(target=problem.target, source=problem.source)
        return problem.l1_error(model.predict(problem.fresh))

    assert error(enough) < min(0.13, error(too_little) / 1.25)


def test_a_long_table_is_fitted_on_all_its_rows():
    rng = np.random.default_rng(0)
    pair = {"target": rng.normal(0.5, 1, (60_000, 1)), "source": rng.normal(0, 1, (90_000, 1))}
    tuned, plain = (
        rr.LogisticRatio("linear", alpha=alpha, normalize=False).fit_samples(**pair)
        for alpha in ("auto", 0)
    )
    assert_allclose([*tuned.coef_, tuned.intercept_], [*plain.coef_, plain.intercept_], atol=1e-3)


def test_the_summary_names_the_terms_that_matter(pair):
    terms = rr.LogisticRatio().fit_samples(**pair).summary().tables["terms"]
    assert terms["term"][0] == "x0"
    assert terms["slope"][0] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    "options", [{"basis": "cubic"}, {"alpha": -1}, {"alpha": "cv"}, {"source_mass": 0}]
)
def test_a_bad_option_is_named(pair, options):
    with pytest.raises(rr.InputError, match=next(iter(options))):
        rr.LogisticRatio(**options).fit_samples(**pair)


def test_separated_samples_without_a_penalty_warn():
    along = np.linspace(-3, 3, 40)
    target, source = np.column_stack([along, along + 0.1]), np.column_stack([along, along - 0.1])
    with pytest.warns(rr.RareRatioWarning, match="separates"):
        model = rr.LogisticRatio("linear", alpha=0).fit_samples(target=target, source=source)
    assert np.isfinite(model.predict(target)).all()
