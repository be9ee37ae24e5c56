"""Each model's place among the classes, and the counterexamples that show it."""

import re
from itertools import product

import numpy as np
import pytest

from rareratio import DetectableModel, InputError, copulas, predictors
from tests.theory.cases import COPULAS, TRUE, amh, each_combiner, fgm

NAMES = ("detectable", "true_copula", "archimedean", "max_stable", "equivariant")


def answers(model, n_groups=2):
    verdicts = model.classify(n_groups)
    return "".join({True: "y", False: "n", None: "-"}[getattr(verdicts, n).holds] for n in NAMES)


@pytest.mark.parametrize(
    ("link", "combine", "wanted"),
    [
        ("logit", None, "yyyny"),
        ("logit", predictors.LogSumExp(0.5), "ynyny"),
        ("cloglog", predictors.LogSumExp(2), "yyyyy"),
        ("probit", predictors.LogSumExp(np.inf), "yynyy"),
        ("uniform", None, "y---y"),
        ("logit", copulas.Gumbel(2), "yyyyn"),
        ("cloglog", copulas.Galambos(1), "yynyy"),
        ("cloglog", copulas.Tawn(2, [1, 1]), "yyyyy"),
        ("uniform", copulas.Comonotone(), "yynyy"),
        ("uniform", copulas.Independence(), "yyyyn"),
        ("logit", copulas.Clayton(1), "yyyny"),
        ("logit", copulas.Clayton(-0.5), "yynnn"),
        ("logit", copulas.Frank(-200), "yyynn"),
        ("logit", copulas.Gaussian(0.5), "yynnn"),
        ("logit", copulas.Gaussian(0), "yyyyn"),
        (["logit", "probit"], copulas.Joe(2), "yyyn-"),
        ("logit", amh(-2), "ynynn"),
        ("logit", fgm(1), "yynnn"),
        ("logit", fgm(3), "ynnnn"),
        ("logit", predictors.Custom(lambda z: z.mean(axis=1)), "n---y"),
        ("logit", predictors.Custom(lambda z: z.sum(axis=1)), "n---n"),
        ("logit", copulas.Custom(lambda u: u.mean(axis=1)), "n---n"),
        ("logit", copulas.Custom(lambda u: u.prod(axis=1) ** 2), "n---n"),
        ("cloglog", copulas.ExtremeValue(lambda x: np.sqrt(x).sum(axis=1) ** 2), "ynyyy"),
    ],
)
def test_known_classes(link, combine, wanted):
    assert answers(DetectableModel(link, combine)) == wanted


@each_combiner()
def test_numerical_checks_agree_with_closed_forms(combine, n_groups):
    known = answers(DetectableModel("cloglog", combine), n_groups)
    assert answers(DetectableModel("cloglog", copulas.Custom(combine)), n_groups) == known
    assert combine.is_true(n_groups) == ((combine, n_groups) in TRUE) == (known[1] == "y")


@pytest.mark.parametrize(
    ("family", "n_groups", "boundary"),
    [
        (copulas.Gumbel, 2, 1),
        (copulas.Joe, 3, 1),
        (copulas.Nelsen12, 2, 1),
        (copulas.Clayton, 2, -1),
        (copulas.Clayton, 3, -1 / 2),
        (copulas.Frank, 3, -np.log(2)),
        (copulas.Frank, 4, -np.log(3 - np.sqrt(3))),
        (lambda inner: copulas.NestedGumbel(2, inner), 3, 2),
        (lambda theta: copulas.Tawn(theta, 0.5), 2, 1),
    ],
)
def test_the_boundary_between_true_and_signed(family, n_groups, boundary):
    assert family(boundary + 1e-9).is_true(n_groups)
    assert not family(boundary - 1e-9).is_true(n_groups)
    for side in (0.03, -0.03):
        model = DetectableModel("logit", copulas.Custom(family(boundary + side)))
        assert model.classify(n_groups).true_copula.holds == (side > 0)


@each_combiner(COPULAS)
def test_every_no_has_a_point_that_shows_it(combine, n_groups):
    model = DetectableModel("logit", combine)
    verdicts = model.classify(n_groups)
    assert all(getattr(verdicts, name) or getattr(verdicts, name).point for name in NAMES)
    if not verdicts.true_copula:
        upper = re.search(r"\((.*)\)", verdicts.true_copula.reason)[1].split(",")
        ends = zip(verdicts.true_copula.point, map(float, upper), strict=True)
        signs = np.prod(list(product((-1, 1), repeat=n_groups)), axis=1)
        assert signs @ combine(list(product(*ends))) < 0
    if not verdicts.max_stable:
        u = np.array([verdicts.max_stable.point])
        assert abs(combine(u**0.5) ** 2 - combine(u)) > 1e-4
    if not verdicts.equivariant:
        z = np.array([verdicts.equivariant.point])
        assert abs(model.predictor(z - 0.05) + 0.05 - model.predictor(z)) > 1e-6


def test_the_verdicts_print():
    text = repr(DetectableModel("logit", predictors.Custom(lambda z: z.mean(axis=1))).classify())
    assert re.search(r"detectable +no +Q\(z\) is -inf", text)
    with pytest.raises(InputError, match="at most 12"):
        DetectableModel().classify(40)
