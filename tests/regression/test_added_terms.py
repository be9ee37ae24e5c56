"""Interactions, splines, reference levels, joint tests and average effects, beside statsmodels."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats

import rareratio as rr
from tests import shared

#: The table, its outcome, an interacting category and number, and a further column.
TABLES = [
    ("crashes_source", "dead", "seatbelt", "age", "role"),
    ("ai4i", "failure", "type", "torque", "wear"),
    ("churn", "churn", "area_code", "total_day_minutes", "number_customer_service_calls"),
]
LINKS = {"logit": sm.families.links.Logit(), "cloglog": sm.families.links.CLogLog()}


def glm(formula, table, link="logit", **options):
    model = smf.glm(formula, table, family=sm.families.Binomial(LINKS[link]))
    return model.fit(tol=1e-13, maxiter=300, **options)


@pytest.fixture
def trial():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, 3_000).round(1),
            "sex": rng.choice(["f", "m"], 3_000),
            "grade": rng.choice(["low", "mid", "high"], 3_000, p=[0.2, 0.5, 0.3]),
        }
    )
    z = -3 + ((X.age - 50) / 20) ** 2 + 0.03 * (X.sex == "m") * (X.age - 50) + (X.grade == "high")
    return X, 1 * (rng.logistic(size=3_000) < z).to_numpy()


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("name", "event", "kind", "number", "other"), TABLES)
def test_real_tables_give_the_results_of_statsmodels(name, event, kind, number, other, link):
    table = shared.table(name).select(event, kind, number, other).to_pandas()
    X, y = table.drop(columns=event), table[event]
    reference = {c: min(X[c]) for c in X if not pd.api.types.is_numeric_dtype(X[c])}
    model = rr.DetectableClassifier(
        link=link, terms=[f"{kind}:{number}"], reference=reference, covariance="expected"
    ).fit(X, y)
    full = glm(f"{event} ~ {kind} * {number} + {other}", table, link)
    names = [n.replace("[T.", "=").replace("]", "") for n in full.params.index[1:]]
    at = [model.term_names_.index(name) for name in names]
    assert_allclose(model.coef_[0, at], full.params[1:], rtol=1e-5)
    assert_allclose(model.coef_se_[0, at], full.bse[1:], rtol=1e-5)

    rests = [f"{number} + {other}", f"{kind} + {other}", f"{kind} * {number}"]
    fewer = [glm(f"{event} ~ {rest}", table, link) for rest in [*rests, " + ".join(X)]]
    tests = model.test_terms(X, y)
    assert tests["term"].tolist() == [kind, number, other, f"{kind}:{number}"]
    assert tests["df"].tolist() == [full.df_model - own.df_model for own in fewer]
    assert_allclose(tests["statistic"], [2 * (full.llf - own.llf) for own in fewer], rtol=1e-5)

    values = sorted(set(X[kind]))[:2]
    rows = [full.get_prediction(X.assign(**{kind: value})).linpred.predicted for value in values]
    designs = [
        smf.glm(full.model.formula, pd.concat([table, table.assign(**{kind: v})])).exog[len(X) :]
        for v in values
    ]
    risks = [LINKS[link].inverse(z).mean() for z in rows]
    slopes = [LINKS[link].inverse_deriv(z) @ x / len(x) for z, x in zip(rows, designs, strict=True)]
    for scale, value, gradient in [
        ("difference", risks[1] - risks[0], slopes[1] - slopes[0]),
        ("ratio", risks[1] / risks[0], slopes[1] / risks[1] - slopes[0] / risks[0]),
    ]:
        effect = model.average_effect(X, kind, values, scale=scale)
        error = np.sqrt(gradient @ full.cov_params() @ gradient)
        assert_allclose([effect.estimate, effect.standard_error], [value, error], rtol=1e-5)
        assert effect.low < value < effect.high


def test_the_effect_of_a_flag_is_the_marginal_effect_of_statsmodels(trial):
    X, y = trial
    X = X.assign(sex=1 * (X.sex == "m"))[["sex", "age"]]
    theirs = sm.Logit(y, sm.add_constant(X)).fit(disp=0).get_margeff(dummy=True)
    ours = rr.DetectableClassifier().fit(X, y).average_effect(X, "sex", (0, 1))
    expected = [theirs.margeff[0], *theirs.conf_int()[0]]
    assert_allclose([ours.estimate, ours.low, ours.high], expected, rtol=1e-5)


def test_a_spline_spans_the_natural_cubic_splines_of_its_knots(trial):
    X, y = trial
    model = rr.DetectableClassifier(terms=["sex:spline(age, 30, 45, 60, 75)"]).fit(X, y)
    spline = "cr(age, knots=(45, 60), lower_bound=30, upper_bound=75, constraints='center')"
    theirs = glm(f"y ~ sex * {spline} + grade", X.assign(y=y))
    assert_allclose(model.predict_risk(X), theirs.predict(), rtol=1e-6)
    assert_allclose(model.predict_interval(X), theirs.get_prediction().conf_int(), rtol=1e-5)
    assert model.test_terms(X, y).to_frame().select("term", "df").rows() == [
        ("age", 6),
        ("sex", 4),
        ("grade", 2),
        ("spline(age)", 4),
        ("sex:age", 3),
        ("sex:spline(age)", 2),
    ]


def test_knots_lie_at_quantiles_of_the_observed_values(trial):
    X, y = trial
    model = rr.DetectableClassifier(terms="spline(age)").fit(X.assign(age=X.age[:1_500]), y)
    assert_allclose(model.record_.curves.splines[0].knots, [23, 41, 59, 77], atol=2)
    assert "natural cubic spline with knots at 2" in str(model.summary())


def test_tests_do_not_depend_on_the_reference_or_on_where_zero_is(trial):
    X, y = trial
    terms, moved = ["grade:age", "sex*grade"], X.assign(age=X.age + 1_950)
    first = rr.DetectableClassifier(terms=terms).fit(X, y)
    second = rr.DetectableClassifier(terms=terms, reference={"sex": "m"}).fit(moved, y)
    assert_allclose(*(m.test_terms(x, y)["statistic"] for m, x in [(first, X), (second, moved)]))
    assert_allclose(first.explain(X), second.explain(moved), atol=1e-6)
    assert_allclose(first.explain(X).sum_horizontal(), first.decision_function(X))


def test_clustered_rows_get_wald_tests(trial):
    X, y = trial
    cluster = np.arange(len(y)) // 10
    model = rr.DetectableClassifier().fit(X, y, cluster=cluster)
    given = {"groups": cluster, "use_correction": False}
    theirs = glm("y ~ age + sex + grade", X.assign(y=y), cov_type="cluster", cov_kwds=given)
    expected = theirs.wald_test_terms(scalar=True).table.statistic[["age", "sex", "grade"]]
    tests = model.test_terms(X, y, cluster=cluster)
    assert tests.title == "Wald tests"
    assert_allclose(tests["statistic"], expected.astype(float) * 299 / 300, rtol=1e-5)


def test_firth_fits_get_penalised_tests_and_profile_intervals():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(60) < 8, rng.normal(size=60)]
    y, x = (X[:, 0] > 0) | (rng.random(60) < 0.3), sm.add_constant(X)

    def loss(coef):
        risk = special.expit(x @ coef)
        information = (x.T * risk * (1 - risk)) @ x
        return -stats.bernoulli.logpmf(y, risk).sum() - np.linalg.slogdet(information)[1] / 2

    def held_at(value):
        return optimize.minimize(lambda rest: loss(np.insert(rest, 1, value)), [0, 0]).fun

    model = rr.DetectableClassifier(bias_reduction=True).fit(X, y)
    lowest, tests = optimize.minimize(loss, np.zeros(3)).fun, model.test_terms(X, y)
    assert tests.title.startswith("Penalised")
    assert tests["statistic"][0] == pytest.approx(2 * (held_at(0) - lowest), rel=1e-5)
    table = model.summary().tables["coefficients"]
    assert "penalised profile" in table.title
    assert table["p-value"][1] == pytest.approx(tests["p-value"][0], rel=1e-4)
    for end in ("low", "high"):
        assert 2 * (held_at(table[end][1]) - lowest) == pytest.approx(3.8415, abs=1e-3)
    assert "Wald" in model.summary(0.9).tables["coefficients"].title


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_ordered_category_keeps_its_order(trial, library):
    X, y = trial
    order = ["none", "low", "mid", "high"]
    X = X.astype({"grade": pd.CategoricalDtype(order, ordered=True)})
    if library == "polars":
        X = pl.DataFrame(X.to_dict("list"), schema_overrides={"grade": pl.Enum(order)})
    assert rr.DetectableClassifier().fit(X, y).term_names_[2:] == ["grade=mid", "grade=high"]
    told = rr.DetectableClassifier(reference={"grade": "mid"}).fit(X, y)
    assert told.term_names_[2:] == ["grade=low", "grade=high"]


def test_a_reference_makes_codes_a_category(trial):
    X, y = trial
    X = X.assign(grade=X.grade.map({"low": 1, "mid": 2, "high": 3}))
    model = rr.DetectableClassifier(reference={"grade": 3}).fit(X, y)
    assert model.term_names_[2:] == ["grade=1", "grade=2"]


def test_terms_join_the_groups_that_list_them_or_have_their_columns(trial):
    groups = {"a": ["spline(age, 3)", "sex"], "b": ["grade"]}
    model = rr.DetectableClassifier(groups, terms=["sex:age"]).fit(*trial)
    used = [
        np.compress(row, model.term_names_).tolist() for row in model.estimates_.estimated[:, 1:]
    ]
    assert used[0] == ["age", "sex=m", "spline(age) 1", "sex=m:age"]
    assert used[1] == ["grade=high", "grade=low"]


def test_a_model_with_terms_is_saved_resampled_and_fitted_on_any_table(trial, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    X, y = trial
    model = rr.DetectableClassifier(terms=["spline(age)", "sex:age:grade"]).fit(X, y)
    rr.save(model, tmp_path / "model.json")
    for copy in (rr.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.predict_interval(X), model.predict_interval(X))
        assert str(copy.summary()) == str(model.summary())
    assert model.bootstrap(X, y, n_resamples=3).risk_interval(X[:2]).shape == (2, 2)
    assert model.limit(X).predict(X).mean() == pytest.approx(1)
    lazy = dd.from_pandas(X.assign(y=y), 3)
    on_dask = rr.DetectableClassifier(terms=model.terms).fit(lazy[list(X)], lazy.y)
    assert_allclose(on_dask.coef_, model.coef_, rtol=1e-5)


def test_sparse_columns_and_names_with_colons():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(500, 2)) * (rng.random((500, 2)) < 0.6), rng.random(500) < 0.3
    expected = rr.DetectableClassifier().fit(np.c_[x, x.prod(axis=1)], y).coef_
    named = pd.DataFrame(x, columns=["t:1", "spline(b)"])
    for X, term in [(sparse.csr_array(x), "x0 : x1"), (named, "t:1:spline(b)")]:
        assert_allclose(rr.DetectableClassifier(terms=[term]).fit(X, y).coef_, expected)


@pytest.mark.parametrize(
    "model",
    [
        rr.DetectableClassifier({"a": ["age", "sex"], "b": ["grade"]}, link="probit"),
        rr.DetectableClassifier(prevalence=0.01),
        rr.DetectableClassifierCV(),
    ],
    ids=["groups", "prevalence", "default"],
)
def test_an_average_effect_is_the_change_in_mean_risk(trial, model):
    X, y = trial
    weight = 1 + np.arange(len(y)) % 3
    effect = model.fit(X, y).average_effect(X, "age", (50, 75), weight)
    risks = [np.average(model.predict_risk(X.assign(age=v)), weights=weight) for v in (50, 75)]
    assert_allclose(effect.risks, risks)
    assert 0 < effect.low < risks[1] - risks[0] < effect.high


def test_a_column_that_the_default_model_dropped_keeps_the_interval_of_a_plain_fit(tmp_path):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(2_000, 20))
    x[:, 1] += x[:, 0]
    y = rng.logistic(size=len(x)) < x[:, 0] - 2
    rr.save(rr.DetectableClassifierCV().fit(x, y), tmp_path / "model.json")
    models = rr.load(tmp_path / "model.json"), rr.DetectableClassifier().fit(x, y)
    effects = [[model.average_effect(x, f"x{j}", (0, 1)) for model in models] for j in range(20)]
    dropped = [pair for pair in effects if abs(pair[0].estimate) < 1e-12]
    assert len(dropped) >= 3
    for default, plain in dropped:
        assert_allclose([default.low, default.high], [plain.low, plain.high], atol=0.003)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"terms": ["sex:aeg"]}, "Did you mean 'age'"),
        ({"terms": ["log(age)"]}, "no spline such as"),
        ({"terms": ["age:age"]}, "a column twice"),
        ({"terms": ["spline(sex)"]}, "needs a column of numbers"),
        ({"terms": ["spline(age, 2)"]}, "number of knots from 3"),
        ({"terms": ["spline(age, 3)", "spline(age, 4)"]}, "same knots"),
        ({"terms": ["sex:age"], "groups": {"a": ["sex"], "b": ["age"]}}, "No group has all"),
        ({"reference": {"grade": "top"}}, "'grade' has no level 'top', only"),
        ({"reference": "low"}, "must map columns to levels"),
    ],
)
def test_impossible_models_get_one_line(trial, options, words):
    with pytest.raises(rr.InputError, match=words) as error:
        rr.DetectableClassifier(**options).fit(*trial)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("column", "values", "words"),
    [
        ("grade", ("low", "top"), "no level 'top'"),
        ("grade", "low", "two values"),
        ("age", (30, "old"), "'old'"),
        ("agee", (30, 40), "Did you mean"),
        ("twin", (30, 40), "left out: duplicate of age"),
    ],
)
def test_impossible_effects_get_one_line(trial, column, values, words):
    X, y = trial
    model = rr.DetectableClassifier().fit(X := X.assign(twin=X.age), y)
    with pytest.raises(rr.InputError, match=words):
        model.average_effect(X, column, values)
