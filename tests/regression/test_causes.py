"""Events whose causes are partly recorded."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special

import rareratio as rr
from rareratio.fitting.working_set import WorkingSet
from rareratio.numerics.losses import Bernoulli
from rareratio.numerics.rows import Block
from rareratio.theory.model import DetectableModel
from rareratio.theory.predictors import LogSumExp

NAMES = np.array([None, "heat", "wear"], object)


def machines(n_rows=3_000, recorded=1.0, seed=0):
    """The table, the events, the recorded causes, and each row's outcome as a number."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["t", "h"])
    scores = np.c_[np.zeros(n_rows), -2.5 + 1.2 * X.t, -3 + X.h - 0.5 * X.t]
    kind = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return X, kind > 0, NAMES[kind * (rng.random(n_rows) < recorded)], kind


def coefficients(model):
    return np.c_[model.intercept_, model.coef_]


def test_with_every_cause_recorded_the_fit_is_a_multinomial_logit():
    X, y, cause, kind = machines()
    model = rr.DetectableClassifier().fit(X, y, cause=cause)
    theirs = sm.MNLogit(kind, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert model.component_names_ == ["heat", "wear"]
    assert_allclose(coefficients(model), theirs.params.T, rtol=1e-6)
    assert_allclose(model.coef_se_, theirs.bse.T.iloc[:, 1:], rtol=1e-5)
    assert model.log_likelihood_ == pytest.approx(theirs.llf)
    fewer = sm.MNLogit(kind, sm.add_constant(X.t)).fit(disp=0, tol=1e-12)
    tests = model.test_terms(X, y, cause=cause)
    assert (tests["df"][1], tests["statistic"][1]) == (
        2,
        pytest.approx(2 * (theirs.llf - fewer.llf)),
    )
    shares, table = np.bincount(kind)[1:] / y.sum(), model.summary().tables["components"]
    assert_allclose(table["share of events"], shares)
    assert_allclose(table["std error"], np.sqrt(shares * (1 - shares) / y.sum()), rtol=0.05)


@pytest.mark.parametrize(("link", "tau"), [("logit", 1), ("cloglog", 1), ("logit", 2)])
def test_a_masked_event_counts_for_the_sum_of_the_components(link, tau):
    X, y, cause, kind = machines(1_000, 0.3)
    x, known = sm.add_constant(X).to_numpy(), cause != None  # noqa: E711

    def loss(coef):
        z = tau * x @ coef.reshape(2, 3).T
        pooled = special.logsumexp(z, axis=1) / tau
        risk = special.expit(pooled) if link == "logit" else -np.expm1(-np.exp(pooled))
        own = special.log_softmax(z, axis=1)[known, kind[known] - 1]
        return -np.log(np.where(y, risk, 1 - risk) + 1e-300).sum() - own.sum()

    groups = {"heat": ["t", "h"], "wear": ["t", "h"]}
    model = rr.DetectableClassifier(groups, link, LogSumExp(tau)).fit(X, y, cause=cause)
    best = optimize.minimize(loss, np.tile([-3.0, 0, 0], 2))
    assert_allclose(coefficients(model).ravel(), best.x, atol=1e-4)
    assert "assumed not to depend on the cause" in " ".join(model.summary().notes)


@pytest.mark.filterwarnings("ignore:.*copies of others")
def test_counts_dask_and_a_saved_model_agree(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    X, y, cause, _ = machines(600, 0.5)
    times = 1 + np.arange(600) % 3
    counted = rr.DetectableClassifier(weight_type="counts").fit(X, y, times, cause=cause)
    lazy = dd.from_pandas(X.assign(y=y, c=cause).loc[X.index.repeat(times)].reset_index(), 3)
    repeated = rr.DetectableClassifier().fit(lazy[["t", "h"]], lazy.y, cause=lazy.c)
    rr.save(repeated, tmp_path / "model.json")
    loaded = rr.load(tmp_path / "model.json")
    assert_allclose(coefficients(loaded), coefficients(counted), rtol=1e-5)
    errors = [m.summary().tables["components"]["std error"] for m in (loaded, counted)]
    assert_allclose(*errors, rtol=1e-3)


def test_refits_need_the_causes_again():
    X, y, cause, _ = machines(1_000, 0.5)
    model = rr.DetectableClassifier().fit(X, y, cause=cause)
    with pytest.raises(rr.InputError, match="pass cause= here too"):
        model.bootstrap(X, y)
    draws = model.bootstrap(X, y, cause=cause, n_resamples=40).coef
    assert_allclose(draws.std(axis=0)[:, 1:], model.coef_se_, rtol=0.4)


def test_intervals_of_shares_and_effects_cover():
    X, _, _, kind = machines(400_000)
    share, covered = np.mean(kind[kind > 0] == 1), []

    def risk(X):
        return 1 - 1 / (1 + np.exp(-2.5 + 1.2 * X.t) + np.exp(-3 + X.h - 0.5 * X.t))

    for seed in range(100):
        X, y, cause, _ = machines(1_000, 0.3, seed)
        model = rr.DetectableClassifier({"heat": ["t"], "wear": ["t", "h"]}).fit(X, y, cause=cause)
        table, effect = model.summary().tables["components"], model.average_effect(X, "h", (0, 1))
        truth = (risk(X.assign(h=1)) - risk(X.assign(h=0))).mean()
        covered.append(
            [table["low"][0] < share < table["high"][0], effect.low < truth < effect.high]
        )
    assert_allclose(np.mean(covered, axis=0), 0.945, atol=0.05)  # over two standard errors


@pytest.mark.parametrize("estimator", [rr.DetectableClassifier, rr.DetectableClassifierCV])
@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda cause: np.where(cause == "heat", cause, None), {}, "found only 'heat'"),
        (lambda cause: [None] * len(cause), {}, "found 0"),
        (
            lambda cause: [own or "fine" for own in cause],
            {},
            "without the event have a cause: 'fine'",
        ),
        (lambda cause: cause[1:], {}, "one value for each of 400 rows"),
        (lambda cause: "cause", {}, "a label or a gap for each row"),
        (lambda cause: cause, {"combine": rr.copulas.Independence()}, "need combine=None"),
    ],
)
def test_impossible_causes_get_one_line(estimator, change, options, words):
    X, y, cause, _ = machines(400)
    with pytest.raises(rr.InputError, match=words):
        estimator(**options).fit(X, y, cause=change(cause))


