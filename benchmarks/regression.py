"""The solver's speed beside its peers, at equal accuracy.

``python -m benchmarks.regression [glm] [shapes] [awkward] [components] [path] [firth] [growth]``

Our times include validation and standard errors. A peer counts only if it comes within 0.01 of
the best log-likelihood; each gets the loosest tolerance that does, and its better BLAS setting.
"""

import sys
import warnings
from functools import partial

import numpy as np
from firthmodels import FirthLogisticRegression
from glum import GeneralizedLinearRegressor
from scipy import optimize, sparse, special
from sklearn.linear_model import LogisticRegression

import rareratio as rr
from benchmarks import harness

TOLERANCES = (1e-4, 1e-6, 1e-8)


def table(n_rows, width, rate=0.005, link="logit", seed=0):
    """Correlated columns, and an outcome with about this rate."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n_rows, width))
    x += 0.7 * rng.standard_normal((n_rows, 1))
    slopes = rng.normal(size=width)
    return x, outcome(x @ slopes, rate, link, rng)


def outcome(score, rate, link, rng):
    model, z = rr.DetectableModel(link), (1.2 * (score - score.mean()) / score.std())[:, None]
    shift = optimize.brentq(lambda a: model.prob(z[:50_000] + a).mean() - rate, -20, 20)
    return (rng.random(len(z)) < model.prob(z + shift)).astype(int)


def log_likelihood(fit, x, y, link):
    z = (x @ np.ravel(fit.coef_).astype(float) + np.ravel(fit.intercept_))[:, None]
    model = rr.DetectableModel(link)
    return model.log_prob(z[y == 1]).sum() + model.log_prob_complement(z[y == 0]).sum()


def peers(link):
    glum = partial(GeneralizedLinearRegressor, family="binomial", link=link, alpha=0)
    found = {"glum": lambda tol: glum(gradient_tol=tol)}
    for solver in ("newton-cholesky", "lbfgs") if link == "logit" else ():
        sklearn = partial(LogisticRegression, C=np.inf, solver=solver, max_iter=100)
        found[f"scikit-learn {solver}"] = lambda tol, sklearn=sklearn: sklearn(tol=tol)
    return found


def against_peers(name, x, y, link="logit", repeats=3, pause=0.2):
    ours = rr.DetectableClassifier(link=link)
    own = log_likelihood(ours.fit(x, y), x, y, link)
    runners, best = {"rareratio": partial(ours.fit, x, y)}, own
    for peer, make in peers(link).items():
        for model in map(make, TOLERANCES):
            if (reached := log_likelihood(model.fit(x, y), x, y, link)) > own - 0.01:
                runners |= harness.either_way(peer, partial(model.fit, x, y))
                best = max(best, reached)
                break
    seconds, _ = harness.race(runners, 1, pause)
    close = [name for name, taken in seconds.items() if taken < 2 * sorted(seconds.values())[1]]
    again = {
        name: runners[name] for name in ("rareratio", *close)
    }  # the others are out of the race
    seconds |= harness.race(again, repeats, pause)[0]
    vector = np.ones(x.shape[1], x.dtype)
    alone, _ = harness.race({"pass": lambda: x @ vector}, 10, 0)
    mine = seconds.pop("rareratio")
    fastest = min(seconds, key=seconds.get, default=None)
    sklearn = [taken for peer, taken in seconds.items() if "scikit" in peer]
    return {
        "work": name,
        "seconds": mine,
        "fastest peer": fastest or "none came close",
        "its seconds": seconds.get(fastest),
        "times as fast": seconds[fastest] / mine if fastest else None,
        "times scikit-learn": min(sklearn) / mine if sklearn else None,
        "short of the best": best - own,
        "passes over X": mine / alone["pass"],
    }


def glm():
    x, y = table(10**6, 50)
    extra = harness.peak_bytes(lambda: rr.DetectableClassifier().fit(x, y)) / x.nbytes
    records = [against_peers("logit, 1e6 x 50", x, y) | {"extra memory / X": extra}]
    records.append(against_peers("logit, 1e6 x 10", *table(10**6, 10)))
    records.append(against_peers("cloglog, 1e6 x 50", *table(10**6, 50, link="cloglog"), "cloglog"))
    records.append(against_peers("logit, balanced, 1e6 x 50", *table(10**6, 50, rate=0.5)))
    harness.show("One score", records)


def shapes():
    rng = np.random.default_rng(1)
    thin = sparse.random_array((300_000, 500), density=0.02, rng=rng, format="csr")
    y = outcome(thin @ rng.normal(size=500), 0.05, "logit", rng)
    records = [
        against_peers("5,000 x 10", *table(5_000, 10, rate=0.02), repeats=100, pause=0),
        against_peers("30,000 x 400", *table(30_000, 400, rate=0.1)),
        against_peers("sparse, 300,000 x 500", thin, y),
    ]
    harness.show("Logit on short, wide and sparse tables", records)


def awkward():
    rng = np.random.default_rng(1)
    x, y = table(300_000, 30, rate=0.01, seed=1)
    cases = {
        "float32": (x.astype(np.float32), y),
        "column-major": (np.asfortranarray(x), y),
        "badly scaled": (x * 10.0 ** rng.uniform(-3, 4, 30) + 100, y),
    }
    records = [against_peers(name, *case) for name, case in cases.items()]
    harness.show("Logit on 300,000 x 30", records)


def quasi_linear_by_lbfgs(x, y, start):
    def evaluate(flat):
        coef = flat.reshape(start.shape)
        odds = np.exp(np.minimum(coef[:, 1:] @ x.T + coef[:, :1], 300))
        total = odds.sum(axis=0)
        slopes = odds * (1 / (1 + total) - y / total)
        loss = np.log1p(total).sum() - np.log(total[y == 1]).sum()
        return loss, np.column_stack([slopes.sum(axis=1), slopes @ x]).ravel()

    options = {"maxiter": 2_000, "ftol": 1e-10}
    return optimize.minimize(evaluate, start.ravel(), jac=True, method="L-BFGS-B", options=options)


def components():
    harness.show("Four free components, 1e6 x 20", [four_components(seed) for seed in range(3)])


def four_components(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((10**6, 20)) + 0.5 * rng.standard_normal((10**6, 1))
    slopes = np.kron(np.eye(4), np.ones(5)) * rng.normal(size=20) * 0.7
    odds = np.exp(x @ slopes.T)
    y = (rng.random(10**6) < special.expit(np.log(odds @ (0.0015 / odds.mean(axis=0))))).astype(int)
    start = np.column_stack([np.full(4, np.log(y.mean() / 4)), rng.normal(size=(4, 20)) / 10])
    seconds, fits = harness.race(
        {
            "rareratio": lambda: rr.DetectableClassifier(groups=4).fit(x, y),
            **harness.either_way("L-BFGS", lambda: quasi_linear_by_lbfgs(x, y, start)),
        },
        2,
    )
    gap = fits["rareratio"].log_likelihood_ + fits["L-BFGS"].fun
    return {"seed": seed, **pair(seconds), "our gain in log-likelihood": gap}


def path():
    x, y = table(10**5, 100, rate=0.02)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    alphas = rr.DetectableClassifier().path(x, y).alphas
    glum = GeneralizedLinearRegressor(
        family="binomial", l1_ratio=1, alphas=alphas, alpha_search=True
    )
    seconds, fits = harness.race(
        {"rareratio": lambda: rr.DetectableClassifier().path(x, y)}
        | harness.either_way("glum", lambda: glum.fit(x, y)),
        2,
    )

    def objective(coef, intercept):
        z = x @ coef.T + intercept
        return (np.logaddexp(0, z).sum(axis=0) - y @ z) + len(y) * alphas * np.abs(coef).sum(axis=1)

    ours = objective(fits["rareratio"].coef[:, 0], fits["rareratio"].intercept[:, 0])
    behind = (ours - objective(glum.coef_path_, np.ravel(glum.intercept_path_))).max()
    show_pair("Lasso path of 50 points, 1e5 x 100", seconds, {"our worst shortfall": behind})


def rare_levels(n_rows, n_levels, seed):
    """Eight categories as indicators. The k-th level of each is 1 / k as common as the first."""
    rng, shares = np.random.default_rng(seed), 1 / np.arange(1, n_levels + 1)
    codes = rng.choice(n_levels, (8, n_rows), p=shares / shares.sum())
    x = np.hstack([own[:, None] == np.unique(own)[1:] for own in codes]).astype(float)
    return x, outcome(x @ rng.normal(size=x.shape[1]), 0.05, "logit", rng)


def firth():
    cases = {"1e5 x 20": table(10**5, 20)}
    cases |= {f"1,600 rows, 8 x {count} levels": rare_levels(1_600, count, 1) for count in (25, 40)}
    harness.show("Firth", [{"work": name} | one_firth(*case) for name, case in cases.items()])
    x, y = table(6_600, 14, rate=0.002)
    fit = partial(rr.DetectableClassifier(bias_reduction=True).fit, x, y)
    seconds, _ = harness.race({"seconds": lambda: fit().summary()}, 1)
    harness.show("The largest Firth fit whose summary has profile intervals", [seconds])


def one_firth(x, y):
    ours = rr.DetectableClassifier(bias_reduction=True)
    peer = FirthLogisticRegression(max_iter=500)  # its 25 rounds do not always converge
    runners = {"rareratio": partial(ours.fit, x, y)}
    seconds, _ = harness.race(runners | harness.either_way("firthmodels", partial(peer.fit, x, y)))
    gap = np.abs((ours.coef_ - peer.coef_) / ours.coef_se_).max()
    return pair(seconds) | {"largest gap in standard errors": gap}


def growth():
    records = []
    models = {
        "one score": rr.DetectableClassifier(),
        "lasso": rr.DetectableClassifier(alpha=1e-4),
        "two groups": rr.DetectableClassifier({"a": range(5), "b": range(5, 10)}),
        "DetectableClassifierCV": rr.DetectableClassifierCV(),
    }
    tables = [table(size, 10) for size in (200_000, 2_000_000)]
    for name, model in models.items():
        runners = {len(y): partial(model.fit, x, y) for x, y in tables}
        short, long = harness.race(runners, 2)[0].values()
        less, more = map(harness.peak_bytes, runners.values())
        records.append({"fit": name, "seconds": long, "time": long / short, "memory": more / less})
    harness.show("From 2e5 to 2e6 rows: seconds at the end, and the factors of growth", records)


def pair(seconds):
    ours, *theirs = seconds.values()
    return {**seconds, "times as fast": min(theirs) / ours}


def show_pair(title, seconds, more):
    harness.show(title, [pair(seconds) | more])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        part.__name__: part for part in (glm, shapes, awkward, components, path, firth, growth)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
