"""Every link and family, with parameters on both sides of each boundary, for the shared laws."""

import numpy as np
import pytest
from hypothesis import settings

from rareratio import copulas, links, predictors

quick = settings(max_examples=10, derandomize=True, deadline=None, database=None)

UNBOUNDED_LINKS = [
    links.Logit(),
    links.CLogLog(),
    links.Probit(),
    links.LogLog(),
    links.Cauchit(),
    links.StudentT(4),
    links.TLogistic(1.5),
]
LINKS = [*UNBOUNDED_LINKS, links.GEV(0.25), links.GEV(-0.25), links.TLogistic(0.5), links.Uniform()]

#: Pairs of a copula and a number of groups.
TRUE = [
    (copulas.Independence(), 3),
    (copulas.Comonotone(), 3),
    (copulas.Gumbel(2), 3),
    (copulas.NestedGumbel(1.5, 4), 3),
    (copulas.NestedGumbel(1, 2, blocks=[[0, 3], [1, 2]]), 4),
    (copulas.Tawn(2.5, [0.75, 0.375, 0.5]), 3),
    (copulas.Tawn(np.inf, 0.6), 2),
    (copulas.Galambos(0.5), 2),
    (copulas.Galambos(2), 4),
    (copulas.HuslerReiss(0.7), 2),
    (copulas.Clayton(2), 3),
    (copulas.Clayton(-0.25), 3),
    (copulas.Frank(5), 3),
    (copulas.Frank(-3), 2),
    (copulas.Joe(2.5), 3),
    (copulas.Nelsen12(3), 3),
    (copulas.Gaussian(0.5), 3),
    (copulas.Gaussian(-0.6), 2),
]
SIGNED = [
    (copulas.Gumbel(0.5), 2),
    (copulas.NestedGumbel(3, 1.25), 3),
    (copulas.Tawn(0.6, [0.75, 0.375]), 2),
    (copulas.Clayton(-0.75), 3),
    (copulas.Frank(-3), 3),
    (copulas.Joe(0.5), 2),
    (copulas.Nelsen12(0.5), 3),
]
COPULAS = TRUE + SIGNED
MAX_STABLE = [case for case in COPULAS if isinstance(case[0], copulas.MaxStable)]
PREDICTORS = [(predictors.LogSumExp(tau), 3) for tau in (0.3, 1, 4, np.inf)]


def amh(theta):
    return copulas.Archimedean(
        lambda u: np.log((1 - theta * (1 - u)) / u), lambda t: (1 - theta) / (np.exp(t) - theta)
    )


def fgm(theta):
    return copulas.Custom(lambda u: u.prod(axis=1) * (1 + theta * (1 - u).prod(axis=1)))


def each_link(cases=LINKS):
    return pytest.mark.parametrize("link", cases, ids=repr)


def each_combiner(cases=COPULAS):
    names = [f"{combine!r:.50}".split("<")[0] + f"-{n_groups}" for combine, n_groups in cases]
    return pytest.mark.parametrize(("combine", "n_groups"), cases, ids=names)


def moderate_scores(link, n_groups, seed=0, rows=20):
    """Scores at which each group alone has a probability from 0.001 to 0.3."""
    return link.quantile(10 ** np.random.default_rng(seed).uniform(-3, -0.5, (rows, n_groups)))


def softplus_predictor():
    return predictors.QuasiLinear(lambda z: np.logaddexp(0, z), lambda t: t + np.log(-np.expm1(-t)))


USER_DEFINED = [
    (amh(0.5), 3),
    (fgm(0.5), 2),
    (copulas.ExtremeValue(lambda x: x.sum(axis=1) - x.prod(axis=1) / x.sum(axis=1) / 2), 2),
    (softplus_predictor(), 3),
    (predictors.Custom(lambda z: np.logaddexp(2 * z[:, 0], 2 * z[:, 1]) / 2), 2),
]