@pytest.mark.parametrize("groups", [3, {"heat": ["t"], "rust": ["h"]}])
def test_groups_must_be_the_causes(groups):
    X, y, cause, _ = machines(400)
    with pytest.raises(rr.InputError, match="causes"):
        rr.DetectableClassifier(groups).fit(X, y, cause=cause)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_the_default_model_gives_each_cause_its_own_shape(link, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4_000, 3)), columns=["t", "h", "noise"])
    scores = np.c_[np.zeros(len(X)), -4 + X.t**2, -3.5 + 1.5 * X.h]
    kind = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    cause = NAMES[kind * (rng.random(len(X)) < 0.3)]
    rr.save(rr.DetectableClassifierCV(link=link).fit(X, kind > 0, cause=cause), tmp_path / "m.json")
    model = rr.load(tmp_path / "m.json")
    chances = model.attribution(X[kind > 0])[:, np.argsort(model.component_names_)]
    assert np.abs(chances - special.softmax(scores[kind > 0, 1:], axis=1)).mean() < 0.05
    summary = model.summary()
    effects = summary.tables["effects"].columns
    assert effects["shape"][effects["effect"].index("h")].startswith("(wear)")
    assert "assumed not to depend on the cause" in " ".join(summary.notes)


def test_the_tuners_information_is_exact_when_it_knows_the_causes():
    # Equal scores, and a share of the rows with each cause that is just what the scores expect.
    sample = Block(np.zeros((3, 0)), np.array([False, True, True]))
    sample = sample.carrying(cause=np.array([-1.0, 0, 1]))
    working = WorkingSet(sample, Bernoulli(DetectableModel("logit")), np.zeros(2))
    working.expand()
    assert_allclose(working.hessian, 3 * (np.eye(2) / 3 - 1 / 9))


def test_unknown_is_no_cause_and_spellings_are_one():
    X, y, cause, _ = machines(600, 0.5)
    typed = np.where(cause == None, np.where(y, "Unknown", "-"), cause)  # noqa: E711
    typed[np.flatnonzero(cause == "heat")[:3]] = "Heat "
    clean, messy = (rr.DetectableClassifier().fit(X, y, cause=own) for own in (cause, typed))
    assert messy.component_names_ == clean.component_names_
    assert_allclose(messy.coef_, clean.coef_)
